"""Reports transfers that nothing waits for, and waits that wait for nothing."""

from collections.abc import Iterator

from asynclint.analysis.prove import Outcome
from asynclint.cfg.graph import Graph
from asynclint.checks.finding import Finding
from asynclint.checks.reporter import Reporter, witness_of
from asynclint.checks.rules.synchronization import INEFFECTIVE_WAIT, OUTSTANDING_AT_EXIT, UNMARKED_TRANSFER
from asynclint.ir.effects import CounterWait, Effect, GlobalAccess, MarkWait, Transfer
from asynclint.target.queues import Counter


def _unmarked(outcome: Outcome) -> dict[Effect, Effect]:
    """Each transfer that no mark covers and nothing completes, with the mark wait that follows it."""
    record = outcome.proof.record
    settled = {effect.op for effect in record.marked.union(*record.completes.values())}
    return (
        {} if outcome.proof.stop else {t: wait for t, wait in record.unmarked.items() if t.op not in settled}
    )


def check_transfers(reporter: Reporter, outcome: Outcome) -> Iterator[Finding]:
    unmarked = _unmarked(outcome)
    by_wait: dict[object, list[Effect]] = {}
    for transfer in sorted(unmarked, key=lambda effect: effect.op.start):
        by_wait.setdefault(unmarked[transfer].op, []).append(transfer)
    for first, *rest in by_wait.values():
        wait = unmarked[first]
        yield reporter.finding(
            UNMARKED_TRANSFER.id,
            first.op,
            UNMARKED_TRANSFER.message.format(wait=reporter.line(wait)),
            UNMARKED_TRANSFER.level,
            related=[
                reporter.related(wait, "waits for marks only"),
                *(reporter.related(t, "has no mark either") for t in rest),
            ],
            remedy=UNMARKED_TRANSFER.remedy.format(
                mark=reporter.words(outcome.proof.program.context.chip).mark
            ),
        )
    left = [f for f in outcome.witnessed.values() if f.occurrence.hazard.rule == OUTSTANDING_AT_EXIT.id]
    left = sorted(
        (f for f in left if f.occurrence.hazard.effect not in unmarked),
        key=lambda f: f.occurrence.hazard.effect.op.start,
    )
    if left:
        yield reporter.finding(
            OUTSTANDING_AT_EXIT.id,
            left[0].occurrence.hazard.effect.op,
            OUTSTANDING_AT_EXIT.message,
            OUTSTANDING_AT_EXIT.level,
            related=[
                reporter.related(found.occurrence.hazard.effect, "may be in flight too") for found in left
            ],
            witness=witness_of(left[0]),
            remedy=OUTSTANDING_AT_EXIT.remedy,
        )


def check_ineffective(reporter: Reporter, outcome: Outcome, graph: Graph) -> Iterator[Finding]:
    """Reports the waits that complete nothing. Call only if every path was followed to its end."""
    record = outcome.proof.record
    effective = {wait.op for wait, completed in record.completes.items() if completed}
    uses_vmcnt = bool(graph.of[GlobalAccess])
    for wait, left in record.leaves.items():
        if wait.op in effective:
            continue
        counters = {each.family.counter for each in left if isinstance(each, Transfer)}
        if isinstance(wait, CounterWait):
            # It may be there for ordinary accesses, which are not all tracked.
            fits = not counters.isdisjoint(wait.counts)
            if (uses_vmcnt and Counter.VM in wait.counts and not counters - {Counter.VM}) or (
                Counter.DS in wait.counts and not fits
            ):
                continue
        else:
            fits = isinstance(wait, MarkWait) and not record.marked.isdisjoint(left)
        if not left:
            cause, remedy = "no transfer is in flight", "remove it"
        elif fits:
            cause, remedy = "its count is too high", "lower its count, or remove it"
        else:
            cause, remedy = "it does not count the transfers in flight", "wait on their own counter"
            if isinstance(wait, MarkWait):
                remedy = f"mark them, or {remedy}"
        effective.add(wait.op)
        yield reporter.finding(
            INEFFECTIVE_WAIT.id,
            wait.op,
            INEFFECTIVE_WAIT.message.format(reason=cause),
            INEFFECTIVE_WAIT.level,
            remedy=remedy,
        )
