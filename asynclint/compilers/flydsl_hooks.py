"""Captures FlyDSL kernels, and keeps FlyDSL from linking and launching them."""

import hashlib
import inspect
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

from asynclint.checks.finding import Constant
from asynclint.compilers.flydsl_lowering import compile_kernel, kernel_names
from asynclint.compilers.patches import Patches, require_hooks
from asynclint.compilers.records import Callbacks, as_constant
from asynclint.target.chips import Chip

_SUPPORTED = "0.6"
_WATCH_HOOKS = (
    "flydsl.compiler.jit_function:MlirCompiler.prepare",
    "flydsl.compiler.jit_function:_create_mlir_context",
    "flydsl.compiler.jit_function:_run_pipeline",
    "flydsl.compiler.kernel_function:KernelFunction._emit_kernel",
    "flydsl.compiler.llvm_options:llvm_options",
    "flydsl._mlir._mlir_libs._mlirDialectsFlyROCDL:rocm_path",
)
_COMPILE_ONLY_HOOKS = (
    "flydsl.compiler.jit_function:MlirCompiler.compile",
    "flydsl.compiler.jit_function:JitFunction._ensure_cache_manager",
    "flydsl.compiler.jit_function:_call_state_from_spec",
    "flydsl.compiler.jit_function:_is_compile_placeholder",
    "flydsl.compiler.jit_argument:DLTensorJitArg",
    "flydsl.compiler.jit_argument:JitArgumentRegistry.register",
)
_AUTOTUNE_HOOKS = (
    "flydsl.autotune:Autotuner.resolve_config",
    "flydsl.autotune:Autotuner._make_key",
    "flydsl.autotune:Autotuner._prune",
    "flydsl.autotune:Autotuner._run_config",
)


def watch(patches: Patches, callbacks: Callbacks, *, raise_errors: bool = False) -> None:
    """Reports each kernel that FlyDSL traces, which it does before it looks in any cache.

    With `raise_errors`, a kernel that does not compile fails the program's call. Otherwise that is left
    to FlyDSL's own compilation, which follows.
    """
    require_hooks("flydsl", _SUPPORTED, _WATCH_HOOKS)
    constants: dict[str, dict[str, Constant]] = {}  # by symbol, as last traced
    sources: dict[str, str] = {}
    seen: set[bytes] = set()

    def emit_kernel(original: Any, kernel: Any, context: Any, args: Any, kwargs: Any, **options: Any) -> Any:
        emitted = original(kernel, context, args, kwargs, **options)
        constants[emitted[0]] = _constants(kernel, args, kwargs)
        sources[emitted[0]] = os.path.abspath(inspect.unwrap(kernel._func).__code__.co_filename)
        return emitted

    def prepare(original: Any, module: Any, *, backend: Any, compile_hints: Any, **options: Any) -> Any:
        _, pipeline = prepared = original(module, backend=backend, compile_hints=compile_hints, **options)
        if backend.target.backend != "rocm":
            return prepared
        # With locations, since two kernels may differ in nothing else.
        text = module.operation.get_asm(enable_debug_info=True, assume_verified=True)
        hints = {name: as_constant(value) for name, value in compile_hints.items()}
        for name in kernel_names(module):
            key = hashlib.sha256(f"{name}{pipeline}{text}".encode()).digest()
            if key in seen:
                continue
            try:
                kernel = compile_kernel(
                    text,
                    name,
                    sources.get(name, os.path.abspath(sys.argv[0])),
                    pipeline,
                    backend.target.arch,
                    constants.get(name, {}),
                    hints,
                )
            except Exception as error:
                if raise_errors:
                    raise
                callbacks.on_problem(f"kernel `{name}` was not captured: {error}")
            else:
                callbacks.on_kernel(kernel)
            seen.add(key)
        return prepared

    patches.wrap(import_module("flydsl.compiler.kernel_function").KernelFunction, "_emit_kernel", emit_kernel)
    patches.wrap(import_module("flydsl.compiler.jit_function").MlirCompiler, "prepare", prepare)


