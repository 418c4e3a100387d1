"""Findings and verdicts, as plain data."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from asynclint.source.text import Location

Level = Literal["error", "warning", "note"]
Verdict = Literal["proved", "undecided", "faulty", "no-transfers"]
Role = Literal["transfer", "read", "write", "mark", "wait", "barrier", "exit", "other"]


class Related(NamedTuple):
    location: Location
    role: Role
    label: str


class Witness(NamedTuple):
    """One execution in which the fault happens."""

    wave: int
    iteration: tuple[int, ...]  # zero-based, of each enclosing loop, outermost first
    values: tuple[tuple[str, int], ...]  # the unknowns that matter, such as ("%n", 1)
    bytes: str = ""  # such as "%ring[768..1024)"
    other_wave: int | None = None  # the wave of the earlier access


class Edit(NamedTuple):
    """Replaces a range, which may be empty, with text whose lines end in LF."""

    location: Location
    text: str


class Fix(NamedTuple):
    title: str
    edits: tuple[Edit, ...]


class Finding(NamedTuple):
    rule: str
    level: Level
    message: str
    location: Location
    label: str = ""  # a few words for the primary span
    related: tuple[Related, ...] = ()
    flow: tuple[Related, ...] = ()  # the steps of the witness, in execution order
    witness: Witness | None = None
    remedy: str = ""
    function: str = ""
    op: str = ""  # the name of the op at `location`
    chipsets: tuple[str, ...] = ()  # the chips that it applies to, when several were checked
    fix: Fix | None = None
    covers: tuple[str, ...] = ()  # a digest of each fault that it stands for, which a baseline accepts


class Kernel(NamedTuple):
    """A kernel, or another function with transfers that nothing in its chunk calls."""

    name: str
    location: Location
    chipsets: tuple[str, ...]
    transfers: int
    verdict: Verdict


class ChunkResult(NamedTuple):
    findings: tuple[Finding, ...] = ()
    kernels: tuple[Kernel, ...] = ()


class FileResult(NamedTuple):
    path: str  # as the user named it, or "-"
    findings: tuple[Finding, ...] = ()
    kernels: tuple[Kernel, ...] = ()


def merge_over_chips(runs: Sequence[tuple[str, Iterable[Finding]]]) -> list[Finding]:
    """Joins the findings of runs, each on one chip. After several runs, each finding names its chips."""
    first: dict[object, Finding] = {}
    chips: dict[object, dict[str, None]] = {}
    for chip, findings in runs:
        for finding in findings:
            key = finding.rule, finding.level, finding.location
            first.setdefault(key, finding)
            chips.setdefault(key, {})[chip] = None
    if len(runs) == 1:
        return list(first.values())
    return [finding._replace(chipsets=tuple(chips[key])) for key, finding in first.items()]
