"""Finds inputs and a thread for which the two sides really differ."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from asynclint.symbolic.arithmetic import less
from asynclint.symbolic.substitution import permute, substitute
from asynclint.symbolic.terms import Atom, Poly, Symbol, Term, mul, symbols
from asynclint.verify import trace
from asynclint.verify.events import Event
from asynclint.verify.matching import Difference, FalseAssumption, Matcher
from asynclint.verify.program import Program
from asynclint.verify.prover import Prover, clamped, related
from asynclint.verify.trace import Item

_SHORT_RUN, _LONG_RUN = 400, 6_000  # steps
# For z3's values, the plainest first. A witness that needs an overflow is none.
_RANGES = ((0, 16), (0, 1 << 30), (-(1 << 30), 1 << 30))
_POISON = 0x5A5A5A5A  # a value that AFTER leaves undefined may be any
# Memory is laid out so far apart that an address shows what it belongs to.
SPACING = {"allocation": 1 << 24, "pointer": 1 << 40}


class Shown(NamedTuple):
    difference: Difference
    inputs: dict[Symbol, Term]
    thread: int
    iteration: tuple[int, ...]

    def value(self, term: Term) -> Term:
        return permute(substitute(substitute(term, self.difference.values), self.inputs), self.thread)


def _skeleton(items: Sequence[Item]) -> list[object]:
    return [
        item.label if isinstance(item, Event) else _skeleton(item.body)
        for item in items
        if not isinstance(item, Event) or item.kind != "assumption"
    ]


def _is_modelled(difference: Difference) -> bool:
    items = (difference.ours, difference.theirs)
    return not any(isinstance(each, Event) and each.kind in ("unknown", "value") for each in items)


class Search:
    def __init__(self, before: Program, after: Program, paired: dict[Symbol, Term]) -> None:
        self.programs = (before, after)
        self.paired = paired
        self.threads = before.context.threads
        (self.poison,) = symbols(after.context.undefined)
        known = sorted({*before.unknowns, *after.unknowns})
        self.arguments = [each for each in known if each.role == "argument"]
        bases = [each for each in known if each.role in SPACING and each not in paired]
        self.bases: dict[Symbol, Term] = {}
        for role, spacing in SPACING.items():
            self.bases |= {
                each: n * spacing for n, each in enumerate((b for b in bases if b.role == role), 1)
            }

    def inputs(self, chosen: dict[Atom, int], default: int = 1) -> dict[Symbol, Term]:
        inputs = self.bases | {self.poison: _POISON}
        inputs |= {each: clamped(each, chosen.get(each, default)) for each in self.arguments}
        return inputs | {own: substitute(partner, inputs) for own, partner in self.paired.items()}

    def thread(self, conditions: Sequence[Term]) -> int | None:
        """The first in which all of them are known to hold."""
        known = [self.threads.array(each) != 0 for each in conditions if not isinstance(each, Poly)]
        found = np.flatnonzero(np.logical_and.reduce([self.threads.slots >= 0, *known]))
        return int(found[0]) if len(known) == len(conditions) and found.size else None

    def replay(self, inputs: dict[Symbol, Term], steps: int) -> Shown | bool:
        """Runs both sides. Without a difference, it tells whether they ran to their ends."""
        ours, theirs = (trace.concrete(each, inputs, steps) for each in self.programs)
        try:
            Matcher(Prover(uses_solver=False), {}, concrete=True).match(ours.items, theirs.items)
        except FalseAssumption:
            return True
        except Difference as found:
            cut_off = (found.ours is None and not ours.is_whole) or (
                found.theirs is None and not theirs.is_whole
            )
            thread = self.thread(found.conditions)
            if thread is not None and not cut_off and _is_modelled(found):
                places = (theirs.iterations.get(id(found.theirs)), ours.iterations.get(id(found.ours)))
                iteration = places[1] if found.is_missing or places[0] is None else places[0]
                return Shown(found, inputs, thread, iteration or ())
        return ours.is_whole and theirs.is_whole

    def _small_inputs(self) -> Iterator[dict[Symbol, Term]]:
        yield self.inputs({})
        if self.arguments:
            yield self.inputs({each: 2 + n for n, each in enumerate(self.arguments)})
            yield self.inputs({}, 9)
            yield self.inputs({}, 0)

    def nearby(self) -> Shown | None:
        """With small inputs, within the first iterations."""
        runs = (self.replay(inputs, _SHORT_RUN) for inputs in self._small_inputs())
        return next((each for each in runs if isinstance(each, Shown)), None)

    def further(self) -> Shown | None:
        """With inputs that let loops run long enough for carried values to drift apart."""
        runs = (self.replay(self.inputs({}, size), _LONG_RUN) for size in (100, 4096))
        return next((each for each in runs if isinstance(each, Shown)), None)

    def solved(
        self, difference: Difference, matcher: Matcher, traces: Sequence[Sequence[Item]]
    ) -> Shown | None:
        """With the values for which the proof failed."""
        # Assumptions that the failure does not involve still have to hold in a run.
        conditions = [*difference.conditions, *filter(_is_about_inputs, difference.path)]
        unknowns = {s for each in related(conditions, difference.path) for s in symbols(each)}
        model: dict[Atom, int] | bool = False
        for least, most in _RANGES:
            sizes = [_within(each, least, most) for each in unknowns if each.role == "argument"]
            if isinstance(model := matcher.prover.solve([*conditions, *sizes], difference.path), dict):
                break
        if not isinstance(model, dict):
            return None
        inputs = self.inputs(model)
        if isinstance(run := self.replay(inputs, _LONG_RUN), Shown):
            return run
        return None if run else self._far(difference, matcher, traces, inputs, model)

    def _far(
        self,
        difference: Difference,
        matcher: Matcher,
        traces: Sequence[Sequence[Item]],
        inputs: dict[Symbol, Term],
        model: dict[Atom, int],
    ) -> Shown | None:
        """Too far for a run. It counts if the iteration is reached, and no other pairing is possible."""
        items = (difference.ours, difference.theirs)
        is_plain = all(
            isinstance(each, Event) or (each is None and not difference.cycle_counts) for each in items
        )
        if not _is_modelled(difference) or not (is_plain or _skeleton(traces[0]) == _skeleton(traces[1])):
            return None
        inputs = inputs | {
            cycle_count: model.get(cycle_count, 0) for cycle_count in matcher.exact_cycle_counts
        }
        needed = related(difference.conditions, difference.path)
        thread = self.thread([substitute(each, inputs) for each in needed])
        if thread is None:
            return None
        return Shown(
            difference,
            inputs,
            thread,
            tuple(model.get(cycle_count, 0) for cycle_count in difference.cycle_counts),
        )


def _is_about_inputs(term: Term) -> bool:
    return all(each.role == "argument" for each in symbols(term))


def _within(symbol: Symbol, least: int, most: int) -> Term:
    return mul(less(least - 1, symbol.term), less(symbol.term, most))
