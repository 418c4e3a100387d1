"""The front end for AMDGCN assembly: compiler output, hand-written files and disassembly."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from asynclint.frontends.amdgcn.syntax.detect import is_other_assembly, may_have_transfers
from asynclint.frontends.interface import Frontend
from asynclint.source.chunks import Chunk

if TYPE_CHECKING:
    from asynclint.frontends.module import Module

_LANGUAGE = "amdgcn"
_INCLUDE = re.compile(r'\.include\s+"([^"\n]+)"', re.IGNORECASE)


def is_host_assembly(text: str) -> bool:
    """Whether a text is assembly for another target that goes through the C preprocessor."""
    return "#include" in text and is_other_assembly(text)


def _split(text: str) -> Iterator[Chunk]:
    yield Chunk(text, 1, language=_LANGUAGE)


def _parse(chunk: Chunk) -> Module:
    from asynclint.frontends.amdgcn.module import AssemblyModule

    return AssemblyModule(chunk)


AMDGCN = Frontend(
    name=_LANGUAGE,
    title="AMDGCN assembly",
    suffixes=(".s", ".asm", ".amdgcn", ".rocmasm"),
    comment_markers=(";", "//"),
    telling_line=r"[ \t]*(?:[\w.$]+:[ \t]*)?"
    r"(?i:\.(?:amdgcn_target|amdhsa_kernel|globl|set|macro|text)\b|s_(?:endpgm|waitcnt)\b"
    r"|(?:[sv]|ds|buffer|global|flat|tensor|cluster)_\w+[ \t]+(?:[sv][\d[]|m0\b))"
    r"|[^\n]{1,400}:\s+file format elf64-amdgpu$",
    may_have_transfers=lambda text: may_have_transfers(text) and not is_other_assembly(text),
    split=_split,
    parse=_parse,
    included_names=_INCLUDE.findall,
)
