"""Counts what each wave has in flight at the waits of a trace.

Marks and instructions are counted from the oldest access in flight, so a count that high waits for nothing.
"""

from collections import Counter as Counts
from collections.abc import Iterable
from typing import Literal, NamedTuple

from asynclint.analysis.state.queues import counter_events, counter_of, mark_queue, stage_of
from asynclint.analysis.trace import Event
from asynclint.checks.trace_index import step_starts
from asynclint.ir.effects import Access, CounterWait, Effect, MarkWait, Transfer
from asynclint.report.pipeline.model import Tally
from asynclint.source.operations import Operation
from asynclint.symbolic.threads import members
from asynclint.target.chips import Chip
from asynclint.target.queues import Counter

_Unit = Literal["mark", "instruction", "transfer"]
_Wait = MarkWait | CounterWait


class _Issued(NamedTuple):
    effect: Effect
    step: int  # the same for the parts of one run of an op
    before: Counts[int]  # the wave's counts as it was issued


class _WaveInFlight:
    """What one wave has in flight at a point of the trace."""

    def __init__(self) -> None:
        self.counts: Counts[int] = Counts()  # by counter, and by mark queue
        self.in_flight: dict[int, _Issued] = {}  # by place in the trace, oldest first

    def _age(self, queue: int, oldest: Iterable[_Issued]) -> int:
        return next((self.counts[queue] - each.before[queue] for each in oldest), 0)

    def tally(self, wait: _Wait) -> dict[_Unit, int]:
        in_flight = self.in_flight.values()
        transfers = [each for each in in_flight if isinstance(each.effect, Transfer)]
        total = len({each.step for each in transfers})
        if isinstance(wait, MarkWait):
            ages = (
                self._age(
                    mark_queue(stage, wait.depth), (e for e in transfers if stage_of(e.effect) is stage)
                )
                for stage in wait.stages
            )
            return {"mark": max(ages, default=0), "transfer": total}
        # In a wait on several counters, the transfers' are the ones of interest.
        counters = wait.counts.keys() - {Counter.DS} or wait.counts.keys()
        ages = (self._age(each, (e for e in in_flight if counter_of(e.effect) is each)) for each in counters)
        return {"instruction": sum(ages), "transfer": total}


def _tallies(seen: dict[_Unit, set[tuple[int, int]]]) -> tuple[Tally, ...]:
    if seen.get("instruction") == seen["transfer"]:  # every instruction is a transfer
        del seen["transfer"]
    tallies = []
    for unit, pairs in seen.items():
        before, after = zip(*pairs, strict=True)
        tallies.append(Tally(unit, (min(before), max(before)), (min(after), max(after))))
    return tuple(tallies)


def count_flight(trace: list[Event], wave_count: int, chip: Chip) -> dict[Operation, tuple[Tally, ...]]:
    waves = [_WaveInFlight() for _ in range(wave_count)]
    seen: dict[Operation, dict[_Unit, set[tuple[int, int]]]] = {}
    waiting: list[tuple[_WaveInFlight, _Wait, dict[_Unit, int]]] = []
    tracks_accesses = any(isinstance(e.effect, CounterWait) and Counter.DS in e.effect.counts for e in trace)
    starts = step_starts(trace)
    for number, event in enumerate([*trace, Event("exit", None, 0, ())]):
        effect = event.effect
        if event.kind == "complete":
            for wave in members(event.waves):
                waves[wave].in_flight.pop(event.subject, None)
            continue
        for each, wait, before in waiting:  # the wait's completions are over
            for unit, after in each.tally(wait).items():
                seen.setdefault(wait.op, {}).setdefault(unit, set()).add((before[unit], after))
        waiting = []
        if event.kind != "step" or (isinstance(effect, Access) and not tracks_accesses):
            continue
        step = starts[number]
        is_new = step == number
        counted = counter_events(effect, chip, as_written=True)
        for wave in members(event.waves & event.touch.footprint.waves if event.touch else 0):
            assert effect
            before_it = waves[wave].counts.copy()
            if not is_new:
                before_it.subtract(counted)
            waves[wave].in_flight[number] = _Issued(effect, step, before_it)
        if not is_new:
            continue
        for wave in members(event.waves):
            waves[wave].counts.update(counted)
            if isinstance(effect, _Wait):
                waiting.append((waves[wave], effect, waves[wave].tally(effect)))
    return {op: _tallies(units) for op, units in seen.items()}
