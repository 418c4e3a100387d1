"""The input languages, and which of them a text is in. Only a front end reads its text.

A new language is one folder, and one entry of `FRONTENDS`. Cached runs import this, so it loads no parser.
"""

import os
import re
from typing import TYPE_CHECKING

from asynclint.frontends.amdgcn import AMDGCN, is_host_assembly
from asynclint.frontends.foreign import FOREIGN_LANGUAGES, ForeignLanguage
from asynclint.frontends.interface import Frontend
from asynclint.frontends.llvm import LLVM_IR
from asynclint.frontends.mlir import MLIR
from asynclint.source.chunks import Chunk

if TYPE_CHECKING:
    from asynclint.frontends.module import Module

FRONTENDS: tuple[Frontend, ...] = (MLIR, LLVM_IR, AMDGCN)
HEAD = 1 << 16  # characters; a text shows its language within these

_LANGUAGES: tuple[ForeignLanguage | Frontend, ...] = (*FOREIGN_LANGUAGES, *FRONTENDS)
# Group n is the n-th language.
_TELLING_LINE = re.compile(
    "^(?:" + "|".join(f"({language.telling_line})" for language in _LANGUAGES) + ")", re.MULTILINE
)


def _by_content(text: str) -> ForeignLanguage | Frontend | None:
    """The language of the first line that only one language has."""
    line = _TELLING_LINE.search(text, 0, HEAD)
    language = _LANGUAGES[line.lastindex - 1] if line and line.lastindex else None
    # A `.S` file for the host starts as C does, and has nothing to check.
    return AMDGCN if isinstance(language, ForeignLanguage) and is_host_assembly(text[:HEAD]) else language


def _by_suffix(path: str) -> ForeignLanguage | Frontend | None:
    suffix = os.path.splitext(path.lower().removesuffix(".gz"))[1]
    return next((language for language in _LANGUAGES if suffix in language.suffixes), None)


def frontend_named(name: str) -> Frontend:
    return next(frontend for frontend in FRONTENDS if frontend.name == name)


def parse(chunk: Chunk) -> Module:
    return frontend_named(chunk.language).parse(chunk)


def frontend_of(text: str, path: str = "") -> Frontend:
    """The front end that reads a file. The content decides, then the suffix, and else it is MLIR's."""
    language = _by_content(text) or _by_suffix(path)
    return language if isinstance(language, Frontend) else MLIR


def foreign_language(text: str, path: str = "") -> ForeignLanguage | None:
    """The language of a text that no front end reads."""
    language = _by_content(text)
    # Whatever its suffix, a text that may have transfers is parsed, and the parser says what is wrong.
    if language is None and not MLIR.may_have_transfers(text):
        language = _by_suffix(path)
    return language if isinstance(language, ForeignLanguage) else None


def chunk_to_check(chunk: Chunk, all_kernels: bool = False) -> Chunk | None:
    """The chunk, labelled with its own language, or None if it surely has nothing to check.

    A compiler's log may hold chunks in several languages.
    """
    body = chunk.body
    language = _by_content(body) or frontend_named(chunk.language)
    if isinstance(language, ForeignLanguage):
        return chunk  # its check says that it is not read
    return (
        chunk._replace(language=language.name) if all_kernels or language.may_have_transfers(body) else None
    )
