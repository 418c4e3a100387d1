"""Runs the server as a process of its own."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Callable

from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.errors import UsageError
from asynclint.server.workers import Workers


class _OneLine(logging.Formatter):
    """Cuts a log record to one line. pygls logs a traceback for each message that it cannot handle."""

    def format(self, record: logging.LogRecord) -> str:
        return "asynclint: " + record.getMessage().partition("\n")[0][:200]


def serve(make_resolver: Callable[[], ConfigResolver], debounce: float) -> int:
    """Serves on stdin and stdout. Returns the exit code that the protocol asks for."""
    if sys.stdin is None or sys.stdout is None:
        raise UsageError("the language server needs standard input and output")
    stdin, stdout = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr  # a stray print would break the protocol
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # pygls would wait for one more line of input
    log = logging.StreamHandler()
    if not os.environ.get("ASYNCLINT_TRACEBACK"):
        log.setFormatter(_OneLine())
    logging.basicConfig(level=logging.ERROR, handlers=[log])

    workers = Workers()
    try:
        workers.races.start()  # it loads the analysis while this process loads pygls
        from asynclint.server.protocol import Server

        server = Server(make_resolver, workers, debounce)
        gc.freeze()
        gc.set_threshold(700, 10, 10)  # the commands collect seldom, but this one lives on
        server.start_io(stdin, stdout)
    finally:
        workers.close()
    return 0 if server.was_shut_down else 1
