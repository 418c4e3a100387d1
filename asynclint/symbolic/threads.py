"""A workgroup's threads, and sets of them.

A set of waves or of threads is an int with a bit for each. Threads are numbered wave by wave, and
a last partial wave is padded with copies of the last thread, which are never active.
"""

from functools import lru_cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from asynclint.symbolic.terms import Array, Known, Lanes, raw, vector


@lru_cache(maxsize=1024)
def members(bits: int) -> tuple[int, ...]:
    """Lists the numbers of the bits that are set."""
    return tuple(n for n in range(bits.bit_length()) if bits >> n & 1)


def lowest(bits: int) -> int:
    """Returns the number of the lowest bit that is set."""
    return (bits & -bits).bit_length() - 1


class Threads:
    """The ids of a workgroup's threads, and conversions between bitsets, masks and vectors."""

    def __init__(self, size: tuple[int, int, int], wave_size: int) -> None:
        self.size = size
        self.wave_size = wave_size
        self.count = prod(size)
        self.wave_count = -(-self.count // wave_size)
        self.shape = (self.wave_count, wave_size)
        self.all_waves = (1 << self.wave_count) - 1
        self.all_lanes = (1 << self.count) - 1
        self.slots: Array = np.arange(prod(self.shape)).reshape(self.shape)
        flat = np.minimum(self.slots, self.count - 1)
        self.flat = vector(flat)
        self.ids = (
            vector(flat % size[0]),
            vector(flat // size[0] % size[1]),
            vector(flat // (size[0] * size[1])),
        )
        self.lane = vector(flat % wave_size)
        self.wave = vector(flat // wave_size)
        self.wave_start = vector(flat - flat % wave_size)
        self._masks: dict[int, NDArray[np.bool_]] = {}
        self._sets: dict[Lanes, int] = {}
        self._waves: dict[int, int] = {}
        self._lanes: dict[int, int] = {}

    def array(self, value: Known) -> Array:
        return value.array if isinstance(value, Lanes) else np.full(self.shape, raw(value))

    def mask(self, lanes: int) -> NDArray[np.bool_]:
        if lanes not in self._masks:
            packed = np.frombuffer(lanes.to_bytes(self.slots.size // 8, "little"), np.uint8)
            self._masks[lanes] = np.unpackbits(packed, bitorder="little").reshape(self.shape).astype(bool)
        return self._masks[lanes]

    def lanes_of(self, mask: NDArray[np.bool_]) -> int:
        return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little") & self.all_lanes

    def where(self, condition: Known) -> int:
        """The threads in which a condition holds."""
        if isinstance(condition, int):
            return self.all_lanes if condition else 0
        if condition not in self._sets:
            self._sets[condition] = self.lanes_of(condition.array != 0)
        return self._sets[condition]

    def indicator(self, lanes: int) -> Known:
        return vector(self.mask(lanes))

    def waves_with(self, lanes: int) -> int:
        if lanes not in self._waves:
            self._waves[lanes] = sum(1 << int(wave) for wave in np.flatnonzero(self.mask(lanes).any(axis=1)))
        return self._waves[lanes]

    def lanes_in(self, waves: int) -> int:
        if waves not in self._lanes:
            whole = (1 << self.wave_size) - 1
            self._lanes[waves] = sum(whole << n * self.wave_size for n in members(waves)) & self.all_lanes
        return self._lanes[waves]

    def stand_ins(self, lanes: int) -> Known:
        """For each thread, itself if active, else an active one: of its own wave where there is one."""
        mask = self.mask(lanes)
        first = self.slots[:, 0] + mask.argmax(axis=1)
        first = np.where(mask.any(axis=1), first, lowest(lanes))
        return vector(np.where(mask, self.slots, first[:, None]))
