"""Division, comparison and bit operations on terms. Each folds what is known and normalizes the rest.

Truth values are 0 and 1, so that `not`, `and` and `or` are polynomials.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from math import gcd, inf, isqrt
from typing import Any, cast

import numpy as np

from asynclint.symbolic.terms import (
    UNBOUNDED,
    Bounds,
    Known,
    Lanes,
    Monomial,
    Poly,
    Term,
    add,
    atom,
    atoms_of,
    bounds,
    content,
    linear_form,
    memoized,
    monomial_term,
    mul,
    multiply_bounds,
    poly,
    raw,
    signed,
    split_constant,
    sub,
    vector,
)

_MAX_MAGIC_DIVISOR = 255  # its odd part
_MAX_IN_VECTOR = 1 << 48  # so that sums of them are exact in 64 bits


def _fold(function: Callable[[Any, Any], Any], a: Known, b: Known) -> Known:
    return (
        int(function(a, b)) if isinstance(a, int) and isinstance(b, int) else vector(function(raw(a), raw(b)))
    )


def _nonzero(divisor: Any) -> Any:
    """Inactive lanes may divide by zero; their result is never used."""
    return divisor + (divisor == 0)


def _floor(bound: float, divisor: int) -> float:
    return bound if bound in (inf, -inf) else bound // divisor


def _known_quotient(term: Poly, divisor: int) -> Known | None:
    """The quotient, if the bounds on a term fix it. They are taken by thread, since waves have roles."""
    low, high = (_floor(bound, divisor) for bound in term.bounds)
    if low == high:
        return int(low)
    if not any(isinstance(factor, Lanes) for _, factor in term.parts):
        return None
    if max(divisor, *map(abs, term.bounds)) >= _MAX_IN_VECTOR:
        return None
    least = most = raw(term.constant)
    for monomial, factor in term.parts:
        span = monomial_term(monomial).bounds
        if max(map(abs, multiply_bounds(span, bounds(factor)))) >= _MAX_IN_VECTOR:
            return None
        ends = [raw(factor) * int(end) for end in span]
        least, most = least + np.minimum(*ends), most + np.maximum(*ends)
    return vector(least // divisor) if np.array_equal(least // divisor, most // divisor) else None


def _divisible_part(term: Poly, divisor: int) -> tuple[Term, Term]:
    """Writes a term as `divisor * quotient + rest`, with as little left in `rest` as is plain."""
    whole: dict[Monomial, Known] = {}
    rest: dict[Monomial, Known] = {}
    for monomial, factor in term.parts:
        if content(factor) % divisor:
            rest[monomial] = factor
        else:
            whole[monomial] = _fold(operator.floordiv, factor, divisor)
    quotient, remainder = (cast(Known, f(term.constant, divisor)) for f in (floor_div, mod))
    return poly(whole, quotient), poly(rest, remainder)


def _common_factor(term: Poly, divisor: int) -> int:
    return gcd(divisor, *(content(factor) for _, factor in term.parts))


@memoized
def _fraction(magic: int, scale: int) -> tuple[int, int, int] | None:
    """The fraction `p / q` that a multiplier stands for, and the small `e = magic * q - p * scale`."""
    slack = min(magic & -magic, 16)  # the dividend's own factors of two
    for q in range(3, min(_MAX_MAGIC_DIVISOR, isqrt(scale) // 2) + 1, 2):
        p, e = divmod(magic * q, scale)
        if p and 0 < e < q * slack:
            return p, q, e
    return None


def _excess(x: Term, e: Term, scale: Term, low: Term, high: Term) -> Term:
    """`x * e // scale` for `low <= x <= high`. It keeps that range when a counter is put in for `x`."""
    assert isinstance(e, int) and isinstance(scale, int) and isinstance(low, int) and isinstance(high, int)
    if not isinstance(x, Poly):
        return floor_div(mul(x, e), scale)
    return atom("excess", (x, e, scale, low, high), (low * e // scale, high * e // scale))


def _magic_quotient(a: Poly, scale: int) -> Term | None:
    """Reads `x * magic // 2**n`, which is how compilers divide, as `(p * x + x * e // 2**n) // q`.

    The two are equal. Over the range of `x` the second summand is so small that the later shifts drop it.
    """
    if not (form := linear_form(a)):
        return None
    magic = gcd(form[0], content(a.constant)) * (1 if form[0] > 0 else -1)
    if not (fraction := _fraction(magic, scale)):
        return None
    p, q, e = fraction
    x = add(mul(form[1], form[0] // magic), floor_div(a.constant, magic))
    low, high = bounds(x)
    if max(-low, high) * e >= q * scale:
        return None
    # The sign bit halves the range, and some multipliers are exact only while it is clear.
    natural, middle = negate(is_negative(x)), int(high)
    others = (int(low), -1)
    if isinstance(x, Poly) and x.atom is not None and x.atom.kind == "unsigned":
        natural, middle = x.atom.args[0], middle // 2
        others = (0, int(high))
    excess = select(natural, _excess(x, e, scale, 0, middle), _excess(x, e, scale, *others))
    return floor_div(add(mul(x, p), excess), q)


def _coarse_factor(term: Poly, divisor: int) -> int:
    """A factor of the divisor by which a term divides with no quotient left unknown, or 1."""
    if (common := _common_factor(term, divisor)) > 1 or len(term.parts) == 1:
        return common
    spans = ((content(factor), monomial_term(monomial).bounds) for monomial, factor in term.parts)
    common = gcd(divisor, *(size for size, (low, high) in spans if size * (high - low) >= divisor))
    if not 1 < common < divisor:
        return 1
    low, high = bounds(_divisible_part(term, common)[1])
    return common if _floor(low, common) == _floor(high, common) else 1


def _merged_quotient(term: Poly, divisor: int) -> Term | None:
    """`(x // c + y) // d` as `(x + c * y) // (c * d)`, if `y` brings no new unknown."""
    for (inner, *others), factor in term.parts:
        if inner.kind == "div" and factor == 1 and not others:
            (dividend, first), rest = inner.args, sub(term, inner.term)
            is_known = not isinstance(rest, Poly) or set(atoms_of(rest)) <= set(atoms_of(inner.term)[:-1])
            if isinstance(first, int) and first > 0 and is_known:
                return floor_div(add(dividend, mul(rest, first)), first * divisor)
    return None


@memoized
def floor_div(a: Term, b: Term) -> Term:
    if b == 1:
        return a
    if not isinstance(a, Poly) and not isinstance(b, Poly):
        if isinstance(b, int) and b >= 2**63 and isinstance(a, Lanes):
            return vector(a.array >> 63)
        return _fold(lambda x, y: x // _nonzero(y), a, b)
    if not isinstance(b, int) or b <= 0 or not isinstance(a, Poly):
        natural = bounds(a)[0] >= 0 and bounds(b)[0] >= 0
        return atom("div", (a, b), (0, bounds(a)[1]) if natural else UNBOUNDED)
    if b >= 256 and b & (b - 1) == 0 and (quotient := _magic_quotient(a, b)) is not None:
        return quotient
    whole, rest = _divisible_part(a, b)
    if not isinstance(rest, Poly):
        return whole
    if (known := _known_quotient(rest, b)) is not None:
        return add(whole, known)
    low, high = (_floor(bound, b) for bound in rest.bounds)
    if (common := _coarse_factor(rest, b)) > 1:
        return add(whole, floor_div(floor_div(rest, common), b // common))
    merged = _merged_quotient(rest, b)
    return add(whole, atom("div", (rest, b), (low, high)) if merged is None else merged)


@memoized
def mod(a: Term, b: Term) -> Term:
    """The remainder of `floor_div`."""
    if not isinstance(a, Poly) and not isinstance(b, Poly):
        if isinstance(b, int) and b >= 2**63 and isinstance(a, Lanes):
            return vector(a.array & (2**63 - 1)) if b == 2**63 else a
        return _fold(lambda x, y: x % _nonzero(y), a, b)
    if not isinstance(b, int) or b <= 0 or not isinstance(a, Poly):
        return atom("mod", (a, b), (0, max(bounds(b)[1] - 1, 1)) if bounds(b)[0] >= 0 else UNBOUNDED)
    rest = _divisible_part(a, b)[1]
    if not isinstance(rest, Poly):
        return rest
    if (known := _known_quotient(rest, b)) is not None:
        return sub(rest, mul(known, b))
    for monomial, factor in rest.parts:
        inner = monomial[0]
        modulus = inner.args[1] if len(monomial) == 1 and inner.kind == "mod" else None
        if len(monomial) == 1 and inner.kind == "unsigned":
            modulus = sub(inner.args[2], inner.args[1])
        if isinstance(modulus, int) and modulus * content(factor) % b == 0:
            whole = inner.args[1 if inner.kind == "unsigned" else 0]
            return mod(add(rest, mul(sub(whole, inner.term), factor)), b)
    if (common := _common_factor(rest, b)) > 1:
        return add(mul(mod(floor_div(rest, common), b // common), common), mod(rest.constant, common))
    if (only := rest.atom) is not None and only.kind in BITWISE and b & (b - 1) == 0:
        return bitwise(only.kind, mod(only.args[0], b), mod(only.args[1], b))
    return atom("mod", (rest, b), (0, b - 1))


def ceil_div(a: Term, b: Term) -> Term:
    return floor_div(add(a, sub(b, 1)), b)


def wrap(a: Term, bits: int) -> Term:
    """The value as a signed integer of this width; one bit is 0 or 1."""
    half = 1 << bits - 1
    if bits == 1:
        return mod(a, 2)
    if isinstance(a, int):
        return signed(a, bits)
    low, high = a.bounds
    return a if (-half <= low and high < half) or bits >= 64 else sub(mod(add(a, half), 2 * half), half)


def may_wrap_by_design(a: Poly) -> bool:
    """Whether a term adds so much to a carried value, or scales it so, that it is no plain counter."""
    scales = [
        bounds(factor) for monomial, factor in a.parts if any(has_variable(each.term) for each in monomial)
    ]
    large = max(map(abs, bounds(a.constant))) >= 1 << 24 or any(
        max(-low, high) >= 1 << 20 for low, high in scales
    )
    return bool(scales) and large


def has_variable(a: Poly) -> bool:
    return any(symbol.role == "variable" for symbol in a.symbols)


def wrap_if_known(a: Term, bits: Term) -> Term:
    """Wraps a term once its variables have their values, if the result is then known."""
    assert isinstance(bits, int)
    if not isinstance(a, Poly):
        return wrap(a, bits)
    return atom("wrap", (a, bits)) if has_variable(a) else a


def within_type(a: Term, bits: int) -> Term:
    """A value of a signed type, with bounds that show it. Those of a sum do not."""
    half = 1 << bits - 1
    if isinstance(a, Poly) and has_variable(a) and (a.bounds[0] < -half or a.bounds[1] >= half):
        return atom("wrap", (a, bits), (max(a.bounds[0], -half), min(a.bounds[1], half - 1)))
    return a


def is_negative(a: Term) -> Term:
    return int(a < 0) if isinstance(a, int) else _is_negative(a)


@memoized
def _is_negative(a: Lanes | Poly) -> Term:
    low, high = a.bounds
    if low >= 0 or high < 0:
        return int(high < 0)
    if isinstance(a, Lanes):
        return vector(a.array < 0)
    if (low, high) == (-1, 0):
        return mul(a, -1)
    if (form := linear_form(a)) is not None:
        if form[0] == 1 and (common := _coarse_factor(a, 1 << 8)) > 1:
            return is_negative(floor_div(a, common))
        if form[0] < 0:
            return sub(1, is_negative(sub(-1, a)))
        if form[0] > 1:
            return is_negative(add(form[1], floor_div(a.constant, form[0])))
    for monomial, factor in a.parts:
        inner = monomial[0]
        if len(monomial) == 1 and inner.kind == "mod" and factor == -1:
            # Rounding down to a multiple keeps the sign.
            whole, modulus = add(a, inner.term), inner.args[1]
            if isinstance(modulus, int) and modulus > 0 and mod(whole, modulus) == inner.term:
                return is_negative(whole)
        if len(monomial) == 1 and inner.kind == "div" and factor in (1, -1):
            dividend, divisor = inner.args
            # `x / c < r` is `x < c * r`, which relates a trip count to the size that it came from.
            if isinstance(divisor, int) and divisor > 0:
                rest = mul(sub(a, mul(inner.term, factor)), divisor)
                return is_negative(add(rest, dividend if factor == 1 else sub(divisor - 1, dividend)))
    return atom("negative", (a,), (0, 1))


def less(a: Term, b: Term) -> Term:
    return is_negative(sub(a, b))


@memoized
def is_zero(a: Term) -> Term:
    if not isinstance(a, Poly):
        return _fold(operator.eq, a, 0)
    low, high = a.bounds
    if low > 0 or high < 0:
        return 0
    if high - low == 1:
        return sub(1, mul(a, 1 if high else -1))
    if (form := linear_form(a)) is not None and form[0] != 1 and isinstance(a.constant, int):
        return 0 if a.constant % form[0] else is_zero(add(form[1], a.constant // form[0]))
    return atom("zero", (a,), (0, 1))


def truth(a: Term) -> Term:
    """A term that is 0 or 1, in a form whose bounds show it."""
    low, high = bounds(a)
    return a if low >= 0 and high <= 1 else less(0, a)


def negate(a: Term) -> Term:
    return sub(1, a)


def either(a: Term, b: Term) -> Term:
    return truth(sub(add(a, b), mul(a, b)))


def differ(a: Term, b: Term) -> Term:
    return truth(sub(add(a, b), mul(mul(a, b), 2)))


def below(a: Term, b: Term) -> Term:
    """Unsigned `a < b`: a negative value is larger than any other."""
    flipped = differ(is_negative(a), is_negative(b))
    return truth(add(mul(flipped, is_negative(b)), mul(negate(flipped), less(a, b))))


def _choice(kind: str, condition: Term, a: Term, b: Term, span: Bounds) -> Term:
    if a == b or condition == 1:
        return a
    if condition == 0:
        return b
    if isinstance(condition, Lanes):
        if isinstance(a, Poly) or isinstance(b, Poly):
            return add(b, mul(condition, sub(a, b)))
        return vector(np.where(condition.array, raw(a), raw(b)))
    return atom(kind, (condition, a, b), span)


@memoized
def select(condition: Term, a: Term, b: Term) -> Term:
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    span = (min(a_low, b_low), max(a_high, b_high))
    if isinstance(condition, Poly):
        if span == (0, 1):
            return truth(add(b, mul(condition, sub(a, b))))
        shared = split_constant(a)[0]
        if shared != 0 and shared == split_constant(b)[0]:
            return add(shared, select(condition, sub(a, shared), sub(b, shared)))
    return _choice("select", condition, a, b, span)


def _extreme(kind: str, condition: Term, a: Term, b: Term) -> Term:
    low, high = map(min if kind == "min" else max, bounds(a), bounds(b), strict=False)
    return _choice(kind, condition, a, b, (low, high))


def minimum(a: Term, b: Term) -> Term:
    return _extreme("min", less(a, b), a, b)


def maximum(a: Term, b: Term) -> Term:
    return _extreme("max", less(b, a), a, b)


def _truncating(kind: str, a: Any, b: Any, bits: int) -> Any:
    """C's division and remainder, on ints or arrays."""
    b = _nonzero(b)
    if kind[0] == "s":
        quotient = abs(a) // abs(b) * (1 - 2 * ((a < 0) != (b < 0)))
    else:
        if not (isinstance(a, int) and isinstance(b, int)):
            a, b = np.asarray(a).astype(np.uint64), np.asarray(b).astype(np.uint64)
        ones = (1 << bits) - 1 if isinstance(a, int) else np.uint64((1 << min(bits, 64)) - 1)
        a, b = a & ones, _nonzero(b & ones)
        quotient = a // b
    return quotient if kind.endswith("div") else a - quotient * b


