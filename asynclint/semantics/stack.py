"""Recognizes pointers into a thread's own stack, whatever address space their types name."""

from asynclint.ir.instruction import Instruction
from asynclint.ir.types import LDS
from asynclint.semantics.rules import VIEWS

# A front end may add its own. A store has its value first, then the pointer, then any indices.
ALLOCAS, LOADS, STORES = {"alloca"}, {"load"}, {"store"}
_MAX_VIEWS = 100  # of one another; a longer chain may be a cycle


def alloca_of(pointer: Instruction) -> Instruction | None:
    """The stack allocation that a memref or pointer is plainly derived from."""
    for _ in range(_MAX_VIEWS):
        if pointer.opcode not in VIEWS:
            return pointer if pointer.opcode in ALLOCAS and pointer.details.type.space != LDS else None
        pointer = pointer.operand(0)
    return None
