"""Turns a program into a list of guarded events and loops, over its inputs or for given values of them."""

from collections.abc import Mapping
from heapq import heappop, heappush
from typing import NamedTuple

from asynclint.cfg.structure import Loop
from asynclint.ir.builder import Block
from asynclint.ir.effects import Define
from asynclint.source.operations import Operation
from asynclint.symbolic.arithmetic import floor_div, mod, negate, select, truth
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import LANE, Divergence, Poly, Symbol, Term, atom, mul, new_symbol, total
from asynclint.verify.events import Event
from asynclint.verify.program import Program

_MAX_UNROLLED_STEPS = 20_000


class Carried(NamedTuple):
    symbol: Symbol  # the value at the start of an iteration; after the loop, of the last one
    initial: Term
    following: Term
    divergence: Divergence


class Repeat(NamedTuple):
    """A loop. The guards in its body, and `again`, count from the start of one iteration."""

    op: Operation
    guard: Term
    carried: list[Carried]
    body: list[Item]
    again: Term
    divergence: Divergence  # of the number of iterations


type Item = Event | Repeat


class Arrival(NamedTuple):
    target: Block
    guard: Term
    values: dict[Symbol, Term]


class Trace(NamedTuple):
    items: list[Item]
    iterations: dict[int, tuple[int, ...]]  # of a concrete run, by each event's `id`
    is_whole: bool = True


class _Stop(Exception):
    """A loop cannot be unrolled any further."""


def _merge(arrivals: list[Arrival]) -> tuple[Term, dict[Symbol, Term]]:
    values = dict(arrivals[-1].values)
    for _, guard, given in reversed(arrivals[:-1]):
        values = {
            variable: select(guard, given.get(variable, value), value) for variable, value in values.items()
        }
    return truth(total([each.guard for each in arrivals])), values


