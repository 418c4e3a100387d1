"""What the user says about the target."""

from typing import NamedTuple

WorkgroupSize = tuple[int, int, int]
MAX_THREADS = 1024


class TargetOptions(NamedTuple):
    """Flags beat the file's attributes; those beat RUN lines, and RUN lines beat the fallbacks."""

    chipsets: tuple[str, ...] = ()
    workgroup_size: WorkgroupSize | None = None
    run_chipsets: tuple[str, ...] = ()
    fallback_chipsets: tuple[str, ...] = ()
    fallback_workgroup_size: WorkgroupSize | None = None
    llvm_version: int | None = None  # None is the current one
