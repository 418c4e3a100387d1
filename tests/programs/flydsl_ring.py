"""Sums rows through two LDS buffers, in FlyDSL, on gfx950 or gfx1250.

The argument is the count of the wait in the loop: 1 is correct, and 2 is racy.
"""

import sys

import flydsl.compiler as flyc
import flydsl.expr as fx
import torch
from flydsl._mlir.dialects import rocdl as intrinsics
from flydsl.expr import rocdl
from flydsl.expr.meta import dsl_loc_tracing
from flydsl.runtime.device import get_rocm_arch

THREADS = 128
ROWS = 4


@fx.struct
class Ring:
    slots: fx.Array[fx.Float32, 2 * THREADS, 16]


def finish_reads():
    if get_rocm_arch() == "gfx1250":
        intrinsics.s_wait_dscnt(0)
    else:
        rocdl.s_waitcnt(lgkmcnt=0)


def fetch(row, slot, thread):
    source = fx.to_llvm_ptr(row + thread)
    if get_rocm_arch() == "gfx1250":
        copy = dsl_loc_tracing(intrinsics.global_load_async_to_lds_b32)
        copy(source, fx.to_llvm_ptr(slot + thread), 0)
    else:
        copy = dsl_loc_tracing(intrinsics.global_load_async_lds)
        copy(source, fx.to_llvm_ptr(slot + thread // 64 * 64), 4, 0)
    rocdl.asyncmark()


@flyc.kernel
def sum_rows(rows: fx.Tensor, out: fx.Tensor, IN_FLIGHT: fx.Constexpr[int]):
    thread = fx.thread_idx.x
    ring = fx.SharedAllocator().allocate(Ring).peek().slots.ptr
    source = fx.get_iter(rows)
    total = fx.Float32(0)
    fetch(source, ring, thread)
    for row in fx.range_constexpr(ROWS - 1):
        fetch(source + (row + 1) * THREADS, ring + (row + 1) % 2 * THREADS, thread)
        rocdl.wait_asyncmark(IN_FLIGHT)
        total = total + fx.ptr_load(ring + row % 2 * THREADS + thread)
        finish_reads()
    rocdl.wait_asyncmark(0)
    out[thread] = total + fx.ptr_load(ring + (ROWS - 1) % 2 * THREADS + thread)


@flyc.jit
def launch(rows: fx.Tensor, out: fx.Tensor, stream: fx.Stream, IN_FLIGHT: fx.Constexpr[int]):
    sum_rows(rows, out, IN_FLIGHT).launch(grid=(1, 1, 1), block=(THREADS, 1, 1), stream=stream)


def total_of(rows, in_flight):
    out = torch.empty(THREADS, device="cuda")
    launch(rows, out, torch.cuda.current_stream(), in_flight)
    return out


if __name__ == "__main__":
    total_of(torch.ones(ROWS, THREADS, device="cuda"), int(sys.argv[1]))
