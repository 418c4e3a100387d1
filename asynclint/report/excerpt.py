"""Source lines with labelled spans beneath them."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from asynclint.report.places import Place
from asynclint.report.style import Style, paint
from asynclint.report.wording import printable

_WINDOW = 100  # code points shown of a long line
_LATEST_START = 60  # a span that starts further into a window gets one of its own
_LEAD = 20  # code points kept before the first span of a window
_CUT = "..."


class Underline(NamedTuple):
    place: Place
    label: str
    marker: str
    style: Style


def _shown(text: str) -> str:
    return printable(text.replace("\t", "    "))


def _width(text: str) -> int:
    """The terminal cells that shown text takes."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


def _windows(spans: Sequence[Underline], lines: Sequence[str]) -> Iterator[tuple[int, int, list[Underline]]]:
    """Groups spans by the stretch of a line that shows them: (line number, first offset, spans)."""
    number, first = 0, 0
    group: list[Underline] = []
    for span in sorted(spans, key=lambda span: (span.place.line, span.place.column)):
        line = lines[span.place.line - 1]
        start, fits = min(span.place.column - 1, len(line)), len(line) <= _WINDOW
        if span.place.line != number or not (fits or start - first <= _LATEST_START):
            if group:
                yield number, first, group
            number, first, group = span.place.line, 0 if fits or start <= _LATEST_START else start - _LEAD, []
        group.append(span)
    if group:
        yield number, first, group


def excerpt(spans: Sequence[Underline], lines: Sequence[str], gutter: int, colour: bool) -> Iterator[str]:
    """The rows for spans that all start within `lines`. A span of several lines is marked on its first."""
    bar = paint(f"{'':{gutter}} |", "frame", colour)
    yield bar
    previous = None
    for number, first, group in _windows(spans, lines):
        if previous is not None and number > previous + 1:
            yield paint(_CUT, "frame", colour)
        previous = number
        # Only the window is ever copied: a whole kernel may be on this line.
        line, last = lines[number - 1], first + _WINDOW
        lead, tail = _CUT if first else "", _CUT if len(line) > last else ""
        margin = paint(f"{number:{gutter}} |", "frame", colour)
        yield f"{margin} {lead}{_shown(line[first:last])}{tail}".rstrip()
        for place, label, marker, style in group:
            start = max(place.column - 1, first)
            end = min(place.end_column - 1, last) if place.end_line == place.line else last
            indent = " " * (len(lead) + _width(_shown(line[first:start])))
            underline = marker * max(_width(_shown(line[start:end].rstrip())), 1)
            yield f"{bar} {indent}{paint(f'{underline} {printable(label)}'.rstrip(), style, colour)}"
