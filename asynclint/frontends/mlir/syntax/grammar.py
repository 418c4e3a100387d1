"""Runs lark on a stream of tokens, and builds the tree as it goes."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, UnexpectedToken
from lark.lexer import Lexer

from asynclint.frontends.mlir.syntax.tree import (
    AffineExpr,
    Group,
    Part,
    Parts,
    Region,
    Statement,
    Token,
)
from asynclint.source.errors import InputError
from asynclint.source.operations import WrittenBlock


class _GivenTokens(Lexer):
    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, tokens: Any) -> Iterator[Any]:  # type: ignore[override]
        stream: Iterator[Any] = iter(tokens)
        return stream


class _Builder:
    """One method for each rule of the grammar."""

    def chunk(self, children: list[Any]) -> list[Statement]:
        return [op for child in children if child.type == "OPS" for op in child.value]

    def nested(self, children: list[Any]) -> Token:
        op: Statement = children[0].value
        op.regions = tuple(children[1::2])
        op.tails = tuple(tail.value for tail in children[2::2])
        for child in op.children():
            child.parent = op
        return Token("OPS", [op], op.start)

    def region(self, children: list[Any]) -> Region:
        blocks: Region = []
        for child in children:
            if child.type == "LABEL":
                blocks.append(child.value)
            elif blocks:
                blocks[-1].ops.extend(child.value)
            else:
                blocks.append(WrittenBlock("", "", child.value, child.start))
        return blocks

    def parts(self, children: list[Part]) -> Parts:
        return () if children == [()] else tuple(children)

    def part(self, children: list[Any]) -> Part:
        return tuple([child.value for child in children])

    def group(self, children: list[Any]) -> Token:
        return Token("ITEM", Group(children[0].value, children[1]))

    def leaf(self, children: list[Any]) -> Any:
        return children[0].value

    def binary(self, children: list[Any]) -> AffineExpr:
        return (children[1].value, children[0], children[2])

    def signed(self, children: list[Any]) -> AffineExpr:
        return (children[0].value, 0, children[1])


@cache
def parser() -> Lark:
    builder: Any = _Builder()
    return Lark(
        Path(__file__).with_name("mlir.lark").read_text(encoding="utf-8"),
        parser="lalr",
        lexer=_GivenTokens,
        start=["chunk", "parts", "affine"],
        transformer=builder,
        maybe_placeholders=False,
    )


def parse(tokens: Iterable[Token], start: str) -> Any:
    stream: Any = tokens
    try:
        return parser().parse(stream, start=start)
    except UnexpectedToken as error:
        what = {"LABEL": "block label", "ALIAS": "alias definition", "$END": "end"}.get(error.token.type)
        raise InputError(f"unexpected {what or 'text'}", getattr(error.token, "start", -1)) from None
