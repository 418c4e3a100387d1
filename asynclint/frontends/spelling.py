"""The interface through which fixes write marks, waits and barriers in a kernel's own language."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from asynclint.frontends.kernel_ops import KernelOps, Queue
from asynclint.frontends.module import Module
from asynclint.ir.effects import BarrierWait, CounterWait, Fence, Mark, MarkWait, Signal
from asynclint.source.lines import Lines
from asynclint.source.operations import Operation
from asynclint.source.patches import Patch, PatchedText
from asynclint.target.chips import Chip
from asynclint.target.queues import ASYNC_COUNTERS, Counter, Stage
from asynclint.target.waits import pack_waitcnt, unpack_waitcnt

PACKED_NAMES = {Counter.VM: "vmcnt", Counter.DS: "lgkmcnt"}  # the fields of an `s_waitcnt`
SPLIT_NAMES = {
    Counter.VM: "loadcnt",
    Counter.DS: "dscnt",
    Counter.ASYNC_LOAD: "asynccnt",
    Counter.ASYNC_STORE: "asynccnt",
    Counter.TENSOR: "tensorcnt",
}


def repacked(bits: int, chip: Chip, counter: Counter, count: int) -> int:
    """The operand of an `s_waitcnt`, with one counter's field replaced."""
    fields = list(unpack_waitcnt(bits, chip))
    fields[counter] = count
    return pack_waitcnt(chip, *fields)


class Respelling(NamedTuple):
    """What gives a wait another count."""

    patches: Sequence[Patch] = ()  # none if its spelling is not known
    before: Sequence[str] = ()  # statements that must precede the wait, such as a constant


class Speller(ABC):
    """Writes statements for one kernel. It copies the kernel's own where it can, since syntax drifts.

    A `tag` is unique to one edit in the file, so a name made from it is free in fixes that are made apart.
    """

    separator = " "  # between two statements that are put into a line which has others
    filler = ""  # what takes the place of a removed statement

    def __init__(self, module: Module, kernel: KernelOps, code: str) -> None:
        """`code` is what `without_comments` gives."""
        self.module = module
        self.kernel = kernel
        self.chip = kernel.launch.chip
        self.code = code
        self.lines = Lines(module.source.text, code, self.separator)

    # What each language gives.

    @staticmethod
    @abstractmethod
    def without_comments(text: str) -> str:
        """A chunk's text, with spaces for its comments."""

    @abstractmethod
    def recount(self, op: Operation, queue: Queue, count: int, tag: str, *, is_copy: bool) -> Respelling:
        """Gives a wait another count. The patches for a copy of the wait all lie within the wait."""

    @abstractmethod
    def new_mark(self) -> list[str]: ...

    @abstractmethod
    def new_wait(self, queue: Queue, count: int) -> list[str]: ...

    @abstractmethod
    def new_barrier(self) -> list[str]:
        """A barrier that waits for no access."""

    @abstractmethod
    def draining_barrier(self) -> list[str]:
        """A barrier that first waits for the ordinary LDS accesses."""

    @abstractmethod
    def is_portable(self, op: Operation) -> bool:
        """Whether a copy of the op is valid anywhere in the kernel."""

    @abstractmethod
    def is_return(self, op: Operation) -> bool:
        """Whether an op of the kernel's own body ends it."""

    @staticmethod
    def can_cut(code: str) -> bool:
        """Whether the module needs nothing of this code, from a kernel's start up to the next op."""
        return False

    def without_location(self, statement: str) -> str:
        """Drops what ties a statement to a line of the program that it was generated from."""
        return statement

    def can_change(self, op: Operation) -> bool:
        """Whether the op's own text may be edited."""
        return True

    def anchors(self, op: Operation) -> Sequence[Operation]:
        """The places beside which a statement is written so that it runs beside the op. There may be none."""
        return [op]

    def declarations(self, patches: Iterable[Patch]) -> list[Patch]:
        """What the module must declare for the statements that these patches write."""
        return []

    def can_copy_wait(self, op: Operation) -> bool:
        return self.kernel.only(op, MarkWait, CounterWait) and self.is_portable(op)

    # What follows from that.

    def packed(self, counter: Counter, count: int, wait: Operation | None = None) -> int:
        """The operand of an `s_waitcnt` for a counter, with the other fields as `wait` has them."""
        effects = self.kernel.effects[wait] if wait else ()
        counts = next((each.named for each in effects if isinstance(each, CounterWait)), {})
        counts = counts | {PACKED_NAMES[counter]: count}
        return pack_waitcnt(self.chip, *map(counts.get, ("vmcnt", "lgkmcnt", "expcnt")))

    def _copy(self, op: Operation) -> str:
        return self.without_location(self.code[op.start : op.end]).rstrip()

    def mark(self, stage: Stage | None) -> list[str]:
        for op, (effect, *rest) in self.kernel.effects.items():
            if isinstance(effect, Mark) and stage in effect.stages and not rest and self.is_portable(op):
                return [self._copy(op)]
        return self.new_mark()

    def copied_wait(self, op: Operation, queue: Queue, count: int, tag: str) -> list[str]:
        """A copy of a wait, with its location and another count."""
        patches, before = self.recount(op, queue, count, tag, is_copy=True)
        inside = (each._replace(start=each.start - op.start, end=each.end - op.start) for each in patches)
        return [*before, PatchedText(self.code[op.start : op.end], inside).text]

    def wait(self, queue: Queue, stage: Stage | None, count: int, tag: str) -> list[str]:
        counters = set(ASYNC_COUNTERS) if queue in ASYNC_COUNTERS else {queue}
        for op, (effect, *rest) in self.kernel.effects.items():
            on_marks = isinstance(effect, MarkWait) and queue is None and stage in effect.stages
            on_counter = isinstance(effect, CounterWait) and effect.counts.keys() == counters
            if (on_marks or on_counter) and not rest and self.can_copy_wait(op):
                *before, wait = self.copied_wait(op, queue, count, tag)
                return [*before, self.without_location(wait).rstrip()]
        return self.new_wait(queue, count)

    @cached_property
    def _first_barrier(self) -> list[Operation]:
        kernel = self.kernel
        for op, effects in kernel.effects.items():
            if any(isinstance(each, Signal) and each.scope == "workgroup" for each in effects):
                ops = kernel.barrier_ops(op)
                if any(kernel.has(each, BarrierWait) for each in ops) and all(
                    kernel.only(each, Fence, Signal, BarrierWait) and self.is_portable(each) for each in ops
                ):
                    return ops
        return []

    def own_barrier(self) -> list[str]:
        """The kernel's first barrier, which may drain nothing, or else the usual one."""
        return [self._copy(op) for op in self._first_barrier] or self.draining_barrier()

    def bare_barrier(self) -> list[str]:
        """A barrier to stand between two fences."""
        ops = [op for op in self._first_barrier if not self.kernel.fence(op)]
        return [self._copy(op) for op in ops] or self.new_barrier()
