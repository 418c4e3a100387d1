"""Runs a kernel on known inputs. Whatever it sees does happen."""

from contextlib import suppress
from random import Random
from typing import NamedTuple

import numpy as np

from asynclint.analysis.effort import REPLAY, Hints, Restart
from asynclint.analysis.inputs import Inputs
from asynclint.analysis.layout import Layout
from asynclint.analysis.machine import Machine
from asynclint.analysis.record import Record
from asynclint.analysis.running import run
from asynclint.domain.limits import GaveUp
from asynclint.domain.terms import Poly, Term, add, split_constant, symbols, vector
from asynclint.flow.program import Program

_NOISE = (0, 0, 1, 1, 2, 3, 4, 5, 7)


class Replay(NamedTuple):
    record: Record
    layout: Layout
    values: tuple[tuple[str, int], ...]  # the arguments, and what was loaded that is not 0


class _Memory:
    def __init__(self, inputs: Inputs) -> None:
        self.listed, self.noise = dict(inputs.memory), inputs.noise
        self.read: dict[str, int] = {}
        self.machine: Machine

    def _at(self, base: Poly, offset: int) -> int:
        name = f"{base.symbols[0].name}[{offset:+}]"
        value = self.listed.get(add(base, offset))
        if value is None:
            value = Random(f"{self.noise} {name}").choice(_NOISE) if self.noise else 0
        if value:
            self.read[name] = value
        return value

    def __call__(self, address: Term) -> Term | None:
        if any(symbol.role not in ("pointer", "clock") for symbol in symbols(address)):
            return None
        # Memory that is 0 throughout does not tie a replay to one cycle.
        if not self.noise and not any(self.listed.values()):
            return 0
        base, offsets = split_constant(self.machine.resolver.now(address))
        if not isinstance(base, Poly) or base.atom is None or base.depth:
            return None
        if isinstance(offsets, int):
            return self._at(base, offsets)
        distinct, places = np.unique(offsets.array, return_inverse=True)
        return vector(
            np.array([self._at(base, int(each)) for each in distinct])[places].reshape(offsets.array.shape)
        )


def replay(program: Program, hints: Hints, inputs: Inputs) -> Replay:
    memory = _Memory(inputs)
    machine = memory.machine = Machine(program, REPLAY, hints, dict(inputs.arguments), memory)
    with suppress(GaveUp, Restart):  # what it saw until then stands
        run(machine)
    arguments = tuple((symbol.name, value * symbol.scale) for symbol, value in inputs.arguments)
    return Replay(machine.record, machine.layout, arguments + tuple(memory.read.items()))
