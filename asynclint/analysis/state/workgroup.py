"""Where a workgroup's waves are, and what they have open."""

from collections.abc import Callable, Hashable, Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from asynclint.analysis.state.scoreboard import IssuedAccess, Scoreboard
from asynclint.cfg.program import Exit, SlicedBlock
from asynclint.cfg.structure import Loop
from asynclint.ir.effects import Signal
from asynclint.symbolic.path_condition import Constraint, PathCondition
from asynclint.symbolic.terms import Symbol, Term

Env: TypeAlias = dict[Symbol, Term]
Past: TypeAlias = "tuple[Constraint, Past] | None"  # the decisions on a path, latest first
ARRIVING = -1  # the step of a block at which its loop and its join are dealt with


class Active(NamedTuple):
    """The threads that run the current step."""

    lanes: int  # at most these
    guard: Term  # and of them, those in which this holds
    waves: int  # the waves in which at least one does for certain


class Note(NamedTuple):
    """A decision that holds while a term of a clock stays in a range. An empty range pins the clock."""

    term: Term
    low: float = 0
    high: float = -1


class LoopFrame(NamedTuple):
    """A group's stay in a loop. The iteration is `period * clock + phase`."""

    loop: Loop
    cycle_count: Symbol
    recurrences: tuple[Term | None, ...]  # each counter's value as a cycle begins; None if it has no rule
    guard: Term
    known: PathCondition  # as the loop began
    phase: int = 0
    cycles: int = 0  # in the first, there is no clock yet
    guards: tuple[Constraint, ...] = ()  # what held in the last cycle
    history: tuple[Any, ...] = ()  # of each cycle: in a proof the rotating values, in a replay the clocks
    keys: tuple[Hashable, ...] = ()  # the states at the ends of the last cycles

    def key(self) -> Hashable:
        return (self.loop, self.recurrences, self.phase, self.cycles > 0)


class Side(NamedTuple):
    """A side of a divergent branch that has yet to run."""

    exit: Exit
    active: Active
    env: Env
    loop_frames: tuple[LoopFrame, ...]


class Frame(NamedTuple):
    """A divergent branch. Its sides run one after the other, and meet at `join`."""

    join: SlicedBlock
    active: Active
    sides: tuple[Side, ...]
    merged: Env | None = None  # the values of the sides that have arrived

    def key(self) -> Hashable:
        sides = tuple(
            (s.exit, s.active, frozenset(s.env.items()), tuple(map(LoopFrame.key, s.loop_frames)))
            for s in self.sides
        )
        return (
            self.join,
            self.active,
            sides,
            None if self.merged is None else frozenset(self.merged.items()),
        )

    def rewritten(self, value: Callable[[Term], Term], active: Callable[[Active], Active]) -> "Frame":
        def each(env: Env) -> Env:
            return {variable: value(term) for variable, term in env.items()}

        sides = tuple(side._replace(active=active(side.active), env=each(side.env)) for side in self.sides)
        merged = None if self.merged is None else each(self.merged)
        return Frame(
            self.join, active(self.active), tuple(side for side in sides if side.active.lanes), merged
        )


@dataclass(slots=True)
class Group:
    """Waves on a common path."""

    waves: int
    block: SlicedBlock
    active: Active
    env: Env
    step: int = 0
    frames: tuple[Frame, ...] = ()
    loop_frames: tuple[LoopFrame, ...] = ()
    notes: tuple[Note, ...] = ()  # since each clock last advanced

    def copy(self) -> "Group":
        return Group(
            self.waves,
            self.block,
            self.active,
            dict(self.env),
            self.step,
            self.frames,
            self.loop_frames,
            self.notes,
        )

    def key(self) -> Hashable:
        place = (self.waves, self.block, self.step, self.active, frozenset(self.env.items()))
        return (place, tuple(map(Frame.key, self.frames)), tuple(map(LoopFrame.key, self.loop_frames)))

    def terms(self) -> Iterator[Term]:
        yield from (
            self.active.guard,
            *self.env.values(),
            *(loop_frame.cycle_count.term for loop_frame in self.loop_frames),
        )
        for frame in self.frames:
            yield from (frame.active.guard, *(frame.merged or {}).values())
            for side in frame.sides:
                yield from (side.active.guard, *side.env.values())


@dataclass(frozen=True, slots=True)
class Action:
    """What some waves will do once they are past a barrier."""

    run: Callable[..., Any]
    subject: Any
    touches: tuple[IssuedAccess, ...]
    active: Active
    twin: int | None
    iteration: tuple[int, ...] = field(compare=False)


class Batch(NamedTuple):
    """Arrivals at a cell that no completed phase is sure to include."""

    queue: int | None  # what they wait for; None if they happen at once
    counts: tuple[int, ...]  # for each wave


class LdsBarrier(NamedTuple):
    """A barrier that counts arrivals: one in LDS, a named one, or the cluster's."""

    expected: int  # 0 for any number
    phase: int
    behind: tuple[int, ...]  # for each wave, the completed phases that it has not seen
    pending: int = 0
    batches: tuple[Batch, ...] = ()


@dataclass(slots=True)
class State:
    groups: list[Group]  # the one that runs is first
    scoreboard: Scoreboard
    path: PathCondition
    live: int  # the waves that have not exited
    signalled: dict[int, Signal] = field(default_factory=dict)  # by wave, until it has waited
    arrived: int = 0  # at the workgroup barrier's current phase
    deferred: tuple[tuple[int, tuple[Action, ...]], ...] = ()  # waves that lag, and what they have yet to do
    lds_barriers: dict[Hashable, LdsBarrier] = field(default_factory=dict)
    # Scalars in LDS, by byte and size. Never changed in place.
    forwarded: dict[tuple[int, int], Term] = field(default_factory=dict)
    joined: dict[int, Hashable] = field(default_factory=dict)  # each wave's named barrier
    past: Past = None
    recent: tuple[Term, ...] = ()  # loads whose facts are kept though no value holds them
    open_trips: bool = False  # an input has decided how long a loop runs

    def copy(self) -> "State":
        new = copy(self)
        new.groups, new.scoreboard = [group.copy() for group in self.groups], self.scoreboard.copy()
        new.signalled, new.lds_barriers, new.joined = (
            dict(self.signalled),
            dict(self.lds_barriers),
            dict(self.joined),
        )
        return new

    def key(self) -> Hashable:
        """All but the facts."""
        barriers = (
            frozenset(self.signalled),
            self.arrived,
            frozenset(self.lds_barriers.items()),
            frozenset(self.joined.items()),
        )
        return (
            tuple(map(Group.key, self.groups)),
            self.scoreboard.key(),
            barriers,
            self.deferred,
            frozenset(self.forwarded.items()),
        )
