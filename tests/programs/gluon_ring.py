"""Sums rows through two LDS buffers, in Gluon, on gfx950 or gfx1250.

The argument is the count of the wait in the loop: 1 is correct, and 2 is racy.
"""

import sys

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

TARGET = triton.runtime.driver.active.get_current_target()
LANES = gl.constexpr(TARGET.warp_size)
if TARGET.arch == "gfx1250":
    from triton.experimental.gluon.language.amd.gfx1250 import async_copy

    copy = async_copy.global_to_shared
else:
    from triton.experimental.gluon.language.amd.cdna4 import async_copy

    copy = async_copy.global_load_to_shared


@gluon.jit
def fetch(slot, pointers):
    copy(slot, pointers)
    async_copy.commit_group()


@gluon.jit
def sum_rows(rows, out, count, IN_FLIGHT: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [LANES], [4], [0])
    ring = gl.allocate_shared_memory(gl.float32, [2, 512], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    columns = gl.arange(0, 512, layout)
    total = gl.zeros([512], gl.float32, layout)
    fetch(ring.index(0), rows + columns)
    for row in range(count - 1):
        fetch(ring.index((row + 1) % 2), rows + (row + 1) * 512 + columns)
        async_copy.wait_group(IN_FLIGHT)
        total += ring.index(row % 2).load(layout)
    async_copy.wait_group(0)
    gl.store(out + columns, total + ring.index((count - 1) & 1).load(layout))


def total_of(rows, in_flight):
    out = torch.empty(512, device="cuda")
    sum_rows[(1,)](rows, out, len(rows), IN_FLIGHT=in_flight)
    return out


if __name__ == "__main__":
    total_of(torch.ones(16, 512, device="cuda"), int(sys.argv[1]))
