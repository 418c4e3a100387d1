"""Signals and waits. Barriers pair up by count, whichever ops the waves run."""

from collections.abc import Hashable

from asynclint.analysis.control.groups import split_off
from asynclint.analysis.control.skew import perform
from asynclint.analysis.machine import Machine, PathEnds
from asynclint.analysis.state import lds_barriers
from asynclint.analysis.state.workgroup import State
from asynclint.analysis.trace import Hazard, Occurrence
from asynclint.ir.effects import LEAVE, BarrierWait, Effect, Join, Signal
from asynclint.source.errors import GaveUp
from asynclint.symbolic.threads import lowest, members

_OPEN, CLOSED = "open", "closed"  # tags for the workgroup barrier's current phase, and for all earlier ones


def mismatch(machine: Machine, effect: Effect, wave: int, detail: str, exact: bool = True) -> PathEnds:
    """Raises a `barrier-mismatch` alarm. Returns the exception that ends the path."""
    machine.alarm(Occurrence(Hazard("barrier-mismatch", effect), wave, detail), exact)
    return PathEnds()


def _whole_waves(machine: Machine, effect: Effect) -> int:
    """Returns the active waves. Ends the path if only some lanes of one reach the barrier."""
    threads, active = machine.threads, machine.group.active
    waves = threads.waves_with(active.lanes)
    missing = threads.lanes_in(waves) & ~(active.lanes & machine.where(active.guard)[0])
    if missing:
        wave, lane = divmod(lowest(missing), threads.wave_size)
        detail = f"lane {lane} of wave {wave} does not reach this barrier, while other lanes of the wave do"
        raise mismatch(machine, effect, wave, detail, active.guard == 1)
    return waves


def arrive(state: State, waves: int) -> None:
    """Counts waves that signal the workgroup barrier or exit, and closes its phase once all have."""
    state.scoreboard.tag(waves, _OPEN)
    state.barriers.arrived |= waves & state.barriers.live
    if state.barriers.arrived and state.barriers.arrived == state.barriers.live:
        state.scoreboard.retag({_OPEN: CLOSED})
        state.barriers.arrived = 0
        lds_barriers.share_phases(state)


def _check_one_signal(machine: Machine, signal: Signal, waves: int) -> None:
    """Checks that the workgroup signals the cluster barrier once in a phase, as that counts workgroups."""
    state, (first, *others) = machine.state, members(waves)
    if others and not signal.joint:
        detail = f"waves {first} and {others[0]} both signal the cluster barrier, which counts workgroups"
        raise mismatch(machine, signal, others[0], detail)
    lds_barrier = state.barriers.counted.get(lds_barriers.CLUSTER)
    if lds_barrier is None or (signal.joint and not lds_barrier.expected):
        return
    if lds_barrier.pending or all(lds_barrier.behind[wave] for wave in members(state.barriers.live)):
        detail = "this is the workgroup's second signal of the cluster barrier with no wait between them"
        raise mismatch(machine, signal, first, detail)


def _count(machine: Machine, signal: Signal, waves: int) -> None:
    """Counts arrivals at a named barrier, or at the cluster's."""
    state, arrivals, expected = machine.state, lds_barriers.Arrivals(), signal.members
    names: dict[int, Hashable] = dict.fromkeys(members(waves), lds_barriers.CLUSTER)
    if signal.scope == "named":
        numbers = lds_barriers.by_wave(
            machine.threads, machine.group, lds_barriers.known(machine, signal, signal.barrier, "number")
        )
        names = {wave: ("named", number) for wave, number in numbers.items()}
    else:
        _check_one_signal(machine, signal, waves)
        expected = 0 if signal.joint else 1
    for wave, name in names.items():
        if expected or name == lds_barriers.CLUSTER:
            old = state.barriers.counted.get(name) or lds_barriers.new_lds_barrier(
                machine.state.barriers, machine.threads, 0
            )
            state.barriers.counted[name] = old._replace(expected=expected)
        arrivals.setdefault(
            lds_barriers.existing(machine.state.barriers, signal, name), [0] * machine.threads.wave_count
        )[wave] = 1
    lds_barriers.arrive(machine.state, arrivals, None)


