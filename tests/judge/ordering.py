"""Which accesses of a finished run are ordered, and which race."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from . import kernel as k
from .values import lane_of


class Race(NamedTuple):
    first: object  # statements
    second: object
    first_wave: int
    second_wave: int

    @property
    def is_mild(self):
        """Non-async DMA twice in one wave, which probably lands in order: a warning, not an error."""
        kinds = {getattr(statement, "kind", None) for statement in (self.first, self.second)}
        return kinds == {"sync"} and self.first_wave == self.second_wave


@dataclass(eq=False, slots=True)
class Access:
    statement: object
    wave: int
    allocation: str
    words: int
    writes: bool
    issued: int  # on the wave's own clock
    waits_before_issue: int  # barriers that the wave had left
    completed: float = inf
    signals_before_completion: float = inf  # barriers that the wave had arrived at
    after_flag: bool = False  # its wave had acquired the LDS flag
    before_flag: bool = False  # it was complete when its wave set the flag
    iteration: tuple = ()
    payload: tuple = ()  # lanes, LDS addresses, source rows and source columns

    @property
    def is_transfer(self):
        return type(self.statement) is k.Transfer

    def precedes(self, other):
        if self.wave != other.wave:
            by_flag = self.before_flag and other.after_flag
            return by_flag or self.signals_before_completion < other.waits_before_issue
        if self.is_transfer or other.is_transfer:
            return self.completed < other.issued
        return self.issued < other.issued  # a wave's ordinary accesses run in order

    def sources(self):
        lanes, addresses, rows, columns = self.payload
        return {
            lane_of(addresses, lane) + word: (lane_of(rows, lane), lane_of(columns, lane) + word)
            for lane in lanes
            for word in range(self.statement.width)
        }


def conflict(a, b):
    """Whether the order of two overlapping accesses matters."""
    if not (a.writes and b.writes):
        return a.writes or b.writes
    if not (a.is_transfer or b.is_transfer):
        return False
    if a.statement is b.statement and a.iteration == b.iteration:
        ours, theirs = a.sources(), b.sources()
        return any(theirs.get(word, source) != source for word, source in ours.items())
    return True


def any_conflict(a, b):
    """Also where asynclint reports no race: between stores, between atomics and in global memory."""
    if a.is_transfer and b.is_transfer and a.payload and b.payload:
        return conflict(a, b)
    return a.writes or b.writes


def find_races(accesses, matters=conflict):
    """Each race once per pair of statements and pair of waves."""
    races, unpublished, phase = {}, {}, 0
    for access in sorted(accesses, key=lambda access: access.waits_before_issue):
        if access.waits_before_issue > phase:
            phase = access.waits_before_issue
            unpublished = {
                key: alike
                for key, alike in unpublished.items()
                if alike[-1].signals_before_completion >= phase
            }
        for (_, _, allocation, words), alike in unpublished.items():
            if words & access.words and allocation == access.allocation:
                for other in alike:
                    if not (other.precedes(access) or access.precedes(other)) and matters(other, access):
                        races[Race(other.statement, access.statement, other.wave, access.wave)] = None
        # Of the repeats of an access, the one that ends last races with all that the others do, unless it
        # is excused as a duplicate transfer. Only one iteration can be, so two repeats stand for all.
        alike = unpublished.setdefault((access.statement, access.wave, access.allocation, access.words), [])
        alike.append(access)
        alike.sort(key=lambda access: access.completed)
        del alike[:-2]
    return list(races)
