"""The rows of the scalar and vector ALUs.

A row lists its sources by letter: `i` is a word, `h` and `g` are unsigned and signed halves, `k` and `u` are
signed and unsigned 16-bit immediates, `w` is a pair, and `m` a lane mask. `d` is the destination's old
value and `c` is SCC; neither takes an operand. The meanings are those of AMD's CDNA and RDNA guides.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from asynclint.frontends.amdgcn import words
from asynclint.frontends.amdgcn.division import chosen, estimate_of, reciprocal_step, shifted_or_divided
from asynclint.frontends.amdgcn.masks import WORD, any_lane, holds_votes, invert, is_nonzero
from asynclint.frontends.amdgcn.operands import SDWA_PARTS, WORD_BOUNDS, Operands
from asynclint.frontends.amdgcn.registers import EXEC, SCC, VCC, is_vector
from asynclint.frontends.amdgcn.rows import Result, Row, Unit, unknown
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
    shifted_right_signed,
    times,
)
from asynclint.semantics.integer import binary, compare
from asynclint.symbolic.arithmetic import (
    either,
    floor_div,
    is_zero,
    less,
    maximum,
    mod,
    negate,
    power_of_two,
    select,
    wrap,
)
from asynclint.symbolic.substitution import read_lane
from asynclint.symbolic.terms import Poly, Term, add, atom, mul, raw, sub, total, vector
from asynclint.symbolic.widths import truncate

type _Function = Callable[..., Term | None]
ROWS: dict[str, Row] = {}
_MAX_OPAQUE_WORDS = 6


def _sources(operands: Operands, letters: str) -> Iterator[Term]:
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


def _is_plain(operands: Operands) -> bool:
    """Whether no modifier changes what an instruction computes, but for those of SDWA."""
    return all(
        name.endswith(("_sel", "_unused", "bitop3")) and name != "op_sel"
        for name in operands.decoded.modifiers
    )


def _apply(letters: str, function: _Function, operands: Operands) -> Term | None:
    return function(*_sources(operands, letters)) if _is_plain(operands) else None


def _placed(operands: Operands, value: Term | None) -> Term | None:
    """A result in the part of its register that SDWA selects."""
    selection = operands.keyword("dst_sel")
    if value is None or selection in ("", "DWORD"):
        return value
    if selection not in SDWA_PARTS or operands.keyword("dst_unused") != "UNUSED_PAD":
        return None
    start, width = SDWA_PARTS[selection]
    return shifted_left(field(value, 0, width), start)


def _word(letters: str, function: _Function) -> Result:
    return lambda operands, word: None if word else _placed(operands, _apply(letters, function, operands))


def _pair(letters: str, function: _Function, is_product: bool = False) -> Result:
    def result(operands: Operands, word: int) -> Term | None:
        value = _apply(letters, function, operands)
        return None if value is None else half_of(value, word, is_product)

    return result


def _half(letters: str, function: _Function, clears: bool = True) -> Result:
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


def _mask(letters: str, function: _Function) -> Result:
    """A lane mask, which is clear in the lanes that are not active."""

    def result(operands: Operands, word: int) -> Term:
        if operands.decoded.row.results:
            operands.require_mask(len(operands.decoded.row.results) - 1)
        is_plain = not operands.mnemonic.endswith("_dpp")
        value = _apply(letters, function, operands) if is_plain else None
        value = operands.registers.unknown_mask(operands.step) if value is None else value
        return operands.packed(mul(value, operands.exec), word)

    return result


def _by_word(function: _Function, count: int, letters: str = "") -> Result:
    """An operation that takes the same word of each of `count` sources, and then any others."""

    def result(operands: Operands, word: int) -> Term | None:
        is_wide = operands.mnemonic.endswith("64")
        own = [operands.word(1 + number, word, is_wide) for number in range(count)]
        others = [operands.word(0, word) if each == "d" else operands.register(SCC) for each in letters]
        return _placed(operands, function(*own, *others)) if _is_plain(operands) else None

    return result


def _nonzero(result: Result) -> Result:
    """SCC as most scalar instructions set it."""

    def flag(operands: Operands, _: int) -> Term | None:
        count = 2 if operands.mnemonic.endswith("64") else 1
        found = [each for word in range(count) if (each := result(operands, word)) is not None]
        if len(found) < count:
            return None
        names_mask = any(source.registers.start in (EXEC, VCC) for source in operands.decoded.sources)
        if count == operands.registers.mask_words and (names_mask or any(map(holds_votes, found))):
            return any_lane(operands.registers.unpacked(found))
        return is_nonzero(found[0]) if count == 1 else either(*map(is_nonzero, found))

    return flag


def _scalar(mnemonics: str, result: Result, scc: Result | None = None, is_high: bool = False) -> None:
    for mnemonic in mnemonics.split():
        implicit = ((SCC, scc),) if scc else ()
        ROWS[mnemonic] = Row(Unit.SCALAR, (result,), implicit, writes_high_word=is_high)


def _tested(mnemonics: str, result: Result) -> None:
    _scalar(mnemonics, result, _nonzero(result))


def _vector(mnemonics: str, result: Result, is_high: bool = False) -> None:
    ROWS.update(dict.fromkeys(mnemonics.split(), Row(Unit.VECTOR, (result,), writes_high_word=is_high)))


def _swapped(function: _Function) -> _Function:
    return lambda a, b, *others: function(b, a, *others)


def _in_words(opcode: str) -> _Function:
    return lambda a, b: binary(opcode, a, b, WORD)


def _wide_shift(opcode: str) -> _Function:
    return lambda value, amount: binary(opcode, value, mod(amount, 64), 64)


def _wide_shift_left(value: int, amount: int) -> Result:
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


def _wide_sum(subtracts: bool, shifts: bool = False) -> Result:
    """Word by word, so that a pointer stays visible in the low one."""

    def result(operands: Operands, word: int) -> Term | None:
        if not _is_plain(operands):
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


def _wide_mad(is_signed: bool) -> Result:
    def result(operands: Operands, word: int) -> Term | None:
        first = len(operands.decoded.row.results)
        a, b = operands.word(first), operands.word(first + 1)
        if not _is_plain(operands):
            return None
        if not word:
            return plus(mul(a, b), operands.word(first + 2, 0, is_wide=True))
        return half_of(add(words.wide_product(is_signed, a, b), operands.wide(first + 2)), 1)

    return result


def _high_unsigned(a: Term, b: Term) -> Term:
    estimate = estimate_of(a, b)
    return words.high_product(False, a, b) if estimate is None else estimate


def _packed_field(is_signed: bool, value: Term, place: Term) -> Term:
    return field(value, mod(place, WORD), field(place, 16, 7), is_signed)


def _vector_field(is_signed: bool, value: Term, start: Term, width: Term) -> Term:
    return field(value, mod(start, WORD), mod(width, WORD), is_signed)


def _field_mask(width: Term, start: Term) -> Term:
    return shifted_left(minus(shifted_left(1, width), 1), start)


def _product_24(is_signed: bool, a: Term, b: Term, addend: Term = 0) -> Term:
    return plus(mul(words.low_24(a, is_signed), words.low_24(b, is_signed)), addend)


def _high_24(is_signed: bool, a: Term, b: Term) -> Term:
    return words.high_product(is_signed, field(a, 0, 24, is_signed), field(b, 0, 24, is_signed))


def _funnel(high: Term, low: Term, amount: Term) -> Term | None:
    if not isinstance(amount := mod(amount, WORD), int):
        return None
    return plus(shifted_right(low, amount), shifted_left(high, WORD - amount)) if amount else low


def _reversed(word: Term) -> Term | None:
    """Of a known word, such as a wave's id in a swizzled address."""
    if isinstance(word, Poly):
        return None
    return wrap(total(mul(field(word, bit, 1), 1 << WORD - 1 - bit) for bit in range(WORD)), WORD)


