"""Rewrites divisions by run-time values, so that two spellings of one quotient need no nonlinear proof.

Each kind of division becomes a floor quotient plus a correction. Lowerings divide `a`, `-a`, `a - 1` or
`a + b - 1`, so the quotients of all those are written in terms of the first of them that is met.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, product

from asynclint.symbolic.arithmetic import either, floor_div, is_negative, is_zero, less, negate, select
from asynclint.symbolic.substitution import assign, substitute
from asynclint.symbolic.terms import (
    LANE,
    UNBOUNDED,
    Atom,
    Lanes,
    Poly,
    Symbol,
    Term,
    add,
    atom,
    atoms_of,
    mul,
    new_symbol,
    sub,
)

_FLOORED = ("div", "mod")
_WITH_WIDTH = ("sdiv", "srem", "udiv", "urem")
_MAX_SPLITS = 3  # choices within the operands of one division


def operands(division: Atom) -> tuple[Term, Term] | None:
    """The dividend and the divisor, if the atom divides by a run-time value."""
    if division.kind not in _FLOORED + _WITH_WIDTH:
        return None
    a, b = division.args if division.kind in _FLOORED else division.args[1:3]
    return (a, b) if isinstance(b, Poly) else None


def divisions(term: Term) -> list[Atom]:
    """The divisions by run-time values in a term, each after those inside it."""
    return [each for each in atoms_of(term) if operands(each)] if isinstance(term, Poly) else []


def _choices(term: Term) -> Iterator[Atom]:
    parts = term.parts if isinstance(term, Poly) else ()
    return (each for monomial, _ in parts for each in monomial if each.kind == "select")


class _Quotients:
    def __init__(self) -> None:
        self._known: list[tuple[Term, Term, Term]] = []  # each dividend, divisor and floor quotient
        self.definitions: list[Term] = []  # the range of each one's remainder

    def _new(self, a: Term, b: Term) -> Term:
        quotient = atom("quotient", (a, b))
        rest = sub(a, mul(quotient, b))
        self._known.append((a, b, quotient))
        self.definitions += [
            either(less(b, 1), mul(less(-1, rest), less(rest, b))),
            either(less(-1, b), mul(less(b, rest), less(rest, 1))),
        ]
        return quotient

    def _from_known(self, a: Term, b: Term) -> Term | None:
        """The quotient, if `a` is within 1 of a known dividend or its negative, but for one more `b`."""
        for (known, divisor, quotient), sign, times in product(self._known, (1, -1), (0, 1, -1)):
            offset = sub(a, add(mul(known, sign), mul(b, times)))
            if divisor == b and isinstance(offset, int) and abs(offset) <= 1:
                # The new remainder is at most one `b` out of its range.
                rest = add(mul(sub(known, mul(quotient, b)), sign), offset)
                is_under = select(is_negative(b), less(0, rest), less(rest, 0))
                is_over = select(is_negative(b), negate(less(b, rest)), negate(less(rest, b)))
                return add(add(mul(quotient, sign), times), sub(is_over, is_under))
        return None

    def floor(self, a: Term, b: Term, splits: int = _MAX_SPLITS) -> Term:
        """The floor quotient, for each arm of the choices in its operands."""
        if splits and (choice := next(chain(_choices(b), _choices(a)), None)):
            condition, *arms = choice.args
            cases = ((assign(a, choice.term, arm), assign(b, choice.term, arm)) for arm in arms)
            first, second = (self.floor(*case, splits - 1) for case in cases)
            return select(condition, first, second)
        if not isinstance(b, Poly):
            return floor_div(a, b)
        known = self._from_known(a, b)
        return self._new(a, b) if known is None else known

    def value(self, division: Atom) -> Term:
        kind, pair = division.kind, operands(division)
        assert pair is not None
        a, b = pair
        if kind[0] == "u":
            bits = division.args[3]
            assert isinstance(bits, int)
            a, b = (select(is_negative(each), add(each, 1 << bits), each) for each in pair)
        quotient = self.floor(a, b)
        if kind[0] == "s":  # it rounds towards zero
            is_inexact = negate(is_zero(sub(a, mul(quotient, b))))
            quotient = add(quotient, mul(is_inexact, negate(is_zero(sub(is_negative(a), is_negative(b))))))
        return quotient if kind.endswith("div") else sub(a, mul(quotient, b))


def _shift(dividend: Term) -> dict[Symbol, Term]:
    """Moves a dividend's per-thread constant into one of its unknowns, so one proof serves all threads."""
    if isinstance(dividend, Poly) and isinstance(dividend.constant, Lanes):
        for (first, *others), factor in dividend.parts:
            if isinstance(first, Symbol) and not others and factor == 1:
                return {first: sub(new_symbol("opaque", first.name, UNBOUNDED, LANE).term, dividend.constant)}
    return {}


def with_shared_quotients(terms: Sequence[Term]) -> list[Term]:
    """Conditions that can hold together if these can, with no divisor 0."""
    quotients, result = _Quotients(), list(terms)
    if first := next((pair for term in terms for pair in map(operands, divisions(term))), None):
        shift = _shift(first[0])
        result = [substitute(term, shift) for term in terms]
    while division := next((each for term in result for each in divisions(term)), None):
        value = quotients.value(division)
        result = [assign(term, division.term, value) for term in result]
    return result + quotients.definitions
