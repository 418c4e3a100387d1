"""Proves a kernel, or finds witnesses: the fixpoint proposes hazards, and replays confirm them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from asynclint.analysis.effort import COARSE, PATIENT, USUAL, Effort, Hints, Restart
from asynclint.analysis.inputs import Inputs, likely_inputs, other_inputs
from asynclint.analysis.machine import Machine
from asynclint.analysis.record import Hazard, Lead, Record, Sighting
from asynclint.analysis.replay import Replay, replay
from asynclint.analysis.running import run
from asynclint.domain.effects import Define, Unknown
from asynclint.domain.limits import GaveUp
from asynclint.flow.program import Program
from asynclint.flow.slicing import Slicer

_ONLY_IF_PROVABLE = "source-out-of-bounds"
_MAX_RESTARTS = 40
_REPLAY_STEPS = 250_000  # for all replays of a kernel


class Proof(NamedTuple):
    """One attempt. With no leads in its record and no `stop`, the kernel is safe on all inputs."""

    program: Program
    hints: Hints
    record: Record
    stop: GaveUp | None


class Witnessed(NamedTuple):
    sighting: Sighting
    replay: Replay


@dataclass
class Outcome:
    proof: Proof
    witnessed: dict[tuple[object, ...], Witnessed] = field(default_factory=dict)
    tried: set[Inputs] = field(default_factory=set)
    budget: int = _REPLAY_STEPS

    @property
    def open(self) -> dict[Hazard, list[Lead]]:
        """The hazards that are neither excluded nor witnessed."""
        leads = self.proof.record.leads
        return {
            h: leads[h] for h in leads if h.identity not in self.witnessed and h.rule != _ONLY_IF_PROVABLE
        }

    def confirm(self, hazard: Hazard | None, candidates: Iterable[Inputs]) -> None:
        for inputs in () if hazard and hazard.identity in self.witnessed else candidates:
            if self.budget <= 0:
                return
            if inputs not in self.tried:
                self.tried.add(inputs)
                result = replay(self.proof.program, self.proof.hints, inputs)
                self.budget -= 100 + len(result.record.trace)
                for each, sighting in result.record.sightings.items():
                    self.witnessed.setdefault(each.identity, Witnessed(sighting, result))
                if hazard and hazard.identity in self.witnessed:
                    return


def prove(slicer: Slicer, effort: Effort = USUAL, earlier: Proof | None = None) -> Proof:
    hints, program = Hints(), earlier.program if earlier else slicer.program()
    if earlier:
        hints = replace(earlier.hints, periods=dict(earlier.hints.periods), rotations={}, wild=set())
    for _ in range(_MAX_RESTARTS):
        if hints.tracked != program.sources.keys():
            program = slicer.program(hints.tracked)
        machine = Machine(program, effort, hints)
        try:
            run(machine)
        except Restart:
            continue
        except GaveUp as stop:
            return Proof(program, hints, machine.record, stop)
        return Proof(program, hints, machine.record, None)
    return Proof(
        program,
        hints,
        machine.record,
        GaveUp("its loops do not settle into a cycle", "simplify its ring indices"),
    )


def _is_better(new: Proof, old: Proof) -> bool:
    return new.stop is None and (old.stop is not None or len(new.record.leads) < len(old.record.leads))


def analyse(slicer: Slicer) -> Outcome:
    proof = prove(slicer)
    if proof.stop is not None and _is_better(coarse := prove(slicer, COARSE, proof), proof):
        proof = coarse
    outcome = Outcome(proof)
    program = proof.program
    for hazard, leads in proof.record.leads.items():
        outcome.confirm(hazard, likely_inputs(program.inputs, leads))
    is_blind = any(isinstance(step, Unknown) for step in program.steps)
    if (
        outcome.open
        and not outcome.witnessed
        and not is_blind
        and _is_better(patient := prove(slicer, PATIENT, proof), proof)
    ):
        outcome.proof = patient
        for hazard, leads in outcome.open.items():
            outcome.confirm(hazard, likely_inputs(patient.program.inputs, leads))
    inputs = outcome.proof.program.inputs
    has_loads = any(isinstance(step, Define) and step.source in ("load", "data") for step in program.steps)
    for hazard, leads in outcome.open.items():
        outcome.confirm(hazard, other_inputs(inputs, leads, has_loads))
    if outcome.proof.stop is not None and not outcome.witnessed:
        outcome.confirm(None, other_inputs(inputs, [Lead((), ())], has_loads))
    return outcome
