"""Finds the registers that an instruction reads and writes. Equal texts are parsed once."""

from collections.abc import Mapping
from typing import NamedTuple

from asynclint.frontends.amdgcn.memory import spill_slots, spilled
from asynclint.frontends.amdgcn.registers import (
    AGPR,
    EXEC,
    VCC,
    VGPR,
    bitset,
    registers_of,
)
from asynclint.frontends.amdgcn.rows import NOT_MODELLED, Result, Row, Unit, unknown
from asynclint.frontends.amdgcn.syntax.program import Instruction
from asynclint.frontends.amdgcn.syntax.values import Operand, Register, SpecialRegister, Value
from asynclint.frontends.amdgcn.table import row_of

_BANK = 256  # the VGPRs that an operand's field can name
_DESTINATION = 3  # its place among the four fields of `s_set_vgpr_msb`


class Source(NamedTuple):
    """An operand. Its registers are those that it means, which `s_set_vgpr_msb` may move."""

    registers: range
    bits: int  # the same, as a bitset
    written: Operand | None  # None for a VCC that is left out


class Decoded(NamedTuple):
    mnemonic: str
    row: Row
    sources: tuple[Source, ...] = ()  # all operands, with the destinations first
    modifiers: Mapping[str, Value] = {}
    writes: tuple[tuple[range, Result], ...] = ()
    reads: int = 0  # a bitset of the registers of the other operands
    fills: int = 0  # and one of those that it writes


def _is_followed(operand: Operand) -> bool:
    """False for a list of scattered registers, and for the operand that reads LDS."""
    value = operand.value
    if isinstance(value, tuple):
        return not any(isinstance(each, Register | SpecialRegister) for each in value)
    return value != SpecialRegister("lds_direct")


def _msb_fields(mnemonic: str, row: Row, count: int) -> list[int | None]:
    """Which field of `s_set_vgpr_msb` extends each operand."""
    has_data_first = "buffer_" in mnemonic or "load_async" in mnemonic
    leading = 1 if has_data_first and count else len(row.results)
    fields: list[int | None] = [*[_DESTINATION] * leading, 0, 1, 2]
    return (fields + [None] * count)[:count]


class Decoder:
    """For one text, and one size of wave."""

    def __init__(self, wave_size: int, placeholders: Mapping[int, range] | None = None) -> None:
        self._mask_words = wave_size // 32
        self._placeholders = placeholders or {}
        self._decoded: dict[tuple[str, str, int, int], Decoded] = {}
        # By the text between two commas, and the state of the symbols.
        self._pieces: dict[tuple[str, int], tuple[Source, Mapping[str, Value]]] = {}

    def decode(self, item: Instruction, msb: int = 0) -> Decoded:
        """`msb` is the setting of `s_set_vgpr_msb`. Raises `AssemblyError`."""
        key = (item.mnemonic, item.operand_text, item.time, msb)
        found = self._decoded.get(key)
        if found is None:
            found = self._decoded[key] = self._decode(item, key[1], msb)
        return found

    def _operands(self, item: Instruction, text: str) -> tuple[list[Source], Mapping[str, Value]] | None:
        pieces, time = text.split(", "), item.time
        known = [self._pieces.get((piece, time)) for piece in pieces]
        if None not in known:
            found = [each for each in known if each]
            return [source for source, _ in found], found[-1][1]
        if not all(map(_is_followed, item.operands)):
            return None
        named = [registers_of(operand.value, self._placeholders) for operand in item.operands]
        sources = [
            Source(each, bitset(each), operand) for each, operand in zip(named, item.operands, strict=True)
        ]
        modifiers = {name: modifier.value for name, modifier in item.modifiers.items()}
        if len(pieces) == len(sources) and all(len(piece.split()) == 1 for piece in pieces[:-1]):
            for number, (piece, source) in enumerate(zip(pieces, sources, strict=True), 1):
                # A symbol such as `lds` may be a flag in another place.
                if not piece.isalpha() or isinstance(item.operands[number - 1].value, SpecialRegister):
                    self._pieces[piece, time] = source, modifiers if number == len(pieces) else {}
        return sources, modifiers

    def _decode(self, item: Instruction, text: str, msb: int) -> Decoded:
        mnemonic = item.mnemonic
        if (operands := self._operands(item, text)) is None:
            return Decoded(mnemonic, NOT_MODELLED)
        sources, modifiers = operands
        row = row_of(
            mnemonic, len(sources), "lds" in modifiers and bool(modifiers["lds"]), _returns(modifiers)
        )
        if row.optional_vcc and len(sources) + len(row.optional_vcc) == row.operands:
            vcc = range(VCC, VCC + self._mask_words)
            for place in row.optional_vcc:
                sources.insert(place, Source(vcc, bitset(vcc), None))
        outputs = len(row.results)
        if len(sources) < outputs:
            raise item.statement.error(f"`{mnemonic}` has too few operands")
        if msb and row.is_vector:
            fields = _msb_fields(mnemonic, row, len(sources))
            sources = [_extended(source, field, msb) for source, field in zip(sources, fields, strict=True)]
        writes = [(source.registers, result) for source, result in zip(sources, row.results, strict=False)]
        reads = fills = 0
        for source in sources[:outputs]:
            fills |= source.bits
        for source in sources[outputs:]:
            reads |= source.bits
        if fills >> EXEC & 3 and unknown in row.results:
            return Decoded(mnemonic, NOT_MODELLED)
        if "tfe" in modifiers and row.unit is Unit.LOAD:  # its last register gets a status
            writes = [(registers, unknown) for registers, _ in writes]
        for register, result in row.implicit:
            words = self._mask_words if register == EXEC else 1
            writes.append((range(register, register + words), result))
        decoded = Decoded(mnemonic, row, tuple(sources), modifiers, tuple(writes), reads, fills)
        if mnemonic.startswith("scratch_store") and (slots := spill_slots(decoded)):
            return decoded._replace(writes=((slots, spilled),))
        return decoded


def _returns(modifiers: Mapping[str, Value]) -> bool:
    """Whether an atomic gives the old value."""
    return bool(modifiers) and bool(
        modifiers.get("glc") or modifiers.get("sc0") or "RETURN" in str(modifiers.get("th", ""))
    )


def _extended(source: Source, field: int | None, msb: int) -> Source:
    registers = source.registers
    if field is None or not VGPR <= registers.start < VGPR + _BANK:
        return source
    shift = _BANK * (msb >> 2 * field & 3)
    return Source(
        range(registers.start + shift, registers.stop + shift), source.bits << shift, source.written
    )


def indexed(decoded: Decoded, mode: int) -> Decoded:
    """A vector instruction under `s_set_gpr_idx_on`, which adds m0 to the numbers of some of its VGPRs."""
    writes = [(registers, unknown) for registers, _ in decoded.writes]
    if mode >> _DESTINATION & 1:
        writes = [
            (range(each.start, VGPR + _BANK) if VGPR <= each.start < AGPR else each, unknown)
            for each, _ in writes
        ]
    if any(EXEC in registers or EXEC + 1 in registers for registers, _ in writes):
        return Decoded(decoded.mnemonic, NOT_MODELLED)
    return decoded._replace(row=decoded.row._replace(writes_high_word=False), writes=tuple(writes))
