"""Treats one kernel in several forms, such as its LLVM IR and its assembly, as one kernel."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations

from asynclint.checks.finding import FileResult, Finding, Kernel, Verdict
from asynclint.checks.rules import INCONCLUSIVE_RULES, UNCHECKED_RULES, declared_in, ordering
from asynclint.checks.rules.synchronization import FRAGILE_WAIT, INEFFECTIVE_WAIT
from asynclint.project.plan import Plan
from asynclint.source.text import STDIN, Location
from asynclint.target.assumptions import Assumption, parse_assumption

_OPEN_RULES = INCONCLUSIVE_RULES - UNCHECKED_RULES  # a proof of another form answers these
_RACE_RULES = frozenset(rule.id for rule in declared_in(ordering))
_DECISIVE_FIRST: tuple[Verdict, ...] = ("faulty", "proved", "undecided", "no-transfers")


def pair_forms(plans: Sequence[Plan]) -> list[tuple[Plan, Plan]]:
    """The files that share a folder and a stem. Of each pair, a compiler writes the first one first."""
    namesakes: dict[str, list[Plan]] = defaultdict(list)
    for plan in sorted(plans, key=lambda plan: plan.stage):
        if plan.path != STDIN and not plan.is_log:
            namesakes[os.path.splitext(os.path.abspath(plan.path).removesuffix(".gz"))[0]].append(plan)
    pairs = (pair for group in namesakes.values() for pair in combinations(group, 2))
    # From the last form back, so that what it shows reaches the first.
    return [(early, late) for early, late in pairs if early.stage < late.stage][::-1]


def handed_over(kernels: Sequence[Kernel]) -> tuple[Assumption, ...]:
    """What the kernels of an IR state about their arguments, each for the kernel of its name only."""
    found: list[Assumption] = []
    for name, kernel in _by_name(kernels).items():
        for text in kernel.stated:
            with suppress(ValueError):  # too long or too large; to assume less is safe
                found += parse_assumption(text, glob.escape(name))
    return tuple(found)


def join_forms(early: FileResult, late: FileResult) -> tuple[FileResult, FileResult]:
    """Leaves each kernel that both files have, and each fault that both show, to the earlier form."""
    ours, theirs = _by_name(early.kernels), _by_name(late.kernels)
    for name, first in ours.items():
        second = theirs.get(name)
        if second and (first.chipsets == second.chipsets or not first.chipsets or not second.chipsets):
            early, late = _join_kernel(early, first, late, second)
    return early, late


def _by_name(kernels: Sequence[Kernel]) -> dict[str, Kernel]:
    """Leaves out those that share a name, since none of them can be told to be the other file's."""
    counts = Counter(kernel.name for kernel in kernels)
    return {kernel.name: kernel for kernel in kernels if counts[kernel.name] == 1}


def _join_kernel(
    early: FileResult, first: Kernel, late: FileResult, second: Kernel
) -> tuple[FileResult, FileResult]:
    answered = _OPEN_RULES if second.verdict == "proved" else set()
    if any(each.function == first.name and each.rule in _RACE_RULES for each in late.findings):
        answered = {FRAGILE_WAIT.id}  # what the backend made of the waits is known, and is reported
    kept = [each for each in early.findings if each.function != first.name or each.rule not in answered]
    own = [index for index, each in enumerate(kept) if each.function == first.name]
    left = []
    for finding in late.findings:
        twins = (index for index in own if _is_same_fault(kept[index], finding))
        if finding.function != first.name:
            left.append(finding)
        elif (twin := next(twins, None)) is not None:
            # A baseline that accepts the one must not thereby accept what is new in the other.
            kept[twin] = kept[twin]._replace(covers=tuple(sorted({*kept[twin].covers, *finding.covers})))
        elif first.verdict == "proved" and finding.rule in _OPEN_RULES:
            message = f"{finding.message}; the kernel's IR is proved"
            left.append(finding._replace(level="note", message=message))
        elif finding.rule != INEFFECTIVE_WAIT.id:  # only the backend could act on that
            left.append(finding)

    joined = first._replace(
        chipsets=first.chipsets or second.chipsets,
        transfers=first.transfers or second.transfers,
        verdict=min(first.verdict, second.verdict, key=_DECISIVE_FIRST.index),
    )
    return (
        early._replace(
            findings=tuple(kept), kernels=tuple(joined if each is first else each for each in early.kernels)
        ),
        late._replace(
            findings=tuple(left), kernels=tuple(each for each in late.kernels if each is not second)
        ),
    )


def _is_same_fault(early: Finding, late: Finding) -> bool:
    """Whether the rules agree, and the source lines too where both forms have them."""
    if early.level != late.level:
        return False
    if not _calls(early.location) or not _calls(late.location) or early.rule in INCONCLUSIVE_RULES:
        return early.rule == late.rule
    if early.rule != late.rule:  # which race rule applies depends on the order that the backend chose
        return {early.rule, late.rule} <= _RACE_RULES and _is_same_place(early.location, late.location)
    # A finding stands for the accesses that it lists too, and the backend may have put another first.
    listed = (each.location for each in early.related if each.role not in ("mark", "wait", "barrier"))
    return any(_is_same_place(each, late.location) for each in (early.location, *listed))


def _is_same_place(early: Location, late: Location) -> bool:
    """Compares the calls that both give. Assembly may give only the innermost."""
    pairs = list(zip(_calls(early), _calls(late), strict=False))
    return bool(pairs) and all(ours == theirs for ours, theirs in pairs)


def _calls(location: Location) -> list[tuple[str, int]]:
    """Its source lines, innermost first. Forms differ in how they spell folders."""
    return [(os.path.basename(each.path), each.line) for each in location.origins if each.line]
