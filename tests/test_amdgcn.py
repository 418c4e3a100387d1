"""Assembly from end to end. Most kinds of code come as a safe kernel, and as its twin with one change."""

import json
import re

import pytest

from asynclint.api import UsageError, check_paths, check_text

# Each of two waves fetches 256 bytes. v1 points at a thread's own dword, and v2 at one of the other wave.
START = """
  s_load_dwordx2 s[4:5], s[0:1], 0
  s_load_dwordx2 s[6:7], s[0:1], 8
  v_lshlrev_b32 v1, 2, v0
  v_xor_b32 v2, 256, v1
  v_readfirstlane_b32 s8, v1
  s_mov_b32 m0, s8
  s_waitcnt lgkmcnt(0)
  global_load_lds_dword v1, s[4:5]
"""
DESCRIPTOR = """
.amdhsa_kernel k
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  {fields}
.end_amdhsa_kernel
"""
METADATA = """
.amdgpu_metadata
amdhsa.kernels:
  - {{.symbol: k.kd, .max_flat_workgroup_size: 128, .args: [{arguments}]}}
.end_amdgpu_metadata
"""
WAIT = "s_waitcnt vmcnt(0)"
READ = "ds_read_b32 v9, v3"  # safe if v3 is v1, and not if it is v2


def kernel(body, fields="", arguments="", after=""):
    lines = body.replace("|", "\n  ")
    declared = DESCRIPTOR.format(fields=fields) + METADATA.format(arguments=arguments)
    return f"k:{START}  {lines}\n  s_waitcnt 0\n  s_endpgm\n{after}\n.rodata{declared}"


def check(text, chip="gfx942", size=128, **options):
    return check_text(text, name="k.s", chipsets=[chip], workgroup_size=size, **options)


def rules(result):
    return sorted({finding.rule for finding in result.findings if finding.level != "note"})


def verdict(body, chip="gfx942", **parts):
    result = check(kernel(body, **parts), chip)
    assert [each.message for each in result.findings if each.rule in ("syntax-error", "internal-error")] == []
    return result.kernels[0].verdict


