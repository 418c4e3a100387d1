"""Applies fixes to texts, and checks again, until none is left."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from asynclint.checks.finding import FileResult, Finding, Fix
from asynclint.checks.rules import OPT_IN_RULES
from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.document import apply_edits, checked_text
from asynclint.project.plan import Plan
from asynclint.project.reading import normalize
from asynclint.project.run import run_plans
from asynclint.project.settings import Settings, flag_layer, string_list
from asynclint.report.wording import LEVELS

RunPlans = Callable[[Sequence[Plan]], list[FileResult]]
Wanted = Callable[[Plan, FileResult], Iterable[Finding]]  # the findings whose fixes may be applied


class FixResult(NamedTuple):
    text: str
    applied: tuple[Fix, ...]  # in order; each names the lines of the text as it was at its turn
    result: FileResult  # the findings that are left


class Fixing:
    """One text on its way through the rounds."""

    def __init__(self, name: str, text: str, settings: Settings, tuning: frozenset[str]) -> None:
        """`tuning` are the opt-in rules whose fixes are applied."""
        self.name, self.original, self.text = name, text, text
        self.applied: list[Fix] = []
        self.result = FileResult(name)
        self._settings, self._skipped = settings, OPT_IN_RULES - tuning
        self._seen = {hash(text)}
        self.plan = self._plan()

    def _plan(self) -> Plan:
        return Plan(self.name, normalize(checked_text(self.text)), self._settings, fixes=True)

    def _choose(self, findings: Iterable[Finding]) -> list[Fix]:
        """Picks the fixes of one round.

        A race's fix is validated alone, so a function gets only one. Tuning fixes are proved together.
        """
        starts = [task.chunk.first_line for task in self.plan.tasks]
        chosen: list[Fix] = []
        functions: set[tuple[int, str]] = set()
        lines: set[int] = set()
        # What mends an error often mends a warning too.
        for finding in sorted(findings, key=lambda finding: LEVELS.index(finding.level)):
            fix = finding.fix
            if fix is None or finding.rule in self._skipped:
                continue
            function = (bisect_right(starts, finding.location.line), finding.function)
            touched = {n for edit in fix.edits for n in range(edit.location.line, edit.location.end_line + 1)}
            if lines.isdisjoint(touched) and (finding.rule in OPT_IN_RULES or function not in functions):
                chosen.append(fix)
                functions.add(function)
                lines |= touched
        return chosen

    def advance(self, findings: Iterable[Finding]) -> bool:
        """Applies one round of fixes. Returns whether the text has changed."""
        fixes = self._choose(findings)
        text = apply_edits(self.text, (edit for fix in fixes for edit in fix.edits)) if fixes else self.text
        if hash(text) in self._seen:
            return False
        self._seen.add(hash(text))
        self.text = text
        self.applied += fixes
        self.plan = self._plan()
        return True


def fix_all(texts: Sequence[Fixing], run: RunPlans = run_plans, wanted: Wanted | None = None) -> None:
    """Fixes texts until none changes. They go through each round together, to keep all workers busy."""
    while texts:
        for text, result in zip(texts, run([each.plan for each in texts]), strict=True):
            text.result = result
        texts = [
            each
            for each in texts
            if each.advance(wanted(each.plan, each.result) if wanted else each.result.findings)
        ]


def named_tuning(*selections: Iterable[str]) -> frozenset[str]:
    """The opt-in rules that are asked for by name. Neither `ALL` nor a configuration file changes code."""
    names = (name.strip() for items in selections for item in items for name in item.split(","))
    return OPT_IN_RULES.intersection(names)


def fix_text(
    text: str,
    *,
    name: str | os.PathLike[str] = "-",
    chipsets: Iterable[str] = (),
    workgroup_size: int | Sequence[int] | None = None,
    select: Iterable[str] = (),
    extend_select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    assume: Iterable[str] = (),
    all_kernels: bool | None = None,
) -> FixResult:
    """Fixes a text as `asynclint check --fix` does, under the configuration for a file called `name`.

    Raises `UsageError` for a bad argument or configuration.
    """
    path, selections = os.fspath(name), (string_list(select), string_list(extend_select))
    flags = flag_layer(chipsets, workgroup_size, *selections, ignore, assume, all_kernels)
    settings = ConfigResolver(flags).settings(path)
    fixing = Fixing(path, text, settings, named_tuning(*selections))
    fix_all([fixing])
    return FixResult(fixing.text, tuple(fixing.applied), fixing.result)
