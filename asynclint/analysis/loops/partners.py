"""Finds the loops in which groups of waves keep step, such as a producer's and a consumer's.

Their cycle counts are widened together, and keep their difference: the *lead*. That shows that both loops
end after the same number of trips. These are guesses at what to keep, so a wrong one costs only precision.
"""

from collections.abc import Iterator
from math import inf

from asynclint.analysis.effort import Hints
from asynclint.analysis.policy import Policy
from asynclint.analysis.state.group import LoopFrame
from asynclint.analysis.state.workgroup import State
from asynclint.cfg.structure import Loop
from asynclint.symbolic.path_condition import Constraint, PathCondition, constraint
from asynclint.symbolic.terms import Symbol, sub

MAX_LEAD = 16  # cycles


def is_coupled(hints: Hints, loop: Loop) -> bool:
    """Whether other groups wait for this loop. How long it runs matters even once they have ended."""
    return hints.splits and loop.barrier_depth > 0


def _lead(path: PathCondition, own: LoopFrame, other: LoopFrame) -> Constraint | None:
    apart = sub(own.cycle_count.term, other.cycle_count.term)
    low, high = path.range(apart)
    found = constraint(apart, low, high) if low == high and abs(low) <= MAX_LEAD else None
    return found if isinstance(found, Constraint) else None


def leads(path: PathCondition, own: LoopFrame, others: list[LoopFrame]) -> list[Constraint]:
    """How many cycles a loop is ahead of each of some others, where that is a known small number."""
    return [lead for other in others if (lead := _lead(path, own, other))]


def _limits(loop_frame: LoopFrame) -> set[Symbol]:
    """The unknowns that a loop's cycle count was compared with."""
    return {each for guard in loop_frame.guards for each in guard.form.symbols if each.role != "cycle_count"}


def _stays_outside(policy: Policy, own: Loop, frames: list[LoopFrame]) -> bool:
    """Whether a group has no loop like an innermost one, as a wave that only stores each tile has none."""

    def inner_limits(loop: Loop | None) -> set[Symbol]:
        inputs = policy.trip_inputs.get(loop, set()) if loop else set()
        return {each for each in inputs if each.role != "cycle_count"}

    wanted = inner_limits(own.parent)
    return bool(wanted) and not inner_limits(own) and all(inner_limits(e.loop) != wanted for e in frames)


def partners_of(state: State, policy: Policy, own: LoopFrame) -> list[LoopFrame]:
    """For each other group, its loop that keeps step with this one. Empty unless each busy group has one."""
    found = []
    for group in state.groups[1:]:
        frames = [each for each in group.loop_frames if each.loop.barrier_depth]
        if not frames or not group.waves & ~state.barriers.arrived:
            continue
        alike = [each for each in frames if each.guards and _limits(each) == _limits(own)]
        if not alike and _stays_outside(policy, own.loop, frames):
            continue
        depth = own.loop.barrier_depth
        partner = min(alike, key=lambda each: abs(each.loop.barrier_depth - depth), default=None)
        if not own.guards or partner is None or not _lead(state.path, own, partner):
            return []
        found.append(partner)
    return found


def _cycles_left(path: PathCondition, loop_frame: LoopFrame) -> Iterator[float]:
    """For each test that a loop's cycle count runs towards, the most cycles until it turns."""
    for form, low, high in loop_frame.guards:
        step = dict(form.parts).get((loop_frame.cycle_count,))
        if isinstance(step, int) and (high if step > 0 else -low) != inf:
            least, most = path.range(form)
            yield (high - least if step > 0 else most - low) / abs(step)


def ends_soon(path: PathCondition, loop_frame: LoopFrame) -> bool:
    """Whether a test of a loop is sure to turn within a few cycles. Widening would lose when it does."""
    return any(left <= MAX_LEAD for left in _cycles_left(path, loop_frame))


def give_way(state: State, loop_frame: LoopFrame) -> None:
    """Lets the other groups run, if this one may be spinning until they change something.

    Else the fixpoint would end the path in this loop, with their steps unchecked. A loop that waits at a
    barrier takes turns anyway.
    """
    may_spin = state.groups[1:] and loop_frame.cycles > 1 and not loop_frame.loop.barrier_depth
    if may_spin and not list(_cycles_left(state.path, loop_frame)):
        state.groups.append(state.groups.pop(0))
