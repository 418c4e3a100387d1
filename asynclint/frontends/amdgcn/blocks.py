"""The steps and basic blocks of machine code, and their order. Each loop is given a single header."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import networkx as nx

from asynclint.frontends.amdgcn.decoding import Decoded
from asynclint.ir.instruction import Details, Instruction
from asynclint.source.errors import GaveUp
from asynclint.source.operations import Operation
from asynclint.symbolic.closure import reached

if TYPE_CHECKING:
    from asynclint.frontends.amdgcn.values import RegisterValues

_NO_DETAILS = Details()
_NO_OPERANDS: list[Instruction] = []
_MAX_SPLITS = 32
_MAX_GROWTH = 4  # of the code, through copies


class Step(Instruction):
    """One copy of an instruction. Its operands are registers, whose values `RegisterValues` gives."""

    __slots__ = ("decoded", "idle_counters", "index", "node", "position", "reads_at", "registers", "stale")
    registers: RegisterValues

    def __init__(self, op: Operation, decoded: Decoded, position: int, index: int, node: Node) -> None:
        self.opcode = "machine" if decoded.row.effects else "inert"
        self.op, self._operands, self._details = op, _NO_OPERANDS, _NO_DETAILS
        self.decoded = decoded
        self.position: int = position  # in the text
        self.index = self.reads_at = index  # among the steps; both halves of a VOPD pair read at the first
        self.node = node
        self.stale = 0  # a bitset of the registers that a load from memory may still be filling
        self.idle_counters: frozenset[str] = (
            frozenset()
        )  # of a wait: those in which it has nothing to complete


@dataclass(eq=False, slots=True)
class Node:
    """A basic block. With two successors, its last step is a branch, which takes the first."""

    start: int = 0  # its steps
    end: int = 0
    successors: list[Node] = field(default_factory=list)
    predecessors: list[Node] = field(default_factory=list)
    dominator: Node | None = None
    rank: int = 0  # its place in reverse postorder
    leaves: bool = False  # it runs off the end of inline assembly

    @property
    def heads_loop(self) -> bool:
        return any(each.rank >= self.rank for each in self.predecessors)


class Blocks:
    """`nodes` are those that the entry reaches, in reverse postorder. The first is empty."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.nodes: list[Node] = []
        self.frontiers: dict[Node, set[Node]] = {}  # of dominance

    def reachable_steps(self) -> list[Step]:
        return [step for node in self.nodes for step in self.steps[node.start : node.end]]

    def order(self, entry: Node) -> None:
        if not (only := entry.successors[0]).successors:  # as most inline assembly is
            self.nodes, self.frontiers = [entry, only], {entry: set(), only: set()}
            only.rank, only.dominator, only.predecessors = 1, entry, [entry]
            return
        most_steps = _MAX_GROWTH * len(self.steps)
        for _ in range(_MAX_SPLITS):
            graph = self._rank(entry)
            backward = (
                (node, head) for node in self.nodes for head in node.successors if head.rank <= node.rank
            )
            latch, head = next((edge for edge in backward if not _dominates(edge[1], edge[0])), (None, entry))
            if latch is None:
                self.frontiers = nx.dominance_frontiers(graph, entry)
                return
            op = self.steps[max(latch.end - 1, 0)].op
            if len(self.steps) > most_steps:
                break
            self._split(graph, head)
        raise GaveUp("this loop has more than one entry", "give it a single header", op)

    def _rank(self, entry: Node) -> nx.DiGraph[Node]:
        graph: nx.DiGraph[Node] = nx.DiGraph()
        pending = [entry]
        while pending:
            node = pending.pop()
            pending += (each for each in node.successors if each not in graph)
            graph.add_edges_from((node, each) for each in node.successors)
        self.nodes = list(nx.dfs_postorder_nodes(graph, entry))[::-1]
        dominators = nx.immediate_dominators(graph, entry)
        for rank, node in enumerate(self.nodes):
            node.rank, node.dominator, node.predecessors = rank, dominators[node] if rank else None, []
        for node in self.nodes:
            for successor in node.successors:
                successor.predecessors.append(node)
        return graph

    def _split(self, graph: nx.DiGraph[Node], inside: Node) -> None:
        """Makes one entry of a cycle its header. The others get a copy of the code that leads to it."""
        above = inside.dominator
        assert above is not None
        below = graph.subgraph(each for each in self.nodes if each is not above and _dominates(above, each))
        cycle = {inside} | (nx.descendants(below, inside) & nx.ancestors(below, inside))
        entries = [each for each in self.nodes if each in cycle and not cycle.issuperset(each.predecessors)]

        def leading_to(header: Node) -> set[Node]:
            others = (each for each in entries if each is not header)
            return reached(others, lambda node: cycle.intersection(node.successors) - {header})

        copied = min(map(leading_to, entries), key=lambda nodes: sum(each.end - each.start for each in nodes))
        copies = {node: self._copy(node) for node in self.nodes if node in copied}
        for node in (*(each for each in self.nodes if each not in cycle), *copies.values()):
            node.successors = [copies.get(each, each) for each in node.successors]

    def _copy(self, node: Node) -> Node:
        shift = len(self.steps) - node.start
        copy = Node(node.start + shift, node.end + shift, list(node.successors))
        for step in self.steps[node.start : node.end]:
            self.steps.append(Step(step.op, step.decoded, step.position, step.index + shift, copy))
            self.steps[-1].reads_at = step.reads_at + shift
        return copy


def _dominates(above: Node, node: Node) -> bool:
    while node.rank > above.rank and node.dominator is not None:
        node = node.dominator
    return node is above
