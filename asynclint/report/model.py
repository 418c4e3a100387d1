"""What every format is written from: findings in report order, each with its places settled."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from asynclint.checks.finding import FileResult, Finding, Related, Role
from asynclint.report.places import Place, ReadLines, Workspace, frontend_of_lines
from asynclint.source.text import Location

_LINE = re.compile(r"\bline (\d+)\b(?! of BEFORE)")


class LabelledPlace(NamedTuple):
    """A labelled op, in both of the files that may show it."""

    place: Place  # where it is reported
    checked: Place  # in the checked file
    source: Place | None  # its Python line, if that file is there
    role: Role
    label: str


class ReportedFinding(NamedTuple):
    finding: Finding
    primary: LabelledPlace
    related: tuple[LabelledPlace, ...]
    flow: tuple[LabelledPlace, ...]
    fingerprint: str


class Report:
    def __init__(
        self,
        files: Sequence[FileResult],
        read_lines: ReadLines,
        *,
        colour: bool,
        source_locations: bool,
        problems: Sequence[str] = (),
    ) -> None:
        self.files = files
        self.problems = problems  # why the run is incomplete, such as a file that could not be read
        self.workspace = Workspace(read_lines)
        self.colour = colour
        self.source_locations = source_locations

    @cached_property
    def entries(self) -> list[ReportedFinding]:
        return [entry for file in self.files for entry in self.entries_of(file)]

    def entries_of(self, file: FileResult) -> list[ReportedFinding]:
        """A file's findings from top to bottom."""
        if not file.findings:
            return []
        # hashlib takes milliseconds to load, which a clean run need not pay.
        from asynclint.report.fingerprint import fingerprints

        def spots(steps: Sequence[Related]) -> tuple[LabelledPlace, ...]:
            return tuple(self.spot(file.path, s.location, s.role, s.label or s.role) for s in steps)

        lines = self.workspace.lines(file.path)
        names, language = fingerprints(file, lines), frontend_of_lines(file.path, lines or ()).title
        entries = (
            ReportedFinding(
                f, self.spot(file.path, f.location, "other", f.label), spots(f.related), spots(f.flow), name
            )
            for f, name in zip(file.findings, names, strict=True)
        )
        reworded = (_reworded(entry, language) for entry in entries)
        return sorted(reworded, key=lambda entry: (entry.primary.checked, entry.finding.rule))

    def spot(self, path: str, location: Location, role: Role = "other", label: str = "") -> LabelledPlace:
        checked, source = Place.of(path, location), self.workspace.origin(path, location)
        return LabelledPlace(
            source if source and self.source_locations else checked, checked, source, role, label
        )


def _reworded(entry: ReportedFinding, language: str) -> ReportedFinding:
    """Adds the file to each "line 380" of a finding that is shown at a line of another file."""
    finding, primary = entry.finding, entry.primary
    if primary.place == primary.checked:
        return entry
    sources: dict[int, set[Place | None]] = {}
    for spot in (primary, *entry.related, *entry.flow):
        sources.setdefault(spot.checked.line, set()).add(spot.source)

    def in_checked_file(match: re.Match[str]) -> str:
        return f"{match[0]} of the {language}"

    def in_python(match: re.Match[str]) -> str:
        source, *others = sources.get(int(match[1]), {None})
        return (
            f"{os.path.basename(source.path)}:{source.line}"
            if source and not others
            else in_checked_file(match)
        )

    return entry._replace(
        finding=finding._replace(
            message=_LINE.sub(in_python, finding.message),
            remedy=_LINE.sub(in_python, finding.remedy),
            fix=finding.fix and finding.fix._replace(title=_LINE.sub(in_checked_file, finding.fix.title)),
        )
    )


def foremost(related: Sequence[LabelledPlace], count: int) -> Sequence[LabelledPlace]:
    """Picks at most `count` places. The roles take turns, so that many reads do not hide the one wait."""
    if len(related) <= count:
        return related
    seen: dict[Role, int] = {}
    ranks = []
    for index, spot in enumerate(related):
        seen[spot.role] = seen.get(spot.role, 0) + 1
        ranks.append((seen[spot.role], index))
    return [related[index] for index in sorted(index for _, index in sorted(ranks)[:count])]
