"""Lowers the transfer ops of a file, or says why they cannot be lowered."""

from collections.abc import Iterator
from contextlib import suppress

from asynclint.cfg.graph import Graph, build_graph
from asynclint.checks.chunk import syntax_error
from asynclint.checks.finding import Finding
from asynclint.checks.legality import check_legality, unsupported_ops
from asynclint.checks.reporter import Reporter
from asynclint.frontends.mlir.instruction import MlirInstruction, Scope
from asynclint.frontends.mlir.lowering.builder import CAST, Builder, Values
from asynclint.frontends.mlir.lowering.editing import Definition, Editor
from asynclint.frontends.mlir.lowering.patterns import GROUP_TYPES, PATTERNS
from asynclint.frontends.mlir.module import MlirModule
from asynclint.frontends.mlir.registry import OpSite
from asynclint.frontends.mlir.syntax.chunks import may_hold_transfers, split_chunks
from asynclint.frontends.mlir.syntax.form import full_text, plain_name, ssa_names
from asynclint.semantics.context import Context
from asynclint.source.chunks import Chunk
from asynclint.source.errors import GaveUp, InputError, as_gave_up
from asynclint.source.operations import Operation, owner_of
from asynclint.symbolic.terms import term_scope
from asynclint.target.hints import run_line_chipsets
from asynclint.target.options import TargetOptions
from asynclint.verify.result import Lowered

REFUSING_RULES = frozenset(
    {"unsupported-op", "transfer-width", "address-space", "element-type", "index-rank", "memref-layout"}
)


class SeveralChips(Exception):
    """The lowering depends on the chip, and the file or the options name several."""

    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__(f"a lowering is for one chipset; pass `--chipset` with one of {', '.join(names)}")
        self.names = names


class _Chunk:
    def __init__(self, chunk: Chunk, options: TargetOptions) -> None:
        self.unit = unit = MlirModule(chunk)
        self.options = options
        self.findings = [syntax_error(unit, error) for error in unit.errors]
        self.ops = {op: owner_of(op) for op in unit.tree.named(PATTERNS.get)}
        self.contexts: dict[Operation | None, Context] = {}

    def failure(self, error: InputError | GaveUp | RecursionError, op: Operation) -> None:
        reporter = Reporter(self.unit, owner_of(op) or op)
        if isinstance(error, InputError):
            self.findings.append(syntax_error(self.unit, error, reporter.name, op))
            return
        stop = as_gave_up(error)
        message = f"this cannot be lowered: {stop.reason}"
        self.findings.append(
            reporter.finding("undecided", stop.op or op, message, "warning", remedy=stop.advice)
        )

    def graphs(self) -> Iterator[list[Graph]]:
        """Of each function: for its chip, or for each chip that may be assumed."""
        for function in dict.fromkeys([*filter(None, self.ops.values()), *self.unit.holders]):
            try:
                targets = self.unit.targets_of(function, self.options)
                if len(targets) > 1:
                    raise SeveralChips(tuple(target.launches[0].chip.name for target in targets))
                contexts = (
                    self.unit.context(each, self.options.llvm_version) for each in targets[0].launches
                )
                yield [build_graph(self.unit, function, context) for context in contexts]
            except (InputError, GaveUp, RecursionError) as error:
                self.failure(error, function)

    def check(self) -> None:
        for op in [op for op, function in self.ops.items() if function is None][:1]:
            self.failure(GaveUp("it is outside any function", "put it in a function"), op)
        choices = list(self.graphs())
        # The functions of one module run on one chip.
        faults = [
            sum(map(unsupported_ops, column)) for column in zip(*(c for c in choices if c[1:]), strict=True)
        ]
        for graphs in choices:
            graph = graphs[faults.index(min(faults)) if graphs[1:] else 0]
            reporter = Reporter(self.unit, graph.function)
            self.contexts[graph.function] = graph.context
            self.findings += [
                each for each in check_legality(reporter, graph)[0] if each.rule in REFUSING_RULES
            ]
            if graphs[1:] and all(each.rule != "assumed-target" for each in self.findings):
                self.findings += reporter.assumed(graph.context.launch, chip=True, size=False)

    def still_used(self, editor: Editor) -> set[Definition]:
        """The bases and descriptors that ops take which stay as they are."""
        names = {op.results for op in self.ops} - {""}
        found = set()
        for op in self.unit.tree.ops if names else ():
            for name in ssa_names(full_text(op)) if op not in self.ops and owner_of(op) else ():
                if plain_name(name) in names:
                    with suppress(InputError):  # the op declares the name itself
                        found.add(editor.definition(name, op))
        return found

    def rewrite(self) -> str:
        editor = Editor(self.unit)
        values, used = Values(editor), self.still_used(editor)
        for op, function in self.ops.items():
            try:
                # Only the op's text is read, so it needs no operands.
                site = OpSite(self.contexts[function], MlirInstruction(op, Scope(self.unit.decoder)))
                build = Builder(values, site)
                if results := PATTERNS[op.name](build):
                    own = editor.result_of(op)
                    # A use that stands earlier in the text has made a cast of it already.
                    if own in used or values.lowered.setdefault(own, results) is not results:
                        types, type_ = ", ".join(GROUP_TYPES[: len(results)]), build.spelled(site.form.result)
                        build.lines.append(f"{op.results} = {CAST} {', '.join(results)} : {types} to {type_}")
                        values.lowered.setdefault(own, results)
                editor.replace(op, build.lines)
            except (InputError, GaveUp) as error:
                self.failure(error, op)
        return editor.result()


def _refused(findings: list[Finding]) -> bool:
    return any(each.level != "note" for each in findings)


def lower(text: str, options: TargetOptions) -> Lowered:
    """`text` has lines that end in LF. Raises `SeveralChips`."""
    options = options._replace(run_chipsets=run_line_chipsets(text))
    parts: list[str] = []
    findings: list[Finding] = []
    for chunk in split_chunks(text):
        if not may_hold_transfers(chunk.text) and not any(name in chunk.text for name in PATTERNS):
            parts.append(chunk.text)
            continue
        with term_scope():
            work = _Chunk(chunk, options)
            work.check()
            parts.append("" if _refused(work.findings) else work.rewrite())
        findings += work.findings
    distinct = {(each.location[:2], each.rule): each for each in reversed(findings)}
    return Lowered(
        None if _refused(findings) else "".join(parts), tuple(distinct[k] for k in sorted(distinct))
    )
