"""How hard one attempt at a proof tries, and what it has learned about the kernel's loops."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import lcm
from typing import NamedTuple, NoReturn

from asynclint.cfg.structure import Loop
from asynclint.ir.effects import Transfer
from asynclint.symbolic.terms import Symbol

MAX_PERIOD = 120
_PERIODS_LEARNED_SINGLY = 6
_MAX_SHARED_PERIOD = 12
MAX_HAZARDS = 20_000  # pairs of ops; without a wait, each access of an unrolled kernel meets all earlier ones

ENTRIES_PER_STEP = 16  # going through so many pending accesses costs as much as a step


class Effort(NamedTuple):
    """The step budget of an attempt, and the precision that it buys. Every setting is sound."""

    steps: int = 150_000  # beyond those for a few passes over the whole kernel
    unroll: int = 20  # the cycles of a loop after which values that never repeat are given up
    frugal: bool = True  # spares cases, periods and cycles where only a mask or a short loop needs them
    # A uniform branch becomes a mask, and many paths in one state keep only the constraints that they share.
    coarse: bool = False
    loads: int = 1  # the loaded conditions that are remembered, where any are


BRIEF = Effort(steps=15_000)  # the first attempt, which settles most kernels
COARSE = Effort(steps=30_000, coarse=True)  # if that ran out of steps
USUAL = Effort()  # if the coarse one ran out too, or left hazards
# If hazards remain that no replay shows.
PATIENT = Effort(steps=100_000, unroll=600, frugal=False, loads=4)
REPLAY = Effort(steps=30_000)


class Restart(Exception):
    """The hints have changed, so the attempt begins again."""


@dataclass
class Hints:
    """What the restarts of an attempt have learned."""

    periods: dict[Loop, int] = field(default_factory=dict)  # the iterations in one cycle of a loop
    rotations: dict[Loop, int] = field(default_factory=dict)  # how often carried values have made that longer
    modulus: int = 1  # a value that is given up keeps its remainder by this
    splits: bool = False  # waves take separate paths between barriers
    variable_trip: set[Loop] = field(default_factory=set)  # loops around one whose trip count varies
    irregular: set[Symbol] = field(default_factory=set)  # counters whose step varies
    aperiodic: set[Symbol] = field(default_factory=set)  # carried values that never repeat
    unbundled: bool = False  # a bundle has met another access, so each of its own must be run
    needs_uses: bool = False  # it matters whether the use of a read's value has completed it
    ignores_flags: bool = (
        False  # a flag in LDS is used in a way that is not followed, so none orders anything
    )
    tracked: set[Transfer] = field(default_factory=set)  # transfers whose global side matters

    def period(self, loop: Loop) -> int:
        """Returns the iterations in a cycle of a loop. Groups that wait for each other get one length."""
        if self.splits and loop.barrier_depth:
            return lcm(
                *(period for each, period in self.periods.items() if each.barrier_depth == loop.barrier_depth)
            )
        return self.periods.get(loop, 1)

    def share_periods(self, loops: Iterable[Loop]) -> None:
        """Gives all innermost loops a common period once a few are known, since each costs a restart."""
        common = lcm(*self.periods.values())
        if len(self.periods) >= _PERIODS_LEARNED_SINGLY and common <= _MAX_SHARED_PERIOD:
            every = set(loops)
            self.periods.update(dict.fromkeys(every - {loop.parent for loop in every}, common))

    def give_up_flags(self) -> NoReturn:
        self.ignores_flags = True
        raise Restart

    def give_up(self, counters: Iterable[Symbol], loops: Iterable[Loop]) -> NoReturn:
        """Marks counters as irregular, drops the periods that were read from them, and restarts."""
        self.irregular.update(counters)
        for loop in loops:
            self.periods.pop(loop, None)
        raise Restart
