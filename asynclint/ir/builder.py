"""Blocks, and the builder with which a front end adds a kernel's code to its control-flow graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx

from asynclint.ir.instruction import Details, Instruction, Phi
from asynclint.ir.types import UNKNOWN, Type
from asynclint.source.errors import GaveUp
from asynclint.source.operations import Operation

MAX_INLINED_OPS = 200_000


class Edge(NamedTuple):
    target: Block
    arguments: list[tuple[Phi, Instruction]]


class Block:
    """A basic block. With a condition it has two edges, and takes the first where that holds."""

    __slots__ = ("_successors", "condition", "depth", "instructions", "op")

    def __init__(self, cfg: nx.DiGraph[Block], op: Operation, depth: int) -> None:
        self.op = op  # the branch that ends it, or else the op that began it
        self.depth = depth  # of calls
        self.instructions: list[Instruction] = []
        self.condition: Instruction | None = None
        cfg.add_node(self)
        self._successors: Mapping[Block, Mapping[str, Any]] = cfg.succ[self]

    @property
    def edges(self) -> list[Edge]:
        return [Edge(target, data["arguments"]) for target, data in self._successors.items()]


class _Frame(NamedTuple):
    """A function whose code is being added, and where its returns go."""

    function: Operation
    end: Block
    results: Sequence[Phi]


class Builder:
    """Inlines each call as it goes."""

    def __init__(self, kernel: Operation) -> None:
        self.cfg: nx.DiGraph[Block] = nx.DiGraph()
        self.entry, self.exit = Block(self.cfg, kernel, 0), Block(self.cfg, kernel, 0)
        self.phis: list[Phi] = []
        self.returned: list[Instruction] = []  # by the kernel itself
        self.added: dict[Instruction, int] = {}  # in order, each with its depth of calls
        self._frames = [_Frame(kernel, self.exit, ())]
        self._inlined = 0

    def block(self, op: Operation) -> Block:
        return Block(self.cfg, op, len(self._frames) - 1)

    def phi(self, op: Operation, label: str, type_: Type = UNKNOWN) -> Phi:
        self.phis.append(Phi(op, label, type_))
        return self.phis[-1]

    def add(self, block: Block, instruction: Instruction) -> None:
        block.instructions.append(instruction)
        self.added[instruction] = block.depth

    def add_unknown(self, block: Block, op: Operation, reason: str, advice: str, **immediates: Any) -> None:
        """Adds something that is not modelled, so that the kernel is `undecided`."""
        self.add(
            block,
            Instruction(
                "unknown", op, (), Details(immediates={"reason": reason, "advice": advice, **immediates})
            ),
        )

    def link(
        self, source: Block, target: Block, phis: Iterable[Phi] = (), values: Iterable[Instruction] = ()
    ) -> None:
        """Ends a block with a jump."""
        arguments = list(zip(phis, values, strict=False))
        for phi, value in arguments:
            phi.operands.append(value)
        self.cfg.add_edge(source, target, arguments=arguments)

    def branch(self, source: Block, op: Operation, condition: Instruction) -> tuple[Block, Block]:
        """Ends a block with a branch. Returns new blocks for where the condition holds, and where not."""
        source.op, source.condition = op, condition
        sides = self.block(op), self.block(op)
        for side in sides:
            self.link(source, side)
        return sides

    def split(self, block: Block, index: int) -> Block:
        """Moves a block's instructions from this one on, and its edges, to a new block, and returns that."""
        tail = Block(self.cfg, block.op, block.depth)
        block.instructions, tail.instructions = block.instructions[:index], block.instructions[index:]
        block.condition, tail.condition = None, block.condition
        for target, arguments in block.edges:
            self.cfg.remove_edge(block, target)
            self.cfg.add_edge(tail, target, arguments=arguments)
        return tail

    def leave(self, block: Block, values: Sequence[Instruction] = ()) -> None:
        """Ends a block with a return."""
        if len(self._frames) == 1:
            self.returned += values
        self.link(block, self._frames[-1].end, self._frames[-1].results, values)

    def call_unknown(self, block: Block, call: Instruction, results: Sequence[Phi]) -> Block:
        """Adds a `call` of a function whose body is not here. Returns the block that follows it."""
        self.add(block, call)
        types = call.details.result_types or [call.details.type]
        values = [
            Instruction("fresh", call.op, (), Details(types[min(n, len(types) - 1)]))
            for n in range(len(results))
        ]
        for value in values:
            self.add(block, value)
        after = self.block(call.op)
        self.link(block, after, results, values)
        return after

    def call(
        self,
        block: Block,
        call: Instruction,
        results: Sequence[Phi],
        callee: Operation,
        add_body: Callable[[Block], None],
        is_noinline: bool,
    ) -> Block:
        """Inlines a call. `add_body` adds the callee's code, from the block that it is given."""
        if any(frame.function is callee for frame in self._frames):
            reason = f"`@{call.immediates['symbol']}` calls itself"
            self.add_unknown(block, call.op, reason, "write the recursion as a loop")
            return self.call_unknown(block, Instruction("inert", call.op, (), call.details), results)
        self._inlined += 1 + sum(len(each.ops) for each in callee.regions[0])
        if self._inlined > MAX_INLINED_OPS:
            reason = f"its calls expand to more than {MAX_INLINED_OPS:,} ops"
            raise GaveUp(reason, "check its parts apart", call.op)
        after = self.block(call.op)
        entry, end = (Block(self.cfg, call.op, len(self._frames)) for _ in range(2))
        details = Details(immediates={"noinline": is_noinline})
        self.link(block, entry)
        self.add(entry, Instruction("call.enter", call.op, (), details))
        self._frames.append(_Frame(callee, end, results))
        add_body(entry)
        self._frames.pop()
        self.add(end, Instruction("call.leave", call.op, (), details))
        self.link(end, after)
        return after