# Each leaves in v3 the address that the thread reads. `<a / b>` is `a` if it is safe, and `b` in its twin.
ADDRESSES = {
    "a write under EXEC keeps the other lanes": "v_mov_b32 v3, v<1 / 2>| v_cmp_gt_u32 vcc, 100, v0"
    "| s_and_saveexec_b64 s[10:11], vcc| v_mov_b32 v3, v1| s_mov_b64 exec, s[10:11]",
    "half of EXEC": "v_mov_b32 v3, v2| s_mov_b32 exec_<lo / hi>, 0| v_mov_b32 v3, v1| s_mov_b64 exec, -1"
    "| s_mov_b32 exec_lo, 0",
    "else": "v_mov_b32 v3, v2| v_cmp_gt_i32 vcc, s6, v0| s_and_saveexec_b64 s[10:11], vcc"
    "| s_xor_b64 s[10:11], exec, s[10:11]| v_mov_b32 v3, v1| s_andn2_saveexec_b64 s[10:11], s[10:11]"
    "| v_mov_b32 v<3 / 4>, v1| s_or_b64 exec, exec, s[10:11]",
    "v_cmpx": "v_mov_b32 v3, v1| v_cmpx_gt_u32 vcc, <0 / 1>, v0| v_mov_b32 v3, v2| s_mov_b64 exec, -1",
    "a mask that passes through a spill": "v_cmp_gt_u32 vcc, <128 / 127>, v0| v_writelane_b32 v8, vcc_lo, 3"
    "| v_writelane_b32 v8, vcc_hi, 4| v_readlane_b32 s10, v8, 3| v_readlane_b32 s11, v8, 4"
    "| v_cndmask_b32 v3, v2, v1, s[10:11]",
    "a lane spill": "s_mov_b32 s9, 256| v_writelane_b32 v8, 0, 1| v_writelane_b32 v8, s9, <2 / 1>"
    "| v_readlane_b32 s9, v8, 1| v_xor_b32 v3, s9, v1",
    "a spill to scratch": "scratch_store_dwordx2 off, v[1:2], off offset:8"
    "| scratch_load_dword v3, off, off offset:<8 / 12>| s_waitcnt vmcnt(0)",
    "an AGPR": "v_accvgpr_write_b32 a1, v1| v_accvgpr_write_b32 a2, v2| v_accvgpr_read_b32 v3, a<1 / 2>",
    "a carry": "s_add_u32 s10, -1, <0 / 1>| s_addc_u32 s11, 0, 0| v_lshl_add_u32 v3, s11, 8, v1",
    "a carry in each lane": "v_add_co_u32 v4, vcc, <-128 / -127>, v0| v_addc_co_u32 v4, vcc, 0, 0, vcc"
    "| v_lshlrev_b32 v4, 8, v4| v_xor_b32 v3, v1, v4",
    "SCC of a bit operation": "s_and_b32 s9, s6, <0 / 1>| s_cselect_b32 s9, 256, 0| v_xor_b32 v3, s9, v1",
    "a swap": "v_mov_b32 v3, v2| v_mov_b32 v4, v<1 / 2>| v_swap_b32 v4, v3",
    "SDWA": "v_lshl_or_b32 v4, v2, 16, v1"
    "| v_mov_b32_sdwa v3, v4 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:WORD_<0 / 1>",
    "a truth table": "v_bitop3_b32 v3, v1, v2, v0 bitop3:<0xf0 / 0xcc>",
    "a uniform boolean in a mask": "v_mov_b32 v3, v1| s_cmp_<lt / ge>_u32 s6, 0"
    "| s_cselect_b64 s[10:11], -1, 0"
    "| s_and_b64 vcc, exec, s[10:11]| s_cbranch_vccz 1f| v_mov_b32 v3, v2| 1:",
    "the first active lane": "s_mov_b64 exec, <1 / 2>| v_readfirstlane_b32 s9, v0| s_mov_b64 exec, -1"
    "| s_and_b32 s9, s9, 1| v_lshl_add_u32 v3, s9, 8, v1",
    "a far jump": "v_mov_b32 v3, v1| s_getpc_b64 s[10:11]| 1: s_add_u32 s10, s10, <3f / 2f>-1b"
    "| s_addc_u32 s11, s11, 0| s_setpc_b64 s[10:11]| 2: v_mov_b32 v3, v2| 3:",
    "a far jump by a relative literal": "v_mov_b32 v3, v1| s_getpc_b64 s[10:11]"
    "| s_add_i32 s12, <past / before>, 4| s_add_u32 s10, s10, s12| s_addc_u32 s11, s11, 0"
    "| s_setpc_b64 s[10:11]"
    "| before: v_mov_b32 v3, v2| past:",
    "a subroutine": "v_mov_b32 v3, v<1 / 2>| s_call_b64 s[30:31], 1f| s_call_b64 s[30:31], 1f| s_branch 2f"
    "| 1: v_xor_b32 v3, 256, v3| s_setpc_b64 s[30:31]| 2:",
    "skipped vector instructions": "v_mov_b32 v3, v1| s_setvskip <1 / 2>, 0| v_mov_b32 v3, v2"
    "| s_setvskip 0, 0",
    "a loop with two entries": "s_mov_b32 s9, 0| v_mov_b32 v3, v1| s_cmp_eq_u32 s7, 0| s_cbranch_scc1 2f"
    "| 1: v_xor_b32 v3, <0 / 256>, v3| 2: s_add_u32 s9, s9, 1| s_cmp_lt_i32 s9, s6| s_cbranch_scc1 1b",
    "a 64-bit counter": "s_mov_b64 s[10:11], 0| v_mov_b32 v3, v1| 1: v_xor_b32 v3, 256, v3"
    "| s_add_u32 s10, s10, 1| s_addc_u32 s11, s11, 0| s_cmp_lg_u64 s[10:11], <4 / 5>| s_cbranch_scc1 1b",
    "a loop that lanes leave one by one": "v_mov_b32 v3, v1| v_and_b32 v4, <0 / 1>, v0| s_mov_b64 s[10:11], 0"
    "| 1: v_xor_b32 v3, 256, v3| v_add_u32 v4, -1, v4| v_cmp_gt_i32 vcc, -1, v4"
    "| s_or_b64 s[10:11], vcc, s[10:11]| s_andn2_b64 exec, exec, s[10:11]| s_cbranch_execnz 1b"
    "| s_or_b64 exec, exec, s[10:11]",
    "a division by a variable": "s_or_b32 s7, s7, 1| v_cvt_f32_u32 v4, s7| s_sub_i32 s9, 0, s7"
    "| v_rcp_iflag_f32 v4, v4| v_mul_f32 v4, 0x4f7ffffe, v4| v_cvt_u32_f32 v4, v4"
    "| v_readfirstlane_b32 s10, v4"
    "| s_mul_i32 s9, s9, s10| s_mul_hi_u32 s9, s10, s9| s_add_i32 s10, s10, s9| s_mul_hi_u32 s10, s6, s10"
    "| s_mul_i32 s9, s10, s7| s_sub_i32 s9, s6, s9"
    + "| s_add_i32 s11, s10, 1| s_sub_i32 s12, s9, s7| s_cmp_ge_u32 s9, s7| s_cselect_b32 s10, s11, s10"
    "| s_cselect_b32 s9, s12, s9"
    * 2
    + "| s_and_b32 s10, s10, <0 / 1>| s_lshl_b32 s10, s10, 8| v_xor_b32 v3, s10, v1",
}
# Each stands between the transfer and a read of the thread's own dword.
WAITS = {
    "a packed count": "s_waitcnt <0x0f70 / 0x0f71>",
    "another counter": "s_waitcnt <vmcnt / lgkmcnt>(0)",
    "a count that saturates": "s_waitcnt vmcnt_sat(<0 / 100>)",
    "a later load": "<global_load_dword v5, v1, s[4:5] / s_load_dword s9, s[4:5], 0>| s_waitcnt vmcnt(1)",
    "a flat load, which may return first": "v_mov_b32 v4, s4| v_mov_b32 v5, s5"
    "| <global_load_dword v6, v[4:5], off / flat_load_dword v6, v[4:5]>| s_waitcnt vmcnt(1)",
    "a write-back": "buffer_<wbl2 / inv> sc1| s_waitcnt vmcnt(1)",
    "a use, which waits for nothing": "global_load_dword v5, v1, s[4:5]| <s_waitcnt 0 / v_mov_b32 v6, v5>",
    "a barrier, which waits for nothing": "<s_waitcnt 0 / s_barrier>",
}
# Each follows the wait.
ACCESSES = {
    "two addresses": "ds_read2_b32 v[8:9], v1 offset1:<0 / 64>",
    "two addresses, 64 apart": "ds_read2st64_b32 v[8:9], v1 offset1:<2 / 1>",
    "a wide read": "ds_read_b<32 / 64> v[8:9], v1",
    "the lane's own dword": "ds_read_addtid_b32 v8 offset:<0 / 256>",
    "an atomic": "ds_add_u32 v<1 / 2>, v0",
    "half of a register": "ds_read_u16_d16_hi v8, v<1 / 2>",
    "a flat address of LDS": "s_mov_b64 s[10:11], src_shared_base| v_mov_b32 v4, v<1 / 2>| v_mov_b32 v5, s11"
    "| flat_load_dword v8, v[4:5]",
    "a transfer's offset": "global_load_lds_dword v1, s[4:5] offset:<512 / 256>",
    "the low bits of m0": "s_xor_b32 m0, s8, <0x80000000 / 0x80000100>| global_load_lds_dword v1, s[4:5]",
    "a permutation, which counts": "ds_read_b32 v8, v1| <ds_bpermute_b32 v9, v1, v0 / v_nop>"
    "| s_waitcnt lgkmcnt(1)| v_mov_b32 v7, v8",
    "a result that is overwritten": "ds_read_b32 v8, v1| v_mov_b32 v<7 / 8>, 0",
    "a result of the last iteration": "s_mov_b32 s9, 0| 1: s_waitcnt lgkmcnt(<0 / 1>)| v_mov_b32 v7, v8"
    "| ds_read_b32 v8, v1| s_add_u32 s9, s9, 1| s_cmp_lt_i32 s9, s6| s_cbranch_scc1 1b",
    "a wait that only seems to be skipped": "ds_read_b32 v8, v1| s_cmp_eq_u32 s6, 0| s_cbranch_scc1 1f"
    "| s_waitcnt 0| 1: s_cmp_eq_u32 s<6 / 7>, 0| s_cbranch_scc1 2f| v_mov_b32 v7, v8| 2:",
}
PAIRS = (
    {name: f"{WAIT}| {code}| {READ}" for name, code in ADDRESSES.items()}
    | {name: f"{code}| ds_read_b32 v9, v1" for name, code in WAITS.items()}
    | {name: f"{WAIT}| {code}" for name, code in ACCESSES.items()}
)


