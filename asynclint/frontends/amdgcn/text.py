"""The code of a text as one list, with an op for each instruction."""

from collections.abc import Iterable

from asynclint.frontends.amdgcn.syntax.lines import Span
from asynclint.frontends.amdgcn.syntax.program import Function, Instruction, Item, Label, Undecoded
from asynclint.source.operations import Operation


class Statement(Operation):
    """An instruction, or bytes that were not decoded. One in a macro has a statement for each use.

    `start` and `end` cover its text, which may be a macro's body. For an instruction of an included file they
    cover the line of the main file that leads to it.
    """

    __slots__ = ("item",)

    def __init__(self, item: Instruction | Undecoded, function: Operation) -> None:
        start, end, file = item.span
        if file is not None:
            start, end, _ = next(use for use in item.uses if use.file is None)
        elif isinstance(item, Instruction) and item.dual:
            end = item.dual.span.end
        super().__init__(
            "", item.mnemonic if isinstance(item, Instruction) else item.text.split()[0], start, end
        )
        self.item = item
        self.parent = function  # type: ignore[assignment]


class FunctionOp(Operation):
    """A function, whose own text is its label."""

    __slots__ = ("function",)

    def __init__(self, function: Function, place: Span) -> None:
        super().__init__("", "kernel" if function.kernel else "function", place.start, place.end)
        self.function = function

    @property
    def may_be_kernel(self) -> bool:
        return True


class Text:
    """A position is an index into `items`. None follows the last instruction of each function."""

    def __init__(self) -> None:
        self.items: list[Instruction | Undecoded | None] = []
        self.ops: list[Operation] = []  # at the end of a function, that of its last instruction
        self.labels: dict[str, int] = {}
        self.jumps: dict[int, int] = {}  # from each branch or call whose target is known, to that

    def add(self, items: Iterable[Item], op: Operation, has_own_ops: bool = True) -> range:
        """Adds the body of `op`, and returns its positions."""
        start = len(self.items)
        for item in items:
            if isinstance(item, Label):
                self.labels[item.name] = len(self.items)
            else:
                self.items.append(item)
                self.ops.append(Statement(item, op) if has_own_ops else op)
        self.items.append(None)
        self.ops.append(self.ops[-1] if len(self.ops) > start else op)
        return range(start, len(self.items) - 1)
