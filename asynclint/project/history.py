"""Follows each function's findings through the dumps of a pass log, so that each is reported once."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from asynclint.checks.finding import ChunkResult, Finding, Kernel
from asynclint.checks.rules import UNCHECKED_RULES
from asynclint.checks.rules.inputs import INTERNAL_ERROR, UNDECIDED
from asynclint.project.compilations import compilations
from asynclint.project.dumps import Dump
from asynclint.project.tasks import Task

_NOT_ANALYSED = UNCHECKED_RULES | {UNDECIDED.id}
_RENUMBERED = re.compile(r"%[\w$.#-]+|lines? \d+")


class _OpenFinding(NamedTuple):
    """A finding that no later dump has been shown to be free of."""

    finding: Finding
    since: Dump  # the first with it
    latest: Finding  # as the last dump with it words it
    confirmed: bool = True  # whether that is the function's latest dump


def merge_dumps(dumps: Sequence[Dump], results: Mapping[Task, ChunkResult]) -> ChunkResult:
    """Joins the dumps' results. What a function's last dump still has keeps its level; the rest are notes."""
    ended: list[_History] = []
    for snapshots in compilations(dumps, results):
        ended.append(history := _History())
        for snapshot in snapshots:
            history.advance(snapshot.dump, snapshot.findings, snapshot.kernels)
    findings = dict.fromkeys(finding for history in ended for finding in history.findings())
    # A syntax error concerns several functions, and stands unless all have a later dump.
    standing = {(finding.rule, finding.location) for finding in findings if finding.level != "note"}
    kept = (
        each
        for each in findings
        if each.level != "note" or each.function or (each.rule, each.location) not in standing
    )
    return ChunkResult(
        tuple(kept),
        _final_kernels([kernel for history in ended for kernel in history.kernels]),
    )


def _final_kernels(kernels: Sequence[Kernel]) -> tuple[Kernel, ...]:
    """The kernels to report. Each starts with no transfers, which stands only if no verdict follows."""
    checked = dict.fromkeys(kernel for kernel in kernels if kernel.verdict != "no-transfers")
    names = {kernel.name for kernel in checked}
    return (*checked, *{kernel.name: kernel for kernel in kernels if kernel.name not in names}.values())


class _History:
    """The findings of one compilation of one function."""

    def __init__(self) -> None:
        self.kernels: list[Kernel] = []
        self._open: list[_OpenFinding] = []
        self._closed: list[Finding] = []

    def advance(self, dump: Dump, findings: list[Finding], kernels: list[Kernel]) -> None:
        self.kernels = kernels or self.kernels
        conclusive = not any(finding.rule in _NOT_ANALYSED for finding in findings)
        pairs, new = _pair(self._open, findings)
        still_open = []
        for entry, finding in pairs:
            if finding:
                # A warning that rested on an assumption may turn into an error, with other words.
                shown = entry.finding if finding.level == entry.finding.level else finding
                still_open.append(_OpenFinding(shown._replace(covers=finding.covers), entry.since, finding))
            elif conclusive or entry.finding.rule in _NOT_ANALYSED:
                self._close(entry, dump)
            else:
                still_open.append(entry._replace(confirmed=False))
        self._open = still_open + [_OpenFinding(finding, dump, finding) for finding in new]

    def findings(self) -> list[Finding]:
        findings = list(self._closed)
        for finding, since, _, confirmed in self._open:
            doubt = "" if confirmed else ", and later dumps could not be decided"
            findings.append(_with_remark(finding, _first_seen(since) + doubt))
        return findings

    def _close(self, entry: _OpenFinding, dump: Dump) -> None:
        finding, since = entry.finding, _first_seen(entry.since)
        if finding.rule == INTERNAL_ERROR.id:
            self._closed.append(_with_remark(finding, since))
        elif finding.level != "note" and not dump.reader.is_unread(finding.op):  # every log has those
            prefix = "too early to analyse: " if finding.rule in _NOT_ANALYSED else "mended later: "
            remark = f"{prefix}{since}, gone {dump.moment}"
            self._closed.append(_with_remark(finding._replace(level="note", remedy=""), remark))


def _pair(
    entries: Sequence[_OpenFinding], findings: Sequence[Finding]
) -> tuple[list[tuple[_OpenFinding, Finding | None]], list[Finding]]:
    """Each entry with the finding that continues it, and the findings that are new.

    Passes rename and rewrite ops, so findings pair up by their words where they can, and else by rule.
    """
    partners: dict[int, Finding] = {}
    left = dict(enumerate(findings))
    for key in (_wording, _rule):
        candidates = defaultdict(list)
        for index, finding in reversed(left.items()):
            candidates[key(finding)].append(index)
        for number, entry in enumerate(entries):
            if number not in partners and (indices := candidates[key(entry.latest)]):
                partners[number] = left.pop(indices.pop())
    return [(entry, partners.get(number)) for number, entry in enumerate(entries)], list(left.values())


def _wording(finding: Finding) -> str:
    return finding.rule + _RENUMBERED.sub("", finding.message)


def _rule(finding: Finding) -> str:
    return finding.rule


def _with_remark(finding: Finding, remark: str) -> Finding:
    # An edit to a log would mend nothing.
    return finding._replace(message=f"{finding.message} ({remark})", fix=None)


def _first_seen(dump: Dump) -> str:
    return f"first seen {dump.moment}" + (", whose dump repeats this one" if dump.is_repeat else "")
