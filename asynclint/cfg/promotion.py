"""Turns stack slots into SSA values, as LLVM's mem2reg does, so that a ring index may live in one."""

from collections.abc import Container
from itertools import pairwise
from typing import NamedTuple

from asynclint.ir.builder import Builder
from asynclint.ir.instruction import Instruction, Phi
from asynclint.ir.ssa import SsaBuilder
from asynclint.ir.types import GENERIC, GLOBAL, Type, pointer_in
from asynclint.ir.values import View
from asynclint.semantics.context import Context
from asynclint.semantics.site import Site, evaluate
from asynclint.semantics.stack import ALLOCAS, LOADS, STORES, alloca_of, is_view
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import Term, sub

_HINTS = ("lifetime", "dbg")
_MAX_MEMBERS = 32  # that are inserted into a struct after the one that is looked for
_MAX_ROUNDS = 8


class Slot(NamedTuple):
    alloca: Instruction
    offset: int
    type: Type


def _has_constant_indices(instruction: Instruction, pointer: int) -> bool:
    return all(each.opcode == "constant" for each in instruction.operands[pointer + 1 :])


def _slot(site: Site, alloca: Instruction) -> Slot | None:
    """The bytes that a load or a store takes, if they are fixed."""
    pointer = int(site.opcode in STORES)
    if not _has_constant_indices(site.instruction, pointer) or not site.operand_types:
        return None
    start, place = evaluate(site.context, alloca), site.value(pointer)
    if isinstance(place, View) and isinstance(start, View):
        offset = sub(place.address(site.rest(pointer + 1)), start.base)
    elif isinstance(place, Term) and isinstance(start, Term):
        offset = sub(place, start)
    else:
        return None
    type_: Type = site.immediates.get("data") or (site.first_type if pointer else site.type)
    if type_.kind == "pointer" and type_.space == GLOBAL:  # clang loads such a slot as generic
        type_ = pointer_in(GENERIC)
    return Slot(alloca, offset, type_) if isinstance(offset, int) and type_.size else None


def _member(extract: Instruction) -> Instruction | None:
    """What an `extractvalue` takes, if an `insertvalue` plainly put it there."""
    path, whole = list(extract.immediates["position"]), extract.operand(0)
    for _ in range(_MAX_MEMBERS):
        if whole.opcode != "insertvalue":
            break
        written = list(whole.immediates["position"])
        if written == path:
            return whole.operand(1)
        if all(a == b for a, b in zip(written, path, strict=False)):
            break
        whole = whole.operand(0)
    return None


def _forward_pointers(builder: Builder) -> None:
    """Takes stack pointers out of the structs that only carry them, such as a memref's descriptor."""
    for extract in (each for each in builder.added if each.opcode == "extractvalue"):
        if (member := _member(extract)) and alloca_of(member):
            extract.become_copy_of(member)


def _leaked(builder: Builder, promoted: Container[Instruction]) -> set[Instruction]:
    """The allocations whose address goes anywhere but into views and accesses."""
    edges = (edge for block in builder.cfg for edge in block.edges)
    values = [value for edge in edges for phi, value in edge.arguments if not is_view(phi)]
    for user in builder.added:
        if user in promoted or user.opcode.startswith(_HINTS) or user.opcode == "insertvalue":
            continue
        address = 0 if user.opcode in LOADS or is_view(user) else 1 if user.opcode in STORES else None
        for position, operand in enumerate(user.known_operands()):
            is_followed = position == address and (is_view(user) or alloca_of(operand))
            if not is_followed and (user.opcode != "extractvalue" or _gives_pointer(user)):
                values.append(operand)

    def parts(value: Instruction) -> list[Instruction]:
        return value.operands[: 1 if is_view(value) else 2] if _carries(value) else []

    return {value for value in reached(values, parts) if value.opcode in ALLOCAS and alloca_of(value)}


def _carries(value: Instruction) -> bool:
    return value.opcode == "insertvalue" or is_view(value)


def _gives_pointer(extract: Instruction) -> bool:
    return extract.details.type.flattened[1].kind not in ("integer", "float")


def _slots(context: Context, builder: Builder, left_out: set[Instruction]) -> dict[Instruction, Slot]:
    """The slot of each load and store, in the allocations that have only fixed slots that do not overlap."""
    escaped = set(left_out)
    accesses: list[tuple[Instruction, Instruction]] = []
    for user in builder.added:
        if user.opcode in LOADS or user.opcode in STORES:
            if alloca := alloca_of(user.operand(int(user.opcode in STORES))):
                accesses.append((user, alloca))
        elif is_view(user) and (alloca := alloca_of(user)) and not _has_constant_indices(user, 0):
            escaped.add(alloca)
    found = {user: _slot(Site(context, user), alloca) for user, alloca in accesses if alloca not in escaped}
    escaped |= {alloca for user, alloca in accesses if found.get(user) is None}
    slots = sorted(set(filter(None, found.values())), key=lambda slot: (id(slot.alloca), slot.offset))
    for first, second in pairwise(slots):
        if first.alloca is second.alloca and first.offset + first.type.size > second.offset:
            escaped.add(first.alloca)
    return {user: slot for user, slot in found.items() if slot and slot.alloca not in escaped}


def _promote(builder: Builder, slots: dict[Instruction, Slot]) -> None:
    ssa = SsaBuilder[Slot](
        builder.cfg, lambda slot, _: Phi(slot.alloca.op, slot.alloca.op.results, slot.type)
    )
    for block in builder.cfg:
        for instruction in filter(slots.__contains__, block.instructions):
            if instruction.opcode in STORES:
                ssa.write(block, slots[instruction], instruction.operand(0))
            else:
                instruction.become_copy_of(ssa.read(block, slots[instruction]))
    ssa.finish()


def promote_slots(context: Context, builder: Builder) -> None:
    """Makes each load of a slot a copy of what was stored.

    A slot may hold the address of another, as `this` does in unoptimized C++, so it goes in rounds.
    """
    if not any(each.opcode in ALLOCAS for each in builder.added):
        return
    _forward_pointers(builder)
    promoted: dict[Instruction, Slot] = {}
    leaked = _leaked(builder, promoted)
    for _ in range(_MAX_ROUNDS):
        slots = _slots(context, builder, leaked | {slot.alloca for slot in promoted.values()})
        _promote(builder, slots)
        promoted |= slots
        if not slots or not leaked:
            break
        leaked = _leaked(builder, promoted)
    context.leaks_stack = bool(leaked)
