"""Findings as LSP diagnostics."""

from lsprotocol import types

from asynclint.checks.finding import Finding
from asynclint.report.wording import details, printable
from asynclint.server.buffer import EditorBuffer
from asynclint.source.text import Location

SOURCE = "asynclint"

_MAX_RELATED = 20
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}


def diagnostic(finding: Finding, text: EditorBuffer, *, links: bool) -> types.Diagnostic:
    """Converts a finding. If the client shows no `links`, related locations go into the message."""
    lines = [printable(finding.message), *(f"{heading}: {words}" for heading, words in details(finding))]
    related = []
    for each in finding.related[:_MAX_RELATED]:
        label = printable(f"{each.role}: {each.label}" if each.role != "other" else each.label)
        if links:
            place = types.Location(text.uri, text.range(each.location))
            related.append(types.DiagnosticRelatedInformation(place, label))
        else:
            lines.append(f"line {each.location.line}, {label}")
    return types.Diagnostic(
        range=text.range(finding.location),
        message="\n".join(lines),
        severity=_SEVERITIES[finding.level],
        code=finding.rule,
        source=SOURCE,
        related_information=related or None,
    )


def not_checked(cause: str, text: EditorBuffer) -> types.Diagnostic:
    """Says that a file is not checked. An empty list of diagnostics would read as a clean file."""
    return types.Diagnostic(
        range=text.range(Location(1, 1, 1, len(text.lines[0]) + 1)),
        message=f"this file is not checked: {printable(cause)}",
        severity=types.DiagnosticSeverity.Error,
        source=SOURCE,
    )
