"""Checks one function for one target."""

from dataclasses import dataclass, field
from math import prod

from asynclint.analysis.outcome import Outcome, analyse
from asynclint.checks.diagnosis import Diagnosis
from asynclint.checks.doubts import check_doubts, gave_up
from asynclint.checks.faults import check_faults
from asynclint.checks.finding import Finding
from asynclint.checks.legality import check_capacity, check_legality, unsupported_ops
from asynclint.checks.races import check_races
from asynclint.checks.reporter import Reporter
from asynclint.checks.unit import Target
from asynclint.checks.waits import check_ineffective, check_transfers
from asynclint.dialects.context import Context
from asynclint.domain.effects import Transfer
from asynclint.domain.limits import GaveUp
from asynclint.flow.flatten import flatten
from asynclint.flow.graph import Graph
from asynclint.flow.slicing import Slicer
from asynclint.target.launch import Launch


@dataclass
class Checked:
    """The findings, and what they were drawn from. Its terms are valid within one `term_scope`."""

    graph: Graph
    findings: list[Finding]
    slicer: Slicer | None = None
    outcome: Outcome | None = None  # None if no legal transfer was analysed
    diagnoses: dict[Finding, Diagnosis | None] = field(default_factory=dict)  # of the races


def build_graph(reporter: Reporter, launches: tuple[Launch, ...], llvm_version: int | None) -> Graph:
    """The function's graph, for the first launch that has all its ops, or else the one that has most."""
    graphs = []
    for launch in launches:
        graphs.append(flatten(Context(reporter.unit.symbols, launch, llvm_version), reporter.function))
        if len(launches) == 1 or not unsupported_ops(graphs[-1]):
            return graphs[-1]
    return min(graphs, key=unsupported_ops)


def _check(reporter: Reporter, graph: Graph) -> Checked:
    checked = Checked(graph, check_legality(reporter, graph))
    findings = checked.findings
    findings += check_capacity(reporter, graph)
    legal = [transfer.is_legal for transfer in graph.of[Transfer]]
    if findings and not any(legal):
        return checked
    try:
        checked.slicer = Slicer(graph)
        outcome = checked.outcome = analyse(checked.slicer)
    except GaveUp as stop:
        findings.append(gave_up(reporter, stop))
        return checked
    checked.diagnoses = check_races(reporter, outcome)
    doubts, faults = list(check_doubts(reporter, outcome)), list(check_faults(reporter, outcome))
    findings += [*checked.diagnoses, *faults, *doubts]
    if not doubts and all(fault.rule != "barrier-mismatch" for fault in faults) and all(legal):
        findings += [*check_transfers(reporter, outcome), *check_ineffective(reporter, outcome, graph)]
    else:
        findings += (each for each in check_transfers(reporter, outcome) if each.witness)
    return checked


def _soften(reporter: Reporter, checked: Checked, llvm_version: int | None) -> None:
    """An error that a single wave does not have depends on the assumed size."""
    launch = checked.graph.context.launch
    threads = prod(launch.workgroup_size)
    if threads <= launch.wave_size or not any(
        each.witness and each.level == "error" for each in checked.findings
    ):
        return
    alone = _check(
        reporter,
        build_graph(reporter, (launch._replace(workgroup_size=(launch.wave_size, 1, 1)),), llvm_version),
    )
    certain = {(each.rule, each.location) for each in alone.findings if each.level == "error"}
    for number, finding in enumerate(checked.findings):
        if finding.witness and finding.level == "error" and (finding.rule, finding.location) not in certain:
            message = f"{finding.message}, if the workgroup has the assumed {threads} threads"
            checked.findings[number] = softer = finding._replace(level="warning", message=message)
            if finding in checked.diagnoses:
                checked.diagnoses[softer] = checked.diagnoses.pop(finding)


def check_kernel(reporter: Reporter, target: Target, llvm_version: int | None) -> Checked:
    """Raises `MlirError` for a malformed op, and `GaveUp` if there is no graph."""
    checked = _check(reporter, build_graph(reporter, target.launches, llvm_version))
    if target.size_is_assumed:
        _soften(reporter, checked, llvm_version)
    launch = checked.graph.context.launch
    checked.findings += reporter.assumed(launch, chip=len(target.launches) > 1, size=target.size_is_assumed)
    return checked
