"""Cuts a module into entities, blocks and instructions, without parsing any of them.

LLVM IR is free-form. A statement ends where the next one starts, outside brackets: at a name that is being
defined, at a label, or at a keyword that only a statement starts with.
"""

import re
from collections.abc import Callable

from asynclint.frontends.llvm.syntax.lexical import (
    COMMENT,
    GAP,
    NAME,
    STRING,
    skip_brackets,
    unquote,
    without_comments,
)
from asynclint.frontends.llvm.syntax.tree import Entities, Statement
from asynclint.semantics.intrinsics import without_overloads
from asynclint.source.errors import InputError
from asynclint.source.operations import WrittenBlock

TERMINATORS = frozenset(
    "br switch ret unreachable indirectbr invoke callbr resume catchswitch catchret cleanupret".split()  # noqa: SIM905
)
_NEED_NO_RESULT = "|".join(
    (*sorted(TERMINATORS), "store|call|tail|musttail|notail|fence|load|atomicrmw|cmpxchg|uselistorder")
)
_WORD_END = r"(?![-\w$.])"
_MAX_CUTS = 8  # tries to find where an instruction of unknown syntax starts


def _bracketed(part: str) -> str:
    """Braces stand apart, so that an open `(` does not take the end of its function for its own."""
    return rf"[(\[](?:{part})*+[)\]]|\{{(?:{part})*+\}}"


def _rest(next_start: str) -> str:
    """A pattern for the rest of a statement. It stops early at brackets that are nested three deep."""
    inner = rf'[^()\[\]{{}}";/]++|{STRING}|{COMMENT}'
    twice = _bracketed(f"{inner}|{_bracketed(inner)}")
    return rf'(?:{GAP}(?!{next_start})(?:[^\s()\[\]{{}}";/]++|{STRING}|{twice}))*+'


_INSTRUCTION_REST = _rest(rf"%{NAME}{GAP}=|{NAME}:|#dbg_|(?:{_NEED_NO_RESULT}|define){_WORD_END}")
_INSTRUCTION = re.compile(
    rf"{GAP}(?:(?P<label>{NAME}):|(?P<close>\}})|(?P<all>(?:(?P<result>%{NAME}){GAP}={GAP})?"
    rf"(?:(?:must|no)?tail{_WORD_END}{GAP})?(?P<keyword>#?[a-z][\w.]*+)(?P<rest>{_INSTRUCTION_REST})))"
)
_KEYWORDS = rf"define|declare|attributes|source_filename|module|uselistorder(?:_bb)?|target(?!{GAP}\()"
_ENTITY_REST = _rest(rf"[@%$!^]{NAME}{GAP}=|(?:{_KEYWORDS}){_WORD_END}")
_ENTITY = re.compile(
    rf"{GAP}(?P<all>(?P<define>define){_WORD_END}"
    rf"|(?:(?P<name>[@%$!^]{NAME}){GAP}=|(?P<keyword>{_KEYWORDS}){_WORD_END})(?P<rest>{_ENTITY_REST}))"
)
_GAP = re.compile(GAP)
_BEFORE_PARAMETERS = re.compile(rf'(?:[^@";/]++|{STRING}|{COMMENT})*+@({NAME}){GAP}(?=\()')
_BEFORE_BODY = re.compile(rf'(?:[^{{}}";/!]++|!(?:\{{[^{{}}]*+\}})?|{STRING}|{COMMENT})*+\{{')
_CALLEE = re.compile(rf"@({NAME})\s*\(|asm(?<![-\w$.%@]asm){_WORD_END}")
_CALL = re.compile(rf"{STRING}|(?<![-\w$.%@!])(call)\s")
_GROUP = re.compile(r"\s*#(\d+)\s*=(.*)", re.DOTALL)
_TRIPLE = re.compile(rf"\s*triple\s*=\s*({STRING})")
_LINE_WITH_WORD = re.compile(r"\n\s*[a-z]")


