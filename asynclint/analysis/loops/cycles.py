"""Closes loops, so that a result holds for every trip count at the cost of a few iterations.

A loop runs in cycles of `period` iterations. After the first cycle each counter becomes `start + step *
n`, for the cycle count `n`. Each later cycle ends by writing `n - 1` for `n`, so that the same terms
come back. Once a state repeats, the constraints on `n` are widened.
"""

from math import inf

from asynclint.analysis.loops.back_edge import carried_values, expiry_of, forget_trips, stale_symbols
from asynclint.analysis.loops.fixpoint import checkpoint, prune
from asynclint.analysis.loops.widening import guards_of
from asynclint.analysis.machine import Machine
from asynclint.analysis.state import lds_barriers
from asynclint.analysis.state.group import Env, LoopFrame
from asynclint.symbolic.path_condition import PathCondition
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import sub, symbols

_MAX_BATCHES = 8  # of arrivals at an LDS barrier, after which its phases complete without waiting for a poll


def _repeat(machine: Machine, loop_frame: LoopFrame) -> None:
    """Takes the running group across a back edge."""
    state, group, cycle_count = machine.state, machine.group, loop_frame.cycle_count
    ends = loop_frame.phase + 1 == machine.policy.hints.period(loop_frame.loop)
    stale = stale_symbols(machine.locals, machine.group, loop_frame)
    env, recurrences = carried_values(machine, loop_frame, stale, ends)
    shift: Env = {cycle_count: sub(cycle_count.term, 1)} if ends else {}
    state.forget(expiry_of(machine.program.context, state.path, stale, shift), loop_frame)
    machine.policy.forget_erratic(state, cycle_count)
    group.env, group.step = {variable: substitute(term, shift) for variable, term in env.items()}, 0
    lds_barriers.complete_phases(machine, _MAX_BATCHES)
    forget_trips(machine.state, machine.policy, loop_frame)
    if not ends:
        group.update_loop_frame(
            loop_frame._replace(phase=loop_frame.phase + 1, recurrences=tuple(recurrences))
        )
        if machine.worklist.has_forked:
            checkpoint(machine)
        return
    if loop_frame.cycles:
        state.path = state.path.rewritten(shift)
    else:
        state.path = PathCondition(state.path.forget({cycle_count}).intervals | {cycle_count.term: (1, 1)})
    notes = tuple(note for note in group.notes if cycle_count in symbols(note.term))
    group.notes = tuple(note for note in group.notes if note not in notes)
    loop_frame = loop_frame._replace(
        recurrences=tuple(recurrences),
        phase=0,
        cycles=loop_frame.cycles + 1,
        guards=tuple(guards_of(notes, shift)),
    )
    group.update_loop_frame(loop_frame)
    prune(machine.state)
    machine.policy.end_cycle(machine, loop_frame, notes)


def arrive(machine: Machine) -> bool:
    """Deals with the head or the join that the running group is at. Returns whether an iteration ended."""
    group, loop = machine.group, machine.group.block.loop
    if group.block.heads and loop and group.loop_frames and group.loop_frames[-1].loop is loop:
        _repeat(machine, group.loop_frames[-1])
        return True
    group.step = 0
    if group.block.heads and loop:
        cycle_count = machine.local(loop, "cycle_count", loop, (0, inf))
        recurrences = tuple(
            machine.resolver.simplify(group.env[r]) if r in group.env else None for r in loop.counters
        )
        history = machine.policy.first_history(group, loop)
        group.loop_frames += (
            LoopFrame(
                loop, cycle_count, recurrences, group.active.guard, machine.state.path, history=history
            ),
        )
    if machine.worklist.has_forked:
        checkpoint(machine)
    return False
