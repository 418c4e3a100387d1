"""The ids and sizes of a launch, and the instructions that pass values between lanes."""

from collections.abc import Container, Iterable, Iterator
from math import inf

from asynclint.ir.effects import Assume, Effect
from asynclint.ir.instruction import Instruction
from asynclint.ir.values import Value, combine, leaves
from asynclint.semantics.context import Context
from asynclint.semantics.integer import bits_of
from asynclint.semantics.rules import VALUES, effects_of, value_of
from asynclint.semantics.site import Site
from asynclint.source.operations import Operation
from asynclint.symbolic.arithmetic import floor_div, less, mod, wrap
from asynclint.symbolic.substitution import ballot, first_active, read_lane
from asynclint.symbolic.terms import LANE, Bounds, Term, divergence, mul, total


def _axes(opcode: str) -> str:
    """An opcode with the immediate `axis`, and LLVM's three, which have it in their names."""
    return " ".join((opcode, *(f"{opcode}.{axis}" for axis in "xyz")))


def axis_of(site: Site) -> int:
    if site.opcode.startswith("__ockl"):
        which = site.term(0)
        return which % 3 if isinstance(which, int) else 0
    axis: int = "xyz".index(site.opcode[-1]) if site.opcode[-2] == "." else site.immediates["axis"]
    return axis


@value_of(f"__ockl_get_local_id {_axes('amdgcn.workitem.id')}")
def _thread_id(site: Site) -> Value:
    return site.context.threads.ids[axis_of(site)]


@value_of(f"__ockl_get_local_size {_axes('amdgcn.workgroup.dim')}")
def _workgroup_size(site: Site) -> Value:
    return site.context.workgroup_size(axis_of(site))


_MAX_CLUSTER = 16  # workgroups
# For each opcode: what it gives, and the least value of that.
_GRID = {
    opcode: meaning
    for opcodes, meaning in (
        (f"__ockl_get_group_id {_axes('amdgcn.workgroup.id')}", ("block id", 0)),
        (f"__ockl_get_num_groups {_axes('amdgcn.grid.dim')}", ("grid size", 1)),
        (_axes("amdgcn.cluster.id"), ("cluster id", 0)),
        (_axes("amdgcn.cluster.workgroup.id"), ("block id in cluster", 0)),
        ("cluster.count", ("cluster count", 1)),
        ("cluster.size", ("cluster size", 1)),
    )
    for opcode in opcodes.split()
}


def _grid_range(site: Site) -> tuple[str, int, Bounds]:
    """The name of what an instruction reads, its least value in any launch, and its immediate `range`."""
    name, least = _GRID[site.opcode]
    low, high = site.immediates.get("range", (least, inf))
    return f"{name} {'xyz'[axis_of(site)]}", least, (max(low, least), max(high, least))


def bound_grid(context: Context, instructions: Iterable[Instruction], certain: Container[Operation]) -> None:
    """Notes the ranges that the instructions of the `certain` ops state, which every path runs."""
    known = context.grid_bounds
    known |= {f"block id in cluster {axis}": (0, _MAX_CLUSTER - 1) for axis in "xyz"}
    for instruction in (each for each in instructions if each.opcode in _GRID and each.op in certain):
        name, least, (low, high) = _grid_range(Site(context, instruction))
        old = known.get(name, (least, inf))
        if max(low, old[0]) <= min(high, old[1]):
            known[name] = (max(low, old[0]), min(high, old[1]))


@value_of(" ".join(_GRID))
def _grid_value(site: Site) -> Term:
    name, least, _ = _grid_range(site)
    return site.context.grid_value(name, least)


@effects_of(" ".join(_GRID))
def _assume_grid_range(site: Site) -> Iterator[Effect]:
    """Any other range holds only on the paths that run its instruction."""
    name, least, (low, high) = _grid_range(site)
    known = site.context.grid_bounds.get(name, (least, inf))
    if low > known[0]:
        yield Assume(site.op, less(int(low) - 1, _grid_value(site)))
    if high < known[1]:
        yield Assume(site.op, less(_grid_value(site), int(high) + 1))


VALUES["amdgcn.wave.id"] = lambda site: site.context.threads.wave
VALUES["amdgcn.wavefrontsize"] = lambda site: site.context.threads.wave_size


@value_of("amdgcn.mbcnt.lo amdgcn.mbcnt.hi")
def _count_lower_lanes(site: Site) -> Value:
    mask, lane, first = site.term(0), site.context.threads.lane, 32 * site.opcode.endswith("hi")
    if not isinstance(mask, int):
        return site.fresh(site.type)
    return total([site.term(1), *(less(first + bit, lane) for bit in range(32) if mask >> bit & 1)])


def from_lane(site: Site, value: Value, lane: Term) -> Value:
    """The value that a lane of each thread's own wave has."""
    threads = site.context.threads
    return combine(lambda term: read_lane(term, mod(lane, threads.wave_size), threads.wave_start), value)


def active_lanes(site: Site) -> Term:
    """1 in the lanes that run the instruction, and else 0."""
    return site.define("lanes", span=(0, 1))


def first_active_lane(site: Site) -> Term:
    return first_active(site.define("lanes", span=(0, 1), only_first=True))


@value_of("amdgcn.readfirstlane amdgcn.readlane")
def _broadcast(site: Site) -> Value:
    value = site.value(0)
    if all(divergence(leaf) < LANE for leaf in leaves(value)):
        return value
    return from_lane(site, value, site.term(1) if len(site.operands) > 1 else first_active_lane(site))


@value_of("amdgcn.ds.bpermute")
def _permute(site: Site) -> Value:
    return from_lane(site, site.value(1), floor_div(site.term(0), 4))


@value_of("amdgcn.ballot")
def _ballot(site: Site) -> Value:
    threads = site.context.threads
    votes = ballot(mul(site.term(0), active_lanes(site)), threads.wave_size, threads.wave_start)
    return wrap(votes, bits_of(site.type))
