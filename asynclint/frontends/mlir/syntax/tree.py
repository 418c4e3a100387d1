"""What the parser builds. Ops keep their text; `items.py` decodes it on demand."""

from collections.abc import Callable
from operator import attrgetter
from sys import intern
from typing import NamedTuple

from asynclint.ir.instruction import Operand
from asynclint.source.operations import Operation, WrittenBlock


class Token:
    """The least that lark needs of a token."""

    __slots__ = ("start", "type", "value")
    start_pos = line = column = end_line = end_column = end_pos = None

    def __init__(self, kind: str, value: object = None, start: int = -1) -> None:
        self.type = kind
        self.value = value
        self.start = start


class Statement(Operation):
    """One op. `text` follows the name; `tails` follow each region."""

    __slots__ = ("generic", "tails", "text")

    def __init__(self, results: str, name: str, text: str, start: int, end: int) -> None:
        self.generic = name[0] == '"'
        # Not through `super`, which would cost a tenth of the parse.
        self.results, self.name = results, intern(name[1:-1] if self.generic else name)
        self.start, self.end, self.regions, self.parent = start, end, (), None
        self.text = text
        self.tails: tuple[str, ...] = ()

    @property
    def is_function(self) -> bool:
        return self.name.endswith(".func")

    @property
    def may_be_kernel(self) -> bool:
        return self.is_function or self.name == "gpu.launch"


type Block = WrittenBlock[Statement]
type Region = list[Block]


class Tree(NamedTuple):
    """A parsed chunk."""

    top: list[Statement]
    ops: list[Statement]  # all of them, in text order
    aliases: dict[str, str]
    by_name: dict[str, list[Statement]]

    def named(self, accepts: Callable[[str], object]) -> list[Statement]:
        """The ops with such a name, in text order."""
        found = (op for name, ops in self.by_name.items() if accepts(name) for op in ops)
        return sorted(found, key=attrgetter("start"))


class String(NamedTuple):
    value: str


class Angle(NamedTuple):
    """What stands between `<` and `>`, not yet parsed."""

    text: str


class Group(NamedTuple):
    """Comma-separated parts in round, square or curly brackets."""

    bracket: str
    parts: Parts


type Item = str | int | Operand | String | Angle | Group  # a str is a word or a sign
type Part = tuple[Item, ...]
type Parts = tuple[Part, ...]
type AffineExpr = str | int | Operand | tuple[str, AffineExpr, AffineExpr]
