"""Check files of MLIR or LLVM IR, folders or pass logs."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from asynclint.cli import options
from asynclint.report.wording import plural

if TYPE_CHECKING:
    from asynclint.checks.finding import FileResult
    from asynclint.project.baseline import Baseline
    from asynclint.project.config_resolver import ConfigResolver
    from asynclint.project.plan import Plan
    from asynclint.report.places import ReadLines

_FORMATS_WITH_FIXES = ("sarif", "json")


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] PATH..."
    parser.epilog = "Exit code: 0 if nothing reaches --fail-on, 1 if something does, 2 on any other trouble."
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a file or pass log (gzipped or not), a folder to search for them, or - for stdin",
    )
    options.add_target_options(parser)
    options.add_rule_options(parser)
    options.add_report_options(parser)

    group = parser.add_argument_group("fixes")
    group.add_argument("--fix", action="store_true", help="edit the files, and report what is left")
    group.add_argument("--diff", action="store_true", help="print what --fix would change, not the report")
    group.add_argument(
        "--show-fixes",
        action=BooleanOptionalAction,
        help="give each finding its fix in the report (default: in sarif and json)",
    )

    group = parser.add_argument_group("baseline")
    group.add_argument("--baseline", metavar="FILE", help="do not report the findings that FILE lists")
    group.add_argument("--write-baseline", metavar="FILE", help="accept the present findings, into FILE")

    group = parser.add_argument_group("files")
    group.add_argument(
        "--exclude", action="append", default=[], metavar="PATTERN", help="leave these paths out of folders"
    )
    group.add_argument("--force-exclude", action="store_true", help="apply excludes to named paths too")
    group.add_argument("--no-respect-gitignore", action="store_true", help="search what git ignores too")
    group.add_argument("--require-transfers", action="store_true", help="exit 2 if no transfer was checked")
    group.add_argument("--stdin-filename", default="-", metavar="NAME", help="treat stdin as this file")
    group.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")
    group.add_argument(
        "-j", "--jobs", type=options.positive_integer, metavar="N", help="processes (default: all cores)"
    )


def run(args: Namespace) -> int:
    from functools import partial

    from asynclint.cli.reporting import report
    from asynclint.project.baseline import read_baseline, write_baseline
    from asynclint.project.errors import UsageError
    from asynclint.project.run import line_reader, read_inputs
    from asynclint.source.text import STDIN

    if args.write_baseline is not None and (args.baseline is not None or args.diff):
        raise UsageError(f"{'--diff' if args.diff else '--baseline'} and --write-baseline exclude each other")
    baseline = None if args.baseline is None else read_baseline(args.baseline)
    resolver = options.make_resolver(args)
    paths, problems, left_out = _discover(args, resolver)
    if args.diff:
        return _diff(args, paths, resolver, baseline, problems)
    if args.fix:
        from asynclint.cli.fix_files import fix_files

        plans, files, remarks = fix_files(args, paths, resolver, partial(_check, args), baseline, problems)
    else:
        fixes = args.format in _FORMATS_WITH_FIXES if args.show_fixes is None else args.show_fixes
        plans, unreadable = read_inputs(paths, resolver, stdin_name=args.stdin_filename, fixes=fixes)
        files, remarks, problems = _check(args, plans), [], problems + unreadable
    problems += _missing_transfers(args, files)
    read_lines = line_reader(plans)
    if args.write_baseline is not None and problems:
        problems.append(f"{args.write_baseline} is not written, since it would be incomplete")
    elif args.write_baseline is not None:
        baseline = write_baseline(args.write_baseline, files, read_lines)
    if baseline is not None:
        files, accepted = _hide(baseline, files, read_lines)
        remarks += accepted
    is_filter = args.fix and STDIN in paths
    return report(
        args,
        files,
        read_lines,
        problems=problems,
        remarks=remarks,
        left_out=left_out,
        stdout_is_taken=is_filter,
    )


def _missing_transfers(args: Namespace, files: "Sequence[FileResult]") -> list[str]:
    if not args.require_transfers or any(kernel.transfers for file in files for kernel in file.kernels):
        return []
    return ["no transfer was checked, and --require-transfers asks for one"]


def _diff(
    args: Namespace,
    paths: list[str],
    resolver: "ConfigResolver",
    baseline: "Baseline | None",
    problems: list[str],
) -> int:
    from asynclint.cli.console import EXIT_TROUBLE, complain
    from asynclint.cli.fix_files import show_diff

    checked: list[FileResult] = []

    def check(plans: "Sequence[Plan]") -> "list[FileResult]":
        checked.extend(files := _check(args, plans))
        return files

    code = show_diff(args, paths, resolver, check, baseline, problems)
    for problem in _missing_transfers(args, checked):
        complain(problem)
        code = EXIT_TROUBLE
    return code


def _discover(args: Namespace, resolver: "ConfigResolver") -> tuple[list[str], list[str], int]:
    """The files to check, what could not be searched, and how many files ignore rules left out."""
    from asynclint.cli.reporting import refuse_overwriting
    from asynclint.project.discovery import Discovery

    discovery = Discovery(
        resolver,
        exclude=args.exclude,
        force_exclude=args.force_exclude,
        respect_gitignore=not args.no_respect_gitignore,
    )
    paths = discovery.files(args.paths)
    refuse_overwriting(args.output, paths)
    refuse_overwriting(args.write_baseline, paths)
    return paths, discovery.problems, discovery.left_out


def _check(args: Namespace, plans: "Sequence[Plan]") -> "list[FileResult]":
    from contextlib import closing

    from asynclint.cli.progress import ProgressBar
    from asynclint.project.cache import Cache, default_folder
    from asynclint.project.pool import usable_cores
    from asynclint.project.run import run_plans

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
    if baseline.version == 1:
        remarks.append("It has format 1, which can hide a new race; --write-baseline renews it.")
    return files, remarks
