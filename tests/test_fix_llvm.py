"""Fixes and tuning in LLVM IR."""

import re
import shutil
import subprocess
from functools import cache

import pytest

from asynclint.project.fixing import fix_text
from tests.test_fix_races import delta, loud

TUNING = ("overstrict-wait", "redundant-barrier")
HEAD = """target triple = "amdgcn-amd-amdhsa"
@tile = internal addrspace(3) global [512 x i32] undef
"""
KERNEL = """
define amdgpu_kernel void @NAME(ptr addrspace(1) %0) #0 {
  %2 = call i32 @llvm.amdgcn.workitem.id.x()
  %3 = and i32 %2, 64
  %4 = xor i32 %2, 64
  %slot0 = getelementptr i32, ptr addrspace(3) @tile, i32 %3
  %slot1 = getelementptr i32, ptr addrspace(3) %slot0, i32 128
  %peer = getelementptr i32, ptr addrspace(3) @tile, i32 %4
  BODY
  %5 = load i32, ptr addrspace(3) %peer
  call void asm sideeffect "s_waitcnt vmcnt(0)", ""()
  ret void
}
"""
DECLARATIONS = """
declare i32 @llvm.amdgcn.workitem.id.x()
declare void @llvm.amdgcn.global.load.lds(ptr addrspace(1), ptr addrspace(3), i32, i32, i32)
"""
TAIL = """
attributes #0 = { "amdgpu-flat-work-group-size"="128,128" "target-cpu"="gfx942" }
!0 = !{!"amdgpu-synchronize-as", !"local"}
"""
FILLS = [
    f"call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %0,"
    f" ptr addrspace(3) %slot{n}, i32 4, i32 0, i32 0)"
    for n in (0, 1)
]
BARRIER = "call void @llvm.amdgcn.s.barrier()"
WAIT = "call void @llvm.amdgcn.s.waitcnt(i32 {})"


@cache
def recent_tool(name):
    """An LLVM tool on the path, if it is new enough to read these kernels."""
    if (path := shutil.which(name)) is None:
        return None
    about = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
    return path if int(re.search(r"version (\d+)", about)[1]) >= 20 else None


def module(*lines, names=("k",)):
    body = KERNEL.replace("BODY", "\n  ".join((*FILLS, *lines)))
    return HEAD + "".join(body.replace("NAME", name) for name in names) + DECLARATIONS + TAIL


def fixed(text, **options):
    result = fix_text(text, **options)
    assert {each.verdict for each in result.result.kernels} == {"proved"} and not loud(result.result)
    if parser := recent_tool("llvm-as"):
        subprocess.run([parser, "--disable-output"], input=result.text.encode(), check=True)
    return result.text


@pytest.mark.parametrize(
    ("spelling", "old", "new"),
    [
        (WAIT, 3954, 3953),
        ("tail call void @llvm.amdgcn.s.waitcnt( ; (i32 7)\n i32 noundef {})", 114, 113),
        ('call void asm sideeffect "s_waitcnt lgkmcnt(2) vmcnt({})", ""()', 2, 1),
        ('call void asm sideeffect "s_waitcnt vmcnt({})", "n"(i32 2)', "$0", 1),
    ],
)
def test_a_count_is_lowered_where_it_is_written(spelling, old, new):
    assert fixed(module(spelling.format(old), BARRIER)) == module(spelling.format(new), BARRIER)


def test_a_new_intrinsic_is_declared_once():
    wait = 'call void asm sideeffect "s_waitcnt vmcnt(1)", ""()'
    text = module(wait, names=("first", "second"))
    new = fixed(text)
    assert new.count(BARRIER) == 2
    assert DECLARATIONS + "declare void @llvm.amdgcn.s.barrier()\n" in new and new.count("declare") == 3


def test_a_module_without_declarations_gets_its_first():
    text = module(WAIT.format(3953)).replace(DECLARATIONS, "")
    assert "declare void @llvm.amdgcn.s.barrier()\ndefine" in fixed(text)


def test_a_wait_is_raised():
    text = module(WAIT.format(3952), BARRIER)
    assert fixed(text, extend_select=TUNING) == module(WAIT.format(3953), BARRIER)


def test_a_barrier_is_removed_with_its_fences():
    fence = 'fence syncscope("workgroup") {}, !mmra !0'
    fenced = [fence.format("release"), BARRIER, fence.format("acquire")]
    text = module(WAIT.format(3952), *fenced, *fenced)
    removed = delta(text, fixed(text, extend_select=["redundant-barrier"]))
    assert sorted(removed) == sorted(f"- {line}" for line in fenced)