def run_signal(machine: Machine, signal: Signal) -> None:
    """Signals a barrier. If all waves signal and wait at once, it does both in one step."""
    state, group, waves = machine.state, machine.group, _whole_waves(machine, signal)
    if signal.scope != "workgroup":
        _count(machine, signal, waves)
        machine.trace(signal, waves)
        return
    following = group.block.steps[group.step + 1 : group.step + 2]
    wait = following[0] if following and isinstance(following[0], BarrierWait) else None
    if wait and wait.scope == "workgroup" and waves == state.barriers.live and not state.barriers.signalled:
        machine.trace(signal, waves)
        machine.trace(wait, waves)
        machine.policy.published(machine.state, wait, state.scoreboard.publish(), waves)
        lds_barriers.share_phases(state)
        group.step += 1
    else:
        perform(machine, _signal, signal)


def _signal(machine: Machine, signal: Signal) -> None:
    state, waves = machine.state, machine.threads.waves_with(machine.group.active.lanes)
    if again := [wave for wave in state.barriers.signalled if waves >> wave & 1]:
        raise mismatch(machine, signal, again[0], "this signal follows another with no wait between them")
    machine.trace(signal, waves)
    state.barriers.signalled.update(dict.fromkeys(members(waves), signal))
    arrive(machine.state, waves)


def _leave(machine: Machine, leave: Join) -> None:
    """Lowers the count that a named barrier's phases wait for, by each wave that leaves it."""
    state = machine.state
    for wave in members(_whole_waves(machine, leave)):
        name = state.barriers.joined.pop(wave, None)
        if lds_barrier := state.barriers.counted.get(name):
            if any(batch.counts[wave] for batch in lds_barrier.batches):
                reason = "a wave leaves a named barrier that it has signalled and not waited for"
                raise GaveUp(reason, "wait before the wave leaves", leave.op)
            state.barriers.counted[name] = lds_barrier._replace(expected=max(lds_barrier.expected - 1, 0))


def run_join(machine: Machine, join: Join) -> None:
    """Makes the active waves members of a named barrier, or takes them out."""
    state = machine.state
    if join.barrier == LEAVE:
        _leave(machine, join)
        return
    for wave, number in lds_barriers.by_wave(
        machine.threads, machine.group, lds_barriers.known(machine, join, join.barrier, "number")
    ).items():
        name = state.barriers.joined[wave] = ("named", number)
        if lds_barrier := state.barriers.counted.get(name):  # phases from before it joined do not release it
            state.barriers.counted[name] = lds_barrier._replace(
                behind=(*lds_barrier.behind[:wave], 0, *lds_barrier.behind[wave + 1 :])
            )


def run_wait(machine: Machine, wait: BarrierWait) -> bool:
    """Waits at a barrier. Returns whether the group has passed."""
    state, waves = machine.state, _whole_waves(machine, wait)
    if wait.scope != "workgroup":
        if wait.scope == "named" and not all(wave in state.barriers.joined for wave in members(waves)):
            raise GaveUp("this wave has joined no named barrier", "join one before the wait", wait.op)
        names = {
            wave: state.barriers.joined[wave] if wait.scope == "named" else lds_barriers.CLUSTER
            for wave in members(waves)
        }
        if not all(name in state.barriers.counted for name in names.values()):
            return False
        return (
            lds_barriers.pass_waves(
                machine, wait, names, lambda wave, lds_barrier, lag: lag < lds_barrier.behind[wave]
            )
            is not None
        )
    if machine.policy.hints.splits and state.barriers.arrived & waves == waves:
        return False
    if machine.policy.hints.splits and state.barriers.arrived & waves:
        split_off(machine, state.barriers.arrived & waves)
    perform(machine, _wait, wait)
    return True


def _wait(machine: Machine, wait: BarrierWait) -> None:
    state, waves = machine.state, machine.threads.waves_with(machine.group.active.lanes)
    for wave in members(waves):
        if state.barriers.signalled.pop(wave, None) is None:
            raise mismatch(machine, wait, wave, "this wait has no signal before it, so it never ends")
    machine.trace(wait, waves)
    machine.policy.published(
        machine.state, wait, state.scoreboard.learn(waves, {CLOSED}, state.barriers.live), waves
    )
