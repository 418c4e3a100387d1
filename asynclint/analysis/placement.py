"""From an address term and a lane mask to the bytes that may be touched."""

from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

import numpy as np

from asynclint.analysis.layout import Layout, Slot
from asynclint.analysis.machine import Machine
from asynclint.analysis.state.scoreboard import IssuedAccess
from asynclint.ir.effects import Access, Transfer
from asynclint.symbolic.arithmetic import negate
from asynclint.symbolic.footprints import Run, footprint
from asynclint.symbolic.intervals import lane_bounds
from asynclint.symbolic.path_condition import PathCondition
from asynclint.symbolic.substitution import assign
from asynclint.symbolic.terms import (
    Known,
    Poly,
    Term,
    add,
    atoms_of,
    bounds,
    content,
    divergence,
    mul,
    split_constant,
    vector,
)
from asynclint.symbolic.threads import Threads

_MAX_SPLITS = 3
_CHOICES = ("select", "min", "max")
_MARGIN = 1 << 16  # room for offsets below zero, in a footprint that leaves its shift out


class Pointer(NamedTuple):
    """An address for some threads."""

    address: Term
    lanes: int
    guard: Term


class Spot(NamedTuple):
    """Where some threads point, in one allocation."""

    slot: Slot
    start: Known
    unknown: Term  # is added to `start`
    lanes: int
    guard: Term


def masked(machine: Machine, pointer: Pointer, mask: Term) -> Pointer:
    """Narrows a pointer to the threads in which a mask may hold."""
    if mask == 1 and pointer.guard == 1:
        return pointer
    guard = mul(pointer.guard, mask) if isinstance(mask, Poly) else pointer.guard
    lanes = pointer.lanes if isinstance(mask, Poly) else pointer.lanes & machine.threads.where(mask)
    sure, may = machine.where(guard)
    return Pointer(pointer.address, lanes & may, guard if lanes & may & ~sure else 1)


def _choices(machine: Machine, pointer: Pointer, splits: int = _MAX_SPLITS) -> Iterator[Pointer]:
    """Splits an address at its selects, and gives each side the mask under which it is chosen."""
    address = pointer.address
    if not pointer.lanes:
        return
    inner = reversed(atoms_of(address)) if splits and isinstance(address, Poly) else ()
    if (choice := next((each for each in inner if each.kind in _CHOICES), None)) is None:
        yield pointer
        return
    condition, first, second = choice.args
    for mask, value in ((condition, first), (negate(condition), second)):
        side = masked(machine, pointer._replace(address=assign(address, choice.term, value)), mask)
        yield from _choices(machine, side, splits - 1)


def _pointing_into_lds(layout: Layout, pointer: Pointer) -> int:
    if isinstance(pointer.address, Poly):
        return pointer.lanes
    return sum(chosen for _, _, chosen in layout.locate(pointer.address, pointer.lanes))


def alternatives(machine: Machine, pointer: Pointer) -> Iterator[Pointer]:
    """Takes apart an address that chooses between others. Lanes that it switches off are left out."""
    for side in _choices(machine, pointer):
        if lanes := _pointing_into_lds(machine.layout, side):
            yield side._replace(lanes=lanes)


def switched_off(machine: Machine, pointer: Pointer) -> Iterator[Pointer]:
    """The lanes that `alternatives` leaves out, with a pointer such as -1."""
    for side in _choices(machine, pointer):
        if lanes := side.lanes & ~_pointing_into_lds(machine.layout, side):
            yield side._replace(lanes=lanes)


def spots(layout: Layout, threads: Threads, pointer: Pointer) -> list[Spot]:
    """Splits a pointer by the allocations that its lanes may point into."""
    (unknown, constant) = split_constant(pointer.address)
    located = pointer.lanes
    if unknown != 0 and not layout.addresses:
        # The known part alone may be negative, which does not switch a lane off.
        return [Spot(layout.slots[0], constant, unknown, located, pointer.guard)]
    if unknown != 0:
        # An allocation's address is in the known part. Without one, the pointer may be into any.
        array = threads.array(constant)[threads.mask(located)]
        if min(layout.region(int(array.min())), layout.region(int(array.max()))) <= 0:
            return [
                Spot(slot, 0, add(pointer.address, -slot.base), located, pointer.guard)
                for slot in layout.slots
            ]
    return [
        Spot(slot, start, unknown, lanes, pointer.guard)
        for slot, start, lanes in layout.locate(constant, located)
    ]


def _blurred(threads: Threads, path: PathCondition, spot: Spot, run: Run) -> Run:
    """Widens a run to cover every value of the unknown part that stays in the allocation."""
    assert isinstance(spot.unknown, Poly)
    active = threads.mask(spot.lanes)
    stride = gcd(*(content(factor) for _, factor in spot.unknown.parts))
    starts = threads.array(add(spot.start, spot.unknown.constant))  # type: ignore[arg-type]
    low, high = lane_bounds(split_constant(spot.unknown)[0], path)
    first = np.ceil(np.clip(low, -run.width - starts, run.size - starts) / stride)
    last = np.floor(np.clip(high, -run.width - starts, run.size - starts) / stride)
    repeats = int(np.broadcast_to(last - first, threads.shape)[active].max()) + 1
    return run._replace(start=vector(starts + first * stride), stride=stride, repeats=max(repeats, 1))


def touches(
    machine: Machine, effect: Transfer | Access, places: list[tuple[Spot, int, int]]
) -> list[IssuedAccess]:
    """Builds the issued accesses of an effect, one for each guard and unknown offset.

    `places` has each spot with its width and its pattern of bytes.
    """
    grouped: dict[tuple[Term, Term, int], tuple[list[Run], list[Run]]] = {}
    for spot, width, pattern in places:
        run = Run(spot.slot.origin, spot.slot.size, spot.start, spot.lanes, width, pattern)
        runs, unshifted = grouped.setdefault(
            (spot.guard, spot.unknown, 0 if spot.unknown == 0 else run.origin), ([], [])
        )
        runs.append(run if spot.unknown == 0 else _blurred(machine.threads, machine.state.path, spot, run))
        if spot.unknown != 0 and not divergence(spot.unknown):
            start = add(spot.start, _MARGIN)
            if isinstance(start, Known) and 0 <= bounds(start)[0] <= bounds(start)[1] < 15 * _MARGIN:
                unshifted.append(run._replace(size=32 * _MARGIN, start=start))
    found = []
    for (guard, unknown, _), (runs, unshifted) in grouped.items():
        relative = footprint(tuple(unshifted), machine.threads) if len(unshifted) == len(runs) else None
        exact = guard == 1 and unknown == 0
        if machine.policy.keeps(exact):
            bytes_ = footprint(tuple(runs), machine.threads)
            found.append(
                IssuedAccess(effect, bytes_, guard, unknown if relative else 0, relative, None, exact)
            )
    return found
