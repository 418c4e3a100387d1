"""Reads from a replay's trace why a race happens, and where its remedy belongs."""

from typing import Literal, NamedTuple

from asynclint.analysis.outcome import Witnessed
from asynclint.analysis.queues import counter_of, stage_of, ticks
from asynclint.analysis.record import Event
from asynclint.domain.effects import (
    Access,
    BarrierWait,
    CounterWait,
    Effect,
    Mark,
    MarkWait,
    Poll,
    Signal,
    Transfer,
)
from asynclint.target.chips import Chip

Cause = Literal[
    "count",  # `wait` allows too much; `safe` does not
    "mark",  # no mark lies between the transfer and `wait`
    "wait",  # no wait that could complete the earlier access lies before `barrier`, or before the access
    "barrier",  # the earlier access is complete, by `wait` if by any, but no barrier follows
    "phase",  # the poll or named barrier `wait` can end before the earlier access arrives
]


class Diagnosis(NamedTuple):
    cause: Cause
    access: Effect
    earlier: Effect
    wait: Effect | None = None
    safe: int = 0
    barrier: Effect | None = None  # the last one between the two accesses
    needs_barrier: bool = False  # besides what `cause` asks for
    spot: Effect | None = None  # the last wait or barrier before the access
    paired: tuple[Effect, Effect] | None = None  # the two waves' last barrier, if they met at different ops
    is_distant: bool = False  # other barriers lie between `wait` and `barrier`

    @property
    def place(self) -> object:
        """Races with one place have one remedy."""
        effect = self.wait or self.barrier or self.spot
        return effect and effect.op


def _steps(trace: list[Event], wave: int, start: int, stop: int) -> list[tuple[int, Effect]]:
    """A wave's steps. One with several touches has several events."""
    found: list[tuple[int, Effect]] = []
    for time in range(start, stop):
        event = trace[time]
        if event.kind == "step" and event.effect and event.waves >> wave & 1:
            before = trace[time - 1] if time else None
            if not (
                before
                and before.touch
                and (before.kind, before.effect, before.iteration) == ("step", event.effect, event.iteration)
            ):
                found.append((time, event.effect))
    return found


def _last_meeting(trace: list[Event], owner: int, wave: int, now: int) -> tuple[int, Effect] | None:
    """The owner's signal of the last workgroup barrier that the wave has passed."""
    passed = sum(
        isinstance(e, BarrierWait) and e.scope == "workgroup" for _, e in _steps(trace, wave, 0, now)
    )
    signals = [
        (t, e) for t, e in _steps(trace, owner, 0, now) if isinstance(e, Signal) and e.scope == "workgroup"
    ]
    return signals[passed - 1] if 0 < passed <= len(signals) else None


def _waits(steps: list[tuple[int, Effect]], earlier: Effect, chip: Chip) -> list[tuple[int, Effect, int]]:
    """The waits that could complete an access, each with the highest count that would, or -1 with no mark."""
    counter, stage = counter_of(earlier), stage_of(earlier)
    marks: dict[int, int] = {}
    found: list[tuple[int, Effect, int]] = []
    age = 0
    for time, effect in steps:
        age += ticks(effect, chip).get(counter, 0)
        if isinstance(effect, Mark | MarkWait) and stage in effect.stages and effect.depth <= earlier.depth:
            if isinstance(effect, Mark):
                marks[effect.depth] = marks.get(effect.depth, 0) + 1
            else:
                found.append((time, effect, marks.get(effect.depth, 0) - 1))
        elif isinstance(effect, CounterWait) and counter in effect.counts:
            found.append((time, effect, age))
    return found


def diagnose(found: Witnessed, chip: Chip) -> Diagnosis:
    seen, trace = found.sighting, found.replay.record.trace
    entry, access, earlier, owner = seen.entry, seen.hazard.effect, seen.hazard.earlier, seen.other_wave
    assert entry is not None and earlier is not None and owner is not None
    issued, now, crosses = entry.serial, seen.time, owner != seen.wave
    meeting = _last_meeting(trace, owner, seen.wave, now) if crosses else None
    ours = _last_meeting(trace, seen.wave, seen.wave, now) if meeting else None
    paired = (ours[1], meeting[1]) if ours and meeting and ours[1].op is not meeting[1].op else None
    meeting = meeting if meeting and meeting[0] > issued else None
    backwards = (trace[time] for time in reversed(range(now)))
    latest = (event.effect for event in backwards if event.kind == "step" and event.waves >> seen.wave & 1)
    spot = next((e for e in latest if isinstance(e, MarkWait | CounterWait | BarrierWait | Poll)), None)
    own = _steps(trace, seen.wave, 0, now) if entry.tags else []
    result = Diagnosis("barrier", access, earlier, barrier=meeting and meeting[1], spot=spot, paired=paired)
    steps = _steps(trace, owner, issued + 1, now)
    counting = [
        e for _, e in own if isinstance(e, Poll) or (isinstance(e, BarrierWait) and e.scope != "workgroup")
    ]
    if counting and any(isinstance(tag, tuple) for tag in entry.tags):
        return result._replace(cause="phase", wait=counting[-1])
    if entry.stamps is None:
        completions = (
            e
            for e in trace[issued:now]
            if e.kind == "complete" and e.subject == issued and e.waves >> owner & 1
        )
        completer = next((event.effect for event in completions), None)
        if isinstance(earlier, Transfer):
            return result._replace(wait=completer)
        return result._replace(cause="wait") if meeting else result
    waits = _waits(steps, earlier, chip)
    in_time = [each for each in waits if meeting is None or each[0] < meeting[0]]
    if isinstance(earlier, Access) and crosses and not meeting:
        return result
    for chosen, late in ((in_time, False), (waits, True)):
        if chosen:
            time, wait, safe = next((each for each in reversed(chosen) if each[2] >= 0), chosen[-1])
            needs_barrier = crosses and (late or not meeting)
            return result._replace(
                cause="count" if safe >= 0 else "mark",
                wait=wait,
                safe=max(safe, 0),
                needs_barrier=needs_barrier,
                is_distant=meeting is not None
                and any(time < t < meeting[0] and isinstance(e, Signal) for t, e in steps),
            )
    return result._replace(cause="wait", needs_barrier=crosses and not meeting)
