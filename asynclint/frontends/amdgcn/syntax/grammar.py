"""Runs lark on operands and expressions, once for each distinct text."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from .lines import Line

if TYPE_CHECKING:
    from lark import Lark, Tree

_BRACKET_OR_COMMA = re.compile(r""""(?:[^"\\]|\\.)*"|'\\?.'|[\[\](),]""")
_PLAIN_NUMBER = re.compile(r"[0-9]+")
# Nearly all distinct operands of compiled code are rows of these words. A test holds them to the grammar.
_PLAIN_WORD = re.compile(
    r"\s*(?P<word>(?P<register>[vsa][0-9]{1,9}(?:\.[lh])?)"
    r"|(?P<bank>[vsa]\[)(?P<first>[0-9]+):(?P<last>[0-9]+)\]"
    r"|(?:(?P<modifier>offset[01]?):)?(?P<integer>0x[0-9a-f]+|[0-9]+)"
    r"|(?P<name>offen|lds|nt|sc[01]))(?:\s+|\Z)"
)


class Node(NamedTuple):
    """A rule of `operands.lark` with its tokens and subrules, and its columns in the parsed text."""

    rule: str
    tokens: tuple[str, ...]
    children: tuple[Node, ...]
    start: int
    end: int


class TextError(Exception):
    """A fault at a column of the parsed text, which many lines may share."""

    def __init__(self, message: str, column: int) -> None:
        self.message = message
        self.column = column


def split_at_commas(line: Line, start: int, end: int) -> Iterator[tuple[str, int]]:
    """The texts between the commas that are outside brackets, each with its column."""
    depth = 0
    for match in _BRACKET_OR_COMMA.finditer(line.text, start, end):
        found = match[0]
        if found in "[(":
            depth += 1
        elif found in "])":
            depth -= 1
        elif found == "," and depth == 0:
            yield line.text[start : match.start()], start
            start = match.end()
    yield line.text[start:end], start


@lru_cache(maxsize=1 << 16)
def parse(text: str, rule: Literal["operands", "expression"]) -> tuple[Node, ...]:
    """The operands and modifiers, or the one expression, in a text that has no comma outside brackets."""
    # The directives of compiled code hold plain numbers, which are not worth loading lark for.
    if number := _PLAIN_NUMBER.fullmatch(text.strip()):
        start = text.index(number[0])
        return (Node("integer", (number[0],), (), start, start + number.end()),)
    return (rule == "operands" and _plain_operands(text)) or parse_by_grammar(text, rule)


def _plain_operands(text: str) -> tuple[Node, ...] | None:
    def leaf(rule: str, group: str) -> Node:
        return Node(rule, (word[group],), (), *word.span(group))

    nodes, column = [], 0
    while column < len(text):
        if (found := _PLAIN_WORD.match(text, column)) is None:
            return None
        word, column = found, found.end()
        if word["bank"]:
            ends = leaf("integer", "first"), leaf("integer", "last")
            nodes.append(Node("range", (word["bank"], "]"), ends, *word.span("word")))
        elif word["modifier"]:
            nodes.append(
                Node("modifier", (word["modifier"],), (leaf("integer", "integer"),), *word.span("word"))
            )
        else:
            nodes.append(
                leaf("register" if word["register"] else "name" if word["name"] else "integer", "word")
            )
    return tuple(nodes)


def parse_by_grammar(text: str, rule: Literal["operands", "expression"]) -> tuple[Node, ...]:
    from lark import UnexpectedCharacters, UnexpectedToken

    try:
        return _node(_parser().parse(text, rule)).children
    except UnexpectedCharacters as error:
        raise TextError(f"unexpected {error.char!r}", error.pos_in_stream or 0) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise TextError("the operand is incomplete", len(text.rstrip())) from None
        raise TextError(f"unexpected {str(error.token)[:40]!r}", error.token.start_pos or 0) from None
    except RecursionError:
        raise TextError("the expression is nested too deeply", 0) from None


def _node(tree: Tree[Any]) -> Node:
    tokens = tuple(str(child) for child in tree.children if isinstance(child, str))
    children = tuple([_node(child) for child in tree.children if not isinstance(child, str)])
    start, end = (0, 0) if tree.meta.empty else (tree.meta.start_pos, tree.meta.end_pos)
    return Node(str(tree.data), tokens, children, start, end)


@cache
def _parser() -> Lark:
    from lark import Lark

    grammar = Path(__file__).with_name("operands.lark").read_text(encoding="utf-8")
    return Lark(
        grammar,
        parser="lalr",
        start=["operands", "expression"],
        propagate_positions=True,
        maybe_placeholders=False,
    )
