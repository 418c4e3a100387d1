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
    frugal: bool = True  # what only decides a mask is neither split into cases nor followed round loops
    predicates: bool = False  # a uniform unknown condition becomes a mask, not two paths
    patient: bool = False  # short loops run exactly, and the latest loaded conditions are remembered
    loads: int = 1  # the loaded conditions that are remembered, where any are
    lanes: bool = False  # each lane's condition is decided
    forgets: bool = False  # where many paths meet in one state, only the constraints that they share are kept


USUAL = Effort()
BRIEF = Effort(steps=15_000)
COARSE = Effort(steps=30_000, predicates=True)
FORGETFUL = COARSE._replace(forgets=True)
EXACT = Effort(steps=30_000, frugal=False)
PATIENT = Effort(steps=100_000, unroll=600, frugal=False, patient=True, loads=4)
LANE_BY_LANE = Effort(steps=100_000, frugal=False, lanes=True)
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

    def give_up(self, counters: Iterable[Symbol], loops: Iterable[Loop]) -> NoReturn:
        """Marks counters as irregular, drops the periods that were read from them, and restarts."""
        self.irregular.update(counters)
        for loop in loops:
            self.periods.pop(loop, None)
        raise Restart
