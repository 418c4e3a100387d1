"""Turns a replay's trace into a run: moments, the accesses between them, and hazards."""

from collections.abc import Mapping
from functools import reduce
from operator import or_

from asynclint.analysis.record import Event, Sighting
from asynclint.analysis.replay import Replay
from asynclint.domain import effects
from asynclint.domain.effects import Access, Effect, Fence, Transfer
from asynclint.flow.program import Program
from asynclint.report.pipeline.model import Hazard, Moment, Role, Run, Span
from asynclint.report.pipeline.samples import ends
from asynclint.syntax.tree import Operation

_ROLES: dict[type[Effect], Role] = {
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


def role_of(effect: Effect | None) -> Role | None:
    """None for what is no part of the pipeline."""
    if isinstance(effect, Access):
        return "write" if effect.writes else "read"
    return _ROLES.get(type(effect)) if effect else None


def _spins(program: Program) -> set[Effect]:
    """The polls in a loop that does nothing else. Its iterations are none of the pipeline's."""
    steps = [(block.loop, step) for block in program.blocks for step in block.steps if role_of(step)]
    busy = {loop for loop, step in steps if not isinstance(step, effects.Poll | Fence)}
    return {
        step
        for loop, step in steps
        if loop and isinstance(step, effects.Poll) and not any(map(loop.encloses, busy))
    }


class _Reader:
    def __init__(self, numbers: Mapping[Operation, int], program: Program) -> None:
        self.numbers = numbers
        self.barriers = {step.op for step in program.steps if role_of(step) == "barrier"}
        self.spins = _spins(program)
        self.moments: list[Moment] = []
        self.spans: dict[int, Span] = {}  # by their place in the trace
        self.latest: list[int] = []  # for each event, the last moment so far
        self.skipped = False

    def _moment(self, event: Event, role: Role) -> int:
        assert event.effect
        iteration = event.iteration[:-1] if event.effect in self.spins else event.iteration
        moment = Moment(self.numbers[event.effect.op], role, event.waves, iteration, self.skipped)
        if not self.moments or self.moments[-1][:4] != moment[:4]:
            self.moments.append(moment)
            self.skipped = False
        return len(self.moments) - 1

    def _cause(self, event: Event, step: Event | None) -> int:
        """The moment at which an access completes or is published."""
        cause, is_transfer = event.effect, event.touch and isinstance(event.touch.effect, Transfer)
        if isinstance(cause, Fence) and is_transfer and step and step.effect is cause:
            return self._moment(step, "barrier" if cause.op in self.barriers else "fence")
        # The backend's wait before an access, and a poll, come ahead of their own step.
        is_early = not step or step.effect is not cause
        return len(self.moments) - (not is_early or role_of(cause) is None)

    def read(self, trace: list[Event]) -> None:
        step = None
        for number, event in enumerate(trace):
            self.skipped |= event.kind == "skip"
            if event.kind == "step":
                step, role = event, role_of(event.effect)
                if role and role != "fence":  # a fence shows only where it completes a transfer
                    at = self._moment(event, role)
                    if event.touch:
                        self.spans[number] = Span(at, tuple(event.touch.footprint.by_wave), (), None)
            elif span := self.spans.get(event.subject):
                at = self._cause(event, step)
                self.spans[event.subject] = (
                    span._replace(completed=(*span.completed, (at, event.waves)))
                    if event.kind == "complete"
                    else span._replace(published=at)
                )
            self.latest.append(len(self.moments) - 1)

    def hazard(self, seen: Sighting) -> Hazard | None:
        op = self.numbers.get(seen.hazard.effect.op)
        if op is None or not self.moments:
            return None
        earlier = self.spans.get(seen.entry.serial) if seen.entry else None
        # A hazard is seen just before its op is traced, or where the run ends.
        at = max(self.latest[min(seen.time, len(self.latest) - 1)], 0)
        other = seen.wave if seen.other_wave is None else seen.other_wave
        bits = 0
        if self.moments[at].op == op:
            bits = reduce(or_, (s.by_wave[seen.wave] for s in self.spans.values() if s.issued == at), 0)
        if earlier:
            bits = bits & earlier.by_wave[other] or earlier.by_wave[other]
        return Hazard(seen.hazard.rule, op, at, seen.wave, earlier, other, bits)


def read_run(result: Replay, numbers: Mapping[Operation, int], program: Program) -> Run:
    reader = _Reader(numbers, program)
    reader.read(result.record.trace)
    hazards = tuple(filter(None, map(reader.hazard, result.record.sightings.values())))
    return Run(result.values, tuple(reader.moments), tuple(reader.spans.values()), hazards, ends(result))
