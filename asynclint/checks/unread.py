"""`undecided` for the transfers that are in a form that is not read."""

from collections import defaultdict

from asynclint.checks.finding import Finding
from asynclint.frontends.mlir.unread import Language, Stage, unread_transfers
from asynclint.frontends.module import Module
from asynclint.source.chunks import Chunk
from asynclint.source.operations import Operation, owner_of
from asynclint.source.text import Location
from asynclint.symbolic.closure import reached


def unread_chunk(chunk: Chunk, language: Language) -> Finding:
    message = f"the text that starts here is {language.name}, not MLIR, so it is not checked"
    location = Location(chunk.first_line, 1, chunk.first_line, 2)
    return Finding("undecided", "warning", message, location, remedy=language.instead)


def unread_findings(unit: Module) -> dict[Operation | None, Finding]:
    """A finding for each function that nothing calls and that runs such a transfer. None is for the rest."""
    first: dict[Operation | None, tuple[Operation, Stage]] = {}
    for op, stage in unread_transfers(unit.module):
        first.setdefault(owner_of(op), (op, stage))
    callers: dict[Operation, set[Operation]] = defaultdict(set)
    for caller, callees in unit.callees.items():
        for callee in callees:
            callers[callee].add(caller)
    findings: dict[Operation | None, Finding] = {}
    for owner, (op, stage) in first.items():
        message = f"`{op.name}` is a transfer in {stage.name}, which is not read, so it is not checked"
        finding = Finding("undecided", "warning", message, unit.locate(op), remedy=stage.instead, op=op.name)
        if owner is None:
            findings[None] = finding
            continue
        roots = reached([owner], lambda function: callers.get(function, ())) - callers.keys()
        for root in sorted(roots, key=lambda function: function.start) or [owner]:
            findings.setdefault(root, finding._replace(function=unit.name(root)))
    return findings
