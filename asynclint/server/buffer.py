"""One version of an open file, and its positions in the units that the client chose."""

import re
from functools import cached_property

from lsprotocol import types
from pygls.workspace import PositionCodec

from asynclint.source.patches import SavedLines
from asynclint.source.text import BOM, Location

Point = tuple[int, int]  # a line and a column, as in a `Location`

_LINE_END = re.compile(r"\r\n|\r|\n")  # pygls would also end a line at a form feed or U+2028


def touches(location: Location, start: Point, end: Point) -> bool:
    """Whether a location has a line in a range. A cursor in the indentation means the op, too."""
    last = end[0] - (end[1] == 1 and end[0] > start[0])
    return location.line <= last and start[0] <= location.end_line


def holds(location: Location, point: Point) -> bool:
    return (location.line, location.column) <= point <= (location.end_line, location.end_column)


class EditorBuffer:
    def __init__(self, uri: str, version: int, source: str, codec: PositionCodec) -> None:
        self.uri, self.version, self.source = uri, version, source
        self._codec = codec

    @cached_property
    def lines(self) -> list[str]:
        return _LINE_END.split(self.source) if "\r" in self.source else self.source.split("\n")

    @cached_property
    def _saved(self) -> SavedLines:
        return SavedLines(self.source)

    def _skipped(self, row: int) -> int:
        """How many code points at a row's start the checker does not see: a byte-order mark."""
        return int(row == 0 and self.source.startswith(BOM))

    def position(self, line: int, column: int) -> types.Position:
        if line > len(self.lines):
            line, column = len(self.lines), len(self.lines[-1]) + 1
        before = self.lines[line - 1][: column - 1 + self._skipped(line - 1)]
        units = len(before) if before.isascii() else self._codec.client_num_units(before)
        return types.Position(line - 1, units)

    def range(self, location: Location) -> types.Range:
        return types.Range(
            self.position(location.line, location.column),
            self.position(location.end_line, location.end_column),
        )

    def point(self, position: types.Position) -> Point:
        if position.line >= len(self.lines):
            return len(self.lines) + 1, 1
        found = self._codec.position_from_client_units(self.lines, position)
        return position.line + 1, max(found.character - self._skipped(position.line), 0) + 1

    def edit(self, location: Location, text: str) -> types.TextEdit:
        return types.TextEdit(self.range(location), self._saved.with_ends_of(location.line, text))
