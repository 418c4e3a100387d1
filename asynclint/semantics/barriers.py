"""`rocdl`: the workgroup barrier, named barriers, the cluster barrier and arrivals at cells."""

from collections.abc import Iterator

from asynclint.cfg.election import CLUSTER_BARRIER, WORKGROUP_BARRIER, elected_signal
from asynclint.frontends.mlir.dialects.amdgpu import lds_barrier_access
from asynclint.ir.effects import (
    LEAVE,
    Arrive,
    BarrierScope,
    BarrierWait,
    Effect,
    InitBarrier,
    Join,
    Signal,
    Unknown,
)
from asynclint.ir.usage import Usage
from asynclint.ir.values import Value
from asynclint.semantics.immediates import immediate, not_constant
from asynclint.semantics.site import Site, effects_of, value_of
from asynclint.semantics.threads import meeting
from asynclint.symbolic.arithmetic import is_zero
from asynclint.symbolic.terms import sub

effects_of("rocdl.s.barrier iree_gpu.global_subgroup_barrier")(meeting)


@effects_of("rocdl.s.cluster.barrier")
def _cluster_barrier(site: Site) -> Iterator[Effect]:
    site.needs(Usage("cells"))
    yield from meeting(site, "cluster")


def split_barrier(site: Site, signals: bool, number: int | None) -> Iterator[Effect]:
    scope: BarrierScope = (
        "cluster" if number == CLUSTER_BARRIER else "workgroup" if number == WORKGROUP_BARRIER else "named"
    )
    site.needs(Usage("split-barrier" if scope == "workgroup" else "cells"))
    if number is None or number < CLUSTER_BARRIER or number == -2:
        yield Unknown(site.op, "this barrier id is not modelled", "use -1, -3 or a named barrier")
    elif number and signals:
        yield Signal(site.op, scope, max(number, 0), joint=site.op in site.context.joint_signals)
    elif number:
        yield BarrierWait(site.op, scope)


@effects_of("rocdl.s.barrier.signal rocdl.s.barrier.wait")
def _split_barrier(site: Site) -> Iterator[Effect]:
    return split_barrier(site, "signal" in site.name, immediate(site, "id", 0))


@effects_of("rocdl.s.barrier.signal.isfirst")
def _signal_and_elect(site: Site) -> Iterator[Effect]:
    number = immediate(site, "id", 0)
    if number == WORKGROUP_BARRIER and (signal := elected_signal(site)):
        site.context.joint_signals.add(signal)
    return split_barrier(site, True, number)


@value_of("rocdl.s.barrier.signal.isfirst")
def _is_first(site: Site) -> Value:
    """It holds in one wave, which may be any. Where that wave acts for all, all are taken to act."""
    if immediate(site, "id", 0) != WORKGROUP_BARRIER:
        return site.fresh(site.form.result, like=site.context.threads.wave)
    if elected_signal(site):
        return 1
    threads = site.context.threads
    return is_zero(sub(threads.wave, site.define("opaque", span=(0, threads.wave_count - 1))))


@effects_of("rocdl.s.barrier.leave")
def _leave(site: Site) -> Iterator[Effect]:
    site.needs(Usage("cells"))
    yield Join(site.op, LEAVE)


@effects_of("rocdl.s.barrier.init rocdl.s.barrier.signal.var rocdl.s.barrier.join")
def _named_barrier(site: Site) -> Iterator[Effect]:
    barrier, members = site.term(0), immediate(site, "memberCnt", 1, 0)
    site.needs(Usage("cells"))
    if members is None:
        yield not_constant(site, "member count")
    elif site.name.endswith("init"):
        yield InitBarrier(site.op, barrier, members, named=True)
    else:
        yield (
            Join(site.op, barrier)
            if site.name.endswith("join")
            else Signal(site.op, "named", barrier, members)
        )


@effects_of("rocdl.ds.atomic.barrier.arrive.rtn.b64 rocdl.ds.atomic.async.barrier.arrive.b64")
def _arrive(site: Site) -> Iterator[Effect]:
    after_loads = "async" in site.name
    yield from lds_barrier_access(site, site.term(0))
    yield Arrive(site.op, site.term(0), 1 if after_loads else site.term(1), after_loads)
