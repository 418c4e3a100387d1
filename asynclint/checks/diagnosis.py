"""Reads from a replay's trace why a race happens, and where its remedy belongs."""

from functools import cached_property
from typing import Literal, NamedTuple

from asynclint.analysis.prove import Witnessed
from asynclint.analysis.state.queues import counter_events, counter_of, stage_of
from asynclint.analysis.trace import Occurrence
from asynclint.checks.trace_index import Step, TraceIndex
from asynclint.checks.views import leaves_view, views_of
from asynclint.ir.effects import (
    Access,
    CounterWait,
    Effect,
    Mark,
    MarkWait,
    Signal,
    Transfer,
)
from asynclint.ir.values import View
from asynclint.semantics.context import Context
from asynclint.target.chips import Chip

Cause = Literal[
    "count",  # `wait` allows too much; `safe` does not
    "mark",  # no mark lies between the transfer and `wait`
    "wait",  # no wait that could complete the earlier access lies before `barrier`, or before the access
    "barrier",  # the earlier access is complete, by `wait` if by any, but no barrier follows
    "phase",  # the poll or named barrier `wait` can end before the earlier access arrives
]


class Diagnosis(NamedTuple):
    """Why `access` races with `earlier`."""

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
    issued: tuple[Effect, ...] = ()  # from `earlier` to `wait`: the transfers in its counter, and barriers
    leaves_view: bool = False  # the race is outside the view of `access`, so its index is the fault

    @property
    def is_pending_at_barrier(self) -> bool:
        """Whether a barrier would order the two, if it waited for the earlier, ordinary access."""
        is_late = self.cause in ("wait", "count") and not self.leaves_view
        return is_late and self.barrier is not None and isinstance(self.earlier, Access)

    @property
    def place(self) -> object:
        """The op at which the remedy belongs. Races that share it share their remedy."""
        effect = self.access if self.leaves_view else self.wait or self.barrier or self.spot
        return effect and effect.op


def _waits(steps: list[Step], earlier: Effect, chip: Chip) -> list[tuple[int, Effect, int]]:
    """The waits that could complete an access, each with the highest count that would, or -1 with no mark."""
    counter, stage = counter_of(earlier), stage_of(earlier)
    marks: dict[int, int] = {}
    found: list[tuple[int, Effect, int]] = []
    age = 0
    for time, effect in steps:
        age += counter_events(effect, chip).get(counter, 0)
        if isinstance(effect, Mark | MarkWait) and stage in effect.stages and effect.depth <= earlier.depth:
            if isinstance(effect, Mark):
                marks[effect.depth] = marks.get(effect.depth, 0) + 1
            else:
                found.append((time, effect, marks.get(effect.depth, 0) - 1))
        elif isinstance(effect, CounterWait) and counter in effect.counts:
            found.append((time, effect, age))
    return found


def _diagnose(seen: Occurrence, trace_index: TraceIndex, chip: Chip) -> Diagnosis:
    entry, access, earlier, owner = seen.entry, seen.hazard.effect, seen.hazard.earlier, seen.other_wave
    assert entry is not None and earlier is not None and owner is not None
    issued, now, crosses = entry.serial, seen.time, owner != seen.wave
    # A barrier does nothing for a wave's own transfer, but one with a fence completes its own access.
    needs_meeting = crosses or isinstance(earlier, Access)
    meeting = trace_index.last_meeting(owner, seen.wave, now) if needs_meeting else None
    ours = trace_index.last_meeting(seen.wave, seen.wave, now) if meeting else None
    paired = (ours[1], meeting[1]) if ours and meeting and ours[1].op is not meeting[1].op else None
    meeting = meeting if meeting and meeting[0] > issued else None
    spot = trace_index.wave(seen.wave).stops.last_before(now)
    result = Diagnosis(
        "barrier", access, earlier, barrier=meeting and meeting[1], spot=spot and spot[1], paired=paired
    )
    phase_wait = trace_index.wave(seen.wave).phase_waits.last_before(now)
    if phase_wait and any(isinstance(tag, tuple) for tag in entry.tags):
        return result._replace(cause="phase", wait=phase_wait[1])
    if entry.scores is None:
        if isinstance(earlier, Transfer):
            return result._replace(wait=trace_index.completer(issued, owner))
        return result._replace(cause="wait") if meeting else result
    if isinstance(earlier, Access) and crosses and not meeting:
        return result
    issuer = trace_index.wave(owner)
    last = issuer.waits.last_before(now)
    waits = _waits(issuer.steps.between(issued + 1, last[0] + 1), earlier, chip) if last else []
    in_time = [each for each in waits if meeting is None or each[0] < meeting[0]]
    if not waits or (isinstance(earlier, Access) and not in_time):
        return result._replace(cause="wait", needs_barrier=crosses and not meeting)
    chosen = in_time or waits
    time, wait, safe = next((each for each in reversed(chosen) if each[2] >= 0), chosen[-1])
    between = issuer.steps.between(time, meeting[0]) if meeting else ()
    later = (effect for _, effect in issuer.steps.between(issued + 1, time))
    return result._replace(
        cause="count" if safe >= 0 else "mark",
        wait=wait,
        safe=max(safe, 0),
        needs_barrier=crosses and not (in_time and meeting),
        is_distant=any(isinstance(effect, Signal) for _, effect in between),
        issued=(
            earlier,
            *(
                effect
                for effect in later
                if isinstance(effect, Signal)
                or (isinstance(effect, Transfer) and counter_of(effect) is counter_of(earlier))
            ),
        ),
    )


class Diagnoser:
    """Diagnoses the confirmed races of one kernel. It indexes each replay's trace once."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._indexes: dict[int, TraceIndex] = {}  # by the identity of the replay

    @cached_property
    def _views(self) -> dict[object, View]:
        return views_of(self._context)

    def _index(self, race: Witnessed) -> TraceIndex:
        if id(race.replay) not in self._indexes:
            self._indexes[id(race.replay)] = TraceIndex(race.replay.record.trace)
        return self._indexes[id(race.replay)]

    def barriers_passed(self, race: Witnessed) -> set[object]:
        """The barrier ops that order the two accesses, if the earlier one is complete before any of them."""
        seen, index = race.occurrence, self._index(race)
        assert seen.entry is not None and seen.other_wave is not None
        last = index.last_meeting(seen.other_wave, seen.wave, seen.time)
        signals = index.wave(seen.other_wave).signals.between(seen.entry.serial, last[0] + 1) if last else []
        return {signal.op for _, signal in signals}

    def diagnose(self, race: Witnessed) -> Diagnosis:
        result = _diagnose(race.occurrence, self._index(race), self._context.chip)
        return result._replace(leaves_view=leaves_view(race, self._views.get(result.access.op)))
