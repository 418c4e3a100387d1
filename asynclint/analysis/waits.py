"""Runs all that completes an access in its own wave: waits, fences, and the waits that the backend adds."""

from collections.abc import Callable

from asynclint.analysis.effort import ENTRIES_PER_STEP
from asynclint.analysis.machine import Machine
from asynclint.analysis.state.queues import SYNC_DMA, counter_events, counter_of, mark_queue, stage_of
from asynclint.analysis.state.scoreboard import ACCESSES, TRANSFERS, IssuedAccess, Kind, PendingAccess
from asynclint.analysis.state.workgroup import State
from asynclint.analysis.trace import Hazard, Occurrence
from asynclint.cfg.program import Program
from asynclint.ir.effects import Access, CounterWait, Effect, Fence, MarkWait, Returned, Scopes, Transfer, Use
from asynclint.symbolic.terms import mul
from asynclint.symbolic.threads import lowest
from asynclint.target.queues import ASYNC_COUNTERS, Counter, Family, Stage

_ALL = -1  # waves
UNWAITED_RESULT = "unwaited-result"  # a hazard: a register is used before the read that fills it is complete


def count(program: Program, state: State, effect: Effect) -> None:
    """Advances the queues in which the active waves issue an instruction or a mark."""
    scoreboard, waves = state.scoreboard, state.groups[0].active.waves
    for queue, times in counter_events(effect, program.context.chip, program.as_written).items():
        if queue in scoreboard.counts:
            scoreboard.count_event(queue, waves, times)


def complete(
    machine: Machine, cause: Effect, kinds: tuple[Kind, ...], finished: Callable[[PendingAccess], int]
) -> None:
    """Completes accesses of some kinds, each in those active waves that `finished` gives for it."""
    scoreboard, active = machine.state.scoreboard, machine.group.active
    waves, unguarded = machine.threads.waves_with(active.lanes), finished

    def guarded(entry: PendingAccess) -> int:
        """A wave that issued an access under this mask, or a narrower one, is here too."""
        touch = entry.touch
        within = mul(touch.guard, active.guard) == touch.guard and not any(
            r.lanes & ~active.lanes for r in touch.footprint.runs
        )
        return unguarded(entry) & (waves if within else active.waves)

    finished = finished if waves == active.waves else guarded
    machine.policy.completed(
        machine.state,
        cause,
        [
            e
            for kind in kinds
            if scoreboard.pools[kind].in_flight
            for e in scoreboard.complete(kind, waves, finished)
        ],
    )


def _family(entry: PendingAccess) -> Family:
    assert isinstance(entry.touch.effect, Transfer)
    return entry.touch.effect.family


