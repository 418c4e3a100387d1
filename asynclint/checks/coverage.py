"""Says which faults each finding stands for, so that accepting it accepts no others."""

from collections import defaultdict
from collections.abc import Sequence

from asynclint.checks.finding import Finding
from asynclint.checks.kernel import Checked
from asynclint.checks.reporter import Reporter


class Coverage:
    """Of one chunk. Findings that are merged over chips and kernels pool their faults."""

    def __init__(self) -> None:
        self._faults: dict[object, set[str]] = defaultdict(set)

    def add(self, reporter: Reporter, runs: Sequence[Checked]) -> None:
        for run in runs:
            for finding in run.findings:
                self._faults[finding.rule, finding.location[:2]].update(finding.covers)

    def attach(self, finding: Finding) -> Finding:
        return finding._replace(covers=tuple(sorted(self._faults[finding.rule, finding.location[:2]])))
