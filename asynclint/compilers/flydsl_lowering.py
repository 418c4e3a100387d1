"""Compiles one kernel of a traced FlyDSL module to assembly, with FlyDSL's own passes and no linker."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from asynclint.checks.finding import Constant
from asynclint.compilers.records import CompiledKernel

_LINE_TABLES = "ensure-debug-info-scope-on-llvm-func{emission-kind=LineTablesOnly}"
_BITCODE = "amdgcn/bitcode"
_DEVICE_FUNCTION = re.compile(r"@__oc[mk]l_")


def kernel_names(module: Any) -> list[str]:
    """The symbols of the kernels in a traced module."""
    return [_symbol(kernel) for kernel in _kernels(module)]


def compile_kernel(
    text: str,
    name: str,
    source: str,
    pipeline: Any,
    chip: str,
    constants: dict[str, Constant],
    configuration: dict[str, Constant],
) -> CompiledKernel:
    """Compiles the kernel `name` of the module in `text`. Its launches stay in the IR, and no others."""
    jit = import_module("flydsl.compiler.jit_function")
    llvm_options = import_module("flydsl.compiler.llvm_options").llvm_options

    with jit._create_mlir_context(), llvm_options(pipeline.llvm_opts or {}):
        module = jit.ir.Module.parse(text)
        workgroup_size = _isolate(module, name)
        # The last pass is the one that links.
        jit._run_pipeline(module, pipeline.fragments[:-1], verifier=True, print_after_all=False)
        ir = module.operation.get_asm(enable_debug_info=True)
        dynamic_lds = _dynamic_lds(module)
        with _toolkit(ir) as toolkit:
            to_assembly = [_LINE_TABLES, f'gpu-module-to-binary{{format=isa toolkit="{toolkit}"}}']
            jit._run_pipeline(module, to_assembly, verifier=True, print_after_all=False)
        assembly = _assembly(module)

    return CompiledKernel(
        name=name,
        source=source,
        language="FlyDSL",
        chip=chip,
        workgroup_size=workgroup_size,
        dynamic_lds_bytes=dynamic_lds,
        constants=constants,
        configuration=configuration,
        ir=ir,
        assembly=assembly,
    )


@contextmanager
def _toolkit(ir: str) -> Iterator[str]:
    """The root of ROCm's device libraries, which hold functions such as `tanh`. With no ROCm, Triton's do.

    They must be inlined as on a GPU: a call that is left in the assembly would add waits.
    """
    root = import_module("flydsl._mlir._mlir_libs._mlirDialectsFlyROCDL").rocm_path()
    if not _DEVICE_FUNCTION.search(ir) or Path(root, _BITCODE).is_dir():
        yield root
        return
    triton = find_spec("triton")
    if not triton or not triton.origin:
        raise RuntimeError(
            "the kernel calls ROCm's device libraries: set ROCM_PATH, or install triton for its copy"
        )
    with tempfile.TemporaryDirectory(prefix="asynclint-") as root:
        Path(root, _BITCODE).parent.mkdir()
        Path(root, _BITCODE).symlink_to(Path(triton.origin).parent / "backends/amd/lib")
        yield root


def _isolate(module: Any, name: str) -> tuple[int, int, int] | None:
    """Erases the other kernels and their launches. Returns the workgroup size of `name`, if it is known."""
    for launch in _launches(module):
        if launch.kernel.value[-1] != name:
            launch.erase()
    for kernel in _kernels(module):
        if _symbol(kernel) != name:
            kernel.erase()
    (kernel,) = _kernels(module)
    if "known_block_size" not in kernel.attributes:
        return None
    x, y, z = kernel.attributes["known_block_size"]
    return x, y, z


def _dynamic_lds(module: Any) -> int | None:
    """The most dynamic LDS that a launch asks for, or None if one of them computes it at run time."""
    sizes = [0]
    for launch in _launches(module):
        if (size := launch.dynamicSharedMemorySize) is not None:
            if getattr(size.owner, "OPERATION_NAME", None) != "llvm.mlir.constant":
                return None
            sizes.append(size.owner.attributes["value"].value)
    return max(sizes)


def _assembly(module: Any) -> str:
    object_attribute = import_module("flydsl._mlir.dialects.gpu").ObjectAttr
    (binary,) = _children(module.body, "gpu.binary")
    return bytes(object_attribute(binary.attributes["objects"][0]).object).decode()


def _kernels(module: Any) -> list[Any]:
    return [
        function
        for gpu_module in _children(module.body, "gpu.module")
        for function in _children(gpu_module.regions[0].blocks[0], "gpu.func")
        if "kernel" in function.attributes or "gpu.kernel" in function.attributes
    ]


def _launches(module: Any) -> list[Any]:
    """The launches in the host code, at any depth."""
    found = []
    pending = [op for op in module.body.operations if op.operation.name != "gpu.module"]
    while pending:
        op = pending.pop()
        if op.operation.name == "gpu.launch_func":
            found.append(op)
        pending += [inner for region in op.regions for block in region.blocks for inner in block.operations]
    return found


def _children(block: Any, name: str) -> list[Any]:
    return [op for op in block.operations if op.operation.name == name]


def _symbol(function: Any) -> str:
    return str(function.attributes["sym_name"].value)
