"""Follows the values of some reads through the registers of machine code."""

from collections.abc import Collection, Hashable, Iterator

from asynclint.cfg.graph import Graph
from asynclint.cfg.probes.moves import MIXES_LANES, Element, Move, Sources, key_of
from asynclint.cfg.structure import Structure
from asynclint.frontends.amdgcn.dataflow import RegisterUse, register_use
from asynclint.ir.builder import Block
from asynclint.ir.effects import Access
from asynclint.ir.instruction import Instruction
from asynclint.symbolic.arithmetic import negate
from asynclint.symbolic.terms import mul
from asynclint.symbolic.threads import members


def _registers(bits: int) -> Sources:
    return frozenset(("register", number) for number in members(bits))


def _moves(use: RegisterUse, read: Hashable | None, held: int) -> Iterator[Move]:
    """`held` has the registers that may hold such a value before the instruction."""
    lanes, results = use.lanes(), members(use.results)
    given = [(_registers(bits & held), mul(mask(), lanes)) for bits, mask in use.sources if bits & held]
    if use.is_use:
        yield from (Move(None, sources, mask) for sources, mask in given)
    for number, register in enumerate(results):
        if read is not None:
            given = [(frozenset((Element(read, number, len(results)),)), lanes)]
        for sources, mask in given:
            yield Move(
                ("register", register), sources, mask, "mixed" if MIXES_LANES.search(use.name) else "any"
            )
        # The lanes that do not run keep what they had.
        yield Move(("register", register), _registers(held & 1 << register), negate(lanes))


def register_moves(
    graph: Graph, reads: Collection[Hashable]
) -> Iterator[tuple[Instruction, tuple[Move, ...]]]:
    blocks = Structure(graph).order
    uses = {each: use for block in blocks for each in block.instructions if (use := register_use(each))}
    accesses = (
        (step, each) for step in uses for each in graph.effects.get(step, ()) if isinstance(each, Access)
    )
    keys = {step: key_of(each) for step, each in accesses if key_of(each) in reads}
    before: dict[Instruction, int] = {}  # of the steps that may read, write or overwrite such a value
    at_end: dict[Block, int] = {}
    settled = None
    while settled != at_end:
        settled = dict(at_end)
        for block in blocks:
            held = 0
            for source in graph.cfg.pred[block]:
                held |= at_end.get(source, 0)
            for step in filter(uses.__contains__, block.instructions):
                use = uses[step]
                is_fed = step in keys or any(bits & held for bits, _ in use.sources)
                if is_fed or use.results & held:
                    before[step] = held
                    held = held | use.results if is_fed else held & ~use.results if use.lanes() == 1 else held
            at_end[block] = held
    return ((step, tuple(_moves(uses[step], keys.get(step), held))) for step, held in before.items())
