"""An op at one place of one kernel, and the tables that say what ops mean.

Values are evaluated on demand and once, as terms over the block arguments.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from asynclint.frontends.mlir.syntax.attributes import integer, string
from asynclint.frontends.mlir.syntax.form import Form, full_text, plain_name, ssa_names
from asynclint.frontends.mlir.syntax.items import inside
from asynclint.frontends.mlir.syntax.tree import Group, Operand
from asynclint.ir.effects import Define, Effect
from asynclint.ir.types import Type
from asynclint.ir.usage import Usage
from asynclint.ir.values import Value, View, type_bounds, unknown_value
from asynclint.semantics.context import Context
from asynclint.source.errors import InputError
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import LANE, UNBOUNDED, Bounds, Poly, Term, new_symbol

if TYPE_CHECKING:
    from asynclint.frontends.mlir.dialects.control import Control

# A larger term is cut at a root, which bounds the recursion and the cost of each op.
_MAX_DEPTH = 30
_MAX_PARTS = 48
_OVERLOADS = re.compile(r"(?:\.(?:p\d+|v?\d*b?[if]\d+))+$")

ValueRule: TypeAlias = "Callable[[Site], Value | list[Value]]"  # a list, for several results
EffectRule: TypeAlias = "Callable[[Site], Iterable[Effect]]"
VALUES: dict[str, ValueRule] = {}
EFFECTS: dict[str, EffectRule] = {}
CONTROL: dict[str, "Callable[[Site], Control]"] = {}
PASSES_ON: set[str] = set()  # ops that move a loaded value without waiting for it
_Rule = TypeVar("_Rule")


def _register(table: dict[str, Any], names: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        table.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def value_of(names: str, passes_on: bool = False) -> Callable[[_Rule], _Rule]:
    PASSES_ON.update(names.split() if passes_on else ())
    return _register(VALUES, names)


def effects_of(names: str) -> Callable[[_Rule], _Rule]:
    return _register(EFFECTS, names)


def control_of(names: str) -> Callable[[_Rule], _Rule]:
    return _register(CONTROL, names)


class Scope:
    """The SSA names of one region."""

    __slots__ = ("context", "names", "parent")

    def __init__(self, context: Context, parent: "Scope | None") -> None:
        self.context = context
        self.parent = parent
        self.names: dict[str, Site] = {}

    def has(self, name: str) -> bool:
        return name in self.names or (self.parent is not None and self.parent.has(name))

    def find(self, name: str, user: Operation) -> "Site":
        scope: Scope | None = self
        while scope is not None:
            if site := scope.names.get(name):
                return site
            scope = scope.parent
        if (plain := plain_name(name)) != name:
            return self.find(plain, user)
        raise InputError(f"`{name}` is not defined", user.start)


class Site:
    """An op, or one value that no single op's text defines, such as a block argument."""

    __slots__ = (
        "_form",
        "_names",
        "_operands",
        "context",
        "defines",
        "holds_lds",
        "name",
        "op",
        "result",
        "rule",
        "scope",
    )

    def __init__(self, op: Operation, scope: Scope, rule: "ValueRule | None" = None) -> None:
        self.op = op
        self.name = op.name if rule is None else ""
        self.scope = scope
        self.context = scope.context
        self.rule = rule
        self.result: Any = None
        self.holds_lds = False  # set for a block argument of an LDS type
        self.defines: list[Define] | None = None
        self._form: Form | None = None
        self._names: list[str] | None = None
        self._operands: list[Site] | None = None if rule is None else []

    def derive(self, rule: "ValueRule", operands: Iterable["Site"] = ()) -> "Site":
        site = Site(self.op, self.scope, rule)
        site._operands = list(operands)
        return site

    def depend_on(self, operands: list["Site"]) -> None:
        self._operands = operands

    def computed(self, function: Callable[..., Term], *inputs: "Site | Term") -> "Site":
        """A value that is a function of other values' terms."""

        def rule(_: Site) -> Value:
            return function(*(each.as_term() if isinstance(each, Site) else each for each in inputs))

        return self.derive(rule, (each for each in inputs if isinstance(each, Site)))

    def name_intrinsic(self) -> None:
        """Lets a call of an LLVM intrinsic stand for the op of the same name."""
        form = self.form
        callee = string(form.attributes.get("intrin")) or next(iter(form.strings), form.symbol)
        callee = _OVERLOADS.sub("", callee)
        if callee.startswith("llvm.amdgcn."):
            self.name = "rocdl." + callee.removeprefix("llvm.amdgcn.")
        elif callee.startswith("llvm."):
            self.name = "llvm.intr." + callee.removeprefix("llvm.")
        elif callee in VALUES:
            self.name = callee

    def decode(self) -> Form:
        if self._form is None:
            self._form, self._names = self.context.decoder.decode_op(self.op)
        return self._form

    @property
    def form(self) -> Form:
        return self._form or self.decode()

    @property
    def operands(self) -> list["Site"]:
        if self._operands is None:
            scope, op = self.scope, self.op
            near, names = scope.names.get, self._names or ssa_names(full_text(op))
            self._operands, self._names = [near(name) or scope.find(name, op) for name in names], None
        return self._operands

    def visible_operands(self) -> list["Site"]:
        """The operands, less any names that an op of unknown syntax declares itself."""
        try:
            return self.operands
        except InputError:
            return [
                self.scope.find(name, self.op)
                for name in ssa_names(full_text(self.op))
                if self.scope.has(name)
            ]

    def error(self, message: str) -> InputError:
        return InputError(f"`{self.op.name}` {message}", self.op.start)

    def placed(self, error: InputError) -> InputError:
        """An error from decoding a type or an attribute has no place yet."""
        return self.error(f"is malformed: {error}") if error.offset < 0 else error

    def needs(self, usage: Usage) -> None:
        """Notes what the op asks of its chip, for the legality rules."""
        self.context.usages[self.op.name, usage].append(self)

    def operand(self, which: int | Operand) -> "Site":
        position = which if isinstance(which, int) else which.position
        try:
            if self._operands is None and self.op.regions:  # its text also declares names
                return self.scope.find(ssa_names(full_text(self.op))[position], self.op)
            return (self._operands or self.operands)[position]
        except IndexError:
            raise self.error("has too few operands") from None

    def source(self, entry: int | Operand) -> "Site | Term":
        """An entry of a list that mixes numbers and operands."""
        return entry if isinstance(entry, int) else self.operand(entry)

    def as_term(self) -> Term:
        if isinstance(self.result, Term):
            return self.result
        value = evaluate(self)
        if isinstance(value, tuple) and len(value) == 1:
            value = value[0]
        if isinstance(value, (tuple, View)):
            raise InputError(f"a result of `{self.op.name}` is used as a number, but is none", self.op.start)
        return value

    def value(self, which: int | Operand) -> Value:
        return evaluate(self.operand(which))

    def term(self, which: int | Operand) -> Term:
        return self.operand(which).as_term()

    def terms(self, entries: Sequence[int | Operand]) -> list[Term]:
        """The values of a list that mixes numbers and operands."""
        return [entry if isinstance(entry, int) else self.term(entry) for entry in entries]

    def rest(self, start: int, stop: int | None = None) -> list[Term]:
        return [operand.as_term() for operand in self.operands[start:stop]]

    def view(self, which: int | Operand, type_: Type) -> View:
        """An operand that is a memref of this type. One from an op of unknown syntax may be anything."""
        value = self.value(which)
        if not isinstance(value, View):
            value = self.fresh(type_) if type_.kind == "memref" else value
        if not isinstance(value, View):
            raise self.error("needs a memref here")
        if None not in (type_.strides, value.type.strides) and len(type_.shape) != len(value.sizes):
            raise self.error(f"takes a memref of rank {len(value.sizes)} for one of rank {len(type_.shape)}")
        return value

    def argument(self, key: str, position: int) -> Term | None:
        """An argument of an intrinsic-like op: an attribute, a literal or an operand, by its spelling."""
        if key in self.form.attributes:
            return integer(self.form.attributes[key])
        head = self.form.head
        if not any(isinstance(item, (Operand, int)) for item in head):
            call = next((item for item in head if isinstance(item, Group)), None)
            head = tuple(item for part in inside(call) for item in part)
        entries = [item for item in head if isinstance(item, (Operand, int))]
        return self.terms([entries[position]])[0] if position < len(entries) else None

    def define(
        self,
        source: Literal["term", "lanes", "load", "data", "opaque"],
        term: Term = 0,
        span: Bounds = UNBOUNDED,
    ) -> Term:
        """A root that gets its value when this op runs."""
        symbol = new_symbol("variable", f"the result of `{self.op.name}`", span, LANE)
        self.defines = self.defines or []
        self.defines.append(Define(self.op, symbol, source, term))
        self.context.definitions[symbol] = [(self, self.defines[-1])]
        return symbol.term

    def fresh(self, type_: Type, like: Term | None = None) -> Value:
        """A value about which nothing is known, but that threads agree on it as they do on `like`."""
        divergence = self.context.varying if like is None else like
        return unknown_value(type_, lambda leaf, _: self.define("opaque", divergence, type_bounds(leaf)))


