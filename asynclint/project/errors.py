"""What stops a run, as opposed to findings."""

import os
import sys
from collections.abc import Iterable


class UsageError(Exception):
    """A bad option, configuration or path. The message names the cause and its place."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Says that `name` is not one of `known`, and suggests the nearest."""
    from difflib import get_close_matches

    names = list(known)
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f"did you mean `{nearest[0]}`?" if nearest else f"expected one of {', '.join(names)}"
    return f"unknown {kind} `{name}`; {hint}"


def show_traceback_if_asked() -> None:
    """Prints the traceback of the exception that is being handled, if ASYNCLINT_TRACEBACK is set."""
    if os.environ.get("ASYNCLINT_TRACEBACK"):
        sys.excepthook(*sys.exc_info())
