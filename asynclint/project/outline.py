"""Finds the functions of a dump, and the modules around them, without a parse. Printers indent what nests."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from asynclint.frontends.mlir.unread import may_name_transfers
from asynclint.source.chunks import Chunk

# From the keyword on, since `re` finds a fixed prefix far faster.
_NAME = r'(?:(?:\s+\w+)*\s+@(?:"([^"\n]+)"|([\w$.-]+))|"\(\))'
_FUNCTION = re.compile(rf"func(?<=\.func){_NAME}")
_MODULES = (
    re.compile(rf"module(?<![\w@%]module)(?:{_NAME}|(?= attributes| \{{))"),
    re.compile(rf"hal\.executable(?:\.variant)?{_NAME}"),
)
_GENERIC_NAME = re.compile(r'[^\n]*?sym_name = "([^"\n]+)"')
_LONGEST_INDENT = 400


class Function(NamedTuple):
    name: str
    modules: tuple[str, ...] = ()  # the named ones around it that the dump shows, outermost first
    ordinal: int = 0  # among its namesakes in such modules, which anonymous modules keep apart
    module_line: int = 0  # where the innermost module starts
    lines: range = range(0)
    is_llvm: bool = False
    may_transfer: bool = False
    digest: int = 0  # of its text


class _Module(NamedTuple):
    name: str
    line: int
    indent: int


def _before(header: re.Match[str]) -> str:
    """What stands ahead of the keyword on its line."""
    return header.string[max(header.start() - _LONGEST_INDENT, 0) : header.start()].rpartition("\n")[2]


def _name(header: re.Match[str], indent: str) -> str:
    if header.lastindex:
        return header[header.lastindex]
    text = header.string
    if not header[0].endswith("()"):
        return ""
    # The generic form has it among the properties, or among the attributes that follow the body.
    found = _GENERIC_NAME.match(text, header.end())
    if not found and (end := text.find(f"\n{indent}}})", header.end())) >= 0:
        found = _GENERIC_NAME.match(text, end + 1)
    return found[1] if found else ""


def _headers(text: str) -> list[re.Match[str]]:
    found = (match for pattern in (_FUNCTION, *_MODULES) for match in pattern.finditer(text))
    return sorted((match for match in found if "//" not in _before(match)), key=re.Match.start)


def outline(chunk: Chunk) -> Iterator[Function]:
    """A function's text is taken to last until the next function or module."""
    text, headers = chunk.text, _headers(chunk.text)
    if not headers:
        return
    around: list[_Module] = []
    seen: Counter[tuple[str, ...]] = Counter()
    line = chunk.first_line + text.count("\n", 0, headers[0].start())
    for header, end in zip(headers, [*(each.start() for each in headers[1:]), len(text)], strict=True):
        before = _before(header)
        indent = len(before) - len(before.lstrip())
        name = _name(header, before[:indent])
        end_line = line + text.count("\n", header.start(), end)
        while around and around[-1].line < line and around[-1].indent >= indent:
            around.pop()
        if header.re is _FUNCTION:
            modules = tuple(module.name for module in around if module.name)
            body = text[header.end() : end]
            yield Function(
                name,
                modules,
                ordinal=seen[*modules, name],
                module_line=around[-1].line if around else chunk.first_line,
                lines=range(line, max(end_line, line + 1)),
                is_llvm=text.endswith("llvm.", 0, header.start()),
                may_transfer=may_name_transfers(body),
                digest=hash(body.rstrip()),
            )
            seen[*modules, name] += 1
        else:
            around.append(_Module(name, line, indent))
        line = end_line
