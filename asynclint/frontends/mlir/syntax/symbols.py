"""Finds functions and globals by name, and reads function signatures."""

from typing import NamedTuple

from asynclint.frontends.mlir.syntax.attributes import entries, groups, integer, is_group, string
from asynclint.frontends.mlir.syntax.form import Decoder, Form, full_text, ssa_names
from asynclint.frontends.mlir.syntax.items import inside
from asynclint.frontends.mlir.syntax.tree import Block, Part, Parts, Statement, Tree
from asynclint.frontends.mlir.syntax.types import read_type
from asynclint.ir.instruction import Operand
from asynclint.ir.types import Type

_GLOBALS = ("llvm.mlir.global", "memref.global")


class Parameter(NamedTuple):
    name: str
    type: Type
    attributes: dict[str, Part]
    owned: bool = False  # a workgroup or private attribution, which no caller passes


def _declared(parts: Parts, names: list[str], owned: bool = False) -> list[Parameter]:
    """The parameters of a list such as `%a: f32 {attributes}, %b: index`."""
    return [
        Parameter(names[part[0].position], read_type(part[2:]), dict(entries(_dictionary(part))), owned)
        for part in parts
        if len(part) > 2 and isinstance(part[0], Operand)
    ]


def _dictionary(part: Part) -> Parts:
    return next((group.parts for group in groups(part, "{")), ())


def block_parameters(block: Block, decoder: Decoder) -> list[Parameter]:
    form, names = decoder.decode(block.arguments)
    return _declared(inside(form.items[0]) if form.items else (), names)


def attributions(op: Statement, form: Form) -> list[Parameter]:
    names = ssa_names(full_text(op))
    return [
        each for kind in ("workgroup", "private") for each in _declared(form.clause(kind), names, owned=True)
    ]


def function_parameters(op: Statement, decoder: Decoder) -> list[Parameter]:
    form = decoder.form(op)
    entry = op.regions[0][0] if op.has_body else None
    if entry is None or not entry.arguments:
        signature = next((item for item in form.items if is_group(item, "(")), None)
        return _declared(inside(signature), ssa_names(full_text(op))) + attributions(op, form)
    listed = form.attributes.get("arg_attrs", ())
    given = [dict(entries(_dictionary(part))) for part in inside(listed[0] if listed else None)]
    declared = block_parameters(entry, decoder)
    signature_type = form.attributes.get("function_type", ())
    passed = (
        len(inside(signature_type[0]))
        if signature_type and is_group(signature_type[0], "(")
        else len(declared)
    )
    return [
        each._replace(attributes=given[n] if n < len(given) else {}, owned=n >= passed)
        for n, each in enumerate(declared)
    ]


def divisibility(parameter: Parameter) -> int:
    """What a producer promises that an integer argument is a multiple of."""
    return max(integer(parameter.attributes.get("tt.divisibility")) or 1, 1)


def is_private(function: Form) -> bool:
    visibility = string(function.attributes.get("sym_visibility"))
    return not {"private", "internal"}.isdisjoint((*function.keywords, visibility))


class SymbolTable:
    def __init__(self, module: Tree) -> None:
        self.module = module
        self.decoder = Decoder(module.aliases)
        self._scopes: dict[Statement | None, dict[str, Statement]] = {}

    def find(self, name: str, user: Statement) -> Statement | None:
        """The nearest function or global with this name."""
        for scope in (*user.ancestors(), None):
            if scope is not None and not scope.name.endswith("module"):
                continue
            if scope not in self._scopes:
                ops = scope.children() if scope else self.module.top
                self._scopes[scope] = {
                    self.decoder.form(op).symbol: op for op in ops if op.is_function or op.name in _GLOBALS
                }
            if name in self._scopes[scope]:
                return self._scopes[scope][name]
        return None
