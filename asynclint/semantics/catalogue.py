"""Loads every rule, and gives the effects of any instruction."""

from asynclint.ir.effects import Effect
from asynclint.ir.instruction import Instruction

# Importing a module enters its rules.
from asynclint.semantics import (  # noqa: F401
    accesses,
    aggregates,
    barriers,
    descriptors,
    flow,
    idioms,
    integer,
    pointers,
    pure,
    threads,
    waits,
)
from asynclint.semantics.context import Context
from asynclint.semantics.rules import EFFECTS
from asynclint.semantics.site import Site, placed
from asynclint.semantics.transfer_ops import TRANSFER_OPS
from asynclint.semantics.transfers import transfer_effects
from asynclint.semantics.unmodelled import unmodelled_effects
from asynclint.source.errors import InputError


def effects(context: Context, instruction: Instruction) -> list[Effect]:
    opcode = instruction.opcode
    rule = transfer_effects if opcode in TRANSFER_OPS else EFFECTS.get(opcode, unmodelled_effects)
    try:
        return list(rule(Site(context, instruction)))
    except InputError as error:
        raise placed(instruction, error) from None
