"""Joins the parts of one run. A proof and a replay run the same steps, under different policies."""

from collections.abc import Hashable

import numpy as np

from asynclint.analysis.control.worklist import Budget, Worklist
from asynclint.analysis.layout import Layout
from asynclint.analysis.policy import Policy
from asynclint.analysis.resolver import Resolver
from asynclint.analysis.state.group import Env, Group
from asynclint.analysis.state.locals import Home, Locals
from asynclint.analysis.state.scoreboard import IssuedAccess
from asynclint.analysis.state.workgroup import State
from asynclint.analysis.trace import Occurrence
from asynclint.cfg.program import Program
from asynclint.cfg.structure import Loop
from asynclint.ir.effects import Effect
from asynclint.symbolic.footprints import Footprint
from asynclint.symbolic.intervals import lane_bounds
from asynclint.symbolic.path_condition import Constraint
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import UNBOUNDED, WORKGROUP, Bounds, Divergence, Poly, Symbol, SymbolRole, Term
from asynclint.symbolic.threads import lowest
from asynclint.symbolic.widths import WIDE, remainder_in

_MAX_DEPTH = 48  # of a value; with what one op adds, this bounds all recursion over terms
_MAX_PARTS = 200


class PathEnds(Exception):
    """Ends the current path: nothing more is to be learned on it."""


class Machine:
    """An abstract workgroup that runs a sliced kernel, one path at a time."""

    def __init__(self, program: Program, policy: Policy, inputs: Env) -> None:
        self.program = program
        self.threads = program.context.threads
        self.layout = Layout(program.context)  # the address of each allocation
        self.policy = policy  # proof or replay, and what it has found
        self.state = State.initial(program, self.layout.addresses | inputs)  # of the current path
        policy.record.stands_for = self.state.scoreboard.stands_for
        self.worklist = Worklist()  # the other paths
        self.budget = Budget(program, policy.effort)
        self.locals = Locals()  # the unknowns that this run has made up
        self.resolver = Resolver(self)  # evaluates terms on the current path
        self.faultless: dict[Hashable, Footprint] = {}  # the bytes at each known place that raised no alarm

    @property
    def group(self) -> Group:
        """The waves that run."""
        return self.state.groups[0]

    def value(self, term: Term) -> Term:
        """Replaces the variables in a term by their current values."""
        return substitute(term, self.state.groups[0].env) if isinstance(term, Poly) else term

    def pinned(self, term: Term) -> Term:
        """Evaluates an LDS address or size as far as a few case splits can."""
        value = self.resolver.choose(self.value(term))
        # An LDS address has 32 bits. A shifted counter and a scaled quotient may cancel only in those.
        remainder = remainder_in(value, WIDE) if isinstance(value, Poly) else None
        return self.resolver.pin(value if remainder is None else remainder)

    def local(
        self,
        purpose: Hashable,
        role: SymbolRole,
        loop: Loop | None,
        span: Bounds = UNBOUNDED,
        divergence: Divergence = WORKGROUP,
    ) -> Symbol:
        """Returns the running group's unknown for one purpose."""
        return self.locals.get(Home(purpose, loop, lowest(self.group.waves)), role, span, divergence)

    def bounded(self, term: Term, loop: Loop | None) -> Term:
        """Replaces a term by an unknown if a long chain of values has made it too large."""
        if not isinstance(term, Poly):
            return term
        if term.depth <= _MAX_DEPTH and max(len(term.symbols), len(term.parts)) <= _MAX_PARTS:
            return term
        term = self.policy.evaluate(self.resolver, term)
        if not isinstance(term, Poly):
            return term
        return self.local((term, loop), "opaque", loop, term.bounds, term.divergence).term

    def where(self, condition: Term) -> tuple[int, int]:
        """The threads in which a condition holds for certain, and those in which it may."""
        if not isinstance(condition, Poly):
            return (self.threads.where(condition),) * 2
        low, high = (
            np.broadcast_to(each, self.threads.shape) for each in lane_bounds(condition, self.state.path)
        )
        return self.threads.lanes_of(low > 0), self.threads.lanes_of(high > 0)

    def spend(self, steps: int) -> None:
        self.budget.spend(steps, self.state)

    def alarm(self, occurrence: Occurrence, exact: bool = True, hint: Constraint | bool = True) -> None:
        """Reports a hazard. An `exact` one is sure to happen on this path; `hint` may lead to another."""
        self.policy.count_alarm(occurrence.hazard)
        self.policy.alarm(self.state, occurrence, exact, hint)

    def trace(self, effect: Effect, waves: int, touch: IssuedAccess | None = None) -> int:
        """Reports that some waves run a step. Returns its place in the trace."""
        self.policy.trace(self.state, "step", effect, waves, touch)
        return len(self.policy.record.trace) - 1
