"""Proves that two traces have the same events in each thread, or finds where the proof fails.

Loops are paired, and proved by induction. The hypothesis starts with each carried value as
`initial + step * iteration`. One for which that fails is only taken to equal those that start equal to
it, and such groups are split until an iteration keeps them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from math import inf

from asynclint.symbolic.arithmetic import either, is_zero, mod, negate, truth
from asynclint.symbolic.substitution import mentions, substitute
from asynclint.symbolic.terms import (
    LANE,
    Divergence,
    Poly,
    Symbol,
    Term,
    add,
    atoms_of,
    divergence,
    mul,
    new_symbol,
    sub,
    symbols,
)
from asynclint.verify.descriptors import differences
from asynclint.verify.events import LDS_ADDRESS, RANGE, SOURCE, Event, dropped
from asynclint.verify.prover import Prover, may_be_zero_always, related
from asynclint.verify.trace import Carried, Item, Repeat

_ADDRESSES = 1 << 64  # they wrap round
_MOST_MOVED = 256  # the reads that one may pass
_MOST_SOLVED = 8  # and those of them whose address may take the solver


@dataclass
class Difference(Exception):
    """The items that could not be matched. None is the end of a list."""

    ours: Item | None
    theirs: Item | None
    conditions: list[Term]  # under which it shows
    path: list[Term]
    values: dict[Symbol, Term]  # what the items' symbols stand for
    cycle_counts: tuple[Symbol, ...]  # of the enclosing loops
    field: int | None = None  # the term that differs
    is_missing: bool = False  # AFTER seems to go on without `ours`
    is_extra: bool = False  # `theirs` seems to be new; both together mean that the order has changed


class FalseAssumption(Exception):
    """The inputs of a concrete run are not ones that BEFORE allows."""


@dataclass(slots=True)
class _Open:
    """An item, with the threads and inputs for which it has no partner yet."""

    item: Item
    guard: Term


def _label(item: Item) -> object:
    return (item.label, item.detail) if isinstance(item, Event) else "a loop"


def _commute(a: Item, b: Item) -> bool:
    waits = isinstance(a, Event) and isinstance(b, Event) and a.kind == b.kind == "wait"
    return waits and a.counter != b.counter  # type: ignore[union-attr]


def _movable(each: _Open) -> Event | None:
    return each.item if isinstance(each.item, Event) and each.item.is_movable else None


def defined_in(items: Sequence[Item]) -> Iterator[Symbol]:
    for item in items:
        if isinstance(item, Event):
            yield from item.results
        else:
            yield from chain((each.symbol for each in item.carried), defined_in(item.body))


def _is_convex(condition: Term, cycle_count: Symbol) -> bool:
    """Whether it holds in all iterations between any two in which it holds."""
    moving = (
        [a for a in atoms_of(condition) if cycle_count in a.symbols] if isinstance(condition, Poly) else []
    )
    if len(moving) != 2 or moving[1].kind != "negative" or not isinstance(bound := moving[1].args[0], Poly):
        return not moving
    return all(monomial.count(cycle_count) < 2 for monomial, _ in bound.parts)


class Matcher:
    def __init__(self, prover: Prover, values: dict[Symbol, Term], concrete: bool = False) -> None:
        self.prover = prover
        self.values = dict(values)
        self.concrete = concrete
        self.path: list[Term] = []
        self.ranges: list[Term] = []  # of descriptor fields
        self.context: list[Term] = []  # the guards of the enclosing loops
        self.cycle_counts: tuple[Symbol, ...] = ()
        self.exact_cycle_counts: set[Symbol] = set()  # the path allows only values that these take

    def value(self, term: Term) -> Term:
        return substitute(term, self.values)

    def possible(self, *conditions: Term) -> bool:
        return self.prover.solve([*self.context, *conditions], self.path) is not False

    def same(self, a: Term, b: Term, guard: Term = 1) -> bool:
        return a == b or not self.possible(guard, negate(is_zero(sub(a, b))))

    def difference(self, ours: Item | None, theirs: Item | None, *conditions: Term) -> Difference:
        return Difference(
            ours, theirs, [*self.context, *conditions], list(self.path), dict(self.values), self.cycle_counts
        )

    def assume(self, guard: Term, condition: Term, is_range: bool = False) -> None:
        constraint = either(negate(guard), condition)
        if is_range:
            self.ranges.append(constraint)
        elif isinstance(constraint, Poly):
            self.path.append(constraint)
        elif constraint != 1 and self.concrete:
            raise FalseAssumption

    def match(self, ours: Sequence[Item], theirs: Sequence[Item]) -> None:
        """Pairs two lists of items, or raises `Difference`. What AFTER assumes is not believed."""
        left = [_Open(item, item.guard) for item in reversed(ours)]
        right = [
            _Open(item, item.guard) for item in reversed(theirs) if getattr(item, "kind", "") != "assumption"
        ]
        while left:
            mine = left.pop()
            mine.guard = truth(self.value(mine.guard))
            if isinstance(mine.item, Event) and mine.item.kind == "assumption":
                self.assume(mine.guard, self.value(mine.item.terms[0]), mine.item.label == RANGE)
            else:
                self.bring_forward(mine, right)
                self.find_partners(mine, left, right)
        for other in reversed(right):
            if self.possible(guard := self.value(other.guard)):
                raise self.difference(None, other.item, guard)

    def bring_forward(self, mine: _Open, right: list[_Open]) -> None:
        """Of the plain reads that come next in AFTER, puts first the one that has this one's address."""
        if not (ours := _movable(mine)):
            return
        address = self.value(ours.terms[0])
        reads = list(takewhile(bool, map(_movable, islice(reversed(right), _MOST_MOVED))))
        if len(reads) < 2:
            return

        def addresses(most: int) -> Iterator[tuple[int, Term]]:
            for place, read in enumerate(reads[:most], 1):
                if read and mul(mine.guard, self.value(right[-place].guard)) != 0:
                    yield place, self.value(read.terms[0])

        identical = (place for place, other in addresses(_MOST_MOVED) if other == address)
        equal = (place for place, other in addresses(_MOST_SOLVED) if self.same(address, other, mine.guard))
        right.append(right.pop(-next(chain(identical, equal), 1)))

    def find_partners(self, mine: _Open, left: list[_Open], right: list[_Open]) -> None:
        """Takes the first open items of AFTER that run when this one does. Both lists end with the first."""
        at = len(right)
        while mine.guard != 0 and (at := at - 1) >= 0:
            other = right[at]
            if _commute(mine.item, other.item):
                continue
            other.guard = truth(self.value(other.guard))
            whole = mine.guard == other.guard
            if not whole and not self.possible(mine.guard, other.guard):
                continue
            whole = whole or self.same(mine.guard, other.guard)
            both = mine.guard if whole else truth(mul(mine.guard, other.guard))
            try:
                self.pair(mine.item, other.item, both, whole)
            except Difference as found:
                if whole and not self.possible(both):  # neither ever runs
                    del right[at]
                    return
                if found.ours is mine.item and found.field is None:
                    self.diagnose(found, left, right[:at], both)
                raise
            mine.guard = 0 if whole else truth(sub(mine.guard, both))
            other.guard = 0 if whole else truth(sub(other.guard, both))
            rests = self.rests(mine.item, other.item, both)
            left += rests[0]
            right[at : at + 1] = rests[1] + ([other] if other.guard != 0 else [])
        if self.possible(mine.guard):
            raise self.difference(mine.item, None, mine.guard)

    def diagnose(self, found: Difference, left: list[_Open], right: list[_Open], guard: Term) -> None:
        """Guesses, for the message alone, whether an item was lost or added rather than changed."""

        def labels(items: list[_Open]) -> list[object]:
            running = (each for each in items[:-9:-1] if mul(guard, self.value(each.guard)) != 0)
            return [_label(each.item) for each in running if getattr(each.item, "kind", "") != "assumption"]

        assert found.ours is not None and found.theirs is not None
        ours, theirs = labels(left), labels(right)
        if ours[:2] != theirs[:2]:
            found.is_missing = ours[:1] == [_label(found.theirs)] and ours[1:2] == theirs[:1]
            found.is_extra = theirs[:1] == [_label(found.ours)] and theirs[1:2] == ours[:1]
        if found.is_missing and _label(found.ours) in theirs and _label(found.ours) not in ours:
            found.is_extra = True

    @staticmethod
    def rests(ours: Item, theirs: Item, guard: Term) -> list[list[_Open]]:
        """What is left of the wider of two accesses."""
        if not isinstance(ours, Event) or not isinstance(theirs, Event):
            return [[], []]
        done = min(ours.width, theirs.width)
        return [
            [
                _Open(
                    each._replace(terms=(add(each.terms[0], done),), width=each.width - done, results=()),
                    guard,
                )
            ]
            if each.width > done
            else []
            for each in (ours, theirs)
        ]

    def pair(self, ours: Item, theirs: Item, guard: Term, whole: bool) -> None:
        if _label(ours) != _label(theirs):
            raise self.difference(ours, theirs, guard)
        if isinstance(ours, Event) and isinstance(theirs, Event):
            self.events(ours, theirs, guard, whole)
        elif isinstance(ours, Repeat) and isinstance(theirs, Repeat) and whole:
            self.loops(ours, theirs, guard)
        else:
            raise self.difference(ours, theirs, guard)

    def events(self, ours: Event, theirs: Event, guard: Term, whole: bool) -> None:
        first, second = (list(map(self.value, each.terms)) for each in (ours, theirs))
        gaps = (
            differences(first, second)
            if ours.kind == "tensor"
            else list(map(sub, second, first, strict=False))
        )
        for field, gap in enumerate(gaps):
            if gap == 0:
                continue
            if ours.kind == "transfer" and ours.names[field] == LDS_ADDRESS and not self.same(gap, 0, guard):
                gap = sub(dropped(second[field]), dropped(first[field]))
            conditions = [guard, negate(is_zero(gap))]
            if ours.kind == "tensor":
                # A run has the ranges' values. A proof takes those that bear on this word.
                conditions = conditions + self.ranges if self.concrete else related(conditions, self.ranges)
            if self.possible(*conditions):
                is_address = ours.names[field] in (SOURCE, LDS_ADDRESS) and isinstance(gap, Poly)
                if is_address and self.same(mod(gap, _ADDRESSES), 0, guard):
                    continue
                found = self.difference(ours, theirs, *conditions)
                found.field = field
                raise found
        # A wave runs such an op once for all its lanes, so it must not be split between them.
        splits_waves = not whole and divergence(guard) == LANE and ours.kind not in ("read", "write", "value")
        if splits_waves and not self.concrete:
            raise self.difference(
                ours, theirs, guard, new_symbol("opaque", "a branch within a wave", (0, 1)).term
            )
        if whole and ours.width == theirs.width and len(ours.results) == len(theirs.results):
            self.values.update({b: a.term for a, b in zip(ours.results, theirs.results, strict=True)})

    def loops(self, ours: Repeat, theirs: Repeat, guard: Term) -> None:
        divergence = max(ours.divergence, theirs.divergence)
        cycle_count = new_symbol("cycle_count", "the iteration", (0, inf), divergence)
        carried = ours.carried + theirs.carried
        inner = set(defined_in([*ours.body, *theirs.body]))
        start = {each.symbol: self.value(each.initial) for each in carried}
        steps = {
            each.symbol: sub(substitute(self.value(each.following), start), start[each.symbol])
            for each in carried
        }
        closed = {
            s: add(start[s], 0 if mentions(step, inner) else mul(step, cycle_count.term))
            for s, step in steps.items()
        }
        groups: list[list[Carried]] = []
        needs_body = any(mentions(each.following, inner) for each in carried)
        values, path, ranges, cycle_counts = self.values, len(self.path), len(self.ranges), self.cycle_counts
        self.context.append(guard)
        self.cycle_counts = (*cycle_counts, cycle_count)
        try:
            while True:
                self.values = values | closed | self.group_symbols(groups, divergence)
                del self.path[path:], self.ranges[ranges:]
                reached = self.reached(ours, cycle_count)
                self.assume(1, reached)
                failure = self.body(ours, theirs) if needs_body else None
                if self.holds(carried, closed, groups, start, cycle_count, truth(self.value(ours.again))):
                    break
            if failure := failure if needs_body else self.body(ours, theirs):
                raise failure
        finally:
            self.context.pop()
            self.cycle_counts = cycle_counts
            del self.path[path:], self.ranges[ranges:]
        self.assume(guard, truth(mul(reached, negate(truth(self.value(ours.again))))))

    @staticmethod
    def group_symbols(groups: list[list[Carried]], divergence: Divergence) -> dict[Symbol, Term]:
        found: dict[Symbol, Term] = {}
        for group in groups:
            span = (max(e.symbol.bounds[0] for e in group), min(e.symbol.bounds[1] for e in group))
            widest = max(divergence, min(each.divergence for each in group))
            shared = new_symbol("opaque", f"the loop-carried {group[0].symbol.name}", span, widest)
            found |= {each.symbol: shared.term for each in group}
        return found

    def reached(self, loop: Repeat, cycle_count: Symbol) -> Term:
        """What is known of the iterations before this one, if its count alone decides whether they repeat."""
        again = truth(self.value(loop.again))
        own = {
            s
            for each in defined_in([loop])
            for s in symbols(self.value(each.term))
            if s.role in ("opaque", "variable", "cycle_count")
        }
        if mentions(again, own - {cycle_count, *self.cycle_counts}):
            self.exact_cycle_counts.discard(cycle_count)
            return 1
        if _is_convex(again, cycle_count):
            self.exact_cycle_counts.add(cycle_count)
        first, last = (truth(substitute(again, {cycle_count: n})) for n in (0, sub(cycle_count.term, 1)))
        return either(is_zero(cycle_count.term), truth(mul(first, last)))

    def body(self, ours: Repeat, theirs: Repeat) -> Difference | None:
        try:
            self.match(ours.body, theirs.body)
        except Difference as failure:
            return failure
        first, second = self.value(ours.again), self.value(theirs.again)
        if self.same(first, second):
            return None
        found = self.difference(ours, theirs, negate(is_zero(sub(first, second))))
        found.field = 0
        return found

    def holds(
        self,
        carried: list[Carried],
        closed: dict[Symbol, Term],
        groups: list[list[Carried]],
        start: dict[Symbol, Term],
        cycle_count: Symbol,
        again: Term,
    ) -> bool:
        """Whether an iteration keeps the hypothesis. If not, this weakens it."""

        def agree(a: Term, b: Term, guard: Term) -> bool:
            return a == b or (may_be_zero_always(mul(guard, sub(a, b))) and self.same(a, b, guard))

        following = {each.symbol: self.value(each.following) for each in carried}
        later = {cycle_count: add(cycle_count.term, 1)}
        failed = [
            each
            for each in carried
            if each.symbol in closed
            and not agree(following[each.symbol], substitute(closed[each.symbol], later), again)
        ]
        # While closed forms still fall, groups start afresh: a member may have yet to join one.
        pools = [[e for e in carried if e in failed or e.symbol not in closed]] if failed else groups
        keys, guard = (start, 1) if failed else (following, again)
        refined: list[list[Carried]] = []
        for pool in pools:
            parts: list[list[Carried]] = []
            for each in pool:
                home = next((p for p in parts if agree(keys[p[0].symbol], keys[each.symbol], guard)), None)
                if home:
                    home.append(each)
                else:
                    parts.append([each])
            refined += parts
        for each in failed:
            del closed[each.symbol]
        stable = not failed and len(refined) == len(groups)
        groups[:] = refined
        return stable
