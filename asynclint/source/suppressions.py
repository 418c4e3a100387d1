"""Finds the `asynclint: ignore[rule] reason` comments of a text, in any language."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from asynclint.source.text import Location, Source

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_DIRECTIVE = r"[ \t]*asynclint:[ \t]*(?:ignore(?P<file>-file)?\[(?P<rules>[^\]\n]*)\])?[^\n]*"


class Suppression(NamedTuple):
    rule: str  # empty if the comment is malformed
    line: int | None  # the line of code that it is about; None for the whole file
    location: Location
    marker: str  # what starts the comment


def suppressing_comment(marker: str, rule: str) -> str:
    return f"{marker} asynclint: ignore[{rule}]"


def find_suppressions(text: str, comment_markers: Sequence[str]) -> list[Suppression]:
    """One for each rule that a comment names. A comment on a line of its own is about the next code."""
    if "asynclint:" not in text:
        return []
    marker = "|".join(map(re.escape, comment_markers))
    initials = re.escape("".join(each[0] for each in comment_markers))
    code = re.compile(rf'(?:[^"\n{initials}]++|{_STRING}|(?!{marker})[{initials}])*+')
    blanks_and_comments = re.compile(rf"(?:\s++|(?:{marker})[^\n]*+)*+")
    source = Source(text)
    found = []
    next_code = 0
    for match in re.finditer(f"(?P<marker>{marker}){_DIRECTIVE}", text):
        line_start = text.rfind("\n", 0, match.start()) + 1
        code_end = _skip(code, text, line_start)
        if code_end > match.start() or not text.startswith(tuple(comment_markers), code_end):
            continue  # inside a string
        location = source.locate(*match.span())
        line: int | None = location.line
        if match["file"]:
            line = None
        elif not text[line_start:code_end].strip():
            next_code = _skip(blanks_and_comments, text, max(next_code, match.end()))
            line, _ = source.position(next_code)
        for rule in (match["rules"] or "").split(","):
            found.append(Suppression(rule.strip(), line, location, match["marker"]))
    return found


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
