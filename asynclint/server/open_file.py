"""An open file, and what is known of it. It takes the command line's way: a `Plan`, and its tasks."""

import asyncio
import os
from collections.abc import Callable
from typing import Any

from pygls.uris import to_fs_path

from asynclint.checks.finding import ChunkResult, Finding
from asynclint.checks.rules import OPT_IN_RULES
from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.plan import Plan
from asynclint.project.reading import normalize
from asynclint.project.settings import Layer
from asynclint.project.tasks import Task, run_task, worker_died
from asynclint.report.pipeline.model import Pipeline
from asynclint.server.buffer import EditorBuffer
from asynclint.server.pipelines import describe_task
from asynclint.server.workers import Worker, WorkerDied, Workers
from asynclint.source.text import STDIN

# An editor has the time for the rules that `check` runs only on request.
_EDITOR_DEFAULTS = Layer(extend_select=OPT_IN_RULES)


class Stale(Exception):
    """The text that was asked about has been replaced or closed."""


def _overlaps(task: Task, first: int, last: int) -> bool:
    chunk = task.chunk
    return chunk.first_line <= last and first <= chunk.first_line + chunk.text.count("\n")


class OpenFile:
    """Answers queries about an open file, and keeps the results of its chunks.

    A query raises `Stale` rather than answer for an old text, and `UsageError` for a bad setting.
    """

    def __init__(
        self, text: EditorBuffer, make_resolver: Callable[[], ConfigResolver], workers: Workers
    ) -> None:
        self.text = text
        self.published: tuple[Finding, ...] | None = None  # of this text
        self._make_resolver, self._workers = make_resolver, workers
        # A buffer with no file gets the settings of the working directory, as stdin does.
        path = to_fs_path(text.uri)
        self._path = path if path and "\0" not in path else os.path.abspath(STDIN)
        self._jobs: dict[tuple[object, Task], asyncio.Task[Any]] = {}
        self._is_open = True

    def change(self, text: EditorBuffer) -> None:
        self.text, self.published = text, None

    def close(self) -> None:
        self._is_open = False
        self._keep_jobs_of([])

    async def findings(self, text: EditorBuffer, *, tuning: bool) -> tuple[Finding, ...]:
        plan = await self._plan(text, tuning=tuning)
        return plan.finish({task: await self._result(text, task) for task in plan.tasks}).findings

    async def with_fixes(self, text: EditorBuffer, finding: Finding) -> tuple[Finding, ...]:
        """The findings of the chunk that holds one, with their fixes validated."""
        plan = await self._plan(text, tuning=finding.rule in OPT_IN_RULES, fixes=True)
        results = dict.fromkeys(plan.tasks, ChunkResult())
        for task in plan.tasks:
            if task.fixes and _overlaps(task, finding.location.line, finding.location.line):
                results[task] = await self._check(text, self._workers.requests, task)
        return plan.finish(results).findings

    async def pipelines(self, text: EditorBuffer, first: int, last: int) -> list[Pipeline]:
        """The pipelines of the chunks that have some of these lines."""
        found: list[Pipeline] = []
        for task in (await self._plan(text, tuning=False)).tasks:
            if _overlaps(task, first, last):
                try:
                    found += await self._run(text, self._workers.requests, describe_task, task)
                except WorkerDied:  # the diagnostics say so
                    continue
        return found

    async def _plan(self, text: EditorBuffer, *, tuning: bool, fixes: bool = False) -> Plan:
        def make() -> Plan:
            # The configuration is read anew, so that an edit to it needs no restart.
            settings = self._make_resolver().settings(self._path, _EDITOR_DEFAULTS)
            rules = settings.rules if tuning else settings.rules - OPT_IN_RULES
            return Plan(self._path, normalize(text.source), settings._replace(rules=rules), fixes)

        plan = await asyncio.to_thread(make)
        self._require(text)
        self._keep_jobs_of(plan.tasks)
        return plan

    def _require(self, text: EditorBuffer) -> None:
        if text is not self.text or not self._is_open:
            raise Stale

    def _keep_jobs_of(self, tasks: list[Task]) -> None:
        """Stops and forgets the jobs of other chunks. One that an edit leaves alone keeps its results."""
        current = {(task.chunk, task.target) for task in tasks}
        for key in [key for key in self._jobs if (key[1].chunk, key[1].target) not in current]:
            self._jobs.pop(key).cancel()

    async def _result(self, text: EditorBuffer, task: Task) -> ChunkResult:
        races = await self._check(text, self._workers.races, task._replace(tuning=frozenset()))
        if not task.tuning or not any(kernel.verdict == "proved" for kernel in races.kernels):
            return races
        tuned = await self._check(text, self._workers.tuning, task)
        # A worker that dies while it tunes does not take the other findings with it.
        return tuned if tuned.kernels else races._replace(findings=races.findings + tuned.findings)

    async def _check(self, text: EditorBuffer, worker: Worker, task: Task) -> ChunkResult:
        try:
            return await self._run(text, worker, run_task, task)
        except WorkerDied:
            return worker_died(task)

    async def _run[Result](
        self, text: EditorBuffer, worker: Worker, job: Callable[[Task], Result], task: Task
    ) -> Result:
        if (job, task) not in self._jobs:
            self._jobs[job, task] = asyncio.create_task(worker.run(job, task))
        running: asyncio.Task[Result] = self._jobs[job, task]
        if not running.done():
            await asyncio.wait([running])  # a request that is cancelled leaves the job to the next one
        self._require(text)
        if running.cancelled():
            raise Stale
        return running.result()
