"""Fences, the workgroup barrier, named barriers, the cluster barrier and arrivals at barriers in LDS."""

from collections.abc import Iterator

from asynclint.ir.effects import (
    LDS_BARRIER_BYTES,
    LEAVE,
    Access,
    Arrive,
    BarrierScope,
    BarrierWait,
    Effect,
    Fence,
    InitBarrier,
    Join,
    Piece,
    Signal,
    Unknown,
)
from asynclint.ir.instruction import Instruction
from asynclint.ir.usage import Usage
from asynclint.ir.values import Value
from asynclint.semantics.immediates import immediate, not_constant
from asynclint.semantics.rules import effects_of, value_of
from asynclint.semantics.site import Site
from asynclint.symbolic.arithmetic import is_zero
from asynclint.symbolic.terms import Term, sub

WORKGROUP_BARRIER, CLUSTER_BARRIER = -1, -3
_WITHIN_A_WAVE = ("wavefront", "singlethread")


def _workgroup_fence(site: Site, spaces: frozenset[str]) -> Iterator[Effect]:
    """The waits for a release fence at workgroup scope."""
    context = site.context
    drains_vmcnt = "global" in spaces and context.chip.fence_drains_vmcnt
    if "local" in spaces:
        yield Fence(site.op, True, context.fences_drain_dma, drains_vmcnt)
    elif drains_vmcnt:
        yield Fence(site.op, vm=True)


@effects_of("fence")
def _fence(site: Site) -> Iterator[Effect]:
    """Its immediates are `scope` and `ordering`, as LLVM spells them, and `spaces`: `local`, `global`."""
    scope, spaces = site.immediates["scope"], site.immediates["spaces"]
    releases = site.immediates["ordering"] != "acquire"
    if scope.startswith(_WITHIN_A_WAVE):
        return
    if scope.endswith("one-as"):
        yield Fence(site.op, sync_dma=releases and site.context.fences_drain_dma)
    elif not releases:
        yield Fence(site.op, lds="local" in spaces)
    elif not scope.startswith(("workgroup", "cluster")):
        yield Fence(site.op, lds="local" in spaces, vm="global" in spaces)
    else:
        yield from _workgroup_fence(site, spaces)


def orders_waves(site: Site) -> bool:
    """Whether an atomic load acquires, or an atomic store releases, for other waves."""
    return bool(site.immediates.get("ordering")) and not site.immediates["scope"].startswith(_WITHIN_A_WAVE)


def release_waits(site: Site) -> Iterator[Effect]:
    """What the backend waits for before a store to LDS that releases. LDS ends at the workgroup."""
    if orders_waves(site) and not site.immediates["scope"].endswith("one-as"):
        yield from _workgroup_fence(site, frozenset(("local", "global")))


def global_fence_scope(instruction: Instruction) -> str:
    """The scope of a fence that orders global memory between waves, and else nothing."""
    if instruction.opcode != "fence" or "global" not in instruction.immediates["spaces"]:
        return ""
    scope: str = instruction.immediates["scope"]
    return "" if scope.startswith(_WITHIN_A_WAVE) else scope.removesuffix("-one-as")


@effects_of("amdgcn.s.barrier")
def meeting(site: Site, scope: BarrierScope = "workgroup", backend_sees: bool = True) -> Iterator[Effect]:
    """A barrier's signal and wait."""
    if scope == "cluster":
        site.needs(Usage("cells"))
    if site.context.chip.barrier_drains and backend_sees:
        yield Fence(site.op, lds=True, vm=True)
    yield Signal(site.op, scope, joint=scope == "cluster")
    yield BarrierWait(site.op, scope)


@effects_of("amdgcn.s.cluster.barrier")
def _cluster_barrier(site: Site) -> Iterator[Effect]:
    return meeting(site, "cluster")


