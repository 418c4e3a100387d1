"""64-bit counters in pairs of registers: their division by a constant, and the loops that count them."""

import random

import pytest

from tests.test_amdgcn_optimized import verdict
from tests.test_amdgcn_values import LOADED, ONES, reads_of, samples, signed, wide

# Each leaves in s[8:9] the upper half of s[4:5] times a constant, whose words are `low` and `high`.
BY_WORDS = """
  s_mul_i32 s11, s5, {low}
  s_mul_hi_u32 s12, s4, {low}
  s_mul_hi_u32 s10, s5, {low}
  s_add_u32 s11, s11, s12
  s_mul_i32 s9, s4, {high}
  s_addc_u32 s10, s10, 0
  s_mul_hi_u32 s8, s4, {high}
  s_add_u32 s9, s9, s11
  s_addc_u32 s8, s8, 0
  s_add_u32 s8, s10, s8
  s_addc_u32 s9, 0, 0
  s_mul_i32 s11, s5, {high}
  s_mul_hi_u32 s10, s5, {high}
  s_add_u32 s8, s11, s8
  s_addc_u32 s9, s10, s9"""
SIGNED = f"""{BY_WORDS}
  s_ashr_i32 s10, s5, 31
  s_mul_i32 s11, s10, {{high}}
  s_mul_hi_u32 s12, s10, {{low}}
  s_add_i32 s11, s12, s11
  s_mul_i32 s10, s10, {{low}}
  s_add_i32 s11, s11, s10
  s_add_u32 s8, s8, s10
  s_addc_u32 s9, s9, s11"""
BY_PAIRS = """
  s_mov_b32 s13, 0
  s_mov_b32 s12, s4
  s_mul_u64 s[14:15], s[12:13], {low}
  s_mul_u64 s[16:17], s[12:13], {high}
  s_mov_b32 s12, s5
  s_mul_u64 s[18:19], s[12:13], {low}
  s_mul_u64 s[8:9], s[12:13], {high}
  s_mov_b32 s12, s15
  s_add_u64 s[18:19], s[18:19], s[12:13]
  s_mov_b32 s12, s18
  s_add_u64 s[16:17], s[16:17], s[12:13]
  s_mov_b32 s12, s17
  s_add_u64 s[8:9], s[8:9], s[12:13]
  s_mov_b32 s12, s19
  s_add_u64 s[8:9], s[8:9], s[12:13]"""
IN_LANES = """
  v_mul_hi_u32 v2, s4, {low}
  v_mov_b32 v3, 0
  v_mad_u64_u32 v[4:5], vcc, s5, {low}, v[2:3]
  v_mov_b32 v2, v4
  v_mad_u64_u32 v[6:7], vcc, s4, {high}, v[2:3]
  v_add_co_u32 v4, vcc, v5, v7
  v_addc_co_u32 v5, vcc, 0, 0, vcc
  v_mad_u64_u32 v[4:5], vcc, s5, {high}, v[4:5]
  v_readfirstlane_b32 s8, v4
  v_readfirstlane_b32 s9, v5"""
PRODUCTS = {"by words": BY_WORDS, "signed": SIGNED, "by pairs": BY_PAIRS, "in lanes": IN_LANES}
BOTH_WORDS = "| v_mov_b32 v0, s8| ds_read_b32 v9, v0| v_mov_b32 v0, s9| ds_read_b32 v9, v0"
BY_3, BY_5, SIGNED_BY_3 = 0xAAAA_AAAA_AAAA_AAAB, 0xCCCC_CCCC_CCCC_CCCD, 0x5555_5555_5555_5556


def times(code, multiplier):
    return code.format(low=multiplier & ONES, high=multiplier >> 32)


@pytest.mark.parametrize("multiplier", [BY_3, BY_5, SIGNED_BY_3, 0x2492_4924_9249_2493], ids=hex)
@pytest.mark.parametrize("form", PRODUCTS)
def test_the_upper_half_of_a_product(form, multiplier):
    with reads_of(times(PRODUCTS[form], multiplier) + BOTH_WORDS, LOADED) as lanes:
        for low, high, other in samples(form):
            value = signed(wide(low, high), 64) if form == "signed" else wide(low, high)
            found = wide(*(each[0] for each in lanes([low, high, other])[::2]))
            assert found == (value * multiplier >> 64) % (1 << 64)


