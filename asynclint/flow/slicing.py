"""Keeps the effects, and the values and branches that they depend on."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from asynclint.dialects.site import Site
from asynclint.domain.effects import (
    Access,
    Arrive,
    Assume,
    BarrierWait,
    Contents,
    Counter,
    CounterWait,
    Define,
    Effect,
    GlobalAccess,
    Poll,
    Returned,
    Signal,
    Transfer,
    Unknown,
    Usage,
    Use,
)
from asynclint.domain.terms import LANE, Symbol, Term, symbols
from asynclint.flow.cells import add_cell_effects
from asynclint.flow.graph import Graph, Node
from asynclint.flow.holders import Holdings
from asynclint.flow.masks import loose_roots, separate_masks
from asynclint.flow.program import Block, Exit, Holds, Program
from asynclint.flow.roots import Roots, roots_of
from asynclint.flow.structure import Loop, Structure
from asynclint.ir.reach import reached

_COUNTING = Holds.EFFECTS | Holds.COUNTS
_BLOCKING = _COUNTING | Holds.BLOCKS
_SEES_USES = (Transfer, Signal)  # it matters to these that an earlier read is complete


class Slicer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.structure = structure = Structure(graph)
        self.roots = Roots(graph, structure)
        for effects in graph.effects.values():
            for effect in effects:
                separate_masks(effect)
        add_cell_effects(graph, structure, self.roots)
        self.holdings = Holdings(graph, structure)
        self.effects = {
            node: [effect for site in node.sites for effect in graph.effects.get(site, ())]
            for node in structure.order
        }
        waits = {
            node: [e for e in effects if isinstance(e, CounterWait)] for node, effects in self.effects.items()
        }
        # The counters in which the number of instructions matters, and not only their order.
        self.counted = {c for found in waits.values() for wait in found for c, n in wait.counts.items() if n}
        counting = {
            node for node, found in waits.items() if any(wait.counts.get(Counter.VM) for wait in found)
        }
        self.ticking = counting | structure.before(counting)
        seeing = {
            node
            for node, effects in self.effects.items()
            if any(isinstance(each, _SEES_USES) for each in effects)
        }
        self.using = structure.before(seeing)
        self.steps = {node: self._steps(node) for node in structure.order}

    def _steps(self, node: Node) -> dict[Site, list[Effect]]:
        """Each site's effects. Uses are gathered, and put off to the next effect that can tell."""
        steps: dict[Site, list[Effect]] = {}
        used: set[int] = set()
        last = None
        for site in node.sites:
            if site in self.holdings.uses:
                used |= self.holdings.uses[site]
                last = site
            for effect in self.graph.effects.get(site, ()):
                if used and isinstance(effect, _SEES_USES):
                    steps.setdefault(site, []).append(Use(site.op, frozenset(used)))
                    used = set()
                if not isinstance(effect, Usage) and (
                    node in self.ticking or not isinstance(effect, GlobalAccess)
                ):
                    steps.setdefault(site, []).append(effect)
        if used and last and node in self.using:
            steps.setdefault(node.sites[-1], []).append(Use(last.op, frozenset(used)))
        return steps

    def holds(self, effect: Effect) -> Holds:
        if isinstance(effect, (Signal, BarrierWait, Poll)):
            return _BLOCKING
        if isinstance(effect, Transfer):
            quiet = effect.family.counter not in self.counted and not (effect.tile and effect.tile.arrives)
        elif isinstance(effect, Access):
            quiet = Counter.DS not in self.counted
        else:
            quiet = isinstance(effect, (Use, Unknown, Returned))
        return Holds.EFFECTS if quiet else _COUNTING

    def program(self, tracked: Collection[Transfer] = ()) -> Program:
        """`tracked` are the transfers whose global side is needed too."""
        return _Slice(self, tracked).program()


