"""Check MLIR files, folders or pass logs."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from asynclint.cli import options
from asynclint.report.wording import plural

if TYPE_CHECKING:
    from asynclint.checks.finding import FileResult
    from asynclint.project.baseline import Baseline
    from asynclint.project.plan import Plan
    from asynclint.project.run import Inputs
    from asynclint.report.places import ReadLines


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] PATH..."
    parser.epilog = "Exit code: 0 if nothing reaches --fail-on, 1 if something does, 2 on any other trouble."
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a file or pass log (gzipped or not), a folder to search for *.mlir, or - for stdin",
    )
    options.add_target_options(parser)
    options.add_rule_options(parser)
    options.add_report_options(parser)

    group = parser.add_argument_group("baseline")
    group.add_argument("--baseline", metavar="FILE", help="do not report the findings that FILE lists")
    group.add_argument("--write-baseline", metavar="FILE", help="accept the present findings, into FILE")

    group = parser.add_argument_group("files")
    group.add_argument(
        "--exclude", action="append", default=[], metavar="PATTERN", help="leave these paths out of folders"
    )
    group.add_argument("--force-exclude", action="store_true", help="apply excludes to named paths too")
    group.add_argument("--no-respect-gitignore", action="store_true", help="search what git ignores too")
    group.add_argument("--stdin-filename", default="-", metavar="NAME", help="treat stdin as this file")
    group.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")
    group.add_argument(
        "-j", "--jobs", type=options.positive_integer, metavar="N", help="processes (default: all cores)"
    )


def run(args: Namespace) -> int:
    from asynclint.cli.reporting import report
    from asynclint.project.baseline import read_baseline, write_baseline
    from asynclint.project.errors import UsageError
    from asynclint.project.run import line_reader

    if args.baseline is not None and args.write_baseline is not None:
        raise UsageError("--baseline and --write-baseline exclude each other")
    baseline = None if args.baseline is None else read_baseline(args.baseline)
    plans, problems = _read(args)
    files = _check(args, plans)
    read_lines = line_reader(plans)
    remarks: list[str] = []
    if args.write_baseline is not None and problems:
        problems.append(f"{args.write_baseline} is not written, since it would be incomplete")
    elif args.write_baseline is not None:
        baseline = write_baseline(args.write_baseline, files, read_lines)
    if baseline is not None:
        files, remarks = _hide(baseline, files, read_lines)
    return report(args, files, read_lines, problems=problems, remarks=remarks)


def _read(args: Namespace) -> "Inputs":
    from asynclint.cli.reporting import refuse_overwriting
    from asynclint.project.discovery import Discovery
    from asynclint.project.run import Inputs, read_inputs

    resolver = options.make_resolver(args)
    discovery = Discovery(
        resolver,
        exclude=args.exclude,
        force_exclude=args.force_exclude,
        respect_gitignore=not args.no_respect_gitignore,
    )
    paths = discovery.files(args.paths)
    refuse_overwriting(args.output, paths)
    refuse_overwriting(args.write_baseline, paths)
    plans, unreadable = read_inputs(paths, resolver, stdin_name=args.stdin_filename)
    return Inputs(plans, discovery.problems + unreadable)


def _check(args: Namespace, plans: "list[Plan]") -> "list[FileResult]":
    from contextlib import closing

    from asynclint.cli.progress import ProgressBar
    from asynclint.project.cache import Cache, default_folder
    from asynclint.project.run import run_plans
    from asynclint.project.workers import usable_cores

    cache = None if args.no_cache else Cache(default_folder())
    with closing(ProgressBar(enabled=not args.quiet)) as bar:
        return run_plans(plans, jobs=args.jobs or usable_cores(), cache=cache, progress=bar.update)


def _hide(
    baseline: "Baseline", files: "list[FileResult]", read_lines: "ReadLines"
) -> "tuple[list[FileResult], list[str]]":
    from asynclint.project.baseline import apply_baseline

    files, hidden, stale = apply_baseline(baseline, files, read_lines)
    remarks = [f"The baseline {baseline.path} accepts {plural(hidden, 'finding')}."]
    if stale:
        remarks.append(f"It also lists {plural(stale, 'finding')} now gone; --write-baseline renews it.")
    return files, remarks
