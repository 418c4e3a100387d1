"""Turns results into what is shown. It runs after suppressions and baselines, which see each op alone."""

import re
from collections.abc import Sequence

from asynclint.checks.finding import FileResult, Finding, joined
from asynclint.checks.rules import declared_in, legality
from asynclint.report.places import ReadLines, Workspace
from asynclint.report.source_view import SourceView, kernel_of
from asynclint.source.text import Location

_LEGALITY = frozenset(rule.id for rule in declared_in(legality))


def _lines(location: Location) -> tuple[tuple[str, int], ...]:
    return tuple((origin.path, origin.line) for origin in location.origins)


def _fault(file: FileResult, finding: Finding, in_source: bool) -> object:
    """What the unrolled copies of one fault have in common. It is None if that cannot be told."""
    origins = finding.location.origins
    # In IR, each illegal op needs an edit of its own.
    if not origins or (finding.rule in _LEGALITY and not in_source):
        return None
    kernel = kernel_of(file, finding)
    if kernel is None or origins == kernel.location.origins:
        return None
    # A race is told by the waits at fault, and anything else by its words.
    waits = tuple(_lines(each.location) for each in finding.flow if each.role == "wait")
    cause = waits if finding.flow else re.sub(r"-?\d+", "", finding.message)
    return finding.rule, finding.level, finding.chipsets, kernel, _lines(finding.location), cause


def _folded(copies: list[Finding]) -> Finding:
    if len(copies) == 1:
        return copies[0]
    # An assumption is no remedy if some copy does without the values that it excludes.
    first, *others = sorted(copies, key=lambda each: "`--assume '" in each.remedy)
    return joined(first, *others)._replace(
        copies=sum(each.copies for each in copies),
        overcounts=tuple(count for each in (first, *others) for count in each.overcounts),
        builds=tuple(dict.fromkeys(build for each in copies for build in each.builds)),
    )


def presented(files: Sequence[FileResult], read_lines: ReadLines, in_source: bool) -> list[FileResult]:
    """Folds the copies of each fault into one finding. In source, drops the notes on generated ops."""
    workspace, result = Workspace(read_lines), []
    for file in files:
        faults: dict[object, list[Finding]] = {}
        for number, finding in enumerate(file.findings):
            if not (in_source and SourceView(workspace, file, finding).is_note_on_generated_op):
                faults.setdefault(_fault(file, finding, in_source) or number, []).append(finding)
        result.append(file._replace(findings=tuple(map(_folded, faults.values()))))
    return result


def in_source(file: FileResult, read_lines: ReadLines) -> FileResult:
    """Words each finding that has a source line for that line."""
    workspace = Workspace(read_lines)
    findings = (
        SourceView(workspace, file, each).reworded() if workspace.calls(file, each.location) else each
        for each in file.findings
    )
    return file._replace(findings=tuple(findings))