class _Slice:
    def __init__(self, slicer: Slicer, tracked: Collection[Transfer]) -> None:
        self.slicer = slicer
        self.structure, self.roots = slicer.structure, slicer.roots
        self.needed: set[Symbol] = set()
        self.pending: list[Term] = []
        self.branches: dict[Node, Holds] = {}
        self.moves: dict[tuple[Node, Node], dict[Symbol, Term]] = {}
        self.homes = {site: node for node in self.structure.order for site in node.sites}
        transfers = [
            e
            for effects in slicer.effects.values()
            for e in effects
            if isinstance(e, Transfer) and e.is_legal
        ]
        self.sources = {transfer: transfer.remote() for transfer in tracked}
        self.uniform = {
            t: tuple(word for word in t.uniform if self.roots.spread(word) == LANE) for t in transfers
        }
        self.indices = {
            transfer: tuple(
                (dimension, index, size)
                for dimension, (index, size) in enumerate(transfer.indices)
                if isinstance(size, int) and all(symbol.role == "root" for symbol in symbols(index))
            )
            for transfer in transfers
        }
        self.contents: dict[Access, Contents] = {}
        self._stored: set[Symbol] | None = None

    def terms(self, step: Effect) -> tuple[Term, ...]:
        if isinstance(step, Access) and step in self.contents:
            return (*step.terms(), *(value for _, _, value in self.contents[step]))
        if not isinstance(step, Transfer):
            return step.terms()
        if not step.is_legal:
            return ()
        indices = (index for _, index, _ in self.indices[step])
        return (*step.terms(), *self.sources.get(step, ()), *self.uniform[step], *indices)

    def keep(self, node: Node, holds: Holds) -> None:
        """Keeps the branches that decide whether a node runs."""
        pending = [node]
        while pending:
            for branch in self.structure.deciders[pending.pop()]:
                known = self.branches.get(branch)
                if known is None and branch.condition is not None:
                    self.pending.append(branch.condition.as_term())
                if known is None or holds & ~known:
                    self.branches[branch] = holds | (known or 0)
                    pending.append(branch)

    def close(self) -> None:
        while self.pending:
            for symbol in symbols(self.pending.pop()):
                if symbol not in self.needed:
                    self.needed.add(symbol)
                    self._need(symbol)

    def _need(self, root: Symbol) -> None:
        for source, target, value in self.roots.moves(root):
            self.moves.setdefault((source, target), {})[root] = value
            self.pending.append(value)
            self.keep(source, Holds(0))
        for site, define in self.roots.definitions(root):
            self.pending.append(define.term)
            if site in self.homes:
                self.keep(self.homes[site], Holds(0))

    def _follow_stores(self) -> None:
        """Where a scalar from LDS matters, so do those that whole waves store."""
        if any(define.part for root in self.needed for _, define in self.roots.definitions(root)):
            for store in (each for effects in self.slicer.effects.values() for each in effects):
                if (
                    isinstance(store, Access)
                    and store.contents
                    and self.roots.spread(store.pieces[0].address) < LANE
                ):
                    self.contents[store] = store.contents()
                    self.pending += self.terms(store)
            self.close()

    def _is_written(self, address: Term) -> bool:
        """Whether the kernel may store to the global memory at an address."""
        if self._stored is None:
            self._stored = set()
            for effect in (each for effects in self.slicer.effects.values() for each in effects):
                if isinstance(effect, GlobalAccess) and effect.writes and effect.base:
                    self._stored |= self._pointers(effect.base())
        return not self._stored.isdisjoint(self._pointers(address))

    def _pointers(self, address: Term) -> set[Symbol]:
        def sources(root: Symbol) -> list[Symbol]:
            return [inner for _, _, value in self.roots.moves(root) for inner in symbols(value)]

        return {symbol for symbol in reached(symbols(address), sources) if symbol.role == "pointer"}

    def _defines(self, site: Site) -> Iterable[Define]:
        for define in site.defines or ():
            if define.symbol in self.needed and self.roots.definitions(define.symbol):
                changes = define.source == "load" and self._is_written(define.term)
                yield replace(define, source="opaque") if changes else define

    def _is_kept(self, step: Effect) -> bool:
        if isinstance(step, Assume) and step.condition != 0:
            return not self.needed.isdisjoint(symbols(step.condition)) and self.needed >= set(
                roots_of(step.condition)
            )
        return not isinstance(step, Define) or step.symbol in self.needed

    def program(self) -> Program:
        slicer, order = self.slicer, self.structure.order
        for node in order:
            steps = [
                s for each in slicer.steps[node].values() for s in each if not isinstance(s, (Assume, Define))
            ]
            for holds in {slicer.holds(step) for step in steps}:
                self.keep(node, holds)
            self.pending += [term for step in steps for term in self.terms(step)]
            if node in slicer.using and any(slicer.holdings.passed(edge) for edge in node.edges):
                self.keep(node, Holds(0))
        self.close()
        self._follow_stores()
        for head, loop in self.structure.loops.items():
            if any(
                branch in loop.body and branch in self.branches for branch in self.structure.deciders[head]
            ):
                self.keep(head, Holds.LOOP)
        self.close()
        blocks = {
            node: Block(node.op, self.structure.innermost.get(node), node in self.structure.loops)
            for node in order
        }
        for node, block in blocks.items():
            for site in node.sites:
                if site.defines:
                    block.steps += self._defines(site)
                if site in slicer.steps[node]:
                    block.steps += filter(self._is_kept, slicer.steps[node][site])
            self._connect(node, blocks)
        for loop in self.structure.loops.values():
            back = [self.moves.get((source, loop.head), {}) for source in loop.body]
            loop.carried = sorted({root for moves in back for root in moves})
            loop.counters = [root for root in loop.carried if self.roots.is_counter(root, loop)]
            for root in loop.carried:
                if inner := self.roots.sharers(root, loop):
                    loop.shared |= {root: loop, **inner}
        for block in blocks.values():
            if block.loop and any(slicer.holds(step) & Holds.BLOCKS for step in block.steps):
                around: Loop | None = block.loop
                depth = 1
                while around and around.barrier_depth < depth:
                    around.barrier_depth, around, depth = depth, around.parent, depth + 1
        kept = self._entered(blocks[order[0]], list(blocks.values()))
        self._find_live(kept)
        graph = slicer.graph
        loose = loose_roots(kept, self.roots, self.sources)
        return Program(
            graph.context,
            graph.function,
            kept,
            self.sources,
            self.uniform,
            self.indices,
            self.contents,
            loose,
        )

    def _connect(self, node: Node, blocks: dict[Node, Block]) -> None:
        block, holdings = blocks[node], self.slicer.holdings
        if node.condition is not None:
            block.join = blocks[self.structure.joins[node]]
            if node not in self.branches:
                block.exits = [Exit(block.join)]
                return
            block.condition, block.holds = node.condition.as_term(), self.branches[node]
        for edge in node.edges:
            loop = self.structure.loops.get(edge.target)
            expired = holdings.defined_in(loop.body) if loop and node in loop.body else frozenset()
            moves = self.moves.get((node, edge.target), {})
            block.exits.append(Exit(blocks[edge.target], moves, holdings.passed(edge), expired))

    @staticmethod
    def _entered(entry: Block, blocks: list[Block]) -> list[Block]:
        """Leaves out the sides of the branches that are skipped, and marks where the others meet."""
        found = reached([entry], lambda block: [exit_.target for exit_ in block.exits])
        targets = {entry}
        for target in (exit_.target for block in found for exit_ in block.exits):
            target.merges = target in targets
            targets.add(target)
        return [block for block in blocks if block in found]

    def _find_live(self, blocks: list[Block]) -> None:
        changed = True
        while changed:
            changed = False
            for block in reversed(blocks):
                live = set(symbols(block.condition))
                for exit_ in block.exits:
                    live |= exit_.target.live - exit_.moves.keys()
                    live.update(
                        s
                        for root, value in exit_.moves.items()
                        if root in exit_.target.live
                        for s in symbols(value)
                    )
                for step in reversed(block.steps):
                    if isinstance(step, Define):
                        live.discard(step.symbol)
                    for term in self.terms(step):
                        live.update(symbols(term))
                    if isinstance(step, (Poll, Arrive)):
                        live.discard(step.state if isinstance(step, Poll) else step.result)
                if live != block.live:
                    block.live, changed = frozenset(live), bool(self.structure.loops)
        for exit_ in (exit_ for block in blocks for exit_ in block.exits if exit_.moves):
            exit_.moves = {root: value for root, value in exit_.moves.items() if root in exit_.target.live}
