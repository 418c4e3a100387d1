"""The operations that both ALUs have."""

from asynclint.frontends.amdgcn import words
from asynclint.frontends.amdgcn.alu.results import (
    Function,
    is_plain,
)
from asynclint.frontends.amdgcn.division import estimate_of
from asynclint.frontends.amdgcn.masks import WORD, invert
from asynclint.frontends.amdgcn.operands import Operands
from asynclint.frontends.amdgcn.rows import Result
from asynclint.frontends.amdgcn.words import (
    both,
    field,
    half_of,
    minus,
    one_of,
    one_only,
    plus,
    shifted_left,
    shifted_right,
)
from asynclint.semantics.integer import binary
from asynclint.symbolic.arithmetic import (
    is_zero,
    less,
    mod,
    power_of_two,
    select,
    wrap,
)
from asynclint.symbolic.terms import Poly, Term, mul, total


def swapped(function: Function) -> Function:
    return lambda a, b, *others: function(b, a, *others)


def in_words(opcode: str) -> Function:
    return lambda a, b: binary(opcode, a, b, WORD)


def wide_shift(opcode: str) -> Function:
    return lambda value, amount: binary(opcode, value, mod(amount, 64), 64)


def wide_shift_left(value: int, amount: int) -> Result:
    """Of the operands at two places. It goes word by word, so that the bits that leave are dropped."""

    def result(operands: Operands, word: int) -> Term | None:
        low, by = operands.word(value, 0, is_wide=True), mod(operands.word(amount), 64)
        is_long = less(WORD - 1, by)
        if not word:
            return select(is_long, 0, shifted_left(low, by))
        carried = select(is_zero(by), 0, shifted_right(low, minus(WORD, by)))
        high = shifted_left(operands.word(value, 1, is_wide=True), by)
        return select(is_long, shifted_left(low, by), plus(high, carried))

    return result


def wide_sum(subtracts: bool, shifts: bool = False) -> Result:
    """Word by word, so that a pointer stays visible in the low one."""

    def result(operands: Operands, word: int) -> Term | None:
        if not is_plain(operands):
            return None
        if shifts and (amount := mod(operands.word(2), 8)) != 0:
            shifted = mul(operands.wide(1), power_of_two(amount))
            a = [half_of(shifted, n, is_product=True) for n in range(word + 1)]
        else:
            a = [operands.word(1, n, is_wide=True) for n in range(word + 1)]
        b = [operands.word(2 + shifts, n, is_wide=True) for n in range(word + 1)]
        combine, flag = (minus, words.borrow) if subtracts else (plus, words.carry)
        return combine(a[1], b[1], flag(a[0], b[0])) if word else combine(a[0], b[0])

    return result


def high_unsigned(a: Term, b: Term) -> Term:
    estimate = estimate_of(a, b)
    return words.high_product(False, a, b) if estimate is None else estimate


def field_mask(width: Term, start: Term) -> Term:
    return shifted_left(minus(shifted_left(1, width), 1), start)


def reversed_bits(word: Term) -> Term | None:
    """Of a known word, such as a wave's id in a swizzled address."""
    if isinstance(word, Poly):
        return None
    return wrap(total(mul(field(word, bit, 1), 1 << WORD - 1 - bit) for bit in range(WORD)), WORD)


LOGIC: dict[str, Function] = {
    "and": both,
    "or": one_of,
    "xor": one_only,
    "andn2": lambda a, b: both(a, invert(b)),
    "orn2": lambda a, b: one_of(a, invert(b)),
    "andn1": lambda a, b: both(invert(a), b),
    "orn1": lambda a, b: one_of(invert(a), b),
    "nand": lambda a, b: invert(both(a, b)),
    "nor": lambda a, b: invert(one_of(a, b)),
    "xnor": lambda a, b: invert(one_only(a, b)),
}
