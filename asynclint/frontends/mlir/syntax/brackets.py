"""Strings, comments and balanced brackets."""

import re

from asynclint.source.errors import InputError

MAX_NESTING = 200
STRING = r'"(?:[^"\\\n]++|\\.)*+"'
# Like `[\w$.-]`, `[\w$.]` and `[\w$]`, as bitmaps: `re` would look each character up in Unicode's tables.
NAME, WORD, STEM = (rf"[^\0-#{signs}/:-@\[-^`{{-\xbf]++" for signs in ("%-,", "%-\\-", "%-."))
_CLOSER = {"(": ")", "[": "]", "{": "}", "<": ">"}
_BRACKET = re.compile(rf'{STRING}|->|=>|[][(){{}}<>"]')
_UP_TO_COMMENT = re.compile(rf'(?:[^"/\n]++|{STRING}|"|/(?!/))*+([^\n]*+)')
_METADATA = re.compile(r"\{-#.*?#-\}", re.DOTALL)
_EQUALS = re.compile(r"\s*+=")


def blank(text: str) -> str:
    """Spaces in place of `text`, with its lines."""
    return "\n".join(" " * len(line) for line in text.split("\n"))


def without_comments(text: str) -> str:
    """`text` with comments and the resource trailer blanked, so that offsets stay."""
    kept, done = [], 0
    while (found := text.find("//", done)) >= 0:
        # No string spans lines, so only this one need be read.
        line = _UP_TO_COMMENT.match(text, max(text.rfind("\n", done, found) + 1, done))
        assert line is not None
        kept += [text[done : line.start(1)], " " * len(line[1])]
        done = line.end()
    text = "".join([*kept, text[done:]])
    if "#-}" in text:
        end = text.rindex("#-}") + len("#-}")
        text = _without_metadata(text, end)
    return text


def _without_metadata(text: str, end: int) -> str:
    """Resources can be most of a file, so those that end it are cut off, and never copied."""
    kept, done = [], 0
    for found in _METADATA.finditer(text, 0, end):
        kept.append(text[done : found.start()])
        done = found.end()
        if done < end or text[end:].strip():
            kept.append(blank(found[0]))
    return "".join([*kept, text[done:]])


def shallow_group(depth: int) -> str:
    """A pattern for brackets nested at most `depth` deep. It leaves the rest to `group_end`."""
    inner = ""
    for _ in range(depth):
        inner = rf'|[(\[{{<](?:[^][(){{}}<>"=-]++|[-=]>?|{STRING}{inner})*+'
        inner += r"(?:[)\]}]|>(?!\s*+=))"
    return inner[1:]


def group_end(text: str, start: int) -> int:
    """The offset after the bracket that closes the one at `start`."""
    opened: list[int] = []
    for match in _BRACKET.finditer(text, start):
        sign = match[0]
        if sign in _CLOSER:
            # `<=` and `>=` are comparisons inside an integer set.
            if not (sign == "<" and _EQUALS.match(text, match.end())):
                opened.append(match.start())
            if len(opened) > MAX_NESTING:
                raise InputError(f"brackets are nested more than {MAX_NESTING} deep", match.start())
        elif sign == '"':
            raise InputError("this string is not closed", match.start())
        elif len(sign) == 1 and opened:
            opener = text[opened[-1]]
            if sign == _CLOSER[opener]:
                opened.pop()
                if not opened:
                    return match.end()
            elif sign != ">" or opener != "(":
                if opener == "{":
                    raise InputError(f"this `{sign}` closes nothing", match.start())
                break
    where = opened[-1] if opened else start
    raise InputError(f"this `{text[where]}` is not closed", where)
