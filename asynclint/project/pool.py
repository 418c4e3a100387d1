"""Runs tasks, in worker processes when there are several, and outlives the death of a worker."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

from asynclint.checks.finding import ChunkResult
from asynclint.project.tasks import Task, load_analysis, run_task, worker_died

Deliver = Callable[[Task, ChunkResult], None]


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return min(os.cpu_count() or 1, 61)  # Windows cannot wait for more


def run_tasks(tasks: Iterable[Task], jobs: int, deliver: Deliver) -> None:
    """Calls `deliver` once for each task, in the order in which they finish."""
    # Largest first, so that no worker is left alone with a long task at the end.
    pending = sorted(tasks, key=lambda task: len(task.chunk.text), reverse=True)
    if jobs == 1 or len(pending) < 2:
        for task in pending:
            deliver(task, run_task(task))
        return
    load_analysis()
    while pending:
        pending = _run_pool(pending, min(jobs, len(pending)), deliver)
        # Tasks start in order, so the one that killed its worker is among the first that are left.
        for suspect in pending[:jobs]:
            if _run_pool([suspect], 1, deliver):
                deliver(suspect, worker_died(suspect))
        pending = pending[jobs:]


def _run_pool(tasks: list[Task], jobs: int, deliver: Deliver) -> list[Task]:
    """Runs tasks in one pool. Returns those that are unfinished because a worker died."""
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    unfinished = dict.fromkeys(tasks)
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(jobs, context, _start_worker) as pool:
        try:
            futures = {}
            with suppress(BrokenExecutor):
                for task in tasks:
                    futures[pool.submit(run_task, task)] = task
            for future in as_completed(futures):
                if not isinstance(future.exception(), BrokenExecutor):
                    deliver(futures[future], future.result())
                    del unfinished[futures[future]]
        except BaseException:
            # Leaving the pool would wait for every task.
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise
    return list(unfinished)


def _start_worker() -> None:
    import threading

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    gc.freeze()  # a collection would copy every inherited page
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Ends the worker when its parent is killed. It would otherwise wait for a task for ever."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
