"""Reads an input as text whose lines end in LF, or says why it cannot be checked."""

import gzip
import io
import os
import sys
import zlib
from typing import IO

from asynclint.frontends import FRONTENDS, HEAD, foreign_language, frontend_of
from asynclint.project.errors import UsageError
from asynclint.source.text import BOM, STDIN

MAX_BYTES = 512 << 20  # of a file or a stream, and of what gzip expands it to
_TOO_LARGE = f"the limit of {MAX_BYTES >> 20} MiB; split it into several files"
_BLOCK = 1 << 20
_GZIP = b"\x1f\x8b"
_NOT_TEXT = {
    (b"ML\xefR",): "is MLIR bytecode; convert it to text with `mlir-opt FILE -o FILE.mlir`",
    (b"BC\xc0\xde",): "is LLVM bitcode; convert it to text with `llvm-dis FILE -o FILE.ll`",
    (b"\x7fELF",): "is a code object; give what `llvm-objdump -d -j .text -j .rodata FILE` prints,"
    " followed by what `llvm-readelf -h --notes FILE` prints",
    (b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"): "is a bundle of code objects; take one out with"
    " `clang-offload-bundler --unbundle`, and give what `llvm-objdump -d` prints for it",
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 or UTF-32; convert it to UTF-8",
    (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9", b"PK\x03\x04"): "is compressed, but not with gzip; unpack it",
}


def read_text(path: str, *, any_language: bool = False) -> str:
    """The text of a file or of `-`, gzipped or not. Bytes that are not UTF-8 become U+FFFD."""
    data, _ = read_data(path, any_language=any_language)
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="replace").read()
    except MemoryError:
        raise UsageError(f"{_name(path)} does not fit in memory") from None


def read_data(path: str, *, any_language: bool = False) -> tuple[bytes, bool]:
    """The bytes of the text, and whether they were gzipped."""
    try:
        data = _read_bytes(path)
        is_gzipped = data.startswith(_GZIP)
        data = _expand(data) if is_gzipped else data
        _require_text(data)
        if not any_language:
            _require_frontend(data, path)
        return data, is_gzipped
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        cause = f"is a damaged gzip file: {error}"
    except OSError as error:
        cause = f"cannot be read: {error.strerror or error}"
    except MemoryError:
        cause = "does not fit in memory"
    except UsageError as error:
        cause = str(error)
    raise UsageError(f"{_name(path)} {cause}")


def _name(path: str) -> str:
    return "standard input" if path == STDIN else path


def normalize(text: str) -> str:
    """`text` as `read_text` would give it from a file."""
    return io.StringIO(text.removeprefix(BOM), newline=None).read()


def _read_bytes(path: str) -> bytes:
    if path == STDIN:
        if sys.stdin is None:
            raise UsageError("is closed")
        return _read_limited(sys.stdin.buffer)
    with open(path, "rb") as stream:
        if os.fstat(stream.fileno()).st_size > MAX_BYTES:
            raise UsageError(f"is larger than {_TOO_LARGE}")
        return _read_limited(stream)


def _read_limited(stream: IO[bytes]) -> bytes:
    # A pipe does not tell its size, and may never end.
    data = io.BytesIO()
    while block := stream.read(_BLOCK):
        data.write(block)
        if data.tell() > MAX_BYTES:
            raise UsageError(f"is larger than {_TOO_LARGE}")
    return data.getvalue()


def _expand(data: bytes) -> bytes:
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
        # Seeking keeps nothing, so a file that expands too far costs no memory.
        size = stream.seek(MAX_BYTES + 1)
        if size > MAX_BYTES:
            raise UsageError(f"expands past {_TOO_LARGE}")
        stream.seek(0)
        return stream.read(size)


def _require_text(data: bytes) -> None:
    # No op name can be seen in such a file, so it would pass as free of transfers.
    for magic, cause in _NOT_TEXT.items():
        if data.startswith(magic):
            raise UsageError(cause)
    if data.startswith(_GZIP) or b"\0" in data[:16]:
        raise UsageError("is binary, not text")


def _require_frontend(data: bytes, path: str) -> None:
    """Refuses a file that no front end reads. Of a file with several chunks, each is judged by itself."""
    head = normalize(data[:HEAD].decode(errors="replace"))
    if language := foreign_language(head, path):
        first, *others = frontend_of(head, path).split(head)
        if not others and not first.banner:
            titles = " or ".join(frontend.title for frontend in FRONTENDS)
            raise UsageError(f"is {language.title}, not {titles}; {language.instead}")
