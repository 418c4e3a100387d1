"""Finds the symbols that each block of a slice, or a later one, needs."""

from collections.abc import Mapping

from asynclint.cfg.program import SlicedBlock
from asynclint.ir.effects import Arrive, Define, Effect, Poll
from asynclint.symbolic.terms import Poly, Symbol, symbols


def _summary(
    block: SlicedBlock, unknowns: Mapping[Effect, list[Poly]]
) -> tuple[set[Symbol], set[Symbol | None]]:
    """The symbols that a block's steps read before they assign them, and all that they assign."""
    read: set[Symbol] = set()
    assigned: set[Symbol | None] = set()
    for step in block.steps:
        if isinstance(step, (Poll, Arrive)):
            assigned.add(step.state if isinstance(step, Poll) else step.result)
        for term in unknowns.get(step, ()):
            if not read.issuperset(term.symbols):
                read.update(symbol for symbol in term.symbols if symbol not in assigned)
        if isinstance(step, Define):
            assigned.add(step.symbol)
    return read, assigned


def find_live(blocks: list[SlicedBlock], unknowns: Mapping[Effect, list[Poly]]) -> None:
    """Sets `live`, and drops the moves that nothing needs. `unknowns` has the steps' terms."""
    summaries = [(block, *_summary(block, unknowns)) for block in reversed(blocks)]
    has_loops, changed = any(block.heads for block in blocks), True
    while changed:
        changed = False
        for block, read, assigned in summaries:
            later = set(symbols(block.condition))
            for exit_ in block.exits:
                later |= exit_.target.live - exit_.moves.keys()
                for variable in exit_.target.live & exit_.moves.keys():
                    later.update(symbols(exit_.moves[variable]))
            if (live := read | (later - assigned)) != block.live:
                block.live, changed = frozenset(live), has_loops
    for exit_ in (exit_ for block in blocks for exit_ in block.exits if exit_.moves):
        exit_.moves = {
            variable: value for variable, value in exit_.moves.items() if variable in exit_.target.live
        }
