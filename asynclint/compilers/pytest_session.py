"""Checks the kernels that each test compiles, and sets the test's outcome from that."""

import os
from collections import Counter
from collections.abc import Generator
from importlib import import_module
from typing import Any, NamedTuple

import pytest

from asynclint.checks.finding import FileResult
from asynclint.compilers.capture import capture
from asynclint.compilers.checking import plan_kernels
from asynclint.compilers.patches import Patches
from asynclint.compilers.records import CompiledKernel
from asynclint.project.builds import merge_builds
from asynclint.project.cache import Cache, default_folder
from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.errors import UsageError
from asynclint.project.run import line_reader, run_plans
from asynclint.project.settings import Layer
from asynclint.project.suppressing import apply_source_suppressions
from asynclint.report.formats import render
from asynclint.report.presenting import presented
from asynclint.report.summary import tally, totals
from asynclint.report.wording import printable
from asynclint.target.chips import Chip

_NOT_LAUNCHED = "asynclint launched no kernel, so there are no numbers to compare"
_COMPARISONS = (("torch.testing", "assert_close"), ("torch", "allclose"), ("torch", "equal"))
# A report carries its counts under this name, also from a worker of pytest-xdist.
_TOTALS = "asynclint_totals"

_Report = pytest.TestReport | pytest.CollectReport


class _Checked(NamedTuple):
    text: str
    fails: bool
    totals: dict[str, int]


class CheckedSession:
    """The hooks of one pytest run. The capture lasts from its making until `close`."""

    def __init__(self, chip: Chip | None) -> None:
        self._resolver = ConfigResolver(Layer())
        self._resolver.config(os.getcwd())  # a bad one stops the run
        self._cache = Cache(default_folder())
        self._totals: Counter[str] = Counter()
        # What has come in since the last check.
        self._kernels: list[CompiledKernel] = []
        self._problems: list[str] = []
        # Launches that were skipped: how many, and which of them the present test may see the results of.
        self._launches = 0
        self._launches_before_test = 0
        self._launched_on_import = False
        self._launching_fixtures: set[str] = set()
        self._launches_at_comparison: int | None = None

        self._patches = Patches()
        self._patches.enter_context(
            capture(
                chip,
                on_kernel=self._kernels.append,
                on_problem=self._problems.append,
                on_skipped_launch=self._count_launch,
            )
        )
        if chip:
            self._patches.after_import("torch", self._watch_comparisons)

    def close(self) -> None:
        self._patches.close()

    def _count_launch(self) -> None:
        self._launches += 1

    def _watch_comparisons(self) -> None:
        """Memory that no kernel wrote may hold the expected numbers by chance."""

        def compare(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            self._launches_at_comparison = self._launches
            return original(*args, **kwargs)

        for module, name in _COMPARISONS:
            self._patches.wrap(import_module(module), name, compare)

    def _check(self) -> _Checked:
        """Checks the kernels that have come in."""
        kernels, problems = self._kernels[:], self._problems[:]
        del self._kernels[: len(kernels)], self._problems[: len(problems)]
        files: list[FileResult] = []
        text = ""
        try:
            plans = plan_kernels(kernels, self._resolver)
            read_lines = line_reader(plans)
            files = run_plans(plans, cache=self._cache)
            files = merge_builds(apply_source_suppressions(files, read_lines, self._resolver))
            files = presented(files, read_lines, in_source=True)
            text = render("text", files, read_lines, source_locations=True)
        except UsageError as error:
            problems.append(str(error))
        text += "".join(f"asynclint: error: {printable(problem)}\n" for problem in problems)
        proved = sum(kernel.verdict == "proved" for file in files for kernel in file.kernels)
        counts = totals(files) | {"proved": proved}
        return _Checked(text.rstrip(), bool(problems or counts["errors"] or counts["warnings"]), counts)

    def _add_findings(self, report: _Report) -> bool:
        """Checks what was compiled for this report. Returns whether that fails it."""
        if not self._kernels and not self._problems:
            return False
        checked = self._check()
        setattr(report, _TOTALS, checked.totals)
        if not checked.fails:
            report.sections += [("asynclint", checked.text)] if checked.text else []
            return False
        if report.failed:
            report.sections.append(("The test's own failure", report.longreprtext))
        # What `xfail` expects is no race.
        vars(report).pop("wasxfail", None)
        report.outcome, report.longrepr = "failed", checked.text
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self._launched_on_import = self._launches > 0
        self._add_findings(report)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> Generator[None, object, object]:
        before = self._launches
        try:
            return (yield)
        finally:
            if self._launches > before and fixturedef.scope != "function":
                self._launching_fixtures.add(fixturedef.argname)

    def pytest_runtest_logstart(self) -> None:
        self._launches_before_test, self._launches_at_comparison = self._launches, None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "setup" and report.passed:
            return report  # a fixture's kernels count as the test's
        if self._compared_nothing(item, call):
            path, line, _ = item.reportinfo()
            vars(report).pop("wasxfail", None)
            report.outcome, report.longrepr = "skipped", (os.fspath(path), (line or 0) + 1, _NOT_LAUNCHED)
        elif report.failed and self._lacks_results(item, self._launches):
            report.sections.append(
                ("asynclint", "No kernel was launched, so their outputs were not written.")
            )
        self._add_findings(report)
        return report

    def _lacks_results(self, item: pytest.Item, launches: int) -> bool:
        """Whether a test that has seen so many launches skipped may hold what one should have written."""
        return (
            launches > self._launches_before_test
            or self._launched_on_import
            or not self._launching_fixtures.isdisjoint(getattr(item, "fixturenames", ()))
        )

    def _compared_nothing(self, item: pytest.Item, call: pytest.CallInfo[None]) -> bool:
        """Whether the outcome rests on numbers that no kernel wrote. Any other exception stays a failure."""
        if call.excinfo:
            is_assertion = call.excinfo.errisinstance((AssertionError, pytest.fail.Exception))
            return is_assertion and self._lacks_results(item, self._launches)
        compared = self._launches_at_comparison
        return call.when == "call" and compared is not None and self._lacks_results(item, compared)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._totals.update(getattr(report, _TOTALS, {}))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._totals.update(getattr(report, _TOTALS, {}))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        total = self._totals
        if not total["kernels"]:
            terminalreporter.write_line(
                "asynclint checked nothing, since no kernel was compiled.", yellow=True
            )
            return
        terminalreporter.write_line(f"asynclint checked this run {tally(total, bool(total['proved']))}")
