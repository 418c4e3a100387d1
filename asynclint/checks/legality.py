"""The rules that look at one op and one chip, and the LDS capacity."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from asynclint.cfg.graph import Graph
from asynclint.checks.finding import Finding, Level, Related
from asynclint.checks.reporter import Reporter
from asynclint.checks.rules.legality import (
    ADDRESS_SPACE,
    ELEMENT_TYPE,
    IMMEDIATE_RANGE,
    INDEX_RANK,
    LDS_CAPACITY,
    MEMREF_LAYOUT,
    TDM_DESCRIPTOR,
    TRANSFER_WIDTH,
    UNSUPPORTED_OP,
)
from asynclint.ir.effects import Effect, Transfer
from asynclint.ir.instruction import Instruction
from asynclint.ir.types import FAT_BUFFER, GENERIC, GLOBAL, LDS, PRIVATE, spell
from asynclint.ir.usage import Side, Usage
from asynclint.semantics.context import DYNAMIC_LDS
from asynclint.semantics.transfer_ops import TRANSFER_OPS, TRANSFER_SETUPS
from asynclint.target.chips import CHIPS, Chip

_LANE_WIDTHS = (1, 4, 8, 16)
_WELL_KNOWN = ("gfx942", "gfx950", "gfx1201", "gfx1250")
_SPACES = {
    GENERIC: "the default",
    GLOBAL: "the global",
    LDS: "the workgroup",
    PRIVATE: "the private",
    FAT_BUFFER: "the fat buffer",
}


class Fault(NamedTuple):
    rule: str
    message: str
    remedy: str
    level: Level = "error"


def _either(items: list[str]) -> str:
    return " or ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def _support(op: str, usage: Usage, chip: Chip) -> Iterator[Fault]:
    if usage.feature not in chip.features:
        others = [name for name, row in CHIPS.items() if usage.feature in row.features]
        shown = _either([name for name in others if len(others) < 5 or name in _WELL_KNOWN])
        part = f"the `{usage.clause}` clause of " if usage.clause else ""
        yield Fault(
            UNSUPPORTED_OP.id,
            f"{chip.name} has no instruction for {part}`{op}`",
            f"build this for a chip that has one, such as {shown}",
        )
        return
    bits = usage.moved.width if usage.moved else None if usage.width is None else 8 * usage.width
    widths = chip.wave_dma_widths if usage.feature == "wave-dma" else _LANE_WIDTHS
    if bits is not None and (
        bits % 8 or bits // 8 not in widths or (usage.moved and usage.moved.element.name == "index")
    ):
        size = f"{bits} bits" if bits % 8 else f"{bits // 8} bytes"
        size = "`index` values" if usage.moved and usage.moved.element.name == "index" else size
        yield Fault(
            TRANSFER_WIDTH.id,
            f"{chip.name} cannot move {size} per lane",
            f"move {_either(list(map(str, widths)))} bytes",
        )
    for name, value, least, most in usage.immediates:
        if not least <= value <= most:
            yield Fault(
                IMMEDIATE_RANGE.id,
                f"{name} {value} does not fit its field on {chip.name}",
                f"keep it from {least} to {most}",
            )


def _spaces(usage: Usage) -> Iterator[Fault]:
    for side, what, allowed in ((usage.remote, "global", usage.remote_spaces), (usage.local, "LDS", (LDS,))):
        if side and side.type.space not in allowed:
            space = side.type.space
            was_legal = space == GENERIC and what == "global" and side.type.kind == "memref"
            message = f"the {what} operand is in {_SPACES.get(space, 'another')} address space"
            message += ", which current MLIR rejects" * was_legal
            remedy = f"put it in {_either([_SPACES[each] for each in allowed])} address space"
            yield Fault(ADDRESS_SPACE.id, message, remedy, "warning" if was_legal else "error")


def _memref(usage: Usage, side: Side, what: str) -> Iterator[Fault]:
    type_, rank = side.type, len(side.type.shape)
    if side.index_count != rank:
        yield Fault(
            INDEX_RANK.id,
            f"the {what} memref has rank {rank}, but is given {side.index_count} indices",
            "give one index for each dimension",
        )
    if type_.strides is None:
        yield Fault(
            MEMREF_LAYOUT.id, f"the layout of the {what} memref is not strided", "give it a strided layout"
        )
    elif usage.moved and 0 < type_.element.width < 8:
        message = f"the lowering steps a whole byte for each {spell(type_.element)} element"
        yield Fault(MEMREF_LAYOUT.id, message, "run narrow-type emulation first")
    elif usage.moved and rank and (stride := type_.strides[-1]) not in (1, None):
        # A wave lays its lanes side by side in LDS, whatever each of them moves.
        side_by_side = what == "LDS" and usage.feature == "wave-dma"
        if side_by_side or usage.moved.width > type_.element.width:
            message = f"contiguous bytes are moved through the {what} memref's innermost stride of {stride}"
            yield Fault(MEMREF_LAYOUT.id, message, "make the innermost dimension contiguous")


def _faults(op: str, usage: Usage, chip: Chip) -> Iterator[Fault]:
    yield from _support(op, usage, chip)
    yield from _spaces(usage)
    remote, local = usage.remote, usage.local
    if remote and local and remote.type.kind == local.type.kind == "memref":
        if remote.type.element != local.type.element:
            theirs, ours = spell(remote.type.element), spell(local.type.element)
            message = f"the global elements are {theirs}, but those in LDS are {ours}"
            yield Fault(ELEMENT_TYPE.id, message, "give both memrefs one element type")
        elif usage.feature == "tensor-dma" and remote.type.element.width not in (8, 16, 32, 64):
            yield Fault(
                ELEMENT_TYPE.id,
                f"tensor DMA cannot move {spell(remote.type.element)} elements",
                "use elements of 1, 2, 4 or 8 bytes",
            )
        yield from _memref(usage, remote, "global")
        yield from _memref(usage, local, "LDS")
    for fault in usage.descriptor_faults:
        yield Fault(TDM_DESCRIPTOR.id, fault, "")


def unsupported_ops(graph: Graph) -> int:
    usages, features = graph.context.usages, graph.context.chip.features
    return sum(len(sites) for (_, usage), sites in usages.items() if usage.feature not in features)


def check_legality(reporter: Reporter, graph: Graph) -> tuple[list[Finding], Graph]:
    """Also gives the graph with its illegal transfers marked, since what they would do is not defined."""
    findings: dict[object, Finding] = {}
    illegal: set[Instruction] = set()
    for (name, usage), sites in graph.context.usages.items():
        for (rule, message, remedy, level), instruction in product(
            _faults(name, usage, graph.context.chip), sites
        ):
            place = (instruction.op, rule)
            if place not in findings or findings[place].level != "error":
                findings[place] = reporter.finding(rule, instruction.op, message, level, remedy=remedy)
            if level == "error":
                illegal.add(instruction)
    # Which transfer a bad base or descriptor reaches is not tracked.
    if any(each.opcode in TRANSFER_SETUPS for each in illegal):
        illegal.update(
            each
            for each in graph.effects
            if each.opcode in TRANSFER_OPS and TRANSFER_OPS[each.opcode].layout == "descriptor"
        )
    effects = (effect for each in illegal for effect in graph.effects.get(each, ()))
    marked: dict[Effect, Effect] = {
        each: replace(each, is_legal=False) for each in effects if isinstance(each, Transfer)
    }
    return list(findings.values()), graph.replacing(marked)


def check_capacity(reporter: Reporter, graph: Graph) -> Iterator[Finding]:
    context, chip = graph.context, graph.context.chip
    sized = [
        (each.op, each.size) for each in context.allocations.values() if each.size and not each.is_argument
    ]
    if context.launch.dynamic_lds_bytes and DYNAMIC_LDS not in context.allocations:  # used or not
        sized.append((graph.function, context.launch.dynamic_lds_bytes))
    if (needed := sum(size for _, size in sized)) > chip.lds_bytes:
        locate = reporter.unit.locate
        yield reporter.finding(
            LDS_CAPACITY.id,
            graph.function,
            f"this kernel allocates {needed:,} bytes of LDS, but {chip.name} has {chip.lds_bytes:,}",
            related=[Related(locate(op), "other", f"{size:,} bytes") for op, size in sized],
            remedy="use smaller tiles or fewer stages",
        )
