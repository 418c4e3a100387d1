"""Edits a file's text as saved, keeping its byte-order mark, line ends and bytes that are not UTF-8."""

import re
from collections.abc import Iterable

from asynclint.checks.finding import Edit
from asynclint.source.patches import Patch, PatchedText, SavedLines
from asynclint.source.text import BOM

_UNDECODED = re.compile("[\udc80-\udcff]+")


def decode(data: bytes) -> str:
    """Decodes UTF-8. It keeps bytes that are not UTF-8, so that `encode` gives them back."""
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _as_checked(undecoded: re.Match[str]) -> str:
    return encode(undecoded[0]).decode(errors="replace")


def checked_text(text: str) -> str:
    """What `read_text` gives for the same bytes, but for the line ends and the byte-order mark."""
    return _UNDECODED.sub(_as_checked, text)


def _offset(line: str, column: int) -> int:
    """The offset of a column in a saved line. A check sees one U+FFFD for what may be several bytes."""
    offset = column - 1
    for run in _UNDECODED.finditer(line):
        if run.start() < offset:
            offset += len(run[0]) - len(_as_checked(run))
    return offset


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Applies edits, which must not overlap, to a text as it was saved."""
    body = text.removeprefix(BOM)
    saved = SavedLines(body)

    def offset(line: int, column: int) -> int:
        return saved.starts[line - 1] + _offset(saved.lines[line - 1], column)

    patches = (
        Patch(
            offset(at.line, at.column), offset(at.end_line, at.end_column), saved.with_ends_of(at.line, new)
        )
        for at, new in edits
    )
    return (BOM if text.startswith(BOM) else "") + PatchedText(body, patches).text
