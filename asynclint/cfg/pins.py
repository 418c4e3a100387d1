"""Finds the ordinary accesses that the backend must keep in their place in a counter.

LLVM may move, merge and drop ordinary accesses, or make a load scalar. What follows a scheduling barrier
stays below it, so of the live vector accesses between two such barriers, at least one instruction is left.
"""

from collections import Counter as Tally
from collections.abc import Iterator
from functools import cached_property

from asynclint.cfg.graph import Graph
from asynclint.cfg.structure import Structure
from asynclint.cfg.variables import Variables
from asynclint.ir.builder import Block
from asynclint.ir.effects import NO_SCOPES, Access, CounterWait, Effect, Fence, GlobalAccess, Signal, Transfer
from asynclint.ir.instruction import Instruction, inputs_of
from asynclint.semantics.provenance import objects_of
from asynclint.semantics.traits import has_side_effects, is_scheduling_barrier
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import LANE, Symbol, Term, divergence, split_constant, symbols
from asynclint.target.queues import Counter


def _stored_address(effect: Effect) -> Term | None:
    """Of a store that LLVM is free to delete."""
    if not isinstance(effect, Access | GlobalAccess) or not effect.writes or effect.pinned:
        return None
    if isinstance(effect, GlobalAccess):
        return effect.base() if effect.base else None
    return effect.pieces[0].address if effect.pieces and not effect.atomic else None


class Pins:
    def __init__(self, graph: Graph, structure: Structure, variables: Variables) -> None:
        self.graph, self.structure, self.variables = graph, structure, variables
        self._anchored: dict[Block, set[Instruction]] = {}

    def _acting(self, block: Block, deleted: set[Instruction]) -> list[Instruction]:
        return [
            instruction
            for instruction in block.instructions
            if has_side_effects(instruction, self.graph.effects.get(instruction, ()))
            and instruction not in deleted
        ]

    def _needed(self, deleted: set[Instruction]) -> set[Instruction]:
        return reached(
            (each for block in self.structure.order for each in self._acting(block, deleted)), inputs_of
        )

    @cached_property
    def _live(self) -> set[Instruction]:
        return self._needed(self.deleted)

    def _lds_variables(self, effect: Access | Transfer) -> set[Symbol]:
        pointers = (
            [effect.address] if isinstance(effect, Transfer) else [each.address for each in effect.pieces[:1]]
        )
        return {each for pointer in pointers for each in objects_of(self.graph.context, pointer) or ()}

    def _may_fetch(self, transfer: Transfer, address: Term) -> bool:
        """Whether LLVM must take a transfer to read an address: it knows the source's object, but no size."""
        if transfer.tile or transfer.from_buffer or transfer.hidden or transfer.scopes != NO_SCOPES:
            return False
        objects = objects_of(self.graph.context, address)
        sources = transfer.remote()[:1] if objects and transfer.writes else ()
        return any(objects_of(self.graph.context, each) == objects for each in sources)

    def _overwritten(self, block: Block) -> Iterator[Instruction]:
        """The plain stores that another to the same address follows, with nothing between that keeps them."""
        last: dict[Term, Instruction] = {}
        for instruction in block.instructions:
            for effect in self.graph.effects.get(instruction, ()):
                if isinstance(effect, CounterWait | Fence | Signal):
                    last.clear()
                elif isinstance(effect, Transfer):
                    last = {at: store for at, store in last.items() if not self._may_fetch(effect, at)}
                elif (address := _stored_address(effect)) is not None:
                    if last.setdefault(address, instruction) is not instruction:
                        yield last[address]
                    last[address] = instruction

    @cached_property
    def deleted(self) -> set[Instruction]:
        """Stores that are overwritten, stores to an unread LDS variable, and reads of an unwritten one."""
        allocations = self.graph.context.allocations.values()
        doubtful = {each.symbol for each in allocations if each.size is not None and not each.is_argument}
        for transfer in self.graph.of[Transfer]:
            doubtful -= self._lds_variables(transfer)
        accesses = [
            (instruction, effect, self._lds_variables(effect))
            for instruction, effects in (self.graph.effects.items() if doubtful else ())
            for effect in effects
            if isinstance(effect, Access)
        ]
        for _, effect, variables in accesses:
            if effect.atomic or effect.ordered or effect.pinned or effect.hidden:
                doubtful -= variables
        plain = [each for each in accesses if not doubtful.isdisjoint(each[2])]
        deleted = {each for block in self.structure.order for each in self._overwritten(block)}
        while plain:  # to delete a store may leave a read unused, and so another variable unread
            live = self._needed(deleted)
            kept = [each for each in plain if each[0] in live and each[0] not in deleted]
            read, written = (
                {
                    variable
                    for _, effect, variables in kept
                    if effect.writes == writes
                    for variable in variables
                }
                for writes in (False, True)
            )
            more = {
                instruction for instruction, _, variables in kept if variables & doubtful - (read & written)
            }
            if not more:
                break
            deleted |= more
        return deleted

    def anchored(self, block: Block) -> set[Instruction]:
        """The ops that their own block needs. LLVM drops the others, or sinks them into a later block."""
        if block not in self._anchored:
            own = set(block.instructions)
            passed = [value for edge in block.edges for taker, value in edge.arguments if taker in self._live]
            self._anchored[block] = reached(
                self._acting(block, self.deleted) + passed,
                lambda instruction: instruction.known_operands() if instruction in own else (),
            )
        return self._anchored[block]

    @cached_property
    def _addresses(self) -> Tally[Term]:
        return Tally(each.base() for each in self.graph.of[GlobalAccess] if each.base)

    def _moves_with_loop(self, address: Term, block: Block) -> bool:
        loop = self.structure.innermost.get(block)
        targets = (target for variable in symbols(address) for _, target, _ in self.variables.moves(variable))
        return loop is None or loop.head in targets

    def _is_kept(self, access: Access | GlobalAccess, block: Block) -> bool:
        """Whether a live access surely becomes an instruction of its own counter, in this block."""
        if isinstance(access, Access):
            return not access.flat and all(piece.mask == 1 for piece in access.pieces)
        if access.enabled or not access.base or not access.instructions:
            return False
        address = access.base()
        unknown, known = split_constant(address)
        objects = objects_of(self.graph.context, address) or ()
        return (
            {each.role for each in objects} == {"pointer"}
            and divergence(known) == LANE > self.variables.divergence(unknown)
            and self._addresses[address] == 1  # else the two may become one
            and self._moves_with_loop(address, block)
        )

    def pinned(self, counters: set[Counter]) -> list[Access | GlobalAccess]:
        """For each of these counters, the first access after each scheduling barrier that counts in it."""
        found: list[Access | GlobalAccess] = []
        for block in self.structure.order if counters else ():
            free: set[Counter] = set()
            for instruction in block.instructions:
                if is_scheduling_barrier(self.graph.context, instruction):
                    free = set(counters)
                effects: list[Effect] = self.graph.effects.get(instruction, []) if free else []
                for effect in effects:
                    if isinstance(effect, Transfer):
                        free.discard(effect.family.counter)
                    elif isinstance(effect, Access | GlobalAccess):
                        counter = Counter.DS if isinstance(effect, Access) else Counter.VM
                        if (
                            counter in free
                            and instruction in self.anchored(block)
                            and instruction not in self.deleted
                            and self._is_kept(effect, block)
                        ):
                            found.append(effect)
                            free.discard(counter)
        return found
