"""A static checker for asynchronous global-to-LDS transfers in AMD GPU kernels."""

from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "FileResult",
    "Finding",
    "FixResult",
    "Kernel",
    "Lowered",
    "UsageError",
    "check_paths",
    "check_text",
    "fix_text",
    "lower_text",
    "verify_text",
]

if TYPE_CHECKING:
    from asynclint.api import (
        FileResult,
        Finding,
        FixResult,
        Kernel,
        Lowered,
        UsageError,
        check_paths,
        check_text,
        fix_text,
        lower_text,
        verify_text,
    )
else:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that `asynclint --version` does not pay for it.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from asynclint import api

        return getattr(api, name)
