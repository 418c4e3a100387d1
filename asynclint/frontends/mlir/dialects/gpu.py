"""`gpu`: ids, barriers, cross-lane ops and matrices."""

import re
from collections.abc import Iterator
from functools import partial

from asynclint.frontends.mlir.dialects.memref import space_of
from asynclint.frontends.mlir.instruction import MlirInstruction
from asynclint.frontends.mlir.ranges import stated_range
from asynclint.frontends.mlir.registry import OpSite, decoder_of, effects_of, spelled, value_of
from asynclint.frontends.mlir.syntax.attributes import integers, words
from asynclint.ir.effects import Effect, InitBarrier, Piece
from asynclint.ir.instruction import Details
from asynclint.ir.usage import Usage
from asynclint.ir.values import Value
from asynclint.semantics.memory import access, box_pieces
from asynclint.semantics.site import term_of
from asynclint.semantics.threads import from_lane
from asynclint.symbolic.arithmetic import bitwise, less, select
from asynclint.symbolic.terms import Term, add, mul, sub

_NAMED_BARRIER_BYTES = 16
_MATRIX = re.compile(r"!gpu\.mma_matrix<(\d{1,6})x(\d{1,6})x")
_SPACES = {"global": "global", "workgroup": "local", "private": "private"}
_IDS = {
    "amdgcn.workitem.id": "gpu.thread_id",
    "amdgcn.workgroup.id": "gpu.block_id hal.interface.workgroup.id",
    "amdgcn.cluster.id": "gpu.cluster_id",
    "amdgcn.cluster.workgroup.id": "gpu.cluster_block_id",
}
_SIZES = {
    "amdgcn.workgroup.dim": "gpu.block_dim hal.interface.workgroup.size",
    "amdgcn.grid.dim": "gpu.grid_dim hal.interface.workgroup.count",
    "cluster.count": "gpu.cluster_dim",
    "cluster.size": "gpu.cluster_dim_blocks",
}
spelled("amdgcn.wave.id", "gpu.subgroup_id")
spelled("amdgcn.wavefrontsize", "gpu.subgroup_size")


@decoder_of(" ".join(spelled(*each) for each in (_IDS | _SIZES).items()))
def _id_or_size(op: MlirInstruction) -> Details:
    form = op.form
    if op.name.startswith("hal."):
        axis = (form.number("dimension") or next(iter(integers(form.head)), 0)) % 3
    else:
        axis = "xyz".index(form.dimension)
    return op.stated(axis=axis, range=stated_range(form, int(op.opcode in _SIZES)))


@value_of("gpu.global_id")
def _global_id(site: OpSite) -> Value:
    context, axis = site.context, "xyz".index(site.form.dimension)
    block = context.grid_value(f"block id {site.form.dimension}", 0)
    return add(mul(block, context.workgroup_size(axis)), context.threads.ids[axis])


@value_of("gpu.num_subgroups")
def _wave_count(site: OpSite) -> Value:
    site.context.reads_size = True
    return site.context.threads.wave_count


@value_of("gpu.lane_id")
def _lane(site: OpSite) -> Value:
    return site.context.threads.lane


@value_of("gpu.shuffle")
def _shuffle(site: OpSite) -> list[Value]:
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
    return [from_lane(site, site.value(0), select(valid, source, lane)), valid]


@value_of("gpu.subgroup_reduce gpu.all_reduce")
def _reduce(site: OpSite) -> Value:
    """All that take part get the same result."""
    if "cluster" in site.form.items or "cluster_size" in site.form.attributes:
        return site.fresh(site.type)
    return site.fresh(site.type, like=site.context.threads.wave if "subgroup" in site.name else 0)


@decoder_of(spelled("barrier", "gpu.barrier rocdl.barrier"))
def _barrier(op: MlirInstruction) -> Details:
    """Without a list of address spaces, it fences all."""
    form, listed = op.form, ["global", "workgroup"]
    if "memfence" in form.items or "address_spaces" in form.attributes:
        listed = words(form.attributes.get("address_spaces") or sum(form.clause("memfence"), ()))
    scopes = words(form.attributes.get("scope") or sum(form.clause("scope"), ()))
    return op.stated(
        scope=next((each for each in ("subgroup", "cluster") if each in scopes), "workgroup"),
        spaces=frozenset(_SPACES[word] for word in listed if word in _SPACES),
    )


@value_of("gpu.initialize_named_barrier")
def _named_barrier(site: OpSite) -> Term:
    return site.context.allocate(site.instruction, site.op.results, _NAMED_BARRIER_BYTES, site.op)


@effects_of("gpu.initialize_named_barrier")
def _initialize_named_barrier(site: OpSite) -> Iterator[Effect]:
    site.needs(Usage("cells"))
    yield InitBarrier(site.op, term_of(site.context, site.instruction), site.term(0), named=True)


def _matrix(writes: bool, site: OpSite) -> Iterator[Effect]:
    """The lanes of a wave share a matrix in a way that is not fixed, so each may touch all of it."""
    form, type_, memref = site.form, site.memref_type, int(writes)
    shape = next(filter(None, (_MATRIX.match(each.name) for each in form.inputs + form.outputs)), None)
    stride = form.number("leadDimension")
    if type_ is None or shape is None or stride is None:
        raise site.error("needs a memref, a matrix type and its `leadDimension`")
    sizes = [int(shape[1]), int(shape[2])]
    if "transpose" in form.keywords or "transpose" in form.attributes:
        sizes.reverse()

    def pieces() -> list[Piece]:
        return box_pieces(site.view(memref, type_), site.rest(memref + 1), sizes, [stride, 1])

    return access(site, space_of(site, type_, memref), writes, type_.element.size, pieces)


effects_of("gpu.subgroup_mma_load_matrix")(partial(_matrix, False))
effects_of("gpu.subgroup_mma_store_matrix")(partial(_matrix, True))
