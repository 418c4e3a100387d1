"""Makes PyTorch behave as a ROCm build with one GPU, while each tensor lives on the CPU.

Every CPU tensor then says that it is on `cuda:0`, since wrappers of kernels assert that.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace
from typing import Any, Self

from asynclint.compilers import device
from asynclint.compilers.patches import Patches, require_hooks
from asynclint.target.chips import Chip

_SUPPORTED = "2.16"
_HOOKS = (
    "torch.overrides:TorchFunctionMode",
    "torch.utils._device:DeviceContext",
    "torch.serialization:default_restore_location",
    "torch:accelerator",
    "torch.compiler:set_stance",
)
_HIP_VERSION = "7.0.0"
_WITHOUT_EFFECT = (
    "_sleep",
    "empty_cache",
    "init",
    "reset_peak_memory_stats",
    "set_device",
    "set_rng_state",
    "set_stream",
    "set_sync_debug_mode",
    "synchronize",
)
# The functions of `torch.accelerator` that answer as one of `torch.cuda` does.
_ACCELERATOR_QUERIES = {
    "current_device_index": "current_device",
    "current_stream": "current_stream",
    "device_count": "device_count",
    "empty_cache": "empty_cache",
    "get_memory_info": "mem_get_info",
    "is_available": "is_available",
    "max_memory_allocated": "max_memory_allocated",
    "memory_allocated": "memory_allocated",
    "memory_reserved": "memory_reserved",
    "memory_stats": "memory_stats",
    "reset_peak_memory_stats": "reset_peak_memory_stats",
    "set_device_index": "set_device",
    "set_stream": "set_stream",
    "synchronize": "synchronize",
}


def simulate_gpu(patches: Patches, chip: Chip) -> None:
    """Maps `cuda` to the CPU, and answers the queries of `torch.cuda` for `chip`."""
    require_hooks("torch", _SUPPORTED, _HOOKS)
    torch = import_module("torch")
    _map_devices(patches, torch)
    patches.set(torch.version, "hip", torch.version.hip or _HIP_VERSION)
    answers = _answers(torch, chip)
    for name, answer in answers.items():
        patches.set(torch.cuda, name, _returning(answer))
    for name, query in _ACCELERATOR_QUERIES.items():
        patches.set(torch.accelerator, name, _returning(answers[query]))
    # Launchers call these private functions, since they are faster.
    patches.set(torch._C, "_cuda_getCurrentRawStream", _returning(_Stream.cuda_stream))
    patches.set(torch._C, "_cuda_getDevice", _returning(answers["current_device"]))
    for name in ("MemPool", "device", "device_of", "graph", "stream", "use_mem_pool"):
        patches.set(torch.cuda, name, _Scope)
    for name, stand_in in {"Stream": _Stream, "ExternalStream": _Stream, "Event": _Event}.items():
        patches.set(torch.cuda, name, stand_in)
    patches.set(torch.cuda, "CUDAGraph", _Graph)
    # Inductor needs a real device. Run eagerly, a compiled function still reaches the program's own kernels.
    patches.after_import(
        "torch._dynamo", lambda: patches.enter_context(torch.compiler.set_stance("force_eager"))
    )


def _returning(answer: object) -> Callable[..., object]:
    return lambda *_, **__: answer


def _answers(torch: Any, chip: Chip) -> dict[str, object]:
    """What each function of `torch.cuda` returns, whatever its arguments."""
    digits = chip.name.removeprefix("gfx")
    major, minor = int(digits[:-2]), int(digits[-2])
    properties = SimpleNamespace(
        name=f"AMD {chip.name}",
        gcnArchName=chip.name,
        major=major,
        minor=minor,
        warp_size=chip.wave_size,
        shared_memory_per_block=chip.lds_bytes,
        shared_memory_per_multiprocessor=chip.lds_bytes,
        multi_processor_count=device.COMPUTE_UNITS,
        max_threads_per_block=device.THREADS_PER_WORKGROUP,
        max_threads_per_multi_processor=device.THREADS_PER_UNIT,
        regs_per_multiprocessor=device.REGISTERS_PER_UNIT,
        total_memory=device.MEMORY_BYTES,
        L2_cache_size=device.L2_BYTES,
    )
    stream = _Stream()
    return dict.fromkeys(_WITHOUT_EFFECT) | {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "current_stream": stream,
        "default_stream": stream,
        "get_device_name": properties.name,
        "get_device_capability": (major, minor),
        "get_device_properties": properties,
        "get_rng_state": torch.get_rng_state(),
        "graph_pool_handle": (0, 0),
        "mem_get_info": (device.MEMORY_BYTES, device.MEMORY_BYTES),
        "memory_stats": {},
        "memory_allocated": 0,
        "memory_reserved": 0,
        "max_memory_allocated": 0,
    }


def _map_devices(patches: Patches, torch: Any) -> None:
    """Sends what is meant for `cuda` to the CPU, in this thread and in those that start later."""
    tensor, gpu = torch.Tensor, torch.device("cuda", 0)
    claims = {tensor.device.__get__: gpu, tensor.is_cuda.__get__: True, tensor.get_device: 0}
    # These call back into the program, which must see the same devices there.
    reentrant = (tensor.backward, torch.autograd.backward, torch.autograd.grad)
    operators = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)
    redispatch = getattr(torch.overrides, "redispatch_function", None)

    def on_cpu(place: Any) -> Any:
        is_gpu = isinstance(place, str | torch.device) and str(place).partition(":")[0] == "cuda"
        return "cpu" if is_gpu or type(place) is int else place

    class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs = dict(kwargs or {})
            if func in claims and args[0].is_cpu:
                return claims[func]
            if func in (tensor.cuda, tensor.pin_memory, tensor.record_stream):
                return args[0]
            if func is tensor.to and len(args) > 1:
                args = (args[0], on_cpu(args[1]), *args[2:])
            if "device" in kwargs and func is not torch.device:
                kwargs["device"] = on_cpu(kwargs["device"])
            kwargs.pop("pin_memory", None)
            if redispatch and (func in reentrant or isinstance(func, operators)):
                with self:
                    return redispatch(func, types, args, kwargs)
            return func(*args, **kwargs)

    generator = torch.Generator

    class AnyGenerator(type(generator)):  # type: ignore[misc]
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, generator)

    class Generator(metaclass=AnyGenerator):
        def __new__(cls, device: Any = "cpu") -> Any:
            return generator(on_cpu(device))

    def start_thread(original: Any, thread: threading.Thread) -> None:
        run = thread.run

        def run_in_mode() -> None:
            with Mode():
                run()

        patches.set(thread, "run", run_in_mode)
        original(thread)

    # The default device is a mode too, which runs after this one.
    default_device = import_module("torch.utils._device").DeviceContext
    patches.wrap(default_device, "__init__", lambda original, self, device: original(self, on_cpu(device)))
    patches.wrap(
        torch.serialization,
        "default_restore_location",
        lambda original, storage, location: original(storage, on_cpu(location)),
    )
    patches.set(torch, "Generator", Generator)
    patches.wrap(threading.Thread, "start", start_thread)
    patches.enter_context(Mode())


def _do_nothing(*_: object, **__: object) -> None:
    pass


class _Scope(nullcontext[None]):
    """Selects a device, a stream, a graph or a memory pool, of which there is only one."""

    def __init__(self, *_: object, **__: object) -> None:
        super().__init__()


class _Event:
    __init__ = record = wait = synchronize = _do_nothing

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: Self) -> float:
        return device.ELAPSED_MS


class _Stream(_Scope):
    cuda_stream = 0
    device_index = 0
    synchronize = wait_event = wait_stream = _do_nothing

    @property
    def device(self) -> Any:
        return import_module("torch").device("cuda", 0)

    def query(self) -> bool:
        return True

    def record_event(self, event: _Event | None = None) -> _Event:
        return event or _Event()


class _Graph:
    __init__ = capture_begin = capture_end = pool = replay = reset = _do_nothing
