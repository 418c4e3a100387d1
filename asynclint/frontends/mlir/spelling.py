"""Writes marks, waits and barriers in MLIR, and gives a wait another count however it is spelled."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import count as numbers

from asynclint.frontends.inline_waits import NUMBER, number, recount_inline, replacing
from asynclint.frontends.kernel_ops import Queue
from asynclint.frontends.mlir.dialects.llvm import ORDERINGS
from asynclint.frontends.mlir.module import statement
from asynclint.frontends.mlir.syntax.brackets import NAME, STRING, without_comments
from asynclint.frontends.mlir.syntax.form import split_location
from asynclint.frontends.spelling import SPLIT_NAMES, Respelling, Speller
from asynclint.ir.effects import CounterWait, MarkWait
from asynclint.source.operations import Operation, ops_within
from asynclint.source.patches import Patch
from asynclint.target.queues import Counter

_ALIAS = re.compile(r"[#!][\w$.-]+\s*=")
_ATTRIBUTE = re.compile(rf'\b(?:count|bitfield|value)"?\s*=\s*({NUMBER})')
_LITERAL = re.compile(rf"\s*\(?\s*({NUMBER})")
_OPERAND = re.compile(rf"{STRING}|(%{NAME}(?:#\d+)?)")
_WIDTH = re.compile(r":\s*\(?\s*(i\d+)")
_CLAUSE = re.compile(rf'\b(load|store|ds|tensor)"?\s*[(=]\s*({NUMBER})')
_CLAUSES = {Counter.VM: ("load", "store"), Counter.DS: ("ds",), Counter.TENSOR: ("tensor",)}
_CONSTANTS = ("llvm.mlir.constant", "arith.constant")


def _span(op: Operation) -> tuple[int, int]:
    """Where an op's text stands, between its name and its location."""
    text = statement(op).text
    start = op.end - len(text)
    return start, start + len(split_location(text)[0])


def _uses(name: str, scope: Operation) -> int:
    pattern = re.compile(rf"{re.escape(name)}(?![\w$.-])")
    texts = (text for op in ops_within(statement(scope)) for text in (op.text, *op.tails))
    return sum(len(pattern.findall(text)) for text in texts if name in text)


