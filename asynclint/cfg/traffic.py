"""A kernel's accesses of global memory, by the buffers that they may touch. Offsets are not told apart."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from asynclint.cfg.graph import Graph
from asynclint.cfg.structure import Structure
from asynclint.cfg.variables import Variables
from asynclint.ir.builder import Block
from asynclint.ir.effects import GlobalAccess, Transfer, Unknown
from asynclint.ir.instruction import Instruction, inputs_of
from asynclint.semantics.barriers import global_fence_scope
from asynclint.semantics.provenance import objects_of
from asynclint.semantics.rules import is_modelled, may_act
from asynclint.semantics.traits import is_ordered
from asynclint.semantics.unmodelled import takes_memory
from asynclint.source.operations import Operation
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import Symbol, Term, symbols

_ADDRESS_WORDS = slice(2, 4)  # of a tensor descriptor
_TOUCHES_MEMORY = re.compile(r"load|store|atomic")
_SYNCHRONIZES = re.compile(r"atomic|cmpxchg")


class GlobalUse(NamedTuple):
    """What an op does to global memory."""

    writes: bool
    buffers: frozenset[str] | None  # the names of the kernel's pointers; None if it may be any memory
    is_transfer: bool = False

    def conflicts(self, other: GlobalUse) -> bool:
        """Whether their order matters, even if no two pointers overlap."""
        if not (self.writes or other.writes):
            return False
        return self.buffers is None or other.buffers is None or not self.buffers.isdisjoint(other.buffers)


# Also of an atomic, a poll or a wide fence, which stands for the accesses of other workgroups.
ANYTHING = GlobalUse(True, None)


class Traffic:
    """Make it within the graph's `term_scope`. Afterwards it reads no terms."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.structure = Structure(graph)
        self._variables = Variables(graph, self.structure)
        self._polls = set(self._find_polls())
        self.uses: dict[Instruction, set[GlobalUse]] = {}
        self.sites: dict[Operation, list[Instruction]] = defaultdict(
            list
        )  # one for each call that runs the op
        self._places: dict[Instruction, tuple[Block, int]] = {}
        for block in self.structure.order:
            for index, instruction in enumerate(block.instructions):
                self.sites[instruction.op].append(instruction)
                self._places[instruction] = block, index
                if uses := set(self._uses(instruction)):
                    self.uses[instruction] = uses

    def _find_polls(self) -> Iterator[Instruction]:
        """The ops of each loop that decide whether it goes on."""
        for loop in self.structure.loops.values():
            inside = {instruction for block in loop.body for instruction in block.instructions}
            if any(
                isinstance(e, GlobalAccess)
                for instruction in inside
                for e in self.graph.effects.get(instruction, ())
            ):
                exits = (block for block in loop.body if any(e.target not in loop.body for e in block.edges))
                conditions = [block.condition for block in exits if block.condition]
                yield from inside.intersection(reached(conditions, inputs_of))

    def _buffers(self, address: Term) -> frozenset[str] | None:
        objects = objects_of(self.graph.context, address)
        return None if objects is None else frozenset(each.name for each in objects)

    def _remote_buffers(self, transfer: Transfer) -> frozenset[str] | None:
        """A tensor descriptor has its address in two words, so there it is any pointer that they involve."""
        if not transfer.tile:
            return None if transfer.hidden else self._buffers(transfer.remote()[0])
        variables = self._variables

        def sources(variable: Symbol) -> list[Symbol]:
            terms = [value for _, _, value in variables.moves(variable)]
            terms += (define.term for _, define in variables.definitions(variable))
            return [inner for term in terms for inner in symbols(term)]

        found = reached(
            (each for word in transfer.remote()[_ADDRESS_WORDS] for each in symbols(word)), sources
        )
        if any(
            define.source not in ("term", "lanes")
            for variable in found
            for _, define in variables.definitions(variable)
        ):
            return None
        return frozenset(each.name for each in found if each.role == "pointer") or None

    def _is_opaque(self, instruction: Instruction) -> bool:
        """Whether it is a call without a body, or an op that is not modelled and may touch memory."""
        opcode = instruction.opcode
        if opcode == "call":
            return True
        if is_modelled(opcode) or not may_act(opcode):
            return False
        return not instruction.op.results or bool(_TOUCHES_MEMORY.search(opcode)) or takes_memory(instruction)

    def _uses(self, instruction: Instruction) -> Iterator[GlobalUse]:
        if self._is_opaque(instruction) or global_fence_scope(instruction) not in ("", "workgroup"):
            yield ANYTHING
        for effect in self.graph.effects.get(instruction, ()):
            if isinstance(effect, Transfer):
                yield GlobalUse(not effect.writes, self._remote_buffers(effect), is_transfer=True)
            elif isinstance(effect, Unknown):
                yield ANYTHING
            elif isinstance(effect, GlobalAccess):
                synchronizes = (
                    instruction in self._polls
                    or _SYNCHRONIZES.search(instruction.opcode)
                    or is_ordered(instruction)
                )
                if synchronizes or effect.base is None:
                    yield ANYTHING
                else:
                    yield GlobalUse(effect.writes, self._buffers(effect.base()))

    def walk[State: Hashable](
        self,
        starts: Iterable[Instruction],
        state: State,
        step: Callable[[Instruction, State], State | None],
        *,
        backward: bool = False,
    ) -> Iterator[tuple[Instruction | None, State]]:
        """Each instruction on a path from `starts`, with the state ahead of it. None is the end.

        `step` gives the state past a instruction, or None to end the path.
        """
        pending: list[tuple[Block, int | None, State]] = [
            (*self._places[instruction], state) for instruction in starts
        ]
        entered, seen = set[tuple[Block, State]](), set[tuple[Instruction, State]]()
        while pending:
            block, index, now = pending.pop()
            if backward:
                sites, following = block.instructions[:index][::-1], self.structure.predecessors[block]
            else:
                sites = block.instructions if index is None else block.instructions[index + 1 :]
                following = [edge.target for edge in block.edges]
            for instruction in sites:
                if (instruction, now) in seen:
                    break
                seen.add((instruction, now))
                yield instruction, now
                if (later := step(instruction, now)) is None:
                    break
                now = later
            else:
                if not following:
                    yield None, now
                pending += ((each, None, now) for each in following if (each, now) not in entered)
                entered.update((each, now) for each in following)
