"""Checks one function for one target."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from asynclint.analysis.prove import Outcome, Proof, analyse
from asynclint.cfg.assumptions import assumed_graph
from asynclint.cfg.graph import Graph
from asynclint.cfg.slicing import Slicer
from asynclint.checks.diagnosis import Diagnosis
from asynclint.checks.doubts import check_doubts, gave_up
from asynclint.checks.faults import check_faults
from asynclint.checks.finding import Finding, Level
from asynclint.checks.fragile import check_fragile
from asynclint.checks.lane_bases import check_lane_bases
from asynclint.checks.legality import check_capacity, check_legality, unsupported_ops
from asynclint.checks.races import check_races
from asynclint.checks.registers import check_registers
from asynclint.checks.reporter import Reporter
from asynclint.checks.rules.execution import BARRIER_MISMATCH
from asynclint.checks.rules.inputs import UNDECIDED
from asynclint.checks.selection import uses_lds
from asynclint.checks.sizes import never_ends, never_run, other_sizes, threads_of, transfers_run
from asynclint.checks.unwritten import check_unwritten
from asynclint.checks.waits import check_ineffective, check_transfers
from asynclint.frontends.module import Target
from asynclint.ir.effects import Access, Transfer
from asynclint.source.errors import GaveUp
from asynclint.target.assumptions import Assumption
from asynclint.target.launch import Launch, SizeBounds
from asynclint.target.options import MAX_THREADS, TargetOptions, WorkgroupSize


@dataclass
class Checked:
    """The findings, and what they were drawn from. Its terms are valid within one `term_scope`."""

    graph: Graph
    findings: list[Finding]
    slicer: Slicer | None = None
    outcome: Outcome | None = None  # None if no legal transfer was analysed
    diagnoses: dict[Finding, Diagnosis | None] = field(default_factory=dict)  # of the races
    fragile: dict[Finding, Diagnosis | None] = field(default_factory=dict)  # and of each `fragile-wait`
    guaranteed: Outcome | None = None  # leaning only on what LLVM guarantees; it has their witnesses


def best_graph(
    reporter: Reporter,
    launches: tuple[Launch, ...],
    llvm_version: int | None,
    assumptions: Sequence[Assumption] = (),
) -> Graph:
    """The function's graph, for the first launch that has all its ops, or else the one that has most."""
    graphs = []
    for launch in launches:
        context = reporter.unit.context(launch, llvm_version)
        graphs.append(assumed_graph(reporter.unit, reporter.function, context, assumptions))
        if len(launches) == 1 or not unsupported_ops(graphs[-1]):
            return graphs[-1]
    return min(graphs, key=unsupported_ops)


def _check(reporter: Reporter, graph: Graph, like: Proof | None = None) -> Checked:
    findings, graph = check_legality(reporter, graph)
    checked = Checked(graph, findings)
    findings += check_capacity(reporter, graph)
    legal = [transfer.is_legal for transfer in graph.of[Transfer]]
    if findings and not any(legal) and (legal or not graph.of[Access]):
        return checked
    try:
        checked.slicer = Slicer(graph)
        checked.graph = graph = checked.slicer.graph
        guaranteed = checked.guaranteed = checked.outcome = analyse(checked.slicer, like)
        if any(checked.slicer.may_complete_as_written(h.earlier or h.effect) for h in guaranteed.hazards):
            checked.slicer = checked.slicer.as_written()
            checked.outcome = analyse(checked.slicer, guaranteed.proof)
    except GaveUp as stop:
        findings.append(gave_up(reporter, stop))
        return checked
    outcome = checked.outcome
    checked.diagnoses = check_races(reporter, outcome)
    doubts, faults = list(check_doubts(reporter, outcome)), list(check_faults(reporter, outcome))
    if outcome is not guaranteed and outcome.proof.stop is None:
        checked.fragile = check_fragile(reporter, guaranteed, outcome)
        if guaranteed.proof.stop is not None and not checked.fragile and not outcome.is_faulty:
            doubts.append(gave_up(reporter, guaranteed.proof.stop))
    findings += check_lane_bases(reporter, checked.slicer, outcome)
    findings += [*checked.diagnoses, *checked.fragile, *check_registers(reporter, outcome), *faults, *doubts]
    if not doubts and all(fault.rule != BARRIER_MISMATCH.id for fault in faults) and all(legal):
        findings += [*check_transfers(reporter, outcome), *check_ineffective(reporter, outcome, graph)]
    else:
        findings += (each for each in check_transfers(reporter, outcome) if each.witness)
    return checked


def _faults(checked: Checked) -> list[Finding]:
    return [each for each in checked.findings if each.level != "note"]


