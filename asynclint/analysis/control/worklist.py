"""What the exploration keeps across paths: the states to run, the states seen, and the work left."""

from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from asynclint.analysis.effort import Effort
from asynclint.analysis.state.workgroup import State
from asynclint.cfg.program import Program, SlicedBlock
from asynclint.ir.effects import Effect
from asynclint.source.errors import GaveUp
from asynclint.symbolic.path_condition import PathCondition

_MAX_STATES_PER_BLOCK = 5_000
_PASSES = 40  # over the whole kernel, on top of the effort's own steps
_STEPS_PER_LOOP = 500  # on top of that
_ADVICE = "make fewer waits and transfers depend on unknown values"


@dataclass
class Worklist:
    """The paths that have yet to run, and the states that need not run again."""

    pending: deque[State] = field(default_factory=deque)  # each starts a round, such as an iteration
    forks: list[State] = field(default_factory=list)  # of this round, which run first, last in first out
    waiting: dict[SlicedBlock, list[State]] = field(default_factory=dict)  # at joins, for the other forks
    seen: dict[Hashable, list[PathCondition]] = field(default_factory=dict)  # by the key of the state
    # By the same key, the effects of the complete accesses, which it leaves out.
    alike: dict[Hashable, dict[Hashable, set[Effect]]] = field(default_factory=dict)
    visits: Counter[SlicedBlock] = field(default_factory=Counter)  # how many of those each block has
    has_forked: bool = False  # until then, no two paths can meet at a join

    def remember(self, key: Hashable, state: State) -> None:
        """Records a state, so that the later ones which it covers can end."""
        block = state.groups[0].block
        self.seen.setdefault(key, []).append(state.path)
        self.visits[block] += 1
        if self.visits[block] > _MAX_STATES_PER_BLOCK:
            reason = f"there are more than {_MAX_STATES_PER_BLOCK:,} different states at one place"
            raise GaveUp(reason, _ADVICE, block.op)


class Budget:
    """Limits a run by its steps, not by time, so that no verdict depends on the host."""

    def __init__(self, program: Program, effort: Effort) -> None:
        self.spent = 0
        self._stated = effort.steps
        self._limit = effort.steps + _PASSES * (len(program.steps) + len(program.blocks))
        self._limit += _STEPS_PER_LOOP * sum(block.heads for block in program.blocks)

    def spend(self, steps: int, state: State) -> None:
        """Counts steps. Past the limit, gives up at the loop that `state` is in."""
        self.spent += steps
        if self.spent > self._limit:
            loop_frames = state.groups[0].loop_frames if state.groups else ()
            place = loop_frames[-1].loop.head.op if loop_frames else None
            raise GaveUp(f"its paths were not all followed within {self._stated:,} steps", _ADVICE, place)
