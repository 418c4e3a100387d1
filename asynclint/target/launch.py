"""How a kernel is launched: on which chip, and with how many threads."""

from typing import NamedTuple

from asynclint.target.chips import Chip
from asynclint.target.options import WorkgroupSize


class Launch(NamedTuple):
    chip: Chip
    workgroup_size: WorkgroupSize
    wave_size: int
    is_kernel: bool
    dynamic_lds_bytes: int | None = None


class Shape(NamedTuple):
    """What one launch gives a kernel. None is for what is not constant."""

    workgroup_size: WorkgroupSize | None
    dynamic_lds_bytes: int | None


class Declared(NamedTuple):
    """What the file says about one function."""

    chipsets: tuple[str, ...]
    shapes: tuple[Shape, ...]  # at least one
    wave_size: int | None
    is_kernel: bool

    @property
    def workgroup_size(self) -> WorkgroupSize | None:
        """The size that all launches share."""
        sizes = {shape.workgroup_size for shape in self.shapes}
        return sizes.pop() if len(sizes) == 1 else None


class SizeBounds(NamedTuple):
    """The workgroups that a kernel of no stated size may have."""

    fewest_threads: int
    largest: WorkgroupSize | None
