"""`overstrict-wait` and `redundant-barrier`.

Each note is proved with all earlier notes of its kernel applied. Less synchronization never removes a
hazard, so any choice of the notes is safe too.
"""

from collections.abc import Collection, Iterator

from asynclint.checks.finding import Finding, Kernel, Related
from asynclint.checks.reporter import Reporter
from asynclint.dialects.gpu import fenced_spaces
from asynclint.dialects.waits import LARGEST_COUNT
from asynclint.domain.effects import (
    Access,
    Arrive,
    BarrierWait,
    Counter,
    CounterWait,
    Family,
    Fence,
    GlobalAccess,
    InitBarrier,
    Join,
    MarkWait,
    Signal,
    Transfer,
    Unknown,
)
from asynclint.fixes.bench import Bench, Workshop
from asynclint.fixes.changes import Change, Changes, Recount, RemoveBarrier
from asynclint.fixes.outline import Queue
from asynclint.fixes.proofs import Proved, Prover
from asynclint.fixes.search import highest
from asynclint.syntax.tree import Operation

MAX_WORK = 600_000  # for each rule, since every wait or barrier takes proofs of the whole kernel
_QUEUES = (None, Counter.VM, Counter.ASYNC_LOAD, Counter.TENSOR)


class _Tuner:
    def __init__(self, bench: Bench, prover: Prover, proved: Proved) -> None:
        self._bench, self._outline, self._prover, self._proved = bench, bench.outline, prover, proved
        self._reporter = Reporter(bench.shop.unit, bench.outline.function)
        targets = bench.shop.unit.targets_of(bench.outline.function, bench.shop.options)
        self._size_is_assumed = any(target.size_is_assumed for target in targets)
        self.changes: Changes = ()
        self.unfinished: list[Finding] = []
        effects = [effect for each in self._outline.effects.values() for effect in each]
        # Other callers of a function may need its waits and barriers.
        self._own = list(dict.fromkeys(effect.op for effect in effects if not effect.depth))
        self._effects = effects

    def _accept(self, change: Change, rule: str, op: Operation, message: str, **rest: object) -> Finding:
        self.changes += (change,)
        return self._reporter.finding(
            rule, op, message, "note", fix=self._bench.editor.fix((change,)), **rest
        )

    def _within_budget(self, rule: str, ops: list[Operation]) -> Iterator[Operation]:
        limit = self._prover.work + MAX_WORK
        for number, op in enumerate(ops):
            if self._prover.work > limit:
                message = (
                    f"the kernel is too long to try `{rule}` on this op and {len(ops) - number - 1:,} more"
                )
                remedy = "tune it as a loop, before it is unrolled"
                self.unfinished.append(
                    self._reporter.finding("undecided", op, message, "note", remedy=remedy)
                )
                return
            yield op

    def _follows_global_write(self, op: Operation) -> bool:
        return any(
            (isinstance(e, GlobalAccess) and e.writes) or (isinstance(e, Transfer) and not e.writes)
            for e in self._effects
            if isinstance(e, GlobalAccess | Transfer) and self._outline.may_precede(e.op, op)
        )

    def _may_raise(self, op: Operation, queue: Queue) -> bool:
        """False if the wait may be there for something that the proof does not see."""
        if op not in self._proved.completing or op in self._proved.releasing:
            return False
        if queue is not None and not self._outline.launch.is_kernel:
            return False  # it also completes what a caller has started
        hidden = any(isinstance(e, GlobalAccess) and e.op.name == "llvm.inline_asm" for e in self._effects)
        return queue is not Counter.VM or not (hidden or self._follows_global_write(op))

    def _overstrict(self, op: Operation, queue: Queue, count: int) -> Finding | None:
        def holds(higher: int) -> bool:
            change = Recount(op, queue, higher)
            proved = self._bench.editor.patches((change,)) and self._prover.prove((*self.changes, change))
            return isinstance(proved, Proved) and op in proved.completing

        best = highest(count, LARGEST_COUNT - 1, holds)
        if best == count:
            return None
        change = Recount(op, queue, best)
        before, after = (self._prover.prove((*self.changes, *more), watch=op) for more in ((), (change,)))
        gain = after.in_flight - before.in_flight if before and after else 0
        if gain <= 0:
            return None
        more = f"{gain} more transfer{'s' * (gain != 1)}"
        message = f"{best} is just as safe as this {count}, and keeps {more} in flight"
        message += ", if the workgroup has the assumed size" * self._size_is_assumed
        return self._accept(change, "overstrict-wait", op, message, remedy=f"raise its count to {best}")

    def waits(self) -> Iterator[Finding]:
        # Where only one of two waits can be raised, the one that runs more often is.
        outline = self._outline
        waits = [op for op in self._own if outline.has(op, MarkWait, CounterWait)]
        for op in self._within_budget(
            "overstrict-wait", sorted(waits, key=lambda op: -outline.loop_depth(op))
        ):
            counts = ((queue, outline.count(op, queue)) for queue in _QUEUES)
            found = (
                self._overstrict(op, q, n) for q, n in counts if n is not None and self._may_raise(op, q)
            )
            if finding := next(filter(None, found), None):
                yield finding

    def _lds_only(self, signal: Operation) -> list[Operation]:
        """The ops of a barrier whose fences cover LDS and nothing else."""
        outline = self._outline
        ops = outline.barrier_ops(signal)
        if not all(outline.only(op, Fence, Signal, BarrierWait) and not op.results for op in ops):
            return []
        if signal.name == "amdgpu.lds_barrier":
            return [signal]
        if signal.name == "gpu.barrier":
            spaces = fenced_spaces(outline.sites[signal].form)
            return [signal] if "workgroup" in spaces and not {"global", "private"} & set(spaces) else []
        is_bare = not outline.has(signal, Fence) and any(outline.has(op, BarrierWait) for op in ops)
        return ops if is_bare and outline.is_local_fence(ops[0]) and outline.is_local_fence(ops[-1]) else []

    def _may_publish_globally(self, barrier: Operation) -> bool:
        """A wait or a fence of its own lets any barrier hand over global memory."""
        outline = self._outline
        return self._follows_global_write(barrier) and any(
            (isinstance(e, CounterWait) and Counter.VM in e.counts)
            or (isinstance(e, Transfer) and not e.writes)
            or (e.op.name == "llvm.fence" and not outline.is_local_fence(e.op))
            for e in self._effects
        )

    def _barriers_stand_alone(self) -> bool:
        """Whether each barrier is one meeting of all waves, and the proof sees all that it orders."""
        return not (
            self._size_is_assumed
            or not self._outline.launch.is_kernel
            or any(
                isinstance(e, Unknown | InitBarrier | Join | Arrive)
                or (isinstance(e, Signal) and e.scope != "workgroup")
                or (
                    isinstance(e, Transfer)
                    and (e.family is Family.CLUSTER or (e.tile and e.tile.arrives != 0))
                )
                for e in self._effects
            )
            or self._bench.base.uneven
        )

    def barriers(self) -> Iterator[Finding]:
        outline, prover = self._outline, self._prover
        signals = [op for op in self._own if outline.has(op, Signal)]
        if not signals or not self._barriers_stand_alone():
            return
        stores = any(isinstance(effect, Access) and effect.writes for effect in self._effects)
        # Of two in a row, the later one goes.
        signals.sort(key=lambda op: (-outline.loop_depth(op), -op.start))
        for op in self._within_budget("redundant-barrier", signals):
            if self._may_publish_globally(op) or not (ops := self._lds_only(op)):
                continue
            change = RemoveBarrier(tuple(ops))
            changes = (*self.changes, change)
            if prover.prove(changes) and (not stores or prover.prove(changes, order_stores=True)):
                locate, others = self._reporter.unit.locate, [each for each in change.ops if each is not op]
                yield self._accept(
                    change,
                    "redundant-barrier",
                    op,
                    "this barrier orders no LDS access that is not ordered without it",
                    related=[Related(locate(each), "barrier", "belongs to it") for each in others],
                    remedy="remove it, with its fences" if others else "remove it",
                )


def tune(shop: Workshop, kernels: Collection[Kernel], rules: Collection[str]) -> Iterator[Finding]:
    """The notes of the kernels that are proved."""
    proved_at = {kernel.location for kernel in kernels if kernel.verdict == "proved"}
    for kernel, outline in shop.outlines.items():
        if kernel in shop.called or shop.unit.locate(kernel) not in proved_at:
            continue
        bench = Bench(shop, outline)
        prover = Prover(bench)
        if proved := prover.prove(()):
            tuner = _Tuner(bench, prover, proved)
            notes = list(tuner.waits()) if "overstrict-wait" in rules else []
            notes += tuner.barriers() if "redundant-barrier" in rules else []
            if notes and not bench.trial(tuner.changes).problems:
                yield from notes
            yield from tuner.unfinished
