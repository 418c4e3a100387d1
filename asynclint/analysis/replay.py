"""Runs a kernel on known inputs. Whatever it sees does happen."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from operator import itemgetter
from random import Random
from typing import NamedTuple

import numpy as np

from asynclint.analysis.control.exploration import run
from asynclint.analysis.effort import REPLAY, Hints, Restart
from asynclint.analysis.inputs import Inputs
from asynclint.analysis.layout import Layout
from asynclint.analysis.machine import Machine
from asynclint.analysis.state.workgroup import Env
from asynclint.analysis.trace import Record
from asynclint.cfg.program import Program, SlicedBlock
from asynclint.ir.effects import Assume
from asynclint.source.errors import GaveUp
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Lanes, Poly, Term, signed, symbols, vector

_BUFFER_BITS = 40
_NOISE = (0, 0, 1, 1, 2, 3, 4, 5, 7)


class Replay(NamedTuple):
    record: Record
    layout: Layout
    values: tuple[tuple[str, int], ...]  # the arguments, and what was loaded that is not 0
    steps: int


class _Memory:
    """Global memory. Each pointer argument gets an address, far from the others."""

    def __init__(self, program: Program, inputs: Inputs) -> None:
        self.pointers = [each for each in program.context.inputs.values() if each.role == "pointer"]
        self.addresses: Env = {each: n << _BUFFER_BITS for n, each in enumerate(self.pointers, 1)}
        self.bytes: dict[int, int] = {}  # loads of different widths share them
        for address, bits, value in sorted(inputs.memory, key=itemgetter(1)):
            if isinstance(start := substitute(address, self.addresses), int):
                # A narrower load may have fixed the low bytes. The value then at least keeps its sign.
                fixed = [self.bytes[at] for at in takewhile(self.bytes.__contains__, range(start, start + 8))]
                agrees = all(byte == value >> 8 * n & 0xFF for n, byte in enumerate(fixed))
                self._fill(start, bits, value if agrees else value << 8 * len(fixed))
        self.noise = inputs.noise
        self.is_zero = not self.noise and not any(self.bytes.values())
        self.read: dict[str, tuple[int, int]] = {}  # the widest load at each place, and its value
        self.machine: Machine

    def _fill(self, address: int, bits: int, value: int) -> int:
        """Gives the bytes that have no value yet theirs from `value`. Returns what a load then gets."""
        places = range((bits + 7) // 8)
        word = sum(self.bytes.setdefault(address + n, value >> 8 * n & 0xFF) << 8 * n for n in places)
        return signed(word, bits) if bits > 1 else word & 1

    def _at(self, address: int, bits: int) -> int | None:
        number, offset = divmod(address, 1 << _BUFFER_BITS)
        if not 0 < number <= len(self.pointers):
            return None
        name = f"{self.pointers[number - 1].name}[{offset:+}]"
        value = self._fill(address, bits, Random(f"{self.noise} {name}").choice(_NOISE) if self.noise else 0)
        if value:
            self.read[name] = max(self.read.get(name, (0, 0)), (bits, value))
        return value

    def __call__(self, address: Term, bits: int) -> Term | None:
        if any(symbol.role != "cycle_count" for symbol in symbols(address)):
            return None
        # Memory that is 0 throughout does not tie a replay to one cycle.
        if self.is_zero:
            return 0
        address = self.machine.resolver.now(address)
        if not isinstance(address, Lanes):
            return self._at(address, bits) if isinstance(address, int) else None
        distinct, places = np.unique(address.array, return_inverse=True)
        values = [self._at(int(each), bits) for each in distinct]
        return None if None in values else vector(np.array(values)[places].reshape(address.array.shape))


def _certain_assumptions(program: Program) -> Iterator[Assume]:
    """Those that every thread comes to, whichever way it branches."""
    seen: set[SlicedBlock] = set()
    block: SlicedBlock | None = program.blocks[0]
    while block is not None and block not in seen:
        seen.add(block)
        yield from (step for step in block.steps if isinstance(step, Assume) and step.condition != 0)
        block = block.exits[0].target if len(block.exits) == 1 else block.join


def _is_possible(program: Program, inputs: Inputs) -> bool:
    """Whether each argument fits its type, and meets the assumptions that a replay may stop short of."""
    for symbol, value in inputs.arguments:
        low, high = symbol.bounds
        if not max(low, -(2**63)) <= value * symbol.scale <= min(high, 2**63 - 1):
            return False
    conditions = (
        substitute(each.condition, dict(inputs.arguments)) for each in _certain_assumptions(program)
    )
    return all(isinstance(each, Poly) or each == 1 for each in conditions)


def replay(program: Program, hints: Hints, inputs: Inputs) -> Replay:
    memory = _Memory(program, inputs)
    machine = memory.machine = Machine(
        program, REPLAY, hints, memory.addresses | dict(inputs.arguments), memory
    )
    with suppress(GaveUp, Restart):  # what it saw until then stands
        if _is_possible(program, inputs):
            run(machine)
    arguments = tuple((symbol.name, value * symbol.scale) for symbol, value in inputs.arguments)
    loaded = tuple((name, value) for name, (_, value) in memory.read.items())
    return Replay(machine.record, machine.layout, arguments + loaded, machine.spent)
