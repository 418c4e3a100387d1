"""Checks one chunk: every rule, on every function with transfers, for every chip."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from asynclint.cfg.assumptions import argument_names
from asynclint.checks.coverage import Coverage
from asynclint.checks.doubts import gave_up
from asynclint.checks.finding import ChunkResult, Finding, Kernel, Verdict, merge_over_chips
from asynclint.checks.kernel import Checked, check_kernel
from asynclint.checks.reporter import Reporter
from asynclint.checks.rules import INCONCLUSIVE_RULES
from asynclint.checks.rules.inputs import SYNTAX_ERROR, UNDECIDED
from asynclint.checks.selection import functions_to_check
from asynclint.checks.unread import unread_chunk, unread_findings
from asynclint.frontends import foreign_language, parse
from asynclint.frontends.module import Module
from asynclint.ir.effects import Transfer
from asynclint.source.chunks import Chunk
from asynclint.source.errors import GaveUp, InputError, as_gave_up
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import term_scope
from asynclint.target.options import TargetOptions


class CheckedFunction(NamedTuple):
    reporter: Reporter
    runs: list[Checked]  # one for each chipset
    failures: list[Finding]  # why there are no more


Observer = Callable[[CheckedFunction], None]  # sees each function's result while its terms are valid


def syntax_error(
    unit: Module, error: InputError, function: str = "", near: Operation | None = None
) -> Finding:
    """An error that has no place of its own is put at `near`."""
    offset = near.start if near and error.offset < 0 else error.offset
    start = min(max(offset, 0), len(unit.source.text))
    line = unit.source.text[start : start + 200].partition("\n")[0].rstrip()
    location = unit.source.locate(start, start + len(line))
    return Finding(SYNTAX_ERROR.id, SYNTAX_ERROR.level, str(error), location, function=function)


def check_function(unit: Module, function: Operation, options: TargetOptions) -> CheckedFunction:
    """Call within a `term_scope`."""
    result = CheckedFunction(Reporter(unit, function), [], [])
    try:
        for target in unit.targets_of(function, options):
            result.runs.append(check_kernel(result.reporter, target, options))
    except InputError as error:
        result.failures.append(syntax_error(unit, error, result.reporter.name, function))
    except (GaveUp, RecursionError) as error:
        result.failures.append(gave_up(result.reporter, as_gave_up(error)))
    return result


def _merged_findings(result: CheckedFunction) -> list[Finding]:
    by_chip = [(run.graph.context.chip.name, run.findings) for run in result.runs]
    return merge_over_chips(by_chip) + result.failures


def _kernel(result: CheckedFunction, findings: list[Finding], options: TargetOptions) -> Kernel:
    reporter = result.reporter
    transfers = len({transfer.op for run in result.runs for transfer in run.graph.of[Transfer]})
    rules = {finding.rule for finding in findings if finding.level != "note"}
    is_analysed = any(run.outcome for run in result.runs)
    verdict: Verdict = "proved" if transfers or (options.all_kernels and is_analysed) else "no-transfers"
    if rules:
        verdict = "faulty" if rules - INCONCLUSIVE_RULES else "undecided"
    chips = tuple(dict.fromkeys(run.graph.context.chip.name for run in result.runs))
    arguments = None
    if options.assumptions and result.runs:
        arguments = tuple(argument_names(reporter.unit, reporter.function).items())
    return Kernel(
        reporter.name, reporter.unit.locate(reporter.function), chips, transfers, verdict, arguments
    )


def check_chunk(chunk: Chunk, options: TargetOptions, observers: Sequence[Observer] = ()) -> ChunkResult:
    if language := foreign_language(chunk.text):
        return ChunkResult((unread_chunk(chunk, language),))
    unit = parse(chunk)
    unread = unread_findings(unit)
    findings = [syntax_error(unit, error) for error in unit.errors]
    findings += unread.values()  # ahead of the analysis's own, which cannot say what to give instead
    kernels = []
    functions = functions_to_check(unit, options)
    checked = set(functions)
    coverage = Coverage()
    for op in unit.strays[:1]:
        message = "this transfer is outside any function, so it is not checked"
        findings.append(
            Finding(
                UNDECIDED.id,
                UNDECIDED.level,
                message,
                unit.locate(op),
                remedy="put it in a function",
                op=op.name,
            )
        )
    for function in functions:
        with term_scope():
            result = check_function(unit, function, options)
            if function in unread:
                result.failures.append(unread[function])
            own = list(_merged_findings(result))
            kernel = _kernel(result, own, options)
            if kernel.verdict == "no-transfers" and function not in unit.kernels:
                checked.remove(function)  # it uses no LDS
                continue
            kernels.append(kernel)
            for observe in observers:
                observe(result)
            coverage.add(result.reporter, result.runs)
        findings += own
    for owner in unread:
        if owner is not None and owner not in checked:
            kernels.append(Kernel(unit.name(owner), unit.locate(owner), (), 0, "undecided"))
    for op in unit.idle_kernels():
        if op not in unread and op not in checked:
            kernels.append(Kernel(unit.name(op), unit.locate(op), (), 0, "no-transfers"))
    # A function that several kernels call is reported once.
    distinct: dict[object, Finding] = {}
    for finding in findings:
        distinct.setdefault((finding.location[:2], finding.rule, finding.level), coverage.attach(finding))
    return ChunkResult(tuple(distinct[key] for key in sorted(distinct)), tuple(kernels))  # type: ignore[type-var]
