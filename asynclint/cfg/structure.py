"""Loops, post-dominators and control dependence of a graph."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import networkx as nx

from asynclint.cfg.graph import Graph
from asynclint.ir.builder import Block
from asynclint.ir.instruction import Instruction
from asynclint.source.errors import GaveUp
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import Symbol


@dataclass(eq=False)
class Loop:
    head: Block
    body: set[Block]
    parent: Loop | None = None
    carried: list[Symbol] = field(default_factory=list)  # the variables that its back edges assign
    counters: list[Symbol] = field(default_factory=list)  # those of them that only ever get added to
    # The carried variables that loops inside it change, and those loops' own variables for them.
    shared: dict[Symbol, Loop] = field(default_factory=dict)
    barrier_depth: int = 0  # how deep the loops go, from this one down, in which waves wait for each other

    def encloses(self, inner: Loop | None) -> bool:
        return inner is not None and inner.head in self.body


class Structure:
    """Covers the blocks that the entry reaches. `order` has each before those that it dominates."""

    def __init__(self, graph: Graph) -> None:
        cfg, entry, self.exit = graph.cfg, graph.entry, graph.exit
        self.order = list(nx.dfs_postorder_nodes(cfg, entry))[::-1]
        if self.exit not in self.order:
            self.order.append(self.exit)
        self.rank = {block: number for number, block in enumerate(self.order)}
        cfg = cfg if len(cfg) == len(self.order) else cfg.subgraph(self.order)
        self.predecessors = {block: list(cfg.pred[block]) for block in self.order}
        self._backward = cfg.reverse(copy=False)
        self.loops: dict[Block, Loop] = {}  # by head
        self.innermost: dict[Block, Loop] = {}
        if back := [(latch, head) for latch, head in cfg.edges if self.rank[head] <= self.rank[latch]]:
            self._find_loops(back, nx.immediate_dominators(cfg, entry))
        backward, ending = self._backward, self.before([self.exit])
        if endless := [head for head in self.loops if head not in ending]:
            # They get an exit here, so that all blocks have a post-dominator.
            backward = nx.DiGraph([*backward.edges, *((self.exit, head) for head in endless)])
        self.post_dominators = nx.immediate_dominators(backward, self.exit)
        # The branches that decide directly whether a block runs.
        self.control_dependences: dict[Block, set[Block]] = nx.dominance_frontiers(backward, self.exit)

    def _find_loops(self, back: list[tuple[Block, Block]], dominators: dict[Block, Block]) -> None:
        for latch, head in back:
            above = latch
            while self.rank[above] > self.rank[head]:
                above = dominators[above]
            if above is not head:
                raise GaveUp("this loop has more than one entry", "give it a single header", latch.op)
            body = self.loops.setdefault(head, Loop(head, {head})).body
            if latch is not head:
                body |= {latch, *nx.descendants(nx.restricted_view(self._backward, [head], []), latch)}
        for loop in sorted(self.loops.values(), key=lambda each: self.rank[each.head]):
            loop.parent = self.innermost.get(loop.head)
            self.innermost.update(dict.fromkeys(loop.body, loop))

    @cached_property
    def homes(self) -> dict[Instruction, Block]:
        return {instruction: block for block in self.order for instruction in block.instructions}

    def before(self, blocks: Iterable[Block]) -> set[Block]:
        """The blocks from which at least one edge leads on to one of these."""
        nearest = list({each: None for block in blocks for each in self.predecessors.get(block, ())})
        return {block for layer in nx.bfs_layers(self._backward, nearest) for block in layer}

    def all_control_dependences(self, blocks: Iterable[Block]) -> set[Block]:
        """The branches that decide whether one of these runs, directly or not."""
        return reached(
            (each for block in blocks for each in self.control_dependences[block]),
            self.control_dependences.__getitem__,
        )
