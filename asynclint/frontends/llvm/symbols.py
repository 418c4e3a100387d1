"""Reads the headers of functions, and the definitions of globals."""

import re
from functools import partial
from typing import NamedTuple

from asynclint.frontends.llvm.decoder import Decoder, range_attribute
from asynclint.frontends.llvm.syntax.lexer import local_names
from asynclint.frontends.llvm.syntax.lexical import NAME, STRING, skip_brackets, unquote
from asynclint.frontends.llvm.syntax.metadata import attachments, split_attachments
from asynclint.frontends.llvm.syntax.tree import Expression, Literal, Local, Statement, Typed
from asynclint.ir.symbols import Argument, Global
from asynclint.ir.types import UNKNOWN
from asynclint.source.errors import GaveUp, InputError

_NAME_AND_BRACKET = re.compile(rf"@{NAME}\s*\(")
_ATTRIBUTE = re.compile(rf"({STRING})(?:\s*=\s*({STRING}))?|#(\d+)|(\w+)")
_ALIAS = re.compile(r"[\w\s()]*?\b(?:alias|ifunc)\b")
_PLAIN_ALIAS = re.compile(rf"[^@]*,\s*ptr\s*(?:addrspace\s*\(\s*\d+\s*\)\s*)?@({NAME})\s*")
_MAY_CHANGE = {"externally_initialized", "weak", "linkonce"}  # the host or the linker gives the contents


class Header(NamedTuple):
    """What a function's `define` says."""

    arguments: list[Argument]
    ranges: dict[str, tuple[int, float]]  # those that it is undefined for an argument to leave
    keywords: frozenset[str]  # those before its name: linkage and calling convention
    attributes: dict[str, str]
    attached: dict[str, str]


def _integers(constant: Typed) -> list[int] | None:
    type_, value = constant
    if isinstance(value, int):
        return [value]
    if isinstance(value, bytes):
        return list(value)
    if value == Literal("zeroinitializer"):
        return [0] * type_.flattened[0]
    if not isinstance(value, Expression) or value.opcode != "aggregate":
        return None
    parts = [_integers(each) for each in value.operands]
    return None if None in parts else [number for part in parts for number in part or ()]


def _initializer(constant: Typed) -> list[int] | None:
    numbers = _integers(constant)
    return numbers if numbers and len(numbers) == constant.type.flattened[0] else None


class Symbols:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._entities = decoder.entities
        self._headers: dict[Statement, Header] = {}
        self._globals: dict[Statement, Global] = {}

    def find(self, name: str) -> Statement | None:
        """What a name means. An alias stands for the function or the variable that it names."""
        op = self._entities.symbols.get(name)
        if (
            op
            and op.keyword == "global"
            and _ALIAS.match(op.text)
            and (plain := _PLAIN_ALIAS.fullmatch(op.text))
        ):
            return self._entities.symbols.get(unquote(plain[1]))
        return op

    def body_of(self, name: str) -> Statement | None:
        found = self.find(name)
        return found if found and found.has_body else None

    def attributes(self, text: str) -> dict[str, str]:
        """The function attributes in a text and in the groups that it names. A word has an empty value."""
        found = _ATTRIBUTE.findall(text)
        for *_, group, _ in list(found):
            found += _ATTRIBUTE.findall(self._entities.attributes.get(group, ""))
        return {unquote(key) or word: unquote(value) for key, value, _, word in found}

    def header(self, function: Statement) -> Header:
        if function not in self._headers:
            self._headers[function] = self._header(function)
        return self._headers[function]

    def _header(self, function: Statement) -> Header:
        text, name = function.text, _NAME_AND_BRACKET.search(function.text)
        if name is None:
            raise InputError("this function lacks its name", function.start)
        end = skip_brackets(text, name.end() - 1)
        listed = text[name.end() : end - 1]
        parsed, names = (
            self._decoder.parse("PARAMETERS", listed, function.text_start + name.end()),
            local_names(listed),
        )
        flags = {(each.item, each.word): each.argument for each in parsed.flags}
        arguments, ranges, unnamed = [], {}, 0
        for position, (type_, value) in enumerate(parsed.operands):
            label = names[value.position] if isinstance(value, Local) else str(unnamed)
            unnamed = number_after(label, unnamed)
            arguments.append(Argument(f"%{label}", type_, is_noalias=(position, "noalias") in flags))
            stated = range_attribute(type_, flags.get((position, "range"), ""))
            if stated and (position, "noundef") in flags:
                ranges[label] = stated
        keywords = frozenset(re.findall(r"\w+", text[: name.start()]))
        return Header(arguments, ranges, keywords, self.attributes(text[end:]), attachments(text[end:]))

    def find_global(self, name: str) -> Global | None:
        if (op := self.find(name)) is None:
            return None
        if op not in self._globals:
            self._globals[op] = (
                self._variable(op) if op.keyword == "global" else Global(op, UNKNOWN, op.has_body)
            )
        return self._globals[op]

    def _variable(self, op: Statement) -> Global:
        if _ALIAS.match(op.text):
            raise GaveUp(f"the alias `@{op.symbol}` is not followed", "use what it stands for", op)
        parsed = self._decoder.parse("GLOBAL", split_attachments(op.text)[0], op.text_start)
        words = {each.word for each in parsed.flags}
        is_table = "constant" in words and parsed.operands and words.isdisjoint(_MAY_CHANGE)
        elements = partial(_initializer, parsed.operands[0]) if is_table else None
        return Global(op, parsed.type or UNKNOWN, elements=elements)


def number_after(name: str, expected: int) -> int:
    """The number that the next unnamed value or block gets, once this name is defined."""
    return int(name) + 1 if name.isascii() and name.isdigit() and len(name) < 20 else expected
