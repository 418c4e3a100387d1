"""What `check` and `run` share: their common options, and the way from plans to an exit code."""

import os
from argparse import ArgumentParser, Namespace, _ArgumentGroup
from collections.abc import Sequence
from typing import TYPE_CHECKING

from asynclint.cli import options
from asynclint.project.errors import UsageError
from asynclint.report.wording import plural

if TYPE_CHECKING:
    from asynclint.checks.finding import ChunkResult, FileResult
    from asynclint.project.baseline import Baseline
    from asynclint.project.cache import Cache
    from asynclint.project.config_resolver import ConfigResolver
    from asynclint.project.plan import Plan
    from asynclint.project.tasks import Task
    from asynclint.report.places import ReadLines


def add_baseline_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("baseline")
    group.add_argument("--baseline", metavar="FILE", help="do not report the findings that FILE lists")
    group.add_argument("--write-baseline", metavar="FILE", help="accept the present findings, into FILE")


def add_work_options(group: _ArgumentGroup) -> None:
    group.add_argument("--require-transfers", action="store_true", help="exit 2 if no transfer was checked")
    group.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")
    group.add_argument(
        "-j", "--jobs", type=options.positive_integer, metavar="N", help="processes (default: all cores)"
    )


def stored_baseline(args: Namespace) -> Baseline | None:
    from asynclint.project.baseline import read_baseline

    if args.baseline is None:
        return None
    if args.write_baseline is not None:
        raise UsageError("--baseline and --write-baseline exclude each other")
    return read_baseline(args.baseline)


def cache_of(args: Namespace) -> Cache | None:
    from asynclint.project.cache import Cache, default_folder

    return None if args.no_cache else Cache(default_folder())


def check_plans(
    args: Namespace,
    plans: Sequence[Plan],
    *,
    forms_apart: bool = False,
    known: dict[Task, ChunkResult] | None = None,
) -> list[FileResult]:
    from contextlib import closing

    from asynclint.cli.progress import ProgressBar
    from asynclint.project.pool import usable_cores
    from asynclint.project.run import run_plans

    cache = cache_of(args)
    with closing(ProgressBar(enabled=not args.quiet)) as bar:
        jobs = args.jobs or usable_cores()
        return run_plans(
            plans, jobs=jobs, cache=cache, progress=bar.update, forms_apart=forms_apart, known=known
        )


def unmet_options(args: Namespace, files: Sequence[FileResult], resolver: ConfigResolver) -> list[str]:
    """What is wrong with the options, as only the kernels of the whole run show."""
    from asynclint.project.assumptions import assumption_problems

    problems = assumption_problems(files, resolver)
    if args.require_transfers and not any(kernel.transfers for file in files for kernel in file.kernels):
        problems.append("no transfer was checked, and --require-transfers asks for one")
    return problems


def unlaunchable_remarks(plans: Sequence[Plan]) -> list[str]:
    count = len({os.path.splitext(plan.path)[0] for plan in plans if not plan.is_launchable})
    return [f"Left out {plural(count, 'kernel')} that the chip has no room to launch."] if count else []


def conclude(
    args: Namespace,
    files: list[FileResult],
    read_lines: ReadLines,
    baseline: Baseline | None,
    *,
    problems: Sequence[str],
    remarks: Sequence[str],
    left_out: int,
    stdout_is_taken: bool = False,
) -> int:
    """Writes or applies the baseline, prints the report, and returns the exit code."""
    from asynclint.cli.reporting import report
    from asynclint.project.baseline import write_baseline
    from asynclint.project.builds import merge_builds

    problems = list(problems)
    if args.write_baseline is not None and problems:
        problems.append(f"{args.write_baseline} is not written, since it would be incomplete")
    elif args.write_baseline is not None:
        baseline = write_baseline(args.write_baseline, files, read_lines)
    if baseline is not None:
        files, accepted = _hide(baseline, files, read_lines)
        remarks = [*remarks, *accepted]
    # After the baseline, so that accepting a fault in one build accepts no other build's.
    if args.source_locations:
        files = merge_builds(files)
    return report(
        args,
        files,
        read_lines,
        problems=problems,
        remarks=remarks,
        left_out=left_out,
        stdout_is_taken=stdout_is_taken,
    )


def _hide(
    baseline: Baseline, files: list[FileResult], read_lines: ReadLines
) -> tuple[list[FileResult], list[str]]:
    from asynclint.project.baseline import apply_baseline

    files, hidden, stale = apply_baseline(baseline, files, read_lines)
    remarks = [f"The baseline {baseline.path} accepts {plural(hidden, 'finding')}."]
    if stale:
        remarks.append(f"It also lists {plural(stale, 'finding')} now gone; --write-baseline renews it.")
    if baseline.version == 1:
        remarks.append("It has format 1, which can hide a new race; --write-baseline renews it.")
    return files, remarks
