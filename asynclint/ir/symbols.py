"""What a module declares: its globals, and the arguments of its functions."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from asynclint.ir.types import Type
from asynclint.source.operations import Operation


class Global(NamedTuple):
    """A variable or a function."""

    op: Operation
    type: Type
    has_code: bool = False  # it is a function, and its body is here
    # Of a constant with an initializer: gives its integers in order, or None if they cannot be read.
    elements: Callable[[], list[int] | None] | None = None


class Globals(Protocol):
    def find_global(self, name: str, user: Operation) -> Global | None:
        """The one that an op means by a name, which has no `@`."""


class Argument(NamedTuple):
    name: str
    type: Type
    divisibility: int = 1  # what the producer promises that an integer is a multiple of
    is_noalias: bool = False
    is_owned: bool = False  # the function's own memory, which no caller passes
    source_name: str = ""  # its name in the program that it was generated from, if the text tells
