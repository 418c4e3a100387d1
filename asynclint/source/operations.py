"""The ops of an input as written: their places, and how they nest. Findings and edits refer to them."""

from collections.abc import Iterator
from typing import NamedTuple, Self


class Operation:
    """A function, an MLIR op or an instruction. Each front end adds what it needs to decode one."""

    __slots__ = ("end", "name", "parent", "regions", "results", "start")

    def __init__(self, results: str, name: str, start: int, end: int) -> None:
        self.results = results  # the names that it defines, as written
        self.name = name
        self.start = start  # an offset into its chunk
        self.end = end  # of its own text, up to its first region
        self.regions: tuple[list[WrittenBlock[Self]], ...] = ()
        self.parent: Self | None = None

    @property
    def may_be_kernel(self) -> bool:
        """Whether it is a function, or holds a kernel's code in another way."""
        return False

    @property
    def has_body(self) -> bool:
        return bool(self.regions and self.regions[0])

    def ancestors(self) -> Iterator[Self]:
        op = self.parent
        while op is not None:
            yield op
            op = op.parent

    def children(self) -> Iterator[Self]:
        return (op for region in self.regions for block in region for op in block.ops)


class WrittenBlock[Op: Operation](NamedTuple):
    label: str  # empty for an entry block without one
    arguments: str  # the text of the argument list
    ops: list[Op]
    start: int


def owner_of[Op: Operation](op: Op) -> Op | None:
    """The function that holds an op."""
    return next((each for each in op.ancestors() if each.may_be_kernel), None)


def region_of[Op: Operation](op: Op) -> list[WrittenBlock[Op]]:
    """The region that holds an op. It is empty for an op at the top of a chunk."""
    regions = op.parent.regions if op.parent else ()
    return next((each for each in regions if any(op in block.ops for block in each)), [])


def ops_beside[Op: Operation](op: Op) -> list[Op]:
    """The ops of an op's own region. Those of its parent's other regions may use the same names."""
    return [each for block in region_of(op) for each in block.ops]


def entry_ops[Op: Operation](function: Op) -> list[Op]:
    """The ops of a function's first block, which every path runs."""
    return function.regions[0][0].ops if function.has_body else []


def ops_within[Op: Operation](outer: Op) -> list[Op]:
    """An op, and all that it holds at any depth."""
    found = [outer]
    for op in found:
        found += op.children()
    return found
