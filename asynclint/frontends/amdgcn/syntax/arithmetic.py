"""The assembler's integers: signed, 64 bits wide, and wrapping."""

import operator
from collections.abc import Callable

_MASK = (1 << 64) - 1


def wrap(value: int) -> int:
    return ((value + (1 << 63)) & _MASK) - (1 << 63)


def _divide(left: int, right: int) -> int:
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": lambda value: int(value == 0),
}

# A comparison that holds gives -1, but `&&` and `||` give 1. `>>` shifts zeros in.
BINARY: dict[str, Callable[[int, int], int]] = {
    "||": lambda left, right: int(left != 0 or right != 0),
    "&&": lambda left, right: int(left != 0 and right != 0),
    "==": lambda left, right: -(left == right),
    "!=": lambda left, right: -(left != right),
    "<>": lambda left, right: -(left != right),
    "<": lambda left, right: -(left < right),
    "<=": lambda left, right: -(left <= right),
    ">": lambda left, right: -(left > right),
    ">=": lambda left, right: -(left >= right),
    "+": operator.add,
    "-": operator.sub,
    "|": operator.or_,
    "&": operator.and_,
    "^": operator.xor,
    "!": lambda left, right: left | ~right,
    "*": operator.mul,
    "/": _divide,
    "%": lambda left, right: left - right * _divide(left, right),
    "<<": lambda left, right: left << (right & 63),
    ">>": lambda left, right: (left & _MASK) >> (right & 63),
}

FUNCTIONS: dict[str, Callable[[int, int], int]] = {"max": max, "or": operator.or_}
"""The functions that take any number of arguments, as the step that combines two."""
