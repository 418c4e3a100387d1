"""Gives registers to the operands of inline assembly, by its constraints."""

from collections.abc import Sequence
from typing import NamedTuple

from asynclint.frontends.amdgcn.registers import (
    NO_REGISTERS,
    SCALAR_OPERANDS,
    SPILLS,
    VECTOR_OPERANDS,
    VGPR,
    registers_of,
)
from asynclint.frontends.amdgcn.syntax.errors import AssemblyError
from asynclint.frontends.amdgcn.syntax.program import Instruction
from asynclint.frontends.amdgcn.syntax.reader import read_inline
from asynclint.ir.types import BUFFER_RESOURCE, Type

_BANKS = {"s": "scalar", "r": "scalar", "v": "vector", "a": "vector", "VA": "vector"}
_ENDS = {"scalar": VGPR, "vector": SPILLS}


class Binding(NamedTuple):
    """An operand, as `$n` names it. One with no registers is an immediate, or is not followed."""

    registers: range
    type: Type
    is_output: bool
    number: int  # among the outputs, or among the statement's inputs


def output_types(result: Type, constraints: str) -> Sequence[Type]:
    count = sum(each.strip().startswith("=") and "*" not in each for each in constraints.split(","))
    return result.fields if count > 1 and result.kind == "struct" else [result] * count


def _named(name: str) -> range:
    """The registers of a constraint such as `{m0}` or `{v[0:1]}`."""
    try:
        (item,) = read_inline(f"s_nop {name}")
        (operand,) = item.operands if isinstance(item, Instruction) else ()
    except AssemblyError, ValueError:
        return NO_REGISTERS
    return registers_of(operand.value, {})


def bind(constraints: str, result: Type, inputs: Sequence[Type]) -> tuple[Binding, ...]:
    """An output is taken to share no register with an input, unless the two are tied."""
    found: list[Binding] = []
    free = {"scalar": SCALAR_OPERANDS, "vector": VECTOR_OPERANDS}
    types = {True: output_types(result, constraints), False: inputs}
    for written in (each.strip() for each in constraints.split(",")):
        if not written or written.startswith(("~", "!")):
            continue
        is_output, code = written.startswith("=") and "*" not in written, written.lstrip("=&%^")
        number = sum(each.is_output == is_output for each in found)
        if number >= len(types[is_output]):
            break
        type_, registers = types[is_output][number], NO_REGISTERS
        count = 4 if type_.space == BUFFER_RESOURCE else max(-(-type_.width // 32), 1)
        if code.isascii() and code.isdigit() and len(code) < 5 and int(code) < len(found):
            registers = found[int(code)].registers
        elif code.startswith("{") and code.endswith("}"):
            registers = _named(code[1:-1])
        elif (bank := _BANKS.get(code)) and free[bank] + count <= _ENDS[bank]:
            registers = range(free[bank], free[bank] + count)
            free[bank] += count
        found.append(Binding(registers, type_, is_output, number))
    return tuple(found)
