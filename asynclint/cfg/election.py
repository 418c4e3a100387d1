"""Recognizes the sequence in which the first wave at a workgroup barrier signals the cluster's.

It is what the backend makes of `s.cluster.barrier`: `signal.isfirst`, the wait, and a branch round the
cluster signal. All waves have met by then, so it does not matter which one was first.
"""

from collections.abc import Iterable

from asynclint.ir.builder import Block, Builder
from asynclint.ir.instruction import Instruction
from asynclint.semantics.barriers import CLUSTER_BARRIER, WORKGROUP_BARRIER
from asynclint.semantics.context import Context
from asynclint.semantics.immediates import immediate
from asynclint.semantics.site import Site

_IS_FIRST = "amdgcn.s.barrier.signal.isfirst"


def _matches(
    context: Context, instructions: Iterable[Instruction], *wanted: tuple[str, int]
) -> list[Instruction]:
    """The instructions but for constants, if they have exactly these opcodes and barrier ids."""
    found = [each for each in instructions if each.opcode != "constant"]
    is_match = len(found) == len(wanted) and all(
        each.opcode == opcode and immediate(Site(context, each), "id", 0) == barrier
        for each, (opcode, barrier) in zip(found, wanted, strict=True)
    )
    return found if is_match else []


def _side(builder: Builder, block: Block) -> tuple[list[Instruction], Block | None]:
    """What one side of a branch runs, and where it rejoins the other, unless it passes values there."""
    instructions: list[Instruction] = []
    while len(builder.cfg.pred[block]) == 1:
        if len(block.edges) != 1 or block.edges[0].arguments:
            return instructions, None
        instructions += block.instructions
        block = block.edges[0].target
    return instructions, block


def _elected_signal(
    context: Context, builder: Builder, block: Block, is_first: Instruction
) -> list[Instruction]:
    """The cluster signal that a `signal.isfirst` guards, if its result does nothing else."""
    last = block.instructions[block.instructions.index(is_first) :]
    if not _matches(
        context, last, (_IS_FIRST, WORKGROUP_BARRIER), ("amdgcn.s.barrier.wait", WORKGROUP_BARRIER)
    ):
        return []
    (guarded, join), (other, other_join) = (_side(builder, edge.target) for edge in block.edges)
    if join is None or join is not other_join or other:
        return []
    users = (
        *builder.added,
        *builder.phis,
        *(each.condition for each in builder.cfg if each.condition and each is not block),
    )
    if sum(each is is_first or is_first in each.known_operands() for each in users) > 1:
        return []
    return _matches(context, guarded, ("amdgcn.s.barrier.signal", CLUSTER_BARRIER))


def find_elections(context: Context, builder: Builder) -> set[Instruction]:
    """Each `signal.isfirst` of such a sequence, and its cluster signal."""
    found: set[Instruction] = set()
    for block in builder.cfg:
        flag = block.condition
        if flag is None or flag.opcode != _IS_FIRST or flag not in block.instructions:
            continue
        if signal := _elected_signal(context, builder, block, flag):
            found.update((flag, *signal))
    return found
