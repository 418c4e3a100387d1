"""Tells from a term's shape whether it rises or falls along the lanes of each wave."""

import numpy as np

from asynclint.symbolic.substitution import assign
from asynclint.symbolic.terms import LANE, Atom, Lanes, Poly, Term, atoms_of, bounds, divergence

_MAX_SPLITS = 4


def _sign(term: Term) -> int | None:
    low, high = bounds(term)
    return 1 if low >= 0 else -1 if high <= 0 else None


def _atom_follows(atom: Atom, direction: int) -> bool:
    if atom.kind == "negative":
        return _follows(atom.args[0], -direction)
    is_division = atom.kind == "div" and isinstance(atom.args[1], int) and atom.args[1] > 0
    return is_division and _follows(atom.args[0], direction)


def _product_follows(factors: list[Term], direction: int) -> bool:
    """A factor's direction shows in the product under the sign of all the others."""
    for position, factor in enumerate(factors):
        wanted = direction
        if divergence(factor) < LANE:
            continue
        for other in factors[:position] + factors[position + 1 :]:
            if (sign := _sign(other)) is None:
                return False
            wanted *= sign
        if not _follows(factor, wanted):
            return False
    return True


def _follows(term: Term, direction: int) -> bool:
    """With 1, whether a term never falls from one lane to the next. With -1, whether it never rises."""
    if divergence(term) < LANE:
        return True
    if isinstance(term, Lanes):
        before, after = term.array[:, :-1], term.array[:, 1:]
        return bool(np.all(before <= after if direction > 0 else before >= after))
    assert isinstance(term, Poly)
    if term.atom is not None:
        return _atom_follows(term.atom, direction)
    products = ([factor, *(each.term for each in monomial)] for monomial, factor in term.parts)
    return _follows(term.constant, direction) and all(_product_follows(each, direction) for each in products)


def is_prefix(mask: Term, splits: int = _MAX_SPLITS) -> bool:
    """Whether the lanes in which a mask holds are sure to be the first ones of each wave."""
    if _follows(mask, -1):
        return True
    atoms = atoms_of(mask) if isinstance(mask, Poly) and splits else ()
    flag = next((each for each in atoms if each.divergence < LANE and each.bounds == (0, 1)), None)
    return flag is not None and all(is_prefix(assign(mask, flag.term, value), splits - 1) for value in (0, 1))
