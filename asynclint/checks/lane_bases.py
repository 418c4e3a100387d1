"""Reports `fragile-wait` for a transfer whose LDS base is right only while lane 0 runs it with the others.

Transfers are not convergent, so LLVM may copy one into each side of a divergent branch, as jump threading
does. Each copy then takes the base of its own first lane.
"""

from collections.abc import Iterator
from functools import cache

import networkx as nx

from asynclint.analysis.prove import Outcome, Proof
from asynclint.cfg.slicing import Slicer
from asynclint.checks.finding import Finding
from asynclint.checks.reporter import Reporter
from asynclint.checks.rules.synchronization import FRAGILE_WAIT
from asynclint.ir.builder import Block
from asynclint.ir.effects import BarrierWait, Signal, Transfer
from asynclint.symbolic.terms import LANE
from asynclint.target.queues import Counter


def _copyable_blocks(slicer: Slicer, proof: Proof) -> set[Block]:
    """Those on a path from one divergent branch to another with no barrier, which LLVM never copies."""
    graph = slicer.graph

    @cache
    def diverges(block: Block) -> bool:
        condition = block.condition
        return condition is not None and slicer.variables.divergence(graph.term(condition)) == LANE

    free = graph.cfg.subgraph(
        block for block, effects in slicer.effects.items() if not effects[Signal] and not effects[BarrierWait]
    )
    # The proof has run the branches of its slice, so it knows which of those split no wave.
    whole = {block.rank for block in proof.program.blocks if len(block.exits) == 2} - proof.record.diverged
    splitting = (each for each, rank in slicer.structure.rank.items() if rank not in whole and diverges(each))
    sides = [each for block in splitting for each in graph.cfg[block] if each in free]
    after, before = (
        {block for layer in nx.bfs_layers(view, list(dict.fromkeys(starts))) for block in layer}
        for view, starts in ((free, sides), (free.reverse(copy=False), filter(diverges, free)))
    )
    return after & before


def check_lane_bases(reporter: Reporter, slicer: Slicer, outcome: Outcome) -> Iterator[Finding]:
    """One finding for all such transfers. Those with a base that is wrong as written have their own."""
    wrong = {each.effect for each in outcome.hazards if each.rule == "divergent-lds-base"}
    leaning = [
        (block, transfer)
        for block, effects in slicer.effects.items()
        for transfer in effects[Transfer]
        if transfer.family.counter is Counter.VM
        and transfer in outcome.proof.record.ran
        and transfer not in wrong
        and slicer.variables.divergence(transfer.address) == LANE
    ]
    if not leaning or slicer.graph.context.is_machine_code:
        return
    copyable = _copyable_blocks(slicer, outcome.proof)
    if transfers := sorted((each for block, each in leaning if block in copyable), key=lambda t: t.op.start):
        yield reporter.finding(
            FRAGILE_WAIT.id,
            transfers[0].op,
            "this LDS base differs between lanes, and is right only if the wave runs the transfer as one",
            FRAGILE_WAIT.level,
            related=[reporter.related(each, "has such a base too") for each in transfers[1:]],
            remedy="the backend may copy it into both sides of a divergent branch nearby; give each lane the"
            " wave's base, without the lane's own offset",
        )
