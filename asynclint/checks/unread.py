"""`undecided` for the transfers that are in a form that is not read."""

from asynclint.checks.finding import Finding
from asynclint.checks.rules.inputs import UNDECIDED
from asynclint.frontends.foreign import ForeignLanguage
from asynclint.frontends.module import Module, Unread
from asynclint.source.chunks import Chunk
from asynclint.source.operations import Operation, owner_of
from asynclint.source.text import Location


def unread_chunk(chunk: Chunk, language: ForeignLanguage) -> Finding:
    message = f"the text that starts here is {language.title}, which is not read, so it is not checked"
    location = Location(chunk.first_line, 1, chunk.first_line, 2)
    return Finding(UNDECIDED.id, UNDECIDED.level, message, location, remedy=language.instead)


def unread_findings(unit: Module) -> dict[Operation | None, Finding]:
    """A finding for each function that nothing calls and that runs such a transfer. None is for the rest."""
    first: dict[Operation | None, Unread] = {}
    for each in unit.unread():
        first.setdefault(owner_of(each.op), each)
    findings: dict[Operation | None, Finding] = {}
    for owner, (op, form, instead) in first.items():
        message = f"`{op.name}` is a transfer in {form}, which is not read, so it is not checked"
        finding = Finding(UNDECIDED.id, UNDECIDED.level, message, unit.locate(op), remedy=instead, op=op.name)
        if owner is None:
            findings[None] = finding
        for caller in unit.outermost_callers(owner) if owner else ():
            findings.setdefault(caller, finding._replace(function=unit.name(caller)))
    return findings
