"""What a capture reports. It is plain data, with no object of any compiler in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from asynclint.checks.finding import Constant

Language = Literal["tl", "Gluon", "FlyDSL"]


@dataclass(frozen=True)
class CompiledKernel:
    """One kernel, compiled with one set of constants for one chip."""

    name: str  # its symbol, in both the IR and the assembly
    source: str  # the absolute path of the Python file that defines it
    language: Language
    chip: str
    workgroup_size: tuple[int, int, int] | None  # in threads; None if it is chosen at run time
    dynamic_lds_bytes: (
        int | None
    )  # what the launch gives, which in Triton is all; None if it is chosen at run time
    constants: dict[str, Constant]  # constexpr arguments, and in FlyDSL the scalars of the closure
    configuration: dict[str, Constant]  # the compiler's settings, under the names that an author types
    ir: str  # MLIR in the LLVM dialect, with source locations
    assembly: str  # with `.loc` lines


@dataclass(frozen=True)
class Callbacks:
    """Where the hooks report to. Each is called on the thread that compiles or launches."""

    on_kernel: Callable[[CompiledKernel], None]
    on_problem: Callable[[str], None]  # the message says why some kernels were not captured
    on_skipped_launch: Callable[[], None]


class UnsupportedVersionError(Exception):
    """The installed version of a package lacks a hook that a capture needs."""


def as_constant(value: object) -> Constant:
    """Keeps a scalar, and spells any other value, such as a type or a layout, as text."""
    if value is None or (
        isinstance(value, bool | int | float | str) and type(value).__module__ == "builtins"
    ):
        return value
    return str(getattr(value, "__name__", value))
