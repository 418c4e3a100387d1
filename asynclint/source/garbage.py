"""Decides when cyclic garbage is collected.

Nearly all that an analysis makes lives to its end, so a collection in its midst finds nothing. One between
two analyses frees the last one's objects while they are still in the processor's cache.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_SELDOM = 1_500_000  # objects
_WORTH_COLLECTING = 10_000
_PER_OLDER = 10  # collections of one generation for each of the next, as Python has it


def collect_seldom() -> None:
    """Leaves most collections to `collect_leftovers`. A program that has turned them off keeps them off."""
    young = gc.get_threshold()[0]
    gc.set_threshold(young and max(young, _SELDOM))


@contextmanager
def collecting_seldom() -> Iterator[None]:
    young = gc.get_threshold()[0]
    collect_seldom()
    try:
        yield
    finally:
        if young < _SELDOM:  # else another caller has raised it, perhaps on another thread
            gc.set_threshold(young)


def collect_leftovers() -> None:
    """Collects earlier work's garbage. Call it before new work, so that the last work's costs nothing."""
    young, middle, old = gc.get_count()
    if young > _WORTH_COLLECTING and gc.isenabled():
        gc.collect(2 if old >= _PER_OLDER else int(middle >= _PER_OLDER))
