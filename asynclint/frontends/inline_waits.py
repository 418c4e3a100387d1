"""Finds the counts of waits in the string of an inline assembly, for MLIR and LLVM IR alike."""

import re
from collections.abc import Iterator

from asynclint.frontends.spelling import SPLIT_NAMES, Respelling, Speller, repacked
from asynclint.source.operations import Operation
from asynclint.source.patches import Patch
from asynclint.target.queues import Counter
from asynclint.target.waits import LARGEST_COUNT, unpack_waitcnt

NUMBER = r"-?(?:0[xX][0-9a-fA-F]+|\d+)"
_IMMEDIATE = rf"(?:\s|\\09|\\t|[(:])+({NUMBER}|\$\{{?\d+(?::\w+)?\}}?)"
_FIELDS = {Counter.VM: "vmcnt", Counter.DS: "lgkmcnt|s_wait_dscnt"}


def number(text: str) -> int:
    return int(text, 16 if "x" in text.lower() else 10)


def replacing(match: re.Match[str], value: int | str, group: int = 1) -> Patch:
    """Replaces a group of a match in the chunk. A hexadecimal number stays one."""
    text = hex(value) if isinstance(value, int) and "0x" in match[group].lower() else str(value)
    return Patch(*match.span(group), text)


def _candidates(speller: Speller, op: Operation, counter: Counter, count: int) -> Iterator[Patch]:
    old = speller.kernel.count(op, counter)

    def matches(names: str) -> Iterator[re.Match[str]]:
        return re.compile(f"(?:{names}){_IMMEDIATE}", re.IGNORECASE).finditer(speller.code, op.start, op.end)

    for match in matches(_FIELDS.get(counter, f"s_wait_{SPLIT_NAMES[counter]}")):
        if match[1].startswith("$") or number(match[1]) == old:
            yield replacing(match, count)
    for match in matches("s_waitcnt|s_wait_(?:load|store)cnt_dscnt"):
        if match[1].startswith("$"):
            continue
        bits = number(match[1])
        if "dscnt" in match[0].lower():
            if counter is Counter.DS and bits & LARGEST_COUNT == old:
                yield replacing(match, bits & ~LARGEST_COUNT | count)
        elif counter <= Counter.DS and unpack_waitcnt(bits, speller.chip)[counter] == old:
            yield replacing(match, repacked(bits, speller.chip, counter, count))


def recount_inline(speller: Speller, op: Operation, counter: Counter | None, count: int) -> Respelling:
    """Changes the first count in the op's text that is the one which it waits for."""
    return Respelling([] if counter is None else list(_candidates(speller, op, counter, count))[:1])
