"""Code actions: a finding's fix, and a comment that suppresses it."""

from collections.abc import Sequence
from typing import NamedTuple

from lsprotocol import types

from asynclint.checks.finding import Edit, Finding, Fix
from asynclint.checks.rules import UNCHECKED_RULES
from asynclint.checks.rules.inputs import UNUSED_SUPPRESSION
from asynclint.frontends import HEAD, frontend_of
from asynclint.project.reading import normalize
from asynclint.report.wording import printable
from asynclint.server.buffer import EditorBuffer
from asynclint.server.diagnostics import diagnostic
from asynclint.source.suppressions import suppressing_comment
from asynclint.source.text import BOM, Location

# A comment would hide that a file is unchecked, or be about another comment.
_NOT_TO_SUPPRESS = UNCHECKED_RULES | {UNUSED_SUPPRESSION.id}


class Offer(NamedTuple):
    finding: Finding
    fix: Fix
    is_preferred: bool


def suppression(finding: Finding, text: EditorBuffer) -> Fix | None:
    """The edit that suppresses a finding, with a comment on a line of its own above it."""
    if finding.rule in _NOT_TO_SUPPRESS:
        return None
    number = finding.location.line
    line = text.lines[number - 1].removeprefix(BOM)
    indent = line[: len(line) - len(line.lstrip(" \t"))]
    marker = frontend_of(normalize(text.source[:HEAD]), text.uri).comment_markers[0]
    edit = Edit(Location(number, 1, number, 1), f"{indent}{suppressing_comment(marker, finding.rule)}\n")
    return Fix(f"Suppress {finding.rule} here", (edit,))


def code_actions(
    offers: Sequence[Offer], text: EditorBuffer, *, versioned: bool, links: bool
) -> list[types.CodeAction]:
    """One action for each distinct fix. A client refuses a `versioned` edit that is stale."""
    by_fix: dict[Fix, list[Offer]] = {}
    for offer in offers:
        by_fix.setdefault(offer.fix, []).append(offer)
    actions = []
    for fix, alike in by_fix.items():
        edits = [text.edit(edit.location, edit.text) for edit in fix.edits]
        change = types.WorkspaceEdit(changes={text.uri: edits})
        if versioned:
            document = types.OptionalVersionedTextDocumentIdentifier(uri=text.uri, version=text.version)
            change = types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(document, edits)])
        actions.append(
            types.CodeAction(
                title=printable(fix.title[:1].upper() + fix.title[1:]),
                kind=types.CodeActionKind.QuickFix,
                diagnostics=[diagnostic(offer.finding, text, links=links) for offer in alike],
                is_preferred=alike[0].is_preferred or None,
                edit=change,
            )
        )
    return actions
