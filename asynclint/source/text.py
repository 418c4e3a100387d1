"""One input's text, and places in it."""

from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

STDIN = "-"  # in place of a path
BOM = "\ufeff"


class Origin(NamedTuple):
    """A place in the program that an op was generated from, as its `loc(...)` names it."""

    path: str
    line: int
    column: int


class Location(NamedTuple):
    """A range of the input. One-based, in code points; the end column is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int
    origins: tuple[Origin, ...] = ()  # innermost call first


class Source:
    """Text whose lines end in LF, and which starts at `first_line` of its file."""

    def __init__(self, text: str, first_line: int = 1) -> None:
        self.text = text
        self.first_line = first_line

    @cached_property
    def _line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.text.split("\n")), initial=0))

    def position(self, offset: int) -> tuple[int, int]:
        row = bisect_right(self._line_starts, offset) - 1
        return self.first_line + row, offset - self._line_starts[row] + 1

    def offset(self, location: Location) -> int:
        """The offset of a location's start."""
        return self._line_starts[location.line - self.first_line] + location.column - 1

    def locate(self, start: int, end: int, origins: tuple[Origin, ...] = ()) -> Location:
        return Location(*self.position(start), *self.position(end), origins)
