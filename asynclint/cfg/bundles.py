"""Rows of like LDS accesses with no other step between them, such as the reads of one tile.

A proof may enter a row on the scoreboard as one access, which is complete only once the last of them is.
"""

from collections.abc import Collection, Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

from asynclint.ir.effects import Access, Effect
from asynclint.symbolic.terms import Known, Term, split_constant

_SHORTEST = 3


class Bundle(NamedTuple):
    """One access that stands for a row."""

    effect: Access  # its pieces are in `places`
    places: dict[Term, list[tuple[Known, int]]]  # for each unknown part of an address, offsets and widths


def is_bundle(effect: Effect) -> bool:
    return isinstance(effect, Access) and effect.stands_for > 1


def _likeness(step: Effect, followed: Collection[Access]) -> Hashable:
    """Equal for the steps that may share a bundle, and None for those that cannot be in one."""
    if not isinstance(step, Access) or step.atomic or step.ordered or step.flat or step in followed:
        return None
    if (step.hidden and step.load_result is not None) or any(piece.mask != 1 for piece in step.pieces):
        return None
    return (step.writes, step.pinned, step.hidden) if step.pieces else None


def _bundle(row: list[Access]) -> Bundle:
    places: dict[Term, list[tuple[Known, int]]] = {}
    for address, width, _ in dict.fromkeys(piece for access in row for piece in access.pieces):
        unknown, known = split_constant(address)
        places.setdefault(unknown, []).append((known, width))
    first = row[0]
    effect = Access(first.op, first.writes, (), pinned=first.pinned, hidden=first.hidden, stands_for=len(row))
    return Bundle(effect, places)


def bundles_of(steps: Sequence[Effect], followed: Collection[Access]) -> dict[int, Bundle]:
    """By the position of their first step. The stores in `followed` have contents, and stay apart."""
    found, start = {}, 0
    for likeness, group in groupby(steps, lambda step: _likeness(step, followed)):
        row = list(group)
        if likeness is not None and len(row) >= _SHORTEST:
            found[start] = _bundle([step for step in row if isinstance(step, Access)])
        start += len(row)
    return found
