"""Shows that the lanes of a wave write apart, where their addresses hold unknowns."""

from math import gcd

import numpy as np
from numpy.typing import NDArray

from asynclint.analysis.machine import Machine
from asynclint.analysis.placement import Spot
from asynclint.analysis.races import source_of
from asynclint.ir.effects import Transfer
from asynclint.symbolic.intervals import lane_bounds
from asynclint.symbolic.substitution import can_permute, permute
from asynclint.symbolic.terms import (
    LANE,
    WAVE,
    Atom,
    Known,
    Poly,
    Term,
    add,
    content,
    divergence,
    mul,
    split_constant,
    sub,
    vector,
)

Flags = NDArray[np.bool_]  # one for each thread


class _Pairs:
    """Compares each thread with the one that is `distance` lanes further round its wave."""

    def __init__(self, machine: Machine, distance: int) -> None:
        self.machine, self.threads, self.distance = machine, machine.threads, distance
        self.partners: Known = vector(np.roll(self.threads.slots, -distance, axis=1))
        self.none: Flags = np.zeros(self.threads.shape, np.bool_)

    def gap(self, ours: Term, theirs: Term) -> Term | None:
        """A thread's value less its partner's. None if lanes have unknowns of their own."""
        return sub(ours, permute(theirs, self.partners)) if can_permute(theirs, WAVE) else None

    def active(self, ours: Spot, theirs: Spot) -> Flags:
        """Where a thread and its partner may both take part."""
        threads = self.threads
        both = threads.mask(ours.lanes) & np.roll(threads.mask(theirs.lanes), -self.distance, axis=1)
        if isinstance(theirs.guard, Poly) and can_permute(theirs.guard, WAVE):
            both &= threads.mask(self.machine.where(mul(ours.guard, permute(theirs.guard, self.partners)))[1])
        return both

    def equal(self, ours: Term, theirs: Term) -> Flags:
        if (gap := self.gap(ours, theirs)) is None:
            return self.none
        low, high = lane_bounds(gap, self.machine.state.path)
        found: Flags = self.none | ((low == 0) & (high == 0))
        return found

    def aligned(self, ours: Term, theirs: Term, width: int) -> Flags:
        """Where the two differ by a multiple of `width`, so that they cannot overlap in part."""
        strides = (content(k) for term in (ours, theirs) if isinstance(term, Poly) for _, k in term.parts)
        first, second = (self.threads.array(split_constant(term)[1]) for term in (ours, theirs))
        found: Flags = (first - np.roll(second, -self.distance, axis=1)) % width == 0
        return found if gcd(*strides) % width == 0 else self.equal(ours, theirs)

    def apart(self, ours: Term, theirs: Term, width: int) -> Flags:
        """Where the two differ by `width` or more, whatever the unknowns are."""
        if (gap := self.gap(ours, theirs)) is None:
            return self._apart_by_bounds(ours, theirs, width)
        low, high = lane_bounds(gap, self.machine.state.path)
        found: Flags = self.none | (low >= width) | (high <= -width)
        if isinstance(gap, Poly):
            found |= self._apart_by_stride(gap, width)
        if isinstance(ours, Poly) and ours == theirs:
            found |= self._apart_by_one_part(ours, width)
        return found

    def _apart_by_bounds(self, ours: Term, theirs: Term, width: int) -> Flags:
        path, shape = self.machine.state.path, self.threads.shape
        low, high = lane_bounds(ours, path)
        least, most = (
            np.roll(np.broadcast_to(b, shape), -self.distance, 1) for b in lane_bounds(theirs, path)
        )
        found: Flags = (low >= most + width) | (least >= high + width)
        return found

    def _apart_by_stride(self, gap: Poly, width: int) -> Flags:
        """The unknown part moves in steps, and the known part keeps the two between them."""
        stride = gcd(*(content(factor) for _, factor in gap.parts)) or 1
        rest = self.threads.array(gap.constant) % stride
        found: Flags = (rest >= width) & (rest <= stride - width)
        return found

    def _apart_by_one_part(self, term: Poly, width: int) -> Flags:
        """All else being equal, the one unknown that varies by lane differs."""
        varying = [
            (m, k) for m, k in term.parts if divergence(k) == LANE or any(a.divergence == LANE for a in m)
        ]
        match varying:
            case [((atom,), int(factor))] if abs(factor) >= width:
                return self.equal(term.constant, term.constant) & self._differs(atom)
        return self.none

    def _differs(self, atom: Atom) -> Flags:
        """A rotation or an exclusive or by what the lanes share keeps their values distinct."""
        varying = [arg for arg in atom.args if divergence(arg) == LANE]
        if len(varying) == 1 and atom.kind == "xor":
            return self.apart(varying[0], varying[0], 1)
        if atom.kind in ("mod", "urem", "srem") and isinstance(modulus := atom.args[1], int) and modulus > 0:
            unknown, known = split_constant(atom.args[0])
            if divergence(unknown) < LANE and isinstance(gap := self.gap(known, known), Known):
                found: Flags = self.threads.array(gap) % modulus != 0
                return found
        return self.none


def _same_data(pairs: _Pairs, transfer: Transfer, ours: Term, theirs: Term) -> Flags:
    """Where two lanes that meet also read the same source."""
    found = ~pairs.none
    source = source_of(pairs.machine, transfer)
    for term in [each for each in source if divergence(each) == LANE] or source:
        # Either both bytes come from one place, or the source moves along with the destination.
        same = pairs.equal(term, term) & pairs.aligned(ours, theirs, transfer.width)
        found &= same | pairs.equal(sub(term, ours), sub(term, theirs))
    return found


def colliding_wave(machine: Machine, transfer: Transfer, first: Spot, second: Spot) -> int | None:
    """A wave in which two lanes, one of each spot, may write different data to one byte."""
    ours, theirs = (add(spot.start, spot.unknown) for spot in (first, second))
    size = machine.threads.wave_size
    for distance in range(1, size // 2 + 1 if first is second else size):
        pairs = _Pairs(machine, distance)
        if (doubtful := pairs.active(first, second)).any():
            doubtful &= ~pairs.apart(ours, theirs, transfer.width)
        if doubtful.any() and (doubtful := doubtful & ~_same_data(pairs, transfer, ours, theirs)).any():
            return int(doubtful.any(axis=1).argmax())
    return None
