"""Finds the smallest changes that remove a finding and bring no new one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

from asynclint.checks.rules.execution import BARRIER_MISMATCH
from asynclint.checks.rules.inputs import SYNTAX_ERROR
from asynclint.fixes.changes import AddBarrier, AddWait, Changes, Recount
from asynclint.fixes.remedies import Remedies
from asynclint.fixes.trials import Problem, Trial
from asynclint.fixes.validator import Validator
from asynclint.target.queues import Counter
from asynclint.target.waits import LARGEST_COUNT

_MAX_STEPS = 6
_BEAM = 2
_TRIALS_PER_FINDING = 60
_TRIALS_PER_KERNEL = 100
_RIVALS = 3  # tried after one that mends, in case they mend other findings too


def highest(known: int, limit: int, holds: Callable[[int], bool]) -> int:
    """The highest count up to `limit` that holds. `known` does, and the answer is usually near it."""
    step = 1
    while known < limit:
        count = min(known + step, limit)
        if holds(count):
            known, step = count, step * 2
        else:
            limit, step = count - 1, max(step // 2, 1)
    return known


class Search:
    """A beam search, over the remedies of what each trial leaves, for changes that mend one problem."""

    def __init__(self, validator: Validator, target: Problem) -> None:
        self._validator, self._target = validator, target
        self._limit = min(validator.spent + _TRIALS_PER_FINDING, _TRIALS_PER_KERNEL)

    def _left(self, trial: Trial) -> list[Problem]:
        return self._validator.left(trial, self._target.faults)

    def _is_sound(self, trial: Trial) -> bool:
        """Whether it parses, and adds no barrier that only some waves reach: later ones would pair anew."""
        is_uneven = any(isinstance(each, AddBarrier) for each in trial.uneven)
        return trial.copy.is_intact and not (is_uneven and not self._validator.base.uneven)

    def mends(self, trial: Trial) -> bool:
        gone = trial.faults.isdisjoint(self._target.faults) and trial.faults <= self._validator.base.faults
        return gone and self._is_sound(trial) and not self._left(trial)

    def _has_budget(self) -> bool:
        return self._validator.spent < self._limit

    def _lower(self, changes: Changes) -> Trial:
        """Tries changes, and lowers their counts for as long as new witnesses bound them."""
        trial = self._validator.trial(changes)
        while self._has_budget():
            remedies = Remedies(self._validator, trial)
            lower = (
                remedies.lowered(each.diagnosis)
                for each in self._left(trial)
                if not remedies.slows_a_loop(each)
            )
            again = next((each for each in lower if each and len(each) == len(changes)), None)
            if again is None or again == trial.changes:
                break
            trial = self._validator.trial(again)
        return trial

    def _recounts(self, trial: Trial, problems: list[Problem], *, slowing: bool) -> Iterator[Changes]:
        remedies = Remedies(self._validator, trial)
        for problem in problems:
            if remedies.slows_a_loop(problem) == slowing and (changes := remedies.lowered(problem.diagnosis)):
                yield changes

    def _step(self, start: Trial) -> Iterator[list[Trial]]:
        """The trials one step on, in groups. Any that mends is better than all in later groups."""
        left = self._left(start)[:1]
        # One count that is too high may show as several findings, of which only one names it.
        related = list({id(each): each for each in left + start.problems}.values())
        others = (changes for problem in left for changes in Remedies(self._validator, start).others(problem))
        slowing = self._recounts(start, left, slowing=True)
        counts = self._recounts(start, related, slowing=False)
        # Where a mark is missing, a lower count may make up for it only in part.
        marks = (
            changes for problem in left for changes in Remedies(self._validator, start).missing_marks(problem)
        )
        for group in (chain(counts, marks), others, slowing):
            yield self._try(changes for changes in group if changes != start.changes)

    def _try(self, group: Iterable[Changes]) -> list[Trial]:
        trials: list[Trial] = []
        most = None
        for changes in dict.fromkeys(group):
            if not self._has_budget() or len(trials) == most:
                break
            if not all(map(self._validator.editor.can_make, changes)):
                continue
            trials.append(self._lower(changes))
            if self.mends(trials[-1]):
                most = most or len(trials) + _RIVALS
                if not trials[-1].problems:
                    break
        return trials

    def _explore(self) -> Trial | None:
        beam, target = [self._validator.base], self._target.faults
        seen: set[frozenset[object]] = set()
        for _ in range(_MAX_STEPS):
            reached = []
            for start in beam:
                for trials in self._step(start):
                    if mending := [trial for trial in trials if self.mends(trial)]:
                        return min(mending, key=lambda trial: len(trial.faults))
                    reached += [each for each in trials if self._is_promising(each, start)]
            fresh = {frozenset(trial.changes): trial for trial in reached}
            ranked = [trial for key, trial in fresh.items() if key not in seen]
            beam = sorted(ranked, key=lambda t: (len(t.faults & target), len(t.faults)))[:_BEAM]
            seen.update(frozenset(trial.changes) for trial in beam)
        return None

    def _is_promising(self, trial: Trial, start: Trial) -> bool:
        """Whether it has changed what is wrong, and left nothing that no change mends."""

        def state(each: Trial) -> object:
            causes = (
                (p.rule, p.op, p.diagnosis and (p.diagnosis.cause, p.diagnosis.safe))
                for p in self._left(each)
            )
            return each.faults, list(causes)

        left = self._left(trial)
        is_stuck = any(each.rule in (BARRIER_MISMATCH.id, SYNTAX_ERROR.id) for each in left)
        return self._is_sound(trial) and bool(left) and not is_stuck and state(trial) != state(start)

    def _is_as_good(self, changes: Changes, best: Trial) -> bool:
        trial = self._validator.trial(changes)
        return self.mends(trial) and trial.faults <= best.faults

    def _trimmed(self, best: Trial) -> Changes:
        """Drops the steps that later ones made needless, and raises each new count as far as is safe."""
        changes = best.changes
        for change in best.changes:
            rest = tuple(each for each in changes if each != change)
            if rest and self._is_as_good(rest, best):
                changes = rest
        for index, change in enumerate(changes):
            if isinstance(change, AddWait) and change.moved is None and change.queue is not Counter.DS:
                limit = LARGEST_COUNT - 1
            elif isinstance(change, Recount) and (len(best.changes) > 1 or change.count == 0):
                limit = (self._validator.index.count(change.op, change.queue) or 0) - 1
            else:
                continue
            changes = self._raised(changes, index, change, limit, best)
        return changes

    def _raised(
        self, changes: Changes, index: int, wait: AddWait | Recount, limit: int, best: Trial
    ) -> Changes:
        def with_count(count: int) -> Changes:
            return (*changes[:index], replace(wait, count=count), *changes[index + 1 :])

        return with_count(highest(wait.count, limit, lambda n: self._is_as_good(with_count(n), best)))

    def run(self) -> Trial | None:
        best = self._explore()
        return best and self._validator.trial(self._trimmed(best))
