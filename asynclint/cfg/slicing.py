"""Decides which effects of a kernel matter, under one model of the backend."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace
from itertools import chain

from asynclint.cfg.flags import with_flag_polls
from asynclint.cfg.graph import Graph
from asynclint.cfg.lds_barriers import with_lds_barriers
from asynclint.cfg.load_results import GuaranteedLoadUses, LoadResults, LoadUses
from asynclint.cfg.masks import separate_masks
from asynclint.cfg.pins import Pins
from asynclint.cfg.program import Holds, Program
from asynclint.cfg.slice import SEES_USES, Slice
from asynclint.cfg.structure import Structure
from asynclint.cfg.variables import Variables
from asynclint.ir.builder import Block, Edge
from asynclint.ir.effects import (
    Access,
    Assume,
    BarrierWait,
    ByKind,
    CounterWait,
    Define,
    Effect,
    GlobalAccess,
    Poll,
    Returned,
    Signal,
    Transfer,
    Unknown,
)
from asynclint.target.queues import ASYNC_COUNTERS, Counter, Family

_COUNTING = Holds.EFFECTS | Holds.COUNTS
_BLOCKING = _COUNTING | Holds.BLOCKS


class Slicer:
    """Slices a kernel under what LLVM guarantees, or with `as_written`, under all that it usually does."""

    def __init__(self, graph: Graph) -> None:
        self.structure = structure = Structure(graph)
        self.variables = Variables(graph, structure)
        graph = with_lds_barriers(separate_masks(graph, self.variables), structure, self.variables)
        graph = with_flag_polls(graph, structure, self.variables)
        waits = [
            (block, wait)
            for instruction, effects in graph.effects.items()
            for wait in effects
            if isinstance(wait, CounterWait) and (block := structure.homes.get(instruction))
        ]
        # The counters in which the number of instructions matters, and not only their order.
        self.counted = {counter for _, wait in waits for counter, count in wait.counts.items() if count}
        self._pins = Pins(graph, structure, self.variables)
        pinned = self._pins.pinned(self.counted & {Counter.VM, Counter.DS})
        self.graph = graph = graph.replacing({each: replace(each, pinned=True) for each in pinned})
        self.is_as_written = False
        self.load_uses: LoadUses | None = None
        has_hidden = any(each.hidden and each.load_result is not None for each in graph.of[Access])
        self.hidden = LoadUses(graph, structure, hidden=True) if has_hidden else None
        self.effects = {
            block: ByKind(chain.from_iterable(filter(None, map(graph.effects.get, block.instructions))))
            for block in structure.order
        }
        counting = {block for block, wait in waits if wait.counts.get(Counter.VM)}
        self.ticking = counting | structure.before(counting)
        self.using = structure.before(
            block for block, effects in self.effects.items() if not effects.kinds.keys().isdisjoint(SEES_USES)
        )

    def follow_uses(self) -> None:
        """Lets later slices complete a read where its value is used, at the cost of a pass over all ops."""
        self.load_uses = self.load_uses or GuaranteedLoadUses(self.graph, self.structure, self._pins)

    def as_written(self) -> Slicer:
        other = copy(self)
        other.is_as_written, other.load_uses = True, LoadUses(self.graph, self.structure)
        return other

    def may_complete_as_written(self, effect: Effect) -> bool:
        """Whether the backend may complete an access sooner than it has to."""
        if self.graph.context.is_machine_code:
            return False
        if not isinstance(effect, Transfer):
            return isinstance(effect, Access)
        if effect.family.counter in ASYNC_COUNTERS:
            return {each.family.counter for each in self.graph.of[Transfer]}.issuperset(ASYNC_COUNTERS)
        has_own_waits = any(each.family is Family.SYNC for each in self.graph.of[Transfer])
        is_counted = Counter.VM in self.counted and bool(self.graph.of[GlobalAccess])
        return effect.family.counter is Counter.VM and (has_own_waits or is_counted)

    def passed(self, edge: Edge) -> tuple[tuple[int, LoadResults], ...]:
        return tuple(pair for each in (self.load_uses, self.hidden) if each for pair in each.passed(edge))

    def defined_in(self, blocks: set[Block]) -> LoadResults:
        return frozenset(n for each in (self.load_uses, self.hidden) if each for n in each.defined_in(blocks))

    def every[Kind: Effect](self, kind: type[Kind]) -> list[Kind]:
        return [effect for effects in self.effects.values() for effect in effects[kind]]

    def _is_counted(self, access: Access | GlobalAccess, block: Block) -> bool:
        """Whether a wait may count an ordinary access."""
        is_waited_for = Counter.DS in self.counted if isinstance(access, Access) else block in self.ticking
        return is_waited_for and (self.is_as_written or access.pinned)

    def acts(self, effect: Effect, block: Block) -> bool:
        """Whether an effect is kept whatever else is."""
        if isinstance(effect, GlobalAccess):
            return self._is_counted(effect, block)
        return not isinstance(effect, Assume | Define)

    def holds(self, block: Block) -> Holds:
        effects, found = self.effects[block], Holds(0)
        kinds = effects.kinds.keys() - {Assume, Define, GlobalAccess}
        if not kinds.isdisjoint((Signal, BarrierWait, Poll)):
            return _BLOCKING
        if kinds - {Transfer, Access, Unknown, Returned} or any(
            each.tile and each.tile.arrives for each in effects[Transfer]
        ):
            return _COUNTING
        if any(each.family.counter in self.counted for each in effects[Transfer]):
            found |= Holds.TICKS
        if not kinds.isdisjoint((Transfer, Unknown)):
            found |= Holds.TRANSFERS
        accesses: list[Access | GlobalAccess] = [*effects[Access], *effects[GlobalAccess]]
        if any(self._is_counted(each, block) for each in accesses):
            found |= Holds.TICKS
        followed = (self.load_uses if block in self.using else None, self.hidden)
        uses = any(not each.uses.keys().isdisjoint(block.instructions) for each in followed if each)
        return found | Holds.EFFECTS if found or kinds or uses else found

    def program(self, tracked: Collection[Transfer] = ()) -> Program:
        """`tracked` are the transfers whose global side is needed too."""
        return Slice(self, tracked).program()
