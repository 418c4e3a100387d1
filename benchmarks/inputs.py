"""Makes the benchmarks' inputs: IREE's own output, and generated kernels of any size."""

import subprocess
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, product
from pathlib import Path

_TARGET = ["--iree-hal-target-device=hip", "--iree-rocm-target=mi355x", "--iree-llvmgpu-use-direct-load"]
_MATMUL = """
func.func @matmul_{m}_{n}_{k}(%a: tensor<{m}x{k}x{t}>, %b: tensor<{n}x{k}x{t}>) -> tensor<{m}x{n}xf32> {{
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<{m}x{n}xf32>
  %c = linalg.fill ins(%zero : f32) outs(%empty : tensor<{m}x{n}xf32>) -> tensor<{m}x{n}xf32>
  %r = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                                      affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<{m}x{k}x{t}>, tensor<{n}x{k}x{t}>)
      outs(%c : tensor<{m}x{n}xf32>) -> tensor<{m}x{n}xf32>
  return %r : tensor<{m}x{n}xf32>
}}
"""
_KERNEL = """!src = memref<?xf32, #gpu.address_space<global>>
!lds = memref<2x256xf32, #gpu.address_space<workgroup>>
gpu.module @m [#rocdl.target<chip = "gfx942">] {{
  gpu.func @k(%a: !src) workgroup(%ring: !lds) kernel
      attributes {{known_block_size = array<i32: 256, 1, 1>}} {{
    %c0 = arith.constant 0 : index
    %tid = gpu.thread_id x
{body}
    gpu.return
  }}
}}
"""
_START = """    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c64 = arith.constant 64 : index
    %other = arith.xori %tid, %c64 : index
    amdgpu.gather_to_lds async %a[%tid], %ring[%c0, %tid] : f32, !src, !lds
    rocdl.asyncmark"""
_STEP = """    %next{n} = arith.addi {k}, %c1 : index
    %slot{n} = arith.remui {k}, %c2 : index
    %free{n} = arith.remui %next{n}, %c2 : index
    %from{n} = arith.addi %next{n}, %tid : index
    rocdl.wait.asyncmark {count}
    amdgpu.lds_barrier
    amdgpu.gather_to_lds async %a[%from{n}], %ring[%free{n}, %tid] : f32, !src, !lds
    rocdl.asyncmark
    %v{n} = memref.load %ring[%slot{n}, %other] : !lds
    memref.store %v{n}, %a[%from{n}] : !src"""
_END = "    rocdl.wait.asyncmark 0"


def tiny_kernel() -> str:
    """One transfer, in about ten lines."""
    return _KERNEL.format(body="    amdgpu.gather_to_lds %a[%tid], %ring[%c0, %tid] : f32, !src, !lds")


def looping_kernel(trips: int, count: int = 0) -> str:
    """A double-buffered loop. With a `count` above 0 it has a race."""
    loop = f"    %n = arith.constant {trips} : index\n    scf.for %k = %c0 to %n step %c1 {{"
    return _KERNEL.format(
        body="\n".join((_START, loop, _STEP.format(n="", k="%k", count=count), "    }", _END))
    )


def unrolled_kernel(lines: int, weak: Container[int] = ()) -> str:
    """The same, unrolled. The waits of the `weak` trips allow one mark too many."""
    trips = lines // (_STEP.count("\n") + 1)
    steps = (_STEP.format(n=n, k=f"%next{n - 1}" if n else "%c0", count=int(n in weak)) for n in range(trips))
    return _KERNEL.format(body="\n".join((_START, *steps, _END)))


def plain_function(number: int) -> str:
    """About 100 lines with no transfer."""
    steps = "".join(f"  %v{n + 1} = arith.muli %v{n}, %c : i32\n" for n in range(80 + number % 40))
    head = f"func.func @f{number}(%v0: i32) -> i32 {{\n  %c = arith.constant {number} : i32\n"
    return f"{head}{steps}  return %v1 : i32\n}}\n"


def _compile(compiler: Path, source: str, *flags: str) -> subprocess.CompletedProcess[str]:
    command = [str(compiler), "-", *_TARGET, "--mlir-disable-threading", *flags]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True)


def write_iree_kernels(compiler: Path, folder: Path, count: int) -> None:
    """Matmuls of different shapes, types and depths, each before and after its lowering to ROCDL."""

    def write(shape: tuple[int, int, int, str, int]) -> None:
        k, m, n, element, stages = shape
        flags = [f"--mlir-print-ir-{when}=iree-convert-to-rocdl" for when in ("before", "after")]
        flags += ["--mlir-print-ir-module-scope", f"--iree-llvmgpu-prefetch-num-stages={stages}"]
        source = _MATMUL.format(m=m, n=n, k=k + 128 * stages + 512 * (element == "bf16"), t=element)
        log = _compile(compiler, source, *flags, "--compile-to=executable-targets").stderr
        for stage, dump in zip(("amdgpu", "rocdl"), log.split("// -----// IR Dump")[1:], strict=True):
            if "to_lds" not in dump and "to.lds" not in dump:
                raise SystemExit(f"IREE used no transfer for {shape}")
            (folder / f"{'_'.join(map(str, shape))}.{stage}.mlir").write_text(dump.partition("\n")[2])

    shapes = product((1024, 2048, 4096), (128, 256, 512), (256, 1024), ("f16", "bf16"), (2, 3))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, islice(shapes, count // 2)))


def iree_pass_log(compiler: Path) -> str:
    """A dump after every pass of code generation."""
    source = _MATMUL.format(m=512, n=512, k=1024, t="f16")
    configured = _compile(compiler, source, "--compile-to=executable-configurations").stdout
    stages = ["--compile-from=executable-configurations", "--compile-to=executable-targets"]
    return _compile(compiler, configured, *stages, "--mlir-print-ir-after-all").stderr
