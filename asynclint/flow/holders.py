"""Follows each value loaded from LDS to the ops that compute with it, which wait for the load.

A holder is a number for a load or a block argument. Casts, inserts and extracts only pass holders on.
"""

from itertools import count
from typing import TypeAlias

from asynclint.dialects.site import PASSES_ON, Site
from asynclint.domain.effects import Access
from asynclint.flow.graph import Edge, Graph, Node, Parameter
from asynclint.flow.structure import Structure
from asynclint.ir.attributes import integers
from asynclint.ir.reach import reached

Holders: TypeAlias = frozenset[int]
_Carried: TypeAlias = dict[int | None, Holders]  # by struct field; None is the whole value
_NONE: Holders = frozenset()


def _all(carried: _Carried) -> Holders:
    return next(iter(carried.values())) if len(carried) == 1 else _NONE.union(*carried.values())


class Holdings:
    def __init__(self, graph: Graph, structure: Structure) -> None:
        self.uses: dict[Site, Holders] = {}
        self._born: dict[Node, list[int]] = {}  # the holders that get their value in each node
        self._carried: dict[Site, _Carried] = {}
        self._numbers: dict[Site, int] = {}
        self._real: set[int] = set()  # those that can hold a load
        edges = [edge for node in structure.order for edge in node.edges]
        serial = count()
        for edge in edges:
            for parameter, _ in edge.arguments:
                if parameter not in self._numbers:
                    self._hold(parameter, next(serial), edge.target)
        for node in structure.order:
            for site in node.sites:
                if site.name:
                    if "%" in site.op.text:
                        self._visit(site)
                elif site.operands and site.operands[0] in self._carried:  # one of several results
                    self._carried[site] = self._carried[site.operands[0]]
                for effect in graph.effects.get(site, ()):
                    if (
                        isinstance(effect, Access)
                        and effect.scopes is not None
                        and (effect.atomic or not effect.writes)
                    ):
                        effect.holder = self._hold(site, next(serial), node)
                        self._real.add(effect.holder)
        self._spread([pair for edge in edges for pair in edge.arguments])
        self.uses = {site: real for site, held in self.uses.items() if (real := held & self._real)}

    def _hold(self, site: Site, number: int, node: Node) -> int:
        self._numbers[site] = number
        self._born.setdefault(node, []).append(number)
        self._carried[site] = {None: frozenset((number,))}
        return number

    def _visit(self, site: Site) -> None:
        carried, operands = self._carried, site.visible_operands()
        if carried.keys().isdisjoint(operands):
            return
        held = [carried[operand] for operand in operands if operand in carried]
        if site.name not in PASSES_ON:
            self.uses[site] = _NONE.union(*map(_all, held))
        elif site.name in ("llvm.insertvalue", "llvm.extractvalue"):
            carried[site] = self._through_struct(site)
        else:
            carried[site] = held[0] if len(held) == 1 else {None: _NONE.union(*map(_all, held))}

    def _through_struct(self, site: Site) -> _Carried:
        field = next(iter(integers(site.form.attributes.get("position", site.form.head))), None)
        if site.name == "llvm.extractvalue":
            whole = self._carried[site.operand(0)]
            return {None: whole.get(field, _NONE) | whole.get(None, _NONE)}
        into = int(not site.op.generic)
        whole, part = (self._carried.get(site.operand(n), {}) for n in (into, 1 - into))
        return whole | {field: _all(part) | whole.get(field, _NONE)}

    def _spread(self, arguments: list[tuple[Parameter, Site]]) -> None:
        takers: dict[int, list[int]] = {}
        for parameter, value in arguments:
            for holder in _all(self._carried.get(value, {})):
                takers.setdefault(holder, []).append(self._numbers[parameter])
        self._real = reached(self._real, lambda holder: takers.get(holder, ()))

    def passed(self, edge: Edge) -> tuple[tuple[int, Holders], ...]:
        """Each block argument that may hold a load, with the holders that this edge gives it."""
        numbers = ((self._numbers[parameter], value) for parameter, value in edge.arguments)
        return tuple(
            (n, _all(self._carried.get(value, {})) & self._real) for n, value in numbers if n in self._real
        )

    def defined_in(self, nodes: set[Node]) -> Holders:
        return frozenset(n for node in nodes for n in self._born.get(node, ()) if n in self._real)
