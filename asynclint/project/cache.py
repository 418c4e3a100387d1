"""Results on disk, one file per task. Whatever is wrong with an entry, it counts as missing."""

import json
import os
import re
import sys
import time
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import asynclint
from asynclint.checks import finding
from asynclint.checks.finding import ChunkResult
from asynclint.project.errors import UsageError
from asynclint.project.tasks import Task, is_fixable, is_repeatable
from asynclint.project.writing import write_file
from asynclint.source import text as source

_DAY = 24 * 60 * 60
_KEPT_DAYS = 30
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.result")
# An entry is JSON and can name only these, so it cannot run code as a pickle could.
_RECORDS: dict[str, Any] = {
    name: value
    for name, value in (vars(finding) | vars(source)).items()
    if isinstance(value, type) and issubclass(value, tuple)
}


def default_folder() -> str:
    """The cache's folder. It is outside the project, so that no commit can bring its own results along."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("ASYNCLINT_CACHE_DIR") or os.path.join(base, "asynclint")


class Cache:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def get(self, task: Task) -> ChunkResult | None:
        """The stored result. One with nothing to fix serves a task with fixes and one without."""
        plain = self._read(task._replace(fixes=False))
        return self._read(task) if task.fixes and (plain is None or is_fixable(plain)) else plain

    def _read(self, task: Task) -> ChunkResult | None:
        path = self._path(task)
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            checksum, _, payload = (path.read_bytes() if path.is_file() else b"").partition(b"\n")
            if checksum == _checksum(path, payload):
                result = json.loads(payload, object_hook=_decode)
                return result if isinstance(result, ChunkResult) else None
        return None

    def put(self, task: Task, result: ChunkResult) -> None:
        if not is_repeatable(result):
            return
        if task.fixes and is_fixable(result):
            self._write(task, result)
        findings = tuple(found._replace(fix=None) for found in result.findings)
        self._write(task._replace(fixes=False), result._replace(findings=findings))

    def _write(self, task: Task, result: ChunkResult) -> None:
        path = self._path(task)
        with suppress(OSError, UsageError, TypeError):
            payload = json.dumps(_encode(result), separators=(",", ":")).encode()
            path.unlink(missing_ok=True)  # never write through a link
            write_file(str(path), _checksum(path, payload) + b"\n" + payload)

    def prune(self) -> None:
        """Deletes old entries, at most once a day."""
        marker, now = self._folder / "last-pruned", time.time()
        with suppress(OSError):
            if marker.exists() and now - marker.stat().st_mtime < _DAY:
                return
            marker.touch()
            for path in self._folder.iterdir():
                if _ENTRY_NAME.fullmatch(path.name) and now - path.stat().st_mtime > _KEPT_DAYS * _DAY:
                    path.unlink()

    @cached_property
    def _program(self) -> bytes:
        """A digest of asynclint's own files. The version would not do for an editable install."""
        digest = sha256(f"{asynclint.__version__} {sys.version}".encode())
        for folder, subfolders, names in os.walk(asynclint.__path__[0]):
            subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
            for name in sorted(names):
                with suppress(OSError):  # such as an editor's lock file
                    digest.update(name.encode(errors="replace") + Path(folder, name).read_bytes())
        return digest.digest()

    def _path(self, task: Task) -> Path:
        digest = sha256(self._program)
        # The order of a set differs between processes.
        rest = task._replace(chunk=task.chunk._replace(text=""), tuning=frozenset())
        digest.update(ascii((rest, sorted(task.tuning))).encode())
        digest.update(task.chunk.text.encode(errors="surrogatepass"))
        return self._folder / f"{digest.hexdigest()}.result"


def _checksum(path: Path, payload: bytes) -> bytes:
    return sha256(path.name.encode() + payload).hexdigest().encode()


def _encode(value: object) -> object:
    return {type(value).__name__: [_encode(item) for item in value]} if isinstance(value, tuple) else value


def _decode(tagged: dict[str, list[object]]) -> object:
    ((name, items),) = tagged.items()
    return tuple(items) if name == "tuple" else _RECORDS[name](*items)
