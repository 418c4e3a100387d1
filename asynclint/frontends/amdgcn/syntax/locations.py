"""Follows `.file` and `.loc`, which tie instructions to the source that was compiled."""

import posixpath
import re

from .lines import Statement
from .program import Location

_STRING = r'"((?:[^"\\]|\\.)*)"'
_FILE = re.compile(rf"([0-9]{{1,9}})\s+(?:{_STRING}\s+)?{_STRING}")
_LOC = re.compile(r"([0-9]{1,9})\s+([0-9]{1,10})(?:\s+([0-9]{1,10}))?")
_INLINED_AT = re.compile(r"@\[ (.*?):([0-9]{1,10})(?::([0-9]{1,10}))?(?= @\[| \])")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")


class Locations:
    """`current` is the place of the latest `.loc`, or None if that names no line."""

    def __init__(self, text: str, includes: dict[str, str]) -> None:
        self.current: Location | None = None
        self._text = text
        self._includes = includes
        self._paths: dict[int, str] = {}
        self._paths_by_name: dict[str, str] = {}

    def add_file(self, statement: Statement) -> None:
        if match := _FILE.match(statement.operands):
            name = _unescape(match[3])
            path = posixpath.normpath(posixpath.join(_unescape(match[2] or ""), name))
            self._paths[int(match[1])] = path
            # Comments leave the folder out, so a name that two files share tells neither.
            if self._paths_by_name.setdefault(name, path) != path:
                self._paths_by_name[name] = name

    def move(self, statement: Statement) -> None:
        match = _LOC.match(statement.operands)
        if match is None or int(match[2]) == 0 or int(match[1]) not in self._paths:
            self.current = None
            return
        # Inlining shows only in the comment: `; a.h:22:29 @[ k.hip:16:11 ]`.
        _, start, file = statement.span
        text = self._text if file is None else self._includes[file]
        end = text.find("\n", start)
        caller = None
        for name, line, column in reversed(_INLINED_AT.findall(text, start, len(text) if end < 0 else end)):
            if int(line):
                caller = Location(self._paths_by_name.get(name, name), int(line), int(column or 0), caller)
        self.current = Location(self._paths[int(match[1])], int(match[2]), int(match[3] or 0), caller)


def _unescape(text: str) -> str:
    """Compilers write the bytes of a name that is not ASCII as octal escapes."""

    def byte(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1]

    return _ESCAPE.sub(byte, text.encode(errors="replace")).decode(errors="replace")
