"""`gpu`: ids, barriers and cross-lane ops, with their `rocdl` counterparts."""

from collections.abc import Iterator
from functools import partial
from math import inf

from asynclint.dialects.arith import bits_of
from asynclint.dialects.llvm import workgroup_fence
from asynclint.dialects.site import VALUES, Site, effects_of, value_of
from asynclint.domain.arithmetic import bitwise, floor_div, less, mod, select, wrap
from asynclint.domain.effects import BarrierScope, BarrierWait, Effect, Fence, InitBarrier, Join, Signal
from asynclint.domain.substitution import ballot, first_active, read_lane
from asynclint.domain.terms import LANE, Term, add, mul, spread, sub, total
from asynclint.domain.usage import Usage
from asynclint.domain.values import Value, combine, leaves
from asynclint.ir.attributes import integers, words
from asynclint.ir.form import Form

_NAMED_BARRIER_BYTES = 16


def _axis(site: Site) -> int:
    if site.name.startswith("__ockl"):
        which = site.term(0)
        return which % 3 if isinstance(which, int) else 0
    if site.name.startswith("hal."):
        return (site.form.number("dimension") or next(iter(integers(site.form.head)), 0)) % 3
    return "xyz".index(site.name[-1] if site.name[-2] == "." else site.form.dimension)


def _axes(prefix: str) -> str:
    return " ".join(prefix + axis for axis in "xyz")


@value_of(f"gpu.thread_id __ockl_get_local_id {_axes('rocdl.workitem.id.')}")
def _thread_id(site: Site) -> Value:
    return site.context.threads.ids[_axis(site)]


@value_of(f"gpu.block_dim __ockl_get_local_size hal.interface.workgroup.size {_axes('rocdl.workgroup.dim.')}")
def _block_dim(site: Site) -> Value:
    return site.context.threads.size[_axis(site)]


def _grid_value(name: str, least: int, site: Site) -> Term:
    form = site.form
    span = integers(form.attributes.get("range") or form.after("range"))
    limit = form.number("upper_bound")
    most = limit - 1 + least if limit else span[-1] - 1 if span else inf
    return site.context.unknown_input(f"{name} {'xyz'[_axis(site)]}", (least, max(most, least)))


for _names, _name, _least in (
    (
        f"gpu.block_id __ockl_get_group_id hal.interface.workgroup.id {_axes('rocdl.workgroup.id.')}",
        "block id",
        0,
    ),
    (
        f"gpu.grid_dim __ockl_get_num_groups hal.interface.workgroup.count {_axes('rocdl.grid.dim.')}",
        "grid size",
        1,
    ),
    (f"gpu.cluster_id {_axes('rocdl.cluster.id.')}", "cluster id", 0),
    (f"gpu.cluster_block_id {_axes('rocdl.cluster.workgroup.id.')}", "block id in cluster", 0),
    ("gpu.cluster_dim", "cluster count", 1),
    ("gpu.cluster_dim_blocks", "cluster size", 1),
):
    value_of(_names)(partial(_grid_value, _name, _least))


@value_of("gpu.global_id")
def _global_id(site: Site) -> Value:
    threads, axis = site.context.threads, _axis(site)
    block = site.context.unknown_input(f"block id {'xyz'[axis]}", (0, inf))
    return add(mul(block, threads.size[axis]), threads.ids[axis])


VALUES["gpu.lane_id"] = lambda site: site.context.threads.lane
VALUES["gpu.subgroup_id"] = VALUES["rocdl.wave.id"] = lambda site: site.context.threads.wave
VALUES["gpu.num_subgroups"] = lambda site: site.context.threads.wave_count
VALUES["gpu.subgroup_size"] = VALUES["rocdl.wavefrontsize"] = lambda site: site.context.threads.wave_size


@value_of("rocdl.mbcnt.lo rocdl.mbcnt.hi")
def _count_lower_lanes(site: Site) -> Value:
    mask, lane, first = site.term(0), site.context.threads.lane, 32 * site.name.endswith("hi")
    if not isinstance(mask, int):
        return site.fresh(site.form.result)
    return total([site.term(1), *(less(first + bit, lane) for bit in range(32) if mask >> bit & 1)])


