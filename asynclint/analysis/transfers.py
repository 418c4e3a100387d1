"""Runs a transfer: where each family puts its bytes, and what can be wrong with one transfer alone."""

from collections.abc import Iterator
from itertools import combinations, combinations_with_replacement

import numpy as np

from asynclint.analysis.bounds import check_allocation, check_source, check_view
from asynclint.analysis.collisions import colliding_wave
from asynclint.analysis.control.skew import perform, require_lockstep
from asynclint.analysis.extents import check_extent
from asynclint.analysis.machine import Machine
from asynclint.analysis.placement import Pointer, Spot, alternatives, masked, spots, switched_off, touches
from asynclint.analysis.races import issue, same_in, source_of
from asynclint.analysis.state import lds_barriers
from asynclint.analysis.state.scoreboard import IssuedAccess
from asynclint.analysis.trace import Hazard, Occurrence
from asynclint.ir.effects import Tile, Transfer
from asynclint.ir.values import leaves
from asynclint.symbolic.footprints import meetings, repeated
from asynclint.symbolic.substitution import can_permute, permute
from asynclint.symbolic.terms import (
    LANE,
    Known,
    Poly,
    Term,
    add,
    divergence,
    memoized,
    mul,
    split_constant,
    vector,
)
from asynclint.symbolic.threads import Threads, lowest, members
from asynclint.target.queues import Counter

_DWORD = 4


@memoized
def _first_lanes(value: Known, lanes: int, pitch: int, threads: Threads) -> tuple[Known, int]:
    """The value of each wave's first active lane, and the threads that disagree with it."""
    array, active = threads.array(value), threads.mask(lanes)
    first = array[np.arange(threads.wave_count), active.argmax(axis=1)][:, None]
    differs = active & (array != first)
    # Lane 0's base plus the lane's own offset is what the hardware does anyway.
    follows = active[:, 0] & (~active | (array == first + pitch * np.arange(threads.wave_size))).all(axis=1)
    return vector(np.broadcast_to(first, threads.shape)), threads.lanes_of(differs & ~follows[:, None])


def _uniform(machine: Machine, transfer: Transfer, pointer: Pointer, pitch: int, what: str) -> Term:
    """Returns the value of each wave's first active lane, and raises an alarm if other lanes differ."""
    threads, (unknown, constant) = machine.threads, split_constant(pointer.address)
    if divergence(pointer.address) < LANE:
        return pointer.address
    first, strays = _first_lanes(constant, pointer.lanes, pitch, threads)
    if divergence(unknown) == LANE:
        unknown = permute(unknown, threads.stand_ins(pointer.lanes)) if can_permute(unknown) else unknown
        strays |= pointer.lanes if divergence(unknown) == LANE else 0
    if divergence(pointer.guard) == LANE and _first_lanes(constant, pointer.lanes, 0, threads)[1]:
        for wave in members(threads.waves_with(pointer.lanes)):
            guard = permute(pointer.guard, wave * threads.wave_size) if can_permute(pointer.guard) else None
            if guard is None or machine.resolver.decide(guard) != 1:
                strays |= pointer.lanes & threads.lanes_in(1 << wave)
    if strays:
        wave, lane = divmod(lowest(strays), threads.wave_size)
        detail = (
            f"{what} differs between lane {lowest(pointer.lanes >> wave * threads.wave_size)} and lane {lane}"
        )
        machine.alarm(
            Occurrence(Hazard("divergent-lds-base", transfer), wave, detail),
            pointer.guard == 1 and unknown == 0,
        )
    return add(unknown, first)


@memoized
def _overlaps(
    start: Known, lanes: int, width: int, threads: Threads
) -> tuple[Known, tuple[int, int], bool] | None:
    """If threads share bytes: the first one with each thread's start, a pair of them, and whether in part."""
    chosen = np.flatnonzero(threads.mask(lanes))
    offsets = threads.array(start).ravel()[chosen]
    order = np.argsort(offsets, kind="stable")
    gaps = np.diff(offsets[order])
    if not (gaps < width).any():
        return None
    partly = (gaps > 0) & (gaps < width)
    at = int((partly if partly.any() else gaps == 0).argmax())
    leaders = np.full(threads.slots.size, chosen[0])
    leaders[chosen] = chosen[order][np.searchsorted(offsets[order], offsets)]
    return (
        vector(leaders.reshape(threads.shape)),
        (int(chosen[order][at]), int(chosen[order][at + 1])),
        bool(partly.any()),
    )


