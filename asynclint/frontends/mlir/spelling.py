"""Writes new marks, waits and barriers. The kernel's own are copied, since syntax drifts between versions."""

from functools import cached_property

from asynclint.fixes.kernel_index import KernelIndex, Queue
from asynclint.fixes.patches import Draft
from asynclint.frontends.mlir.counts import recount
from asynclint.frontends.mlir.dialects.llvm import ORDERINGS
from asynclint.frontends.mlir.syntax.form import split_location
from asynclint.frontends.mlir.syntax.tree import Statement
from asynclint.ir.effects import BarrierWait, CounterWait, Fence, Mark, MarkWait, Signal
from asynclint.target.queues import Counter, Stage
from asynclint.target.waits import pack_waitcnt

_CLAUSES = {Counter.VM: "load", Counter.DS: "ds", Counter.TENSOR: "tensor"}
_SPLIT = {Counter.DS: "dscnt", Counter.TENSOR: "tensorcnt"}


class Speller:
    def __init__(self, kernel_index: KernelIndex, code: str) -> None:
        """`code` is the chunk without its comments."""
        self._kernel_index = kernel_index
        self._code = code

    @cached_property
    def _dialect(self) -> str:
        """The highest that the kernel still uses, and that its compiler is thus sure to lower."""
        function = self._kernel_index.function
        if function.name == "llvm.func":
            return "rocdl"
        used = {op.name.partition(".")[0] for op in (function, *self._kernel_index.nodes)}
        return next((name for name in ("amdgpu", "gpu") if name in used), "rocdl")

    def _op(self, name: str, custom: str = "", properties: str = "") -> str:
        if not self._kernel_index.function.generic:
            return f"{name} {custom}".rstrip()
        return f'"{name}"() {f"<{{{properties}}}> " if properties else ""}: () -> ()'

    def _copy(self, op: Statement) -> str:
        return split_location(self._code[op.start : op.end])[0].rstrip()

    def is_portable(self, op: Statement) -> bool:
        """Whether a copy of the op is valid anywhere."""
        return not op.results and not self._kernel_index.sites[op].operands

    def mark(self, stage: Stage | None) -> list[str]:
        for op, (effect, *rest) in self._kernel_index.effects.items():
            if isinstance(effect, Mark) and stage in effect.stages and not rest and self.is_portable(op):
                return [self._copy(op)]
        return [self._op("rocdl.asyncmark")]

    def can_copy_wait(self, op: Statement) -> bool:
        kernel_index = self._kernel_index
        takes_count = op.name != "llvm.inline_asm" and len(kernel_index.sites[op].operands) == 1
        return kernel_index.only(op, MarkWait, CounterWait) and (takes_count or self.is_portable(op))

    def copied_wait(self, op: Statement, queue: Queue, count: int, new_name: str) -> list[str]:
        """With its `loc(...)`."""
        patches, constant = recount(self._kernel_index, op, queue, count, new_name, is_copy=True)
        inside = (each._replace(start=each.start - op.start, end=each.end - op.start) for each in patches)
        return [*filter(None, [constant]), Draft(self._code[op.start : op.end], inside).text]

    def wait(self, queue: Queue, stage: Stage | None, count: int, new_name: str) -> list[str]:
        counters = {Counter.ASYNC_LOAD, Counter.ASYNC_STORE}
        counters = counters if queue in counters else {queue} if queue is not None else set()
        for op, (effect, *rest) in self._kernel_index.effects.items():
            on_marks = isinstance(effect, MarkWait) and queue is None and stage in effect.stages
            on_counter = isinstance(effect, CounterWait) and counters and effect.counts.keys() == counters
            if (on_marks or on_counter) and not rest and self.can_copy_wait(op):
                *constant, wait = self.copied_wait(op, queue, count, new_name)
                return [*constant, split_location(wait)[0].rstrip()]
        return [self._new_wait(queue, count)]

    def _new_wait(self, queue: Queue, count: int) -> str:
        chip = self._kernel_index.launch.chip
        if queue is None:
            return self._op("rocdl.wait.asyncmark", str(count), f"count = {count} : i16")
        if self._dialect == "amdgpu" and (clause := _CLAUSES.get(queue)):
            return self._op("amdgpu.memory_counter_wait", f"{clause}({count})", f"{clause} = {count} : i32")
        if "packed-waitcnt" in chip.features:
            vm, lgkm = (count, None) if queue is Counter.VM else (None, count)
            bits = pack_waitcnt(chip, vm, lgkm, None)
            return self._op("rocdl.s.waitcnt", str(bits), f"bitfield = {bits} : i32")
        return self._op(f"rocdl.s.wait.{_SPLIT.get(queue, 'asynccnt')}", str(count), f"count = {count} : i16")

    @cached_property
    def _own_barrier(self) -> list[Statement]:
        kernel_index = self._kernel_index
        for op in kernel_index.effects:
            if any(isinstance(e, Signal) and e.scope == "workgroup" for e in kernel_index.effects[op]):
                ops = kernel_index.barrier_ops(op)
                is_whole = any(kernel_index.has(each, BarrierWait) for each in ops)
                if is_whole and all(
                    kernel_index.only(each, Fence, Signal, BarrierWait) and self.is_portable(each)
                    for each in ops
                ):
                    return ops
        return []

    def own_barrier(self) -> list[str]:
        """The kernel's first barrier, which may drain nothing, or else the usual one."""
        return [self._copy(op) for op in self._own_barrier] or self.draining_barrier()

    def bare_barrier(self) -> list[str]:
        """To stand between two fences."""
        ops = [op for op in self._own_barrier if op.name != "llvm.fence"]
        return [self._copy(op) for op in ops] or [self._op("rocdl.s.barrier")]

    def draining_barrier(self) -> list[str]:
        if self._dialect != "rocdl":
            return [self._op("amdgpu.lds_barrier" if self._dialect == "amdgpu" else "gpu.barrier")]
        scope = '"workgroup"'
        acquire, release = (
            self._op(
                "llvm.fence",
                f"syncscope({scope}) {name}",
                f"ordering = {ORDERINGS[name]} : i64, syncscope = {scope}",
            )
            for name in ("acquire", "release")
        )
        return [release, *self.bare_barrier(), acquire]
