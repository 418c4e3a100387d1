"""Holds asynclint's answer for one kernel against the simulator's."""

import re
from functools import cached_property, partial
from typing import NamedTuple

from asynclint.api import check_text, fix_text

from . import kernel as k
from . import variants
from .generate import samples_for
from .printer import print_kernel
from .readback import ForeignEdit, read_back, unshared
from .simulator import IllegalKernel, simulate
from .witnesses import ImpossibleValue, readings

# For each rule on races: whether the access that it is reported at writes, and whether the other one does.
RACE_RULES = {
    "read-before-wait": (False, True),
    "missing-barrier": (False, True),
    "overwrite-in-use": (True, False),
    "conflicting-writes": (True, True),
    "pending-at-barrier": None,  # as for its `base_rule`
}
UNWRITTEN = "unwritten-read"
# What each family needs beyond the default checks.
OPTIONS = {"staged": {"all_kernels": True}, "unwritten": {"all_kernels": True, "extend_select": [UNWRITTEN]}}
REPLAY_STEPS = (2_000, 200_000)
TUNING = ("overstrict-wait", "redundant-barrier")
# How an `undecided` says that it stands for more than the places that it names.
NOT_FULLY_CHECKED = re.compile(
    "is not fully checked|only what comes before it is checked|cannot be confirmed"
)

FAILURES = ("missed", "impossible-witness", "unsafe-edit", "crash", "disagreement")
MISSED, IMPOSSIBLE, UNSAFE_EDIT, CRASH, DISAGREEMENT = FAILURES
UNDECIDED, FRAGILE, UNCONFIRMED = "undecided", "fragile", "unconfirmed"


class Remark(NamedTuple):
    kind: str  # one of FAILURES, UNDECIDED, FRAGILE, or UNCONFIRMED for a witness that is too long to replay
    topic: str  # what must stay the same while the kernel shrinks
    detail: str


def writes(statement):
    return isinstance(statement, k.Store) or getattr(statement, "kind", "tensor-store") != "tensor-store"


def checker(kernel, check=check_text):
    return partial(check, **OPTIONS.get(kernel.family, {}))


def fix_and_tune(text, all_kernels=None):
    return fix_text(text, extend_select=TUNING, all_kernels=all_kernels)


def describe_inputs(inputs):
    values = [f"%{name} = {value}" for name, value in inputs.arguments.items()]
    values += [f"%flags[+{4 * element}] = {value}" for element, value in inputs.flags.items() if value]
    values += [f"%fields = {inputs.fields[:16].hex(' ')} ..."] * any(inputs.fields)
    values += ["a peek that sees the flag"] * inputs.peek_sees_flag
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
        words += sorted(
            finding.base_rule or finding.rule for finding in result.findings if finding.level != "note"
        )
    return " ".join(words) or "no kernel"


