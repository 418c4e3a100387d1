"""Makes one finding of a fault that several builds of a kernel share."""

import os
from collections.abc import Sequence

from asynclint.checks.finding import FileResult, Finding


def merge_builds(files: Sequence[FileResult]) -> list[FileResult]:
    """Keeps each fault in the first file that has it, and lists there all the builds that have it."""
    kept: list[list[Finding]] = []
    places: dict[object, tuple[int, int]] = {}  # of each fault in `kept`
    for number, file in enumerate(files):
        kept.append([])
        for finding in file.findings:
            here = number, len(kept[number])
            owner, index = places.setdefault(_fault(file, finding), here) if finding.builds else here
            if owner == number:  # the report counts the copies within one build
                kept[number].append(finding)
                continue
            first = kept[owner][index]
            is_same_form = os.path.splitext(files[owner].path)[1] == os.path.splitext(file.path)[1]
            kept[owner][index] = first._replace(
                builds=tuple(dict.fromkeys(first.builds + finding.builds)),
                overcounts=first.overcounts + (finding.overcounts if is_same_form else ()),
            )
    return [file._replace(findings=tuple(own)) for file, own in zip(files, kept, strict=True)]


def _fault(file: FileResult, finding: Finding) -> object:
    """What a fault is known by. Not by its kernel's name, which may spell the constants."""
    calls = tuple((origin.path, origin.line) for origin in finding.location.origins)
    return finding.rule, finding.level, calls or (file.source or file.path, finding.function, finding.message)
