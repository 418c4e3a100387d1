"""The state of a workgroup, in parts. Each copies itself, gives its key, and forgets an iteration."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from asynclint.analysis.state.expiry import Expiry
from asynclint.analysis.state.group import Active, Env, Group, LoopFrame
from asynclint.analysis.state.queues import Queues
from asynclint.analysis.state.scoreboard import IssuedAccess, Scoreboard
from asynclint.cfg.program import Program
from asynclint.ir.effects import PHASE_SHIFT, PHASES, BarrierWait, InitBarrier, Poll, Signal
from asynclint.symbolic.path_condition import Constraint, PathCondition
from asynclint.symbolic.substitution import mentions, substitute
from asynclint.symbolic.terms import Term

type Past = tuple[Constraint, Past] | None  # the decisions on a path, latest first


@dataclass(frozen=True, slots=True)
class Action:
    """What some waves will do once they are past a barrier."""

    run: Callable[..., Any]  # is called with the machine, the subject and the accesses
    subject: Any  # an effect, or an edge
    touches: tuple[IssuedAccess, ...]
    active: Active
    twin: int | None  # shared by the parts of one transfer, which do not race with each other
    iteration: tuple[int, ...] = field(compare=False)  # for the trace


class Batch(NamedTuple):
    """Arrivals at an LDS barrier that no completed phase is sure to include."""

    queue: int | None  # what they wait for; None if they happen at once
    counts: tuple[int, ...]  # for each wave


class LdsBarrier(NamedTuple):
    """A barrier that counts arrivals: one in LDS, a named one, or the cluster's."""

    expected: int  # 0 for any number
    phase: int  # the current one
    behind: tuple[int, ...]  # for each wave, the completed phases that it has not seen
    pending: int = 0  # arrivals towards the current phase
    batches: tuple[Batch, ...] = ()


@dataclass(slots=True)
class Barriers:
    """How far each wave has got at the workgroup barrier, and at the barriers that count arrivals."""

    live: int  # the waves that have not exited
    phases: int  # how many phases of an LDS barrier the kernel can tell apart
    has_counted: bool  # the kernel uses a barrier that counts arrivals
    signalled: dict[int, Signal] = field(default_factory=dict)  # by wave, until it has waited
    arrived: int = 0  # the waves at the workgroup barrier's current phase
    counted: dict[Hashable, LdsBarrier] = field(default_factory=dict)  # by LDS address, or by name
    joined: dict[int, Hashable] = field(default_factory=dict)  # each wave's named barrier

    @classmethod
    def initial(cls, program: Program) -> Barriers:
        scopes = {step.scope for step in program.of[Signal]} | {
            step.scope for step in program.of[BarrierWait]
        }
        has_counted = bool(program.of[InitBarrier] or scopes - {"workgroup"})
        return cls(program.context.threads.all_waves, _phases_told_apart(program), has_counted)

    def copy(self) -> Barriers:
        return Barriers(
            self.live,
            self.phases,
            self.has_counted,
            dict(self.signalled),
            self.arrived,
            dict(self.counted),
            dict(self.joined),
        )

    def key(self) -> Hashable:
        return (
            frozenset(self.signalled),
            self.arrived,
            frozenset(self.counted.items()),
            frozenset(self.joined.items()),
        )


def _phases_told_apart(program: Program) -> int:
    """Returns how many phases to track: 2 if all polls test only the parity, which keeps states few."""
    for poll in (each for each in program.of[Poll] if not each.is_flag):
        tests = [substitute(poll.done, {poll.state: phase << PHASE_SHIFT}) for phase in range(PHASES)]
        if tests != tests[:2] * (PHASES // 2):
            return PHASES
    return 2


@dataclass(slots=True)
class Skew:
    """What the waves that are held at a barrier have yet to do."""

    deferred: tuple[tuple[int, tuple[Action, ...]], ...] = ()  # each set of waves, and its actions in order
    running: Action | None = None  # the action that is being done, within one step

    def copy(self) -> Skew:
        return Skew(self.deferred)

    def key(self) -> Hashable:
        return self.deferred

    def forget(self, expiry: Expiry) -> None:
        def loosened(action: Action) -> Action:
            touches = tuple(touch.forget(expiry) for touch in action.touches)
            return replace(action, touches=touches, active=action.active.forget(expiry))

        self.deferred = tuple((waves, tuple(map(loosened, actions))) for waves, actions in self.deferred)


@dataclass(slots=True)
class LdsValues:
    """The scalars that are known to be in LDS. Fewer is safe: any other load gives an unknown."""

    known: dict[tuple[int, int], Term] = field(default_factory=dict)  # by first byte and size
    # For each flag whose last store released, the one other value that a spinning wave may still see.
    replaced: dict[int, int] = field(default_factory=dict)

    def copy(self) -> LdsValues:
        return LdsValues(dict(self.known), dict(self.replaced))

    def key(self) -> Hashable:
        return frozenset(self.known.items()), frozenset(self.replaced.items())

    def forget(self, expiry: Expiry) -> None:
        self.known = {place: term for place, term in self.known.items() if not mentions(term, expiry.gone)}


@dataclass(slots=True)
class History:
    """How a path came here. It guides the search for a witness, and is no part of a state's key."""

    past: Past = None  # decisions that the path condition may have dropped
    recent: tuple[Term, ...] = ()  # loads whose constraints are kept though no value holds them
    open_trips: bool = False  # an input has decided how long a loop runs

    def copy(self) -> History:
        return History(self.past, self.recent, self.open_trips)

    def forget(self, expiry: Expiry) -> None:
        self.recent = tuple(
            substitute(load, expiry.shift) for load in self.recent if not mentions(load, expiry.stale)
        )

    def decisions(self) -> Iterator[Constraint]:
        """Yields the past decisions, latest first."""
        link = self.past
        while link is not None:
            decision, link = link
            yield decision


@dataclass(slots=True)
class State:
    """A workgroup at one point of one path.

    One state covers another if their keys are equal and its path condition is weaker.
    """

    groups: list[Group]  # where the waves are; the group that runs is first
    scoreboard: Scoreboard  # the accesses that may still race
    barriers: Barriers
    path: PathCondition  # what is known of the unknowns
    skew: Skew = field(default_factory=Skew)
    lds_values: LdsValues = field(default_factory=LdsValues)
    history: History = field(default_factory=History)

    @classmethod
    def initial(cls, program: Program, env: Env) -> State:
        threads = program.context.threads
        start = Group(
            threads.all_waves, program.blocks[0], Active(threads.all_lanes, 1, threads.all_waves), env
        )
        return cls(
            [start], Scoreboard(Queues(program.of, threads)), Barriers.initial(program), PathCondition({})
        )

    def copy(self) -> State:
        return State(
            [group.copy() for group in self.groups],
            self.scoreboard.copy(),
            self.barriers.copy(),
            self.path,
            self.skew.copy(),
            self.lds_values.copy(),
            self.history.copy(),
        )

    def key(self) -> Hashable:
        """Returns all that later steps depend on, but for the path condition."""
        return (
            tuple(map(Group.key, self.groups)),
            self.scoreboard.key(),
            self.barriers.key(),
            self.skew.key(),
            self.lds_values.key(),
        )

    def forget(self, expiry: Expiry, loop_frame: LoopFrame) -> None:
        """Forgets the unknowns of the iteration that the running group has ended."""
        for part in (self.scoreboard, self.skew, self.lds_values, self.history):
            part.forget(expiry)
        self.groups[0].forget(expiry, loop_frame)
        self.path = self.path.forget(expiry.stale)
