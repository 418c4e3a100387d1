"""An op's decoded text. Ops that differ only in their SSA names share one form."""

import re
from functools import cached_property, lru_cache
from itertools import pairwise

from asynclint.frontends.mlir.syntax.attributes import (
    DYNAMIC,
    entries,
    groups,
    integer,
    integers,
    is_group,
    words,
)
from asynclint.frontends.mlir.syntax.brackets import NAME, STRING, group_end
from asynclint.frontends.mlir.syntax.items import inside, parse_parts
from asynclint.frontends.mlir.syntax.tree import Angle, Group, Item, Part, Parts, Statement, String
from asynclint.frontends.mlir.syntax.types import read_type
from asynclint.ir.instruction import Details, Operand
from asynclint.ir.types import UNKNOWN, Type
from asynclint.source.errors import InputError

_MAX_EXPANSION = 4_000_000
_MAX_ALIAS_DEPTH = 60
_SSA_NAME = re.compile(rf"(%{NAME}(?:\s*+#\d++)?)")
_SSA_NAME_OR_STRING = re.compile(rf"{STRING}|{_SSA_NAME.pattern}")
_ALIAS_USE = re.compile(rf"{STRING}|([#!][\w$-]++)(?![.<])")
_HAS_ALIAS = re.compile(r"[#!][\w$-]++(?![.<])")
_LOCATION = re.compile(r"(?<![\w.%@#!$-])loc\s*+\(")
_TYPE_SEPARATORS = ("->", "to", "into", "from")


def split_location(text: str) -> tuple[str, str]:
    """The text without its trailing `loc(...)`, and that location."""
    if text.endswith(")") and "loc" in text:
        head, found, tail = text.rpartition(" loc(#")
        if found and tail[:-1].isalnum():
            return head, f"loc(#{tail}"
        for match in _LOCATION.finditer(text):
            if text.count('"', 0, match.start()) % 2 == 0 and group_end(text, match.end() - 1) == len(text):
                return text[: match.start()].rstrip(), text[match.start() :]
    return text, ""


def full_text(op: Statement) -> str:
    """All of an op's own text after its name."""
    return " ".join((op.text, *op.tails)).rstrip() if op.tails else op.text


def _around_names(text: str) -> list[str]:
    """The SSA names of a text at the odd places, and what lies around them at the even ones."""
    if '"' not in text:
        return _SSA_NAME.split(text)
    cuts = (at for match in _SSA_NAME_OR_STRING.finditer(text) if match[1] for at in match.span())
    return [text[start:end] for start, end in pairwise((0, *cuts, len(text)))]


def ssa_names(text: str) -> list[str]:
    return _around_names(text)[1::2]


def plain_name(name: str) -> str:
    """`%x#0` is `%x`."""
    return "".join(name.split()).removesuffix("#0")


def _types(part: Part) -> list[Type]:
    if part and is_group(part[0], "("):
        return [read_type(inner) for inner in inside(part[0])]
    return [read_type(part)] if part else []


