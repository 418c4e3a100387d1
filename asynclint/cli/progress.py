"""A progress bar on stderr, once a run on a terminal has turned out to be long."""

import sys
import time
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

_QUIET_SECONDS = 1.0


class ProgressBar:
    def __init__(self, *, enabled: bool) -> None:
        self._enabled = enabled and sys.stderr is not None and sys.stderr.isatty()
        self._start = time.monotonic()
        self._bar: tqdm[NoReturn] | None = None

    def update(self, done: int, total: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif self._enabled and done < total and time.monotonic() - self._start > _QUIET_SECONDS:
            from tqdm import tqdm

            self._bar = tqdm(desc="Checking", total=total, initial=done, unit=" modules", leave=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
