"""Follows the values of some LDS reads to the ops that use them, and puts probes on the way.

A replay then sees, lane by lane, whether a value gets past each select and branch to a side effect.
"""

from collections.abc import Collection, Hashable
from dataclasses import replace

from asynclint.cfg.graph import Graph
from asynclint.cfg.probes.moves import Probe
from asynclint.cfg.probes.values import value_moves
from asynclint.ir.builder import Block
from asynclint.ir.instruction import Instruction


def with_probes(graph: Graph, reads: Collection[Hashable]) -> Graph:
    """Adds the probes for the reads with these keys. It changes the blocks of `graph`."""
    effects = dict(graph.effects)
    if graph.context.is_machine_code:
        from asynclint.cfg.probes.registers import register_moves

        for step, moves in register_moves(graph, reads):
            effects[step] = [*effects.get(step, ()), Probe(step.op, moves)]
        return replace(graph, effects=effects)
    for at, listed in value_moves(graph, reads).items():
        if not isinstance(at, Block):
            effects[at] = [*effects.get(at, ()), *(Probe(at.op, (each,)) for each in listed)]
        elif listed:
            at.instructions.append(Instruction("inert", at.op))
            effects[at.instructions[-1]] = [Probe(at.op, tuple(listed))]
    return replace(graph, effects=effects)
