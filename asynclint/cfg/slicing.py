"""Keeps the effects, and the values and branches that they depend on."""

from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TypeVar

from asynclint.cfg.graph import Graph
from asynclint.cfg.lds_barriers import with_lds_barriers
from asynclint.cfg.liveness import find_live
from asynclint.cfg.load_results import GuaranteedLoadUses, LoadResults, LoadUses
from asynclint.cfg.masks import predicate_only_variables, separate_masks
from asynclint.cfg.pins import Pins
from asynclint.cfg.program import Exit, Holds, Program, SlicedBlock
from asynclint.cfg.structure import Loop, Structure
from asynclint.cfg.variables import Variables, variables_of
from asynclint.ir.builder import Block, Edge
from asynclint.ir.effects import (
    Access,
    Assume,
    BarrierWait,
    ByKind,
    Contents,
    CounterWait,
    Define,
    Effect,
    GlobalAccess,
    Poll,
    Returned,
    Signal,
    Transfer,
    Unknown,
    Use,
)
from asynclint.ir.instruction import Instruction
from asynclint.semantics.provenance import Objects, objects_of
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import LANE, Poly, Symbol, Term, symbols
from asynclint.target.queues import ASYNC_COUNTERS, Counter, Family

_Kind = TypeVar("_Kind", bound=Effect)
_COUNTING = Holds.EFFECTS | Holds.COUNTS
_BLOCKING = _COUNTING | Holds.BLOCKS
_SEES_USES = (Transfer, Signal)  # it matters to these that an earlier read is complete


class Slicer:
    """Slices a kernel under what LLVM guarantees, or with `as_written`, under all that it usually does."""

    def __init__(self, graph: Graph) -> None:
        self.structure = structure = Structure(graph)
        self.variables = Variables(graph, structure)
        graph = with_lds_barriers(separate_masks(graph, self.variables), structure, self.variables)
        waits = [
            (block, wait)
            for instruction, effects in graph.effects.items()
            for wait in effects
            if isinstance(wait, CounterWait) and (block := structure.homes.get(instruction))
        ]
        # The counters in which the number of instructions matters, and not only their order.
        self.counted = {counter for _, wait in waits for counter, count in wait.counts.items() if count}
        self._pins = Pins(graph, structure, self.variables)
        pinned = self._pins.pinned(self.counted & {Counter.VM, Counter.DS})
        self.graph = graph = graph.replacing({each: replace(each, pinned=True) for each in pinned})
        self.is_as_written = False
        self.load_uses: LoadUses | None = None
        has_hidden = any(each.hidden and each.load_result is not None for each in graph.of[Access])
        self.hidden = LoadUses(graph, structure, hidden=True) if has_hidden else None
        self.effects = {
            node: ByKind(chain.from_iterable(filter(None, map(graph.effects.get, node.instructions))))
            for node in structure.order
        }
        counting = {node for node, wait in waits if wait.counts.get(Counter.VM)}
        self.ticking = counting | structure.before(counting)
        self.using = structure.before(
            node for node, effects in self.effects.items() if not effects.kinds.keys().isdisjoint(_SEES_USES)
        )

    def follow_uses(self) -> None:
        """Lets later slices complete a read where its value is used, at the cost of a pass over all ops."""
        self.load_uses = self.load_uses or GuaranteedLoadUses(self.graph, self.structure, self._pins)

    def as_written(self) -> "Slicer":
        other = copy(self)
        other.is_as_written, other.load_uses = True, LoadUses(self.graph, self.structure)
        return other

    def may_complete_as_written(self, effect: Effect) -> bool:
        """Whether the backend may complete an access sooner than it has to."""
        if self.graph.context.is_machine_code:
            return False
        if not isinstance(effect, Transfer):
            return isinstance(effect, Access)
        if effect.family.counter in ASYNC_COUNTERS:
            return {each.family.counter for each in self.graph.of[Transfer]}.issuperset(ASYNC_COUNTERS)
        has_own_waits = any(each.family is Family.SYNC for each in self.graph.of[Transfer])
        is_counted = Counter.VM in self.counted and bool(self.graph.of[GlobalAccess])
        return effect.family.counter is Counter.VM and (has_own_waits or is_counted)

    def passed(self, edge: Edge) -> tuple[tuple[int, LoadResults], ...]:
        return tuple(pair for each in (self.load_uses, self.hidden) if each for pair in each.passed(edge))

    def defined_in(self, nodes: set[Block]) -> LoadResults:
        return frozenset(n for each in (self.load_uses, self.hidden) if each for n in each.defined_in(nodes))

    def every(self, kind: type[_Kind]) -> list[_Kind]:
        return [effect for effects in self.effects.values() for effect in effects[kind]]

    def _is_counted(self, access: Access | GlobalAccess, node: Block) -> bool:
        """Whether a wait may count an ordinary access."""
        is_waited_for = Counter.DS in self.counted if isinstance(access, Access) else node in self.ticking
        return is_waited_for and (self.is_as_written or access.pinned)

    def acts(self, effect: Effect, node: Block) -> bool:
        """Whether an effect is kept whatever else is."""
        if isinstance(effect, GlobalAccess):
            return self._is_counted(effect, node)
        return not isinstance(effect, Assume | Define)

    def holds(self, node: Block) -> Holds:
        effects, found = self.effects[node], Holds(0)
        kinds = effects.kinds.keys() - {Assume, Define, GlobalAccess}
        if not kinds.isdisjoint((Signal, BarrierWait, Poll)):
            return _BLOCKING
        if kinds - {Transfer, Access, Unknown, Returned} or any(
            each.tile and each.tile.arrives for each in effects[Transfer]
        ):
            return _COUNTING
        if any(each.family.counter in self.counted for each in effects[Transfer]):
            found |= Holds.TICKS
        if not kinds.isdisjoint((Transfer, Unknown)):
            found |= Holds.TRANSFERS
        accesses: list[Access | GlobalAccess] = [*effects[Access], *effects[GlobalAccess]]
        if any(self._is_counted(each, node) for each in accesses):
            found |= Holds.TICKS
        followed = (self.load_uses if node in self.using else None, self.hidden)
        uses = any(not each.uses.keys().isdisjoint(node.instructions) for each in followed if each)
        return found | Holds.EFFECTS if found or kinds or uses else found

    def program(self, tracked: Collection[Transfer] = ()) -> Program:
        """`tracked` are the transfers whose global side is needed too."""
        return _Slice(self, tracked).program()


