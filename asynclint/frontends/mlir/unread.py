"""Forms of a kernel that are not read: other languages, and MLIR whose transfers are not yet lowered.

A transfer in such a form must not pass as "nothing to check". Each form says what to give instead.
"""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from asynclint.frontends.mlir.syntax.chunks import may_hold_transfers
from asynclint.frontends.mlir.syntax.tree import Statement, Tree

HEAD = 1 << 16  # characters; a text shows its language within these
_EARLIER_STAGE = (
    "check the MLIR that it was made from, such as Triton's `MLIR_ENABLE_DUMP=1` log"
    " or IREE's dump after `iree-convert-to-rocdl`"
)


class Language(NamedTuple):
    name: str
    instead: str
    line: str  # a pattern for the start of a line that MLIR never has
    suffixes: tuple[str, ...] = ()


_LANGUAGES = (
    Language(
        "a Git LFS pointer",
        "run `git lfs pull`, and check the file that it stands for",
        r"version https://git-lfs\.",
    ),
    Language(
        "LLVM IR",
        _EARLIER_STAGE,
        r'[ \t]*(?:; ModuleID|(?:source_filename|target triple) = "|(?:define|declare)[ \t][^\n@]*@)',
        (".ll", ".llir"),
    ),
    Language(
        "assembly",
        _EARLIER_STAGE,
        r"[ \t]*(?:[\w.$]+:[ \t]*)?(?i:\.(?:amdgcn_target|amdhsa_kernel|globl)\b|s_(?:endpgm|waitcnt)\b"
        r"|(?:[sv]|ds|buffer|global|flat|tensor|cluster)_\w+[ \t]+(?:[sv][\d[]|m0\b))",
        (".s", ".asm", ".amdgcn", ".rocmasm"),
    ),
    Language(
        "Python",
        "check the MLIR that its compiler dumps, with `MLIR_ENABLE_DUMP=1` for Triton"
        " or `FLYDSL_DUMP_IR=1` for FlyDSL",
        r"import \w|from [\w.]+ import |def \w+\(|#![^\n]*python",
        (".py",),
    ),
    Language(
        "HIP or C++",
        "give MLIR, such as `mlir-translate --import-llvm` makes of the device's LLVM IR",
        r'#[ \t]*include[ \t]*[<"]|(?:extern "C" )?__(?:global|device)__\s',
        (".hip", ".cu", ".cpp", ".cc", ".h", ".hpp"),
    ),
)
_MLIR_LINE = r'[ \t]*"?(?:module|\w+\.(?:module|func|executable))[\s"]'
# Group n is the n-th language. MLIR has none.
_TELLING_LINE = re.compile(
    "^(?:" + "".join(f"({language.line})|" for language in _LANGUAGES) + f"{_MLIR_LINE})", re.MULTILINE
)


def other_language(text: str, path: str = "") -> Language | None:
    """What `text` is written in, if not in MLIR. The first line that tells decides, or else the suffix."""
    if line := _TELLING_LINE.search(text, 0, HEAD):
        return _LANGUAGES[line.lastindex - 1] if line.lastindex else None
    if may_hold_transfers(text):  # the parser will say what is wrong
        return None
    suffix = os.path.splitext(path)[1].lower()
    return next((language for language in _LANGUAGES if suffix in language.suffixes), None)


class Stage(NamedTuple):
    """Transfer ops that a later pass turns into those that are read."""

    name: str
    instead: str
    hints: tuple[str, ...]  # text with such an op has one of these, unless `may_hold_transfers` sees it
    ops: str  # a pattern for the start of their names
    types: str = ""  # a pattern for the type that makes such an op a transfer, if not all are


_STAGES = (
    Stage(
        "TritonGPU IR",
        "check Triton's pass log, or its last dump: set `MLIR_ENABLE_DUMP=1` and `MLIR_DUMP_PATH`",
        ("_to_local", "local_to_global", "async_tdm_"),
        r"\w+\.(?:async_copy_(?:global_to_local|local_to_global)|buffer_load_to_local|async_tdm_(?!\w*wait))",
    ),
    Stage(
        "IREE's `iree_gpu` dialect",
        "check the dump of `--mlir-print-ir-after=iree-convert-to-rocdl`",
        ("gather_dma", "async_dma", "iree_gpu.global_load_dma"),
        r"iree_gpu\.\w*dma",
    ),
    Stage(
        "FlyDSL's `fly` dialect",
        "check the stage `*_reconcile_unrealized_casts.mlir` of the same dump",
        ("fly_rocdl.",),
        r"fly\.copy",
        r"fly_rocdl\.\w+\.(?:\w+_lds|tdm)",
    ),
    Stage(
        "a target-independent dialect",
        "check the IR after the pass that lowers it to `amdgpu` or `rocdl` ops",
        (".dma_start",),
        r"(?:memref|affine)\.dma_start",
        r"address_space<workgroup>|,\s*3(?:\s*:\s*i\d+)?\s*>",
    ),
    Stage(
        "another dialect",
        "check IR in which the transfers are `amdgpu` or `rocdl` ops",
        ("waveasm.",),
        r"(?!amdgpu\.|rocdl\.)[\w.]*[._](?:to|from|async|load\w*)[._]lds",
    ),
)


def may_name_transfers(text: str) -> bool:
    """False only if MLIR text has no transfer, whether in a form that is read or not."""
    return may_hold_transfers(text) or any(hint in text for stage in _STAGES for hint in stage.hints)


def needs_check(text: str) -> bool:
    return may_name_transfers(text) or other_language(text) is not None


def is_unread(op_name: str) -> bool:
    return any(re.match(stage.ops, op_name) for stage in _STAGES)


def unread_transfers(module: Tree) -> Iterator[tuple[Statement, Stage]]:
    for stage in _STAGES:
        ops = module.named(re.compile(stage.ops).match)
        # Any op may name its type by an alias.
        if ops and not any(re.search(stage.types, alias) for alias in module.aliases.values()):
            ops = [op for op in ops if re.search(stage.types, op.text)]
        yield from ((op, stage) for op in ops)