class Scanner:
    """`check` parses an instruction, and raises `InputError` if it is malformed."""

    def __init__(self, text: str, entities: Entities, check: Callable[[Statement], object]) -> None:
        self.text = text
        self.entities = entities
        self.check = check

    def scan(self) -> None:
        """Fills the entities. Raises `InputError` at the first fault, as LLVM does."""
        text, at = self.text, 0
        while match := _ENTITY.match(text, at):
            if match["define"]:
                at = self._function(match.start("all"), match.end())
            else:
                at = self._end(match.end(), _ENTITY_REST)
                self._entity(match, at)
        if (at := self._skip_gap(at)) < len(text):
            raise self._unexpected(at, "a function, a global or metadata")

    def _skip_gap(self, at: int) -> int:
        match = _GAP.match(self.text, at)
        return match.end() if match else at

    def _unexpected(self, at: int, wanted: str) -> InputError:
        if self.text[at] == '"' and self.text.find('"', at + 1) < 0:
            return InputError("this string is never closed", at)
        return InputError(f"expected {wanted} here", at)

    def _end(self, end: int, rest: str) -> int:
        """The end of a statement whose pattern stopped at `end`."""
        text = self.text
        while text.startswith(("(", "[", "{"), at := self._skip_gap(end)):
            end = skip_brackets(text, at)
            if more := re.compile(rest).match(text, end):
                end = more.end()
        return end

    def _entity(self, match: re.Match[str], end: int) -> None:
        entities, name, keyword = self.entities, match["name"] or "", match["keyword"]
        text = without_comments(self.text[match.start("rest") : end])
        if "call" in text:  # a function that has lost its `define` must not pass as a part of this
            for call in (each for each in _CALL.finditer(text) if each[1]):
                raise InputError("this call is outside any function", match.start("rest") + call.start())
        if name.startswith("!"):
            entities.metadata[name[1:]] = text
        elif name.startswith("%"):
            entities.types[unquote(name[1:])] = Statement(name, "type", match.start("all"), end, text)
        elif name.startswith("@"):
            self._define(Statement(name, "global", match.start("all"), end, text), name[1:])
        elif keyword == "declare":
            if (head := _BEFORE_PARAMETERS.match(text)) is None:
                raise InputError("this declaration lacks its name or its parameters", match.start("all"))
            self._define(Statement("", keyword, match.start("all"), end, text), head[1])
        elif keyword == "attributes" and (group := _GROUP.match(text)):
            entities.attributes[group[1]] = group[2]
        elif keyword == "target" and (triple := _TRIPLE.match(text)):
            entities.triple = unquote(triple[1])

    def _define(self, op: Statement, name: str) -> None:
        op.symbol = unquote(name)
        if self.entities.symbols.setdefault(op.symbol, op) is not op:
            raise InputError(f"`@{op.symbol}` is defined twice", op.start)
        self.entities.ops.append(op)

    def _function(self, start: int, at: int) -> int:
        text = self.text
        head = _BEFORE_PARAMETERS.match(text, at)
        body = head and _BEFORE_BODY.match(text, skip_brackets(text, head.end()))
        if not head or not body:
            raise InputError("this function lacks its name, its parameters or its body", start)
        header = without_comments(text[at : body.end() - 1]).rstrip()
        function = Statement("", "define", start, at + len(header), header)
        self._define(function, head[1])
        function.regions = ([],)
        return self._body(function, body.end())

    def _body(self, function: Statement, at: int) -> int:
        text, blocks, all_ops = self.text, function.blocks, self.entities.ops
        ops: list[Statement] | None = None  # of the block that has no terminator yet
        while match := _INSTRUCTION.match(text, at):
            label, close, _, result, keyword, rest = match.groups()
            at = match.end()
            if keyword is None:
                if ops is not None or (close and not blocks):
                    raise InputError(
                        "the block before this lacks a terminator, such as `br`",
                        match.start(match.lastindex or 0),
                    )
                if close:
                    return at
                blocks.append(WrittenBlock(unquote(label), "", ops := [], match.start("label")))
                continue
            if keyword == "define":
                raise _never_closed(function)
            if not text.startswith(("\n  %", "\n  t", "\n  c", "\n  s"), at):  # the usual next lines
                at = self._end(at, _INSTRUCTION_REST)
                rest = text[match.start("rest") : at]
            if keyword.startswith(("#dbg_", "uselistorder")):
                continue
            op = Statement(result or "", keyword, match.start("all"), at, without_comments(rest))
            if "\n" in rest:
                at = self._cut(op)
            if keyword == "call":
                _name_call(op)
            elif "@llvm." in rest:
                self.check(op)  # a call that has lost its keyword must not go unseen
            op.parent = function
            if ops is None:
                blocks.append(WrittenBlock("", "", ops := [], op.start))
            ops.append(op)
            all_ops.append(op)
            if keyword in TERMINATORS:
                ops = None
        if (at := self._skip_gap(at)) == len(text):
            raise _never_closed(function)
        raise self._unexpected(at, "an instruction")

    def _cut(self, op: Statement) -> int:
        """Ends an instruction of several lines where it stops parsing, since an unknown one may follow it."""
        try:
            self.check(op)
        except InputError:
            start, whole = op.text_start, op.text
            for _, line in zip(range(_MAX_CUTS), _LINE_WITH_WORD.finditer(whole), strict=False):
                op.text = whole[: line.start()].rstrip()
                op.end = start + len(op.text)
                try:
                    self.check(op)
                except InputError:
                    continue
                return op.end
            raise
        return op.end


def _never_closed(function: Statement) -> InputError:
    return InputError("the body of this function is never closed", function.start)


def _name_call(op: Statement) -> None:
    if (callee := _CALLEE.search(op.text)) is None:
        return
    if callee[1] is None:
        op.name = "asm"
    else:
        op.symbol = unquote(callee[1])
        if op.symbol.startswith("llvm."):
            op.name = without_overloads(op.symbol)
