"""Drops the findings that comments suppress, and reports the comments that suppress nothing."""

from collections.abc import Iterator, Sequence

from asynclint.checks.finding import Finding
from asynclint.checks.rules import RULES, UNCHECKED_RULES
from asynclint.checks.rules.inputs import INTERNAL_ERROR, LOWERING_MISMATCH, UNUSED_SUPPRESSION
from asynclint.project.errors import unknown_name
from asynclint.project.settings import Settings
from asynclint.source.suppressions import Suppression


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
        return not hits or finding.rule == INTERNAL_ERROR.id

    kept = [finding for finding in findings if survives(finding)]
    # In a file that was not checked to its end, a comment may well be needed.
    if any(finding.rule in UNCHECKED_RULES for finding in findings):
        return kept
    unused = [suppression for suppression in suppressions if (suppression.rule, suppression.line) not in used]
    return kept + [finding for finding in _report(unused, settings) if survives(finding)]


def _report(unused: Sequence[Suppression], settings: Settings) -> Iterator[Finding]:
    level = settings.levels.get(UNUSED_SUPPRESSION.id, UNUSED_SUPPRESSION.level)
    for rule, line, location, marker in unused:
        remedy = "remove it"
        if not rule:
            message = "this comment names no rule, so it suppresses nothing"
            remedy = (
                f"write `{marker} asynclint: ignore[RULE] reason`"
                f" or `{marker} asynclint: ignore-file[RULE] reason`"
            )
        elif rule not in RULES:
            message, remedy = unknown_name("rule", rule, RULES), "`asynclint explain` lists the rules"
        elif rule not in settings.rules or rule in (UNUSED_SUPPRESSION.id, LOWERING_MISMATCH.id):
            continue  # this run cannot tell
        else:
            message = f"there is no `{rule}` to suppress in this {'file' if line is None else 'op'}"
        yield Finding(UNUSED_SUPPRESSION.id, level, message, location, remedy=remedy)
