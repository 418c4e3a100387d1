"""Turns an instruction's text into its opcode, operands and details. Equal texts share the work."""

import re
from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple

from asynclint.frontends.llvm.syntax.grammar import FIRST_TOKENS, MAX_TYPE_DEPTH, parse
from asynclint.frontends.llvm.syntax.lexer import BINARY, CASTS, LABEL, VOID, local_names
from asynclint.frontends.llvm.syntax.lexical import NAME, STRING, unquote
from asynclint.frontends.llvm.syntax.metadata import Metadata, attachments, split_attachments
from asynclint.frontends.llvm.syntax.tree import (
    Entities,
    Expression,
    Literal,
    Local,
    Parsed,
    Statement,
    Symbol,
    Typed,
)
from asynclint.ir.instruction import Details
from asynclint.ir.types import UNKNOWN, Type, integer_type, pointer_in
from asynclint.ir.values import MAX_ELEMENTS
from asynclint.semantics.integer import PREDICATES
from asynclint.semantics.intrinsics import opcode_of_callee
from asynclint.source.errors import InputError

BOOL = integer_type(1)
_ORDERINGS = ("acquire", "release", "acq_rel", "seq_cst")
# The operands that each instruction takes, where the grammar leaves their number open.
_OPERAND_COUNTS = {
    keyword: count
    for count, keywords in enumerate(
        (
            "fence unreachable",
            "load freeze fneg extractvalue",
            "store atomicrmw extractelement insertvalue",
            "select cmpxchg insertelement shufflevector",
        )
    )
    for keyword in keywords.split()
}
# Before LLVM 22 these took an alignment, at this position.
_MASKED = {"masked.load": 1, "masked.gather": 1, "masked.store": 2, "masked.scatter": 2}
# What an instruction's meaning does not depend on: the names of values, and its source location.
_NAME_OR_LOCATION = re.compile(r"(?<=%)[-\w$.]++|(?<=!dbg !)\d++")
_POINTER_OR_SYMBOL = re.compile(
    rf"\b(ptr)\b(?:\s*addrspace\s*\(\s*(\d{{1,8}})\s*\))?(?:\s*@({NAME}))?|{STRING}"
)


class Form(NamedTuple):
    """A decoded instruction. `parsed.operands` are in the order that its rule expects."""

    parsed: Parsed
    details: Details
    spelling: str
    assumed: tuple[int, float] | None = None  # bounds that it is undefined for its result to leave


def opcode_of(op: Statement) -> str:
    """It needs no parse."""
    if op.keyword == "call":
        return "asm" if op.name == "asm" else opcode_of_callee(op.symbol) or "call"
    if op.keyword not in FIRST_TOKENS:
        return f"llvm.ir.{op.keyword}"  # so that it is not taken for another language's opcode
    return "ptrtoint" if op.keyword == "ptrtoaddr" else op.keyword


def signed_range(type_: Type, ends: list[int]) -> tuple[int, float] | None:
    """The least and the greatest value in a range that holds no negative number. Its end is exclusive."""
    if type_.kind != "integer" or not 1 < type_.bits <= 64 or len(ends) != 2:
        return None
    low, high = ends[0] % (1 << type_.bits), (ends[1] - 1) % (1 << type_.bits)
    largest = (1 << type_.bits - 1) - 1
    return (low, high if high < largest else inf) if low <= high <= largest else None


def range_attribute(type_: Type, argument: str) -> tuple[int, float] | None:
    """Of `range(i32 0, 256)`."""
    return signed_range(type_, [int(each) for each in re.findall(r"(?<![\w])-?\d{1,40}", argument)])


def _like(shape: Type, element: Type) -> Type:
    return shape._replace(fields=(element,)) if shape.kind == "vector" else element


def _member_type(type_: Type, path: tuple[int, ...]) -> Type:
    for index in path:
        count = len(type_.fields) if type_.kind == "struct" else type_.count if type_.kind == "array" else 0
        if not 0 <= index < count:
            raise InputError("it names a member that its operand lacks")
        type_ = type_.fields[index] if type_.kind == "struct" else type_.element
    return type_


