"""Runs a Python program under a capture, in a process of its own.

The program may crash, exit abruptly, or print from native code and exit handlers. None of that reaches
the caller's standard output, or loses a kernel that was compiled before.
"""

import importlib.util
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from asynclint.compilers.capture import capture
from asynclint.compilers.records import CompiledKernel, UnsupportedVersionError
from asynclint.target.chips import Chip, find_chip

_STDERR = 2
_POLL_SECONDS = 0.02
_START = f"import sys; sys.path[0] = sys.argv.pop(1); from {__name__} import _main; _main(*sys.argv[1:])"
# The child never closes this, so that threads and exit handlers which outlast the main module are captured.
_CAPTURE = ExitStack()


@dataclass(frozen=True)
class ProgramRun:
    """How a program ended, and what it compiled until then."""

    exit_code: int  # negative for a signal
    kernels: list[CompiledKernel]
    problems: list[str]  # why the program did not start, or some kernels were not captured
    skipped_launch: bool  # if so, the program saw results that no kernel wrote

    @property
    def failed(self) -> bool:
        return self.exit_code != 0 or bool(self.problems)


def run_program(
    target: str,
    arguments: Sequence[str] = (),
    *,
    is_module: bool = False,
    chip: Chip | None = None,
    environment: Mapping[str, str] | None = None,
    meanwhile: Callable[[CompiledKernel], None] = lambda _: None,
) -> ProgramRun:
    """Runs a script, or a module as `python -m` does. All of its output goes to standard error.

    `meanwhile` gets one kernel after another, for as long as the program runs.
    """
    with tempfile.TemporaryDirectory(prefix="asynclint-") as folder:
        log = Path(folder, "events")
        log.touch()
        root = Path(__file__).parents[__name__.count(".")]
        settings = [str(root), str(log), chip.name if chip else "", "module" if is_module else "script"]
        command = [sys.executable, "-c", _START, *settings, target, *arguments]
        with log.open("rb") as lines, subprocess.Popen(command, stdout=_STDERR, env=environment) as program:
            try:
                events = list(_follow(lines, program, meanwhile))
            except BaseException:
                program.terminate()
                raise

    kernels = [value for kind, value in events if kind == "kernel"]
    problems = list(dict.fromkeys(value for kind, value in events if kind == "problem"))
    return ProgramRun(program.returncode, kernels, problems, any(kind == "skipped" for kind, _ in events))


def _follow(
    lines: BinaryIO, program: subprocess.Popen[bytes], meanwhile: Callable[[CompiledKernel], None]
) -> Iterator[tuple[str, Any]]:
    """Yields the events of a log as it grows. A process that is killed may leave half a line at its end."""
    line = b""
    while True:
        is_running = program.poll() is None
        line += lines.readline()
        if line.endswith(b"\n"):
            (kind, value), line = json.loads(line), b""
            if kind == "kernel":
                size = value.pop("workgroup_size")
                value = CompiledKernel(**value, workgroup_size=size and tuple(size))
                if is_running:
                    meanwhile(value)
            yield kind, value
        elif is_running:
            time.sleep(_POLL_SECONDS)
        else:
            return


def _main(log: str, chip: str, kind: str, target: str, *arguments: str) -> None:
    """Runs the program in the child process, and appends each event to `log` as a line of JSON."""

    def report(event: str, value: object = None) -> None:
        with open(log, "ab", buffering=0) as file:  # one write, so that threads and forks do not mix
            file.write(json.dumps([event, value]).encode() + b"\n")

    _CAPTURE.enter_context(
        capture(
            find_chip(chip),
            on_kernel=lambda kernel: report("kernel", asdict(kernel)),
            on_problem=lambda message: report("problem", message),
            on_skipped_launch=cache(lambda: report("skipped")),
        )
    )
    sys.argv = [target, *arguments]
    sys.path[0] = os.getcwd() if kind == "module" else str(Path(target).resolve().parent)
    try:
        if kind == "module" and _is_module(target):
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        elif kind == "script" and os.path.exists(target):
            runpy.run_path(os.path.abspath(target), run_name="__main__")
        else:
            report("problem", f"cannot run `{target}`: no such {kind}")
            sys.exit(1)
    except UnsupportedVersionError:
        sys.exit(1)  # the capture has reported it


def _is_module(name: str) -> bool:
    """Whether `name` can be found. This imports its parent packages, as running it would."""
    try:
        return bool(name) and not name.startswith(".") and importlib.util.find_spec(name) is not None
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return False
        raise
