"""The job behind hovers and inlay hints."""

from asynclint.project.errors import show_traceback_if_asked
from asynclint.project.tasks import Task
from asynclint.report.pipeline.model import Pipeline


def describe_task(task: Task) -> list[Pipeline]:
    """Runs in a worker. The runs stay there: only a timeline needs them."""
    try:
        from asynclint.report.pipeline.describe import describe_chunk

        return [pipeline._replace(runs=()) for pipeline in describe_chunk(task.chunk, task.target)]
    except Exception:  # a hover is no place to report it
        show_traceback_if_asked()
        return []
