"""Unified diffs, as `patch` and `git apply` read them."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from rapidfuzz.distance import Levenshtein

_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # to those tools, only LF ends a line


class _Matcher(SequenceMatcher[int]):
    """difflib's own search takes minutes on an unrolled kernel, whose lines repeat."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(a=(), b=())
        numbers: dict[str, int] = {}
        self._sides = [[numbers.setdefault(line, len(numbers)) for line in side] for side in (old, new)]

    def get_opcodes(self) -> list[Any]:
        return Levenshtein.opcodes(*self._sides).as_list()


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _lines(name: str, old: list[str], new: list[str]) -> Iterator[str]:
    # A tab tells where a name with blanks ends.
    label = f"{name}\t" if " " in name else name
    yield from (f"--- {label}\n", f"+++ {label}\n")
    for hunk in _Matcher(old, new).get_grouped_opcodes():
        yield f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@\n"
        for kind, old_start, old_end, new_start, new_end in hunk:
            yield from ((" " if kind == "equal" else "-") + line for line in old[old_start:old_end])
            if kind != "equal":
                yield from ("+" + line for line in new[new_start:new_end])


def unified_diff(name: str, old: str, new: str) -> str:
    """Of two texts that differ."""
    lines = _lines(name, _LINE.findall(old), _LINE.findall(new))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
