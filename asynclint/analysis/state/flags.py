"""Flags in LDS: one wave stores a word that releases, and others spin until they see it.

A spin is ordered after that store only if nothing else can end it. So the word's earlier value must be
settled and must not end the spin, and no other write may race with it. `races.py` watches for later ones.
"""

from asynclint.analysis.machine import Machine
from asynclint.analysis.state.barriers import CLOSED
from asynclint.analysis.state.forwarding import places_of, remembered, touches_flag
from asynclint.analysis.state.scoreboard import Kind, PendingAccess
from asynclint.analysis.state.workgroup import State
from asynclint.ir.effects import FLAG_BYTES, Access, Poll
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Term


def _pending_writes(state: State, place: int) -> list[PendingAccess]:
    writes = (entry for kind in (Kind.STORE, Kind.LOAD) for entry in state.scoreboard.pools[kind])
    return [entry for entry in writes if touches_flag(entry.touch, place)]


def replaced_by(machine: Machine, store: Access, contents: dict[tuple[int, int], Term]) -> dict[int, int]:
    """The value of each flag that a store sets, if a barrier has published it. Call before it is issued."""
    state, found = machine.state, {}
    if store.synchronizes and machine.program.has_flags and machine.group.active.waves.bit_count() == 1:
        for place, size in contents:
            old = remembered(state.lds_values.known, place, size)
            is_published = all(CLOSED in entry.tags for entry in _pending_writes(state, place))
            if size == FLAG_BYTES and isinstance(old, int) and is_published:
                found[place] = old
    return found


def _precedes_a_store(entry: PendingAccess) -> bool:
    """LDS runs a wave's ordinary accesses in order, unless they go through a generic pointer."""
    return isinstance(entry.touch.effect, Access) and not entry.touch.effect.flat


def release(machine: Machine, replaced: dict[int, int]) -> None:
    """Tags what a wave that sees the flags is ordered after. Call once their store is issued."""
    machine.state.lds_values.replaced.update(replaced)
    for place in replaced:
        machine.state.scoreboard.tag(machine.group.active.waves, ("flag", place), _precedes_a_store)


def _ends_spin(machine: Machine, poll: Poll, value: Term | None) -> bool:
    """Whether a value lets the running threads go on. Gives flags up unless it is known for all."""
    if isinstance(value, int):
        done = substitute(poll.done, machine.group.env | {poll.state: value})
        sure, may = machine.where(machine.resolver.simplify(done))
        lanes = machine.group.active.lanes
        if not lanes & ~sure or not lanes & may:
            return bool(lanes & sure)
    machine.policy.hints.give_up_flags()


def run_poll(machine: Machine, poll: Poll) -> bool:
    """Runs a loop that spins on a flag, as one wait. Returns whether the group has passed."""
    state, active, hints = machine.state, machine.group.active, machine.policy.hints
    if hints.ignores_flags:
        return True  # the load gives an unknown
    places = places_of(machine, machine.pinned(poll.lds_barrier)) if active.guard == 1 else None
    waves = machine.threads.waves_with(active.lanes)
    # A wave that has signalled a barrier and not yet waited may miss what that publishes.
    if not places or len(places) > 1 or any(waves >> wave & 1 for wave in state.barriers.signalled):
        hints.give_up_flags()
    (place,) = places
    value = remembered(state.lds_values.known, place, FLAG_BYTES)
    is_settled = not any(waves & ~entry.known for entry in _pending_writes(state, place))
    if not is_settled and _ends_spin(machine, poll, state.lds_values.replaced.get(place)):
        hints.give_up_flags()
    if value is None or not _ends_spin(machine, poll, value):
        return False
    machine.trace(poll, waves)
    if not is_settled:
        learned = state.scoreboard.learn(waves, {("flag", place)}, state.barriers.live)
        machine.policy.published(state, poll, learned, waves)
    machine.group.env[poll.state] = value
    return True