def run_scalars(lines, low, high):
    state, scc = dict.fromkeys((f"s{n}" for n in range(8, 13)), 0) | {"s4": low, "s5": high}, 0
    for line in lines:
        name, target, *sources = line.replace(",", "").split()
        a, b = (state[each] if each in state else int(each) for each in sources)
        if "mul" in name:
            state[target] = (a * b >> 32 * ("hi" in name)) & ONES
        else:
            scc, state[target] = divmod(a + b + scc * ("addc" in name), 1 << 32)
    return [state["s8"], state["s9"]]


@pytest.mark.parametrize("seed", range(80))
def test_a_product_with_a_mistake_is_taken_as_it_is_written(seed):
    rng, lines = random.Random(seed), times(BY_WORDS, BY_3).strip().splitlines()
    place = rng.randrange(len(lines) - 1)
    match seed % 3:
        case 0:
            del lines[place]
        case 1:
            lines[place], lines[place + 1] = lines[place + 1], lines[place]
        case _:
            lines[place] = lines[place].replace("addc", "add").replace("s4,", "s5,")
    start = "|".join(f"s_add_u32 s{n}, 0, 0" for n in range(8, 13))
    with reads_of("|".join([start, *lines]) + BOTH_WORDS, LOADED) as lanes:
        for _ in range(10):
            low, high = rng.getrandbits(32), rng.getrandbits(32)
            assert [each[0] for each in lanes([low, high, 0])[::2]] == run_scalars(lines, low, high), lines


@pytest.mark.parametrize(("first_slot", "expected"), [(1, "proved"), (0, "faulty")])
@pytest.mark.parametrize(
    ("form", "multiplier", "slots", "last_step"),
    [
        *((form, BY_3, 3, "s_lshr_b32 s8, s8, 1") for form in ("by words", "by pairs", "in lanes")),
        ("by words", BY_5, 5, "s_lshr_b64 s[8:9], s[8:9], 2"),
        ("signed", SIGNED_BY_3, 3, "s_lshr_b32 s9, s9, 31\n s_add_i32 s8, s8, s9"),
    ],
)
def test_a_ring_is_indexed_by_a_wide_remainder(form, multiplier, slots, last_step, first_slot, expected):
    """The slots count down, so only the last reaches the transfer's bytes."""
    body = f"""
      v_cmp_lt_i64 vcc, s[2:3], 1
      s_cbranch_vccnz done
      s_mov_b64 s[4:5], 0
      trip:
      {times(PRODUCTS[form], multiplier)}
      {last_step}
      s_mul_i32 s8, s8, {slots}
      s_sub_i32 s8, s4, s8
      s_sub_i32 s8, {first_slot + slots - 1}, s8
      v_lshl_add_u32 v1, s8, 8, v0
      ds_write_b32 v1, v0
      s_add_u32 s4, s4, 1
      s_addc_u32 s5, s5, 0
      s_cmp_lg_u64 s[4:5], s[2:3]
      s_cbranch_scc1 trip
      done:"""
    assert verdict(body) == expected


@pytest.mark.parametrize("high_word", ["", "s_and_b32 s3, s3, 0x7fffffff"], ids=["plain", "without its sign"])
@pytest.mark.parametrize(("least", "expected"), [(9, "proved"), (8, "faulty")])
def test_an_unrolled_loop_counts_a_pair_down(high_word, least, expected):
    """With 8 trips it starts at 0, and its counter is negative after the first round."""
    body = f"""
      v_cmp_lt_i64 vcc, s[2:3], {least}
      s_cbranch_vccnz done
      {high_word}
      s_add_u32 s2, s2, -1
      s_addc_u32 s3, s3, -1
      s_and_b32 s2, s2, -8
      round:
      s_add_u32 s2, s2, -8
      s_addc_u32 s3, s3, -1
      v_cmp_lt_i64 vcc, s[2:3], 0
      s_cbranch_vccz next
      ds_read_b32 v1, v0
      s_branch done
      next:
      s_cmp_lg_u64 s[2:3], 0
      s_cbranch_scc1 round
      done:"""
    assert verdict(body) == expected


@pytest.mark.parametrize("mask", [-8, 0x7FFFFFF8])
def test_a_pair_whose_words_are_masked_is_compared_exactly(mask):
    code = f"""
      s_and_b32 s4, s4, {mask}| s_and_b32 s5, s5, 0x7fffffff
      v_cmp_lt_i64 vcc, s[4:5], s[6:7]| v_cndmask_b32 v0, 0, 1, vcc| ds_read_b32 v9, v0"""
    with reads_of(code, LOADED) as lanes:
        for a, b, c in samples(code):
            assert lanes([a, b, c])[0][0] == (wide(a & mask, b & 0x7FFFFFFF) < c)