def _resized(reporter: Reporter, checked: Checked, size: WorkgroupSize, options: TargetOptions) -> Checked:
    launch = checked.graph.context.launch._replace(workgroup_size=size)
    graph = best_graph(reporter, (launch,), options.llvm_version, options.assumptions)
    proof = checked.outcome and checked.outcome.proof
    return _check(reporter, graph, proof if proof and proof.is_exhausted else None)


def _qualify(checked: Checked, findings: list[Finding], clause: str, level: Level | None = None) -> None:
    """Adds to some findings the size for which they hold."""
    for finding in findings:
        new = finding._replace(level=level or finding.level, message=f"{finding.message}, {clause}")
        checked.findings[checked.findings.index(finding)] = new
        for diagnoses in (checked.diagnoses, checked.fragile):
            if finding in diagnoses:
                diagnoses[new] = diagnoses.pop(finding)


def _soften(reporter: Reporter, checked: Checked, options: TargetOptions) -> None:
    """An error that a single wave does not have depends on the assumed size."""
    launch = checked.graph.context.launch
    errors = [each for each in checked.findings if each.witness and each.level == "error"]
    if threads_of(launch) <= launch.wave_size or not errors:
        return
    alone = _resized(reporter, checked, (launch.wave_size, 1, 1), options)
    certain = {(each.rule, each.location) for each in alone.findings if each.level == "error"}
    doubtful = [each for each in errors if (each.rule, each.location) not in certain]
    _qualify(checked, doubtful, f"if the workgroup has the assumed {threads_of(launch)} threads", "warning")


def _check_sizes(reporter: Reporter, checked: Checked, bounds: SizeBounds, options: TargetOptions) -> Checked:
    """Takes a kernel that is safe at its assumed size to the other sizes at which it may act otherwise."""
    run = transfers_run(checked.outcome, to_the_end=True)
    for size in other_sizes(checked.graph.context, bounds):
        other = _resized(reporter, checked, size, options)
        if faults := _faults(other):
            clause = f"if the workgroup has {threads_of(other.graph.context.launch)} threads"
            _qualify(other, faults, clause, "warning")
            return other
        run |= transfers_run(other.outcome, to_the_end=True)
    missed = [each.op for each in checked.graph.of[Transfer] if each.op not in run]
    if run and missed:  # dead code is dead at every size
        largest = _resized(reporter, checked, bounds.largest or (MAX_THREADS, 1, 1), options)
        missed = [op for op in missed if op in transfers_run(largest.outcome)]
    checked.findings += never_run(reporter, checked.graph, missed)
    return checked


def _check_reads(reporter: Reporter, checked: Checked, target: Target, options: TargetOptions) -> None:
    """Adds `unwritten-read`, unless a transfer's bytes are not known."""
    if checked.outcome is None or not all(each.is_legal for each in checked.graph.of[Transfer]):
        return
    launch = checked.graph.context.launch
    new_graph = partial(best_graph, reporter, (launch,), options.llvm_version, options.assumptions)
    found = list(check_unwritten(reporter, checked.outcome, new_graph))
    checked.findings += found
    if target.size_is_assumed:
        _qualify(checked, found, f"if the workgroup has the assumed {threads_of(launch)} threads")


def check_kernel(reporter: Reporter, target: Target, options: TargetOptions) -> Checked:
    """Raises `InputError` for a malformed op, and `GaveUp` if there is no graph."""
    graph = best_graph(reporter, target.launches, options.llvm_version, options.assumptions)
    if options.all_kernels and reporter.function not in reporter.unit.kernels and not uses_lds(graph):
        return Checked(graph, [])
    checked = _check(reporter, graph)
    graph, launch = checked.graph, checked.graph.context.launch
    is_open = any(each.level == "error" or each.rule == UNDECIDED.id for each in checked.findings)
    if target.bounds is not None and not _faults(checked):
        checked = _check_sizes(reporter, checked, target.bounds, options)
    elif not is_open and not transfers_run(checked.outcome):
        checked.findings += never_run(reporter, graph, [each.op for each in graph.of[Transfer]])
    elif target.bounds is not None:
        _soften(reporter, checked, options)
    elif target.is_one_of_several:
        witnessed = [each for each in checked.findings if each.witness]
        _qualify(checked, witnessed, f"in the launch with {threads_of(launch)} threads")
    if not graph.of[Transfer] and not _faults(checked):
        checked.findings += never_ends(reporter, checked.outcome)
    if options.unwritten_reads:
        _check_reads(reporter, checked, target, options)
    checked.findings += reporter.assumed(launch, chip=len(target.launches) > 1, size=target.size_is_assumed)
    return checked
