"""Remembers the states at joins and loop heads, and ends a path that brings nothing new."""

from collections.abc import Hashable

from asynclint.analysis.machine import Machine, PathEnds
from asynclint.analysis.resolver import cycle_counts_of
from asynclint.analysis.state.workgroup import State
from asynclint.symbolic.path_condition import PathCondition
from asynclint.symbolic.terms import Atom, Poly, atoms_of, symbols

_MAX_ENDED_CYCLE_COUNTS = 2  # of loops that are over; their constraints still tell a trip count's remainder
_MAX_ALIKE = 3  # the paths in one state that a coarse attempt keeps apart


def loads_in(term: object) -> list[Atom]:
    return (
        [atom for atom in atoms_of(term) if atom.kind == "load"]
        if isinstance(term, Poly) and term.depth
        else []
    )


def prune(state: State) -> None:
    """Drops the values and constraints that no later step needs."""
    group = state.groups[0]
    live = group.block.live
    group.env = {variable: term for variable, term in group.env.items() if variable in live}
    if not state.path.intervals:
        return
    terms = [term for each in state.groups for term in each.terms()]
    terms += [
        term
        for entry in state.scoreboard
        if not entry.touch.exact
        for term in (entry.touch.guard, entry.touch.shift)
    ]
    terms += [term for entry in state.scoreboard for term in entry.touch.source or ()]
    wanted = {symbol for term in terms for symbol in symbols(term)}
    for each in state.groups:
        wanted |= each.block.live.union(
            *(side.exit.target.live for frame in each.frames for side in frame.sides)
        )
    loads = {load for term in (*terms, *state.history.recent) for load in loads_in(term)}
    state.path = state.path.without(lambda form: not loads.issuperset(loads_in(form)))
    related = {each.form for each in state.path.related(wanted)}
    state.path = state.path.without(lambda form: form not in related)
    ended = sorted({s for form in related for s in form.symbols if s.role == "cycle_count"} - wanted)
    state.path = state.path.forget(set(ended[:-_MAX_ENDED_CYCLE_COUNTS]))


def end_if_covered(machine: Machine, key: Hashable) -> list[PathCondition]:
    """Ends the path if an earlier visit in this state covers it. Else returns their path conditions."""
    earlier = machine.worklist.seen.get(key, [])
    machine.state.scoreboard.note_alike(machine.worklist.alike.setdefault(key, {}))
    machine.spend(len(earlier) + 5 + machine.state.scoreboard.cost())
    if any(map(machine.state.path.implies, reversed(earlier))):
        raise PathEnds
    return earlier


def checkpoint(machine: Machine) -> None:
    """Ends the path if it brings nothing new to this place, and else remembers its state."""
    prune(machine.state)
    key = machine.state.key()
    earlier = end_if_covered(machine, key)
    if machine.policy.effort.coarse and len(earlier) >= _MAX_ALIKE:
        own = machine.state.path.intervals
        machine.state.path = machine.state.path.without(
            lambda form: (
                not cycle_counts_of(form) and any(old.intervals.get(form) != own[form] for old in earlier)
            )
        )
    machine.worklist.remember(key, machine.state)
