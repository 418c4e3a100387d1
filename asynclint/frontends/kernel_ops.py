"""What each op of a kernel does, and which ops stand beside it. Edits are decided and spelled from this."""

from collections.abc import Mapping, Sequence

from asynclint.ir.effects import BarrierWait, CounterWait, Effect, Fence, MarkWait, Signal
from asynclint.ir.instruction import Instruction
from asynclint.source.operations import Operation, region_of
from asynclint.target.launch import Launch
from asynclint.target.queues import Counter

type Queue = Counter | None  # None for marks


def count_in(wait: Effect, queue: Queue) -> int | None:
    """The count that an effect waits for in a queue, if it does."""
    if isinstance(wait, MarkWait):
        return wait.count if queue is None else None
    return wait.counts.get(queue) if isinstance(wait, CounterWait) and queue is not None else None


def block_of(op: Operation) -> list[Operation]:
    return next((block.ops for block in region_of(op) if op in block.ops), [op])


def following(op: Operation) -> list[Operation]:
    """The rest of an op's block."""
    block = block_of(op)
    return block[block.index(op) + 1 :]


def preceding(op: Operation) -> list[Operation]:
    """The ops ahead of an op in its block, nearest first."""
    block = block_of(op)
    return block[: block.index(op)][::-1]


class KernelOps:
    """The ops with effects that a kernel runs. An op in a function that is called twice has its first."""

    def __init__(
        self, function: Operation, launch: Launch, effects: Mapping[Instruction, Sequence[Effect]]
    ) -> None:
        self.function = function
        self.launch = launch
        self.instructions: dict[Operation, Instruction] = {}
        self.effects: dict[Operation, Sequence[Effect]] = {}
        for instruction, own in effects.items():
            if self.instructions.setdefault(instruction.op, instruction) is instruction:
                self.effects[instruction.op] = own

    def has(self, op: Operation, *kinds: type[Effect]) -> bool:
        """Whether some effect of the op is of one of these kinds."""
        return any(isinstance(effect, kinds) for effect in self.effects.get(op, ()))

    def only(self, op: Operation, *kinds: type[Effect]) -> bool:
        """Whether the op has effects, and all are of these kinds."""
        return op in self.effects and all(isinstance(effect, kinds) for effect in self.effects[op])

    def count(self, op: Operation, queue: Queue) -> int | None:
        """The count that the op waits for in a queue, if it does."""
        counts = (count_in(effect, queue) for effect in self.effects.get(op, ()))
        return next((count for count in counts if count is not None), None)

    def fence(self, op: Operation) -> str:
        """`acquire`, `release` for any other fence, or nothing."""
        if not self.has(op, Fence) or self.instructions[op].opcode != "fence":
            return ""
        return "acquire" if self.instructions[op].immediates["ordering"] == "acquire" else "release"

    def barrier_ops(self, signal: Operation) -> list[Operation]:
        """A barrier with its fences, and a signal with the wait that directly follows it."""
        rest = following(signal)
        split = rest[:1] if self.only(signal, Signal) and rest and self.has(rest[0], BarrierWait) else []
        ops = [signal, *split]
        release = [op for op in preceding(signal)[:1] if self.fence(op) == "release"]
        acquire = [op for op in following(ops[-1])[:1] if self.fence(op) == "acquire"]
        return release + ops + acquire
