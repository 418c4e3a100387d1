"""Finds the accesses of global memory that a wait or a barrier keeps in order, which no proof of LDS sees."""

from collections.abc import Collection, Iterable, Iterator
from itertools import product
from typing import Literal

from asynclint.cfg.traffic import ANYTHING, GlobalUse, Traffic
from asynclint.checks.kernel import best_graph
from asynclint.checks.reporter import Reporter
from asynclint.fixes.proofs import Proved
from asynclint.fixes.validator import Validator
from asynclint.frontends.kernel_ops import Queue
from asynclint.ir.effects import (
    Access,
    Arrive,
    BarrierWait,
    Fence,
    InitBarrier,
    Join,
    Signal,
    Transfer,
    Unknown,
)
from asynclint.ir.instruction import Instruction
from asynclint.semantics.barriers import global_fence_scope
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import term_scope
from asynclint.target.queues import Counter, Family

type Pairs = set[tuple[GlobalUse, GlobalUse]]  # each an earlier access and a later one
# Of an access that an edit completes later: whether it is still in flight, and has missed a barrier.
type _Delay = Literal["in flight", "in flight past a barrier", "complete past a barrier"]


class Ordering:
    """Tells which pairs of global accesses lose their order when a wait is raised or a barrier removed."""

    def __init__(self, validator: Validator) -> None:
        fixer, index = validator.fixer, validator.index
        self._index, function = index, index.function
        with term_scope():
            graph = best_graph(
                Reporter(fixer.module, function),
                (index.launch,),
                fixer.options.llvm_version,
                fixer.options.assumptions,
            )
            self._traffic = Traffic(graph)
        declared = fixer.module.arguments(function)
        self._unaliased = {each.name for each in declared if each.is_noalias}
        effects = [effect for each in graph.effects.values() for effect in each]
        # Whether each barrier is one meeting of all waves, and the proof sees all that it orders.
        self.barriers_stand_alone = not validator.base.uneven and not any(
            isinstance(e, Unknown | InitBarrier | Join | Arrive)
            or (isinstance(e, Signal) and e.scope != "workgroup")
            or (isinstance(e, Transfer) and (e.family is Family.CLUSTER or (e.tile and e.tile.arrives != 0)))
            for e in effects
        )
        self._has_flags = any(isinstance(e, Access) and (e.atomic or e.ordered) for e in effects)
        self._meetings = {
            signal.op
            for signal in graph.of[Signal]
            if any(index.has(op, BarrierWait) for op in index.barrier_ops(signal.op))
        }

    def overlaps(self, pairs: Pairs) -> set[tuple[str, ...]] | None:
        """The pointers that must not overlap if these pairs lose their order. None if it matters anyway."""
        if any(first.conflicts(second) for first, second in pairs):
            return None
        return {
            tuple(sorted(names))
            for first, second in pairs
            if first.writes or second.writes
            for names in product(first.buffers or (), second.buffers or ())
            if self._unaliased.isdisjoint(names)
        }

    def _uses(self, instructions: Iterable[Instruction | None]) -> set[GlobalUse]:
        """What these do to global memory. None is the end, and a function's caller may do anything."""
        at_end = set() if self._index.launch.is_kernel else {ANYTHING}
        uses = (at_end if each is None else self._traffic.uses.get(each, ()) for each in instructions)
        # In machine code, only a wait makes a load's result valid, and an atomic looks like a store.
        is_opaque = self._index.is_machine_code
        return {ANYTHING if is_opaque and not use.is_transfer else use for each in uses for use in each}

    def _ordinary_before(self, op: Operation) -> set[GlobalUse]:
        steps = self._traffic.walk(self._traffic.sites[op], True, lambda *_: True, backward=True)
        return {
            use
            for use in self._uses(instruction for instruction, _ in steps if instruction)
            if not use.is_transfer
        }

    def _drains(self, op: Operation, transfer: Operation | None, proved: Proved) -> bool:
        """Whether an op surely completes a transfer, or with None, the ordinary accesses."""
        index = self._index
        if transfer is None:
            return index.count(op, Counter.VM) == 0
        if op in proved.leaves:
            return transfer not in proved.leaves[op]
        fences = any(isinstance(e, Fence) and e.sync_dma for e in index.effects.get(op, ()))
        return fences and any(
            isinstance(e, Transfer) and e.family is Family.SYNC for e in index.effects[transfer]
        )

    def _overtaking(
        self,
        op: Operation,
        start: _Delay,
        transfer: Operation | None,
        proved: Proved,
        removed: Collection[Operation] = (),
    ) -> set[GlobalUse]:
        """What may run before an access is as well ordered as it was when `op` completed it."""
        traffic = self._traffic
        if self._has_flags or not self.barriers_stand_alone:  # a wave on another path may learn of the wait
            return self._uses([*traffic.uses, None])

        def step(instruction: Instruction, state: _Delay) -> _Delay | None:
            if instruction.op in removed or instruction not in traffic.graph.effects:
                return state
            if state != "complete past a barrier" and self._drains(instruction.op, transfer, proved):
                if state == "in flight":
                    return None
                state = "complete past a barrier"
            if state == "complete past a barrier":
                return None if instruction.op in self._meetings else state
            return "in flight past a barrier" if self._index.has(instruction.op, Signal) else state

        return self._uses(instruction for instruction, _ in traffic.walk(traffic.sites[op], start, step))

    def _completed(self, ops: Iterable[Operation], proved: Proved) -> Iterator[Operation]:
        transfers = (each for op in ops for each in proved.completes.get(op, ()))
        return (each for each in transfers if isinstance(each, Operation) and each in self._traffic.sites)

    def next_steps(self, wait: Operation, others: Collection[Operation]) -> set[Operation | None]:
        """On each path from a wait, the first op that uses LDS or is one of `others`. None is the end."""

        def stops(instruction: Instruction) -> bool:
            return instruction.op in others or self._index.has(instruction.op, Access, Transfer)

        steps = self._traffic.walk(
            self._traffic.sites[wait], True, lambda each, _: None if stops(each) else True
        )
        return {each.op if each else None for each, _ in steps if each is None or stops(each)}

    def lost_by_raising(
        self, wait: Operation, queue: Queue, before: Proved, after: Proved, removed: Collection[Operation]
    ) -> Pairs:
        """The pairs that a higher count unorders. The proofs have the two counts, and lack `removed`."""
        pairs: Pairs = set()
        for transfer in self._completed([wait], before):
            later = self._overtaking(wait, "in flight", transfer, after, removed)
            pairs.update(product(self._uses(self._traffic.sites[transfer]), later))
        # Where transfers count in vmcnt, a mark wait becomes a wait for it.
        is_vmcnt = queue is Counter.VM or (queue is None and "wave-dma" in self._index.launch.chip.features)
        if is_vmcnt and (earlier := self._ordinary_before(wait)):
            if ANYTHING in earlier:  # such as a load in assembly, whose result only this wait makes valid
                pairs.add((ANYTHING, ANYTHING))
            later = self._overtaking(wait, "in flight", None, after, removed)
            # Marks promise nothing for ordinary accesses, but a read of what was stored may rest on them.
            pairs.update(
                (first, second)
                for first, second in product(earlier, later)
                if queue is not None or (first.writes and (not second.writes or second.buffers is None))
            )
        return pairs

    def lost_by_removing(
        self, barrier: Collection[Operation], before: Proved, after: Proved, removed: Collection[Operation]
    ) -> Pairs:
        """The pairs that only a barrier, with its fences, orders. `removed` has it and those gone before."""
        traffic = self._traffic
        signal = next(op for op in barrier if op in self._meetings)

        def step(instruction: Instruction, _: bool) -> bool | None:
            return None if instruction.op in self._meetings and instruction.op not in removed else True

        def stretch(*, backward: bool) -> list[Instruction]:
            steps = traffic.walk(traffic.sites[signal], True, step, backward=backward)
            return [instruction for instruction, _ in steps if instruction]

        behind, ahead = stretch(backward=True), stretch(backward=False)
        # An access lasts until it is complete, and of an ordinary one it is not known when that is.
        transfers = self._completed((instruction.op for instruction in behind), before)
        earlier = self._uses(
            [*behind, *(instruction for op in transfers for instruction in traffic.sites[op])]
        )
        later = self._uses(ahead)
        if any(
            global_fence_scope(instruction) and instruction.immediates["ordering"] == "acquire"
            for instruction in ahead
        ):
            later.add(ANYTHING)
        if self._index.is_machine_code:  # its scalar loads have no effects
            later.add(GlobalUse(False, None))
        pairs = set(product(earlier | self._ordinary_before(signal), later))
        for transfer in self._completed(barrier, before):
            later = self._overtaking(signal, "in flight past a barrier", transfer, after, removed)
            pairs.update(product(self._uses(traffic.sites[transfer]), later))
        return pairs