@pytest.mark.parametrize("name", PAIRS)
def test_a_kernel_is_proved_and_its_twin_is_not(name):
    safe, racy = (re.sub(r"<(.*?) / (.*?)>", side, PAIRS[name]) for side in (r"\1", r"\2"))
    assert (verdict(safe), verdict(racy)) == ("proved", "faulty")


UNDECIDED = {
    "raw words": ".long 0xbf800000",
    "an unknown instruction": "s_frobnicate 1",
    "an unknown LDS instruction": "ds_append v8",
    "an unknown result in EXEC": "s_wqm_b64 exec, exec",
    "an indexed write": "v_movreld_b32 v3, v1",
    "a branch to nowhere": "s_cbranch_scc1 elsewhere",
    "a computed jump": "s_setpc_b64 s[6:7]",
    "a return address that is overwritten": "s_call_b64 s[30:31], 1f| s_branch 2f| 1: s_mov_b32 s30, s6"
    "| s_setpc_b64 s[30:31]| 2:",
    "recursion": "1: s_call_b64 s[30:31], 1b",
    "a mode that is set by a register": "s_setreg_b32 hwreg(HW_REG_MODE), s6",
    "a flat address that may be of LDS": "s_mov_b64 s[10:11], src_shared_base| flat_load_dword v8, v[4:5]",
    "an address that is not modelled": f"v_sad_u8 v3, v1, 0, 0| {READ}",
    "an address from another lane": f"v_mov_b32_dpp v3, v1 row_shr:1| {READ}",
    "an address that indexing may overwrite": "v_mov_b32 v3, v1| s_set_gpr_idx_on s6, gpr_idx(DST)"
    f"| v_mov_b32 v2, 0| s_set_gpr_idx_off| {READ}",
    "an address whose load is pending": "s_mov_b32 s9, 256| s_load_dword s9, s[0:1], 8| s_xor_b32 s9, s9, s6"
    f"| v_xor_b32 v3, s9, v1| {READ}",
    "an address that a pending load may overwrite": "s_load_dword s9, s[0:1], 8| s_mov_b32 s9, 0"
    f"| s_waitcnt 0| v_xor_b32 v3, s9, v1| {READ}",
    "a spill that may be overwritten": "scratch_store_dword off, v1, off| scratch_store_dword off, v2, s6"
    f"| scratch_load_dword v3, off, off| {WAIT}| {READ}",
    "SCC of an unknown instruction": "s_cmp_eq_u32 0, 1| s_quadmask_b32 s9, s6| s_cselect_b32 s9, 256, 0"
    f"| v_xor_b32 v3, s9, v1| {READ}",
}


