"""Writes waits and barriers in assembly, which has no marks."""

import re
from collections.abc import Sequence
from functools import cached_property

from asynclint.frontends.amdgcn.syntax.detect import is_listing
from asynclint.frontends.amdgcn.syntax.lines import Span, split_lines
from asynclint.frontends.amdgcn.syntax.program import Instruction
from asynclint.frontends.amdgcn.text import Statement
from asynclint.frontends.inline_waits import NUMBER, replacing
from asynclint.frontends.kernel_ops import Queue
from asynclint.frontends.spelling import PACKED_NAMES, SPLIT_NAMES, Respelling, Speller, repacked
from asynclint.source.operations import Operation
from asynclint.source.patches import Patch, PatchedText
from asynclint.target.queues import Counter
from asynclint.target.waits import LARGEST_COUNT

_LITERAL = re.compile(f"({NUMBER})")
_SYMBOL = re.compile(r"[\w.$]+")


def _instruction(op: Operation) -> Instruction | None:
    return op.item if isinstance(op, Statement) and isinstance(op.item, Instruction) else None


class AssemblySpeller(Speller):
    separator = "\n\t"
    filler = "s_nop 0"  # the instructions round a removed one may need it as a wait state

    @staticmethod
    def without_comments(text: str) -> str:
        blank = re.sub(r"[^\n]", " ", text)
        lines = () if is_listing(text) else split_lines(text)
        patches = (Patch(each.offset, each.offset + len(each.text), each.text) for each in lines)
        return PatchedText(blank, patches).text

    def is_portable(self, op: Operation) -> bool:
        """Nothing is copied: it may name a macro's parameter, or a symbol that is set anew."""
        return False

    def is_return(self, op: Operation) -> bool:
        return op.name == "s_endpgm"

    @cached_property
    def _is_listing(self) -> bool:
        return is_listing(self.module.source.text)

    @cached_property
    def _functions(self) -> set[Operation]:
        return self.module.run_by(self.kernel.function)

    def _is_shared(self, op: Operation) -> bool:
        """Whether it is in a macro that other kernels use too. An edit there would reach them unchecked."""
        return any((each.parent or each) not in self._functions for each in self.module.ops_at(op.start))

    def can_change(self, op: Operation) -> bool:
        instruction = _instruction(op)
        is_here = instruction is not None and instruction.span.file is None
        return is_here and not self._is_listing and not self._is_shared(op)

    @cached_property
    def _in_clauses(self) -> set[int]:
        """Where the instructions start that an `s_clause` ties together."""
        ops, found = [op for each in self.module.functions() for op in each.children()], set[int]()
        for index, op in enumerate(ops):
            if op.name == "s_clause" and (clause := _instruction(op)) and clause.operands:
                length = value & 63 if isinstance(value := clause.operands[0].value, int) else 63
                found.update(each.start for each in ops[index + 1 : index + 2 + length])
        return found

    @cached_property
    def _has_fixed_offsets(self) -> bool:
        """Whether a branch is written as a distance, which a new instruction would make wrong."""
        instructions = filter(None, map(_instruction, self.module.ops))
        return any(each.is_branch and each.target is None for each in instructions)

    def anchors(self, op: Operation) -> Sequence[Operation]:
        """For a shared macro, this kernel's uses of it. For an included file, the line that leads to it."""
        if self._is_listing or self._has_fixed_offsets or op.start in self._in_clauses:
            return []
        if not self._is_shared(op):
            return [op]
        own = (_instruction(each) for each in self.module.ops_at(op.start) if each.parent in self._functions)
        uses = dict.fromkeys(each.uses[-1] for each in own if each and each.uses)
        return [Operation("", op.name, use.start, use.end) for use in uses]

    def new_mark(self) -> list[str]:
        return []

    def new_wait(self, queue: Queue, count: int) -> list[str]:
        if queue is None:
            return []
        if "packed-waitcnt" in self.chip.features:
            return [f"s_waitcnt {PACKED_NAMES[queue]}({count})"]
        return [f"s_wait_{SPLIT_NAMES[queue]} {count}"]

    def new_barrier(self) -> list[str]:
        is_split = "split-barrier" in self.chip.features
        return ["s_barrier_signal -1", "s_barrier_wait -1"] if is_split else ["s_barrier"]

    def own_barrier(self) -> list[str]:
        return self.new_barrier()

    def draining_barrier(self) -> list[str]:
        return [*self.new_wait(Counter.DS, 0), *self.new_barrier()]

    def _change(self, op: Operation, counter: Counter, count: int) -> tuple[Span, int, int] | None:
        """Where a wait's count is written, with the value that stands there and the one that must."""
        if (wait := _instruction(op)) is None:
            return None
        name = PACKED_NAMES.get(counter, "")
        if field := wait.modifiers.get(name) or wait.modifiers.get(f"{name}_sat"):
            return (
                (field.value_span, field.value, count)
                if field.value_span and isinstance(field.value, int)
                else None
            )
        if not wait.operands or not isinstance(old := wait.operands[-1].value, int):
            return None
        if wait.mnemonic == "s_waitcnt":
            count = repacked(old, self.chip, counter, count)
        elif wait.mnemonic.endswith("cnt_dscnt"):
            shift = 0 if counter is Counter.DS else 8
            count = old & ~(LARGEST_COUNT << shift) | count << shift
        return wait.operands[-1].span, old, count

    def recount(self, op: Operation, queue: Queue, count: int, tag: str, *, is_copy: bool) -> Respelling:
        """An expression keeps its symbols, and gains a term. In a macro, all uses must give it one value."""
        changes = {
            self._change(each, queue, count) for each in self.module.ops_at(op.start) if queue is not None
        }
        if len(changes) != 1 or (change := changes.pop()) is None:
            return Respelling()
        (start, end, _), old, new = change
        if literal := _LITERAL.fullmatch(self.code, start, end):
            return Respelling([replacing(literal, new)])
        written = self.code[start:end]
        written = written if _SYMBOL.fullmatch(written) else f"({written})"
        return Respelling([Patch(start, end, f"{written}{new - old:+}")])


SPELLER = AssemblySpeller
