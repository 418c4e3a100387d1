"""How hard one attempt at a proof tries, and what it has learned about the kernel's loops."""

from dataclasses import dataclass, field
from typing import NamedTuple

from asynclint.domain.effects import Transfer
from asynclint.domain.terms import Symbol
from asynclint.flow.structure import Loop

MAX_PERIOD = 120
MAX_STATES_PER_PLACE = 2_000


class Effort(NamedTuple):
    steps: int = 150_000  # beyond those for a few passes over the whole kernel
    unroll: int = 20  # the cycles of a loop after which values that never repeat are given up
    predicates: bool = False  # a uniform unknown condition becomes a mask, not two paths
    thorough: bool = False  # each lane's condition is decided, and loaded values are remembered


USUAL = Effort()
COARSE = Effort(predicates=True)
PATIENT = Effort(steps=400_000, unroll=600, thorough=True)
REPLAY = Effort(steps=60_000, unroll=4_000)


@dataclass
class Hints:
    periods: dict[Loop, int] = field(default_factory=dict)  # the iterations in one cycle of a loop
    rotations: dict[Loop, int] = field(default_factory=dict)  # how often carried values have made that longer
    modulus: int = 1  # a value that is given up keeps its remainder by this
    splits: bool = False  # waves take separate paths between barriers
    wild: set[Symbol] = field(default_factory=set)  # carried values that never repeat
    tracked: set[Transfer] = field(default_factory=set)  # transfers whose global side matters


class Restart(Exception):
    """The hints have changed, so the attempt begins again."""
