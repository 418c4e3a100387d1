"""What the machine runs: a kernel's graph, cut down to what decides its LDS traffic."""

from dataclasses import dataclass, field
from enum import IntFlag, auto
from functools import cached_property

from asynclint.cfg.bundles import Bundle
from asynclint.cfg.load_results import LoadResults
from asynclint.cfg.structure import Loop
from asynclint.ir.effects import Access, ByKind, Contents, Define, Effect, Poll, Transfer
from asynclint.semantics.context import Context
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import Symbol, Term


class Holds(IntFlag):
    """What lies between a branch and the place where its sides meet."""

    EFFECTS = auto()  # anything at all
    TRANSFERS = auto()
    TICKS = auto()  # an access or a transfer that a wait counts; it is safe to leave it uncounted
    COUNTS = auto()  # it matters which waves come this way
    BLOCKS = auto()  # a wave may wait here for another
    LOOP = auto()
    MUST_DECIDE = COUNTS | BLOCKS | LOOP  # a mask of unknown lanes will not do


@dataclass(eq=False, slots=True)
class Exit:
    target: SlicedBlock
    moves: dict[Symbol, Term] = field(default_factory=dict)
    load_results: tuple[tuple[int, LoadResults], ...] = ()
    expired: LoadResults = frozenset()  # holders that the next iteration defines anew


@dataclass(eq=False, slots=True)
class SlicedBlock:
    op: Operation
    rank: int  # its place in reverse postorder
    loop: Loop | None  # the innermost
    heads: bool
    steps: list[Effect] = field(default_factory=list)
    bundles: dict[int, Bundle] = field(default_factory=dict)  # by the position of their first step
    condition: Term = 1
    exits: list[Exit] = field(default_factory=list)
    join: SlicedBlock | None = None
    holds: Holds = Holds.EFFECTS
    merges: bool = False  # several edges lead here
    live: frozenset[Symbol] = frozenset()  # what it or a later block needs


@dataclass(eq=False)
class Program:
    context: Context
    function: Operation
    blocks: list[SlicedBlock]  # the entry is first
    sources: dict[Transfer, tuple[Term, ...]]  # the global side, of the transfers for which it is tracked
    uniform: dict[Transfer, tuple[Term, ...]]  # descriptor words that may differ between lanes
    indices: dict[Transfer, tuple[tuple[int, Term, int], ...]]  # dimension, source index and size
    contents: dict[Access, Contents]  # of the stores of scalars, if anything depends on a load of one
    predicate_only: set[
        Symbol
    ]  # carried values that only decide masks, or count up to an input and start again
    as_written: bool  # the backend keeps the order, the counts and the waits that it need not keep
    follows_uses: bool  # without, reads stay pending for longer than they do

    def __post_init__(self) -> None:
        self.steps = [step for block in self.blocks for step in block.steps]
        self.of = ByKind(self.steps)
        self.has_flags = any(poll.is_flag for poll in self.of[Poll])
        self.inputs = sorted(symbol for symbol in self.blocks[0].live if symbol.role == "argument")

    @cached_property
    def has_loads(self) -> bool:
        """Whether the contents of global memory matter."""
        return any(step.source in ("load", "data") for step in self.of[Define])
