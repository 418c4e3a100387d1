"""Gives each LDS allocation an address, so that pointers are plain numbers."""

from typing import NamedTuple

import numpy as np

from asynclint.ir.values import Allocation
from asynclint.semantics.context import Context
from asynclint.source.errors import GaveUp
from asynclint.symbolic.footprints import first_range
from asynclint.symbolic.terms import Known, Symbol, Term, bounds, sub

# Allocations lie far apart, so that an address past the end still shows which one it is from.
_REGION_BITS = 22
_ALIGNMENT = 128
_MASKED_FROM = 0x7F00_0000  # compilers switch a lane off with a pointer such as 0x7fffffff, or -1
MAX_ALLOCATIONS = 500
LDS_BARRIER_ADDRESSES = 1 << 19  # a descriptor has room for only so much of an LDS barrier's address


class Slot(NamedTuple):
    """An allocation's place among addresses, and among the bytes of footprints."""

    name: str
    base: int  # its address
    origin: int  # the number of its first byte in footprints
    size: int
    allocation: Allocation | None  # None for addresses that are bare numbers


class Layout:
    """Maps between addresses and allocations."""

    def __init__(self, context: Context) -> None:
        self.threads = context.threads
        capacity = context.chip.lds_bytes
        allocations = sorted(context.allocations.values(), key=lambda each: each.size is None)
        if len(allocations) > MAX_ALLOCATIONS:
            raise GaveUp(f"it has more than {MAX_ALLOCATIONS} LDS allocations", "put them in one pool")
        self.slots: list[Slot] = []
        origin = 0
        for number, each in enumerate(allocations, 1):
            size = capacity if each.size is None else min(each.size, 1 << _REGION_BITS - 2)
            self.slots.append(
                Slot(each.name, (number << _REGION_BITS) + origin % LDS_BARRIER_ADDRESSES, origin, size, each)
            )
            origin += size + -size % _ALIGNMENT
        self.addresses: dict[Symbol, Term] = {
            each.symbol: slot.base for each, slot in zip(allocations, self.slots, strict=True)
        }
        self._bare = self.slots[0]._replace(base=0) if len(self.slots) == 1 else None
        if not self.slots:
            self._bare = Slot("LDS", 0, 0, capacity, None)
            self.slots.append(self._bare)
        self._located: dict[tuple[Known, int], list[tuple[Slot, Known, int]]] = {}

    def region(self, address: float) -> int:
        """Returns the number of an address's allocation: 0 for a bare number, -1 if it masks its lane."""
        if not 0 <= address < _MASKED_FROM:
            return -1
        return min(int(address) + (1 << _REGION_BITS - 1) >> _REGION_BITS, len(self.addresses))

    def locate(self, address: Known, lanes: int) -> list[tuple[Slot, Known, int]]:
        """Each allocation that some lanes point into, with the offsets and those lanes."""
        if (address, lanes) not in self._located:
            low, high = map(self.region, bounds(address))
            parts = {low: lanes}
            if low != high or low < 0:
                array, active = self.threads.array(address), self.threads.mask(lanes)
                regions = np.minimum(array + (1 << _REGION_BITS - 1) >> _REGION_BITS, len(self.addresses))
                regions[(array < 0) | (array >= _MASKED_FROM)] = -1
                parts = {
                    int(n): self.threads.lanes_of(active & (regions == n))
                    for n in set(regions[active].tolist())
                }
            found = []
            for region, chosen in sorted(parts.items()):
                if region >= 0 and chosen:
                    slot = self.slots[region - 1] if region else self._bare
                    if slot is None:
                        raise GaveUp(
                            "a bare LDS address may lie in any allocation", "derive it from one of them"
                        )
                    offsets = sub(address, slot.base)
                    assert isinstance(offsets, Known)
                    found.append((slot, offsets, chosen))
            self._located[address, lanes] = found
        return self._located[address, lanes]

    def slot_of(self, number: int) -> Slot:
        """The allocation of a byte of a footprint."""
        return next(slot for slot in reversed(self.slots) if slot.origin <= number)

    def spell(self, bits: int) -> str:
        """The first range of some bytes, such as `%ring[768..1024)`."""
        return self.spell_range(*first_range(bits))

    def spell_range(self, start: int, end: int) -> str:
        slot = self.slot_of(start)
        return f"{slot.name}[{start - slot.origin}..{min(end - slot.origin, slot.size)})"
