"""The time axis. Like steps share a column, and the middle of a long loop folds into a gap."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from asynclint.domain.threads import lowest
from asynclint.report.pipeline.model import Iteration, Moment, Role
from asynclint.report.pipeline.phrases import name_iteration

MAX_COLUMNS = 1_500
_COMFORTABLE = 100  # columns
_SHOWN = ((4, 2), (3, 1), (2, 1), (1, 1))  # the first and last iterations of a loop, while there is room
_BATCHED = ("transfer", "read", "write")


@dataclass
class Column:
    role: Role | None  # None for a gap
    waves: int
    iteration: Iteration = ()
    ops: dict[int, None] = field(default_factory=dict)


class Axis(NamedTuple):
    columns: list[Column]
    places: list[int]  # the column of each moment
    is_cut: bool  # the last gap runs to the end

    def column(self, moment: int | None) -> int:
        """What never happens lies one past the last column."""
        return len(self.columns) if moment is None or moment >= len(self.places) else self.places[moment]


class Phase(NamedTuple):
    name: str
    first: int
    last: int
    is_loop: bool


def _loop_ends(moments: Sequence[Moment]) -> list[tuple[list[int], ...]]:
    """For each moment and each loop around it, a cell with the last iteration of that stay in the loop."""
    latest: dict[int, tuple[Iteration, tuple[list[int], ...]]] = {}
    found = []
    for moment in moments:
        wave, now = lowest(moment.waves), moment.iteration
        before, cells = latest.get(wave, ((), ()))
        same = 0
        while same < min(len(now), len(before)) and now[:same] == before[:same] and now[same] >= before[same]:
            same += 1
        cells = (*cells[:same], *([0] for _ in now[same:]))
        for cell, index in zip(cells, now, strict=True):
            cell[0] = index
        latest[wave] = (now, cells)
        found.append(cells)
    return found


def _axis(moments: Sequence[Moment], shown: Iterable[bool]) -> Axis:
    columns: list[Column] = []
    places = []
    is_cut = False
    for moment, is_shown in zip(moments, shown, strict=True):
        is_cut |= len(columns) >= MAX_COLUMNS
        if (is_cut or moment.follows_skip or not is_shown) and (not columns or columns[-1].role):
            columns.append(Column(None, -1))
        if is_shown and not is_cut:
            key = (moment.role, moment.waves, moment.iteration)
            last = columns[-1] if columns else None
            if not last or (last.role, last.waves, last.iteration) != key or moment.role not in _BATCHED:
                columns.append(Column(*key))
            columns[-1].ops[moment.op] = None
        places.append(len(columns) - 1)
    return Axis(columns, places, is_cut)


def make_axis(moments: Sequence[Moment], pinned: Iterable[int]) -> Axis:
    """The iterations of the `pinned` moments are never folded."""
    kept = {moments[at].iteration[: n + 1] for at in pinned for n in range(len(moments[at].iteration))}
    ends = _loop_ends(moments)

    def is_shown(iteration: Iteration, cells: tuple[list[int], ...], head: int, tail: int) -> bool:
        # A gap would be no shorter than one iteration.
        return all(
            not head <= index <= last - tail or last == head + tail or iteration[: depth + 1] in kept
            for depth, (index, [last]) in enumerate(zip(iteration, cells, strict=True))
        )

    for head, tail in _SHOWN:
        shown = (is_shown(m.iteration, cells, head, tail) for m, cells in zip(moments, ends, strict=True))
        axis = _axis(moments, shown)
        if len(axis.columns) <= _COMFORTABLE:
            break
    return axis


def phases(columns: Sequence[Column], waves: int) -> list[Phase]:
    """The prologue, iterations and epilogue of some waves."""
    own = [(number, column) for number, column in enumerate(columns) if column.waves & waves]
    looped = [number for number, column in own if column.iteration]
    found = []
    for iteration, members in groupby(own, lambda each: each[1].iteration if each[1].role else None):
        numbers = [number for number, _ in members]
        if iteration is None:
            continue
        if iteration:
            name = name_iteration(iteration)
        elif not looped:
            name = "no loop"
        else:
            name = (
                "prologue" if numbers[0] < looped[0] else "epilogue" if numbers[0] > looped[-1] else "between"
            )
        found.append(Phase(name, numbers[0], numbers[-1], bool(iteration)))
    return found
