"""Transitive closures, over relations that are not worth a graph."""

from collections.abc import Callable, Iterable
from typing import TypeVar

_T = TypeVar("_T")
_Key = TypeVar("_Key")


def reached(starts: Iterable[_T], following: Callable[[_T], Iterable[_T]]) -> set[_T]:
    """The starts, and all that follows from them."""
    pending = list(starts)
    found = set(pending)
    while pending:
        for each in following(pending.pop()):
            if each not in found:
                found.add(each)
                pending.append(each)
    return found


def tied(wanted: Iterable[_Key], items: Iterable[_T], keys: Callable[[_T], Iterable[_Key]]) -> list[_T]:
    """The items that a chain of shared keys ties to the wanted ones, nearest first."""
    known, rest = set(wanted), list(items)
    found: list[_T] = []
    while more := [each for each in rest if not known.isdisjoint(keys(each))]:
        found += more
        rest = [each for each in rest if known.isdisjoint(keys(each))]
        known.update(key for each in more for key in keys(each))
    return found
