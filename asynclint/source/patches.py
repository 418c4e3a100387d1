"""Applies replacements to a text. All that no replacement names stays as it is."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class Patch(NamedTuple):
    """Replaces the code points from `start` to `end`, which may be none."""

    start: int
    end: int
    text: str
    cause: object = None  # what the ops in `text` are traced back to


class PatchedText:
    """A text with patches applied. They must not overlap, and insertions at one place keep their order."""

    def __init__(self, text: str, patches: Iterable[Patch]) -> None:
        self.patches = sorted(patches, key=lambda patch: (patch.start, patch.end))
        self._starts: list[int] = []  # of each patch, in the new text
        pieces, done, length = [], 0, 0
        for patch in self.patches:
            kept = text[done : patch.start]
            pieces += [kept, patch.text]
            self._starts.append(length + len(kept))
            done, length = patch.end, length + len(kept) + len(patch.text)
        self.text = "".join((*pieces, text[done:]))

    def origin(self, offset: int) -> int | Patch:
        """Maps an offset of the new text to one of the old text, or to the patch that wrote there."""
        index = bisect_right(self._starts, offset) - 1
        if index < 0:
            return offset
        patch = self.patches[index]
        past = offset - self._starts[index] - len(patch.text)
        return patch if past < 0 else patch.end + past


class SavedLines:
    """A text's lines as they were saved, each with its own end: LF, CRLF or CR. Line numbers start at 1."""

    def __init__(self, text: str) -> None:
        self.lines: Sequence[str] = [*_LINE.findall(text), ""]
        self.starts = list(accumulate(map(len, self.lines), initial=0))

    def with_ends_of(self, line: int, text: str) -> str:
        """Gives new text, whose lines end in LF, the line end of the line that it goes into."""
        for neighbour in reversed(self.lines[max(line - 2, 0) : line]):  # the last line may have no end
            if end := neighbour[len(neighbour.rstrip("\r\n")) :]:
                return text.replace("\n", end)
        return text
