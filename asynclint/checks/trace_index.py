"""A replay's trace, indexed so that looking up one race's history does not go through all of it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter

from asynclint.analysis.trace import Event
from asynclint.ir.effects import BarrierWait, CounterWait, Effect, MarkWait, Poll, Signal

type Step = tuple[int, Effect]  # with its time, which is its index in the trace


def step_starts(trace: list[Event]) -> list[int]:
    """For each event, the time of the first event of its step.

    One run of an op that touches several places has an event for each, and they follow one another.
    """
    starts: list[int] = []
    for time, event in enumerate(trace):
        before = trace[time - 1]
        is_alike = (before.effect, before.waves, before.iteration) == (
            event.effect,
            event.waves,
            event.iteration,
        )
        goes_on = time > 0 and before.kind == event.kind == "step" and is_alike and before.touch is not None
        starts.append(starts[-1] if goes_on else time)
    return starts


class Steps:
    """Steps in the order of their times."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.all = list(steps)

    def count_before(self, time: int) -> int:
        return bisect_left(self.all, time, key=itemgetter(0))

    def last_before(self, time: int) -> Step | None:
        count = self.count_before(time)
        return self.all[count - 1] if count else None

    def between(self, start: int, stop: int) -> list[Step]:
        return self.all[self.count_before(start) : self.count_before(stop)]


class WaveSteps:
    """The steps of one wave: all of them, and those of each kind."""

    def __init__(self, trace: list[Event], starts: list[int], wave: int) -> None:
        steps = [
            (time, event.effect)
            for time, event in enumerate(trace)
            if event.kind == "step" and event.effect and event.waves >> wave & 1
            if starts[time] == time
        ]
        self.steps = Steps(steps)
        self.waits = Steps(each for each in steps if isinstance(each[1], (MarkWait, CounterWait)))
        stops = (MarkWait, CounterWait, BarrierWait, Poll)
        self.stops = Steps(each for each in steps if isinstance(each[1], stops))
        self.signals = Steps((t, e) for t, e in steps if isinstance(e, Signal) and e.scope == "workgroup")
        met = [each for each in self.stops.all if isinstance(each[1], (BarrierWait, Poll))]
        self.passes = Steps(each for each in met if _is_workgroup_wait(each[1]))
        self.phase_waits = Steps(each for each in met if not _is_workgroup_wait(each[1]))


def _is_workgroup_wait(effect: Effect) -> bool:
    return isinstance(effect, BarrierWait) and effect.scope == "workgroup"


class TraceIndex:
    def __init__(self, trace: list[Event]) -> None:
        self._trace = trace
        self._starts = step_starts(trace)
        self._waves: dict[int, WaveSteps] = {}
        self._completions: dict[int, list[Event]] = defaultdict(list)
        for event in trace:
            if event.kind == "complete":
                self._completions[event.subject].append(event)

    def wave(self, number: int) -> WaveSteps:
        if number not in self._waves:
            self._waves[number] = WaveSteps(self._trace, self._starts, number)
        return self._waves[number]

    def completer(self, issued: int, wave: int) -> Effect | None:
        """The effect that completes, in a wave, the access that was issued at a time."""
        return next((each.effect for each in self._completions[issued] if each.waves >> wave & 1), None)

    def last_meeting(self, owner: int, wave: int, now: int) -> Step | None:
        """The owner's signal of the last workgroup barrier that the wave has passed."""
        passed, signals = self.wave(wave).passes.count_before(now), self.wave(owner).signals
        return signals.all[passed - 1] if 0 < passed <= signals.count_before(now) else None
