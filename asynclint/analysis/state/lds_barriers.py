"""Barriers that count arrivals: LDS barriers, named barriers, and the cluster's.

Phases complete only when no wave can go on, and a wave passes a wait at the earliest phase that lets it.
"""

from collections import Counter as Tally
from collections.abc import Callable, Hashable

import numpy as np

from asynclint.analysis import waits
from asynclint.analysis.control.groups import split_off
from asynclint.analysis.layout import LDS_BARRIER_ADDRESSES
from asynclint.analysis.machine import Machine
from asynclint.analysis.policy import Policy
from asynclint.analysis.state.group import Group
from asynclint.analysis.state.queues import counter_of
from asynclint.analysis.state.scoreboard import PendingAccess
from asynclint.analysis.state.workgroup import Barriers, Batch, LdsBarrier, State
from asynclint.ir.effects import (
    INIT_SHIFT,
    LDS_BARRIER_BYTES,
    PHASE_SHIFT,
    PHASES,
    Arrive,
    Effect,
    InitBarrier,
    Poll,
    Tile,
    Transfer,
)
from asynclint.source.errors import GaveUp
from asynclint.symbolic.arithmetic import is_zero, negate
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Known, Poly, Symbol, Term, add, mul, signed, vector
from asynclint.symbolic.threads import Threads, lowest, members
from asynclint.target.queues import Counter

CLUSTER = "cluster"
LOST = 3  # a wave this many phases behind cannot tell which phase it sees
Arrivals = dict[Hashable, list[int]]  # for each LDS barrier, the count from each wave


def known(machine: Machine, effect: Effect, term: Term, what: str) -> Known:
    """Evaluates an operand of a barrier op, and gives up if it is not known in every lane."""
    value = machine.pinned(term)
    if isinstance(value, Poly) or machine.group.active.guard != 1:
        reason = (
            f"the {what} of this barrier is not known"
            if isinstance(value, Poly)
            else "it is not known which lanes use this barrier"
        )
        raise GaveUp(reason, "let it depend on constants, thread ids and loop counters only", effect.op)
    return value


