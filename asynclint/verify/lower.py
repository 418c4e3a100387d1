"""Lowers the transfer ops of a file, or says why they cannot be lowered."""

from collections.abc import Iterator

from asynclint.cfg.graph import Graph, build_graph
from asynclint.checks.chunk import syntax_error
from asynclint.checks.finding import Finding
from asynclint.checks.legality import check_legality, unsupported_ops
from asynclint.checks.reporter import Reporter
from asynclint.checks.rules.inputs import ASSUMED_TARGET, UNDECIDED
from asynclint.checks.rules.legality import (
    ADDRESS_SPACE,
    ELEMENT_TYPE,
    INDEX_RANK,
    MEMREF_LAYOUT,
    TRANSFER_WIDTH,
    UNSUPPORTED_OP,
)
from asynclint.frontends.mlir import MLIR
from asynclint.frontends.mlir.lowering.rewriting import Rewriter, may_need_lowering
from asynclint.semantics.context import Context
from asynclint.source.chunks import Chunk
from asynclint.source.errors import GaveUp, InputError, as_gave_up
from asynclint.source.operations import Operation, owner_of
from asynclint.symbolic.terms import term_scope
from asynclint.target.hints import run_line_chipsets
from asynclint.target.options import TargetOptions
from asynclint.verify.result import Lowered, distinct

_REFUSING_RULES = frozenset(
    rule.id
    for rule in (UNSUPPORTED_OP, TRANSFER_WIDTH, ADDRESS_SPACE, ELEMENT_TYPE, INDEX_RANK, MEMREF_LAYOUT)
)


class SeveralChips(Exception):
    """The lowering depends on the chip, and the file or the options name several."""

    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__(f"a lowering is for one chipset; pass `--chipset` with one of {', '.join(names)}")
        self.names = names


class _Chunk:
    """Checks that the ops of one chunk can be lowered, and chooses each function's chip."""

    def __init__(self, chunk: Chunk, options: TargetOptions) -> None:
        self.rewriter = Rewriter(chunk)
        self.module = module = self.rewriter.module
        self.options = options
        self.findings = [syntax_error(module, error) for error in module.errors]
        self.contexts: dict[Operation | None, Context] = {}

    def failure(self, error: InputError | GaveUp | RecursionError, op: Operation) -> None:
        reporter = Reporter(self.module, owner_of(op) or op)
        if isinstance(error, InputError):
            self.findings.append(syntax_error(self.module, error, reporter.name, op))
            return
        stop = as_gave_up(error)
        message = f"this cannot be lowered: {stop.reason}"
        self.findings.append(
            reporter.finding(UNDECIDED.id, stop.op or op, message, "warning", remedy=stop.advice)
        )

    def graphs(self) -> Iterator[list[Graph]]:
        """Each function's graphs: for its chip, or for each chip that may be assumed."""
        for function in dict.fromkeys([*filter(None, self.rewriter.ops.values()), *self.module.holders]):
            try:
                targets = self.module.targets_of(function, self.options)
                if len(chips := dict.fromkeys(target.launches[0].chip.name for target in targets)) > 1:
                    raise SeveralChips(tuple(chips))
                contexts = (
                    self.module.context(each, self.options.llvm_version) for each in targets[0].launches
                )
                yield [build_graph(self.module, function, context) for context in contexts]
            except (InputError, GaveUp, RecursionError) as error:
                self.failure(error, function)

    def check(self) -> None:
        for op in [op for op, function in self.rewriter.ops.items() if function is None][:1]:
            self.failure(GaveUp("it is outside any function", "put it in a function"), op)
        choices = list(self.graphs())
        # The functions of one module run on one chip.
        faults = [
            sum(map(unsupported_ops, column)) for column in zip(*(c for c in choices if c[1:]), strict=True)
        ]
        for graphs in choices:
            graph = graphs[faults.index(min(faults)) if graphs[1:] else 0]
            reporter = Reporter(self.module, graph.function)
            self.contexts[graph.function] = graph.context
            self.findings += [
                each for each in check_legality(reporter, graph)[0] if each.rule in _REFUSING_RULES
            ]
            if graphs[1:] and all(each.rule != ASSUMED_TARGET.id for each in self.findings):
                self.findings += reporter.assumed(graph.context.launch, chip=True, size=False)


def _refused(findings: list[Finding]) -> bool:
    return any(each.level != "note" for each in findings)


def lower(text: str, options: TargetOptions) -> Lowered:
    """Lowers a text whose lines end in LF. Raises `SeveralChips`."""
    options = options._replace(run_chipsets=run_line_chipsets(text))
    parts: list[str] = []
    findings: list[Finding] = []
    for chunk in MLIR.split(text):
        if not may_need_lowering(chunk.text):
            parts.append(chunk.text)
            continue
        with term_scope():
            work = _Chunk(chunk, options)
            work.check()
            parts.append(
                "" if _refused(work.findings) else work.rewriter.rewrite(work.contexts, work.failure)
            )
        findings += work.findings
    return Lowered(None if _refused(findings) else "".join(parts), distinct(findings))
