"""The memory in which a launch describes itself. HIP's `blockDim` and `gridDim` are loads from it."""

from asynclint.ir.values import Value
from asynclint.semantics.context import Context
from asynclint.semantics.rules import value_of
from asynclint.semantics.site import Site
from asynclint.symbolic.terms import Term, sub

_PACKET, _ARGUMENTS = "the dispatch packet", "the implicit arguments"
# Where each has the three 16-bit sizes of a workgroup. The arguments start with three 32-bit grid sizes.
_SIZES = {_PACKET: 4, _ARGUMENTS: 12}


@value_of("amdgcn.dispatch.ptr amdgcn.implicitarg.ptr")
def _base(site: Site) -> Value:
    """With the immediate `old_layout`, of code objects before version 5, the arguments have no sizes."""
    name = _PACKET if "dispatch" in site.opcode else _ARGUMENTS
    if name == _ARGUMENTS and site.immediates.get("old_layout"):
        name = "the old implicit arguments"
    return site.context.input(name, site.type, site.op)


def launch_field(context: Context, address: Term, size: int) -> Term | None:
    """What a load of `size` bytes gives, if it takes a size of the workgroup or of the grid."""
    for name, first in _SIZES.items():
        base = context.inputs.get((None, name))
        if base is None or not isinstance(offset := sub(address, base.term), int):
            continue
        if name == _ARGUMENTS and size == 4 and offset in (0, 4, 8):
            return context.grid_value(f"grid size {'xyz'[offset // 4]}", 1)
        axis, misalignment = divmod(offset - first, 2)
        if not misalignment and size in (2, 4) and 0 <= axis <= 3 - size // 2:
            return sum(context.workgroup_size(axis + n) << 16 * n for n in range(size // 2))
    return None
