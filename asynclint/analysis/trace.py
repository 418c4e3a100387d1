"""What a run of the machine observes."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from asynclint.analysis.state.scoreboard import IssuedAccess, PendingAccess
from asynclint.ir.effects import Effect
from asynclint.symbolic.path_condition import Constraint

type EventKind = Literal["step", "complete", "publish", "exit", "skip"]
RACES = ("read-before-wait", "missing-barrier", "overwrite-in-use", "conflicting-writes")


class Hazard(NamedTuple):
    """Something that may go wrong at an effect."""

    rule: str
    effect: Effect
    earlier: Effect | None = None  # the other side of a race
    is_doubtful: bool = False  # non-async transfers of one wave probably land in order; nothing promises it

    @property
    def identity(self) -> tuple[object, ...]:
        """Which race rule applies depends on the path."""
        return ("race" if self.rule in RACES else self.rule, self.effect, self.earlier, self.is_doubtful)

    @property
    def is_error(self) -> bool:
        """Only an error accounts for the other hazards of its ops. A warning must not hide one."""
        return self.rule != "outstanding-at-exit" and not self.is_doubtful


class Occurrence(NamedTuple):
    """A hazard as it happens."""

    hazard: Hazard
    wave: int
    detail: str = ""  # what is wrong, where the rule does not say it all
    bytes: str = ""
    other_wave: int | None = None
    entry: PendingAccess | None = None  # the earlier access
    iteration: tuple[int, ...] = ()
    time: int = 0  # the length of the trace


class Event(NamedTuple):
    """A line of a replay's trace. An access is issued, completed by a wait, and published by a barrier."""

    kind: EventKind
    effect: Effect | None  # the step, or the one that causes the event
    waves: int
    iteration: tuple[int, ...]
    touch: IssuedAccess | None = None
    subject: int = -1  # the place in the trace where the access was issued


class Candidate(NamedTuple):
    """What is known of the inputs on a path to a hazard."""

    path: tuple[Constraint, ...]
    past: tuple[Constraint, ...]


@dataclass
class Record:
    """What one run has found. A proof fills in candidates, and a replay occurrences and the trace."""

    candidates: dict[Hazard, list[Candidate]] = field(default_factory=dict)
    occurrences: dict[Hazard, Occurrence] = field(default_factory=dict)  # the first of each, in a replay
    repeats: list[Occurrence] = field(default_factory=list)  # the later ones, without their iteration
    trace: list[Event] = field(default_factory=list)  # of a replay
    # For each wait that ran: the accesses that it completes, and the transfers that it leaves in flight.
    completes: defaultdict[Effect, set[Effect]] = field(default_factory=lambda: defaultdict(set))
    leaves: defaultdict[Effect, set[Effect]] = field(default_factory=lambda: defaultdict(set))
    marked: set[Effect] = field(default_factory=set)  # transfers that a mark covers on some path
    unmarked: dict[Effect, Effect] = field(default_factory=dict)  # and a mark wait that meets one uncovered
    ran: set[Effect] = field(default_factory=set)  # the transfers that some path reaches
    diverged: set[int] = field(default_factory=set)  # the ranks of the branches that may split a wave
    stands_for: dict[Effect, set[Effect]] = field(default_factory=dict)  # see `Scoreboard`
    has_exit: bool = False  # some path reaches the end of the kernel
