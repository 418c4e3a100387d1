"""The arithmetic of 32-bit words, each held as a signed number, and of the pairs that make 64 bits."""

import struct
from functools import partial

from asynclint.frontends.amdgcn.masks import WORD, invert, logic
from asynclint.semantics.integer import binary, fit
from asynclint.symbolic.arithmetic import (
    CONSTRUCTORS,
    floor_div,
    has_variable,
    is_negative,
    is_zero,
    less,
    mod,
    negate,
    power_of_two,
    unsigned,
    within_type,
)
from asynclint.symbolic.terms import (
    Lanes,
    Poly,
    Term,
    add,
    atom,
    bounds,
    content,
    memoized,
    mul,
    poly,
    sub,
    total,
    vector,
)
from asynclint.symbolic.widths import fits, low_bits, shift_left, truncate, untruncated

_MODULUS = 1 << WORD
_MAGIC_BITS = 20  # between the first and the last one of a multiplier that is no stride
_M0_BITS = 18  # those of an LDS address that a transfer takes from m0
_NO_ADDRESS = (-1, 0x7FFF_FFFF)  # with which compilers switch a transfer off

both, one_of, one_only = (partial(logic, kind) for kind in ("and", "or", "xor"))


def float_bits(value: float) -> int | None:
    try:
        return int(struct.unpack("<i", struct.pack("<f", value))[0])
    except OverflowError:
        return None


def as_unsigned(word: Term) -> Term:
    return unsigned(untruncated(word, WORD), WORD)


def _rounded_down(term: Term) -> Term:
    """Reads `x / c - (x < 0 and x % c != 0)`, which is how compilers round a signed quotient down."""
    if not isinstance(term, Poly) or not any(each.kind == "zero" for part, _ in term.parts for each in part):
        return term
    for (quotient, *others), factor in term.parts:
        if quotient.kind != "div" or others:
            continue
        biased, divisor = quotient.args
        if not isinstance(biased, Poly) or not isinstance(divisor, int):
            continue
        for sign in (each for (each, *_), _ in biased.parts if each.kind == "negative"):
            x = sign.args[0]
            raised = add(x, mul(sign.term, divisor - 1))
            # Each is 0 just where the divisor divides `x`, so any of the rewrites keeps the value.
            for rest in (
                sub(x, sub(raised, mod(raised, divisor))),
                sub(x, mul(floor_div(raised, divisor), divisor)),
                mod(x, divisor),
            ):
                written = sub(floor_div(raised, divisor), mul(sign.term, negate(is_zero(rest))))
                new = add(term, mul(sub(floor_div(x, divisor), written), factor))
                if not isinstance(new, Poly) or len(new.parts) < len(term.parts):
                    return new
    return term


@memoized
def is_scrambled(term: Term) -> bool:
    """Whether an unknown is multiplied by a constant with many digits, as when a compiler divides."""
    return isinstance(term, Poly) and any(
        (size := content(factor)) >= (size & -size) << _MAGIC_BITS
        or any(is_scrambled(argument) for each in monomial for argument in each.args)
        for monomial, factor in term.parts
    )


def _in_word(term: Term) -> Term:
    """A sum or a product is assumed to fit, unless it is meant to wrap."""
    return low_bits(term, WORD) if is_scrambled(term) else fit(term, WORD)


def plus(*words: Term) -> Term:
    return _in_word(_rounded_down(total(words)))


def minus(a: Term, b: Term, borrow: Term = 0) -> Term:
    return _in_word(_rounded_down(sub(sub(a, b), borrow)))


def times(a: Term, b: Term) -> Term:
    return _in_word(mul(a, b))


def _exact_carry(a: Term, b: Term, carry_in: Term) -> Term:
    """Of words that may wrap. Its cases would tell a proof nothing, so it is unknown until they are known."""
    if any(isinstance(each, Poly) for each in (a, b, carry_in)):
        return atom("carry", (a, b, carry_in), (0, 1))
    return less(_MODULUS - 1, total((as_unsigned(a), as_unsigned(b), carry_in)))


