"""One slice of a kernel: its effects, and the values and branches that they depend on."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from asynclint.cfg.bundles import bundles_of
from asynclint.cfg.liveness import find_live
from asynclint.cfg.masks import predicate_only_variables
from asynclint.cfg.program import Exit, Holds, Program, SlicedBlock
from asynclint.cfg.structure import Loop
from asynclint.cfg.variables import variables_of
from asynclint.ir.builder import Block
from asynclint.ir.effects import (
    Access,
    Assume,
    Contents,
    Define,
    Effect,
    GlobalAccess,
    Poll,
    Signal,
    Transfer,
    Use,
)
from asynclint.ir.instruction import Instruction
from asynclint.semantics.provenance import Objects, objects_of
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import LANE, Poly, Symbol, Term, symbols

if TYPE_CHECKING:
    from asynclint.cfg.slicing import Slicer

SEES_USES = (Transfer, Signal)  # it matters to these that an earlier read is complete


class Slice:
    """Finds what the effects depend on, and builds the program that has only that."""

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

    def keep(self, block: Block, holds: Holds) -> None:
        """Keeps the branches that decide whether a block runs."""
        pending = [block]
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
        defines = (define for variable in self.needed for _, define in self.variables.definitions(variable))
        if any(define.part for define in defines) or any(poll.is_flag for poll in self.slicer.every(Poll)):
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
        for block, effects in self.slicer.effects.items():
            stores = (each for each in effects[GlobalAccess] if each.writes)
            found += [(block, objects_of(context, each.base()) if each.base else None) for each in stores]
            for transfer in (each for each in effects[Transfer] if not each.writes):
                found.append((block, None if transfer.tile else objects_of(context, transfer.remote()[0])))
        return list(dict.fromkeys(found))

    def _may_change(self, address: Term, block: Block) -> bool:
        """Whether the kernel may write what a load reads. In doubt, only earlier stores count."""
        objects = objects_of(self.slicer.graph.context, address)
        if objects and any(written and not written.isdisjoint(objects) for _, written in self._stores):
            return True
        doubtful = {home for home, written in self._stores if not (written and objects)}
        return bool(doubtful) and not doubtful.isdisjoint({block} | self.structure.before([block]))

    def _defines(self, instruction: Instruction, block: Block) -> Iterable[Effect]:
        for define in self.variables.context.defines[instruction]:
            if define.symbol in self.needed and self.variables.definitions(define.symbol):
                changes = define.source in ("load", "data") and self._may_change(define.term, block)
                yield replace(define, source="opaque") if changes else define

    def _is_kept(self, step: Effect) -> bool:
        if isinstance(step, Assume):
            bears = not self.needed.isdisjoint(symbols(step.condition))
            return step.condition == 0 or (bears and self.needed.issuperset(variables_of(step.condition)))
        return isinstance(step, Define) and step.symbol in self.needed

    def _steps(self, block: Block) -> list[Effect]:
        """Uses are gathered, and put off to the next effect that can tell."""
        slicer = self.slicer
        uses, effects = slicer.load_uses.uses if slicer.load_uses else {}, slicer.graph.effects
        steps: list[Effect] = []
        used: set[int] = set()
        last = block.op
        for instruction in block.instructions:
            if instruction in slicer.graph.context.defines:
                for define in self._defines(instruction, block):
                    self._note_terms(define)
                    steps.append(define)
            if instruction in uses:
                used |= uses[instruction]
                last = instruction.op
            for effect in effects.get(instruction, ()):
                if used and type(effect) in SEES_USES:
                    steps.append(Use(instruction.op, frozenset(used)))
                    used = set()
                if slicer.acts(effect, block):
                    steps.append(effect)
                elif self._is_kept(effect):
                    self._note_terms(effect)
                    steps.append(effect)
            if slicer.hidden and instruction in slicer.hidden.uses:  # last, since assembly may wait first
                steps.append(Use(instruction.op, slicer.hidden.uses[instruction], hidden=True))
        if used and block in slicer.using:
            steps.append(Use(last, frozenset(used)))
        return steps

    def _find_needs(self) -> None:
        slicer = self.slicer
        for block in self.structure.order:
            is_used = block in slicer.using or slicer.hidden is not None
            passes_loads = is_used and any(map(slicer.passed, block.edges))
            if (holds := slicer.holds(block)) or passes_loads:
                self.keep(block, holds)
            for steps in slicer.effects[block].kinds.values():
                for step in (each for each in steps if slicer.acts(each, block)):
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
            (block, each) for block in self.structure.order for each in self.slicer.effects[block][Assume]
        ]
        while bearing := [pair for pair in waiting if self._bears_on_inputs(*pair)]:
            waiting = [pair for pair in waiting if pair not in bearing]
            for block, assume in bearing:
                self.keep(block, Holds(0))
                self.pending.append(assume.condition)
            self.close()

    def _bears_on_inputs(self, block: Block, assume: Assume) -> bool:
        if any(
            self.structure.innermost.get(block) and variable not in self.needed
            for variable in variables_of(assume.condition)
        ):
            return False  # it would bring in a loop that nothing else needs
        branches = self.structure.control_dependences[block] if assume.condition == 0 else ()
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
        for block, innermost in self.structure.innermost.items():
            if self.slicer.holds(block) & Holds.BLOCKS:
                around: Loop | None = innermost
                depth = 1
                while around and around.barrier_depth < depth:
                    around.barrier_depth, around, depth = depth, around.parent, depth + 1

    def program(self) -> Program:
        structure, graph = self.structure, self.slicer.graph
        self._find_needs()
        sliced = {
            block: SlicedBlock(
                block.op,
                structure.rank[block],
                structure.innermost.get(block),
                block in structure.loops,
                self._steps(block),
            )
            for block in structure.order
        }
        for block in sliced:
            self._connect(block, sliced)
        self._describe_loops()
        kept = self._entered(sliced[structure.order[0]], list(sliced.values()))
        for part in kept if not self.slicer.is_as_written else ():
            part.bundles = bundles_of(part.steps, self.contents)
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

    def _connect(self, block: Block, sliced: dict[Block, SlicedBlock]) -> None:
        part, slicer = sliced[block], self.slicer
        if block.condition is not None:
            part.join = sliced[self.structure.post_dominators[block]]
            if block not in self.branches:
                part.exits = [Exit(part.join)]
                return
            part.condition, part.holds = slicer.graph.term(block.condition), self.branches[block]
        for edge in block.edges:
            loop = self.structure.loops.get(edge.target)
            expired = slicer.defined_in(loop.body) if loop and block in loop.body else frozenset()
            moves = self.moves.get((block, edge.target), {})
            part.exits.append(Exit(sliced[edge.target], moves, slicer.passed(edge), expired))

    @staticmethod
    def _entered(entry: SlicedBlock, sliced: list[SlicedBlock]) -> list[SlicedBlock]:
        """Leaves out the sides of the branches that are skipped, and marks where the others meet."""
        found = reached([entry], lambda part: [exit_.target for exit_ in part.exits])
        targets = {entry}
        for target in (exit_.target for part in found for exit_ in part.exits):
            target.merges = target in targets
            targets.add(target)
        return [part for part in sliced if part in found]
