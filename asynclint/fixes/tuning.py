"""Finds `overstrict-wait` and `redundant-barrier`.

Each note is proved with all earlier notes of its kernel applied. Less synchronization never removes a
hazard, so any choice of the notes is safe too.

A note that holds only if two pointers do not overlap says so, and has no fix. Such notes come last, so
that no other rests on them.
"""

from collections.abc import Collection, Iterator

from asynclint.checks.finding import Finding, Kernel, Related
from asynclint.checks.reporter import Reporter
from asynclint.checks.rules.inputs import UNDECIDED
from asynclint.checks.rules.synchronization import OVERSTRICT_WAIT, REDUNDANT_BARRIER
from asynclint.fixes.changes import Change, Changes, Recount, RemoveBarrier
from asynclint.fixes.ordering import Ordering, Pairs
from asynclint.fixes.proofs import Proved, Prover
from asynclint.fixes.search import highest
from asynclint.fixes.validator import Fixer, Validator
from asynclint.frontends.kernel_ops import Queue
from asynclint.ir.effects import Access, BarrierWait, CounterWait, Fence, MarkWait, Signal, Transfer
from asynclint.source.operations import Operation
from asynclint.target.queues import Counter
from asynclint.target.waits import LARGEST_COUNT

MAX_WORK = 600_000  # for each rule, since every wait or barrier takes proofs of the whole kernel
_RULES = (OVERSTRICT_WAIT.id, REDUNDANT_BARRIER.id)
_KEEP_IN_FLIGHT = "use a barrier that does not wait for transfers, after a wait on the LDS counter"
_QUEUES = (None, Counter.VM, Counter.ASYNC_LOAD, Counter.TENSOR)


