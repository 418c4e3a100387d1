"""Truncations and left shifts: the operations that drop an integer's high bits.

They are exact on data, such as arguments and loaded values. A loop counter, an id, an address or the
size of a memref that is cut to 32 bits, or shifted by less than half of its width, is assumed to fit.
"""

from math import inf

from asynclint.symbolic.arithmetic import (
    CONSTRUCTORS,
    expose_remainders,
    has_variable,
    mod,
    power_of_two,
    wrap,
)
from asynclint.symbolic.terms import (
    Atom,
    Bounds,
    Poly,
    Symbol,
    Term,
    add,
    atom,
    bounds,
    memoized,
    mul,
    signed,
    split_constant,
    sub,
)

WIDE = 32  # from this many bits on, sums and products of unknowns are assumed not to overflow
# A counter has room for this many bits after it is scaled, and an offset leaves this many free.
_COUNTER_BITS, _OFFSET_BITS = 12, 8


def fits(span: Bounds, bits: int) -> bool:
    """Whether a range lies in that of a signed integer."""
    return -(1 << bits - 1) <= span[0] and span[1] < 1 << bits - 1


def low_bits(a: Term, bits: int) -> Term:
    """The low bits, sign-extended."""
    if isinstance(a, int):
        return signed(a, bits)
    half = 1 << bits - 1
    return a if fits(a.bounds, bits) else sub(mod(add(a, half), 2 * half), half)


def _factors(a: Term) -> list[Atom]:
    return [each for monomial, _ in a.parts for each in monomial] if isinstance(a, Poly) else []


def _magnitude(a: Term) -> float:
    return max(map(abs, bounds(a)))


def _is_packed(a: Term, bits: int) -> bool:
    """Whether constants in a term reach so high that it is no plain counter."""
    if not isinstance(a, Poly):
        return _magnitude(a) >= 1 << max(bits - _OFFSET_BITS, 0)
    scale = max(_magnitude(factor) for _, factor in a.parts)
    return scale >= 1 << max(bits - _COUNTER_BITS, 0) or _is_packed(a.constant, bits)


def _is_data(factor: Atom, bits: int) -> bool:
    """Whether an atom may have more bits than these because its type, or a constant in it, has."""
    low, high = factor.bounds
    if fits(factor.bounds, bits):
        return False
    if factor.kind in CONSTRUCTORS or factor.kind == "read_lane":
        return any(_holds_data(arg, bits) for arg in factor.args)
    return low < 0 and high - low != inf


@memoized
def _holds_data(a: Term, bits: int) -> bool:
    return _is_packed(a, bits) or any(_is_data(each, bits) for each in _factors(a))


def _without_extensions(a: Poly, bits: int) -> Term:
    """Undoes each zero extension that leaves the low bits as they were."""
    result: Term = a
    for (inner, *others), factor in a.parts:
        if inner.kind == "unsigned" and not others:
            _, narrow, raised = inner.args
            if mod(sub(raised, narrow), 1 << bits) == 0:
                result = add(result, mul(sub(narrow, inner.term), factor))
    return result


def remainder_in(a: Poly, bits: int) -> Term | None:
    """The low bits of `x - (x & mask)`, where the mask lacks only high bits that are lost anyway."""
    for (inner, *others), factor in a.parts:
        if inner.kind == "mod" and not others and mod(mul(inner.args[1], factor), 1 << bits) == 0:
            unmasked = expose_remainders(add(a, mul(sub(inner.args[0], inner.term), factor)), growth=0)
            unknown, constant = split_constant(unmasked)
            unmasked = add(unknown, low_bits(constant, bits))
            if fits(bounds(unmasked), bits):
                return unmasked
    return None


@memoized
def _cut(a: Term, bits: Term) -> Term:
    """`low_bits`, unless the term is assumed to fit. That shows once its variables have their values."""
    assert isinstance(bits, int)
    if isinstance(a, Poly) and not fits(a.bounds, bits):
        remainder = remainder_in(a, bits)
        a = _without_extensions(a, bits) if remainder is None else remainder
    if not isinstance(a, Poly) or fits(a.bounds, bits):
        return low_bits(a, bits)
    if has_variable(a):
        return atom("cut", (a, bits))
    return low_bits(a, bits) if (_is_packed if _counts(a) else _holds_data)(a, bits) else a


@memoized
def _counts(a: Term) -> bool:
    """Whether a term grows with a cycle count. What is loaded by one does not, nor does a ring's index."""
    for each in _factors(a):
        if isinstance(each, Symbol) and each.role == "cycle_count":
            return True
        if each.kind in CONSTRUCTORS and each.bounds[1] == inf and any(map(_counts, each.args)):
            return True
    return False


def truncate(a: Term, bits: int) -> Term:
    return wrap(a, bits) if bits < WIDE else _cut(a, bits)


def untruncated(a: Term, bits: int) -> Term:
    """The unsigned number that a value was cut from, if that lost no bits. Else the value."""
    only = a.atom if isinstance(a, Poly) else None
    if only is not None and only.kind == "cut" and only.args[1] == bits:
        low, high = bounds(only.args[0])
        return only.args[0] if low >= 0 and high < 1 << bits else a
    return a


def shift_left(a: Term, amount: Term, bits: int) -> Term:
    if bits == 1:
        return a
    if not isinstance(amount, int) or not 0 <= amount < bits:
        return low_bits(mul(a, power_of_two(amount)), bits)
    kept = low_bits if bits < WIDE or 2 * amount >= bits else _cut
    return mul(kept(a, bits - amount), 1 << amount) if amount else a


CONSTRUCTORS["cut"] = _cut
