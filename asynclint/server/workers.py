"""The processes that analyse. Unlike a thread, one can be stopped once nobody wants its result."""

import asyncio
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from typing import Any, cast

from asynclint.project.tasks import Task

_GRACE = 0.5  # seconds for which a stale job may go on: about what a new process takes to start


class WorkerDied(Exception):
    """A job ended its process twice."""


class Worker:
    """Runs jobs one at a time, in a process that starts on first use."""

    def __init__(self, niceness: int = 0) -> None:
        self._niceness = niceness
        self._thread = ThreadPoolExecutor(1)
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def start(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            # -P: a `numpy.py` in the folder that the editor has open must not be imported.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "asynclint.server.jobs", str(self._niceness)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            )
        return self._process

    async def run[Result](self, job: Callable[[Task], Result], task: Task) -> Result:
        unwanted = Event()
        reply = self._thread.submit(self._exchange, job, task, unwanted)
        try:
            return cast(Result, await asyncio.wrap_future(reply))
        except asyncio.CancelledError:
            unwanted.set()
            if not reply.cancel():
                asyncio.get_running_loop().call_later(_GRACE, self._interrupt, reply)
            raise

    def close(self) -> None:
        self._is_closed = True
        if process := self._process:
            process.kill()
        self._thread.shutdown(cancel_futures=True)
        self._discard()

    def _interrupt(self, reply: Future[Any]) -> None:
        if (process := self._process) and not reply.done():
            process.kill()

    def _exchange(self, job: Callable[[Task], object], task: Task, unwanted: Event) -> object:
        # The first death may have had another cause than this job.
        for _ in range(2):
            if self._is_closed:
                break
            try:
                process = self.start()
                assert process.stdin and process.stdout
                pickle.dump((job, task), process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
            except OSError, EOFError, pickle.UnpicklingError:
                self._discard()
            if unwanted.is_set():
                return None
        raise WorkerDied

    def _discard(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(OSError), process:  # closes the pipes, and waits
                pass


class Workers:
    """A worker for each kind of work, so that no race waits for a hover, and no hover for tuning."""

    def __init__(self) -> None:
        self.races = Worker()
        self.requests = Worker()
        self.tuning = Worker(niceness=10)

    def close(self) -> None:
        for worker in (self.races, self.requests, self.tuning):
            worker.close()
