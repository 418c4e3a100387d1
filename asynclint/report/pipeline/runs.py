"""Turns a replay's trace into a run: moments, the accesses between them, and hazards."""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Literal

from asynclint.analysis.replay import Replay
from asynclint.analysis.trace import Event, Occurrence
from asynclint.cfg.program import Program
from asynclint.ir import effects
from asynclint.ir.effects import Access, Effect, Fence, Transfer
from asynclint.report.pipeline.model import AccessSpan, Moment, PipelineRole, RunHazard, SampleRun
from asynclint.report.pipeline.samples import ends
from asynclint.source.operations import Operation

_ROLES: dict[type[Effect], PipelineRole] = {
    Transfer: "transfer",
    effects.Signal: "barrier",
    effects.BarrierWait: "barrier",
    effects.Arrive: "barrier",
    effects.Poll: "barrier",
    effects.MarkWait: "wait",
    effects.CounterWait: "wait",
    effects.Mark: "mark",
    Fence: "fence",
}


def role_of(effect: Effect | None) -> PipelineRole | None:
    """An effect's role, or None if it is no part of the pipeline."""
    if isinstance(effect, Access):
        return "write" if effect.writes else "read"
    return _ROLES.get(type(effect)) if effect else None


def _spins(program: Program) -> set[Operation]:
    """The polls in a loop that does nothing else. Its iterations are none of the pipeline's."""
    steps = [(block.loop, step) for block in program.blocks for step in block.steps]
    polls = {step.op: loop for loop, step in steps if loop and isinstance(step, effects.Poll)}
    busy = {loop for loop, step in steps if step.op not in polls and role_of(step) not in (None, "fence")}
    return {op for op, loop in polls.items() if not any(map(loop.encloses, busy))}


def _meets(effect: Effect) -> Literal["", "workgroup", "some"]:
    if isinstance(effect, effects.BarrierWait) and effect.scope == "workgroup":
        return "workgroup"
    return "some" if isinstance(effect, effects.BarrierWait | effects.Poll) else ""


class _RunBuilder:
    def __init__(self, numbers: Mapping[Operation, int], program: Program) -> None:
        self.numbers = numbers
        self.barriers = {step.op for step in program.of[effects.BarrierWait]}
        self.spins = _spins(program)
        self.moments: list[Moment] = []
        self.spans: dict[int, AccessSpan] = {}  # by their place in the trace
        self.issued: dict[int, list[AccessSpan]] = {}  # by moment
        self.latest: list[int] = []  # for each event, the last moment so far
        self.skipped = False

    def _moment(self, event: Event, role: PipelineRole) -> int:
        """Adds an event's moment, and returns its number. An op's effects of one role share a moment."""
        assert event.effect
        iteration = event.iteration[:-1] if event.effect.op in self.spins else event.iteration
        moment = Moment(self.numbers[event.effect.op], role, event.waves, iteration, _meets(event.effect))
        if self.moments and self.moments[-1][:4] == moment[:4] and not self.moments[-1].meets:
            self.skipped |= self.moments.pop().follows_skip
        self.moments.append(moment._replace(follows_skip=self.skipped))
        self.skipped = False
        return len(self.moments) - 1

    def _step(self, number: int, event: Event) -> None:
        role = role_of(event.effect)
        # A fence shows only where it completes a transfer, and a whole barrier where its waves go on.
        if role in (None, "fence") or (
            isinstance(event.effect, effects.Signal) and event.effect.op in self.barriers
        ):
            return
        assert role
        at = self._moment(event, role)
        if event.touch:
            bytes_ = event.touch.footprint
            every = range(bytes_.threads.wave_count)
            by_wave = tuple(bytes_.of_wave(wave) if event.waves >> wave & 1 else 0 for wave in every)
            self.spans[number] = AccessSpan(at, by_wave, (), None)
            self.issued.setdefault(at, []).append(self.spans[number])

    def _cause(self, event: Event, step: Event | None) -> int:
        """The moment at which an access completes or is published."""
        cause, is_transfer = event.effect, event.touch and isinstance(event.touch.effect, Transfer)
        if isinstance(cause, Fence) and is_transfer and step and step.effect is cause:
            return self._moment(step, "barrier" if cause.op in self.barriers else "fence")
        # The backend's wait before an access comes ahead of the access's own step.
        is_early = isinstance(cause, Access) and not (step and step.effect is cause)
        return len(self.moments) if is_early else len(self.moments) - 1

    def read(self, trace: list[Event]) -> None:
        step = None
        for number, event in enumerate(trace):
            self.skipped |= event.kind == "skip"
            if event.kind == "step":
                step = event
                self._step(number, event)
            elif span := self.spans.get(event.subject):
                at = self._cause(event, step)
                self.spans[event.subject] = (
                    span._replace(completed=(*span.completed, (at, event.waves)))
                    if event.kind == "complete"
                    else span._replace(published=at)
                )
            self.latest.append(len(self.moments) - 1)

    def hazard(self, seen: Occurrence, is_first: bool) -> RunHazard | None:
        """Places a hazard in the run. It occurs just before its op is traced, or else where the run ends."""
        effect = seen.hazard.effect
        if (
            isinstance(effect, effects.Use) and seen.hazard.earlier
        ):  # it is no step, so its read stands for it
            effect = seen.hazard.earlier
        op, role = self.numbers.get(effect.op), role_of(effect)
        if op is None or role is None:
            return None
        earlier = self.spans.get(seen.entry.serial) if seen.entry else None
        at = self.latest[seen.time] if seen.time < len(self.latest) else len(self.moments)
        if at == len(self.moments) and not earlier:  # the run ends at this op
            last = (each for each in reversed(self.moments) if each.waves >> seen.wave & 1)
            waves = next((each.waves for each in last), 1 << seen.wave)
            self.moments.append(Moment(op, role, waves, seen.iteration))
        other = seen.wave if seen.other_wave is None else seen.other_wave
        bits = reduce(or_, (span.by_wave[seen.wave] for span in self.issued.get(at, ())), 0)
        if earlier:
            bits = bits & earlier.by_wave[other] or earlier.by_wave[other]
        return RunHazard(seen.hazard.rule, op, max(at, 0), seen.wave, earlier, other, bits, is_first)


def read_run(result: Replay, numbers: Mapping[Operation, int], program: Program) -> SampleRun:
    reader, record = _RunBuilder(numbers, program), result.record
    reader.read(record.trace)
    found = [reader.hazard(seen, True) for seen in record.occurrences.values()]
    found += [reader.hazard(seen, False) for seen in record.repeats if seen.hazard in record.occurrences]
    hazards = tuple(filter(None, found))
    return SampleRun(
        result.values, tuple(reader.moments), tuple(reader.spans.values()), hazards, ends(result)
    )
