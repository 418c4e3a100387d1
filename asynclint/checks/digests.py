"""Digests of a kernel's effects, made from what they touch and not from how or where they are written.

Baselines store them. A change to what goes into one brings accepted findings back.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from enum import Enum
from functools import cached_property

from asynclint.cfg.graph import Graph
from asynclint.ir.builder import Block
from asynclint.ir.effects import (
    Access,
    CounterWait,
    Define,
    Effect,
    GlobalAccess,
    Transfer,
    Unknown,
)
from asynclint.ir.instruction import Instruction
from asynclint.ir.values import leaves
from asynclint.semantics.flow import passed
from asynclint.semantics.site import evaluate
from asynclint.source.digest import digest
from asynclint.source.errors import GaveUp, InputError
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import Atom, Lanes, Poly, Symbol, Term, symbols

_NUMBERING = re.compile(r"[\d_]+")
_COMMUTATIVE = ("and", "or", "xor", "product")  # their operands stand in the order of evaluation
# Fields that number values, word a message, or concern the global side.
_NOT_TRAFFIC = ("op", "load_result", "load_results", "reason", "advice", "indices", "remote")
# What the analysis could not evaluate is left out. It has its own finding.
_UNEVALUATED = (InputError, GaveUp, RecursionError)


def _terms(effect: Effect) -> tuple[Term, ...]:
    with suppress(*_UNEVALUATED):
        return effect.terms()
    return ()


def _variables(terms: Iterable[Term]) -> list[Symbol]:
    return [symbol for term in terms for symbol in symbols(term) if symbol.role == "variable"]


class Digests:
    """Of one graph, within its `term_scope`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[Term, str] = {}
        self._variable_digests: dict[Symbol, str] = {}
        self._sources_of: dict[Symbol, list[Term]] = {}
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
            return self._buffers.get(atom, atom.role)
        operands = list(map(self._term, atom.args))
        return digest(atom.kind, *(sorted(operands) if atom.kind in _COMMUTATIVE else operands))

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

    def _sources(self, variable: Symbol) -> list[Term]:
        """The terms that a variable is assigned, or is loaded from."""
        if variable not in self._sources_of:
            context = self._graph.context
            found = self._sources_of[variable] = [
                each.term for _, each in context.definitions.get(variable, ())
            ]
            if phi := context.phis.get(variable):
                for value in phi.operands:
                    with suppress(*_UNEVALUATED):
                        found.append(passed(context, phi, value)[variable.term])
        return self._sources_of[variable]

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
        shape: list[object] = [type(effect).__name__]
        if isinstance(effect, Transfer):
            shape += [effect.family.name, effect.writes, effect.width]
        elif isinstance(effect, Access):
            shape += [effect.writes, *(piece.width for piece in effect.pieces)]
        return digest(*map(str, shape), *map(self._value, _terms(effect)))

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

    def _field(self, value: object) -> str:
        if isinstance(value, Enum):
            return value.name
        if isinstance(value, int | Lanes | Poly) and not isinstance(value, Symbol):
            return self._term(value)
        if isinstance(value, tuple):
            return digest(*map(self._field, value))
        if isinstance(value, dict | frozenset):
            return digest(*sorted(map(self._field, value.items() if isinstance(value, dict) else value)))
        return _NUMBERING.sub("", value) if isinstance(value, str) else ""

    def _step(self, instruction: Instruction, effect: Effect, terms: list[Term]) -> str:
        """All that is known of an effect. Adds the terms that it depends on to `terms`."""
        own, spelling = list(_terms(effect)), ""
        if isinstance(effect, Unknown):  # its meaning is not known, so its spelling counts
            with suppress(*_UNEVALUATED):
                spelling = f"{effect.op.name} {instruction.spelling}"
                for operand in instruction.known_operands():
                    own += leaves(evaluate(self._graph.context, operand))
        terms += own
        settings = (
            f"{field.name} {text}"
            for field in fields(effect)
            if field.name not in _NOT_TRAFFIC
            and (value := getattr(effect, field.name)) != field.default
            and (text := self._field(value))
        )
        return digest(type(effect).__name__, spelling, *settings, *map(self._value, own))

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
                    with suppress(*_UNEVALUATED):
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
