"""Finds where branches go, and far jumps and calls, which add a distance to the program counter."""

from collections import Counter
from typing import NamedTuple

from asynclint.frontends.amdgcn.decoding import Decoder, Source
from asynclint.frontends.amdgcn.rows import NOT_MODELLED, Unit
from asynclint.frontends.amdgcn.syntax.program import Instruction
from asynclint.frontends.amdgcn.syntax.values import Operation, Symbol, Value
from asynclint.frontends.amdgcn.table import usual_name
from asynclint.frontends.amdgcn.text import Text
from asynclint.symbolic.terms import signed

_COMPUTED = ("s_setpc_b64", "s_swappc_b64", "s_addpc_b64")
_MAX_DISTANCE = 64  # instructions between the read of the program counter and its jump
_LITERAL = 4  # bytes from an instruction to its literal, which a relocation counts from
_BYTES = -1  # in place of a position


class _Sum(NamedTuple):
    """A number of bytes, plus multiples of the addresses of some positions."""

    parts: Counter[int]
    is_in_table: bool = False  # it is the address of the table entry that holds this

    def plus(self, other: _Sum, sign: int = 1) -> _Sum:
        parts = Counter(self.parts)
        parts.update({place: sign * times for place, times in other.parts.items()})
        return _Sum(
            Counter({place: n for place, n in parts.items() if n}), self.is_in_table or other.is_in_table
        )


_ZERO = _Sum(Counter())


class _Jumps:
    def __init__(self, text: Text) -> None:
        self.text = text
        self.decoder = Decoder(64)

    def address(self, position: int) -> _Sum:
        item = self.text.items[position]
        return _Sum(
            Counter({position: 1} if item is None or item.address is None else {_BYTES: item.address})
        )

    def expression(self, value: Value) -> _Sum | None:
        if isinstance(value, int):
            return _Sum(Counter({_BYTES: signed(value, 32)}))
        if isinstance(value, Symbol) and value.name in self.text.labels:
            is_in_table = "got" in (value.relocation or "")
            is_low = "abs" not in (value.relocation or "") and not (value.relocation or "").endswith("hi")
            return (
                self.address(self.text.labels[value.name])._replace(is_in_table=is_in_table)
                if is_low
                else None
            )
        if not isinstance(value, Operation) or len(value.operands) != 2:
            return None
        if value.operator == "&" and value.operands[1] == 0xFFFF_FFFF:
            return self.expression(value.operands[0])
        a, b = map(self.expression, value.operands)
        return a.plus(b, 1 if value.operator == "+" else -1) if a and b and value.operator in "+-" else None

    def source(self, source: Source, position: int, known: dict[int, _Sum]) -> _Sum | None:
        if source.registers or source.written is None:
            return known.get(source.registers.start)
        value = self.expression(source.written.value)
        if value and sum(times for place, times in value.parts.items() if place != _BYTES) == 1:
            return value.plus(self.address(position), -1).plus(_Sum(Counter({_BYTES: _LITERAL})), -1)
        return value

    def result(self, name: str, position: int, sources: list[_Sum | None]) -> _Sum | None:
        """The low word of an instruction's result. The high one is taken to follow it."""
        if name == "s_getpc_b64":
            return self.address(position + 1)
        known = [each for each in sources if each]
        if len(known) != len(sources) or not known:
            return None
        if name in ("s_add_u32", "s_add_i32", "s_add_u64", "s_sub_u32", "s_sub_i32") and len(known) == 2:
            return known[0].plus(known[1], 1 if "add" in name else -1)
        if name == "s_abs_i32":
            # Its sign is that of the distance, which the order of the two positions gives.
            order = sum(place * times for place, times in known[0].parts.items() if place != _BYTES)
            return known[0] if (order or known[0].parts[_BYTES]) >= 0 else _ZERO.plus(known[0], -1)
        if (
            name in ("s_load_dwordx2", "s_load_b64")
            and known[0].is_in_table
            and not any(known[-1].parts.values())
        ):
            return known[0]._replace(is_in_table=False)
        return known[0] if name in ("s_mov_b32", "s_mov_b64") else None

    def run_up_to(self, jump: int, entered: set[int]) -> list[tuple[int, Instruction]]:
        """The instructions that always run directly before a jump, and the jump."""
        found: list[tuple[int, Instruction]] = []
        for position in range(jump, max(jump - _MAX_DISTANCE, -1), -1):
            if not isinstance(item := self.text.items[position], Instruction):
                break
            row = self.decoder.decode(item).row
            if position != jump and (row is NOT_MODELLED or (row.unit is Unit.CONTROL and not row.test)):
                break
            found.append((position, item))
            if position in entered:
                break
        return found[::-1]

    def target(self, jump: int, entered: set[int]) -> tuple[int, range] | None:
        """Where a computed jump goes, and the positions that must not be jumped into for that to hold."""
        known: dict[int, _Sum] = {}
        first: dict[int, int] = {}  # where the computation of each register starts
        value, start = None, jump
        for position, item in self.run_up_to(jump, entered):
            decoded, name = self.decoder.decode(item), usual_name(item.mnemonic)
            read = decoded.sources[len(decoded.row.results) :]
            sources = [self.source(each, position, known) for each in read]
            start = min(
                (first.get(each.registers.start, position) for each in read if each.registers),
                default=position,
            )
            if position == jump:
                value = sources[0] if sources else None
                value = value.plus(self.address(jump + 1)) if value and name == "s_addpc_b64" else value
                break
            result = self.result(name, position, sources)
            known = {register: each for register, each in known.items() if not decoded.fills >> register & 1}
            if result and decoded.fills:
                written = decoded.sources[0].registers.start
                known[written], first[written] = result, start
        if value is None or value.is_in_table:
            return None
        parts = {place: times for place, times in value.parts.items() if times}
        if list(parts) == [_BYTES]:
            items = enumerate(self.text.items)
            place = next((n for n, item in items if item and item.address == parts[_BYTES]), None)
        else:
            place = next(iter(parts)) if list(parts.values()) == [1] else None
        return None if place is None else (place, range(start + 1, jump + 1))


def resolve_jumps(text: Text) -> None:
    """Fills `text.jumps`. Raises `AssemblyError` for a malformed instruction on the way to a far jump."""
    computed = []
    for position, item in enumerate(text.items):
        if isinstance(item, Instruction):
            if item.target is not None and item.target.name in text.labels:
                text.jumps[position] = text.labels[item.target.name]
            elif "pc_" in item.mnemonic and usual_name(item.mnemonic) in _COMPUTED:
                computed.append(position)
    jumps, entered = _Jumps(text), set(text.jumps.values())
    found = {position: target for position in computed if (target := jumps.target(position, entered))}
    entered = {target for target, _ in found.values()}
    text.jumps.update(
        (position, target) for position, (target, run) in found.items() if entered.isdisjoint(run)
    )