def _from_lane(site: Site, value: Value, lane: Term) -> Value:
    threads = site.context.threads
    return combine(lambda term: read_lane(term, mod(lane, threads.wave_size), threads.wave_start), value)


@value_of("rocdl.readfirstlane gpu.subgroup_broadcast rocdl.readlane")
def _broadcast(site: Site) -> Value:
    value = site.value(0)
    if all(spread(leaf) < LANE for leaf in leaves(value)):
        return value
    return _from_lane(
        site,
        value,
        site.term(1) if len(site.operands) > 1 else first_active(site.define("lanes", span=(0, 1))),
    )


@value_of("rocdl.ds_bpermute rocdl.ds.bpermute")
def _permute(site: Site) -> Value:
    return _from_lane(site, site.value(1), floor_div(site.term(0), 4))


@value_of("gpu.shuffle")
def _shuffle(site: Site) -> list[Value]:
    lane, offset, width = site.context.threads.lane, site.term(1), site.term(2)
    sources = {
        "xor": bitwise("xor", lane, offset),
        "up": sub(lane, offset),
        "down": add(lane, offset),
        "idx": offset,
    }
    mode = [word for word in words(site.form.attributes.get("mode", site.form.head)) if word in sources]
    if not mode:
        raise site.error("lacks its mode")
    source = sources[mode[0]]
    valid = mul(less(source, width), less(-1, source))
    return [_from_lane(site, site.value(0), select(valid, source, lane)), valid]


@value_of("gpu.subgroup_reduce gpu.all_reduce")
def _reduce(site: Site) -> Value:
    """All that take part get the same result."""
    if "cluster" in site.form.items or "cluster_size" in site.form.attributes:
        return site.fresh(site.form.result)
    return site.fresh(site.form.result, like=site.context.threads.wave if "subgroup" in site.name else 0)


@value_of("rocdl.ballot gpu.ballot")
def _ballot(site: Site) -> Value:
    threads = site.context.threads
    votes = ballot(
        mul(site.term(0), site.define("lanes", span=(0, 1))), threads.wave_size, threads.wave_start
    )
    return wrap(votes, bits_of(site.form.result))


def meeting(site: Site, scope: BarrierScope = "workgroup", backend_sees: bool = True) -> Iterator[Effect]:
    """A barrier's signal and wait."""
    if site.context.chip.barrier_drains and backend_sees:
        yield Fence(site.op, lds=True, vm=True)
    yield Signal(site.op, scope, joint=scope == "cluster")
    yield BarrierWait(site.op, scope)


def fenced_spaces(barrier: Form) -> list[str]:
    """The address spaces that a `gpu.barrier` fences. Without a list, it fences all."""
    if "memfence" not in barrier.items and "address_spaces" not in barrier.attributes:
        return ["global", "workgroup"]
    return words(barrier.attributes.get("address_spaces") or sum(barrier.clause("memfence"), ()))


@effects_of("gpu.barrier rocdl.barrier")
def _barrier(site: Site) -> Iterator[Effect]:
    form = site.form
    scope = words(form.attributes.get("scope") or sum(form.clause("scope"), ()))
    spaces = fenced_spaces(form)
    if "subgroup" in scope:
        return
    if "workgroup" in spaces:
        yield workgroup_fence(site, covers_global="global" in spaces)
    elif "global" in spaces and site.context.chip.fence_drains_vmcnt:
        yield Fence(site.op, vm=True)
    if site.operands:
        site.needs(Usage("cells"))
        yield Join(site.op, site.term(0))
        yield Signal(site.op, "named", site.term(0))
        yield BarrierWait(site.op, "named")
    elif "cluster" in scope:
        site.needs(Usage("cells"))
        yield from meeting(site, "cluster")
    else:
        yield from meeting(site)


@value_of("gpu.initialize_named_barrier")
def _named_barrier(site: Site) -> Term:
    return site.context.allocate(site, site.op.results, _NAMED_BARRIER_BYTES, site.op)


@effects_of("gpu.initialize_named_barrier")
def _initialize_named_barrier(site: Site) -> Iterator[Effect]:
    site.needs(Usage("cells"))
    yield InitBarrier(site.op, site.as_term(), site.term(0), named=True)
