"""Proposes inputs on which a hazard may happen. Only a replay shows whether it does."""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from math import inf
from random import Random
from typing import NamedTuple

from asynclint.analysis.state.group import Env
from asynclint.analysis.trace import Candidate
from asynclint.symbolic.path_condition import Constraint, PathCondition, constraint, path_condition_of
from asynclint.symbolic.substitution import assign, substitute
from asynclint.symbolic.terms import Atom, Poly, Symbol, Term, atoms_of, bounds, memoized, split_constant

_MAX_TRIES = 400
_NEIGHBOURS = 130
_SMALL = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 33, 64, 100, 256, 4096)
_RANDOM_TRIALS = 24
_LARGE = 1024
_WORD = 1 << 32
BUFFER_BITS = 40  # buffers lie so far apart
_FIRST_BASE = 1 << 10  # the number of the first buffer whose address is an integer, or is loaded


class Inputs(NamedTuple):
    """The arguments and the global memory of one replay."""

    arguments: tuple[tuple[Symbol, int], ...]
    memory: tuple[tuple[Term, int, int], ...] = ()  # each address, its width in bits and its value
    noise: int = 0  # seeds the rest of memory, which is otherwise 0


def _is_chosen(atom: Atom) -> bool:
    """Whether a witness gives this atom its value."""
    return atom.kind == "load" or (isinstance(atom, Symbol) and atom.role != "pointer")


def _nearest(wanted: int, low: float, high: float) -> Iterator[int]:
    """Yields values of a range: upwards from the one nearest to `wanted`, then downwards."""
    start = int(min(max(wanted, low), high))
    upward = range(start, int(min(high, start + _NEIGHBOURS)) + 1)
    yield from upward
    yield from range(start - 1, int(max(low, start - _NEIGHBOURS)) - 1, -1)


def _preferred(atom: Atom, wanted: int) -> int:
    """Returns the value to try first. Only sizes are large: a large block id mostly leaves nothing to do."""
    is_size = isinstance(atom, Symbol) and atom.role == "argument" and " id" not in atom.name
    return wanted if is_size else 0


def _pairs(atom: Atom, path: PathCondition) -> Iterator[int]:
    """Yields small values for the upper word of a load that is cut in two, as a range's start and end are."""
    cuts = (each.args for form in path.intervals for each in atoms_of(form) if each.kind == "mod")
    if atom.kind == "load" and any(
        by == _WORD and split_constant(whole)[0] is atom.term for whole, by in cuts
    ):
        yield from (high * _WORD for high in _SMALL[:8])


def _bases(constraints: Sequence[Constraint]) -> list[Constraint]:
    """Gives a buffer to each 64-bit integer and loaded pointer that a load takes as its address."""
    loads = (each for form, _, _ in constraints for each in atoms_of(form) if each.kind == "load")
    found: dict[Poly, None] = {}
    for address in (each.args[0] for each in loads):
        parts = address.parts if isinstance(address, Poly) else ()
        summands = [monomial[0] for monomial, factor in parts if len(monomial) == 1 and factor == 1]
        if not any(isinstance(each, Symbol) and each.role == "pointer" for each in summands):
            wide = (each for each in summands if _is_chosen(each) and each.bounds[1] > 1 << BUFFER_BITS)
            found.update(dict.fromkeys([each.term for each in wide][:1]))
    places = (number << BUFFER_BITS for number in count(_FIRST_BASE))
    return [Constraint(base, place, place) for base, place in zip(found, places, strict=False)]


