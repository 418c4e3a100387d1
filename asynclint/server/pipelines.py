"""The job behind hovers and inlay hints."""

from asynclint.project.tasks import Task, run_task
from asynclint.report.pipeline.model import Pipeline


def describe_task(task: Task) -> list[Pipeline]:
    """Runs in a worker. The runs stay there: only a timeline needs them. A hover reports no crash."""
    from asynclint.report.pipeline.describe import describe_function

    pipelines: list[Pipeline] = []
    run_task(Task(task.chunk, task.target), lambda result: pipelines.extend(describe_function(result)))
    return [pipeline._replace(runs=()) for pipeline in pipelines]
