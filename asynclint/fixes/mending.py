"""Gives the findings of a chunk their fixes."""

from collections.abc import Iterator, Sequence

from asynclint.checks.finding import Finding, Fix
from asynclint.checks.rules.synchronization import FRAGILE_WAIT
from asynclint.fixes.joint import joint_trials
from asynclint.fixes.search import Search
from asynclint.fixes.trials import Problem, Trial
from asynclint.fixes.validator import Fixer, Validator
from asynclint.source.operations import Operation

_MANY = 16  # findings of one kernel, past which a search for each would take too long


def _urgency(problem: Problem) -> int:
    """Sorts a count that is too high first, since it causes other findings too, and a fragile wait last."""
    if problem.rule == FRAGILE_WAIT.id:
        return 3
    return 2 if problem.diagnosis is None else int(problem.diagnosis.cause != "count")


def _joint_fix(validator: Validator, targets: dict[Finding, Problem]) -> tuple[Finding, Fix] | None:
    """One fix for all findings. Only one carries it, since a report would repeat its edits for each."""
    # What mends an error often mends a warning too.
    chosen = [finding for finding in targets if finding.level == "error"] or list(targets)
    chosen.sort(key=lambda finding: finding.location[:2])
    for trial in reversed(joint_trials(validator, [targets[finding] for finding in chosen])):
        for finding in chosen[:_MANY]:
            if Search(validator, targets[finding]).mends(trial):
                return finding, validator.editor.fix(trial.changes)
    return None


def _fixes(
    validator: Validator, wanted: dict[tuple[str, Operation], Finding]
) -> Iterator[tuple[Finding, Fix]]:
    # Several chips may each have the finding, and it is gone when it is gone on all.
    targets: dict[Finding, Problem] = {}
    for problem in validator.base.problems:
        if isinstance(problem.op, Operation) and (finding := wanted.get((problem.rule, problem.op))):
            first = targets.get(finding, problem)
            targets[finding] = first._replace(faults=first.faults | problem.faults)
    # Where the index is at fault, synchronization would only hide it.
    targets = {
        key: each for key, each in targets.items() if not (each.diagnosis and each.diagnosis.leaves_view)
    }
    if len(targets) > _MANY and (joint := _joint_fix(validator, targets)):
        yield joint
        return
    found: list[Trial] = []
    for finding, target in sorted(targets.items(), key=lambda pair: _urgency(pair[1]))[:_MANY]:
        search = Search(validator, target)
        # Findings with one cause share its fix.
        trial = next(filter(search.mends, found), None) or search.run()
        if trial is not None:
            found.append(trial)
            yield finding, validator.editor.fix(trial.changes)
            if len(targets) > _MANY:
                return


def find_fixes(fixer: Fixer, findings: Sequence[Finding]) -> dict[Finding, Fix]:
    """The fixes of those findings that have one."""
    module = fixer.module
    by_function: dict[str, dict[tuple[str, Operation], Finding]] = {}
    for finding in findings:
        if op := module.op_at(module.source.offset(finding.location)):
            by_function.setdefault(finding.function, {})[finding.rule, op] = finding
    fixes: dict[Finding, Fix] = {}
    for kernel in fixer.kernels:
        if wanted := by_function.get(module.name(kernel)):
            fixes.update(_fixes(Validator(fixer, kernel), wanted))
    return fixes
