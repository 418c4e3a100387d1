"""Digests of a kernel's effects, made from what they touch and not from how or where they are written.

Baselines store them. A change to what goes into one brings accepted findings back.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any

from asynclint.cfg.graph import Graph
from asynclint.checks.lost_values import UNEVALUATED, makers_of, sources_of
from asynclint.frontends.module import Module
from asynclint.ir.builder import Block
from asynclint.ir.effects import (
    Access,
    Arrive,
    Assume,
    BarrierWait,
    CounterWait,
    Define,
    Effect,
    End,
    Fence,
    GlobalAccess,
    InitBarrier,
    Join,
    Mark,
    MarkWait,
    Poll,
    Returned,
    Signal,
    Transfer,
    Unknown,
    Use,
)
from asynclint.ir.instruction import Instruction
from asynclint.ir.values import leaves
from asynclint.semantics.site import evaluate
from asynclint.source.digest import digest
from asynclint.source.operations import Operation
from asynclint.source.text import Location
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import Atom, Lanes, Symbol, SymbolRole, Term, symbols
from asynclint.target.queues import Family

_NUMBERING = re.compile(r"[\d_]+")
_NAME_OR_SPACE = re.compile(r"[%^#!][\w$.-]+|\s")
# These tables are the stored format: a digest holds a role's or an operation's position, and an effect's
# words. So a class, field, role or operation can be renamed. New entries go at the end.
_ROLES: tuple[SymbolRole, ...] = ("argument", "pointer", "variable")
_COMMUTATIVE = ("and", "or", "xor", "product")  # their operands stand in the order of evaluation
OPERATIONS = (
    *_COMMUTATIVE,
    *("div", "mod", "negative", "zero", "select", "unsigned", "power", "trailing_zeros", "wrap", "cut"),
    *("min", "max", "sdiv", "srem", "udiv", "urem", "look_up", "read_lane", "first_active", "ballot"),
    *("excess", "lane_bit", "carry", "lds_base", "any_lane", "votes", "rejoined"),
)
_WORDS: dict[type[Effect], Callable[[Any], tuple[object, ...]]] = {
    Transfer: lambda each: ("transfer", each.writes, each.width, *_queues(each.family), each.hidden),
    Access: lambda each: ("access", each.writes, each.atomic, each.hidden, *(p.width for p in each.pieces)),
    Use: lambda each: ("use", each.hidden),
    GlobalAccess: lambda each: ("global access", each.writes, each.instructions),
    Mark: lambda each: ("mark", *map(int, each.stages)),
    MarkWait: lambda each: ("mark wait", each.count, *map(int, each.stages)),
    CounterWait: lambda each: ("wait", *sorted((int(queue), n) for queue, n in each.counts.items())),
    Fence: lambda each: ("fence", each.lds, each.sync_dma, each.vm, each.unconditional),
    Signal: lambda each: ("signal", each.scope, each.members, each.joint),
    BarrierWait: lambda each: ("barrier wait", each.scope),
    Join: lambda _: ("join",),
    InitBarrier: lambda each: ("init", each.named),
    Arrive: lambda each: ("arrive", each.after_loads),
    Poll: lambda _: ("poll",),
    Assume: lambda _: ("assume",),
    Returned: lambda _: ("return",),
    End: lambda _: ("end",),
}


def _queues(family: Family) -> tuple[int, int]:
    return int(family.counter), -1 if family.stage is None else int(family.stage)


def _words(effect: Effect) -> Iterator[str]:
    """What an effect does, apart from its terms. One that is not in the table counts by its op's name."""
    describe = _WORDS.get(type(effect))
    return map(str, describe(effect) if describe else (effect.op.name,))


def _number(name: str, table: tuple[str, ...]) -> str:
    return str(table.index(name)) if name in table else "other"


def _terms(effect: Effect) -> tuple[Term, ...]:
    with suppress(*UNEVALUATED):
        return effect.terms()
    return ()


