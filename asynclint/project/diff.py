"""Unified diffs, as `patch` and `git apply` read them."""

import os
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from rapidfuzz.distance import Levenshtein

from asynclint.report.places import below
from asynclint.report.wording import printable

_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # to those tools, only LF ends a line
_PLAIN = frozenset(range(32, 127)) - frozenset(b'"\\#')  # the bytes that a quoted name holds as they are


class _Matcher(SequenceMatcher[int]):
    """Matches lines with rapidfuzz. difflib takes minutes on an unrolled kernel, whose lines repeat."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(a=(), b=())
        numbers: dict[str, int] = {}
        self._sides = [[numbers.setdefault(line, len(numbers)) for line in side] for side in (old, new)]

    def get_opcodes(self) -> list[Any]:
        return Levenshtein.opcodes(*self._sides).as_list()


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _label(name: str) -> str:
    """A file's name for a diff's header. The tools refuse one that is absolute, or has `..` or a link."""
    path = (below(os.path.realpath(os.curdir), os.path.realpath(name)) or name).replace(os.sep, "/")
    if printable(path) != path or '"' in path:
        escaped = (chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in os.fsencode(path))
        return f'"{"".join(escaped)}"'
    return f"{path}\t" if " " in path else path  # a tab tells where a name with blanks ends


def _lines(name: str, old: list[str], new: list[str]) -> Iterator[str]:
    label = _label(name)
    yield from (f"--- {label}\n", f"+++ {label}\n")
    for hunk in _Matcher(old, new).get_grouped_opcodes():
        yield f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@\n"
        for kind, old_start, old_end, new_start, new_end in hunk:
            yield from ((" " if kind == "equal" else "-") + line for line in old[old_start:old_end])
            if kind != "equal":
                yield from ("+" + line for line in new[new_start:new_end])


def unified_diff(name: str, old: str, new: str) -> str:
    """The diff of two texts, which must differ."""
    lines = _lines(name, _LINE.findall(old), _LINE.findall(new))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
