"""Checks that a transfer stays inside its allocation, its view and its source."""

from math import inf

import numpy as np

from asynclint.analysis.machine import Machine
from asynclint.analysis.placement import Pointer, Spot
from asynclint.analysis.trace import Hazard, Occurrence
from asynclint.ir.effects import Transfer
from asynclint.symbolic.footprints import first_range, repeated
from asynclint.symbolic.intervals import lane_bounds
from asynclint.symbolic.path_condition import PathCondition, constraint
from asynclint.symbolic.substitution import can_permute, permute, substitute
from asynclint.symbolic.terms import Known, Poly, Term, add, bounds, memoized, sub, symbols
from asynclint.symbolic.threads import Threads, lowest

_RULE = "lds-out-of-bounds"


def _outside(
    threads: Threads, path: PathCondition, start: Term, lanes: int, last: int
) -> tuple[int, bool] | None:
    """Finds a thread whose start may lie outside 0 to `last`, and tells whether it is too high."""
    if bounds(start)[0] >= 0 and bounds(start)[1] <= last:
        return None
    low, high = (np.broadcast_to(each, threads.shape) for each in lane_bounds(start, path))
    for strays, too_high in ((high > last, True), (low < 0, False)):
        if found := threads.lanes_of(strays) & lanes:
            return lowest(found), too_high
    return None


def _check_range(
    machine: Machine, transfer: Transfer, pointer: Pointer, reach: int, size: int, name: str, what: str
) -> bool:
    """Checks that each lane's `reach` bytes lie within `size`. Returns whether they do."""
    start = pointer.address
    if not machine.program.context.launch.is_kernel and any(
        symbol.role in ("argument", "pointer") for symbol in symbols(start)
    ):
        return True  # a caller passes indices that are in bounds
    if (stray := _outside(machine.threads, machine.state.path, start, pointer.lanes, size - reach)) is None:
        return True
    thread, too_high = stray
    first = permute(start, thread) if can_permute(start) else start
    shown = f"{name}[{first}..{first + reach})" if isinstance(first, int) else ""
    detail = f"{'past the end' if too_high else 'before the start'} of {what}, which has {size} bytes"
    hint = constraint(first, size - reach + 1, inf) if too_high else constraint(first, -inf, -1)
    occurrence = Occurrence(Hazard(_RULE, transfer), thread // machine.threads.wave_size, detail, shown)
    machine.alarm(occurrence, pointer.guard == 1 and isinstance(first, int), hint)
    return False


def check_allocation(machine: Machine, transfer: Transfer, spot: Spot, reach: int) -> bool:
    """Checks a transfer against its allocation. Returns whether it stays inside."""
    slot = spot.slot
    offsets = Pointer(add(spot.start, spot.unknown), spot.lanes, spot.guard)
    return _check_range(machine, transfer, offsets, reach, slot.size, slot.name, slot.name)


@memoized
def _in_padding(
    start: Known, lanes: int, width: int, shape: tuple[tuple[int, int], ...], element: int, threads: Threads
) -> tuple[int, int, int] | None:
    """A thread that touches bytes between a view's elements, and the first range of them."""
    inside = (1 << element) - 1
    for size, stride in shape:
        inside = repeated(inside, stride * element, size)
    if inside.bit_count() < inside.bit_length():  # the view has gaps
        for thread, offset in enumerate(threads.array(start).ravel().tolist()):
            if lanes >> thread & 1 and (gap := ~(inside >> offset) & (1 << width) - 1):
                low, high = first_range(gap)
                return thread, offset + low, offset + high
    return None


def check_view(machine: Machine, transfer: Transfer, pointer: Pointer, reach: int) -> None:
    """Checks a transfer against the extent and the padding of its view, where the shape is known."""
    view = transfer.view
    if view is None:
        return
    sizes, strides = ([machine.value(term) for term in terms] for terms in (view.sizes, view.strides))
    shape = tuple(
        (n, k)
        for n, k in zip(sizes, strides, strict=True)
        if isinstance(n, int) and isinstance(k, int) and k >= 0
    )
    element = view.type.element.size
    extent = (sum((size - 1) * stride for size, stride in shape) + 1) * element
    if len(shape) < len(sizes) or not 0 < extent <= machine.program.context.chip.lds_bytes:
        return
    offsets = pointer._replace(address=sub(pointer.address, machine.pinned(view.address([]))))
    is_inside = _check_range(machine, transfer, offsets, reach, extent, "the view", "its view")
    if is_inside and not isinstance(offsets.address, Poly):
        found = _in_padding(offsets.address, pointer.lanes, reach, shape, element, machine.threads)
        if found:
            thread, low, high = found
            detail = "in the padding between the rows of its view"
            occurrence = Occurrence(
                Hazard(_RULE, transfer),
                thread // machine.threads.wave_size,
                detail,
                f"the view[{low}..{high})",
            )
            machine.alarm(occurrence, pointer.guard == 1)


def check_source(machine: Machine, transfer: Transfer) -> None:
    """Checks the global indices of a transfer against the shape of its source.

    Only an index that no input has a say in is provably outside. A masked lane still reads.
    """
    active = machine.group.active
    for dimension, term, size in machine.program.indices.get(transfer, ()):
        if active.guard != 1 or (machine.state.history.open_trips and isinstance(term, Poly)):
            continue
        index = substitute(machine.value(term), machine.state.path.exact)
        if all(symbol.role == "cycle_count" for symbol in symbols(index)) and (
            stray := _outside(machine.threads, machine.state.path, index, active.lanes, size - 1)
        ):
            value = permute(index, stray[0])
            detail = (
                f"index {value} is outside dimension {dimension} of the source, which has {size} elements"
            )
            occurrence = Occurrence(
                Hazard("source-out-of-bounds", transfer), stray[0] // machine.threads.wave_size, detail
            )
            machine.alarm(occurrence, isinstance(value, int))
