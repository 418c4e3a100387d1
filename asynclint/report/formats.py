"""The output formats. Each is imported only when asked for, since sarif-om is slow to load."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import cast

from asynclint.checks.finding import FileResult
from asynclint.report.model import Report
from asynclint.report.places import ReadLines

FORMATS = ("text", "concise", "sarif", "json", "github", "gitlab")


def render(
    format: str,
    files: Sequence[FileResult],
    read_lines: ReadLines,
    *,
    colour: bool = False,
    source_locations: bool = False,
    problems: Sequence[str] = (),
) -> str:
    """The whole report, which is empty or ends in a newline.

    `read_lines(path)` gives the lines of a checked file or of a Python file that a `loc(...)` names,
    without their line ends, or None. It is called at most once per path.
    """
    if format not in FORMATS:
        raise ValueError(f"unknown format '{format}'; the formats are {', '.join(FORMATS)}")
    write = cast(Callable[[Report], str], import_module(f"asynclint.report.{format}").write)
    return write(
        Report(files, read_lines, colour=colour, source_locations=source_locations, problems=problems)
    )
