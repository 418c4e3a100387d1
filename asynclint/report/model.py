"""What every format is written from: findings in report order, each with its places settled."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from asynclint.checks.finding import FileResult, Finding, Kernel, Related, Role
from asynclint.report.places import Place, ReadLines, Workspace
from asynclint.report.presenting import presented
from asynclint.report.source_view import SourceView
from asynclint.source.text import Location


class LabelledPlace(NamedTuple):
    """A labelled op, in both of the files that may show it."""

    place: Place  # where it is reported
    checked: Place  # in the checked file
    source: Place | None  # its source line, if that file is there
    role: Role
    label: str
    # With `--source-locations`, if the op has a source line of its own:
    calls: tuple[Place, ...] = ()  # the chain of calls that leads to it, outermost first
    shown: Place | None = None  # the one of them that lies in the function which orders the finding's ops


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
        self.workspace = Workspace(read_lines)
        self.files = presented(files, self.workspace.lines, source_locations)
        self.problems = problems  # why the run is incomplete, such as a file that could not be read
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
        from asynclint.source.digest import digest

        names = fingerprints(file, self.workspace.lines(file.path))
        if file.source:  # its other builds are reported under the same path
            names = [digest(name, os.path.basename(file.path)) for name in names]
        entries = (self._entry(file, each, name) for each, name in zip(file.findings, names, strict=True))
        return sorted(entries, key=lambda entry: (entry.primary.checked, entry.finding.rule))

    def _entry(self, file: FileResult, finding: Finding, fingerprint: str) -> ReportedFinding:
        view = SourceView(self.workspace, file, finding)

        def step(location: Location, role: Role, label: str) -> LabelledPlace:
            spot = self.spot(file, location, role, label, view.kernel)
            if not self.source_locations:
                return spot
            note = " (the compiler made it)" if view.is_generated(location, role) else ""
            return spot._replace(label=label + note, calls=view.calls(location), shown=view.shown(location))

        def steps(each: Sequence[Related]) -> tuple[LabelledPlace, ...]:
            return tuple(step(location, role, label or role) for location, role, label in each)

        primary = step(finding.location, "other", finding.label)
        is_in_source = self.source_locations and (primary.source or file.source)
        shown = view.reworded() if is_in_source else finding
        return ReportedFinding(shown, primary, steps(finding.related), steps(finding.flow), fingerprint)

    def spot(
        self,
        file: FileResult,
        location: Location,
        role: Role = "other",
        label: str = "",
        kernel: Kernel | None = None,
    ) -> LabelledPlace:
        checked, calls = Place.of(file.path, location), self.workspace.calls(file, location)
        source = calls[-1] if calls else None
        if file.source:  # the checked text is in no file
            fallback = self.workspace.calls(file, kernel.location) if kernel else ()
            checked = source = source or next(iter(fallback), Place(file.source, 1, 1, 1, 2))
        return LabelledPlace(
            source if source and self.source_locations else checked, checked, source, role, label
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
