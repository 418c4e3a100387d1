"""Finds a kernel's chip and launch shape, and the version of LLVM that wrote it."""

import re
from collections.abc import Iterable

from asynclint.frontends.llvm.symbols import Header
from asynclint.frontends.llvm.syntax.chunks import is_amdgpu
from asynclint.frontends.llvm.syntax.metadata import Metadata
from asynclint.frontends.llvm.syntax.tree import Statement
from asynclint.source.errors import GaveUp
from asynclint.target.launch import Declared, Shape, SizeBounds
from asynclint.target.options import MAX_THREADS, WorkgroupSize

_ARCHITECTURE = re.compile(r"amdgpu(\d+)(?:\.(\w)(\w)?)?-")
_CLANG = re.compile(r"clang version (\d{1,3})\.")
_READS_Y_OR_Z = re.compile(r"@llvm\.amdgcn\.workitem\.id\.[yz]|@__ockl_get_local_id\s*\([^()]*\s[12]\s*\)")
_READS_SIZE = re.compile(r"amdgcn\.(?:implicitarg|dispatch)\.ptr|__ockl_get_local_size")
_WAVE_SIZE = re.compile(r"\+wavefrontsize(32|64)")


def llvm_version(metadata: Metadata) -> int | None:
    """Only clang states it. Of modules that were linked, the newest decides."""
    return max(map(int, _CLANG.findall(" ".join(metadata.named("llvm.ident")))), default=None)


def _chip_of_triple(triple: str) -> str | None:
    """`amdgpu9.50` is gfx950, and `amdgpu9.4` is its family's generic target."""
    if (match := _ARCHITECTURE.match(triple)) is None:
        return None
    major, minor, stepping = match.groups()
    return (
        f"gfx{major}{minor}{stepping}"
        if stepping
        else "-".join(filter(None, (f"gfx{major}", minor, "generic")))
    )


def _flat_limits(header: Header) -> tuple[int, int | None]:
    """The fewest and the most threads that a function is compiled for."""
    limits = re.findall(r"[0-9]{1,9}", header.attributes.get("amdgpu-flat-work-group-size", ""))
    return (int(limits[0]), int(limits[1]) or None) if len(limits) == 2 else (1, None)


def _size(numbers: Iterable[int]) -> WorkgroupSize | None:
    sizes = list(numbers)
    x, y, z = (*sizes, 1, 1, 1)[:3]
    return (x, y, z) if sizes and min(x, y, z) > 0 else None


def declared(header: Header, triple: str, metadata: Metadata) -> Declared:
    if not is_amdgpu(triple):  # such as SPIR-V, whose address spaces have other numbers
        raise GaveUp(f"its target `{triple}` is not modelled", "compile it for a chip, with `--offload-arch`")
    chip = header.attributes.get("target-cpu", "").removeprefix("generic") or _chip_of_triple(triple)
    fewest, most = _flat_limits(header)
    size = _size(metadata.integers(header.attached.get("reqd_work_group_size", "")))
    size = size or (_size([fewest]) if fewest == most else None)
    wave_size = _WAVE_SIZE.search(header.attributes.get("target-features", ""))
    is_kernel = "amdgpu_kernel" in header.keywords
    return Declared((chip,) if chip else (), (Shape(size, None),), wave_size and int(wave_size[1]), is_kernel)


def size_bounds(header: Header, ops: Iterable[Statement]) -> SizeBounds:
    """The bounds count threads, and give no shape. `ops` are those that the kernel runs."""
    calls = [op for op in ops if op.keyword == "call"]
    # A kernel that reads its sizes is written for any shape.
    if not any(_READS_SIZE.search(op.symbol) for op in calls):
        for op in (each for each in calls if _READS_Y_OR_Z.search(each.text)):
            reason = "it reads a thread id along y or z, and the file does not give the workgroup's shape"
            raise GaveUp(reason, "pass it with `--workgroup-size`, such as `64,4`", op)
    fewest, most = _flat_limits(header)
    return SizeBounds(fewest, _size([min(most, MAX_THREADS)]) if most else None)
