"""Proves an edited kernel free of hazards, for all trip counts, under stricter rules than a check's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from asynclint.analysis.effort import BRIEF, USUAL
from asynclint.analysis.inputs import likely_inputs
from asynclint.analysis.prove import Proof, prove
from asynclint.analysis.replay import replay
from asynclint.analysis.trace import Candidate, Event
from asynclint.cfg.graph import Graph
from asynclint.cfg.slicing import Slicer
from asynclint.checks.kernel import best_graph
from asynclint.checks.reporter import Reporter
from asynclint.checks.rules.execution import SOURCE_OUT_OF_BOUNDS
from asynclint.checks.trace_index import step_starts
from asynclint.fixes.changes import Changes
from asynclint.fixes.trials import Copy, Origin
from asynclint.fixes.validator import Validator
from asynclint.ir.effects import Access, CounterWait, Effect, MarkWait, Signal, Transfer
from asynclint.ir.instruction import Instruction
from asynclint.source.errors import GaveUp, InputError
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import term_scope
from asynclint.target.queues import Counter


class Proved(NamedTuple):
    """What the proof of an edited kernel has seen."""

    completes: dict[Origin, set[Origin]]  # the transfers that each op completes on some path
    leaves: dict[Origin, set[Origin]]  # and those that each wait may leave in flight
    in_flight: int  # the most transfers that the watched wait is seen to leave


def _stricter(effect: Effect, *, order_stores: bool) -> Iterator[Effect]:
    if order_stores and isinstance(effect, Access):
        # A check lets two stores meet, and two atomics, but not a plain store and a plain read.
        plain = replace(effect, atomic=False, ordered=False, synchronizes=False)
        if effect.writes:
            yield replace(plain, writes=False, stored=None, contents=None, pinned=False)
            plain = replace(plain, load_result=None)
        yield plain
    else:
        yield effect


def _tightened(graph: Graph, *, order_stores: bool) -> Graph:
    # A caller may rely on a function to leave nothing in flight.
    graph.context.launch = graph.context.launch._replace(is_kernel=True)
    effects = {
        instruction: [new for old in each for new in _stricter(old, order_stores=order_stores)]
        for instruction, each in graph.effects.items()
    }
    # A check lets non-async transfers outlive the kernel. This wait shows whether any does.
    end = Instruction("inert", graph.function)
    graph.exit.instructions.append(end)
    effects[end] = [CounterWait(graph.function, {Counter.VM: 0})]
    return replace(graph, effects=effects)


def _add_transfers(to: dict[Origin, set[Origin]], found: Mapping[Effect, set[Effect]], copy: Copy) -> None:
    for cause, accesses in found.items():
        transfers = (copy.exact_origin(each.op) for each in accesses if isinstance(each, Transfer))
        to.setdefault(copy.exact_origin(cause.op), set()).update(transfers)


def _has_hazards(proof: Proof) -> bool:
    record, function = proof.record, proof.program.function
    outlives = any(completed for cause, completed in record.completes.items() if cause.op is function)
    return outlives or any(each.rule != SOURCE_OUT_OF_BOUNDS.id for each in record.candidates)


def _is_safe(proof: Proof) -> bool:
    return proof.stop is None and not _has_hazards(proof)


def _left_in_flight(trace: list[Event], copy: Copy, wait: Operation) -> Iterator[int]:
    """Counts the first wave's transfers in flight, at its first access or barrier after each run of the wait.

    By then, a fence or the backend may have completed what the wait left.
    """
    issues: dict[int, int] = {}  # the step of each event, since one transfer may touch several places
    starts, has_waited = step_starts(trace), False
    for time, event in enumerate(trace):
        if event.kind == "complete" and event.waves & 1:
            issues.pop(event.subject, None)
        elif event.kind == "step" and event.effect and event.waves & 1:
            if has_waited and isinstance(event.effect, Access | Transfer | Signal):
                has_waited = False
                yield len(set(issues.values()))
            has_waited |= (
                isinstance(event.effect, MarkWait | CounterWait)
                and copy.exact_origin(event.effect.op) is wait
            )
            if isinstance(event.effect, Transfer) and event.touch:
                issues[time] = starts[time]


def _most_in_flight(proof: Proof, copy: Copy, wait: Operation) -> int:
    program = proof.program
    traces = (
        replay(program, proof.hints, each).record.trace
        for each in likely_inputs(program.inputs, [Candidate((), ())])
    )
    return max((count for trace in traces for count in _left_in_flight(trace, copy, wait)), default=0)


class Prover:
    """Proves edited copies of one kernel, and counts the work."""

    def __init__(self, validator: Validator) -> None:
        self._validator = validator
        self.work = 0  # the ops and steps of all proofs so far

    def _proofs(self, copy: Copy, order_stores: bool) -> Iterator[Proof]:
        options = self._validator.fixer.options
        for kernel in copy.kernels:
            for target in copy.module.targets_of(kernel, options):
                graph = best_graph(
                    Reporter(copy.module, kernel), target.launches, options.llvm_version, options.assumptions
                )
                slicer = Slicer(_tightened(graph, order_stores=order_stores))
                proof, effort = prove(slicer, BRIEF), self._validator.base.effort
                # More effort is spent only where the unedited kernel needed it, or no hazard is in sight.
                if not _is_safe(proof) and (effort is not BRIEF or not _has_hazards(proof)):
                    proof = prove(slicer, USUAL if effort is BRIEF else effort, proof)
                self.work += proof.steps
                yield proof

    def prove(
        self, changes: Changes, *, order_stores: bool = False, watch: Operation | None = None
    ) -> Proved | None:
        """Proves the kernel with these changes. None unless it holds on every chip."""
        copy = self._validator.copy(changes)
        self.work += len(self._validator.index.blocks)
        completes: dict[Origin, set[Origin]] = {}
        leaves: dict[Origin, set[Origin]] = {}
        in_flight = 0
        try:
            with term_scope():
                for proof in self._proofs(copy, order_stores):
                    if not _is_safe(proof):
                        return None
                    _add_transfers(completes, proof.record.completes, copy)
                    _add_transfers(leaves, proof.record.leaves, copy)
                    in_flight = max(in_flight, _most_in_flight(proof, copy, watch) if watch else 0)
        except GaveUp, InputError:
            return None
        return Proved(completes, leaves, in_flight) if copy.is_intact and copy.kernels else None
