"""Transitive closures, over relations that are not worth a graph."""

from collections.abc import Callable, Iterable


def reached[T](starts: Iterable[T], following: Callable[[T], Iterable[T]]) -> set[T]:
    """The starts, and all that follows from them."""
    pending = list(starts)
    found = set(pending)
    while pending:
        for each in following(pending.pop()):
            if each not in found:
                found.add(each)
                pending.append(each)
    return found


def tied[Key, T](wanted: Iterable[Key], items: Iterable[T], keys: Callable[[T], Iterable[Key]]) -> list[T]:
    """The items that a chain of shared keys ties to the wanted ones, nearest first."""
    known, rest = set(wanted), list(items)
    found: list[T] = []
    while more := [each for each in rest if not known.isdisjoint(keys(each))]:
        found += more
        rest = [each for each in rest if known.isdisjoint(keys(each))]
        known.update(key for each in more for key in keys(each))
    return found
