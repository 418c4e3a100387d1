"""Check files of MLIR or LLVM IR, folders or pass logs."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from asynclint.cli import checking, options

if TYPE_CHECKING:
    from asynclint.checks.finding import FileResult
    from asynclint.project.baseline import Baseline
    from asynclint.project.config_resolver import ConfigResolver
    from asynclint.project.plan import Plan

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

    checking.add_baseline_options(parser)

    group = parser.add_argument_group("files")
    group.add_argument(
        "--exclude", action="append", default=[], metavar="PATTERN", help="leave these paths out of folders"
    )
    group.add_argument("--force-exclude", action="store_true", help="apply excludes to named paths too")
    group.add_argument("--no-respect-gitignore", action="store_true", help="search what git ignores too")
    group.add_argument("--stdin-filename", default="-", metavar="NAME", help="treat stdin as this file")
    checking.add_work_options(group)


def run(args: Namespace) -> int:
    from functools import partial

    from asynclint.project.errors import UsageError
    from asynclint.project.run import line_reader, read_inputs
    from asynclint.source.text import STDIN

    if args.write_baseline is not None and args.diff:
        raise UsageError("--diff and --write-baseline exclude each other")
    baseline = checking.stored_baseline(args)
    resolver = options.make_resolver(args)
    paths, problems, left_out = _discover(args, resolver)
    if args.diff:
        return _diff(args, paths, resolver, baseline, problems)
    if args.fix:
        from asynclint.cli.fix_files import fix_files

        # An edit of one form leaves the other as it was, so neither speaks for both.
        check = partial(checking.check_plans, args, forms_apart=True)
        plans, files, remarks = fix_files(args, paths, resolver, check, baseline, problems)
    else:
        fixes = args.format in _FORMATS_WITH_FIXES if args.show_fixes is None else args.show_fixes
        plans, unreadable = read_inputs(paths, resolver, stdin_name=args.stdin_filename, fixes=fixes)
        files, problems = checking.check_plans(args, plans), problems + unreadable
        remarks = checking.unlaunchable_remarks(plans)
    return checking.conclude(
        args,
        files,
        line_reader(plans),
        baseline,
        problems=problems + checking.unmet_options(args, files, resolver),
        remarks=remarks,
        left_out=left_out,
        stdout_is_taken=args.fix and STDIN in paths,
    )


def _diff(
    args: Namespace,
    paths: list[str],
    resolver: ConfigResolver,
    baseline: Baseline | None,
    problems: list[str],
) -> int:
    from asynclint.cli.console import EXIT_TROUBLE, complain
    from asynclint.cli.fix_files import show_diff

    checked: list[FileResult] = []

    def check(plans: Sequence[Plan]) -> list[FileResult]:
        checked.extend(files := checking.check_plans(args, plans, forms_apart=True))
        return files

    code = show_diff(args, paths, resolver, check, baseline, problems)
    for problem in checking.unmet_options(args, checked, resolver):
        complain(problem)
        code = EXIT_TROUBLE
    return code


def _discover(args: Namespace, resolver: ConfigResolver) -> tuple[list[str], list[str], int]:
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
