"""What the steps of one run share. A proof and a replay run the same steps."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from math import lcm, prod
from typing import NoReturn

import numpy as np

from asynclint.analysis.effort import MAX_HAZARDS, MAX_PERIOD, Effort, Hints, Restart
from asynclint.analysis.layout import Layout
from asynclint.analysis.resolver import DIVISIONS, Resolver
from asynclint.analysis.state.queues import Queues
from asynclint.analysis.state.scoreboard import IssuedAccess, PendingAccess, Scoreboard
from asynclint.analysis.state.workgroup import Action, Active, Env, Group, Note, State
from asynclint.analysis.trace import Candidate, Event, Occurrence, Record
from asynclint.cfg.program import Program
from asynclint.cfg.structure import Loop
from asynclint.ir.effects import PHASE_SHIFT, PHASES, BarrierWait, Effect, InitBarrier, Poll, Signal
from asynclint.source.errors import GaveUp
from asynclint.symbolic.footprints import Footprint
from asynclint.symbolic.intervals import lane_bounds
from asynclint.symbolic.path_condition import Constraint, PathCondition
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import (
    UNBOUNDED,
    Atom,
    Bounds,
    Poly,
    Symbol,
    SymbolRole,
    Term,
    atoms_of,
    memoized,
    mul,
    new_symbol,
)
from asynclint.symbolic.threads import lowest

_MAX_CANDIDATES = 4
_MAX_QUOTIENT_PERIOD = 16  # a quotient may be half of a remainder, as in `k - k / 3 * 3`
_MAX_DEPTH = 48  # of a value; with what one op adds, this bounds all recursion over terms
_MAX_PARTS = 200
_PASSES = 40  # over the whole kernel, on top of the effort's own budget
_STEPS_PER_LOOP = 500  # on top of that
Memory = Callable[[Term, int], Term | None]  # so many bits at a global address, if a witness can give them


class PathEnds(Exception):
    """Nothing more is to be learned on this path."""


def _divisions(term: Term, symbol: Symbol) -> list[Atom]:
    inner = atoms_of(term) if isinstance(term, Poly) else ()
    return [atom for atom in inner if atom.kind in DIVISIONS and symbol in atom.symbols]


@memoized
def _repeats_after(division: Poly, symbol: Symbol) -> int:
    """The least factor of a symbol that makes a remainder constant or a quotient linear in it, or 0."""
    divisors = (atom.args[1 if len(atom.args) == 2 else 2] for atom in _divisions(division, symbol))
    longest = prod(each if isinstance(each, int) and each else 1 for each in divisors)
    most = _MAX_QUOTIENT_PERIOD if division.parts[0][0][0].kind.endswith("div") else MAX_PERIOD
    for factor in (each for each in range(2, most + 1) if longest % each == 0):
        if not _divisions(substitute(division, {symbol: mul(symbol.term, factor)}), symbol):
            return factor
    return 0


def _phases_told_apart(program: Program) -> int:
    """2 if all polls look at a cell's parity alone, which keeps the states few."""
    for poll in program.of[Poll]:
        tests = [substitute(poll.done, {poll.state: phase << PHASE_SHIFT}) for phase in range(PHASES)]
        if tests != tests[:2] * (PHASES // 2):
            return PHASES
    return 2


class Machine:
    def __init__(
        self,
        program: Program,
        effort: Effort,
        hints: Hints,
        inputs: Env | None = None,
        memory: Memory | None = None,
    ) -> None:
        self.program, self.effort, self.hints, self.memory = program, effort, hints, memory
        self.context = program.context
        self.threads = threads = program.context.threads
        self.layout = Layout(program.context)
        self.forks = memory is None  # a replay follows one path
        self.resolver = Resolver(self)
        self.record = Record()
        everyone = Active(threads.all_lanes, 1, threads.all_waves)
        start = Group(threads.all_waves, program.blocks[0], everyone, self.layout.addresses | (inputs or {}))
        self.state = State(
            [start], Scoreboard(Queues(program.of, threads)), PathCondition({}), threads.all_waves
        )
        self.phases = _phases_told_apart(program)
        scopes = {step.scope for step in program.of[Signal]} | {
            step.scope for step in program.of[BarrierWait]
        }
        self.has_lds_barriers = bool(program.of[InitBarrier] or scopes - {"workgroup"})
        self.pending: deque[State] = deque()
        self.seen: dict[Hashable, list[PathCondition]] = {}
        self.visits: dict[object, int] = {}
        self.has_forked = False
        self.alarms = 0
        self.trip_inputs: dict[Loop, set[Symbol]] = {}  # what decides how long the loops inside each run
        self.faultless: dict[Hashable, Footprint] = {}  # the bytes of each access whose place is known
        self.action: Action | None = None  # the one that lagging waves are doing
        self.spent = 0  # steps
        self.budget = effort.steps + _PASSES * (len(program.steps) + len(program.blocks))
        self.budget += _STEPS_PER_LOOP * sum(block.heads for block in program.blocks)
        self.log: list[tuple[Note, dict[Symbol, Term]]] = []  # a replay's notes, with the clocks at the time
        self._locals: dict[Hashable, Symbol] = {}
        self.locals_in: dict[tuple[Loop, int], set[Symbol]] = {}  # of a loop and those inside it, by wave
        self.homes: dict[Symbol, tuple[Hashable, Loop | None, int]] = {}  # each one's purpose, loop and wave

    @property
    def group(self) -> Group:
        return self.state.groups[0]

    def value(self, term: Term) -> Term:
        return substitute(term, self.state.groups[0].env) if isinstance(term, Poly) else term

    def pinned(self, term: Term) -> Term:
        return self.resolver.pin(self.value(term))

    def spend(self, steps: int) -> None:
        self.spent += steps
        if self.spent > self.budget:
            loop_frames = self.group.loop_frames if self.state.groups else ()
            raise GaveUp(
                f"its paths were not all followed within {self.effort.steps:,} steps",
                "make fewer waits and transfers depend on unknown values",
                loop_frames[-1].loop.head.op if loop_frames else None,
            )

    def local(
        self,
        key: Hashable,
        role: SymbolRole,
        loop: Loop | None,
        span: Bounds = UNBOUNDED,
        divergence: int = 0,
        waves: int = 0,
    ) -> Symbol:
        """The unknown that a group has for one purpose. Each iteration of `loop` gives it a new meaning."""
        wave = lowest(waves or self.group.waves)
        full = (key, span, divergence, wave)
        if full not in self._locals:
            self._locals[full] = new_symbol(role, "a value that is not tracked", span, divergence)
            self.homes[self._locals[full]] = (key, loop, wave)
            while loop is not None:
                self.locals_in.setdefault((loop, wave), set()).add(self._locals[full])
                loop = loop.parent
        return self._locals[full]

    def bounded(self, term: Term, loop: Loop | None) -> Term:
        """An unknown stands for a term that a long chain of values has made too large."""
        if not isinstance(term, Poly):
            return term
        if term.depth <= _MAX_DEPTH and max(len(term.symbols), len(term.parts)) <= _MAX_PARTS:
            return term
        if not self.forks and not isinstance(term := self.resolver.now(term), Poly):
            return term
        return self.local((term, loop), "opaque", loop, term.bounds, term.divergence).term

    def period(self, loop: Loop) -> int:
        """Groups that wait for each other need cycles of one length."""
        periods = self.hints.periods
        if self.hints.splits and loop.barrier_depth:
            return lcm(
                *(period for each, period in periods.items() if each.barrier_depth == loop.barrier_depth)
            )
        return periods.get(loop, 1)

    def use_groups(self) -> NoReturn:
        """Starts again, with separate paths for waves that wait for each other."""
        self.hints.splits |= self.forks
        raise Restart

    def find_period(self, division: Atom) -> None:
        """Learns that a remainder of a counter repeats, so that it is a constant in each phase."""
        for symbol in division.symbols if self.forks else ():
            key, loop, _ = self.homes.get(symbol, (None, None, 0))
            is_carried = isinstance(key, Symbol)
            if is_carried and key in self.program.predicate_only and self.effort.frugal:
                continue
            if loop and (is_carried or symbol.role == "cycle_count") and not symbol.divergence:
                known = self.hints.modulus if is_carried else self.period(loop)
                if 0 < (longer := known * _repeats_after(division.term, symbol)) <= MAX_PERIOD:
                    if is_carried:
                        self.hints.modulus = longer
                    else:
                        self.hints.periods[loop] = longer
                    raise Restart

    def note(self, note: Note) -> None:
        if not self.forks:
            self.log.append((note, self.state.path.exact))
        elif note not in self.group.notes:
            self.group.notes += (note,)

    def where(self, condition: Term) -> tuple[int, int]:
        """The threads in which a condition holds for certain, and those in which it may."""
        if not isinstance(condition, Poly):
            return (self.threads.where(condition),) * 2
        low, high = (
            np.broadcast_to(each, self.threads.shape) for each in lane_bounds(condition, self.state.path)
        )
        return self.threads.lanes_of(low > 0), self.threads.lanes_of(high > 0)

    def iteration(self) -> tuple[int, ...]:
        if self.action is not None:
            return self.action.iteration
        exact = self.state.path.exact
        cycles = (
            (loop_frame, exact.get(loop_frame.cycle_count, 0) if loop_frame.cycles else 0)
            for loop_frame in self.group.loop_frames
        )
        return tuple(
            self.period(loop_frame.loop) * n + loop_frame.phase
            for loop_frame, n in cycles
            if isinstance(n, int)
        )

    def alarm(self, occurrence: Occurrence, exact: bool = True, hint: Constraint | bool = True) -> None:
        """A proof keeps what leads to a hazard. A replay keeps the hazard, if it does happen."""
        record, hazard = self.record, occurrence.hazard
        self.alarms += 1
        if len(record.candidates or record.occurrences) >= MAX_HAZARDS:
            reason = f"more than {MAX_HAZARDS:,} pairs of its ops may race"
            raise GaveUp(reason, "mend the races that are reported, and check again", hazard.effect.op)
        if self.forks:
            candidates = record.candidates.setdefault(hazard, [])
            if len(candidates) < _MAX_CANDIDATES:
                past, link = [], self.state.past
                while link is not None:
                    past.append(link[0])
                    link = link[1]
                path = self.state.path.constraints() + ([] if isinstance(hint, bool) else [hint])
                candidates.append(Candidate(tuple(path), tuple(past)))
        elif exact and hazard not in record.occurrences:
            iteration = self.iteration() if self.state.groups else ()
            record.occurrences[hazard] = occurrence._replace(iteration=iteration, time=len(record.trace))
        elif exact:
            record.repeats.append(occurrence._replace(time=len(record.trace)))

    def trace(self, effect: Effect, waves: int, touch: IssuedAccess | None = None) -> int:
        if not self.forks:
            self.record.trace.append(Event("step", effect, waves, self.iteration(), touch))
        return len(self.record.trace) - 1

    def completed(self, cause: Effect, entries: Iterable[PendingAccess]) -> None:
        found = self.record.completes[cause]
        for entry in entries:
            found.add(entry.touch.effect)
            if not self.forks:
                self.record.trace.append(
                    Event("complete", cause, entry.owners, self.iteration(), entry.touch, entry.serial)
                )

    def published(self, cause: Effect, entries: list[PendingAccess], waves: int) -> None:
        self.completed(cause, (entry for entry in entries if entry.scores is not None))
        for entry in () if self.forks else entries:
            self.record.trace.append(
                Event("publish", cause, waves, self.iteration(), entry.touch, entry.serial)
            )
