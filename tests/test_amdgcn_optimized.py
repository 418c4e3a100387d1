"""What LLVM's optimizer makes of addresses and conditions, each in a correct and in a racy kernel."""

import pytest

from asynclint.api import check_text

# Each wave fills its 256 bytes, and runs the body before it waits. s[2:3] is any value, and s[4:5] a pointer.
KERNEL = """
.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
kernel:
  s_load_dwordx4 s[4:7], s[0:1], 0x0
  s_waitcnt lgkmcnt(0)
  s_mov_b64 s[2:3], s[6:7]
  v_lshlrev_b32 v0, 2, v0
  v_readfirstlane_b32 s8, v0
  s_mov_b32 m0, s8
  global_load_lds_dword v0, s[4:5]
{body}
  s_waitcnt vmcnt(0) lgkmcnt(0)
  s_endpgm
.amdhsa_kernel kernel
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.kernels:
  - .name: kernel
    .reqd_workgroup_size: [{threads}, 1, 1]
    .args:
      - {{.offset: 0, .size: 8, .value_kind: global_buffer}}
      - {{.offset: 8, .size: 8, .value_kind: by_value}}
.end_amdgpu_metadata
"""


def verdict(body, threads=64):
    (kernel,) = check_text(KERNEL.format(body=body, threads=threads), name="kernel.s").kernels
    return kernel.verdict


@pytest.mark.parametrize(("offset", "expected"), [(-1024, "faulty"), (-768, "proved")])
def test_an_unknown_address_may_have_a_negative_constant(offset, expected):
    body = f"""
      s_and_b32 s2, s2, 0xfffc
      s_max_i32 s2, s2, 1024
      s_add_i32 s2, s2, {offset}
      v_add_u32 v1, s2, v0
      ds_read_b32 v1, v1"""
    assert verdict(body) == expected


def test_an_address_that_is_not_modelled_is_not_proved():
    assert verdict("v_cvt_u32_f16 v1, v0\n v_lshlrev_b32 v1, 2, v1\n ds_read_b32 v1, v1") == "undecided"


@pytest.mark.parametrize(("test", "expected"), [("eq", "faulty"), ("lg", "proved")])
def test_a_flat_address_is_selected_from_lds_and_global_memory(test, expected):
    """The low word is that of the transfer's bytes only if the argument is 1."""
    body = f"""
      s_mov_b64 s[8:9], src_shared_base
      s_cmp_eq_u32 s2, 1
      s_cselect_b32 s8, 0, 0x100
      s_cmp_{test}_u32 s2, 1
      s_cselect_b64 s[8:9], s[8:9], s[4:5]
      v_mov_b32 v1, 0
      v_lshl_add_u64 v[0:1], s[8:9], 0, v[0:1]
      flat_load_dword v0, v[0:1]"""
    assert verdict(body) == expected


# Each leaves in v1 the address 256 past that in v0, if `good` is 1, and else sometimes not.
ADDRESSES = {
    "a half is extended": "v_add_u16 v1, {good} * 256, v0\n v_cvt_u32_u16 v1, v1",
    "two halves are shifted": """
      v_lshl_or_b32 v1, {good}, 16, 0
      v_pk_lshlrev_b16 v1, 8, v1 op_sel_hi:[0,1]
      v_lshrrev_b32 v1, 16, v1
      v_add_u32 v1, v1, v0""",
    "a bit of a pair is tested": """
      s_mov_b32 s3, 2
      s_bitcmp1_b64 s[2:3], 1 + 32 * {good}
      s_cselect_b32 s2, 256, 0
      v_add_u32 v1, s2, v0""",
    "the greater of two pairs": """
      s_and_b32 s2, s2, 256
      s_mov_b32 s3, 0
      v_max_u64 v[2:3], 256 * {good}, s[2:3]
      v_add_u32 v1, v2, v0""",
    "a truth table has a constant": """
      s_and_b32 s2, s2, 512 - 256 * (1 - {good})
      v_mov_b32 v1, 256
      v_bitop3_b32 v1, s2, v1, v0 bitop3:0x26""",
}