def _collide(
    machine: Machine, transfer: Transfer, spot: Spot, pair: tuple[int, int], width: int, exact: bool
) -> None:
    """Raises the alarm for two threads that write the same bytes."""
    require_lockstep(machine.state.skew, machine.policy)
    waves = [thread // machine.threads.wave_size for thread in pair]
    starts = machine.threads.array(spot.start).ravel()[list(pair)].tolist()
    shared = f"{spot.slot.name}[{max(starts)}..{min(starts) + width})"
    who = f"waves {waves[0]} and {waves[1]}" if waves[0] != waves[1] else "two lanes of a wave"
    machine.alarm(
        Occurrence(Hazard("conflicting-writes", transfer, transfer), waves[1], who, shared, waves[0]), exact
    )


def _check_lanes_apart(machine: Machine, transfer: Transfer, spot: Spot, width: int) -> None:
    """Checks that threads with known addresses write the same bytes only with the same data."""
    threads = machine.threads
    if found := _overlaps(spot.start, spot.lanes, width, threads):
        leaders, pair, partly = found
        exact = spot.guard == 1 and spot.unknown == 0
        if not partly:
            source = source_of(machine, transfer)
            everyone = threads.stand_ins(spot.lanes)
            if same_in(
                source, everyone, source, vector(threads.array(leaders).ravel()[threads.array(everyone)])
            ):
                return
            firsts = threads.array(leaders).ravel().tolist()
            differing = (
                t for t in members(spot.lanes) if firsts[t] != t and not same_in(source, t, source, firsts[t])
            )
            pair = next(((firsts[thread], thread) for thread in differing), pair)
            exact = exact and not any(isinstance(term, Poly) and term.opaque for term in source)
        _collide(machine, transfer, spot, pair, width, exact)


def _check_within_waves(machine: Machine, transfer: Transfer, found: list[Spot]) -> None:
    """Checks the lanes of each wave against each other, where addresses hold unknowns or choices."""
    for first, second in combinations_with_replacement(found, 2):
        is_open = first.slot == second.slot and (first is not second or divergence(first.unknown))
        if is_open and (wave := colliding_wave(machine, transfer, first, second)) is not None:
            machine.alarm(Occurrence(Hazard("conflicting-writes", transfer, transfer), wave), exact=False)
            return


def _check_waves_apart(
    machine: Machine, transfer: Transfer, found: list[IssuedAccess], pointer: Pointer
) -> None:
    """Checks that no two waves write different data to the same bytes."""
    size = machine.threads.wave_size
    for first, second in [*((touch, touch) for touch in found), *combinations(found, 2)]:
        shifted = first.unshifted and second.unshifted and first.shift == second.shift
        a, b = (first.unshifted, second.unshifted) if shifted else (first.footprint, second.footprint)
        assert a is not None and b is not None
        for wave, others in meetings(a, b):
            for other in members(others & ~(1 << wave)):
                terms = (pointer.address, *source_of(machine, transfer))
                ours, theirs = (lowest(pointer.lanes >> each * size) + each * size for each in (wave, other))
                if transfer.tile is None or not same_in(terms, ours, terms, theirs):
                    require_lockstep(machine.state.skew, machine.policy)
                    shared = machine.policy.spell(machine.layout, a, wave, b, other)
                    hazard = Hazard("conflicting-writes", transfer, transfer)
                    machine.alarm(Occurrence(hazard, other, f"waves {wave} and {other}", shared, wave))
                    return


@memoized
def _tile_pattern(
    row: int, iterations: int, step: int, interval: int, amount: int, limit: int
) -> tuple[int, int]:
    """The bytes of a tile, cut off at `limit`, and how far the whole reaches. All are in bytes."""
    end = (iterations - 1) * step + row
    dense = repeated((1 << min(row, limit)) - 1, step, min(iterations, limit // step + 1) if step else 1)
    if not interval:
        return dense, end
    flags = np.unpackbits(
        np.frombuffer(dense.to_bytes(-(-dense.bit_length() // 8), "little"), np.uint8), bitorder="little"
    )
    places = np.flatnonzero(flags)
    places += places // interval * amount
    padded = np.zeros(limit + 1, np.bool_)
    padded[np.minimum(places, limit)] = True
    pattern = int.from_bytes(np.packbits(padded, bitorder="little").tobytes(), "little")
    return pattern, end + (end - 1) // interval * amount


def _tile_places(
    machine: Machine, transfer: Transfer, tile: Tile, pointer: Pointer
) -> Iterator[tuple[Spot, int, int]]:
    """Yields the spot, reach and byte pattern of each tile shape that the waves describe."""
    threads, path = machine.threads, machine.state.path
    fields = [machine.pinned(term) for term in tile[:6]]
    shapes: dict[tuple[Term, ...], int] = {}
    for wave in members(threads.waves_with(pointer.lanes)):
        thread = lowest(pointer.lanes & threads.lanes_in(1 << wave))
        shape = tuple(permute(field, thread) if can_permute(field) else field for field in fields)
        shapes[shape] = shapes.get(shape, 0) | 1 << thread
    for shape, leaders in shapes.items():
        known = all(isinstance(field, int) for field in shape)
        element, count, iterations, step, interval, amount = (
            int(min(path.range(f)[1], 2**40)) for f in shape
        )
        guard = machine.program.context.maybe if pointer.guard != 1 or not known else 1
        if count <= 0:
            continue
        for spot in spots(machine.layout, threads, Pointer(pointer.address, leaders, guard)):
            limit, least = spot.slot.size + 1, int(max(path.range(shape[4])[0], 2))
            interval = interval if known or not interval else least
            pattern, reach = _tile_pattern(
                count * element, iterations, step * element, _DWORD * interval, _DWORD * amount, limit
            )
            if known or machine.program.context.launch.is_kernel:
                check_allocation(machine, transfer, spot, reach)
            yield spot, min(reach, 2 * limit), pattern if known else (1 << min(reach, limit)) - 1


def _run_tile(machine: Machine, transfer: Transfer, tile: Tile, pointer: Pointer) -> list[IssuedAccess]:
    """Places and checks a tensor transfer."""
    for word in machine.program.uniform[transfer]:
        _uniform(
            machine,
            transfer,
            pointer._replace(address=machine.resolver.simplify(machine.value(word))),
            0,
            "the descriptor",
        )
    pointer = pointer._replace(address=_uniform(machine, transfer, pointer, 0, "the descriptor"))
    sides = alternatives(machine, pointer)
    found = touches(
        machine, transfer, [place for side in sides for place in _tile_places(machine, transfer, tile, side)]
    )
    if transfer.writes:
        _check_waves_apart(machine, transfer, found, pointer)
    return found


def _check_pointer_mask(machine: Machine, transfer: Transfer, pointer: Pointer, sides: list[Pointer]) -> None:
    """Checks the lanes whose pointer is out of range. That masks single lanes only in a per-lane load."""
    threads = machine.threads
    for off in switched_off(machine, pointer):
        wave, lane = divmod(lowest(off.lanes), threads.wave_size)
        if not transfer.writes:
            detail = "so it stores zeros: a pointer out of range does not switch a store off"
            occurrence = Occurrence(
                Hazard("lds-out-of-bounds", transfer), wave, detail, f"outside LDS in lane {lane}"
            )
            machine.alarm(occurrence, off.guard == 1)
        if not transfer.writes or divergence(pointer.address) != LANE:
            continue
        for side in sides:
            if mixed := threads.waves_with(off.lanes) & threads.waves_with(side.lanes):
                detail = "the LDS base is out of range in only some lanes of a wave, which does not mask them"
                occurrence = Occurrence(Hazard("divergent-lds-base", transfer), lowest(mixed), detail)
                machine.alarm(occurrence, off.guard == side.guard == 1)


def _run_lanes(machine: Machine, transfer: Transfer, pointer: Pointer) -> list[IssuedAccess]:
    """Places and checks a transfer in which each lane moves bytes of its own."""
    has_base = transfer.family.counter is Counter.VM
    width = transfer.pitch if has_base else transfer.width
    reach = max(transfer.width, _DWORD) if has_base else width
    sides, places = list(alternatives(machine, pointer)), []
    if has_base and len(sides) > 1 and divergence(pointer.address) == LANE:
        machine.alarm(Occurrence(Hazard("divergent-lds-base", transfer), 0), exact=False)
    if has_base or not transfer.writes:
        _check_pointer_mask(machine, transfer, pointer, sides)
    for side in sides:
        if has_base:
            base = _uniform(machine, transfer, side, width, "the LDS base")
            side = side._replace(address=add(base, mul(machine.threads.lane, width)))
        here = spots(machine.layout, machine.threads, side)
        if all(check_allocation(machine, transfer, spot, reach) for spot in here):
            check_view(machine, transfer, side, reach)
        for spot in here:
            places.append((spot, width, 0))
            if transfer.writes and not divergence(spot.unknown):
                _check_lanes_apart(machine, transfer, spot, width)
    found = touches(machine, transfer, places)
    if transfer.writes and (len(sides) > 1 or any(divergence(spot.unknown) for spot, _, _ in places)):
        _check_waves_apart(machine, transfer, found, pointer)
        if not has_base and machine.policy.keeps(is_certain=False):
            _check_within_waves(machine, transfer, [spot for spot, _, _ in places])
    return found


def _run_known_lanes(machine: Machine, transfer: Transfer, pointer: Pointer) -> list[IssuedAccess]:
    """Like `_run_lanes`, with a cache: most transfers go where an earlier one raised no alarm."""
    view = transfer.view
    layout = tuple([machine.value(term) for term in leaves(view)]) if view else ()
    key = (pointer, transfer.family, transfer.width, layout, view and view.type.element)
    if key in machine.faultless:
        return [IssuedAccess(transfer, machine.faultless[key])]
    alarms, found = machine.policy.alarms, _run_lanes(machine, transfer, pointer)
    is_plain = transfer not in machine.program.sources and not any(isinstance(each, Poly) for each in layout)
    if is_plain and machine.policy.alarms == alarms and len(found) == 1:
        machine.faultless[key] = found[0].footprint
    return found


def run_transfer(machine: Machine, transfer: Transfer) -> None:
    """Checks a transfer by itself, then issues it."""
    found: list[IssuedAccess] = []
    active, tile, arrivals = machine.group.active, transfer.tile, {}
    machine.policy.record.ran.add(transfer)
    if transfer.is_legal:
        (check_extent if tile else check_source)(machine, transfer)
        resolver = machine.resolver
        mask = machine.value(transfer.mask)
        mask = resolver.now_if_known(
            resolver.simplify(mask) if machine.policy.effort.coarse else resolver.mask(mask)
        )
        pointer = masked(machine, Pointer(machine.pinned(transfer.address), active.lanes, active.guard), mask)
        if pointer.lanes and tile:
            found = _run_tile(machine, transfer, tile, pointer)
        elif pointer.lanes:
            is_known = pointer.guard == 1 and not isinstance(pointer.address, Poly)
            found = (_run_known_lanes if is_known else _run_lanes)(machine, transfer, pointer)
        if transfer in machine.program.sources and machine.policy.hints.splits:
            source = (pointer.address, *source_of(machine, transfer))
            found = [touch._replace(source=source) for touch in found]
        if tile and tile.arrives != 0:
            arrivals = lds_barriers.tile_arrivals(machine, transfer, tile)
    perform(machine, issue, transfer, *found)
    lds_barriers.arrive(machine.state, arrivals, Counter.TENSOR)