def carry(a: Term, b: Term, carry_in: Term = 0) -> Term:
    """Of an unsigned sum. In this form it cancels when the two halves of a wide sum are joined."""
    if is_scrambled(a) or is_scrambled(b):
        return _exact_carry(a, b, carry_in)
    return sub(add(is_negative(a), is_negative(b)), is_negative(total((a, b, carry_in))))


def borrow(a: Term, b: Term, borrow_in: Term = 0) -> Term:
    if is_scrambled(a) or is_scrambled(b):
        return sub(1, _exact_carry(a, sub(-1, b), sub(1, borrow_in)))
    return sub(add(is_negative(sub(sub(a, b), borrow_in)), is_negative(b)), is_negative(a))


def overflows(exact: Term) -> Term:
    return add(less(exact, -(1 << 31)), less((1 << 31) - 1, exact))


def wide_product(is_signed: bool, a: Term, b: Term) -> Term:
    extend = partial(within_type, bits=WORD) if is_signed else as_unsigned
    return mul(extend(a), extend(b))


def high_product(is_signed: bool, a: Term, b: Term) -> Term:
    return truncate(floor_div(wide_product(is_signed, a, b), _MODULUS), WORD)


def shifted_left(word: Term, amount: Term) -> Term:
    return binary("shl", word, mod(amount, WORD), WORD)


def _before_shift(word: Term, amount: Term) -> Term:
    """A long shift to the right after one to the left extracts a field, even of a counter."""
    was_shifted = isinstance(word, Poly) and any(each.kind == "cut" for each, *_ in dict(word.parts))
    return low_bits(word, WORD) if was_shifted and isinstance(amount, int) and amount % WORD >= 16 else word


def shifted_right(word: Term, amount: Term) -> Term:
    word, amount = _before_shift(word, amount), mod(amount, WORD)
    if amount == WORD - 1 and untruncated(word, WORD) == word:
        return is_negative(word)
    if bounds(word) == (-1, 0) and isinstance(amount, int):  # the sign, as signed division adds it
        return mul(word, 1 - (_MODULUS >> amount)) if amount else word
    return binary("lshr", word, amount, WORD)


def shifted_right_signed(word: Term, amount: Term) -> Term:
    word, amount = _before_shift(word, amount), mod(amount, WORD)
    return mul(is_negative(word), -1) if amount == WORD - 1 else binary("ashr", word, amount, WORD)


def field(word: Term, start: Term, width: Term, is_signed: bool = False) -> Term:
    """Some bits of a word, extended to a word."""
    if not isinstance(start, int) or not isinstance(width, int):
        moved = shifted_right_signed(word, start) if is_signed else shifted_right(word, start)
        size = power_of_two(width)
        half = floor_div(size, 2) if is_signed else 0
        return fit(sub(mod(add(moved, half), size), half), WORD)
    if start + width >= WORD:
        return shifted_right_signed(word, start) if is_signed else shifted_right(word, start)
    moved = floor_div(word, 1 << start)
    return low_bits(moved, width) if is_signed and width else mod(moved, 1 << width)


def low_24(word: Term, is_signed: bool) -> Term:
    """A factor of a 24-bit product. A counter is assumed to fit, as it is under a shift."""
    narrow = floor_div(shift_left(word, 8, WORD), 1 << 8)
    return narrow if is_signed else unsigned(narrow, 24)


