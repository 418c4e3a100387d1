"""Loads every dialect, and says what an op does when none of them has it."""

import re
from collections.abc import Iterator
from functools import lru_cache

# Importing a dialect fills the tables.
from asynclint.dialects import (  # noqa: F401
    affine,
    amdgpu,
    arith,
    assembly,
    barriers,
    gpu,
    iree,
    llvm,
    memref,
    rocdl,
    scf,
    tensor,
    vector,
)
from asynclint.dialects.site import EFFECTS, VALUES, Site, evaluate
from asynclint.domain.effects import Effect, Unknown
from asynclint.domain.terms import symbols
from asynclint.domain.values import View, leaves
from asynclint.ir.types import LDS
from asynclint.syntax.source import MlirError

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
    return False


def _unmodelled(site: Site) -> Iterator[Effect]:
    name = site.name
    if is_transfer(name) or takes_lds(site):
        advice = "check the IR after the pass that lowers it"
        yield Unknown(site.op, f"`{name}` is not modelled, and it may read or write LDS", advice)
    elif _ORDERS.search(name) and not site.op.results:
        yield Unknown(
            site.op, f"`{name}` is not modelled, and it may wait or synchronize", "lower it first", True
        )


def effects(site: Site) -> list[Effect]:
    try:
        return list(EFFECTS.get(site.name, _unmodelled)(site))
    except MlirError as error:
        raise site.placed(error) from None
