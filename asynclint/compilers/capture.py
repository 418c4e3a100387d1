"""The context manager that hooks into whichever of Triton, FlyDSL and PyTorch a program imports."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from asynclint.compilers import flydsl_hooks, torch_hooks, triton_hooks
from asynclint.compilers.patches import Patches
from asynclint.compilers.records import Callbacks, CompiledKernel, UnsupportedVersionError
from asynclint.project.errors import UsageError
from asynclint.project.settings import parse_chipsets
from asynclint.target.chips import CHIPS, Chip


@contextmanager
def capture(
    chip: Chip | None,
    *,
    on_kernel: Callable[[CompiledKernel], None],
    on_problem: Callable[[str], None],
    on_skipped_launch: Callable[[], None] = lambda: None,
) -> Iterator[None]:
    """Calls `on_kernel` once for each distinct kernel that this process compiles or takes from a cache.

    With a `chip`, kernels are compiled for it and need no GPU: tensors on `cuda` live on the CPU, each
    autotuning configuration is compiled, and `on_skipped_launch` is called in place of each launch.
    With None, the program runs as it would.

    `on_problem` is told when kernels cannot be captured. If a compiler lacks the hooks, its import also
    raises `UnsupportedVersionError`; the callback is there because a program may swallow that.
    """
    callbacks = Callbacks(on_kernel, on_problem, on_skipped_launch)

    def install(hooks: Callable[[], None]) -> None:
        try:
            hooks()
        except UnsupportedVersionError as error:
            on_problem(str(error))
            raise

    with Patches() as patches:
        hooks = {}
        if chip:
            hooks["torch"] = partial(torch_hooks.simulate_gpu, patches, chip)
            hooks["triton"] = partial(triton_hooks.compile_only, patches, callbacks, chip)
            hooks["flydsl"] = partial(flydsl_hooks.select_chip, patches, chip)
            hooks["flydsl.compiler"] = partial(flydsl_hooks.compile_only, patches, callbacks)
            hooks["flydsl.autotune"] = partial(flydsl_hooks.compile_each_configuration, patches)
        else:
            hooks["triton"] = partial(triton_hooks.watch, patches, callbacks)
            hooks["flydsl.compiler"] = partial(flydsl_hooks.watch, patches, callbacks)
        for module, each in hooks.items():
            patches.after_import(module, partial(install, each))
        yield


def compilable_chip(name: str) -> Chip:
    """The chip of this name. Raises `UsageError` for a generic target, which neither compiler takes."""
    match parse_chipsets(name):
        case [known] if known in CHIPS:
            return CHIPS[known]
    raise UsageError(f"cannot compile for `{name}`: name one chip, such as gfx950")
