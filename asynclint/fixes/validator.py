"""Tries changes on one kernel."""

from collections import defaultdict
from functools import cached_property
from itertools import pairwise

from asynclint.checks.chunk import CheckedFunction, check_function
from asynclint.checks.selection import functions_to_check
from asynclint.fixes.changes import Changes, Editor
from asynclint.fixes.kernel_index import KernelIndex
from asynclint.fixes.trials import Copy, Evidence, Fault, Origin, Problem, Trial, evidence_of, trial_of
from asynclint.frontends.module import Module
from asynclint.source.operations import Operation, owner_of
from asynclint.source.patches import Patch
from asynclint.symbolic.terms import term_scope
from asynclint.target.options import TargetOptions

_OPS_PER_TRIAL = 10_000  # a larger kernel gets fewer trials


class Fixer:
    """Holds the kernels of one chunk that are to be fixed or tuned, and checks edited copies of them."""

    def __init__(self, module: Module, options: TargetOptions) -> None:
        self.module, self.options = module, options
        self._code = module.speller.without_comments(module.source.text) if module.speller else ""
        self.called: set[Operation] = {callee for _, callee in module.calls.edges}
        self.kernels: dict[Operation, tuple[KernelIndex, Editor]] = {}  # those to work on
        kernels = functions_to_check(module, options)
        self._unedited = Copy(module, [], set(kernels))
        self._evidence: dict[Operation, list[Evidence]] = {}  # of unedited kernels
        self._runners: dict[Operation, set[Operation]] = defaultdict(set)  # the kernels that run a function
        for kernel in kernels:
            for function in module.run_by(kernel):
                self._runners[function].add(kernel)
        self._ends: dict[Operation, int] = {}  # of the kernels that can be cut out
        for parent in {kernel.parent for kernel in kernels}:
            for op, next_op in pairwise(
                parent.children() if parent else (each for each in module.ops if each.parent is None)
            ):
                if self._can_cut(op, next_op):
                    self._ends[op] = next_op.start
        # Where runs of such kernels start and end. An edge that two of them share drops out.
        self._edges = {op.start for op in self._ends} ^ set(self._ends.values())

    def take(self, result: CheckedFunction) -> None:
        """Keeps what a validator needs of a check, within its `term_scope`, so that it is not run again."""
        kernel = result.reporter.function
        if speller := self.module.speller:
            index = KernelIndex(result.runs[0].graph)
            self._evidence[kernel] = evidence_of(self._unedited, result)
            self.kernels[kernel] = index, Editor(speller(self.module, index, self._code))

    def examine(self, copy: Copy) -> list[Evidence]:
        found = []
        for kernel in copy.kernels:
            if kernel in self._evidence:
                found += self._evidence[kernel]
                continue
            with term_scope():
                found += evidence_of(copy, check_function(copy.module, kernel, self.options))
        return found

    def _can_cut(self, op: Operation, next_op: Operation) -> bool:
        is_free = op in self._runners and op not in self.called and owner_of(op) is None
        speller = self.module.speller
        return is_free and speller is not None and speller.can_cut(self._code[op.start : next_op.start])

    def affected(self, kernel: Operation) -> set[Operation]:
        """The kernels that share a function with this one."""
        return set().union(*(self._runners[function] for function in self.module.run_by(kernel)))

    def cuts(self, kept: set[Operation]) -> list[Patch]:
        """Leaves the other kernels out, so that a trial does not cost a parse of them all."""
        edges = set(self._edges)
        for op in kept & self._ends.keys():
            edges ^= {op.start, self._ends[op]}
        ordered = sorted(edges)
        return [Patch(start, end, "") for start, end in zip(ordered[::2], ordered[1::2], strict=True)]


class Validator:
    """Checks one kernel with changes applied, and tells what they leave to mend."""

    def __init__(self, fixer: Fixer, kernel: Operation) -> None:
        self.fixer = fixer
        self.index, self.editor = fixer.kernels[kernel]
        self._kept = fixer.affected(kernel)
        self._cuts = fixer.cuts(self._kept)
        self.spent = 0  # in plain trials, not seconds, so that no result depends on the machine
        self._trials: dict[frozenset[Patch], Trial] = {}

    @cached_property
    def base(self) -> Trial:
        return self.trial(())

    def copy(self, changes: Changes) -> Copy:
        patches = self.editor.patches(changes)
        return Copy(self.fixer.module, patches and self._cuts + patches, self._kept)

    def trial(self, changes: Changes) -> Trial:
        key = frozenset(self.editor.patches(changes))
        if key not in self._trials:
            copy = self.copy(changes)
            evidence = self.fixer.examine(copy)
            self.spent += 1 + len(self.index.blocks) // _OPS_PER_TRIAL + sum(each.cost for each in evidence)
            self._trials[key] = trial_of(changes, copy, evidence)
        return self._trials[key]._replace(changes=changes)

    @cached_property
    def _known(self) -> set[tuple[str, Origin]]:
        return {(old.rule, op) for old in self.base.problems for op in (old.op, *old.others)}

    def _is_new(self, problem: Problem) -> bool:
        """Whether the edits have caused it. A finding may also just move to another of its ops."""
        return not problem.faults <= self.base.faults or (problem.rule, problem.op) not in self._known

    def left(self, trial: Trial, faults: frozenset[Fault]) -> list[Problem]:
        """What is still to mend: those faults, and whatever the changes have brought to light."""
        return [each for each in trial.problems if self._is_new(each) or each.has_any(faults)]
