"""Recognizes pointers into a thread's own stack, whatever address space their types name."""

from asynclint.ir.types import LDS
from asynclint.semantics.site import Site

ALLOCAS = ("memref.alloca", "llvm.alloca")
# Ops that give a pointer into the object of their first operand.
VIEWS = frozenset(
    f"memref.{name}"
    for name in (
        "cast",
        "memory_space_cast",
        "assume_alignment",
        "view",
        "subview",
        "reinterpret_cast",
        "expand_shape",
        "collapse_shape",
        "transpose",
    )
) | {"vector.type_cast", "llvm.getelementptr", "llvm.addrspacecast", "llvm.bitcast"}
_MAX_VIEWS = 100  # of one another; a longer chain may be a cycle


def alloca_of(pointer: Site) -> Site | None:
    """The stack allocation that a memref or pointer is plainly derived from."""
    for _ in range(_MAX_VIEWS):
        if pointer.name not in VIEWS:
            return pointer if pointer.name in ALLOCAS and pointer.form.result.space != LDS else None
        pointer = pointer.operand(0)
    return None
