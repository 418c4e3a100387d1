"""Lets waves run the same code some barriers apart, as ping-pong kernels do.

All waves follow one path, so their branches stay correlated. What a wave does to the scoreboard while it is
held at a barrier is queued, and done once the barrier opens.
"""

from collections.abc import Callable
from itertools import count, takewhile
from typing import Any

from asynclint.analysis.machine import Machine
from asynclint.analysis.policy import Policy
from asynclint.analysis.state.group import Active
from asynclint.analysis.state.scoreboard import IssuedAccess
from asynclint.analysis.state.workgroup import Action, Skew
from asynclint.ir.effects import BarrierWait, Transfer
from asynclint.symbolic.threads import Threads

_MAX_ACTIONS = 1_000


def _part(threads: Threads, action: Action, waves: int) -> Action:
    """Narrows an action to some waves."""
    active = action.active
    part = Active(active.lanes & threads.lanes_in(waves), active.guard, active.waves & waves)
    if part == active:
        return action
    return Action(action.run, action.subject, action.touches, part, action.twin, action.iteration)


def _is_queued(skew: Skew, twin: int | None) -> bool:
    return twin is not None and any(each.twin == twin for _, actions in skew.deferred for each in actions)


def _extended(policy: Policy, actions: tuple[Action, ...], new: Action) -> tuple[Action, ...]:
    """Appends an action to a queue. Restarts with separate groups if the waves are too far apart."""
    # Two iterations that only move values do as much as more.
    idle = policy.idle_steps
    if list(takewhile(lambda each: isinstance(each.subject, idle), reversed(actions))).count(new) > 1:
        return actions
    if len(actions) > _MAX_ACTIONS or actions.count(new) >= policy.max_skew:
        policy.use_groups()
    return (*actions, new)


def _route(machine: Machine, action: Action) -> None:
    """Queues an action for the waves that are held, and runs it for the others."""
    state, group = machine.state, machine.group
    free = machine.threads.waves_with(action.active.lanes)
    deferred = []
    for waves, actions in state.skew.deferred:
        deferred.append(
            (
                waves,
                _extended(machine.policy, actions, _part(machine.threads, action, waves))
                if waves & free
                else actions,
            )
        )
        free &= ~waves
    if isinstance(action.subject, BarrierWait) and free & state.barriers.arrived:
        deferred.append(
            (free & state.barriers.arrived, (_part(machine.threads, action, free & state.barriers.arrived),))
        )
        free &= ~state.barriers.arrived
    state.skew.deferred = tuple(deferred)
    if deferred:
        state.lds_values.known = {}
    if free:
        active, group.active, machine.state.skew.running = (
            group.active,
            _part(machine.threads, action, free).active,
            action,
        )
        action.run(machine, action.subject, *action.touches)
        group.active, machine.state.skew.running = active, None
        if action.twin is not None and not _is_queued(machine.state.skew, action.twin):
            state.scoreboard.untag(action.twin)


def require_lockstep(skew: Skew, policy: Policy) -> None:
    """Restarts with separate groups if waves are skewed, since a barrier may then part an op's halves."""
    if skew.deferred:
        policy.use_groups()


def release(machine: Machine) -> None:
    """Catches up the waves whose barrier has opened."""
    state = machine.state
    while opened := next(
        (each for each in state.skew.deferred if not each[0] & state.barriers.arrived), None
    ):
        state.skew.deferred = tuple(each for each in state.skew.deferred if each is not opened)
        machine.spend(len(opened[1]))
        for action in opened[1]:
            _route(machine, action)


def perform(machine: Machine, run: Callable[..., Any], subject: Any, *touches: IssuedAccess) -> None:
    """Runs a step on the scoreboard or the workgroup barrier, or defers it in waves that are held."""
    state = machine.state
    if not state.skew.deferred and not (isinstance(subject, BarrierWait) and state.barriers.arrived):
        run(machine, subject, *touches)
        return
    # The parts of one transfer have been compared already, and know each other by a number.
    twin = (
        next(n for n in count() if not _is_queued(machine.state.skew, n))
        if isinstance(subject, Transfer)
        else None
    )
    _route(
        machine, Action(run, subject, touches, machine.group.active, twin, machine.policy.iteration(state))
    )
    release(machine)
