"""The integer intrinsics that LLVM's optimizer makes of plain arithmetic, and AMD's bit fields."""

from collections.abc import Callable

from asynclint.ir.values import Value, combine
from asynclint.semantics.integer import bits_of, opaque
from asynclint.semantics.rules import value_of
from asynclint.semantics.site import Site
from asynclint.symbolic.arithmetic import below, floor_div, is_negative, is_zero, mod, negate, select
from asynclint.symbolic.terms import Term, add, mul, sub
from asynclint.symbolic.widths import low_bits

_MAX_BITS = 64
_ARITHMETIC: dict[str, Callable[[Term, Term], Term]] = {"add": add, "sub": sub, "mul": mul}


def _field(term: Term, start: int, width: int, is_signed: bool = False) -> Term:
    shifted = floor_div(term, 1 << start)
    return low_bits(shifted, width) if is_signed else mod(shifted, 1 << width)


def _is_modelled(bits: int) -> bool:
    return 1 < bits <= _MAX_BITS


@value_of("fshl fshr")
def _funnel_shift(site: Site) -> Value:
    """It joins its first two operands, and takes a word out of them at a constant place."""
    bits, amount = bits_of(site.type), site.value(2)
    if not isinstance(amount, int) or not _is_modelled(bits):
        return opaque(site)
    amount = amount % (1 << bits) % bits
    if not amount:
        return site.value(int(site.opcode == "fshr"))
    shift = amount if site.opcode == "fshl" else bits - amount

    def join(high: Term, low: Term) -> Term:
        return add(mul(low_bits(high, bits - shift), 1 << shift), _field(low, bits - shift, shift))

    return combine(join, site.value(0), site.value(1))


@value_of("abs")
def _absolute(site: Site) -> Value:
    if not _is_modelled(bits := bits_of(site.type)):
        return opaque(site)
    return combine(lambda a: low_bits(select(is_negative(a), mul(a, -1), a), bits), site.value(0))


@value_of("usub.sat")
def _saturating_difference(site: Site) -> Value:
    if not _is_modelled(bits := bits_of(site.type)):
        return opaque(site)
    return combine(
        lambda a, b: select(below(a, b), 0, low_bits(sub(a, b), bits)), site.value(0), site.value(1)
    )


@value_of(" ".join(f"{sign}{name}.with.overflow" for sign in "su" for name in _ARITHMETIC))
def _with_overflow(site: Site) -> Value:
    """These are there to overflow, so unlike a plain sum they are not assumed to fit."""
    if site.first_type.kind != "integer" or not _is_modelled(bits := bits_of(site.first_type)):
        return opaque(site)
    is_signed = site.opcode.startswith("s")
    exact = _ARITHMETIC[site.opcode[1:4]](*(_field(site.term(n), 0, bits, is_signed) for n in (0, 1)))
    return low_bits(exact, bits), negate(is_zero(sub(exact, _field(exact, 0, bits, is_signed))))


@value_of("amdgcn.ubfe amdgcn.sbfe")
def _bit_field(site: Site) -> Value:
    """Its operands are the value, the field's first bit and its width."""
    start, width = site.value(1), site.value(2)
    if not isinstance(start, int) or not isinstance(width, int) or bits_of(site.type) != 32:
        return opaque(site)
    if start < 0 or not 0 < width < 32 or start + width > 32:
        return opaque(site)
    return _field(site.term(0), start, width, site.opcode.endswith("sbfe"))


@value_of("amdgcn.mul.u24")
def _narrow_product(site: Site) -> Value:
    a, b = (_field(site.term(n), 0, 24) for n in (0, 1))
    return low_bits(mul(a, b), bits_of(site.type))
