"""Writes a file whole or not at all."""

import os
import shutil
from contextlib import suppress

from asynclint.project.errors import UsageError


def write_file(path: str, data: bytes) -> None:
    """Replaces the file at `path`, keeping its permissions and any symlink to it."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A device or a pipe, such as /dev/stdout, must not be replaced.
            with open(path, "wb") as stream:
                stream.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror or error}") from None


def _replace(path: str, data: bytes) -> None:
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    # Not `tempfile`, whose files only their owner may read.
    temporary = os.path.join(folder, f".asynclint-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as stream:
            stream.write(data)
        with suppress(FileNotFoundError):
            _copy_owner(path, temporary)
            shutil.copymode(path, temporary)
        os.replace(temporary, path)
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def _copy_owner(path: str, temporary: str) -> None:
    """Gives the new file the old one's owner. Root, as in a container, would otherwise take it."""
    old = os.stat(path)
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(temporary, old.st_uid, old.st_gid)
