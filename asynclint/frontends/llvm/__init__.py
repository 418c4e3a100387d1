"""The front end for LLVM IR, in text form."""

from typing import TYPE_CHECKING

from asynclint.frontends.interface import Frontend
from asynclint.frontends.llvm.syntax.chunks import LANGUAGE, may_have_transfers, split_modules
from asynclint.source.chunks import Chunk

if TYPE_CHECKING:
    from asynclint.frontends.module import Module


def _parse(chunk: Chunk) -> Module:
    from asynclint.frontends.llvm.module import LlvmModule

    return LlvmModule(chunk)


LLVM_IR = Frontend(
    name=LANGUAGE,
    title="LLVM IR",
    suffixes=(".ll", ".llir"),
    comment_markers=(";",),
    telling_line=r'[ \t]*(?:; ModuleID|(?:source_filename|target\s+(?:triple|datalayout))\s*=\s*"'
    r"|(?:define|declare)\s[^@]{0,400}@)",
    may_have_transfers=may_have_transfers,
    split=split_modules,
    parse=_parse,
)
