"""Proves a kernel, or finds witnesses: the fixpoint proposes hazards, and replays confirm them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from asynclint.analysis.control.exploration import run
from asynclint.analysis.effort import BRIEF, COARSE, MAX_HAZARDS, PATIENT, USUAL, Effort, Hints, Restart
from asynclint.analysis.inputs import Inputs, likely_inputs, other_inputs
from asynclint.analysis.machine import Machine
from asynclint.analysis.policies.proof import ProofPolicy
from asynclint.analysis.replay import Replay, replay
from asynclint.analysis.trace import Candidate, Hazard, Occurrence, Record
from asynclint.cfg.program import Program
from asynclint.cfg.slicing import Slicer
from asynclint.ir.effects import Transfer, Unknown
from asynclint.source.errors import GaveUp

_ONLY_IF_PROVABLE = "source-out-of-bounds"
_MAX_RESTARTS = 40
_REPLAY_STEPS = 100_000  # for all replays of a kernel


class Proof(NamedTuple):
    """One attempt. With no candidates in its record and no `stop`, the kernel is safe on all inputs."""

    program: Program
    hints: Hints
    record: Record
    stop: GaveUp | None
    effort: Effort
    steps: int

    @property
    def is_exhausted(self) -> bool:
        """Whether the largest budget was not enough."""
        return self.stop is not None and self.effort is USUAL and self.steps > USUAL.steps


class Witnessed(NamedTuple):
    """A confirmed hazard, and the replay that shows it."""

    occurrence: Occurrence
    replay: Replay


@dataclass
class Outcome:
    """The best proof of a kernel, and the hazards that replays have confirmed."""

    proof: Proof
    witnessed: dict[tuple[object, ...], Witnessed] = field(default_factory=dict)
    tried: set[Inputs] = field(default_factory=set)
    searched: set[Candidate] = field(default_factory=set)  # the paths whose likely inputs were tried
    budget: int = _REPLAY_STEPS

    @property
    def open(self) -> dict[Hazard, list[Candidate]]:
        """The hazards that are neither excluded nor witnessed."""
        candidates = self.proof.record.candidates
        return {
            h: candidates[h]
            for h in candidates
            if h.identity not in self.witnessed and h.rule != _ONLY_IF_PROVABLE
        }

    @property
    def hazards(self) -> list[Hazard]:
        """Those that are witnessed, and those that are open."""
        return [*(each.occurrence.hazard for each in self.witnessed.values()), *self.open]

    @property
    def is_faulty(self) -> bool:
        return any(each.occurrence.hazard.is_error for each in self.witnessed.values())

    def _may_happen(self, hazard: Hazard) -> bool:
        """Rules out the bounds faults of a callee that only a replay sees: a caller passes valid indices."""
        if hazard.rule == _ONLY_IF_PROVABLE and isinstance(hazard.effect, Transfer) and hazard.effect.tile:
            return hazard in self.proof.record.candidates  # a replay's block id may lie outside the grid
        is_kernel = self.proof.program.context.launch.is_kernel
        return is_kernel or hazard.rule != "lds-out-of-bounds" or hazard in self.proof.record.candidates

    def confirm_likely(self) -> None:
        """Tries the likely inputs of each open hazard. Most share their paths with others."""
        for hazard, candidates in self.proof.record.candidates.items():
            new = [each for each in candidates if each not in self.searched]
            if new and hazard.identity not in self.witnessed and self.budget > 0:
                self.confirm(hazard, likely_inputs(self.proof.program.inputs, new))
                if hazard.identity not in self.witnessed:
                    self.searched.update(new)

    def confirm(self, hazard: Hazard | None, proposed: Iterable[Inputs]) -> None:
        """Replays the proposed inputs until one shows the hazard, or the budget ends."""
        if hazard and hazard.identity in self.witnessed:
            return
        for inputs in proposed:
            if self.budget <= 0:
                return
            if inputs not in self.tried:
                self.tried.add(inputs)
                result = replay(self.proof.program, self.proof.hints, inputs)
                self.budget -= 100 + result.steps
                for each, occurrence in result.record.occurrences.items():
                    if self._may_happen(each):
                        self.witnessed.setdefault(each.identity, Witnessed(occurrence, result))
                if hazard and hazard.identity in self.witnessed:
                    return


def prove(slicer: Slicer, effort: Effort = USUAL, earlier: Proof | None = None) -> Proof:
    """Makes one attempt at a proof, and restarts it whenever it learns a hint."""
    hints, program = Hints(), earlier.program if earlier else slicer.program()
    if earlier:
        hints = Hints(
            splits=earlier.hints.splits, unbundled=earlier.hints.unbundled, tracked=set(earlier.hints.tracked)
        )
        hints.needs_uses = earlier.stop is not None  # its replays go where no proof has been
    if effort.frugal:
        hints.aperiodic |= program.predicate_only
    spent = 0
    for _ in range(_MAX_RESTARTS):
        if hints.needs_uses:
            slicer.follow_uses()
        if hints.tracked != program.sources.keys() or hints.needs_uses > program.follows_uses:
            program = slicer.program(hints.tracked)
        machine = Machine(program, ProofPolicy(program, effort, hints), {})
        machine.budget.spent = spent
        try:
            run(machine)
        except Restart:
            if machine.budget.spent - spent > effort.steps // 2:  # only a late restart is paid for
                spent = machine.budget.spent
            hints.share_periods(block.loop for block in program.blocks if block.heads and block.loop)
            if hints.splits and effort is BRIEF:  # waves that run apart seldom fit in a brief attempt
                effort = USUAL
            continue
        except GaveUp as stop:
            return Proof(program, hints, machine.policy.record, stop, effort, machine.budget.spent)
        return Proof(program, hints, machine.policy.record, None, effort, machine.budget.spent)
    unsettled = GaveUp("its loops do not settle into a cycle", "simplify its ring indices")
    return Proof(program, hints, machine.policy.record, unsettled, effort, machine.budget.spent)


def _is_better(new: Proof, old: Proof) -> bool:
    """Whether a new attempt should replace the old one."""
    if old.stop is not None:
        return new.stop is None or new.effort is USUAL
    return new.stop is None and (
        len(new.record.candidates) <= len(old.record.candidates) or old.effort.coarse
    )


def _is_worth_trying(effort: Effort, outcome: Outcome) -> bool:
    """Whether an effort addresses what kept the best attempt so far from a verdict."""
    proof = outcome.proof
    if len(proof.record.candidates) >= MAX_HAZARDS or effort is proof.effort:
        return False
    if proof.stop is not None:
        return effort is not PATIENT
    if not outcome.open or proof.program.of[Unknown] or outcome.is_faulty:
        return False
    return effort is (USUAL if proof.effort is COARSE else PATIENT)


def analyse(slicer: Slicer, like: Proof | None = None) -> Outcome:
    """Proves a kernel with rising effort, and looks for a witness of each hazard that remains.

    `like` is a proof of the kernel under another model or at another size. It tells which attempts would be
    in vain.
    """
    is_hopeless = like is not None and like.is_exhausted
    outcome = Outcome(prove(slicer, COARSE if is_hopeless or (like and like.effort is COARSE) else BRIEF))
    program = outcome.proof.program
    outcome.confirm_likely()
    for effort in () if is_hopeless else (COARSE, USUAL, PATIENT):
        if _is_worth_trying(effort, outcome) and _is_better(
            other := prove(slicer, effort, outcome.proof), outcome.proof
        ):
            outcome.proof = other
            outcome.confirm_likely()
    inputs = outcome.proof.program.inputs
    if outcome.is_faulty:  # what is still open is most likely the same fault
        outcome.budget = min(outcome.budget, _REPLAY_STEPS // 10)
    exhausted: set[tuple[Candidate, ...]] = set()
    for hazard, candidates in outcome.open.items():
        if tuple(candidates) not in exhausted and outcome.budget > 0:
            outcome.confirm(hazard, other_inputs(inputs, candidates, program.has_loads))
            if hazard.identity not in outcome.witnessed:
                exhausted.add(tuple(candidates))
    if outcome.proof.stop is not None and not outcome.witnessed:
        outcome.confirm(None, other_inputs(inputs, [Candidate((), ())], program.has_loads))
    return outcome