def _variables(terms: Iterable[Term]) -> list[Symbol]:
    return [symbol for term in terms for symbol in symbols(term) if symbol.role == "variable"]


class Digests:
    """Of one graph, within its `term_scope`."""

    def __init__(self, unit: Module, graph: Graph) -> None:
        self._unit, self._graph = unit, graph
        self._known: dict[Term, str] = {}
        self._variable_digests: dict[Symbol, str] = {}
        self._sources = cache(partial(sources_of, graph.context))
        self._buffers = self._name_buffers()

    def _name_buffers(self) -> dict[Symbol, str]:
        """Buffers whose names differ only in numbers are told apart by their order."""
        found: dict[Symbol, str] = {}
        seen: Counter[str] = Counter()
        allocations = self._graph.context.allocations.values()
        for each in sorted(allocations, key=lambda each: (each.op.start, len(each.name), each.name)):
            look = f"{_NUMBERING.sub('', each.name)} {each.size}"
            found[each.symbol] = digest(look, str(seen[look]))
            seen[look] += 1
        return found

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Symbol):
            if atom.role == "allocation" and atom not in self._buffers:  # only an unknown op uses it
                return digest("unused", self._name_buffers().get(atom, ""))
            return self._buffers.get(atom) or _number(atom.role, _ROLES)
        operands = list(map(self._term, atom.args))
        maker = self._makers.get(atom) if atom.opaque else None
        name = self._spelling(maker.op) if maker else _number(atom.kind, OPERATIONS)
        return digest(name, *(sorted(operands) if atom.kind in _COMMUTATIVE else operands))

    def _term(self, term: Term) -> str:
        """Unknowns other than buffers count by their role alone, since printers rename them."""
        if isinstance(term, int):
            return str(term)
        if term not in self._known:
            if isinstance(term, Lanes):
                self._known[term] = digest(term.array.astype("<i8").tobytes().hex())
            else:
                parts = (
                    digest(self._term(factor), *sorted(map(self._atom, monomial)))
                    for monomial, factor in term.parts
                )
                self._known[term] = digest(self._term(term.constant), *sorted(parts))
        return self._known[term]

    @cached_property
    def _makers(self) -> dict[Atom, Instruction]:
        return makers_of(self._graph.context)

    @cached_property
    def _effects(self) -> list[Effect]:
        return [effect for effects in self._graph.effects.values() for effect in effects]

    @cached_property
    def _carried_buffers(self) -> dict[Symbol, list[str]]:
        """The buffers that each variable may point into."""
        users: dict[Symbol, list[Symbol]] = defaultdict(list)
        used = _variables(term for effect in self._effects for term in _terms(effect))
        for variable in reached(used, lambda variable: _variables(self._sources(variable))):
            for symbol in (symbol for term in self._sources(variable) for symbol in symbols(term)):
                users[symbol].append(variable)
        found: dict[Symbol, list[str]] = defaultdict(list)
        for buffer, name in self._buffers.items():
            for variable in reached([buffer], lambda symbol: users.get(symbol, ())):
                found[variable].append(name)
        return found

    def _variable(self, variable: Symbol) -> str:
        if variable not in self._variable_digests:
            sources = sorted(map(self._term, self._sources(variable)))
            self._variable_digests[variable] = digest(
                *sources, *sorted(self._carried_buffers.get(variable, ()))
            )
        return self._variable_digests[variable]

    def _value(self, term: Term) -> str:
        return digest(self._term(term), *sorted(map(self._variable, _variables([term]))))

    def _place(self, effect: Effect) -> str:
        """What kind of effect it is, and which bytes it touches."""
        return digest(*_words(effect), *map(self._value, _terms(effect)))

    @cached_property
    def _ranked(self) -> dict[Effect, str]:
        found: dict[Effect, str] = {}
        seen: Counter[str] = Counter()
        for effect in self._effects:
            if not isinstance(effect, Define):
                place = self._place(effect)
                found[effect] = digest(place, str(seen[place]))
                seen[place] += 1
        return found

    def effect(self, effect: Effect) -> str:
        """Unique in the kernel: effects that touch the same bytes in the same way are numbered."""
        return self._ranked.get(effect) or self._place(effect)

    def _spelling(self, op: Operation) -> str:
        """An op's text, without its location and the names of its values."""
        place = self._unit.locate(op)
        end = self._unit.source.offset(Location(place.end_line, place.end_column, 0, 0))
        return _NAME_OR_SPACE.sub("", self._unit.source.text[op.start : end])

    def _step(self, instruction: Instruction, effect: Effect, terms: list[Term]) -> str:
        """All that is known of an effect. Adds the terms that it depends on to `terms`."""
        own, spelling = list(_terms(effect)), ""
        if isinstance(effect, Unknown):  # its meaning is not known, so its spelling counts
            with suppress(*UNEVALUATED):
                spelling = self._spelling(effect.op)
                for operand in instruction.known_operands():
                    own += leaves(evaluate(self._graph.context, operand))
        terms += own
        return digest(*_words(effect), spelling, str(effect.depth), *map(self._value, own))

    def _steps(self) -> dict[Block, list[tuple[Instruction, Effect]]]:
        """The effects of each node that bear on LDS. Global accesses do if a wait counts them."""
        graph = self._graph
        is_counted = any(any(wait.counts.values()) for wait in graph.of[CounterWait])
        left_out = (Define,) if is_counted else (Define, GlobalAccess)
        return {
            node: [
                (instruction, effect)
                for instruction in node.instructions
                for effect in graph.effects.get(instruction, ())
                if not isinstance(effect, left_out)
            ]
            for node in graph.cfg
        }

    def _walk(self, terms: list[Term]) -> Iterator[str]:
        """The steps and the branches between them, depth first."""
        steps = self._steps()
        shortcuts = _Shortcuts([node for node in self._graph.cfg if not steps[node]])
        places: dict[Block, int] = {}
        pending, place = [self._graph.entry], 0
        while pending:
            node = shortcuts.end(pending.pop())
            if node in places:
                words = [f"go to {places[node]}"]
            else:
                places[node] = place
                words = [self._step(instruction, effect, terms) for instruction, effect in steps[node]]
                targets = list(dict.fromkeys(shortcuts.end(edge.target) for edge in node.edges))
                if len(targets) != 1:
                    words.append(f"branch {len(targets)}")
                if len(targets) > 1 and node.condition:
                    with suppress(*UNEVALUATED):
                        terms.append(self._graph.term(node.condition))
                        words.append(self._value(terms[-1]))
                pending += targets
            place += len(words)
            yield from words

    @cached_property
    def traffic(self) -> str:
        """Of all LDS accesses and synchronization, callees included, with their order and conditions."""
        terms: list[Term] = []
        words = list(self._walk(terms))
        # Numbering the unknowns as they come tells which terms share one.
        numbers: dict[Symbol, int] = {}
        for term in terms:  # the list grows by the sources of each new variable
            for symbol in symbols(term):
                if symbol not in numbers:
                    numbers[symbol] = len(numbers)
                    terms += self._sources(symbol)
            words.append(f"{self._term(term)} {sorted(numbers[symbol] for symbol in symbols(term))}")
        return digest(*words)


class _Shortcuts:
    """Skips the branches and loops in which nothing of interest happens."""

    def __init__(self, empty: list[Block]) -> None:
        self._next: dict[Block, Block] = {}
        count = -1
        while count < len(self._next):
            count = len(self._next)
            for node in reversed(empty):
                if node not in self._next:
                    targets = {self.end(edge.target) for edge in node.edges} - {node}
                    if len(targets) == 1:
                        self._next[node] = targets.pop()

    def end(self, node: Block) -> Block:
        passed = []
        while node in self._next:
            passed.append(node)
            node = self._next[node]
        self._next.update(dict.fromkeys(passed, node))
        return node
