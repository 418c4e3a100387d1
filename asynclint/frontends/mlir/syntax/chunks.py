"""Splits a file into its independent modules: `// -----` parts and the dumps of a pass log."""

import re
from collections.abc import Iterator

from asynclint.source.chunks import Chunk

# Each transfer op, intrinsic and instruction holds one of these, in every spelling.
_TRANSFER_HINT = re.compile(r"lds(?:(?<=[._]to[._]lds)|(?<=from[._]lds)|(?<=load[._]lds)|(?<=async[._]lds))")
_OTHER_HINTS = ("_dma_base", "_dma_descriptor")
_ASSEMBLY_HINT = re.compile(r"lds(?![a-z_])|_lds_", re.IGNORECASE)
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
        _TRANSFER_HINT.search(text) is not None
        or any(hint in text for hint in _OTHER_HINTS)
        or ("inline_asm" in text and _ASSEMBLY_HINT.search(text) is not None)
    )
