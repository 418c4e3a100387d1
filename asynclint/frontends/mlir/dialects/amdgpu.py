"""`amdgpu`: transfers between memrefs, tensor descriptors, waits, and barriers in LDS."""

from collections.abc import Iterator
from functools import partial

from asynclint.frontends.mlir.dialects.memref import as_result, element_address, source_view
from asynclint.frontends.mlir.instruction import MlirInstruction
from asynclint.frontends.mlir.registry import OpSite, decoder_of, effects_of, spelled, value_of
from asynclint.frontends.mlir.syntax.form import Form, entries_of, operands_in
from asynclint.frontends.mlir.syntax.types import read_type
from asynclint.ir.effects import INIT_SHIFT, PHASE_SHIFT, PHASES, Arrive, Effect, InitBarrier
from asynclint.ir.instruction import Details, Operand
from asynclint.ir.types import LDS
from asynclint.ir.usage import Usage
from asynclint.ir.values import Value
from asynclint.semantics.barriers import lds_barrier_access
from asynclint.semantics.descriptors import DescriptorOperands
from asynclint.semantics.integer import fit
from asynclint.semantics.memory import BUFFER_ATOMICS, buffer_access
from asynclint.semantics.tensor import EITHER, LOADS, STORES
from asynclint.semantics.transfers import Indexed
from asynclint.semantics.waits import packed_wait, split_wait
from asynclint.symbolic.arithmetic import floor_div, mod
from asynclint.symbolic.terms import Term

BASES = spelled("tensor.base", "amdgpu.make_dma_base amdgpu.make_gather_dma_base")
DESCRIPTORS = spelled("tensor.descriptor", "amdgpu.make_dma_descriptor amdgpu.make_gather_dma_descriptor")