def _result_type(keyword: str, parsed: Parsed) -> Type:
    types = [each.type for each in parsed.operands]
    match keyword:
        case "icmp" | "fcmp":
            return _like(types[0], BOOL)
        case "getelementptr":
            return _like(next((each for each in types if each.kind == "vector"), types[0]), types[0].element)
        case "alloca":
            space = parsed.flag("addrspace") or ""
            return pointer_in(int(space) if re.fullmatch(r"[0-9]{1,8}", space) else 0)
        case "select" | "atomicrmw":
            return types[1]
        case "cmpxchg":
            return Type("struct", "struct", fields=(types[1], BOOL))
        case "extractelement":
            return types[0].element
        case "shufflevector":
            return _like(types[2], types[0].element)
        case "extractvalue":
            return _member_type(types[0], parsed.indices)
        case "insertvalue":
            _member_type(types[0], parsed.indices)
            return types[0]
        case "store" | "fence" | "br" | "switch" | "ret" | "unreachable":
            return VOID
    return parsed.type or types[0]


def _shuffle_mask(mask: Typed) -> list[int]:
    """An undefined pick is -1."""
    type_, value = mask
    count = min(type_.count, MAX_ELEMENTS + 1)
    if isinstance(value, Literal):
        return [0 if value.text == "zeroinitializer" else -1] * count
    if not isinstance(value, Expression) or value.opcode not in ("aggregate", "splat"):
        raise InputError("its mask is not a constant")
    picks = [each.value if isinstance(each.value, int) else -1 for each in value.operands]
    return picks[:1] * count if value.opcode == "splat" else picks


def _require_shape(keyword: str, parsed: Parsed) -> None:
    """What the grammar leaves open: the number of operands, and which of them are labels."""
    types = [each.type for each in parsed.operands]
    labels = [type_ == LABEL and isinstance(value, Local) for type_, value in parsed.operands]
    if keyword == "br":
        is_right = labels == [True] or (labels == [False, True, True] and types[0] == BOOL)
    elif keyword == "switch":
        cases = parsed.operands[2::2]
        is_right = labels == [False, True] * (len(cases) + 1) and all(isinstance(v, int) for _, v in cases)
    elif keyword == "ret":
        is_right = (parsed.type == VOID) != bool(types)
    elif keyword == "getelementptr":
        is_right = bool(types) and types[0].element.kind == "pointer"
    else:
        is_right = len(types) == _OPERAND_COUNTS.get(keyword, len(types))
    if not is_right or bool(parsed.indices) != keyword.endswith("value"):
        raise InputError("it has the wrong operands")


