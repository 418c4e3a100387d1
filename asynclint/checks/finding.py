"""Findings and verdicts, as plain data."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from asynclint.source.text import Location, Origin

Level = Literal["error", "warning", "note"]
Verdict = Literal["proved", "undecided", "faulty", "no-transfers"]
Role = Literal["transfer", "read", "write", "mark", "wait", "barrier", "exit", "other"]
Constant = bool | int | float | str | None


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


class Build(NamedTuple):
    """One compilation of a kernel that was written in Python."""

    language: str  # "tl", "Gluon" or "FlyDSL"
    chip: str
    constants: tuple[tuple[str, Constant], ...] = ()  # such as ("BLOCK_K", 64)
    configuration: tuple[tuple[str, Constant], ...] = ()  # as an author types it; None is the default


class Overcount(NamedTuple):
    """A wait whose count is too high, with what it takes to tell the right count in the source."""

    wait: Location
    counter: str  # such as "vmcnt", or "marks"
    safe: int  # the highest count that completes the access
    shared_calls: int  # how many of its innermost origins a wait with a lower count has too
    issued: tuple[tuple[Origin, ...], ...]  # the source's operations in the counter, from the access on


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
    base_rule: str = ""  # of a `pending-at-barrier`: the rule that the race breaks, barrier or not
    overcounts: tuple[Overcount, ...] = ()  # of its races, if a lower count mends them
    copies: int = 1  # the unrolled copies of its source line that it stands for
    builds: tuple[Build, ...] = ()  # those that have this fault, if known; the rest is about the first


class Kernel(NamedTuple):
    """A kernel, or another function with transfers that nothing in its chunk calls."""

    name: str
    location: Location
    chipsets: tuple[str, ...]
    transfers: int
    verdict: Verdict
    # Each name that an assumption may use, with its `argN` form. None if they were not read.
    arguments: tuple[tuple[str, str], ...] | None = None
    stated: tuple[str, ...] = ()  # what its text promises about its arguments, as `--assume` takes it


class ChunkResult(NamedTuple):
    findings: tuple[Finding, ...] = ()
    kernels: tuple[Kernel, ...] = ()


class FileResult(NamedTuple):
    path: str  # as the user named it, or "-"
    findings: tuple[Finding, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    source: str = ""  # if `path` only names a text in memory: the Python file that defines its kernel


def common_start[T](*chains: Sequence[T]) -> list[T]:
    """What all chains of calls start with."""
    return [
        frames[0] for frames in takewhile(lambda frames: len(set(frames)) == 1, zip(*chains, strict=False))
    ]


def joined(first: Finding, *others: Finding) -> Finding:
    """The first finding, which also names the places and stands for the faults of the others."""
    if not others:
        return first
    related = {each.location: each for each in first.related}
    for other in others:
        for each in (Related(other.location, "other", "has the same fault"), *other.related):
            is_side = each in other.flow[:1]  # its label speaks of the other's witness
            if each.location != first.location:
                related.setdefault(each.location, each._replace(label="is affected too") if is_side else each)
    return first._replace(
        related=tuple(related.values()),
        covers=tuple(sorted({fault for each in (first, *others) for fault in each.covers})),
    )


def merge_over_chips(runs: Sequence[tuple[str, Iterable[Finding]]]) -> list[Finding]:
    """Joins the findings of runs, each on one chip. After several runs, each finding names its chips."""
    alike: dict[object, list[Finding]] = {}
    chips: dict[object, dict[str, None]] = {}
    for chip, findings in runs:
        for finding in findings:
            key = finding.rule, finding.level, finding.location
            alike.setdefault(key, []).append(finding)
            chips.setdefault(key, {})[chip] = None
    if len(runs) == 1:
        return [joined(*findings) for findings in alike.values()]
    return [joined(*findings)._replace(chipsets=tuple(chips[key])) for key, findings in alike.items()]