@pytest.mark.parametrize("idiom", ADDRESSES)
def test_an_address_is_followed_where(idiom):
    bodies = (ADDRESSES[idiom].format(good=good) + "\n ds_read_b32 v1, v1" for good in (1, 0))
    assert list(map(verdict, bodies)) == ["proved", "faulty"]


@pytest.mark.parametrize(("limit", "may_race"), [(0x55555555, True), (0, False)])
def test_a_product_with_an_inverse_wraps(limit, may_race):
    """Compilers test so for a multiple of 3. The argument is one more than a multiple of 4."""
    body = f"""
      s_and_b32 s2, s2, 0xfc
      s_or_b32 s2, s2, 1
      s_mul_i32 s2, s2, 0xaaaaaaab
      s_cmp_le_u32 s2, {limit}
      s_cbranch_scc0 done
      ds_read_b32 v1, v0
      done:"""
    assert (verdict(body) == "proved") != may_race


def test_the_carry_of_a_wide_product_is_exact():
    body = """
      s_and_b32 s2, s2, 0xff
      s_mul_i32 s3, s2, 0x49249249
      s_add_u32 s3, s3, s3
      s_cbranch_scc0 done
      ds_read_b32 v1, v0
      done:"""
    assert verdict(body) == "faulty"


@pytest.mark.parametrize(
    ("test", "after", "expected"),
    [
        ("v_cmp_eq_u32 vcc, 0, v2", "", "proved"),
        ("v_cmp_eq_u32 vcc, 0, v2", "v_xor_b32 v0, 256, v0\n ds_read_b32 v0, v0", "undecided"),
        ("s_addk_i32 s2, 1\n v_cmp_eq_u32 vcc, 0, s2", "", "faulty"),
    ],
    ids=["a flag is no race", "what it orders is not known", "a counted loop does not spin"],
)
def test_a_wave_spins_on_a_flag(test, after, expected):
    body = f"""
      v_mov_b32 v1, 1024
      s_waitcnt vmcnt(0)
      s_cmp_eq_u32 m0, 0
      s_cbranch_scc1 spin
      ds_write_b32 v1, v1
      s_endpgm
      spin:
      ds_read_b32 v2, v1
      s_waitcnt lgkmcnt(0)
      {test}
      s_cbranch_vccnz spin
      {after}"""
    assert verdict(body, threads=128) == expected


@pytest.mark.parametrize(("test", "expected"), [("gt", "faulty"), ("le", "proved")])
def test_a_flat_address_is_selected_by_a_mask(test, expected):
    body = f"""
      s_mov_b64 s[8:9], src_shared_base
      v_cmp_gt_i64 s[10:11], s[2:3], 2
      s_cmp_lg_u64 s[10:11], 0
      s_cselect_b32 s8, 0, 0x100
      v_cmp_{test}_i64 s[10:11], s[2:3], 2
      s_cmp_lg_u64 s[10:11], 0
      s_cselect_b64 s[8:9], s[8:9], s[4:5]
      v_mov_b32 v1, 0
      v_lshl_add_u64 v[0:1], s[8:9], 0, v[0:1]
      flat_load_dword v0, v[0:1]"""
    assert verdict(body) == expected


EIGHT_TESTS = "s_mov_b64 vcc, -1" + "".join(
    f"\n s_bitcmp0_b32 s2, {n}\n s_cselect_b64 s[10:11], -1, 0\n s_and_b64 vcc, vcc, s[10:11]"
    for n in range(8)
)
# Each leaves in s9 what it makes of s3, which all waves agree on if they agree on s3.
UNIFORM = {
    "floats": "v_cvt_f32_u32 v1, s3\n v_fmamk_f32 v1, v1, 0x4f800000, v1\n v_readfirstlane_b32 s9, v1",
    "a half": "v_cvt_f32_i32_sdwa v1, sext(s3) dst_sel:DWORD src0_sel:WORD_0\n v_readfirstlane_b32 s9, v1",
    "many conditions": f"{EIGHT_TESTS}\n v_cndmask_b32 v1, 1, s3, vcc\n v_readfirstlane_b32 s9, v1",
}


