"""Recognizes pointers into a thread's own stack, whatever address space their types name."""

from asynclint.ir.instruction import Instruction
from asynclint.ir.types import LDS
from asynclint.semantics.rules import VIEWS

# A front end may add its own. A store has its value first, then the pointer, then any indices.
ALLOCAS, LOADS, STORES = {"alloca"}, {"load"}, {"store"}
_MAX_VIEWS = 100  # of one another; a longer chain may be a cycle


def is_view(instruction: Instruction) -> bool:
    """Whether it gives a pointer into the object of its first operand."""
    opcode = instruction.opcode
    return opcode in VIEWS or opcode == "copy" or (opcode == "phi" and len(instruction.operands) == 1)


def alloca_of(pointer: Instruction) -> Instruction | None:
    """The stack allocation that a memref or pointer is plainly derived from."""
    for _ in range(_MAX_VIEWS):
        if not is_view(pointer):
            return pointer if pointer.opcode in ALLOCAS and pointer.details.type.space != LDS else None
        pointer = pointer.operand(0)
    return None
