"""Gives each register its value at a step, as a term. Nothing is built until something asks for it.

A read finds the last write that dominates it. Where writes meet it gets a phi, as in SSA form, unless all
bring the same term. A vector write keeps the lanes that EXEC leaves out, so a read says `under` which mask
its value matters: in a masked region it then sees the region's own write, and not what that replaced.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from functools import partial
from typing import TYPE_CHECKING

from asynclint.frontends.amdgcn.blocks import Node, Step
from asynclint.frontends.amdgcn.flow import Flow
from asynclint.frontends.amdgcn.long_products import has_high_products, long_product_word
from asynclint.frontends.amdgcn.masks import WORD, any_lane, implies, lane_bit, votes
from asynclint.frontends.amdgcn.operands import WORD_BOUNDS, Operands
from asynclint.frontends.amdgcn.registers import EXEC, NO_REGISTERS, SCC, VSKIP, is_vector, name_of
from asynclint.frontends.amdgcn.rows import Unit
from asynclint.frontends.amdgcn.table import usual_name
from asynclint.ir.builder import Block
from asynclint.ir.instruction import Instruction, Phi
from asynclint.semantics.context import Context
from asynclint.semantics.site import Derived, Site, cut_off
from asynclint.symbolic.arithmetic import is_negative, less, select, truth
from asynclint.symbolic.closure import reached
from asynclint.symbolic.substitution import first_active, read_lane
from asynclint.symbolic.terms import (
    LANE,
    WAVE,
    Bounds,
    Symbol,
    Term,
    add,
    divergence,
    mul,
    new_symbol,
    sub,
    symbols,
    vector,
)

if TYPE_CHECKING:
    from asynclint.frontends.amdgcn.entry import Entry

type _Place = int | tuple[int, int]  # a register, or one lane of a VGPR, in which compilers keep an SGPR
_MASK = -1  # the place of EXEC as a truth value for each lane
_MAX_NESTING = 20  # of values that wait for others; deeper ones are put off, so that chains may be any length


class _PutOff(Exception):
    def __init__(self, key: Hashable, compute: Callable[[], Term]) -> None:
        self.key, self.compute = key, compute


class _ExecInLoop(IntEnum):
    """What is taken to hold of EXEC at the head of a loop. It is checked by induction."""

    KEPT = 0
    DRAINED = 1  # as below, and a register has just the lanes that have left, with which EXEC is restored
    NARROWED = 2
    FREE = 3


class RegisterValues:
    """`edges` has the two blocks of each edge between nodes."""

    def __init__(
        self,
        context: Context,
        flow: Flow,
        entry: Entry,
        edges: dict[tuple[Node, Node], tuple[Block, Block]],
    ) -> None:
        self.context, self.flow, self.entry, self._edges = context, flow, entry, edges
        threads = context.threads
        self.lane = vector(threads.slots % threads.wave_size)
        self.mask_words = threads.wave_size // WORD
        self._writers: dict[_Place, list[int]] = defaultdict(list)  # the indexes of steps, in order
        self._joins: dict[_Place, set[Node]] = {}
        self._known: dict[Hashable, Term] = {}
        self._nesting = 0
        self._ranks: dict[Symbol, int] = {}  # of each phi's node
        self._exec_in: dict[Node, _ExecInLoop] = defaultdict(lambda: _ExecInLoop.KEPT)
        for step in sorted(flow.reachable_steps(), key=lambda each: each.index):
            step.registers = self
            for registers, _ in step.decoded.writes:
                for register in registers:
                    self._writers[register].append(step.index)
        self._multiplies = has_high_products(flow.steps)
        self._writers[_MASK] = sorted(
            {n for word in range(self.mask_words) for n in self._writers[EXEC + word]}
        )

    def settle_exec(self) -> None:
        """Finds the loops in which EXEC changes. Call it before any value is asked for."""
        heads = [node for node in self.flow.nodes if node.heads_loop and node in self._joins_of(_MASK)]
        # A loop's guess rests on those for the loops before it and inside it.
        heads.sort(key=lambda head: (max(each.rank for each in head.predecessors), -head.rank))
        while wrong := next((head for head in heads if not self._is_inductive(head)), None):
            self._exec_in[wrong] = _ExecInLoop(self._exec_in[wrong] + 1)
            self._known.clear()

    def _is_inductive(self, head: Node) -> bool:
        if self._exec_in[head] is _ExecInLoop.FREE:
            return True
        first = self.exec_at_end(head.predecessors[0])
        masks = map(self.exec_at_end, head.predecessors)
        if self._exec_in[head] is _ExecInLoop.KEPT:
            return self._is_set_before(first, head) and all(mask == first for mask in masks)
        if self._exec_in[head] is _ExecInLoop.DRAINED and not self._has_drain(head, first):
            return False
        return self._is_set_before(first, head) and all(implies(mask, first) for mask in masks)

    def _drain_of(self, head: Node) -> range:
        """The registers whose lanes the last edge into a loop has taken out of EXEC."""
        latch = head.predecessors[-1]
        step = self._source(_MASK, latch.end, latch)
        if not isinstance(step, Step) or not usual_name(step.decoded.mnemonic).startswith("s_andn2_b"):
            return NO_REGISTERS
        registers = step.decoded.sources[-1].registers
        return NO_REGISTERS if is_vector(registers.start) or EXEC in registers else registers

    def _has_drain(self, head: Node, first: Term) -> bool:
        registers = self._drain_of(head)
        return len(registers) == self.mask_words and all(
            self.unpacked([self.at_end(each, register, 1) for register in registers])
            == sub(first, self.exec_at_end(each))
            for each in head.predecessors
        )

    # What the rules of the table ask for.

    def site(self, step: Step) -> Site:
        return Site(self.context, self.entry.anchor(step))

    def unknown(self, step: Step, register: int) -> Term:
        """A value about which nothing is known, but that a scalar register has one for each wave."""
        like = self.context.varying if is_vector(register) else self.context.threads.wave
        return self.site(step).define("opaque", like, _bounds_of(register))

    def unknown_mask(self, step: Step) -> Term:
        return self._once(
            ("mask", step), lambda: self.site(step).define("opaque", self.context.varying, (0, 1))
        )

    def exec_before(self, step: Step) -> Term:
        return self._read(_MASK, step.reads_at, step.node, 1) if self._writers[_MASK] else self.entry.exec

    def before(self, step: Step, register: int, under: Term) -> Term:
        return self._register(register, step.reads_at, step.node, under)

    def at_end(self, node: Node, register: int, under: Term) -> Term:
        return self._register(register, node.end, node, under if is_vector(register) else 1)

    def lane_before(self, step: Step, register: int, lane: int) -> Term:
        return self._read((register, lane), step.reads_at, step.node, 1)

    def only_writer(self, step: Step, register: int) -> Step | None:
        if step.stale >> register & 1:
            return None
        writer = self._source(register, step.reads_at, step.node)
        if not isinstance(writer, Step) or writer.stale >> register & 1:
            return None
        return writer if implies(self.exec_before(step), self._mask_of(writer, register)) else None

    def is_written(self, register: int) -> bool:
        return bool(self._writers.get(register))

    def unpacked(self, words: Sequence[Term]) -> Term:
        """The truth value that each lane has in the words of a mask."""
        low, *high = (lane_bit(word, WORD * number, self.lane) for number, word in enumerate(words))
        return select(less(self.lane, WORD), low, high[0]) if high else low

    def first_lane(self, operands: Operands, register: int) -> Term:
        """What the first active lane has. With none, lane 0 is read."""
        mask, start = operands.exec, self.context.threads.wave_start
        value = operands.register(register)
        if divergence(value) == LANE:
            value = read_lane(value, first_active(mask) if divergence(mask) == LANE else 0, start)
        if mask == self.entry.exec or any_lane(mask) == 1 or self._has_lanes(operands.step.node, mask):
            return value
        return select(
            any_lane(mask), value, read_lane(operands.register(register, every_lane=True), 0, start)
        )

    def _has_lanes(self, node: Node, mask: Term) -> bool:
        """Whether a node runs only past a branch that finds a lane in this mask."""
        while (above := node.dominator) is not None:
            if node.predecessors == [above] and len(above.successors) == 2:
                mnemonic = self.flow.steps[above.end - 1].decoded.mnemonic
                found_lanes = "s_cbranch_execnz" if node is above.successors[0] else "s_cbranch_execz"
                if mnemonic == found_lanes and implies(self.exec_at_end(above), mask):
                    return True
            node = above
        return False

    # Finding writes.

    def _once(self, key: Hashable, compute: Callable[[], Term]) -> Term:
        """Computes a value once. A computation may be broken off, and is then begun again."""
        if (known := self._known.get(key)) is not None:
            return known
        if self._nesting >= _MAX_NESTING:
            raise _PutOff(key, compute)
        waiting, is_outermost = [(key, compute)], not self._nesting
        self._nesting += 1
        try:
            while waiting:
                try:
                    self._known[waiting[-1][0]] = waiting[-1][1]()
                    waiting.pop()
                except _PutOff as deeper:
                    if not is_outermost:
                        raise
                    waiting.append((deeper.key, deeper.compute))
        finally:
            self._nesting -= 1
        return self._known[key]

    def _writers_of(self, place: _Place) -> list[int]:
        if isinstance(place, tuple) and place not in self._writers:
            lanes = ((n, self._lane_written(self.flow.steps[n])) for n in self._writers[place[0]])
            self._writers[place] = [index for index, lane in lanes if lane in (None, place[1])]
        return self._writers[place]

    def _lane_written(self, step: Step) -> int | None:
        """The one lane that a `v_writelane_b32` writes, if its text says."""
        if (
            step.decoded.mnemonic != "v_writelane_b32"
            or step.decoded.writes[0][1] is not step.decoded.row.results[0]
        ):
            return None
        lane = Operands(self, step).written(2)
        return lane % self.context.threads.wave_size if isinstance(lane, int) else None

    def _joins_of(self, place: _Place) -> set[Node]:
        """The iterated dominance frontier of the writes."""
        if place not in self._joins:
            frontiers = self.flow.frontiers
            nodes = {self.flow.steps[index].node for index in self._writers_of(place)}
            self._joins[place] = reached(
                (each for node in nodes for each in frontiers[node]), frontiers.__getitem__
            )
        return self._joins[place]

    def _register(self, register: int, index: int, node: Node, under: Term) -> Term:
        if EXEC <= register < EXEC + self.mask_words:
            return votes(self._read(_MASK, index, node, 1), WORD * (register - EXEC), self.lane)
        return self._read(register, index, node, under)

    def exec_at_end(self, node: Node) -> Term:
        return self._read(_MASK, node.end, node, 1)

    def _source(self, place: _Place, index: int, node: Node) -> Step | Node:
        """The last write before the step with this index, or the node where writes meet, or the entry."""
        writers = self._writers_of(place)
        while True:
            last = bisect_left(writers, index) - 1
            if last >= 0 and writers[last] >= node.start:
                return self.flow.steps[writers[last]]
            if node.dominator is None or node in self._joins_of(place):
                return node
            node = node.dominator
            index = node.end

    def _read(self, place: _Place, index: int, node: Node, under: Term) -> Term:
        """The value before the step with this index, in the lanes of `under`."""
        while isinstance(source := self._source(place, index, node), Step):
            mask = self._mask_of(source, place)
            if implies(under, mask):
                return self._once((source, place), partial(self._result, source, place))
            if mul(under, mask) != 0:
                return self._once((source, place, under), partial(self._blend, source, place, under))
            index, node = source.index, source.node
        if source.dominator is None:
            return self._once(("entry", place), partial(self._initial, place))
        return self._once((source, place, under), partial(self._merge, source, place, under))

    def _initial(self, place: _Place) -> Term:
        if isinstance(place, tuple):
            return read_lane(self.entry.value(place[0]), place[1], self.context.threads.wave_start)
        return self.entry.exec if place == _MASK else self.entry.value(place)

    def _mask_of(self, step: Step, place: _Place) -> Term:
        """The lanes in which a step writes a place."""
        is_masked = isinstance(place, int) and is_vector(place) and not step.decoded.row.ignores_exec
        return self.exec_before(step) if is_masked else 1

    def _blend(self, step: Step, place: _Place, under: Term) -> Term:
        mask = self._mask_of(step, place)
        new, old = (
            self._read(place, step.index + 1, step.node, mask),
            self._read(place, step.index, step.node, under),
        )
        return cut_off(self.site(step), select(mask, new, old))

    def _result(self, step: Step, place: _Place) -> Term:
        if place == _MASK:
            mask = truth(self.unpacked([self._written(step, EXEC + word) for word in range(self.mask_words)]))
            return cut_off(self.site(step), mask)
        if isinstance(place, int):
            return cut_off(self.site(step), self._written(step, place))
        if self._lane_written(step) is not None:
            return Operands(self, step).word(1)
        whole = self._read(place[0], step.index + 1, step.node, 1)
        return read_lane(whole, place[1], self.context.threads.wave_start)

    def _written(self, step: Step, register: int) -> Term:
        """What a step leaves in a register. Of two writes, the later holds."""
        if step.stale >> register & 1 and step.decoded.row.unit is not Unit.LOAD:
            return self.unknown(step, register)  # an earlier load may land after this write
        for registers, result in reversed(step.decoded.writes):
            if register in registers:
                operands, word = Operands(self, step), register - registers.start
                is_first = result is step.decoded.writes[0][1]
                value = long_product_word(operands, word) if is_first and self._multiplies else None
                value = result(operands, word) if value is None else value
                return self.unknown(step, register) if value is None else value
        return self.before(step, register, 1)

    # Phis.

    def _is_set_before(self, term: Term, head: Node) -> bool:
        """Whether a term is the same in every iteration of a loop."""
        for symbol in symbols(term):
            steps = (each for each, _ in self.context.definitions.get(symbol, ()) if isinstance(each, Step))
            rank = self._ranks.get(symbol, next((step.node.rank for step in steps), -1))
            if rank >= head.rank:
                return False
        return True

    def _merge(self, node: Node, place: _Place, under: Term) -> Term:
        if place == _MASK:
            return self._merge_exec(node)
        if not node.heads_loop:
            values = [self._read(place, each.end, each, under) for each in node.predecessors]
            if values.count(values[0]) == len(values):
                return values[0]
        elif self._exec_in[node] is _ExecInLoop.DRAINED and place in (drain := self._drain_of(node)):
            assert isinstance(place, int)
            left = sub(self.exec_at_end(node.predecessors[0]), self._read(_MASK, node.start, node, 1))
            return votes(truth(left), WORD * drain.index(place), self.lane)
        elif not self._is_set_before(under, node):
            mask = self._read(_MASK, node.start, node, 1)
            wider = mask if implies(under, mask) else 1
            if wider != under:
                return self._read(place, node.start, node, wider)
            # Each edge brings the lanes that are active on it.
            return self._phi(
                node, place, lambda each: self._read(place, each.end, each, self.exec_at_end(each))
            )

        def incoming(register: _Place, source: Node) -> Term:
            return self._read(register, source.end, source, under)

        if not isinstance(place, int) or not self._is_high_word(place, node):
            return self._phi(node, place, partial(incoming, place))
        # The carries of a wide counter cancel against the sign of its low word, which leaves a plain counter.
        sign = is_negative(self._read(place - 1, node.start, node, under))
        variable = self._phi(
            node, place, lambda each: add(incoming(place, each), is_negative(incoming(place - 1, each)))
        )
        return sub(variable, sign)

    def _is_high_word(self, register: int, node: Node) -> bool:
        steps = (self.flow.steps[index] for index in self._writers[register])
        return (
            node.heads_loop
            and register - 1 != EXEC
            and any(
                step.decoded.row.writes_high_word
                and step.decoded.writes[0][0][-1:] == range(register, register + 1)
                and step.node.rank >= node.rank
                for step in steps
            )
            and is_vector(register - 1) == is_vector(register)
            and register > 0
        )

    def _merge_exec(self, node: Node) -> Term:
        """A phi times a mask that all its values lie in, so that restoring that mask gives it back whole."""
        bound: Term = 1
        if not node.heads_loop:
            masks = list(map(self.exec_at_end, node.predecessors))
            if masks.count(masks[0]) == len(masks):
                return masks[0]
            above = node.dominator
            while above is not None and not all(implies(mask, self.exec_at_end(above)) for mask in masks):
                above = above.dominator
            bound = 1 if above is None else self.exec_at_end(above)
        elif self._exec_in[node] is not _ExecInLoop.FREE:
            bound = self.exec_at_end(node.predecessors[0])
            if self._exec_in[node] is _ExecInLoop.KEPT:
                return bound
        return mul(self._phi(node, _MASK, self.exec_at_end), bound)

    def _phi(self, node: Node, place: _Place, incoming: Callable[[Node], Term]) -> Term:
        """A variable that each edge into a node assigns. Their values are found when the slice needs them."""
        context, register = self.context, place[0] if isinstance(place, tuple) else place
        target = self._edges[node.predecessors[0], node][1]
        phi = Phi(target.op, "exec" if place == _MASK else name_of(register))
        is_per_lane = place == _MASK or (isinstance(place, int) and is_vector(place))
        symbol = new_symbol("variable", phi.label, _bounds_of(register), LANE if is_per_lane else WAVE)
        context.phis[symbol], context.values[phi], self._ranks[symbol] = phi, symbol.term, node.rank
        for predecessor in node.predecessors:
            source = self._edges[predecessor, node][0]
            value: Instruction = Derived(source.op, partial(lambda each, _: incoming(each), predecessor))
            source.instructions.append(value)
            phi.operands.append(value)
            context.late_phis.setdefault(phi, []).append((source, target, value))
        return symbol.term


def _bounds_of(register: int) -> Bounds:
    return (0, 1) if register in (_MASK, SCC, VSKIP) else WORD_BOUNDS
