"""Reports races. Those that share a rule and the place of their remedy are one finding."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from asynclint.analysis.prove import Outcome, Witnessed
from asynclint.analysis.state.queues import counter_of, stage_of
from asynclint.analysis.trace import RACES
from asynclint.cfg.program import Program
from asynclint.checks.diagnosis import Diagnoser, Diagnosis
from asynclint.checks.finding import Finding, Overcount, Related, common_start
from asynclint.checks.preconditions import Preconditions
from asynclint.checks.reporter import Reporter, noun_of, witness_of
from asynclint.checks.rules import RULES
from asynclint.checks.rules.ordering import (
    CONFLICTING_WRITES,
    MISSING_BARRIER,
    OVERWRITE_IN_USE,
    PENDING_AT_BARRIER,
    READ_BEFORE_WAIT,
)
from asynclint.ir.effects import Access, CounterWait, Effect, MarkWait, Signal, Transfer
from asynclint.source.text import Origin
from asynclint.symbolic.closure import reached
from asynclint.target.queues import Counter
from asynclint.target.waits import pack_waitcnt

_COUNTERS = {
    Counter.VM: "vmcnt",
    Counter.DS: "dscnt",
    Counter.ASYNC_LOAD: "asynccnt",
    Counter.ASYNC_STORE: "asynccnt",
    Counter.TENSOR: "tensorcnt",
}
_MAX_ISSUED = 1024  # more only allow a higher count

_Key = tuple[str, object]  # a rule, and the place of the remedy
_Suspects = dict[object, list[Effect]]  # for each op, what it may race with though no witness shows it


class Race(NamedTuple):
    found: Witnessed
    diagnosis: Diagnosis

    @property
    def base_rule(self) -> str:
        return self.found.occurrence.hazard.rule

    @property
    def rule(self) -> str:
        return PENDING_AT_BARRIER.id if self.diagnosis.is_pending_at_barrier else self.base_rule

    @property
    def verb(self) -> str:
        return "writes" if self.base_rule in (OVERWRITE_IN_USE.id, CONFLICTING_WRITES.id) else "reads"

    @property
    def is_doubtful(self) -> bool:
        return self.found.occurrence.hazard.is_doubtful


def count_of(wait: Effect, earlier: Effect) -> int:
    assert isinstance(wait, MarkWait | CounterWait)
    return wait.count if isinstance(wait, MarkWait) else wait.counts[counter_of(earlier)]


def _message(reporter: Reporter, race: Race) -> str:
    seen, earlier = race.found.occurrence, race.diagnosis.earlier
    other = f"the {noun_of(earlier)} at {reporter.line(earlier)}"
    if earlier is race.diagnosis.access:
        other = "an earlier run of this transfer"
    elif isinstance(earlier, Access) and seen.wave != seen.other_wave:
        other = f"another wave's {noun_of(earlier)} at {reporter.line(earlier)}"
    message = RULES[race.rule].message.format(verb=race.verb, bytes=seen.bytes, other=other)
    if race.diagnosis.leaves_view:
        message = f"this {noun_of(race.diagnosis.access)} leaves its view: it {message}"
    if race.rule == MISSING_BARRIER.id and isinstance(earlier, Transfer):
        return f"{message} in another wave"
    return message


def _packed(program: Program, diagnosis: Diagnosis) -> str:
    """Gives the bit field that holds the safe count, if the wait is written with one."""
    wait, context = diagnosis.wait, program.context
    opcodes = (each.opcode for each, effects in context.effects.items() if wait in effects)
    if not isinstance(wait, CounterWait) or not next(opcodes, "").endswith(".waitcnt"):
        return ""
    counts = wait.counts | {counter_of(diagnosis.earlier): diagnosis.safe}
    bits = pack_waitcnt(
        context.chip, counts.get(Counter.VM), counts.get(Counter.DS), wait.named.get("expcnt")
    )
    return f" (the bit field {bits})"


def _remedy(reporter: Reporter, program: Program, diagnosis: Diagnosis) -> str:
    if diagnosis.leaves_view:
        return "correct the index, or the view's shape; a wait or a barrier would only hide this"
    words = reporter.words(program.context.chip)
    wait, earlier, barrier = diagnosis.wait, diagnosis.earlier, diagnosis.barrier
    here = f"this {noun_of(diagnosis.access)}"
    then = f", and add {words.barrier} after it" if diagnosis.needs_barrier else ""
    if wait and diagnosis.cause == "count":
        count, unit = count_of(wait, earlier), "mark" if isinstance(wait, MarkWait) else "instruction"
        leaves = (
            f"the wait at {reporter.line(wait)} leaves {count} {unit}{'' if count == 1 else 's'} outstanding"
        )
        if barrier and diagnosis.is_distant:
            then = f", unless another wait is added before the barrier at {reporter.line(barrier)}"
        return (
            f"{leaves}; {diagnosis.safe} is the highest count that is safe{_packed(program, diagnosis)}{then}"
        )
    if wait and diagnosis.cause == "mark":
        missing = f"no mark follows the transfer, so the wait at {reporter.line(wait)} does not cover it"
        also = ", and a barrier after the wait" if diagnosis.needs_barrier else ""
        return f"{missing}; add {words.mark} after the transfer{also}"
    if wait and diagnosis.cause == "phase":
        return f"the wait at {reporter.line(wait)} can end too early; check its phase, and the arrival count"
    if diagnosis.cause == "wait":
        before = f"the barrier at {reporter.line(barrier)}" if barrier else here
        if isinstance(earlier, Transfer):
            means = getattr(words, _COUNTERS[earlier.family.counter])
            if stage_of(earlier) is not None:
                means = words.by_marks + means
            is_ambiguous = not barrier and isinstance(diagnosis.access, Transfer)
            which = f" at {reporter.line(earlier)}" if is_ambiguous else ""
            return f"wait for the transfer{which} before {before}, with {means}{then}"
        return f"the {noun_of(earlier)} is still pending at {before}; add {words.lds_wait} before that"
    if isinstance(wait, Access) and barrier:
        late = f"the backend waits for the transfer only after the barrier at {reporter.line(barrier)}"
        return f"{late}; add {words.vmcnt} before that barrier"
    if wait and isinstance(wait, MarkWait | CounterWait):
        instead = f", or move the wait before the barrier at {reporter.line(barrier)}" if barrier else ""
        if program.has_flags and not barrier:
            instead = ", or wait before the store that sets the flag"
        return f"add {words.barrier} between the wait at {reporter.line(wait)} and {here}{instead}"
    return f"add {words.barrier} between the {noun_of(earlier)} at {reporter.line(earlier)} and {here}"


def _out_of_step(reporter: Reporter, race: Race) -> str:
    """Says why a barrier that lies between the accesses in the text may not order them."""
    if race.diagnosis.paired is None or race.diagnosis.leaves_view:
        return ""
    seen, (ours, theirs) = race.found.occurrence, map(reporter.line, race.diagnosis.paired)
    pairing = f"wave {seen.wave}'s barrier at {ours} pairs with wave {seen.other_wave}'s at {theirs}"
    return f" (the waves are out of step: {pairing})"


def _flow(reporter: Reporter, race: Race) -> list[Related]:
    """The steps that lead up to a race, in the order in which they run."""
    diagnosis, seen = race.diagnosis, race.found.occurrence
    earlier, wait, barrier = diagnosis.earlier, diagnosis.wait, diagnosis.barrier
    verb = "writes" if isinstance(earlier, Transfer | Access) and earlier.writes else "reads"
    steps = [reporter.related(earlier, f"wave {seen.other_wave} {verb} these bytes")]
    labels = {
        "count": "leaves it in flight",
        "mark": "does not cover it",
        "phase": "can end before it arrives",
    }
    waits = (
        [reporter.related(wait, labels.get(diagnosis.cause, "completes it, in that wave only"))]
        if wait
        else []
    )
    barriers = [reporter.related(barrier, "is reached before it is complete")] if barrier else []
    late = diagnosis.cause in ("barrier", "phase") or diagnosis.needs_barrier
    return steps + (barriers + waits if late else waits + barriers)


def _operations(reporter: Reporter, issued: Sequence[Effect]) -> tuple[tuple[Origin, ...], ...]:
    """Joins the instructions that one call in the source was lowered to. In doubt, it joins too many."""
    found: list[tuple[Origin, ...]] = []
    run: set[Effect] = set()
    for effect in issued:
        if isinstance(effect, Signal):
            run.clear()
        elif origins := reporter.locate(effect.op).origins:
            if not run or origins != found[-1] or effect in run:
                found.append(origins)
                run.clear()
            run.add(effect)
    return tuple(found)


def _overcounts(reporter: Reporter, program: Program, alike: list[Diagnosis]) -> tuple[Overcount, ...]:
    """What a report needs to give the safe count in the source's own units."""
    first = min(alike, key=lambda each: each.safe)
    if first.cause != "count" or first.leaves_view or first.wait is None:
        return ()
    place, counter = reporter.locate(first.wait.op), counter_of(first.earlier)
    if not place.origins:
        return ()
    on_marks = isinstance(first.wait, MarkWait)
    if on_marks:
        counts = [(each.op, each.count) for each in program.of[MarkWait]]
    else:
        counts = [
            (each.op, each.counts[counter]) for each in program.of[CounterWait] if counter in each.counts
        ]
    stricter = (reporter.locate(op).origins for op, count in counts if count < first.safe)
    shared = max((len(common_start(place.origins, each)) for each in stricter), default=0)
    name = "marks" if on_marks else _COUNTERS[counter]
    issued = dict.fromkeys(_operations(reporter, each.issued[:_MAX_ISSUED]) for each in alike)
    return tuple(Overcount(place, name, first.safe, shared, each) for each in issued)


