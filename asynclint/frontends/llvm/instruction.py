"""Instructions that are decoded only when something asks, and the constants among their operands."""

import re
from collections.abc import Hashable
from typing import Any

from asynclint.frontends.llvm.decoder import Decoder, Form, opcode_of
from asynclint.frontends.llvm.syntax.grammar import FIRST_TOKENS
from asynclint.frontends.llvm.syntax.lexer import BINARY, CASTS
from asynclint.frontends.llvm.syntax.tree import Expression, Literal, Local, Statement, Symbol, Typed
from asynclint.ir.instruction import Details, Instruction, constant
from asynclint.ir.types import Type
from asynclint.ir.values import MAX_ELEMENTS
from asynclint.source.errors import InputError

_SPACE = re.compile(r"(?:addrspace\s*\(\s*(\d{1,8})\s*\)[\w\s]*?)?\b(?:global|constant)\b")
_WORDS = {"undef": "undef", "poison": "undef", "null": "zero", "none": "zero", "zeroinitializer": "zero"}


class Scope:
    """The values of one function, for one call of it."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.values: dict[str, Instruction] = {}
        # Addresses and constant expressions that no block holds yet. They decide which LDS a kernel has.
        self.constants: list[Instruction] = []

    def operand(self, op: Statement, written: Typed, names: list[str]) -> Instruction:
        type_, value = written
        if isinstance(value, Local):
            try:
                return self.values[names[value.position]]
            except KeyError:
                raise InputError(f"`%{names[value.position]}` is not defined", op.start) from None
        if isinstance(value, int):
            if type_.kind != "integer":
                raise InputError(f"`{op.name}` gives an integer another type", op.start)
            return constant(op, value, type_)
        if isinstance(value, Symbol):
            self.constants.append(self._address(op, type_, value.name))
        elif isinstance(value, Expression) and value.opcode in ("aggregate", "splat"):
            return self._aggregate(op, type_, value, names)
        elif isinstance(value, Expression):
            self.constants.append(self._expression(op, type_, value, names))
        elif isinstance(value, Literal) and value.text in _WORDS:
            return Instruction(_WORDS[value.text], op, (), Details(type_))
        else:
            return _opaque_constant(op, written)
        return self.constants[-1]

    def _address(self, op: Statement, type_: Type, name: str) -> Instruction:
        found = self.decoder.entities.symbols.get(name)
        if found is None:
            raise InputError(f"`@{name}` is not defined", op.start)
        stated = _SPACE.search(found.text) if found.keyword == "global" else None
        if stated and (space := int(stated[1] or 0)) != type_.space:
            raise InputError(f"`@{name}` is in address space {space}, but is used in another", op.start)
        return Instruction("addressof", op, (), Details(type_, immediates={"symbol": name}))

    def _aggregate(self, op: Statement, type_: Type, value: Expression, names: list[str]) -> Instruction:
        count = len(type_.fields) if type_.kind == "struct" else type_.count
        is_splat = value.opcode == "splat"
        if type_.kind not in ("struct", "array", "vector") or len(value.operands) != (
            1 if is_splat else count
        ):
            raise InputError(f"`{op.name}` has a constant that does not fit its type", op.start)
        if type_.kind != "struct" and (type_.element.kind == "float" or count > MAX_ELEMENTS):
            return _opaque_constant(op, Typed(type_, value))
        members = [self.operand(op, each, names) for each in value.operands]
        return Instruction("aggregate", op, members * count if is_splat else members, Details(type_))

    def _expression(self, op: Statement, type_: Type, value: Expression, names: list[str]) -> Instruction:
        opcode, immediates = value.opcode, dict[str, Any]()
        if value.element is not None:
            immediates["element"] = value.element
        elif opcode.endswith("cmp") or opcode not in BINARY | CASTS:  # LLVM 19 dropped most of the others
            opcode = f"llvm.ir.{opcode}"
        details = Details(type_, [each.type for each in value.operands], immediates)
        return Instruction(opcode, op, [self.operand(op, each, names) for each in value.operands], details)


def _opaque_constant(op: Statement, written: Typed) -> Instruction:
    literal = f"{written.type.element.name} {written.value!r}"
    return Instruction(
        "constant", op, (), Details(written.type, immediates={"value": None, "literal": literal})
    )


class LazyInstruction(Instruction):
    __slots__ = ("_form", "_names", "_scope")
    op: Statement

    def __init__(self, op: Statement, scope: Scope) -> None:
        self.opcode = opcode_of(op)
        self.op = op
        self._scope = scope
        self._form: Form | None = None

    @property
    def form(self) -> Form:
        if self._form is None:
            self._form, self._names = self._scope.decoder.decode(self.op)
        return self._form

    @property
    def details(self) -> Details:
        return self.form.details

    @property
    def spelling(self) -> Hashable:
        return self.form.spelling

    @property
    def operands(self) -> list[Instruction]:
        try:
            return self._operands
        except AttributeError:
            written, scope = self.form.parsed.operands, self._scope
            if self.op.keyword not in FIRST_TOKENS:
                written = tuple(each for each in written if self._is_value(each))
            self._operands = [scope.operand(self.op, each, self._names) for each in written]
            return self._operands

    def _is_value(self, written: Typed) -> bool:
        return (
            not isinstance(written.value, Local) or self._names[written.value.position] in self._scope.values
        )
