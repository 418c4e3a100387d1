"""A worker process: reads a job and its task from stdin, and writes the result to stdout."""

import gc
import os
import pickle
import signal
import sys
from contextlib import suppress

from asynclint.project.tasks import load_analysis
from asynclint.source.garbage import collect_seldom


def main(niceness: int) -> None:
    requests, replies = sys.stdin.buffer, open(sys.stdout.fileno(), "wb", closefd=False)  # noqa: SIM115
    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server's end closes the pipe
    if sys.platform != "win32":
        os.nice(niceness)
    collect_seldom()
    load_analysis()
    gc.collect()
    gc.freeze()
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError), replies:
        while True:
            job, task = pickle.load(requests)
            pickle.dump(job(task), replies)
            replies.flush()
            gc.collect()  # now, while nobody waits


if __name__ == "__main__":
    main(int(sys.argv[1]))
