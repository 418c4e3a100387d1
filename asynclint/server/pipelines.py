"""The job behind hovers and inlay hints."""

from asynclint.project.tasks import Task, run_task
from asynclint.report.pipeline.model import Pipeline


def describe_task(task: Task) -> list[Pipeline]:
    """Describes a chunk's pipelines, in a worker. It leaves out the runs, which only a timeline needs."""
    from asynclint.report.pipeline.describe import describe_function

    pipelines: list[Pipeline] = []
    run_task(Task(task.chunk, task.target), lambda result: pipelines.extend(describe_function(result)))
    return [pipeline._replace(runs=()) for pipeline in pipelines]
