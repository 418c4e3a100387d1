"""What the user says about the target, and about what to check."""

from typing import NamedTuple

from asynclint.target.assumptions import Assumption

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
    assumptions: tuple[Assumption, ...] = ()
    all_kernels: bool = False  # also check those that use LDS with no transfer
    unwritten_reads: bool = False  # look for reads of LDS that nothing has written
    dynamic_lds_bytes: int | None = None  # what the launch gives, where the file does not say
