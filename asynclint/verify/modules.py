"""Pairs the functions of two files by name, and gives each pair its verdict."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from asynclint.cfg.graph import Graph, build_graph
from asynclint.checks.chunk import syntax_error
from asynclint.checks.finding import ChunkResult, Finding, Kernel, Level, Related, Verdict, merge_over_chips
from asynclint.checks.legality import unsupported_ops
from asynclint.checks.reporter import Reporter
from asynclint.checks.rules.execution import LDS_OUT_OF_BOUNDS
from asynclint.checks.rules.inputs import LOWERING_MISMATCH, UNDECIDED
from asynclint.frontends.mlir import MLIR
from asynclint.frontends.mlir.lowering.rewriting import may_see_threads, synchronizes
from asynclint.frontends.module import Module, Target
from asynclint.ir.effects import Transfer
from asynclint.source.errors import GaveUp, InputError, as_gave_up
from asynclint.source.operations import Operation, owner_of
from asynclint.source.text import Location
from asynclint.symbolic.terms import term_scope
from asynclint.target.chips import find_chip
from asynclint.target.hints import run_line_chipsets
from asynclint.target.launch import Launch
from asynclint.target.options import TargetOptions
from asynclint.verify.equivalence import Outcome, compare
from asynclint.verify.inputs import Side, bind_arguments
from asynclint.verify.lower import SeveralChips, lower
from asynclint.verify.messages import Account
from asynclint.verify.ordering import lost_order
from asynclint.verify.program import Leeway, Program
from asynclint.verify.regression import new_fault
from asynclint.verify.result import distinct

MISMATCH = LOWERING_MISMATCH.id
_Key = tuple[str, bool, int]  # a name, whether it is a launch in that function, and which of that name


class Function(NamedTuple):
    module: Module
    op: Operation
    has_transfers: bool
    synchronizes: bool
    sees_threads: bool  # some op of its module depends on the workgroup's size

    @property
    def reporter(self) -> Reporter:
        return Reporter(self.module, self.op)


class _File:
    def __init__(self, text: str) -> None:
        self.functions: dict[_Key, Function] = {}
        self.findings: list[Finding] = []
        seen: Counter[tuple[str, bool]] = Counter()
        for module in map(MLIR.parse, MLIR.split(text)):
            self.findings += [syntax_error(module, error) for error in module.errors]
            for op in module.strays[:1]:
                message = "this transfer is outside any function, so it is not compared"
                self.findings.append(Reporter(module, op).finding(UNDECIDED.id, op, message, "warning"))
            moving = {*module.holders, *module.kernels}
            synchronizing = set(map(owner_of, filter(synchronizes, module.ops)))
            sees_threads = any(map(may_see_threads, {op.name for op in module.ops}))
            for op in module.ops:
                if op.may_be_kernel and op.has_body:
                    name = (module.name(op), owner_of(op) is not None)
                    self.functions[*name, seen[name]] = Function(
                        module, op, op in moving, op in synchronizing, sees_threads
                    )
                    seen[name] += 1


class _Pair:
    def __init__(self, before: Function, after: Function, options: TargetOptions, is_own: bool) -> None:
        """With `is_own`, AFTER is a text that the user has not seen, so all is reported in BEFORE."""
        self.before, self.after, self.options, self.is_own = before, after, options, is_own
        self.reporter = (before if is_own else after).reporter
        self.findings: list[Finding] = []
        self.in_before: list[Finding] = []
        self.runs: list[tuple[str, list[Finding]]] = []  # each target's chip, and the differences on it
        self.transfers = 0

    def differs(self, what: str, theirs: object, ours: object) -> None:
        message = f"the {what} is {theirs}, but {ours} in BEFORE"
        self.findings.append(self.reporter.finding(MISMATCH, self.reporter.function, message))

    def targets(self) -> list[Target]:
        """Chooses the targets, and reports where the two differ. What BEFORE does not say, AFTER may."""
        options, before, after = self.options, self.before, self.after
        ours, theirs = (each.module.declared(each.op) for each in (before, after))
        if not ours.chipsets:
            options = options._replace(chipsets=options.chipsets or theirs.chipsets)
        elif not {*map(find_chip, theirs.chipsets)} <= {*map(find_chip, ours.chipsets)}:
            self.differs("chip", ", ".join(theirs.chipsets), ", ".join(ours.chipsets))
        if ours.wave_size and theirs.wave_size and ours.wave_size != theirs.wave_size:
            self.differs("wave size", theirs.wave_size, ours.wave_size)
        if not ours.workgroup_size:
            options = options._replace(workgroup_size=options.workgroup_size or theirs.workgroup_size)
        elif (
            theirs.workgroup_size
            and theirs.workgroup_size != ours.workgroup_size
            and not options.workgroup_size
        ):
            self.differs("workgroup size", theirs.workgroup_size, ours.workgroup_size)
        return before.module.targets_of(before.op, options)

    def graphs(self, launch: Launch) -> tuple[Graph, Graph]:
        before, after, version = self.before, self.after, self.options.llvm_version
        ours = Side(before.module, launch, version)
        theirs = Side(after.module, launch, version, ours)
        bind_arguments(ours, before.op, theirs, after.op)
        return build_graph(before.module, before.op, ours), build_graph(after.module, after.op, theirs)

    def finding(self, outcome: Outcome) -> Finding:
        account, reporter = outcome.account, self.reporter
        op = (outcome.original if self.is_own else account.op) or reporter.function
        near = [account.near] if account.near and not self.is_own else []
        related = [Related(reporter.locate(each), "other", "it belongs ahead of this") for each in near]
        if outcome.witness is None:
            message = f"`@{reporter.name}` is not verified: {account.message}"
            return reporter.finding(UNDECIDED.id, op, message, "warning", remedy=outcome.advice)
        message = "; ".join(filter(None, (account.message, account.cause)))
        return reporter.finding(MISMATCH, op, message, witness=outcome.witness, related=related)

    def verify(self, target: Target) -> None:
        choices = []
        for launch in target.launches:
            choices.append(self.graphs(launch))
            if len(target.launches) == 1 or not any(map(unsupported_ops, choices[-1])):
                break
        graphs = min(choices, key=lambda each: sum(map(unsupported_ops, each)))
        launch = graphs[0].context.launch
        found: list[Finding] = []
        self.runs.append((launch.chip.name, found))
        self.transfers = len({each.op for each in graphs[0].of[Transfer]})
        outcome = compare(*graphs, self.before.module.line)
        if outcome is None and (account := lost_order(*graphs)):
            outcome = Outcome(account, advice="keep the barrier and its fences, unless the two never overlap")
        if outcome:
            found.append(self.finding(outcome))
        size = target.size_is_assumed and (self.before.sees_threads or self.after.sees_threads)
        self.findings += self.reporter.assumed(launch, chip=len(target.launches) > 1, size=size)

    def check(self) -> None:
        """Refuses equal events if `check` finds more in AFTER. A callee is checked in its callers."""
        before, after = self.before, self.after
        differs = any(found for _, found in self.runs) or any(each.level != "note" for each in self.findings)
        if differs or after.op not in after.module.kernels:
            return
        sizes = (each.module.declared(each.op).workgroup_size for each in (before, after))
        options = self.options._replace(
            chipsets=tuple(dict(self.runs)),
            fallback_workgroup_size=next(filter(None, sizes), self.options.fallback_workgroup_size),
        )
        if fault := new_fault((before.module, before.op), (after.module, after.op), options):
            # The addresses are equal, so BEFORE may leave its bounds for the same arguments, unreported.
            may_be_shared = fault.rule == LDS_OUT_OF_BOUNDS.id and fault.witness and fault.witness.values
            level: Level = "warning" if may_be_shared else fault.level
            rule = MISMATCH if level == "error" else UNDECIDED.id
            message = f"`check` reports `{fault.rule}` only after the lowering: {fault.message}"
            found = self.reporter.finding(rule, self.reporter.function, message, level)
            self.findings.append(
                found if self.is_own else fault._replace(rule=rule, level=level, message=message)
            )

    def run(self) -> None:
        try:
            for target in self.targets():
                with term_scope():
                    self.verify(target)
            self.check()
        except (GaveUp, RecursionError) as error:
            stop = as_gave_up(error)
            is_here = stop.op is not None and stop.op in self.reporter.unit.ops
            account = Account(stop.reason, stop.op if is_here else None)
            self.findings.append(self.finding(Outcome(account, account.op, advice=stop.advice)))
        except InputError as error:
            self.malformed(error)

    def malformed(self, error: InputError) -> None:
        """Reports a syntax error. Its offset does not tell the file, so each side is read again by itself."""
        for side, findings in ((self.before, self.in_before), (self.after, self.findings)):
            try:
                with term_scope():
                    launch = side.module.targets_of(side.op, self.options)[0].launches[0]
                    Program(
                        build_graph(side.module, side.op, side.module.context(launch, None)),
                        Leeway(loads=True),
                    )
            except InputError as own:
                findings.append(syntax_error(side.module, own, self.reporter.name, side.op))
                return
            except GaveUp, RecursionError:
                continue
        self.findings.append(self.finding(Outcome(Account(str(error), None))))

    def result(self) -> tuple[list[Finding], Kernel]:
        findings = [*merge_over_chips(self.runs), *self.findings]
        rules = {each.rule for each in findings + self.in_before if each.level != "note"}
        verdict: Verdict = "faulty" if MISMATCH in rules else "undecided" if rules else "proved"
        place, chips = self.reporter.locate(self.reporter.function), tuple(chip for chip, _ in self.runs)
        return findings, Kernel(self.reporter.name, place, chips, self.transfers, verdict)


def _unpaired(before: _File, after: _File) -> Iterator[tuple[Finding, Kernel]]:
    """Reports the functions with transfers that only one file has, unless a syntax error may hide them."""
    for key, function in before.functions.items():
        if function.has_transfers and key not in after.functions and not after.findings:
            line, start = function.module.line(function.op), Location(1, 1, 1, 2)
            message = f"`@{key[0]}`, which has transfers at line {line} of BEFORE, is not in AFTER"
            yield (
                Finding(MISMATCH, "error", message, start, function=key[0]),
                Kernel(key[0], start, (), 0, "faulty"),
            )
    for key, function in after.functions.items():
        # A wrapper that only calls a function, as the C interface does, adds no transfers.
        if function.op in function.module.holders and key not in before.functions and not before.findings:
            finding = function.reporter.finding(
                MISMATCH, function.op, f"`@{key[0]}` has transfers, and is not in BEFORE"
            )
            yield finding, Kernel(key[0], finding.location, (), 0, "faulty")


def verify(
    before: str, after: str, options: TargetOptions, is_own: bool = False
) -> tuple[ChunkResult, ChunkResult]:
    """The results that belong to BEFORE, and to AFTER. Both texts have lines that end in LF."""
    options = options._replace(run_chipsets=run_line_chipsets(before) or run_line_chipsets(after))
    ours, theirs = _File(before), _File(after)
    in_before, findings, kernels = list(ours.findings), list(theirs.findings), []
    for finding, kernel in _unpaired(ours, theirs):
        findings.append(finding)
        kernels.append(kernel)
    for key, first in ours.functions.items():
        second = theirs.functions.get(key)
        if second and any(each.has_transfers or each.synchronizes for each in (first, second)):
            pair = _Pair(first, second, options, is_own)
            pair.run()
            found, kernel = pair.result()
            findings += found
            in_before += pair.in_before
            kernels.append(kernel)
    return ChunkResult(distinct(in_before)), ChunkResult(distinct(findings), tuple(kernels))


def verify_own(text: str, options: TargetOptions) -> ChunkResult:
    """Compares a file with its canonical lowering, for each chip that it names."""
    try:
        lowered = lower(text, options)
    except SeveralChips as several:
        results = [verify_own(text, options._replace(chipsets=(name,))) for name in several.names]
        findings = [finding for each in results for finding in each.findings]
        return ChunkResult(distinct(findings), tuple(kernel for each in results for kernel in each.kernels))
    if lowered.text is None:
        return ChunkResult(lowered.findings)
    in_before, result = verify(text, lowered.text, options, is_own=True)
    return result._replace(findings=distinct([*in_before.findings, *result.findings]))
