"""The few things that ops do. The analysis knows no op's name."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from asynclint.ir.values import View
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import Symbol, Term
from asynclint.target.queues import Counter, Family, Stage

FLAG_BYTES = 4
LDS_BARRIER_BYTES = 8
PHASE_SHIFT, PHASES, INIT_SHIFT = 29, 8, 32  # the fields of an LDS barrier
LEAVE = -1  # as the barrier of a `Join`: the wave gives up its membership


class Scopes(NamedTuple):
    """Alias scopes, which decide whether the backend waits for non-async DMA by itself."""

    inside: frozenset[str] = frozenset()
    apart_from: frozenset[str] = frozenset()
    is_typed: bool = False  # it has a tbaa tag


NO_SCOPES = Scopes()


class Tile(NamedTuple):
    """What a tensor transfer touches in LDS. Padding counts dwords, and 0 is none."""

    element_bytes: Term
    elements: Term
    iterations: Term
    step: Term  # elements between iterations
    pad_interval: Term
    pad_amount: Term
    arrives: Term  # whether completion arrives at `lds_barrier`
    lds_barrier: Term


@dataclass(eq=False, frozen=True, slots=True)
class Effect:
    op: Operation
    depth: int = field(default=0, kw_only=True)  # of calls; each invocation has its own mark queues

    def terms(self) -> tuple[Term, ...]:
        """What the machine needs to know in order to run it."""
        return ()


@dataclass(eq=False, frozen=True, slots=True)
class Transfer(Effect):
    family: Family
    writes: bool  # into LDS
    address: Term  # in LDS, with any immediate offset
    width: int  # bytes for each lane; 0 for a tile
    remote: Callable[[], tuple[Term, ...]]  # the global side, evaluated only if it is asked for
    mask: Term = 1
    view: View | None = None
    indices: tuple[tuple[int, Term, int], ...] = ()  # of a plain source: dimension, index and static size
    tile: Tile | None = None
    uniform: tuple[Term, ...] = ()  # what must not differ between the lanes of a wave
    scopes: Scopes = NO_SCOPES
    from_buffer: bool = False
    is_legal: bool = True  # an illegal one only counts in its queue
    hidden: bool = False  # written in assembly, so the backend neither marks it nor waits for it

    @property
    def pitch(self) -> int:
        """The bytes between lanes, where a wave has one base. A lane may write all of them."""
        return 4 if self.width <= 4 else 16

    def terms(self) -> tuple[Term, ...]:
        view = (self.view.base, self.view.offset, *self.view.sizes, *self.view.strides) if self.view else ()
        return (self.address, self.mask, *view, *(self.tile or ()))


Contents = tuple[tuple[int, int, Term], ...]  # each scalar's offset, size and value


class Piece(NamedTuple):
    address: Term
    width: int
    mask: Term = 1


@dataclass(eq=False, frozen=True, slots=True)
class Access(Effect):
    """An ordinary LDS load, store or atomic."""

    writes: bool
    pieces: tuple[Piece, ...]
    atomic: bool = False
    scopes: Scopes = NO_SCOPES
    load_result: int | None = None  # names the loaded value, for `Use`
    stored: Callable[[], Term] | None = None  # of a 64-bit store, which may set up an LDS barrier
    contents: Callable[[], Contents] | None = None  # of a plain store of scalars
    ordered: bool = False  # an atomic load or store
    synchronizes: bool = False  # a load that acquires, or a store that releases
    instructions: int = 1  # as written
    pinned: bool = False  # the backend must leave an instruction of it in its place
    hidden: bool = False  # written in assembly, so the backend does not wait for it
    flat: bool = False  # through a generic pointer, so it may complete out of order, or miss LDS
    stands_for: int = 1  # how many accesses, if it is the effect of a `Bundle`
    field: int | None = None  # the one that it fills, where the op gives a struct

    def terms(self) -> tuple[Term, ...]:
        return tuple([term for address, _, mask in self.pieces for term in (address, mask)])


@dataclass(eq=False, frozen=True, slots=True)
class Use(Effect):
    """An op needs loaded values. The backend waits for their loads first, unless they are `hidden`."""

    load_results: frozenset[int]
    hidden: bool = False


@dataclass(eq=False, frozen=True, slots=True)
class GlobalAccess(Effect):
    """An ordinary access of memory outside LDS."""

    writes: bool
    instructions: int  # as written; 0 where an op that is not modelled may touch memory
    base: Callable[[], Term] | None = None  # its address; None if it may be any
    enabled: Callable[[], Term] | None = None  # under a mask: above 0 in the lanes that touch anything
    pinned: bool = False  # the backend must leave an instruction of it in its place

    def terms(self) -> tuple[Term, ...]:
        return (self.enabled(),) if self.enabled else ()


@dataclass(eq=False, frozen=True, slots=True)
class Mark(Effect):
    stages: tuple[Stage, ...] = tuple(Stage)


@dataclass(eq=False, frozen=True, slots=True)
class MarkWait(Effect):
    count: int
    stages: tuple[Stage, ...] = tuple(Stage)


@dataclass(eq=False, frozen=True, slots=True)
class CounterWait(Effect):
    counts: dict[Counter, int]
    named: dict[str, int] = field(default_factory=dict)  # by the hardware's own counters, for `verify`


@dataclass(eq=False, frozen=True, slots=True)
class Fence(Effect):
    """The waits that the backend adds for a fence or a barrier."""

    lds: bool = False  # ordinary LDS accesses
    sync_dma: bool = False  # up to the last non-async transfer
    vm: bool = False  # all of vmcnt
    unconditional: bool = False  # it waits even if the backend sees nothing pending


BarrierScope = Literal["workgroup", "cluster", "named"]


@dataclass(eq=False, frozen=True, slots=True)
class Signal(Effect):
    scope: BarrierScope = "workgroup"
    barrier: Term = 0  # which named one
    members: int = 0  # a new member count for it
    joint: bool = False  # of the cluster's: all waves run it, and it is their workgroup's one signal

    def terms(self) -> tuple[Term, ...]:
        return (self.barrier,)


@dataclass(eq=False, frozen=True, slots=True)
class BarrierWait(Effect):
    scope: BarrierScope = "workgroup"


@dataclass(eq=False, frozen=True, slots=True)
class Join(Effect):
    """Chooses the named barrier that this wave's waits mean."""

    barrier: Term

    def terms(self) -> tuple[Term, ...]:
        return (self.barrier,)


