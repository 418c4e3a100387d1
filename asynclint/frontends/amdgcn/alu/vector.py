"""The rows of the vector ALU."""

from functools import partial

import numpy as np

from asynclint.frontends.amdgcn import words
from asynclint.frontends.amdgcn.alu.results import (
    by_word,
    half_result,
    is_plain,
    mask_result,
    pair_result,
    word_result,
)
from asynclint.frontends.amdgcn.alu.shared import (
    LOGIC,
    field_mask,
    high_unsigned,
    in_words,
    reversed_bits,
    swapped,
    wide_shift,
    wide_shift_left,
    wide_sum,
)
from asynclint.frontends.amdgcn.division import chosen, shifted_or_divided
from asynclint.frontends.amdgcn.masks import WORD, invert
from asynclint.frontends.amdgcn.operands import Operands
from asynclint.frontends.amdgcn.registers import is_vector
from asynclint.frontends.amdgcn.rows import Result, Row, Unit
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
from asynclint.semantics.integer import binary
from asynclint.symbolic.arithmetic import (
    is_zero,
    mod,
    select,
)
from asynclint.symbolic.substitution import read_lane
from asynclint.symbolic.terms import Poly, Term, add, mul, raw, sub, vector

ROWS: dict[str, Row] = {}


def _vector(mnemonics: str, result: Result, is_high: bool = False) -> None:
    ROWS.update(dict.fromkeys(mnemonics.split(), Row(Unit.VECTOR, (result,), writes_high_word=is_high)))


def _wide_mad(is_signed: bool) -> Result:
    def result(operands: Operands, word: int) -> Term | None:
        first = len(operands.decoded.row.results)
        a, b = operands.word(first), operands.word(first + 1)
        if not is_plain(operands):
            return None
        if not word:
            return plus(mul(a, b), operands.word(first + 2, 0, is_wide=True))
        return half_of(add(words.wide_product(is_signed, a, b), operands.wide(first + 2)), 1)

    return result


def _vector_field(is_signed: bool, value: Term, start: Term, width: Term) -> Term:
    return field(value, mod(start, WORD), mod(width, WORD), is_signed)


def _product_24(is_signed: bool, a: Term, b: Term, addend: Term = 0) -> Term:
    return plus(mul(words.low_24(a, is_signed), words.low_24(b, is_signed)), addend)


def _high_24(is_signed: bool, a: Term, b: Term) -> Term:
    return words.high_product(is_signed, field(a, 0, 24, is_signed), field(b, 0, 24, is_signed))


def _funnel(high: Term, low: Term, amount: Term) -> Term | None:
    if not isinstance(amount := mod(amount, WORD), int):
        return None
    return plus(shifted_right(low, amount), shifted_left(high, WORD - amount)) if amount else low


def _bit_operation(letters: str, operands: Operands, word: int) -> Term | None:
    """The modifier `bitop3` is its truth table. A third source that is missing is 0."""

    def function(a: Term, b: Term, c: Term = 0) -> Term:
        return words.bit_function(operands.modifier("bitop3") & 0xFF, a, b, c)

    return (
        half_result(letters, function, clears=False) if "h" in letters else word_result(letters, function)
    )(operands, word)


def _lower_lanes(first: int) -> Result:
    """`v_mbcnt`: the bits of a word that belong to lower lanes, plus its second source."""

    def result(operands: Operands, word: int) -> Term | None:
        mask, lane = operands.word(1), operands.registers.lane
        if isinstance(mask, Poly) or not is_plain(operands):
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


def _add_carry_rows() -> None:
    for name, function, flag in (
        ("add", plus, words.carry),
        ("sub", minus, words.borrow),
        ("subrev", swapped(minus), swapped(words.borrow)),
    ):
        _vector(f"v_{name}_u32 v_{name}_i32", word_result("ii", function))
        _vector(f"v_{name}_u16", half_result("hh", function))
        _vector(f"v_{name}_i16", half_result("hh", function, clears=False))
        results = (word_result("ii", function), mask_result("ii", flag))
        ROWS[f"v_{name}_co_u32"] = Row(Unit.VECTOR, results, operands=4, optional_vcc=(1,))
        results = (word_result("iim", function), mask_result("iim", flag))
        row = Row(Unit.VECTOR, results, operands=5, optional_vcc=(1, 4), writes_high_word=True)
        older = {"add": "addc", "sub": "subb", "subrev": "subbrev"}[name]
        ROWS[f"v_{name}_co_ci_u32"] = ROWS[f"v_{older}_co_u32"] = row