def _bit_operation(letters: str, operands: Operands, word: int) -> Term | None:
    """The modifier `bitop3` is its truth table. A third source that is missing is 0."""

    def function(a: Term, b: Term, c: Term = 0) -> Term:
        return words.bit_function(operands.modifier("bitop3") & 0xFF, a, b, c)

    return (_half(letters, function, clears=False) if "h" in letters else _word(letters, function))(
        operands, word
    )


def _lower_lanes(first: int) -> Result:
    """`v_mbcnt`: the bits of a word that belong to lower lanes, plus its second source."""

    def result(operands: Operands, word: int) -> Term | None:
        mask, lane = operands.word(1), operands.registers.lane
        if isinstance(mask, Poly) or not _is_plain(operands):
            return None
        lower = raw(mask) & (np.int64(1) << np.clip(raw(lane) - first, 0, WORD)) - 1
        return plus(vector(sum(lower >> bit & 1 for bit in range(WORD)) + 0 * lower), operands.word(2))

    return result


def _first_lane(operands: Operands, word: int) -> Term:
    registers = operands.source(1).registers
    if not registers or not is_vector(registers.start):
        return operands.word(1)
    return operands.registers.first_lane(operands, registers.start)


def _read_lane(operands: Operands, word: int) -> Term:
    threads, registers = operands.context.threads, operands.source(1).registers
    lane = mod(operands.word(2), threads.wave_size)
    if not registers or not is_vector(registers.start):
        return operands.word(1)
    if (
        isinstance(operands.written(2), int)
        and isinstance(lane, int)
        and not operands.step.stale >> registers.start & 1
    ):
        return operands.registers.lane_before(operands.step, registers.start, lane)
    return read_lane(operands.register(registers.start, every_lane=True), lane, threads.wave_start)