class _Search:
    """Gives the unknowns values one at a time, each as near to the wanted one as the constraints allow."""

    def __init__(self, wanted: int) -> None:
        self.wanted, self.tries = wanted, _MAX_TRIES

    def solve(self, constraints: list[Constraint]) -> list[tuple[Atom, int]] | None:
        path = path_condition_of(constraints)
        if any(low > high for low, high in path.intervals.values()):
            return None
        unknowns = [atom for form in path.intervals for atom in atoms_of(form) if _is_chosen(atom)]
        if not unknowns:
            return []
        atom = min(
            unknowns,
            key=lambda each: (each.depth, isinstance(each, Symbol) and each.role != "cycle_count", each),
        )
        nearest = _nearest(_preferred(atom, self.wanted), *path.range(atom.term))
        for value in chain(_pairs(atom, path), nearest):
            self.tries -= 1
            if self.tries < 0:
                return None
            rest = [
                constraint(assign(form, atom.term, value), low, high)
                for form, low, high in path.constraints()
            ]
            if (
                False not in rest
                and (found := self.solve([each for each in rest if not isinstance(each, bool)])) is not None
            ):
                return [(atom, value), *found]
        return None


def _default(symbol: Symbol, wanted: int) -> int:
    return next(_nearest(_preferred(symbol, wanted), *symbol.bounds))


def _inputs(symbols: Sequence[Symbol], values: dict[Atom, int], wanted: int, noise: int = 0) -> Inputs:
    """Builds inputs from the values of some atoms, with defaults for the other arguments."""
    chosen = {s: values[s] if s in values else _default(s, wanted) for s in symbols}
    known: Env = {
        atom: value for atom, value in values.items() if isinstance(atom, Symbol) and atom.role != "pointer"
    }
    loads = (
        (substitute(atom.args[0], known | chosen), int(bounds(atom.args[1])[0]), value)
        for atom, value in values.items()
        if atom.kind == "load"
    )
    return Inputs(tuple(chosen.items()), tuple(loads), noise)


def _solved(symbols: Sequence[Symbol], constraints: Sequence[Constraint], wanted: int) -> Iterator[Inputs]:
    if (found := _Search(wanted).solve([*constraints, *_bases(constraints)])) is not None:
        yield _inputs(symbols, dict(found), wanted)


@memoized
def _followed(candidate: Candidate) -> tuple[Constraint, ...]:
    """A candidate's constraints, less each early decision that a later one, after a merge, rules out."""
    path, kept = path_condition_of(candidate.path), list(candidate.path)
    for decision in candidate.past:
        if (narrower := path.assume(decision)) is not None:
            path = narrower
            kept.append(decision)
    return tuple(kept)


def likely_inputs(symbols: Sequence[Symbol], candidates: list[Candidate]) -> Iterator[Inputs]:
    """Inputs that follow the paths on which the proof met a hazard."""
    for wanted in (0, _LARGE):
        for candidate in candidates:
            yield from _solved(symbols, _followed(candidate), wanted)


def other_inputs(symbols: Sequence[Symbol], candidates: list[Candidate], has_loads: bool) -> Iterator[Inputs]:
    """Yields further inputs, cheapest first: small sizes, parts of a path, random values, then z3's."""
    for wanted in _SMALL:
        yield _inputs(symbols, {}, wanted)
        yield from _solved(symbols, _followed(candidates[0]), wanted)
    for candidate in candidates:
        for latest in (0, 1, 2, 4):
            yield from _solved(symbols, candidate.path + candidate.past[:latest], 0)
    random = Random(0)
    pool = [
        0,
        *_SMALL[:10],
        *(int(b) + d for each in candidates[0].path for b in each[1:] if abs(b) != inf for d in (-1, 0, 1)),
    ]
    for trial in range(1, _RANDOM_TRIALS + 1):
        values: dict[Atom, int] = {s: next(_nearest(random.choice(pool), *s.bounds)) for s in symbols}
        yield _inputs(symbols, values, 0, trial if has_loads else 0)
    for candidate in candidates[:2]:
        constraints = _followed(candidate)
        is_hard = any(each.form.depth or any(len(m) > 1 for m, _ in each.form.parts) for each in constraints)
        if is_hard and _Search(0).solve(list(constraints)) is None:
            from asynclint.symbolic.solver import Solver

            if (model := Solver().model(constraints)) is not None:
                yield _inputs(symbols, model, 0)
