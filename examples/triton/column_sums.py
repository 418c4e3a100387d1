"""A Gluon kernel with a race: its wait leaves both buffers in flight, and should be `wait_group(1)`."""

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.cdna4 import async_copy


@gluon.jit
def column_sums_kernel(rows, out, count, WIDTH: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [64], [4], [0])
    ring = gl.allocate_shared_memory(gl.float32, [2, WIDTH], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    columns = gl.arange(0, WIDTH, layout)
    total = gl.zeros([WIDTH], gl.float32, layout)
    async_copy.buffer_load_to_shared(ring.index(0), rows, columns)
    async_copy.commit_group()
    for row in range(count):
        following = gl.minimum(row + 1, count - 1) * WIDTH + columns
        async_copy.buffer_load_to_shared(ring.index((row + 1) % 2), rows, following)
        async_copy.commit_group()
        async_copy.wait_group(2)
        total += ring.index(row % 2).load(layout)
    async_copy.wait_group(0)
    gl.store(out + columns, total)


def column_sums(rows):
    count, width = rows.shape
    out = torch.empty(width, device=rows.device)
    column_sums_kernel[(1,)](rows, out, count, WIDTH=width)
    return out


if __name__ == "__main__":
    column_sums(torch.randn(100, 256, device="cuda"))
