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
    tensor,
    vector,
)
from asynclint.semantics.rules import INERT, PURE

PURE.append(
    re.compile(
        r"mlir\.(?:(?:arith|math|index|tensor|complex)\..*|memref\.rank"
        r"|vector\.(?:fma|contract|.*reduction|.*_strided_slice|transpose|.*interleave|outerproduct))"
    )
)
INERT.append(
    re.compile(
        r"amdgpu\.\w*(?:mfma|wmma|smfmac|cvt|sched|permlane|dot).*"
        r"|mlir\.(?:ub\..*|memref\.(?:dealloc|prefetch|atomic_yield)|gpu\.printf)"
    )
)
