"""One side of a comparison: its events, and the branches and values that they depend on."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from asynclint.cfg.graph import Graph
from asynclint.cfg.structure import Loop, Structure
from asynclint.cfg.variables import Variables, variables_of
from asynclint.ir.builder import Block
from asynclint.ir.effects import Define, GlobalAccess
from asynclint.ir.instruction import Instruction
from asynclint.ir.values import leaves
from asynclint.semantics.site import Site, evaluate
from asynclint.symbolic.arithmetic import negate
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import WORKGROUP, Divergence, Lanes, Poly, Symbol, Term, symbols
from asynclint.verify.events import Event, descriptor_ranges, events_of, preconditions
from asynclint.verify.liveness import dead_loads

Step = Event | Define


class Leeway(NamedTuple):
    """What canonicalization may have removed, and so is left out, or may have relied on."""

    loads: bool = False  # those that are dead, or repeat another
    repeats: bool = False  # a barrier or a counter wait right after another
    arithmetic: bool = False  # that no divisor is 0, and no product overflows


def _is_negated(condition: Term) -> bool:
    if isinstance(condition, Poly):
        factor = condition.parts[0][1]
        return isinstance(factor, int) and factor < 0
    return isinstance(condition, Lanes) and not condition.array[0, 0]


def _is_drained(earlier: list[Event], fence: list[Event]) -> bool:
    """Whether this is the acquire fence of a barrier whose release fence has done its work already."""
    if len(fence) != 1 or fence[0].kind != "wait" or fence[0].op.name != "llvm.fence":
        return False
    return [each.kind for each in earlier[-2:]] == ["barrier"] * 2 and any(
        each.label == fence[0].label for each in earlier[-4:-2]
    )


def _merged(first: list[Event], second: list[Event]) -> list[Event]:
    """What upstream folds two neighbouring ops of one name into, if it does."""
    kinds = {each.kind for each in first + second}
    if kinds == {"wait"} and first[0].op.name.startswith("amdgpu."):
        loosest_first = sorted(first + second, key=lambda each: each.limit, reverse=True)
        return list({each.counter: each for each in loosest_first}.values())
    is_repeat = [each.label for each in first] == [each.label for each in second]
    return first if is_repeat and kinds == {"wait", "barrier"} else []


class Program:
    def __init__(self, graph: Graph, leeway: Leeway) -> None:
        self.graph = graph
        self.context = graph.context
        self.structure = Structure(graph)
        self.variables = Variables(graph, self.structure)
        self.conditions: dict[Block, Term] = {}  # of the branches that matter
        self.moves: dict[Block, dict[Symbol, Term]] = {}  # on a block's one edge
        self.unknowns: dict[Symbol, None] = {}  # all symbols that matter, variables too
        self._leeway = leeway
        self._dead = dead_loads(graph) if leeway.loads else set()
        self._needed: set[Block] = set()
        self._pending: list[Term] = []
        self._expanded: dict[Symbol, Term] = {}
        self._defines: dict[Instruction, list[Step]] = {}
        self._homes = self.structure.homes
        self._events = {block: self._block_events(block) for block in self.structure.order}
        self._slice()
        self.steps = {block: list(self._steps(block)) for block in self._needed}
        self.loops = {head: loop for head, loop in self.structure.loops.items() if loop.body & self._needed}
        self.rank = self._ranks()

    def events(self) -> Iterator[Event]:
        steps = chain.from_iterable(self.steps.values())
        return (step for step in steps if isinstance(step, Event) and step.kind != "assumption")

    def expand(self, term: Term) -> Term:
        """Puts back the parts that were cut off a large term."""
        cut = {}
        for variable in variables_of(term):
            for instruction, define in self.variables.definitions(variable):
                if define.source == "term" and define in self.context.defines.get(instruction, ()):
                    if variable not in self._expanded:
                        self._expanded[variable] = self.expand(define.term)
                    cut[variable] = self._expanded[variable]
        return substitute(term, cut) if cut else term

    def _events_of(self, instruction: Instruction, assigned: dict[Symbol, Term]) -> list[Event]:
        effects = self.graph.effects.get(instruction, ())
        site = Site(self.context, instruction)
        found = list(descriptor_ranges(site)) if instruction.opcode == "tensor.descriptor" else []
        for effect in effects if instruction not in self._dead else ():
            if isinstance(effect, Define):  # a register that assembly sets
                assigned[effect.symbol] = substitute(effect.term, assigned)
            for event in events_of(site, effect):
                terms = tuple(self.expand(substitute(term, assigned)) for term in event.terms)
                found.append(event._replace(terms=terms, guard=self.expand(event.guard)))
        return found

    def _block_events(self, block: Block) -> dict[Instruction, list[Event]]:
        found: dict[Instruction, list[Event]] = {}
        earlier: list[Event] = []
        assigned: dict[Symbol, Term] = {}
        reads: set[object] = set()
        last: Instruction | None = None  # what the next op may repeat
        for instruction in block.instructions:
            if instruction not in self.graph.effects and instruction.opcode != "tensor.descriptor":
                if self._leeway.arithmetic and (
                    needed := list(preconditions(Site(self.context, instruction)))
                ):
                    found[instruction] = [
                        each._replace(terms=(self.expand(each.terms[0]),)) for each in needed
                    ]
                continue
            events = self._events_of(instruction, assigned)
            effects = self.graph.effects.get(instruction, ())
            if instruction not in self._dead and any(isinstance(each, GlobalAccess) for each in effects):
                last = None
            if not events or _is_drained(earlier, events):
                continue
            if self._leeway.loads and all(each.kind == "read" for each in events):
                if (read := tuple((each.terms, each.width, each.guard) for each in events)) in reads:
                    continue
                reads.add(read)
            elif any(each.kind != "assumption" for each in events):
                reads.clear()
            if last and last.name == instruction.name and (merged := _merged(found[last], events)):
                found[last] = merged
                continue
            found[instruction], last = events, instruction if self._leeway.repeats else None
            earlier += events
            if events[-1].kind == "end":
                break
        return found

    def waves_agree_on_barriers(self) -> bool:
        """Whether all waves run the same barriers. If not, they pair by count, so a repeat matters."""
        blocks = {
            n for n, steps in self.steps.items() if any(getattr(s, "kind", "") == "barrier" for s in steps)
        }
        control_dependences = self.structure.all_control_dependences(blocks)
        return all(
            self.variables.divergence(self.conditions.get(block, 0)) == WORKGROUP
            for block in control_dependences
        )

    def _need(self, block: Block) -> None:
        pending = [block]
        while pending:
            if (block := pending.pop()) in self._needed:
                continue
            self._needed.add(block)
            for branch in self.structure.control_dependences.get(block, ()):
                if branch.condition and branch not in self.conditions:
                    self.conditions[branch] = self.expand(self.graph.term(branch.condition))
                    self._pending.append(self.conditions[branch])
                pending.append(branch)

    def _slice(self) -> None:
        for block, instructions in self._events.items():
            for event in chain.from_iterable(instructions.values()):
                if event.kind != "assumption":
                    self._need(block)
                    self._pending += [*event.terms, event.guard]
        while self._pending:
            for symbol in symbols(self._pending.pop()):
                if symbol not in self.unknowns:
                    self.unknowns[symbol] = None
                    self._follow(symbol)
        for block, instructions in self._events.items():
            if instructions and all(
                each in self.conditions for each in self.structure.control_dependences.get(block, ())
            ):
                self._needed.add(block)  # for its assumptions

    def _follow(self, variable: Symbol) -> None:
        for source, _, value in self.variables.moves(variable):
            self.moves.setdefault(source, {})[variable] = self.expand(value)
            self._pending.append(self.moves[source][variable])
            self._need(source)
        for instruction, define in self.variables.definitions(variable):
            if instruction in self._homes and define in self.context.defines.get(instruction, ()):
                self._need(self._homes[instruction])
                self._define(instruction, define)

    def _define(self, instruction: Instruction, define: Define) -> None:
        steps, accesses = (
            self._defines.setdefault(instruction, []),
            self._events[self._homes[instruction]].get(instruction),
        )
        results = tuple(
            each.symbol
            for each in self.context.defines.get(instruction, ())
            if each.source in ("data", "opaque")
        )
        if define.source in ("load", "lanes"):
            steps.append(Define(define.op, define.symbol, define.source, self.expand(define.term)))
            self._pending.append(self.expand(define.term))
        elif accesses and accesses[0].kind in ("read", "write"):
            accesses[0] = accesses[0]._replace(results=results)
        elif not any(isinstance(step, Event) for step in steps):
            effects = self.graph.effects.get(instruction, ())
            if any(isinstance(each, GlobalAccess) and not each.writes for each in effects):
                label, detail, terms = (
                    "a load from global memory",
                    None,
                    [self.context.defines[instruction][0].term],
                )
            else:
                label, detail = f"`{instruction.op.name}`", instruction.spelling
                terms = [
                    leaf
                    for operand in instruction.known_operands()
                    for leaf in leaves(evaluate(self.context, operand))
                ]
            terms = list(map(self.expand, terms))
            names = ("operand",) * len(terms)
            steps.append(
                Event("value", label, instruction.op, names, tuple(terms), detail=detail, results=results)
            )
            self._pending += terms

    def _steps(self, block: Block) -> Iterator[Step]:
        events = self._events[block]
        for instruction in block.instructions:
            yield from self._defines.get(instruction, ())
            for event in events.get(instruction, ()):
                if event.kind != "assumption" or all(
                    r in self.unknowns for r in variables_of(event.terms[0])
                ):
                    yield event

    def successors(self, block: Block) -> list[tuple[Block, Term]]:
        """A block's successors, each with its condition. What does not matter is skipped."""
        if block in self.conditions:
            condition = self.conditions[block]
            sides = [(block.edges[0].target, condition), (block.edges[1].target, negate(condition))]
            # Both sides of a comparison then take the arms in one order, however they spell the test.
            return sides[::-1] if _is_negated(condition) else sides
        if block is self.structure.exit:
            return []
        skips = block.condition is not None or (block in self.structure.loops and block not in self.loops)
        return [(self.structure.post_dominators[block] if skips else block.edges[0].target, 1)]

    def _ranks(self) -> dict[Block, int]:
        """A reverse postorder, with a branch's first arm first."""
        entry = self.graph.entry
        stack, seen, finished = [(entry, self.successors(entry))], {entry}, []
        while stack:
            if not stack[-1][1]:
                finished.append(stack.pop()[0])
            elif (target := stack[-1][1].pop()[0]) not in seen:
                seen.add(target)
                stack.append((target, self.successors(target)))
        return {block: number for number, block in enumerate(reversed(finished))}

    def exit_divergence(self, loop: Loop) -> Divergence:
        """How widely threads may disagree on the number of iterations."""
        exits = (
            n for n in loop.body if n in self.conditions and any(e.target not in loop.body for e in n.edges)
        )
        return max((self.variables.divergence(self.conditions[block]) for block in exits), default=WORKGROUP)
