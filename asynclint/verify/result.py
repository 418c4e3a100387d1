"""The results of `lower` and `verify`. The API names them without loading the analysis."""

from typing import NamedTuple

from asynclint.checks.finding import Finding


class Lowered(NamedTuple):
    text: str | None  # None if anything is refused
    findings: tuple[Finding, ...]  # the refusals, or notes on what was assumed


def distinct(findings: list[Finding]) -> tuple[Finding, ...]:
    """Sorts findings, and keeps the first of each rule at a place: a function may have several callers."""
    first = {(f.location[:2], f.rule, "" if f.op else f.message): f for f in reversed(findings)}
    return tuple(first[key] for key in sorted(first))
