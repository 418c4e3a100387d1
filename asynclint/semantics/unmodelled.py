"""What an instruction may do when no rule says: a call without a body, or an op that is not modelled."""

import re
from collections.abc import Iterator
from functools import partial

from asynclint.ir.effects import Effect, GlobalAccess, Unknown
from asynclint.ir.instruction import Instruction
from asynclint.ir.types import LDS
from asynclint.ir.values import View, leaves
from asynclint.semantics.context import Context
from asynclint.semantics.provenance import may_point_into_lds
from asynclint.semantics.rules import effects_of
from asynclint.semantics.site import Site, evaluate
from asynclint.semantics.transfer_ops import is_transfer
from asynclint.symbolic.terms import Term, symbols

_ORDERS = re.compile(r"barrier|wait|fence|sync|mark|arrive|commit")


def _pointers(site: Site) -> list[Term]:
    """The addresses that an instruction is given, as far as the types of its operands are stated."""
    values = [evaluate(site.context, operand) for operand in site.instruction.known_operands()]
    pairs = zip(values[::-1], site.operand_types[::-1], strict=False)
    return [value.base for value in values if isinstance(value, View)] + [
        leaf for value, type_ in pairs if type_.element.kind == "pointer" for leaf in leaves(value)
    ]


def _takes_lds(site: Site) -> bool:
    """Whether an instruction is given an LDS memref, pointer or address."""
    context, details = site.context, site.instruction.details
    if any(type_.holds_lds() for type_ in (*details.operand_types, *details.result_types)):
        return True
    for operand in site.instruction.known_operands():
        value = evaluate(context, operand)
        if (isinstance(value, View) and value.type.space == LDS) or operand.holds_lds:
            return True
        if any(symbol.role == "allocation" for leaf in leaves(value) for symbol in symbols(leaf)):
            return True
    return context.casts_lds and any(may_point_into_lds(context, each) for each in _pointers(site))


def takes_memory(instruction: Instruction) -> bool:
    types = instruction.details.operand_types
    return any(each.element.kind == "pointer" or each.kind == "memref" for each in types)


def _global_writes(site: Site) -> Iterator[Effect]:
    """It may write whatever global memory it is given."""
    for pointer in _pointers(site) if takes_memory(site.instruction) else ():
        yield GlobalAccess(site.op, True, 0, partial(lambda address: address, pointer))


def _names_code(context: Context, instruction: Instruction) -> bool:
    """Whether its immediate `symbol` is a function of this module."""
    name = instruction.immediates.get("symbol")
    found = context.globals.find_global(name, instruction.op) if name else None
    return found is not None and found.has_code


@effects_of("call")
def _call(site: Site) -> Iterator[Effect]:
    """A call that could not be inlined. Without a `symbol`, it is through a value."""
    symbol = site.immediates.get("symbol")
    name, advice = (
        f"`@{symbol}`" if symbol else "the callee",
        "put the callee's body in this module, or inline it",
    )
    addresses = (each for each in site.instruction.known_operands() if each.opcode == "addressof")
    if _takes_lds(site):
        yield Unknown(site.op, f"{name} is given LDS, and its body is not here", advice)
    elif not symbol or any(_names_code(site.context, each) for each in addresses):
        reason = "the function that is called here is not known, and it may read or write LDS"
        yield Unknown(site.op, reason, "call it by its name, or inline it")
    else:
        yield from _global_writes(site)
        if not site.op.results:
            yield Unknown(
                site.op, f"the body of {name} is not here, and it may wait or synchronize", advice, True
            )


def unmodelled_effects(site: Site) -> Iterator[Effect]:
    name = site.instruction.name
    if is_transfer(site.opcode) or _takes_lds(site) or _names_code(site.context, site.instruction):
        advice = "check the IR after the pass that lowers it"
        yield Unknown(site.op, f"`{name}` is not modelled, and it may read or write LDS", advice)
    elif _ORDERS.search(site.opcode) and not site.op.results:
        reason = f"`{name}` is not modelled, and it may wait or synchronize"
        yield Unknown(site.op, reason, "lower it first", only_orders=True)
    else:
        yield from _global_writes(site)
