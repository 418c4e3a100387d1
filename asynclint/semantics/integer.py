"""Integer arithmetic, comparisons, casts and constants."""

from collections.abc import Callable
from functools import partial

from asynclint.ir.types import Type
from asynclint.ir.values import Value, combine, leaves, type_bounds, unknown_value
from asynclint.semantics.rounding import rounded_quotient
from asynclint.semantics.rules import value_of
from asynclint.semantics.site import Site
from asynclint.source.errors import GaveUp
from asynclint.symbolic.arithmetic import (
    below,
    bitwise,
    ceil_div,
    divide,
    either,
    floor_div,
    is_negative,
    is_zero,
    less,
    maximum,
    may_wrap_by_design,
    minimum,
    mod,
    negate,
    power_of_two,
    select,
    trailing_zeros,
    unsigned,
    within_type,
    wrap,
    wrap_if_known,
)
from asynclint.symbolic.substitution import read_lane
from asynclint.symbolic.terms import MAX_BITS, Poly, Term, add, atom, bounds, mul, split_constant, sub, total
from asynclint.symbolic.widths import WIDE, fits, low_bits, remainder_in, shift_left, truncate, untruncated

PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_MAX_OPAQUE_INPUTS = 8
type _Binary = Callable[[Term, Term, int], Term]  # takes the operands and their width


def bits_of(type_: Type) -> int:
    if type_.element.bits > MAX_BITS:
        raise GaveUp(f"it computes with more than {MAX_BITS} bits at once", "use narrower integers")
    return type_.element.bits or 64


def fit(term: Term, bits: int) -> Term:
    """A sum or a product in its type. Known and narrow ones wrap; wide unknowns are assumed to fit."""
    if not isinstance(term, Poly) or bits < WIDE or fits(term.bounds, bits):
        return wrap(term, bits)
    if (remainder := remainder_in(term, bits)) is not None:
        return remainder
    return wrap_if_known(term, bits) if bits < 64 and may_wrap_by_design(term) else term


def opaque(site: Site) -> Value:
    """A pure instruction that is not modelled: equal inputs give equal results."""
    inputs = [leaf for n in range(len(site.operands)) for leaf in leaves(site.value(n))]
    if len(inputs) > _MAX_OPAQUE_INPUTS:
        return site.fresh(site.type)
    kind = f"opaque {site.opcode} {site.instruction.spelling}"
    return unknown_value(site.type, lambda leaf, part: atom(kind + part, tuple(inputs), type_bounds(leaf)))


def _signed(function: _Binary) -> _Binary:
    """A set `i1` is held as 1, and read as -1."""
    return lambda a, b, bits: function(mul(a, -1), mul(b, -1), 1) if bits == 1 else function(a, b, bits)


def _takes_sign(a: Term, b: Term, bits: int) -> bool:
    """Whether a right shift leaves only the sign of a value that fits its type, but for a small constant."""
    unknown, constant = split_constant(a)
    return b == bits - 1 > 0 and fits(bounds(unknown), bits) and unknown != 0 and fits(bounds(constant), 16)


def _shift_right_signed(a: Term, b: Term, bits: int) -> Term:
    return mul(is_negative(a), -1) if _takes_sign(a, b, bits) else floor_div(a, power_of_two(b))


def _shift_right(a: Term, b: Term, bits: int) -> Term:
    whole = untruncated(a, bits) if isinstance(b, int) and b > 0 else a
    shifted = divide("udiv", whole, power_of_two(b), bits)
    votes = a.atom if isinstance(a, Poly) else None
    if votes is not None and votes.kind == "ballot":  # this is how a mask follows a swizzle
        condition, wave_size, wave_start = votes.args
        vote = read_lane(condition, mod(b, wave_size), wave_start)
        # A longer shift is poison, unless the integer is wider than the wave.
        inside = less(b, wave_size) if bits > bounds(wave_size)[0] else 1
        return add(mul(vote, inside), mul(floor_div(shifted, 2), 2))
    return is_negative(a) if _takes_sign(a, b, bits) else shifted