def _finding(
    reporter: Reporter,
    program: Program,
    races: list[Race],
    folded: list[Race],
    suspects: _Suspects,
    preconditions: Preconditions,
) -> tuple[Finding, Diagnosis]:
    """One finding for races with one remedy. `folded` are other races that it mends too."""
    first = min(
        races, key=lambda race: (race.is_doubtful, race.diagnosis.access.op.start, race.found.occurrence.time)
    )
    alike = [race.diagnosis for race in races + folded if race.diagnosis.cause == first.diagnosis.cause]
    alike = [each for each in alike if each.place is first.diagnosis.place]
    diagnosis = first.diagnosis._replace(safe=min(each.safe for each in alike))
    access, flow = diagnosis.access, _flow(reporter, first)
    label = f"wave {first.found.occurrence.wave} {first.verb} here"
    suspects = dict(suspects) if first.is_doubtful else suspects  # an error must name them too
    others = sorted(races + folded, key=lambda race: race.diagnosis.access.op.start)
    more = [reporter.related(race.diagnosis.access, "has the same fault") for race in others]
    more += [reporter.related(race.diagnosis.earlier, "is affected too") for race in others]
    for effect in (side for race in others for side in (race.diagnosis.access, race.diagnosis.earlier)):
        more += [reporter.related(each, "may be affected too") for each in suspects.pop(effect.op, ())]
    more += [reporter.related(each, "is out of step") for each in diagnosis.paired or ()]
    remedy = _remedy(reporter, program, diagnosis) + _out_of_step(reporter, first)
    finding = reporter.finding(
        first.rule,
        access.op,
        _message(reporter, first),
        "warning" if first.is_doubtful else "error",
        label=label,
        related=flow + more,
        flow=(*flow, reporter.related(access, label)),
        witness=witness_of(first.found),
        remedy=remedy + preconditions.offer(first.found),
        base_rule=first.base_rule if first.rule != first.base_rule else "",
        overcounts=_overcounts(reporter, program, alike),
    )
    return finding, diagnosis


