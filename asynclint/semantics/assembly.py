"""Inline assembly: the plain forms of waits, barriers, LDS accesses and DMA."""

import ast
import operator
import re
from collections.abc import Iterator
from dataclasses import replace

from asynclint.ir.effects import (
    Access,
    BarrierWait,
    CounterWait,
    Define,
    Effect,
    Fence,
    GlobalAccess,
    Piece,
    Signal,
    Transfer,
    Unknown,
)
from asynclint.ir.instruction import Instruction
from asynclint.ir.usage import Usage
from asynclint.ir.values import Value, leaves
from asynclint.semantics.barriers import meeting, split_barrier
from asynclint.semantics.rules import effects_of, value_of
from asynclint.semantics.site import Site
from asynclint.semantics.threads import active_lanes
from asynclint.semantics.transfers import clobbered_m0, transfer_usage
from asynclint.semantics.waits import packed_wait, split_wait
from asynclint.symbolic.substitution import first_active, read_lane
from asynclint.symbolic.terms import Term, add
from asynclint.target.queues import Family
from asynclint.target.waits import SPLIT_COUNTERS, unpack_waitcnt

_COMMENT = re.compile(r"/\*.*?\*/|(?:;|//)[^\n]*", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$\{?(\d{1,4})(?::\w+)?\}?")
_SPACED_OPERATOR = re.compile(r"\s*([-+*/%<>|^~!=:])\s*|(\()\s*|\s*(\))")
_COUNT = re.compile(r"(vmcnt|lgkmcnt|expcnt)(?:_sat)?\s*(\((?:[^()]|\([^()]*\))*\))[\s&,]*")
# The assembler's other operators do not bind as Python's do.
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_MAX_EXPRESSION = 200  # characters
_LDS_ACCESS = re.compile(
    r"ds_(read|load|write|store)(2|_2addr)?(st64|_stride64)?_(?:tr\d+_)?[biu](\d+)(?:_tr_b\d+|_d16(?:_hi)?)?"
)
_WAVE_DMA = re.compile(r"(?:buffer_load|global_load(?:_lds)?)_(\w+)")
_LANE_DMA = re.compile(r"(?:global|cluster)_(load_async_to|store_async_from)_lds_b(\d+)")
_GLOBAL = re.compile(r"(?:global|buffer|tbuffer)_(load|store|atomic)_\w+")
_WIDTHS = {
    "ubyte": 1,
    "sbyte": 1,
    "ushort": 2,
    "sshort": 2,
    "dword": 4,
    "dwordx2": 8,
    "dwordx3": 12,
    "dwordx4": 16,
}
_WAITS = ("s_waitcnt", "s_waitcnt_vmcnt", "s_waitcnt_lgkmcnt", "s_wait_idle")
_HARMLESS = re.compile(
    r"(?:v_(?!cmpx)|s_(?!c?branch|[sw]+[aep]+pc|call|endpgm|barrier|wait|trap|\w*exec)|ds_(?:b?permute|swizzle)_)\w+"
    r"|s_wait_(?:alu|xcnt)|s_waitcnt_(?:depctr|vscnt)|buffer_(?:inv|wbl2|wbinvl1\w*|gl[01]_inv)"
)


class _Unreadable(Exception):
    pass


def _folded(node: ast.expr) -> int:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return node.value
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_folded(node.operand)
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return int(_OPERATORS[type(node.op)](_folded(node.left), _folded(node.right)))
    raise _Unreadable


class _Block:
    """One `inline_asm` op."""

    def __init__(self, site: Site, constraints: list[str]) -> None:
        self.site = site
        self.outputs = sum(each.startswith("=") for each in constraints)

    def values(self, text: str) -> list[Term]:
        if (placeholder := _PLACEHOLDER.fullmatch(text)) and int(placeholder[1]) >= self.outputs:
            return list(leaves(self.site.value(int(placeholder[1]) - self.outputs)))
        if text == "m0":
            return [self.site.context.m0.term]
        if len(text) > _MAX_EXPRESSION or not (written := _PLACEHOLDER.sub(self.immediate, text)).isascii():
            raise _Unreadable
        return [_folded(ast.parse(written, mode="eval").body)]

    def immediate(self, placeholder: re.Match[str]) -> str:
        if int(placeholder[1]) < self.outputs:
            raise _Unreadable
        return f"({self.number(placeholder[0])})"

    def term(self, text: str) -> Term:
        return self.values(text)[0]

    def number(self, text: str) -> int:
        value = self.term(text)
        if not isinstance(value, int):
            raise _Unreadable
        return value

    def modifier(self, line: str, name: str) -> int | None:
        found = re.search(rf"\b{name}:([^\s,]+)", line)
        return self.number(found[1]) if found else None

    def set_m0(self, value: Term) -> Define:
        """A scalar register takes the first active lane's value."""
        site = self.site
        scalar = read_lane(value, first_active(active_lanes(site)), site.context.threads.wave_start)
        return Define(site.op, site.context.m0, "term", scalar)

    def wait(self, name: str, line: str, operands: list[str]) -> Iterator[Effect]:
        site = self.site
        if name == "s_waitcnt":
            site.needs(Usage("packed-waitcnt"))
            named = {counter: self.number(count) for counter, count in _COUNT.findall(line)}
            if named and _COUNT.sub("", line).strip() != name:
                raise _Unreadable
            counts = (named.get("vmcnt"), named.get("lgkmcnt"))
            yield packed_wait(
                site,
                *(counts if named else unpack_waitcnt(self.number(" ".join(operands)), site.context.chip)),
            )
        elif name in ("s_waitcnt_vmcnt", "s_waitcnt_lgkmcnt"):
            if operands[0] != "null":  # the register is added to the count
                raise _Unreadable
            site.needs(Usage("packed-waitcnt"))
            count = self.number(" ".join(operands[1:]))
            yield packed_wait(site, *((count, None) if name.endswith("vmcnt") else (None, count)))
        elif name == "s_wait_idle":
            features = site.context.chip.features
            yield split_wait(
                site, {key: 0 for key, (_, needs) in SPLIT_COUNTERS.items() if needs in features}
            )
        elif name in ("s_wait_loadcnt_dscnt", "s_wait_storecnt_dscnt"):
            yield split_wait(site, {"dscnt": self.number(" ".join(operands)) & 63})
        else:
            yield split_wait(site, {name.removeprefix("s_wait_"): self.number(" ".join(operands))})

    def lds_access(self, shape: re.Match[str], line: str, operands: list[str]) -> Access:
        writes, width = shape[1] in ("write", "store"), int(shape[4]) // 8
        address = self.term(operands[0 if writes else 1])
        offsets = [self.modifier(line, "offset") or 0]
        if shape[2]:
            offsets = [
                (self.modifier(line, f"offset{n}") or 0) * width * (64 if shape[3] else 1) for n in (0, 1)
            ]
        pieces = tuple(Piece(add(address, offset), width) for offset in offsets)
        output = None if writes else _PLACEHOLDER.fullmatch(operands[0])
        field = int(output[1]) if output and self.outputs > 1 else None
        number = None if writes else next(self.site.context.load_numbers)
        return Access(self.site.op, writes, pieces, load_result=number, pinned=True, hidden=True, field=field)

    def dma(self, name: str, line: str, operands: list[str]) -> Iterator[Effect]:
        site, offset = self.site, self.modifier(line, "offset") or 0
        given = [each for each in operands if _PLACEHOLDER.fullmatch(each)]
        if lane := _LANE_DMA.fullmatch(name):
            loads = lane[1].startswith("load")
            family, width = Family.LANE if loads else Family.STORE, int(lane[2]) // 8
            family = Family.CLUSTER if name.startswith("cluster") else family
            address = self.term(operands[0 if loads else 1])
            given.remove(operands[0 if loads else 1])
        elif (wave := _WAVE_DMA.fullmatch(name)) and wave[1] in _WIDTHS:
            family, width, address = Family.ASSEMBLY, _WIDTHS[wave[1]], site.context.m0.term
        else:
            raise _Unreadable
        site.needs(transfer_usage(site, family, width, offset, name.startswith("buffer")))
        remote = tuple(leaf for each in given for leaf in self.values(each))
        yield Transfer(
            site.op,
            family,
            family is not Family.STORE,
            add(address, offset),
            width,
            lambda: remote,
            hidden=True,
        )

    def instruction(self, line: str) -> Iterator[Effect]:
        name, *rest = line.split(maxsplit=1)
        packed = _SPACED_OPERATOR.sub(lambda match: match[1] or match[2] or match[3], "".join(rest))
        line, operands = f"{name} {packed}", re.split(r"[\s,]+", packed)
        site, target = self.site, operands[0] if operands else ""
        if name in _WAITS or name.removeprefix("s_wait_").partition("_")[0] in SPLIT_COUNTERS:
            yield from self.wait(name, line, operands)
        elif name == "s_barrier":
            yield from meeting(site, backend_sees=False)
        elif name in ("s_barrier_signal", "s_barrier_wait"):
            number = self.number(target)
            yield from split_barrier(
                site, name.endswith("signal"), number - 0x10000 if number > 0x7FFF else number
            )
        elif target == "m0" and name in ("s_mov_b32", "v_readfirstlane_b32"):
            yield self.set_m0(self.term(operands[1]))
        elif target == "m0" and name in ("s_add_u32", "s_add_i32"):
            yield self.set_m0(add(self.term(operands[1]), self.term(operands[2])))
        elif shape := _LDS_ACCESS.fullmatch(name):
            yield self.lds_access(shape, line, operands)
        elif "_lds" in name or "lds" in operands:
            yield from self.dma(name, line, operands)
        elif kind := _GLOBAL.fullmatch(name):
            yield GlobalAccess(site.op, kind[1] != "load", 1)
        elif not _HARMLESS.fullmatch(name) or target.startswith(("m0", "exec")):
            raise _Unreadable


def instructions_of(assembly: Instruction) -> list[str]:
    """The lines of its immediate `text`, without comments."""
    lines = map(str.strip, _COMMENT.sub("", assembly.immediates["text"]).lower().split("\n"))
    return list(filter(None, lines))


def _read(site: Site) -> tuple[list[str], list[str]]:
    """The instructions, and the immediate `constraints` other than clobbers."""
    constraints = map(str.strip, site.immediates["constraints"].split(","))
    return instructions_of(site.instruction), [each for each in constraints if each and "~" not in each]


@value_of("asm")
def _result(site: Site) -> Value:
    """Empty assembly with a tied operand only pins it to a register. A scalar one is the same in a wave."""
    lines, constraints = _read(site)
    if not lines and constraints[1:] == ["0"]:
        return site.value(0)
    is_scalar = all(each.lstrip("=&") == "s" for each in constraints if each.startswith("="))
    return site.fresh(site.type, like=site.context.threads.wave if is_scalar else None)


@effects_of("asm")
def _inline_assembly(site: Site) -> list[Effect]:
    """Assembly without side effects may be moved, and is deleted if nothing uses its result."""
    effects, stays = list(_instructions(site)), site.immediates["sideeffect"]
    if stays or all(isinstance(each, GlobalAccess | Unknown) for each in effects):
        return [replace(e, pinned=stays) if isinstance(e, GlobalAccess) else e for e in effects]
    reason = "this assembly does not declare side effects, so the compiler may move or delete it"
    only_orders = all(isinstance(each, CounterWait | Fence | Signal | BarrierWait) for each in effects)
    return [Unknown(site.op, reason, f"add `{site.immediates['sideeffect_keyword']}`", only_orders)]


def _instructions(site: Site) -> Iterator[Effect]:
    lines, constraints = _read(site)
    block = _Block(site, constraints)
    if "{m0}" in constraints:
        yield block.set_m0(block.term(f"${constraints.index('{m0}')}"))
    for line in lines:
        try:
            yield from list(block.instruction(line))
        except (_Unreadable, IndexError, ValueError, KeyError, SyntaxError):
            advice = "use the `rocdl` op, or a plain instruction whose operands are numbers and `$n`"
            yield Unknown(site.op, f"the assembly `{line[:60]}` is not modelled", advice)
    if "={m0}" in constraints:
        yield clobbered_m0(site)
