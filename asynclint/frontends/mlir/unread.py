"""Finds the transfer ops of higher dialects, which are not read until a pass has lowered them.

Such a transfer must not pass as "nothing to check". Each stage says what to give instead.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from asynclint.frontends.mlir.syntax.chunks import may_hold_transfers
from asynclint.frontends.mlir.syntax.tree import Statement, Tree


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


def is_unread(op_name: str) -> bool:
    return any(re.match(stage.ops, op_name) for stage in _STAGES)


def unread_transfers(module: Tree) -> Iterator[tuple[Statement, Stage]]:
    for stage in _STAGES:
        ops = module.named(re.compile(stage.ops).match)
        # Any op may name its type by an alias.
        if ops and not any(re.search(stage.types, alias) for alias in module.aliases.values()):
            ops = [op for op in ops if re.search(stage.types, op.text)]
        yield from ((op, stage) for op in ops)
