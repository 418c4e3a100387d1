"""A kernel's control-flow graph, with calls inlined and regions flattened."""

from dataclasses import dataclass, field
from typing import NamedTuple

from asynclint.ir.effects import ByKind, Effect
from asynclint.ir.types import Type
from asynclint.ir.values import Value, View, paired_leaves, type_bounds, unknown_value
from asynclint.semantics.context import Context
from asynclint.semantics.site import Scope, Site, evaluate
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import LANE, UNBOUNDED, Bounds, Symbol, Term, new_symbol


class Parameter(Site):
    """A value that edges pass in: a block argument, or a result of an op with regions.

    With several sources, each of its leaves is a root, whose value the machine's state holds.
    """

    __slots__ = ("incoming", "label", "type", "variables")

    def __init__(self, op: Operation, scope: Scope, label: str, type_: Type | None = None) -> None:
        super().__init__(op, scope, lambda _: self._value())
        self.label = label
        self.type = type_
        self.incoming: list[Site] = []
        self.variables: list[Symbol] = []
        self.holds_lds = type_ is not None and type_.holds_lds()

    def seal(self) -> None:
        """Call once all edges are known."""
        self.incoming = [site for site in dict.fromkeys(self.incoming) if site is not self]
        self.depend_on(self.incoming[:1] if len(self.incoming) == 1 or self.type is None else [])

    def _variable(self, span: Bounds = UNBOUNDED) -> Term:
        self.variables.append(new_symbol("variable", self.label, span, LANE))
        self.context.parameters[self.variables[-1]] = self
        return self.variables[-1].term

    def _like(self, value: Value) -> Value:
        if isinstance(value, View):
            return unknown_value(value.type, lambda *_: self._variable())
        return tuple(map(self._like, value)) if isinstance(value, tuple) else self._variable()

    def _value(self) -> Value:
        if len(self.incoming) == 1:
            return evaluate(self.incoming[0])
        if self.type is not None:
            return unknown_value(self.type, lambda leaf, _: self._variable(type_bounds(leaf)))
        return self._like(evaluate(self.incoming[0])) if self.incoming else self.context.varying

    def passed(self, argument: Site) -> dict[Term, Term]:
        """What an argument gives each leaf."""
        pairs = paired_leaves(evaluate(self), evaluate(argument))
        return {leaf: self.context.varying if given is None else given for leaf, given in pairs}


class Edge(NamedTuple):
    target: "Block"
    arguments: list[tuple[Parameter, Site]]


@dataclass(eq=False, slots=True)
class Block:
    """A basic block. With a condition it has two edges, and takes the first where that holds."""

    op: Operation  # the branch that ends it, or else the op that began it
    depth: int  # of calls
    sites: list[Site] = field(default_factory=list)
    condition: Site | None = None
    edges: list[Edge] = field(default_factory=list)


class Graph(NamedTuple):
    context: Context
    function: Operation
    nodes: list[Block]  # the entry is first, and the exit second
    effects: dict[Site, list[Effect]]  # of each op that has any, in the order of flattening
    of: ByKind  # the same, as the ops gave them
