"""Turns one statement's text into the grammar's tokens, and sets its flags and attributes aside."""

import re
from typing import Any

from lark import Token

from asynclint.frontends.llvm.syntax.lexical import (
    MAX_NESTING,
    NAME,
    STRING,
    skip_brackets,
    string_bytes,
    unquote,
)
from asynclint.frontends.llvm.syntax.tree import Flag, Literal, Local, Symbol
from asynclint.ir.types import Type, integer_type, pointer_in
from asynclint.source.errors import InputError

_CASTS = "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr bitcast"
_BINARY = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem icmp fcmp"
CASTS, BINARY = frozenset((*_CASTS.split(), "addrspacecast")), frozenset(_BINARY.split())
VOID = Type("other", "void")
LABEL = Type("other", "label")
_EXPRESSIONS = CASTS | BINARY | {"splat", "extractelement", "insertelement", "shufflevector"}
_TYPES = {
    "half": Type("float", "f16", 16),
    "bfloat": Type("float", "bf16", 16),
    "float": Type("float", "f32", 32),
    "double": Type("float", "f64", 64),
    "fp128": Type("float", "f128", 128),
    "token": Type("other", "token"),
    "opaque": Type("other", "opaque"),
    "label": LABEL,
}
_NAMED_BARRIER = Type("other", "amdgcn.named.barrier", 128)
_WORDS: dict[str, tuple[str, Any]] = {
    "to": ("_TO", None),
    "x": ("_X", None),
    "asm": ("_ASM", None),
    "void": ("VOID", VOID),
    "true": ("INTEGER", 1),
    "false": ("INTEGER", 0),
    **{word: ("TYPE", type_) for word, type_ in _TYPES.items()},
    **{word: ("LITERAL", Literal(word)) for word in ("undef", "poison", "null", "zeroinitializer", "none")},
}
_PUNCTUATION = {
    ",": "_COMMA",
    "(": "_LPAR",
    ")": "_RPAR",
    "[": "_LSQB",
    "]": "_RSQB",
    "{": "_LBRACE",
    "}": "_RBRACE",
    "<": "_LESS",
    ">": "_MORE",
    "...": "ELLIPSIS",
}
_OPENING = ("_LPAR", "_LSQB", "_LBRACE", "_LESS", "_LPACKED")
_CLOSING = ("_RPAR", "_RSQB", "_RBRACE", "_MORE")
_SPACE = r"addrspace\s*\(\s*(?P<{}>\d{{1,8}})\s*\)"
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<local>%{NAME}) | (?P<symbol>@{NAME})
      | (?P<packed><\s*\{{) | (?P<punctuation>[,()\[\]{{}}<>]|\.\.\.)
      | (?P<integer_type>[ib]\d{{1,8}}\b)
      | (?P<pointer>ptr\b(?:\s*{_SPACE.format("space")})?)
      | (?P<star>(?:{_SPACE.format("star_space")}\s*)?\*)
      | (?P<hexadecimal>[us]0x[0-9A-Fa-f]{{1,1000}}\b)
      | (?P<float>[-+]?(?:f?0x[\w.]*(?:(?<=[pP])[-+]\d+)?|\d+\.\d*(?:[eE][-+]?\d+)?
            |(?:inf|[qs]?nan)\b(?:\(\w*\))?))
      | (?P<integer>-?\d{{1,1000}}(?!\d))
      | (?P<bytes>c{STRING})
      | (?P<string>{STRING}(?:\s*=\s*{STRING})?)
      | (?P<metadata>metadata\s*!(?:{STRING}|[\w.]*))
      | (?P<numbered>(?:align|cc)\s+\d+|\#\d+)
      | (?P<word>[A-Za-z_][\w.]*)
      | (?P<other>\S))""",
    re.VERBOSE,
)
_ARGUMENT = re.compile(r"\s*\(")


class Lexer:
    """Offsets, also those of its errors, are into `text`."""

    def __init__(self, first: str, text: str) -> None:
        self.tokens = [Token(first, "", 0)]
        self.flags: list[Flag] = []
        self._text = text
        self._at = self._depth = self._commas = self._locals = 0
        self._after_flag = False
        while match := _TOKEN.match(text, self._at):
            self._at = match.end()
            kind = match.lastgroup or ""
            self._take(kind, match, match.start(kind))
        self._drop_comma_of_flags()

    def _drop_comma_of_flags(self) -> None:
        """Such as the one of `, align 4`."""
        if self._after_flag and self.tokens[-1].type == "_COMMA":
            self.tokens.pop()

    def _add(self, type_: str, value: Any, start: int) -> None:
        if type_ == "_COMMA":
            self._drop_comma_of_flags()
            self._commas += not self._depth
        elif type_ in _OPENING:
            self._depth += 1 + (type_ == "_LPACKED")
            if self._depth > MAX_NESTING:
                raise InputError(f"brackets are nested more than {MAX_NESTING} deep", start)
        elif type_ in _CLOSING:
            self._depth -= 1
        self._after_flag = False
        self.tokens.append(Token(type_, "", start))
        self.tokens[-1].value = value

    def _flag(self, word: str, argument: str = "") -> None:
        self._after_flag = True
        self.flags.append(Flag(word, argument, -1 if self._depth else self._commas))

    def _argument(self) -> str:
        """Takes the brackets that follow a word, if any do, and gives what they hold."""
        if (opening := _ARGUMENT.match(self._text, self._at)) is None:
            return ""
        self._at = skip_brackets(self._text, opening.end() - 1)
        argument = self._text[opening.end() : self._at - 1]
        self._locals += len(local_names(argument))
        return argument.strip()

    def _take(self, kind: str, match: re.Match[str], start: int) -> None:
        text = match[kind]
        match kind:
            case "local":
                self._add("LOCAL", (Local(self._locals), unquote(text[1:])), start)
                self._locals += 1
            case "symbol":
                self._add("SYMBOL", Symbol(unquote(text[1:])), start)
            case "packed":
                self._add("_LPACKED", None, start)
            case "punctuation":
                self._add(_PUNCTUATION[text], None, start)
            case "integer_type":
                self._add("TYPE", integer_type(int(text[1:])), start)
            case "pointer":
                self._add("TYPE", pointer_in(int(match["space"] or 0)), start)
            case "star":
                self._add("STAR", pointer_in(int(match["star_space"] or 0)), start)
            case "hexadecimal":
                number = int(text[3:], 16)
                sign = 1 << number.bit_length() if text[0] == "s" and number else 0
                self._add("INTEGER", number - sign, start)
            case "float":
                self._add("LITERAL", Literal(text), start)
            case "integer":
                self._add("INTEGER", int(text), start)
            case "bytes":
                self._add("LITERAL", string_bytes(text[1:]), start)
            case "string" if self._expects_assembly():
                self._add("STRING", unquote(text), start)
            case "string" | "numbered":
                self._flag(text)
            case "metadata":
                if self._text.startswith(("(", "{"), self._at):
                    self._at = skip_brackets(self._text, self._at)
                self._add("TYPE", Type("other", "metadata"), start)
                self._add("LITERAL", Literal(text), start)
            case "word":
                self._word(text, start)
            case _:
                raise InputError(f"unexpected `{text}`", start)

    def _expects_assembly(self) -> bool:
        last = [token.type for token in self.tokens[-3:]]
        return last[-1] == "_ASM" or last == ["_ASM", "STRING", "_COMMA"]

    def _word(self, word: str, start: int) -> None:
        if word in _WORDS:
            self._add(*_WORDS[word], start)
        elif word == "getelementptr":
            self._add("GEP", word, start)
        elif word in _EXPRESSIONS and len(self.tokens) > 1:  # `atomicrmw add` starts with a flag
            self._add("EXPRESSION", word, start)
        elif word == "target":
            is_barrier = _NAMED_BARRIER.name in self._argument()
            self._add("TYPE", _NAMED_BARRIER if is_barrier else Type("other", word), start)
        elif self.tokens[-1].type not in ("GEP", "EXPRESSION"):
            self._flag(word, self._argument())
        elif word == "inrange":  # any other flag of a constant expression is followed by its operands
            self._argument()


_LOCAL = re.compile(rf"%({NAME})|{STRING}")


def local_names(text: str) -> list[str]:
    """The `%names` of a text, of values, blocks and types alike."""
    names = _LOCAL.findall(text)
    return [unquote(name) for name in names if name] if '"' in text else names
