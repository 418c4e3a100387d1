"""The steps that a fix is made of, and the text and the words for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal, TypeAlias

from asynclint.checks.finding import Fix
from asynclint.fixes.kernel_index import KernelIndex, Point, Queue
from asynclint.fixes.patches import Lines, Patch, as_edits
from asynclint.frontends.mlir.counts import recount
from asynclint.frontends.mlir.spelling import Speller
from asynclint.source.operations import Operation
from asynclint.source.text import Source
from asynclint.target.queues import Stage


@dataclass(frozen=True)
class AddMark:
    point: Point
    stage: Stage | None


@dataclass(frozen=True)
class AddWait:
    point: Point
    queue: Queue
    stage: Stage | None
    count: int = 0
    moved: Operation | None = None  # the wait that goes here


@dataclass(frozen=True)
class AddBarrier:
    point: Point
    kind: Literal["own", "bare", "draining"]


@dataclass(frozen=True)
class Recount:
    op: Operation
    queue: Queue
    count: int


@dataclass(frozen=True)
class RemoveBarrier:
    ops: tuple[Operation, ...]


Addition: TypeAlias = AddMark | AddWait | AddBarrier
Change: TypeAlias = Addition | Recount | RemoveBarrier
Changes: TypeAlias = tuple[Change, ...]
_MOST_TITLES = 6
_ORDER = (AddMark, AddWait, AddBarrier, Recount, RemoveBarrier)  # of what goes in at one point


class Editor:
    """Turns changes into patches of one kernel's text."""

    def __init__(self, source: Source, lines: Lines, kernel_index: KernelIndex) -> None:
        self._source = source
        self._lines = lines
        self._kernel_index = kernel_index
        self.speller = Speller(kernel_index, lines.code)

    def patches(self, changes: Changes) -> list[Patch]:
        ordered = sorted(enumerate(changes), key=lambda pair: _ORDER.index(type(pair[1])))
        return [p._replace(cause=change) for place, change in ordered for p in self._patches(change, place)]

    def fix(self, changes: Changes) -> Fix:
        title = "; ".join(map(self._title, changes[:_MOST_TITLES]))
        if rest := len(changes[_MOST_TITLES:]):
            title += f"; and make {rest:,} more such change{'s' * (rest > 1)}"
        return Fix(title, as_edits(self.patches(changes), self._source))

    def _free_name(self, op: Operation, suffix: str = "") -> str:
        """It tells its op, so that fixes that are made apart can be applied together."""
        line, column = self._source.position(op.start)
        stem = f"%count_{line}_{column}{suffix}"
        return next(name for n in count() if (name := stem + "_" * n) not in self._lines.count_names)

    def _insert(self, point: Point, statements: Sequence[str]) -> Patch:
        return (self._lines.after if point.after else self._lines.before)(point.op, statements)

    def _patches(self, change: Change, place: int) -> Iterator[Patch]:
        speller, lines = self.speller, self._lines
        match change:
            case AddMark(point, stage):
                yield self._insert(point, speller.mark(stage))
            case AddWait(point, queue, stage, number, moved):
                name = self._free_name(point.op, f"_{place}")
                if moved is None:
                    yield self._insert(point, speller.wait(queue, stage, number, name))
                else:
                    statements = speller.copied_wait(moved, queue, number, name)
                    yield lines.before(point.op, statements, lines.comment(moved))
                    yield lines.removal(moved, with_comment=True)
            case AddBarrier(point, "own"):
                yield self._insert(point, speller.own_barrier())
            case AddBarrier(point, "bare"):
                yield self._insert(point, speller.bare_barrier())
            case AddBarrier(point, _):
                yield self._insert(point, speller.draining_barrier())
            case Recount(op, queue, number):
                patches, constant = recount(self._kernel_index, op, queue, number, self._free_name(op))
                yield from [lines.before(op, [constant])] if constant else []
                yield from patches
            case RemoveBarrier(ops):
                yield from map(lines.removal, ops)

    def _line(self, op: Operation) -> str:
        return f"line {self._source.position(op.start)[0]}"

    def _title(self, change: Change) -> str:
        if isinstance(change, RemoveBarrier):
            return f"remove the barrier at {self._line(change.ops[len(change.ops) // 2])}"
        if isinstance(change, Recount):
            old = self._kernel_index.count(change.op, change.queue) or 0
            verb = "lower" if change.count < old else "raise"
            return f"{verb} the count of the wait at {self._line(change.op)} from {old} to {change.count}"
        where = f"{'after' if change.point.after else 'before'} {self._line(change.point.op)}"
        if not isinstance(change, AddWait):
            return f"add a {'mark' if isinstance(change, AddMark) else 'barrier'} {where}"
        if change.moved is None:
            return f"add a wait with the count {change.count} {where}"
        is_same = change.count == self._kernel_index.count(change.moved, change.queue)
        return f"move the wait at {self._line(change.moved)} {where}" + (
            "" if is_same else f", with the count {change.count}"
        )
