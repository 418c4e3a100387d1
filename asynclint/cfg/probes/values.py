"""Follows the values of some reads through SSA form, part by part."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from itertools import product

from asynclint.cfg.graph import Graph
from asynclint.cfg.probes.moves import MIXES_LANES, Element, Move, Sources, key_of
from asynclint.cfg.structure import Structure
from asynclint.ir.builder import Block
from asynclint.ir.effects import Access, Effect, GlobalAccess
from asynclint.ir.instruction import Instruction
from asynclint.ir.values import MAX_ELEMENTS, leaves
from asynclint.semantics.aggregates import vector_shape
from asynclint.semantics.site import Site
from asynclint.semantics.traits import has_side_effects, takes_part
from asynclint.symbolic.arithmetic import less, negate
from asynclint.symbolic.terms import Term, product_of

type Place = tuple[int, ...]  # in a vector or a struct; the empty one is the whole value
type _Shadow = dict[Place, Sources]  # what each part of a value is made from
_NONE: Sources = frozenset()
_MAX_SOURCES = 16  # more are gathered in a move, or an accumulator would list all of them


def _whole(*shadows: _Shadow) -> Sources:
    return _NONE.union(*(sources for shadow in shadows for sources in shadow.values()))


def _joined(parts: Iterable[tuple[Place, Sources]]) -> _Shadow:
    found: _Shadow = {}
    for place, sources in parts:
        found[place] = found.get(place, _NONE) | sources
    return found


def _member(shadow: _Shadow, path: Place) -> _Shadow:
    depth = len(path)
    return _joined(
        (place[depth:], each) for place, each in shadow.items() if place[:depth] == path[: len(place)]
    )


def _places(instruction: Instruction) -> list[Place]:
    """Those of a vector's elements, in order."""
    type_ = instruction.details.type
    return list(product(*map(range, vector_shape(type_) if type_.count <= MAX_ELEMENTS else ())))


