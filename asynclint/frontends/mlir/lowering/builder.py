"""Writes the `llvm` ops that replace one op: casts, integers and addresses."""

from collections.abc import Iterator
from functools import reduce

from asynclint.frontends.mlir.lowering.editing import Definition, Editor
from asynclint.frontends.mlir.registry import OpSite
from asynclint.frontends.mlir.syntax.form import full_text, ssa_names
from asynclint.frontends.mlir.syntax.tree import Angle, Group, Part, Statement
from asynclint.frontends.mlir.syntax.types import read_type
from asynclint.ir.instruction import Operand
from asynclint.ir.types import Type
from asynclint.ir.values import View, unknown_value
from asynclint.semantics.transfers import Indexed
from asynclint.source.errors import GaveUp
from asynclint.symbolic.arithmetic import floor_div
from asynclint.symbolic.terms import Atom, Poly, Symbol, Term, new_symbol, signed, sub

CAST = "builtin.unrealized_conversion_cast"
_ALIGNED, _OFFSET, _STRIDES = 1, 2, 4  # fields of a memref descriptor


def _spelled_types(items: Part) -> Iterator[tuple[Type, str]]:
    for before, item in zip(("", *items), items, strict=False):
        if isinstance(item, Group):
            for part in item.parts:
                yield from _spelled_types(part)
        elif (
            isinstance(item, Angle) and isinstance(before, str) and before.startswith(("memref", "!amdgpu."))
        ):
            yield read_type((before, item)), f"{before}<{item.text}>"


def pointer_type(space: int) -> str:
    return f"!llvm.ptr<{space}>" if space else "!llvm.ptr"


def _struct_type(memref: Type) -> str:
    extents = [f"array<{len(memref.shape)} x i64>"] * 2 if memref.shape else []
    pointer = pointer_type(memref.space).removeprefix("!llvm.")
    return f"!llvm.struct<({', '.join([pointer, pointer, 'i64', *extents])})>"


def _stored_type(element: Type) -> str:
    """LLVM has neither signedness nor small floats."""
    if element.kind == "vector" and len(element.shape) == 1:
        return f"vector<{element.count}x{_stored_type(element.element)}>"
    if element.name in ("f16", "bf16", "f32", "f64", "f80", "f128"):
        return element.name
    return f"i{element.bits}" if element.bits else f"!llvm.array<{element.size} x i8>"


class Values:
    """What the ops of one chunk share: each operand's one cast, and what replaced each result."""

    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self.lowered: dict[Definition, list[str]] = {}
        self.elements: dict[Statement, Type] = {}  # of each tensor DMA base


