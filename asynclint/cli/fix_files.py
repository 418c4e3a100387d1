"""Carries out `check --fix` and `check --diff`."""

import os
import stat
from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from asynclint.checks.finding import FileResult, Finding
from asynclint.checks.rules.inputs import INTERNAL_ERROR
from asynclint.cli.console import EXIT_CLEAN, EXIT_FINDINGS, EXIT_TROUBLE, complain, emit_bytes, say
from asynclint.cli.reporting import fails
from asynclint.project.baseline import Baseline, apply_baseline
from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.document import decode, encode
from asynclint.project.errors import UsageError
from asynclint.project.fixing import Fixing, RunPlans, fix_all, named_tuning
from asynclint.project.plan import Plan
from asynclint.project.reading import read_data
from asynclint.project.run import line_reader
from asynclint.project.writing import write_file
from asynclint.report.wording import leading_path, plural
from asynclint.source.text import STDIN


class FixedFiles(NamedTuple):
    plans: list[Plan]  # of the texts as they now are
    files: list[FileResult]
    remarks: list[str]


class _FileToFix(NamedTuple):
    path: str
    fixing: Fixing
    obstacle: str  # why it cannot be edited


def _obstacle(path: str, is_gzipped: bool, plan: Plan, args: Namespace) -> str:
    if plan.is_log:
        return "is a pass log"
    if is_gzipped:
        return "is compressed"
    if args.diff or path == STDIN:
        return ""
    if not os.path.isfile(path):
        return "is not a regular file"
    # Replacing a file needs no right to write to it.
    return "" if os.access(path, os.W_OK) and os.stat(path).st_mode & stat.S_IWUSR else "is read-only"


def _read(
    args: Namespace, paths: Iterable[str], resolver: ConfigResolver, problems: list[str]
) -> list[_FileToFix]:
    inputs, tuning = [], named_tuning(args.select, args.extend_select)
    for path in paths:
        name = args.stdin_filename if path == STDIN else path
        settings = resolver.settings(name)
        try:
            data, is_gzipped = read_data(path)
        except UsageError as error:
            problems.append(str(error))
            continue
        fixing = Fixing(name, decode(data), settings, tuning)
        if is_gzipped and path == STDIN and not args.diff:
            raise UsageError("--fix cannot pass compressed standard input on; unpack it first")
        inputs.append(_FileToFix(path, fixing, _obstacle(path, is_gzipped, fixing.plan, args)))
    return inputs


def _fix(inputs: Sequence[_FileToFix], run: RunPlans, baseline: Baseline | None) -> list[str]:
    """Fixes the texts. Returns a remark for each file whose findings stay because it cannot be edited."""
    blocked = {each.fixing.plan for each in inputs if each.obstacle}

    def wanted(plan: Plan, result: FileResult) -> Iterable[Finding]:
        if plan in blocked:
            return ()
        return (
            apply_baseline(baseline, [result], line_reader([plan])).files[0] if baseline else result
        ).findings

    fix_all([each.fixing for each in inputs], run, wanted)
    return [
        f"{leading_path(each.fixing.name)} {each.obstacle}, so it is not fixed."
        + (" For fixes, copy a dump into a file of its own." if each.fixing.plan.is_log else "")
        for each in inputs
        if each.obstacle and any(f.fix or f.level != "note" for f in each.fixing.result.findings)
    ]


def _tally(changed: Sequence[Fixing]) -> str:
    count = sum(len(each.applied) for each in changed)
    return f"{count:,} {'fix' if count == 1 else 'fixes'} to {plural(len(changed), 'file')}"


def _write(path: str, fixing: Fixing) -> None:
    if read_data(path)[0] != encode(fixing.original):
        raise UsageError(f"{path} changed while it was checked, so it is not fixed")
    write_file(path, encode(fixing.text))


def fix_files(
    args: Namespace,
    paths: Sequence[str],
    resolver: ConfigResolver,
    run: RunPlans,
    baseline: Baseline | None,
    problems: list[str],
) -> FixedFiles:
    """Fixes files in place. Standard input goes to stdout, fixed or not."""
    inputs = _read(args, paths, resolver, problems)
    originals = [each.fixing.plan for each in inputs]
    fixed = FixedFiles([], [], _fix(inputs, run, baseline))
    changed = []
    for (path, fixing, _), original in zip(inputs, originals, strict=True):
        plan, result = fixing.plan, fixing.result
        if path == STDIN:
            emit_bytes(encode(fixing.text))
        try:
            if fixing.applied and path != STDIN:
                _write(path, fixing)
            if fixing.applied:
                changed.append(fixing)
        except UsageError as error:
            problems.append(str(error))
            plan, (result,) = original, run([original])
        fixed.plans.append(plan)
        fixed.files.append(result)
    if changed:
        fixed.remarks.append(f"Applied {_tally(changed)}.")
    return fixed


def show_diff(
    args: Namespace,
    paths: Sequence[str],
    resolver: ConfigResolver,
    run: RunPlans,
    baseline: Baseline | None,
    problems: list[str],
) -> int:
    """Prints what `--fix` would change, in place of the report."""
    from asynclint.project.diff import unified_diff

    inputs = _read(args, paths, resolver, problems)
    remarks = _fix(inputs, run, baseline)
    changed = [each.fixing for each in inputs if each.fixing.applied]
    diff = "".join(unified_diff(each.name, each.original, each.text) for each in changed)
    emit_bytes(encode(diff), args.output)
    files = [each.fixing.result for each in inputs]
    if baseline:
        files = apply_baseline(baseline, files, line_reader(each.fixing.plan for each in inputs)).files
    left = [finding for file in files for finding in file.findings]
    failing = [finding for finding in left if fails(args.fail_on, finding)]
    if changed:
        remarks.append(f"--fix would apply {_tally(changed)}.")
    elif not remarks:  # it would read as if a file that cannot be edited had no fix
        remarks.append("--fix would change nothing.")
    if failing:
        remarks.append(f"{plural(len(failing), 'finding')} would be left; see `asynclint check`.")
    if not args.quiet:
        for line in remarks:
            say(line)
    problems += [finding.message for finding in left if finding.rule == INTERNAL_ERROR.id]
    for problem in problems:
        complain(problem)
    if problems:
        return EXIT_TROUBLE
    return EXIT_FINDINGS if failing or (changed and args.fail_on != "never") else EXIT_CLEAN
