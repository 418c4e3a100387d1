"""The values of one instruction's operands, as the rules of the table ask for them."""

from typing import TYPE_CHECKING

from asynclint.frontends.amdgcn.masks import WORD, any_lane, votes
from asynclint.frontends.amdgcn.registers import EXEC, VCC, is_vector
from asynclint.frontends.amdgcn.syntax.values import Register, SpecialRegister, Symbol, Value
from asynclint.frontends.amdgcn.words import field, float_bits, joined
from asynclint.semantics.site import Site
from asynclint.source.errors import GaveUp, InputError
from asynclint.source.operations import Operation
from asynclint.symbolic.arithmetic import negate
from asynclint.symbolic.terms import Term, atom, signed

if TYPE_CHECKING:
    from asynclint.frontends.amdgcn.blocks import Step
    from asynclint.frontends.amdgcn.decoding import Source
    from asynclint.frontends.amdgcn.values import RegisterValues

WORD_BOUNDS = (-(1 << 31), (1 << 31) - 1)
# The start and the width of each part of a word that SDWA can select.
SDWA_PARTS = {"WORD_0": (0, 16), "WORD_1": (16, 16)} | {f"BYTE_{n}": (8 * n, 8) for n in range(4)}


class OperandError(InputError):
    """An instruction lacks an operand, or has one of the wrong kind."""


class Operands:
    """Operands are numbered as they are written, from the first destination on."""

    __slots__ = ("context", "decoded", "op", "registers", "step")

    def __init__(self, registers: RegisterValues, step: Step) -> None:
        self.registers = registers
        self.context = registers.context
        self.step: Step = step
        self.decoded = step.decoded
        self.op: Operation = step.op

    def __len__(self) -> int:
        return len(self.decoded.sources)

    @property
    def mnemonic(self) -> str:
        return self.decoded.mnemonic

    @property
    def site(self) -> Site:
        return self.registers.site(self.step)

    @property
    def exec(self) -> Term:
        """1 in the active lanes, and else 0."""
        return self.registers.exec_before(self.step)

    def error(self, message: str) -> OperandError:
        return OperandError(f"`{self.mnemonic}` {message}", self.op.start)

    def source(self, number: int) -> Source:
        if number >= len(self.decoded.sources):
            raise self.error("has too few operands")
        return self.decoded.sources[number]

    def written(self, number: int) -> Value:
        operand = self.source(number).written
        return operand.value if operand else SpecialRegister("vcc")

    def size(self, number: int) -> int:
        """How many registers an operand has."""
        return len(self.source(number).registers)

    def is_off(self, number: int) -> bool:
        return number >= len(self) or self.written(number) in (
            SpecialRegister("off"),
            SpecialRegister("null"),
        )

    def modifier(self, name: str, default: int = 0) -> int:
        value = self.decoded.modifiers.get(name, default)
        if not isinstance(value, int):
            raise GaveUp(
                f"the `{name}` of `{self.mnemonic}` is not a constant", "define it in this file", self.op
            )
        return value

    def keyword(self, name: str) -> str:
        value = self.decoded.modifiers.get(name)
        return value.name.upper() if isinstance(value, Symbol) else "" if value is None else "?"

    def register(self, number: int, every_lane: bool = False) -> Term:
        """A register's value before the instruction. That of a VGPR holds only in the active lanes."""
        if self.step.stale >> number & 1:
            return self.registers.unknown(self.step, number)
        under = self.exec if is_vector(number) and not every_lane else 1
        return self.registers.before(self.step, number, under)

    def writer(self, register: int) -> Operands | None:
        """The instruction that gave a register its value in all active lanes, if just one may have."""
        step = self.registers.only_writer(self.step, register)
        return None if step is None else Operands(self.registers, step)

    def word(self, number: int, word: int = 0, is_wide: bool = False) -> Term:
        """32 bits of an operand. A constant has two words only if it `is_wide`."""
        registers, _, operand = self.source(number)
        if word < len(registers):
            value = self.register(registers[word])
        elif registers:
            raise self.error("needs more registers in one of its operands")
        else:
            value = self._constant(self.written(number), word, is_wide)
        if operand is None:
            return value
        if operand.neg or operand.abs:
            return atom(f"opaque sign {operand.neg} {operand.abs}", (value,), WORD_BOUNDS)
        if self.decoded.modifiers:
            selection = self.keyword(f"src{number - len(self.decoded.row.results)}_sel")
            if selection not in ("", "DWORD"):
                if selection not in SDWA_PARTS:
                    raise self.error("selects a part of a register that there is not")
                start, width = SDWA_PARTS[selection]
                return field(value, start, width, operand.sext)
        return value

    def _constant(self, value: Value, word: int, is_wide: bool) -> Term:
        if isinstance(value, int):
            return signed(value >> WORD * word, WORD)
        if isinstance(value, float) and not is_wide and (bits := float_bits(value)) is not None:
            return bits
        name = value.name if isinstance(value, SpecialRegister) else ""
        if name in ("null", "off"):
            return 0
        if name in ("vccz", "execz"):
            return negate(any_lane(self.exec if name == "execz" else self.vcc))
        if name == "shared_base" and word:
            return self.registers.entry.lds_aperture
        if name and not name.startswith(("shared_", "private_")):
            return self.registers.unknown(self.step, 0)
        return atom(f"opaque constant {value} {word}", (), WORD_BOUNDS)

    def wide(self, number: int) -> Term:
        return joined(self.word(number, 0, is_wide=True), self.word(number, 1, is_wide=True))

    def half(self, number: int, is_signed: bool = False) -> Term:
        """A 16-bit operand."""
        value = self.written(number)
        if isinstance(value, float):
            return atom(f"opaque constant {value}", (), (0, 0xFFFF))
        return field(self.word(number), 16 * self.is_high_half(number), 16, is_signed)

    def is_high_half(self, number: int) -> bool:
        value = self.written(number)
        return isinstance(value, Register) and value.half == "h"

    def short(self, number: int, is_signed: bool = True) -> Term:
        """A 16-bit immediate."""
        return field(self.word(number), 0, 16, is_signed)

    def require_mask(self, number: int) -> None:
        if self.size(number) not in (0, self.registers.mask_words):
            reason = f"`{self.mnemonic}` has a lane mask for another size of wave"
            raise GaveUp(reason, "declare the size with `.amdhsa_wavefront_size32`", self.op)

    def mask(self, number: int) -> Term:
        """An operand as a truth value for each lane."""
        self.require_mask(number)
        if self.source(number).registers.start == EXEC:
            return self.exec
        words = range(self.registers.mask_words)
        return self.registers.unpacked([self.word(number, word, len(words) > 1) for word in words])

    @property
    def vcc(self) -> Term:
        return self.registers.unpacked([self.register(VCC + n) for n in range(self.registers.mask_words)])

    def packed(self, mask: Term, word: int) -> Term:
        """A word of a lane mask."""
        return votes(mask, WORD * word, self.registers.lane) if word < self.registers.mask_words else 0
