"""Finds LDS barriers in plain code: the store that sets one up, and the loop that polls it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from asynclint.cfg.graph import Graph
from asynclint.cfg.structure import Loop, Structure
from asynclint.cfg.variables import Variables, variables_of
from asynclint.ir.effects import (
    INIT_SHIFT,
    LDS_BARRIER_BYTES,
    PHASE_SHIFT,
    PHASES,
    Access,
    Arrive,
    Effect,
    InitBarrier,
    Poll,
    Transfer,
)
from asynclint.ir.instruction import Instruction
from asynclint.semantics.site import evaluate
from asynclint.symbolic.arithmetic import floor_div, mod, negate
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Poly, Symbol, Term, add


def _lds_barrier_read(graph: Graph, instruction: Instruction) -> Term | None:
    effects = graph.effects.get(instruction, ())
    if len(effects) == 1 and isinstance(read := effects[0], Access) and not read.writes:
        return (
            read.pieces[0].address if [piece.width for piece in read.pieces] == [LDS_BARRIER_BYTES] else None
        )
    return None


def spin_test(graph: Graph, loop: Loop) -> Term | None:
    """The condition on which a loop ends, if it has one exit."""
    tests = [block for block in loop.body if any(edge.target not in loop.body for edge in block.edges)]
    if len(tests) != 1 or tests[0].condition is None:
        return None
    holds = graph.term(tests[0].condition)
    return negate(holds) if tests[0].edges[0].target in loop.body else holds


def _polls(graph: Graph, variables: Variables, loop: Loop) -> list[tuple[Instruction, Poll]]:
    effects = [
        effect
        for block in loop.body
        for instruction in block.instructions
        for effect in graph.effects.get(instruction, ())
    ]
    if not all(isinstance(each, Access) for each in effects) or (done := spin_test(graph, loop)) is None:
        return []
    # The test may look at a state that was loaded before the loop, and then at the end of each trip.
    by_edge: dict[object, dict[Symbol, Term]] = {}
    for variable in variables_of(done):
        for source, target, value in variables.moves(variable):
            if target is loop.head:
                by_edge.setdefault(source, {})[variable] = value
    found = []
    for values in list(by_edge.values()) or [{}]:
        test = substitute(done, values)
        loads = [
            (instruction, Poll(instruction.op, lds_barrier, variable, test))
            for variable in variables_of(test)
            for instruction, _ in variables.definitions(variable)
            if (lds_barrier := _lds_barrier_read(graph, instruction)) is not None
        ]
        found += sorted(loads, key=lambda load: load[0].op.start)[-1:]
    return found


def _with_barrier_meaning(graph: Graph, instruction: Instruction, effect: Effect) -> Iterator[Effect]:
    """A constant 64-bit store may set a barrier up, and an arrival gives the state before it."""
    gives_state = isinstance(effect, Arrive) and instruction.op.results
    if gives_state and isinstance(old := evaluate(graph.context, instruction), Poly):
        assert isinstance(effect, Arrive)
        effect = replace(effect, result=old.symbols[0])
        graph.context.definitions[old.symbols[0]] = []
    yield effect
    if isinstance(effect, Access) and effect.stored and isinstance(state := effect.stored(), int):
        arrivals, phase = add(floor_div(state, 1 << INIT_SHIFT), 1), mod(state >> PHASE_SHIFT, PHASES)
        yield InitBarrier(effect.op, effect.pieces[0].address, arrivals, phase)


def with_lds_barriers(graph: Graph, structure: Structure, variables: Variables) -> Graph:
    if not graph.of[Arrive] and not any(each.tile and each.tile.arrives for each in graph.of[Transfer]):
        return graph
    polls: dict[Instruction, list[Poll]] = defaultdict(list)
    for loop in structure.loops.values():
        for load, poll in _polls(graph, variables, loop):
            polls[load].append(poll)
            graph.context.definitions[poll.state] = []
    effects = {
        key: [*(new for old in own for new in _with_barrier_meaning(graph, key, old)), *polls.get(key, ())]
        for key, own in graph.effects.items()
    }
    return replace(graph, effects=effects)
