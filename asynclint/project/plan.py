"""Takes one file apart into tasks, and puts their results together into the file's result."""

from collections.abc import Mapping
from itertools import chain, islice

from asynclint.checks.finding import ChunkResult, FileResult, Kernel
from asynclint.checks.rules import OPT_IN_RULES
from asynclint.frontends import FRONTENDS, chunk_to_check, frontend_of
from asynclint.frontends.amdgcn import AMDGCN
from asynclint.project.dumps import Dump, plan_dumps
from asynclint.project.history import merge_dumps
from asynclint.project.includes import read_includes
from asynclint.project.launches import KnownLaunch
from asynclint.project.settings import Settings
from asynclint.project.suppressing import apply_suppressions
from asynclint.project.tasks import Task
from asynclint.source.chunks import Chunk
from asynclint.source.suppressions import find_suppressions
from asynclint.source.text import Location
from asynclint.target.assumptions import Assumption
from asynclint.target.hints import run_line_chipsets


class Plan:
    """The tasks of one file, whose `text` has lines that end in LF."""

    def __init__(
        self,
        path: str,
        text: str,
        settings: Settings,
        fixes: bool = False,
        *,
        launch: KnownLaunch | None = None,
        source: str = "",
    ) -> None:
        """With a `source`, as in `FileResult`, the text is in no file."""
        self.path = path
        self.launch = launch
        self._source = source
        self.tasks: list[Task] = []
        self._settings = launch.apply_to(settings) if launch else settings
        self._frontend = frontend_of(text, path)
        self._suppressions = find_suppressions(text, self._frontend.comment_markers)
        self._dumps: list[Dump] = []
        self.is_launchable = launch is None or launch.is_possible  # if not, it is not checked
        if self.is_launchable:
            self._split(text, fixes)
        # For excerpts. A pipe cannot be read twice, and a file may change in the meantime.
        self.text = text if self.tasks or self._suppressions else None

    @property
    def is_log(self) -> bool:
        return bool(self._dumps)

    @property
    def stage(self) -> int:
        """Orders the languages as a compiler goes through them."""
        return FRONTENDS.index(self._frontend)

    @property
    def is_assembly(self) -> bool:
        return self._frontend is AMDGCN

    def _split(self, text: str, fixes: bool) -> None:
        tuning = self._settings.rules & OPT_IN_RULES
        target = self._settings.target._replace(run_chipsets=run_line_chipsets(text))
        rest = self._frontend.split(text)
        # Two dumps make a log, after what the compiler may have printed ahead of them.
        head = list(islice(rest, 3))
        chunks = chain(head, rest)
        if self._frontend.logs and sum(bool(chunk.banner) for chunk in head) > 1:
            self._dumps = list(plan_dumps(chunks, self._frontend.logs, target, tuning))
            self.tasks = list(dict.fromkeys(dump.task for dump in self._dumps if dump.task))
        else:
            checked = filter(None, (chunk_to_check(chunk, target.all_kernels) for chunk in chunks))
            self.tasks = [Task(self._with_includes(chunk), target, fixes, tuning) for chunk in checked]

    def _with_includes(self, chunk: Chunk) -> Chunk:
        names_in = self._frontend.included_names
        return chunk._replace(includes=read_includes(self.path, chunk.text, names_in)) if names_in else chunk

    def assume(self, assumptions: tuple[Assumption, ...]) -> None:
        """Adds assumptions to the tasks, before they run."""
        self.tasks = [
            task._replace(target=task.target._replace(assumptions=task.target.assumptions + assumptions))
            for task in self.tasks
        ]

    def finish(self, results: Mapping[Task, ChunkResult]) -> FileResult:
        """Joins the tasks' results, and applies the levels, suppressions and selection of rules."""
        own = {task: self._with_levels(results[task]) for task in self.tasks}
        parts = [merge_dumps(self._dumps, own)] if self._dumps else own.values()
        found = [finding for part in parts for finding in part.findings]
        kept = apply_suppressions(found, self._suppressions, self._settings)
        selected = [finding for finding in kept if finding.rule in self._settings.rules]
        selected.sort(key=lambda finding: (finding.location[:2], finding.rule, finding.message))
        kernels = tuple(kernel for part in parts for kernel in part.kernels)
        if self.launch:
            selected = [finding._replace(builds=(self.launch.build,)) for finding in selected]
        if (
            self.launch and self.is_launchable and not self.tasks
        ):  # it counts, though its text needed no parse
            kernels = (Kernel(self.launch.kernel, Location(1, 1, 1, 1), (), 0, "no-transfers"),)
        return FileResult(self.path, tuple(selected), kernels, self._source)

    def _with_levels(self, result: ChunkResult) -> ChunkResult:
        levels = self._settings.levels
        findings = (found._replace(level=levels.get(found.rule, found.level)) for found in result.findings)
        return result._replace(findings=tuple(findings))
