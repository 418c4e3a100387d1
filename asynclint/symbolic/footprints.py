"""The LDS bytes that an access touches, as a bitset for each wave. All allocations share one numbering.

Footprints are ordered by inclusion, and bounded by their allocations. They err towards more bytes.
"""

from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple, cast

import numpy as np

from asynclint.symbolic.terms import Known, bounds, memoized, sub, vector
from asynclint.symbolic.threads import Threads, members


class Run(NamedTuple):
    """The bytes from each lane's start, in one allocation. What falls outside it is dropped."""

    origin: int  # the number of the allocation's first byte
    size: int  # of the allocation
    start: Known
    lanes: int
    width: int
    pattern: int = 0  # which of the `width` bytes, if not all
    stride: int = 1
    repeats: int = 1  # where the start is not known, all the places that it may be

    @property
    def span(self) -> tuple[int, int]:
        low, high = bounds(self.start)
        end = high + self.width + self.stride * (self.repeats - 1)
        return self.origin + int(max(low, 0)), self.origin + int(min(end, self.size))


def repeated(bits: int, stride: int, count: int) -> int:
    """The union of `count` copies, each `stride` further on."""
    done = 1
    while done < count:
        more = min(done, count - done)
        bits |= bits << more * stride
        done += more
    return bits


def _bits(run: Run, threads: Threads, first: int) -> list[int]:
    """The bitset of a run for each wave, from the byte `first` on. Most runs are another one, moved."""
    low, high = map(int, bounds(run.start))
    if low < 0 or high + run.width + run.stride * (run.repeats - 1) > run.size:
        return [bits >> first for bits in _computed_bits(run, threads)]
    at_zero = run._replace(origin=0, start=cast(Known, sub(run.start, low)))
    return [bits << run.origin + low - first for bits in _computed_bits(at_zero, threads)]


@memoized
def _computed_bits(run: Run, threads: Threads) -> list[int]:
    starts = threads.array(run.start)
    reach = run.width + run.stride * (run.repeats - 1)
    active = threads.mask(run.lanes) & (starts < run.size) & (starts > -reach)
    found = [0] * threads.wave_count
    if not active.any():
        return found
    waves, offsets = np.nonzero(active)[0], starts[active]
    least = int(offsets.min())
    flags = np.zeros((threads.wave_count, int(offsets.max()) - least + 1), np.bool_)
    flags[waves, offsets - least] = True
    for wave, row in enumerate(np.packbits(flags, axis=1, bitorder="little")):
        if bits := int.from_bytes(row.tobytes(), "little"):
            # A tile has one start in a wave, so this product is a shift.
            bits = bits * run.pattern if run.pattern else repeated(bits, 1, run.width)
            bits = repeated(bits, run.stride, run.repeats)
            bits = bits << least if least >= 0 else bits >> -least
            found[wave] = (bits & (1 << run.size) - 1 if bits.bit_length() > run.size else bits) << run.origin
    return found


class Footprint:
    """The bytes of some runs. The bitsets are made on demand, since `low` and `high` part most pairs."""

    def __init__(self, runs: tuple[Run, ...], threads: Threads) -> None:
        self.runs = runs
        self.threads = threads
        spans = [run.span for run in runs]
        self.low, self.high = min([low for low, _ in spans]), max([high for _, high in spans])
        self.waves = 0
        for run in runs:
            self.waves |= threads.waves_with(run.lanes)

    @cached_property
    def _from_low(self) -> list[int]:
        """What is kept starts at `low`, so that its size does not grow with the address."""
        found = _bits(self.runs[0], self.threads, self.low)
        for run in self.runs[1:]:
            found = [a | b for a, b in zip(found, _bits(run, self.threads, self.low), strict=True)]
        return found

    @cached_property
    def _union_from_low(self) -> int:
        return reduce(or_, self._from_low)

    def of_wave(self, wave: int) -> int:
        return self._from_low[wave] << self.low

    def meets(self, bits: int) -> bool:
        return bool(bits >> self.low & self._union_from_low)

    @property
    def union(self) -> int:
        return self._union_from_low << self.low


@memoized
def footprint(runs: tuple[Run, ...], threads: Threads) -> Footprint:
    return Footprint(runs, threads)


@memoized
def meetings(first: Footprint, second: Footprint) -> tuple[tuple[int, int], ...]:
    """Each wave of `first` that shares bytes with some waves of `second`, and those waves."""
    if not first.meets(second.union):
        return ()
    others = [(1 << wave, second.of_wave(wave)) for wave in members(second.waves)]
    own = ((wave, first.of_wave(wave)) for wave in members(first.waves))
    rows = ((wave, sum(bit for bit, theirs in others if theirs & bits)) for wave, bits in own)
    return tuple(row for row in rows if row[1])


@memoized
def partners(first: Footprint, second: Footprint) -> Known | None:
    """For each thread of `first`, the one of `second` that it shares bytes with. None if several do."""
    threads = first.threads
    shared = np.zeros((threads.slots.size,) * 2, np.bool_)
    for a, b in ((a, b) for a in first.runs for b in second.runs if a.origin == b.origin):
        if a.pattern or b.pattern or a.repeats > 1 or b.repeats > 1:
            return None
        gaps = threads.array(a.start).reshape(-1, 1) - threads.array(b.start).reshape(1, -1)
        active = threads.mask(a.lanes).reshape(-1, 1) & threads.mask(b.lanes).reshape(1, -1)
        shared |= (gaps < b.width) & (-gaps < a.width) & active
    counts = shared.sum(axis=1)
    return (
        None
        if counts.max() > 1
        else vector(np.where(counts, shared.argmax(axis=1), -1).reshape(threads.shape))
    )


def first_range(bits: int) -> tuple[int, int]:
    """The lowest run of bytes in a set that is not empty."""
    start = (bits & -bits).bit_length() - 1
    rest = ~(bits >> start)
    return start, start + (rest & -rest).bit_length() - 1


@memoized
def first_shared(first: Footprint, owner: int, second: Footprint, wave: int) -> tuple[int, int]:
    """The lowest run of bytes that one wave of each has."""
    return first_range(first.of_wave(owner) & second.of_wave(wave))
