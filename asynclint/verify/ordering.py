"""Compares how the barriers of the two sides order global memory, whose ordinary accesses are no events."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from asynclint.cfg.graph import Graph
from asynclint.cfg.traffic import GlobalUse, Traffic
from asynclint.ir.effects import Signal
from asynclint.ir.instruction import Instruction
from asynclint.semantics.barriers import global_fence_scope
from asynclint.source.operations import Operation
from asynclint.verify.messages import Account

_FENCED_BARRIER = ("release", "barrier", "acquire")


class _Order(NamedTuple):
    """What a path has passed since an access."""

    has_barrier: bool = False
    progress: int = 0  # through `_FENCED_BARRIER`

    @property
    def strength(self) -> int:
        return self.has_barrier + (self.progress == len(_FENCED_BARRIER))


def _parts(graph: Graph, instruction: Instruction) -> tuple[str, ...]:
    """Which parts of a barrier that fences global memory an op is."""
    if any(isinstance(effect, Signal) for effect in graph.effects.get(instruction, ())):
        fences = instruction.opcode == "barrier" and "global" in instruction.immediates["spaces"]
        return _FENCED_BARRIER if fences else ("barrier",)
    if not global_fence_scope(instruction):
        return ()
    ordering = instruction.immediates["ordering"]
    return (ordering,) if ordering in ("release", "acquire") else ("release", "acquire")


def _orders(traffic: Traffic) -> Iterator[tuple[GlobalUse, GlobalUse, int, Operation]]:
    """Each two accesses that conflict, how firmly a path orders them, and the later one's op."""

    def step(instruction: Instruction, order: _Order) -> _Order:
        for part in _parts(traffic.graph, instruction):
            is_next = _FENCED_BARRIER[order.progress : order.progress + 1] == (part,)
            order = _Order(order.has_barrier or part == "barrier", order.progress + is_next)
        return order

    instructions: dict[GlobalUse, list[Instruction]] = defaultdict(list)
    for instruction, uses in traffic.uses.items():
        for use in uses:
            instructions[use].append(instruction)
    for first, starts in instructions.items():
        for reached, order in (
            traffic.walk(starts, _Order(), step) if any(map(first.conflicts, instructions)) else ()
        ):
            if reached is not None:
                later = filter(first.conflicts, traffic.uses.get(reached, ()))
                yield from ((first, second, order.strength, reached.op) for second in later)


def lost_order(before: Graph, after: Graph) -> Account | None:
    """An access of AFTER that is ordered less firmly after another than on every path of BEFORE."""
    if not before.of[Signal]:
        return None
    weakest: dict[tuple[GlobalUse, GlobalUse], int] = {}
    for first, second, strength, _ in _orders(Traffic(before)):
        weakest[first, second] = min(strength, weakest.get((first, second), strength))
    if not any(weakest.values()):
        return None
    for first, second, strength, op in _orders(Traffic(after)):
        if strength < weakest.get((first, second), 0):
            barrier = "a barrier that fences global memory" if strength else "a barrier"
            message = (
                f"only in BEFORE does {barrier} order this access after an earlier one of the same memory"
            )
            return Account(message, op)
    return None
