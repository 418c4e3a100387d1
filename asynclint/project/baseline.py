"""Findings that a project has accepted, for generated files that cannot carry comments."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from asynclint.checks.finding import FileResult, Finding
from asynclint.project.errors import UsageError
from asynclint.project.reading import read_text
from asynclint.project.settings import INTERNAL_ERROR
from asynclint.project.writing import write_file
from asynclint.report.fingerprint import fingerprints
from asynclint.report.places import ReadLines
from asynclint.syntax.source import STDIN

FORMAT_VERSION = 1  # rises when the file's layout, or the way fingerprints are made, changes
_REWRITE = "write it again with --write-baseline"


class Entry(NamedTuple):
    """One accepted finding. The fingerprint covers the function and rule too, but cannot be reviewed."""

    path: str  # relative to the baseline, so that the working directory does not matter
    function: str
    rule: str
    level: str  # an accepted warning does not excuse an error in the same place
    fingerprint: str


class Baseline(NamedTuple):
    path: str
    entries: frozenset[Entry]


class Filtered(NamedTuple):
    files: list[FileResult]
    hidden: int
    stale: int  # entries for these files that match nothing


def read_baseline(path: str) -> Baseline:
    text = read_text(path)
    try:
        document = json.loads(text)
        version = document["format_version"]
        if version != FORMAT_VERSION:
            raise UsageError(f"{path} has baseline format {version}, not {FORMAT_VERSION}; {_REWRITE}")
        return Baseline(path, frozenset(Entry(**entry) for entry in document["findings"]))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a baseline: {error}; {_REWRITE}") from None
    except (KeyError, TypeError):
        raise UsageError(f"{path} is not a baseline; {_REWRITE}") from None


def write_baseline(path: str, files: Iterable[FileResult], read_lines: ReadLines) -> Baseline:
    found = (pair for file in files for pair in _entries(path, file, read_lines))
    entries = frozenset(entry for entry, finding in found if finding.rule != INTERNAL_ERROR)
    document = {"format_version": FORMAT_VERSION, "findings": [entry._asdict() for entry in sorted(entries)]}
    write_file(path, f"{json.dumps(document, indent=2)}\n".encode())
    return Baseline(path, entries)


def apply_baseline(baseline: Baseline, files: Iterable[FileResult], read_lines: ReadLines) -> Filtered:
    kept = []
    matched: set[Entry] = set()
    checked = set()
    for file in files:
        pairs = list(_entries(baseline.path, file, read_lines))
        kept.append(file._replace(findings=tuple(f for entry, f in pairs if entry not in baseline.entries)))
        matched.update(baseline.entries.intersection(entry for entry, _ in pairs))
        checked.add(_relative(baseline.path, file.path))
    stale = sum(entry.path in checked for entry in baseline.entries - matched)
    return Filtered(kept, len(matched), stale)


def _entries(baseline: str, file: FileResult, read_lines: ReadLines) -> Iterator[tuple[Entry, Finding]]:
    if file.findings:
        path = _relative(baseline, file.path)
        for finding, name in zip(file.findings, fingerprints(file, read_lines(file.path)), strict=True):
            yield Entry(path, finding.function, finding.rule, finding.level, name), finding


def _relative(baseline: str, path: str) -> str:
    if path == STDIN:
        return path
    folder = os.path.realpath(os.path.dirname(os.path.abspath(baseline)))
    return os.path.relpath(os.path.realpath(path), folder).replace(os.sep, "/")
