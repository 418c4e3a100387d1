"""A finding as the author of the kernel's source sees it: on those lines, and in that language."""

import os
import re
from functools import cached_property

from asynclint.checks.finding import FileResult, Finding, Kernel, Role, common_start
from asynclint.checks.rules import declared_in, ordering, synchronization
from asynclint.checks.vocabulary import Words, translate, words_of
from asynclint.report.places import Place, Workspace, frontend_of_lines
from asynclint.report.source_counts import typed_count
from asynclint.source.text import Location
from asynclint.target.chips import find_chip

_ON_WAITS = frozenset(rule.id for rule in declared_in(ordering, synchronization))
_LINE = re.compile(r"( at)? line (\d+)\b(?! of BEFORE)")
_OVERCOUNT = re.compile(r"the wait at line \d+ leaves .*? is safe(?: \(the bit field \d+\))?")
_OFFER = re.compile(r"; or, if the host .*|$")
# What a statement says if its author wrote such an op.
_WRITTEN = {"wait": re.compile("wait|cnt|fence|sync", re.I), "barrier": re.compile("barrier|sync", re.I)}
_ALLOCATION = re.compile(
    r"(\w+)\s*=.*\b(?:allocate_shared_memory|SmemPtr|allocate)\(|__shared__[^;\[=]*?(\w+)\s*[\[;]"
)
_TRITON_SETTINGS = (
    "`num_stages`, `num_warps`, `TRITON_HIP_USE_BLOCK_PINGPONG=0` or `TRITON_HIP_USE_ASYNC_COPY=0`"
)


def line_name(place: Place) -> str:
    return f"{os.path.basename(place.path)}:{place.line}"


def kernel_of(file: FileResult, finding: Finding) -> Kernel | None:
    """Of a file's kernels of that name, the last that starts above the finding."""
    named = [kernel for kernel in file.kernels if kernel.name == finding.function]
    above = [kernel for kernel in named if kernel.location.line <= finding.location.line]
    return above[-1] if above else next(iter(named), None)


