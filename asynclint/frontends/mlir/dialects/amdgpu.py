"""`amdgpu`: transfers between memrefs, waits, and barrier cells. Tensor DMA is in `tensor.py`."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from asynclint.frontends.mlir.dialects.memref import as_result, element_address, source_view
from asynclint.frontends.mlir.syntax.form import Form, operands_in
from asynclint.frontends.mlir.syntax.tree import Operand
from asynclint.frontends.mlir.syntax.types import read_type
from asynclint.ir.effects import (
    INIT_SHIFT,
    LDS_BARRIER_BYTES,
    PHASE_SHIFT,
    PHASES,
    Access,
    Arrive,
    Effect,
    InitBarrier,
    Piece,
    Transfer,
)
from asynclint.ir.types import FAT_BUFFER, GENERIC, GLOBAL, Type
from asynclint.ir.usage import Side, Usage
from asynclint.ir.values import Value, View
from asynclint.semantics.integer import fit
from asynclint.semantics.llvm import workgroup_fence
from asynclint.semantics.memory import BUFFER_ATOMICS, buffer_access, byte_width, memref_type
from asynclint.semantics.site import Site, effects_of, value_of
from asynclint.semantics.threads import meeting
from asynclint.semantics.waits import packed_wait, split_wait
from asynclint.symbolic.arithmetic import floor_div, mod
from asynclint.symbolic.terms import Term
from asynclint.target.queues import Family


class Indexed(NamedTuple):
    """A memref operand with its indices."""

    memref: Operand
    indices: list[Operand]
    type: Type

    @property
    def side(self) -> Side:
        return Side(self.type, len(self.indices))

    def view(self, site: Site) -> View:
        return site.view(self.memref, self.type)

    def address(self, site: Site) -> Term:
        return self.view(site).address(site.terms(self.indices))


def indexed_pair(site: Site) -> tuple[Indexed, Indexed, list[Operand]]:
    """The two `%memref[indices]` of a transfer op, and any operands after them."""
    if (found := _indexed_pair(site.form, site.op.generic, len(site.operands))) is None:
        raise site.error("needs two memrefs, each with its indices and its type")
    return found


@lru_cache(maxsize=1024)
def _indexed_pair(form: Form, generic: bool, count: int) -> tuple[Indexed, Indexed, list[Operand]] | None:
    types = [each for each in form.inputs if each.kind == "memref"]
    if not generic:
        sizes = [len(operands_in(parts)) for parts in form.brackets()]
    elif len(form.segments) >= 4:
        sizes = [len(form.segments[1]), len(form.segments[3])]
    else:
        sizes = [(count - 2) // 2] * 2
    if len(types) != 2 or len(sizes) != 2 or not 2 <= sum(sizes) + 2 <= count:
        return None
    every = [Operand(n) for n in range(count)]
    second, end = 1 + sizes[0], 2 + sum(sizes)
    return (
        Indexed(every[0], every[1:second], types[0]),
        Indexed(every[second], every[second + 1 : end], types[1]),
        every[end:],
    )


def moved_type(site: Site) -> Type:
    form = site.form
    moved = (
        read_type(form.attributes["transferType"]) if "transferType" in form.attributes else form.inputs[0]
    )
    if moved.kind == "memref":
        raise site.error("lacks its transfer type")
    return moved


@effects_of("amdgpu.gather_to_lds amdgpu.global_load_async_to_lds amdgpu.cluster_load_async_to_lds")
def _load_to_lds(site: Site) -> Iterator[Effect]:
    source, target, extra = indexed_pair(site)
    moved = moved_type(site)
    if site.name == "amdgpu.gather_to_lds":
        family = Family.ASYNC if "async" in site.form.keywords else Family.SYNC
        site.needs(Usage("wave-dma", source.side, target.side, (GENERIC, GLOBAL, FAT_BUFFER), moved))
    else:
        family = Family.CLUSTER if "cluster" in site.name else Family.LANE
        site.needs(Usage("lane-dma", source.side, target.side, (GLOBAL,), moved))
    checked: tuple[tuple[int, Term, int], ...] = ()
    if source.type.space != FAT_BUFFER:
        pairs = enumerate(zip(source.indices, source.view(site).sizes, strict=False))
        checked = tuple([(n, site.term(index), size) for n, (index, size) in pairs if isinstance(size, int)])
    view = target.view(site)
    yield Transfer(
        site.op,
        family,
        True,
        view.address(site.terms(target.indices)),
        byte_width(moved),
        lambda: (source.address(site), *site.terms(extra if family is Family.CLUSTER else [])),
        mask=site.term(extra[0]) if extra and family is Family.LANE else 1,
        view=view,
        indices=checked,
        from_buffer=source.type.space == FAT_BUFFER,
    )


@value_of("amdgpu.fat_raw_buffer_cast")
def _fat_buffer(site: Site) -> Value:
    view = source_view(site)
    if "resetOffset" in site.form.keywords:
        return as_result(site, view.address([]), 0, view.sizes, view.strides)
    return as_result(site, view.base, view.offset, view.sizes, view.strides)


@effects_of("amdgpu.lds_barrier")
def _lds_barrier(site: Site) -> Iterator[Effect]:
    yield workgroup_fence(site, covers_global=False)
    yield from meeting(site, backend_sees=False)


def wait_clauses(site: Site) -> dict[str, int]:
    """Those of a `memory_counter_wait`, in the order of its lowering."""
    keys = ("ds", "load", "store", "exp", "tensor")
    return {key: n for key in keys if (n := site.form.number(key)) is not None}


def packed_counts(counts: dict[str, int]) -> tuple[int | None, int | None, int | None]:
    """The vmcnt, lgkmcnt and expcnt that the clauses mean before gfx12."""
    vm = counts.get("load", 0) + counts.get("store", 0) if counts.keys() & {"load", "store"} else None
    return vm, counts.get("ds"), counts.get("exp")


@effects_of("amdgpu.memory_counter_wait")
def _counter_wait(site: Site) -> Iterator[Effect]:
    counts = wait_clauses(site)
    if "split-waitcnt" in site.context.chip.features:
        yield from split_wait(site, {f"{key}cnt": count for key, count in counts.items()})
        return
    if "tensor" in counts:
        site.needs(Usage("tensor-dma"))
    yield packed_wait(site, *packed_counts(counts))


for _verb in ("load", "store", *(f"atomic_{each}" for each in BUFFER_ATOMICS)):
    effects_of(f"amdgpu.raw_buffer_{_verb}")(buffer_access)


def _barrier_address(site: Site, stop: int | None = None) -> Term:
    return element_address(site, memref_type(site) or site.form.result, 0, stop)


def lds_barrier_access(site: Site, lds_barrier: Term, writes: bool = False) -> Iterator[Effect]:
    """A cell's own bytes need a barrier between its set-up and its use, like any others."""
    site.needs(Usage("cells"))
    yield Access(site.op, writes, (Piece(lds_barrier, LDS_BARRIER_BYTES),))


