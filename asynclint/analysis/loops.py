"""Closes loops, so that a result holds for every trip count at the cost of a few iterations.

A loop runs in cycles of `period` iterations. After the first cycle each counter becomes
`start + step * clock`, and at the end of each later one the clock is renamed, so that the same terms
come back. Once a state repeats, the facts about the clock are widened.
"""

from math import inf

from asynclint.analysis import cells
from asynclint.analysis.carrying import carried_values, forget_iteration, forget_trips, stale_symbols
from asynclint.analysis.effort import MAX_PERIOD, Restart
from asynclint.analysis.fixpoint import checkpoint, prune
from asynclint.analysis.jumps import skip_cycles
from asynclint.analysis.machine import Machine
from asynclint.analysis.state import Env, Lap
from asynclint.analysis.widening import close_cycle, guard_of, guards_of
from asynclint.domain.facts import Facts
from asynclint.domain.substitution import substitute
from asynclint.domain.terms import Term, sub, symbols
from asynclint.flow.structure import Loop

_MAX_BATCHES = 8  # of arrivals at a cell, after which its phases complete without waiting for a poll


def _learn(machine: Machine, lap: Lap, values: tuple[Term | None, ...]) -> None:
    """Finds the period of rotating values, and the values that have none."""
    hints, loop = machine.hints, lap.loop
    rotates = values in lap.history and values != lap.history[-1]
    if rotates and loop not in hints.uneven and hints.rotations.get(loop, 0) < 2:
        longer = machine.period(loop) * (lap.history[::-1].index(values) + 1)
        if longer <= MAX_PERIOD:
            hints.periods[loop], hints.rotations[loop] = longer, hints.rotations.get(loop, 0) + 1
            raise Restart
    if lap.cycles >= machine.effort.unroll:
        roots = [root for root in loop.carried if root not in loop.counters]
        columns = zip(roots, zip(*lap.history, strict=True), strict=True)
        if wild := {root for root, seen in columns if 2 * len(set(seen)) > len(seen)} - hints.wild:
            hints.wild |= wild
            raise Restart


def _rotating(machine: Machine, loop: Loop) -> tuple[Term | None, ...]:
    env, live = machine.group.env, machine.group.block.live
    return tuple(
        env.get(root) if root in live else None for root in loop.carried if root not in loop.counters
    )


def _repeat(machine: Machine, lap: Lap) -> None:
    state, group, clock = machine.state, machine.group, lap.clock
    ends = lap.phase + 1 == machine.period(lap.loop)
    stale = stale_symbols(machine, lap)
    env, templates = carried_values(machine, lap, stale, ends)
    shift: Env = {clock: sub(clock.term, 1)} if ends else {}
    forget_iteration(machine, lap, stale, shift)
    group.env, group.step = {root: substitute(term, shift) for root, term in env.items()}, 0
    cells.complete_phases(machine, _MAX_BATCHES)
    forget_trips(machine, lap)
    if not ends:
        group.laps = (*group.laps[:-1], lap._replace(phase=lap.phase + 1, templates=tuple(templates)))
        if machine.has_forked:
            checkpoint(machine)
        return
    if lap.cycles:
        state.facts = state.facts.rewritten(shift)
    else:
        state.facts = Facts(state.facts.forget({clock}).intervals | {clock.term: (1, 1)})
    notes = tuple(note for note in group.notes if clock in symbols(note.term))
    group.notes = tuple(note for note in group.notes if note not in notes)
    lap = lap._replace(
        templates=tuple(templates), phase=0, cycles=lap.cycles + 1, guards=tuple(guards_of(notes, shift))
    )
    group.laps = (*group.laps[:-1], lap)
    prune(machine)
    if machine.forks:
        values = _rotating(machine, lap.loop)
        _learn(machine, lap, values)
        group.laps = (*group.laps[:-1], lap._replace(history=(*lap.history, values)))
        close_cycle(machine, lap, None in map(guard_of, notes))
    else:
        skip_cycles(machine)


def arrive(machine: Machine) -> bool:
    """Deals with the head or the join that the running group is at. Returns whether an iteration ended."""
    group, loop = machine.group, machine.group.block.loop
    if group.block.heads and loop and group.laps and group.laps[-1].loop is loop:
        _repeat(machine, group.laps[-1])
        return True
    group.step = 0
    if group.block.heads and loop:
        clock = machine.local(loop, "clock", loop, (0, inf))
        templates = tuple(
            machine.resolver.simplify(group.env[r]) if r in group.env else None for r in loop.counters
        )
        history = (_rotating(machine, loop),) if machine.forks else ()
        group.laps += (Lap(loop, clock, templates, group.active.guard, machine.state.facts, history=history),)
    if machine.has_forked:
        checkpoint(machine)
    return False
