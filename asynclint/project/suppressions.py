"""`// asynclint: ignore[rule] reason` comments, and those among them that suppress nothing."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from asynclint.checks.finding import Finding
from asynclint.checks.rules import rule_ids
from asynclint.frontends.mlir.syntax.brackets import STRING
from asynclint.project.errors import unknown_name
from asynclint.project.settings import INTERNAL_ERROR, UNCHECKED_RULES, Settings
from asynclint.source.text import Location, Source

_UNUSED = "unused-suppression"
_DIRECTIVE = re.compile(r"//[ \t]*asynclint:[ \t]*(?:ignore(?P<file>-file)?\[(?P<rules>[^\]\n]*)\])?[^\n]*")
_CODE = re.compile(rf'(?:[^"/\n]++|{STRING}|/(?!/)|(?!))*+')
_BLANKS_AND_COMMENTS = re.compile(r"(?:\s++|//[^\n]*+|(?!))*+")


class Suppression(NamedTuple):
    rule: str  # empty if the comment is malformed
    line: int | None  # the line of code that it is about; None for the whole file
    location: Location


def find_suppressions(text: str) -> list[Suppression]:
    if "asynclint:" not in text:
        return []
    source = Source(text)
    found = []
    next_code = 0
    for match in _DIRECTIVE.finditer(text):
        line_start = text.rfind("\n", 0, match.start()) + 1
        code_end = _skip(_CODE, text, line_start)
        if code_end > match.start() or not text.startswith("//", code_end):
            continue  # inside a string
        location = source.locate(*match.span())
        line: int | None = location.line
        if match["file"]:
            line = None
        elif not text[line_start:code_end].strip():
            next_code = _skip(_BLANKS_AND_COMMENTS, text, max(next_code, match.end()))
            line, _ = source.position(next_code)
        found += [Suppression(rule.strip(), line, location) for rule in (match["rules"] or "").split(",")]
    return found


def apply_suppressions(
    findings: Sequence[Finding], suppressions: Sequence[Suppression], settings: Settings
) -> list[Finding]:
    """The findings that no comment suppresses, and one for each comment that is of no use."""
    if not suppressions:
        return list(findings)
    places = {(suppression.rule, suppression.line) for suppression in suppressions}
    used: set[tuple[str, int | None]] = set()

    def survives(finding: Finding) -> bool:
        lines = (None, *range(finding.location.line, finding.location.end_line + 1))
        hits = places.intersection((finding.rule, line) for line in lines)
        used.update(hits)
        return not hits or finding.rule == INTERNAL_ERROR

    kept = [finding for finding in findings if survives(finding)]
    # In a file that was not checked to its end, a comment may well be needed.
    if any(finding.rule in UNCHECKED_RULES for finding in findings):
        return kept
    unused = [suppression for suppression in suppressions if (suppression.rule, suppression.line) not in used]
    return kept + [finding for finding in _report(unused, settings) if survives(finding)]


def _report(unused: Sequence[Suppression], settings: Settings) -> Iterator[Finding]:
    for rule, line, location in unused:
        remedy = "remove it"
        if not rule:
            message = "this comment names no rule, so it suppresses nothing"
            remedy = "write `// asynclint: ignore[RULE] reason` or `// asynclint: ignore-file[RULE] reason`"
        elif rule not in rule_ids():
            message, remedy = unknown_name("rule", rule, rule_ids()), "`asynclint explain` lists the rules"
        elif rule not in settings.rules or rule in (_UNUSED, "lowering-mismatch"):
            continue  # this run cannot tell
        else:
            message = f"there is no `{rule}` to suppress in this {'file' if line is None else 'op'}"
        yield Finding(_UNUSED, settings.levels.get(_UNUSED, "warning"), message, location, remedy=remedy)


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
