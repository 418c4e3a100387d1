"""The time axis. Like steps share a column, and the middle of a long loop folds into a gap.

Waves on separate paths run side by side, and line up where they meet at a barrier.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from asynclint.report.pipeline.model import Iteration, Moment, PipelineRole
from asynclint.report.pipeline.phrases import name_iteration
from asynclint.symbolic.threads import lowest, members

MAX_COLUMNS = 1_500
_COMFORTABLE = 100  # columns
_SHOWN = ((4, 2), (3, 1), (2, 1), (1, 1))  # the first and last iterations of a loop, while there is room
_BATCHED = ("transfer", "read", "write")


@dataclass
class Step:
    """What some waves do in a column."""

    role: PipelineRole | None  # None for a gap
    waves: int
    column: int
    iteration: Iteration = ()
    ops: dict[int, None] = field(default_factory=dict)


class Axis(NamedTuple):
    steps: list[Step]
    places: dict[int, Step]  # of each moment
    width: int  # in columns

    def column(self, moment: int | None) -> int:
        """The column of a moment. What never happens lies one past the last."""
        return self.places[moment].column if moment in self.places else self.width

    def is_shown(self, moment: int) -> bool:
        return moment not in self.places or self.places[moment].role is not None

    @property
    def is_cut(self) -> bool:
        return self.width > MAX_COLUMNS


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


def _stretches(moments: Sequence[Moment]) -> list[list[int]]:
    """The moments up to and with each workgroup barrier. Barriers pair up by count."""
    passed: Counter[int] = Counter()
    found: defaultdict[int, list[int]] = defaultdict(list)
    for number, moment in enumerate(moments):
        found[passed[lowest(moment.waves)]].append(number)
        if moment.meets == "workgroup":
            passed.update(members(moment.waves))
    return [sorted(found[key], key=lambda n: moments[n].meets == "workgroup") for key in sorted(found)]


class _Placer:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.places: dict[int, Step] = {}
        self.latest: dict[int, Step] = {}  # of each wave, since the last gap
        self.start = self.width = 0  # the first column after the last gap, and after all steps

    def _add(self, step: Step) -> Step:
        self.steps.append(step)
        self.width = max(self.width, step.column + 1)
        return step

    def gap(self) -> Step:
        if not self.steps or self.steps[-1].role:
            self._add(Step(None, -1, self.width))
            self.latest, self.start = {}, self.width
        return self.steps[-1]

    def step(self, moment: Moment, earliest: int) -> Step:
        before = [self.latest.get(wave) for wave in members(moment.waves)]
        step = before[0] if before else None
        if not (
            step
            and moment.role in _BATCHED
            and (step.role, step.waves, step.iteration) == (moment.role, moment.waves, moment.iteration)
            and all(each is step for each in before)
        ):
            column = max(self.start, earliest, *(each.column + 1 for each in before if each))
            step = self._add(Step(moment.role, moment.waves, column, moment.iteration))
            self.latest.update(dict.fromkeys(members(moment.waves), step))
        step.ops[moment.op] = None
        return step

    def stretch(self, moments: Sequence[Moment], numbers: list[int], shown: Sequence[bool]) -> None:
        barrier = None
        for number in numbers:
            moment = moments[number]
            if not shown[number] or self.width >= MAX_COLUMNS:
                self.places[number] = self.gap()
                continue
            if moment.follows_skip:
                self.gap()
            earliest = self.width if moment.meets else 0
            if moment.meets == "workgroup":
                earliest = barrier = earliest if barrier is None else barrier
            self.places[number] = self.step(moment, earliest)


def _together(moments: Sequence[Moment], stretches: list[list[int]], shown: list[bool]) -> list[bool]:
    """Aligns what the waves show. Those that are an iteration apart would each bring a gap of their own."""
    for numbers in stretches:
        places = {(moments[number].waves, moments[number].iteration) for number in numbers}
        paths = {waves for waves, _ in places}
        if len(paths) > 1 and len(places) <= 2 * len(paths) and any(shown[number] for number in numbers):
            for number in numbers:
                shown[number] = True
    return shown


def make_axis(moments: Sequence[Moment], pinned: Iterable[int]) -> Axis:
    """Lays moments out in columns. The iterations of the `pinned` ones are never folded."""
    iterations = (moments[at].iteration for at in pinned if at < len(moments))
    kept = {iteration[: n + 1] for iteration in iterations for n in range(len(iteration))}
    ends, stretches = _loop_ends(moments), _stretches(moments)

    def is_shown(iteration: Iteration, cells: tuple[list[int], ...], head: int, tail: int) -> bool:
        # A gap would be no shorter than one iteration.
        return all(
            not head <= index <= last - tail or last == head + tail or iteration[: depth + 1] in kept
            for depth, (index, [last]) in enumerate(zip(iteration, cells, strict=True))
        )

    for head, tail in _SHOWN:
        shown = [is_shown(m.iteration, cells, head, tail) for m, cells in zip(moments, ends, strict=True)]
        shown, placer = _together(moments, stretches, shown), _Placer()
        for numbers in stretches:
            placer.stretch(moments, numbers, shown)
        if placer.width <= _COMFORTABLE:
            break
    return Axis(placer.steps, placer.places, placer.width)


def phases(steps: Sequence[Step], waves: int) -> list[Phase]:
    """The prologue, iterations and epilogue of some waves."""
    own = [step for step in steps if step.waves & waves]
    looped = [step.column for step in own if step.iteration]
    found = []
    for iteration, alike in groupby(own, lambda step: step.iteration if step.role else None):
        columns = [step.column for step in alike]
        if iteration is None:
            continue
        if iteration:
            name = name_iteration(iteration)
        elif not looped:
            name = "no loop"
        elif columns[0] < looped[0]:
            name = "prologue"
        else:
            name = "epilogue" if columns[0] > looped[-1] else "between"
        found.append(Phase(name, columns[0], columns[-1], bool(iteration)))
    return found
