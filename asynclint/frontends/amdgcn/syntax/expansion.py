"""Carries out assignments, conditionals, macros, repetitions and includes, leaving plain statements."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import PureWindowsPath
from typing import NamedTuple

from . import conditions, macros
from .expressions import Symbols
from .lines import Line, Span, Statement, split_lines
from .program import Label

MAX_EXPANDED_LINES = 500_000
"""The most lines that macros, repetitions and includes may add to a file."""
MAX_EXPANDED_CHARACTERS = 50_000_000
MAX_NESTING = 100
"""How deep macro uses, repetitions and includes may nest."""

type Include = Callable[[str], str]
"""Gives the text at a path relative to the main file's folder, or raises OSError or ValueError.

The path is never absolute and has no `..`, but links are the callback's to check.
"""

_WORD = r'[\w.$@]+|"[^"]*"'
_HEAD = re.compile(rf"\s*({_WORD})\s*(:(?!:)|=(?!=))?\s*")
_ASSIGNED = re.compile(rf"({_WORD})\s*,")
_ITERATED = re.compile(r"([\w.$]+)\s*,\s*(.*)")
_REPETITIONS = (".rept", ".rep", ".irp", ".irpc")
_MACRO_ENDS = (".endm", ".endmacro")
# The lines of these blocks are not assembly.
_RAW_BLOCKS = {
    ".amdgpu_metadata": ".end_amdgpu_metadata",
    ".amd_amdgpu_hsa_metadata": ".end_amd_amdgpu_hsa_metadata",
    ".amdgpu_pal_metadata": ".end_amdgpu_pal_metadata",
    ".amd_kernel_code_t": ".end_amd_kernel_code_t",
}


class RawBlock(NamedTuple):
    """A directive such as `.amdgpu_metadata`, with the lines up to its end."""

    directive: str
    lines: list[Line]


@dataclass(slots=True)
class _Frame:
    """The lines that remain of a file or of one expansion, and its open conditionals."""

    lines: Iterator[Line]
    uses: tuple[Span, ...]
    can_exit: bool = False
    conditionals: list[conditions.Conditional] = field(default_factory=list)


class Expander:
    """Expands one file. `symbols` is up to date whenever a statement is handed out."""

    def __init__(self, symbols: Symbols, include: Include | None) -> None:
        self.includes: dict[str, str] = {}
        self._symbols = symbols
        self._include = include
        self._included_lines: dict[str, list[Line]] = {}
        self._macros: dict[str, macros.Macro] = {}
        self._frames: list[_Frame] = []
        self._macro_uses = 0
        self._lines_added = 0
        self._characters_added = 0

    def expand(self, lines: list[Line]) -> Iterator[Statement | Label | RawBlock]:
        frames = self._frames = [_Frame(iter(lines), ())]
        while frames:
            frame = frames[-1]
            line = next(frame.lines, None)
            if line is None:
                if frame.conditionals:
                    raise frame.conditionals[-1].statement.error("this `.if` has no `.endif`")
                frames.pop()
                continue
            active = not frame.conditionals or frame.conditionals[-1].active
            text, column = line.text, 0
            head = _HEAD.match(text)
            while active and head and head[2] == ":":
                yield self._label(line, head)
                column = head.end()
                head = _HEAD.match(text, column)
            if head is None:
                if active and (rest := text[column:].lstrip()):
                    raise line.error(f"unexpected {rest[0]!r}", len(text) - len(rest))
                continue
            word = head[1]
            statement = Statement(line, word, head.start(1), head.end(), len(text), frame.uses)
            if word[0] == "." and not head[2] and word.lower() in conditions.DIRECTIVES:
                conditions.step(frame.conditionals, word.lower(), statement, self._symbols)
            elif not active:
                continue
            elif head[2]:
                self._assign(statement, word, head.end())
            elif word in self._macros:
                self._use_macro(statement)
            elif word[0] != ".":
                yield statement
            elif (result := self._directive(statement)) is not None:
                yield result

    def _label(self, line: Line, head: re.Match[str]) -> Label:
        name = head[1].strip('"')
        if re.fullmatch(r"[0-9]{1,9}", head[1]):
            name = self._symbols.define_numeric_label(int(name))
        elif name in self._symbols.labels:
            raise line.error(f"the label `{name}` is already defined", head.start(1))
        self._symbols.labels.add(name)
        return Label(name, line.span(head.start(1), head.end(2)))

    def _assign(self, statement: Statement, name: str, column: int) -> None:
        if name == ".":
            raise statement.error("moving the location counter is not supported")
        self._symbols.assign(name.strip('"'), statement.line, column, statement.end)

    def _directive(self, statement: Statement) -> Statement | RawBlock | None:
        """Carries out a directive of the macro language. Any other is handed back."""
        directive = statement.word.lower()
        match directive:
            case ".set" | ".equ" | ".equiv":
                name = _ASSIGNED.match(statement.operands)
                if name is None:
                    raise statement.error(f"expected `{directive} NAME, VALUE`")
                self._assign(statement, name[1], statement.operands_start + name.end())
            case ".macro":
                macro = macros.define(statement, self._body(statement, (".macro",), _MACRO_ENDS))
                if self._macros.setdefault(macro.name, macro) is not macro:
                    raise statement.error(f"the macro `{macro.name}` is already defined")
            case ".purgem":
                if self._macros.pop(statement.operands, None) is None:
                    raise statement.error(f"there is no macro `{statement.operands}`")
            case ".exitm" if self._frames[-1].can_exit:
                self._frames.pop()
            case ".exitm" | ".endm" | ".endmacro" | ".endr":
                raise statement.error(f"`{directive}` has nothing to end")
            case _ if directive in _REPETITIONS:
                self._repeat(directive, statement)
            case ".include":
                self._include_file(statement)
            case ".end":
                self._frames.clear()
            case ".err" | ".error" | ".abort":
                raise statement.error(f"the file stops its own assembly: {directive} {statement.operands}")
            case ".altmacro":
                raise statement.error("`.altmacro` is not supported; give the output of `llvm-mc` instead")
            case _ if directive in _RAW_BLOCKS:
                return RawBlock(directive, self._body(statement, (), (_RAW_BLOCKS[directive],)))
            case _:
                return statement
        return None

    def _body(self, statement: Statement, openers: tuple[str, ...], closers: tuple[str, ...]) -> list[Line]:
        """Takes the lines up to the directive that closes a statement."""
        body: list[Line] = []
        depth = 1
        for line in self._frames[-1].lines:
            head = _HEAD.match(line.text)
            word = head[1].lower() if head else ""
            depth += (word in openers) - (word in closers)
            if depth == 0:
                return body
            body.append(line)
        raise statement.error(f"this `{statement.word}` has no `{closers[0]}`")

    def _use_macro(self, statement: Statement) -> None:
        macro = self._macros[statement.word]
        arguments = macros.bind(macro, statement) | {"@": str(self._macro_uses), "+": str(macro.use_count)}
        self._macro_uses += 1
        macro.use_count += 1
        self._push(statement, self._copy(statement, macro.body, arguments), len(macro.body))

    def _repeat(self, directive: str, statement: Statement) -> None:
        body = self._body(statement, _REPETITIONS, (".endr",))
        rounds: Iterable[dict[str, str]]
        if directive.startswith(".rep"):
            count = self._symbols.integer(statement.line, statement.operands_start, statement.end)
            if count < 0:
                raise statement.error("the count is negative")
            rounds = ({"+": str(index)} for index in range(count))
        else:
            match = _ITERATED.fullmatch(statement.operands)
            if match is None:
                raise statement.error(f"expected `{directive} NAME, VALUES`")
            values = list(macros.split_arguments(match[2]) if directive == ".irp" else match[2].strip('"'))
            count = len(values)
            rounds = [{match[1]: value, "@": str(self._macro_uses)} for value in values]
        if body:
            copies = (self._copy(statement, body, arguments) for arguments in rounds)
            self._push(statement, chain.from_iterable(copies), count * len(body))

    def _include_file(self, statement: Statement) -> None:
        quoted = re.fullmatch(r'"([^"]+)"', statement.operands)
        if quoted is None:
            raise statement.error('expected `.include "FILE"`')
        name = quoted[1]
        # Windows paths are the stricter reading: they have drives, and both kinds of slash.
        path = PureWindowsPath(name)
        if path.anchor or ".." in path.parts:
            raise statement.error(f"`{name}` is outside this file's folder, so it is not read")
        if self._include is None:
            raise statement.error(f"`{name}` cannot be included, because this text is in no folder")
        if name not in self.includes:
            try:
                self.includes[name] = self._include(name)
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", None) or error
                raise statement.error(f"cannot include `{name}`: {reason}") from None
            self._included_lines[name] = split_lines(self.includes[name], name)
        lines = self._included_lines[name]
        self._push(statement, iter(lines), len(lines), can_exit=False)

    def _copy(self, use: Statement, body: list[Line], arguments: dict[str, str]) -> Iterator[Line]:
        for line in body:
            copy = macros.substitute(line, arguments)
            self._characters_added += len(copy.text)
            if self._characters_added > MAX_EXPANDED_CHARACTERS:
                raise use.error(f"the file expands to more than {MAX_EXPANDED_CHARACTERS:,} characters")
            yield copy

    def _push(self, use: Statement, lines: Iterator[Line], count: int, can_exit: bool = True) -> None:
        self._lines_added += count
        if self._lines_added > MAX_EXPANDED_LINES:
            raise use.error(f"the file expands to more than {MAX_EXPANDED_LINES:,} lines")
        if len(self._frames) > MAX_NESTING:
            raise use.error(f"macros, repetitions and includes nest more than {MAX_NESTING} deep")
        self._frames.append(_Frame(lines, (use.span, *use.uses), can_exit))
