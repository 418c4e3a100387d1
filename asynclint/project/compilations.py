"""Sorts the dumps of a pass log into compilations. Only a dump of its own compilation mends a function.

A log does not say where a compilation starts, so in doubt a dump starts a new one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from asynclint.checks.finding import ChunkResult, Finding, Kernel
from asynclint.frontends.interface import DumpedFunction
from asynclint.project.dumps import Dump
from asynclint.project.tasks import Task


class _TransferForm(Enum):
    """The form of a function's transfers, in the order of a compilation."""

    NONE = auto()
    UNREAD = auto()
    READ = auto()


class Snapshot(NamedTuple):
    """What one dump shows of one function."""

    dump: Dump
    function: DumpedFunction
    findings: list[Finding]
    kernels: list[Kernel]

    @property
    def form(self) -> _TransferForm:
        if any(kernel.transfers for kernel in self.kernels):
            return _TransferForm.READ
        if any(self.dump.reader.is_unread(finding.op) for finding in self.findings):
            return _TransferForm.UNREAD
        has_verdict = any(kernel.verdict != "no-transfers" for kernel in self.kernels)
        # A dump that does not parse has only its text to go by.
        return (
            _TransferForm.READ
            if has_verdict or (self.findings and self.function.may_transfer)
            else _TransferForm.NONE
        )


class _Compilation:
    """The snapshots of one function, from one run of a compiler."""

    def __init__(self) -> None:
        self.snapshots: list[Snapshot] = []
        self.modules: tuple[str, ...] = ()  # the most that any dump showed

    def add(self, snapshot: Snapshot) -> None:
        self.snapshots.append(snapshot)
        self.modules = max(self.modules, snapshot.function.modules, key=len)

    def is_of(self, snapshot: Snapshot) -> bool:
        """Whether the modules and chips agree. A dump shows only the modules inside what its pass ran on."""
        last = self.snapshots[-1]
        pairs = zip(reversed(self.modules), reversed(snapshot.function.modules), strict=False)
        return (
            all(ours == theirs for ours, theirs in pairs)
            and last.function.ordinal == snapshot.function.ordinal
            and set(last.dump.chipsets) <= set(snapshot.dump.chipsets)
        )

    def ends_before(self, snapshot: Snapshot) -> bool:
        """Whether the function is compiled anew: it is less lowered than before, or its first pass recurs."""
        last = self.snapshots[-1]
        if last.function.is_lowered and not snapshot.function.is_lowered:
            return True
        if snapshot.form is _TransferForm.NONE:
            return last.form is not _TransferForm.NONE
        if snapshot.form is _TransferForm.UNREAD and any(kernel.transfers for kernel in last.kernels):
            return True
        recurs = last.form is _TransferForm.READ and snapshot.dump.banner == self.snapshots[0].dump.banner
        return recurs and not _is_bystander(last, snapshot)


def _is_bystander(last: Snapshot, snapshot: Snapshot) -> bool:
    """Whether the pass ran on another function. With module scope, it dumps this one each time too."""
    if [finding.rule for finding in last.findings] != [finding.rule for finding in snapshot.findings]:
        return False
    before = {function.name: function for function in last.dump.functions}
    pairs = [(before[new.name], new) for new in snapshot.dump.functions if new.name in before]
    if snapshot.function.digest == last.function.digest:
        return any(old.digest != new.digest for old, new in pairs)
    # Passes that dump nothing may have changed it since.
    return any(
        new.is_lowered > old.is_lowered or new.may_transfer > old.may_transfer
        for old, new in pairs
        if new.name != snapshot.function.name
    )


def _snapshots(dump: Dump, result: ChunkResult) -> list[Snapshot]:
    """Splits a dump's result by function. A finding that belongs to none gets a nameless one."""
    snapshots = [Snapshot(dump, function, [], []) for function in dump.functions]
    by_name: dict[str, list[Snapshot]] = defaultdict(list)
    for snapshot in snapshots:
        by_name[snapshot.function.name].append(snapshot)

    def snapshot_of(name: str, line: int) -> Snapshot:
        if not by_name[name]:
            snapshots.append(Snapshot(dump, DumpedFunction(name), [], []))
            by_name[name].append(snapshots[-1])
        earlier = [snapshot for snapshot in by_name[name] if snapshot.function.module_line <= line]
        return earlier[-1] if earlier else by_name[name][0]

    for kernel in result.kernels:
        snapshot_of(kernel.name, kernel.location.line).kernels.append(kernel)
    for finding in result.findings:
        line = finding.location.line
        # One that is in no function, such as a syntax error, concerns all that its dump may have hidden.
        concerned = [] if finding.function else [each for each in snapshots if _may_hide(each, line)]
        for snapshot in concerned or [snapshot_of(finding.function, line)]:
            snapshot.findings.append(finding)
    return snapshots


def _may_hide(snapshot: Snapshot, line: int) -> bool:
    return bool(snapshot.kernels) or snapshot.function.may_transfer or line in snapshot.function.lines


def _match(snapshot: Snapshot, namesakes: Sequence[_Compilation]) -> _Compilation | None:
    """The one compilation that a snapshot can belong to."""
    fitting = [each for each in namesakes if each.is_of(snapshot)]
    if len(fitting) > 1:
        fitting = [each for each in fitting if each.modules == snapshot.function.modules]
    return fitting[0] if len(fitting) == 1 else None


def compilations(dumps: Iterable[Dump], results: Mapping[Task, ChunkResult]) -> Iterator[list[Snapshot]]:
    """The snapshots of each compilation of each function."""
    running: dict[str, list[_Compilation]] = defaultdict(list)
    for dump in dumps:
        snapshots = _snapshots(dump, results[dump.task] if dump.task else ChunkResult())
        matches = [_match(snapshot, running[snapshot.function.name]) for snapshot in snapshots]
        claims = Counter(matches)
        for snapshot, match in zip(snapshots, matches, strict=True):
            name = snapshot.function.name
            if not name:  # no later dump can be shown to be of the same code
                yield [snapshot]
                continue
            if match and claims[match] > 1:
                match = None
            if match and match.ends_before(snapshot):
                running[name].remove(match)
                yield match.snapshots
                match = None
            if match is None:
                match = _Compilation()
                running[name].append(match)
            match.add(snapshot)
    for namesakes in running.values():
        yield from (each.snapshots for each in namesakes)
