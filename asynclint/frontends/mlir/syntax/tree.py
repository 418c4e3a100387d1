"""What the parser builds. Ops keep their text; `items.py` decodes it on demand."""

from collections.abc import Callable, Iterator
from operator import attrgetter
from sys import intern
from typing import NamedTuple, TypeAlias


class Token:
    """The least that lark needs of a token."""

    __slots__ = ("start", "type", "value")
    start_pos = line = column = end_line = end_column = end_pos = None

    def __init__(self, kind: str, value: object = None, start: int = -1) -> None:
        self.type = kind
        self.value = value
        self.start = start


class Operation:
    """One statement. `text` follows the name; `tails` follow each region."""

    __slots__ = ("end", "generic", "name", "parent", "regions", "results", "start", "tails", "text")

    def __init__(self, results: str, name: str, text: str, start: int, end: int) -> None:
        self.results = results
        self.generic = name[0] == '"'
        self.name = intern(name[1:-1] if self.generic else name)
        self.text = text
        self.start = start
        self.end = end  # of `text`
        self.regions: tuple[Region, ...] = ()
        self.tails: tuple[str, ...] = ()
        self.parent: Operation | None = None

    def ancestors(self) -> Iterator["Operation"]:
        op = self.parent
        while op is not None:
            yield op
            op = op.parent

    def children(self) -> Iterator["Operation"]:
        return (op for region in self.regions for block in region for op in block.ops)

    @property
    def has_body(self) -> bool:
        return bool(self.regions and self.regions[0])


class Block(NamedTuple):
    label: str  # empty for an entry block without one
    arguments: str  # the text of the argument list
    ops: list[Operation]
    start: int


Region: TypeAlias = list[Block]


class Module(NamedTuple):
    """A parsed chunk."""

    top: list[Operation]
    ops: list[Operation]  # all of them, in text order
    aliases: dict[str, str]
    by_name: dict[str, list[Operation]]

    def named(self, accepts: Callable[[str], object]) -> list[Operation]:
        """The ops with such a name, in text order."""
        found = (op for name, ops in self.by_name.items() if accepts(name) for op in ops)
        return sorted(found, key=attrgetter("start"))


class Operand(NamedTuple):
    """The n-th SSA name in an op's text."""

    position: int


class String(NamedTuple):
    value: str


class Angle(NamedTuple):
    """What stands between `<` and `>`, not yet parsed."""

    text: str


class Group(NamedTuple):
    """Comma-separated parts in round, square or curly brackets."""

    bracket: str
    parts: "Parts"


Item: TypeAlias = str | int | Operand | String | Angle | Group  # a str is a word or a sign
Part: TypeAlias = tuple[Item, ...]
Parts: TypeAlias = tuple[Part, ...]
AffineExpr: TypeAlias = "str | int | Operand | tuple[str, AffineExpr, AffineExpr]"
