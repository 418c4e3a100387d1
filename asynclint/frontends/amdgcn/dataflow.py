"""Says which registers an instruction's results are made from, for a check that follows a value."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from asynclint.frontends.amdgcn.blocks import Step
from asynclint.frontends.amdgcn.operands import Operands
from asynclint.frontends.amdgcn.registers import EXEC
from asynclint.frontends.amdgcn.rows import Unit
from asynclint.ir.instruction import Instruction
from asynclint.symbolic.arithmetic import negate
from asynclint.symbolic.terms import Term

_LEAVING = (Unit.STORE, Unit.FLAT, Unit.TRANSFER, Unit.LDS, Unit.CONTROL)
_ACROSS_LANES = ("quad_perm", "row_", "wave_", "dpp8")  # how the modifiers of DPP start


class RegisterUse(NamedTuple):
    """Sets of registers are bitsets. The terms are built only when they are asked for."""

    name: str  # with `dpp` in it, if that is how it takes its sources
    sources: list[tuple[int, Callable[[], Term]]]  # each with the lanes in which it is taken
    results: int
    lanes: Callable[[], Term]  # that run it
    is_use: bool  # its sources go to memory, or decide what runs


def _sources(operands: Operands) -> Iterator[tuple[int, Callable[[], Term]]]:
    if operands.mnemonic.startswith("v_cndmask"):
        yield operands.source(1).bits, lambda: negate(operands.mask(3))
        yield operands.source(2).bits, partial(operands.mask, 3)
        yield operands.source(3).bits, lambda: 1
    else:
        yield operands.decoded.reads, lambda: 1


def register_use(step: Instruction) -> RegisterUse | None:
    """None for what is no machine instruction."""
    if not isinstance(step, Step):
        return None
    decoded, operands = step.decoded, Operands(step.registers, step)
    is_masked = decoded.row.is_vector and not decoded.row.ignores_exec
    return RegisterUse(
        decoded.mnemonic + "_dpp" * any(each.startswith(_ACROSS_LANES) for each in decoded.modifiers),
        list(_sources(operands)),
        decoded.fills,
        lambda: operands.exec if is_masked else 1,
        bool(decoded.fills >> EXEC & 1) or (decoded.row.unit in _LEAVING and not decoded.fills),
    )
