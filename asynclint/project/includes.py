"""Reads the files that an input includes. They become part of its tasks, and so of the keys of the cache."""

import os
from collections.abc import Callable
from pathlib import Path

from asynclint.project.errors import UsageError
from asynclint.project.reading import read_text
from asynclint.source.chunks import Included
from asynclint.source.text import STDIN

MAX_INCLUDED_FILES = 1000


def _included(folder: Path, name: str) -> Included:
    try:
        path = (folder / name).resolve()
        if not path.is_relative_to(folder):
            return Included("", "it leads out of this file's folder")
        if not path.is_file():
            return Included("", "there is no such file in this file's folder")
        return Included(read_text(str(path), any_language=True))
    except (UsageError, OSError, ValueError, RuntimeError) as error:
        return Included("", str(error))


def read_includes(
    path: str, text: str, names_in: Callable[[str], list[str]]
) -> tuple[tuple[str, Included], ...]:
    """Each file that a text names, directly or not. Only those in the folder of `path` are read."""
    found: dict[str, Included] = {}
    names = names_in(text)
    folder = Path(os.path.realpath(os.path.dirname(path) or ".")) if names else Path()
    for name in names:
        if name in found:
            continue
        if path == STDIN:
            found[name] = Included("", "this text is in no folder")
        elif len(found) >= MAX_INCLUDED_FILES:
            found[name] = Included("", f"more than {MAX_INCLUDED_FILES:,} files are included")
        else:
            found[name] = _included(folder, name)
            names += names_in(found[name].text)
    return tuple(found.items())
