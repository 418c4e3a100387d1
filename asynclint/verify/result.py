"""What `lower` gives. It stands apart so that the API can name it without loading the analysis."""

from typing import NamedTuple

from asynclint.checks.finding import Finding


class Lowered(NamedTuple):
    text: str | None  # None if anything is refused
    findings: tuple[Finding, ...]  # the refusals, or notes on what was assumed