def _unsigned_ceil(a: Term, b: Term, bits: int) -> Term:
    if bits < WIDE:
        return ceil_div(unsigned(a, bits), unsigned(b, bits))
    large = add(divide("udiv", a, b, bits), negate(is_zero(divide("urem", a, b, bits))))
    large = low_bits(large, bits)  # rounding up may reach the sign bit
    if not isinstance(a, Poly) and not isinstance(b, Poly):
        return large
    quotient = select(either(is_negative(a), is_negative(b)), large, ceil_div(a, b))
    # A divisor above 2 clears the sign bit, which the bounds of the choice do not show.
    return maximum(quotient, 0) if isinstance(b, int) and b > 2 else quotient


def _signed_ceil(a: Term, b: Term, bits: int) -> Term:
    return ceil_div(a, b) if bounds(b)[0] >= 0 else mul(floor_div(mul(a, -1), b), -1)


def _plain(function: Callable[[Term, Term], Term]) -> _Binary:
    return lambda a, b, bits: function(a, b)


def _unsigned_extreme(low: bool, a: Term, b: Term, bits: int) -> Term:
    if bounds(a)[0] >= 0 and bounds(b)[0] >= 0:
        return minimum(a, b) if low else maximum(a, b)
    if low and isinstance(b, int) and b >= 0:  # in a form whose bounds are 0 and `b`
        return select(is_negative(a), b, maximum(minimum(a, b), 0))
    return select(below(a, b) if low else below(b, a), a, b)


_BINARY: dict[str, _Binary] = {
    "add": _plain(add),
    "sub": _plain(sub),
    "mul": _plain(mul),
    "sdiv": partial(divide, "sdiv"),
    "udiv": partial(divide, "udiv"),
    "srem": partial(divide, "srem"),
    "urem": partial(divide, "urem"),
    "floordiv": _plain(floor_div),
    "sceildiv": _signed_ceil,
    "uceildiv": _unsigned_ceil,
    "and": _plain(partial(bitwise, "and")),
    "or": _plain(partial(bitwise, "or")),
    "xor": _plain(partial(bitwise, "xor")),
    "shl": shift_left,
    "lshr": _shift_right,
    "ashr": _shift_right_signed,
    "smin": _signed(_plain(minimum)),
    "smax": _signed(_plain(maximum)),
    "umin": partial(_unsigned_extreme, True),
    "umax": partial(_unsigned_extreme, False),
}


def _factor(site: Site, position: int, other: Value) -> Value:
    """A factor of a product. Division by a magic number is exact only in the range of the narrow type."""
    value = site.value(position)
    if isinstance(other, int) and abs(other) >> 24 and site.operand(position).opcode == "sext":
        bits = bits_of(Site(site.context, site.operand(position)).first_type)
        return combine(lambda term: within_type(term, bits), value)
    return value


def binary(opcode: str, a: Term, b: Term, bits: int) -> Term:
    """The result of one of these opcodes, without flags."""
    return fit(_BINARY[opcode](a, b, bits), bits)


@value_of(" ".join(_BINARY))
def _binary(site: Site) -> Value:
    """The immediates `disjoint` and `nsw` are LLVM's flags."""
    opcode, (type_, _, flags, _) = site.opcode, site.instruction.details
    function, bits = _BINARY[opcode], bits_of(type_)
    if "disjoint" in flags:
        function = _plain(add)
    elif opcode == "shl" and "nsw" in flags:
        function = _plain(lambda a, b: mul(a, power_of_two(b)))
    if len(site.operands) > 2:
        raise site.error("has too many operands")
    a, b = site.value(0), site.value(1)
    if (
        opcode in ("lshr", "ashr")
        and isinstance(b, int)
        and 2 * b >= bits
        and site.operand(0).opcode == "shl"
    ):
        a = combine(lambda term: low_bits(term, bits), a)  # the pair extracts a field, even of a counter
    if opcode == "mul":
        a, b = _factor(site, 0, b), _factor(site, 1, a)
    if isinstance(a, int) and isinstance(b, int):
        return wrap(function(a, b, bits), bits)
    return combine(lambda x, y: fit(function(x, y, bits), bits), a, b)


