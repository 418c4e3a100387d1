"""Where an op stands in its file, and in the program that it was generated from."""

import re

from asynclint.frontends.mlir.syntax.brackets import NAME, STRING
from asynclint.frontends.mlir.syntax.form import full_text, split_location
from asynclint.frontends.mlir.syntax.items import parse_parts
from asynclint.frontends.mlir.syntax.tree import Statement, String
from asynclint.source.text import Location, Origin, Source

_MAX_ALIASES = 200
_PLACE = re.compile(rf"({STRING})(?:\s*:\s*(\d{{1,9}})(?:\s*:\s*(\d{{1,9}}))?)?|(#{NAME})")


def origins(text: str, aliases: dict[str, str]) -> tuple[Origin, ...]:
    """The file positions in a `loc(...)`. Text order puts a callee before its call site."""
    found: list[Origin] = []
    seen: set[str] = set()
    pending = list(_PLACE.finditer(text))[::-1]
    while pending and len(seen) < _MAX_ALIASES:
        quoted, line, column, alias = pending.pop().groups()
        if alias and alias not in seen and aliases.get(alias, "").startswith("loc"):
            seen.add(alias)
            pending += list(_PLACE.finditer(aliases[alias]))[::-1]
        elif line and int(line) and isinstance(path := parse_parts(quoted)[0][0], String):
            # MLIR escapes each byte of a name that is not ASCII.
            name = path.value.encode("latin-1").decode(errors="replace") if quoted.isascii() else path.value
            found.append(Origin(name, int(line), int(column or 0)))
    return tuple(dict.fromkeys(found))


def locate(op: Statement, source: Source, aliases: dict[str, str]) -> Location:
    """The op's statement, up to its first region or its `loc(...)`."""
    location = split_location(full_text(op))[1]
    text = op.text if op.regions else split_location(op.text)[0].rstrip()
    return source.locate(op.start, op.end - len(op.text) + len(text), origins(location, aliases))
