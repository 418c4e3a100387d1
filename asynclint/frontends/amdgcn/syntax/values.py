"""What operands and modifiers are, once their expressions are evaluated."""

from dataclasses import dataclass
from typing import NamedTuple

from .lines import Span


@dataclass(frozen=True, slots=True)
class Register:
    """`count` registers of the bank `v`, `s`, `a` or `ttmp`. `half` is `l` or `h` in the likes of `v0.l`."""

    bank: str
    first: int
    count: int = 1
    half: str | None = None


@dataclass(frozen=True, slots=True)
class SpecialRegister:
    """A register with a name, such as `vcc_lo`, `exec`, `m0`, `null` or `off`, without any `src_` prefix."""

    name: str


@dataclass(frozen=True, slots=True)
class Placeholder:
    """An operand of inline assembly: `${1:z}` has the index 1 and the modifier `z`."""

    index: int
    modifier: str | None = None


@dataclass(frozen=True, slots=True)
class Symbol:
    """A label, a keyword, or a name with no known value. `f@rel32@lo` has the relocation `rel32@lo`."""

    name: str
    relocation: str | None = None


@dataclass(frozen=True, slots=True)
class Operation:
    """An operator on values that are not all known, such as the difference of two labels."""

    operator: str
    operands: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class Call:
    """The likes of `hwreg(HW_REG_MODE, 0, 4)`, `sendmsg(...)` and `swizzle(...)`."""

    name: str
    arguments: tuple[Value, ...]


type Value = (
    "int | float | Register | SpecialRegister | Placeholder | Symbol | Operation | Call | tuple[Value, ...]"
)
"""Integers are signed and 64 bits wide: `0xffffffff` is positive. A tuple is a list in brackets."""


class Operand(NamedTuple):
    """A positional operand. `abs` applies before `neg`. The sign of a plain number is in its value."""

    value: Value
    span: Span
    neg: bool = False
    abs: bool = False
    sext: bool = False


class Modifier(NamedTuple):
    """`offset:16`, `vmcnt(1)`, or a flag such as `lds`, whose value is 1 (and 0 for `nolds`).

    `value_span` covers the expression that gives the value, and is None for a flag.
    """

    value: Value
    span: Span
    value_span: Span | None = None
