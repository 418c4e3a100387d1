"""`gpu`: ids, barriers, the end of a wave and cross-lane ops, with their `rocdl` counterparts."""

from collections.abc import Iterator
from math import inf

from asynclint.frontends.mlir.ranges import stated_range
from asynclint.frontends.mlir.syntax.attributes import integers, words
from asynclint.frontends.mlir.syntax.form import Form
from asynclint.ir.effects import (
    Assume,
    BarrierScope,
    BarrierWait,
    Effect,
    End,
    Fence,
    InitBarrier,
    Join,
    Signal,
)
from asynclint.ir.usage import Usage
from asynclint.ir.values import Value, combine, leaves
from asynclint.semantics.integer import bits_of
from asynclint.semantics.llvm import workgroup_fence
from asynclint.semantics.site import VALUES, Scope, Site, effects_of, value_of
from asynclint.source.operations import Operation, entry_ops
from asynclint.symbolic.arithmetic import bitwise, floor_div, less, mod, select, wrap
from asynclint.symbolic.substitution import ballot, first_active, read_lane
from asynclint.symbolic.terms import LANE, Bounds, Term, add, divergence, mul, sub, total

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
    site.context.reads_size = True
    return site.context.threads.size[_axis(site)]


_GRID: dict[str, tuple[str, int]] = {}  # by op: what it gives, and the least value of that


def _grid_range(site: Site) -> tuple[str, int, Bounds]:
    """The name of what an op reads, its least value in any launch, and the range that the op states."""
    name, least = _GRID[site.name]
    return f"{name} {'xyz'[_axis(site)]}", least, stated_range(site.form, least)


def bound_grid(function: Operation, scope: Scope) -> None:
    """Notes the ranges that a kernel's first block states, which hold on every path."""
    known = scope.context.grid_bounds
    for op in entry_ops(function):
        if op.name in _GRID:
            name, least, (low, high) = _grid_range(Site(op, scope))
            old = known.get(name, (least, inf))
            if max(low, old[0]) <= min(high, old[1]):
                known[name] = (max(low, old[0]), min(high, old[1]))


def _grid_value(site: Site) -> Term:
    name, least, _ = _grid_range(site)
    return site.context.grid_value(name, least)


def _assume_grid_range(site: Site) -> Iterator[Effect]:
    """Any other range holds only on the paths that run its op."""
    name, least, (low, high) = _grid_range(site)
    known = site.context.grid_bounds.get(name, (least, inf))
    if low > known[0]:
        yield Assume(site.op, less(int(low) - 1, site.as_term()))
    if high < known[1]:
        yield Assume(site.op, less(site.as_term(), int(high) + 1))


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
    _GRID.update(dict.fromkeys(_names.split(), (_name, _least)))
    value_of(_names)(_grid_value)
    effects_of(_names)(_assume_grid_range)


@value_of("gpu.global_id")
def _global_id(site: Site) -> Value:
    threads, axis = site.context.threads, _axis(site)
    block = site.context.grid_value(f"block id {'xyz'[axis]}", 0)
    site.context.reads_size = True
    return add(mul(block, threads.size[axis]), threads.ids[axis])


@value_of("gpu.num_subgroups")
def _wave_count(site: Site) -> Value:
    site.context.reads_size = True
    return site.context.threads.wave_count


VALUES["gpu.lane_id"] = lambda site: site.context.threads.lane
VALUES["gpu.subgroup_id"] = VALUES["rocdl.wave.id"] = lambda site: site.context.threads.wave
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
    if all(divergence(leaf) < LANE for leaf in leaves(value)):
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


@effects_of("rocdl.endpgm rocdl.s.endpgm")
def _end(site: Site) -> Iterator[Effect]:
    yield End(site.op)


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