class _Tuner:
    """Finds the notes of one kernel. `proved` is always the proof with `changes` applied."""

    def __init__(self, validator: Validator, prover: Prover, proved: Proved) -> None:
        self._validator, self._prover, self._proved = validator, prover, proved
        self._index, module = validator.index, validator.fixer.module
        self._reporter = Reporter(module, self._index.function)
        targets = module.targets_of(self._index.function, validator.fixer.options)
        self._size_is_assumed = any(target.size_is_assumed for target in targets)
        self.changes: Changes = ()
        self.unfinished: list[Finding] = []
        self._effects = [effect for each in self._index.effects.values() for effect in each]
        # Other callers of a function, and other uses of a macro, may need its waits and barriers.
        own = dict.fromkeys(effect.op for effect in self._effects if not effect.depth)
        self._own = [op for op in own if len(module.ops_at(op.start)) == 1]
        self._ordering = Ordering(validator)
        self._removed: set[Operation] = set()
        self._limits: dict[str, int] = dict.fromkeys(_RULES, MAX_WORK)  # the work that each has left
        self._assumes_no_overlap = False
        self._held_back: set[Operation] = set()  # only because two pointers may overlap

    def _keeps_order(self, op: Operation, lost: Pairs) -> bool:
        """Whether global memory can do without the order that a change of `op` loses."""
        overlaps = self._ordering.overlaps(lost)
        if overlaps and not self._assumes_no_overlap:
            self._held_back.add(op)
            return False
        return overlaps is not None

    def _accept(
        self, change: Change, lost: Pairs, rule: str, op: Operation, message: str, **rest: object
    ) -> Finding:
        self.changes += (change,)
        self._held_back.discard(op)
        if overlaps := sorted(self._ordering.overlaps(lost) or ()):
            message += ", provided that " + " and ".join(f"`{a}` does not overlap `{b}`" for a, b in overlaps)
        fix = None if self._assumes_no_overlap else self._validator.editor.fix((change,))
        return self._reporter.finding(rule, op, message, "note", fix=fix, **rest)

    def _within_budget(self, rule: str, ops: list[Operation]) -> Iterator[Operation]:
        if self._limits[rule] < 0:
            return
        ops = [op for op in ops if op in self._held_back or not self._assumes_no_overlap]
        for number, op in enumerate(ops):
            if self._limits[rule] < 0:
                message = (
                    f"the kernel is too long to try `{rule}` on this op and {len(ops) - number - 1:,} more"
                )
                remedy = "tune it as a loop, before it is unrolled"
                self.unfinished.append(
                    self._reporter.finding(UNDECIDED.id, op, message, "note", remedy=remedy)
                )
                return
            start = self._prover.work
            yield op
            self._limits[rule] -= self._prover.work - start

    def _may_raise(self, op: Operation, queue: Queue) -> bool:
        """False if the wait completes no transfer, or is there for more than transfers into LDS."""
        completed = self._proved.completes.get(op, set())
        if not completed or any(
            isinstance(e, Transfer) and not e.writes and e.op in completed for e in self._effects
        ):
            return False
        # Outside a kernel, a counter wait completes the caller's transfers too.
        return queue is None or self._index.launch.is_kernel

    def _overstrict(self, op: Operation, queue: Queue, count: int) -> Finding | None:
        def lost(proved: Proved) -> Pairs:
            return self._ordering.lost_by_raising(op, queue, self._proved, proved, self._removed)

        def holds(higher: int) -> bool:
            change = Recount(op, queue, higher)
            proved = self._validator.editor.can_make(change) and self._prover.prove((*self.changes, change))
            if not isinstance(proved, Proved) or not proved.completes.get(op):
                return False
            return self._keeps_order(op, lost(proved))

        best = highest(count, LARGEST_COUNT - 1, holds)
        if best == count:
            return None
        change = Recount(op, queue, best)
        before, after = (self._prover.prove((*self.changes, *more), watch=op) for more in ((), (change,)))
        if not before or not after or (gain := after.in_flight - before.in_flight) <= 0:
            return None
        more = f"{gain} more transfer{'s' * (gain != 1)}"
        message = f"{best} is just as safe as this {count}, and keeps {more} in flight"
        message += ", if the workgroup has the assumed size" * self._size_is_assumed
        pairs, self._proved = lost(after), after
        return self._accept(
            change, pairs, OVERSTRICT_WAIT.id, op, message, remedy=f"raise its count to {best}"
        )

    def waits(self) -> Iterator[Finding]:
        # Where only one of two waits can be raised, the one that runs more often is.
        index = self._index
        waits = [op for op in self._own if index.has(op, MarkWait, CounterWait)]
        for op in self._within_budget(
            OVERSTRICT_WAIT.id, sorted(waits, key=lambda op: -index.loop_depth(op))
        ):
            counts = ((queue, index.count(op, queue)) for queue in _QUEUES)
            found = (
                self._overstrict(op, q, n) for q, n in counts if n is not None and self._may_raise(op, q)
            )
            if finding := next(filter(None, found), None):
                yield finding

    def _overridden(self) -> Iterator[Finding]:
        """The fences that complete what a wait has just left in flight."""
        index, proved, reporter = self._index, self._proved, self._reporter
        fences = {op for op in index.effects if index.has(op, Fence) and proved.completes.get(op)}
        for wait in self._own if fences else ():
            if (left := proved.leaves.get(wait)) and any(index.count(wait, queue) for queue in _QUEUES):
                fence, *others = self._ordering.next_steps(wait, fences) or [None]
                if not others and fence in fences and left <= proved.completes[fence]:
                    kind = "barrier" if index.has(fence, Signal) else "fence"
                    yield reporter.finding(
                        OVERSTRICT_WAIT.id,
                        fence,
                        f"this {kind} waits for the transfers that the wait at line"
                        f" {reporter.unit.line(wait)} leaves in flight, so that count has no effect",
                        "note",
                        related=[Related(reporter.locate(wait), "wait", "leaves them in flight")],
                        remedy=_KEEP_IN_FLIGHT,
                    )

    def _lds_only(self, signal: Operation) -> list[Operation]:
        """The ops of a barrier whose fences cover LDS and nothing else. Machine code has no fences."""
        index = self._index
        ops = index.barrier_ops(signal)
        if not all(index.only(op, Fence, Signal, BarrierWait) and not op.results for op in ops):
            return []
        if (barrier := index.instructions[signal]).opcode == "barrier":
            return [signal] if barrier.immediates["spaces"] == {"local"} else []
        is_bare = not index.has(signal, Fence) and any(index.has(op, BarrierWait) for op in ops)
        fences = (index.instructions[op] for op in (ops[0], ops[-1]))
        is_local = all(each.opcode == "fence" and each.immediates["spaces"] == {"local"} for each in fences)
        return ops if is_bare and (is_local or index.is_machine_code) else []

    def _redundant(self, signal: Operation, ops: list[Operation]) -> Finding | None:
        change = RemoveBarrier(tuple(ops))
        changes, removed = (*self.changes, change), self._removed.union(ops)
        if not self._validator.editor.can_make(change) or not (proved := self._prover.prove(changes)):
            return None
        lost = self._ordering.lost_by_removing(ops, self._proved, proved, removed)
        stores = any(isinstance(effect, Access) and effect.writes for effect in self._effects)
        if not self._keeps_order(signal, lost) or (
            stores and not self._prover.prove(changes, order_stores=True)
        ):
            return None
        self._proved, self._removed = proved, removed
        locate, others = self._reporter.locate, [each for each in ops if each is not signal]
        return self._accept(
            change,
            lost,
            REDUNDANT_BARRIER.id,
            signal,
            "this barrier orders no access that is not ordered without it",
            related=[Related(locate(each), "barrier", "belongs to it") for each in others],
            remedy="remove it, with its fences" if others else "remove it",
        )

    def barriers(self) -> Iterator[Finding]:
        index = self._index
        if self._size_is_assumed or not index.launch.is_kernel or not self._ordering.barriers_stand_alone:
            return
        signals = [op for op in self._own if index.has(op, Signal)]
        # Of two in a row, the later one goes.
        signals.sort(key=lambda op: (-index.loop_depth(op), -op.start))
        for op in self._within_budget(REDUNDANT_BARRIER.id, signals):
            if (ops := self._lds_only(op)) and (finding := self._redundant(op, ops)):
                yield finding

    def notes(self, rules: Collection[str]) -> list[Finding]:
        found = list(self._overridden()) if OVERSTRICT_WAIT.id in rules else []
        for assumes_no_overlap in (False, True):
            self._assumes_no_overlap = assumes_no_overlap
            found += self.waits() if OVERSTRICT_WAIT.id in rules else []
            found += self.barriers() if REDUNDANT_BARRIER.id in rules else []
        return found


def tune(fixer: Fixer, kernels: Collection[Kernel], rules: Collection[str]) -> Iterator[Finding]:
    """The notes of the kernels that are proved."""
    proved_at = {kernel.location for kernel in kernels if kernel.verdict == "proved"}
    for kernel in fixer.kernels:
        if kernel in fixer.called or fixer.module.locate(kernel) not in proved_at:
            continue
        validator = Validator(fixer, kernel)
        prover = Prover(validator)
        if proved := prover.prove(()):
            tuner = _Tuner(validator, prover, proved)
            notes = tuner.notes(rules)
            if notes and not validator.trial(tuner.changes).problems:
                yield from notes
            yield from tuner.unfinished
