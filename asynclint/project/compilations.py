"""Sorts the dumps of a pass log into compilations. Only a dump of its own compilation mends a function.

A log does not say where a compilation starts, so in doubt a dump starts a new one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from asynclint.checks.finding import ChunkResult, Finding, Kernel
from asynclint.frontends.mlir.unread import is_unread
from asynclint.project.dumps import Dump
from asynclint.project.outline import Function
from asynclint.project.tasks import Task


class _Stage(Enum):
    """The form of a function's transfers, in the order of a compilation."""

    NONE = auto()
    UNREAD = auto()
    READ = auto()


class Step(NamedTuple):
    """What one dump shows of one function."""

    dump: Dump
    function: Function
    findings: list[Finding]
    kernels: list[Kernel]

    @property
    def stage(self) -> _Stage:
        if any(kernel.transfers for kernel in self.kernels):
            return _Stage.READ
        if any(is_unread(finding.op) for finding in self.findings):
            return _Stage.UNREAD
        has_verdict = any(kernel.verdict != "no-transfers" for kernel in self.kernels)
        # A dump that does not parse has only its text to go by.
        return _Stage.READ if has_verdict or (self.findings and self.function.may_transfer) else _Stage.NONE


class _Compilation:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.modules: tuple[str, ...] = ()  # the most that any dump showed

    def add(self, step: Step) -> None:
        self.steps.append(step)
        self.modules = max(self.modules, step.function.modules, key=len)

    def is_of(self, step: Step) -> bool:
        """Whether the modules and chips agree. A dump shows only the modules inside what its pass ran on."""
        last = self.steps[-1]
        pairs = zip(reversed(self.modules), reversed(step.function.modules), strict=False)
        return (
            all(ours == theirs for ours, theirs in pairs)
            and last.function.ordinal == step.function.ordinal
            and set(last.dump.chipsets) <= set(step.dump.chipsets)
        )

    def ends_before(self, step: Step) -> bool:
        """Whether the function is compiled anew: it is less lowered than it was, or its first pass recurs."""
        last = self.steps[-1]
        if last.function.is_llvm and not step.function.is_llvm:
            return True
        if step.stage is _Stage.NONE:
            return last.stage is not _Stage.NONE
        if step.stage is _Stage.UNREAD and any(kernel.transfers for kernel in last.kernels):
            return True
        recurs = last.stage is _Stage.READ and step.dump.banner == self.steps[0].dump.banner
        return recurs and not _is_bystander(last, step)


def _is_bystander(last: Step, step: Step) -> bool:
    """Whether the pass ran on another function. With module scope, it dumps this one each time too."""
    if [finding.rule for finding in last.findings] != [finding.rule for finding in step.findings]:
        return False
    before = {function.name: function for function in last.dump.functions}
    pairs = [(before[new.name], new) for new in step.dump.functions if new.name in before]
    if step.function.digest == last.function.digest:
        return any(old.digest != new.digest for old, new in pairs)
    # Passes that dump nothing may have changed it since.
    return any(
        new.is_llvm > old.is_llvm or new.may_transfer > old.may_transfer
        for old, new in pairs
        if new.name != step.function.name
    )


def _steps(dump: Dump, result: ChunkResult) -> list[Step]:
    """One for each function. A finding that belongs to none gets a nameless one."""
    steps = [Step(dump, function, [], []) for function in dump.functions]
    by_name: dict[str, list[Step]] = defaultdict(list)
    for step in steps:
        by_name[step.function.name].append(step)

    def step_of(name: str, line: int) -> Step:
        if not by_name[name]:
            steps.append(Step(dump, Function(name), [], []))
            by_name[name].append(steps[-1])
        earlier = [step for step in by_name[name] if step.function.module_line <= line]
        return earlier[-1] if earlier else by_name[name][0]

    for kernel in result.kernels:
        step_of(kernel.name, kernel.location.line).kernels.append(kernel)
    for finding in result.findings:
        line = finding.location.line
        # One that is in no function, such as a syntax error, concerns all that its dump may have hidden.
        concerned = [] if finding.function else [step for step in steps if _may_hide(step, line)]
        for step in concerned or [step_of(finding.function, line)]:
            step.findings.append(finding)
    return steps


def _may_hide(step: Step, line: int) -> bool:
    return bool(step.kernels) or step.function.may_transfer or line in step.function.lines


def _match(step: Step, namesakes: Sequence[_Compilation]) -> _Compilation | None:
    """The one compilation that a step can belong to."""
    fitting = [each for each in namesakes if each.is_of(step)]
    if len(fitting) > 1:
        fitting = [each for each in fitting if each.modules == step.function.modules]
    return fitting[0] if len(fitting) == 1 else None


def compilations(dumps: Iterable[Dump], results: Mapping[Task, ChunkResult]) -> Iterator[list[Step]]:
    """The steps of each compilation of each function."""
    running: dict[str, list[_Compilation]] = defaultdict(list)
    for dump in dumps:
        steps = _steps(dump, results[dump.task] if dump.task else ChunkResult())
        matches = [_match(step, running[step.function.name]) for step in steps]
        claims = Counter(matches)
        for step, match in zip(steps, matches, strict=True):
            name = step.function.name
            if not name:  # no later dump can be shown to be of the same code
                yield [step]
                continue
            if match and claims[match] > 1:
                match = None
            if match and match.ends_before(step):
                running[name].remove(match)
                yield match.steps
                match = None
            if match is None:
                match = _Compilation()
                running[name].append(match)
            match.add(step)
    for namesakes in running.values():
        yield from (each.steps for each in namesakes)
