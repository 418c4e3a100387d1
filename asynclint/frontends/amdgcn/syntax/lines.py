"""Lines without their comments, and the way back from an expanded line to the text that was written."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .errors import AssemblyError

MAX_EXPANDED_LINE = 100_000
"""The most characters that a line may have once arguments are put into it."""

_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\\n]|\\.)*"|'\\?.'|;.*|//.*|/\*(?s:.*?)(?:\*/|\Z)|\n[ \t]*#.*""")
_PREPROCESSOR = re.compile(r"\s*#(?:include|define|if|ifdef|ifndef)\b")


class Span(NamedTuple):
    """A range of code points in the included `file`, or in the main text if that is None."""

    start: int
    end: int
    file: str | None = None


class Replacement(NamedTuple):
    """The columns that a substituted argument fills, and those that its parameter filled before."""

    start: int
    end: int
    old_start: int
    old_end: int


@dataclass(slots=True)
class Line:
    """A line whose comments are blanked. `replacements` has a group for each substitution, latest first."""

    text: str
    offset: int
    file: str | None = None
    replacements: tuple[tuple[Replacement, ...], ...] = ()

    def span(self, start: int, end: int) -> Span:
        """Where these columns were written. A part of an argument maps to the whole of its parameter."""
        for group in self.replacements:
            start, end = _old_start(group, start), _old_end(group, end)
        return Span(self.offset + start, self.offset + max(start, end), self.file)

    def error(self, message: str, column: int) -> AssemblyError:
        return AssemblyError(message, self.span(column, column).start, self.file)

    def substitute(self, pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str | None]) -> Line:
        """Replaces each match of the pattern, except those for which `replace` gives None."""
        parts: list[str] = []
        group = []
        copied = growth = 0
        for match in pattern.finditer(self.text):
            new = replace(match)
            if new is None:
                continue
            start, end = match.span()
            parts += self.text[copied:start], new
            group.append(Replacement(start + growth, start + growth + len(new), start, end))
            copied = end
            growth += len(new) - (end - start)
            if end + growth > MAX_EXPANDED_LINE:
                raise self.error(f"this line expands to more than {MAX_EXPANDED_LINE:,} characters", start)
        if not group:
            return self
        text = "".join(parts) + self.text[copied:]
        return Line(text, self.offset, self.file, (tuple(group), *self.replacements))


def _old_start(group: tuple[Replacement, ...], column: int) -> int:
    for replacement in reversed(group):
        if column >= replacement.end:
            return column - replacement.end + replacement.old_end
        if column >= replacement.start:
            return replacement.old_start
    return column


def _old_end(group: tuple[Replacement, ...], column: int) -> int:
    for replacement in reversed(group):
        if column > replacement.start:
            return max(column - replacement.end, 0) + replacement.old_end
    return column


@dataclass(slots=True)
class Statement:
    """A word and its operands, as columns of a line.

    `uses` are the macro uses, repetitions and `.include`s that led here, innermost first.
    """

    line: Line
    word: str
    start: int
    operands_start: int
    end: int
    uses: tuple[Span, ...] = ()

    @property
    def operands(self) -> str:
        return self.line.text[self.operands_start : self.end]

    @property
    def span(self) -> Span:
        return self.line.span(self.start, self.end)

    def error(self, message: str) -> AssemblyError:
        return self.line.error(message, self.start)


def split_lines(text: str, file: str | None = None) -> list[Line]:
    """The lines that hold more than comments. A block comment joins the lines that it runs over."""

    def blank(match: re.Match[str]) -> str:
        found = match[0]
        if found[0] in "\"'":
            return found
        if found[0] == "\n":
            if _PREPROCESSOR.match(found):
                message = "this file needs the C preprocessor; give the output of `clang -E` instead"
                raise AssemblyError(message, match.start(), file)
            return "\n".ljust(len(found))
        if found.startswith("/*") and not found.endswith("*/", 2):
            raise AssemblyError("this comment is never closed", match.start() - 1, file)
        return " " * len(found)

    lines = []
    # The added line break lets the pattern find a `#` comment on the first line.
    offset = -1
    for line in _STRING_OR_COMMENT.sub(blank, "\n" + text).split("\n"):
        if content := line.rstrip():
            lines.append(Line(content, offset, file))
        offset += len(line) + 1
    return lines
