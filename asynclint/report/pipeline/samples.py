"""Chooses the runs that show a kernel: one with a steady state, and those that reach what it does not."""

from collections.abc import Iterator
from itertools import chain

from asynclint.analysis.inputs import Inputs, likely_inputs, other_inputs
from asynclint.analysis.prove import Outcome
from asynclint.analysis.replay import Replay, replay
from asynclint.analysis.trace import Candidate
from asynclint.cfg.program import Program
from asynclint.ir.effects import Access, CounterWait, Effect, MarkWait, Transfer

_STEPS = 30_000  # no replay starts after so many
_STEADY = 6  # iterations that are enough to show a ring turn
_MAX_SAMPLES = 4


def _candidates(program: Program) -> Iterator[Inputs]:
    """The inputs to try, large sizes first. A replay skips the iterations that repeat, so they are cheap."""
    anywhere = [Candidate((), ())]
    usual = list(likely_inputs(program.inputs, anywhere))[::-1]
    seen = set()
    for inputs in chain(usual, other_inputs(program.inputs, anywhere, program.has_loads)):
        if inputs not in seen:
            seen.add(inputs)
            yield inputs


def _reached(result: Replay) -> set[Effect]:
    return {
        event.effect
        for event in result.record.trace
        if event.effect and (event.touch or isinstance(event.effect, MarkWait | CounterWait))
    }


def ends(result: Replay) -> bool:
    exited = sum(event.waves for event in result.record.trace if event.kind == "exit")
    return exited == result.layout.threads.all_waves


def _iterations(result: Replay) -> int:
    indices = (index for event in result.record.trace if event.touch for index in event.iteration)
    return min(max(indices, default=-1) + 1, _STEADY)


def choose_runs(outcome: Outcome, fragile: Outcome | None = None) -> list[Replay]:
    program = outcome.proof.program
    wanted = {step for step in program.steps if isinstance(step, Transfer | Access | MarkWait | CounterWait)}
    has_loops = any(block.loop for block in program.blocks)
    tried: list[tuple[tuple[bool, int, int], set[Effect], Replay]] = []
    budget, is_typical = _STEPS, False
    for inputs in _candidates(program):
        result = replay(program, outcome.proof.hints, inputs)
        reached = _reached(result)
        merit = (ends(result) and bool(reached), _iterations(result), len(reached))
        tried.append((merit, reached, result))
        budget -= 100 + result.steps
        wanted -= reached
        is_typical |= merit >= (True, _STEADY * has_loops, 0)
        if budget <= 0 or (is_typical and not wanted):
            break
    tried.sort(key=lambda each: each[0], reverse=True)
    chosen: list[Replay] = []
    covered: set[Effect] = set()
    for _, reached, result in tried:
        if not chosen or (reached - covered and len(chosen) < _MAX_SAMPLES):
            chosen.append(result)
            covered |= reached
    shown = {hazard.identity for result in chosen for hazard in result.record.occurrences}
    for identity, found in chain(outcome.witnessed.items(), fragile.witnessed.items() if fragile else ()):
        if identity not in shown:
            chosen.append(found.replay)
            shown.update(hazard.identity for hazard in found.replay.record.occurrences)
    return chosen
