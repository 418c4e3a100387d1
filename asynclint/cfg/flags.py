"""Finds the loops that spin on a flag: a word of LDS that another wave sets."""

from dataclasses import replace

from asynclint.cfg.graph import Graph
from asynclint.cfg.lds_barriers import spin_test
from asynclint.cfg.structure import Loop, Structure
from asynclint.cfg.variables import Variables, variables_of
from asynclint.ir.effects import FLAG_BYTES, Access, CounterWait, Poll, Use
from asynclint.ir.instruction import Instruction


def _poll(graph: Graph, variables: Variables, loop: Loop) -> tuple[Instruction, Poll] | None:
    """Of a loop that does nothing but load a flag and test it, so that one trip stands for all."""
    acting = [
        (instruction, effect)
        for block in loop.body
        for instruction in block.instructions
        for effect in graph.effects.get(instruction, ())
        if not isinstance(effect, CounterWait | Use)
    ]
    if len(acting) != 1:
        return None
    load, read = acting[0]
    if not isinstance(read, Access) or read.writes or not read.synchronizes:
        return None
    # The front end for assembly has seen to it that the loop writes nothing but its test.
    carries = any(edge.arguments for block in loop.body for edge in block.edges if edge.target is loop.head)
    if [piece.width for piece in read.pieces] != [FLAG_BYTES] or (carries and not read.hidden):
        return None
    if (done := spin_test(graph, loop)) is None:
        return None
    for variable in variables_of(done):
        if any(each is load for each, _ in variables.definitions(variable)):
            return load, Poll(load.op, read.pieces[0].address, variable, done, is_flag=True)
    return None


def with_flag_polls(graph: Graph, structure: Structure, variables: Variables) -> Graph:
    """Each poll comes before its read, which stands for the last trip's."""
    if not any(each.synchronizes and not each.writes for each in graph.of[Access]):
        return graph
    polls = filter(None, (_poll(graph, variables, loop) for loop in structure.loops.values()))
    return replace(
        graph, effects=graph.effects | {load: [poll, *graph.effects[load]] for load, poll in polls}
    )
