"""What a check finds in an edited copy of a chunk, in terms of the unedited text."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import product
from operator import attrgetter
from typing import NamedTuple

from asynclint.analysis.effort import BRIEF, Effort
from asynclint.analysis.prove import Outcome
from asynclint.analysis.trace import RACES, Hazard
from asynclint.checks.chunk import CheckedFunction
from asynclint.checks.diagnosis import Diagnosis
from asynclint.checks.finding import Finding
from asynclint.checks.kernel import Checked
from asynclint.checks.rules.inputs import SYNTAX_ERROR
from asynclint.checks.rules.ordering import CONFLICTING_WRITES, PENDING_AT_BARRIER, READ_BEFORE_WAIT
from asynclint.checks.rules.synchronization import FRAGILE_WAIT
from asynclint.fixes.changes import AddBarrier, Addition, AddMark, AddWait, Changes
from asynclint.fixes.kernel_index import uneven_barriers
from asynclint.frontends import parse
from asynclint.frontends.module import Module
from asynclint.source.operations import Operation
from asynclint.source.patches import Patch, PatchedText
from asynclint.source.text import Location

type Origin = Operation | Addition | None  # of an op in an edited copy
type Fault = tuple[str, Origin, Origin]  # a hazard, or a finding that has none

# The kinds of hazard that one finding may stand for, where they are not just its own rule.
_HAZARDS = {READ_BEFORE_WAIT.id: (READ_BEFORE_WAIT.id, CONFLICTING_WRITES.id), PENDING_AT_BARRIER.id: RACES}
_HARD_PROOF = 10  # as many plain trials as one is worth that needs more than a brief proof
_EXHAUSTED_PROOF = 25  # and one that spends the largest budget
_STEPS_PER_TRIAL = 3_000  # likewise for replays


class Copy:
    """A parsed chunk, with or without edits."""

    def __init__(self, original: Module, patches: list[Patch], kept: Collection[Operation]) -> None:
        self._original = original
        self._patched = PatchedText(original.source.text, patches)
        self.module = parse(original.chunk._replace(text=self._patched.text)) if patches else original
        kernels = (
            [op for op in self.module.ops if op.may_be_kernel]
            if patches
            else sorted(kept, key=attrgetter("start"))
        )
        self.kernels = [kernel for kernel in kernels if self.exact_origin(kernel) in kept]
        self.is_intact = len(self.kernels) == len(kept) and len(self.module.errors) <= len(original.errors)

    def origin(self, op: Operation) -> Origin:
        """The unedited op, or the change that added it. All uses of a macro's line have one origin."""
        source = self._patched.origin(op.start)
        if isinstance(source, int):
            return self._original.op_at(source)
        return source.cause if isinstance(source.cause, AddMark | AddWait | AddBarrier) else None

    def exact_origin(self, op: Operation) -> Origin:
        """Like `origin`, but it keeps the uses of a macro apart."""
        origin, copies = self.origin(op), self.module.ops_at(op.start)
        if not isinstance(origin, Operation) or len(copies) == 1:
            return origin
        return dict(zip(copies, self._original.ops_at(origin.start), strict=False)).get(op)

    def origin_at(self, location: Location) -> Origin:
        op = self.module.op_at(self.module.source.offset(location))
        return op and self.origin(op)


class Problem(NamedTuple):
    """An error or a warning."""

    rule: str
    op: Origin
    others: tuple[Origin, ...]  # its related ops
    faults: frozenset[Fault]  # it is gone when all of these are
    diagnosis: Diagnosis | None  # of ops in the copy

    def has_any(self, faults: frozenset[Fault]) -> bool:
        """Whether it shows one of these faults. A race that has only become fragile is still there."""
        if self.rule == FRAGILE_WAIT.id:
            ops = {self.op, *self.others}
            if any(kind == "race" and ops.issuperset(pair) for kind, *pair in faults):
                return True
        return not self.faults.isdisjoint(faults)


class Evidence(NamedTuple):
    """What one kernel shows on one chip."""

    problems: Sequence[Problem]
    faults: frozenset[Fault] = frozenset()
    uneven: frozenset[Origin] = frozenset()
    uncovered: tuple[tuple[Origin, Origin], ...] = ()
    effort: Effort = BRIEF
    cost: int = 0  # in plain trials, beyond the one