@effects_of("barrier")
def _fenced_barrier(site: Site) -> Iterator[Effect]:
    """A barrier of a `scope` between fences for its `spaces`. An operand makes it a named one."""
    immediates = site.immediates
    if immediates["scope"] == "subgroup":
        return
    yield from _workgroup_fence(site, immediates["spaces"])
    if site.operands:
        site.needs(Usage("cells"))
        yield Join(site.op, site.term(0))
        yield Signal(site.op, "named", site.term(0))
        yield BarrierWait(site.op, "named")
    else:
        yield from meeting(site, immediates["scope"], backend_sees=not immediates.get("hidden"))


def split_barrier(site: Site, signals: bool, number: int | None) -> Iterator[Effect]:
    """The signal or the wait of the barrier with this id."""
    scopes: dict[int | None, BarrierScope] = {WORKGROUP_BARRIER: "workgroup", CLUSTER_BARRIER: "cluster"}
    scope = scopes.get(number, "named")
    site.needs(Usage("split-barrier" if scope == "workgroup" else "cells"))
    if number is None or (number < 0 and scope == "named"):
        yield Unknown(site.op, "this barrier id is not modelled", "use -1, -3 or a named barrier")
    elif number and signals:
        is_joint = scope == "cluster" and site.instruction in site.context.elections
        yield Signal(site.op, scope, max(number, 0), joint=is_joint)
    elif number:
        yield BarrierWait(site.op, scope)


@effects_of("amdgcn.s.barrier.signal amdgcn.s.barrier.signal.isfirst amdgcn.s.barrier.wait")
def _split_barrier(site: Site) -> Iterator[Effect]:
    return split_barrier(site, "signal" in site.opcode, immediate(site, "id", 0))


@value_of("amdgcn.s.barrier.signal.isfirst")
def _is_first(site: Site) -> Value:
    """It holds in one wave, which may be any. Where that wave acts for all, all are taken to act."""
    if immediate(site, "id", 0) != WORKGROUP_BARRIER:
        return site.fresh(site.type, like=site.context.threads.wave)
    return 1 if site.instruction in site.context.elections else first_arrival(site)


def first_arrival(site: Site) -> Term:
    """A truth value that holds in one wave, which may be any."""
    threads = site.context.threads
    return is_zero(sub(threads.wave, site.define("opaque", span=(0, threads.wave_count - 1))))


@effects_of("amdgcn.s.barrier.leave")
def _leave(site: Site) -> Iterator[Effect]:
    site.needs(Usage("cells"))
    yield Join(site.op, LEAVE)


@effects_of("amdgcn.s.barrier.init amdgcn.s.barrier.signal.var amdgcn.s.barrier.join")
def _named_barrier(site: Site) -> Iterator[Effect]:
    barrier, members = site.term(0), immediate(site, "memberCnt", 1, 0)
    site.needs(Usage("cells"))
    if members is None:
        yield not_constant(site, "member count")
    elif site.opcode.endswith("init"):
        yield InitBarrier(site.op, barrier, members, named=True)
    elif site.opcode.endswith("join"):
        yield Join(site.op, barrier)
    else:
        yield Signal(site.op, "named", barrier, members)


def lds_barrier_access(site: Site, address: Term, writes: bool = False) -> Effect:
    """An LDS barrier's own bytes need a barrier between its set-up and its use, like any others."""
    site.needs(Usage("cells"))
    number = None if writes else next(site.context.load_numbers)
    return Access(site.op, writes, (Piece(address, LDS_BARRIER_BYTES),), load_result=number)


@effects_of("amdgcn.ds.atomic.barrier.arrive.rtn.b64 amdgcn.ds.atomic.async.barrier.arrive.b64")
def _arrive(site: Site) -> Iterator[Effect]:
    after_loads = "async" in site.opcode
    yield lds_barrier_access(site, site.term(0))
    yield Arrive(site.op, site.term(0), 1 if after_loads else site.term(1), after_loads)
