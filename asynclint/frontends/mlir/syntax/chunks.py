"""Splits a file into its independent modules: `// -----` parts and the dumps of a pass log."""

import re
from collections.abc import Iterator

from asynclint.semantics.transfer_ops import names_assembly_transfer, names_transfer
from asynclint.source.chunks import Chunk

_OTHER_HINTS = ("_dma_base", "_dma_descriptor")  # the ops that prepare a tensor transfer
_SPLIT = re.compile(r"// -----(?:// (?:\*+ )?IR Dump (?P<banner>[^\n]*)|-*[ \t]*$)", re.MULTILINE)


def split_chunks(text: str) -> Iterator[Chunk]:
    """The chunks of `text`, whose lines end in LF. A chunk starts with its marker's line."""
    start, line, banner = 0, 1, ""
    for marker in _SPLIT.finditer(text):
        line_start = text.rfind("\n", 0, marker.start()) + 1
        if text[line_start : marker.start()].strip():
            continue
        if line_start > start:
            yield Chunk(text[start:line_start], line, banner)
        line += text.count("\n", start, line_start)
        start, banner = line_start, marker["banner"] or ""
    yield Chunk(text[start:], line, banner)


def may_hold_transfers(text: str) -> bool:
    """False only if no op in `text` can be a transfer, so that it needs no parse."""
    return (
        names_transfer(text)
        or any(hint in text for hint in _OTHER_HINTS)
        or ("inline_asm" in text and names_assembly_transfer(text))
    )
