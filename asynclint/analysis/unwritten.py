"""Replays a kernel to find reads of LDS bytes that nothing has written, whose value is used."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import chain
from math import inf
from operator import or_
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asynclint.analysis.control.skew import perform
from asynclint.analysis.effort import Hints
from asynclint.analysis.inputs import Inputs, likely_inputs, other_inputs
from asynclint.analysis.layout import Layout
from asynclint.analysis.machine import Machine
from asynclint.analysis.policies.replay import Memory, ReplayPolicy
from asynclint.analysis.prove import Outcome, Proof, Witnessed
from asynclint.analysis.replay import replay
from asynclint.analysis.state.scoreboard import IssuedAccess
from asynclint.analysis.state.workgroup import State
from asynclint.analysis.steps import STEPS
from asynclint.analysis.trace import Candidate, EventKind, Hazard, Occurrence, Record
from asynclint.cfg.probes.moves import Element, Move, Probe, key_of
from asynclint.cfg.program import Program
from asynclint.ir.effects import Access, Assume, Effect, Transfer
from asynclint.semantics.extents import ANY_GRID, is_block_id
from asynclint.symbolic.footprints import Footprint
from asynclint.symbolic.path_condition import Constraint, constraint
from asynclint.symbolic.substitution import assign
from asynclint.symbolic.terms import Poly, atoms_of, mul
from asynclint.symbolic.threads import Threads, lowest, members

RULE = "unwritten-read"
_LARGE = 1024
_STEPS = 150_000  # for all replays of one search


@dataclass(eq=False)
class _Read:
    """One run of a read that takes unwritten bytes."""

    effect: Access | Transfer
    footprint: Footprint
    unwritten: int
    iteration: tuple[int, ...]
    time: int  # its place in the trace

    @cached_property
    def _flags(self) -> NDArray[np.bool_]:
        """For each thread, and each byte that it reads: whether that is unwritten."""
        threads, size = self.footprint.threads, self.footprint.high + 1
        packed = np.frombuffer(self.unwritten.to_bytes(size // 8 + 1, "little"), np.uint8)
        is_unwritten, columns = np.unpackbits(packed, bitorder="little").astype(np.bool_), []
        for run in self.footprint.runs:
            offsets = threads.array(run.start)[..., None] + np.arange(run.width)
            inside = threads.mask(run.lanes)[..., None] & (offsets >= 0) & (offsets < run.size)
            columns.append(inside & is_unwritten[np.where(inside, run.origin + offsets, 0)])
        return np.concatenate(columns, axis=-1)

    def lanes(self, number: int = 0, of: int = 1) -> int:
        """The threads in which one of so many equal parts of the value has unwritten bytes."""
        width, rest = divmod(self._flags.shape[-1], of)
        part = self._flags if rest else self._flags[..., number * width : (number + 1) * width]
        return self.footprint.threads.lanes_of(part.max(axis=-1))


class _Taint(NamedTuple):
    """Where a value holds unwritten bytes of a read."""

    read: _Read
    lanes: int
    is_mixed: bool = False  # only some lanes of each of these waves have them


type _Taints = list[_Taint]


def _whole_waves(threads: Threads, lanes: int) -> int:
    """Narrows some threads to the waves that have all of theirs among them."""
    everyone = threads.lanes_in(threads.waves_with(lanes))
    return threads.lanes_in(threads.waves_with(lanes) & ~threads.waves_with(everyone & ~lanes))


def _narrowed(threads: Threads, taints: _Taints, lanes: int) -> _Taints:
    """Keeps what is sure to be in some lanes, and for each lane only the first run of each read."""
    found, taken = [], dict[tuple[Effect, bool], int]()
    for each in taints:
        key = (each.read.effect, each.is_mixed)
        if (
            kept := each.lanes
            & (_whole_waves(threads, lanes) if each.is_mixed else lanes)
            & ~taken.get(key, 0)
        ):
            found.append(each._replace(lanes=kept))
            taken[key] = taken.get(key, 0) | kept
    return found


class TrackingPolicy(ReplayPolicy):
    """Keeps the bytes that are written so far, and follows the others through the probes."""

    def __init__(self, program: Program, hints: Hints, memory: Memory, follows_values: bool = True) -> None:
        super().__init__(hints, memory)
        self._layout, self._threads = Layout(program.context), program.context.threads
        self._follows_values = follows_values  # or else each value counts as used
        self._written = 0
        self._taints: dict[Hashable, _Taints] = {}  # by the key of a read, or the target of a move

    def keeps(self, is_certain: bool) -> bool:
        return True  # a write that may happen counts

    def alarm(self, state: State, occurrence: Occurrence, exact: bool, hint: Constraint | bool) -> None:
        return

    def trace(
        self,
        state: State,
        kind: EventKind,
        effect: Effect | None,
        waves: int,
        touch: IssuedAccess | None = None,
        subject: int = -1,
    ) -> None:
        super().trace(state, kind, effect, waves, touch, subject)
        if kind != "step" or not isinstance(effect, Access | Transfer):
            return
        active, touched = state.groups[0].active.lanes, 0
        found: _Taints = []
        # The waves that a barrier holds do their part later.
        if touch:
            touched = reduce(
                or_, (touch.footprint.of_wave(n) for n in members(self._threads.waves_with(active))), 0
            )
        if effect.writes:
            self._written |= touched
        elif touch and touch.exact and _is_checked(effect) and (unwritten := touched & ~self._written):
            read = _Read(effect, touch.footprint, unwritten, self.iteration(state), len(self.record.trace))
            found.append(_Taint(read, read.lanes() & active))
        if self._follows_values and isinstance(effect, Access):
            self._assign(key_of(effect), active, found)
        else:
            self._report(found)

    def _assign(self, target: Hashable, lanes: int, taints: _Taints) -> None:
        old = _narrowed(self._threads, self._taints.get(target, []), self._threads.all_lanes & ~lanes)
        self._taints[target] = old + taints

    def _report(self, taints: _Taints) -> None:
        for read, lanes, _ in taints:
            wave, hazard = lowest(lanes) // self._threads.wave_size, Hazard(RULE, read.effect)
            if hazard not in self.record.occurrences:
                shown = self._layout.spell(read.unwritten & read.footprint.of_wave(wave))
                self.record.occurrences[hazard] = Occurrence(
                    hazard, wave, "", shown, iteration=read.iteration
                )

    def _taints_of(self, source: Hashable) -> _Taints:
        if not isinstance(source, Element):
            return self._taints.get(source, [])
        whole = self._taints.get(source.read, [])
        return [_Taint(read, lanes & read.lanes(source.number, source.of)) for read, lanes, _ in whole]

    def _passed(self, move: Move, lanes: int) -> _Taints:
        threads, given = self._threads, list(map(self._taints_of, move.sources))
        taints = sorted(chain(*given), key=lambda each: (each.read.time, *each[1:]))
        if move.kind == "all":
            for source in given:
                lanes &= reduce(or_, (each.lanes for each in source), 0)
        taints = _narrowed(threads, taints, lanes)
        if move.kind != "mixed":
            return taints
        spread = ((each, threads.lanes_in(threads.waves_with(each.lanes))) for each in taints)
        return [_Taint(each.read, whole, each.is_mixed or each.lanes != whole) for each, whole in spread]

    def run_probe(self, machine: Machine, probe: Probe, enabled: tuple[int, ...]) -> None:
        """`enabled` has the threads that are sure to make each move."""
        active = machine.group.active.lanes
        results: dict[Hashable, _Taints] = {}
        for move, lanes in zip(probe.moves, enabled, strict=True):
            results.setdefault(move.target, []).extend(self._passed(move, lanes & active))
        self._report(results.pop(None, []))
        for target, taints in results.items():
            self._assign(target, active, taints)


def _is_checked(effect: Access | Transfer) -> bool:
    """A tensor store skips parts of its tile, and an atomic load may wait for its value to come."""
    return effect.tile is None if isinstance(effect, Transfer) else not effect.ordered


def _probe(machine: Machine, probe: Probe) -> None:
    resolver, policy, guard = machine.resolver, machine.policy, machine.group.active.guard
    assert isinstance(policy, TrackingPolicy)
    masks = (resolver.now_if_known(resolver.simplify(machine.value(each.mask))) for each in probe.moves)
    enabled = tuple(machine.where(mul(mask, guard))[0] for mask in masks)
    perform(machine, partial(policy.run_probe, enabled=enabled), probe)


STEPS[Probe] = _probe


def _assumed(program: Program) -> Iterator[Constraint]:
    """The assumptions at the kernel's start, as far as each is one comparison."""
    for step in program.blocks[0].steps:
        if isinstance(step, Assume) and isinstance(step.condition, Poly):
            test = atoms_of(step.condition)[-1]
            holds = assign(step.condition, test.term, 1) == 1
            ranges = {("negative", True): (-inf, -1), ("negative", False): (0, inf), ("zero", True): (0, 0)}
            if (span := ranges.get((test.kind, holds))) and isinstance(
                found := constraint(test.args[0], *span), Constraint
            ):
                yield found


