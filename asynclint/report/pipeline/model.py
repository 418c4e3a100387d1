"""What a kernel's ops do to LDS, and when. It holds no terms, so it outlives the analysis.

A set of bytes is a bitset over all buffers, a set of waves is a bitset too, and an op is its index in `ops`.
"""

from functools import reduce
from operator import or_
from typing import Literal, NamedTuple

from asynclint.source.text import Location

PipelineRole = Literal["transfer", "read", "write", "barrier", "wait", "mark", "fence"]
Values = tuple[tuple[str, int], ...]  # a run's inputs, such as ("%n", 4)
Iteration = tuple[int, ...]  # of each enclosing loop, outermost first


class Buffer(NamedTuple):
    name: str
    origin: int  # the number of its first byte
    size: int

    @property
    def bits(self) -> int:
        return (1 << self.size) - 1 << self.origin


class TouchedBytes(NamedTuple):
    """The bytes that an op touches, and the first iteration in which it does."""

    iteration: Iteration
    by_wave: tuple[int, ...]

    @property
    def union(self) -> int:
        return reduce(or_, self.by_wave, 0)


class Tally(NamedTuple):
    """The least and the most that a wave has in flight, before a wait and after it."""

    unit: Literal["mark", "instruction", "transfer"]
    before: tuple[int, int]
    after: tuple[int, int]


class PipelineOp(NamedTuple):
    location: Location
    role: PipelineRole
    writes: bool = False
    # Over all paths:
    completes: tuple[int, ...] = ()
    completed_by: tuple[int, ...] = ()
    leaves: tuple[int, ...] = ()  # the transfers that a wait leaves in flight
    # In the first run that reaches the op, which has these inputs:
    values: Values = ()
    places: tuple[TouchedBytes, ...] = ()
    more_places: int = 0  # how many others there are
    flight: tuple[Tally, ...] = ()
    # In any run:
    fed_by: tuple[int, ...] = ()  # the last writers of the bytes that it reads
    publishes: tuple[int, ...] = ()
    published_by: tuple[int, ...] = ()


class Moment(NamedTuple):
    """Some waves run an op. A run's moments are one order in which its waves may take turns."""

    op: int
    role: PipelineRole  # inline assembly may have several
    waves: int
    iteration: Iteration
    meets: Literal["", "workgroup", "some"] = ""  # whom it waits for
    follows_skip: bool = False  # iterations that repeat the earlier ones are left out before it


class AccessSpan(NamedTuple):
    """One run of a transfer, read or store."""

    issued: int  # a moment
    by_wave: tuple[int, ...]
    completed: tuple[tuple[int, int], ...]  # each moment, and the waves in which it completes then
    published: int | None  # the last moment at which other waves learn of that


class RunHazard(NamedTuple):
    rule: str
    op: int
    moment: int  # one past the last, for a hazard at the kernel's end
    wave: int
    earlier: AccessSpan | None  # the other side of a race
    earlier_wave: int
    bits: int
    is_first: bool  # of those between these two ops


class SampleRun(NamedTuple):
    values: Values
    moments: tuple[Moment, ...]
    spans: tuple[AccessSpan, ...]
    hazards: tuple[RunHazard, ...]
    ends: bool  # every wave reaches the end of the kernel


class Pipeline(NamedTuple):
    """One function on one chip."""

    function: str
    location: Location
    chipset: str
    waves: int
    buffers: tuple[Buffer, ...]
    ops: tuple[PipelineOp, ...]
    runs: tuple[SampleRun, ...]  # a typical one, then those that reach other ops or show other hazards
    doubt: str = ""  # why not all paths were followed
