"""The timeline of the kernels that a program has compiled."""

from collections.abc import Sequence

from asynclint.checks.finding import FileResult
from asynclint.project.plan import Plan
from asynclint.project.tasks import run_task
from asynclint.report.pipeline.describe import describe_function
from asynclint.report.pipeline.model import Pipeline
from asynclint.report.timeline.page import Drawing


def drawings_of(plans: Sequence[Plan], files: Sequence[FileResult]) -> list[Drawing]:
    """Draws each build's IR, and its assembly too if that shows a fault of its own."""
    results = {file.path: file for file in files}
    drawings = []
    for plan in plans:
        result = results[plan.path]
        is_needed = not plan.is_assembly or any(each.level != "note" for each in result.findings)
        if is_needed and (pipelines := _pipelines(plan)):
            drawings.append(Drawing(result, pipelines, plan.launch and plan.launch.build))
    return drawings


def _pipelines(plan: Plan) -> list[Pipeline]:
    """Analyses the text again, since a result keeps too little to draw from."""
    found: list[Pipeline] = []
    for task in plan.tasks:
        run_task(task, lambda checked: found.extend(describe_function(checked)))
    return found