class Builder:
    def __init__(self, values: Values, site: OpSite) -> None:
        self.values = values
        self.editor = values.editor
        self.site = site
        self.lines: list[str] = []
        self._names = ssa_names(full_text(site.op))
        self._computed: dict[Atom, str] = {}

    def name(self, operand: Operand) -> str:
        if operand.position >= len(self._names):
            raise self.site.error("has too few operands")
        return self._names[operand.position]

    def definition(self, operand: Operand) -> Definition:
        return self.editor.definition(self.name(operand), self.site.op)

    def spelled(self, type_: Type) -> str:
        """A memref or tensor DMA type, as the op writes it."""
        return next(
            (text for each, text in _spelled_types(self.site.form.items) if each == type_), type_.name
        )

    def op(self, text: str) -> str:
        name = self.editor.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    def constant(self, value: int, bits: int = 64) -> str:
        return self.op(f"llvm.mlir.constant({signed(value, bits)} : i{bits}) : i{bits}")

    def binary(self, name: str, left: str, right: str | int, bits: int = 64) -> str:
        right = self.constant(right, bits) if isinstance(right, int) else right
        return self.op(f"llvm.{name} {left}, {right} : i{bits}")

    def cast(self, operand: Operand, before: str, *after: str) -> list[str]:
        """The operand in its lowered types. All of its users share the cast."""
        definition, lowered = self.definition(operand), self.values.lowered
        if definition not in lowered:
            names = lowered[definition] = [self.editor.fresh() for _ in after]
            line = f"{', '.join(names)} = {CAST} {definition.name} : {before} to {', '.join(after)}"
            self.editor.add_after(definition, line)
        if len(lowered[definition]) != len(after):
            raise self.site.error(f"uses `{definition.name}` with another type than it has")
        return lowered[definition]

    def index(self, operand: Operand) -> str:
        return self.cast(operand, "index", "i64")[0]

    def descriptor(self, indexed: Indexed) -> str:
        return self.cast(indexed.memref, self.spelled(indexed.type), _struct_type(indexed.type))[0]

    def convert_operands(self, *memrefs: Indexed) -> None:
        """Upstream casts all operands, in their order, before it computes anything."""
        for each in memrefs:
            self.descriptor(each)
            for operand in each.indices:
                self.index(operand)

    def placeholder(self, value: str) -> Term:
        """An i64 value, as a term that `term` can turn back into ops."""
        symbol = new_symbol("argument", value)
        self._computed[symbol] = value
        return symbol.term

    def _atom(self, atom: Atom) -> str:
        if atom not in self._computed:
            if isinstance(atom, Symbol):  # a field of a memref descriptor, which it is named after
                value = self.op(atom.name)
            elif atom.kind == "trailing_zeros":
                word = self.op(f"llvm.trunc {self.term(atom.args[0])} : i64 to i32")
                count = self.op(f'"llvm.intr.cttz"({word}) <{{is_zero_poison = false}}> : (i32) -> i32')
                value = self.op(f"llvm.zext {count} : i32 to i64")
            else:
                divisor = atom.args[1]
                assert atom.kind == "div" and isinstance(divisor, int) and divisor.bit_count() == 1
                value = self.binary("ashr", self.term(atom.args[0]), divisor.bit_length() - 1)
            self._computed[atom] = value
        return self._computed[atom]

    def term(self, term: Term) -> str:
        """Computes a term over placeholders as an i64, in the order in which they were made."""
        if not isinstance(term, Poly):
            assert isinstance(term, int)
            return self.constant(term)
        result = ""
        for monomial, factor in term.parts:
            product = reduce(lambda a, b: self.binary("mul", a, b), map(self._atom, monomial))
            product = product if factor == 1 else self.binary("mul", product, self.term(factor))
            result = self.binary("add", result, product) if result else product
        return self.binary("add", result, self.term(term.constant)) if term.constant else result

    def address(self, indexed: Indexed) -> str:
        """The element's pointer. `View.address` says what to compute, and this only spells it out."""
        type_, descriptor, struct = indexed.type, self.descriptor(indexed), _struct_type(indexed.type)
        if not (size := type_.element.size):
            reason = f"the size of a `{type_.element.name}` is not known"
            raise GaveUp(reason, "use integer, float or vector elements", self.site.op)
        indices = [self.placeholder(self.index(operand)) for operand in indexed.indices]

        def field(_: Type, part: str) -> Term:
            dimension = part.removeprefix(".stride[").removesuffix("]")
            path = {"": f"{_ALIGNED}", ".offset": f"{_OFFSET}"}.get(part, f"{_STRIDES}, {dimension}")
            return new_symbol("argument", f"llvm.extractvalue {descriptor}[{path}] : {struct}").term

        view = unknown_value(type_._replace(packed=False), field)
        assert isinstance(view, View)
        pointer, start = self.term(view.base), view.address([])
        spelled, element = pointer_type(type_.space), _stored_type(type_.element)
        for distance in (sub(start, view.base), sub(view.address(indices), start)):
            if distance != 0:
                step = self.term(floor_div(distance, size))
                pointer = self.op(
                    f"llvm.getelementptr {pointer}[{step}] : ({spelled}, i64) -> {spelled}, {element}"
                )
        return pointer
