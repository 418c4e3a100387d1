"""Describes the pipelines of a chunk, from the same proof and replays that check it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import get_args

from asynclint.analysis.prove import Outcome
from asynclint.cfg.bundles import is_bundle
from asynclint.checks.chunk import CheckedFunction
from asynclint.checks.reporter import Reporter
from asynclint.ir.effects import Access, Effect, Transfer, Unknown
from asynclint.report.pipeline.flight import count_flight
from asynclint.report.pipeline.model import (
    Buffer,
    Pipeline,
    PipelineOp,
    PipelineRole,
    SampleRun,
    TouchedBytes,
)
from asynclint.report.pipeline.runs import read_run, role_of
from asynclint.report.pipeline.samples import choose_runs
from asynclint.source.errors import GaveUp
from asynclint.source.operations import Operation

_MAX_PLACES = 4
_Pairs = set[tuple[int, int]]


def _ops(reporter: Reporter, steps: Iterable[Effect]) -> dict[Operation, PipelineOp]:
    """The pipeline's ops, in text order. One with several roles takes the first in `PipelineRole`."""
    by_op: defaultdict[Operation, list[Effect]] = defaultdict(list)
    for step in steps:
        by_op[step.op].append(step)
    ops = {}
    for op in sorted(by_op, key=lambda each: each.start):
        roles = set(map(role_of, by_op[op]))
        role: PipelineRole | None = next((each for each in get_args(PipelineRole) if each in roles), None)
        if role:
            writes = any(isinstance(step, Transfer | Access) and step.writes for step in by_op[op])
            ops[op] = PipelineOp(reporter.unit.locate(op), role, writes)
    return ops


def _pairs(relation: Mapping[Effect, set[Effect]], numbers: Mapping[Operation, int]) -> _Pairs:
    return {
        (numbers[cause.op], numbers[each.op])
        for cause, subjects in relation.items()
        for each in subjects
        if cause.op in numbers and not is_bundle(each)
    }


def _feeds(run: SampleRun, ops: Sequence[PipelineOp]) -> Iterator[tuple[int, int]]:
    """Each reader, with the ops that last wrote its bytes."""
    written: dict[int, int] = {}
    for span in run.spans:
        op, bits = run.moments[span.issued].op, TouchedBytes((), span.by_wave).union
        met = [writer for writer, theirs in written.items() if theirs & bits]
        if ops[op].writes:
            for writer in met:
                written[writer] &= ~bits
                if not written[writer]:
                    del written[writer]
            written[op] = written.get(op, 0) | bits
        else:
            yield from ((op, writer) for writer in met)


def _publications(run: SampleRun, ops: Sequence[PipelineOp]) -> Iterator[tuple[int, int]]:
    for span in run.spans:
        op = run.moments[span.issued].op
        if span.published is not None and span.published < len(run.moments) and ops[op].role == "transfer":
            yield run.moments[span.published].op, op


def _places(run: SampleRun) -> dict[int, list[TouchedBytes]]:
    by_moment: dict[int, tuple[int, ...]] = {}
    for span in run.spans:
        other = by_moment.get(span.issued)
        both = tuple(a | b for a, b in zip(other, span.by_wave, strict=True)) if other else span.by_wave
        by_moment[span.issued] = both
    found: defaultdict[int, dict[tuple[int, ...], TouchedBytes]] = defaultdict(dict)
    for number, by_wave in by_moment.items():
        moment = run.moments[number]
        found[moment.op].setdefault(by_wave, TouchedBytes(moment.iteration, by_wave))
    return {op: list(places.values()) for op, places in found.items()}


def _relate(ops: list[PipelineOp], field: str, pairs: Iterable[tuple[int, int]]) -> None:
    others: defaultdict[int, set[int]] = defaultdict(set)
    for op, other in pairs:
        others[op].add(other)
    for op, numbers in others.items():
        ops[op] = ops[op]._replace(**{field: tuple(sorted(numbers))})  # type: ignore[arg-type]


def _doubt(outcome: Outcome) -> str:
    unknown = (step.reason for step in outcome.proof.program.of[Unknown])
    return outcome.proof.stop.reason if outcome.proof.stop else next(unknown, "")


def _describe(reporter: Reporter, outcome: Outcome, fragile: Outcome | None) -> Pipeline:
    """`fragile` has the witnesses of any `fragile-wait`."""
    program, proof = outcome.proof.program, outcome.proof.record
    chip, waves = program.context.chip, program.context.threads.wave_count
    replays = choose_runs(outcome, fragile)
    # A witness may come from an earlier slice of the kernel.
    traced = (event.effect for result in replays for event in result.record.trace if event.effect)
    by_operation = _ops(reporter, dict.fromkeys([*program.steps, *traced]))
    numbers = {op: number for number, op in enumerate(by_operation)}
    ops = list(by_operation.values())
    runs = [read_run(result, numbers, program) for result in replays]

    for result, run in reversed(list(zip(replays, runs, strict=True))):  # the first run has the last word
        for op, places in _places(run).items():
            ops[op] = ops[op]._replace(
                values=run.values,
                places=tuple(places[:_MAX_PLACES]),
                more_places=len(places[_MAX_PLACES:]),
            )
        for wait, flight in count_flight(result.record.trace, waves, chip).items():
            ops[numbers[wait]] = ops[numbers[wait]]._replace(values=run.values, flight=flight)

    # The proof does not tell the accesses of a bundle apart, but the runs do.
    completes = {
        pair for each in (proof, *(r.record for r in replays)) for pair in _pairs(each.completes, numbers)
    }
    publishes = {pair for run in runs for pair in _publications(run, ops)}
    _relate(ops, "completes", completes)
    _relate(ops, "completed_by", (pair[::-1] for pair in completes))
    _relate(ops, "leaves", _pairs(proof.leaves, numbers))
    _relate(ops, "publishes", publishes)
    _relate(ops, "published_by", (pair[::-1] for pair in publishes))
    _relate(ops, "fed_by", {pair for run in runs for pair in _feeds(run, ops)})

    buffers = tuple(Buffer(slot.name, slot.origin, slot.size) for slot in replays[0].layout.slots)
    location = reporter.unit.locate(reporter.function)
    return Pipeline(
        reporter.name, location, chip.name, waves, buffers, tuple(ops), tuple(runs), _doubt(outcome)
    )


def describe_function(result: CheckedFunction) -> list[Pipeline]:
    """A pipeline for each chip on which it can be analysed. Call within the result's `term_scope`."""
    pipelines = []
    for run in result.runs:
        if run.outcome:
            with suppress(GaveUp):  # its findings say why
                pipelines.append(
                    _describe(result.reporter, run.outcome, run.guaranteed if run.fragile else None)
                )
    return pipelines
