"""Drives the machine: groups take turns on a path, and paths take turns at each iteration."""

from operator import attrgetter

from asynclint.analysis.control.branches import branch, take
from asynclint.analysis.control.groups import split_off
from asynclint.analysis.control.joins import merged
from asynclint.analysis.control.skew import release
from asynclint.analysis.loops import cycles as loops
from asynclint.analysis.machine import Machine, PathEnds
from asynclint.analysis.resolver import Fork, cycle_counts_of, known_cycle_counts
from asynclint.analysis.state import barriers, lds_barriers
from asynclint.analysis.state.group import ARRIVING
from asynclint.analysis.state.scoreboard import ACCESSES, Kind
from asynclint.analysis.state.workgroup import State
from asynclint.analysis.steps import STEPS, run_bundle
from asynclint.analysis.trace import Hazard, Occurrence
from asynclint.ir.effects import End, Poll, Transfer
from asynclint.source.errors import GaveUp
from asynclint.symbolic.path_condition import Constraint, constraint
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.threads import lowest
from asynclint.symbolic.work import Work

_FORK_COST = 12  # in steps


def _retire(machine: Machine, waves: int) -> None:
    """Takes waves that exit out of the barriers' counts."""
    state = machine.state
    for wave, signal in state.barriers.signalled.items():
        if waves >> wave & 1:
            raise barriers.mismatch(
                machine, signal, wave, "no wait follows this signal before the wave exits"
            )
    machine.policy.trace(state, "exit", None, waves)
    state.barriers.live &= ~waves
    if state.barriers.live:
        for kind in ACCESSES:
            state.scoreboard.complete(kind, waves, lambda _: waves)
        barriers.arrive(machine.state, waves)
        release(machine)


def _exit(machine: Machine) -> None:
    """Ends the running group, and the path if no other is left."""
    state = machine.state
    while waves := machine.group.waves & state.barriers.live:
        _retire(machine, waves & ~sum(deferred for deferred, _ in state.skew.deferred))
    if state.barriers.live:
        del state.groups[0]
        state.history.recent = (
            state.history.recent if state.groups[1:] or not machine.policy.effort.frugal else ()
        )
        return
    machine.policy.record.has_exit = True
    if not machine.program.context.launch.is_kernel:
        raise PathEnds  # the caller may wait
    for entry in state.scoreboard.pools[Kind.LOAD].in_flight:
        transfer = entry.touch.effect
        if isinstance(transfer, Transfer) and transfer.family.stage is not None and not entry.known:
            machine.alarm(
                Occurrence(Hazard("outstanding-at-exit", transfer), lowest(entry.owners), entry=entry)
            )
    raise PathEnds


def _end(machine: Machine, end: End) -> None:
    """Ends each wave in which a lane gets here. The others first become a group of their own."""
    group, active = machine.group, machine.group.active
    waves = machine.threads.waves_with(active.lanes)
    if waves != machine.threads.waves_with(active.lanes & machine.where(active.guard)[0]):
        advice = "let the condition be the same in all lanes of a wave"
        raise GaveUp("it is not known which waves end here", advice, end.op)
    if waves == group.waves:
        _exit(machine)
    else:
        split_off(machine, group.waves & ~waves)


def _deadlock(machine: Machine) -> PathEnds:
    """Raises the alarm for a path on which every group waits."""
    waiting = [(group.block.steps[group.step], group) for group in machine.state.groups]
    if any(isinstance(effect, Poll) and effect.is_flag for effect, _ in waiting):
        machine.policy.hints.give_up_flags()
    effect, group = next((each for each in waiting if isinstance(each[0], Poll)), waiting[0])
    machine.state.groups.remove(group)
    machine.state.groups.insert(0, group)
    detail = "this wait never ends: no phase that it accepts gets all of its arrivals"
    return barriers.mismatch(machine, effect, lowest(group.active.waves or group.waves), detail)


def _waits_at_join(machine: Machine) -> bool:
    """Whether another path of this round may yet come to the running group's block, and merge with this."""
    worklist, state = machine.worklist, machine.state
    is_plain = machine.policy.effort.frugal and len(state.groups) == 1 and not machine.group.block.heads
    return is_plain and bool(worklist.forks or worklist.waiting)


def _advance(machine: Machine) -> None:
    """Runs the current path until it waits at a join or a loop iteration ends, and queues it."""
    groups, blocked, has_moved = machine.state.groups, 0, False
    while True:
        group = groups[0]
        block = group.block
        machine.spend(1)
        if not group.active.lanes:
            take(machine, None)
        elif group.step == ARRIVING:
            if has_moved and _waits_at_join(machine):
                machine.worklist.waiting.setdefault(block, []).append(machine.state)
                return
            repeats = loops.arrive(machine)
            if block.heads and block.loop and block.loop.barrier_depth:
                # Groups stay in step, even through trips with no barrier.
                groups.append(groups.pop(0))
            if repeats:
                machine.worklist.pending.append(machine.state)
                return
        elif group.step < len(block.steps):
            effect, bundle = block.steps[group.step], block.bundles.get(group.step)
            if bundle and machine.policy.takes_bundles and run_bundle(machine, bundle):
                group.step += bundle.effect.stands_for
            elif isinstance(effect, End):
                _end(machine, effect)
            elif STEPS[type(effect)](machine, effect) is False:
                groups.append(groups.pop(0))
                blocked += 1
                if blocked < len(groups):
                    continue
                if not lds_barriers.complete_phases(machine):
                    raise _deadlock(machine)
            else:
                groups[0].step += 1
        elif len(block.exits) == 1:
            take(machine, block.exits[0])
        elif block.exits:
            branch(machine, block)
        else:
            _exit(machine)
        blocked, has_moved = 0, True


def _fork(machine: Machine, cases: list[Constraint | bool]) -> None:
    """Queues a copy of the state for each case that is possible."""
    state = machine.state
    machine.spend(_FORK_COST * len(cases))
    possible = [(case, path) for case in cases if (path := state.path.assume(case)) is not None]
    machine.worklist.has_forked |= len(possible) > 1
    for number, (case, path) in enumerate(reversed(possible), 1):
        new = state if number == len(possible) else state.copy()
        if isinstance(case, Constraint):
            form = substitute(case.form, known_cycle_counts(case.form, state.path))
            if not cycle_counts_of(form) and isinstance(
                decision := constraint(form, case.low, case.high), Constraint
            ):
                new.history.past = (decision, state.history.past)
        new.path = path
        machine.worklist.forks.append(new)


def _next_state(machine: Machine) -> State | None:
    """A round's forks come first, then its earliest join, and then the next round."""
    worklist = machine.worklist
    if worklist.waiting and not worklist.forks:
        states = worklist.waiting.pop(min(worklist.waiting, key=attrgetter("rank")))
        machine.spend(sum(1 + state.scoreboard.cost() for state in states[1:]))
        worklist.forks += reversed(merged(states) if states[1:] else states)
    if worklist.forks:
        return worklist.forks.pop()
    return worklist.pending.popleft() if worklist.pending else None


def run(machine: Machine) -> None:
    """Follows every path. Raises `Restart` or `GaveUp`."""
    machine.worklist.pending.append(machine.state)
    charged = Work.done
    while (state := _next_state(machine)) is not None:
        machine.state = state
        machine.state.skew.running = None
        machine.spend((Work.done - charged) // Work.PER_STEP)
        charged = Work.done
        try:
            _advance(machine)
        except Fork as fork:
            _fork(machine, fork.cases)
        except PathEnds:
            pass
