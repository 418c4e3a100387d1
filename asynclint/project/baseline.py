"""Findings that a project has accepted, for generated files that cannot carry comments."""

import json
import os
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from asynclint.checks.finding import FileResult, Finding
from asynclint.checks.rules import UNCHECKED_RULES, declared_in, ordering
from asynclint.checks.rules.inputs import UNDECIDED
from asynclint.project.errors import UsageError
from asynclint.project.reading import read_text
from asynclint.project.writing import write_file
from asynclint.report.fingerprint import ranked_fingerprints, text_digest
from asynclint.report.places import ReadLines
from asynclint.source.digest import digest
from asynclint.source.text import STDIN

FORMAT_VERSION = 2  # rises when the file's layout, or the way its digests are made, changes
_REWRITE = "write it again with --write-baseline"
_Fault = tuple[str, ...]  # an entry's path, function, rule and level, and one of its digests


class AcceptedFinding(NamedTuple):
    """One accepted finding."""

    path: str  # relative to the baseline, so that the working directory does not matter
    function: str
    rule: str
    level: str  # an accepted warning does not excuse an error in the same place
    covers: tuple[str, ...]  # a digest of each fault; in format 1, the finding's fingerprint

    @property
    def faults(self) -> Counter[_Fault]:
        return Counter((*self[:4], fault) for fault in self.covers)


class Baseline(NamedTuple):
    path: str
    entries: tuple[AcceptedFinding, ...]
    version: int = FORMAT_VERSION


class Filtered(NamedTuple):
    files: list[FileResult]
    hidden: int
    stale: int  # entries for these files that match nothing


def read_baseline(path: str) -> Baseline:
    text = read_text(path)
    try:
        document = json.loads(text)
        version = document["format_version"]
        if version not in (1, FORMAT_VERSION):
            raise UsageError(f"{path} has baseline format {version}, not 1 or {FORMAT_VERSION}; {_REWRITE}")
        return Baseline(path, tuple(_read_entry(each, version) for each in document["findings"]), version)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a baseline: {error}; {_REWRITE}") from None
    except KeyError, TypeError:
        raise UsageError(f"{path} is not a baseline; {_REWRITE}") from None


def _read_entry(stored: Any, version: int) -> AcceptedFinding:
    path, function, rule, level = (stored[key] for key in AcceptedFinding._fields[:4])
    covers = [stored["fingerprint"]] if version == 1 else stored["covers"]
    if not isinstance(covers, list) or not all(
        isinstance(each, str) for each in (path, function, rule, level, *covers)
    ):
        raise TypeError
    return AcceptedFinding(path, function, rule, level, tuple(covers))


def write_baseline(path: str, files: Iterable[FileResult], read_lines: ReadLines) -> Baseline:
    found: Counter[AcceptedFinding] = Counter()
    for file in files:  # the builds of one Python file share their entries
        found |= Counter(_entries(Baseline(path, ()), file, read_lines))
    entries = tuple(sorted(entry for entry in found.elements() if entry.rule not in UNCHECKED_RULES))
    document = {"format_version": FORMAT_VERSION, "findings": [entry._asdict() for entry in entries]}
    write_file(path, f"{json.dumps(document, indent=2)}\n".encode())
    return Baseline(path, entries)


def apply_baseline(baseline: Baseline, files: Iterable[FileResult], read_lines: ReadLines) -> Filtered:
    """Hides each finding whose faults are all accepted, by whichever entries."""
    listed: dict[str, list[AcceptedFinding]] = defaultdict(list)
    for entry in baseline.entries:
        listed[entry.path].append(entry)
    kept, hidden = [], 0
    present: dict[str, set[_Fault]] = {}  # by path, which the builds of one Python file share
    for file in files:
        path = _relative(baseline.path, file.source or file.path)
        unused = Counter(fault for entry in listed[path] for fault in entry.faults)
        seen, left = present.setdefault(path, set()), []
        for entry, finding in zip(_entries(baseline, file, read_lines), file.findings, strict=True):
            faults = [_as_accepted(fault, unused) if finding.base_rule else fault for fault in entry.faults]
            seen.update(faults)
            if finding.rule not in UNCHECKED_RULES and all(unused[fault] for fault in faults):
                unused.subtract(faults)
                hidden += 1
            else:
                left.append(finding)
        kept.append(file._replace(findings=tuple(left)))
    stale = sum(seen.isdisjoint(entry.faults) for path, seen in present.items() for entry in listed[path])
    return Filtered(kept, hidden, stale)


def _as_accepted(fault: _Fault, unused: Counter[_Fault]) -> _Fault:
    """A `pending-at-barrier` is also accepted as the race that it would be with no barrier."""
    path, function, _, *rest = fault
    forms = (fault, *((path, function, rule.id, *rest) for rule in declared_in(ordering)))
    return next((each for each in forms if unused[each]), fault)


def _entries(baseline: Baseline, file: FileResult, read_lines: ReadLines) -> Iterator[AcceptedFinding]:
    """An entry for each finding, in the baseline's format."""
    if not file.findings:
        return
    path, lines = _relative(baseline.path, file.source or file.path), read_lines(file.path)
    starts: dict[str, list[int]] = defaultdict(list)
    for kernel in sorted(file.kernels, key=lambda kernel: kernel.location.line):
        starts[kernel.name].append(kernel.location.line)
    whole_file = text_digest(file.path, lines or ()) if any(map(_is_unread, file.findings)) else ""
    if baseline.version == 1:  # it knows a `pending-at-barrier` by its base rule, in the fingerprints too
        file = file._replace(findings=tuple(f._replace(rule=f.base_rule or f.rule) for f in file.findings))
    for finding, fingerprint in zip(file.findings, ranked_fingerprints(file, lines), strict=True):
        covers = [fingerprint]
        if baseline.version > 1 and _is_unread(finding):
            covers = [whole_file]
        elif baseline.version > 1 and finding.covers:
            # Modules of one file may each have a kernel of this name.
            namesake = max(bisect_right(starts[finding.function], finding.location.line), 1)
            covers = sorted(digest(fault, str(namesake)) for fault in finding.covers)
        yield AcceptedFinding(path, finding.function, finding.rule, finding.level, tuple(covers))


def _is_unread(finding: Finding) -> bool:
    """Whether nothing is known of its function's LDS traffic. Then any edit may have changed that."""
    return finding.rule == UNDECIDED.id and not finding.covers


def _relative(baseline: str, path: str) -> str:
    if path == STDIN:
        return path
    folder = os.path.realpath(os.path.dirname(os.path.abspath(baseline)))
    return os.path.relpath(os.path.realpath(path), folder).replace(os.sep, "/")