@pytest.mark.parametrize("name", UNDECIDED)
def test_what_is_not_followed_is_undecided(name):
    assert verdict(f"{WAIT}| {UNDECIDED[name]}") == "undecided"


def test_what_nothing_needs_or_reaches_is_harmless():
    assert verdict(f"v_sad_u8 v3, v1, 0, 0| s_branch 1f| .long 0| 1: {WAIT}") == "proved"


def test_code_that_runs_off_its_end_is_undecided():
    assert rules(check(kernel(WAIT).replace("s_endpgm", ""))) == ["undecided"]


def test_a_function_is_checked_only_through_its_callers():
    function = ".type f, @function\nf:\n  global_load_lds_dword v1, s[4:5]\n  s_setpc_b64 s[30:31]"
    call = "s_getpc_b64 s[10:11]| s_add_u32 s10, s10, f@rel32@lo+4| s_addc_u32 s11, s11, f@rel32@hi+12"
    call += "| s_swappc_b64 s[30:31], s[10:11]"
    for body, verdicts in (
        (WAIT, {"k": "proved", "f": "undecided"}),
        (f"{WAIT}| {call}", {"k": "proved"}),
        (f"{WAIT}| {call}| ds_read_b32 v9, v1", {"k": "faulty"}),
    ):
        assert {each.name: each.verdict for each in check(kernel(body, after=function)).kernels} == verdicts


