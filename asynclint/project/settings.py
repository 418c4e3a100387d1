"""The settings that hold for one file, and the values that flags and configuration may give them."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import NamedTuple

from asynclint.checks.finding import Level
from asynclint.checks.rules import INCONCLUSIVE_RULES, OPT_IN_RULES, RULES
from asynclint.checks.rules.execution import UNWRITTEN_READ
from asynclint.checks.rules.inputs import INTERNAL_ERROR
from asynclint.project.assumptions import parse_assumptions, require_consistent
from asynclint.project.errors import UsageError, unknown_name
from asynclint.target.assumptions import Assumption
from asynclint.target.chips import CHIPS, find_chip
from asynclint.target.options import MAX_THREADS, TargetOptions, WorkgroupSize

ALL = "ALL"


class Layer(NamedTuple):
    """What one source of settings says: a configuration file, one of its overrides, or the flags."""

    chipsets: tuple[str, ...] = ()
    workgroup_size: WorkgroupSize | None = None
    llvm_version: int | None = None
    assume: tuple[Assumption, ...] = ()
    all_kernels: bool | None = None
    select: frozenset[str] | None = None
    extend_select: frozenset[str] = frozenset()
    ignore: frozenset[str] = frozenset()
    levels: tuple[tuple[str, Level], ...] = ()


class Settings(NamedTuple):
    target: TargetOptions
    rules: frozenset[str]  # those that are reported
    levels: Mapping[str, Level]


def settle(configured: Sequence[Layer], flags: Layer) -> Settings:
    """Joins layers into settings. Later layers win, and only flags beat what a file says of its target."""
    target = TargetOptions(chipsets=flags.chipsets, workgroup_size=flags.workgroup_size)
    for layer in configured:
        target = target._replace(
            fallback_chipsets=layer.chipsets or target.fallback_chipsets,
            fallback_workgroup_size=layer.workgroup_size or target.fallback_workgroup_size,
        )
    rules = frozenset(RULES) - OPT_IN_RULES - {UNWRITTEN_READ.id}
    levels: dict[str, Level] = {}
    for layer in (*configured, flags):
        if layer.select is not None:
            # A selected rule's fault may hide behind an inconclusive finding, so those stay on.
            rules = layer.select | (rules & INCONCLUSIVE_RULES)
        rules = (rules | layer.extend_select) - layer.ignore
        levels.update(layer.levels)
        target = target._replace(
            llvm_version=layer.llvm_version or target.llvm_version,
            assumptions=target.assumptions + layer.assume,
            all_kernels=target.all_kernels if layer.all_kernels is None else layer.all_kernels,
        )
    require_consistent(target.assumptions)
    return Settings(
        target._replace(unwritten_reads=UNWRITTEN_READ.id in rules), rules | {INTERNAL_ERROR.id}, levels
    )


def flag_layer(
    chipsets: Iterable[str] = (),
    workgroup_size: int | str | Sequence[int] | None = None,
    select: Iterable[str] = (),
    extend_select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    assume: Iterable[str] = (),
    all_kernels: bool | None = None,
) -> Layer:
    """The layer for command-line flags or API arguments."""
    assumptions = parse_assumptions(string_list(assume))
    require_consistent(assumptions)
    return Layer(
        assume=assumptions,
        all_kernels=all_kernels,
        chipsets=parse_chipsets(chipsets),
        workgroup_size=None if workgroup_size is None else parse_workgroup_size(workgroup_size),
        select=parse_rules(select) or None,
        extend_select=parse_rules(extend_select),
        ignore=parse_rules(ignore),
    )


def parse_chipsets(value: object) -> tuple[str, ...]:
    chips = []
    for name in _names(value):
        chip = find_chip(name)
        if chip is None:
            raise UsageError(unknown_name("chipset", name, CHIPS))
        chips.append(chip.name)
    return tuple(dict.fromkeys(chips))


def parse_rules(value: object) -> frozenset[str]:
    names = _names(value)
    rules = frozenset(parse_rule(name) for name in names if name != ALL)
    return frozenset(RULES) if ALL in names else rules


def parse_rule(name: str) -> str:
    if name not in RULES:
        raise UsageError(unknown_name("rule", name, RULES))
    return name


def parse_workgroup_size(value: object) -> WorkgroupSize:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    try:
        sizes = [int(str(part)) for part in parts]
    except ValueError:
        sizes = []
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise UsageError(f"a workgroup size is one to three positive integers, X[,Y,Z], not `{value}`")
    if prod(sizes) > MAX_THREADS:
        raise UsageError(f"a workgroup has at most {MAX_THREADS} threads, and `{value}` has more")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def string_list(value: object) -> list[str]:
    """A list of strings, or one string, which would otherwise be taken letter by letter."""
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str | dict) else [value]
    if not all(isinstance(item, str) for item in items):
        raise UsageError(f"expected a list of strings, not `{value}`")
    return list(map(str, items))


def _names(value: object) -> list[str]:
    return [name.strip() for item in string_list(value) for name in item.split(",")]