def by_thread(threads: Threads, group: Group, value: Known) -> list[tuple[int, int]]:
    """Each active thread's wave and value."""
    values = threads.array(value).ravel().tolist()
    return [(thread // threads.wave_size, values[thread]) for thread in members(group.active.lanes)]


def by_wave(threads: Threads, group: Group, value: Known) -> dict[int, int]:
    """The value of each active wave's first active lane."""
    lanes = group.active.lanes
    waves = members(threads.waves_with(lanes))
    if isinstance(value, int):
        return dict.fromkeys(waves, signed(value))
    return {wave: value.array.item(lowest(lanes & threads.lanes_in(1 << wave))) for wave in waves}


def existing(barriers: Barriers, effect: Effect, name: Hashable) -> Hashable:
    """Returns the name of a barrier, and gives up if nothing has set it up."""
    if name not in barriers.counted:
        raise GaveUp(
            "this barrier is used before anything is known to set it up",
            "initialize it in this kernel, before a barrier",
            effect.op,
        )
    return name


def _lds_barrier_name(barriers: Barriers, effect: Effect, address: int) -> Hashable:
    return existing(barriers, effect, address % LDS_BARRIER_ADDRESSES)


def new_lds_barrier(barriers: Barriers, threads: Threads, expected: int, phase: int = 0) -> LdsBarrier:
    return LdsBarrier(expected, phase % barriers.phases, (0,) * threads.wave_count)


def _forget_word(state: State, name: Hashable) -> None:
    """Keeps a plain load from reading what was stored in a barrier, since any arrival changes that."""
    if isinstance(name, int):
        state.lds_values.known = {
            (at, size): value
            for (at, size), value in state.lds_values.known.items()
            if not -size < at % LDS_BARRIER_ADDRESSES - name < LDS_BARRIER_BYTES
        }


def initialize(machine: Machine, effect: InitBarrier) -> None:
    """Sets barriers up. Arrivals at their earlier selves no longer order anything."""
    values = (
        by_thread(machine.threads, machine.group, known(machine, effect, term, "set-up"))
        for term in effect.terms()
    )
    state = machine.state
    for address, expected, phase in {tuple(value for _, value in row) for row in zip(*values, strict=True)}:
        name = ("named", address) if effect.named else address % LDS_BARRIER_ADDRESSES
        _forget_word(state, name)
        if expected < 1 and not effect.named:
            raise GaveUp(
                "this barrier expects no arrival", "initialize it with a count of 1 or more", effect.op
            )
        if expected > 0 and not (
            effect.named
            and name in state.barriers.counted
            and state.barriers.counted[name].expected == expected
        ):
            if name in state.barriers.counted:
                tags = {
                    tag
                    for entry in state.scoreboard
                    for tag in entry.tags
                    if isinstance(tag, tuple) and tag[0] == name
                }
                state.scoreboard.retag(dict.fromkeys(tags, "void"))
            state.barriers.counted[name] = new_lds_barrier(
                machine.state.barriers, machine.threads, expected, phase
            )


def arrive(state: State, arrivals: Arrivals, queue: Counter | None) -> None:
    """Records arrivals, which follow the wave's earlier instructions in a queue, and tags those."""

    def includes(entry: PendingAccess) -> bool:
        return counter_of(entry.touch.effect) is queue

    for name, counts in arrivals.items():
        lds_barrier, waves = (
            state.barriers.counted[name],
            sum(1 << wave for wave, count in enumerate(counts) if count),
        )
        if waves:
            _forget_word(state, name)
            state.scoreboard.tag(waves, (name, "batch", len(lds_barrier.batches)), includes)
            batch = Batch(None if queue in (None, Counter.DS) else queue, tuple(counts))
            state.barriers.counted[name] = lds_barrier._replace(
                pending=lds_barrier.pending + sum(counts), batches=(*lds_barrier.batches, batch)
            )


def tile_arrivals(machine: Machine, transfer: Transfer, tile: Tile) -> Arrivals:
    """Returns the arrivals that a tensor transfer makes when it completes."""
    arrives = machine.resolver.decide(machine.value(mul(tile.arrives, negate(is_zero(tile.elements)))))
    arrivals: Arrivals = {}
    if arrives != 0:
        addresses = by_wave(
            machine.threads, machine.group, known(machine, transfer, tile.lds_barrier, "address")
        )
        for wave, count in by_wave(
            machine.threads, machine.group, known(machine, transfer, arrives, "use")
        ).items():
            if count:
                name = _lds_barrier_name(machine.state.barriers, transfer, addresses[wave])
                arrivals.setdefault(name, [0] * machine.threads.wave_count)[wave] = 1
    return arrivals


def _state_word(barriers: Barriers, lds_barrier: LdsBarrier, phase: int) -> int:
    """Encodes a barrier's count and phase as the kernel reads them."""
    return lds_barrier.expected - 1 << INIT_SHIFT | phase % barriers.phases << PHASE_SHIFT


def _pending_count(machine: Machine, variable: Symbol) -> Symbol:
    """Returns the unknown for the low bits of a state word, which count the arrivals still to come."""
    return machine.local(
        (variable, "pending"), "opaque", machine.group.block.loop, (0, (1 << PHASE_SHIFT) - 1)
    )


def _define_state(machine: Machine, variable: Symbol, words: dict[int, int]) -> None:
    column = [words.get(wave, next(iter(words.values()))) for wave in range(machine.threads.wave_count)]
    pending = _pending_count(machine, variable)
    machine.group.env[variable] = add(
        vector(np.broadcast_to(np.array(column)[:, None], machine.threads.shape)), pending.term
    )


def run_arrive(machine: Machine, effect: Arrive) -> None:
    """Runs an arrival at an LDS barrier."""
    addresses = by_thread(
        machine.threads, machine.group, known(machine, effect, effect.lds_barrier, "address")
    )
    counts = by_thread(machine.threads, machine.group, known(machine, effect, effect.count, "arrival count"))
    arrivals: Arrivals = {}
    words = {}
    barriers = machine.state.barriers
    for ((wave, address), (_, count)), lanes in Tally(zip(addresses, counts, strict=True)).items():
        name = _lds_barrier_name(barriers, effect, address)
        arrivals.setdefault(name, [0] * machine.threads.wave_count)[wave] += max(count, 0) * lanes
        words[wave] = _state_word(barriers, barriers.counted[name], barriers.counted[name].phase)
    machine.trace(effect, machine.group.active.waves)
    if effect.result is not None:
        _define_state(machine, effect.result, words)
        for name, by_waves in arrivals.items():
            observe(
                machine.state,
                machine.policy,
                effect,
                name,
                {wave: 0 for wave, count in enumerate(by_waves) if count},
            )
    waits.count(machine.program, machine.state, effect)
    arrive(machine.state, arrivals, Counter.ASYNC_LOAD if effect.after_loads else Counter.DS)


def _is_sure(lds_barrier: LdsBarrier, number: int) -> bool:
    """Whether a phase cannot complete before each wave's part of a batch has arrived."""
    batch = lds_barrier.batches[number]
    later = [each.counts for each in lds_barrier.batches[number:] if batch.queue in (None, each.queue)]
    return all(
        lds_barrier.pending - sum(c[wave] for c in later) < lds_barrier.expected
        for wave, n in enumerate(batch.counts)
        if n
    )


def complete_phases(machine: Machine, least_batches: int = 0) -> bool:
    """Completes each phase that has its arrivals. Returns whether any had."""
    state, progress = machine.state, False
    for name, lds_barrier in state.barriers.counted.items():
        if len(lds_barrier.batches) < least_batches:
            continue
        while lds_barrier.pending >= max(lds_barrier.expected, 1):
            machine.spend(1)
            kept = [
                n
                for n in range(len(lds_barrier.batches))
                if lds_barrier.expected and not _is_sure(lds_barrier, n)
            ]
            renamed: dict[Hashable, Hashable] = {
                (name, age): (name, min(age + 1, LOST)) for age in range(1, LOST)
            }
            for number in range(len(lds_barrier.batches)):
                renamed[name, "batch", number] = (
                    (name, "batch", kept.index(number)) if number in kept else (name, 1)
                )
            state.scoreboard.retag(renamed)
            behind = tuple(min(each + 1, LOST) for each in lds_barrier.behind)
            pending = lds_barrier.pending - lds_barrier.expected if lds_barrier.expected else 0
            phase = (lds_barrier.phase + 1) % machine.state.barriers.phases if isinstance(name, int) else 0
            lds_barrier = state.barriers.counted[name] = LdsBarrier(
                lds_barrier.expected, phase, behind, pending, tuple(lds_barrier.batches[n] for n in kept)
            )
            progress = True
    return progress


def observe(state: State, policy: Policy, effect: Effect, name: Hashable, lags: dict[int, int]) -> None:
    """Orders each of some waves after the phase that is `lags[wave]` behind the latest."""
    lds_barrier = state.barriers.counted[name]
    state.barriers.counted[name] = lds_barrier._replace(
        behind=tuple(lags.get(wave, old) for wave, old in enumerate(lds_barrier.behind))
    )
    for lag in set(lags.values()):
        waves = sum(1 << wave for wave in lags if lags[wave] == lag)
        tags: set[Hashable] = {(name, age) for age in range(lag + 1, LOST + 1)}
        policy.published(state, effect, state.scoreboard.learn(waves, tags, state.barriers.live), waves)


def pass_waves(
    machine: Machine,
    effect: Effect,
    names: dict[int, Hashable],
    accepts: Callable[[int, LdsBarrier, int], bool],
) -> dict[int, int] | None:
    """Lets waves past a wait, at the oldest phase that each accepts. None if the group cannot go on yet."""
    lags = {}
    for wave, name in names.items():
        lds_barrier = machine.state.barriers.counted[name]
        behind = lds_barrier.behind[wave]
        lag = (
            LOST
            if behind == LOST
            else next((n for n in range(behind, -1, -1) if accepts(wave, lds_barrier, n)), None)
        )
        if lag is not None:
            lags[wave] = lag
    if not lags:
        return None
    if len(lags) < len(names):
        split_off(machine, sum(1 << wave for wave in names if wave not in lags))
    machine.trace(effect, sum(1 << wave for wave in lags))
    for name in dict.fromkeys(names[wave] for wave in lags):
        observe(
            machine.state,
            machine.policy,
            effect,
            name,
            {wave: lag for wave, lag in lags.items() if names[wave] == name},
        )
    return lags


def run_poll(machine: Machine, poll: Poll) -> bool:
    """Runs a loop that polls an LDS barrier, as one wait. Returns whether the group has passed."""
    addresses = by_wave(machine.threads, machine.group, known(machine, poll, poll.lds_barrier, "address"))
    names = {
        wave: _lds_barrier_name(machine.state.barriers, poll, address) for wave, address in addresses.items()
    }
    pending = _pending_count(machine, poll.state)

    outcomes: dict[int, dict[int, int]] = {}  # whether each wave accepts a state word

    def accepts(wave: int, lds_barrier: LdsBarrier, lag: int) -> bool:
        word = _state_word(machine.state.barriers, lds_barrier, lds_barrier.phase - lag)
        if word not in outcomes:
            values = machine.group.env | {poll.state: add(word, pending.term)}
            done = known(
                machine, poll, machine.resolver.decide(substitute(poll.done, values)), "awaited phase"
            )
            outcomes[word] = by_wave(machine.threads, machine.group, done)
        return bool(outcomes[word][wave])

    def word(wave: int, lag: int) -> int:
        lds_barrier = machine.state.barriers.counted[names[wave]]
        lag = next((n for n in range(lag, lag + PHASES) if accepts(wave, lds_barrier, n)), lag)
        return _state_word(machine.state.barriers, lds_barrier, lds_barrier.phase - lag)

    for wave, name in names.items():  # so that any split of the path comes before the first change
        word(wave, machine.state.barriers.counted[name].behind[wave])
    if (lags := pass_waves(machine, poll, names, accepts)) is None:
        return False
    _define_state(machine, poll.state, {wave: word(wave, lag) for wave, lag in lags.items()})
    return True


def share_phases(state: State) -> None:
    """Lets each wave see the phases that any has seen, as it does after a workgroup barrier."""
    for name, lds_barrier in state.barriers.counted.items():
        if isinstance(name, int):
            least = min(lds_barrier.behind[wave] for wave in members(state.barriers.live))
            state.barriers.counted[name] = lds_barrier._replace(behind=(least,) * len(lds_barrier.behind))