@dataclass(eq=False, frozen=True, slots=True)
class InitBarrier(Effect):
    """Sets up an LDS barrier or a named barrier, which completes a phase after so many arrivals."""

    lds_barrier: Term
    arrivals: Term
    phase: Term = 0
    named: bool = False

    def terms(self) -> tuple[Term, ...]:
        return (self.lds_barrier, self.arrivals, self.phase)


@dataclass(eq=False, frozen=True, slots=True)
class Arrive(Effect):
    """Each active lane arrives at an LDS barrier; with `after_loads`, once its wave's async loads are in."""

    lds_barrier: Term
    count: Term
    after_loads: bool = False
    result: Symbol | None = None  # gets the state before the arrival

    def terms(self) -> tuple[Term, ...]:
        return (self.lds_barrier, self.count)


@dataclass(eq=False, frozen=True, slots=True)
class Poll(Effect):
    """A load of an LDS barrier in a loop that spins until `done`, a term over its state, holds."""

    lds_barrier: Term
    state: Symbol
    done: Term
    is_flag: bool = False  # it is no barrier, but a plain word that another wave sets

    def terms(self) -> tuple[Term, ...]:
        return (self.lds_barrier, self.done)


@dataclass(eq=False, frozen=True, slots=True)
class Define(Effect):
    """Gives a variable its value: a term, the active lanes, constant or changing memory, or anything."""

    symbol: Symbol
    source: Literal["term", "lanes", "load", "data", "opaque"]
    term: Term = 0  # the address of memory; for an opaque value, a term that varies as widely
    part: tuple[int, int] | None = None  # if it is loaded from LDS: its offset from `term`, and its size
    bits: int = 0  # of a value from global memory
    only_first: bool = False  # of the active lanes, nothing but each wave's first matters

    def terms(self) -> tuple[Term, ...]:
        return (self.term,)


@dataclass(eq=False, frozen=True, slots=True)
class Assume(Effect):
    condition: Term

    def terms(self) -> tuple[Term, ...]:
        return (self.condition,)


@dataclass(eq=False, frozen=True, slots=True)
class Returned(Effect):
    """A call ends, and with it the mark queues of its depth."""


@dataclass(eq=False, frozen=True, slots=True)
class End(Effect):
    """The wave ends here, with all of its lanes and from any depth of calls."""


@dataclass(eq=False, frozen=True, slots=True)
class Unknown(Effect):
    """Something that may matter and is not modelled."""

    reason: str
    advice: str
    only_orders: bool = False  # it touches no LDS, so it can at most remove races


class ByKind:
    """Effects by their class, so that a question about a few is no pass over all."""

    __slots__ = ("kinds",)

    def __init__(self, effects: Iterable[Effect]) -> None:
        self.kinds: dict[type[Effect], list[Any]] = defaultdict(list)
        for effect in effects:
            self.kinds[type(effect)].append(effect)

    def __getitem__[Kind: Effect](self, kind: type[Kind]) -> Sequence[Kind]:
        return self.kinds.get(kind, ())