@memoized
def _divide(kind: str, negative: Term, a: Term, b: Term, bits: Term) -> Term:
    assert isinstance(bits, int)
    rounded = floor_div if kind.endswith("div") else mod
    if negative == 0 and bounds(b)[0] >= 0:
        result = rounded(a, b)
        takes_high_half = kind == "udiv" and isinstance(b, int) and b * b >= 1 << bits
        # The bounds of a sum do not show that it fits its type.
        return mod(result, (2**bits - 1) // b + 1) if takes_high_half and isinstance(b, int) else result
    if b == 1:
        return a if kind.endswith("div") else 0
    if not isinstance(a, Poly) and not isinstance(b, Poly):
        return wrap(_fold(partial(_truncating, kind, bits=bits), a, b), bits)
    span = UNBOUNDED
    if isinstance(b, int) and b > 0:
        if bounds(a) == (-1, 0):  # a sign, spread over a word
            return mul(a, mul(_divide(kind, 1, -1, b, bits), -1))
        if kind == "urem" and b & (b - 1) == 0:
            return mod(a, b)
        if negative == 1 and kind[0] == "s":
            return mul(rounded(mul(a, -1), b), -1)
        if negative == 1 and bits < 63:
            return rounded(add(a, 1 << bits), b)
        low, high = bounds(a)
        if kind[0] == "s" and -b < low and high < b:
            return 0 if kind == "sdiv" else a
        span = {
            "sdiv": (_floor(low, b), _floor(high, b) + 1),
            "srem": (1 - b, b - 1),
            "udiv": (0, (2**bits - 1) // b),
            "urem": (0, b - 1),
        }[kind]
    return atom(kind, (negative, a, b, bits), span)


def divide(kind: str, a: Term, b: Term, bits: int) -> Term:
    """`sdiv`, `srem`, `udiv` or `urem`. Each is plain floor division once `a` is known not to be negative."""
    return _divide(kind, is_negative(a), a, b, bits)


def _unsigned(negative: Term, a: Term, raised: Term) -> Term:
    size = sub(raised, a)
    if size == 0:
        return a
    return _choice("unsigned", negate(negative), a, raised, (0, abs(bounds(size)[1]) - 1))


def unsigned(a: Term, bits: int) -> Term:
    """Zero extension."""
    if bits == 1 or (bits >= 64 and isinstance(a, Lanes)):  # a vector has no room for more bits
        return a
    return _unsigned(is_negative(a), a, add(a, 1 << bits))


@memoized
def possible_bits(a: Term) -> int:
    """The bits that may be set, in two's complement."""
    if not isinstance(a, Poly):
        return a if isinstance(a, int) else int(np.bitwise_or.reduce(a.array, axis=None))
    unknown, constant = split_constant(a)
    if constant != 0 and not possible_bits(unknown) & possible_bits(constant):
        return possible_bits(unknown) | possible_bits(constant)
    common = gcd(content(constant), *(content(factor) for _, factor in a.parts))
    low, high = a.bounds
    upper = (1 << int(high).bit_length()) - 1 if low >= 0 and high != inf else -1
    return upper & -(common & -common)


BITWISE: dict[str, Callable[[Any, Any], Any]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def _masked(a: Poly, mask: int) -> Term | None:
    """`a & mask` as division and remainder, if the mask's ones are in one run."""
    lowest = mask & -mask
    if not possible_bits(a) & ~mask:
        return a
    if mask == -lowest:
        return sub(a, mod(a, lowest))
    if mask > 0 and (mask + lowest) & mask == 0:
        return mul(mod(floor_div(a, lowest), mask // lowest + 1), lowest)
    return None


@memoized
def bitwise(kind: str, a: Term, b: Term) -> Term:
    if not isinstance(a, Poly):
        if not isinstance(b, Poly):
            return _fold(BITWISE[kind], a, b)
        a, b = b, a
    a_bits, b_bits = possible_bits(a), possible_bits(b)
    if not a_bits & b_bits:
        return 0 if kind == "and" else add(a, b)
    if a == b:
        return 0 if kind == "xor" else a
    if a_bits == b_bits == 1:
        return {"and": mul, "or": either, "xor": differ}[kind](a, b)
    if kind == "xor" and b == -1:
        return sub(-1, a)
    if kind == "and" and isinstance(b, int) and (masked := _masked(a, b)) is not None:
        return masked
    if not isinstance(b, Poly) and b_bits > 0:
        # Bits above the known operand's pass through, or vanish.
        low_part = mod(a, 1 << b_bits.bit_length())
        if low_part != a and (kind == "and" or not isinstance(low_part, Poly)):
            return add(bitwise(kind, low_part, b), 0 if kind == "and" else sub(a, low_part))
    elif isinstance(b, Poly) and b.parts[0][0] < a.parts[0][0]:
        a, b = b, a
    bits = a_bits & b_bits if kind == "and" else a_bits | b_bits
    if bits >= 0:
        return atom(kind, (a, b), (0, bits))
    largest = max(max(-1 - low, high) for low, high in (bounds(a), bounds(b)))
    size = inf if largest == inf else 1 << int(largest).bit_length()
    return atom(kind, (a, b), (-size, size - 1))


def _rounded_down(term: Poly) -> Term | None:
    """`x - x mod c` as a multiple of a quotient, which has the true bounds."""
    for monomial, _ in term.parts:
        if monomial[0].kind == "mod" and sub(monomial[0].args[0], monomial[0].term) is term:
            return mul(floor_div(*monomial[0].args), monomial[0].args[1])
    return None


def power_of_two(a: Term) -> Term:
    if isinstance(a, Poly):
        low, high = a.bounds
        if (rounded := _rounded_down(a)) is not None:
            low, high = bounds(rounded)
        return atom("power", (a,), (1, 1 << int(high) if low >= 0 and high < 64 else inf))
    return 1 << a % 128 if isinstance(a, int) else vector(np.int64(1) << (a.array & 63))


def trailing_zeros(a: Term) -> Term:
    """Of a 32-bit integer."""
    if isinstance(a, Poly):
        return atom("trailing_zeros", (a,), (0, 32))
    return _fold(lambda x, _: sum(x % (2 << n) == 0 for n in range(32)), a, 0)


def _divisions(term: Poly) -> Iterator[tuple[Term, Term, int, int]]:
    """Each quotient in a sum, with its dividend, its divisor and its factor."""
    found = [
        (inner.term, inner.args[0], inner.args[1], factor)
        for (inner, *others), factor in term.parts
        if inner.kind == "div" and not others and isinstance(factor, int)
        if isinstance(inner.args[1], int) and inner.args[1] > 0
    ]
    yield from found
    # `x / c / d` has been merged into `x / (c * d)`, but its remainder is that of `x / c`.
    for quotient, dividend, divisor, factor in found:
        for _, _, first, _ in found:
            if first < divisor and divisor % first == 0:
                yield quotient, floor_div(dividend, first), divisor // first, factor


def expose_remainders(term: Term, growth: int = -1) -> Term:
    """Rewrites `x - c * (x / c)`, in any order, to use `x mod c`, if that adds at most `growth` parts."""
    if not isinstance(term, Poly):
        return term
    for quotient, dividend, divisor, factor in _divisions(term):
        if factor % divisor == 0:
            exact = mul(sub(dividend, mod(dividend, divisor)), factor // divisor)
            rewritten = add(sub(term, mul(quotient, factor)), exact)
            if not isinstance(rewritten, Poly) or len(rewritten.parts) <= len(term.parts) + growth:
                return expose_remainders(rewritten)
    return term


CONSTRUCTORS: dict[str, Callable[..., Term]] = {
    "product": mul,
    "div": floor_div,
    "excess": _excess,
    "mod": mod,
    "negative": is_negative,
    "zero": is_zero,
    "select": select,
    "unsigned": lambda natural, a, raised: _unsigned(negate(natural), a, raised),
    "power": power_of_two,
    "trailing_zeros": trailing_zeros,
    "wrap": wrap_if_known,
    **{kind: partial(_extreme, kind) for kind in ("min", "max")},
    **{kind: partial(_divide, kind) for kind in ("sdiv", "srem", "udiv", "urem")},
    **{kind: partial(bitwise, kind) for kind in BITWISE},
}
