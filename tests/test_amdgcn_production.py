"""Idioms of compiled Triton and FlyDSL kernels, each in a correct and in a racy kernel."""

import pytest

from asynclint.frontends.amdgcn import words
from asynclint.frontends.amdgcn.division import shifted_or_divided
from asynclint.semantics.integer import binary
from asynclint.symbolic.arithmetic import floor_div, is_negative, is_zero, negate
from asynclint.symbolic.terms import mul, new_symbol, signed, sub, term_scope
from tests.test_amdgcn_optimized import verdict


@pytest.fixture
def x():
    with term_scope():
        yield new_symbol("argument", "x", (-(2**31), 2**31 - 1)).term


@pytest.mark.parametrize(("offset", "expected"), [(256, "proved"), (0, "faulty")])
def test_a_guard_is_loaded_through_an_integer_argument(offset, expected):
    body = f"""
      s_load_dword s8, s[2:3], 0x8
      s_waitcnt lgkmcnt(0)
      s_cmp_eq_u32 s8, 1000
      s_cbranch_scc0 done
      ds_read_b32 v1, v0 offset:{offset}
    done:"""
    assert verdict(body) == expected


@pytest.mark.parametrize(("mask", "rounds_down"), [(-64, True), (-32, False)])
def test_a_signed_quotient_is_rounded_down(x, mask, rounds_down):
    biased = words.plus(x, words.shifted_right(words.shifted_right_signed(x, 31), 26))
    is_inexact = negate(is_zero(sub(x, words.both(biased, mask))))
    result = words.minus(words.shifted_right_signed(biased, 6), mul(is_negative(x), is_inexact))
    assert (result == floor_div(x, 64)) == rounds_down


@pytest.mark.parametrize(
    ("multiplier", "shift", "divisor", "divides"),
    [
        (0x24924925, 2, 7, True),
        (0xAF286BCB, 4, 19, True),
        (0x24924925, 4, 28, False),
        (0x24924926, 2, 7, False),
    ],
)
def test_a_multiplier_has_33_bits(x, multiplier, shift, divisor, divides):
    high = words.high_product(False, x, signed(multiplier, 32))
    halved = words.plus(words.shifted_right(words.minus(x, high), 1), high)
    expected = binary("udiv", x, divisor, 32) if divides else words.shifted_right(halved, shift)
    assert shifted_or_divided(halved, shift) == expected


@pytest.mark.parametrize(("first", "expected"), [(1, "proved"), (0, "faulty")])
def test_a_slot_is_a_remainder_by_seven(first, expected):
    body = f"""
      s_mul_hi_u32 s8, s2, 0x24924925
      s_sub_i32 s9, s2, s8
      s_lshr_b32 s9, s9, 1
      s_add_i32 s9, s9, s8
      s_lshr_b32 s9, s9, 2
      s_mul_i32 s9, s9, 7
      s_sub_i32 s9, s2, s9
      s_add_i32 s9, s9, {first}
      v_lshl_add_u32 v1, s9, 8, v0
      ds_read_b32 v1, v1"""
    assert verdict(body) == expected


@pytest.mark.parametrize(("shift", "expected"), [(14, "proved"), (22, "faulty")])
def test_the_bits_of_an_id_are_reversed(shift, expected):
    """Bit 8 is set, and goes to bit 23. The bits of the id go above it."""
    body = f"""
      v_or_b32 v1, 0x100, v0
      v_bfrev_b32 v1, v1
      v_lshrrev_b32 v1, {shift}, v1
      ds_read_b32 v1, v1"""
    assert verdict(body) == expected
