"""Says which faults each finding stands for, so that accepting it accepts no others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from asynclint.analysis.trace import RACES, Hazard
from asynclint.checks.digests import Digests
from asynclint.checks.finding import Finding
from asynclint.checks.kernel import Checked
from asynclint.checks.reporter import Reporter
from asynclint.checks.rules import RULES
from asynclint.ir.effects import Effect
from asynclint.source.digest import digest

_Start = tuple[int, int]  # an op's line and column


class Coverage:
    """The faults of one chunk's findings. Findings merged over chips and kernels pool theirs."""

    def __init__(self) -> None:
        self._faults: dict[tuple[str, _Start], set[str]] = defaultdict(set)

    def add(self, reporter: Reporter, runs: Sequence[Checked]) -> None:
        """Records the faults of one function. Call within the runs' `term_scope`."""
        for run in runs:
            for finding, fault in _faults(reporter, run):
                self._faults[finding.rule, finding.location[:2]].add(digest(reporter.name, fault))

    def attach(self, finding: Finding) -> Finding:
        return finding._replace(covers=tuple(sorted(self._faults[finding.rule, finding.location[:2]])))


def _starts(finding: Finding) -> set[_Start]:
    return {finding.location[:2], *(each.location[:2] for each in finding.related)}


def _hazards(run: Checked) -> Iterable[Hazard]:
    """All hazards, confirmed or not: a reported fault silences the other hazards of its ops."""
    if run.outcome is None:
        return ()
    seen = (found.occurrence.hazard for found in run.outcome.witnessed.values())
    return (*seen, *run.outcome.open)


def _is_of(finding: Finding, hazard: Hazard) -> bool:
    """A finding with a base rule holds the races of every rule at its barrier."""
    return hazard.rule in (RACES if finding.base_rule else (finding.rule,))


def _faults(reporter: Reporter, run: Checked) -> Iterator[tuple[Finding, str]]:
    """Pairs each finding with the digests of its faults: hazards, or effects if it has no witness."""
    findings = [finding for finding in run.findings if finding.level != "note"]
    if not findings:
        return
    digests = Digests(reporter.unit, run.graph)

    @cache
    def start(effect: Effect) -> _Start:
        return reporter.unit.source.position(effect.op.start)

    effects_at: dict[_Start, list[Effect]] = defaultdict(list)
    for effects in run.graph.effects.values():
        for effect in effects:
            effects_at[start(effect)].append(effect)

    witnessed_at: dict[_Start, set[int]] = defaultdict(set)
    for number, finding in enumerate(findings):
        if RULES[finding.rule].is_inconclusive:  # any race may hide behind it
            yield finding, digests.traffic
        elif finding.witness:
            for at in _starts(finding):
                witnessed_at[at].add(number)
        else:
            yield from ((finding, digests.effect(each)) for at in _starts(finding) for each in effects_at[at])

    for hazard in _hazards(run):
        sides = [each for each in (hazard.effect, hazard.earlier) if each is not None]
        naming = [witnessed_at[start(each)] for each in sides]
        near = [findings[number] for number in set.intersection(*naming) or set.union(*naming)]
        own = [finding for finding in near if _is_of(finding, hazard)]
        if not own and (hazard.is_error or hazard.is_doubtful):
            own = near
        for finding in own:
            yield finding, digest(*map(digests.effect, sides), str(hazard.is_doubtful))
