"""The rows of the scalar ALU."""

from functools import partial

from asynclint.frontends.amdgcn import words
from asynclint.frontends.amdgcn.alu.results import (
    Function,
    by_word,
    pair_result,
    word_result,
)
from asynclint.frontends.amdgcn.alu.shared import (
    LOGIC,
    field_mask,
    high_unsigned,
    in_words,
    reversed_bits,
    wide_shift,
    wide_shift_left,
    wide_sum,
)
from asynclint.frontends.amdgcn.division import chosen, shifted_or_divided
from asynclint.frontends.amdgcn.masks import WORD, any_lane, holds_votes, invert, is_nonzero
from asynclint.frontends.amdgcn.operands import Operands
from asynclint.frontends.amdgcn.registers import EXEC, SCC, VCC
from asynclint.frontends.amdgcn.rows import Result, Row, Unit, unknown
from asynclint.frontends.amdgcn.words import (
    both,
    field,
    minus,
    one_of,
    plus,
    shifted_left,
    shifted_right_signed,
    times,
)
from asynclint.semantics.integer import compare
from asynclint.symbolic.arithmetic import (
    either,
    is_zero,
    maximum,
    mod,
    select,
)
from asynclint.symbolic.terms import Term, add, mul, sub
from asynclint.symbolic.widths import truncate

ROWS: dict[str, Row] = {}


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


def _packed_field(is_signed: bool, value: Term, place: Term) -> Term:
    return field(value, mod(place, WORD), field(place, 16, 7), is_signed)


def _with_exec(function: Function) -> Result:
    def result(operands: Operands, word: int) -> Term | None:
        if operands.mnemonic.endswith("64") != (operands.registers.mask_words == 2):
            operands.require_mask(0)
        return function(
            operands.word(1, word, operands.mnemonic.endswith("64")), operands.register(EXEC + word)
        )

    return result


def _old_exec(operands: Operands, word: int) -> Term:
    return operands.register(EXEC + word)


def _wide_bit_test(is_set: Function, operands: Operands, _: int) -> Term | None:
    low, high = (operands.word(0, word, is_wide=True) for word in (0, 1))
    place = operands.word(1)
    return is_set(select(field(place, 5, 1), high, low), place)


def _add_scalar_rows() -> None:
    _scalar("s_mov_b32 s_mov_b64", by_word(lambda a: a, 1))
    _scalar("s_movk_i32", word_result("k", lambda a: a))
    _scalar("s_cmov_b32 s_cmov_b64", by_word(lambda a, old, scc: chosen(scc, a, old), 1, "dc"))
    _scalar("s_cmovk_i32", word_result("ckd", chosen))
    _scalar("s_cselect_b32 s_cselect_b64", by_word(lambda a, b, scc: chosen(scc, a, b), 2, "c"))
    _tested("s_not_b32 s_not_b64", by_word(invert, 1))
    for name, function in LOGIC.items():
        _tested(f"s_{name}_b32 s_{name}_b64", by_word(function, 2))
        new = _with_exec(function)
        implicit = ((EXEC, new), (SCC, _nonzero(new)))
        for bits in (32, 64):
            ROWS[f"s_{name}_saveexec_b{bits}"] = Row(Unit.SCALAR, (_old_exec,), implicit)
            ROWS[f"s_{name}_wrexec_b{bits}"] = Row(Unit.SCALAR, (new,), implicit)
    _scalar("s_add_u32", word_result("ii", plus), word_result("ii", words.carry))
    _scalar("s_sub_u32", word_result("ii", minus), word_result("ii", words.borrow))
    _scalar("s_addc_u32", word_result("iic", plus), word_result("iic", words.carry), is_high=True)
    _scalar("s_subb_u32", word_result("iic", minus), word_result("iic", words.borrow), is_high=True)
    _scalar("s_add_i32", word_result("ii", plus), word_result("ii", lambda a, b: words.overflows(add(a, b))))
    _scalar("s_sub_i32", word_result("ii", minus), word_result("ii", lambda a, b: words.overflows(sub(a, b))))
    _scalar("s_addk_i32", word_result("dk", plus), word_result("dk", lambda a, b: words.overflows(add(a, b))))
    _scalar("s_add_u64", wide_sum(subtracts=False), is_high=True)
    _scalar("s_sub_u64", wide_sum(subtracts=True), is_high=True)
    _scalar("s_mul_i32", word_result("ii", times))
    _scalar("s_mulk_i32", word_result("dk", times))
    _scalar("s_mul_u64", pair_result("ww", mul, is_product=True))
    _scalar("s_mul_hi_u32", word_result("ii", high_unsigned))
    _scalar("s_mul_hi_i32", word_result("ii", partial(words.high_product, True)))
    for amount in (1, 2, 3, 4):
        scaled = partial(lambda n, a, b: plus(shifted_left(a, n), b), amount)
        _scalar(f"s_lshl{amount}_add_u32", word_result("ii", scaled), unknown)
    for name, opcode, test in (("min", "min", "lt"), ("max", "max", "gt")):
        for kind, sign in (("i", "s"), ("u", "u")):
            # The guides differ on SCC for equal sources of a maximum.
            scc = word_result("ii", partial(compare, sign + test)) if name == "min" else unknown
            _scalar(f"s_{name}_{kind}32", word_result("ii", in_words(sign + opcode)), scc)
    _tested("s_abs_i32", word_result("i", lambda a: truncate(maximum(a, mul(a, -1)), WORD)))
    _tested("s_lshl_b32", word_result("ii", shifted_left))
    _tested("s_lshr_b32", word_result("ii", shifted_or_divided))
    _tested("s_ashr_i32", word_result("ii", shifted_right_signed))
    _tested("s_lshl_b64", wide_shift_left(1, 2))
    _tested("s_lshr_b64", pair_result("wi", wide_shift("lshr")))
    _tested("s_ashr_i64", pair_result("wi", wide_shift("ashr")))
    _tested("s_bfe_u32", word_result("ii", partial(_packed_field, False)))
    _tested("s_bfe_i32", word_result("ii", partial(_packed_field, True)))
    _scalar("s_bfm_b32", word_result("ii", field_mask))
    _scalar("s_sext_i32_i8", word_result("i", lambda a: field(a, 0, 8, True)))
    _scalar("s_sext_i32_i16", word_result("k", lambda a: a))
    _scalar("s_bitset1_b32", word_result("di", lambda old, bit: one_of(old, shifted_left(1, bit))))
    _scalar("s_bitset0_b32", word_result("di", lambda old, bit: both(old, invert(shifted_left(1, bit)))))
    _scalar("s_pack_ll_b32_b16", word_result("uu", lambda low, high: add(low, shifted_left(high, 16))))
    _scalar("s_brev_b32", word_result("i", reversed_bits))
    for bit in (0, 1):
        is_set = partial(lambda wanted, a, n: is_zero(sub(field(a, mod(n, WORD), 1), wanted)), bit)
        ROWS[f"s_bitcmp{bit}_b32"] = Row(Unit.SCALAR, implicit=((SCC, word_result("ii", is_set)),))
        ROWS[f"s_bitcmp{bit}_b64"] = Row(Unit.SCALAR, implicit=((SCC, partial(_wide_bit_test, is_set)),))


_add_scalar_rows()
