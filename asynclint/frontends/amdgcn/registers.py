"""Numbers a wave's registers, so that every bank shares one table. Each register has 32 bits, but for SCC."""

from collections.abc import Mapping

from asynclint.frontends.amdgcn.syntax.values import Placeholder, Register, SpecialRegister, Value

VCC, TTMP, M0, EXEC, SCC = 106, 108, 124, 126, 128
VSKIP = 129  # the mode in which gfx9 skips vector instructions
SCALAR_OPERANDS = 130  # those of inline assembly
VGPR = 512
AGPR = VGPR + 1024
VECTOR_OPERANDS = AGPR + 256
SPILLS = VECTOR_OPERANDS + 1024  # the dwords of a thread's scratch memory
NO_REGISTERS = range(0)

_BANKS = {"s": 0, "ttmp": TTMP, "v": VGPR, "a": AGPR}
_NAMED = {
    "vcc": range(VCC, VCC + 2),
    "vcc_lo": range(VCC, VCC + 1),
    "vcc_hi": range(VCC + 1, VCC + 2),
    "m0": range(M0, M0 + 1),
    "exec": range(EXEC, EXEC + 2),
    "exec_lo": range(EXEC, EXEC + 1),
    "exec_hi": range(EXEC + 1, EXEC + 2),
    "scc": range(SCC, SCC + 1),
}


def single(register: int) -> range:
    return range(register, register + 1)


def is_vector(register: int) -> bool:
    """Whether each lane has a value of its own in it."""
    return register >= VGPR


def registers_of(value: Value, placeholders: Mapping[int, range]) -> range:
    """The registers that an operand names. A constant has none, nor has a register that is not followed."""
    if isinstance(value, Register):
        first = _BANKS[value.bank] + value.first
        return range(first, first + value.count)
    if isinstance(value, SpecialRegister):
        return _NAMED.get(value.name, NO_REGISTERS)
    return placeholders.get(value.index, NO_REGISTERS) if isinstance(value, Placeholder) else NO_REGISTERS


def bitset(registers: range) -> int:
    return (1 << len(registers)) - 1 << registers.start


def name_of(register: int) -> str:
    """As messages call it."""
    for name, named in _NAMED.items():
        if named == single(register):
            return name
    for bank, first, end in (
        ("s", 0, VCC),
        ("ttmp", TTMP, M0),
        ("v", VGPR, AGPR),
        ("a", AGPR, VECTOR_OPERANDS),
    ):
        if first <= register < end:
            return f"{bank}{register - first}"
    return "a register"