def _indexed_pair(op: MlirInstruction) -> tuple[Indexed, Indexed, list[Operand]]:
    """The two `%memref[indices]` of a transfer op, and any operands after them."""
    form, count = op.form, len(op.names)
    types = [each for each in form.inputs if each.kind == "memref"]
    if not op.op.generic:
        sizes = [len(operands_in(parts)) for parts in form.brackets()]
    elif len(form.segments) >= 4:
        sizes = [len(form.segments[1]), len(form.segments[3])]
    else:
        sizes = [(count - 2) // 2] * 2
    if len(types) != 2 or len(sizes) != 2 or not 2 <= sum(sizes) + 2 <= count:
        raise op.error("needs two memrefs, each with its indices and its type")
    every = [Operand(n) for n in range(count)]
    second, end = 1 + sizes[0], 2 + sum(sizes)
    return (
        Indexed(every[0], every[1:second], types[0]),
        Indexed(every[second], every[second + 1 : end], types[1]),
        every[end:],
    )


@decoder_of("amdgpu.gather_to_lds amdgpu.global_load_async_to_lds amdgpu.cluster_load_async_to_lds")
def _load_to_lds(op: MlirInstruction) -> Details:
    form, (source, target, extra) = op.form, _indexed_pair(op)
    moved = (
        read_type(form.attributes["transferType"]) if "transferType" in form.attributes else form.inputs[0]
    )
    if moved.kind == "memref":
        raise op.error("lacks its transfer type")
    return op.stated(
        source=source, target=target, extra=extra, moved=moved, is_async="async" in form.keywords
    )


@decoder_of(BASES)
def _base(op: MlirInstruction) -> Details:
    """Only its first form, `%a to %b`, has a direction."""
    first, second, _ = _indexed_pair(op)
    if "to" in op.form.items and first.type.space == LDS != second.type.space:
        return op.stated(remote=second, local=first, direction=STORES)
    return op.stated(remote=first, local=second, direction=LOADS if "to" in op.form.items else EITHER)


def _lds_barrier_operand(form: Form, operands: list[Operand]) -> Indexed | None:
    if not operands:
        return None
    type_ = next((each for each in form.inputs if each.kind == "memref"), None)
    # The custom form has the type in the clause.
    return Indexed(operands[0], operands[1:], type_ or read_type(sum(form.clause("atomicBarrier"), ())[-2:]))


@decoder_of(DESCRIPTORS)
def _descriptor(op: MlirInstruction) -> Details:
    form, gathers = op.form, "gather" in op.name

    def following(keyword: str, count: int) -> list[Operand]:
        return [item for item in form.after(keyword)[:count] if isinstance(item, Operand)]

    if op.op.generic:
        groups = form.segments[1 + gathers :]
        if len(groups) != 12:
            raise op.error("has the wrong operand segments")
        keys = ("global_static_sizes", "global_static_strides", "shared_static_sizes")
        sizes, strides, shared = (form.mixed(key, group) for key, group in zip(keys, groups, strict=False))
        mask, timeout, padding, barrier = groups[3], groups[4], groups[5] + groups[6], groups[7] + groups[8]
        iteration = groups[9] + groups[10] + groups[11]
    else:
        sizes, strides, shared = (
            entries_of(form.clause(key)) for key in ("globalSize", "globalStride", "sharedSize")
        )
        padding, barrier = operands_in(form.clause("padShared")), operands_in(form.clause("atomicBarrier"))
        mask, timeout, iteration = (
            following("workgroupMask", 1),
            following("earlyTimeout", 1),
            following("iterate", 3),
        )
    rows, lds_barrier = [Operand(1)] if gathers else [], _lds_barrier_operand(form, barrier)
    given = DescriptorOperands(rows, sizes, strides, shared, mask, timeout, padding, lds_barrier, iteration)
    return op.stated(operands=given)


@decoder_of(spelled("barrier", "amdgpu.lds_barrier"))
def _lds_barrier(op: MlirInstruction) -> Details:
    """Where the backend would drain every counter before a barrier, the lowering hides it in assembly."""
    return op.stated(scope="workgroup", spaces=frozenset({"local"}), hidden=True)


@value_of("amdgpu.fat_raw_buffer_cast")
def _fat_buffer(site: OpSite) -> Value:
    view = source_view(site)
    if "resetOffset" in site.form.keywords:
        return as_result(site, view.address([]), 0, view.sizes, view.strides)
    return as_result(site, view.base, view.offset, view.sizes, view.strides)


def wait_clauses(form: Form) -> dict[str, int]:
    """Those of a `memory_counter_wait`, in the order of its lowering."""
    keys = ("ds", "load", "store", "exp", "tensor")
    return {key: n for key in keys if (n := form.number(key)) is not None}


def packed_counts(counts: dict[str, int]) -> tuple[int | None, int | None, int | None]:
    """The vmcnt, lgkmcnt and expcnt that the clauses mean before gfx12."""
    vm = counts.get("load", 0) + counts.get("store", 0) if counts.keys() & {"load", "store"} else None
    return vm, counts.get("ds"), counts.get("exp")


@effects_of("amdgpu.memory_counter_wait")
def _counter_wait(site: OpSite) -> Iterator[Effect]:
    counts = wait_clauses(site.form)
    if "split-waitcnt" in site.context.chip.features:
        yield split_wait(site, {f"{key}cnt": count for key, count in counts.items()})
        return
    if "tensor" in counts:
        site.needs(Usage("tensor-dma", clause="tensor"))
    yield packed_wait(site, *packed_counts(counts))


for _verb in ("load", "store", *(f"atomic_{each}" for each in BUFFER_ATOMICS)):
    effects_of(f"amdgpu.raw_buffer_{_verb}")(buffer_access)


def _barrier_address(site: OpSite, stop: int | None = None) -> Term:
    return element_address(site, site.memref_type or site.form.result, 0, stop)


@effects_of("amdgpu.ds_barrier_init")
def _barrier_init(site: OpSite) -> Iterator[Effect]:
    yield lds_barrier_access(site, _barrier_address(site, -1), writes=True)
    yield InitBarrier(site.op, _barrier_address(site, -1), site.term(-1))


@effects_of("amdgpu.ds_barrier_arrive")
def _barrier_arrive(site: OpSite) -> Iterator[Effect]:
    yield lds_barrier_access(site, _barrier_address(site, -1))
    yield Arrive(site.op, _barrier_address(site, -1), site.term(-1))


@effects_of("amdgpu.ds_async_barrier_arrive")
def _async_barrier_arrive(site: OpSite) -> Iterator[Effect]:
    yield lds_barrier_access(site, _barrier_address(site))
    yield Arrive(site.op, _barrier_address(site), 1, after_loads=True)


@effects_of("amdgpu.ds_barrier_poll_state")
def _barrier_poll(site: OpSite) -> Iterator[Effect]:
    yield lds_barrier_access(site, _barrier_address(site))


@value_of("amdgpu.ds_barrier_poll_state")
def _barrier_state(site: OpSite) -> Value:
    return site.fresh(site.form.result, like=_barrier_address(site))


def _state_field(shift: int, size: int, site: OpSite) -> Value:
    return fit(mod(floor_div(site.term(0), 1 << shift), size), 32)


value_of("amdgpu.ds_barrier_state_phase")(partial(_state_field, PHASE_SHIFT, PHASES))
value_of("amdgpu.ds_barrier_state_phase_parity")(partial(_state_field, PHASE_SHIFT, 2))
value_of("amdgpu.ds_barrier_state_pending_count")(partial(_state_field, 0, 1 << PHASE_SHIFT))
value_of("amdgpu.ds_barrier_state_init_count")(partial(_state_field, INIT_SHIFT, 1 << 31))
