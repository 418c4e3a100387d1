"""A text that is being fixed. All that an edit does not name stays as it is, down to each line's end."""

import re
from collections.abc import Iterable

from asynclint.checks.finding import Edit
from asynclint.source.text import BOM

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_UNDECODED = re.compile("[\udc80-\udcff]+")


def decode(data: bytes) -> str:
    """Keeps bytes that are not UTF-8, so that `encode` gives them back."""
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _as_checked(undecoded: re.Match[str]) -> str:
    return encode(undecoded[0]).decode(errors="replace")


def checked_text(text: str) -> str:
    """What `read_text` gives for the same bytes, but for the line ends and the byte-order mark."""
    return _UNDECODED.sub(_as_checked, text)


def _offset(line: str, column: int) -> int:
    """A check sees one U+FFFD for what may be several bytes."""
    offset = column - 1
    for run in _UNDECODED.finditer(line):
        if run.start() < offset:
            offset += len(run[0]) - len(_as_checked(run))
    return offset


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """The edits must not overlap. New lines end as the line that they go into does."""
    mark = BOM if text.startswith(BOM) else ""
    lines = _LINE.findall(text[len(mark) :])
    ends = [line[len(line.rstrip("\r\n")) :] for line in lines]
    lines.append("")
    for location, new in sorted(edits, key=lambda edit: edit.location[:4], reverse=True):
        first, last = location.line - 1, location.end_line - 1
        end = next(filter(None, ends[first : first + 1] + ends[:first][-1:]), "\n")
        head = lines[first][: _offset(lines[first], location.column)]
        tail = lines[last][_offset(lines[last], location.end_column) :]
        lines[first : last + 1] = [head + new.replace("\n", end) + tail, *[""] * (last - first)]
    return mark + "".join(lines)
