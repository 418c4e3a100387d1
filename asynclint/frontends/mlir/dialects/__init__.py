"""What the ops of each dialect mean. Importing a module enters its ops in the tables."""

import re

from asynclint.frontends.mlir.dialects import (  # noqa: F401
    affine,
    amdgpu,
    arith,
    builtin,
    gpu,
    iree,
    llvm,
    memref,
    rocdl,
    scf,
    vector,
)
from asynclint.semantics.rules import INERT

INERT.append(
    re.compile(
        r"amdgpu\.\w*(?:mfma|wmma|smfmac|cvt|sched|permlane|dot).*"
        r"|mlir\.(?:(?:arith|math|index|ub|tensor|complex)\..*|memref\.(?:dealloc|prefetch|rank|atomic_yield)"
        r"|vector\.(?:fma|contract|.*reduction|.*_strided_slice|transpose|.*interleave|outerproduct)|gpu\.printf)"
    )
)
