"""Turns stack slots into SSA values, as LLVM's mem2reg does, so that a ring index may live in one."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from asynclint.cfg.graph import Block, Parameter
from asynclint.ir.types import Type
from asynclint.ir.values import View
from asynclint.semantics.site import Site, evaluate
from asynclint.semantics.stack import ALLOCAS, VIEWS, alloca_of
from asynclint.symbolic.terms import Term, sub

_CONSTANTS = ("arith.constant", "index.constant", "llvm.mlir.constant")
_LOADS = ("memref.load", "vector.load", "llvm.load")
_STORES = ("memref.store", "vector.store", "llvm.store")
_HINTS = ("llvm.intr.lifetime", "llvm.intr.dbg")


class Slot(NamedTuple):
    alloca: Site
    offset: int
    type: Type


def _has_constant_indices(site: Site, pointer: int) -> bool:
    return all(each.name in _CONSTANTS for each in site.operands[pointer + 1 :])


def _slot(site: Site, alloca: Site) -> Slot | None:
    """The bytes that a load or a store takes, if they are fixed."""
    pointer, form = int(site.name in _STORES), site.form
    if not _has_constant_indices(site, pointer) or not form.inputs:
        return None
    start, place = evaluate(alloca), site.value(pointer)
    if isinstance(place, View) and isinstance(start, View):
        offset = sub(place.address(site.rest(pointer + 1)), start.base)
        is_scalar = site.name.startswith("memref")
        type_ = (
            place.type.element
            if is_scalar
            else form.inputs[0]
            if pointer and site.op.generic
            else form.result
        )
    elif isinstance(place, Term) and isinstance(start, Term):
        offset, type_ = sub(place, start), form.inputs[0] if pointer else form.result
    else:
        return None
    return Slot(alloca, offset, type_) if isinstance(offset, int) and type_.size else None


def _slots(nodes: list[Block]) -> dict[Site, Slot]:
    """The slot of each load and store, in the allocations that are used in no other way."""
    passed = (value for node in nodes for edge in node.edges for _, value in edge.arguments)
    escaped = set(map(alloca_of, passed))
    accesses: list[tuple[Site, Site]] = []
    for site in (site for node in nodes for site in node.sites if not site.name.startswith(_HINTS)):
        for position, operand in enumerate(site.visible_operands()):
            if (alloca := alloca_of(operand)) is None:
                continue
            if (site.name in _LOADS and position == 0) or (site.name in _STORES and position == 1):
                accesses.append((site, alloca))
            elif not (site.name in VIEWS and position == 0 and _has_constant_indices(site, 0)):
                escaped.add(alloca)
    found = {site: _slot(site, alloca) for site, alloca in accesses if alloca not in escaped}
    escaped |= {alloca for site, alloca in accesses if found.get(site) is None}
    slots = sorted(set(filter(None, found.values())), key=lambda slot: (id(slot.alloca), slot.offset))
    for first, second in pairwise(slots):
        if first.alloca is second.alloca and first.offset + first.type.size > second.offset:
            escaped.add(first.alloca)
    return {site: slot for site, slot in found.items() if slot and slot.alloca not in escaped}


class _Promoter:
    """Gives each block a block argument for each slot that it needs, then drops those with one source."""

    def __init__(self, nodes: list[Block], slots: dict[Site, Slot]) -> None:
        self.nodes = nodes
        self.at_end: dict[tuple[Block, Slot], Site] = {}
        self.at_start: dict[tuple[Block, Slot], Parameter] = {}
        self.copies: dict[Site, Site] = {}  # what each load gives
        self.unlinked: list[tuple[Block, Slot]] = []
        for node in nodes:
            for site in node.sites:
                if (slot := slots.get(site)) and site.name in _STORES:
                    self.at_end[node, slot] = site.operand(0)
                elif slot:
                    self.copies[site] = self.value(node, slot)

    def value(self, node: Block, slot: Slot) -> Site:
        if (node, slot) not in self.at_end:
            parameter = Parameter(slot.alloca.op, slot.alloca.scope, slot.alloca.op.results, slot.type)
            self.at_end[node, slot] = self.at_start[node, slot] = parameter
            self.unlinked.append((node, slot))
        return self.at_end[node, slot]

    def link(self) -> Iterator[Parameter]:
        sources: dict[Block, list[tuple[Block, list[tuple[Parameter, Site]]]]] = {}
        for node in self.nodes:
            for edge in node.edges:
                sources.setdefault(edge.target, []).append((node, edge.arguments))
        while self.unlinked:
            node, slot = self.unlinked.pop()
            parameter = self.at_start[node, slot]
            for source, arguments in sources.get(node, ()):
                parameter.incoming.append(self.value(source, slot))
                arguments.append((parameter, parameter.incoming[-1]))
            yield parameter


def _drop_trivial(parameters: list[Parameter], copies: dict[Site, Site]) -> None:
    """Leaves one source to each block argument that only ever passes one value on."""
    same = dict(copies)

    def origin(site: Site) -> Site:
        while site in same:
            site = same[site]
        return site

    changed = True
    while changed:
        changed = False
        for parameter in reversed(parameters):
            sources = set(map(origin, parameter.incoming)) - {parameter}
            if parameter not in same and len(sources) == 1:
                same[parameter], changed = sources.pop(), True
    for parameter in parameters:
        if parameter in same:
            parameter.incoming = [origin(parameter)]


def promote_slots(nodes: list[Block]) -> list[Site]:
    """Makes each load of a slot a copy of what was stored. Returns those loads."""
    if not any(site.name in ALLOCAS for node in nodes for site in node.sites):
        return []
    promoter = _Promoter(nodes, _slots(nodes))
    parameters = list(promoter.link())
    _drop_trivial(parameters, promoter.copies)
    for parameter in parameters:
        parameter.seal()
    for load, value in promoter.copies.items():
        load.name, load.rule = "", lambda copy: copy.value(0)
        load.depend_on([value])
    return list(promoter.copies)