@pytest.mark.parametrize("idiom", UNIFORM)
def test_a_barrier_depends_on_a_value_from(idiom):
    body = f"""
      {UNIFORM[idiom]}
      s_cmp_eq_u32 s9, 0
      s_cbranch_scc1 idle
      s_waitcnt vmcnt(0)
      s_barrier
      v_xor_b32 v1, 256, v0
      ds_read_b32 v1, v1
      s_branch done
      idle:
      s_barrier
      done:"""
    assert verdict(body, threads=128) == "proved"
    assert verdict(f"s_mov_b32 s3, m0\n{body}", threads=128) != "proved"


@pytest.mark.parametrize(("offset", "expected"), [(512, "proved"), (256, "faulty")])
def test_the_first_lane_is_read_where_whole_waves_are_masked(offset, expected):
    body = f"""
      v_add_u32 v1, {offset}, v0
      v_cmp_lt_i32 vcc, s8, s2
      s_and_saveexec_b64 s[10:11], vcc
      s_cbranch_execz done
      v_readfirstlane_b32 s9, v1
      s_mov_b32 m0, s9
      global_load_lds_dword v0, s[4:5]
      done:"""
    assert verdict(body, threads=128) == expected


@pytest.mark.parametrize(("mask", "may_race"), [(0xFFFF, False), (0x1FFFF, True)])
def test_a_field_is_known_beside_one_that_each_wave_fills_from_another_argument(mask, may_race):
    """The low half of s2 must not reach the high half, which picks the slot."""
    body = f"""
      s_and_b32 s2, s2, {mask}
      s_and_b32 s3, s3, 0xffff
      s_cmp_eq_u32 s8, 0
      s_cselect_b32 s2, s2, s3
      s_lshr_b32 s2, s2, 16
      s_mulk_i32 s2, 512
      s_sub_i32 s2, 512, s2
      v_add_u32 v1, s2, v0
      ds_read_b32 v1, v1"""
    assert (verdict(body, threads=128) == "proved") != may_race


@pytest.mark.parametrize(
    ("start", "inside", "expected"),
    [("0", "", "proved"), ("-1", "", "faulty"), ("0", "s_and_b64 s[10:11], s[10:11], exec", "faulty")],
    ids=["all come back", "others come too", "early ones are lost"],
)
def test_a_mask_is_restored_after_a_loop_that_lanes_leave_one_by_one(start, inside, expected):
    """Lanes 0 and 1 enter. Afterwards any other lane would race, and so would lane 1 as the first."""
    body = f"""
      v_cmpx_gt_u32 vcc, 8, v0
      s_mov_b32 s9, 0
      again:
      s_mov_b64 s[10:11], {start}
      v_mov_b32 v1, v0
      trip:
      v_add_u32 v1, -4, v1
      v_cmp_gt_i32 vcc, 0, v1
      {inside}
      s_or_b64 s[10:11], vcc, s[10:11]
      s_andn2_b64 exec, exec, s[10:11]
      s_cbranch_execnz trip
      s_or_b64 exec, exec, s[10:11]
      v_readfirstlane_b32 s12, v0
      v_add_u32 v1, s12, v0
      v_sub_u32 v1, 260, v1
      ds_read_b32 v2, v1
      s_waitcnt lgkmcnt(0)
      s_add_i32 s9, s9, 1
      s_cmp_lt_i32 s9, s2
      s_cbranch_scc1 again"""
    assert verdict(body) == expected


@pytest.mark.parametrize(("first", "expected"), [(256, "proved"), (0, "faulty")])
def test_the_remainder_of_a_quotient_picks_a_slot(first, expected):
    body = f"""
      s_and_b32 s2, s2, 0x7fffffff
      s_lshr_b32 s2, s2, 8
      s_mul_hi_u32 s3, s2, 0xaaaaaaab
      s_lshr_b32 s3, s3, 1
      s_mulk_i32 s3, 0x300
      s_mulk_i32 s2, 0x100
      s_sub_i32 s2, s2, s3
      v_add_u32 v1, s2, v0
      ds_read_b32 v1, v1 offset:{first}"""
    assert verdict(body) == expected
