"""The steps that a fix is made of, and the text and the words for each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from asynclint.checks.finding import Edit, Fix
from asynclint.fixes.kernel_index import Point
from asynclint.frontends.kernel_ops import Queue
from asynclint.frontends.spelling import Speller
from asynclint.source.operations import Operation
from asynclint.source.patches import Patch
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


type Addition = AddMark | AddWait | AddBarrier
type Change = Addition | Recount | RemoveBarrier
type Changes = tuple[Change, ...]
_MOST_TITLES = 6
_ORDER = (AddMark, AddWait, AddBarrier, Recount, RemoveBarrier)  # of what goes in at one point


def _as_edits(patches: Iterable[Patch], source: Source) -> tuple[Edit, ...]:
    """Joins patches that touch, since readers of SARIF and editors order such edits differently."""
    merged: list[Patch] = []
    for patch in sorted(patches, key=lambda patch: patch[:2]):
        if merged and merged[-1].end == patch.start:
            merged[-1] = Patch(merged[-1].start, patch.end, merged[-1].text + patch.text)
        else:
            merged.append(patch)
    return tuple(Edit(source.locate(patch.start, patch.end), patch.text) for patch in merged)


class Editor:
    """Turns changes into patches of one kernel's text."""

    def __init__(self, speller: Speller) -> None:
        self.speller = speller
        self._source = speller.module.source
        self._lines = speller.lines

    def can_make(self, change: Change) -> bool:
        """False in text that cannot be edited, and for a count whose spelling is not known."""
        if isinstance(change, Recount):
            return self.speller.can_change(change.op) and any(self._patches(change, 0))
        if isinstance(change, RemoveBarrier):
            return all(map(self.speller.can_change, change.ops))
        return bool(self.speller.anchors(change.point.op))

    def patches(self, changes: Changes) -> list[Patch]:
        ordered = sorted(enumerate(changes), key=lambda pair: _ORDER.index(type(pair[1])))
        patches = [
            patch._replace(cause=change)
            for place, change in ordered
            for patch in self._patches(change, place)
        ]
        return patches + self.speller.declarations(patches)

    def fix(self, changes: Changes) -> Fix:
        title = "; ".join(map(self._title, changes[:_MOST_TITLES]))
        if rest := len(changes[_MOST_TITLES:]):
            title += f"; and make {rest:,} more such change{'s' * (rest > 1)}"
        return Fix(title, _as_edits(self.patches(changes), self._source))

    def _tag(self, op: Operation) -> str:
        return "_".join(map(str, self._source.position(op.start)))

    def _insert(self, point: Point, statements: Sequence[str]) -> Iterator[Patch]:
        insert = self._lines.after if point.after else self._lines.before
        return (insert(anchor, statements) for anchor in self.speller.anchors(point.op))

    def _patches(self, change: Change, place: int) -> Iterator[Patch]:
        speller, lines = self.speller, self._lines
        match change:
            case AddMark(point, stage):
                yield from self._insert(point, speller.mark(stage))
            case AddWait(point, queue, stage, number, moved):
                tag = f"{self._tag(point.op)}_{place}"
                if moved is None:
                    yield from self._insert(point, speller.wait(queue, stage, number, tag))
                else:
                    statements = speller.copied_wait(moved, queue, number, tag)
                    yield lines.before(point.op, statements, lines.comment(moved))
                    yield lines.removal(moved, with_comment=True)
            case AddBarrier(point, "own"):
                yield from self._insert(point, speller.own_barrier())
            case AddBarrier(point, "bare"):
                yield from self._insert(point, speller.bare_barrier())
            case AddBarrier(point, _):
                yield from self._insert(point, speller.draining_barrier())
            case Recount(op, queue, number):
                patches, before = speller.recount(op, queue, number, self._tag(op), is_copy=False)
                yield from [lines.before(op, before)] if before else []
                yield from patches
            case RemoveBarrier(ops) if speller.filler:
                yield from (Patch(op.start, op.end, speller.filler) for op in ops)
            case RemoveBarrier(ops):
                yield from map(lines.removal, ops)

    def _line(self, op: Operation) -> str:
        return f"line {self._source.position(op.start)[0]}"

    def _title(self, change: Change) -> str:
        if isinstance(change, RemoveBarrier):
            return f"remove the barrier at {self._line(change.ops[len(change.ops) // 2])}"
        if isinstance(change, Recount):
            old = self.speller.kernel.count(change.op, change.queue) or 0
            verb = "lower" if change.count < old else "raise"
            return f"{verb} the count of the wait at {self._line(change.op)} from {old} to {change.count}"
        anchor = self.speller.anchors(change.point.op)[0]
        where = f"{'after' if change.point.after else 'before'} {self._line(anchor)}"
        if not isinstance(change, AddWait):
            return f"add a {'mark' if isinstance(change, AddMark) else 'barrier'} {where}"
        if change.moved is None:
            return f"add a wait with the count {change.count} {where}"
        is_same = change.count == self.speller.kernel.count(change.moved, change.queue)
        return f"move the wait at {self._line(change.moved)} {where}" + (
            "" if is_same else f", with the count {change.count}"
        )
