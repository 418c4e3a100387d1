"""Adds to a chunk's result what is computed only on request: fixes, and the tuning notes."""

from collections.abc import Collection

from asynclint.checks.finding import ChunkResult
from asynclint.fixes.mending import find_fixes
from asynclint.fixes.tuning import tune
from asynclint.fixes.validator import Fixer


def extend_result(
    result: ChunkResult, fixer: Fixer, fixable: Collection[str], tuning: Collection[str]
) -> ChunkResult:
    """`fixable` are the rules whose findings get fixes, and `tuning` the opt-in rules to run."""
    fixes = find_fixes(fixer, [finding for finding in result.findings if finding.rule in fixable])
    findings = [finding._replace(fix=fixes.get(finding)) for finding in result.findings]
    for note in tune(fixer, result.kernels, tuning) if tuning else ():
        findings.append(note if note.rule in fixable else note._replace(fix=None))
    findings.sort(key=lambda finding: finding.location[:2])
    return result._replace(findings=tuple(findings))
