"""Writes the report to stdout or a file, and all else to stderr."""

import os
import sys
from contextlib import suppress

from asynclint.project.errors import UsageError
from asynclint.report.wording import printable

EXIT_CLEAN = 0
EXIT_FINDINGS = 1
EXIT_TROUBLE = 2
# As a shell reports SIGINT and SIGPIPE.
EXIT_INTERRUPTED = 130
EXIT_CLOSED_PIPE = 141


def say(line: str) -> None:
    if sys.stderr is not None:
        with suppress(OSError):  # nowhere is left to say so, and the exit code still holds
            print(printable(line), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    say(f"asynclint: error: {message}")


def wants_colour(output: str | None) -> bool:
    if output not in (None, "-") or os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (_stdout_is_terminal() and os.environ.get("TERM") != "dumb")


def emit(text: str, output: str | None = None) -> None:
    """Writes UTF-8, whatever the locale, to the file `output` or to stdout."""
    emit_bytes(text.encode(errors="backslashreplace"), output)


def emit_bytes(data: bytes, output: str | None = None) -> None:
    if output is not None and output != "-":
        from asynclint.project.writing import write_file

        write_file(output, data)
        return
    if sys.stdout is None:
        raise BrokenPipeError
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        discard_stdout()
        raise UsageError(f"standard output cannot be written: {error.strerror}") from None


def discard_stdout() -> None:
    """Points stdout at the null device. Python flushes it as it exits, and would print that failure."""
    if sys.stdout is not None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _stdout_is_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()