class Form:
    """`head` is what precedes the type signature, without the commas."""

    def __init__(self, text: str) -> None:
        self.parts = parse_parts(text)
        self.items: Part = tuple(item for part in self.parts for item in part)
        ends = [n for n, item in enumerate(self.items) if item in (":", "->")]
        self.head = self.items[: ends[0]] if ends else self.items
        self.details: dict[tuple[str, bool], Details] = {}  # by the op's name, and whether it is generic

    @cached_property
    def attributes(self) -> dict[str, Part]:
        """Properties, dictionary entries and `key = value` clauses alike."""
        found = {key: value for key, value in entries(self.parts) if value}
        previous: Item = ""
        for item in self.items:
            named = isinstance(previous, str) and previous[:1] in "#!" and previous != ""
            if (
                is_group(item, "{")
                or (isinstance(item, Angle) and not named and "=" in item.text)
                or (isinstance(item, Angle) and item.text.lstrip().startswith("{"))
            ):
                found.update(entries(inside(item)))
            previous = item
        return found

    @cached_property
    def keywords(self) -> frozenset[str]:
        """Bare words of the custom form, and the unit attributes that the generic form has for them."""
        bare = (item for item in self.head if isinstance(item, str))
        return frozenset(bare) | {
            key for key, value in self.attributes.items() if value in ((), ("true",), ("unit",))
        }

    @cached_property
    def _signature(self) -> tuple[list[Type], list[Type]]:
        before: list[Type] = []
        after: list[Type] = []
        into: list[Type] | None = None
        for part in self.parts:
            start = 0 if into is not None else len(part)
            for index, item in enumerate((*part, ":")):
                if item == ":" or (item in _TYPE_SEPARATORS and (into is not None or item == "->")):
                    if into is not None:
                        into += _types(part[start:index])
                    if index < len(part):
                        into, start = before if item in (":", "from") else after, index + 1
        return before, after

    @cached_property
    def inputs(self) -> list[Type]:
        """The types after the colon, up to an arrow, `to` or `into`."""
        return self._signature[0]

    @cached_property
    def outputs(self) -> list[Type]:
        return self._signature[1]

    @cached_property
    def result(self) -> Type:
        """The first result's type, where the op follows the usual conventions."""
        return self.outputs[0] if self.outputs else self.inputs[-1] if self.inputs else UNKNOWN

    @cached_property
    def numbers(self) -> list[int]:
        return [item for item in self.head if isinstance(item, int)]

    @cached_property
    def strings(self) -> list[str]:
        return [item.value for item in self.head if isinstance(item, String)]

    @cached_property
    def symbol(self) -> str:
        """The symbol that the op defines or refers to, without `@`."""
        for key in ("sym_name", "global_name", "callee", "function_ref", "name", "kernel"):
            for item in reversed(self.attributes.get(key, ())):
                if isinstance(item, String) or (isinstance(item, str) and item[0] == "@"):
                    return item.value if isinstance(item, String) else item[1:]
        return next((item[1:] for item in self.items if isinstance(item, str) and item[0] == "@"), "")

    def after(self, keyword: str) -> Part:
        """What follows a keyword, or nothing."""
        return self.items[self.items.index(keyword) + 1 :] if keyword in self.items else ()

    def clause(self, keyword: str) -> Parts:
        """The parts of `keyword(...)`, `keyword [...]`, `keyword: [...]` or `keyword<...>`."""
        return clause_in(self.items, keyword)

    @cached_property
    def dimension(self) -> str:
        """The `x`, `y` or `z` of an id op."""
        found = [
            word for word in words(self.attributes.get("dimension", self.head)) if word in ("x", "y", "z")
        ]
        if not found:
            raise InputError("expected `x`, `y` or `z`")
        return found[0]

    def number(self, key: str, position: int | None = None) -> int | None:
        """An integer that is named in one form and may be positional in the other."""
        if key in self.attributes:
            return integer(self.attributes[key])
        if key in self.items:
            return integer((self.clause(key) or (self.after(key),))[0])
        return self.numbers[position] if position is not None and position < len(self.numbers) else None

    def brackets(self, bracket: str = "[") -> list[Parts]:
        return [group.parts for group in groups(self.head, bracket)]

    @cached_property
    def segments(self) -> list[list[Operand]]:
        """The operands of each group of a generic op, or nothing if it does not say."""
        key = "operandSegmentSizes" if "operandSegmentSizes" in self.attributes else "operand_segment_sizes"
        found, start = [], 0
        for size in integers(self.attributes.get(key)):
            found.append([Operand(n) for n in range(start, start + min(size, 10_000))])
            start += size
        return found

    def mixed(self, key: str, dynamic: list[Operand], marker: int = DYNAMIC) -> list[int | Operand]:
        """A list of the generic form, whose marked entries are taken from operands."""
        static = integers(self.attributes.get(key))
        if static.count(marker) > len(dynamic):
            raise InputError(f"`{key}` needs more operands than the op has")
        rest = iter(dynamic)
        return [next(rest) if number == marker else number for number in static]


def clause_in(items: Part, keyword: str) -> Parts:
    rest = items[items.index(keyword) + 1 :] if keyword in items else ()
    return inside(next((item for item in rest[:2] if isinstance(item, Group | Angle)), None))


def entries_of(parts: Parts) -> list[int | Operand]:
    """The numbers and operands of a list such as `[%i, 0]`."""
    found = [part[0] for part in parts if part and isinstance(part[0], int | Operand)]
    if len(found) != len(parts):
        raise InputError("expected a list of values")
    return found


def operands_in(parts: Parts) -> list[Operand]:
    found: list[Operand] = []
    for item in (item for part in parts for item in part):
        if isinstance(item, Operand):
            found.append(item)
        elif isinstance(item, Group):
            found += operands_in(item.parts)
    return found


_form = lru_cache(maxsize=20_000)(Form)


class Decoder:
    """Decodes the ops of one chunk, with its aliases written out."""

    def __init__(self, aliases: dict[str, str]) -> None:
        self.aliases = aliases
        self._expanded: dict[str, str] = {}
        self._forms: dict[tuple[str, ...], Form] = {}

    def expand(self, text: str, depth: int = 0) -> str:
        if not _HAS_ALIAS.search(text):
            return text
        if depth > _MAX_ALIAS_DEPTH:
            raise InputError(f"aliases refer to each other more than {_MAX_ALIAS_DEPTH} deep")
        size = len(text)

        def replace(match: re.Match[str]) -> str:
            nonlocal size
            name = match[1]
            value = self.aliases.get(name)
            # Locations and debug information are large, and mean nothing to the analysis.
            if value is None or value.startswith(("loc", "#llvm.di_")):
                return match[0]
            if name not in self._expanded:
                if "%" in re.sub(STRING, "", value):
                    raise InputError(f"the alias `{name}` names a value")
                self._expanded[name] = self.expand(value, depth + 1)
            size += len(self._expanded[name])
            if size > len(text) + _MAX_EXPANSION:
                raise InputError(f"aliases expand to more than {_MAX_EXPANSION} characters")
            return self._expanded[name]

        return _ALIAS_USE.sub(replace, text)

    def decode(self, text: str) -> tuple[Form, list[str]]:
        """The form of a text, and its SSA names."""
        pieces = _around_names(text)
        template = tuple(pieces[::2])
        form = self._forms.get(template)
        if form is None:
            if any("%" in piece and "%" in re.sub(STRING, "", piece) for piece in template):
                raise InputError("a `%` lacks its name")
            form = self._forms[template] = _form(self.expand("%".join(template)))
        return form, pieces[1::2]

    def decode_op(self, op: Statement) -> tuple[Form, list[str]]:
        text = full_text(op) if op.tails else op.text
        try:
            return self.decode(split_location(text)[0] if "loc" in text else text)
        except InputError as error:
            raise InputError(str(error), op.start) from None

    def form(self, op: Statement) -> Form:
        return self.decode_op(op)[0]
