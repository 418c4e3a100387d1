"""The strings, names, comments and brackets of LLVM IR."""

import re

from asynclint.source.errors import InputError

MAX_NESTING = 200

STRING = r'"[^"]*+"'  # it has no escaped quote, and may span lines
NAME = rf"(?:[-\w$.]++|{STRING})"  # what follows `%` or `@`
COMMENT = r";[^\n]*+|/\*(?s:.*?)\*/"
GAP = rf"(?:\s++|{COMMENT})*+"

_STRING_OR_COMMENT = re.compile(rf"{STRING}|({COMMENT})")
_BRACKET = re.compile(rf'{STRING}|{COMMENT}|([()\[\]{{}}"])')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def without_comments(text: str) -> str:
    """Puts spaces in the place of comments, so that offsets stay."""
    if ";" not in text and "/*" not in text:
        return text
    return _STRING_OR_COMMENT.sub(lambda match: " " * len(match[0]) if match[1] else match[0], text)


def string_bytes(quoted: str) -> bytes:
    def unescape(match: re.Match[bytes]) -> bytes:
        return b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)])

    return _ESCAPE.sub(unescape, quoted[1:-1].encode(errors="replace"))


def unquote(name: str) -> str:
    """The value of a string, or of a name that may be written as one."""
    return string_bytes(name).decode(errors="replace") if name.startswith('"') else name


def skip_brackets(text: str, start: int) -> int:
    """The offset after the bracket that closes the one at `start`."""
    opened: list[int] = []
    for match in _BRACKET.finditer(text, start):
        if (bracket := match[1]) is None:
            continue
        if bracket == '"':
            raise InputError("this string is never closed", match.start())
        if bracket in _CLOSERS:
            opened.append(match.start())
            if len(opened) > MAX_NESTING:
                raise InputError(f"brackets are nested more than {MAX_NESTING} deep", match.start())
        elif bracket != _CLOSERS[text[opened[-1]]]:
            break
        else:
            opened.pop()
            if not opened:
                return match.end()
    raise InputError(f"this `{text[opened[-1]]}` is never closed", opened[-1])
