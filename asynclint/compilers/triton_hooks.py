"""Captures Triton and Gluon kernels, and stands in for Triton's GPU driver."""

import functools
import os
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from asynclint.checks.finding import Constant
from asynclint.compilers import device
from asynclint.compilers.patches import Patches, require_hooks
from asynclint.compilers.records import Callbacks, CompiledKernel, as_constant
from asynclint.project.launches import TRITON_OPTIONS
from asynclint.target.chips import Chip

_SUPPORTED = "3.9"
_WATCH_HOOKS = (
    "triton.knobs:compilation.listener",
    "triton.knobs:runtime.add_stages_inspection_hook",
    "triton.backends.compiler:Language.GLUON",
)
_COMPILE_ONLY_HOOKS = (
    "triton.runtime.driver:driver._active",
    "triton.runtime.jit:JITFunction.create_binder",
    "triton.runtime.autotuner:Autotuner.do_bench",
    "triton.compiler.compiler:max_shared_mem.cache_clear",
)

# Names the metadata that is added here, and keeps cache entries that hold it apart from the program's own.
# Change the number when that metadata changes.
_KEY = "asynclint_1"
_KNOBS = (
    "use_async_copy",
    "use_block_pingpong",
    "use_buffer_ops",
    "use_in_thread_transpose",
    "use_coexec_scheduler",
    "use_expert_scheduling",
)


def watch(patches: Patches, callbacks: Callbacks) -> None:
    """Reports each kernel that Triton compiles for an AMD GPU, or loads from its cache."""
    require_hooks("triton", _SUPPORTED, _WATCH_HOOKS)
    knobs = import_module("triton.knobs")
    capture_id = uuid.uuid4().hex
    seen: set[str] = set()

    def inspect_stages(theirs: Any, *args: Any) -> tuple[str, str] | None:
        if not args:
            # The first keys the cache on disk. The second keys the one in memory, whose hits reach no
            # listener, so each capture starts it afresh.
            on_disk, in_memory = theirs() if theirs else ("", "")
            return f"{on_disk}{_KEY}", f"{in_memory}{capture_id}"
        if theirs:
            theirs(*args)
        _, stages, options, *_ = args
        if "amdgcn" in stages:
            _keep_texts(stages, _configuration(options, knobs.amd))
        return None

    def listen(theirs: Any, *, src: Any, metadata: dict[str, Any], **rest: Any) -> None:
        if theirs:
            theirs(src=src, metadata=metadata, **rest)
        if metadata["hash"] in seen:
            return
        seen.add(metadata["hash"])
        if "ir" in metadata.get(_KEY, ()):
            callbacks.on_kernel(_record(src, metadata))
        elif metadata["target"].backend == "hip":
            callbacks.on_problem(f"kernel `{src.name}` was not captured: Triton did not lower it from MLIR")

    patches.set_environment("TRITON_DISABLE_LINE_INFO", None)
    _chain(patches, knobs.runtime, "add_stages_inspection_hook", inspect_stages)
    _chain(patches, knobs.compilation, "listener", listen)


