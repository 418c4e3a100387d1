"""Recognizes the upper half of a 64-bit value times a constant, which is how compilers divide such a value.

The chips build it from four products of words, in many orders and with several kinds of instruction. So no
sequence is matched. The instructions behind a sum are computed exactly, in a form in which their carries
cancel, and what is left must be a word of one product. A sequence that drops a carry leaves something else.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from asynclint.frontends.amdgcn.blocks import Step
from asynclint.frontends.amdgcn.masks import WORD
from asynclint.frontends.amdgcn.operands import Operands
from asynclint.frontends.amdgcn.registers import SCC
from asynclint.frontends.amdgcn.table import usual_name
from asynclint.frontends.amdgcn.words import joined
from asynclint.symbolic.arithmetic import floor_div, is_negative, unsigned
from asynclint.symbolic.terms import Poly, Term, bounds, mul, signed, sub
from asynclint.symbolic.widths import truncate

_BASE = 1 << WORD
_MAX_STEPS = 200  # behind one sum; a signed product takes about 70, since shared words are met again


class _Sign(NamedTuple):
    """1 if a word is negative, and else 0."""

    word: Term


class _Floor(NamedTuple):
    """A sum without so many of its lowest words."""

    parts: frozenset[tuple[_Key, int]]
    words: int


type _Key = Poly | _Sign | _Floor | None  # a term is read as an unsigned word, and None as 1


class _Sum(NamedTuple):
    """A natural number, as factors of its parts, and a bound on it."""

    parts: dict[_Key, int]
    most: int


class _Unrelated(Exception):
    """An instruction is no part of a long product."""


def _constant(value: int) -> _Sum:
    return _Sum({None: value} if value else {}, value)


def _added(first: dict[_Key, int], second: dict[_Key, int], scale: int = 1) -> dict[_Key, int]:
    found = first | {key: first.get(key, 0) + factor * scale for key, factor in second.items()}
    return {key: factor for key, factor in found.items() if factor}


def _total(*sums: _Sum, scale: int = 1) -> _Sum:
    parts: dict[_Key, int] = {}
    for each in sums:
        parts = _added(parts, each.parts, scale)
    return _Sum(parts, scale * sum(each.most for each in sums))


def _merged(parts: dict[_Key, int]) -> tuple[dict[_Key, int], int]:
    """Writes `x // c + y` as `(x + c * y) // c`. Gives the dividend, and the words in `c`."""
    floors = [key for key in parts if isinstance(key, _Floor)]
    if len(floors) != 1 or parts[only := floors[0]] != 1:
        return parts, 0
    return _added(dict(only.parts), _added(parts, {only: -1}), _BASE**only.words), only.words


def _remainders(parts: dict[_Key, int], size: int) -> dict[_Key, int]:
    return {key: factor % size for key, factor in parts.items() if factor % size}


def _upper(value: _Sum) -> _Sum:
    """All but the lowest word."""
    if value.most < _BASE:
        return _constant(0)
    parts = {key: factor // _BASE for key, factor in value.parts.items() if factor // _BASE}
    rest, words = _merged(_remainders(value.parts, _BASE))
    if set(rest) - {None}:
        parts = _added(parts, {_Floor(frozenset(rest.items()), words + 1): 1})
    return _Sum(parts, value.most >> WORD)


def _word_of(value: _Sum, number: int) -> _Sum:
    value = _upper(value) if number else value
    return _Sum(_added(value.parts, _upper(value).parts, -_BASE), min(value.most, _BASE - 1))


def _product(a: Term, b: Term) -> _Sum:
    """Of two unsigned words, one of which is constant."""
    a, b = (b, a) if isinstance(a, int) else (a, b)
    if a == 0 or b == 0:
        return _constant(0)
    if not isinstance(b, int) or not isinstance(a, int | Poly):
        raise _Unrelated
    if isinstance(a, int):
        return _constant(a % _BASE * (b % _BASE))
    return _Sum({a: b % _BASE}, (_BASE - 1) * (b % _BASE))


def _product_word(a: Term, b: Term, number: int) -> _Sum:
    for sign, factor in ((a, b), (b, a)):
        if isinstance(sign, Poly) and bounds(sign) == (-1, 0) and isinstance(factor, int):
            word = ((_BASE - 1) * (factor % _BASE) >> WORD * number) % _BASE
            return _Sum({_Sign(sign): word} if word else {}, word)
    return _word_of(_product(a, b), number)


def _whole_product(a: Term, b: Term) -> _Sum:
    low, high = _product_word(a, b, 0), _product_word(a, b, 1)
    parts = _added(low.parts, high.parts, _BASE)
    return _Sum(parts, min(low.most + high.most * _BASE, _product(a, b).most))


class _Walk:
    """Computes what instructions write, back to the products of words."""

    def __init__(self) -> None:
        self._steps = 0

    def result(self, operands: Operands) -> _Sum:
        """All that an instruction computes, with its carry."""
        self._steps += 1
        decoded, rule = operands.decoded, _RULES.get(usual_name(operands.mnemonic))
        has_signs = any(each and (each.neg or each.abs) for _, _, each in decoded.sources)
        if rule is None or decoded.modifiers or has_signs or self._steps > _MAX_STEPS:
            raise _Unrelated
        if not decoded.row.results or decoded.writes[0][1] is not decoded.row.results[0]:
            raise _Unrelated  # m0 indexes its registers
        return rule(self, operands)

    def word(self, operands: Operands, number: int, word: int = 0, is_wide: bool = False) -> _Sum:
        if isinstance(value := operands.word(number, word, is_wide), int):
            return _constant(value % _BASE)
        if word < operands.size(number):
            register = operands.source(number).registers[word]
            if (writer := operands.writer(register)) and register in (first := writer.source(0).registers):
                return _word_of(self.result(writer), register - first.start)
        raise _Unrelated

    def pair(self, operands: Operands, number: int) -> _Sum:
        low, high = (self.word(operands, number, word, is_wide=True) for word in (0, 1))
        return _total(low, _total(high, scale=_BASE))

    def carry(self, operands: Operands) -> _Sum:
        """The carry that an instruction takes in."""
        is_scalar = operands.mnemonic.startswith("s_")
        registers = range(SCC, SCC + 1) if is_scalar else operands.source(4).registers
        writers = [operands.writer(each) for each in registers]
        steps = {each and each.step for each in writers}
        writer = writers[0] if len(steps) == 1 else None
        if writer is None or usual_name(writer.mnemonic) not in _CARRYING[is_scalar]:
            raise _Unrelated
        if not is_scalar and (writer.source(1).registers != registers or writer.exec != operands.exec):
            raise _Unrelated
        return _upper(self.result(writer))


def _sources(operands: Operands, count: int) -> range:
    return range(first := len(operands.decoded.row.results), first + count)


def _sum(count: int, carries: bool, walk: _Walk, operands: Operands) -> _Sum:
    words = [walk.word(operands, number) for number in _sources(operands, count)]
    return _total(*words, *([walk.carry(operands)] if carries else []))


def _wide_sum(walk: _Walk, operands: Operands) -> _Sum:
    shifts = "lshl" in operands.mnemonic
    if shifts and operands.word(2) != 0:
        raise _Unrelated
    return _total(walk.pair(operands, 1), walk.pair(operands, 2 + shifts))


def _multiplied(word: int, walk: _Walk, operands: Operands) -> _Sum:
    return _product_word(operands.word(1), operands.word(2), word)


def _wide_product(walk: _Walk, operands: Operands) -> _Sum:
    (a, a_high), (b, b_high) = ([operands.word(n, word, is_wide=True) for word in (0, 1)] for n in (1, 2))
    crossed = _total(_product_word(a, b_high, 0), _product_word(a_high, b, 0), scale=_BASE)
    return _total(_whole_product(a, b), crossed)


def _multiply_add(is_wide: bool, walk: _Walk, operands: Operands) -> _Sum:
    a, b, addend = _sources(operands, 3)
    product = _whole_product(operands.word(a), operands.word(b))
    return _total(product, (walk.pair if is_wide else walk.word)(operands, addend))


type _Rule = Callable[[_Walk, Operands], _Sum]
_CARRYING = {True: ("s_add_u32", "s_addc_u32"), False: ("v_add_co_u32", "v_addc_co_u32", "v_add_co_ci_u32")}


def _by_mnemonic(rules: dict[str, _Rule]) -> dict[str, _Rule]:
    return {name: rule for names, rule in rules.items() for name in names.split()}


_SUMS = _by_mnemonic(
    {
        "s_add_u32 s_add_i32 v_add_u32 v_add_co_u32": partial(_sum, 2, False),
        "s_addc_u32 v_addc_co_u32 v_add_co_ci_u32": partial(_sum, 2, True),
        "v_add3_u32": partial(_sum, 3, False),
        "s_add_u64 v_add_u64 v_lshl_add_u64": _wide_sum,
        "v_mad_u64_u32 v_mad_co_u64_u32 v_mad_nc_u64_u32": partial(_multiply_add, True),
        "v_mad_u32": partial(_multiply_add, False),
    }
)
_RULES = _SUMS | _by_mnemonic(
    {
        "s_mov_b32 v_mov_b32": partial(_sum, 1, False),
        "s_mov_b64 v_mov_b64": lambda walk, operands: walk.pair(operands, 1),
        "s_mul_i32 v_mul_lo_u32": partial(_multiplied, 0),
        "s_mul_hi_u32 v_mul_hi_u32": partial(_multiplied, 1),
        "s_mul_u64 v_mul_u64": _wide_product,
    }
)


def _readings(words: list[Poly], multiplier: Callable[[Poly], int]) -> Iterator[tuple[Term, dict[_Key, int]]]:
    """Each product that some words may be the factor of, as a term and as its parts."""
    for low in words:
        others: list[Term] = [each for each in words if each is not low]
        for high in others or [0]:
            factor, value = multiplier(low), joined(low, high)
            parts: dict[_Key, int] = {low: factor}
            if isinstance(high, Poly):
                parts[high] = factor << WORD
                yield mul(value, factor), parts | {_Sign(mul(is_negative(high), -1)): -factor << 2 * WORD}
            yield mul(unsigned(value, 2 * WORD), factor), parts


def has_high_products(steps: list[Step]) -> bool:
    """Whether there may be a long product. Else no sum need be walked."""
    return any(
        each.endswith(("mul_hi_u32", "u64_u32", "mul_u64"))
        for each in {step.decoded.mnemonic for step in steps}
    )


def long_product_word(operands: Operands, word: int) -> Term | None:
    """A word of an instruction's first result, if it is the third or the fourth of a long product."""
    if usual_name(operands.mnemonic) not in _SUMS:
        return None
    try:
        exact = _word_of(_Walk().result(operands), word)
    except _Unrelated:
        return None
    dividend, number = _merged(_remainders(exact.parts, _BASE))
    found = _remainders(dividend, size := _BASE ** (number + 1))
    words = [key for key in found if isinstance(key, Poly)]
    if number not in (2, 3) or len(words) > 2:
        return None
    for product, parts in _readings(words, lambda low: signed(found[low], WORD * (number + 1))):
        if _remainders(parts, size) == found:
            upper = floor_div(product, _BASE**2)
            low = truncate(upper, WORD)
            # In this form, the high word of a counter vanishes if the low one is assumed to hold it.
            return (
                low
                if number == 2
                else truncate(sub(floor_div(sub(upper, low), _BASE), is_negative(low)), WORD)
            )
    return None
