"""Ranges of named files: where a finding is, in the checked file or in the program that generated it."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from asynclint.checks.finding import FileResult
from asynclint.report.wording import leading_path
from asynclint.source.text import STDIN, Location, Origin

if TYPE_CHECKING:
    from asynclint.frontends.interface import Frontend

ReadLines = Callable[[str], Sequence[str] | None]

_INSTALLED = frozenset({"site-packages", "dist-packages"})
_CONTROL = re.compile(r"(?:for|while|if|elif|else|with)\b.*: $")
_MOST_CONTINUED = 12  # lines of one statement
_SOURCE_SUFFIXES = (
    ".py",
    ".hip",
    ".cu",
    ".cuh",
    ".cl",
    ".c",
    ".cc",
    ".cpp",
    ".cxx",
    ".h",
    ".hh",
    ".hpp",
    ".hxx",
)


class Place(NamedTuple):
    """One-based, in code points; the end column is exclusive."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int

    @classmethod
    def of(cls, path: str, location: Location) -> Place:
        return cls(path, location.line, location.column, location.end_line, location.end_column)

    def __str__(self) -> str:
        return f"{'<stdin>' if self.path == STDIN else leading_path(self.path)}:{self.line}:{self.column}"


def frontend_of_lines(path: str, lines: Sequence[str]) -> Frontend:
    """The front end that has read a checked file."""
    from asynclint.frontends import HEAD, frontend_of  # not for `--help`

    return frontend_of("\n".join(lines[:HEAD]), path)


def below(folder: str, path: str) -> str | None:
    """`path` relative to `folder`, if it is inside. Both are absolute."""
    prefix = os.path.join(folder, "")
    return path.removeprefix(prefix) if path.startswith(prefix) else None


class Workspace:
    """The files around one run. Each is read, and each path resolved, once."""

    def __init__(self, read_lines: ReadLines) -> None:
        self.lines = cache(read_lines)
        self.repository_path = cache(self._repository_path)
        self._find = cache(self._find_origin)

    @cached_property
    def _root(self) -> str:
        """The root of the Git repository that holds the current folder, or else that folder."""
        folder = start = os.path.realpath(os.curdir)
        while not os.path.exists(os.path.join(folder, ".git")):
            if folder == os.path.dirname(folder):
                return start
            folder = os.path.dirname(folder)
        return folder

    def _repository_path(self, path: str) -> str:
        """The path as CI services want it: from the root, with links resolved. Absolute if it is outside."""
        if path == STDIN:
            return "stdin"
        real = os.path.realpath(path)
        inside = below(self._root, real) or below(self._root, os.path.abspath(path))
        return (inside or real).replace(os.sep, "/")

    def calls(self, file: FileResult, location: Location) -> tuple[Place, ...]:
        """The source lines behind a location that exist, outermost first. The user's own hide a library's."""
        folder, is_run = os.path.dirname(file.source or file.path), bool(file.source)
        found = [place for origin in location.origins if (place := self._find(folder, origin, is_run))]
        own = [place for place in found if self._is_users(place, is_run)] or found
        # FlyDSL makes a function of the body of each loop and branch.
        outer = (place for place in own[1:] if not _CONTROL.match(self.statement(place)))
        return tuple(dict.fromkeys([*own[:1], *outer]))[::-1]

    def statement(self, place: Place) -> str:
        """The text from a line's first word to the line that closes its parentheses."""
        text = ""
        for line in (self.lines(place.path) or ())[place.line - 1 : place.line + _MOST_CONTINUED]:
            text += f"{line.strip()} "
            if text.count("(") <= text.count(")"):
                break
        return text

    def _is_users(self, place: Place, is_run: bool) -> bool:
        path = self.repository_path(place.path)
        return (is_run or not os.path.isabs(path)) and _INSTALLED.isdisjoint(path.split("/"))

    def _may_quote(self, path: str) -> bool:
        """Whether a source file may be shown. An input must not get just any file quoted into a CI log."""
        real = os.path.realpath(path)
        # The root is the current folder or holds it.
        is_near = below(self._root, real) is not None or not _INSTALLED.isdisjoint(real.split(os.sep))
        return is_near and real.endswith(_SOURCE_SUFFIXES)

    def _find_origin(self, folder: str, origin: Origin, is_run: bool) -> Place | None:
        """`is_run` says that the user ran the code that the origin names, so it may be quoted."""
        if not origin.path.endswith(_SOURCE_SUFFIXES) or not origin.path.isprintable():
            return None
        paths = [origin.path, os.path.join(folder, origin.path)]
        # A folder may have moved with its dumps. A file's name alone, such as kernel.py, says too little.
        old_folder, name = os.path.split(origin.path)
        if os.path.basename(old_folder) == os.path.basename(os.path.abspath(folder)):
            paths.append(os.path.join(folder, name))
        for path in map(os.path.normpath, paths):
            lines = self.lines(path) if is_run or self._may_quote(path) else None
            if lines is not None and 1 <= origin.line <= len(lines):
                # Producers disagree on where columns start, and none gives an end: take the whole line.
                text = lines[origin.line - 1].rstrip()
                shown = below(os.getcwd(), path) or path
                return Place(
                    shown, origin.line, len(text) - len(text.lstrip()) + 1, origin.line, len(text) + 1
                )
        return None
