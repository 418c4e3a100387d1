"""Splits a group whose waves must go on apart, since some will wait for the others."""

from asynclint.analysis.machine import Machine
from asynclint.analysis.state import Active, Group, Lap
from asynclint.domain.facts import constraint
from asynclint.domain.substitution import substitute
from asynclint.domain.terms import Symbol, Term, sub, symbols
from asynclint.domain.threads import lowest


def _restricted(machine: Machine, group: Group, waves: int) -> Group:
    """A part of a group. It gets unknowns of its own, since each part will give them new meanings."""
    state, lanes = machine.state, machine.threads.lanes_in(waves)
    twins: dict[Symbol, Term] = {}
    for symbol in sorted({symbol for term in group.terms() for symbol in symbols(term)}):
        key, loop, wave = machine.homes.get(symbol, (None, None, 0))
        if loop is not None and wave != lowest(waves):
            twin = machine.local(key, symbol.role, loop, symbol.bounds, symbol.spread, waves)
            twins[symbol] = twin.term
            if not symbol.spread:
                known = state.facts.exact.get(symbol, symbol.term)
                state.facts = state.facts.assume(constraint(sub(twin.term, known), 0, 0)) or state.facts

    def value(term: Term) -> Term:
        return substitute(term, twins)

    def active(old: Active) -> Active:
        return Active(old.lanes & lanes, value(old.guard), old.waves & waves)

    def lap(old: Lap) -> Lap:
        templates = tuple(None if each is None else value(each) for each in old.templates)
        return old._replace(
            clock=symbols(value(old.clock.term))[0], templates=templates, guards=(), history=()
        )

    frames = [frame.rewritten(value, active) for frame in group.frames]
    frames = [
        f._replace(sides=tuple(s._replace(laps=tuple(map(lap, s.laps))) for s in f.sides)) for f in frames
    ]
    env = {root: value(term) for root, term in group.env.items()}
    notes = tuple(note._replace(term=value(note.term)) for note in group.notes)
    return Group(
        waves,
        group.block,
        active(group.active),
        env,
        group.step,
        tuple(frames),
        tuple(map(lap, group.laps)),
        notes,
    )


def split_off(machine: Machine, waves: int) -> None:
    """Makes a new group of some waves of the running one."""
    if not machine.hints.splits:
        machine.use_groups()
    group, groups = machine.group, machine.state.groups
    groups[:1] = [_restricted(machine, group, group.waves & ~waves), _restricted(machine, group, waves)]
