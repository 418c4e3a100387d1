"""Generalizes a repeating cycle of a loop to all later ones that make the same decisions."""

from collections.abc import Iterator
from math import inf

from asynclint.analysis.fixpoint import end_if_covered, remember
from asynclint.analysis.machine import Machine
from asynclint.analysis.state import Env, Lap, Note, State
from asynclint.domain.facts import Constraint, Facts, constraint, facts_of
from asynclint.domain.substitution import substitute
from asynclint.domain.terms import Atom, Poly, Symbol, atoms_of, bounds, split_constant, sub

_SHORT_LOOP = 300  # cycles, up to which a loop with a constant bound runs exactly if it does not repeat
_MAX_LEAD = 4  # cycles
_REMEMBERED_KEYS = 8
_MAX_WIDENINGS = 24  # of one state, before all that is known of its clocks is dropped


def _bends(atom: Atom) -> bool:
    """Whether an atom is a function of a clock itself, and not of what is loaded by one."""
    factors = (
        each for arg in atom.args if isinstance(arg, Poly) for monomial, _ in arg.parts for each in monomial
    )
    return atom.kind != "load" and any(isinstance(each, Symbol) and each.role == "clock" for each in factors)


def guard_of(note: Note) -> Constraint | bool | None:
    """The note as a linear fact, or None if it held for one value of a clock alone."""
    unknown, constant = split_constant(note.term)
    assert isinstance(unknown, Poly)
    if note.low > note.high or unknown.spread or any(map(_bends, atoms_of(unknown))):
        return None
    least, most = bounds(constant)
    return constraint(unknown, note.low - least, note.high - most)


def guards_of(notes: tuple[Note, ...], shift: Env) -> list[Constraint]:
    found = (guard_of(note._replace(term=substitute(note.term, shift))) for note in notes)
    return [each for each in found if isinstance(each, Constraint)]


def _keeps_step(fact: Constraint) -> bool:
    """Whether a fact says that two clocks are a few cycles apart."""
    form, low, high = fact
    is_difference = len(form.symbols) == 2 and form is sub(form.symbols[0].term, form.symbols[1].term)
    return (
        is_difference
        and low == high
        and abs(low) <= _MAX_LEAD
        and all(s.role == "clock" for s in form.symbols)
    )


def _halves(facts: Facts) -> Iterator[Constraint]:
    for form, low, high in facts.constraints():
        yield from (
            each
            for each in (Constraint(form, low, inf), Constraint(form, -inf, high))
            if each[1:] != (-inf, inf)
        )


def without_clocks(facts: Facts, clocks: set[Symbol]) -> Facts:
    return facts.without(lambda form: not clocks.isdisjoint(form.symbols))


def widen(state: State, moving: set[Symbol], earlier: list[Facts], guards: list[Constraint]) -> None:
    """Keeps, of what is known about the moving clocks, the guards and what held at an earlier visit too."""
    facts = state.facts
    stable = without_clocks(facts, moving)
    candidates = [
        *guards,
        *(half for old in earlier for half in _halves(old) if not moving.isdisjoint(half.form.symbols)),
    ]
    kept = (
        [each for each in dict.fromkeys(candidates) if facts.holds(each)]
        if len(earlier) < _MAX_WIDENINGS
        else []
    )
    state.facts = facts_of([*stable.constraints(), *kept])


def close_cycle(machine: Machine, lap: Lap, pinned: bool) -> None:
    """At the end of a cycle of a proof: stops, widens, or goes on exactly."""
    state, clock = machine.state, lap.clock
    others = [each for group in state.groups[1:] for each in group.laps if each.cycles]
    exact = state.facts.exact
    for other in others:
        if clock in exact and other.clock in exact and other.loop.barrier_depth == lap.loop.barrier_depth > 0:
            apart = sub(exact[clock], exact[other.clock])
            assert isinstance(apart, int)
            state.facts = (
                state.facts.assume(constraint(sub(clock.term, other.clock.term), apart, apart)) or state.facts
            )
    key = state.key()
    earlier = end_if_covered(machine, key)
    is_short = any(each.form is clock.term and each.high <= _SHORT_LOOP for each in lap.guards)
    overdue = lap.cycles >= machine.effort.unroll and not is_short
    patient = machine.effort.patient and is_short
    # The other groups' loops of the same depth advance with this one. Those around them seldom do.
    moving = {
        clock,
        *(each.clock for each in others if overdue or each.loop.barrier_depth <= lap.loop.barrier_depth),
    }
    stable = without_clocks(state.facts, moving).intervals
    alike = [old for old in earlier if without_clocks(old, moving).intervals == stable]
    least = state.facts.range(clock.term)[0]
    # Where groups keep step, a state that another path had is no sign yet that this one repeats.
    sooner = {low for old in alike if (low := old.range(clock.term)[0]) < least}
    repeats = key in lap.keys or len(sooner) > (2 if state.groups[1:] else 0)
    *outer, latest = machine.group.laps
    machine.group.laps = (*outer, latest._replace(keys=(*lap.keys[-_REMEMBERED_KEYS:], key)))
    if (repeats and not pinned and not patient) or overdue:
        guards = [Constraint(clock.term, least, inf), *lap.guards]
        guards += [guard for other in others for guard in other.guards]
        guards += filter(_keeps_step, state.facts.constraints())
        guards += [guard for group in state.groups[1:] for guard in guards_of(group.notes, {})]
        widen(state, moving, alike or earlier[-1:], guards)
    remember(machine, key)
