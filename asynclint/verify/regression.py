"""Checks both sides, since equal events may still differ in what the backend does for them."""

from asynclint.checks.chunk import check_function
from asynclint.checks.finding import Finding
from asynclint.checks.rules.inputs import UNDECIDED
from asynclint.frontends.module import Module
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import term_scope
from asynclint.target.options import TargetOptions


def _faults(module: Module, function: Operation, options: TargetOptions) -> list[Finding]:
    with term_scope():
        result = check_function(module, function, options)
    findings = [*(each for run in result.runs for each in run.findings), *result.failures]
    return [each for each in findings if each.level != "note"]


def new_fault(
    before: tuple[Module, Operation], after: tuple[Module, Operation], options: TargetOptions
) -> Finding | None:
    """The gravest finding of a rule that only AFTER breaks, unless BEFORE has an error or is undecided."""
    if not (theirs := _faults(*after, options)):
        return None
    ours = _faults(*before, options)
    if any(each.level == "error" or each.rule == UNDECIDED.id for each in ours):
        return None
    known = {each.rule for each in ours}
    return min(
        (each for each in theirs if each.rule not in known), key=lambda f: f.level != "error", default=None
    )
