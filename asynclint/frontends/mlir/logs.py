"""Reads the dumps of a pass log without a parse: their banners, functions, modules and targets.

Nesting is taken from the indentation, which every printer writes.
"""

import re
from collections import Counter
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from asynclint.frontends.interface import DumpedFunction, DumpSummary
from asynclint.frontends.mlir.unread import may_name_transfers
from asynclint.source.chunks import Chunk
from asynclint.target.hints import attribute_chipsets
from asynclint.target.options import MAX_THREADS, WorkgroupSize

# From the keyword on, since `re` finds a fixed prefix far faster.
_NAME = r'(?:(?:\s+\w+)*\s+@(?:"([^"\n]+)"|([\w$.-]+))|"\(\))'
_FUNCTION = re.compile(rf"func(?<=\.func){_NAME}")
_MODULES = (
    re.compile(rf"module(?<![\w@%]module)(?:{_NAME}|(?= attributes| \{{))"),
    re.compile(rf"hal\.executable(?:\.variant)?{_NAME}"),
)
_GENERIC_NAME = re.compile(r'[^\n]*?sym_name = "([^"\n]+)"')
_LONGEST_INDENT = 400
_WORKGROUP_SIZE = re.compile(r"workgroup_size = \[((?:\d{1,4}(?: : index)?(?:, |(?=\]))){1,3})\]")
# Such as "After CSE (cse) ('func.func' operation: @f)" and "Before CanonicalizerPass: canonicalize{...}".
_BANNER = re.compile(r"(?P<when>Before|After) (?:[^{:]*::)*(?P<name>[^\s{:]+)(?:(?:: | \()(?P<flag>[\w-]+))?")


class _ModuleHeader(NamedTuple):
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


def _functions(chunk: Chunk) -> Iterator[DumpedFunction]:
    """The functions of a dump. Each one's text is taken to last until the next function or module."""
    text, headers = chunk.text, _headers(chunk.text)
    if not headers:
        return
    around: list[_ModuleHeader] = []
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
            yield DumpedFunction(
                name,
                modules,
                ordinal=seen[*modules, name],
                module_line=around[-1].line if around else chunk.first_line,
                lines=range(line, max(end_line, line + 1)),
                is_lowered=text.endswith("llvm.", 0, header.start()),
                may_transfer=may_name_transfers(body),
                digest=hash(body.rstrip()),
            )
            seen[*modules, name] += 1
        else:
            around.append(_ModuleHeader(name, line, indent))
        line = end_line


def _workgroup_sizes(text: str) -> tuple[WorkgroupSize, ...]:
    """The sizes that IREE's attributes in `text` state. Its passes move them off the function."""
    lists = ([*map(int, re.findall(r"\d+", found)), 1, 1] for found in _WORKGROUP_SIZE.findall(text))
    sizes = ((x, y, z) for x, y, z, *_ in lists)
    return tuple(dict.fromkeys(size for size in sizes if 0 < prod(size) <= MAX_THREADS))


def summarize_dump(chunk: Chunk) -> DumpSummary:
    body = chunk.body
    return DumpSummary(tuple(_functions(chunk)), attribute_chipsets(body), _workgroup_sizes(body))


def name_moment(banner: str) -> str:
    """Words for a banner, such as "after pass CSEPass [cse]"."""
    match = _BANNER.match(banner)
    if match is None:
        return f"in the dump {banner.partition('//')[0].strip()}" if banner else "ahead of the first dump"
    flag = f" [{match['flag']}]" if match["flag"] else ""
    return f"{match['when'].lower()} pass {match['name']}{flag}"
