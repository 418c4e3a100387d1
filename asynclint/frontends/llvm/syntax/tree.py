"""What the scanner and the grammar make of LLVM IR."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

from asynclint.ir.types import Type
from asynclint.source.operations import Operation, WrittenBlock


class Statement(Operation):
    """An instruction, or a top-level entity. It spans all of its text, metadata attachments included.

    Its name is its keyword, or the intrinsic that it calls, or `asm`.
    """

    __slots__ = ("keyword", "symbol", "text")

    def __init__(self, results: str, keyword: str, start: int, end: int, text: str) -> None:
        super().__init__(results, keyword, start, end)
        self.keyword = keyword  # such as `call`, `store` or `define`
        self.text = text  # from the keyword's end to `end`, with spaces for comments
        self.symbol = ""  # without `@`: what a call calls, or what an entity defines

    @property
    def may_be_kernel(self) -> bool:
        return self.keyword == "define"

    @property
    def text_start(self) -> int:
        return self.end - len(self.text)

    @property
    def blocks(self) -> list[WrittenBlock[Self]]:
        return self.regions[0]


@dataclass
class Entities:
    """The top level of a module. Names have neither sigil nor quotes."""

    ops: list[Statement] = field(default_factory=list)  # globals, functions and instructions, in text order
    symbols: dict[str, Statement] = field(default_factory=dict)
    types: dict[str, Statement] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)  # the text of each group
    metadata: dict[str, str] = field(default_factory=dict)  # the text of each node
    triple: str = ""


class Local(NamedTuple):
    """The n-th `%name` of an instruction's text, so that texts which differ in names alone share a parse."""

    position: int


class Symbol(NamedTuple):
    name: str


class Literal(NamedTuple):
    """A float, or a word such as `poison`."""

    text: str


class Expression(NamedTuple):
    """A constant expression. A struct, an array or a vector has the opcode `aggregate`."""

    opcode: str
    operands: tuple[Typed, ...]
    element: Type | None = None  # what a `getelementptr` steps through


type Written = int | bytes | Local | Symbol | Literal | Expression


class Typed(NamedTuple):
    type: Type
    value: Written


class Flag(NamedTuple):
    """A flag or an attribute."""

    word: str
    argument: str  # what its brackets hold
    item: int  # the number of commas before it, outside brackets; -1 within brackets


class Parsed(NamedTuple):
    """An instruction's operands, as written."""

    operands: tuple[Typed, ...] = ()
    type: Type | None = None  # the one that stands alone: of a result, an element or a variable
    indices: tuple[int, ...] = ()  # numbers without a type
    labels: tuple[Local, ...] = ()  # of a phi, for each operand
    callee: Written | None = None
    assembly: tuple[str, str] | None = None  # the text and the constraints
    flags: tuple[Flag, ...] = ()

    def flag(self, word: str) -> str | None:
        """The argument of one of the instruction's own flags, which is empty if it takes none."""
        return next((each.argument for each in self.flags if each.word == word and each.item >= 0), None)