def permuted_bytes(high: Term, low: Term, selectors: Term) -> Term | None:
    """`v_perm_b32`, unless it spreads a sign or its selectors are not constant."""
    if not isinstance(selectors, int):
        return None
    parts = []
    for place, selector in enumerate((selectors % _MODULUS).to_bytes(4, "little")):
        if 8 <= selector < 12:
            return None
        byte = (
            field((low, high)[selector // 4], selector % 4 * 8, 8) if selector < 8 else 255 * (selector > 12)
        )
        parts.append(shifted_left(byte, 8 * place))
    return plus(*parts)


def _halves(table: int, rows: int, number: int) -> list[int]:
    """The truth tables of the other words, where one word's bit is clear and where it is set."""
    bit = rows >> number + 1
    return [
        sum((table >> row & 1) << n for n, row in enumerate(r for r in range(rows) if r & bit == side))
        for side in (0, bit)
    ]


def bit_function(table: int, *words: Term) -> Term:
    """The function whose truth table has the first word as the highest bit of its index."""
    rows = 1 << len(words)
    full = (1 << rows // 2) - 1
    if table in (0, (1 << rows) - 1):
        return -bool(table)
    for number, word in enumerate(words):
        others = (*words[:number], *words[number + 1 :])
        clear, set_ = _halves(table, rows, number)
        if clear == set_:
            return bit_function(clear, *others)
        if clear == 0:
            return both(word, bit_function(set_, *others))
        if set_ == full:
            return one_of(word, bit_function(clear, *others))
        if clear ^ set_ == full:
            return one_only(word, bit_function(clear, *others))
    # Under a constant's ones and under its zeros, some of the other words may vanish.
    number = next((n for n, word in enumerate(words) if isinstance(word, int)), 0)
    others = (*words[:number], *words[number + 1 :])
    parts = (
        both(
            mask,
            bit_function(half, *(both(mask, each) if isinstance(mask, int) else each for each in others)),
        )
        for mask, half in zip(
            (invert(words[number]), words[number]), _halves(table, rows, number), strict=True
        )
    )
    return one_of(*parts)


def joined(low: Term, high: Term) -> Term:
    """The signed 64-bit value of a pair."""
    quotient = high.atom if isinstance(high, Poly) else None
    is_split = quotient is not None and quotient.kind == "div" and quotient.args[1] == _MODULUS
    if is_split and quotient is not None and half_of(quotient.args[0], 0) == low:
        return quotient.args[0]
    return add(low, mul(add(high, is_negative(low)), _MODULUS))


@memoized
def rejoined(wide: Term) -> Term:
    """A 64-bit value, in which the two words of an argument are one number again.

    They reach a loop in separate variables, so this waits until those have their values.
    """
    if not isinstance(wide, Poly):
        return wide
    if has_variable(wide):
        return atom("rejoined", (wide,), wide.bounds)
    for (high, *others), factor in wide.parts:
        if others or not isinstance(factor, int) or factor % _MODULUS or high.kind not in ("div", "mod"):
            continue
        whole, divisor = high.args
        if high.kind == "div" and divisor == _MODULUS:
            low = low_bits(whole, WORD)
            scaled = sub(whole, add(low, mul(is_negative(low), _MODULUS)))
        elif high.kind == "mod" and divisor == _MODULUS // 2 and fits(bounds(whole), WORD):
            scaled = mul(add(whole, mul(is_negative(whole), divisor)), _MODULUS)  # its sign is masked off
        else:
            continue
        return rejoined(add(sub(wide, mul(high.term, factor)), mul(scaled, factor // _MODULUS)))
    return wide


def half_of(wide: Term, number: int, is_product: bool = False) -> Term:
    """A word of a 64-bit value. The low word of a product is assumed to fit, as that of any product is."""
    if number:
        return truncate(floor_div(wide, _MODULUS), WORD)
    if isinstance(wide, Poly):
        constant = low_bits(wide.constant, WORD)
        assert not isinstance(constant, Poly)
        wide = poly({each: factor for each, factor in wide.parts if content(factor) % _MODULUS}, constant)
    return _in_word(wide) if is_product else truncate(wide, WORD)


def lds_base(address: Term) -> Term:
    """The bits of m0 that a transfer uses. An address that stays unknown is checked as a whole."""
    if isinstance(address, Poly):
        return atom("lds_base", (address,), level=None) if has_variable(address) else address
    if isinstance(address, Lanes):
        kept = (address.array == _NO_ADDRESS[0]) | (address.array == _NO_ADDRESS[1])
        return vector(address.array & (-kept.astype(int) | (1 << _M0_BITS) - 1))
    return address if address in _NO_ADDRESS else address % (1 << _M0_BITS)


CONSTRUCTORS.update(lds_base=lds_base, carry=_exact_carry, rejoined=rejoined)