def compile_only(patches: Patches, callbacks: Callbacks, chip: Chip) -> None:
    """As `watch`, and makes Triton compile for `chip` and launch nothing."""
    watch(patches, callbacks)
    require_hooks("triton", _SUPPORTED, _COMPILE_ONLY_HOOKS)
    patches.set_environment("TRITON_OVERRIDE_ARCH", None)
    for role in ("_active", "_default"):
        patches.set(import_module("triton.runtime.driver").driver, role, _Driver(chip, callbacks))

    forget_lds_limit = import_module("triton.compiler.compiler").max_shared_mem.cache_clear
    forget_lds_limit()
    patches.callback(forget_lds_limit)

    # A function remembers its target, and its launchers, by the number of the device.
    def run(original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        patches.set_once(function, "device_caches", defaultdict(function.create_binder))
        return original(function, *args, **kwargs)

    patches.wrap(import_module("triton.runtime.jit").JITFunction, "run", run)

    # The autotuner still prunes and tries its configurations, but its choice must not outlive the capture.
    def tune(original: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        patches.set_once(tuner, "cache", {})
        patches.set_once(tuner, "cache_results", False)
        patches.set_once(tuner, "do_bench", _call_once)
        return original(tuner, *args, **kwargs)

    patches.wrap(import_module("triton.runtime.autotuner").Autotuner, "run", tune)
    patches.set(import_module("triton.testing"), "do_bench", _call_once)
    patches.set(import_module("triton.testing"), "do_bench_cudagraph", _call_once)


def _chain(patches: Patches, knobs: Any, name: str, hook: Callable[..., Any]) -> None:
    """Installs `hook` so that the program cannot displace it. It gets the program's hook, or None, first."""

    def get(self: Any) -> Any:
        return functools.partial(hook, vars(self).get(name))

    def put(self: Any, theirs: Any) -> None:
        if isinstance(theirs, functools.partial) and theirs.func is hook:  # it puts back what it read
            theirs = theirs.args[0]
        vars(self)[name] = theirs

    patches.set(type(knobs), name, property(get, put))


def _keep_texts(stages: dict[str, Any], configuration: dict[str, Constant]) -> None:
    """Makes the stages put the IR and the assembly in the metadata, which Triton always caches."""
    make_llir, make_binary = stages["llir"], stages["hsaco"]

    def llir(module: Any, metadata: dict[str, Any]) -> Any:
        result = make_llir(module, metadata)  # lowers `module` in place
        metadata[_KEY] = {"ir": str(module), "configuration": configuration}
        return result

    def binary(assembly: str, metadata: dict[str, Any]) -> Any:
        metadata.setdefault(_KEY, {})["assembly"] = assembly
        return make_binary(assembly, metadata)

    stages.update(llir=llir, hsaco=binary)


def _configuration(options: Any, knobs: Any) -> dict[str, Constant]:
    """The launch options, and the knobs by their environment variables. None leaves a knob to Triton."""
    settings = {name: getattr(options, name) for name in TRITON_OPTIONS if hasattr(options, name)}
    for name, knob in knobs.knob_descriptors.items():
        if name in _KNOBS:
            settings[knob.key] = getattr(knobs, name)
    return {name: as_constant(value) for name, value in settings.items()}


def _record(source: Any, metadata: dict[str, Any]) -> CompiledKernel:
    constants = {}
    for (position, *indices), value in getattr(source, "constants", {}).items():
        name = source.fn.arg_names[position] + "".join(f"[{index}]" for index in indices)
        constants[name] = as_constant(import_module("triton.language.core")._unwrap_if_constexpr(value))
    return CompiledKernel(
        name=metadata["name"],
        source=os.path.abspath(_file_of(source)),
        language="Gluon" if source.language.name == "GLUON" else "tl",
        chip=metadata["arch"],
        # Here `num_warps` counts the warps of all partitions of a warp-specialized kernel.
        workgroup_size=(metadata["num_warps"] * metadata["warp_size"], 1, 1),
        dynamic_lds_bytes=metadata["shared"],
        constants=constants,
        **metadata[_KEY],
    )


def _file_of(source: Any) -> str:
    """The file of a kernel's function, or else of the IR that the program compiled."""
    return str(source.fn.fn.__code__.co_filename if hasattr(source, "fn") else source.path)


def _call_once(
    fn: Callable[[], object], *_: Any, quantiles: Sequence[float] | None = None, **options: Any
) -> float | list[float]:
    """Stands in for `triton.testing.do_bench`, with the same shape of result."""
    fn()
    if quantiles and len(quantiles) > 1:
        return [device.ELAPSED_MS] * len(quantiles)
    return [device.ELAPSED_MS] if options.get("return_mode") == "all" else device.ELAPSED_MS


class _Driver:
    """A Triton driver for one GPU, which loads and launches nothing."""

    def __init__(self, chip: Chip, callbacks: Callbacks) -> None:
        self._chip = chip
        self._callbacks = callbacks
        self.utils = self

    def get_current_target(self) -> Any:
        return import_module("triton.backends.compiler").GPUTarget(
            "hip", self._chip.name, self._chip.wave_size
        )

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, index: int) -> None:
        pass

    def get_current_stream(self, index: int | None = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return import_module("torch").device("cuda", 0)

    def get_device_interface(self) -> Any:
        return import_module("torch").cuda

    def get_benchmarker(self) -> Callable[..., object]:
        return _call_once

    def get_device_properties(self, index: int) -> dict[str, object]:
        return {
            "arch": self._chip.name,
            "warpSize": self._chip.wave_size,
            "max_shared_mem": self._chip.lds_bytes,
            "max_num_regs": device.REGISTERS_PER_UNIT,
            "max_threads_per_sm": device.THREADS_PER_UNIT,
            "multiprocessor_count": device.COMPUTE_UNITS,
        }

    def load_binary(self, *_: object) -> tuple[None, None, int, int, int]:
        """Returns no module, so that Triton never asks a real driver to unload one."""
        registers, spills = 1, 0
        return None, None, registers, spills, device.THREADS_PER_WORKGROUP

    def launcher_cls(self, source: object, metadata: object) -> Callable[..., None]:
        return lambda *_: self._callbacks.on_skipped_launch()