def _add_vector_rows() -> None:
    moves = "v_mov_b32 v_mov_b64 v_accvgpr_read_b32 v_accvgpr_write_b32 v_accvgpr_mov_b32"
    _vector(f"{moves} v_accvgpr_read v_accvgpr_write", by_word(lambda a: a, 1))
    _vector("v_pk_mov_b32", _packed_move)
    _vector("v_mov_b16", half_result("h", lambda a: a))
    _vector("v_cvt_u32_u16", word_result("h", lambda a: a))
    _vector("v_cvt_i32_i16", word_result("g", lambda a: a))
    _vector("v_not_b32", word_result("i", invert))
    _vector("v_bfrev_b32", word_result("i", reversed_bits))
    for name in ("and", "or", "xor", "xnor"):
        _vector(f"v_{name}_b32", word_result("ii", LOGIC[name]))
        _vector(f"v_{name}_b16", half_result("hh", LOGIC[name]))
    for mnemonic, function in (
        ("lshlrev_b", shifted_left),
        ("lshrrev_b", shifted_or_divided),
        ("ashrrev_i", shifted_right_signed),
    ):
        _vector(f"v_{mnemonic}32", word_result("ii", swapped(function)))
        narrow = partial(lambda shift, amount, value: shift(value, mod(amount, 16)), function)
        _vector(f"v_{mnemonic}16", half_result("hg" if mnemonic.endswith("i") else "hh", narrow))
    _vector("v_lshlrev_b64", wide_shift_left(2, 1))
    _vector("v_lshrrev_b64", pair_result("iw", swapped(wide_shift("lshr"))))
    _vector("v_ashrrev_i64", pair_result("iw", swapped(wide_shift("ashr"))))
    for kind, sign in (("i", "s"), ("u", "u")):
        low, high = in_words(f"{sign}min"), in_words(f"{sign}max")
        for name, pick in (("min", low), ("max", high)):
            _vector(f"v_{name}_{kind}32", word_result("ii", pick))
            _vector(f"v_{name}_{kind}16", half_result("gg" if kind == "i" else "hh", pick))
            _vector(f"v_{name}_{kind}64", pair_result("ww", partial(binary, sign + name, bits=64)))
            _vector(
                f"v_{name}3_{kind}32", word_result("iii", partial(lambda f, a, b, c: f(f(a, b), c), pick))
            )
        median = partial(lambda least, most, a, b, c: most(least(b, c), least(most(b, c), a)), low, high)
        _vector(f"v_med3_{kind}32", word_result("iii", median))
        _vector(f"v_bfe_{kind}32", word_result("iii", partial(_vector_field, kind == "i")))
        _vector(f"v_mul_{kind}32_{kind}24", word_result("ii", partial(_product_24, kind == "i")))
        _vector(f"v_mad_{kind}32_{kind}24", word_result("iii", partial(_product_24, kind == "i")))
        _vector(f"v_mul_hi_{kind}32_{kind}24", word_result("ii", partial(_high_24, kind == "i")))
        _vector(f"v_mad_{kind}32_{kind}16", word_result("ggi" if kind == "i" else "hhi", _multiply_add))
        _vector(f"v_mad_{kind}16", half_result("hhh", _multiply_add, clears=False))
        _vector(f"v_mad_legacy_{kind}16", half_result("hhh", _multiply_add))
        mad, carry = _wide_mad(kind == "i"), mask_result("", lambda: None)
        ROWS[f"v_mad_{kind}64_{kind}32"] = ROWS[f"v_mad_co_{kind}64_{kind}32"] = Row(
            Unit.VECTOR, (mad, carry)
        )
        _vector(f"v_mad_nc_{kind}64_{kind}32", mad)
    _vector("v_mul_lo_u32 v_mul_lo_i32", word_result("ii", times))
    _vector("v_mul_lo_u16", half_result("hh", times))
    _vector("v_mul_hi_u32", word_result("ii", high_unsigned))
    _vector("v_mul_hi_i32", word_result("ii", partial(words.high_product, True)))
    _vector("v_mul_u64", pair_result("ww", mul, is_product=True))
    _vector("v_mad_u32", word_result("iii", _multiply_add))
    _vector("v_add3_u32", word_result("iii", plus))
    _vector("v_add_u64", wide_sum(subtracts=False), is_high=True)
    _vector("v_sub_u64", wide_sum(subtracts=True), is_high=True)
    _vector("v_lshl_add_u64", wide_sum(subtracts=False, shifts=True), is_high=True)
    for mnemonic, inner, outer in (
        ("v_lshl_add_u32", shifted_left, plus),
        ("v_add_lshl_u32", plus, shifted_left),
        ("v_lshl_or_b32", shifted_left, one_of),
        ("v_and_or_b32", both, one_of),
        ("v_or3_b32", one_of, one_of),
        ("v_xor3_b32", one_only, one_only),
        ("v_xad_u32", one_only, plus),
    ):
        _vector(mnemonic, word_result("iii", partial(lambda f, g, a, b, c: g(f(a, b), c), inner, outer)))
    _vector("v_bfi_b32", word_result("iii", lambda mask, a, b: one_of(both(mask, a), both(invert(mask), b))))
    _vector("v_bfm_b32", word_result("ii", field_mask))
    _vector("v_alignbit_b32", word_result("iii", _funnel))
    _vector("v_perm_b32", word_result("iii", words.permuted_bytes))
    _vector("v_bitop2_b32", partial(_bit_operation, "ii"))
    _vector("v_bitop3_b32", partial(_bit_operation, "iii"))
    _vector("v_bitop3_b16", partial(_bit_operation, "hhh"))
    _vector("v_mbcnt_lo_u32_b32", _lower_lanes(0))
    _vector("v_mbcnt_hi_u32_b32", _lower_lanes(WORD))
    for bits, result in ((32, word_result("iim", _pick)), (16, half_result("hhm", _pick))):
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


_add_carry_rows()


_add_vector_rows()
