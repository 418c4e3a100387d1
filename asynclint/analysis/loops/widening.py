"""Generalizes a repeating cycle of a loop to all later ones that make the same decisions.

Widening is sound because it keeps only constraints that the path condition implies, and the path runs
on from the weaker state. It ends only when a state that has been run covers it.

Take a ring of two slots, with `k < K` as its test. The cycle that ends with `n = 1` and the one that
ends with `n = 2` leave the same transfer in flight. So `n = 2` becomes `n >= 2`, with the guard `2 * n
<= K`. The next cycle ends with `n >= 3` and the same guard, which that covers.
"""

from collections.abc import Hashable, Iterator
from math import inf

from asynclint.analysis.loops.fixpoint import end_if_covered
from asynclint.analysis.loops.partners import MAX_LEAD, ends_soon, give_way, is_coupled, leads, partners_of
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


def _widen_with(
    state: State, own: LoopFrame, along: list[LoopFrame], least: float, earlier: list[PathCondition]
) -> None:
    """Widens a loop's cycle count, and those of other groups' loops that advance along with it."""
    path, moving = state.path, {each.cycle_count for each in (own, *along)}
    guards = [Constraint(own.cycle_count.term, least, inf), *own.guards, *leads(path, own, along)]
    for group in state.groups[1:]:
        guards += guards_of(group.notes, {})
        for other in group.loop_frames:
            guards += [Constraint(other.cycle_count.term, 1, inf), *other.guards] if other.cycles else []
            if other.cycle_count not in moving and ends_soon(path, other):
                guards += [Constraint(guard.form, *path.range(guard.form)) for guard in other.guards]
    widen(state, moving, earlier, guards)


def _widen_if_due(
    machine: Machine, own: LoopFrame, pinned: bool, key: Hashable, earlier: list[PathCondition]
) -> None:
    """Widens once a loop's state repeats or its partners keep step with it, or else once it is overdue."""
    state, policy, cycle_count = machine.state, machine.policy, own.cycle_count
    is_short = any(each.form is cycle_count.term and each.high <= _SHORT_LOOP for each in own.guards)
    overdue = own.cycles >= policy.effort.unroll and not is_short
    if not overdue and (pinned or (is_short and not policy.effort.frugal)):
        return
    least, partners = state.path.range(cycle_count.term)[0], partners_of(state, policy, own)
    is_alone = not state.groups[1:] and not is_coupled(policy.hints, own.loop)
    # While the loops inside are short, when they end depends on the very count.
    is_early = cycle_count in policy.trip_inputs.get(own.loop, ()) and least < MAX_LEAD
    if not overdue and not is_alone and (is_early or any(ends_soon(state.path, e) for e in (own, *partners))):
        return
    if partners and policy.effort.frugal:
        _widen_with(state, own, partners, MAX_LEAD if least >= MAX_LEAD else 1, [])
        return
    # The other groups' loops of the same depth advance with this one. Those around them seldom do.
    others = [each for group in state.groups[1:] for each in group.loop_frames if each.cycles]
    along = partners or [e for e in others if overdue or e.loop.barrier_depth <= own.loop.barrier_depth]
    moving = {each.cycle_count for each in (own, *along)}
    stable = _without_cycle_counts(state.path, moving).intervals
    alike = [old for old in earlier if _without_cycle_counts(old, moving).intervals == stable]
    # Where groups keep step, a state that another path had is no sign yet that this one repeats.
    was_seen = is_alone and any(old.range(cycle_count.term)[0] < least for old in alike)
    if overdue or was_seen or key in own.keys:
        _widen_with(state, own, along, least, alike or earlier[-1:])


def close_cycle(machine: Machine, loop_frame: LoopFrame, pinned: bool) -> None:
    """Ends a cycle of a proof: stops if it is covered, widens if it repeats, and else goes on exactly."""
    key = machine.state.key()
    _widen_if_due(machine, loop_frame, pinned, key, end_if_covered(machine, key))
    keys = (*loop_frame.keys[-_REMEMBERED_KEYS:], key)
    machine.group.update_loop_frame(machine.group.loop_frames[-1]._replace(keys=keys))
    machine.worklist.remember(key, machine.state)
    give_way(machine.state, loop_frame)
