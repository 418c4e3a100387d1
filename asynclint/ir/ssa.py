"""Builds SSA form for mutable variables, such as stack slots or registers."""

from collections.abc import Callable, Hashable

import networkx as nx

from asynclint.ir.builder import Block
from asynclint.ir.instruction import Instruction, Phi


def _origin(value: Instruction, same: dict[Instruction, Instruction]) -> Instruction:
    while value in same or value.opcode == "copy":
        value = same.get(value) or value.operands[0]
    return value


class SsaBuilder[Variable: Hashable]:
    """Give it each block's reads and writes in order, and then call `finish`."""

    def __init__(self, cfg: nx.DiGraph[Block], new_phi: Callable[[Variable, Block], Phi]) -> None:
        self._cfg = cfg
        self._new_phi = new_phi
        self._latest: dict[tuple[Block, Variable], Instruction] = {}
        self._unlinked: list[tuple[Block, Variable, Phi]] = []

    def write(self, block: Block, variable: Variable, value: Instruction) -> None:
        self._latest[block, variable] = value

    def read(self, block: Block, variable: Variable) -> Instruction:
        """A variable that the block has not written yet is a phi."""
        if (block, variable) not in self._latest:
            phi = self._latest[block, variable] = self._new_phi(variable, block)
            self._unlinked.append((block, variable, phi))
        return self._latest[block, variable]

    def finish(self) -> None:
        """Gives the phis their operands. One that only ever passes one value on keeps just that."""
        phis: list[Phi] = []
        while self._unlinked:
            block, variable, phi = self._unlinked.pop()
            for source, edge in self._cfg.pred[block].items():
                phi.operands.append(self.read(source, variable))
                edge["arguments"].append((phi, phi.operands[-1]))
            phis.append(phi)
        same: dict[Instruction, Instruction] = {}
        count = -1
        while count < len(same):
            count = len(same)
            for phi in (each for each in reversed(phis) if each not in same):
                if len(sources := {_origin(each, same) for each in phi.operands} - {phi}) == 1:
                    same[phi] = sources.pop()
        for phi in phis:
            if phi in same:
                phi.operands[:] = [_origin(phi, same)]
            phi.seal()
