"""What a kernel's ops do and where they stand, for deciding on edits."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple, TypeAlias

from asynclint.cfg.graph import Graph
from asynclint.cfg.slicing import Slicer
from asynclint.cfg.structure import Structure
from asynclint.ir.builder import Block
from asynclint.ir.effects import BarrierWait, CounterWait, Effect, Fence, MarkWait, Signal
from asynclint.ir.instruction import Instruction
from asynclint.semantics.site import Site
from asynclint.source.operations import Operation
from asynclint.target.queues import Counter

Queue: TypeAlias = Counter | None  # None for marks


class Point(NamedTuple):
    """A place between two statements."""

    op: Operation
    after: bool = False


def count_in(wait: Effect, queue: Queue) -> int | None:
    if isinstance(wait, MarkWait):
        return wait.count if queue is None else None
    return wait.counts.get(queue) if isinstance(wait, CounterWait) and queue is not None else None


def block_of(op: Operation) -> list[Operation]:
    regions = op.parent.regions if op.parent else ()
    return next((block.ops for region in regions for block in region if op in block.ops), [op])


def following(op: Operation) -> list[Operation]:
    block = block_of(op)
    return block[block.index(op) + 1 :]


def preceding(op: Operation) -> list[Operation]:
    """Nearest first."""
    block = block_of(op)
    return block[: block.index(op)][::-1]


def enclosing(op: Operation) -> Iterator[Operation]:
    """The op, and the ops around it within its function."""
    return takewhile(lambda each: not each.may_be_kernel, (op, *op.ancestors()))


def after(op: Operation) -> Point | None:
    """None past an op with regions that ends its block, since its end is not recorded."""
    rest = following(op)
    return Point(rest[0]) if rest else None if op.regions else Point(op, after=True)


def uneven_barriers(slicer: Slicer) -> set[Operation]:
    """The barriers that the waves of a workgroup may not all reach equally often."""

    def is_uneven(node: Block) -> bool:
        conditions = (branch.condition for branch in slicer.structure.all_control_dependences([node]))
        return any(slicer.variables.divergence(slicer.graph.term(each)) for each in conditions if each)

    signals = {node: [each.op for each in found[Signal]] for node, found in slicer.effects.items()}
    return {op for node, ops in signals.items() if ops and is_uneven(node) for op in ops}


class KernelIndex:
    """Make it within the graph's `term_scope`. Afterwards it reads no terms."""

    def __init__(self, graph: Graph) -> None:
        self.function = graph.function
        self.launch = graph.context.launch
        self.structure = Structure(graph)
        self.nodes = {
            instruction.op: node for node in self.structure.order for instruction in node.instructions
        }
        self._before = lru_cache(maxsize=1)(lambda node: self.structure.before([node]))
        self.sites: dict[Operation, Instruction] = {}
        self.effects: dict[Operation, list[Effect]] = {}
        self.bits: dict[Operation, int] = {}  # of each packed wait
        for instruction, effects in graph.effects.items():
            if instruction.op not in self.sites:
                self.sites[instruction.op], self.effects[instruction.op] = instruction, effects
                if instruction.opcode.endswith("waitcnt") and isinstance(
                    bits := Site(graph.context, instruction).argument("bitfield", 0), int
                ):
                    self.bits[instruction.op] = bits

    def has(self, op: Operation, *kinds: type[Effect]) -> bool:
        return any(isinstance(effect, kinds) for effect in self.effects.get(op, ()))

    def only(self, op: Operation, *kinds: type[Effect]) -> bool:
        return op in self.effects and all(isinstance(effect, kinds) for effect in self.effects[op])

    def count(self, op: Operation, queue: Queue) -> int | None:
        counts = (count_in(effect, queue) for effect in self.effects.get(op, ()))
        return next((count for count in counts if count is not None), None)

    def loop_depth(self, op: Operation) -> int:
        loop, depth = self.structure.innermost.get(self.nodes[op]) if op in self.nodes else None, 0
        while loop is not None:
            loop, depth = loop.parent, depth + 1
        return depth

    def shares_loop(self, inner: Operation, other: Operation) -> bool:
        """Whether `other` is within the innermost loop around `inner`, if there is one."""
        loop = self.structure.innermost.get(self.nodes[inner]) if inner in self.nodes else None
        return loop is None or self.nodes.get(other) in loop.body

    def may_precede(self, first: Operation, second: Operation) -> bool:
        one, two = self.nodes.get(first), self.nodes.get(second)
        if one is None or two is None:
            return False
        return one in self._before(two) or (one is two and first.start < second.start)

    def fence(self, op: Operation) -> str:
        """`acquire`, `release` for any other fence, or nothing."""
        if not self.has(op, Fence) or self.sites[op].opcode != "fence":
            return ""
        return "acquire" if self.sites[op].immediates["ordering"] == "acquire" else "release"

    def is_local_fence(self, op: Operation) -> bool:
        return bool(self.fence(op)) and self.sites[op].immediates["spaces"] == {"local"}

    def barrier_ops(self, signal: Operation) -> list[Operation]:
        """A barrier with its fences, and a signal with the wait that directly follows it."""
        rest = following(signal)
        split = rest[:1] if self.only(signal, Signal) and rest and self.has(rest[0], BarrierWait) else []
        ops = [signal, *split]
        release = [op for op in preceding(signal)[:1] if self.fence(op) == "release"]
        acquire = [op for op in following(ops[-1])[:1] if self.fence(op) == "acquire"]
        return release + ops + acquire
