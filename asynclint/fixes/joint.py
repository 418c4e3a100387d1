"""Mends many findings with one fix, where a search for each would take too long."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from asynclint.fixes.changes import AddWait, Change, Changes, Recount
from asynclint.fixes.remedies import Remedies
from asynclint.fixes.trials import Problem, Trial
from asynclint.fixes.validator import Validator

_MAX_STEPS = 4
_MOST_PROBLEMS = 250  # in one step, since each costs a pass over its block; a lower count costs nothing


def _place(change: Change) -> Hashable:
    """What a change alters. Of two changes in one place, only one can be made."""
    if isinstance(change, AddWait):
        return change.moved or replace(change, count=0)
    return change.op if isinstance(change, Recount) else change


def _strictness(change: Change) -> tuple[bool, int]:
    """A wait that is moved beats one that stays, and then the lower count wins."""
    return isinstance(change, AddWait), -change.count if isinstance(change, AddWait | Recount) else 0


def _merged(changes: Iterable[Change]) -> Changes:
    chosen: dict[Hashable, Change] = {}
    for change in changes:
        chosen[_place(change)] = max(chosen.get(_place(change), change), change, key=_strictness)
    return tuple(chosen.values())


def _proposals(validator: Validator, trial: Trial, problems: Iterable[Problem]) -> Iterator[Change]:
    remedies, made, effort = Remedies(validator, trial), set(trial.changes), 0
    for problem in problems:
        new = [change for change in remedies.likeliest(problem) if change not in made]
        yield from new
        effort += bool(made) or not all(isinstance(change, Recount) for change in new)
        if effort == _MOST_PROBLEMS:
            return


def joint_trials(validator: Validator, targets: list[Problem]) -> list[Trial]:
    """Trials that each add the likeliest remedy of all that the last one left. None is sure to mend."""
    faults = frozenset(fault for target in targets for fault in target.faults)
    trials, left = [validator.base], targets
    while left and len(trials) <= _MAX_STEPS:
        last = trials[-1]
        changes = _merged((*last.changes, *_proposals(validator, last, left)))
        if changes == last.changes:
            break
        trials.append(validator.trial(changes))
        left = validator.left(trials[-1], faults)
    return trials[1:]
