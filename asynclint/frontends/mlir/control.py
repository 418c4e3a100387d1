"""What control-flow ops mean, for `regions.py` to turn into blocks."""

from collections.abc import Callable
from typing import NamedTuple

from asynclint.frontends.mlir.syntax.tree import Region
from asynclint.ir.instruction import Instruction


class Loop(NamedTuple):
    """Counts from `lower` while below `upper`. `bind` gives the names that depend on the counter."""

    lower: Instruction
    upper: Instruction
    step: Instruction
    bind: Callable[[Instruction], dict[str, Instruction]]
    carried: list[str]
    initial: list[Instruction]
    unsigned: bool = False


class While(NamedTuple):
    carried: list[str]
    initial: list[Instruction]


class Choice(NamedTuple):
    """Runs the first region whose condition holds."""

    cases: list[tuple[Instruction, Region]]
    otherwise: Region


class Inline(NamedTuple):
    """Runs its region once, where the condition holds."""

    bound: dict[str, Instruction]
    condition: Instruction | None = None


class Call(NamedTuple):
    """Runs the function that its symbol names, if the body is here."""


class Target(NamedTuple):
    label: str
    arguments: list[Instruction]


class Jump(NamedTuple):
    cases: list[tuple[Instruction, Target]]
    otherwise: Target


class Yield(NamedTuple):
    """Leaves a region. With a condition, it is the test of a `While`."""

    values: list[Instruction]
    condition: Instruction | None = None


class Return(NamedTuple):
    values: list[Instruction]


class Opaque(NamedTuple):
    """Regions that run in a way that is not modelled."""

    reason: str


type Control = Loop | While | Choice | Inline | Call | Jump | Yield | Return | Opaque
