"""Finds the ordinary accesses that the backend must keep in their place in a counter.

LLVM may move, merge and drop ordinary accesses, or make a load scalar. What follows a scheduling barrier
stays below it, so of the live vector accesses between two such barriers, at least one instruction is left.
"""

from collections import Counter as Tally
from functools import cached_property

from asynclint.cfg.graph import Block, Graph, Parameter
from asynclint.cfg.structure import Structure
from asynclint.cfg.variables import Variables
from asynclint.ir.effects import Access, Effect, GlobalAccess, Transfer
from asynclint.semantics.catalogue import has_side_effects, is_scheduling_barrier
from asynclint.semantics.provenance import objects_of
from asynclint.semantics.site import Site
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import LANE, Term, divergence, split_constant, symbols
from asynclint.target.queues import Counter


def _inputs(site: Site) -> list[Site]:
    return site.incoming if isinstance(site, Parameter) else site.visible_operands()


class Pins:
    def __init__(self, graph: Graph, structure: Structure, variables: Variables) -> None:
        self.graph, self.structure, self.variables = graph, structure, variables
        self._anchored: dict[Block, set[Site]] = {}

    def _acting(self, node: Block) -> list[Site]:
        return [site for site in node.sites if has_side_effects(site, self.graph.effects.get(site, ()))]

    @cached_property
    def _live(self) -> set[Site]:
        return reached((site for node in self.structure.order for site in self._acting(node)), _inputs)

    def anchored(self, node: Block) -> set[Site]:
        """The ops that their own block needs. LLVM drops the others, or sinks them into a later block."""
        if node not in self._anchored:
            own = set(node.sites)
            passed = [value for edge in node.edges for taker, value in edge.arguments if taker in self._live]
            self._anchored[node] = reached(
                self._acting(node) + passed, lambda site: _inputs(site) if site in own else ()
            )
        return self._anchored[node]

    @cached_property
    def _addresses(self) -> Tally[Term]:
        return Tally(each.base() for each in self.graph.of[GlobalAccess] if each.base)

    def _moves_with_loop(self, address: Term, node: Block) -> bool:
        loop = self.structure.innermost.get(node)
        targets = (target for variable in symbols(address) for _, target, _ in self.variables.moves(variable))
        return loop is None or loop.head in targets

    def _is_kept(self, access: Access | GlobalAccess, node: Block) -> bool:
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
            and self._moves_with_loop(address, node)
        )

    def pinned(self, counters: set[Counter]) -> list[Access | GlobalAccess]:
        """For each of these counters, the first access after each scheduling barrier that counts in it."""
        found: list[Access | GlobalAccess] = []
        for node in self.structure.order if counters else ():
            free: set[Counter] = set()
            for site in node.sites:
                if is_scheduling_barrier(site):
                    free = set(counters)
                effects: list[Effect] = self.graph.effects.get(site, []) if free else []
                for effect in effects:
                    if isinstance(effect, Transfer):
                        free.discard(effect.family.counter)
                    elif isinstance(effect, Access | GlobalAccess):
                        counter = Counter.DS if isinstance(effect, Access) else Counter.VM
                        if counter in free and site in self.anchored(node) and self._is_kept(effect, node):
                            found.append(effect)
                            free.discard(counter)
        return found
