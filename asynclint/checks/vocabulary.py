"""How each language writes waits, marks and barriers, so that advice can be typed as it stands."""

import re
from typing import NamedTuple

from asynclint.target.chips import Chip


class Words(NamedTuple):
    """The phrases that advice is made of."""

    mark: str
    by_marks: str  # the other way to wait for a transfer that takes marks; it leads up to the counter's wait
    barrier: str  # one that first waits for ordinary LDS accesses
    lds_wait: str
    vmcnt: str
    asynccnt: str
    tensorcnt: str


def words_of(language: str, chip: Chip | None) -> Words:
    """The words of a front end's language or of a source language. Any other gets plain English."""
    is_packed = chip is None or "packed-waitcnt" in chip.features
    drain = "s_waitcnt lgkmcnt(0)" if is_packed else "s_wait_dscnt 0"
    plain = Words(
        "a mark",
        "a mark and a wait for it, or ",
        "a barrier that fences LDS",
        "a wait on the LDS counter",
        "a wait on vmcnt",
        "a wait on asynccnt",
        "a wait on tensorcnt",
    )
    if language == "mlir":
        return plain._replace(
            mark="`rocdl.asyncmark`",
            by_marks="a mark and `rocdl.wait.asyncmark`, or ",
            barrier="`amdgpu.lds_barrier`",
            lds_wait="`amdgpu.memory_counter_wait ds(0)`",
        )
    if language == "llvm":
        return Words(
            "a call of `llvm.amdgcn.asyncmark`",
            "a mark and `llvm.amdgcn.wait.asyncmark`, or ",
            "`llvm.amdgcn.s.barrier`, with a workgroup `fence` on each side,",
            '`fence syncscope("workgroup") release`',
            "`llvm.amdgcn.s.waitcnt` on vmcnt",
            "`llvm.amdgcn.s.wait.asynccnt`",
            "`llvm.amdgcn.s.wait.tensorcnt`",
        )
    if language == "amdgcn":
        barrier = "`s_barrier`" if is_packed else "`s_barrier_signal -1` and `s_barrier_wait -1`"
        waits = "`s_waitcnt vmcnt(0)`", "`s_wait_asynccnt 0`", "`s_wait_tensorcnt 0`"
        return Words("a mark", "", f"`{drain}`, then {barrier},", f"`{drain}`", *waits)
    if language == "Gluon":
        group = "`commit_group()` and `wait_group(0)`"
        return Words(
            "`commit_group()`", "", "`gl.barrier()`", "`gl.barrier()`", group, group, "`tdm.async_wait(0)`"
        )
    if language == "FlyDSL":
        return Words(
            "`asyncmark()`",
            "`asyncmark()` and `wait_asyncmark(0)`, or ",
            "`fx.barrier()`",
            "`s_waitcnt(lgkmcnt=0)`" if is_packed else "`s_wait_dscnt(0)`",
            "`s_waitcnt(vmcnt=0)`",
            "`s_wait_asynccnt(0)`",
            "`tdm_ops.tensor_wait(0)`",
        )
    if language == "HIP":
        return Words(
            "`__builtin_amdgcn_asyncmark()`",
            "a mark and `__builtin_amdgcn_wait_asyncmark(0)`, or ",
            "`__syncthreads()`",
            f'`asm volatile("{drain}" ::: "memory")`',
            '`asm volatile("s_waitcnt vmcnt(0)" ::: "memory")`',
            "`__builtin_amdgcn_s_wait_asynccnt(0)`",
            "`__builtin_amdgcn_s_wait_tensorcnt(0)`",
        )
    return plain


def translate(advice: str, old: Words, new: Words) -> str:
    """Puts one language's phrases in the place of another's."""
    phrases = {ours: theirs for ours, theirs in zip(old, new, strict=True) if ours and ours != "a mark"}
    pattern = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True)))
    return re.sub(pattern, lambda match: phrases[match[0]], advice)