def _write_lane(operands: Operands, word: int) -> Term:
    lane = mod(operands.word(2), operands.context.threads.wave_size)
    old = operands.register(operands.source(0).registers.start, every_lane=True)
    return select(is_zero(sub(operands.registers.lane, lane)), operands.word(1), old)


def _packed_move(operands: Operands, word: int) -> Term | None:
    """`op_sel` picks the word of each source."""
    picks = operands.decoded.modifiers.get("op_sel", (0, 0))
    if (
        not isinstance(picks, tuple)
        or len(picks) < 2
        or word > 1
        or set(operands.decoded.modifiers) - {"op_sel"}
    ):
        return None
    pick = picks[word]
    return (
        operands.word(1 + word, int(pick == 1))
        if pick == 0 or (pick == 1 and operands.size(1 + word))
        else None
    )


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


_LOGIC: dict[str, _Function] = {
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


def _with_exec(function: _Function) -> Result:
    def result(operands: Operands, word: int) -> Term | None:
        if operands.mnemonic.endswith("64") != (operands.registers.mask_words == 2):
            operands.require_mask(0)
        return function(
            operands.word(1, word, operands.mnemonic.endswith("64")), operands.register(EXEC + word)
        )

    return result


def _old_exec(operands: Operands, word: int) -> Term:
    return operands.register(EXEC + word)


def _wide_bit_test(is_set: _Function, operands: Operands, _: int) -> Term | None:
    low, high = (operands.word(0, word, is_wide=True) for word in (0, 1))
    place = operands.word(1)
    return is_set(select(field(place, 5, 1), high, low), place)


def _add_scalar_rows() -> None:
    _scalar("s_mov_b32 s_mov_b64", _by_word(lambda a: a, 1))
    _scalar("s_movk_i32", _word("k", lambda a: a))
    _scalar("s_cmov_b32 s_cmov_b64", _by_word(lambda a, old, scc: chosen(scc, a, old), 1, "dc"))
    _scalar("s_cmovk_i32", _word("ckd", chosen))
    _scalar("s_cselect_b32 s_cselect_b64", _by_word(lambda a, b, scc: chosen(scc, a, b), 2, "c"))
    _tested("s_not_b32 s_not_b64", _by_word(invert, 1))
    for name, function in _LOGIC.items():
        _tested(f"s_{name}_b32 s_{name}_b64", _by_word(function, 2))
        new = _with_exec(function)
        implicit = ((EXEC, new), (SCC, _nonzero(new)))
        for bits in (32, 64):
            ROWS[f"s_{name}_saveexec_b{bits}"] = Row(Unit.SCALAR, (_old_exec,), implicit)
            ROWS[f"s_{name}_wrexec_b{bits}"] = Row(Unit.SCALAR, (new,), implicit)
    _scalar("s_add_u32", _word("ii", plus), _word("ii", words.carry))
    _scalar("s_sub_u32", _word("ii", minus), _word("ii", words.borrow))
    _scalar("s_addc_u32", _word("iic", plus), _word("iic", words.carry), is_high=True)
    _scalar("s_subb_u32", _word("iic", minus), _word("iic", words.borrow), is_high=True)
    _scalar("s_add_i32", _word("ii", plus), _word("ii", lambda a, b: words.overflows(add(a, b))))
    _scalar("s_sub_i32", _word("ii", minus), _word("ii", lambda a, b: words.overflows(sub(a, b))))
    _scalar("s_addk_i32", _word("dk", plus), _word("dk", lambda a, b: words.overflows(add(a, b))))
    _scalar("s_add_u64", _wide_sum(subtracts=False), is_high=True)
    _scalar("s_sub_u64", _wide_sum(subtracts=True), is_high=True)
    _scalar("s_mul_i32", _word("ii", times))
    _scalar("s_mulk_i32", _word("dk", times))
    _scalar("s_mul_u64", _pair("ww", mul, is_product=True))
    _scalar("s_mul_hi_u32", _word("ii", _high_unsigned))
    _scalar("s_mul_hi_i32", _word("ii", partial(words.high_product, True)))
    for amount in (1, 2, 3, 4):
        scaled = partial(lambda n, a, b: plus(shifted_left(a, n), b), amount)
        _scalar(f"s_lshl{amount}_add_u32", _word("ii", scaled), unknown)
    for name, opcode, test in (("min", "min", "lt"), ("max", "max", "gt")):
        for kind, sign in (("i", "s"), ("u", "u")):
            # The guides differ on SCC for equal sources of a maximum.
            scc = _word("ii", partial(compare, sign + test)) if name == "min" else unknown
            _scalar(f"s_{name}_{kind}32", _word("ii", _in_words(sign + opcode)), scc)
    _tested("s_abs_i32", _word("i", lambda a: truncate(maximum(a, mul(a, -1)), WORD)))
    _tested("s_lshl_b32", _word("ii", shifted_left))
    _tested("s_lshr_b32", _word("ii", shifted_or_divided))
    _tested("s_ashr_i32", _word("ii", shifted_right_signed))
    _tested("s_lshl_b64", _wide_shift_left(1, 2))
    _tested("s_lshr_b64", _pair("wi", _wide_shift("lshr")))
    _tested("s_ashr_i64", _pair("wi", _wide_shift("ashr")))
    _tested("s_bfe_u32", _word("ii", partial(_packed_field, False)))
    _tested("s_bfe_i32", _word("ii", partial(_packed_field, True)))
    _scalar("s_bfm_b32", _word("ii", _field_mask))
    _scalar("s_sext_i32_i8", _word("i", lambda a: field(a, 0, 8, True)))
    _scalar("s_sext_i32_i16", _word("k", lambda a: a))
    _scalar("s_bitset1_b32", _word("di", lambda old, bit: one_of(old, shifted_left(1, bit))))
    _scalar("s_bitset0_b32", _word("di", lambda old, bit: both(old, invert(shifted_left(1, bit)))))
    _scalar("s_pack_ll_b32_b16", _word("uu", lambda low, high: add(low, shifted_left(high, 16))))
    _scalar("s_brev_b32", _word("i", _reversed))
    for bit in (0, 1):
        is_set = partial(lambda wanted, a, n: is_zero(sub(field(a, mod(n, WORD), 1), wanted)), bit)
        ROWS[f"s_bitcmp{bit}_b32"] = Row(Unit.SCALAR, implicit=((SCC, _word("ii", is_set)),))
        ROWS[f"s_bitcmp{bit}_b64"] = Row(Unit.SCALAR, implicit=((SCC, partial(_wide_bit_test, is_set)),))


def _add_carry_rows() -> None:
    for name, function, flag in (
        ("add", plus, words.carry),
        ("sub", minus, words.borrow),
        ("subrev", _swapped(minus), _swapped(words.borrow)),
    ):
        _vector(f"v_{name}_u32 v_{name}_i32", _word("ii", function))
        _vector(f"v_{name}_u16", _half("hh", function))
        _vector(f"v_{name}_i16", _half("hh", function, clears=False))
        results = (_word("ii", function), _mask("ii", flag))
        ROWS[f"v_{name}_co_u32"] = Row(Unit.VECTOR, results, operands=4, optional_vcc=(1,))
        results = (_word("iim", function), _mask("iim", flag))
        row = Row(Unit.VECTOR, results, operands=5, optional_vcc=(1, 4), writes_high_word=True)
        older = {"add": "addc", "sub": "subb", "subrev": "subbrev"}[name]
        ROWS[f"v_{name}_co_ci_u32"] = ROWS[f"v_{older}_co_u32"] = row


def _add_vector_rows() -> None:
    moves = "v_mov_b32 v_mov_b64 v_accvgpr_read_b32 v_accvgpr_write_b32 v_accvgpr_mov_b32"
    _vector(f"{moves} v_accvgpr_read v_accvgpr_write", _by_word(lambda a: a, 1))
    _vector("v_pk_mov_b32", _packed_move)
    _vector("v_mov_b16", _half("h", lambda a: a))
    _vector("v_cvt_u32_u16", _word("h", lambda a: a))
    _vector("v_cvt_i32_i16", _word("g", lambda a: a))
    _vector("v_not_b32", _word("i", invert))
    _vector("v_bfrev_b32", _word("i", _reversed))
    for name in ("and", "or", "xor", "xnor"):
        _vector(f"v_{name}_b32", _word("ii", _LOGIC[name]))
        _vector(f"v_{name}_b16", _half("hh", _LOGIC[name]))
    for mnemonic, function in (
        ("lshlrev_b", shifted_left),
        ("lshrrev_b", shifted_or_divided),
        ("ashrrev_i", shifted_right_signed),
    ):
        _vector(f"v_{mnemonic}32", _word("ii", _swapped(function)))
        narrow = partial(lambda shift, amount, value: shift(value, mod(amount, 16)), function)
        _vector(f"v_{mnemonic}16", _half("hg" if mnemonic.endswith("i") else "hh", narrow))
    _vector("v_lshlrev_b64", _wide_shift_left(2, 1))
    _vector("v_lshrrev_b64", _pair("iw", _swapped(_wide_shift("lshr"))))
    _vector("v_ashrrev_i64", _pair("iw", _swapped(_wide_shift("ashr"))))
    for kind, sign in (("i", "s"), ("u", "u")):
        low, high = _in_words(f"{sign}min"), _in_words(f"{sign}max")
        for name, pick in (("min", low), ("max", high)):
            _vector(f"v_{name}_{kind}32", _word("ii", pick))
            _vector(f"v_{name}_{kind}16", _half("gg" if kind == "i" else "hh", pick))
            _vector(f"v_{name}_{kind}64", _pair("ww", partial(binary, sign + name, bits=64)))
            _vector(f"v_{name}3_{kind}32", _word("iii", partial(lambda f, a, b, c: f(f(a, b), c), pick)))
        median = partial(lambda least, most, a, b, c: most(least(b, c), least(most(b, c), a)), low, high)
        _vector(f"v_med3_{kind}32", _word("iii", median))
        _vector(f"v_bfe_{kind}32", _word("iii", partial(_vector_field, kind == "i")))
        _vector(f"v_mul_{kind}32_{kind}24", _word("ii", partial(_product_24, kind == "i")))
        _vector(f"v_mad_{kind}32_{kind}24", _word("iii", partial(_product_24, kind == "i")))
        _vector(f"v_mul_hi_{kind}32_{kind}24", _word("ii", partial(_high_24, kind == "i")))
        _vector(f"v_mad_{kind}32_{kind}16", _word("ggi" if kind == "i" else "hhi", _multiply_add))
        _vector(f"v_mad_{kind}16", _half("hhh", _multiply_add, clears=False))
        _vector(f"v_mad_legacy_{kind}16", _half("hhh", _multiply_add))
        mad, carry = _wide_mad(kind == "i"), _mask("", lambda: None)
        ROWS[f"v_mad_{kind}64_{kind}32"] = ROWS[f"v_mad_co_{kind}64_{kind}32"] = Row(
            Unit.VECTOR, (mad, carry)
        )
        _vector(f"v_mad_nc_{kind}64_{kind}32", mad)
    _vector("v_mul_lo_u32 v_mul_lo_i32", _word("ii", times))
    _vector("v_mul_lo_u16", _half("hh", times))
    _vector("v_mul_hi_u32", _word("ii", _high_unsigned))
    _vector("v_mul_hi_i32", _word("ii", partial(words.high_product, True)))
    _vector("v_mul_u64", _pair("ww", mul, is_product=True))
    _vector("v_mad_u32", _word("iii", _multiply_add))
    _vector("v_add3_u32", _word("iii", plus))
    _vector("v_add_u64", _wide_sum(subtracts=False), is_high=True)
    _vector("v_sub_u64", _wide_sum(subtracts=True), is_high=True)
    _vector("v_lshl_add_u64", _wide_sum(subtracts=False, shifts=True), is_high=True)
    for mnemonic, inner, outer in (
        ("v_lshl_add_u32", shifted_left, plus),
        ("v_add_lshl_u32", plus, shifted_left),
        ("v_lshl_or_b32", shifted_left, one_of),
        ("v_and_or_b32", both, one_of),
        ("v_or3_b32", one_of, one_of),
        ("v_xor3_b32", one_only, one_only),
        ("v_xad_u32", one_only, plus),
    ):
        _vector(mnemonic, _word("iii", partial(lambda f, g, a, b, c: g(f(a, b), c), inner, outer)))
    _vector("v_bfi_b32", _word("iii", lambda mask, a, b: one_of(both(mask, a), both(invert(mask), b))))
    _vector("v_bfm_b32", _word("ii", _field_mask))
    _vector("v_alignbit_b32", _word("iii", _funnel))
    _vector("v_perm_b32", _word("iii", words.permuted_bytes))
    _vector("v_bitop2_b32", partial(_bit_operation, "ii"))
    _vector("v_bitop3_b32", partial(_bit_operation, "iii"))
    _vector("v_bitop3_b16", partial(_bit_operation, "hhh"))
    _vector("v_mbcnt_lo_u32_b32", _lower_lanes(0))
    _vector("v_mbcnt_hi_u32_b32", _lower_lanes(WORD))
    for bits, result in ((32, _word("iim", _pick)), (16, _half("hhm", _pick))):
        ROWS[f"v_cndmask_b{bits}"] = Row(Unit.VECTOR, (result,), operands=4, optional_vcc=(3,))
    ROWS["v_swap_b32"] = Row(
        Unit.VECTOR, (lambda operands, _: operands.word(1), lambda operands, _: operands.word(0))
    )
    _vector("v_readfirstlane_b32", _first_lane)
    _vector("v_readlane_b32", _read_lane)
    ROWS["v_writelane_b32"] = Row(Unit.VECTOR, (_write_lane,), ignores_exec=True)


def _multiply_add(a: Term, b: Term, c: Term) -> Term:
    return plus(mul(a, b), c)


def _pick(unless: Term, where: Term, mask: Term) -> Term:
    return chosen(mask, where, unless)


_add_scalar_rows()
_add_carry_rows()
_add_vector_rows()

_COMPARISON = re.compile(r"(s_cmpk?|v_cmpx?)_(\w+)_([iuf]|bf)(16|32|64)")
_INTEGER_TESTS = {"eq": "eq", "lg": "ne", "ne": "ne", "lt": "lt", "le": "le", "gt": "gt", "ge": "ge"}


def _equal_masks(wanted: bool, operands: Operands, word: int) -> Term:
    """Of `s_cmp_eq_u64` and `s_cmp_lg_u64`, which test masks as often as numbers."""
    pairs = [[operands.word(n, each, is_wide=True) for n in (0, 1)] for each in (0, 1)]
    if any(holds_votes(each) for pair in pairs for each in pair) and operands.registers.mask_words == 2:
        differ = any_lane(operands.registers.unpacked([one_only(*pair) for pair in pairs]))
    else:
        differ = compare("ne", *_sources(operands, "nn"))
    return negate(differ) if wanted else differ


def _compare_words(predicate: str, a: Term, b: Term) -> Term:
    if predicate in ("eq", "ne") and (holds_votes(a) or holds_votes(b)):
        differ = is_nonzero(one_only(a, b))
        return negate(differ) if predicate == "eq" else differ
    return compare(predicate, a, b)


def comparison_row(mnemonic: str, count: int) -> Row | None:
    """The row of a comparison with `count` operands, if the mnemonic is one."""
    if (match := _COMPARISON.fullmatch(mnemonic)) is None:
        return None
    family, test, kind, bits = match.groups()
    letters = {"16": "gg" if kind == "i" else "hh", "32": "ii", "64": "nn"}[bits]
    if family == "s_cmpk":
        letters = "ik" if kind == "i" else "iu"
    result: Result
    if kind in "iu" and test in _INTEGER_TESTS:
        predicate = _INTEGER_TESTS[test]
        predicate = predicate if predicate in ("eq", "ne") else {"i": "s", "u": "u"}[kind] + predicate
        result = (_mask if family[0] == "v" else _word)(letters, partial(_compare_words, predicate))
        if family == "s_cmp" and bits == "64":
            result = partial(_equal_masks, predicate == "eq")
    elif family[0] == "v":
        result = _float_comparison
    else:
        result = partial(pure, span=(0, 1))
    if family[0] == "s":
        return Row(Unit.SCALAR, implicit=((SCC, result),))
    if family == "v_cmp":
        return Row(Unit.VECTOR, (result,), operands=3, optional_vcc=(0,))
    if count == 3:
        return Row(Unit.VECTOR, (result,), ((EXEC, result),))
    return Row(
        Unit.VECTOR, implicit=((EXEC, result), *((VCC + n, partial(_gfx9_vcc, result, n)) for n in (0, 1)))
    )


def _float_comparison(operands: Operands, word: int) -> Term:
    value = pure(operands, 0, (0, 1))
    value = operands.registers.unknown_mask(operands.step) if value is None else value
    return operands.packed(mul(value, operands.exec), word)


def _gfx9_vcc(result: Result, word: int, operands: Operands, _: int) -> Term | None:
    """`v_cmpx` with no destination written: gfx9 sets VCC too, and later chips keep it."""
    is_gfx9 = operands.context.chip.name.startswith("gfx9")
    return result(operands, word) if is_gfx9 else operands.register(VCC + word)
