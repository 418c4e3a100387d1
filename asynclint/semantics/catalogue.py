"""Loads every dialect, and says what an op does when none of them has it."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial

from asynclint.frontends.mlir.dialects import (
    affine,  # noqa: F401
    amdgpu,  # noqa: F401
    iree,  # noqa: F401
    memref,  # noqa: F401
    scf,
    vector,  # noqa: F401
)
from asynclint.frontends.mlir.syntax.attributes import words
from asynclint.ir.effects import Access, Effect, GlobalAccess, Transfer, Unknown
from asynclint.ir.types import LDS
from asynclint.ir.values import View, leaves

# Importing a dialect fills the tables.
from asynclint.semantics import (
    accesses,  # noqa: F401
    assembly,
    barriers,  # noqa: F401
    llvm,  # noqa: F401
    tensor,  # noqa: F401
)
from asynclint.semantics import integer as arith  # noqa: F401
from asynclint.semantics import threads as gpu  # noqa: F401
from asynclint.semantics import transfers as rocdl  # noqa: F401
from asynclint.semantics.provenance import may_point_into_lds
from asynclint.semantics.site import EFFECTS, PASSES_ON, VALUES, Site, evaluate
from asynclint.source.errors import InputError
from asynclint.symbolic.terms import Term, symbols

CALLS = scf.CALLS.split()
CASTS_OUT_OF_LDS = ("llvm.addrspacecast", "memref.memory_space_cast")
_TRANSFER = re.compile(r"(?:amdgpu|rocdl)\.[\w.]*(?:to|from|load|async)[._]lds")
# Ops that touch no memory and order nothing, whatever their operands.
_INERT = re.compile(
    r"(?:arith|math|index|ub|tensor|complex)\..*|(?:amdgpu|rocdl)\.\w*(?:mfma|wmma|smfmac|cvt|sched|permlane|dot).*"
    r"|rocdl\.(?:s\.(?:setprio|sleep|nop|wakeup.*|get.*)|iglp\.opt|wave\.barrier|.*prefetch)"
    r"|llvm\.intr\.(?:lifetime|dbg|invariant|experimental\.noalias).*|memref\.(?:dealloc|prefetch|rank|atomic_yield)"
    r"|vector\.(?:fma|contract|.*reduction|.*_strided_slice|transpose|shuffle|.*interleave|outerproduct)|gpu\.printf"
)
_ORDERS = re.compile(r"barrier|wait|fence|sync|mark|arrive|commit")
# Ops whose result need not depend on all of an operand.
_TAKES_PART = re.compile(
    r"extract|shuffle|select|slice|deinterleave|to_elements|\.gather|maskedload|masked\."
)
_INDIRECT_CALLS = ("func.call_indirect", "call_indirect")


def is_transfer(name: str) -> bool:
    return _TRANSFER.match(name) is not None


@lru_cache(maxsize=4096)
def may_act(name: str) -> bool:
    """False for an op that touches no memory and orders nothing."""
    return name in EFFECTS or not (name in VALUES or _INERT.fullmatch(name))


def takes_lds(site: Site) -> bool:
    """Whether an op is given an LDS memref, pointer or address."""
    if any(type_.holds_lds() for type_ in site.form.inputs + site.form.outputs):
        return True
    for operand in site.visible_operands():
        value = evaluate(operand)
        if (isinstance(value, View) and value.type.space == LDS) or operand.holds_lds:
            return True
        if any(symbol.role == "allocation" for leaf in leaves(value) for symbol in symbols(leaf)):
            return True
    return site.context.casts_lds and any(may_point_into_lds(site.context, each) for each in _pointers(site))


def _pointers(site: Site) -> list[Term]:
    """The addresses that an op is given, where its signature lists each operand's type."""
    values = [evaluate(operand) for operand in site.visible_operands()]
    pairs = zip(values[::-1], site.form.inputs[::-1], strict=False)
    return [value.base for value in values if isinstance(value, View)] + [
        leaf for value, type_ in pairs if type_.element.kind == "pointer" for leaf in leaves(value)
    ]


def unmodelled_memory(site: Site) -> list[Effect]:
    """An op that is not modelled may write whatever global memory it is given."""
    if not any(each.element.kind == "pointer" or each.kind == "memref" for each in site.form.inputs):
        return []
    return [GlobalAccess(site.op, True, 0, partial(_same, pointer)) for pointer in _pointers(site)]


def _same(term: Term) -> Term:
    return term


def indirect_call(site: Site) -> Unknown:
    reason = "the function that is called here is not known, and it may read or write LDS"
    return Unknown(site.op, reason, "call it by its name, or inline it")


def is_scheduling_barrier(site: Site) -> bool:
    """Whether an op keeps every instruction on its side."""
    if site.name not in ("rocdl.sched.barrier", "amdgpu.sched_barrier"):
        return False
    form = site.form
    mask = form.attributes.get("mask") or form.attributes.get("opts") or form.head
    return site.argument("mask", 0) == 0 or "none" in words(mask)


def only_moves(site: Site) -> bool:
    """Whether an op passes a loaded value on without waiting for it."""
    return site.name in PASSES_ON or (site.name == "llvm.inline_asm" and assembly.is_empty(site))


def takes_part(site: Site) -> bool:
    return _TAKES_PART.search(site.name) is not None


def has_side_effects(site: Site, effects: Iterable[Effect], surely: bool = False) -> bool:
    """Whether LLVM must keep an op. With `surely`, each lane that runs it also needs its operands."""
    if site.name == "llvm.inline_asm":
        return assembly.has_side_effects(site)
    for effect in effects:
        if isinstance(effect, Transfer):
            return True
        if isinstance(effect, Access) and effect.writes:
            return not surely or all(piece.mask == 1 for piece in effect.pieces)
        if isinstance(effect, GlobalAccess) and effect.writes and effect.instructions:
            return not (surely and effect.enabled)
    return False


def _unmodelled(site: Site) -> Iterator[Effect]:
    name = site.name
    callee = site.context.symbols.find(site.form.symbol, site.op) if site.form.symbol else None
    if name in _INDIRECT_CALLS:
        yield indirect_call(site)
    elif is_transfer(name) or takes_lds(site) or (callee and callee.has_body and "constant" not in name):
        advice = "check the IR after the pass that lowers it"
        yield Unknown(site.op, f"`{name}` is not modelled, and it may read or write LDS", advice)
    elif _ORDERS.search(name) and not site.op.results:
        yield Unknown(
            site.op, f"`{name}` is not modelled, and it may wait or synchronize", "lower it first", True
        )
    else:
        yield from unmodelled_memory(site)


def effects(site: Site) -> list[Effect]:
    try:
        return list(EFFECTS.get(site.name, _unmodelled)(site))
    except InputError as error:
        raise site.placed(error) from None