class Decoder:
    def __init__(self, entities: Entities) -> None:
        self.entities = entities
        self.metadata = Metadata(entities.metadata)
        self._forms: dict[tuple[str, ...], Form] = {}
        self._types: dict[str, Type | None] = {}  # None while one is being read

    def parse(self, first: str, text: str, start: int) -> Parsed:
        return parse(first, text, start, self._named_type)

    def check(self, op: Statement) -> None:
        """Raises `InputError` if an instruction is malformed. Types and metadata need not be known yet."""
        if op.keyword in FIRST_TOKENS:
            code = split_attachments(op.text)[0]
            try:
                _require_shape(
                    op.keyword, parse(FIRST_TOKENS[op.keyword], code, op.text_start, lambda _: UNKNOWN)
                )
            except InputError as error:
                raise _malformed(op, error) from None

    def _named_type(self, name: str) -> Type:
        if name not in self._types:
            if (op := self.entities.types.get(name)) is None:
                raise InputError(f"the type `%{name}` is not defined")
            if sum(each is None for each in self._types.values()) >= MAX_TYPE_DEPTH:
                raise InputError(f"types are nested more than {MAX_TYPE_DEPTH} deep")
            self._types[name] = None
            try:
                self._types[name] = self.parse("GLOBAL", op.text, op.text_start).type
            except InputError:
                del self._types[name]
                raise
        if (found := self._types[name]) is None:
            raise InputError(f"the type `%{name}` holds itself")
        return found

    def decode(self, op: Statement) -> tuple[Form, list[str]]:
        """An instruction's form, and the names that the form's `Local`s stand for."""
        text, types = op.text, self.entities.types
        names = local_names(text)
        key: tuple[str, ...] = (op.keyword, text if '"' in text else _NAME_OR_LOCATION.sub("0", text))
        if types and not types.keys().isdisjoint(names):
            key += tuple(name if name in types else "" for name in names)
        if (form := self._forms.get(key)) is None:
            try:
                form = self._forms[key] = self._form(op, " ".join(key))
            except InputError as error:
                raise _malformed(op, error) from None
        return form, names

    def _form(self, op: Statement, spelling: str) -> Form:
        code, rest = split_attachments(op.text)
        if op.keyword not in FIRST_TOKENS:
            return _unknown_form(code, spelling)
        parsed, attached = self.parse(FIRST_TOKENS[op.keyword], code, op.text_start), attachments(rest)
        _require_shape(op.keyword, parsed)
        type_, opcode = _result_type(op.keyword, parsed), opcode_of(op)
        immediates = dict(self._immediates(op, parsed, attached))
        stated = (
            signed_range(type_, self.metadata.integers(attached["range"])) if "range" in attached else None
        )
        if stated := stated or range_attribute(type_, parsed.flag("range") or ""):
            immediates["range"] = stated
        operands = list(parsed.operands)
        if opcode == "shufflevector":
            immediates["mask"] = _shuffle_mask(operands.pop())
        elif opcode in _MASKED and len(operands) == 4:
            del operands[_MASKED[opcode]]
        types = [each.type for each in operands]
        details = Details(type_, types, immediates, () if type_ == VOID or opcode in CASTS else (type_,))
        # Outside its range a value is poison, which only `noundef` makes undefined behaviour.
        assumed = stated if opcode == "load" and "noundef" in attached else None
        return Form(
            parsed._replace(operands=tuple(operands)), details, split_attachments(spelling)[0], assumed
        )

    def _immediates(
        self, op: Statement, parsed: Parsed, attached: dict[str, str]
    ) -> Iterator[tuple[str, Any]]:
        keyword, flags = op.keyword, {each.word for each in parsed.flags if each.item >= 0}
        if keyword == "icmp":
            yield "predicate", _one_of(flags, PREDICATES, "predicate")
        elif keyword in BINARY:
            yield from ((flag, True) for flag in flags & {"disjoint" if keyword == "or" else "nsw"})
        elif keyword == "getelementptr":
            yield "element", parsed.type
        elif parsed.indices:
            yield "position", parsed.indices
        elif keyword == "fence":
            yield "ordering", _one_of(flags, _ORDERINGS, "ordering")
            yield "spaces", self.metadata.fenced_spaces(attached)
        elif keyword in ("load", "store", "atomicrmw", "cmpxchg", "call"):
            yield "scopes", self.metadata.scopes(attached)
            yield from ((flag, True) for flag in flags & {"volatile", "atomic"})
            if "atomic" in flags:
                yield "ordering", next(filter(flags.__contains__, _ORDERINGS), "")
        if keyword == "fence" or "atomic" in flags:
            yield "scope", unquote(parsed.flag("syncscope") or "") or "system"
        if isinstance(parsed.callee, Symbol) and opcode_of(op) == "call":
            yield "symbol", parsed.callee.name
        if opcode_of(op) == "amdgcn.implicitarg.ptr":
            yield "old_layout", self.metadata.has_old_code_object()
        if parsed.assembly:
            yield from zip(("text", "constraints"), parsed.assembly, strict=True)
            yield "sideeffect", "sideeffect" in flags
            yield "sideeffect_keyword", "sideeffect"
        elif op.name == "asm":
            raise InputError("it lacks its text or its constraints")


def _malformed(op: Statement, error: InputError) -> InputError:
    return InputError(f"`{op.name}` is malformed: {error}", op.start if error.offset < 0 else error.offset)


def _one_of(flags: set[str], choices: tuple[str, ...], what: str) -> str:
    found = flags.intersection(choices)
    if len(found) != 1:
        raise InputError(f"it needs one {what}")
    return found.pop()


def _unknown_form(code: str, spelling: str) -> Form:
    """An instruction whose syntax is not known takes all that it names. Some names may be no values."""
    pointers = [
        (pointer_in(int(space or 0)), name) for ptr, space, name in _POINTER_OR_SYMBOL.findall(code) if ptr
    ]
    operands = [Typed(UNKNOWN, Local(position)) for position in range(len(local_names(code)))]
    operands += (Typed(type_, Symbol(unquote(name))) for type_, name in pointers if name)
    types = [pointer_in(0)] * len(operands) if pointers else []
    return Form(
        Parsed(tuple(operands)),
        Details(UNKNOWN, types, result_types=[each for each, _ in pointers]),
        spelling,
    )