def _launched(inputs: Inputs) -> Inputs:
    """Moves to the first block, unless the grid is stated: a block past its end has nothing to load."""
    chosen = dict(inputs.arguments)
    first = {each: int(each.bounds[0]) for each in chosen if is_block_id(each) and each.bounds[1] >= ANY_GRID}
    return inputs._replace(arguments=tuple((chosen | first).items()))


def find_unwritten(proof: Proof, follows_values: bool = True) -> Outcome:
    """Replays the program of a proof on small sizes, random values and zeros. It proves nothing."""
    program, assumed = proof.program, [Candidate(tuple(_assumed(proof.program)), ())]
    hints = replace(proof.hints, tracked=set())
    outcome = Outcome(proof._replace(record=Record(), hints=hints), budget=_STEPS)
    policy = partial(TrackingPolicy, program, follows_values=follows_values)
    # Any argument may decide which bytes are written.
    anywhere = [Candidate(tuple(Constraint(each.term, -inf, inf) for each in program.inputs), ())]
    proposed = (
        other_inputs(program.inputs, assumed, program.has_loads),
        likely_inputs(program.inputs, assumed),
    )
    for inputs in dict.fromkeys(map(_launched, chain(*proposed))):
        if outcome.budget <= 0:
            break
        result = replay(program, hints, inputs, policy)
        outcome.budget -= result.steps
        for hazard, occurrence in result.record.occurrences.items():
            if hazard.identity not in outcome.witnessed:
                outcome.witnessed[hazard.identity] = Witnessed(occurrence, result)
                outcome.proof.record.candidates[hazard] = anywhere
                outcome.tried.add(inputs)
    return outcome


def needs_small_sizes(search: Outcome, hazard: Hazard) -> bool:
    """Whether a read takes only written bytes once each argument of the witnesses is large."""
    program, policy = search.proof.program, partial(TrackingPolicy, search.proof.program)
    larger = {
        old._replace(arguments=tuple((each, n if is_block_id(each) else _LARGE) for each, n in old.arguments))
        for old in search.tried
    }
    records = (replay(program, search.proof.hints, each, policy).record for each in larger)
    return all(
        hazard not in record.occurrences and any(each.effect is hazard.effect for each in record.trace)
        for record in records
    )
