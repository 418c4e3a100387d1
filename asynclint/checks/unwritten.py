"""Reports `unwritten-read`: one finding for each allocation, at its first such read."""

from collections.abc import Callable, Iterator
from functools import partial

from asynclint.analysis.effort import Hints
from asynclint.analysis.prove import Outcome, Witnessed
from asynclint.analysis.unwritten import TrackingPolicy, find_unwritten, needs_small_sizes
from asynclint.cfg.graph import Graph
from asynclint.cfg.probes import with_probes
from asynclint.cfg.probes.moves import key_of
from asynclint.cfg.slicing import Slicer
from asynclint.checks.finding import Finding
from asynclint.checks.preconditions import Preconditions
from asynclint.checks.reporter import Reporter, witness_of
from asynclint.checks.rules.execution import UNWRITTEN_READ
from asynclint.ir.effects import Access, Transfer


def _search(outcome: Outcome, new_graph: Callable[[], Graph]) -> Outcome:
    """Finds the reads first, and follows only their values. Most kernels have none."""
    proof = outcome.proof
    found = find_unwritten(proof, follows_values=False)
    reads = {key_of(each.effect) for each in found.hazards if isinstance(each.effect, Access)}
    if not reads:
        return found
    slicer = Slicer(with_probes(new_graph(), reads))
    slicer.follow_uses()  # or a replay stops at the first race that a use may prevent
    tracked = {each.op for each in proof.hints.tracked}
    program = slicer.program([each for each in slicer.graph.of[Transfer] if each.op in tracked])
    return find_unwritten(proof._replace(program=program, hints=Hints(splits=proof.hints.splits)))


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
    search = _search(outcome, new_graph)
    offers = Preconditions(reporter, search, partial(TrackingPolicy, search.proof.program))
    by_allocation: dict[str, list[Witnessed]] = {}
    for found in sorted(search.witnessed.values(), key=lambda each: each.occurrence.hazard.effect.op.start):
        if found.occurrence.hazard.effect.op not in racing:
            by_allocation.setdefault(found.occurrence.bytes.rpartition("[")[0], []).append(found)
    for first, *rest in by_allocation.values():
        seen, others = first.occurrence, (each.occurrence.hazard.effect for each in rest)
        offer = offers.offer(first)
        if not offer and needs_small_sizes(search, seen.hazard):
            offer = (
                "; large sizes do not show it, so if the host passes no small ones, say so with `--assume`"
            )
        yield reporter.finding(
            UNWRITTEN_READ.id,
            seen.hazard.effect.op,
            UNWRITTEN_READ.message.format(bytes=seen.bytes),
            UNWRITTEN_READ.level,
            related=[reporter.related(each, "reads such bytes too") for each in others],
            witness=witness_of(first),
            remedy=UNWRITTEN_READ.remedy + offer,
        )
