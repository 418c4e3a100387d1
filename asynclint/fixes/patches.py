"""Replacements in a chunk's text, and where whole statements go in and come out."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from asynclint.checks.finding import Edit
from asynclint.frontends.mlir.syntax.brackets import without_comments
from asynclint.source.operations import Operation
from asynclint.source.text import Source


class Patch(NamedTuple):
    start: int
    end: int
    text: str
    cause: object = None  # what the ops in `text` are traced back to


class Draft:
    """A text with patches applied. Insertions at one place keep the order in which they are given."""

    def __init__(self, text: str, patches: Iterable[Patch]) -> None:
        self.patches = sorted(patches, key=lambda patch: patch[:2])
        self._starts: list[int] = []
        pieces, done, length = [], 0, 0
        for patch in self.patches:
            pieces += [text[done : patch.start], patch.text]
            self._starts.append(length + len(pieces[-2]))
            done, length = patch.end, self._starts[-1] + len(patch.text)
        self.text = "".join((*pieces, text[done:]))

    def origin(self, offset: int) -> int | Patch:
        """The offset in the first text, or the patch that wrote this place."""
        index = bisect_right(self._starts, offset) - 1
        if index < 0:
            return offset
        patch = self.patches[index]
        past = offset - self._starts[index] - len(patch.text)
        return patch if past < 0 else patch.end + past


def as_edits(patches: Iterable[Patch], source: Source) -> tuple[Edit, ...]:
    """Patches that touch become one edit, since readers of SARIF and editors order such edits differently."""
    merged: list[Patch] = []
    for patch in sorted(patches, key=lambda patch: patch[:2]):
        if merged and merged[-1].end == patch.start:
            merged[-1] = Patch(merged[-1].start, patch.end, merged[-1].text + patch.text)
        else:
            merged.append(patch)
    return tuple(Edit(source.locate(patch.start, patch.end), patch.text) for patch in merged)


class Lines:
    """Keeps each statement on a line of its own where the text does, and each comment with its op."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.code = without_comments(text)

    @cached_property
    def count_names(self) -> set[str]:
        """Those that a new constant must not take."""
        return set(re.findall(r"%count_\w+", self.code))

    def _start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def _end(self, offset: int) -> int:
        end = self.text.find("\n", offset)
        return len(self.text) if end < 0 else end

    def _indent(self, op: Operation) -> str | None:
        candidate = self.text[self._start(op.start) : op.start]
        return None if candidate.strip() else candidate

    def _is_alone(self, op: Operation) -> bool:
        return self._indent(op) is not None and not self.code[op.end : self._end(op.end)].strip()

    def comment(self, op: Operation) -> str:
        """What follows an op that has its line to itself."""
        return self.text[op.end : self._end(op.end)].rstrip() if self._is_alone(op) else ""

    def before(self, op: Operation, statements: Sequence[str], comment: str = "") -> Patch:
        indent = self._indent(op)
        if indent is None:
            return Patch(op.start, op.start, " ".join(statements) + (f"{comment}\n" if comment else " "))
        # Above the op's comments, which may be suppressions.
        at = line = self._start(op.start)
        while line and not self.code[(above := self._start(line - 1)) : line].strip():
            at, line = above if self.text[above:line].strip() else at, above
        return Patch(at, at, "\n".join(indent + each for each in statements) + f"{comment}\n")

    def after(self, op: Operation, statements: Sequence[str]) -> Patch:
        """For an op without regions."""
        if not self._is_alone(op):
            return Patch(op.end, op.end, "".join(f" {each}" for each in statements))
        at = self._end(op.end) + 1
        return Patch(at, at, "".join(f"{self._indent(op)}{each}\n" for each in statements))

    def removal(self, op: Operation, *, with_comment: bool = False) -> Patch:
        if self._is_alone(op) and (with_comment or not self.comment(op)):
            return Patch(self._start(op.start), self._end(op.end) + 1, "")
        rest = self.text[op.end : self._end(op.end)]
        return Patch(op.start, op.end + len(rest) - len(rest.lstrip()), "")
