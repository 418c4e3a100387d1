"""Path patterns, in the syntax of `.gitignore`."""

import os
from collections.abc import Iterable

from asynclint.project.errors import UsageError


class Patterns:
    """Patterns that are relative to the absolute path `folder`."""

    def __init__(self, folder: str, lines: Iterable[str], *, skip_invalid: bool = False) -> None:
        from pathspec import GitIgnoreSpec

        self._prefix = os.path.join(folder, "")
        valid = []
        for line in lines:
            try:
                GitIgnoreSpec.from_lines([line])
                valid.append(line)
            except Exception:  # pathspec lets its own errors and those of `re` through
                if not skip_invalid:
                    raise UsageError(f"`{line}` is not a valid path pattern") from None
        self._spec = GitIgnoreSpec.from_lines(valid)

    def match(self, path: str, *, is_folder: bool = False) -> bool | None:
        """Whether the patterns take in an absolute path: False after a `!`, None if none applies."""
        if not path.startswith(self._prefix):
            return None
        relative = path.removeprefix(self._prefix)
        return self._spec.check_file(f"{relative}/" if is_folder else relative).include
