"""Where a kernel's ops stand in its control flow, for deciding on edits."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from asynclint.cfg.graph import Graph
from asynclint.cfg.slicing import Slicer
from asynclint.cfg.structure import Structure
from asynclint.frontends.kernel_ops import KernelOps
from asynclint.ir.builder import Block
from asynclint.ir.effects import Signal
from asynclint.source.operations import Operation


class Point(NamedTuple):
    """A place between two statements."""

    op: Operation
    after: bool = False


def enclosing(op: Operation) -> Iterator[Operation]:
    """The op, and the ops around it within its function."""
    return takewhile(lambda each: not each.may_be_kernel, (op, *op.ancestors()))


def uneven_barriers(slicer: Slicer) -> set[Operation]:
    """The barriers that the waves of a workgroup may not all reach equally often."""

    def is_uneven(block: Block) -> bool:
        conditions = (branch.condition for branch in slicer.structure.all_control_dependences([block]))
        return any(slicer.variables.divergence(slicer.graph.term(each)) for each in conditions if each)

    signals = {block: [each.op for each in found[Signal]] for block, found in slicer.effects.items()}
    return {op for block, ops in signals.items() if ops and is_uneven(block) for op in ops}


class KernelIndex(KernelOps):
    """A kernel's ops, with their blocks and loops. Make it within the graph's `term_scope`."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.function, graph.context.launch, graph.effects)
        self.is_machine_code = graph.context.is_machine_code
        self.structure = Structure(graph)
        self.blocks = {
            instruction.op: block for block in self.structure.order for instruction in block.instructions
        }
        self._before = lru_cache(maxsize=1)(lambda block: self.structure.before([block]))

    def loop_depth(self, op: Operation) -> int:
        loop, depth = self.structure.innermost.get(self.blocks[op]) if op in self.blocks else None, 0
        while loop is not None:
            loop, depth = loop.parent, depth + 1
        return depth

    def shares_loop(self, inner: Operation, other: Operation) -> bool:
        """Whether `other` is within the innermost loop around `inner`, if there is one."""
        loop = self.structure.innermost.get(self.blocks[inner]) if inner in self.blocks else None
        return loop is None or self.blocks.get(other) in loop.body

    def may_precede(self, first: Operation, second: Operation) -> bool:
        one, two = self.blocks.get(first), self.blocks.get(second)
        if one is None or two is None:
            return False
        return one in self._before(two) or (one is two and first.start < second.start)
