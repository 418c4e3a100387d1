"""Turns the paths that the user named into the files to check."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from asynclint.frontends import FRONTENDS
from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.patterns import Patterns
from asynclint.source.text import STDIN

_SUFFIXES = tuple(suffix for frontend in FRONTENDS for suffix in frontend.suffixes)
_SKIPPED_FOLDERS = frozenset({".git", ".hg", ".nox", ".svn", ".tox", ".venv", "node_modules", "venv"})


class Discovery:
    """Finds files in a fixed order, each once, and notes in `problems` what it could not search."""

    def __init__(
        self,
        resolver: ConfigResolver,
        *,
        exclude: Sequence[str] = (),
        force_exclude: bool = False,
        respect_gitignore: bool = True,
    ) -> None:
        self.problems: list[str] = []
        self.left_out = 0  # files that a search would have taken, but for `exclude` and .gitignore
        self._resolver = resolver
        self._exclude = Patterns(os.getcwd(), exclude) if exclude else None
        self._force_exclude = force_exclude
        self._respect_gitignore = respect_gitignore
        self._left_out: list[str] = []

    def files(self, paths: Iterable[str]) -> list[str]:
        by_real_path: dict[str, str] = {}
        for path in paths:
            for file in self._expand(path):
                by_real_path.setdefault(file if file == STDIN else os.path.realpath(file), file)
        self.left_out = len(set(map(os.path.realpath, self._left_out)) - by_real_path.keys())
        return list(by_real_path.values())

    def _expand(self, path: str) -> list[str]:
        if path == STDIN:
            return [path]
        is_folder = os.path.isdir(path)
        if self._force_exclude and self.is_excluded(os.path.abspath(path), is_folder):
            return []
        if not is_folder:
            return [path]
        known_left_out, known_problems = len(self._left_out), len(self.problems)
        files = sorted(self._walk(path))
        if not files and len(self.problems) == known_problems:
            hint = " outside what `exclude` and .gitignore leave out; see --no-respect-gitignore"
            hint = hint if len(self._left_out) > known_left_out else ""
            patterns = ", ".join(f"*{suffix}" for suffix in _SUFFIXES)
            self.problems.append(f"{path} holds no {patterns} files{hint}")
        return files

    def _walk(self, root: str) -> Iterator[str]:
        absolute_root = os.path.abspath(root)
        # Whoever names an excluded folder wants it checked.
        use_excludes = not self.is_excluded(absolute_root, True)
        use_gitignore = self._respect_gitignore and self._resolver.config(absolute_root).respect_gitignore
        pending = [(root, absolute_root, _inherited_ignores(absolute_root) if use_gitignore else [])]
        while pending:
            folder, absolute_folder, ignores = pending.pop()
            if use_gitignore:
                ignores = _ignore_file(absolute_folder, ".gitignore") + ignores
            for name, is_folder in self._entries(folder):
                path = name if folder == os.curdir else os.path.join(folder, name)
                absolute = os.path.join(absolute_folder, name)
                if _is_ignored(ignores, absolute, is_folder) or (
                    use_excludes and self.is_excluded(absolute, is_folder)
                ):
                    self._left_out += _candidates_in(path) if is_folder else [path]
                elif is_folder:
                    pending.append((path, absolute, ignores))
                else:
                    yield path

    def _entries(self, folder: str) -> Iterator[tuple[str, bool]]:
        try:
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            self.problems.append(f"{folder} cannot be searched: {error.strerror}")
            return
        for entry in entries:
            # Links to folders are not followed, so they cannot loop.
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in _SKIPPED_FOLDERS:
                    yield entry.name, True
            # A FIFO would block. A broken link is kept, so that reading it says what is wrong.
            elif _is_candidate(entry.name) and (os.path.isfile(entry) or not os.path.exists(entry)):
                yield entry.name, False

    def is_excluded(self, path: str, is_folder: bool = False) -> bool:
        configured = self._resolver.config(os.path.dirname(path)).exclude
        return _is_ignored([found for found in (self._exclude, configured) if found], path, is_folder)


def _is_candidate(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def _candidates_in(root: str) -> Iterator[str]:
    """The files that a search of an ignored folder would take. What cannot be searched is skipped."""
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name not in _SKIPPED_FOLDERS]
        yield from (os.path.join(folder, name) for name in names if _is_candidate(name))


def _is_ignored(nearest_first: Iterable[Patterns], path: str, is_folder: bool) -> bool:
    matches = (patterns.match(path, is_folder=is_folder) for patterns in nearest_first)
    return next((match for match in matches if match is not None), False)


def _inherited_ignores(folder: str) -> list[Patterns]:
    """What the repository around `folder` ignores, nearest first; nothing if it ignores `folder` itself."""
    ignores: list[Patterns] = []
    for above in (folder, *map(str, Path(folder).parents)):
        if above != folder:
            ignores += _ignore_file(above, ".gitignore")
        if os.path.exists(os.path.join(above, ".git")):
            ignores += _ignore_file(above, ".git/info/exclude")
            return [] if _is_ignored(ignores, folder, True) else ignores
    return []


def _ignore_file(folder: str, name: str) -> list[Patterns]:
    path = Path(folder, name)
    try:
        text = path.read_text("utf-8-sig", "surrogateescape") if path.is_file() else ""
    except OSError:  # as git does; at worst, more files are checked
        text = ""
    return [Patterns(folder, text.split("\n"), skip_invalid=True)] if text else []
