"""Makes the findings of one function."""

from functools import cache
from math import prod
from typing import Any

from asynclint.analysis.prove import Witnessed
from asynclint.checks.finding import Finding, Level, Related, Role, Witness
from asynclint.checks.rules.inputs import ASSUMED_TARGET
from asynclint.checks.vocabulary import Words, words_of
from asynclint.frontends.module import Module
from asynclint.ir.effects import Access, BarrierWait, Effect, Mark, Poll, Signal, Transfer
from asynclint.source.operations import Operation
from asynclint.target.chips import Chip
from asynclint.target.launch import Launch


def role_of(effect: Effect) -> Role:
    if isinstance(effect, Access):
        return "write" if effect.writes else "read"
    if isinstance(effect, Signal | BarrierWait | Poll):
        return "barrier"
    return "transfer" if isinstance(effect, Transfer) else "mark" if isinstance(effect, Mark) else "wait"


def noun_of(effect: Effect) -> str:
    role = role_of(effect)
    return "store" if role == "write" else role


def witness_of(found: Witnessed) -> Witness:
    seen = found.occurrence
    return Witness(seen.wave, seen.iteration, found.replay.values, seen.bytes, seen.other_wave)


class Reporter:
    def __init__(self, unit: Module, function: Operation) -> None:
        self.unit = unit
        self.function = function
        self.name = unit.name(function)
        self.locate = cache(unit.locate)

    def words(self, chip: Chip) -> Words:
        """The phrases for advice, in the file's language."""
        return words_of(self.unit.chunk.language, chip)

    def line(self, effect: Effect) -> str:
        return f"line {self.unit.line(effect.op)}"

    def related(self, effect: Effect, label: str) -> Related:
        return Related(self.locate(effect.op), role_of(effect), label)

    def finding(self, rule: str, op: Operation, message: str, level: Level = "error", **rest: Any) -> Finding:
        location = self.locate(op)
        others: dict[object, Related] = {}
        uses = (Related(use, "other", "expanded from here") for use in self.unit.expansions(op))
        for each in (*rest.pop("related", ()), *uses):
            if each.location != location:
                others.setdefault(each.location, each)
        return Finding(
            rule,
            level,
            message,
            location,
            related=tuple(others.values()),
            function=self.name,
            op=op.name,
            **rest,
        )

    def assumed(self, launch: Launch, *, chip: bool, size: bool) -> list[Finding]:
        """The note on what was assumed of the target, if anything was."""
        assumed = {"--chipset": f"the chipset {launch.chip.name}"} if chip else {}
        if size:
            assumed["--workgroup-size"] = f"a workgroup of {prod(launch.workgroup_size)} threads"
        message = f"assumed {' and '.join(assumed.values())}"
        remedy = f"pass {' and '.join(f'`{flag}`' for flag in assumed)}, or use the configuration"
        return [
            self.finding(ASSUMED_TARGET.id, self.function, message, ASSUMED_TARGET.level, remedy=remedy)
        ] * bool(assumed)
