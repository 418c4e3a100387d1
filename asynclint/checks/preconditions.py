"""Finds the assumption on a kernel's arguments that a witness breaks, such as that a size is positive."""

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property

from asynclint.analysis.effort import Effort, Hints
from asynclint.analysis.inputs import Inputs
from asynclint.analysis.policies.replay import Memory, ReplayPolicy
from asynclint.analysis.prove import Outcome, Witnessed
from asynclint.analysis.replay import replay
from asynclint.analysis.trace import Record
from asynclint.cfg.assumptions import argument_names
from asynclint.checks.reporter import Reporter
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import Symbol, symbols

_NAME = re.compile(r"[A-Za-z_]\w*(?:\.\w+\[\d+\]|\.offset|\[\d+\])*$")  # that an assumption can spell
_LARGE = 4096  # in units of the argument's divisibility
_MAX_STEPS = 30_000  # for all trial runs of a kernel
_TRIAL = Effort(steps=1_000)  # a loop that cannot be skipped through would run all of its trips


def _faulty(record: Record) -> set[Operation]:
    return {each.effect.op for each in record.occurrences if each.is_error}


class Preconditions:
    """Reruns a witness with one argument larger. What it finds is an offer, and proves nothing."""

    def __init__(
        self,
        reporter: Reporter,
        outcome: Outcome,
        policy: Callable[[Hints, Memory], ReplayPolicy] = ReplayPolicy,
    ) -> None:
        self._reporter, self._outcome, self._policy = reporter, outcome, policy
        self._budget = _MAX_STEPS
        self._runs: dict[tuple[Inputs, Operation | None], Record] = {}  # with the op that ended it

    @cached_property
    def _names(self) -> dict[str, str]:
        """What an assumption calls each argument."""
        names = argument_names(self._reporter.unit, self._reporter.function)
        best = {position: name for name, position in reversed(names.items()) if _NAME.match(name)}
        return {
            sigil + name: best.get(position, position)
            for name, position in names.items()
            for sigil in ("%", "")
        }

    def offer(self, found: Witnessed) -> str:
        """What to add to the advice on a hazard."""
        assumption = self._assumption(found)
        return assumption and f"; or, if the host guarantees it, pass `--assume '{assumption}'`"

    def _run(self, found: Witnessed, inputs: Inputs, changes: dict[Symbol, int]) -> Record:
        """What a run on the changed inputs sees, up to the hazard's error. Past the budget, nothing."""
        inputs = inputs._replace(arguments=tuple((dict(inputs.arguments) | changes).items()))
        op, proof = found.occurrence.hazard.effect.op, self._outcome.proof

        def stopping(hints: Hints, memory: Memory) -> ReplayPolicy:
            policy = self._policy(hints, memory)
            policy.until = op
            return policy

        for until in (None, op):
            if (inputs, until) in self._runs:
                return self._runs[inputs, until]
        if self._budget <= 0:
            return Record()
        result = replay(proof.program, proof.hints, inputs, stopping, _TRIAL)
        self._budget -= 100 + result.steps
        self._runs[inputs, op if op in _faulty(result.record) else None] = result.record
        return result.record

    def _is_gone(self, found: Witnessed, inputs: Inputs, changes: dict[Symbol, int]) -> bool:
        """Whether the kernel runs to its end on the changed inputs, with no error at the hazard's op.

        A run that only does less than the witness does not count, unless a negative argument is mended.
        """
        record = self._run(found, inputs, changes)
        was_negative = any(dict(inputs.arguments)[each] < 0 for each in changes)
        does_less = len(record.trace) < len(found.replay.record.trace) and not was_negative
        ends = any(event.kind == "exit" for event in record.trace)
        return ends and not does_less and found.occurrence.hazard.effect.op not in _faulty(record)

    def _assumption(self, found: Witnessed) -> str:
        """Such as `K >= 1` or `last - first >= 3`, or nothing if the hazard needs no small argument."""
        same = [
            each
            for each in self._outcome.tried
            if all((s.name, value * s.scale) in found.replay.values for s, value in each.arguments)
        ]
        if len(same) != 1:
            return ""
        inputs, values = same[0], dict(same[0].arguments)
        deciding = {
            symbol
            for hazard, candidates in self._outcome.proof.record.candidates.items()
            if hazard.identity == found.occurrence.hazard.identity
            for candidate in candidates
            for each in candidate.path + candidate.past
            for symbol in symbols(each.form)
        }
        arguments = [each for each in values if each in deciding and each.name in self._names]
        small = [each for each in arguments if values[each] < _LARGE]
        # A size is the argument that makes the kernel do most.
        for size in sorted(small, key=lambda each: -len(self._run(found, inputs, {each: _LARGE}).trace)):
            # Two values in a row, since a hazard may only need an even or an odd trip count.
            larger = ({size: _LARGE}, {size: _LARGE + 1})
            if all(self._is_gone(found, inputs, each) for each in larger):
                return self._bound(found, inputs, size, arguments)
        return ""

    def _bound(self, found: Witnessed, inputs: Inputs, size: Symbol, arguments: list[Symbol]) -> str:
        """The least value of `size` without the hazard, counted from another argument if that moves it."""
        values = dict(inputs.arguments)
        least = max(values[size] + 1, 0)  # no host promises a negative bound
        if not self._is_gone(found, inputs, {size: least}):
            above = range(least, _LARGE)
            least += bisect_left(above, True, key=lambda value: self._is_gone(found, inputs, {size: value}))
        if self._budget <= 0:
            return ""
        name, bound = self._names[size.name], least * size.scale
        for start in arguments:
            if start is not size and start.scale == size.scale:
                moved = {start: values[start] + _LARGE}
                is_gone = [self._is_gone(found, inputs, moved | {size: least + _LARGE - n}) for n in (0, 1)]
                if is_gone == [True, False]:
                    return f"{name} - {self._names[start.name]} >= {bound - values[start] * start.scale}"
        return f"{name} >= {bound}"
