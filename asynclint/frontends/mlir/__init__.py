"""The MLIR front end."""

from typing import TYPE_CHECKING

from asynclint.frontends.interface import Frontend, LogReader
from asynclint.frontends.mlir.logs import name_moment, summarize_dump
from asynclint.frontends.mlir.syntax.chunks import split_chunks
from asynclint.frontends.mlir.unread import is_unread, may_name_transfers
from asynclint.source.chunks import Chunk

if TYPE_CHECKING:
    from asynclint.frontends.module import Module


def _parse(chunk: Chunk) -> Module:
    from asynclint.frontends.mlir.module import MlirModule

    return MlirModule(chunk)


MLIR = Frontend(
    name="mlir",
    title="MLIR",
    suffixes=(".mlir",),
    comment_markers=("//",),
    telling_line=r'[ \t]*"?(?:module|\w+\.(?:module|func|executable))[\s"]',
    may_have_transfers=may_name_transfers,
    split=split_chunks,
    parse=_parse,
    logs=LogReader(summarize_dump, name_moment, is_unread),
)
