"""What the table of instructions says about one of them."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from asynclint.ir.effects import Effect, Unknown
from asynclint.symbolic.terms import Term

if TYPE_CHECKING:
    from asynclint.frontends.amdgcn.operands import Operands

# Gives the n-th word of a destination, or None if that is not known.
type Result = Callable[[Operands, int], Term | None]
type Effects = Callable[[Operands], Iterable[Effect]]


class Unit(Enum):
    """What runs an instruction, which decides the counter that it is in."""

    SCALAR = auto()
    VECTOR = auto()
    LDS = auto()
    SCALAR_MEMORY = auto()
    LOAD = auto()  # from vector memory, into registers
    STORE = auto()  # or an atomic that returns nothing
    FLAT = auto()
    TRANSFER = auto()
    WAIT = auto()
    CONTROL = auto()  # it may jump, or change how later instructions are read


class Row(NamedTuple):
    unit: Unit
    results: tuple[Result, ...] = ()  # one for each of its leading operands that it writes
    implicit: tuple[tuple[int, Result], ...] = ()  # the registers that it writes without naming them
    effects: Effects | None = None
    operands: int = 0  # how many it has, if VCC may be left out
    optional_vcc: tuple[int, ...] = ()  # the places of the operands that may be left out
    ignores_exec: bool = False  # it writes lanes of a vector register whether or not they are active
    writes_high_word: bool = False  # its last destination register is the upper half of a pair
    test: Callable[[Operands], Term] | None = None  # of a conditional branch: whether it is taken
    is_per_lane: bool = False  # its effects have no mask, so only the active lanes may run them

    @property
    def is_vector(self) -> bool:
        return self.unit in (Unit.VECTOR, Unit.LDS, Unit.LOAD, Unit.STORE, Unit.FLAT, Unit.TRANSFER)


def unknown(operands: Operands, word: int) -> None:
    """The result of an instruction that is not followed."""


def refusal(reason: str, advice: str, only_orders: bool = False) -> Row:
    """The row of what makes a kernel `undecided`. `{}` in the reason stands for the mnemonic."""

    def effects(operands: Operands) -> list[Effect]:
        return [Unknown(operands.op, reason.replace("{}", f"`{operands.mnemonic}`"), advice, only_orders)]

    return Row(Unit.SCALAR, effects=effects)


NOT_MODELLED = refusal(
    "{} is not modelled, and it may touch LDS, a counter, EXEC or control flow", "use other instructions"
)
