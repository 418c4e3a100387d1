"""The probes, and what they say about the way of a value."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from asynclint.ir.effects import Access, Effect
from asynclint.symbolic.terms import Term

type Sources = frozenset[Hashable]  # elements of reads, and the targets of moves
MIXES_LANES = re.compile(
    r"mfma|wmma|smfmac|swmmac|gpu\.(?:shuffle|rotate|subgroup|all_reduce)|dpp|permlane|permute|swizzle"
    r"|read(?:first)?lane|ballot|wave\.reduce|[._]tr\d*[._]|transpose_load"
)


class Element(NamedTuple):
    """One of the equal parts of what a read gives."""

    read: Hashable  # as `key_of` gives it
    number: int
    of: int


class Move(NamedTuple):
    """Passes values on in the lanes where a mask holds. With no target, they are used."""

    target: Hashable
    sources: Sources
    mask: Term = 1
    # `all`: the result is an unknown part of the sources. `mixed`: it is in unknown lanes of the wave.
    kind: Literal["any", "all", "mixed"] = "any"


@dataclass(eq=False, frozen=True, slots=True)
class Probe(Effect):
    """Some moves, which happen at once. A target gets what all of its moves bring."""

    moves: tuple[Move, ...]

    def terms(self) -> tuple[Term, ...]:
        return tuple(each.mask for each in self.moves)


def key_of(read: Access) -> Hashable:
    """Names a read in each graph of its kernel. Machine code numbers only some of its reads."""
    return read.op if read.load_result is None else read.load_result
