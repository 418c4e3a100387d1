"""An autotuned matrix product in `tl`, where Triton places every transfer, wait and barrier."""

import torch
import triton
import triton.language as tl


@triton.autotune(
    [triton.Config({"DEPTH": 32}, num_stages=2), triton.Config({"DEPTH": 64}, num_stages=3, num_warps=2)],
    key=["k"],
    cache_results=True,
)
@triton.jit
def matmul(a, b, c, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    edge, inner = tl.arange(0, TILE), tl.arange(0, DEPTH)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        x = tl.load(a + edge[:, None] * k + (start + inner)[None, :])
        y = tl.load(b + (start + inner)[:, None] * TILE + edge[None, :])
        total = tl.dot(x, y, total)
    tl.store(c + edge[:, None] * TILE + edge[None, :], total)


def product(a, b):
    assert a.is_cuda and b.is_cuda
    c = torch.empty(64, 64, device=a.device)
    matmul[(1,)](a, b, c, a.shape[1], TILE=64)
    return c


if __name__ == "__main__":
    product(torch.randn(64, 512, device="cuda").half(), torch.randn(512, 64).half().cuda())
    torch.cuda.synchronize()
    print("multiplied")
