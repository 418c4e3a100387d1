"""The tables that say what each opcode means. The other modules of this package fill them."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from asynclint.ir.effects import Effect
from asynclint.ir.values import Value
from asynclint.semantics.transfer_ops import TRANSFER_OPS

if TYPE_CHECKING:
    from asynclint.semantics.site import Site

type ValueRule = Callable[[Site], Value | list[Value]]  # a list, for several results
type EffectRule = Callable[[Site], Iterable[Effect]]
VALUES: dict[str, ValueRule] = {}
EFFECTS: dict[str, EffectRule] = {}
MOVES: set[str] = set()  # opcodes that pass a loaded value on without waiting for it
VIEWS: set[str] = set()  # those that give a pointer into the object of their first operand
# Those that touch no memory and order nothing, whatever their operands.
INERT = [
    re.compile(
        r"inert|(?:lifetime|dbg|invariant|experimental\.noalias).*"
        r"|amdgcn\.\w*(?:mfma|wmma|smfmac|cvt|sched|permlane|dot).*"
        r"|amdgcn\.(?:s\.(?:setprio|sleep|nop|wakeup.*|get.*)|iglp\.opt|wave\.barrier|.*prefetch)"
    )
]
PURE: list[re.Pattern[str]] = []  # those that the rule `pure` serves, if they have none of their own


def register[R](table: dict[str, Any], opcodes: str) -> Callable[[R], R]:
    """A decorator that enters a rule for each of some opcodes, which spaces separate."""

    def enter(rule: R) -> R:
        table.update(dict.fromkeys(opcodes.split(), rule))
        return rule

    return enter


def value_of[R](opcodes: str, only_moves: bool = False) -> Callable[[R], R]:
    MOVES.update(opcodes.split() if only_moves else ())
    return register(VALUES, opcodes)


def effects_of[R](opcodes: str) -> Callable[[R], R]:
    return register(EFFECTS, opcodes)


@lru_cache(maxsize=4096)
def is_pure(opcode: str) -> bool:
    return any(pattern.fullmatch(opcode) for pattern in PURE)


@lru_cache(maxsize=4096)
def _is_inert(opcode: str) -> bool:
    return is_pure(opcode) or any(pattern.fullmatch(opcode) for pattern in INERT)


def is_modelled(opcode: str) -> bool:
    """Whether a rule gives the opcode's effects."""
    return opcode in EFFECTS or opcode in TRANSFER_OPS


def may_act(opcode: str) -> bool:
    """False for an opcode that touches no memory and orders nothing."""
    return is_modelled(opcode) or not (opcode in VALUES or _is_inert(opcode))
