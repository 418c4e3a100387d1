"""Finds barrier cells in plain code: the store that sets one up, and the loop that polls it."""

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
    InitBarrier,
    Poll,
    Transfer,
)
from asynclint.semantics.site import Site, evaluate
from asynclint.symbolic.arithmetic import floor_div, mod, negate
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Poly, Symbol, Term, add


def _lds_barrier_read(graph: Graph, site: Site) -> Term | None:
    effects = graph.effects.get(site, ())
    if len(effects) == 1 and isinstance(read := effects[0], Access) and not read.writes:
        return (
            read.pieces[0].address if [piece.width for piece in read.pieces] == [LDS_BARRIER_BYTES] else None
        )
    return None


def _polls(graph: Graph, variables: Variables, loop: Loop) -> list[tuple[Site, Poll]]:
    tests = [node for node in loop.body if any(edge.target not in loop.body for edge in node.edges)]
    effects = [effect for node in loop.body for site in node.sites for effect in graph.effects.get(site, ())]
    if len(tests) != 1 or tests[0].condition is None or not all(isinstance(e, Access) for e in effects):
        return []
    done = tests[0].condition.as_term()
    done = negate(done) if tests[0].edges[0].target in loop.body else done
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
            (site, Poll(site.op, lds_barrier, variable, test))
            for variable in variables_of(test)
            for site, _ in variables.definitions(variable)
            if (lds_barrier := _lds_barrier_read(graph, site)) is not None
        ]
        found += sorted(loads, key=lambda load: load[0].op.start)[-1:]
    return found


def add_lds_barrier_effects(graph: Graph, structure: Structure, variables: Variables) -> None:
    if not graph.of[Arrive] and not any(each.tile and each.tile.arrives for each in graph.of[Transfer]):
        return
    definitions = graph.context.definitions
    for loop in structure.loops.values():
        for site, poll in _polls(graph, variables, loop):
            graph.effects[site].append(poll)
            definitions[poll.state] = []
    for site, effects in graph.effects.items():
        for effect in list(effects):
            if isinstance(effect, Access) and effect.stored and isinstance(state := effect.stored(), int):
                arrivals, phase = add(floor_div(state, 1 << INIT_SHIFT), 1), mod(state >> PHASE_SHIFT, PHASES)
                effects.append(InitBarrier(site.op, effect.pieces[0].address, arrivals, phase))
            elif isinstance(effect, Arrive) and site.op.results and isinstance(old := evaluate(site), Poly):
                effect.result = old.symbols[0]
                definitions[effect.result] = []
