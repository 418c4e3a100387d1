"""Proposes changes for a finding, the likeliest first. Only a trial tells whether one works."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from asynclint.analysis.state.queues import counter_of, stage_of
from asynclint.checks.diagnosis import Diagnosis
from asynclint.checks.rules.synchronization import FRAGILE_WAIT, OUTSTANDING_AT_EXIT, UNMARKED_TRANSFER
from asynclint.fixes.changes import AddBarrier, AddMark, AddWait, Change, Changes, Recount
from asynclint.fixes.kernel_index import Point, enclosing
from asynclint.fixes.trials import Origin, Problem, Trial
from asynclint.fixes.validator import Validator
from asynclint.frontends.kernel_ops import Queue, block_of, count_in, following, preceding
from asynclint.ir.effects import Access, CounterWait, Effect, GlobalAccess, Mark, MarkWait, Transfer
from asynclint.source.operations import Operation
from asynclint.target.queues import Counter, Stage

_MOST_PLACES = 3  # of one kind to try


def _queue(wait: Effect, earlier: Effect) -> Queue:
    return None if isinstance(wait, MarkWait) else counter_of(earlier)


class Remedies:
    """Proposes what to try after a trial. Each remedy is the trial's changes, and more."""

    def __init__(self, validator: Validator, trial: Trial) -> None:
        self._index, self._trial = validator.index, trial
        self._speller, self._can_make = validator.editor.speller, validator.editor.can_make

    def _origin(self, effect: Effect | None) -> Origin:
        return self._trial.copy.origin(effect.op) if effect else None

    def _op(self, effect: Effect | None) -> Operation | None:
        """An effect's unedited op. None for one that was added, or that only another kernel runs."""
        origin = self._origin(effect)
        return origin if isinstance(origin, Operation) and origin in self._index.effects else None

    def _with(self, *changes: Change) -> Changes:
        return tuple(dict.fromkeys((*self._trial.changes, *changes)))

    def _ahead(self, effect: Effect | None) -> Point | None:
        """The place ahead of an effect's op, and of its fence if it is a barrier."""
        origin = self._origin(effect)
        if isinstance(origin, Operation):
            return Point(self._index.barrier_ops(origin)[0])
        return origin.point if origin else None

    def _after(self, op: Operation) -> Point | None:
        """The place behind an op. None if it has regions and ends its block: its end is not recorded."""
        rest = following(op)
        if rest and (op.regions or self._speller.code[op.end : rest[0].start].isspace()):
            return Point(rest[0])
        return None if op.regions else Point(op, after=True)  # ahead of any label

    def _behind(self, effect: Effect | None) -> Point | None:
        origin = self._origin(effect)
        return self._after(origin) if isinstance(origin, Operation) else origin.point if origin else None

    def _batch(self, op: Operation, ops: list[Operation]) -> Operation:
        """The farthest of `ops` that does what `op` does, with nothing else to tell them apart."""
        index = self._index
        kind = Transfer if index.has(op, Transfer) else Access
        quiet = takewhile(lambda o: not o.regions and (o not in index.effects or index.has(o, kind)), ops)
        return [op, *(each for each in quiet if each in index.effects)][-1]

    def _points_before(self, access: Effect) -> list[Point]:
        """Ahead of a run of such accesses, the access itself, and each op around it."""
        op = self._op(access)
        ops = [self._batch(op, preceding(op)), *enclosing(op)] if op else []
        return [Point(each) for each in dict.fromkeys(ops)]

    def _points_after(self, op: Operation | None) -> list[Point]:
        ops = [self._batch(op, following(op)), *enclosing(op)] if op else []
        return [point for each in dict.fromkeys(ops) if (point := self._after(each))]

    def lowered(self, diagnosis: Diagnosis | None) -> Changes | None:
        """Lowers a wait's count to the highest that the witness shows may be safe."""
        if diagnosis is None or diagnosis.cause != "count" or diagnosis.wait is None:
            return None
        queue, origin = _queue(diagnosis.wait, diagnosis.earlier), self._origin(diagnosis.wait)
        count = min(diagnosis.safe, (count_in(diagnosis.wait, queue) or 0) - 1)
        changes = self._trial.changes
        if count >= 0 and isinstance(origin, AddWait) and origin.queue == queue:
            return tuple(replace(origin, count=count) if each == origin else each for each in changes)
        if count < 0 or (op := self._op(diagnosis.wait)) is None:
            return None
        rest = (each for each in changes if not (isinstance(each, Recount) and each.op is op))
        recount = Recount(op, queue, count)
        return (*rest, recount) if self._can_make(recount) else None

    def slows_a_loop(self, problem: Problem) -> bool:
        """Whether the wait is in a loop that has no race, and a barrier past that loop lacks a wait."""
        diagnosis, index = problem.diagnosis, self._index
        wait, barrier = (self._op(diagnosis.wait), self._op(diagnosis.barrier)) if diagnosis else (None, None)
        if wait is None or barrier is None:
            return False
        accesses = [fault[1] for fault in problem.faults if isinstance(fault[1], Operation)]
        return not any(index.shares_loop(wait, op) for op in (barrier, *accesses))

    def _waits(self, point: Point, earlier: Effect) -> Iterator[Changes]:
        stage, index = stage_of(earlier), self._index
        if stage is not None and any(index.has(op, Mark, MarkWait) for op in index.effects):
            yield self._with(AddWait(point, None, stage))
            yield self._with(AddMark(point, stage), AddWait(point, None, stage))
        yield self._with(AddWait(point, counter_of(earlier), stage))

    def _marks(self, transfer: Operation | None, stage: Stage | None, wait: Point | None) -> list[Changes]:
        points = dict.fromkeys([*self._points_after(transfer), *filter(None, [wait])])
        return [self._with(AddMark(point, stage)) for point in points]

    def _transfer(self, origin: Origin) -> Transfer | None:
        effects = self._index.effects.get(origin, []) if isinstance(origin, Operation) else []
        return next((effect for effect in effects if isinstance(effect, Transfer)), None)

    def missing_marks(self, problem: Problem) -> list[Changes]:
        """A mark after each batch of transfers that a wait finds without one, or before that wait."""
        found: dict[Changes, None] = {}
        uncovered = self._trial.uncovered
        for origin in sorted(uncovered, key=lambda each: each not in (problem.op, *problem.others)):
            wait = uncovered[origin]
            if (transfer := self._transfer(origin)) and len(found) < 2 * _MOST_PLACES:
                point = Point(wait) if isinstance(wait, Operation) else None
                found |= dict.fromkeys(self._marks(transfer.op, transfer.family.stage, point))
        return list(found)

    def _moves(self, diagnosis: Diagnosis) -> Iterator[Changes]:
        wait, barrier, index = self._op(diagnosis.wait), self._op(diagnosis.barrier), self._index
        if wait is None or barrier is None or diagnosis.wait is None or wait not in following(barrier):
            return
        between = takewhile(lambda op: op is not wait, following(barrier))
        if any(op.regions or index.has(op, Transfer, Mark, Access, GlobalAccess) for op in between):
            return
        queue = _queue(diagnosis.wait, diagnosis.earlier)
        count = count_in(diagnosis.wait, queue)
        if count is not None and self._speller.can_copy_wait(wait):
            move = AddWait(Point(index.barrier_ops(barrier)[0]), queue, None, count, wait)
            yield tuple(c for c in self._with(move) if not (isinstance(c, Recount) and c.op is wait))

    def _tightened(self, diagnosis: Diagnosis) -> Iterator[Changes]:
        """Lowers the wait just ahead of the barrier, though the witness blames a later one."""
        point, counter = self._ahead(diagnosis.barrier), counter_of(diagnosis.earlier)
        recounted = {each.op for each in self._trial.changes if isinstance(each, Recount)}
        for op in [op for op in preceding(point.op) if op in self._index.effects][:1] if point else ():
            if self._index.count(op, counter) and op not in recounted:
                yield self._with(Recount(op, counter, 0))

    def _between_fences(self, access: Operation | None) -> list[Point]:
        """Where two fences have lost the barrier between them, nearest ahead of the access first."""
        index = self._index
        fences = (op for op in index.effects if index.fence(op) == "release")
        seconds = [op for fence in fences for op in following(fence)[:1] if index.fence(op) == "acquire"]
        start = access.start if access else 0
        return [
            Point(op) for op in sorted(seconds, key=lambda op: (op.start > start, -op.start))[:_MOST_PLACES]
        ]

    def _dominating(self, access: Operation | None) -> list[Point]:
        """The branches that lead to an access, where control flow is not nested."""
        index = self._index
        block, points = index.blocks.get(access) if access else None, []
        for _ in range(_MOST_PLACES):
            control_dependences = index.structure.control_dependences[block] - {block} if block else set()
            block = max(control_dependences, key=index.structure.rank.__getitem__, default=None)
            points += [Point(block.op)] if block and block.op is block_of(block.op)[-1] else []
        return points

    def _barriers(self, diagnosis: Diagnosis) -> Iterator[Changes]:
        access = self._op(diagnosis.access)
        yield from (self._with(AddBarrier(point, "bare")) for point in self._between_fences(access))
        pair = (diagnosis.spot, diagnosis.wait)
        waits = [self._behind(each) for each in pair if isinstance(each, MarkWait | CounterWait)]
        points = [
            *filter(None, waits),
            *self._points_before(diagnosis.access),
            *self._dominating(access),
            *self._points_after(self._op(diagnosis.earlier)),
        ]
        for point in dict.fromkeys(points):
            yield self._with(AddBarrier(point, "own"))
            if self._speller.own_barrier() != self._speller.draining_barrier():
                yield self._with(AddBarrier(point, "draining"))

    def _for_race(self, diagnosis: Diagnosis) -> Iterator[Changes]:
        earlier, cause = diagnosis.earlier, diagnosis.cause
        yield from self._moves(diagnosis)
        yield from self._tightened(diagnosis)
        if cause == "mark":
            yield from self._marks(self._op(earlier), stage_of(earlier), self._ahead(diagnosis.wait))
        # A wait ahead of an earlier barrier would do too, but stalls the pipeline.
        has_wait = diagnosis.wait is not None and (cause == "barrier" or diagnosis.needs_barrier)
        if has_wait:
            yield from self._barriers(diagnosis)
        if barrier := self._ahead(diagnosis.barrier):
            yield from self._waits(barrier, earlier)
        elif cause != "barrier":
            for point in self._points_before(diagnosis.access):
                yield from self._waits(point, earlier)
        if not has_wait and (cause == "barrier" or diagnosis.needs_barrier):
            yield from self._barriers(diagnosis)

    def _at_exit(self, transfer: Transfer) -> Iterator[Changes]:
        index = self._index
        for op in reversed(index.effects):
            for queue in (None, transfer.family.counter):
                if index.count(op, queue) and not index.loop_depth(op) and self._is_last(op):
                    yield self._with(Recount(op, queue, 0))
        ends = [Point(op) for op in index.function.children() if self._speller.is_return(op)]
        variants = [list(self._waits(point, transfer)) for point in ends]
        for alike in zip(*variants, strict=True):
            yield self._with(*(change for changes in alike for change in changes))

    def _is_last(self, wait: Operation) -> bool:
        """Whether no transfer and no other wait can follow it."""
        index = self._index
        kinds = (Transfer, type(index.effects[wait][0]))
        return not any(index.has(op, *kinds) and index.may_precede(wait, op) for op in index.effects)

    def others(self, problem: Problem) -> Iterator[Changes]:
        """The remedies other than `lowered` and `missing_marks`."""
        if problem.diagnosis is not None:
            yield from self._for_race(problem.diagnosis)
            return
        if problem.rule == FRAGILE_WAIT.id and isinstance(wait := problem.op, Operation):
            counted = (queue for queue in (None, *Counter) if self._index.count(wait, queue))
            yield from (self._with(Recount(wait, queue, 0)) for queue in counted)
        transfer = self._transfer(problem.op)
        if transfer and problem.rule == OUTSTANDING_AT_EXIT.id:
            yield from self._at_exit(transfer)

    def likeliest(self, problem: Problem) -> Changes:
        if not self.slows_a_loop(problem) and (changes := self.lowered(problem.diagnosis)):
            return changes
        is_unmarked = problem.rule == UNMARKED_TRANSFER.id
        remedies = self.missing_marks(problem) if is_unmarked else self.others(problem)
        return next((changes for changes in remedies if all(map(self._can_make, changes))), ())
