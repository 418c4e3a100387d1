"""Global stores that a later transfer may overtake, and with them the wait for the value that they store.

LLVM's scheduler keeps a transfer behind a store, unless it sees that they are different places in one buffer.
"""

from collections.abc import Iterable, Iterator

from asynclint.cfg.graph import Graph
from asynclint.ir.builder import Block
from asynclint.ir.effects import CounterWait, Fence, GlobalAccess, Signal, Transfer
from asynclint.ir.instruction import Instruction
from asynclint.semantics.provenance import Objects, objects_of
from asynclint.symbolic.terms import Term, symbols


class _Sources:
    """The global addresses of some transfers, by the buffers that they may lie in."""

    def __init__(self, graph: Graph, transfers: Iterable[Transfer] = ()) -> None:
        self._context = graph.context
        self._places: dict[Objects | None, set[tuple[Term, ...]]] = {}
        for transfer in transfers:
            self.add(transfer)

    def add(self, transfer: Transfer) -> None:
        if not transfer.tile and not transfer.hidden:  # these have side effects, so they keep their place
            address, *offsets = transfer.remote()
            place = (address, *(each for each in offsets if each != 0))
            self._places.setdefault(objects_of(self._context, address), set()).add(place)

    def may_lie_beside(self, address: Term) -> bool:
        """Whether one is in the same buffer, and is not that very address on every trip."""
        objects = objects_of(self._context, address)
        moves = any(each in self._context.phis for each in symbols(address))
        return any(
            moves or places != {(address,)}
            for theirs, places in self._places.items()
            if theirs == objects or (theirs and objects and theirs & objects)
        )


def overtaken_stores(graph: Graph, blocks: Iterable[Block]) -> Iterator[Instruction]:
    """A wait, a fence or a barrier in its block keeps a store ahead of the transfers that follow."""
    every = _Sources(graph, graph.of[Transfer])
    for block in blocks:
        later = every  # LLVM may merge the block with the next
        for instruction in reversed(block.instructions):
            for effect in reversed(graph.effects.get(instruction, ())):
                if isinstance(effect, CounterWait | Fence | Signal):
                    later = _Sources(graph)
                elif isinstance(effect, Transfer):
                    later.add(effect)
                elif isinstance(effect, GlobalAccess) and effect.writes and not effect.pinned:
                    address = effect.base() if effect.base else None
                    if address is not None and later.may_lie_beside(address):
                        yield instruction
