"""What LLVM may do with an instruction, which decides what a proof can lean on."""

import re
from collections.abc import Iterable
from functools import lru_cache

from asynclint.ir.effects import Access, Effect, GlobalAccess, Transfer
from asynclint.ir.instruction import Instruction
from asynclint.semantics.context import Context
from asynclint.semantics.rules import MOVES
from asynclint.semantics.site import Site

_ASSEMBLY_COMMENT = re.compile(r"/\*.*?\*/|(?:;|//)[^\n]*", re.DOTALL)
_TAKES_PART = re.compile(
    r"extract|shuffle|select|slice|deinterleave|to_elements|\.gather|maskedload|masked\."
)


def is_scheduling_barrier(context: Context, instruction: Instruction) -> bool:
    """Whether it keeps every other instruction on its side."""
    return (
        instruction.opcode == "amdgcn.sched.barrier" and Site(context, instruction).argument("mask", 0) == 0
    )


def only_moves(instruction: Instruction) -> bool:
    """Whether it passes a loaded value on without waiting for it."""
    if instruction.opcode == "asm":
        return not _ASSEMBLY_COMMENT.sub("", instruction.immediates["text"]).strip()
    return instruction.opcode in MOVES


@lru_cache(maxsize=4096)
def takes_part(opcode: str) -> bool:
    """Whether its result need not depend on all of an operand."""
    return _TAKES_PART.search(opcode) is not None


def has_side_effects(instruction: Instruction, effects: Iterable[Effect], surely: bool = False) -> bool:
    """Whether LLVM must keep it. With `surely`, each lane that runs it also needs its operands."""
    if instruction.opcode == "asm":
        return bool(instruction.immediates["sideeffect"])
    for effect in effects:
        if isinstance(effect, Transfer):
            return True
        if isinstance(effect, Access) and effect.writes:
            return not surely or all(piece.mask == 1 for piece in effect.pieces)
        if isinstance(effect, GlobalAccess) and effect.writes and effect.instructions:
            return not (surely and effect.enabled)
    return False


def is_ordered(instruction: Instruction) -> bool:
    """Whether a load or a store is volatile or atomic."""
    return bool(instruction.immediates.get("volatile") or instruction.immediates.get("atomic"))
