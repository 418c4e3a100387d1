"""Reports `unwritten-read`: one finding for each allocation, at its first such read."""

from collections.abc import Callable, Iterator

from asynclint.analysis.effort import Hints
from asynclint.analysis.prove import Outcome, Witnessed
from asynclint.analysis.unwritten import find_unwritten
from asynclint.cfg.graph import Graph
from asynclint.cfg.slicing import Slicer
from asynclint.cfg.value_flow import Probe, with_probes
from asynclint.checks.finding import Finding
from asynclint.checks.reporter import Reporter, witness_of
from asynclint.checks.rules.execution import UNWRITTEN_READ
from asynclint.ir.effects import Access, Transfer


def _used(outcome: Outcome, new_graph: Callable[[], Graph]) -> list[Witnessed]:
    """Finds the reads first, and follows only their values. Most kernels have none."""
    proof = outcome.proof
    found = find_unwritten(proof.program, proof.hints)
    reads = {each.load_result for each in found if isinstance(each, Access) and each.load_result is not None}
    drains = [witnessed for each, witnessed in found.items() if isinstance(each, Transfer)]
    if not reads:
        return drains
    slicer = Slicer(with_probes(new_graph(), reads))
    tracked = {each.op for each in proof.hints.tracked}
    program = slicer.program([each for each in slicer.graph.of[Transfer] if each.op in tracked])
    if not program.of[Probe]:
        return drains
    return list(find_unwritten(program, Hints(splits=proof.hints.splits)).values())


def check_unwritten(
    reporter: Reporter, outcome: Outcome, new_graph: Callable[[], Graph]
) -> Iterator[Finding]:
    """`new_graph` builds the kernel's graph again, for a use that changes it."""
    if not outcome.proof.program.context.launch.is_kernel:
        return  # its caller may have written anything
    # A read that comes too early has a finding already.
    racing = {
        each.op for hazard in outcome.hazards if hazard.earlier for each in (hazard.effect, hazard.earlier)
    }
    by_allocation: dict[str, list[Witnessed]] = {}
    for found in sorted(_used(outcome, new_graph), key=lambda each: each.occurrence.hazard.effect.op.start):
        if found.occurrence.hazard.effect.op not in racing:
            by_allocation.setdefault(found.occurrence.bytes.rpartition("[")[0], []).append(found)
    for first, *rest in by_allocation.values():
        seen = first.occurrence
        yield reporter.finding(
            UNWRITTEN_READ.id,
            seen.hazard.effect.op,
            UNWRITTEN_READ.message.format(bytes=seen.bytes),
            UNWRITTEN_READ.level,
            related=[
                reporter.related(each.occurrence.hazard.effect, "reads such bytes too") for each in rest
            ],
            witness=witness_of(first),
            remedy=UNWRITTEN_READ.remedy,
        )
