"""Floor and ceiling division by a constant, as `arith-expand` writes them: `sdiv` and a correction."""

from asynclint.symbolic.arithmetic import ceil_div, divide, floor_div, is_negative, is_zero, negate
from asynclint.symbolic.terms import Poly, Term, mul, sub


def rounded_quotient(condition: Term, corrected: Term, quotient: Term) -> Term | None:
    """The value of `select(condition, corrected, quotient)`, if that is such a division."""
    division = quotient.atom if isinstance(quotient, Poly) else None
    if division is None or division.kind != "sdiv":
        return None
    _, dividend, divisor, bits = division.args
    if not isinstance(divisor, int) or divisor < 1 or not isinstance(bits, int):
        return None
    step = sub(corrected, quotient)
    if step not in (-1, 1):
        return None
    is_short = is_negative(dividend) if step == -1 else negate(is_negative(dividend))
    for rest in (sub(dividend, mul(quotient, divisor)), divide("srem", dividend, divisor, bits)):
        if condition == mul(negate(is_zero(rest)), is_short):
            return (floor_div if step == -1 else ceil_div)(dividend, divisor)
    return None