class Case:
    """A kernel, printed below `margin` empty lines, and a checker that works like `check_text`.

    Edits are judged if there is a `fix`, which works like `fix_text`.
    """

    def __init__(self, kernel, check=check_text, margin=0, fix=None):
        self.kernel, self.check, self.fix = kernel, check, fix
        self.samples = samples_for(kernel)
        printed = print_kernel(kernel)
        self.text = "\n" * margin + printed.text
        self.lines = {statement: line + margin for statement, line in printed.lines.items()}
        self.runs = {}

    @cached_property
    def result(self):
        return self.check(self.text)

    @cached_property
    def edited(self):
        return self.fix(self.text)

    @property
    def is_edited(self):
        return "edited" in vars(self) and self.edited.text != self.text

    def run(self, inputs, steps=REPLAY_STEPS[0], guaranteed=False):
        key = (repr(inputs), steps, guaranteed)
        if key not in self.runs:
            self.runs[key] = simulate(self.kernel, inputs, steps, guaranteed)
        return self.runs[key]

    def sampled(self, guaranteed):
        """Each race on the samples, with the first inputs that show it."""
        found = {}
        for inputs in self.samples:
            # What races as written races under the guaranteed model too.
            if self.run(inputs, guaranteed=True).races:
                found = dict.fromkeys(self.run(inputs, guaranteed=guaranteed).races, inputs) | found
        return found

    @cached_property
    def races(self):
        """As written."""
        return self.sampled(guaranteed=False)

    @cached_property
    def has_error(self):
        return any(finding.level == "error" for finding in self.result.findings)

    @cached_property
    def racing_accesses(self):
        """The accesses that findings must name, each with its worst race and the inputs for that.

        An error is about the kernel as written. What is only fragile may wait until the errors are mended.
        """
        is_faulty = any(finding.level == "error" or "assumed" in finding.message for finding in self.claims)
        races = self.races if is_faulty else self.sampled(guaranteed=True)
        ordered = sorted(races.items(), key=lambda pair: not pair[0].is_mild)
        return {access: (race, inputs) for race, inputs in ordered for access in race[:2]}

    @property
    def claims(self):
        """The errors, and the warnings with a witness that the simulator can judge."""
        findings = self.result.findings
        warned = (*RACE_RULES, UNWRITTEN)
        return [each for each in findings if each.level == "error" or (each.rule in warned and each.witness)]

    @cached_property
    def unwritten_reads(self):
        """Each, with a sample that shows it."""
        samples = self.samples if self.kernel.family == "unwritten" else ()
        return {read: inputs for inputs in samples for read, _ in self.run(inputs).unwritten}

    def unwritten_misses(self):
        findings = (each for each in self.result.findings if each.rule == UNWRITTEN)
        named = {place.location.line for each in findings for place in (each, *each.related)}
        return [
            Remark(MISSED, UNWRITTEN, f"line {self.lines[read]} reads it with {describe_inputs(inputs)}")
            for read, inputs in self.unwritten_reads.items()
            if self.lines[read] not in named
        ]

    def describe_races(self, races):
        examples = {}
        for race in races:
            examples.setdefault((race.first, race.second), race)
        return [
            f"line {self.lines[race.first]} in wave {race.first_wave} against "
            f"line {self.lines[race.second]} in wave {race.second_wave}" + " (mild)" * race.is_mild
            for race in examples.values()
        ]

    def named_lines(self, is_mild):
        """A mere warning of a race will do for a mild one, or where the workgroup's size is not declared."""
        may_warn = is_mild or self.kernel.is_bounded
        return {
            place.location.line
            for finding in self.result.findings
            if finding.rule in ("undecided", "fragile-wait")
            or (finding.rule in RACE_RULES and (may_warn or finding.level == "error"))
            for place in (finding, *finding.related)
        }

    def misses(self):
        """One for each racing access that no finding names."""
        findings = self.result.findings
        if any(each.rule == "undecided" and NOT_FULLY_CHECKED.search(each.message) for each in findings):
            return []
        named, remarks = {is_mild: self.named_lines(is_mild) for is_mild in (False, True)}, []
        for access, (race, inputs) in self.racing_accesses.items():
            if self.lines[access] not in named[race.is_mild]:
                model = "as written" if race in self.races else "under the guaranteed model"
                topic = f"{model}, {'beside other findings' if named[True] else 'in silence'}"
                shown = f"{self.describe_races([race])[0]}, with {describe_inputs(inputs)}"
                detail = f"no finding names line {self.lines[access]}, which races {topic}\n{shown}"
                remarks.append(Remark(MISSED, topic, detail))
        return remarks

    def waves_at_fault(self, finding, run):
        """The waves in which the finding's access has a fault of the sort that its rule names."""
        if finding.rule == UNWRITTEN:
            return {wave for read, wave in run.unwritten if self.lines[read] == finding.location.line}
        return {
            wave
            for race in run.races
            if finding.level != "error" or not race.is_mild
            for access, wave, other in (
                (race.first, race.first_wave, race.second),
                (race.second, race.second_wave, race.first),
            )
            if self.lines[access] == finding.location.line
            and (writes(access), writes(other)) == RACE_RULES[finding.base_rule or finding.rule]
        }

    def replay(self, finding):
        """A remark, unless the witness leads to the race that the finding names."""

        def remark(kind, reason, more=""):
            return Remark(kind, f"{finding.rule}: {reason}", f"{describe_finding(finding)}\n{reason}{more}")

        def attempt(inputs):
            given = f", in wave {finding.witness.wave} with {describe_inputs(inputs)}"
            for steps in REPLAY_STEPS:
                try:
                    run = self.run(inputs, steps)
                except IllegalKernel as error:
                    return remark(IMPOSSIBLE, f"in the replay, {error}", given)
                if run.is_excluded:
                    return remark(IMPOSSIBLE, "it breaks an assumption", given)
                waves = self.waves_at_fault(finding, run)
                if finding.witness.wave in waves:
                    return None
                if run.finished:
                    reason = "only other waves have this race" if waves else "the replay has no such race"
                    shown = "".join(f"\nthe replay has {line}" for line in self.describe_races(run.races)[:5])
                    return remark(IMPOSSIBLE, reason, given + shown)
            return remark(UNCONFIRMED, "the replay ran out of steps", given)

        if finding.rule not in (*RACE_RULES, UNWRITTEN):
            return remark(IMPOSSIBLE, "generated kernels have no faults other than races")
        if finding.witness is None:
            return remark(IMPOSSIBLE, "it has no witness")
        try:
            remarks = [attempt(inputs) for inputs in readings(self.kernel, finding.witness)]
        except ImpossibleValue as error:
            return remark(IMPOSSIBLE, "a value does not fit its type", f": {error}")
        return remarks[0] if all(remarks) else None

    def replays(self):
        return list(filter(None, map(self.replay, self.claims)))

    def doubts(self):
        """`undecided` and `fragile-wait` count where no error settles the verdict."""
        if self.has_error:
            return []
        kinds = {"undecided": UNDECIDED, "fragile-wait": FRAGILE}
        firsts = {
            finding.rule: finding for finding in reversed(self.result.findings) if finding.rule in kinds
        }
        return [Remark(kinds[rule], "", describe_finding(finding)) for rule, finding in firsts.items()]

    def unsafe_edits(self):
        """Edits add no race in any memory. They leave none in LDS, unless a finding remains for it."""
        if self.fix is None or self.edited.text == self.text:
            return []
        titles = "; then ".join(fix.title for fix in self.edited.applied)

        def remark(reason, more):
            return [Remark(UNSAFE_EDIT, reason, f"{titles}\n{reason}: {more}")]

        if crashed := crashes(self.edited.result, "after the edits: "):
            return crashed
        before = unshared(self.kernel)
        try:
            after = read_back(before, self.edited.text.lstrip("\n"))
        except ForeignEdit as error:
            return remark("it changes more than synchronization", error)
        margin = len(self.text) - len(self.text.lstrip("\n"))
        lines = {anchor: line + margin for line, anchor in print_kernel(before).anchors.items()}

        def racing(kernel, inputs, **model):
            races = simulate(kernel, inputs, **model).races
            return {frozenset(race[:2]) for race in races if not race.is_mild}

        def shown(pairs, inputs):
            places = min(
                sorted(str(lines.get(access, "the last store")) for access in pair) for pair in pairs
            )
            return f"lines {' and '.join(places)} of the original, with {describe_inputs(inputs)}"

        left = [each for each in self.edited.result.findings if each.level != "note"]
        is_open = any(each.level == "error" or each.rule in ("undecided", *RACE_RULES) for each in left)
        is_fragile = any(each.rule == "fragile-wait" for each in left)
        for inputs in self.samples:
            try:
                old, new = (
                    racing(each, inputs, guaranteed=True, all_memory=True) for each in (before, after)
                )
            except IllegalKernel as error:
                return remark("it makes the kernel illegal", error)
            if new - old:
                return remark("it adds a race", shown(new - old, inputs))
            if new and not is_open and (races := racing(after, inputs, guaranteed=True)):
                if not is_fragile:
                    return remark("it leaves a race in silence", shown(races, inputs))
                if leaning := races & racing(before, inputs):
                    return remark("it mends a race only as written", shown(leaning, inputs))
        return []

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
            *self.misses(),
            *self.unwritten_misses(),
            *self.replays(),
            *self.doubts(),
            *self.unsafe_edits(),
            *self.disagreements(spellings),
        ]
