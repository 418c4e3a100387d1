"""Decides whether conditions can hold together in some thread. Normal forms first, then z3."""

from collections.abc import Iterator, Sequence
from itertools import chain
from random import Random

import numpy as np

from asynclint.source.errors import GaveUp
from asynclint.symbolic.arithmetic import floor_div, mod, negate
from asynclint.symbolic.closure import tied
from asynclint.symbolic.substitution import assign, permute, substitute
from asynclint.symbolic.terms import (
    Atom,
    Lanes,
    Poly,
    Symbol,
    Term,
    add,
    atoms_of,
    memoized,
    mul,
    sub,
    symbols,
)
from asynclint.verify.division import with_shared_quotients

_MAX_FAILURES = 8  # questions that z3 gives up on, in one function
_SAMPLES = 6


def _vectors(term: Term) -> Iterator[Lanes]:
    inner = [arg for atom in atoms_of(term) for arg in atom.args] if isinstance(term, Poly) else []
    for each in (term, *inner):
        known = (each.constant, *(factor for _, factor in each.parts)) if isinstance(each, Poly) else (each,)
        yield from (value for value in known if isinstance(value, Lanes))


def _distinct_threads(terms: Sequence[Term]) -> list[int]:
    """One of each set of threads that the terms do not tell apart."""
    vectors = dict.fromkeys(chain.from_iterable(map(_vectors, terms)))
    if not vectors:
        return [0]
    table = np.stack([each.array.ravel() for each in vectors])
    return sorted(np.unique(table, axis=1, return_index=True)[1].tolist())


def _floored(atom: Atom) -> Term | None:
    """An unsigned shift or extension as the signed one, plus what a sign bit adds."""
    if atom.kind == "unsigned":
        natural, value, raised = atom.args
        size = sub(raised, value)
        is_narrow = isinstance(size, int) and size < 1 << 32  # and so was wrapped exactly
        return mod(value, size) if is_narrow else add(value, mul(negate(natural), size))
    if atom.kind == "udiv":
        negative, value, divisor, bits = atom.args
        if isinstance(divisor, int) and isinstance(bits, int) and divisor > 0 and (1 << bits) % divisor == 0:
            return add(floor_div(value, divisor), mul(negative, (1 << bits) // divisor))
    return None


@memoized
def simplified(term: Term) -> Term:
    """Lets a mask cancel the sign bits of a shift, which z3 is slow to see."""
    for atom in atoms_of(term) if isinstance(term, Poly) else ():
        if (plain := _floored(atom)) is not None:
            return simplified(assign(term, atom.term, plain))
    return term


def related(conditions: Sequence[Term], path: Sequence[Term]) -> list[Term]:
    """The conditions, with the constraints of the path that a chain of shared unknowns ties to them."""
    return [*conditions, *tied(chain.from_iterable(map(symbols, conditions)), path, symbols)]


def clamped(symbol: Symbol, value: int) -> int:
    return int(max(min(value, symbol.bounds[1]), symbol.bounds[0]))


def may_be_zero_always(term: Term) -> bool:
    """False if a few samples show that it is not. It spares z3 the guesses that are plainly wrong."""
    random = Random(0)
    for _ in range(_SAMPLES):
        value = substitute(term, {each: clamped(each, random.randrange(9)) for each in symbols(term)})
        if not isinstance(value, Poly) and value != 0:
            return False
    return True


class Prover:
    def __init__(self, uses_solver: bool = True) -> None:
        self._uses_solver = uses_solver
        self._answers: dict[tuple[Term, ...], dict[Atom, int] | bool] = {}
        self._failures = 0

    def solve(self, conditions: Sequence[Term], path: Sequence[Term]) -> dict[Atom, int] | bool:
        """Values for which the conditions hold; else False if there are none, and True if there may be."""
        conditions = [simplified(each) for each in conditions]
        if 0 in conditions:
            return False
        if not any(isinstance(each, Poly) for each in conditions):
            masks = [each.array != 0 for each in conditions if isinstance(each, Lanes)]
            return {} if not masks or np.logical_and.reduce(masks).any() else False
        if not self._uses_solver:
            return True
        terms = tuple(related(conditions, path))
        if terms not in self._answers:
            from asynclint.symbolic.solver import ThreadSolver

            plain = with_shared_quotients(terms)
            cases = dict.fromkeys(tuple(permute(each, n) for each in plain) for n in _distinct_threads(plain))
            self._answers[terms] = answer = ThreadSolver().satisfy([case for case in cases if 0 not in case])
            self._failures += answer is True
            if self._failures > _MAX_FAILURES:
                raise GaveUp(
                    "its arithmetic is too hard for the solver", "compare the IR around a single pass"
                )
        return self._answers[terms]
