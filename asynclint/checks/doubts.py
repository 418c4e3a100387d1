"""Reports `undecided` for what is not modelled, what ran out of budget, and hazards with no witness."""

from collections.abc import Iterator

from asynclint.analysis.prove import Outcome
from asynclint.analysis.trace import RACES, Hazard
from asynclint.checks.finding import Finding, Related
from asynclint.checks.lost_values import LostValue, lost_value
from asynclint.checks.reporter import Reporter, noun_of
from asynclint.checks.rules import RULES
from asynclint.checks.rules.inputs import UNDECIDED
from asynclint.ir.effects import Unknown
from asynclint.source.errors import GaveUp


def gave_up(reporter: Reporter, stop: GaveUp) -> Finding:
    message = f"`@{reporter.name}` is not fully checked: {stop.reason}"
    return reporter.finding(
        UNDECIDED.id, stop.op or reporter.function, message, UNDECIDED.level, remedy=stop.advice
    )


def _unknowns(reporter: Reporter, unknowns: list[Unknown]) -> Iterator[Finding]:
    by_reason: dict[str, list[Unknown]] = {}
    for unknown in unknowns:
        by_reason.setdefault(unknown.reason, []).append(unknown)
    for first, *rest in by_reason.values():
        related = [Related(reporter.unit.locate(each.op), "other", "also here") for each in rest]
        reach = (
            "a race after it cannot be confirmed"
            if first.only_orders
            else "only what comes before it is checked"
        )
        yield reporter.finding(
            UNDECIDED.id,
            first.op,
            f"{first.reason}; {reach}",
            UNDECIDED.level,
            related=related,
            remedy=first.advice,
        )


def _blaming(reporter: Reporter, finding: Finding, lost: LostValue | None) -> Finding:
    """Names the value that kept the analysis from a verdict, and gives the advice on that."""
    if lost is None:
        return finding
    place = reporter.locate(lost.op)
    clause = lost.clause.format(op=lost.op.name, at=f" at line {place.line}")
    others = [each for each in finding.related if each.location != place]
    if place != finding.location:
        others.insert(1, Related(place, "other", "gives a value that is not known"))
    return finding._replace(message=f"{finding.message}; {clause}", related=tuple(others), remedy=lost.advice)


def _unwitnessed(reporter: Reporter, outcome: Outcome, hazards: list[Hazard]) -> Finding:
    first = min(hazards, key=lambda hazard: hazard.effect.op.start)
    doubt = RULES[first.rule].doubt if first.earlier is None else ""
    related = []
    if first.earlier is not None:
        other = (
            "itself"
            if first.earlier is first.effect
            else f"the {noun_of(first.earlier)} at {reporter.line(first.earlier)}"
        )
        doubt = f"this {noun_of(first.effect)} may race with {other} ({first.rule})"
        related.append(reporter.related(first.earlier, "may touch the same bytes"))
    related += [reporter.related(hazard.effect, "is in doubt too") for hazard in hazards]
    tried = f"{len(outcome.tried)} trial {'run' if len(outcome.tried) == 1 else 'runs'}"
    finding = reporter.finding(
        UNDECIDED.id,
        first.effect.op,
        f"{doubt}: it is not excluded, but {tried} did not show it",
        UNDECIDED.level,
        related=related,
        remedy="if only the host keeps the arguments in a safe range, give that with `--assume`",
    )
    lost = lost_value(outcome.proof.program, [first.effect, *filter(None, [first.earlier])])
    return _blaming(reporter, finding, lost)


def check_doubts(reporter: Reporter, outcome: Outcome) -> Iterator[Finding]:
    proof = outcome.proof
    unknowns = proof.program.of[Unknown]
    yield from _unknowns(reporter, [each for each in unknowns if not each.only_orders])
    if proof.stop is not None:
        lost = lost_value(proof.program, []) if proof.steps > proof.effort.steps else None
        yield _blaming(reporter, gave_up(reporter, proof.stop), lost)
        return
    # A race that is reported lists what else its ops may race with. Other faults account for their own op.
    seen = [found.occurrence.hazard for found in outcome.witnessed.values()]
    faulty = {e.op for h in seen if h.is_error for e in (h.effect, h.earlier) if e is not None}
    races = (found.occurrence for found in outcome.witnessed.values() if found.occurrence.entry)
    hazards = (each.hazard for each in races if each.hazard.is_error and each.hazard.rule in RACES)
    racing = {e.op for h in hazards for e in (h.effect, h.earlier) if e is not None}
    warned = {hazard.rule for hazard in seen if not hazard.is_error}
    by_rule: dict[str, list[Hazard]] = {}
    for hazard in outcome.open:
        repeats = not hazard.is_error and hazard.rule in warned
        ops = {effect.op for effect in (hazard.effect, hazard.earlier) if effect is not None}
        if not repeats and racing.isdisjoint(ops) and not faulty.issuperset(ops):
            by_rule.setdefault("race" if hazard.rule in RACES else hazard.rule, []).append(hazard)
    if by_rule and (orderers := [each for each in unknowns if each.only_orders]):
        yield from _unknowns(reporter, orderers)
    else:
        yield from (_unwitnessed(reporter, outcome, hazards) for hazards in by_rule.values())
