"""Finds the ordinary accesses that the backend must keep in their place in a counter.

LLVM may move, merge and drop ordinary accesses, or make a load scalar. What follows a scheduling barrier
stays below it, so of the live vector accesses between two such barriers, at least one instruction is left.
"""

from collections import Counter as Tally
from functools import cached_property

from asynclint.cfg.graph import Graph
from asynclint.cfg.structure import Structure
from asynclint.cfg.variables import Variables
from asynclint.ir.builder import Block
from asynclint.ir.effects import Access, Effect, GlobalAccess, Transfer, Unknown
from asynclint.ir.instruction import Instruction, inputs_of
from asynclint.semantics.context import DYNAMIC_LDS
from asynclint.semantics.provenance import objects_of
from asynclint.semantics.traits import has_side_effects, is_scheduling_barrier
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import LANE, Symbol, Term, divergence, split_constant, symbols
from asynclint.target.queues import Counter


class Pins:
    def __init__(self, graph: Graph, structure: Structure, variables: Variables) -> None:
        self.graph, self.structure, self.variables = graph, structure, variables
        self._anchored: dict[Block, set[Instruction]] = {}

    @cached_property
    def _observed(self) -> set[Symbol] | None:
        """The allocations whose contents something may see. None if that may be any."""
        context, of = self.graph.context, self.graph.of
        reads = (each for each in of[Access] if each.load_result is not None)
        addresses = {piece.address for each in reads for piece in each.pieces[:1]}
        found = [objects_of(context, each) for each in addresses | {each.address for each in of[Transfer]}]
        if None in found or of[Unknown]:
            return None
        shared = (
            each.symbol for key, each in context.allocations.items() if key == DYNAMIC_LDS or each.is_argument
        )
        return set(shared).union(*filter(None, found))

    def _is_dead(self, effect: Effect) -> bool:
        """Whether it is a store to an LDS variable that nothing reads, which LLVM deletes."""
        if not isinstance(effect, Access) or not effect.writes or effect.pinned or not effect.pieces:
            return False
        objects = objects_of(self.graph.context, effect.pieces[0].address)
        return objects is not None and self._observed is not None and self._observed.isdisjoint(objects)

    def stays(self, instruction: Instruction, surely: bool = False) -> bool:
        """Whether LLVM must keep an instruction. With `surely`, each lane that runs it needs its operands."""
        effects = self.graph.effects.get(instruction, ())
        return has_side_effects(instruction, effects, surely) and not any(map(self._is_dead, effects))

    def _acting(self, block: Block) -> list[Instruction]:
        return list(filter(self.stays, block.instructions))

    @cached_property
    def _live(self) -> set[Instruction]:
        return reached(
            (instruction for block in self.structure.order for instruction in self._acting(block)), inputs_of
        )

    def anchored(self, block: Block) -> set[Instruction]:
        """The ops that their own block needs. LLVM drops the others, or sinks them into a later block."""
        if block not in self._anchored:
            own = set(block.instructions)
            passed = [value for edge in block.edges for taker, value in edge.arguments if taker in self._live]
            self._anchored[block] = reached(
                self._acting(block) + passed,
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
                            and self._is_kept(effect, block)
                        ):
                            found.append(effect)
                            free.discard(counter)
        return found