class _Slice:
    def __init__(self, slicer: Slicer, tracked: Collection[Transfer]) -> None:
        self.slicer = slicer
        self.structure, self.variables = slicer.structure, slicer.variables
        self.needed: set[Symbol] = set()
        self.pending: list[Term] = []
        self.branches: dict[Block, Holds] = {}
        self.moves: dict[tuple[Block, Block], dict[Symbol, Term]] = {}
        transfers = [each for each in slicer.every(Transfer) if each.is_legal]
        self.sources = {transfer: transfer.remote() for transfer in tracked}
        self.uniform = {
            each: tuple(word for word in each.uniform if self.variables.divergence(word) == LANE)
            for each in transfers
            if each.uniform
        }
        self.indices = {
            each: tuple(
                at for at in each.indices if each.tile or all(s.role == "variable" for s in symbols(at[1]))
            )
            for each in transfers
            if each.indices
        }
        self.contents: dict[Access, Contents] = {}
        self.unknowns: dict[Effect, list[Poly]] = {}  # the terms of each step that has any with symbols

    def _terms(self, step: Effect) -> tuple[Term, ...]:
        if isinstance(step, Access) and step in self.contents:
            return (*step.terms(), *(value for _, _, value in self.contents[step]))
        if not isinstance(step, Transfer):
            return step.terms()
        if not step.is_legal:
            return ()
        indices = [index for _, index, _ in self.indices.get(step, ())]
        return (*step.terms(), *self.sources.get(step, ()), *self.uniform.get(step, ()), *indices)

    def _note_terms(self, step: Effect) -> list[Poly]:
        if found := [term for term in self._terms(step) if isinstance(term, Poly)]:
            self.unknowns[step] = found
        return found

    def keep(self, node: Block, holds: Holds) -> None:
        """Keeps the branches that decide whether a node runs."""
        pending = [node]
        while pending:
            for branch in self.structure.control_dependences[pending.pop()]:
                known = self.branches.get(branch)
                if known is None and branch.condition is not None:
                    self.pending.append(self.slicer.graph.term(branch.condition))
                if known is None or holds & ~known:
                    self.branches[branch] = holds | (known or 0)
                    pending.append(branch)

    def close(self) -> None:
        while self.pending:
            for symbol in symbols(self.pending.pop()):
                if symbol not in self.needed:
                    self.needed.add(symbol)
                    self._need(symbol)

    def _need(self, variable: Symbol) -> None:
        for source, target, value in self.variables.moves(variable):
            self.moves.setdefault((source, target), {})[variable] = value
            self.pending.append(value)
            self.keep(source, Holds(0))
        for instruction, define in self.variables.definitions(variable):
            self.pending.append(define.term)
            if instruction in self.structure.homes:
                self.keep(self.structure.homes[instruction], Holds(0))

    def _follow_stores(self) -> None:
        """Where a scalar from LDS matters, so do those that whole waves store."""
        if any(define.part for variable in self.needed for _, define in self.variables.definitions(variable)):
            for store in self.slicer.every(Access):
                if store.contents and self.variables.divergence(store.pieces[0].address) < LANE:
                    self.contents[store] = store.contents()
                    self.pending += self._note_terms(store)
            self.close()

    @cached_property
    def _stores(self) -> list[tuple[Block, Objects | None]]:
        """Where the kernel writes memory outside LDS, and which objects."""
        context = self.slicer.graph.context
        found: list[tuple[Block, Objects | None]] = []
        for node, effects in self.slicer.effects.items():
            stores = (each for each in effects[GlobalAccess] if each.writes)
            found += [(node, objects_of(context, each.base()) if each.base else None) for each in stores]
            for transfer in (each for each in effects[Transfer] if not each.writes):
                found.append((node, None if transfer.tile else objects_of(context, transfer.remote()[0])))
        return list(dict.fromkeys(found))

    def _may_change(self, address: Term, node: Block) -> bool:
        """Whether the kernel may write what a load reads. In doubt, only earlier stores count."""
        objects = objects_of(self.slicer.graph.context, address)
        if objects and any(written and not written.isdisjoint(objects) for _, written in self._stores):
            return True
        doubtful = {home for home, written in self._stores if not (written and objects)}
        return bool(doubtful) and not doubtful.isdisjoint({node} | self.structure.before([node]))

    def _defines(self, instruction: Instruction, node: Block) -> Iterable[Effect]:
        for define in self.variables.context.defines[instruction]:
            if define.symbol in self.needed and self.variables.definitions(define.symbol):
                changes = define.source in ("load", "data") and self._may_change(define.term, node)
                yield replace(define, source="opaque") if changes else define

    def _is_kept(self, step: Effect) -> bool:
        if isinstance(step, Assume):
            bears = not self.needed.isdisjoint(symbols(step.condition))
            return step.condition == 0 or (bears and self.needed.issuperset(variables_of(step.condition)))
        return isinstance(step, Define) and step.symbol in self.needed

    def _steps(self, node: Block) -> list[Effect]:
        """Uses are gathered, and put off to the next effect that can tell."""
        slicer = self.slicer
        uses, effects = slicer.load_uses.uses if slicer.load_uses else {}, slicer.graph.effects
        steps: list[Effect] = []
        used: set[int] = set()
        last = node.op
        for instruction in node.instructions:
            if instruction in slicer.graph.context.defines:
                for define in self._defines(instruction, node):
                    self._note_terms(define)
                    steps.append(define)
            if instruction in uses:
                used |= uses[instruction]
                last = instruction.op
            for effect in effects.get(instruction, ()):
                if used and type(effect) in _SEES_USES:
                    steps.append(Use(instruction.op, frozenset(used)))
                    used = set()
                if slicer.acts(effect, node):
                    steps.append(effect)
                elif self._is_kept(effect):
                    self._note_terms(effect)
                    steps.append(effect)
            if slicer.hidden and instruction in slicer.hidden.uses:  # last, since assembly may wait first
                steps.append(Use(instruction.op, slicer.hidden.uses[instruction], hidden=True))
        if used and node in slicer.using:
            steps.append(Use(last, frozenset(used)))
        return steps

    def _find_needs(self) -> None:
        slicer = self.slicer
        for node in self.structure.order:
            is_used = node in slicer.using or slicer.hidden is not None
            passes_loads = is_used and any(map(slicer.passed, node.edges))
            if (holds := slicer.holds(node)) or passes_loads:
                self.keep(node, holds)
            for steps in slicer.effects[node].kinds.values():
                for step in (each for each in steps if slicer.acts(each, node)):
                    self.pending += self._note_terms(step)
        self.close()
        self._follow_stores()
        self._follow_assumptions()
        for head, loop in self.structure.loops.items():
            if any(
                each in loop.body and each in self.branches
                for each in self.structure.control_dependences[head]
            ):
                self.keep(head, Holds.LOOP)
        self.close()

    def _follow_assumptions(self) -> None:
        """Keeps each assumption that a chain of others ties to a needed input, so that witnesses meet it."""
        waiting = [
            (node, each) for node in self.structure.order for each in self.slicer.effects[node][Assume]
        ]
        while bearing := [pair for pair in waiting if self._bears_on_inputs(*pair)]:
            waiting = [pair for pair in waiting if pair not in bearing]
            for node, assume in bearing:
                self.keep(node, Holds(0))
                self.pending.append(assume.condition)
            self.close()

    def _bears_on_inputs(self, node: Block, assume: Assume) -> bool:
        if any(
            self.structure.innermost.get(node) and variable not in self.needed
            for variable in variables_of(assume.condition)
        ):
            return False  # it would bring in a loop that nothing else needs
        branches = self.structure.control_dependences[node] if assume.condition == 0 else ()
        terms = [
            assume.condition,
            *(self.slicer.graph.term(each.condition) for each in branches if each.condition),
        ]
        return any(s.role == "argument" and s in self.needed for term in terms for s in symbols(term))

    def _describe_loops(self) -> None:
        for loop in self.structure.loops.values():
            back = [self.moves.get((source, loop.head), {}) for source in loop.body]
            loop.carried = sorted({variable for moves in back for variable in moves})
            loop.counters = [
                variable for variable in loop.carried if self.variables.is_counter(variable, loop)
            ]
            for variable in loop.carried:
                if inner := self.variables.sharers(variable, loop):
                    loop.shared |= {variable: loop, **inner}
        for node, innermost in self.structure.innermost.items():
            if self.slicer.holds(node) & Holds.BLOCKS:
                around: Loop | None = innermost
                depth = 1
                while around and around.barrier_depth < depth:
                    around.barrier_depth, around, depth = depth, around.parent, depth + 1

    def program(self) -> Program:
        structure, graph = self.structure, self.slicer.graph
        self._find_needs()
        blocks = {
            node: SlicedBlock(
                node.op,
                structure.rank[node],
                structure.innermost.get(node),
                node in structure.loops,
                self._steps(node),
            )
            for node in structure.order
        }
        for node in blocks:
            self._connect(node, blocks)
        self._describe_loops()
        kept = self._entered(blocks[structure.order[0]], list(blocks.values()))
        find_live(kept, self.unknowns)
        predicate_only = predicate_only_variables(kept, self.variables, self.sources)
        return Program(
            graph.context,
            graph.function,
            kept,
            self.sources,
            self.uniform,
            self.indices,
            self.contents,
            predicate_only,
            self.slicer.is_as_written,
            self.slicer.load_uses is not None,
        )

    def _connect(self, node: Block, blocks: dict[Block, SlicedBlock]) -> None:
        block, slicer = blocks[node], self.slicer
        if node.condition is not None:
            block.join = blocks[self.structure.post_dominators[node]]
            if node not in self.branches:
                block.exits = [Exit(block.join)]
                return
            block.condition, block.holds = slicer.graph.term(node.condition), self.branches[node]
        for edge in node.edges:
            loop = self.structure.loops.get(edge.target)
            expired = slicer.defined_in(loop.body) if loop and node in loop.body else frozenset()
            moves = self.moves.get((node, edge.target), {})
            block.exits.append(Exit(blocks[edge.target], moves, slicer.passed(edge), expired))

    @staticmethod
    def _entered(entry: SlicedBlock, blocks: list[SlicedBlock]) -> list[SlicedBlock]:
        """Leaves out the sides of the branches that are skipped, and marks where the others meet."""
        found = reached([entry], lambda block: [exit_.target for exit_ in block.exits])
        targets = {entry}
        for target in (exit_.target for block in found for exit_ in block.exits):
            target.merges = target in targets
            targets.add(target)
        return [block for block in blocks if block in found]
