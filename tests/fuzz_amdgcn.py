"""What `python -m tests.fuzz --amdgcn` needs: ways to damage assembly, and to see that a part was skipped."""

import re

from tests import fuzz_mutations as common

_COMMENT = re.compile(r"/\*.*?\*/|(?:;|//(?! ?[0-9A-F]{8}))[^\n]*", re.DOTALL)
_MNEMONIC = re.compile(r"\b(?:[sv]|ds|buffer|global|flat|scratch|tensor)_\w+")
_OPERAND = re.compile(r"\b(?:[sva]\d+|vcc\w*|exec\w*|m0|off|0x\w+|\d+)\b|\b[sva]\[[^]\n]*\]")
_LABEL = re.compile(r"\.LBB\w+|label_\w+|\b\d[bf]\b")
_LINE_END = re.compile(r"\n")
_TRANSFER = re.compile(r"^[ \t]*(?:global_load_lds_dword|tensor_load_to_lds) ", re.MULTILINE)
_HIDES_CODE = re.compile(
    r"\.(?:macro|rept|irpc?|if\w*|else|end|amdgpu_metadata)\b|s_endpgm|s_branch|s_trap|/\*", re.IGNORECASE
)

_OPERANDS = (
    *(
        "exec",
        "exec_hi",
        "vcc",
        "vcc_lo",
        "m0",
        "null",
        "off",
        "src_scc",
        "src_shared_base",
        "src_execz",
        "ttmp8",
    ),
    *("v[0:31]", "v1023", "s[0:15]", "a0", "v0.h", "[v0, v2]", "-v1", "|v1|", "sext(v1)", "lds_direct", "$0"),
    *(
        "-1",
        "0x7fffffff",
        "0xffffffffffffffff",
        "1.0",
        "1e300",
        "missing",
        "k",
        "hwreg()",
        "hwreg(1, 99, -4)",
        "",
    ),
)
_LINES = (
    *("s_set_vgpr_msb 0xff", "s_setvskip s0, s1", "s_set_gpr_idx_on s0, 15", "s_mov_b64 exec, 0", "s_trap 2"),
    *(
        "s_swappc_b64 s[30:31], s[0:1]",
        "s_setpc_b64 s[30:31]",
        "s_getpc_b64 s[0:1]",
        "s_call_b64 s[30:31], 1b",
    ),
    *("1:", "s_cbranch_execnz 1b", "s_cbranch_vccz 1f", "s_endpgm", ".long 0", ".rept 3", ".endr", ".if 0"),
    *("s_barrier_signal m0", "s_barrier_init m0", "s_barrier_signal_isfirst -1", "s_waitcnt vmcnt(-1)"),
    *("v_writelane_b32 v1, s0, m0", "flat_store_dword v[0:1], v0", "scratch_store_dword off, v1, off"),
    *("ds_atomic_async_barrier_arrive_b64 v1", "ds_bpermute_b32 v1, v1, v1", "v_cmpx_eq_u32 v0, v1"),
)


def without_comments(text):
    return re.sub(r"\n\s*(?:\.(?:loc|cfi_\w+)\b[^\n]*\s*)*\n", "\n", _COMMENT.sub("", text))


def mnemonic(rng, text):
    return common.replace(rng, text, _MNEMONIC, lambda _, others: rng.choice(others))


def operand(rng, text):
    return common.replace(rng, text, _OPERAND, lambda _, others: rng.choice(rng.choice((_OPERANDS, others))))


def label(rng, text):
    return common.replace(rng, text, _LABEL, lambda _, others: rng.choice(others))


def insertion(rng, text):
    return common.replace(rng, text, _LINE_END, lambda *_: f"\n{rng.choice(_LINES)}\n")


def mutate(rng, text, donor):
    ways = (common.token, common.line, common.number, common.bracket, mnemonic, label)
    for _ in range(rng.choice((1, 1, 1, 2, 2, 4))):
        way = rng.choice((*ways, operand, operand, operand, insertion, insertion, common.graft))
        text = way(rng, text, donor) if way is common.graft else way(rng, text)
    return text


def skipped_part(text, result):
    """What a check that passed has not looked at, if anything."""
    transfer = _TRANSFER.search(text)
    if transfer and not _HIDES_CODE.search(text, 0, transfer.start()) and "//" not in text:
        return None if any(kernel.transfers for kernel in result.kernels) else "no transfer is counted"
    return None
