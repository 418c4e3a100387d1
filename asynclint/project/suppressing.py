"""Drops the findings that comments suppress, and reports the comments that suppress nothing."""

import os
from collections.abc import Iterator, Sequence

from asynclint.checks.finding import FileResult, Finding
from asynclint.checks.rules import RULES, UNCHECKED_RULES
from asynclint.checks.rules.inputs import INTERNAL_ERROR, LOWERING_MISMATCH, UNUSED_SUPPRESSION
from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.errors import unknown_name
from asynclint.project.settings import Settings
from asynclint.report.places import ReadLines
from asynclint.source.suppressions import Suppression, find_suppressions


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


def apply_source_suppressions(
    files: Sequence[FileResult], read_lines: ReadLines, resolver: ConfigResolver
) -> list[FileResult]:
    """Drops the findings that a Python comment suppresses, at any of the calls that lead to their op.

    A comment that suppresses nothing here may do so in another build, so only a faulty one is reported.
    """
    comments: dict[str, list[Suppression]] = {}

    def comments_in(path: str) -> list[Suppression]:
        path = os.path.abspath(path)
        if path not in comments:
            lines = read_lines(path) if path.endswith(".py") else None
            comments[path] = find_suppressions("\n".join(lines or ()), ("#",))
        return comments[path]

    def survives(finding: Finding, source: str) -> bool:
        places = [(source, None), *((each.path, each.line) for each in finding.location.origins)]
        return finding.rule == INTERNAL_ERROR.id or not any(
            comment.rule == finding.rule and comment.line in (None, line)
            for path, line in places
            for comment in comments_in(path)
        )

    kept = [
        file._replace(findings=tuple(each for each in file.findings if survives(each, file.source)))
        for file in files
    ]
    for source in dict.fromkeys(file.source for file in files):
        settings = resolver.settings(source)
        faulty = [each for each in comments_in(source) if each.rule not in RULES]
        if faulty and UNUSED_SUPPRESSION.id in settings.rules:
            kept.append(FileResult(source, tuple(_report(faulty, settings))))
    return kept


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
