"""Finds barrier cells in plain code: the store that sets one up, and the loop that polls it."""

from asynclint.dialects.site import Site, evaluate
from asynclint.domain.arithmetic import floor_div, mod, negate
from asynclint.domain.effects import (
    CELL_BYTES,
    INIT_SHIFT,
    PHASE_SHIFT,
    PHASES,
    Access,
    Arrive,
    InitBarrier,
    Poll,
    Transfer,
)
from asynclint.domain.substitution import substitute
from asynclint.domain.terms import Poly, Symbol, Term, add
from asynclint.flow.graph import Graph
from asynclint.flow.roots import Roots, roots_of
from asynclint.flow.structure import Loop, Structure


def _cell_read(graph: Graph, site: Site) -> Term | None:
    effects = graph.effects.get(site, ())
    if len(effects) == 1 and isinstance(read := effects[0], Access) and not read.writes:
        return read.pieces[0].address if [piece.width for piece in read.pieces] == [CELL_BYTES] else None
    return None


def _polls(graph: Graph, roots: Roots, loop: Loop) -> list[tuple[Site, Poll]]:
    tests = [node for node in loop.body if any(edge.target not in loop.body for edge in node.edges)]
    effects = [effect for node in loop.body for site in node.sites for effect in graph.effects.get(site, ())]
    if len(tests) != 1 or tests[0].condition is None or not all(isinstance(e, Access) for e in effects):
        return []
    done = tests[0].condition.as_term()
    done = negate(done) if tests[0].edges[0].target in loop.body else done
    # The test may look at a state that was loaded before the loop, and then at the end of each trip.
    by_edge: dict[object, dict[Symbol, Term]] = {}
    for root in roots_of(done):
        for source, target, value in roots.moves(root):
            if target is loop.head:
                by_edge.setdefault(source, {})[root] = value
    found = []
    for values in list(by_edge.values()) or [{}]:
        test = substitute(done, values)
        loads = [
            (site, Poll(site.op, cell, root, test))
            for root in roots_of(test)
            for site, _ in roots.definitions(root)
            if (cell := _cell_read(graph, site)) is not None
        ]
        found += sorted(loads, key=lambda load: load[0].op.start)[-1:]
    return found


def add_cell_effects(graph: Graph, structure: Structure, roots: Roots) -> None:
    if not graph.of[Arrive] and not any(each.tile and each.tile.arrives for each in graph.of[Transfer]):
        return
    definitions = graph.context.definitions
    for loop in structure.loops.values():
        for site, poll in _polls(graph, roots, loop):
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