class _Flow:
    def __init__(self, graph: Graph, reads: Collection[Hashable]) -> None:
        self.graph, self.reads = graph, reads
        self.shadows: dict[Instruction, _Shadow] = {}
        self.moves: dict[Instruction | Block, list[Move]] = {}  # after an instruction, or at a block's end

    def _moved(self, at: Instruction, *rest: object, sources: Sources, **how: object) -> Sources:
        target = (at, *rest)
        self.moves.setdefault(at, []).append(Move(target, sources, **how))  # type: ignore[arg-type]
        return frozenset((target,))

    def _selected(self, site: Site, given: list[_Shadow]) -> Iterator[tuple[Place, Sources]]:
        conditions = list(leaves(site.value(0)))
        places = _places(site.instruction) if len(conditions) > 1 else [()]
        yield from given[0].items()
        for place, condition in zip(places, conditions, strict=False):
            for side, mask in ((1, condition), (2, negate(condition))):
                for inner, sources in _member(given[side], place).items():
                    yield (
                        place + inner,
                        self._moved(site.instruction, side, place, inner, sources=sources, mask=mask),
                    )

    def _path(self, site: Site, first: int) -> Place | None:
        """The position of an extract or an insert, if it is constant."""
        position = site.immediates.get("position")
        path = site.rest(first) if position is None else site.terms(position)
        return (
            tuple(each for each in path if isinstance(each, int)) if {int} >= set(map(type, path)) else None
        )

    def _result(self, instruction: Instruction, given: list[_Shadow]) -> _Shadow:
        site, opcode = Site(self.graph.context, instruction), instruction.opcode
        if opcode == "copy":
            return given[0]
        if opcode == "select":
            return _joined(self._selected(site, given))
        if opcode in ("extractelement", "extractvalue") and (path := self._path(site, 1)) is not None:
            return _member(given[0], path)
        if opcode in ("insertelement", "insertvalue") and (path := self._path(site, 2)) is not None:
            kept = {place: each for place, each in given[0].items() if place[: len(path)] != path}
            return kept | {path + place: each for place, each in given[1].items()}
        if opcode == "shufflevector":
            rows, picks = vector_shape(site.first_type)[0], enumerate(site.immediates["mask"])
            parts = ((n, _member(given[pick >= rows], (pick - rows * (pick >= rows),))) for n, pick in picks)
            return {(n, *place): each for n, part in parts for place, each in part.items()}
        if MIXES_LANES.search(opcode):
            return {(): self._moved(instruction, sources=_whole(*given), kind="mixed")}
        if takes_part(opcode):
            return {(): self._moved(instruction, sources=_whole(*given), kind="all")}
        before, after = vector_shape(site.first_type), vector_shape(site.type)
        parts_of = [pair for shadow in given for pair in shadow.items()]
        if after and after == before and "transpose" not in opcode:
            return _joined(parts_of)
        if "bitcast" in opcode and len(before) == len(after) == 1 and () not in given[0]:
            ends = (((old * after[0]), (old + 1) * after[0] - 1, each) for (old,), each in parts_of)
            return _joined(
                ((n,), each) for a, b, each in ends for n in range(a // before[0], b // before[0] + 1)
            )
        return {(): _whole(*given)}

    def _read(self, instruction: Instruction, key: Hashable) -> _Shadow:
        places = _places(instruction)
        shadow: _Shadow = {
            place: frozenset((Element(key, n, len(places)),)) for n, place in enumerate(places)
        }
        if MIXES_LANES.search(instruction.opcode):
            return {(): self._moved(instruction, sources=_whole(shadow), kind="mixed")}
        return shadow

    def _visit(self, instruction: Instruction) -> None:
        effects = self.graph.effects.get(instruction, ())
        given = [self.shadows.get(each, {}) for each in instruction.known_operands()]
        self.moves.pop(instruction, None)
        shadow: _Shadow = {}
        if any(given) and has_side_effects(instruction, effects):
            self.moves[instruction] = [Move(None, _whole(*given), _storing_lanes(effects))]
        elif any(given):
            shadow = self._result(instruction, given)
            for place in [place for place, sources in shadow.items() if len(sources) > _MAX_SOURCES]:
                shadow = shadow | {place: self._moved(instruction, "joined", place, sources=shadow[place])}
        for each in effects:
            if isinstance(each, Access) and not each.writes and key_of(each) in self.reads:
                shadow = self._read(instruction, key_of(each))
        if shadow:
            self.shadows[instruction] = shadow

    def _leave(self, block: Block) -> bool:
        """Returns whether a phi has gained a part, so that its users need another visit."""
        moves = self.moves[block] = []
        if block.condition in self.shadows:
            moves.append(Move(None, _whole(self.shadows[block.condition])))
        has_grown = False
        for phi, value in (pair for edge in block.edges for pair in edge.arguments):
            old, given = self.shadows.get(phi, {}), self.shadows.get(value, {})
            if not old.keys() >= given.keys():
                self.shadows[phi] = {place: frozenset(((phi, place),)) for place in (*old, *given)}
                has_grown = True
            moves += (Move((phi, place), given.get(place, _NONE)) for place in self.shadows.get(phi, ()))
        return has_grown

    def follow(self) -> None:
        blocks, has_grown = Structure(self.graph).order, True
        while has_grown:
            has_grown = False
            for block in blocks:
                for instruction in block.instructions:
                    self._visit(instruction)
                has_grown |= self._leave(block)


def _storing_lanes(effects: Iterable[Effect]) -> Term:
    """Where a store takes its value: in the lanes for which no part of it is masked off."""
    masks: list[Term] = []
    for each in effects:
        if isinstance(each, Access):
            masks += (piece.mask for piece in each.pieces)
        elif isinstance(each, GlobalAccess) and each.enabled:
            masks.append(less(0, each.enabled()))
    return product_of(dict.fromkeys(masks))


def value_moves(graph: Graph, reads: Collection[Hashable]) -> dict[Instruction | Block, list[Move]]:
    flow = _Flow(graph, reads)
    flow.follow()
    return flow.moves
