"""`rocdl` and `llvm.intr`, whose ops are LLVM's intrinsics. Calls of intrinsics arrive here too."""

from typing import Any

from asynclint.frontends.mlir.instruction import MlirInstruction
from asynclint.frontends.mlir.ranges import stated_range
from asynclint.frontends.mlir.registry import decoder_of, spelled
from asynclint.frontends.mlir.syntax.attributes import integer, words
from asynclint.frontends.mlir.syntax.items import inside
from asynclint.frontends.mlir.syntax.tree import Group
from asynclint.ir.instruction import Details, Operand
from asynclint.semantics.waits import STAGE_BITS

# The arguments that some version of an op has as attributes.
_NAMED_ARGUMENTS = ("count", "bitfield", "id", "memberCnt", "size", "offset", "aux", "mask", "len")
_UNKNOWN_STAGE = 1 << 30

spelled("amdgcn.ds.bpermute", "rocdl.ds_bpermute")
spelled("amdgcn.s.barrier", "iree_gpu.global_subgroup_barrier")
spelled("amdgcn.ballot", "gpu.ballot")
spelled("amdgcn.readfirstlane", "gpu.subgroup_broadcast")
for _name in ("local_id", "local_size", "group_id", "num_groups"):
    spelled(f"__ockl_get_{_name}", f"__ockl_get_{_name}")


def _arguments(op: MlirInstruction) -> dict[str, Any]:
    """Each is an attribute, a literal or an operand, by the op's spelling."""
    form, head = op.form, op.form.head
    if not any(isinstance(item, Operand | int) for item in head):
        call = next((item for item in head if isinstance(item, Group)), None)
        head = tuple(item for part in inside(call) for item in part)
    named = {key: integer(form.attributes[key]) for key in _NAMED_ARGUMENTS if key in form.attributes}
    return {"arguments": [item for item in head if isinstance(item, Operand | int)], **named}


@decoder_of("rocdl. llvm.intr. llvm.intr.memcpy. llvm.intr.memset. amdgpu.")
def _intrinsic(op: MlirInstruction) -> Details:
    return op.stated(**_arguments(op))


@decoder_of("rocdl.workgroup.id. rocdl.grid.dim. rocdl.cluster.id. rocdl.cluster.workgroup.id.")
def _grid_value(op: MlirInstruction) -> Details:
    return op.stated(range=stated_range(op.form, int(".dim." in op.name)))


@decoder_of("rocdl.asyncmark rocdl.wait.asyncmark")
def _mark(op: MlirInstruction) -> Details:
    immediates = _arguments(op)
    if named := words(op.form.attributes.get("stages")):
        mask = sum(1 << bit for stage, bit in STAGE_BITS.items() if stage.name in named)
        immediates["stages"] = 0 if "all" in named else mask or _UNKNOWN_STAGE
    return op.stated(**immediates)


@decoder_of(spelled("amdgcn.sched.barrier", "rocdl.sched.barrier amdgpu.sched_barrier"))
def _scheduling_barrier(op: MlirInstruction) -> Details:
    form, immediates = op.form, _arguments(op)
    if "none" in words(form.attributes.get("mask") or form.attributes.get("opts") or form.head):
        immediates["mask"] = 0
    return op.stated(**immediates)
