"""A kernel that Triton pipelines, so that the compiler places each transfer, wait and barrier."""

import torch
import triton
import triton.language as tl


@triton.jit
def tile_product_kernel(left, right, out, depth, TILE: tl.constexpr):
    span = tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, depth, TILE):
        x = tl.load(left + span[:, None] * depth + (start + span)[None, :])
        y = tl.load(right + (start + span)[:, None] * TILE + span[None, :])
        total = tl.dot(x, y, total)
    tl.store(out + span[:, None] * TILE + span[None, :], total)


def tile_product(left, right, stages):
    """left @ right, for matrices of tile x depth and depth x tile."""
    tile, depth = left.shape
    out = torch.empty(tile, tile, device=left.device)
    tile_product_kernel[(1,)](left, right, out, depth, TILE=tile, num_stages=stages)
    return out
