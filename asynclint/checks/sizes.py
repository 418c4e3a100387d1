"""What a check at one workgroup size leaves open: other sizes, and transfers that never run."""

from itertools import product
from math import prod

from asynclint.analysis.prove import Outcome
from asynclint.cfg.graph import Graph
from asynclint.checks.finding import Finding
from asynclint.checks.reporter import Reporter
from asynclint.checks.rules.inputs import UNDECIDED
from asynclint.semantics.context import Context
from asynclint.source.operations import Operation
from asynclint.target.launch import Launch, SizeBounds
from asynclint.target.options import WorkgroupSize


def threads_of(launch: Launch) -> int:
    return prod(launch.workgroup_size)


def other_sizes(context: Context, bounds: SizeBounds) -> list[WorkgroupSize]:
    """The smaller sizes, in whole waves, that are worth a check of their own.

    Fewer waves do a part of what all do, and so add no race, unless the kernel reads its size.
    """
    x, y, z = largest = context.launch.workgroup_size
    wave = context.launch.wave_size
    sizes = product(range(wave, x, wave), [y], [z]), product([x], range(1, y + 1), range(1, z + 1))
    return [
        size
        for each in (sizes if context.reads_size else ())
        for size in each
        if size != largest and prod(size) % wave == 0 and prod(size) >= bounds.fewest_threads
    ]


def transfers_run(outcome: Outcome | None, to_the_end: bool = False) -> set[Operation]:
    """The transfer ops on the paths of a proof. With `to_the_end`, none count if all paths are cut short."""
    if outcome is None or (to_the_end and not outcome.proof.record.has_exit):
        return set()
    return {transfer.op for transfer in outcome.proof.record.ran}


def never_run(reporter: Reporter, graph: Graph, transfers: list[Operation]) -> list[Finding]:
    """The finding for transfers about which a proof says nothing, if there are any."""
    threads = threads_of(graph.context.launch)
    message = f"with {threads} threads, no path through the kernel runs this transfer, so it is not checked"
    remedy = "pass the real size with `--workgroup-size`, or correct the conditions round the transfer"
    return [
        reporter.finding(UNDECIDED.id, op, message, UNDECIDED.level, remedy=remedy) for op in transfers[:1]
    ]


def never_ends(reporter: Reporter, outcome: Outcome | None) -> list[Finding]:
    """The finding for a proof all of whose paths are cut short, in a kernel with no transfer."""
    if outcome is None or outcome.proof.record.has_exit:
        return []
    threads = threads_of(outcome.proof.program.context.launch)
    message = f"with {threads} threads, no path reaches the end of this kernel, so it is not checked"
    remedy = "pass the real size with `--workgroup-size`, or correct the assumptions"
    return [reporter.finding(UNDECIDED.id, reporter.function, message, UNDECIDED.level, remedy=remedy)]