def _unmodelled(site: Site) -> Value | list[Value]:
    count = len(result_names(site.op))
    if count <= 1:
        return site.fresh(site.form.result)
    types = site.form.outputs or site.form.inputs
    return [site.fresh(types[min(n, len(types) - 1)] if types else site.form.result) for n in range(count)]


def result_names(op: Operation) -> list[str]:
    names: list[str] = []
    for entry in "".join(op.results.split()).split(",") if op.results else ():
        name, _, count = entry.partition(":")
        names += [name, *(f"{name}#{n}" for n in range(1, min(int(count[:9] or 1), 10_000)))]
    return names


def evaluate(wanted: Site) -> Value:
    """Evaluates operands first, with a stack of its own, since chains of ops can be very long."""
    value: Value = wanted.result
    if value is not None and not isinstance(value, list):
        return value
    stack, waiting = [wanted], set()
    while stack:
        site = stack[-1]
        rule = site.rule or VALUES.get(site.name)
        if rule is not None and site not in waiting and site.result is None:
            waiting.add(site)
            if site.name:
                site.decode()  # the rule will need it, and it finds the operands' names too
            missing = [operand for operand in site.operands if operand.result is None]
            if not waiting.isdisjoint(missing):
                raise site.error("depends on its own result")
            if missing:
                stack += missing
                continue
        if site.result is None:
            try:
                result = (rule or _unmodelled)(site)
            except InputError as error:
                raise site.placed(error) from None
            if isinstance(result, Poly) and (result.depth > _MAX_DEPTH or len(result.parts) > _MAX_PARTS):
                result = site.define("term", result, result.bounds)
            site.result = site.context.undefined if result == () else result
        stack.pop()
    value = wanted.result
    if isinstance(value, list):
        raise wanted.error("has another number of results")
    return value
