"""What a text of LLVM IR tells without a parse: where its modules start, and whether one needs a check."""

import re
from collections.abc import Iterator

from asynclint.semantics.transfer_ops import names_assembly_transfer, names_transfer
from asynclint.source.chunks import Chunk

LANGUAGE = "llvm"
_MODULE_ID = re.compile(r"; ModuleID = ")
_TRIPLE = re.compile(r'^[ \t]*target\s+triple\s*=\s*"([^"]*)"', re.MULTILINE)
_ASSEMBLY = re.compile(r"asm\b(?<![\w.]asm)")


def split_modules(text: str) -> Iterator[Chunk]:
    """Clang writes one module after another: for each chip, and for the host."""
    start, line = 0, 1
    for marker in _MODULE_ID.finditer(text):
        at = marker.start()
        if text[at - 1 : at] == "\n" and text.find("\ndefine ", start, at) >= 0:
            yield Chunk(text[start:at], line, language=LANGUAGE)
            line += text.count("\n", start, at)
            start = at
    yield Chunk(text[start:], line, language=LANGUAGE)


def is_amdgpu(triple: str) -> bool:
    """A module without a triple gets one when it is compiled."""
    return not triple or triple.startswith(("amdgcn", "amdgpu"))


def may_have_transfers(text: str) -> bool:
    if not names_transfer(text) and not (_ASSEMBLY.search(text) and names_assembly_transfer(text)):
        return False
    triple = _TRIPLE.search(text)
    return triple is None or is_amdgpu(triple[1]) or "@llvm.amdgcn." in text