def compare(predicate: str, a: Term, b: Term) -> Term:
    if predicate in ("eq", "ne"):
        result = is_zero(sub(a, b))
    else:
        a, b = (b, a) if predicate[1:] in ("gt", "le") else (a, b)
        result = less(a, b) if predicate[0] == "s" else below(a, b)
    return negate(result) if predicate[-1] == "e" else result


@value_of("icmp")
def _comparison(site: Site) -> Value:
    if len(site.operands) > 2:
        raise site.error("has too many operands")
    predicate = site.immediates["predicate"]
    sign = -1 if predicate[0] == "s" and site.operand_types and bits_of(site.first_type) == 1 else 1
    return combine(lambda a, b: compare(predicate, mul(a, sign), mul(b, sign)), site.value(0), site.value(1))


@value_of("select")
def _select(site: Site) -> Value:
    def choose(condition: Term, a: Term, b: Term) -> Term:
        if (rounded := rounded_quotient(condition, a, b)) is not None:
            return rounded
        clamps = isinstance(a, Poly) and isinstance(b, int) and condition == less(a, b)
        return minimum(a, b) if clamps else select(condition, a, b)

    return combine(choose, site.value(0), site.value(1), site.value(2))


@value_of("sext zext trunc", only_moves=True)
def _convert(site: Site) -> Value:
    """Each also narrows, since an `index` may be the wider or the narrower type."""
    before, after = bits_of(site.first_type), bits_of(site.type)

    def convert(term: Term) -> Term:
        if not site.operand_types:
            return fit(term, after)
        if after <= before:
            return term if after == before else truncate(term, after)
        if site.opcode == "zext":
            return unsigned(term, before)
        return mul(term, -1) if before == 1 else term

    return combine(convert, site.value(0))


def _joined(parts: list[Term], bits: int) -> Term:
    """One integer from its parts, lowest first. The last has the sign."""
    fields = [*(mod(part, 1 << bits) for part in parts[:-1]), low_bits(parts[-1], bits)]
    return total(mul(field, 1 << n * bits) for n, field in enumerate(fields))


@value_of("bitcast", only_moves=True)
def _bitcast(site: Site) -> Value:
    before, after = site.first_type, site.type
    if before.kind == after.kind == "pointer":
        return site.value(0)
    if max(before.element.bits, after.element.bits) > MAX_BITS:
        return opaque(site)
    parts, old, new = list(leaves(site.value(0))), bits_of(before), bits_of(after)
    if {before.element.kind, after.element.kind} != {"integer"} or len(parts) * old != after.width:
        return opaque(site)
    if old > new:
        parts = [wrap(floor_div(part, 1 << shift), new) for part in parts for shift in range(0, old, new)]
    elif old < new:
        parts = [_joined(parts[n : n + new // old], old) for n in range(0, len(parts), new // old)]
    return tuple(parts) if after.kind == "vector" else parts[0]


@value_of("cttz")
def _trailing_zeros(site: Site) -> Value:
    """The lowering of tensor DMA takes the logarithm of its pad interval this way."""
    return combine(trailing_zeros, site.value(0)) if bits_of(site.type) == 32 else opaque(site)


@value_of("constant")
def _constant(site: Site) -> Value:
    """Its immediate `value` is a number, the elements of a vector, or None where those are no integers."""
    type_, value = site.type, site.immediates["value"]
    if isinstance(value, int):
        return wrap(value, bits_of(type_))
    if value is not None:
        return tuple(wrap(each, bits_of(type_)) for each in value)
    literal = site.immediates.get("literal", site.instruction.spelling)
    return unknown_value(type_, lambda leaf, part: atom(f"opaque constant {literal}{part}", ()))


@value_of("undef")
def _undefined(site: Site) -> Value:
    return unknown_value(site.type, lambda leaf, part: site.context.undefined)


@value_of("zero")
def _zero(site: Site) -> Value:
    return unknown_value(site.type, lambda leaf, part: 0)


value_of(
    """fadd fsub fmul fdiv frem fneg fcmp fpext fptrunc sitofp uitofp fptosi fptoui
    maxnum minnum maximum minimum fabs ctlz ctpop bitreverse"""
)(opaque)
