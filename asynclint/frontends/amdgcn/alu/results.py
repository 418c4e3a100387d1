"""How a row reads its sources and places its result.

A row lists its sources by letter: `i` is a word, `h` and `g` are unsigned and signed halves, `k` and `u` are
signed and unsigned 16-bit immediates, `w` is a pair, `n` a pair to compare, and `m` a lane mask. `d` is the
destination's old value and `c` is SCC; neither takes an operand.
"""

from collections.abc import Callable, Iterator
from functools import partial

from asynclint.frontends.amdgcn import words
from asynclint.frontends.amdgcn.division import reciprocal_step
from asynclint.frontends.amdgcn.operands import SDWA_PARTS, WORD_BOUNDS, Operands
from asynclint.frontends.amdgcn.registers import SCC
from asynclint.frontends.amdgcn.rows import Result
from asynclint.frontends.amdgcn.words import (
    field,
    half_of,
    shifted_left,
)
from asynclint.symbolic.arithmetic import (
    floor_div,
)
from asynclint.symbolic.terms import Term, add, atom, mul

type Function = Callable[..., Term | None]


_MAX_OPAQUE_WORDS = 6


def sources(operands: Operands, letters: str) -> Iterator[Term]:
    number = len(operands.decoded.row.results)
    for letter in letters:
        if letter == "d":
            yield operands.word(0)
        elif letter == "c":
            yield operands.register(SCC)
        else:
            yield _READERS[letter](operands, number)
            number += 1


_READERS: dict[str, Callable[[Operands, int], Term]] = {
    "i": Operands.word,
    "h": Operands.half,
    "g": partial(Operands.half, is_signed=True),
    "k": Operands.short,
    "u": partial(Operands.short, is_signed=False),
    "w": Operands.wide,
    "n": lambda operands, number: words.rejoined(operands.wide(number)),
    "m": Operands.mask,
}


def is_plain(operands: Operands) -> bool:
    """Whether no modifier changes what an instruction computes, but for those of SDWA."""
    return all(
        name.endswith(("_sel", "_unused", "bitop3")) and name != "op_sel"
        for name in operands.decoded.modifiers
    )


def _apply(letters: str, function: Function, operands: Operands) -> Term | None:
    return function(*sources(operands, letters)) if is_plain(operands) else None


def _placed(operands: Operands, value: Term | None) -> Term | None:
    """A result in the part of its register that SDWA selects."""
    selection = operands.keyword("dst_sel")
    if value is None or selection in ("", "DWORD"):
        return value
    if selection not in SDWA_PARTS or operands.keyword("dst_unused") != "UNUSED_PAD":
        return None
    start, width = SDWA_PARTS[selection]
    return shifted_left(field(value, 0, width), start)


def word_result(letters: str, function: Function) -> Result:
    return lambda operands, word: None if word else _placed(operands, _apply(letters, function, operands))


def pair_result(letters: str, function: Function, is_product: bool = False) -> Result:
    def result(operands: Operands, word: int) -> Term | None:
        value = _apply(letters, function, operands)
        return None if value is None else half_of(value, word, is_product)

    return result


def half_result(letters: str, function: Function, clears: bool = True) -> Result:
    """A 16-bit result. The other half is kept, unless the instruction `clears` it, as many do on gfx9."""

    def result(operands: Operands, word: int) -> Term | None:
        if (value := _apply(letters, function, operands)) is None:
            return None
        value, is_gfx9 = field(value, 0, 16), operands.context.chip.name.startswith("gfx9")
        if operands.keyword("dst_sel") or (is_gfx9 and clears):
            is_whole = operands.keyword("dst_sel") == "DWORD"
            return None if is_whole and not is_gfx9 else _placed(operands, value)
        old = operands.register(operands.source(0).registers.start)
        if operands.is_high_half(0):
            return add(shifted_left(value, 16), field(old, 0, 16))
        return add(value, mul(floor_div(old, 1 << 16), 1 << 16))

    return result


def mask_result(letters: str, function: Function) -> Result:
    """A lane mask, which is clear in the lanes that are not active."""

    def result(operands: Operands, word: int) -> Term:
        if operands.decoded.row.results:
            operands.require_mask(len(operands.decoded.row.results) - 1)
        mixes_lanes = operands.mnemonic.endswith("_dpp")
        value = None if mixes_lanes else _apply(letters, function, operands)
        value = operands.registers.unknown_mask(operands.step) if value is None else value
        return operands.packed(mul(value, operands.exec), word)

    return result


def by_word(function: Function, count: int, letters: str = "") -> Result:
    """An operation that takes the same word of each of `count` sources, and then any others."""

    def result(operands: Operands, word: int) -> Term | None:
        is_wide = operands.mnemonic.endswith("64")
        own = [operands.word(1 + number, word, is_wide) for number in range(count)]
        others = [operands.word(0, word) if each == "d" else operands.register(SCC) for each in letters]
        return _placed(operands, function(*own, *others)) if is_plain(operands) else None

    return result


def pure(operands: Operands, word: int, span: tuple[int, int] = WORD_BOUNDS) -> Term | None:
    """A result that is not modelled, but is the same for the same sources. So it may be uniform."""
    decoded = operands.decoded
    first = 0 if "mac_" in operands.mnemonic else len(decoded.row.results)
    places = [(n, each) for n in range(first, len(operands)) for each in range(max(operands.size(n), 1))]
    halves = [operands.is_high_half(n) for n in range(len(operands))]
    if (
        len(places) > _MAX_OPAQUE_WORDS
        or operands.keyword("dst_sel") not in ("", "DWORD")
        or operands.mnemonic.endswith("_dpp")
    ):
        return None
    name, inputs = operands.mnemonic.replace("_dual", ""), tuple(operands.word(*place) for place in places)
    if not decoded.modifiers and (step := reciprocal_step(name, inputs)) is not None:
        return step
    return atom(f"opaque {name} {word} {halves} {sorted(decoded.modifiers.items())}", inputs, span)
