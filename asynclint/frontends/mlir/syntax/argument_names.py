"""Reads the names that a function's arguments have in their source, as in `%arg2: i32 loc("K"(#loc))`."""

import re

from asynclint.frontends.mlir.syntax.brackets import NAME, STRING
from asynclint.frontends.mlir.syntax.tree import Statement

_PIECE = re.compile(rf"{STRING}|(%{NAME})|\bloc\s*\(\s*(#{NAME}|{STRING}\s*:?)")
_NAMED = re.compile(r'(?:loc\s*\(\s*)?"(\w+)"(?!\s*:)')  # a file's name is followed by a line


def source_names(function: Statement, aliases: dict[str, str]) -> dict[str, str]:
    """By SSA name, for the arguments whose location has a name."""
    listed = function.regions[0][0].arguments if function.has_body else ""
    found: dict[str, str] = {}
    argument = ""
    for name, location in _PIECE.findall(listed or function.text):
        if location and argument and (named := _NAMED.match(aliases.get(location, location))):
            found[argument] = named[1]
        if name or location:
            argument = name
    return found
