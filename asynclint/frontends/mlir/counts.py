"""Gives a wait another count, in whichever way it is spelled."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from asynclint.fixes.kernel_index import KernelIndex, Queue
from asynclint.fixes.patches import Patch
from asynclint.frontends.mlir.syntax.brackets import NAME, STRING
from asynclint.frontends.mlir.syntax.form import split_location
from asynclint.frontends.mlir.syntax.tree import Statement
from asynclint.ir.instruction import Instruction
from asynclint.target.chips import Chip
from asynclint.target.queues import Counter
from asynclint.target.waits import LARGEST_COUNT, pack_waitcnt, unpack_waitcnt

_NUMBER = r"-?(?:0[xX][0-9a-fA-F]+|\d+)"
_ATTRIBUTE = re.compile(rf'\b(?:count|bitfield|value)"?\s*=\s*({_NUMBER})')
_LITERAL = re.compile(rf"\s*\(?\s*({_NUMBER})")
_OPERAND = re.compile(rf"{STRING}|(%{NAME}(?:#\d+)?)")
_CLAUSE = re.compile(rf'\b(load|store|ds|tensor)"?\s*[(=]\s*({_NUMBER})')
_IMMEDIATE = rf"({_NUMBER}|\$\{{?\d+(?::\w+)?\}}?)"
_BLANKS = r"(?:\s|\\09|\\t)"
_CLAUSES = {Counter.VM: ("load", "store"), Counter.DS: ("ds",), Counter.TENSOR: ("tensor",)}
_MNEMONICS = {
    Counter.VM: "vmcnt",
    Counter.DS: "lgkmcnt|s_wait_dscnt",
    Counter.ASYNC_LOAD: "s_wait_asynccnt",
    Counter.ASYNC_STORE: "s_wait_asynccnt",
    Counter.TENSOR: "s_wait_tensorcnt",
}
_CONSTANTS = ("llvm.mlir.constant", "arith.constant")


class Respelling(NamedTuple):
    patches: list[Patch]  # none if the spelling is not known
    constant: str = ""  # a statement that must precede the wait


def _repacked(bits: int, counter: Counter, count: int, chip: Chip) -> int:
    """The operand of an `s_waitcnt`, with one field replaced."""
    vm, lgkm, exp = unpack_waitcnt(bits, chip)
    return (
        pack_waitcnt(chip, count, lgkm, exp) if counter is Counter.VM else pack_waitcnt(chip, vm, count, exp)
    )


def _value(text: str) -> int:
    return int(text, 16 if "x" in text.lower() else 10)


def _replacing(op: Statement, match: re.Match[str], value: int | str, group: int = 1) -> Patch:
    start = op.end - len(op.text)
    text = hex(value) if isinstance(value, int) and "0x" in match[group].lower() else str(value)
    return Patch(start + match.start(group), start + match.end(group), text)


def _in_assembly(kernel_index: KernelIndex, op: Statement, counter: Counter, count: int) -> Iterator[Patch]:
    chip, old = kernel_index.launch.chip, kernel_index.count(op, counter)

    def matches(mnemonics: str) -> Iterator[re.Match[str]]:
        return re.finditer(rf"(?:{mnemonics})(?:{_BLANKS}|[(:])+{_IMMEDIATE}", op.text, re.IGNORECASE)

    for match in matches(_MNEMONICS[counter]):
        if match[1].startswith("$") or _value(match[1]) == old:
            yield _replacing(op, match, count)
    for match in matches("s_waitcnt|s_wait_(?:load|store)cnt_dscnt"):
        if match[1].startswith("$"):
            continue
        bits = _value(match[1])
        if "dscnt" in match[0].lower():
            if counter is Counter.DS and bits & LARGEST_COUNT == old:
                yield _replacing(op, match, bits & ~LARGEST_COUNT | count)
        elif counter <= Counter.DS and unpack_waitcnt(bits, chip)[counter] == old:
            yield _replacing(op, match, _repacked(bits, counter, count, chip))


def _in_clauses(op: Statement, counter: Counter, count: int) -> Iterator[Patch]:
    """vmcnt is the sum of two clauses. The first takes up the difference as far as it can."""
    text = split_location(op.text)[0]
    matches = [match for match in _CLAUSE.finditer(text) if match[1] in _CLAUSES.get(counter, ())]
    change = count - sum(_value(match[2]) for match in matches)
    for match in matches:
        value = max(_value(match[2]) + change, 0)
        if value != _value(match[2]):
            yield _replacing(op, match, value, 2)
        change -= value - _value(match[2])


def _immediate(op: Statement) -> re.Match[str] | None:
    return _LITERAL.match(op.text) or _ATTRIBUTE.search(split_location(op.text)[0])


def _uses(name: str, scope: Statement) -> int:
    pattern, pending, found = re.compile(rf"{re.escape(name)}(?![\w$.-])"), [scope], 0
    while pending:
        op = pending.pop()
        found += sum(len(pattern.findall(text)) for text in (op.text, *op.tails) if name in text)
        pending += op.children()
    return found


def _in_operand(site: Instruction, value: int, new_name: str, is_copy: bool) -> Respelling:
    """A constant that other ops use too stays as it is."""
    op, source = site.op, site.operand(0).op
    operand = next(match for match in _OPERAND.finditer(op.text) if match[1])
    is_own = source.name in _CONSTANTS and source.parent is not None and _uses(operand[1], source.parent) == 1
    if is_own and not is_copy and (literal := _immediate(source)):
        return Respelling([_replacing(source, literal, value)])
    width = re.search(r":\s*\(?\s*(i\d+)", op.text[operand.end() :])
    type_, name = width[1] if width else "i32", source.name if source.name in _CONSTANTS else _CONSTANTS[0]
    if op.generic:
        constant = f'"{name}"() <{{value = {value} : {type_}}}> : () -> {type_}'
    elif name == "arith.constant":
        constant = f"{name} {value} : {type_}"
    else:
        constant = f"{name}({value} : {type_}) : {type_}"
    return Respelling([_replacing(op, operand, new_name)], f"{new_name} = {constant}")


def recount(
    kernel_index: KernelIndex,
    op: Statement,
    queue: Queue,
    count: int,
    new_name: str,
    *,
    is_copy: bool = False,
) -> Respelling:
    """`new_name` is free for a constant. The patches for a copy of the wait all lie within the wait."""
    site = kernel_index.sites[op]
    if op.name == "llvm.inline_asm":
        patches = [] if queue is None else list(_in_assembly(kernel_index, op, queue, count))
        return Respelling(patches[:1])
    if op.name == "amdgpu.memory_counter_wait":
        return Respelling([] if queue is None else list(_in_clauses(op, queue, count)))
    if op in kernel_index.bits and queue is not None:
        count = _repacked(kernel_index.bits[op], queue, count, kernel_index.launch.chip)
    if site.operands:
        return _in_operand(site, count, new_name, is_copy)
    match = _immediate(op)
    return Respelling([_replacing(op, match, count)] if match else [])
