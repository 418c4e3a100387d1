"""Analyses edited copies of one kernel, and says what it finds in terms of the unedited text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from asynclint.analysis.effort import BRIEF, Effort
from asynclint.analysis.outcome import Outcome
from asynclint.analysis.record import RACES, Hazard
from asynclint.checks.chunk import check_function
from asynclint.checks.diagnosis import Diagnosis
from asynclint.checks.finding import Finding
from asynclint.checks.kernel import Checked, build_graph
from asynclint.checks.reporter import Reporter
from asynclint.checks.unit import Unit
from asynclint.domain.limits import GaveUp
from asynclint.domain.terms import term_scope
from asynclint.fixes.changes import AddBarrier, Addition, AddMark, AddWait, Changes, Editor
from asynclint.fixes.outline import Outline, uneven_barriers
from asynclint.fixes.patches import Draft, Lines, Patch
from asynclint.syntax.chunks import Chunk
from asynclint.syntax.source import Location, MlirError
from asynclint.syntax.statements import is_function
from asynclint.syntax.tree import Operation
from asynclint.target.options import TargetOptions

Origin: TypeAlias = Operation | Addition | None  # of an op in an edited copy
Fault: TypeAlias = tuple[str, Origin, Origin]  # a hazard, or a finding that has none
_HARD_PROOF = 10  # as many plain trials as one is worth that needs more than a brief proof
_STEPS_PER_TRIAL = 3_000  # likewise for replays
_ALIAS = re.compile(r"[#!][\w$.-]+\s*=")


class Workshop:
    """What the benches of one chunk share."""

    def __init__(self, chunk: Chunk, options: TargetOptions) -> None:
        self.chunk, self.options = chunk, options
        self.unit = Unit(chunk)
        self.lines = Lines(chunk.text)
        self.kernels = self.unit.kernels()
        self.ops = {op.start: op for op in self.unit.module.ops}
        self.called: set[Operation] = set().union(*self.unit.callees.values())
        self._reach = {kernel: self.unit.run_by(kernel) for kernel in self.kernels}
        self._ends: dict[Operation, int] = {}  # of the kernels that can be cut out
        for parent in {kernel.parent for kernel in self.kernels}:
            for op, next_op in pairwise(parent.children() if parent else self.unit.module.top):
                if self._can_cut(op, next_op):
                    self._ends[op] = next_op.start

    def _can_cut(self, op: Operation, next_op: Operation) -> bool:
        is_free = op in self._reach and op not in self.called and is_function(op)
        return is_free and not _ALIAS.search(self.lines.code, op.start, next_op.start)

    def affected(self, kernel: Operation) -> set[Operation]:
        """The kernels that share a function with this one."""
        return {each for each in self.kernels if not self._reach[each].isdisjoint(self._reach[kernel])}

    def cuts(self, kept: set[Operation]) -> list[Patch]:
        """Leaves the other kernels out, so that a trial does not cost a parse of them all."""
        return [Patch(op.start, end, "") for op, end in self._ends.items() if op not in kept]


class Copy:
    """An edited and parsed copy of the chunk."""

    def __init__(self, shop: Workshop, patches: list[Patch], kept: set[Operation]) -> None:
        self._shop = shop
        self._draft = Draft(shop.chunk.text, patches)
        self.unit = Unit(shop.chunk._replace(text=self._draft.text))
        self.kernels = [kernel for kernel in self.unit.kernels() if self.origin(kernel) in kept]
        self.is_intact = len(self.kernels) == len(kept) and len(self.unit.errors) <= len(shop.unit.errors)
        self._at: dict[tuple[int, int], Operation] = {}

    def origin(self, op: Operation) -> Origin:
        source = self._draft.origin(op.start)
        if isinstance(source, int):
            return self._shop.ops.get(source)
        return source.cause if isinstance(source.cause, AddMark | AddWait | AddBarrier) else None

    def origin_at(self, location: Location) -> Origin:
        if not self._at:
            self._at = {self.unit.source.position(op.start): op for op in self.unit.module.ops}
        op = self._at.get((location.line, location.column))
        return op and self.origin(op)


class Problem(NamedTuple):
    """An error or a warning."""

    rule: str
    op: Origin
    others: tuple[Origin, ...]  # its related ops
    faults: frozenset[Fault]  # it is gone when all of these are
    diagnosis: Diagnosis | None  # of ops in the copy


class Trial(NamedTuple):
    changes: Changes
    copy: Copy
    problems: list[Problem]
    faults: frozenset[Fault]
    uneven: frozenset[Origin]  # the barriers that not all waves may reach
    uncovered: dict[Origin, Origin]  # each transfer that may lack a mark at a mark wait, with that wait
    effort: Effort  # that its proof took


def _hazards(outcome: Outcome) -> Iterator[Hazard]:
    yield from outcome.proof.record.leads
    yield from (found.sighting.hazard for found in outcome.witnessed.values())


def _extra_cost(outcome: Outcome) -> int:
    is_hard = outcome.proof.stop is not None or outcome.proof.effort is not BRIEF
    replays = {id(found.replay): found.replay.steps for found in outcome.witnessed.values()}
    return _HARD_PROOF * is_hard + sum(replays.values()) // _STEPS_PER_TRIAL


def _fault(copy: Copy, hazard: Hazard) -> Fault:
    kind = "race" if hazard.rule in RACES else hazard.rule
    return kind, copy.origin(hazard.effect.op), copy.origin(hazard.earlier.op) if hazard.earlier else None


def _problem(copy: Copy, finding: Finding, run: Checked | None) -> Problem:
    op, rule = copy.origin_at(finding.location), finding.rule
    others = tuple(copy.origin_at(each.location) for each in finding.related)
    witnessed = run.outcome.witnessed.values() if run and run.outcome else ()
    # Early overwrites are reported with the early read of the same transfer.
    rules = (rule, "conflicting-writes") if rule == "read-before-wait" else (rule,)
    seen = (_fault(copy, f.sighting.hazard) for f in witnessed if f.sighting.hazard.rule in rules)
    ops = {op, None, *others}
    faults = frozenset(fault for fault in seen if ops.issuperset(fault[1:]))
    diagnosis = run.diagnoses.get(finding) if run else None
    return Problem(rule, op, others, faults or frozenset([(rule, op, None)]), diagnosis)


class Bench:
    def __init__(self, shop: Workshop, outline: Outline) -> None:
        self.shop, self.outline = shop, outline
        self._kept = shop.affected(outline.function)
        self._cuts = shop.cuts(self._kept)
        self.editor = Editor(shop.unit.source, shop.lines, outline)
        self.spent = 0  # in plain trials, not seconds, so that no result depends on the machine
        self._trials: dict[frozenset[Patch], Trial] = {}

    @classmethod
    def of(cls, shop: Workshop, kernel: Operation) -> "Bench | None":
        """None for a kernel that has no graph."""
        with term_scope(), suppress(GaveUp, MlirError, RecursionError):
            launches = shop.unit.targets_of(kernel, shop.options)[0].launches
            graph = build_graph(Reporter(shop.unit, kernel), launches, shop.options.llvm_version)
            return cls(shop, Outline(graph))
        return None

    @cached_property
    def base(self) -> Trial:
        return self.trial(())

    def copy(self, changes: Changes) -> Copy:
        return Copy(self.shop, self._cuts + self.editor.patches(changes), self._kept)

    def trial(self, changes: Changes) -> Trial:
        key = frozenset(self.editor.patches(changes))
        if key not in self._trials:
            self._trials[key] = self._run(changes)
        return self._trials[key]._replace(changes=changes)

    def _run(self, changes: Changes) -> Trial:
        copy = self.copy(changes)
        problems = [] if copy.is_intact else [Problem("syntax-error", None, (), frozenset(), None)]
        faults: set[Fault] = set()
        uneven: set[Origin] = set()
        uncovered: dict[Origin, Origin] = {}
        effort = BRIEF
        self.spent += 1
        for kernel in copy.kernels:
            with term_scope():
                result = check_function(copy.unit, kernel, self.shop.options)
                problems += [_problem(copy, failure, None) for failure in result.failures]
                for run in result.runs:
                    problems += [_problem(copy, each, run) for each in run.findings if each.level != "note"]
                    if run.outcome is None or run.slicer is None:
                        continue
                    proof = run.outcome.proof
                    faults.update(_fault(copy, hazard) for hazard in _hazards(run.outcome))
                    uneven.update(map(copy.origin, uneven_barriers(run.slicer)))
                    uncovered |= {
                        copy.origin(t.op): copy.origin(w.op) for t, w in proof.record.unmarked.items()
                    }
                    effort = effort if proof.effort is BRIEF else proof.effort
                    self.spent += _extra_cost(run.outcome)
        faults.update(fault for problem in problems for fault in problem.faults)
        return Trial(changes, copy, problems, frozenset(faults), frozenset(uneven), uncovered, effort)

    def is_new(self, problem: Problem) -> bool:
        """A finding may move to another of its ops when its first one is mended."""
        return not problem.faults <= self.base.faults or not any(
            old.rule == problem.rule and problem.op in (old.op, *old.others) for old in self.base.problems
        )
