"""Compares one function with its lowering, for one target."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from asynclint.cfg.graph import Graph
from asynclint.checks.finding import Witness
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import Symbol, Term
from asynclint.verify import trace
from asynclint.verify.events import Event
from asynclint.verify.inputs import Side
from asynclint.verify.matching import Difference, Matcher
from asynclint.verify.messages import Account, Narrator
from asynclint.verify.pairing import first_uses
from asynclint.verify.program import Leeway, Program
from asynclint.verify.prover import Prover
from asynclint.verify.trace import Item
from asynclint.verify.witness import Search, Shown

# Canonicalization removes loops of one iteration, and other passes unroll short ones.
_UNROLLED = (2, 128)


class Outcome(NamedTuple):
    """Without a witness, the function is undecided."""

    account: Account
    original: Operation | None = None  # the op in BEFORE
    witness: Witness | None = None
    advice: str = ""


class _Attempt:
    """A proof. It holds if there is no `difference`."""

    def __init__(self, before: Program, after: Program, prover: Prover, unrolled: int = 0) -> None:
        self.traces: list[list[Item]] = [trace.symbolic(each, unrolled).items for each in (before, after)]
        uses = []
        for program, items in zip((before, after), self.traces, strict=True):
            assert isinstance(program.context, Side)
            uses.append(first_uses(items, program.context.own_memory))
        self.paired: dict[Symbol, Term] = {b: a.term for a, b in zip(*uses, strict=False)}
        self.matcher = Matcher(prover, self.paired)
        self.difference: Difference | None = None
        try:
            self.matcher.match(*self.traces)
        except Difference as found:
            self.difference = found


def _with_leeway(before: Program, after: Program) -> tuple[Program, Program]:
    """Leaves out what canonicalization may have removed, and assumes that BEFORE's arithmetic is defined."""
    ours, theirs = (Counter(event.kind for event in each.events()) for each in (before, after))
    loads = bool(ours["read"] or theirs["read"])
    repeats = ours["wait"] > theirs["wait"] and (
        ours["barrier"] == theirs["barrier"] or before.waves_agree_on_barriers()
    )
    return Program(before.graph, Leeway(loads, repeats, True)), Program(after.graph, Leeway(loads))


def _steps(*programs: Program) -> Counter[str]:
    """How many events of each kind they have, assumptions included."""
    steps = (step for program in programs for each in program.steps.values() for step in each)
    return Counter(step.kind for step in steps if isinstance(step, Event))


def _witness(shown: Shown, search: Search) -> Witness:
    wave, lane = divmod(shown.thread, search.threads.wave_size)
    values = ((each, shown.inputs[each]) for each in search.arguments)
    scaled = [(each.name, n * each.scale) for each, n in values if isinstance(n, int)]
    return Witness(wave, shown.iteration, (("lane", lane), *scaled))


def _unmodelled(before: Program, after: Program) -> Outcome | None:
    for program in (after, before):
        for event in sorted(program.events(), key=lambda each: each.op.start):
            if event.doubt is not None:
                ops = (event.op, None) if program is after else (None, event.op)
                message = event.doubt.reason + " (in BEFORE)" * (program is before)
                return Outcome(Account(message, ops[0]), ops[1], advice=event.doubt.advice)
    return None


def compare(first: Graph, second: Graph, line: Callable[[Operation], int]) -> Outcome | None:
    """None if they are equivalent. `line` places an op of BEFORE. Raises `InputError` and `GaveUp`."""
    prover, strict = Prover(), (Program(first, Leeway()), Program(second, Leeway()))
    attempt = _Attempt(*strict, prover)
    programs = _with_leeway(*strict) if attempt.difference else strict
    if attempt.difference and _steps(*programs) != _steps(*strict):
        attempt = _Attempt(*programs, prover)
    if (difference := attempt.difference) is None:
        return _unmodelled(*programs)
    search = Search(*programs, attempt.paired)
    shown = search.nearby()
    counts = _UNROLLED if shown is None and any(each.loops for each in programs) else ()
    if any(_Attempt(*programs, prover, count).difference is None for count in counts):
        return _unmodelled(*programs)
    shown = shown or search.solved(difference, attempt.matcher, attempt.traces) or search.further()
    narrator = Narrator(line, search.bases)
    if shown is not None:
        ours = shown.difference.ours
        return Outcome(
            narrator.mismatch(shown, difference), ours.op if ours else None, _witness(shown, search)
        )
    account = narrator.doubt(difference)
    return _unmodelled(*programs) or Outcome(
        account._replace(message=f"{account.message}, and no input was found for which they differ"),
        difference.ours.op if difference.ours else None,
        advice="compare the IR around a single pass; loops are compared iteration by iteration",
    )
