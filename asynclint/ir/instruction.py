"""An instruction, whatever language it was read from. `semantics/` says what each opcode means."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from asynclint.ir.types import UNKNOWN, Type
from asynclint.source.errors import InputError
from asynclint.source.operations import Operation


class Operand(NamedTuple):
    """Stands for an instruction's n-th operand, in a list that may hold plain numbers too."""

    position: int


class Details(NamedTuple):
    """All of an instruction but its operands. Instructions with equal text share one."""

    type: Type = UNKNOWN  # of its first result
    operand_types: Sequence[Type] = ()  # as far as its text states them
    immediates: Mapping[str, Any] = MappingProxyType({})  # each rule says which it reads
    result_types: Sequence[Type] = ()  # likewise


_NO_DETAILS = Details()


class Instruction:
    """Opcodes are LLVM's, and its intrinsics without `llvm.`: `add`, `memcpy`, `amdgcn.s.barrier`.

    A front end may subclass it, to decode `operands` and `details` only when something asks. One op of the
    input may become several instructions, and gets new ones for each call that is inlined.
    """

    __slots__ = ("_details", "_operands", "op", "opcode")

    def __init__(
        self,
        opcode: str,
        op: Operation,
        operands: Iterable[Instruction] = (),
        details: Details = _NO_DETAILS,
    ) -> None:
        self.opcode = opcode
        self.op = op  # its span
        self._operands = list(operands)
        self._details = details

    @property
    def name(self) -> str:
        """What messages call it."""
        return self.op.name

    @property
    def operands(self) -> list[Instruction]:
        return self._operands

    @property
    def details(self) -> Details:
        return self._details

    @property
    def immediates(self) -> Mapping[str, Any]:
        return self.details.immediates

    @property
    def result_count(self) -> int:
        """With several, each is taken by a `project` instruction."""
        return 1

    @property
    def holds_lds(self) -> bool:
        """Whether its type surely is, or has, a pointer into LDS."""
        return self.details.type.holds_lds()

    @property
    def spelling(self) -> Hashable:
        """Its text without its operands' names, which tells apart ops that are not modelled."""
        return ()

    def operand(self, position: int) -> Instruction:
        try:
            return self.operands[position]
        except IndexError:
            raise self.error("has too few operands") from None

    def known_operands(self) -> list[Instruction]:
        """Like `operands`, but it raises no error for an op whose syntax is not known."""
        return self.operands

    def become_copy_of(self, value: Instruction) -> None:
        """Replaces its result by another's. Only for use while a graph is built."""
        self.opcode, self._operands = "copy", [value]

    def error(self, message: str) -> InputError:
        return InputError(f"`{self.op.name}` {message}", self.op.start)


class Phi(Instruction):
    """A value that edges pass into a block. Its operands are what they pass."""

    __slots__ = ("label",)

    def __init__(self, op: Operation, label: str, type_: Type = UNKNOWN) -> None:
        super().__init__("phi", op, (), Details(type_))
        self.label = label

    def seal(self) -> None:
        """Leaves each operand once, and drops itself. Call it when all edges are known."""
        self._operands = [each for each in dict.fromkeys(self._operands) if each is not self]


def inputs_of(instruction: Instruction) -> list[Instruction]:
    """The values that a value is made from."""
    return instruction.known_operands()


def constant(op: Operation, value: int, type_: Type) -> Instruction:
    return Instruction("constant", op, (), Details(type_, immediates={"value": value}))