def _collision(reporter: Reporter, found: Witnessed) -> Finding:
    seen = found.occurrence
    message = f"{seen.detail} write different data to {seen.bytes} in this transfer"
    remedy = "give each wave, and each lane that has an address of its own, separate bytes"
    return reporter.finding(
        CONFLICTING_WRITES.id, seen.hazard.effect.op, message, witness=witness_of(found), remedy=remedy
    )


def _first_barrier(diagnoser: Diagnoser, key: _Key, groups: dict[_Key, list[Race]]) -> _Key | None:
    """The group at an earlier barrier that lacks a wait for the same accesses. That wait mends these too."""
    races = groups[key]
    passed = set.intersection(*(diagnoser.barriers_passed(race.found) for race in races))
    for other in sorted(passed - {key[1]}, key=attrgetter("start")):
        there = groups.get((key[0], other), ())
        pending = {race.diagnosis.earlier for race in there if race.diagnosis.cause == "wait"}
        if pending.issuperset(race.diagnosis.earlier for race in races):
            return key[0], other
    return None


def check_races(reporter: Reporter, outcome: Outcome) -> dict[Finding, Diagnosis | None]:
    """Reports the confirmed races, each with its diagnosis. A transfer that races with itself has none."""
    program = outcome.proof.program
    diagnoser, preconditions = Diagnoser(program.context), Preconditions(reporter, outcome)
    findings: dict[Finding, Diagnosis | None] = {}
    groups: dict[_Key, list[Race]] = {}
    for found in outcome.witnessed.values():
        if found.occurrence.hazard.rule in RACES and found.occurrence.entry is None:
            findings[_collision(reporter, found)] = None
        elif found.occurrence.hazard.rule in RACES:
            race = Race(found, diagnoser.diagnose(found))
            groups.setdefault((race.rule, race.diagnosis.place), []).append(race)
    # A transfer that is read too early is usually overwritten too early as well.
    reads = {
        race.diagnosis.earlier: key
        for key, races in groups.items()
        for race in races
        if key[0] == READ_BEFORE_WAIT.id
    }
    folded: dict[_Key, list[Race]] = {}
    for key, races in list(groups.items()):
        if key[0] == CONFLICTING_WRITES.id and all(race.diagnosis.earlier in reads for race in races):
            folded.setdefault(reads[races[0].diagnosis.earlier], []).extend(groups.pop(key))
    for key in [each for each in groups if each[0] == PENDING_AT_BARRIER.id]:
        if key not in folded and (first := _first_barrier(diagnoser, key, groups)):
            folded.setdefault(first, []).extend(groups.pop(key))
    suspects: _Suspects = {}
    for hazard in outcome.open:
        if hazard.earlier is not None and hazard.rule in RACES:
            suspects.setdefault(hazard.effect.op, []).append(hazard.earlier)
            suspects.setdefault(hazard.earlier.op, []).append(hazard.effect)
    # The scoreboard keeps only the latest of the complete accesses to the same bytes.
    replaced = dict(outcome.proof.record.stands_for)
    for race in (race for races in (*groups.values(), *folded.values()) for race in races):
        entry, earlier = race.found.occurrence.entry, race.diagnosis.earlier
        if entry and entry.scores is None and earlier in replaced:
            older = reached([earlier], lambda each: replaced.pop(each, ())) - {earlier}
            suspects.setdefault(earlier.op, []).extend(sorted(older, key=lambda each: each.op.start))
    findings.update(
        _finding(reporter, program, races, folded.get(key, []), suspects, preconditions)
        for key, races in groups.items()
    )
    return findings
