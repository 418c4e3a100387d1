"""Reports `fragile-wait`: hazards that only go away if the backend keeps something that it may change."""

from collections.abc import Iterator

from asynclint.analysis.prove import Outcome
from asynclint.analysis.trace import Hazard
from asynclint.checks.diagnosis import Diagnoser, Diagnosis
from asynclint.checks.finding import Finding
from asynclint.checks.reporter import Reporter, noun_of, witness_of
from asynclint.checks.rules.synchronization import FRAGILE_WAIT
from asynclint.checks.vocabulary import Words
from asynclint.ir.effects import Access, CounterWait, Effect, Fence, MarkWait, Use

_SETTLED = "the compiled assembly settles whether it is safe"


def _pending(hazard: Hazard) -> Effect:
    """The access that is not complete in time."""
    return hazard.earlier or hazard.effect


def _fragile_hazards(guaranteed: Outcome, written: Outcome) -> Iterator[Hazard]:
    """The hazards that the kernel does not have as written, on ops that have no error."""
    shared = {hazard.identity for hazard in written.proof.record.candidates} | written.witnessed.keys()
    errors = (
        each.occurrence.hazard for each in written.witnessed.values() if each.occurrence.hazard.is_error
    )
    faulty = {effect.op for hazard in errors for effect in (hazard.effect, _pending(hazard))}
    for hazard in guaranteed.hazards:
        if hazard.identity not in shared and not faulty.issuperset((hazard.effect.op, _pending(hazard).op)):
            yield hazard


def _completers(written: Outcome) -> dict[Effect, list[Effect]]:
    """For each access, what completes it as written, and may not in the compiled kernel."""
    found: dict[Effect, list[Effect]] = {}
    for cause, completed in written.proof.record.completes.items():
        if not isinstance(cause, CounterWait) or any(cause.counts.values()):
            for access in completed:
                found.setdefault(access, []).append(cause)
    return found


def _leaned_on(hazard: Hazard, completers: list[Effect]) -> Effect | None:
    """The completer that a hazard depends on: of several, the last before the later access in the text."""
    weak = [each for each in completers if isinstance(each, CounterWait | Use | Access)] or completers
    start = hazard.effect.op.start
    return max(weak, key=lambda each: (each.op.start <= start, each.op.start), default=None)


def _wording(reporter: Reporter, words: Words, cause: Effect | None, pending: Effect) -> tuple[str, str]:
    """What the kernel leans on, and how to make the wait firm."""
    it = f"the {noun_of(pending)} at {reporter.line(pending)}"
    if isinstance(cause, CounterWait):
        return (
            f"this wait completes {it} only if ordinary accesses keep their place and their count",
            "the backend may move, merge or drop them, or make a load scalar; count only transfers,"
            " wait for 0, or pin each counted access with a scheduling barrier before it",
        )
    if isinstance(cause, Access):
        return (
            f"nothing waits for {it} before this access, unless the backend does so by itself",
            f"it does not after some changes to alias information or pointers; add {words.vmcnt}",
        )
    if isinstance(cause, MarkWait):
        return (
            f"this wait completes {it} only if loads and stores keep their order in asynccnt",
            "the backend counts both, and they complete in any order; wait for 0 while both are in flight",
        )
    if isinstance(cause, Fence):
        return (
            f"{it} is complete in time only if the backend waits for a neighbouring access",
            "the backend does not see assembly; wait for it explicitly",
        )
    return (
        f"{it} is complete before this only if the computation that uses it stays where it is",
        "the backend may sink the computation, and its wait, below a bare barrier or a transfer;"
        f" add {words.lds_wait} before the barrier, or use a barrier that fences LDS",
    )


def check_fragile(
    reporter: Reporter, guaranteed: Outcome, written: Outcome
) -> dict[Finding, Diagnosis | None]:
    """One finding for each wait or use that is leaned on, and one for all of the backend's own waits."""
    completers = _completers(written)
    groups: dict[object, list[tuple[Hazard, Effect | None]]] = {}
    for hazard in sorted(_fragile_hazards(guaranteed, written), key=lambda each: each.effect.op.start):
        cause = _leaned_on(hazard, completers.get(_pending(hazard), []))
        groups.setdefault(None if isinstance(cause, Access) else cause and cause.op, []).append(
            (hazard, cause)
        )
    findings: dict[Finding, Diagnosis | None] = {}
    diagnoser = Diagnoser(guaranteed.proof.program.context)
    words = reporter.words(guaranteed.proof.program.context.chip)
    for members in groups.values():
        first, cause = min(members, key=lambda each: each[0].identity not in guaranteed.witnessed)
        found = guaranteed.witnessed.get(first.identity)
        message, remedy = _wording(reporter, words, cause, _pending(first))
        related = [reporter.related(_pending(hazard), "may still be in flight") for hazard, _ in members]
        related += [reporter.related(hazard.effect, "would then race") for hazard, _ in members]
        finding = reporter.finding(
            FRAGILE_WAIT.id,
            cause.op if isinstance(cause, CounterWait | MarkWait | Access) else first.effect.op,
            message,
            FRAGILE_WAIT.level,
            related=related,
            witness=witness_of(found) if found else None,
            remedy=f"{remedy}; {_SETTLED}",
        )
        findings[finding] = None
        if found and found.occurrence.entry and found.occurrence.other_wave is not None:
            findings[finding] = diagnoser.diagnose(found)
    return findings
