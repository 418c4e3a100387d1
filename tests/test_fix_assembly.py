"""Fixes and tuning in assembly."""

import subprocess

import pytest

from asynclint.api import check_text
from asynclint.project.fixing import fix_text
from tests.test_fix_llvm import recent_tool
from tests.test_fix_races import delta, loud

TUNING = ("overstrict-wait", "redundant-barrier")
HEAD = '\t.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\n\t.text\n'
# Each of two waves has its half of each slot in s4, and reads the other's half at v2.
KERNEL = """\t.globl NAME
\t.p2align 8
\t.type NAME,@function
NAME:
\ts_load_dwordx2 s[2:3], s[0:1], 0
\tv_lshlrev_b32 v1, 2, v0
\tv_xor_b32 v2, 256, v1
\ts_nop 0
\tv_readfirstlane_b32 s4, v1
\ts_waitcnt lgkmcnt(0)
BODY
\ts_endpgm
\t.section .rodata
\t.p2align 6
\t.amdhsa_kernel NAME
\t.amdhsa_group_segment_fixed_size 2048
\t.amdhsa_user_sgpr_kernarg_segment_ptr 1
\t.amdhsa_next_free_vgpr 8
\t.amdhsa_next_free_sgpr 8
\t.amdhsa_accum_offset 8
\t.end_amdhsa_kernel
\t.text
"""
BARRIER = "s_barrier"


def fill(slot):
    return f"s_add_u32 m0, s4, {512 * slot}\n\ts_nop 0\n\tglobal_load_lds_dword v1, s[2:3]"


def read(slot):
    return f"ds_read_b32 v3, v2 offset:{512 * slot}\n\ts_waitcnt lgkmcnt(0)"


def wait(count):
    return f"s_waitcnt vmcnt({count})"


def kernel(*lines, name="k"):
    return KERNEL.replace("NAME", name).replace("BODY", "\n".join(f"\t{line}" for line in lines))


def two_slots(first, *middle, head="", name="k"):
    return HEAD + head + kernel(fill(0), fill(1), first, *middle, read(0), wait(0), name=name)


def fixed(text, **options):
    result = fix_text(text, workgroup_size=128, **options)
    assert result.result.kernels[0].verdict == "proved" and not loud(result.result)
    if (assembler := recent_tool("llvm-mc")) and not options.get("name"):
        command = [assembler, "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj"]
        subprocess.run(command, input=result.text.encode(), stdout=subprocess.PIPE, check=True)
    return result.text


def assert_not_fixed(text, **options):
    result = fix_text(text, workgroup_size=128, **options)
    assert result.text == text
    assert "error" in {each.level for each in result.result.findings}
    assert "internal-error" not in loud(result.result)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("s_waitcnt vmcnt(2) ; vmcnt(2)", "s_waitcnt vmcnt(1) ; vmcnt(2)"),
        ("s_waitcnt lgkmcnt(2) & vmcnt(2)", "s_waitcnt lgkmcnt(2) & vmcnt(1)"),
        ("s_waitcnt 0xf72", "s_waitcnt 0xf71"),
        ("s_waitcnt vmcnt(LOADS)", "s_waitcnt vmcnt(LOADS-1)"),
        ("s_waitcnt vmcnt(1 << 1)", "s_waitcnt vmcnt((1 << 1)-1)"),
        ("here: s_waitcnt vmcnt(/* two */ 2)", "here: s_waitcnt vmcnt(/* two */ 1)"),
    ],
)
def test_a_count_is_lowered_where_it_is_written(old, new):
    text = two_slots(old, BARRIER, head=".set LOADS, 2\n")
    assert fixed(text) == text.replace(old, new)


def test_what_is_missing_is_added():
    text = two_slots("s_nop 1")
    assert fixed(text) == two_slots("s_nop 1", wait(1), BARRIER)


def test_a_read_is_completed_ahead_of_its_barrier():
    lines = [fill(0), wait(0), BARRIER, "ds_read_b32 v3, v2", BARRIER, fill(0), wait(0)]
    text = HEAD + kernel(*lines)
    assert loud(check_text(text, workgroup_size=128)) == ["pending-at-barrier"]
    assert fixed(text) == HEAD + kernel(*lines[:4], "s_waitcnt lgkmcnt(0)", *lines[4:])


def test_a_wait_goes_between_a_label_and_its_instruction():
    assert f"here: {wait(1)}\n\ts_barrier\n" in fixed(two_slots("here: s_barrier"))


def test_line_ends_stay():
    text = two_slots(BARRIER)
    assert fixed(text.replace("\n", "\r\n")) == fixed(text).replace("\n", "\r\n")


SYNC = ".macro SYNC n\n\ts_waitcnt vmcnt(\\n)\n\ts_barrier\n.endm\n"


def test_a_wait_in_a_macro_is_edited_there():
    text = two_slots("SYNC 2", head=SYNC)
    assert fixed(text) == text.replace("vmcnt(\\n)", "vmcnt((\\n)-1)")


def test_a_parameter_with_several_values_is_left_alone():
    text = two_slots("SYNC 0", fill(0), "SYNC 1", head=SYNC).replace(fill(0), fill(2), 1)
    new = fixed(text)
    assert "vmcnt(\\n)" in new and new != text


def test_a_macro_that_another_kernel_uses_is_left_alone():
    text = two_slots("SYNC 2", head=SYNC) + kernel("SYNC 2", name="other")
    assert fixed(text) == text.replace("\tSYNC 2", f"\t{wait(1)}\n\tSYNC 2", 1)


def test_an_included_file_is_left_alone(tmp_path):
    (tmp_path / "sync.inc").write_text(SYNC)
    text = two_slots("SYNC 2", head='.include "sync.inc"\n')
    assert fixed(text, name=tmp_path / "k.s") == text.replace("\tSYNC 2", f"\t{wait(1)}\n\tSYNC 2")
    assert (tmp_path / "sync.inc").read_text() == SYNC


def test_a_listing_is_not_edited():
    body = kernel(fill(0), wait(1), BARRIER, read(0), wait(0)).partition("k:\n")[2].partition("\t.section")[0]
    lines = (f"{line:60}// {4096 + 8 * n:012X}: BF800000\n" for n, line in enumerate(body.splitlines()))
    head = "\nk.o:\tfile format elf64-amdgpu\n\nDisassembly of section .text:\n\n0000000000001000 <k>:\n"
    assert_not_fixed(head + "".join(lines), chipsets=["gfx942"])


def test_a_wait_is_raised():
    text = two_slots(wait(0), BARRIER)
    assert fixed(text, extend_select=TUNING) == two_slots(wait(1), BARRIER)


def test_a_wait_for_a_register_is_not_raised():
    load = "global_load_dword v4, v1, s[2:3]"
    text = two_slots(load, wait(0), "v_add_u32 v5, v4, v4", BARRIER)
    assert fixed(text, extend_select=TUNING) == text


def test_a_macro_with_several_uses_is_not_tuned():
    text = two_slots("SYNC 0", head=SYNC).replace(f"\t{wait(0)}", "\tSYNC 0")
    assert "vmcnt(\\n)" in fixed(text, extend_select=TUNING)


def test_a_removed_barrier_leaves_a_wait_state():
    text = two_slots(wait(1), BARRIER, BARRIER)
    assert delta(text, fixed(text, extend_select=TUNING)) == ["- s_barrier", "+ s_nop 0"]
