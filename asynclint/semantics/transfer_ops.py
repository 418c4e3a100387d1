"""The one list of the ops that are transfers. It loads no analysis, so that files without any stay cheap."""

import re
from itertools import product
from typing import Literal, NamedTuple

from asynclint.target.queues import Family

Layout = Literal[
    "pointer",  # source, LDS, size, offset, policy
    "global pointer",  # the same, from the global address space alone
    "buffer",  # resource, LDS, size, voffset, soffset, offset, policy
    "struct buffer",  # the same, with an index before the voffset
    "lane",  # global, LDS, offset, policy, and for a multicast its mask
    "memref",  # the immediates `source`, `target`, `extra` and `moved`
    "groups",  # the four vectors of a tensor descriptor
    "two groups",  # the first two of them
    "descriptor",  # the result of a `tensor.descriptor`
]


class TransferOp(NamedTuple):
    family: Family
    layout: Layout  # of its operands
    writes: bool = True  # into LDS
    width: int = 0  # bytes for each lane, where the opcode says


TRANSFER_OPS = {
    "amdgcn.load.to.lds": TransferOp(Family.SYNC, "pointer"),
    "amdgcn.load.async.to.lds": TransferOp(Family.ASYNC, "pointer"),
    "amdgcn.global.load.lds": TransferOp(Family.SYNC, "global pointer"),
    "amdgcn.global.load.async.lds": TransferOp(Family.ASYNC, "global pointer"),
    "amdgcn.tensor.load.to.lds": TransferOp(Family.TENSOR, "groups"),
    "amdgcn.tensor.store.from.lds": TransferOp(Family.TENSOR, "groups", writes=False),
    "amdgcn.tensor.load.to.lds.d2": TransferOp(Family.TENSOR, "two groups"),
    "amdgcn.tensor.store.from.lds.d2": TransferOp(Family.TENSOR, "two groups", writes=False),
    "amdgpu.gather_to_lds": TransferOp(Family.SYNC, "memref"),  # async with the immediate `is_async`
    "amdgpu.global_load_async_to_lds": TransferOp(Family.LANE, "memref"),
    "amdgpu.cluster_load_async_to_lds": TransferOp(Family.CLUSTER, "memref"),
    "amdgpu.tensor_load_to_lds": TransferOp(Family.TENSOR, "descriptor"),
    "amdgpu.tensor_store_from_lds": TransferOp(Family.TENSOR, "descriptor", writes=False),
}
for _pointer, (_mode, _family) in product(("", ".ptr"), (("", Family.SYNC), (".async", Family.ASYNC))):
    TRANSFER_OPS[f"amdgcn.raw{_pointer}.buffer.load{_mode}.lds"] = TransferOp(_family, "buffer")
    TRANSFER_OPS[f"amdgcn.struct{_pointer}.buffer.load{_mode}.lds"] = TransferOp(_family, "struct buffer")
for _bytes in (1, 4, 8, 16):
    for _name, _family in (
        ("global.load.async.to", Family.LANE),
        ("cluster.load.async.to", Family.CLUSTER),
        ("global.store.async.from", Family.STORE),
    ):
        _op = TransferOp(_family, "lane", _family is not Family.STORE, _bytes)
        TRANSFER_OPS[f"amdgcn.{_name}.lds.b{8 * _bytes}"] = _op

# They only prepare a transfer, but a function that has one is checked for its chip.
TRANSFER_SETUPS = ("tensor.base", "tensor.descriptor")
# Names that are not in the table but read like a transfer must not pass as harmless.
_LIKE_A_TRANSFER = re.compile(
    r"lds(?:(?<=[._]to[._]lds)|(?<=from[._]lds)|(?<=load[._]lds)|(?<=async[._]lds))"
)
_IN_ASSEMBLY = re.compile(r"lds(?![a-z_])|_lds_", re.IGNORECASE)


def is_transfer(opcode: str) -> bool:
    if opcode in TRANSFER_OPS:
        return True
    return opcode.startswith(("amdgcn.", "amdgpu.")) and _LIKE_A_TRANSFER.search(opcode) is not None


def names_transfer(text: str) -> bool:
    """False only if IR has no transfer op, under whatever prefix its language gives the opcode."""
    if _LIKE_A_TRANSFER.search(text):
        return True
    others = (opcode.partition(".")[2] for opcode in TRANSFER_OPS if not _LIKE_A_TRANSFER.search(opcode))
    return any(name in text for name in others)


def names_assembly_transfer(text: str) -> bool:
    """The same for assembly."""
    return _IN_ASSEMBLY.search(text) is not None
