"""Rewrites terms: values for unknowns, and one thread's value for another's."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from asynclint.symbolic.arithmetic import CONSTRUCTORS
from asynclint.symbolic.terms import (
    LANE,
    WAVE,
    WORKGROUP,
    Atom,
    Divergence,
    Known,
    Lanes,
    Poly,
    Symbol,
    Term,
    add,
    atom,
    atoms_of,
    bounds,
    divergence,
    memoized,
    mul,
    raw,
    symbols,
    vector,
)
from asynclint.symbolic.work import Work


def _rebuild(old: Atom, args: tuple[Term, ...]) -> Term:
    """Applies an atom's operation to new operands."""
    if args == old.args:
        return old.term
    constructor = CONSTRUCTORS.get(old.kind) or CROSS_LANE.get(old.kind)
    return constructor(*args) if constructor else atom(old.kind, args, old.bounds)


def _evaluate(
    term: Poly, of_atom: Callable[[Atom], Term], of_known: Callable[[Known], Term] | None = None
) -> Term:
    """Computes a polynomial with its atoms, and perhaps its coefficients, replaced."""
    result: Term = of_known(term.constant) if of_known else term.constant
    for monomial, factor in term.parts:
        product: Term = of_known(factor) if of_known else factor
        for each in monomial:
            product = mul(product, of_atom(each))
        result = add(result, product)
    return result


def substitute(term: Term, values: Mapping[Symbol, Term]) -> Term:
    """Replaces symbols by terms, and simplifies the result."""
    if not isinstance(term, Poly):
        return term
    return _substitute(term, tuple(map(values.get, term.symbols)))


@memoized
def _substitute(term: Poly, given: tuple[Term | None, ...]) -> Term:
    values = {symbol: value for symbol, value in zip(term.symbols, given, strict=True) if value is not None}
    if not values:
        return term
    Work.done += len(term.parts)
    if (only := term.atom) is None:
        return _evaluate(term, lambda each: substitute(each.term, values))
    if isinstance(only, Symbol):
        return values[only]
    return _rebuild(only, tuple([substitute(arg, values) for arg in only.args]))


@memoized
def assign(term: Term, target: Poly, value: Term) -> Term:
    """Replaces the atom `target`, wherever it stands."""
    if not isinstance(term, Poly) or target.atom not in atoms_of(term):
        return term
    if term is target:
        return value
    if (only := term.atom) is None:
        return _evaluate(term, lambda each: assign(each.term, target, value))
    return _rebuild(only, tuple([assign(arg, target, value) for arg in only.args]))


@memoized
def permute(term: Term, source: Known) -> Term:
    """Gives each thread the value of thread `source`. Unknowns that vary by thread stay as they are."""
    if isinstance(term, int) or not term.divergence:
        return term
    if isinstance(term, Lanes):
        moved = term.array.ravel()[raw(source)]
        return int(moved) if isinstance(source, int) else vector(moved)
    if (only := term.atom) is None:
        return _evaluate(term, lambda each: permute(each.term, source), partial(_permuted, source))
    if only.kind in CROSS_LANE:
        return term
    return _rebuild(only, tuple([permute(arg, source) for arg in only.args]))


def _permuted(source: Known, value: Known) -> Term:
    return permute(value, source)


def can_permute(term: Term, divergence: Divergence = WORKGROUP) -> bool:
    """Whether `permute` is exact among threads that agree this widely."""
    inner = atoms_of(term) if isinstance(term, Poly) else ()
    return all(
        each.divergence <= divergence for each in inner if isinstance(each, Symbol) or each.kind in CROSS_LANE
    )


def read_lane(value: Term, lane: Term, wave_start: Term) -> Term:
    """The value that lane `lane` of each thread's own wave has."""
    if divergence(value) < LANE:
        return value
    source = add(wave_start, lane)
    if not isinstance(source, Poly) and can_permute(value, WAVE):
        return permute(value, source)
    return atom("read_lane", (value, lane, wave_start), bounds(value), max(divergence(lane), WAVE))


def first_active(mask: Term) -> Term:
    """The number of each wave's first active lane."""
    if isinstance(mask, Poly):
        return atom("first_active", (mask,), (0, 63), WAVE)
    if isinstance(mask, int):
        return 0
    return vector(np.broadcast_to(mask.array.argmax(axis=1)[:, None], mask.array.shape))


def ballot(condition: Term, wave_size: Term, wave_start: Term) -> Term:
    """A bit for each lane of the wave in which `condition` holds."""
    assert isinstance(wave_size, int)
    if isinstance(condition, Lanes):
        bits = np.bitwise_or.reduce(condition.array << np.arange(wave_size), axis=1)
        return vector(np.broadcast_to(bits[:, None], condition.array.shape))
    if not divergence(condition):
        return mul(condition, -1 if wave_size == 64 else (1 << wave_size) - 1)
    return atom("ballot", (condition, wave_size, wave_start), level=WAVE)


def mentions(term: Term, wanted: set[Symbol] | frozenset[Symbol]) -> bool:
    return not wanted.isdisjoint(symbols(term))


CROSS_LANE: dict[str, Callable[..., Term]] = {
    "read_lane": read_lane,
    "first_active": first_active,
    "ballot": ballot,
}
