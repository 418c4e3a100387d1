"""Reports the confirmed hazards that concern one op: bounds, divergence and barriers."""

from collections.abc import Iterator

from asynclint.analysis.prove import Outcome
from asynclint.checks.finding import Finding
from asynclint.checks.preconditions import Preconditions
from asynclint.checks.reporter import Reporter, witness_of
from asynclint.checks.rules import declared_in, execution
from asynclint.ir.effects import Poll, Signal, Transfer
from asynclint.target.queues import Counter

_RULES = {rule.id: rule for rule in declared_in(execution)}


def check_faults(reporter: Reporter, outcome: Outcome) -> Iterator[Finding]:
    offers = Preconditions(reporter, outcome)
    for found in outcome.witnessed.values():
        seen = found.occurrence
        rule, effect = seen.hazard.rule, seen.hazard.effect
        if rule not in _RULES:
            continue
        message, remedy = seen.detail, _RULES[rule].remedy
        if rule == execution.LDS_OUT_OF_BOUNDS.id and isinstance(effect, Transfer):
            message = f"{'writes' if effect.writes else 'reads'} {seen.bytes}, {seen.detail}"
            if effect.family.counter is Counter.VM:
                remedy += f"; each lane of a wave takes {effect.pitch} bytes, side by side from the base"
        elif rule == execution.SOURCE_OUT_OF_BOUNDS.id and isinstance(effect, Transfer) and effect.tile:
            remedy = "a descriptor's `globalSize` counts from its base: give it the size that is left there"
        elif isinstance(effect, Signal) and effect.scope == "cluster":
            remedy = "let one whole wave of each workgroup signal, and wait before the next signal"
        elif isinstance(effect, Poll):
            remedy = "make each phase's arrivals add up to the cell's count, and check the awaited phase"
        yield reporter.finding(
            rule, effect.op, message, witness=witness_of(found), remedy=remedy + offers.offer(found)
        )