def _note_left(machine: Machine, wait: Effect) -> None:
    """Records the transfers that a wait leaves in flight."""
    pools, waves = machine.state.scoreboard.pools, machine.group.active.waves
    machine.spend(len(pools[Kind.LOAD].in_flight + pools[Kind.DRAIN].in_flight) // ENTRIES_PER_STEP)
    machine.policy.record.leaves[wait].update(
        e.touch.effect for kind in TRANSFERS for e in pools[kind].in_flight if e.owners & waves
    )


def run_mark_wait(machine: Machine, wait: MarkWait) -> None:
    """Completes the transfers that more than `wait.count` marks have followed."""
    scoreboard, record = machine.state.scoreboard, machine.policy.record

    def finished(entry: PendingAccess) -> int:
        stage = stage_of(entry.touch.effect)
        if stage is None or stage not in wait.stages:
            return 0
        queue = mark_queue(stage, wait.depth)
        if scoreboard.aged(entry, queue, 1) & entry.owners:
            record.marked.add(entry.touch.effect)
        elif any(each == queue for each, _ in entry.scores or ()):
            record.unmarked.setdefault(entry.touch.effect, wait)
        return scoreboard.aged(entry, queue, wait.count + 1)

    # The backend's count has all later transfers in asynccnt, but loads and stores overtake each other.
    overtaken: dict[Counter, int] = {}
    if not machine.program.as_written and wait.count:
        for kind, other in ((Kind.LOAD, Counter.ASYNC_STORE), (Kind.DRAIN, Counter.ASYNC_LOAD)):
            for entry in scoreboard.pools[kind].in_flight:
                if _family(entry).counter in ASYNC_COUNTERS:
                    overtaken[other] = overtaken.get(other, 0) | entry.owners & ~finished(entry)
    complete(machine, wait, TRANSFERS, lambda each: finished(each) & ~overtaken.get(_family(each).counter, 0))
    _note_left(machine, wait)


def run_counter_wait(machine: Machine, wait: CounterWait) -> None:
    """Completes the accesses that at least the awaited count of counter events has followed."""

    def finished(entry: PendingAccess) -> int:
        counter = counter_of(entry.touch.effect)
        count, effect = wait.counts.get(counter), entry.touch.effect
        if count and isinstance(effect, Access) and effect.flat and not machine.program.as_written:
            return 0
        if count is None:
            return 0
        return machine.state.scoreboard.aged(entry, counter, count) if count else _ALL

    complete(machine, wait, tuple(Kind) if Counter.DS in wait.counts else TRANSFERS, finished)
    _note_left(machine, wait)


def run_fence(machine: Machine, fence: Fence) -> None:
    """Completes what the backend waits for at a fence: what it sees, and all that is older in vmcnt."""
    scoreboard = machine.state.scoreboard

    def transfer_finished(entry: PendingAccess) -> int:
        if _family(entry).counter is not Counter.VM:
            return 0
        if fence.vm and (fence.unconditional or not entry.touch.effect.hidden):
            return _ALL
        return _ALL if _family(entry) is Family.SYNC else scoreboard.aged(entry, SYNC_DMA, 1)

    if fence.lds:
        waiting = _ALL if fence.unconditional else 0
        for entry in (each for kind in ACCESSES for each in scoreboard.pools[kind].in_flight):
            if machine.program.as_written and not entry.touch.effect.hidden:
                waiting |= entry.owners
        complete(machine, fence, ACCESSES, lambda entry: waiting if entry.touch.effect.hidden else _ALL)
    if fence.vm or (fence.sync_dma and SYNC_DMA in scoreboard.counts):
        complete(machine, fence, (Kind.LOAD,), transfer_finished)


def run_use(machine: Machine, use: Use) -> None:
    """Completes the reads whose results are used. A use that the backend cannot see raises an alarm."""
    if not use.hidden:
        complete(
            machine,
            use,
            ACCESSES,
            lambda entry: 0 if use.load_results.isdisjoint(entry.load_results) else _ALL,
        )
        return
    active = machine.group.active
    for entry in (each for kind in ACCESSES for each in machine.state.scoreboard.pools[kind].in_flight):
        waves = entry.owners & machine.threads.waves_with(active.lanes)
        if waves and not use.load_results.isdisjoint(entry.load_results):
            hazard = Hazard(UNWAITED_RESULT, use, entry.touch.effect)
            machine.alarm(Occurrence(hazard, lowest(waves), entry=entry), active.guard == 1)


def run_returned(machine: Machine, returned: Returned) -> None:
    """Drops the scores in a callee's mark queues: the next call cannot wait for what this one left."""
    first, waves = mark_queue(min(Stage), returned.depth), machine.group.waves

    def change(entry: PendingAccess) -> PendingAccess:
        scores = tuple(score for score in entry.scores or () if score[0] < first)
        return entry._replace(scores=scores) if entry.owners & waves else entry

    for kind in TRANSFERS:
        pool = machine.state.scoreboard.pools[kind]
        pool.in_flight = list(map(change, pool.in_flight))


def _backend_sees_alias(transfer: Scopes, access: Scopes, is_blinded_by_tbaa: bool) -> bool:
    """Whether alias scopes and TBAA leave the backend thinking that the two may meet."""
    if not transfer.inside:
        return not access.inside and not (access.is_typed and is_blinded_by_tbaa)
    return not transfer.inside <= access.apart_from and not (
        access.inside and access.inside <= transfer.apart_from
    )


def wait_for_sync_dma(machine: Machine, access: Access, touches: tuple[IssuedAccess, ...]) -> None:
    """Adds the backend's wait for a wave's non-async transfers, before it accesses their allocation."""
    scoreboard, scopes = machine.state.scoreboard, access.scopes
    is_recent = machine.program.context.fences_drain_dma  # both changes came with LLVM 22
    if SYNC_DMA not in scoreboard.counts or access.hidden or not machine.program.as_written:
        return
    origins = {run.origin for touch in touches for run in touch.footprint.runs}
    in_flight, awaited, waves = scoreboard.pools[Kind.LOAD].in_flight, {}, 0
    for entry in reversed(in_flight):  # vmcnt is in order, so all that is older completes too
        effect = entry.touch.effect
        assert isinstance(effect, Transfer)
        aliases = any(run.origin in origins for run in entry.touch.footprint.runs)
        is_awaited = (
            effect.family is Family.SYNC and aliases and _backend_sees_alias(effect.scopes, scopes, is_recent)
        )
        if is_awaited and entry.touch.exact:  # one that may not have been issued says nothing of older ones
            waves |= entry.owners
        as_older = waves if effect.family.counter is Counter.VM else 0
        awaited[id(entry)] = entry.owners if is_awaited else as_older
    if any(awaited.values()):
        complete(machine, access, (Kind.LOAD,), lambda entry: awaited[id(entry)])
