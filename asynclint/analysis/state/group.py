"""Where a group of waves is: its block, its values, and the branches and loops that it is in."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from asynclint.analysis.state.expiry import Expiry
from asynclint.cfg.program import Exit, SlicedBlock
from asynclint.cfg.structure import Loop
from asynclint.symbolic.path_condition import Constraint, PathCondition
from asynclint.symbolic.substitution import mentions, substitute
from asynclint.symbolic.terms import WORKGROUP, Poly, Symbol, Term

type Env = dict[Symbol, Term]

ARRIVING = -1  # the step of a block at which its loop and its join are dealt with


class Active(NamedTuple):
    """The threads that run the current step."""

    lanes: int  # at most these
    guard: Term  # and of them, those in which this holds
    waves: int  # the waves in which at least one does for certain

    def forget(self, expiry: Expiry) -> Active:
        return self._replace(guard=expiry.maybe) if mentions(self.guard, expiry.gone) else self


class Note(NamedTuple):
    """A decision that holds while a term of a cycle count stays in a range, or if that is empty, once."""

    term: Term
    low: float = 0
    high: float = -1


class LoopFrame(NamedTuple):
    """A group's stay in a loop. The iteration is `period * cycle_count + phase`."""

    loop: Loop
    cycle_count: Symbol
    recurrences: tuple[Term | None, ...]  # each counter's value as a cycle begins; None if it has no rule
    guard: Term  # the mask as the loop began
    known: PathCondition  # as the loop began
    phase: int = 0  # the iteration within the cycle
    cycles: int = 0  # in the first, there is no cycle count yet
    guards: tuple[Constraint, ...] = ()  # what held in the last cycle
    history: tuple[
        Any, ...
    ] = ()  # of each cycle: in a proof the rotating values, in a replay the cycle counts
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
    active: Active  # before the branch
    sides: tuple[Side, ...]  # those that have yet to run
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

    def rewritten(
        self,
        value: Callable[[Term], Term],
        active: Callable[[Active], Active],
        loop_frame: Callable[[LoopFrame], LoopFrame],
    ) -> Frame:
        def each(env: Env) -> Env:
            return {variable: value(term) for variable, term in env.items()}

        sides = tuple(
            Side(side.exit, active(side.active), each(side.env), tuple(map(loop_frame, side.loop_frames)))
            for side in self.sides
        )
        merged = None if self.merged is None else each(self.merged)
        return Frame(
            self.join, active(self.active), tuple(side for side in sides if side.active.lanes), merged
        )


@dataclass(slots=True)
class Group:
    """Waves on a common path."""

    waves: int
    block: SlicedBlock  # where they are
    active: Active  # which of their threads run
    env: Env  # the value of each variable
    step: int = 0  # the next one of the block, or `ARRIVING`
    frames: tuple[Frame, ...] = ()  # the divergent branches that they are in, outermost first
    loop_frames: tuple[LoopFrame, ...] = ()  # the loops, likewise
    notes: tuple[Note, ...] = ()  # since each cycle count last advanced

    def copy(self) -> Group:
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

    def forget(self, expiry: Expiry, loop_frame: LoopFrame) -> None:
        """Takes an ended iteration's unknowns out of the masks, and out of the values of waiting threads."""

        def value(term: Term) -> Term:
            term = substitute(term, expiry.exact)
            is_per_thread = isinstance(term, Poly) and term.divergence != WORKGROUP
            if mentions(term, expiry.gone) or (is_per_thread and self.active.guard != loop_frame.guard):
                return expiry.varying
            return term

        def restarted(other: LoopFrame) -> LoopFrame:
            if other.loop is not loop_frame.loop:
                return other
            return loop_frame._replace(
                cycles=0, recurrences=(None,) * len(loop_frame.recurrences), history=()
            )

        self.frames = tuple(
            frame.rewritten(value, lambda old: old.forget(expiry), restarted) for frame in self.frames
        )
        if self.active.guard not in (1, loop_frame.guard):
            self.active = self.active._replace(guard=expiry.maybe)

    def update_loop_frame(self, innermost: LoopFrame) -> None:
        self.loop_frames = (*self.loop_frames[:-1], innermost)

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
