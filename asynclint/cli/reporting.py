"""Prints results as the report options ask, and gives the exit code."""

import os
from argparse import Namespace
from collections.abc import Iterable, Sequence

from asynclint.checks.finding import FileResult, Finding
from asynclint.checks.rules.inputs import INTERNAL_ERROR
from asynclint.cli.console import EXIT_CLEAN, EXIT_FINDINGS, EXIT_TROUBLE, complain, emit, say, wants_colour
from asynclint.project.errors import UsageError
from asynclint.report.formats import render
from asynclint.report.places import ReadLines
from asynclint.report.presenting import presented
from asynclint.report.summary import summary
from asynclint.report.wording import LEVELS


def refuse_overwriting(output: str | None, inputs: Iterable[str]) -> None:
    if output and os.path.isfile(output) and os.path.realpath(output) in map(os.path.realpath, inputs):
        raise UsageError(f"{output} is an input, and would be overwritten")


def fails(fail_on: str, finding: Finding) -> bool:
    return fail_on != "never" and finding.level in LEVELS[: LEVELS.index(fail_on) + 1]


def report(
    args: Namespace,
    files: Sequence[FileResult],
    read_lines: ReadLines,
    *,
    problems: Sequence[str] = (),
    remarks: Sequence[str] = (),
    left_out: int = 0,
    stdout_is_taken: bool = False,
) -> int:
    """Prints the report, and returns the exit code.

    `problems` are inputs that were not checked. They come last, where a long report does not bury them.
    """
    files = presented(files, read_lines, args.source_locations)
    # An empty report would tell a CI service that all earlier findings are mended.
    if files or not problems:
        to_stderr = stdout_is_taken and args.output in (None, "-")
        colour = not to_stderr and wants_colour(args.output)
        text = render(
            args.format,
            files,
            read_lines,
            colour=colour,
            source_locations=args.source_locations,
            problems=problems,
        )
        if to_stderr:
            for line in text.splitlines():
                say(line)
        else:
            emit(text, args.output)
        if not args.quiet:
            for line in (*remarks, summary(files, left_out)):
                say(line)
    for problem in problems:
        complain(problem)
    findings = [finding for file in files for finding in file.findings]
    if problems or any(finding.rule == INTERNAL_ERROR.id for finding in findings):
        return EXIT_TROUBLE
    return EXIT_FINDINGS if any(fails(args.fail_on, finding) for finding in findings) else EXIT_CLEAN
