"""The unit of work, which workers run and the cache remembers: one chunk, for one target."""

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from asynclint.checks.finding import ChunkResult, Finding
from asynclint.checks.rules import FIXABLE_RULES
from asynclint.checks.rules.inputs import INTERNAL_ERROR, UNDECIDED
from asynclint.project.errors import show_traceback_if_asked
from asynclint.source.chunks import Chunk
from asynclint.source.garbage import collect_leftovers
from asynclint.source.text import Location
from asynclint.target.options import TargetOptions

if TYPE_CHECKING:
    from asynclint.checks.chunk import CheckedFunction, Observer
    from asynclint.fixes.validator import Fixer

_OUT_OF_MEMORY = "asynclint ran out of memory"


class Task(NamedTuple):
    """All that a result depends on. A field added here becomes part of the cache key."""

    chunk: Chunk
    target: TargetOptions
    fixes: bool = False  # attach validated fixes to the findings
    tuning: frozenset[str] = frozenset()  # the opt-in rules to run


class _FixesAndTuning:
    """Adds fixes and tuning notes to a result. Their code loads on demand, and its crash loses no finding."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.fixable = FIXABLE_RULES if task.fixes else frozenset()
        self.fixer: Fixer | None = None
        self.failure: ChunkResult | None = None

    def _fail(self, error: Exception) -> None:
        self.failure = _failed(self.task, error, "is checked, but neither fixed nor tuned")

    def observe(self, result: CheckedFunction) -> None:
        rules = {finding.rule for run in result.runs for finding in run.findings if finding.level != "note"}
        if rules & self.fixable or (self.task.tuning and result.runs and not rules and not result.failures):
            try:
                from asynclint.fixes.validator import Fixer

                self.fixer = self.fixer or Fixer(result.reporter.unit, self.task.target)
                self.fixer.take(result)
            except Exception as error:
                self._fail(error)

    def add_to(self, result: ChunkResult) -> ChunkResult:
        if self.fixer and not self.failure:
            try:
                from asynclint.fixes.chunk import extend_result

                return extend_result(result, self.fixer, self.fixable, self.task.tuning)
            except Exception as error:
                self._fail(error)
        if not self.failure:
            return result
        return result._replace(findings=result.findings + self.failure.findings)


def run_task(task: Task, *observers: Observer) -> ChunkResult:
    """Checks a chunk. An exception becomes a finding."""
    collect_leftovers()
    extras = _FixesAndTuning(task)
    stated: dict[str, tuple[str, ...]] = {}
    try:
        from asynclint.checks.chunk import check_chunk
        from asynclint.checks.stated import stated_assumptions

        def note_stated(checked: CheckedFunction) -> None:
            stated[checked.reporter.name] = stated_assumptions(checked)

        result = check_chunk(task.chunk, task.target, (extras.observe, note_stated, *observers))
    except Exception as error:
        return _failed(task, error, "is not checked")
    kernels = tuple(each._replace(stated=stated.get(each.name, ())) for each in result.kernels)
    return extras.add_to(result._replace(kernels=kernels))


def load_analysis() -> None:
    """Loads ahead what tasks need, for the workers that fork from this process or for one that waits."""
    with suppress(Exception):  # if it fails, each task says so
        import networkx  # noqa: F401

        from asynclint.checks import chunk  # noqa: F401
        from asynclint.frontends.mlir import MLIR

        # Decoding a function's head loads the grammar.
        module = MLIR.parse(next(MLIR.split("func.func @f(%a: i32) {\n return\n}")))
        module.arguments(module.ops[0])


def is_fixable(result: ChunkResult) -> bool:
    """Whether a finding may get a fix. If none may, the result is the same with fixes and without."""
    return any(finding.rule in FIXABLE_RULES for finding in result.findings)


def is_repeatable(result: ChunkResult) -> bool:
    """Whether a result may be cached. A crash or a lack of memory may be the machine's fault."""
    return not any(
        finding.rule == INTERNAL_ERROR.id or finding.message.startswith(_OUT_OF_MEMORY)
        for finding in result.findings
    )


def _failed(task: Task, error: Exception, state: str) -> ChunkResult:
    if not isinstance(error, MemoryError):
        return _crashed(task, _describe(error), state)
    error.__traceback__ = None  # its frames hold what filled the memory
    line = task.chunk.first_line
    finding = Finding(
        UNDECIDED.id,
        "error",
        f"{_OUT_OF_MEMORY} on the module that starts here, which {state}",
        Location(line, 1, line, 2),
        remedy="give it more memory, run fewer workers with `--jobs`, or split the module",
    )
    return ChunkResult((finding,))


def _describe(error: Exception) -> str:
    import traceback

    show_traceback_if_asked()
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = frame.filename.rpartition("asynclint")[2].lstrip("/\\")
    return f"{type(error).__name__}: {error} (in {frame.name}, {place}:{frame.lineno})"


def worker_died(task: Task) -> ChunkResult:
    """The result of a task that ended the process that ran it."""
    return _crashed(task, "its worker process died, perhaps for lack of memory", "is not checked")


def _crashed(task: Task, cause: str, state: str) -> ChunkResult:
    line = task.chunk.first_line
    finding = Finding(
        INTERNAL_ERROR.id,
        INTERNAL_ERROR.level,
        INTERNAL_ERROR.message.format(state=state, reason=cause),
        Location(line, 1, line, 2),
        remedy=INTERNAL_ERROR.remedy,
    )
    return ChunkResult((finding,))
