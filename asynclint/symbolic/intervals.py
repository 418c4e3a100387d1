"""Bounds on a term in each thread. They are ordered by inclusion, may be infinite, and err wide."""

from typing import Any

import numpy as np

from asynclint.symbolic.path_condition import PathCondition
from asynclint.symbolic.terms import Atom, Lanes, Poly, Term, bounds, poly

type Span = tuple[Any, Any]  # the least and greatest values, each a float or an array of floats


def _product(a: Span, b: Span) -> Span:
    with np.errstate(invalid="ignore"):
        corners = np.broadcast_arrays(*(np.multiply(x, y) for x in a for y in b))
    stacked = np.where(np.isnan(corners), 0.0, corners)  # nothing times infinity is nothing
    return stacked.min(axis=0), stacked.max(axis=0)


def _atom_span(atom: Atom, path: PathCondition) -> Span:
    if not atom.divergence:
        least, most = path.range(atom.term)
        return float(least), float(most)
    if atom.kind in ("negative", "zero"):
        low, high = lane_bounds(atom.args[0], path)
        if atom.kind == "negative":
            return np.where(high < 0, 1.0, 0.0), np.where(low < 0, 1.0, 0.0)
        return np.where((low == 0) & (high == 0), 1.0, 0.0), np.where((low <= 0) & (high >= 0), 1.0, 0.0)
    if atom.kind in ("select", "min", "max", "unsigned"):
        (sure, may), first, second = (lane_bounds(arg, path) for arg in atom.args)
        low = np.where(sure > 0, first[0], np.where(may < 1, second[0], np.minimum(first[0], second[0])))
        high = np.where(sure > 0, first[1], np.where(may < 1, second[1], np.maximum(first[1], second[1])))
        return np.maximum(low, float(atom.bounds[0])), np.minimum(high, float(atom.bounds[1]))
    if atom.kind == "div" and isinstance(divisor := atom.args[1], int) and divisor > 0:
        low, high = lane_bounds(atom.args[0], path)
        return np.floor(low / divisor), np.floor(high / divisor)
    return float(atom.bounds[0]), float(atom.bounds[1])


def lane_bounds(term: Term, path: PathCondition) -> Span:
    """Returns the least and the greatest value that a term may have in each thread."""
    if not isinstance(term, Poly):
        value = term.array.astype(float) if isinstance(term, Lanes) else float(term)
        return value, value
    if ("lanes", term) not in path.memo:
        uniform = {
            m: k for m, k in term.parts if isinstance(k, int) and not any(atom.divergence for atom in m)
        }
        base = int(bounds(term.constant)[0])  # large parts must cancel before they are rounded to floats
        least, most = path.range(poly(uniform, base))
        constant = lane_bounds(term.constant, path)[0] - base if isinstance(term.constant, Lanes) else 0.0
        low, high = constant + float(least), constant + float(most)
        for monomial, factor in term.parts:
            if monomial not in uniform:
                span = lane_bounds(factor, path)
                for atom in monomial:
                    span = _product(span, _atom_span(atom, path))
                low, high = low + span[0], high + span[1]
        path.memo["lanes", term] = (
            np.maximum(low, float(term.bounds[0])),
            np.minimum(high, float(term.bounds[1])),
        )
    found: Span = path.memo["lanes", term]
    return found
