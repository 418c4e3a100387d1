"""Follows each value loaded from LDS to the ops that need it, which wait for the load.

A holder is a number for a load or a block argument. As written, the first op that computes with a value
waits for it. But LLVM may sink that op, so all that is guaranteed is a wait before a side effect that
depends on the whole value, or before a scheduling barrier that follows the computation.
"""

from itertools import count
from typing import TypeAlias

from asynclint.cfg.graph import Block, Edge, Graph, Parameter
from asynclint.cfg.pins import Pins
from asynclint.cfg.structure import Structure
from asynclint.frontends.mlir.syntax.attributes import integers
from asynclint.ir.effects import Access, Effect
from asynclint.semantics.catalogue import has_side_effects, is_scheduling_barrier, only_moves, takes_part
from asynclint.semantics.site import Site
from asynclint.symbolic.closure import reached

LoadResults: TypeAlias = frozenset[int]
_Carried: TypeAlias = dict[int | None, LoadResults]  # by struct field; None is the whole value
_NONE: LoadResults = frozenset()
_MAX_FOLLOWED = 64  # loads in one computed value; an accumulator would otherwise gather all of them


def _all(carried: _Carried) -> LoadResults:
    return next(iter(carried.values())) if len(carried) == 1 else _NONE.union(*carried.values())


def is_load(effect: Effect) -> bool:
    return isinstance(effect, Access) and (effect.atomic or not effect.writes)


class LoadUses:
    """The uses as written. With `hidden`, those of the reads in assembly, for which nothing waits."""

    def __init__(self, graph: Graph, structure: Structure, hidden: bool = False) -> None:
        self.graph = graph
        self.uses: dict[Site, LoadResults] = {}
        self._born: dict[Block, list[int]] = {}  # the holders that get their value in each node
        self._carried: dict[Site, _Carried] = {}
        self._numbers: dict[Site, int] = {}
        self._real: set[int] = set()  # those that can hold a load
        edges = [edge for node in structure.order for edge in node.edges]
        serial = count(-1, -1) if hidden else count()
        for edge in edges:
            for parameter, _ in edge.arguments:
                if parameter not in self._numbers:
                    self._numbers[parameter] = self._hold(parameter, None, next(serial), edge.target)
        for node in structure.order:
            for site in node.sites:
                if site.name:
                    self._visit(site, node)
                elif site.operands and site.operands[0] in self._carried:  # one of several results
                    self._carried[site] = self._carried[site.operands[0]]
                for effect in graph.effects.get(site, ()):
                    if isinstance(effect, Access) and is_load(effect) and effect.hidden == hidden:
                        effect.load_result = self._hold(site, effect.field, next(serial), node)
                        self._real.add(effect.load_result)
        self._divergence([pair for edge in edges for pair in edge.arguments])
        self.uses = {site: real for site, held in self.uses.items() if (real := held & self._real)}

    def _hold(self, site: Site, field: int | None, number: int, node: Block) -> int:
        self._born.setdefault(node, []).append(number)
        carried = self._carried.get(site, {})
        self._carried[site] = carried | {field: carried.get(field, _NONE) | {number}}
        return number

    def _visit(self, site: Site, node: Block) -> None:
        carried, operands = self._carried, site.visible_operands() if "%" in site.op.text else ()
        if carried.keys().isdisjoint(operands):
            return
        if site.name in ("llvm.insertvalue", "llvm.extractvalue"):
            carried[site] = self._through_struct(site)
        else:
            self._take(site, _NONE.union(*(_all(carried[each]) for each in operands if each in carried)))

    def _take(self, site: Site, held: LoadResults) -> None:
        if only_moves(site):
            self._carried[site] = {None: held}
        elif site.op.results or site in self.graph.effects:  # a store to the stack is a register copy
            self.uses[site] = held

    def _through_struct(self, site: Site) -> _Carried:
        field = next(iter(integers(site.form.attributes.get("position", site.form.head))), None)
        if site.name == "llvm.extractvalue":
            whole = self._carried[site.operand(0)]
            return {None: whole.get(field, _NONE) | whole.get(None, _NONE)}
        into = int(not site.op.generic)
        whole, part = (self._carried.get(site.operand(n), {}) for n in (into, 1 - into))
        return whole | {field: _all(part) | whole.get(field, _NONE)}

    def _divergence(self, arguments: list[tuple[Parameter, Site]]) -> None:
        takers: dict[int, list[int]] = {}
        for parameter, value in arguments:
            for load_result in _all(self._carried.get(value, {})):
                takers.setdefault(load_result, []).append(self._numbers[parameter])
        self._real = reached(self._real, lambda load_result: takers.get(load_result, ()))

    def passed(self, edge: Edge) -> tuple[tuple[int, LoadResults], ...]:
        """Each block argument that may hold a load, with the holders that this edge gives it."""
        numbers = ((self._numbers[parameter], value) for parameter, value in edge.arguments)
        return tuple(
            (n, _all(self._carried.get(value, {})) & self._real) for n, value in numbers if n in self._real
        )

    def defined_in(self, nodes: set[Block]) -> LoadResults:
        return frozenset(n for node in nodes for n in self._born.get(node, ()) if n in self._real)


class GuaranteedLoadUses(LoadUses):
    """The uses that LLVM cannot sink."""

    def __init__(self, graph: Graph, structure: Structure, pins: Pins) -> None:
        self._pins = pins
        self._computed: dict[Block, list[Site]] = {}  # from loads, since the last scheduling barrier
        super().__init__(graph, structure)

    def _visit(self, site: Site, node: Block) -> None:
        if is_scheduling_barrier(site) and (computed := self._computed.pop(node, None)):
            kept = self._pins.anchored(node).intersection(computed)
            self.uses[site] = _NONE.union(*(_all(self._carried[each]) for each in kept))
        super()._visit(site, node)
        if site in self._carried and not only_moves(site) and site not in self.graph.effects:
            self._computed.setdefault(node, []).append(site)

    def _take(self, site: Site, held: LoadResults) -> None:
        if has_side_effects(site, self.graph.effects.get(site, ()), surely=True):
            self.uses[site] = held
        elif not takes_part(site):
            latest = held if len(held) <= _MAX_FOLLOWED else frozenset(sorted(held)[-_MAX_FOLLOWED:])
            self._carried[site] = {None: latest}

    def _through_struct(self, site: Site) -> _Carried:
        """A field of a struct that was loaded or passed whole is only a part of it."""
        if site.name == "llvm.extractvalue":
            field = next(iter(integers(site.form.attributes.get("position", site.form.head))), None)
            return {None: self._carried[site.operand(0)].get(field, _NONE)}
        return super()._through_struct(site)
