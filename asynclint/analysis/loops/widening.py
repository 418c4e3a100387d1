"""Generalizes a repeating cycle of a loop to all later ones that make the same decisions.

Widening is sound because it keeps only constraints that the path condition implies, and the path runs
on from the weaker state. It ends only when a state that has been run covers it.

Take a ring of two slots, with `k < K` as its test. The cycle that ends with `n = 1` and the one that
ends with `n = 2` leave the same transfer in flight. So `n = 2` becomes `n >= 2`, with the guard `2 * n
<= K`. The next cycle ends with `n >= 3` and the same guard, which that covers.
"""

from collections.abc import Iterator
from math import inf

from asynclint.analysis.loops.fixpoint import end_if_covered
from asynclint.analysis.loops.partners import ends_soon, is_coupled, leads, partners_of
from asynclint.analysis.machine import Machine
from asynclint.analysis.state.group import Env, LoopFrame, Note
from asynclint.analysis.state.workgroup import State
from asynclint.symbolic.path_condition import Constraint, PathCondition, constraint, path_condition_of
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Atom, Poly, Symbol, atoms_of, bounds, split_constant

_SHORT_LOOP = 300  # cycles, up to which a loop with a constant bound runs exactly if it does not repeat
_REMEMBERED_KEYS = 16
_MAX_WIDENINGS = 24  # of one state, before all that is known of its cycle counts is dropped


def _bends(atom: Atom) -> bool:
    """Whether an atom is a function of a cycle count itself, and not of what is loaded by one."""
    factors = (
        each for arg in atom.args if isinstance(arg, Poly) for monomial, _ in arg.parts for each in monomial
    )
    return atom.kind != "load" and any(
        isinstance(each, Symbol) and each.role == "cycle_count" for each in factors
    )


def guard_of(note: Note) -> Constraint | bool | None:
    """Turns a note into a linear constraint, or None if it held for one value of a cycle count alone."""
    unknown, constant = split_constant(note.term)
    assert isinstance(unknown, Poly)
    if note.low > note.high or unknown.divergence or any(map(_bends, atoms_of(unknown))):
        return None
    least, most = bounds(constant)
    return constraint(unknown, note.low - least, note.high - most)


def guards_of(notes: tuple[Note, ...], shift: Env) -> list[Constraint]:
    found = (guard_of(note._replace(term=substitute(note.term, shift))) for note in notes)
    return [each for each in found if isinstance(each, Constraint)]


def _halves(path: PathCondition) -> Iterator[Constraint]:
    """Yields the lower and the upper bound of each constraint, since one may hold without the other."""
    for form, low, high in path.constraints():
        yield from (
            each
            for each in (Constraint(form, low, inf), Constraint(form, -inf, high))
            if each[1:] != (-inf, inf)
        )


def _without_cycle_counts(path: PathCondition, cycle_counts: set[Symbol]) -> PathCondition:
    return path.without(lambda form: not cycle_counts.isdisjoint(form.symbols))


def widen(state: State, moving: set[Symbol], earlier: list[PathCondition], guards: list[Constraint]) -> None:
    """Weakens the constraints on the moving cycle counts to the guards, and what held earlier too."""
    path = state.path
    stable = _without_cycle_counts(path, moving)
    candidates = [
        *guards,
        *(half for old in earlier for half in _halves(old) if not moving.isdisjoint(half.form.symbols)),
    ]
    kept = (
        [each for each in dict.fromkeys(candidates) if path.holds(each)]
        if len(earlier) < _MAX_WIDENINGS
        else []
    )
    state.path = path_condition_of([*stable.constraints(), *kept])


def close_cycle(machine: Machine, loop_frame: LoopFrame, pinned: bool) -> None:
    """Ends a cycle of a proof: stops if it is covered, widens if it repeats, and else goes on exactly."""
    state, cycle_count = machine.state, loop_frame.cycle_count
    key = state.key()
    earlier = end_if_covered(machine, key)
    is_short = any(each.form is cycle_count.term and each.high <= _SHORT_LOOP for each in loop_frame.guards)
    overdue = loop_frame.cycles >= machine.policy.effort.unroll and not is_short
    patient = is_short and not machine.policy.effort.frugal
    partners = partners_of(state, loop_frame)
    others = [each for group in state.groups[1:] for each in group.loop_frames if each.cycles]
    # The other groups' loops of the same depth advance with this one. Those around them seldom do.
    along = partners or [
        each for each in others if overdue or each.loop.barrier_depth <= loop_frame.loop.barrier_depth
    ]
    moving = {each.cycle_count for each in (loop_frame, *along)}
    stable = _without_cycle_counts(state.path, moving).intervals
    alike = [old for old in earlier if _without_cycle_counts(old, moving).intervals == stable]
    least = state.path.range(cycle_count.term)[0]
    repeats = key in loop_frame.keys
    if not state.groups[1:] and not is_coupled(machine.policy.hints, loop_frame.loop):
        repeats = repeats or any(old.range(cycle_count.term)[0] < least for old in alike)
    elif any(ends_soon(state.path, each) for each in (loop_frame, *partners)):
        repeats = False
    elif partners and machine.policy.effort.frugal:
        repeats, least, alike, earlier = True, 1, [], []
    keys = (*loop_frame.keys[-_REMEMBERED_KEYS:], key)
    machine.group.update_loop_frame(machine.group.loop_frames[-1]._replace(keys=keys))
    if (repeats and not pinned and not patient) or overdue:
        guards = [Constraint(cycle_count.term, least, inf), *loop_frame.guards]
        guards += [guard for other in others for guard in other.guards]
        guards += [Constraint(other.cycle_count.term, 1, inf) for other in partners]
        guards += leads(state.path, loop_frame, along)
        guards += [guard for group in state.groups[1:] for guard in guards_of(group.notes, {})]
        widen(state, moving, alike or earlier[-1:], guards)
    machine.worklist.remember(key, machine.state)
