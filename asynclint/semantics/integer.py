"""Integer arithmetic, which `arith`, `index` and `llvm` spell differently."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from asynclint.frontends.mlir.syntax.attributes import integer, integers, words
from asynclint.frontends.mlir.syntax.items import inside
from asynclint.frontends.mlir.syntax.tree import Angle, Part, String
from asynclint.ir.types import Type
from asynclint.ir.values import MAX_ELEMENTS, Value, combine, leaves, type_bounds, unknown_value
from asynclint.semantics.site import PASSES_ON, VALUES, Site, value_of
from asynclint.source.errors import GaveUp, InputError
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
    wrap,
    wrap_if_known,
)
from asynclint.symbolic.substitution import read_lane
from asynclint.symbolic.terms import MAX_BITS, Poly, Term, add, atom, bounds, mul, sub, total
from asynclint.symbolic.widths import WIDE, fits, low_bits, shift_left, truncate

_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_LEFT_SHIFTS = ("arith.shli", "index.shl", "llvm.shl")
_RIGHT_SHIFTS = ("arith.shrui", "arith.shrsi", "index.shru", "index.shrs", "llvm.lshr", "llvm.ashr")
_MAX_OPAQUE_INPUTS = 8
_Binary: TypeAlias = Callable[[Term, Term, int], Term]  # takes the operands and their width


def bits_of(type_: Type) -> int:
    if type_.element.bits > MAX_BITS:
        raise GaveUp(f"it computes with more than {MAX_BITS} bits at once", "use narrower integers")
    return type_.element.bits or 64


def fit(term: Term, bits: int) -> Term:
    """A sum or a product in its type. Known and narrow ones wrap; wide unknowns are assumed to fit."""
    if not isinstance(term, Poly) or bits < WIDE or fits(term.bounds, bits):
        return wrap(term, bits)
    return wrap_if_known(term, bits) if bits < 64 and may_wrap_by_design(term) else term


def opaque(site: Site) -> Value:
    """A pure op that is not modelled: equal inputs give equal results."""
    inputs = [leaf for n in range(len(site.operands)) for leaf in leaves(site.value(n))]
    kind = f"opaque {site.name} {site.form.head}"
    result = site.form.result
    if "cmp" in site.name and not site.form.outputs:
        result = result._replace(kind="integer", bits=1) if result.kind != "vector" else result
    if len(inputs) > _MAX_OPAQUE_INPUTS:
        return site.fresh(result)
    return unknown_value(result, lambda leaf, part: atom(kind + part, tuple(inputs), type_bounds(leaf)))


def _signed(function: _Binary) -> _Binary:
    """A set `i1` is held as 1, and read as -1."""
    return lambda a, b, bits: function(mul(a, -1), mul(b, -1), 1) if bits == 1 else function(a, b, bits)


def _shift_right(a: Term, b: Term, bits: int) -> Term:
    shifted = divide("udiv", a, power_of_two(b), bits)
    votes = a.atom if isinstance(a, Poly) else None
    if votes is not None and votes.kind == "ballot":  # this is how a mask follows a swizzle
        condition, wave_size, wave_start = votes.args
        vote = read_lane(condition, mod(b, wave_size), wave_start)
        # A longer shift is poison, unless the integer is wider than the wave.
        inside = less(b, wave_size) if bits > bounds(wave_size)[0] else 1
        return add(mul(vote, inside), mul(floor_div(shifted, 2), 2))
    return shifted


def _unsigned_ceil(a: Term, b: Term, bits: int) -> Term:
    if bits < WIDE:
        return ceil_div(unsigned(a, bits), unsigned(b, bits))
    large = add(divide("udiv", a, b, bits), negate(is_zero(divide("urem", a, b, bits))))
    if not isinstance(a, Poly) and not isinstance(b, Poly):
        return large
    return select(either(is_negative(a), is_negative(b)), large, ceil_div(a, b))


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
    "arith.addi index.add llvm.add": _plain(add),
    "arith.subi index.sub llvm.sub": _plain(sub),
    "arith.muli index.mul llvm.mul": _plain(mul),
    "arith.divsi index.divs llvm.sdiv": partial(divide, "sdiv"),
    "arith.divui index.divu llvm.udiv": partial(divide, "udiv"),
    "arith.remsi index.rems llvm.srem": partial(divide, "srem"),
    "arith.remui index.remu llvm.urem": partial(divide, "urem"),
    "arith.floordivsi index.floordivs": _plain(floor_div),
    "arith.ceildivsi index.ceildivs": _signed_ceil,
    "arith.ceildivui index.ceildivu": _unsigned_ceil,
    "arith.andi index.and llvm.and": _plain(partial(bitwise, "and")),
    "arith.ori index.or llvm.or": _plain(partial(bitwise, "or")),
    "arith.xori index.xor llvm.xor": _plain(partial(bitwise, "xor")),
    "arith.shli index.shl llvm.shl": shift_left,
    "arith.shrui index.shru llvm.lshr": _shift_right,
    "arith.shrsi index.shrs llvm.ashr": lambda a, b, bits: floor_div(a, power_of_two(b)),
    "arith.minsi index.mins llvm.intr.smin": _signed(_plain(minimum)),
    "arith.maxsi index.maxs llvm.intr.smax": _signed(_plain(maximum)),
    "arith.minui index.minu llvm.intr.umin": partial(_unsigned_extreme, True),
    "arith.maxui index.maxu llvm.intr.umax": partial(_unsigned_extreme, False),
}


def _binary(function: _Binary, site: Site) -> Value:
    form = site.form
    bits = bits_of(form.result)
    if "disjoint" in form.keywords or "isDisjoint" in form.keywords:
        function = _plain(add)
    elif function is shift_left and "nsw" in words(form.items):
        function = _plain(lambda a, b: mul(a, power_of_two(b)))
    if len(site.operands) > 2:
        raise site.error("has too many operands")
    a, b = site.value(0), site.value(1)
    if (
        site.name in _RIGHT_SHIFTS
        and isinstance(b, int)
        and 2 * b >= bits
        and site.operand(0).name in _LEFT_SHIFTS
    ):
        a = combine(lambda term: low_bits(term, bits), a)  # the pair extracts a field, even of a counter
    if isinstance(a, int) and isinstance(b, int):
        return wrap(function(a, b, bits), bits)
    return combine(lambda x, y: fit(function(x, y, bits), bits), a, b)


for _names, _function in _BINARY.items():
    value_of(_names)(partial(_binary, _function))


def _compare(predicate: str, a: Term, b: Term) -> Term:
    if predicate in ("eq", "ne"):
        result = is_zero(sub(a, b))
    else:
        a, b = (b, a) if predicate[1:] in ("gt", "le") else (a, b)
        result = less(a, b) if predicate[0] == "s" else below(a, b)
    return negate(result) if predicate[-1] == "e" else result


@value_of("arith.cmpi llvm.icmp index.cmp")
def _comparison(site: Site) -> Value:
    form = site.form
    number = integer(form.attributes.get("predicate"))
    named = [word for word in words(form.attributes.get("pred", form.head)) if word in _PREDICATES]
    if not named and number not in range(len(_PREDICATES)):
        raise site.error("lacks its predicate")
    if len(site.operands) > 2:
        raise site.error("has too many operands")
    predicate = named[0] if named else _PREDICATES[number or 0]
    sign = -1 if predicate[0] == "s" and form.inputs and bits_of(form.inputs[0]) == 1 else 1
    return combine(lambda a, b: _compare(predicate, mul(a, sign), mul(b, sign)), site.value(0), site.value(1))


@value_of("arith.select llvm.select")
def _select(site: Site) -> Value:
    def choose(condition: Term, a: Term, b: Term) -> Term:
        clamps = isinstance(a, Poly) and isinstance(b, int) and condition == less(a, b)
        return minimum(a, b) if clamps else select(condition, a, b)

    return combine(choose, site.value(0), site.value(1), site.value(2))


def _convert(extends_sign: bool, site: Site) -> Value:
    form = site.form
    before, after = bits_of(form.inputs[0] if form.inputs else form.result), bits_of(form.result)

    def convert(term: Term) -> Term:
        if not form.inputs:
            return fit(term, after)
        if after <= before:
            return term if after == before else truncate(term, after)
        return unsigned(term, before) if not extends_sign else mul(term, -1) if before == 1 else term

    return combine(convert, site.value(0))


value_of("arith.extsi arith.trunci arith.index_cast index.casts llvm.sext llvm.trunc", passes_on=True)(
    partial(_convert, True)
)
value_of("arith.extui arith.index_castui index.castu llvm.zext", passes_on=True)(partial(_convert, False))


def _joined(parts: list[Term], bits: int) -> Term:
    """One integer from its parts, lowest first. The last has the sign."""
    fields = [*(mod(part, 1 << bits) for part in parts[:-1]), low_bits(parts[-1], bits)]
    return total(mul(field, 1 << n * bits) for n, field in enumerate(fields))


@value_of("arith.bitcast llvm.bitcast vector.bitcast", passes_on=True)
def _bitcast(site: Site) -> Value:
    form = site.form
    before, after = form.inputs[0] if form.inputs else form.result, form.result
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


@value_of("llvm.intr.cttz math.cttz")
def _trailing_zeros(site: Site) -> Value:
    """The lowering of tensor DMA takes the logarithm of its pad interval this way."""
    return combine(trailing_zeros, site.value(0)) if bits_of(site.form.result) == 32 else opaque(site)


def elements(literal: Part, type_: Type) -> list[int] | None:
    """The integers of a `dense<...>`, with a single one repeated."""
    numbers = integers(literal)
    angle = next((item for item in literal if isinstance(item, Angle)), None)
    blob = next((item for part in inside(angle) for item in part if isinstance(item, String)), None)
    if blob is not None and (size := type_.element.size) and len(blob.value) == 2 + 2 * size * type_.count:
        try:
            data = bytes.fromhex(blob.value[2:])
        except ValueError:
            raise InputError("its elements are not hexadecimal") from None
        numbers = [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]
    return numbers * type_.count if len(numbers) == 1 else numbers if len(numbers) == type_.count else None


@value_of("arith.constant constant llvm.mlir.constant index.constant index.bool.constant")
def _constant(site: Site) -> Value:
    form = site.form
    literal = form.attributes.get("value") or next((p[0] for p in form.brackets("(") if p), form.head)
    type_, number = form.result, integer(literal)
    if number is not None and type_.kind != "float":
        return wrap(number, bits_of(type_))
    is_listed = type_.kind == "vector" and type_.element.kind == "integer" and type_.count <= MAX_ELEMENTS
    if is_listed and (numbers := elements(literal, type_)) is not None:
        return tuple(wrap(each, bits_of(type_)) for each in numbers)
    return unknown_value(type_, lambda leaf, part: atom(f"opaque constant {literal}{part}", ()))


@value_of("llvm.mlir.undef llvm.mlir.poison ub.poison")
def _undefined(site: Site) -> Value:
    return unknown_value(site.form.result, lambda leaf, part: site.context.undefined)


@value_of("llvm.mlir.zero llvm.mlir.null")
def _zero(site: Site) -> Value:
    return unknown_value(site.form.result, lambda leaf, part: 0)


_PURE = """addf subf mulf divf remf negf maximumf minimumf maxnumf minnumf cmpf extf truncf sitofp uitofp
fptosi fptoui"""
_PURE_LLVM = """fadd fsub fmul fdiv frem fneg fcmp fpext fptrunc sitofp uitofp fptosi fptoui intr.maxnum
intr.minnum intr.fabs intr.abs intr.ctlz intr.ctpop intr.bitreverse intr.fshl intr.fshr"""
VALUES.update(dict.fromkeys([f"arith.{name}" for name in _PURE.split()], opaque))
VALUES.update(dict.fromkeys([f"llvm.{name}" for name in _PURE_LLVM.split()], opaque))
VALUES.update(dict.fromkeys(["math.absi", "math.absf", "math.ctlz", "math.ctpop"], opaque))
PASSES_ON.update(("llvm.shufflevector", "vector.shuffle", "vector.transpose", "vector.interleave"))