class SourceView:
    def __init__(self, workspace: Workspace, file: FileResult, finding: Finding) -> None:
        self._workspace, self._file, self._finding = workspace, file, finding

    @cached_property
    def kernel(self) -> Kernel | None:
        return kernel_of(self._file, self._finding)

    def calls(self, location: Location) -> tuple[Place, ...]:
        """The chain of calls to an op. An op with no place of its own stands at the kernel's line."""
        calls = self._workspace.calls(self._file, location)
        is_kernels = self.kernel is not None and location.origins == self.kernel.location.origins
        # In assembly, a kernel has no line to compare with.
        is_heading = len(calls) == 1 and self._workspace.statement(calls[0]).startswith(("@", "def "))
        return () if is_kernels or is_heading else calls

    @cached_property
    def _depth(self) -> int:
        """How many calls lead to the innermost function that holds all steps of the finding."""
        finding = self._finding
        steps = (finding.location, *(each.location for each in finding.flow or finding.related[:1]))
        return len(common_start(*filter(None, map(self.calls, steps))))

    def shown(self, location: Location) -> Place | None:
        """An op's line in that function, which is where the order of the steps is decided."""
        calls = self.calls(location)
        return calls[min(self._depth, len(calls) - 1)] if calls else None

    @cached_property
    def _language(self) -> str:
        """That of the kernel's source, or nothing if it is not known."""
        if self._finding.builds:
            return self._finding.builds[0].language
        for place in self._workspace.calls(self._file, self._finding.location):
            if not place.path.endswith((".py", ".cl")):
                return "HIP"
            for line in reversed((self._workspace.lines(place.path) or ())[: place.line]):
                if found := re.match(r"\s*@(gluon|triton)\.jit\b|(?:from|import) (flydsl)\b", line):
                    return {"gluon": "Gluon", "triton": "tl", "flydsl": "FlyDSL"}[found[1] or found[2]]
        return ""

    @cached_property
    def _frontend(self) -> tuple[str, str]:
        """The name and the title of the checked file's language."""
        frontend = frontend_of_lines(self._file.path, self._workspace.lines(self._file.path) or ())
        return frontend.name, frontend.title

    def _words(self, language: str) -> Words:
        chips = self._finding.chipsets or (self.kernel.chipsets if self.kernel else ())
        return words_of(language, find_chip(chips[0]) if chips else None)

    def is_generated(self, location: Location, role: Role) -> bool:
        """Whether a compiler made this wait or barrier. Triton makes both, and the backend waits."""
        if role not in _WRITTEN or not self._language:
            return False
        if self._language == "tl":
            return True
        if self._language != "Gluon" and (role == "barrier" or self._frontend[0] != "amdgcn"):
            return False
        return not any(
            _WRITTEN[role].search(self._workspace.statement(each)) for each in self.calls(location)
        )

    @property
    def is_note_on_generated_op(self) -> bool:
        finding = self._finding
        if finding.level != "note" or finding.rule not in _ON_WAITS:
            return False
        is_unplaced = bool(self._file.source) and not finding.location.origins
        role: Role = "barrier" if finding.rule == synchronization.REDUNDANT_BARRIER.id else "wait"
        return is_unplaced or self.is_generated(finding.location, role)

    def _buffer(self, spelled: str) -> str:
        """The LDS variable of a race: the one that its sides name, or that the IR has by its own name."""
        flow = self._finding.flow
        named, symbol = [], spelled.partition("[")[0].lstrip("@%")
        for calls in (self.calls(step.location) for step in (flow[0], flow[-1])):
            names: set[str] = set()
            for place in calls:
                above = (self._workspace.lines(place.path) or ())[: place.line]
                buffers = {found[1] or found[2] for line in above if (found := _ALLOCATION.search(line))}
                if symbol in buffers:
                    return f"`{symbol}`"
                names |= buffers & set(re.findall(r"\w+", self._workspace.statement(place)))
            named.append(names)
        both = (named[0] & named[1]) or (named[0] | named[1])
        return f"`{both.pop()}`" if len(both) == 1 else "LDS"

    def _count_advice(self) -> str:
        wait = next(step.location for step in self._finding.flow if step.role == "wait")
        if self.is_generated(wait, "wait"):
            counter = next((each.counter for each in self._finding.overcounts), "")
            words = self._words(self._language)
            own = getattr(words, "lds_wait" if counter == "dscnt" else counter, words.vmcnt)
            return (
                f"only a wait that the compiler made, at line {wait.line}, comes in between; add {own} there"
            )
        typed = [
            typed_count(self._workspace, self._file, each, self._language)
            for each in self._finding.overcounts
            if each.wait.origins == wait.origins  # another build may fail at another wait
        ]
        if typed and None not in typed:
            _, call, place = min(filter(None, typed))
            return f"the wait at {line_name(place)} leaves too much in flight; write `{call}` there"
        return f"the wait at line {wait.line} leaves too much in flight; lower its count"

    def _remedy(self) -> str:
        finding = self._finding
        if self._language == "tl" and finding.rule in _ON_WAITS:
            offer = _OFFER.search(finding.remedy)
            return (
                f"Triton made this kernel's waits and barriers; try another {_TRITON_SETTINGS}, and report"
                f" it to Triton{offer[0] if offer else ''}"
            )
        remedy = translate(finding.remedy, self._words(self._frontend[0]), self._words(self._language))
        return _OVERCOUNT.sub(lambda _: self._count_advice(), remedy)

    def reworded(self) -> Finding:
        """The finding with source lines for the IR's, and advice that can be typed there."""
        finding = self._finding
        places: dict[int, set[Place | None]] = {}
        for location in (finding.location, *(each.location for each in finding.related + finding.flow)):
            places.setdefault(location.line, set()).add(self.shown(location))

        def in_source(match: re.Match[str]) -> str:
            place, *others = places.get(int(match[2]), {None})
            if place and not others:
                return f"{match[1] or ''} {line_name(place)}"
            return "" if match[1] else " a generated line"

        def unplaced_barrier(match: re.Match[str]) -> str:
            return match[0] if places.get(int(match[1])) != {None} else "the last barrier before this line"

        message, witness, fix = _LINE.sub(in_source, finding.message), finding.witness, finding.fix
        if witness and witness.bytes and finding.flow:
            message = message.replace(witness.bytes, self._buffer(witness.bytes))
        if witness:
            witness = witness._replace(
                values=tuple((re.sub(r"^%(?=\D)", "", n), v) for n, v in witness.values)
            )
        if fix:  # it edits the checked file
            fix = fix._replace(title=_LINE.sub(rf"\g<0> of the {self._frontend[1]}", fix.title))
        remedy = _LINE.sub(in_source, re.sub(r"the barrier at line (\d+)", unplaced_barrier, self._remedy()))
        return finding._replace(
            message=message, remedy=remedy, witness=witness, fix=None if self._file.source else fix
        )