class Trial(NamedTuple):
    """Some changes, and what a check finds once they are made."""

    changes: Changes
    copy: Copy
    problems: list[Problem]
    faults: frozenset[Fault]
    uneven: frozenset[Origin]  # the barriers that not all waves may reach
    uncovered: dict[Origin, Origin]  # each transfer that may lack a mark at a mark wait, with that wait
    effort: Effort  # that its proof took


def _hazards(outcome: Outcome) -> Iterator[Hazard]:
    yield from outcome.proof.record.candidates
    yield from (found.occurrence.hazard for found in outcome.witnessed.values())


def _extra_cost(outcome: Outcome, guaranteed: Outcome | None) -> int:
    is_exhausted = guaranteed is not None and guaranteed.proof.is_exhausted
    is_hard = outcome.proof.stop is not None or outcome.proof.effort is not BRIEF
    replays = {id(found.replay): found.replay.steps for found in outcome.witnessed.values()}
    proof = _EXHAUSTED_PROOF if is_exhausted else _HARD_PROOF * is_hard
    return proof + sum(replays.values()) // _STEPS_PER_TRIAL


def _fault(copy: Copy, hazard: Hazard) -> Fault:
    kind = "race" if hazard.rule in RACES else hazard.rule
    return kind, copy.origin(hazard.effect.op), copy.origin(hazard.earlier.op) if hazard.earlier else None


def _problems(copy: Copy, findings: Iterable[Finding], run: Checked | None) -> list[Problem]:
    seen: dict[tuple[str, Origin], list[Fault]] = defaultdict(list)
    for found in run.outcome.witnessed.values() if run and run.outcome else ():
        fault = _fault(copy, found.occurrence.hazard)
        seen[found.occurrence.hazard.rule, fault[1]].append(fault)

    def problem(finding: Finding) -> Problem:
        op, rule = copy.origin_at(finding.location), finding.rule
        others = tuple(copy.origin_at(each.location) for each in finding.related)
        if rule == FRAGILE_WAIT.id:  # it stands for many pairs, so it is new as soon as one of its ops is
            each_op = frozenset((rule, each, None) for each in (op, *others))
            return Problem(rule, op, others, each_op, run.fragile.get(finding) if run else None)
        rules = _HAZARDS.get(rule, (rule,))
        ops = {op, None, *others}
        faults = frozenset(f for key in product(rules, ops) for f in seen.get(key, ()) if f[2] in ops)
        diagnosis = run.diagnoses.get(finding) if run else None
        return Problem(rule, op, others, faults or frozenset([(rule, op, None)]), diagnosis)

    return [problem(each) for each in findings if each.level != "note"]


def evidence_of(copy: Copy, result: CheckedFunction) -> list[Evidence]:
    """What a check of one of the copy's kernels shows. Call it within the result's `term_scope`."""
    found = [Evidence(_problems(copy, result.failures, None))]
    for run in result.runs:
        problems = _problems(copy, run.findings, run)
        if run.outcome is None or run.slicer is None:
            found.append(Evidence(problems))
            continue
        proof = run.outcome.proof
        faults = frozenset(_fault(copy, hazard) for hazard in _hazards(run.outcome))
        uneven = frozenset(map(copy.origin, uneven_barriers(run.slicer)))
        uncovered = tuple((copy.origin(t.op), copy.origin(w.op)) for t, w in proof.record.unmarked.items())
        found.append(
            Evidence(
                problems, faults, uneven, uncovered, proof.effort, _extra_cost(run.outcome, run.guaranteed)
            )
        )
    return found


def trial_of(changes: Changes, copy: Copy, evidence: Sequence[Evidence]) -> Trial:
    problems = [] if copy.is_intact else [Problem(SYNTAX_ERROR.id, None, (), frozenset(), None)]
    problems += (problem for each in evidence for problem in each.problems)
    return Trial(
        changes,
        copy,
        problems,
        frozenset[Fault]().union(*(each.faults for each in evidence), *(each.faults for each in problems)),
        frozenset[Origin]().union(*(each.uneven for each in evidence)),
        dict(pair for each in evidence for pair in each.uncovered),
        next((each.effort for each in reversed(evidence) if each.effort is not BRIEF), BRIEF),
    )
