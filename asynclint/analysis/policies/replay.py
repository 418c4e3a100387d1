"""Runs a kernel on one input. It follows one path, keeps a trace, and errs towards no hazard."""

from itertools import takewhile
from math import inf
from operator import itemgetter
from random import Random

import numpy as np

from asynclint.analysis.control.branches import may_hang
from asynclint.analysis.effort import REPLAY, Hints
from asynclint.analysis.inputs import BUFFER_BITS, Inputs
from asynclint.analysis.layout import Layout
from asynclint.analysis.loops.acceleration import skip_cycles
from asynclint.analysis.machine import Machine
from asynclint.analysis.policy import Policy
from asynclint.analysis.resolver import Resolver
from asynclint.analysis.state.group import Env, LoopFrame, Note
from asynclint.analysis.state.scoreboard import IssuedAccess
from asynclint.analysis.state.workgroup import State
from asynclint.analysis.trace import Event, EventKind, Occurrence
from asynclint.cfg.program import Exit, Program, SlicedBlock
from asynclint.cfg.structure import Loop
from asynclint.ir.effects import Define, Effect, Unknown
from asynclint.source.errors import GaveUp
from asynclint.source.operations import Operation
from asynclint.symbolic.footprints import Footprint, first_shared
from asynclint.symbolic.path_condition import Constraint
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Lanes, Poly, Symbol, Term, signed, symbols, vector

_NOISE = (0, 0, 1, 1, 2, 3, 4, 5, 7)


class Memory:
    """Global memory. Each pointer argument gets an address, far from the others."""

    def __init__(self, program: Program, inputs: Inputs) -> None:
        pointers = [each for each in program.context.inputs.values() if each.role == "pointer"]
        self.addresses: Env = {each: n << BUFFER_BITS for n, each in enumerate(pointers, 1)}
        self._names = {value: symbol.name for symbol, value in (*inputs.arguments, *self.addresses.items())}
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

    def _fill(self, address: int, bits: int, value: int) -> int:
        """Gives the bytes that have no value yet theirs from `value`. Returns what a load then gets."""
        places = range((bits + 7) // 8)
        word = sum(self.bytes.setdefault(address + n, value >> 8 * n & 0xFF) << 8 * n for n in places)
        return signed(word, bits) if bits > 1 else word & 1

    def _at(self, address: int, bits: int) -> int | None:
        start = address >> BUFFER_BITS << BUFFER_BITS
        if start <= 0:
            return None
        name = f"{self._names.get(start, f'memory at {start:#x}')}[{address - start:+}]"
        value = self._fill(address, bits, Random(f"{self.noise} {name}").choice(_NOISE) if self.noise else 0)
        if value:
            self.read[name] = max(self.read.get(name, (0, 0)), (bits, value))
        return value

    def load(self, resolver: Resolver, address: Term, bits: int) -> Term | None:
        if any(symbol.role != "cycle_count" for symbol in symbols(address)):
            return None
        # Memory that is 0 throughout does not tie a replay to one cycle.
        if self.is_zero:
            return 0
        address = resolver.now(address)
        if not isinstance(address, Lanes):
            return self._at(address, bits) if isinstance(address, int) else None
        distinct, places = np.unique(address.array, return_inverse=True)
        values = [self._at(int(each), bits) for each in distinct]
        return None if None in values else vector(np.array(values)[places].reshape(address.array.shape))


class ReplayPolicy(Policy):
    """Records only the hazards that are certain to happen, and the trace that leads to them."""

    idle_steps = (Exit,)
    max_skew = inf
    until: Operation | None = None  # the run ends at the first error of this op

    def __init__(self, hints: Hints, memory: Memory) -> None:
        super().__init__(REPLAY, hints)
        self._memory = memory
        self._log: list[tuple[Note, Env]] = []  # each decision, with the cycle counts at the time

    def keeps(self, is_certain: bool) -> bool:
        return is_certain

    def counting_lanes(self, sure: int, may: int) -> int:
        return may  # a wait that may run does, so that no race is made up

    def load(self, machine: Machine, define: Define, address: Term) -> Term | None:
        return (
            None if define.source == "opaque" else self._memory.load(machine.resolver, address, define.bits)
        )

    def can_skip(self, unknown: Unknown) -> bool:
        return False  # nothing that follows is sure enough for an error

    def evaluate(self, resolver: Resolver, term: Term) -> Term:
        return resolver.now(term)

    def can_mask(self, block: SlicedBlock) -> bool:
        return not may_hang(block)

    def note(self, state: State, note: Note) -> None:
        self._log.append((note, state.path.exact))

    def carry_irregular(self, machine: Machine, loop: Loop, variable: Symbol, value: Term) -> Term:
        value = machine.resolver.now(value)
        return machine.program.context.varying if isinstance(value, Poly) and value.opaque else value

    def end_cycle(self, machine: Machine, loop_frame: LoopFrame, notes: tuple[Note, ...]) -> None:
        skip_cycles(machine, self._log)

    def alarm(self, state: State, occurrence: Occurrence, exact: bool, hint: Constraint | bool) -> None:
        if not exact:
            return
        occurrence = occurrence._replace(time=len(self.record.trace))
        if occurrence.hazard in self.record.occurrences:
            self.record.repeats.append(occurrence)
        else:
            self.record.occurrences[occurrence.hazard] = occurrence._replace(iteration=self.iteration(state))
        if occurrence.hazard.effect.op is self.until and occurrence.hazard.is_error:
            raise GaveUp("the error that was looked for is seen", "")

    def iteration(self, state: State) -> tuple[int, ...]:
        if state.skew.running is not None:
            return state.skew.running.iteration
        found = []
        for loop_frame in state.groups[0].loop_frames:
            cycles = state.path.exact.get(loop_frame.cycle_count, 0) if loop_frame.cycles else 0
            if isinstance(cycles, int):
                found.append(self.hints.period(loop_frame.loop) * cycles + loop_frame.phase)
        return tuple(found)

    def spell(self, layout: Layout, first: Footprint, owner: int, second: Footprint, wave: int) -> str:
        return layout.spell_range(*first_shared(first, owner, second, wave))

    def trace(
        self,
        state: State,
        kind: EventKind,
        effect: Effect | None,
        waves: int,
        touch: IssuedAccess | None = None,
        subject: int = -1,
    ) -> None:
        iteration = () if kind == "exit" else self.iteration(state)
        self.record.trace.append(Event(kind, effect, waves, iteration, touch, subject))
