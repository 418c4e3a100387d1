"""Merges the paths that come to a join in the same state, so that branches do not multiply the cost.

The merged path condition keeps only what all of them imply, so it covers each.
"""

from collections.abc import Hashable

from asynclint.analysis.loops.fixpoint import prune
from asynclint.analysis.resolver import cycle_counts_of
from asynclint.analysis.state.workgroup import State
from asynclint.ir.effects import Effect
from asynclint.symbolic.path_condition import PathCondition


def _key(state: State) -> Hashable:
    """Equal for states that differ only in what they know of the inputs. A loop's bookkeeping counts."""
    group = state.groups[0]
    sides = (side for frame in group.frames for side in frame.sides)
    loop_frames = (*group.loop_frames, *(each for side in sides for each in side.loop_frames))
    counts = frozenset(each for each in state.path.constraints() if cycle_counts_of(each.form))
    return (
        state.key(),
        group.notes,
        counts,
        tuple((each.known, each.cycles, each.guards) for each in loop_frames),
    )


def _hull(first: PathCondition, second: PathCondition) -> PathCondition:
    pairs = ((form, span, second.intervals.get(form)) for form, span in first.intervals.items())
    spans = {form: (min(a[0], b[0]), max(a[1], b[1])) for form, a, b in pairs if b}
    return PathCondition(
        {form: span for form, span in spans.items() if span[0] > form.bounds[0] or span[1] < form.bounds[1]}
    )


def merged(states: list[State]) -> list[State]:
    """The states at a join, each of one group, with those that are alike made one.

    It keeps the history of the first, which a witness can follow.
    """
    found: dict[Hashable, tuple[State, dict[Hashable, set[Effect]]]] = {}
    for state in states:
        prune(state)
        kept, alike = found.setdefault(_key(state), (state, {}))
        state.scoreboard.note_alike(alike)
        if kept is not state:
            kept.path = _hull(kept.path, state.path)
            kept.history.open_trips |= state.history.open_trips
    return [state for state, _ in found.values()]
