"""Tier two: an op's text as words, numbers, operands and groups. Memoized by text."""

import re
from collections.abc import Iterator
from functools import lru_cache

from asynclint.frontends.mlir.syntax.brackets import MAX_NESTING, NAME, STRING, group_end, shallow_group
from asynclint.frontends.mlir.syntax.grammar import parse
from asynclint.frontends.mlir.syntax.tree import AffineExpr, Angle, Group, Item, Part, Parts, String, Token
from asynclint.ir.instruction import Operand
from asynclint.source.errors import InputError

_ITEM = re.compile(
    rf"""\s*+(?:
      (?P<operand>%)
    | (?P<comma>,)
    | (?P<integer>(?:-\s*+)?(?:0x[0-9a-fA-F]{{1,40}}+|\d{{1,40}}+)(?![\w.]))
    | (?P<word>[\w$.]++(?:(?<=\d[eE])[-+]\d++)?|[\#!^@]{NAME}|->|=>|[<>=]\s*+=)
    | (?P<open>[(\[{{])
    | (?P<close>[)\]}}])
    | (?P<string>@?{STRING})
    | (?=<)(?P<angle>{shallow_group(4)}|<)
    | (?P<sign>\S))""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\([0-9a-fA-F]{2}|.)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_AFFINE_SIGNS = {"+": "SUM_SIGN", "-": "SUM_SIGN"} | dict.fromkeys(
    ("*", "mod", "floordiv", "ceildiv"), "PRODUCT_SIGN"
)


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code, 16)) if len(code) == 2 else {"n": "\n", "t": "\t"}.get(code, code)


def _tokens(text: str) -> Iterator[Token]:
    at = operands = 0
    expected: list[str] = []
    while match := _ITEM.match(text, at):
        kind = match.lastgroup or ""
        word, at = match[kind], match.end()
        if kind in ("word", "sign"):
            yield Token("ITEM", word)
        elif kind == "operand":
            yield Token("ITEM", Operand(operands))
            operands += 1
        elif kind == "comma":
            yield Token("_COMMA")
        elif kind == "integer":
            yield Token("ITEM", int("".join(word.split()), 16 if "x" in word else 10))
        elif kind == "angle":
            start = match.start(kind)
            at = group_end(text, start) if word == "<" else at
            yield Token("ITEM", Angle(text[start + 1 : at - 1]))
            operands += text.count("%", start, at) if '"' not in text[start:at] else 0
        elif kind == "open":
            expected.append(_CLOSERS[word])
            if len(expected) > MAX_NESTING:
                raise InputError(f"brackets are nested more than {MAX_NESTING} deep")
            yield Token("OPENER", word)
        elif kind == "close":
            if not expected or expected.pop() != word:
                raise InputError(f"a `{word}` closes nothing")
            yield Token("_CLOSER")
        elif word[0] == "@":
            yield Token("ITEM", "@" + _ESCAPE.sub(_unescape, word[2:-1]))
        else:
            yield Token("ITEM", String(_ESCAPE.sub(_unescape, word[1:-1])))


@lru_cache(maxsize=20_000)
def parse_parts(text: str) -> Parts:
    """The comma-separated parts of `text`, in which each SSA name has become a bare `%`."""
    try:
        parts: Parts = parse(_tokens(text), "parts")
    except InputError as error:
        raise InputError(str(error)) from None  # the offset is not one into the chunk
    return parts


def inside(item: Item | None) -> Parts:
    """The parts between an item's brackets, of whatever kind."""
    if isinstance(item, Angle):
        return parse_parts(item.text)
    return item.parts if isinstance(item, Group) else ()


def _affine_tokens(part: Part) -> Iterator[Token]:
    for item in part:
        if isinstance(item, Group) and item.bracket == "(" and len(item.parts) == 1:
            yield Token("_LEFT")
            yield from _affine_tokens(item.parts[0])
            yield Token("_RIGHT")
        elif isinstance(item, int) and item < 0:
            yield from (Token("SUM_SIGN", "-"), Token("LEAF", -item))
        elif isinstance(item, str) and item in _AFFINE_SIGNS:
            yield Token(_AFFINE_SIGNS[item], item)
        elif item != "symbol":
            yield Token("LEAF", item)


def parse_affine(part: Part) -> AffineExpr:
    try:
        expression: AffineExpr = parse(_affine_tokens(part), "affine")
    except InputError:
        raise InputError("malformed affine expression") from None
    return expression
