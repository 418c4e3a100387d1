"""Inline assembly in MLIR and LLVM IR, by the same table as whole kernels.

A statement is an `asm` instruction with the immediates `text`, `constraints` and `sideeffect`. Straight code
gives that instruction its effects and its value. Code with branches gets blocks of its own ahead of it.
Of all registers, only m0 is followed from one statement to the next.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from asynclint.frontends.amdgcn.blocks import Node, Step
from asynclint.frontends.amdgcn.code import add_flow
from asynclint.frontends.amdgcn.constraints import Binding, bind
from asynclint.frontends.amdgcn.decoding import Decoder
from asynclint.frontends.amdgcn.entry import Entry
from asynclint.frontends.amdgcn.flow import Flow
from asynclint.frontends.amdgcn.jumps import resolve_jumps
from asynclint.frontends.amdgcn.masks import implies
from asynclint.frontends.amdgcn.operands import WORD_BOUNDS, OperandError, Operands
from asynclint.frontends.amdgcn.pending import Pending
from asynclint.frontends.amdgcn.registers import EXEC, M0, SCC, VSKIP, bitset, is_vector
from asynclint.frontends.amdgcn.syntax.errors import AssemblyError
from asynclint.frontends.amdgcn.syntax.program import Item
from asynclint.frontends.amdgcn.syntax.reader import read_inline
from asynclint.frontends.amdgcn.text import Text
from asynclint.frontends.amdgcn.values import RegisterValues
from asynclint.frontends.amdgcn.words import half_of, joined
from asynclint.ir.builder import Block, Builder
from asynclint.ir.effects import (
    BarrierWait,
    CounterWait,
    Define,
    Effect,
    End,
    Fence,
    GlobalAccess,
    Signal,
    Unknown,
    Use,
)
from asynclint.ir.instruction import Instruction
from asynclint.ir.types import LDS
from asynclint.ir.values import Value, leaves
from asynclint.semantics.context import Context
from asynclint.semantics.rules import effects_of, value_of
from asynclint.semantics.site import Site
from asynclint.semantics.threads import active_lanes
from asynclint.semantics.transfers import clobbered_m0
from asynclint.symbolic.substitution import first_active, read_lane
from asynclint.symbolic.terms import LANE, Term, atom, divergence, symbols

# With any of these, it matters which lanes are active, and not only that the others are left alone.
_SEES_LANES = re.compile(r"exec|cmp|_co_|64_[iu]32|lane|permute|vcc", re.IGNORECASE)
_BRANCHES = re.compile(r"branch|barrier_arrive|vskip", re.IGNORECASE)
_ADVICE = "use an intrinsic, or plain instructions whose operands are numbers and `$n`"


@lru_cache(maxsize=4096)
def _read(text: str, constants: tuple[tuple[int, int], ...], chip: str) -> list[Item]:
    return read_inline(text, dict(constants), chip)


@lru_cache(maxsize=256)
def _decoder(wave_size: int, registers: tuple[range, ...]) -> Decoder:
    return Decoder(wave_size, dict(enumerate(registers)))


class _Statement(Entry):
    """One statement, and what surrounds it. Raises `AssemblyError`."""

    is_kernel = False

    def __init__(self, site: Site) -> None:
        context, instruction = site.context, site.instruction
        super().__init__(context)
        self.site = site
        self.start = site  # where the registers get their first values
        self.bindings = bind(site.immediates["constraints"], site.type, site.operand_types)
        self.outputs = [each for each in self.bindings if each.is_output]
        constants = tuple(
            (index, value)
            for index, each in enumerate(self.bindings)
            if not each.registers and not each.is_output and isinstance(value := site.value(each.number), int)
        )
        text = Text()
        text.add(
            _read(site.immediates["text"], constants, context.chip.name), instruction.op, has_own_ops=False
        )
        resolve_jumps(text)
        # What symbols mean differs between texts, so only those without any share a decoder.
        registers = tuple(each.registers for each in self.bindings)
        has_symbols = any(getattr(item, "time", 0) for item in text.items)
        decoder = (_decoder.__wrapped__ if has_symbols else _decoder)(context.launch.wave_size, registers)
        self.flow = Flow(text, 0, decoder, context.chip, is_inline=True)
        self.last = next((node for node in self.flow.nodes if node.leaves), None)
        self.has_branches = len(self.flow.nodes) > 2 or any(
            step.decoded.row.is_per_lane for step in self.flow.steps
        )
        self.registers: RegisterValues
        self.uses: dict[Step, frozenset[int]] = {}

    def find_exec(self) -> None:
        if _SEES_LANES.search(self.site.immediates["text"]):
            self.exec = active_lanes(self.start)

    def read_straight(self) -> None:
        self.find_exec()
        self.registers = RegisterValues(self.context, self.flow, self, {})
        self.uses = self.number_uses(Pending(self.flow, self.context.chip, self))

    def add_blocks(self, builder: Builder, block: Block) -> None:
        """Puts the code between the statement and what comes before it in its block."""
        self.start = Site(self.context, Instruction("inert", self.site.op))
        after = builder.split(block, block.instructions.index(self.site.instruction))
        builder.add(block, self.start.instruction)
        self.find_exec()
        self.registers = add_flow(builder, self.context, self.flow, self, block, after)

    # What surrounds it.

    def anchor(self, step: Step) -> Instruction:
        return step if self.start is not self.site else self.site.instruction

    def load_fields(self, operands: Operands) -> dict[str, Any]:
        filled = operands.decoded.fills
        outputs = [each.number for each in self.outputs if bitset(each.registers) & filled]
        if not outputs or self.has_branches:
            return super().load_fields(operands)
        if operands.step not in self.load_numbers:
            self.load_numbers[operands.step] = next(self.context.load_numbers)
        field = outputs[0] if len(self.outputs) > 1 else None
        return {"load_result": self.load_numbers[operands.step], "field": field}

    def value(self, register: int) -> Term:
        for binding in self.bindings:
            if not binding.is_output and register in binding.registers:
                word = self._input_word(binding, register - binding.registers.start)
                if word is None:
                    break
                if is_vector(register) or divergence(word) < LANE:
                    return word
                # A scalar register takes the value of the first active lane.
                lane = first_active(active_lanes(self.start))
                return read_lane(word, lane, self.context.threads.wave_start)
        else:
            if register in (M0, VSKIP):
                return self.context.m0.term if register == M0 else 0
        like = self.context.varying if is_vector(register) else self.context.threads.wave
        return self.start.define("opaque", like, (0, 1) if register == SCC else WORD_BOUNDS)

    def _input_word(self, binding: Binding, word: int) -> Term | None:
        element, parts = binding.type.element, list(leaves(self.site.value(binding.number)))
        if element.kind == "pointer" and len(parts) == 1:
            return atom(f"word {word} of a pointer", (parts[0],), WORD_BOUNDS) if word else parts[0]
        number, word = divmod(word, max(element.bits // 32, 1))
        if element.kind != "integer" or element.bits not in (32, 64) or len(parts) != binding.type.count:
            return None
        if number >= len(parts):
            return None
        return parts[number] if element.bits == 32 else half_of(parts[number], word)

    # What it gives.

    def _is_written(self, registers: range) -> bool:
        return any(map(self.registers.is_written, registers))

    def _output(self, binding: Binding) -> Value:
        site, registers, element = self.site, binding.registers, binding.type.element
        tied = next(
            (each for each in self.bindings if not each.is_output and each.registers == registers), None
        )
        is_scalar = bool(registers) and not is_vector(registers.start)
        if registers and tied and tied.type == binding.type and not self._is_written(registers):
            return site.value(tied.number)
        is_followed = (element.kind == "integer" and element.bits in (32, 64)) or element.space == LDS
        if not is_followed or self.last is None or binding.type.width != 32 * len(registers):
            is_uniform = is_scalar and element.bits != 1  # an `i1` in SGPRs is a lane mask
            return site.fresh(binding.type, like=self.context.threads.wave if is_uniform else None)
        words = [self._final(self.last, register) for register in registers]
        parts = words if element.bits == 32 else list(map(joined, words[::2], words[1::2], strict=False))
        return tuple(parts) if binding.type.kind == "vector" else parts[0]

    def _final(self, last: Node, register: int) -> Term:
        value = self.registers.at_end(last, register, self.exec)
        # Later statements change m0, so what is made from it is computed here.
        return self.site.define("term", value) if self.context.m0 in symbols(value) else value

    def result(self) -> Value:
        values = tuple(map(self._output, self.outputs))
        if len(values) > 1 and self.site.type.kind == "struct":
            return values
        return values[0] if len(values) == 1 else self.site.fresh(self.site.type)

    def _straight_effects(self) -> Iterator[Effect]:
        for step in self.flow.steps:
            if step in self.uses:
                yield Use(step.op, self.uses[step], hidden=True)
            if step.decoded.row.effects:
                yield from step.decoded.row.effects(Operands(self.registers, step))
            if step.decoded.mnemonic.startswith("s_endpgm"):
                yield End(step.op)

    def _refusals(self) -> Iterator[str]:
        steps, registers = self.flow.reachable_steps(), self.registers
        if self._is_written(range(EXEC, EXEC + registers.mask_words)):
            if not all(
                implies(registers.exec_before(step), self.exec)
                for step in steps
                if step.decoded.row.is_vector
            ):
                yield "this assembly may run in lanes that its surroundings have switched off"
            elif self.last and registers.exec_at_end(self.last) != self.exec:
                yield "this assembly may leave EXEC changed"
        if self.flow.leaves_mode:
            yield "this assembly may leave the wave in a mode that changes later instructions"
        outputs = sum(bitset(each.registers) for each in self.outputs)
        if self.has_branches and any(step.decoded.fills & outputs for step in self.unwaited):
            yield "this assembly branches, and may end before an LDS read has filled its result"

    def effects(self) -> Iterator[Effect]:
        site = self.site
        yield from (Unknown(site.op, reason, _ADVICE) for reason in self._refusals())
        if not self.has_branches:
            yield from self._straight_effects()
        is_given = any(not each.is_output and M0 in each.registers for each in self.bindings)
        if self.last and (is_given or self.registers.is_written(M0)):
            yield Define(site.op, self.context.m0, "term", self.registers.at_end(self.last, M0, 1))
        elif any(M0 in each.registers for each in self.outputs):
            yield clobbered_m0(site)


def _statement(site: Site) -> _Statement | str:
    """The statement, or why it cannot be read."""
    known = site.context.statements
    if site.instruction not in known:
        try:
            known[site.instruction] = statement = _Statement(site)
            if not statement.has_branches:
                statement.read_straight()
        except AssemblyError as error:
            known[site.instruction] = f"this assembly is not read: {error}"
    found: _Statement | str = known[site.instruction]
    return found


def _followed(site: Site) -> _Statement | str:
    statement = _statement(site)
    if isinstance(statement, _Statement) and statement.has_branches and statement.start is statement.site:
        return "the control flow of this assembly is not followed"
    return statement


def add_branches(builder: Builder, context: Context) -> None:
    """Gives blocks to the statements that need them. Call it before any effect is asked for."""
    for block in list(builder.cfg):
        for instruction in [each for each in reversed(block.instructions) if each.opcode == "asm"]:
            if instruction.immediates["sideeffect"] and _BRANCHES.search(instruction.immediates["text"]):
                statement = _statement(Site(context, instruction))
                if isinstance(statement, _Statement) and statement.has_branches:
                    statement.add_blocks(builder, block)


@value_of("asm")
def _result(site: Site) -> Value:
    statement = _followed(site)
    with suppress(OperandError):
        if isinstance(statement, _Statement):
            return statement.result()
    return site.fresh(site.type)


@effects_of("asm")
def _effects(site: Site) -> list[Effect]:
    """Assembly without side effects may be moved, and is deleted if nothing uses its result."""
    statement, stays = _followed(site), site.immediates["sideeffect"]
    try:
        effects = (
            list(statement.effects())
            if isinstance(statement, _Statement)
            else [Unknown(site.op, statement, _ADVICE)]
        )
    except OperandError as error:
        return [Unknown(site.op, f"this assembly is not read: {error}", _ADVICE)]
    if stays or all(isinstance(each, GlobalAccess | Unknown) for each in effects):
        # The backend does not wait for what such an access loads, so it is ordered like one of any address.
        return [
            replace(each, base=None, pinned=stays and each.pinned) if isinstance(each, GlobalAccess) else each
            for each in effects
        ]
    reason = "this assembly does not declare side effects, so the compiler may move or delete it"
    only_orders = all(isinstance(each, CounterWait | Fence | Signal | BarrierWait) for each in effects)
    return [Unknown(site.op, reason, f"add `{site.immediates['sideeffect_keyword']}`", only_orders)]
