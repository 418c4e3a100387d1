"""The unit of work, which workers run and the cache remembers: one chunk, for one target."""

from contextlib import suppress
from typing import NamedTuple

from asynclint.checks.finding import ChunkResult, Finding
from asynclint.project.errors import show_traceback_if_asked
from asynclint.project.settings import FIXABLE_RULES, INTERNAL_ERROR
from asynclint.syntax.chunks import Chunk
from asynclint.syntax.garbage import collect_leftovers
from asynclint.syntax.source import Location
from asynclint.target.options import TargetOptions


class Task(NamedTuple):
    """All that a result depends on. A field added here becomes part of the cache key."""

    chunk: Chunk
    target: TargetOptions
    fixes: bool = False  # attach validated fixes to the findings
    tuning: frozenset[str] = frozenset()  # the opt-in rules to run


def run_task(task: Task) -> ChunkResult:
    collect_leftovers()
    try:
        from asynclint.checks.chunk import check_chunk

        result = check_chunk(task.chunk, task.target)
    except Exception as error:
        return crashed(task, _describe(error))
    can_tune = task.tuning and any(kernel.verdict == "proved" for kernel in result.kernels)
    if not can_tune and not (task.fixes and is_fixable(result)):
        return result
    try:
        from asynclint.fixes.chunk import extend_result

        return extend_result(
            result, task.chunk, task.target, FIXABLE_RULES if task.fixes else (), task.tuning
        )
    except Exception as error:
        failure = crashed(task, _describe(error), "is checked, but neither fixed nor tuned")
        return result._replace(findings=result.findings + failure.findings)


def load_analysis() -> None:
    """Loads ahead what tasks need, for the workers that fork from this process or for one that waits."""
    with suppress(Exception):  # if it fails, each task says so
        import networkx  # noqa: F401

        from asynclint.checks import chunk  # noqa: F401
        from asynclint.syntax.grammar import parser

        parser()


def is_fixable(result: ChunkResult) -> bool:
    """If not, the result is the same with fixes and without."""
    return any(finding.rule in FIXABLE_RULES for finding in result.findings)


def _describe(error: Exception) -> str:
    import traceback

    show_traceback_if_asked()
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = frame.filename.rpartition("asynclint")[2].lstrip("/\\")
    return f"{type(error).__name__}: {error} (in {frame.name}, {place}:{frame.lineno})"


def crashed(task: Task, cause: str, state: str = "is not checked") -> ChunkResult:
    line = task.chunk.first_line
    finding = Finding(
        INTERNAL_ERROR,
        "error",
        f"asynclint failed on the module that starts here, which {state}: {cause}",
        Location(line, 1, line, 2),
        remedy="this is a fault in asynclint; please report it, with the file",
    )
    return ChunkResult((finding,))
