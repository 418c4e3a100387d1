"""The decisions in which a proof and a replay differ. The steps of the machine are the same for both.

A proof covers all inputs, and errs towards a hazard. A replay runs one input, and errs towards none.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

from asynclint.analysis.effort import MAX_HAZARDS, Effort, Hints, Restart
from asynclint.analysis.layout import Layout
from asynclint.analysis.state.group import Group, LoopFrame, Note
from asynclint.analysis.state.locals import Locals
from asynclint.analysis.state.scoreboard import IssuedAccess, PendingAccess
from asynclint.analysis.state.workgroup import State
from asynclint.analysis.trace import EventKind, Hazard, Occurrence, Record
from asynclint.cfg.program import SlicedBlock
from asynclint.cfg.structure import Loop
from asynclint.ir.effects import Define, Effect, Unknown
from asynclint.source.errors import GaveUp
from asynclint.symbolic.footprints import Footprint
from asynclint.symbolic.path_condition import Constraint, PathCondition
from asynclint.symbolic.terms import Atom, Poly, Symbol, Term

if TYPE_CHECKING:
    from asynclint.analysis.machine import Machine
    from asynclint.analysis.resolver import Resolver


class Policy(ABC):
    """Decides what a run does about what it does not know, and keeps what the run finds.

    A method that is not abstract does nothing, which is right for one of the two policies.
    """

    idle_steps: tuple[type, ...]  # deferred steps of which a third in a row may be dropped
    max_skew: float  # how many runs of one op a wave may fall behind, on a shared path

    def __init__(self, effort: Effort, hints: Hints) -> None:
        self.effort = effort
        self.hints = hints  # what earlier attempts learned
        self.record = Record()  # what this one finds
        self.alarms = 0  # how many hazards it has met, with repeats
        self.trip_inputs: dict[Loop, set[Symbol]] = {}  # what decides how long the loops inside each run

    @property
    def takes_bundles(self) -> bool:
        """Whether a row of accesses may run as one."""
        return False

    # What is not known

    @abstractmethod
    def keeps(self, is_certain: bool) -> bool:
        """Whether an access or a race counts: any that may happen, or only one that is certain to."""

    @abstractmethod
    def counting_lanes(self, sure: int, may: int) -> int:
        """Chooses the lanes whose waits count, from those that are sure to run and those that may."""

    @abstractmethod
    def load(self, machine: Machine, define: Define, address: Term) -> Term | None:
        """Returns the value of a load from global memory, or None if it is not tracked."""

    @abstractmethod
    def can_skip(self, unknown: Unknown) -> bool:
        """Whether a path goes on past an op that is not understood."""

    def evaluate(self, resolver: Resolver, term: Term) -> Term:
        """Tries to shrink a term that would otherwise be given up."""
        return term

    # Branches

    def split(self, cases: list[Constraint | bool]) -> None:
        """Runs the current step again under each of these assumptions."""
        return

    def decide(self, condition: Poly, path: PathCondition) -> Term:
        """Settles a uniform condition that simplifying has left open."""
        return condition

    def can_split_lanes(self, machine: Machine, guard: Term) -> bool:
        """Whether the path may be split on a divergent condition, lane by lane."""
        return False

    def before_branch(self, machine: Machine, block: SlicedBlock, condition: Poly) -> None:
        """Learns what an unknown condition is about to decide."""
        return

    @abstractmethod
    def can_mask(self, block: SlicedBlock) -> bool:
        """Whether both sides of a branch may run under masks that are not known."""

    def use_groups(self) -> NoReturn:
        """Ends this attempt, since it needs separate paths for waves that wait for each other."""
        raise Restart

    # Loops

    @abstractmethod
    def note(self, state: State, note: Note) -> None:
        """Keeps a decision that depends on a cycle count."""

    def find_period(self, division: Atom, unknowns: Locals) -> None:
        """Restarts with a longer cycle, if that makes a remainder of a counter constant in each phase."""
        return

    def first_history(self, group: Group, loop: Loop) -> tuple[object, ...]:
        """Returns the history with which a loop frame starts."""
        return ()

    def has_given_up(self, variable: Symbol) -> bool:
        """Whether a loop-carried variable is known to follow no rule."""
        return False

    def give_up_counter(self, counter: Symbol, loop: Loop) -> None:
        """Learns that a counter has left its recurrence."""
        return

    @abstractmethod
    def carry_irregular(self, machine: Machine, loop: Loop, variable: Symbol, value: Term) -> Term:
        """Returns what the next iteration gets for a value that follows no rule."""

    def forget_erratic(self, state: State, cycle_count: Symbol) -> None:
        """Drops an iteration's decisions that no later one repeats, and that would only keep paths apart."""
        return

    @abstractmethod
    def end_cycle(self, machine: Machine, loop_frame: LoopFrame, notes: tuple[Note, ...]) -> None:
        """Spares the run the later cycles of a loop that would go as this one did."""

    # Results

    def count_alarm(self, hazard: Hazard) -> None:
        """Gives up once there are too many hazards to keep."""
        self.alarms += 1
        if len(self.record.candidates or self.record.occurrences) >= MAX_HAZARDS:
            reason = f"more than {MAX_HAZARDS:,} pairs of its ops may race"
            raise GaveUp(reason, "mend the races that are reported, and check again", hazard.effect.op)

    @abstractmethod
    def alarm(self, state: State, occurrence: Occurrence, exact: bool, hint: Constraint | bool) -> None:
        """Records a hazard."""

    def iteration(self, state: State) -> tuple[int, ...]:
        """Returns the iteration of each loop that the running waves are in, for the trace."""
        return ()

    def spell(self, layout: Layout, first: Footprint, owner: int, second: Footprint, wave: int) -> str:
        """Names the bytes that two waves' footprints share, for a witness."""
        return ""

    def trace(
        self,
        state: State,
        kind: EventKind,
        effect: Effect | None,
        waves: int,
        touch: IssuedAccess | None = None,
        subject: int = -1,
    ) -> None:
        """Adds an event to the trace."""
        return

    def completed(self, state: State, cause: Effect, entries: Iterable[PendingAccess]) -> None:
        """Records the accesses that a wait completes."""
        found = self.record.completes[cause]
        for entry in entries:
            found.add(entry.touch.effect)
            self.trace(state, "complete", cause, entry.owners, entry.touch, entry.serial)

    def published(self, state: State, cause: Effect, entries: list[PendingAccess], waves: int) -> None:
        """Records the accesses that a barrier makes known to some waves."""
        self.completed(state, cause, (entry for entry in entries if entry.scores is not None))
        for entry in entries:
            self.trace(state, "publish", cause, waves, entry.touch, entry.serial)