def select_chip(patches: Patches, chip: Chip) -> None:
    """Makes FlyDSL take `chip` for the machine's GPU."""
    patches.set_environment("FLYDSL_GPU_ARCH", chip.name)
    for overriding in ("ARCH", "FLYDSL_RUNTIME_RUN_ONLY"):
        patches.set_environment(overriding, None)


def compile_only(patches: Patches, callbacks: Callbacks) -> None:
    """As `watch`, and makes FlyDSL build no binary and launch nothing."""
    watch(patches, callbacks, raise_errors=True)
    require_hooks("flydsl", _SUPPORTED, _COMPILE_ONLY_HOOKS)
    jit = import_module("flydsl.compiler.jit_function")
    arguments = import_module("flydsl.compiler.jit_argument")

    def detach_caches(function: Any) -> None:
        # What stands in for a binary must reach no cache that a real launch reads.
        patches.set_once(function, "cache_manager", None)
        patches.set_once(function, "_mem_cache", {})

    def skip_launch(_: object) -> None:
        callbacks.on_skipped_launch()

    def is_placeholder(original: Any, value: Any, **options: Any) -> Any:
        # DLPack tells where a tensor really is, and `flyc.compile` would leave out its launch unreported.
        return not isinstance(value, arguments.DLTensorJitArg) and original(value, **options)

    patches.set(jit.JitFunction, "_ensure_cache_manager", detach_caches)
    patches.set(jit.MlirCompiler, "compile", lambda text, **_: jit.ir.Module.parse(text))
    patches.set(jit, "_call_state_from_spec", lambda *_: skip_launch)
    patches.wrap(jit, "_is_compile_placeholder", is_placeholder)

    # FlyDSL knows only the class of streams that it saw on import: PyTorch's, or the one that stands in.
    cuda = import_module("torch.cuda")
    for stream in (cuda.Stream, cuda.streams.Stream):
        if arguments.JitArgumentRegistry.get(stream)[0] is None:
            arguments.JitArgumentRegistry.register(stream)(arguments.Stream)


def compile_each_configuration(patches: Patches) -> None:
    """Makes the autotuner compile all of its configurations, and neither time them nor store a choice."""
    require_hooks("flydsl", _SUPPORTED, _AUTOTUNE_HOOKS)

    def resolve_config(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        patches.set_once(tuner, "cache", {})
        key = tuner._make_key(args, kwargs)
        if key not in tuner.cache:
            compiled = _compile_configurations(tuner, args, kwargs)
            tuner.cache[key] = tuner.default(*args, **kwargs) if tuner.default else compiled[0]
        return tuner.cache[key]

    patches.set(import_module("flydsl.autotune").Autotuner, "resolve_config", resolve_config)


def _compile_configurations(tuner: Any, args: Any, kwargs: Any) -> list[Any]:
    """Returns the configurations that compile. FlyDSL's autotuner also passes over those that do not."""
    configurations = tuner.configs(*args, **kwargs) if callable(tuner.configs) else tuner.configs
    compiled, failure = [], None
    for configuration in tuner._prune(configurations, args, kwargs):
        try:
            tuner._run_config(configuration, args, kwargs)
        except Exception as error:
            failure = error
            print(f"asynclint: {configuration} does not compile: {error}", file=sys.stderr)
        else:
            compiled.append(configuration)
    if not compiled and not tuner.default:
        raise RuntimeError("no autotuning configuration compiles") from failure
    return compiled


def _constants(kernel: Any, args: Any, kwargs: Any) -> dict[str, Constant]:
    """The kernel's constexpr arguments, and the scalars that it takes from the function that built it."""
    found = {}
    function = inspect.unwrap(kernel._func)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable was never assigned
            if isinstance(cell.cell_contents, bool | int | float | str):
                found[name] = cell.cell_contents
    is_constexpr = import_module("flydsl.expr.typing").Constexpr.is_constexpr_annotation
    bound = kernel._sig.bind(*args, **kwargs)
    bound.apply_defaults()
    for name, value in bound.arguments.items():
        if is_constexpr(kernel._sig.parameters[name].annotation):
            found[name] = value
    return {name: as_constant(value) for name, value in found.items()}
