"""Finds the LDS loads whose values nothing uses, which a lowering may delete."""

from functools import partial

from asynclint.cfg.graph import Graph
from asynclint.ir.builder import Block
from asynclint.ir.effects import Access, GlobalAccess
from asynclint.ir.instruction import Instruction
from asynclint.semantics.rules import may_act
from asynclint.semantics.site import evaluate
from asynclint.semantics.traits import is_ordered
from asynclint.symbolic.closure import reached


def _successors(graph: Graph, block: Block) -> list[Block]:
    known = graph.term(block.condition) if block.condition else None
    return [edge.target for edge in ([block.edges[not known]] if isinstance(known, int) else block.edges)]


def _only_loads(graph: Graph, instruction: Instruction) -> bool:
    effects = graph.effects.get(instruction, ())
    return (
        bool(effects)
        and all(isinstance(each, Access | GlobalAccess) and not each.writes for each in effects)
        and not is_ordered(instruction)
    )


def _inputs(graph: Graph, instruction: Instruction) -> list[Instruction]:
    operands = instruction.known_operands()
    is_select = instruction.opcode == "select" and len(operands) == 3
    if is_select and isinstance(known := evaluate(graph.context, operands[0]), int):
        return [operands[1 if known else 2]]
    return operands


def dead_loads(graph: Graph) -> set[Instruction]:
    loads: set[Instruction] = set()
    pending = list(graph.returned)
    for block in reached([graph.entry], partial(_successors, graph)):
        pending += [block.condition] if block.condition else []
        for instruction in block.instructions:
            if instruction.op.results and _only_loads(graph, instruction):
                loads.add(instruction)
            elif may_act(instruction.opcode):
                pending.append(instruction)
    return loads - reached(pending, partial(_inputs, graph))
