"""Loops, post-dominators and control dependence of a graph."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from asynclint.cfg.graph import Block, Graph
from asynclint.semantics.site import Site
from asynclint.source.errors import GaveUp
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import Symbol


@dataclass(eq=False)
class Loop:
    head: Block
    body: set[Block]
    parent: "Loop | None" = None
    carried: list[Symbol] = field(default_factory=list)  # the roots that its back edges assign
    counters: list[Symbol] = field(default_factory=list)  # those of them that only ever get added to
    # The carried roots that loops inside it change, and those loops' own roots for them.
    shared: dict[Symbol, "Loop"] = field(default_factory=dict)
    barrier_depth: int = 0  # how deep the loops go, from this one down, in which waves wait for each other

    def encloses(self, inner: "Loop | None") -> bool:
        return inner is not None and inner.head in self.body


class Structure:
    """Covers the nodes that the entry reaches. `order` has each before those that it dominates."""

    def __init__(self, graph: Graph) -> None:
        entry, self.exit = graph.nodes[:2]
        self.order = [entry, self.exit]
        self.rank = {entry: 0, self.exit: 1}
        self.predecessors: dict[Block, list[Block]] = {entry: [], self.exit: [entry]}
        self.loops: dict[Block, Loop] = {}  # by head
        self.innermost: dict[Block, Loop] = {}
        self.post_dominators = {entry: self.exit}
        # The branches that decide directly whether a node runs.
        self.control_dependences: dict[Block, set[Block]] = {entry: set(), self.exit: set()}
        if graph.nodes[2:]:
            self._analyse(graph)

    def _analyse(self, graph: Graph) -> None:
        # Slower to load than most kernels are to check, and a single block has no use for it.
        import networkx as nx

        entry = graph.nodes[0]
        cfg: nx.DiGraph[Block] = nx.DiGraph()
        cfg.add_edges_from((node, edge.target) for node in graph.nodes for edge in node.edges)
        self.order = list(nx.dfs_postorder_nodes(cfg, entry))[::-1]
        self.rank = {node: number for number, node in enumerate(self.order)}
        cfg.remove_nodes_from([node for node in graph.nodes if node not in self.rank])
        if self.exit not in self.rank:
            self.rank[self.exit] = len(self.order)
            self.order.append(self.exit)
            cfg.add_node(self.exit)
        self.predecessors = {node: list(cfg.predecessors(node)) for node in cfg}
        if back := [(latch, head) for latch, head in cfg.edges if self.rank[head] <= self.rank[latch]]:
            self._find_loops(back, nx.immediate_dominators(cfg, entry))
        backward, ending = cfg.reverse(), self.before([self.exit])
        # A loop without an exit gets one here, so that all nodes have a post-dominator.
        backward.add_edges_from((self.exit, head) for head in self.loops if head not in ending)
        self.post_dominators = nx.immediate_dominators(backward, self.exit)
        self.control_dependences = nx.dominance_frontiers(backward, self.exit)

    def _find_loops(self, back: list[tuple[Block, Block]], dominators: dict[Block, Block]) -> None:
        for latch, head in back:
            above = latch
            while self.rank[above] > self.rank[head]:
                above = dominators[above]
            if above is not head:
                raise GaveUp("this loop has more than one entry", "give it a single header", latch.op)
            body, pending = self.loops.setdefault(head, Loop(head, {head})).body, [latch]
            while pending:
                if (node := pending.pop()) not in body:
                    body.add(node)
                    pending += self.predecessors[node]
        for loop in sorted(self.loops.values(), key=lambda each: self.rank[each.head]):
            loop.parent = self.innermost.get(loop.head)
            self.innermost.update(dict.fromkeys(loop.body, loop))

    @cached_property
    def homes(self) -> dict[Site, Block]:
        return {site: node for node in self.order for site in node.sites}

    def before(self, nodes: Iterable[Block]) -> set[Block]:
        """The nodes from which at least one edge leads on to one of these."""
        earlier = self.predecessors
        return reached((each for node in nodes for each in earlier.get(node, ())), earlier.__getitem__)

    def all_control_dependences(self, nodes: Iterable[Block]) -> set[Block]:
        """The branches that decide whether one of these runs, directly or not."""
        return reached(
            (each for node in nodes for each in self.control_dependences[node]),
            self.control_dependences.__getitem__,
        )