class _Walker:
    def __init__(self, program: Program, inputs: Mapping[Symbol, Term] | None, limit: int) -> None:
        """`limit` counts the steps of a concrete run, or else the iterations for which a loop is unrolled."""
        self.program = program
        self.concrete = inputs is not None
        self.limit = limit
        self.values: dict[Symbol, Term] = dict(inputs or {})
        self.items: list[Item] = []
        self.iterations: dict[int, tuple[int, ...]] = {}
        self.iteration: tuple[int, ...] = ()
        self.steps = 0
        self.outer: Term = 1  # the guard of the enclosing loops
        self.some_left = False  # threads that have left a loop keep their values

    def value(self, term: Term) -> Term:
        return substitute(term, self.values)

    def assign(self, values: dict[Symbol, Term], guard: Term) -> None:
        for variable, value in values.items():
            self.values[variable] = (
                select(guard, value, self.values.get(variable, value)) if self.some_left else value
            )

    def define(self, step: Define, guard: Term) -> Term:
        if step.source == "lanes":
            return mul(self.outer, guard)
        address = self.value(step.term)
        if self.concrete and not isinstance(address, Poly):  # any contents will do
            return mod(floor_div(mul(address, 37), 4), int(min(step.symbol.bounds[1] + 1, 5)))
        return atom(f"load of {step.bits} bits", (address,), step.symbol.bounds)

    def event(self, event: Event, guard: Term) -> None:
        results = tuple(new_symbol("opaque", each.name, each.bounds, LANE) for each in event.results)
        self.assign({old: new.term for old, new in zip(event.results, results, strict=True)}, guard)
        if (guard := truth(mul(guard, self.value(event.guard)))) != 0:
            terms = tuple(map(self.value, event.terms))
            places = tuple(place.mapped(self.value) for place in event.places)
            self.items.append(event._replace(terms=terms, guard=guard, results=results, places=places))
            if self.concrete:
                self.iterations[id(self.items[-1])] = self.iteration

    def block(self, block: Block, guard: Term) -> list[Arrival]:
        steps = self.program.steps.get(block, ())
        self.steps += 1 + len(steps)
        for step in steps:
            if isinstance(step, Event):
                self.event(step, guard)
            else:
                self.assign({step.symbol: self.define(step, guard)}, guard)
        moved = {variable: self.value(term) for variable, term in self.program.moves.get(block, {}).items()}
        return [
            Arrival(target, taken, moved)
            for target, condition in self.program.successors(block)
            if (taken := truth(mul(guard, self.value(condition)))) != 0
        ]

    def region(self, first: Arrival, loop: Loop | None) -> list[Arrival]:
        """Runs the function, or one iteration of a loop, and gives the edges that end it."""
        rank = self.program.rank
        waiting, order = {rank[first.target]: [first]}, [rank[first.target]]
        leaving = []
        while order:
            arrivals = waiting.pop(heappop(order))
            block, (guard, values) = arrivals[0].target, _merge(arrivals)
            if (inner := self.program.loops.get(block)) and inner is not loop:
                following = self.loop(inner, Arrival(block, guard, values))
            else:
                self.assign(values, guard)
                following = self.block(block, guard)
            for each in following:
                if loop and (each.target is loop.head or each.target not in loop.body):
                    leaving.append(each)
                elif rank[each.target] in waiting:
                    waiting[rank[each.target]].append(each)
                else:
                    waiting[rank[each.target]] = [each]
                    heappush(order, rank[each.target])
        return leaving

    def loop(self, loop: Loop, entry: Arrival) -> list[Arrival]:
        if self.concrete:
            return self.unroll(loop, entry)
        if self.limit:
            saved = dict(self.values), len(self.items), self.some_left, self.iteration
            try:
                return self.unroll(loop, entry)
            except _Stop:
                self.values, length, self.some_left, self.iteration = saved
                del self.items[length:]
        return self.summarize(loop, entry)

    def unroll(self, loop: Loop, entry: Arrival) -> list[Arrival]:
        some_left, around = self.some_left, self.iteration
        exits, arrival, count = [], entry, 0
        while True:
            if self.steps > (self.limit if self.concrete else _MAX_UNROLLED_STEPS):
                raise _Stop
            self.iteration = (*around, count)
            leaving = self.region(arrival, loop)
            exits += [each for each in leaving if each.target is not loop.head]
            if not (back := [each for each in leaving if each.target is loop.head]):
                self.some_left, self.iteration = some_left, around
                return exits
            arrival, count = Arrival(loop.head, *_merge(back)), count + 1
            if arrival.guard != entry.guard:
                self.some_left = True
                if isinstance(arrival.guard, Poly):
                    raise _Stop
            if not self.concrete and count > self.limit:
                raise _Stop

    def summarize(self, loop: Loop, entry: Arrival) -> list[Arrival]:
        program, saved = self.program, (self.items, self.outer, self.some_left)
        divergence = program.exit_divergence(loop)
        own = {
            variable: new_symbol("variable", variable.name, variable.bounds, LANE)
            for variable in entry.values
        }
        self.items, self.some_left = [], False
        self.outer = mul(mul(self.outer, entry.guard), program.context.maybe if divergence == LANE else 1)
        leaving = self.region(
            Arrival(loop.head, 1, {variable: new.term for variable, new in own.items()}), loop
        )
        body, (self.items, self.outer, self.some_left) = self.items, saved
        back = [each for each in leaving if each.target is loop.head]
        again, following = _merge(back) if back else (0, entry.values)
        carried = [
            Carried(
                new, entry.values[variable], following[variable], program.variables.divergence(variable.term)
            )
            for variable, new in own.items()
        ]
        self.items.append(Repeat(loop.head.op, entry.guard, carried, body, again, divergence))
        exits = [each for each in leaving if each.target is not loop.head]
        if exits:  # the last iteration takes one of them
            exits[-1] = exits[-1]._replace(guard=negate(total([each.guard for each in exits[:-1]])))
        return [each._replace(guard=truth(mul(entry.guard, each.guard))) for each in exits]

    def run(self) -> Trace:
        try:
            self.region(Arrival(self.program.graph.entry, 1, {}), None)
        except _Stop:
            return Trace(self.items, self.iterations, is_whole=False)
        # A kernel's waves end there anyway.
        while (
            self.program.context.launch.is_kernel
            and self.items
            and getattr(self.items[-1], "kind", "") == "end"
        ):
            self.items.pop()
        return Trace(self.items, self.iterations)


def symbolic(program: Program, unrolled: int = 0) -> Trace:
    """Loops that are known to end within so many iterations are written out."""
    return _Walker(program, None, unrolled).run()


def concrete(program: Program, inputs: Mapping[Symbol, Term], steps: int) -> Trace:
    return _Walker(program, inputs, steps).run()
