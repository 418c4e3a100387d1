"""A replay's trace, indexed so that looking up one race's history does not go through all of it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter
from typing import TypeAlias

from asynclint.analysis.trace import Event
from asynclint.ir.effects import BarrierWait, CounterWait, Effect, MarkWait, Poll, Signal

Step: TypeAlias = tuple[int, Effect]  # with its place in the trace


class Steps:
    def __init__(self, steps: Iterable[Step]) -> None:
        self.all = list(steps)

    def count_before(self, time: int) -> int:
        return bisect_left(self.all, time, key=itemgetter(0))

    def last_before(self, time: int) -> Step | None:
        count = self.count_before(time)
        return self.all[count - 1] if count else None

    def between(self, start: int, stop: int) -> list[Step]:
        return self.all[self.count_before(start) : self.count_before(stop)]


class Wave:
    """What one wave does. A step with several touches has several events, and is listed once."""

    def __init__(self, trace: list[Event], wave: int) -> None:
        steps = [
            (time, event.effect)
            for time, event in enumerate(trace)
            if event.kind == "step" and event.effect and event.waves >> wave & 1
            if not (time and _goes_on(trace[time - 1], event))
        ]
        self.steps = Steps(steps)
        self.waits = Steps(each for each in steps if isinstance(each[1], (MarkWait, CounterWait)))
        stops = (MarkWait, CounterWait, BarrierWait, Poll)
        self.stops = Steps(each for each in steps if isinstance(each[1], stops))
        self.signals = Steps((t, e) for t, e in steps if isinstance(e, Signal) and e.scope == "workgroup")
        met = [each for each in self.stops.all if isinstance(each[1], (BarrierWait, Poll))]
        self.passes = Steps(each for each in met if _is_workgroup_wait(each[1]))
        self.phase_waits = Steps(each for each in met if not _is_workgroup_wait(each[1]))


def _goes_on(before: Event, event: Event) -> bool:
    is_same = (before.kind, before.effect, before.iteration) == ("step", event.effect, event.iteration)
    return is_same and before.touch is not None


def _is_workgroup_wait(effect: Effect) -> bool:
    return isinstance(effect, BarrierWait) and effect.scope == "workgroup"


class TraceIndex:
    def __init__(self, trace: list[Event]) -> None:
        self._trace = trace
        self._waves: dict[int, Wave] = {}
        self._completions: dict[int, list[Event]] = defaultdict(list)
        for event in trace:
            if event.kind == "complete":
                self._completions[event.subject].append(event)

    def wave(self, number: int) -> Wave:
        if number not in self._waves:
            self._waves[number] = Wave(self._trace, number)
        return self._waves[number]

    def completer(self, issued: int, wave: int) -> Effect | None:
        """What completes an access in a wave."""
        return next((each.effect for each in self._completions[issued] if each.waves >> wave & 1), None)

    def last_meeting(self, owner: int, wave: int, now: int) -> Step | None:
        """The owner's signal of the last workgroup barrier that the wave has passed."""
        passed, signals = self.wave(wave).passes.count_before(now), self.wave(owner).signals
        return signals.all[passed - 1] if 0 < passed <= signals.count_before(now) else None
