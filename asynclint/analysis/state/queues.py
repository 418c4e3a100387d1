"""Counts the marks and instructions that each wave has issued.

One int holds a count for every wave, 32 bits apiece, so that all waves advance in one addition.
"""

from collections.abc import Mapping
from functools import cache

from asynclint.ir.effects import (
    Access,
    Arrive,
    ByKind,
    CounterWait,
    Effect,
    GlobalAccess,
    Mark,
    MarkWait,
    Transfer,
)
from asynclint.symbolic.threads import Threads, members
from asynclint.target.chips import Chip
from asynclint.target.queues import Counter, Family, Stage

_FIELD = 32
_TOP = 1 << _FIELD - 1
SYNC_DMA = len(Counter)  # the queue of non-async transfers; the counters are queues by their own numbers
type Scores = tuple[tuple[int, int], ...]  # each queue, and its counts when an access was issued


def mark_queue(stage: Stage, depth: int) -> int:
    """Returns the number of the mark queue for a stage, at a depth of calls."""
    return 8 * (depth + 1) + stage


class Queues:
    """The queues that a kernel waits on, and arithmetic on the ages in them.

    An older access completes sooner. Ages saturate at the largest count that is waited for, which
    bounds the states and loses nothing. An event that may not happen is not counted, so ages err low.
    """

    def __init__(self, steps: ByKind, threads: Threads) -> None:
        self.threads = threads
        families = {transfer.family for transfer in steps[Transfer]}
        needs = [(SYNC_DMA, 1)] if Family.SYNC in families else []
        needs += [(int(queue), count) for wait in steps[CounterWait] for queue, count in wait.counts.items()]
        for count, stages, depth in {(wait.count, wait.stages, wait.depth) for wait in steps[MarkWait]}:
            needs += [
                (mark_queue(f.stage, depth), count + 1)
                for f in families
                if f.stage is not None and f.stage in stages
            ]
        # The age in each queue past which no wait can tell accesses apart.
        self.caps = dict(sorted(needs))
        self._of: dict[object, list[int]] = {}
        self._ones: dict[int, int] = {}
        self._waves: dict[int, int] = {}
        self._all = self.ones(threads.all_waves)

    def ones(self, waves: int) -> int:
        """Packs a count of 1 for each of some waves."""
        if waves not in self._ones:
            self._ones[waves] = sum(1 << wave * _FIELD for wave in members(waves))
        return self._ones[waves]

    def _flags(self, ages: int, least: int) -> int:
        """Packs a 1 for each wave whose age is at least `least`: only then does the sum reach the top bit."""
        return (ages + (_TOP - least) * self._all) >> _FIELD - 1 & self._all

    def reached(self, ages: int, least: int) -> int:
        """The waves whose age is at least this."""
        flags = self._flags(ages, least)
        if flags not in self._waves:
            self._waves[flags] = sum(
                (flags >> wave * _FIELD & 1) << wave for wave in range(self.threads.wave_count)
            )
        return self._waves[flags]

    def saturated(self, ages: int, queue: int, waves: int) -> int:
        """Limits the ages of some waves to the queue's cap, and clears those of the others."""
        cap, ones = self.caps[queue], self.ones(waves)
        old = self._flags(ages, cap) & ones
        return ages & (ones - old) * (2 * _TOP - 1) | old * cap

    def of(self, effect: Effect) -> list[int]:
        """The queues in which the age of an access matters."""
        family = effect.family if isinstance(effect, Transfer) else None
        if (key := (family and family.label, stage := stage_of(effect), effect.depth)) not in self._of:
            queues: list[int] = [counter_of(effect)]
            if family and family.counter is Counter.VM:
                queues.append(SYNC_DMA)
            if stage is not None:
                queues += [mark_queue(stage, depth) for depth in range(effect.depth + 1)]
            self._of[key] = [queue for queue in queues if self.caps.get(queue)]
        return self._of[key]


def counter_of(effect: Effect) -> Counter:
    return effect.family.counter if isinstance(effect, Transfer) else Counter.DS


def stage_of(effect: Effect) -> Stage | None:
    return effect.family.stage if isinstance(effect, Transfer) and not effect.hidden else None


@cache
def _mark_counter_events(stages: tuple[Stage, ...], depth: int) -> Mapping[int, int]:
    return {mark_queue(stage, depth): 1 for stage in stages}


def counter_events(effect: Effect | None, chip: Chip, as_written: bool = False) -> Mapping[int, int]:
    """What one run of an effect is sure to add to each mark queue and counter, or adds `as_written`."""
    if isinstance(effect, Mark):
        return _mark_counter_events(effect.stages, effect.depth)
    if isinstance(effect, (Access, GlobalAccess)):
        times = effect.instructions if as_written else int(effect.pinned)
        if isinstance(effect, Access):
            return {Counter.DS: times * effect.stands_for}
        return {Counter.VM: times} if chip.stores_in_vmcnt or not effect.writes else {}
    if isinstance(effect, Arrive):
        return {Counter.ASYNC_LOAD: 1} if effect.after_loads else {}
    return {counter_of(effect): 1} if isinstance(effect, Transfer) else {}
