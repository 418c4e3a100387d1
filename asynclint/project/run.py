"""The one way from inputs to results, for the command line, the API and the language server."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from asynclint.checks.finding import ChunkResult, FileResult
from asynclint.project.cache import Cache
from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.errors import UsageError
from asynclint.project.forms import handed_over, join_forms, pair_forms
from asynclint.project.launches import triton_cache_launch
from asynclint.project.plan import Plan
from asynclint.project.pool import run_tasks
from asynclint.project.reading import read_text
from asynclint.project.tasks import Task
from asynclint.report.places import ReadLines
from asynclint.source.garbage import collecting_seldom
from asynclint.source.text import STDIN

Progress = Callable[[int, int], None]  # tasks done, and tasks in all


class PlannedFiles(NamedTuple):
    plans: list[Plan]
    problems: list[str]  # one message for each file that could not be read


def read_inputs(
    paths: Iterable[str], resolver: ConfigResolver, *, stdin_name: str = STDIN, fixes: bool = False
) -> PlannedFiles:
    inputs = PlannedFiles([], [])
    for path in paths:
        name = stdin_name if path == STDIN else path
        settings = resolver.settings(name)  # a bad configuration stops the run; a bad file does not
        try:
            launch = triton_cache_launch(path)
            inputs.plans.append(Plan(name, read_text(path), settings, fixes, launch=launch))
        except UsageError as error:
            inputs.problems.append(str(error))
        except MemoryError:
            inputs.problems.append(f"{name} does not fit in memory")
    return inputs


def run_plans(
    plans: Sequence[Plan],
    *,
    jobs: int = 1,
    cache: Cache | None = None,
    progress: Progress | None = None,
    forms_apart: bool = False,
    known: dict[Task, ChunkResult] | None = None,
) -> list[FileResult]:
    """One result for each plan. Unless `forms_apart`, a kernel that two files hold is one kernel.

    The tasks in `known` are not run again, and those that are run are added to it.
    """
    pairs = [] if forms_apart else pair_forms(plans)
    heirs = {late for _, late in pairs if late.is_assembly}
    results: dict[Task, ChunkResult] = {}
    known = {} if known is None else known
    first = dict.fromkeys(task for plan in plans if plan not in heirs for task in plan.tasks)
    total = len(first) + len({task for plan in heirs for task in plan.tasks})

    def deliver(task: Task, result: ChunkResult) -> None:
        results[task] = known[task] = result
        if cache:
            cache.put(task, result)
        if progress:
            progress(len(results), total)

    def run(tasks: Iterable[Task]) -> None:
        new = [task for task in dict.fromkeys(tasks) if task not in results]
        for task in new:
            if (found := known.get(task) or (cache.get(task) if cache else None)) is not None:
                results[task] = known[task] = found
        missing = [task for task in new if task not in results]
        with collecting_seldom():
            run_tasks(missing, jobs, deliver)
        if cache and missing:
            cache.prune()

    run(first)
    # Assembly waits for its IR, whose assumptions hold for it.
    for early, late in pairs:
        if late in heirs:
            late.assume(handed_over([each for task in early.tasks for each in results[task].kernels]))
    run(task for plan in plans if plan in heirs for task in plan.tasks)
    files = {plan: plan.finish(results) for plan in plans}
    for early, late in pairs:
        files[early], files[late] = join_forms(files[early], files[late])
    return [files[plan] for plan in plans]


def line_reader(plans: Iterable[Plan]) -> ReadLines:
    """Gives reports the lines of an input as it was checked, or of a source file that it names."""
    texts = {plan.path: plan.text for plan in plans}

    def read_lines(path: str) -> list[str] | None:
        text = texts.get(path)
        if text is None and path != STDIN and os.path.isfile(path):
            with suppress(UsageError):
                text = read_text(path, any_language=True)
        return None if text is None else text.split("\n")

    return read_lines
