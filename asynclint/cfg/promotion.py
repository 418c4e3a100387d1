"""Turns stack slots into SSA values, as LLVM's mem2reg does, so that a ring index may live in one."""

from itertools import pairwise
from typing import NamedTuple

from asynclint.ir.builder import Builder
from asynclint.ir.instruction import Instruction, Phi
from asynclint.ir.ssa import SsaBuilder
from asynclint.ir.types import GENERIC, GLOBAL, Type, pointer_in
from asynclint.ir.values import View
from asynclint.semantics.context import Context
from asynclint.semantics.rules import VIEWS
from asynclint.semantics.site import Site, evaluate
from asynclint.semantics.stack import ALLOCAS, LOADS, STORES, alloca_of
from asynclint.symbolic.terms import Term, sub

_HINTS = ("lifetime", "dbg")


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


def _slots(context: Context, builder: Builder) -> dict[Instruction, Slot]:
    """The slot of each load and store, in the allocations that are used in no other way."""
    escaped = {alloca_of(value) for phi in builder.phis for value in phi.operands}
    accesses: list[tuple[Instruction, Instruction]] = []
    for user in (each for each in builder.added if not each.opcode.startswith(_HINTS)):
        for position, operand in enumerate(user.known_operands()):
            if (alloca := alloca_of(operand)) is None:
                continue
            if (user.opcode in LOADS and position == 0) or (user.opcode in STORES and position == 1):
                accesses.append((user, alloca))
            elif not (user.opcode in VIEWS and position == 0 and _has_constant_indices(user, 0)):
                escaped.add(alloca)
    found = {user: _slot(Site(context, user), alloca) for user, alloca in accesses if alloca not in escaped}
    escaped |= {alloca for user, alloca in accesses if found.get(user) is None}
    slots = sorted(set(filter(None, found.values())), key=lambda slot: (id(slot.alloca), slot.offset))
    for first, second in pairwise(slots):
        if first.alloca is second.alloca and first.offset + first.type.size > second.offset:
            escaped.add(first.alloca)
    return {user: slot for user, slot in found.items() if slot and slot.alloca not in escaped}


def promote_slots(context: Context, builder: Builder) -> None:
    """Makes each load of a slot a copy of what was stored."""
    if not any(each.opcode in ALLOCAS for each in builder.added):
        return
    slots = _slots(context, builder)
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
