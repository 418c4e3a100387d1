"""Follows each value loaded from LDS to the ops that need it, which wait for the load.

A load result is a number for a load or a phi. As written, the first op that computes with a value
waits for it. But LLVM may sink that op, so all that is guaranteed is a wait before a side effect that
depends on the whole value, or before a scheduling barrier that follows the computation.
"""

from itertools import count

from asynclint.cfg.graph import Graph
from asynclint.cfg.overtaking import overtaken_stores
from asynclint.cfg.pins import Pins
from asynclint.cfg.structure import Structure
from asynclint.ir.builder import Block, Edge
from asynclint.ir.effects import Access
from asynclint.ir.instruction import Instruction, Phi
from asynclint.semantics.traits import has_side_effects, is_scheduling_barrier, only_moves, takes_part
from asynclint.symbolic.closure import reached

type LoadResults = frozenset[int]
type _Carried = dict[int | None, LoadResults]  # by struct field; None is the whole value
_NONE: LoadResults = frozenset()
_MAX_FOLLOWED = 64  # loads in one computed value; an accumulator would otherwise gather all of them


def _all(carried: _Carried) -> LoadResults:
    return next(iter(carried.values())) if len(carried) == 1 else _NONE.union(*carried.values())


class LoadUses:
    """The uses as written. With `hidden`, those of the reads in assembly, for which nothing waits."""

    def __init__(self, graph: Graph, structure: Structure, hidden: bool = False) -> None:
        self.graph = graph
        self.uses: dict[Instruction, LoadResults] = {}
        self._born: dict[Block, list[int]] = {}  # the load results that get their value in each block
        self._carried: dict[Instruction, _Carried] = {}
        self._numbers: dict[Instruction, int] = {}
        self._real: set[int] = set()  # those that can hold a load
        if graph.context.is_machine_code:  # its front end says which registers are used too soon
            return
        edges = [edge for block in structure.order for edge in block.edges]
        serial = count(-2 if hidden else -1, -2)  # loads count upward, and phis downward
        for edge in edges:
            for phi, _ in edge.arguments:
                if phi not in self._numbers:
                    self._numbers[phi] = self._hold(phi, None, next(serial), edge.target)
        for block in structure.order:
            for instruction in block.instructions:
                if instruction.opcode not in ("copy", "project"):
                    self._visit(instruction, block)
                elif instruction.operands[0] in self._carried:
                    self._carried[instruction] = self._carried[instruction.operands[0]]
                for effect in graph.effects.get(instruction, ()):
                    if (
                        isinstance(effect, Access)
                        and effect.load_result is not None
                        and effect.hidden == hidden
                    ):
                        self._real.add(self._hold(instruction, effect.field, effect.load_result, block))
        self._spread_through_phis([pair for edge in edges for pair in edge.arguments])
        self.uses = {
            instruction: real for instruction, held in self.uses.items() if (real := held & self._real)
        }

    def _hold(self, instruction: Instruction, field: int | None, number: int, block: Block) -> int:
        self._born.setdefault(block, []).append(number)
        carried = self._carried.get(instruction, {})
        self._carried[instruction] = carried | {field: carried.get(field, _NONE) | {number}}
        return number

    def _visit(self, instruction: Instruction, block: Block) -> None:
        carried, operands = self._carried, instruction.known_operands()
        if carried.keys().isdisjoint(operands):
            return
        if instruction.opcode in ("insertvalue", "extractvalue"):
            carried[instruction] = self._through_struct(instruction)
        else:
            self._take(
                instruction, _NONE.union(*(_all(carried[each]) for each in operands if each in carried))
            )

    def _take(self, instruction: Instruction, held: LoadResults) -> None:
        if only_moves(instruction):
            self._carried[instruction] = {None: held}
        elif (
            instruction.op.results or instruction in self.graph.effects
        ):  # a store to the stack is a register copy
            self.uses[instruction] = held

    def _through_struct(self, instruction: Instruction) -> _Carried:
        field = next(iter(instruction.immediates["position"]), None)
        if instruction.opcode == "extractvalue":
            whole = self._carried[instruction.operand(0)]
            return {None: whole.get(field, _NONE) | whole.get(None, _NONE)}
        whole, part = (self._carried.get(instruction.operand(n), {}) for n in (0, 1))
        return whole | {field: _all(part) | whole.get(field, _NONE)}

    def _spread_through_phis(self, arguments: list[tuple[Phi, Instruction]]) -> None:
        takers: dict[int, list[int]] = {}
        for phi, value in arguments:
            for load_result in _all(self._carried.get(value, {})):
                takers.setdefault(load_result, []).append(self._numbers[phi])
        self._real = reached(self._real, lambda load_result: takers.get(load_result, ()))

    def passed(self, edge: Edge) -> tuple[tuple[int, LoadResults], ...]:
        """Each phi that may hold a load, with the load results that this edge gives it."""
        numbers = ((self._numbers[phi], value) for phi, value in edge.arguments)
        return tuple(
            (n, _all(self._carried.get(value, {})) & self._real) for n, value in numbers if n in self._real
        )

    def defined_in(self, blocks: set[Block]) -> LoadResults:
        return frozenset(n for block in blocks for n in self._born.get(block, ()) if n in self._real)


class GuaranteedLoadUses(LoadUses):
    """The uses that LLVM cannot sink."""

    def __init__(self, graph: Graph, structure: Structure, pins: Pins) -> None:
        self._pins = pins
        self._overtaken = set(overtaken_stores(graph, structure.order))
        self._computed: dict[Block, list[Instruction]] = {}  # from loads, since the last scheduling barrier
        super().__init__(graph, structure)

    def _visit(self, instruction: Instruction, block: Block) -> None:
        if is_scheduling_barrier(self.graph.context, instruction) and (
            computed := self._computed.pop(block, None)
        ):
            kept = self._pins.anchored(block).intersection(computed)
            self.uses[instruction] = _NONE.union(*(_all(self._carried[each]) for each in kept))
        super()._visit(instruction, block)
        if (
            instruction in self._carried
            and not only_moves(instruction)
            and instruction not in self.graph.effects
        ):
            self._computed.setdefault(block, []).append(instruction)

    def _take(self, instruction: Instruction, held: LoadResults) -> None:
        if has_side_effects(instruction, self.graph.effects.get(instruction, ()), surely=True):
            if instruction not in self._pins.deleted and instruction not in self._overtaken:
                self.uses[instruction] = held
        elif not takes_part(instruction.opcode):
            latest = held if len(held) <= _MAX_FOLLOWED else frozenset(sorted(held)[-_MAX_FOLLOWED:])
            self._carried[instruction] = {None: latest}

    def _through_struct(self, instruction: Instruction) -> _Carried:
        """A field of a struct that was loaded or passed whole is only a part of it."""
        if instruction.opcode == "extractvalue":
            field = next(iter(instruction.immediates["position"]), None)
            return {None: self._carried[instruction.operand(0)].get(field, _NONE)}
        return super()._through_struct(instruction)