class MlirSpeller(Speller):
    without_comments = staticmethod(without_comments)

    @staticmethod
    def can_cut(code: str) -> bool:
        return not _ALIAS.search(code)

    @cached_property
    def _dialect(self) -> str:
        """The highest that the kernel still uses, and that its compiler is thus sure to lower."""
        function = self.kernel.function
        if function.name == "llvm.func":
            return "rocdl"
        used = {op.name.partition(".")[0] for op in (*ops_within(function), *self.kernel.effects)}
        return next((name for name in ("amdgpu", "gpu") if name in used), "rocdl")

    def _op(self, name: str, custom: str = "", properties: str = "") -> list[str]:
        """An op without operands, in the kernel's form: custom or generic."""
        if not statement(self.kernel.function).generic:
            return [f"{name} {custom}".rstrip()]
        return [f'"{name}"() {f"<{{{properties}}}> " if properties else ""}: () -> ()']

    def without_location(self, statement: str) -> str:
        return split_location(statement)[0]

    def is_portable(self, op: Operation) -> bool:
        return not op.results and not self.kernel.instructions[op].operands

    def is_return(self, op: Operation) -> bool:
        return op.name.endswith(("return", "gpu.terminator"))

    def can_copy_wait(self, op: Operation) -> bool:
        """One whose only operand is its count can be copied too, since the copy gets a new constant."""
        takes_count = op.name != "llvm.inline_asm" and len(self.kernel.instructions[op].operands) == 1
        return self.kernel.only(op, MarkWait, CounterWait) and (takes_count or self.is_portable(op))

    def new_mark(self) -> list[str]:
        return self._op("rocdl.asyncmark")

    def new_wait(self, queue: Queue, count: int) -> list[str]:
        if queue is None:
            return self._op("rocdl.wait.asyncmark", str(count), f"count = {count} : i16")
        if self._dialect == "amdgpu" and queue in _CLAUSES:
            clause = _CLAUSES[queue][0]
            return self._op("amdgpu.memory_counter_wait", f"{clause}({count})", f"{clause} = {count} : i32")
        if "packed-waitcnt" in self.chip.features:
            bits = self.packed(queue, count)
            return self._op("rocdl.s.waitcnt", str(bits), f"bitfield = {bits} : i32")
        return self._op(f"rocdl.s.wait.{SPLIT_NAMES[queue]}", str(count), f"count = {count} : i16")

    def new_barrier(self) -> list[str]:
        return self._op("rocdl.s.barrier")

    def _fence(self, ordering: str) -> list[str]:
        properties = f'ordering = {ORDERINGS[ordering]} : i64, syncscope = "workgroup"'
        return self._op("llvm.fence", f'syncscope("workgroup") {ordering}', properties)

    def draining_barrier(self) -> list[str]:
        if self._dialect != "rocdl":
            return self._op("amdgpu.lds_barrier" if self._dialect == "amdgpu" else "gpu.barrier")
        return [*self._fence("release"), *self.bare_barrier(), *self._fence("acquire")]

    def recount(self, op: Operation, queue: Queue, count: int, tag: str, *, is_copy: bool) -> Respelling:
        instruction = self.kernel.instructions[op]
        if op.name == "llvm.inline_asm":
            return recount_inline(self, op, queue, count)
        if op.name == "amdgpu.memory_counter_wait":
            return Respelling([] if queue is None else list(self._in_clauses(op, queue, count)))
        if instruction.opcode.endswith("waitcnt") and queue is not None:
            count = self.packed(queue, count, op)
        if instruction.operands:
            return self._in_operand(op, count, tag, is_copy)
        return Respelling(self._in_immediate(op, count))

    def _in_clauses(self, op: Operation, counter: Counter, count: int) -> Iterator[Patch]:
        """Spreads a count over its clauses. vmcnt is the sum of two, and the first changes first."""
        clauses = _CLAUSES.get(counter, ())
        matches = [match for match in _CLAUSE.finditer(self.code, *_span(op)) if match[1] in clauses]
        change = count - sum(number(match[2]) for match in matches)
        for match in matches:
            old = number(match[2])
            if (new := max(old + change, 0)) != old:
                yield replacing(match, new, 2)
            change -= new - old

    def _in_immediate(self, op: Operation, value: int) -> list[Patch]:
        match = _LITERAL.match(self.code, *_span(op)) or _ATTRIBUTE.search(self.code, *_span(op))
        return [replacing(match, value)] if match else []

    def _in_operand(self, op: Operation, value: int, tag: str, is_copy: bool) -> Respelling:
        """Changes the wait's constant, or makes a new one if other ops use it too."""
        source = self.kernel.instructions[op].operand(0).op
        operand = next(match for match in _OPERAND.finditer(self.code, *_span(op)) if match[1])
        is_own = source.name in _CONSTANTS and source.parent and _uses(operand[1], source.parent) == 1
        if is_own and not is_copy and (patches := self._in_immediate(source, value)):
            return Respelling(patches)
        width = _WIDTH.search(self.code, operand.end(), op.end)
        type_, name = (
            width[1] if width else "i32",
            source.name if source.name in _CONSTANTS else _CONSTANTS[0],
        )
        if statement(op).generic:
            constant = f'"{name}"() <{{value = {value} : {type_}}}> : () -> {type_}'
        elif name == "arith.constant":
            constant = f"{name} {value} : {type_}"
        else:
            constant = f"{name}({value} : {type_}) : {type_}"
        result = next(free for n in numbers() if (free := f"%count_{tag}{'_' * n}") not in self._count_names)
        return Respelling([replacing(operand, result)], [f"{result} = {constant}"])

    @cached_property
    def _count_names(self) -> set[str]:
        return set(re.findall(r"%count_\w+", self.code))


SPELLER = MlirSpeller
