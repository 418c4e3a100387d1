"""Runs lark on one statement."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import lark

from asynclint.frontends.llvm.syntax.lexer import BINARY, CASTS, Lexer
from asynclint.frontends.llvm.syntax.tree import Expression, Literal, Parsed, Typed
from asynclint.ir.types import Type
from asynclint.source.errors import InputError

MAX_TYPE_DEPTH = 40
_MAX_SIZE_BITS = 128
_MAX_TYPE_PARTS = 100_000  # with named types written out

# The token that the grammar starts with, for each keyword that it knows.
FIRST_TOKENS = {
    **dict.fromkeys(BINARY, "BINARY"),
    **dict.fromkeys(CASTS, "CAST"),
    **dict.fromkeys(("load", "getelementptr", "alloca"), "TYPE_FIRST"),
    **dict.fromkeys(("store", "fence", "atomicrmw", "cmpxchg", "select", "freeze", "fneg"), "OPERANDS"),
    **dict.fromkeys(("extractelement", "insertelement", "shufflevector"), "OPERANDS"),
    **dict.fromkeys(("extractvalue", "insertvalue", "br", "unreachable"), "OPERANDS"),
    "phi": "PHI",
    "switch": "SWITCH",
    "call": "CALL",
    "ret": "GLOBAL",  # a type, and perhaps a value
}


class _GivenTokens(lark.lexer.Lexer):
    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, tokens: Any) -> Iterator[Any]:  # type: ignore[override]
        stream: Iterator[Any] = iter(tokens)
        return stream


@cache
def parser() -> lark.Lark:
    grammar = Path(__file__).with_name("llvm.lark").read_text(encoding="utf-8")
    return lark.Lark(grammar, parser="lalr", lexer=_GivenTokens, maybe_placeholders=False)


def _bounded(type_: Type) -> Type:
    """Refuses a type that would be too costly to work with."""
    level, parts = [type_], 0
    for _ in range(MAX_TYPE_DEPTH):
        level = [field for each in level for field in each.fields]
        parts += len(level)
        if parts > _MAX_TYPE_PARTS:
            raise InputError(f"a type has more than {_MAX_TYPE_PARTS:,} parts")
        if not level:
            if type_.count < 0 or type_.flattened[0] >> _MAX_SIZE_BITS:
                raise InputError(f"a type has a negative size, or 2^{_MAX_SIZE_BITS} elements or more")
            return type_
    raise InputError(f"types are nested more than {MAX_TYPE_DEPTH} deep")


class _Builder:
    """One method for each rule of the grammar. A token stands as its value."""

    def __init__(self, named_type: Callable[[str], Type]) -> None:
        self._named_type = named_type

    def build(self, node: Any) -> Any:
        if not isinstance(node, lark.Tree):
            return node.value
        return getattr(self, node.data)(*[self.build(child) for child in node.children])

    def binary(self, _: str, type_: Type, left: Any, right: Any) -> Parsed:
        return Parsed((Typed(type_, left), Typed(type_, right)))

    def cast(self, _: str, operand: Typed, type_: Type) -> Parsed:
        return Parsed((operand,), type_)

    def type_first(self, _: str, type_: Type, *operands: Typed) -> Parsed:
        return Parsed(operands, type_)

    def operands(self, _: str, *items: Typed | int) -> Parsed:
        indices = tuple(each for each in items if isinstance(each, int))
        return Parsed(tuple(each for each in items if isinstance(each, Typed)), indices=indices)

    switch = operands

    def phi(self, _: str, type_: Type, *pairs: Any) -> Parsed:
        operands = tuple(Typed(type_, value) for value, _ in pairs)
        return Parsed(operands, type_, labels=tuple(label[0] for _, label in pairs))

    def call(self, _: str, type_: Type, *parts: Any) -> Parsed:
        callee, arguments = (each for each in parts if each is not None)
        if isinstance(callee, Parsed):
            return callee._replace(operands=arguments, type=type_)
        return Parsed(arguments, type_, callee=callee)

    def assembly(self, text: str, constraints: str) -> Parsed:
        return Parsed(assembly=(text, constraints))

    def parameters_only(self, _: str, parameters: tuple[Typed | None, ...]) -> Parsed:
        return Parsed(tuple(filter(None, parameters)))

    def parameter(self, type_: Type, name: Any = None) -> Typed:
        return Typed(type_, name[0] if name else Literal(""))

    def variable(self, _: str, type_: Type, *value: Any) -> Parsed:
        return Parsed(tuple(Typed(type_, each) for each in value), type_)

    def members(self, *children: Any) -> tuple[Any, ...]:
        return children

    arguments = incoming = parameters = members

    def leaf(self, value: Any) -> Any:
        return value

    index = leaf

    def nothing(self, *_: Any) -> None:
        return None

    def typed(self, type_: Type, value: Any) -> Typed:
        return Typed(type_, value)

    def local(self, name: Any) -> Any:
        return name[0]

    def aggregate(self, members: tuple[Typed, ...]) -> Expression:
        return Expression("aggregate", members)

    def expression(self, opcode: str, operands: tuple[Typed, ...]) -> Expression:
        return Expression(opcode, operands)

    def cast_expression(self, opcode: str, operand: Typed, _: Type) -> Expression:
        return Expression(opcode, (operand,))

    def gep_expression(self, opcode: str, element: Type, operands: tuple[Typed, ...]) -> Expression:
        return Expression(opcode, operands, element)

    def named(self, name: Any) -> Type:
        return self._named_type(name[1])

    def pointer(self, _: Type, pointer: Type) -> Type:
        return pointer

    def array(self, count: int, element: Type) -> Type:
        return _bounded(Type("array", "array", shape=(count,), fields=(element,)))

    def vector(self, count: int, element: Type) -> Type:
        if element.fields or not count:
            raise InputError("a vector needs one or more scalars")
        return _bounded(Type("vector", "vector", shape=(count,), fields=(element,)))

    def struct(self, *fields: Type) -> Type:
        return _bounded(Type("struct", "struct", fields=fields))

    def packed(self, *fields: Type) -> Type:
        return self.struct(*fields)._replace(packed=True)


def parse(first: str, text: str, start: int, named_type: Callable[[str], Type]) -> Parsed:
    """Parses a text that stands at the offset `start` of its chunk."""
    try:
        lexer = Lexer(first, text)
        tokens: Any = lexer.tokens
        tree = parser().parse(tokens)
    except InputError as error:
        raise InputError(str(error), start + error.offset) from None
    except lark.UnexpectedToken as error:
        if error.token.type == "$END":
            raise InputError("this ends too early", start + len(text) - len(text.lstrip())) from None
        at = error.token.start_pos or 0
        raise InputError(f"unexpected `{text[at : at + 40].split()[0]}`", start + at) from None
    try:
        parsed: Parsed = _Builder(named_type).build(tree)
    except InputError as error:
        raise (error if error.offset >= 0 else InputError(str(error), start)) from None
    return parsed._replace(flags=tuple(lexer.flags))
