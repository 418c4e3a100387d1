"""Marks, waits, fences and the waits that the backend adds: all that completes an access in its own wave."""

from collections.abc import Callable

from asynclint.analysis.effort import ENTRIES_PER_STEP
from asynclint.analysis.ledger import ACCESSES, TRANSFERS, Entry, Kind, Touch
from asynclint.analysis.machine import Machine
from asynclint.analysis.queues import SYNC_DMA, counter_of, mark_queue
from asynclint.domain.effects import (
    Access,
    Counter,
    CounterWait,
    Effect,
    Family,
    Fence,
    MarkWait,
    Returned,
    Scopes,
    Stage,
    Transfer,
    Use,
)
from asynclint.domain.terms import mul

_ALL = -1  # waves


def complete(
    machine: Machine, cause: Effect, kinds: tuple[Kind, ...], finished: Callable[[Entry], int]
) -> None:
    ledger, active = machine.state.ledger, machine.group.active
    waves, unguarded = machine.threads.waves_with(active.lanes), finished

    def guarded(entry: Entry) -> int:
        """A wave that issued an access under this mask, or a narrower one, is here too."""
        touch = entry.touch
        within = mul(touch.guard, active.guard) == touch.guard and not any(
            r.lanes & ~active.lanes for r in touch.footprint.runs
        )
        return unguarded(entry) & (waves if within else active.waves)

    finished = finished if waves == active.waves else guarded
    machine.completed(
        cause,
        [e for kind in kinds if ledger.pools[kind].flying for e in ledger.complete(kind, waves, finished)],
    )


def _family(entry: Entry) -> Family:
    assert isinstance(entry.touch.effect, Transfer)
    return entry.touch.effect.family


def _note_left(machine: Machine, wait: Effect) -> None:
    pools, waves = machine.state.ledger.pools, machine.group.active.waves
    machine.spend(len(pools[Kind.LOAD].flying + pools[Kind.DRAIN].flying) // ENTRIES_PER_STEP)
    machine.record.leaves[wait].update(
        e.touch.effect for kind in TRANSFERS for e in pools[kind].flying if e.owners & waves
    )


def run_mark_wait(machine: Machine, wait: MarkWait) -> None:
    ledger, record = machine.state.ledger, machine.record

    def finished(entry: Entry) -> int:
        stage = _family(entry).stage
        if stage is None or stage not in wait.stages:
            return 0
        queue = mark_queue(stage, wait.depth)
        if ledger.aged(entry, queue, 1) & entry.owners:
            record.marked.add(entry.touch.effect)
        elif any(each == queue for each, _ in entry.stamps or ()):
            record.unmarked.setdefault(entry.touch.effect, wait)
        return ledger.aged(entry, queue, wait.count + 1)

    complete(machine, wait, TRANSFERS, finished)
    _note_left(machine, wait)


def run_counter_wait(machine: Machine, wait: CounterWait) -> None:
    def finished(entry: Entry) -> int:
        counter = counter_of(entry.touch.effect)
        count = wait.counts.get(counter)
        return 0 if count is None else machine.state.ledger.aged(entry, counter, count) if count else _ALL

    complete(machine, wait, tuple(Kind) if Counter.DS in wait.counts else TRANSFERS, finished)
    _note_left(machine, wait)


def run_fence(machine: Machine, fence: Fence) -> None:
    def finished(entry: Entry) -> int:
        if _family(entry).counter is not Counter.VM:
            return 0
        return (
            _ALL
            if fence.vm or _family(entry) is Family.SYNC
            else machine.state.ledger.aged(entry, SYNC_DMA, 1)
        )

    if fence.lds:
        complete(machine, fence, ACCESSES, lambda _: _ALL)
    if fence.vm or (fence.sync_dma and SYNC_DMA in machine.state.ledger.counts):
        complete(machine, fence, (Kind.LOAD,), finished)


def run_use(machine: Machine, use: Use) -> None:
    complete(machine, use, ACCESSES, lambda entry: 0 if use.holders.isdisjoint(entry.holders) else _ALL)


def run_returned(machine: Machine, returned: Returned) -> None:
    """The next call starts its mark queues afresh, and cannot wait for what this one left."""
    first, waves = mark_queue(min(Stage), returned.depth), machine.group.waves

    def change(entry: Entry) -> Entry:
        stamps = tuple(stamp for stamp in entry.stamps or () if stamp[0] < first)
        return entry._replace(stamps=stamps) if entry.owners & waves else entry

    for kind in TRANSFERS:
        pool = machine.state.ledger.pools[kind]
        pool.flying = list(map(change, pool.flying))


def _backend_sees_alias(transfer: Scopes, access: Scopes) -> bool:
    if not transfer.inside:
        return not access.inside
    return not transfer.inside <= access.apart_from and not (
        access.inside and access.inside <= transfer.apart_from
    )


def wait_for_sync_dma(machine: Machine, access: Access, touches: tuple[Touch, ...]) -> None:
    """The backend waits for a wave's own non-async transfers into an allocation before it accesses that."""
    ledger, scopes = machine.state.ledger, access.scopes
    if SYNC_DMA not in ledger.counts or scopes is None:
        return
    origins = {run.origin for touch in touches for run in touch.footprint.runs}
    flying, awaited, waves = ledger.pools[Kind.LOAD].flying, {}, 0
    for entry in reversed(flying):  # vmcnt is in order, so all that is older completes too
        effect = entry.touch.effect
        assert isinstance(effect, Transfer)
        aliases = any(run.origin in origins for run in entry.touch.footprint.runs)
        is_awaited = effect.family is Family.SYNC and aliases and _backend_sees_alias(effect.scopes, scopes)
        if is_awaited and entry.touch.exact:  # one that may not have been issued says nothing of older ones
            waves |= entry.owners
        awaited[id(entry)] = entry.owners if is_awaited else waves * (effect.family.counter is Counter.VM)
    if any(awaited.values()):
        complete(machine, access, (Kind.LOAD,), lambda entry: awaited[id(entry)])