def test_stores_leave_vmcnt_on_gfx10():
    body = "global_store_dword v1, v1, s[4:5]| s_waitcnt vmcnt(1)| ds_read_b32 v9, v1"
    text = kernel(body).replace("global_load_lds_dword v1, s[4:5]", "global_load_dword v1, s[4:5] lds")
    assert (rules(check(text, "gfx90a")), rules(check(text, "gfx1030"))) == ([], ["read-before-wait"])


def test_both_halves_of_a_pair_read_before_either_writes():
    def result(halves):
        body = "v_lshlrev_b32 v1, 2, v0\nv_xor_b32 v2, 128, v1\nglobal_load_async_to_lds_b32 v1, v1, s[4:5]\n"
        body += f"s_wait_asynccnt 0\n{halves}\nds_load_b32 v9, v2\ns_endpgm"
        return rules(check_text(f"k:\n{body}", name="k.s", workgroup_size=64))

    assert result("v_dual_mov_b32 v1, v2 :: v_dual_mov_b32 v2, v1") == []
    assert result("v_mov_b32 v1, v2\nv_mov_b32 v2, v1") == ["missing-barrier"]


def test_a_witness_and_an_assumption_name_an_argument():
    body = "s_cmp_lt_i32 s6, 8| s_cbranch_scc1 1f| s_waitcnt 0| 1: ds_read_b32 v9, v1"
    arguments = "{.offset: 0, .size: 8, .value_kind: global_buffer}, {.name: K, .offset: 8, .size: 4}"
    (finding,) = (each for each in check(kernel(body, arguments=arguments)).findings if each.witness)
    assert [name for name, value in finding.witness.values if value < 8] == ["K"]
    assert rules(check(kernel(body, arguments=arguments), assume=["K >= 8"])) == []


def test_preloaded_arguments_and_ids_follow_the_pointer():
    body = "s_cmp_eq_u32 s2, s6| s_cbranch_scc0 1f| s_waitcnt 0| 1: ds_read_b32 v9, v1"
    preload = ".amdhsa_user_sgpr_kernarg_preload_length 1\n.amdhsa_user_sgpr_kernarg_preload_offset 2"
    assert (verdict(body, fields=preload), verdict(body)) == ("proved", "faulty")


def test_a_bound_gives_no_shape():
    text = kernel(WAIT, ".amdhsa_system_vgpr_workitem_id 1")
    assert rules(check(text, size=None)) == []
    text = text.replace("k:", "k:\n  v_bfe_u32 v7, v0, 10, 10", 1)
    assert (rules(check(text, size=None)), rules(check(text))) == (["undecided"], [])


def test_a_finding_has_its_source_line_and_the_use_of_its_macro():
    macro = '.file 1 "k.hip"\n.macro READ\n  .loc 1 7 3\n  ds_read_b32 v9, v1\n.endm\n'
    text = macro + kernel("READ")
    (finding,) = (each for each in check(text).findings if each.witness)
    assert (finding.location.line, finding.location.origins) == (4, (("k.hip", 7, 3),))
    assert text.split("\n").index("  READ") + 1 in {each.location.line for each in finding.related}


