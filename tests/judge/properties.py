"""Holds asynclint's answer for one kernel against the simulator's."""

import re
from functools import cached_property
from typing import NamedTuple

from asynclint.api import check_text

from . import kernel as k
from . import variants
from .generate import SAMPLES
from .printer import print_kernel
from .simulator import IllegalKernel, Inputs, simulate

# For each rule on races: whether the access that it is reported at writes, and whether the other one does.
RACE_RULES = {
    "read-before-wait": (False, True),
    "missing-barrier": (False, True),
    "overwrite-in-use": (True, False),
    "conflicting-writes": (True, True),
}
REPLAY_STEPS = (2_000, 200_000)

MISSED, FALSE_ALARM, CRASH, DISAGREEMENT = FAILURES = ("missed", "false-alarm", "crash", "disagreement")
UNDECIDED, UNCONFIRMED = "undecided", "unconfirmed"


class Remark(NamedTuple):
    kind: str  # one of FAILURES, UNDECIDED, or UNCONFIRMED for a witness that is too long to replay
    topic: str  # what must stay the same while the kernel shrinks
    detail: str


def writes(statement):
    return isinstance(statement, k.Store) or getattr(statement, "kind", "tensor-store") != "tensor-store"


def witness_inputs(witness):
    """Unknowns other than the integer arguments and %flags have no bearing on a generated kernel."""
    inputs = Inputs({}, {})
    for name, value in witness.values:
        if element := re.fullmatch(r"%flags\[([+-]\d+)\]", name):
            inputs.flags[int(element[1]) // 4] = value
        else:
            inputs.arguments[name.removeprefix("%")] = value
    return inputs


def describe_inputs(inputs):
    values = [f"%{name} = {value}" for name, value in inputs.arguments.items()]
    values += [f"%flags[+{4 * element}] = {value}" for element, value in inputs.flags.items() if value]
    return ", ".join(values) or "all unknowns 0"


def describe_finding(finding):
    return f"{finding.level}[{finding.rule}] at line {finding.location.line}: {finding.message}"


def crashes(result, prefix=""):
    return [
        Remark(CRASH, prefix + re.sub(r"\d+", "", finding.message), prefix + describe_finding(finding))
        for finding in result.findings
        if finding.rule == "internal-error"
    ]


def verdict(result, with_rules):
    words = [kernel.verdict for kernel in result.kernels]
    if with_rules:
        words += sorted(finding.rule for finding in result.findings if finding.level != "note")
    return " ".join(words) or "no kernel"


class Case:
    """A kernel, printed below `margin` empty lines, and a checker that works like `check_text`."""

    def __init__(self, kernel, check=check_text, margin=0):
        self.kernel, self.check = kernel, check
        printed = print_kernel(kernel)
        self.text = "\n" * margin + printed.text
        self.lines = {statement: line + margin for statement, line in printed.lines.items()}
        self.runs = {}

    @cached_property
    def result(self):
        return self.check(self.text)

    def run(self, inputs, steps=REPLAY_STEPS[0]):
        key = (describe_inputs(inputs), steps)
        if key not in self.runs:
            self.runs[key] = simulate(self.kernel, inputs, steps)
        return self.runs[key]

    @cached_property
    def evidence(self):
        """Sample inputs and their races: the first with one that is not mild, or else the first with any."""
        mild = None
        for inputs in SAMPLES:
            races = self.run(inputs).races
            if serious := [race for race in races if not race.is_mild]:
                return inputs, serious
            if races and not mild:
                mild = inputs, races
        return mild or (None, [])

    @property
    def races(self):
        return self.evidence[1]

    def describe_races(self, races):
        examples = {}
        for race in races:
            examples.setdefault((race.first, race.second), race)
        return [
            f"line {self.lines[race.first]} in wave {race.first_wave} against "
            f"line {self.lines[race.second]} in wave {race.second_wave}" + " (mild)" * race.is_mild
            for race in examples.values()
        ]

    def silence(self):
        """A race that the simulator shows is never passed in silence."""
        if not self.races:
            return []
        for finding in self.result.findings:
            if finding.rule == "undecided":
                return []
            if finding.rule in RACE_RULES and (finding.level == "error" or self.races[0].is_mild):
                return []
        topic = "mild" if self.races[0].is_mild else "serious"
        return [Remark(MISSED, topic, "the simulator shows a race, and asynclint reports none")]

    def waves_at_fault(self, finding, races):
        """The waves in which the finding's access has a race of the sort that its rule names."""
        return {
            wave
            for race in races
            if finding.level != "error" or not race.is_mild
            for access, wave, other in (
                (race.first, race.first_wave, race.second),
                (race.second, race.second_wave, race.first),
            )
            if self.lines[access] == finding.location.line
            and (writes(access), writes(other)) == RACE_RULES[finding.rule]
        }

    def replay(self, finding):
        """A remark, unless the witness leads to the race that the finding names."""

        def remark(kind, reason, more=""):
            return Remark(kind, f"{finding.rule}: {reason}", f"{describe_finding(finding)}\n{reason}{more}")

        if finding.rule not in RACE_RULES:
            return remark(FALSE_ALARM, "generated kernels have no faults other than races")
        if finding.witness is None:
            return remark(FALSE_ALARM, "it has no witness")
        inputs = witness_inputs(finding.witness)
        given = f", in wave {finding.witness.wave} with {describe_inputs(inputs)}"
        for steps in REPLAY_STEPS:
            try:
                run = self.run(inputs, steps)
            except IllegalKernel as error:
                return remark(FALSE_ALARM, f"in the replay, {error}", given)
            waves = self.waves_at_fault(finding, run.races)
            if finding.witness.wave in waves:
                return None
            if run.finished:
                reason = "only other waves have this race" if waves else "the replay has no such race"
                shown = "".join(f"\nthe replay has {line}" for line in self.describe_races(run.races)[:5])
                return remark(FALSE_ALARM, reason, given + shown)
        return remark(UNCONFIRMED, "the replay ran out of steps", given)

    def replays(self):
        """The witness of every error replays, and so does that of a race reported as a warning."""
        claims = [
            finding
            for finding in self.result.findings
            if finding.level == "error" or (finding.rule in RACE_RULES and finding.witness)
        ]
        return list(filter(None, map(self.replay, claims)))

    def doubts(self):
        """A kernel is undecided if it has an `undecided` finding and no error settles its verdict."""
        findings = self.result.findings
        if any(finding.level == "error" for finding in findings):
            return []
        return [Remark(UNDECIDED, "", describe_finding(f)) for f in findings if f.rule == "undecided"][:1]

    def disagreements(self, spellings):
        """The verdict is the same for each variant. Short of a lowering, so are the errors and warnings."""
        remarks = []
        for spelling in spellings:
            name, with_rules = spelling.__name__, spelling not in variants.LOWERINGS
            result = self.check(spelling(self.text, self.kernel.chip))
            ours, theirs = verdict(self.result, with_rules), verdict(result, with_rules)
            if crashed := crashes(result, f"variant '{name}': "):
                remarks += crashed
            elif ours != theirs:
                findings = [f"\n{describe_finding(f)}" for f in result.findings if f.level != "note"]
                detail = f"variant '{name}' is '{theirs}', not '{ours}'{''.join(findings[:5])}"
                remarks.append(Remark(DISAGREEMENT, name, detail))
        return remarks

    def judge(self, spellings=()):
        return crashes(self.result) or [
            *self.silence(),
            *self.replays(),
            *self.doubts(),
            *self.disagreements(spellings),
        ]
