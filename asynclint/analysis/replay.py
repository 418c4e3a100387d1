"""Runs a kernel on known inputs. Whatever it sees does happen."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from asynclint.analysis.control.exploration import run
from asynclint.analysis.control.worklist import Budget
from asynclint.analysis.effort import REPLAY, Effort, Hints, Restart
from asynclint.analysis.inputs import Inputs
from asynclint.analysis.layout import Layout
from asynclint.analysis.machine import Machine
from asynclint.analysis.policies.replay import Memory, ReplayPolicy
from asynclint.analysis.trace import Record
from asynclint.cfg.program import Program, SlicedBlock
from asynclint.ir.effects import Assume
from asynclint.source.errors import GaveUp
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Poly


class Replay(NamedTuple):
    """What one run on known inputs saw."""

    record: Record
    layout: Layout
    values: tuple[tuple[str, int], ...]  # the arguments, and what was loaded that is not 0
    steps: int


def _certain_assumptions(program: Program) -> Iterator[Assume]:
    """Yields the assumptions that every thread comes to, whichever way it branches."""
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


def replay(
    program: Program,
    hints: Hints,
    inputs: Inputs,
    policy: Callable[[Hints, Memory], ReplayPolicy] = ReplayPolicy,
    effort: Effort = REPLAY,
) -> Replay:
    """Runs a kernel on some inputs. Inputs that break an assumption give an empty record."""
    memory = Memory(program, inputs)
    machine = Machine(program, policy(hints, memory), memory.addresses | dict(inputs.arguments))
    machine.budget = Budget(program, effort)
    with suppress(GaveUp, Restart):  # what it saw until then stands
        if _is_possible(program, inputs):
            run(machine)
    arguments = tuple((symbol.name, value * symbol.scale) for symbol, value in inputs.arguments)
    loaded = tuple((name, value) for name, (_, value) in memory.read.items())
    return Replay(machine.policy.record, machine.layout, arguments + loaded, machine.budget.spent)
