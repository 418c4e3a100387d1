"""Follows the scalars that waves pass to each other through LDS, as warp-specialized kernels do.

A value is only read as it was last stored if the two do not race, and that is checked like any other race.
"""

from functools import reduce
from itertools import product
from operator import or_

from asynclint.analysis.machine import Machine
from asynclint.analysis.policy import Policy
from asynclint.analysis.state.scoreboard import IssuedAccess, Kind
from asynclint.analysis.state.workgroup import State
from asynclint.ir.effects import FLAG_BYTES, Access, Define
from asynclint.symbolic.arithmetic import select
from asynclint.symbolic.footprints import meetings
from asynclint.symbolic.substitution import can_permute, permute
from asynclint.symbolic.terms import Poly, Term, divergence, signed
from asynclint.symbolic.threads import members

_MAX_PLACES = 32  # that the threads of one op may name


def places_of(machine: Machine, address: Term) -> dict[int, int] | None:
    """The number of each byte that active threads point at, and those threads."""
    active, threads = machine.group.active, machine.threads
    # Waves that lag do not run in the order in which things happen.
    if isinstance(address, Poly) or machine.state.skew.deferred:
        return None
    found: dict[int, int] = {}
    for slot, start, lanes in machine.layout.locate(address, active.lanes):
        offsets = threads.array(start).ravel().tolist()
        for thread in members(lanes):
            place = slot.origin + offsets[thread]
            found[place] = found.get(place, 0) | 1 << thread
    return found if len(found) <= _MAX_PLACES and sum(found.values()) == active.lanes else None


def touches_flag(touch: IssuedAccess, place: int) -> bool:
    return bool(touch.footprint.union >> place & (1 << FLAG_BYTES) - 1)


def overwrite(state: State, policy: Policy, touches: tuple[IssuedAccess, ...]) -> None:
    """Forgets the scalars that a write may touch."""
    # A replay leaves out a write whose place it does not know.
    if not touches and not policy.keeps(is_certain=False):
        state.lds_values.known, state.lds_values.replaced = {}, {}
    for touch, place in product(touches, list(state.lds_values.replaced)):
        if touches_flag(touch, place):
            state.lds_values.replaced.pop(place, None)
    for touch in touches:
        if not state.lds_values.known:
            return
        bytes_ = touch.footprint
        near = [
            (at, size) for at, size in state.lds_values.known if at < bytes_.high and bytes_.low < at + size
        ]
        lost = {(at, size) for at, size in near if bytes_.union >> at & (1 << size) - 1}
        state.lds_values.known = {
            place: value for place, value in state.lds_values.known.items() if place not in lost
        }


def contents(
    machine: Machine, store: Access, address: Term, touches: list[IssuedAccess]
) -> dict[tuple[int, int], Term]:
    """Returns the uniform scalars that a store leaves in LDS. Call before it is issued."""
    places = places_of(machine, address)
    if places is None or len(touches) != 1 or not touches[0].exact:
        return {}
    bytes_, waves = touches[0].footprint, machine.group.active.waves
    for earlier in machine.state.scoreboard.pools[Kind.STORE].near(bytes_):
        is_own = earlier.owners == waves and waves.bit_count() == 1
        if not is_own and waves & ~earlier.known and meetings(earlier.touch.footprint, bytes_):
            return {}  # either store may be the last
    written = reduce(or_, (run.lanes for run in bytes_.runs))  # a mask may leave lanes out
    places = {place: lanes & written for place, lanes in places.items() if lanes & written}
    found = {}
    for offset, size, term in machine.program.contents[store]:
        value = machine.value(term)
        for place, lanes in places.items():
            shared = permute(value, machine.threads.stand_ins(lanes)) if can_permute(value) else value
            if not divergence(shared):
                found[place + offset, size] = shared
    return found


def remembered(known: dict[tuple[int, int], Term], start: int, size: int) -> Term | None:
    """The value of some bytes. The optimizer merges and splits the accesses of constants."""
    if (start, size) in known:
        return known[start, size]
    constants = ((at, width, value) for (at, width), value in known.items() if isinstance(value, int))
    bytes_ = {at + n: value >> 8 * n & 0xFF for at, width, value in constants for n in range(width)}
    if not all(start + n in bytes_ for n in range(size)):
        return None
    return signed(sum(bytes_[start + n] << 8 * n for n in range(size)), 8 * size)


def receive(machine: Machine, load: Define) -> Term | None:
    """The value of a load from LDS, if each active thread reads what is remembered."""
    forwarded, threads = machine.state.lds_values.known, machine.threads
    places = places_of(machine, machine.pinned(load.term)) if forwarded and load.part else None
    if not places or not load.part:
        return None
    offset, size = load.part
    value: Term | None = None
    for place, lanes in places.items():
        if (found := remembered(forwarded, place + offset, size)) is None:
            return None
        value = found if value is None else select(threads.indicator(lanes), found, value)
    return value