@effects_of("amdgpu.ds_barrier_init")
def _barrier_init(site: Site) -> Iterator[Effect]:
    yield from lds_barrier_access(site, _barrier_address(site, -1), writes=True)
    yield InitBarrier(site.op, _barrier_address(site, -1), site.term(-1))


@effects_of("amdgpu.ds_barrier_arrive")
def _barrier_arrive(site: Site) -> Iterator[Effect]:
    yield from lds_barrier_access(site, _barrier_address(site, -1))
    yield Arrive(site.op, _barrier_address(site, -1), site.term(-1))


@effects_of("amdgpu.ds_async_barrier_arrive")
def _async_barrier_arrive(site: Site) -> Iterator[Effect]:
    yield from lds_barrier_access(site, _barrier_address(site))
    yield Arrive(site.op, _barrier_address(site), 1, after_loads=True)


@effects_of("amdgpu.ds_barrier_poll_state")
def _barrier_poll(site: Site) -> Iterator[Effect]:
    return lds_barrier_access(site, _barrier_address(site))


@value_of("amdgpu.ds_barrier_poll_state")
def _barrier_state(site: Site) -> Value:
    return site.fresh(site.form.result, like=_barrier_address(site))


def _state_field(shift: int, size: int, site: Site) -> Value:
    return fit(mod(floor_div(site.term(0), 1 << shift), size), 32)


value_of("amdgpu.ds_barrier_state_phase")(partial(_state_field, PHASE_SHIFT, PHASES))
value_of("amdgpu.ds_barrier_state_phase_parity")(partial(_state_field, PHASE_SHIFT, 2))
value_of("amdgpu.ds_barrier_state_pending_count")(partial(_state_field, 0, 1 << PHASE_SHIFT))
value_of("amdgpu.ds_barrier_state_init_count")(partial(_state_field, INIT_SHIFT, 1 << 31))