def test_a_malformed_operand_is_a_syntax_error_at_its_place():
    text = kernel("ds_read_b32 v9, v[2000]")
    (finding,) = check(text).findings
    assert (finding.rule, finding.location.line) == ("syntax-error", 10)


@pytest.mark.parametrize("marker", [";", "//"])
def test_a_comment_suppresses(marker):
    assert rules(check(kernel(f"ds_read_b32 v9, v1 {marker} asynclint: ignore[read-before-wait]"))) == []


def test_a_listing_branches_by_address():
    lines = [*START.strip().split("\n"), "s_branch {words}", "s_waitcnt vmcnt(0)", "ds_read_b32 v9, v1"]
    lines += ["s_waitcnt 0", "s_endpgm"]
    code = "".join(f"\t{line.strip()} // {0x1000 + 4 * n:012X}: 00000000\n" for n, line in enumerate(lines))
    listing = f"k.co:\tfile format elf64-amdgpu\n\n0000000000001000 <k>:\n{code}"
    assert [rules(check(listing.format(words=n))) for n in (0, 1)] == [[], ["read-before-wait"]]


@pytest.mark.parametrize("all_kernels", [False, True])
def test_assembly_for_another_target_has_nothing_to_check(all_kernels):
    text = ".text\n.globl f\nf:\n  lds (%rax), %ebx\n  .long 7\n  ret\n"
    result = check_text(text, name="host.s", all_kernels=all_kernels)
    assert (result.findings, result.kernels) == ((), ())


def test_a_folder_may_hold_assembly_for_the_host(tmp_path):
    (tmp_path / "host.S").write_text('#include "asm.h"\n.text\nf:\n  movq %rdi, %rax\n  ret\n')
    assert [result.findings for result in check_paths(tmp_path)] == [()]


def test_a_long_preamble_still_tells_the_language():
    text = "".join(f".set name{n}, {n}\n" for n in range(5000)) + kernel("ds_read_b32 v9, v1")
    assert rules(check_text(text, chipsets=["gfx942"], workgroup_size=128)) == ["read-before-wait"]


def test_a_code_object_is_refused_with_the_command_that_prints_it(tmp_path):
    (tmp_path / "k.co").write_bytes(b"\x7fELF\2\1\1" + bytes(64))
    with pytest.raises(UsageError, match="llvm-objdump -d"):
        check_paths(tmp_path / "k.co")


def test_a_change_to_an_included_file_is_not_hidden_by_the_cache(project):
    project.write("k.s", kernel('.include "wait.inc"| ds_read_b32 v9, v1'))
    for count, found in ((0, []), (1, ["read-before-wait"])):
        project.write("wait.inc", f"s_waitcnt vmcnt({count})\n")
        done = project.run(
            "check", "k.s", "--chipset", "gfx942", "--workgroup-size", "128", "--format", "json"
        )
        (file,) = json.loads(done.stdout)["files"]
        assert [each["rule"] for each in file["findings"] if each["level"] != "note"] == found


def test_a_finding_in_an_included_file_is_shown_at_the_inclusion(tmp_path):
    (tmp_path / "k.s").write_text(kernel('.include "read.inc"'))
    (tmp_path / "read.inc").write_text("\nds_read_b32 v9, v1\n")
    (result,) = check_paths(tmp_path / "k.s", chipsets=["gfx942"], workgroup_size=128)
    (finding,) = result.findings
    assert (finding.location.line, finding.location.origins) == (10, (("read.inc", 2, 1),))


def test_a_link_out_of_the_folder_is_not_included(tmp_path):
    (tmp_path / "outside.inc").write_text(f"{WAIT}\n")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/k.s").write_text(kernel('.include "wait.inc"'))
    (tmp_path / "in/wait.inc").symlink_to(tmp_path / "outside.inc")
    (finding,) = check_paths(tmp_path / "in/k.s")[0].findings
    assert (finding.rule, "out of this file's folder" in finding.message) == ("syntax-error", True)
