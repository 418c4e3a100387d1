"""The opcodes that calls stand for: of LLVM's intrinsics, and of the few library functions with a rule."""

import re
from functools import lru_cache

_OVERLOADS = re.compile(r"(?:\.(?:p\d+|v?\d*b?[if]\d+))+$")
# Any other keeps its prefix, so that it is not taken for an instruction of the same name.
_KNOWN = re.compile(
    r"(?:amdgcn|masked|lifetime|dbg|invariant|experimental)\..+|mem(?:cpy|set)(?:\.inline)?|memmove"
    r"|[su](?:min|max)|ct(?:tz|lz|pop)|f?abs|(?:max|min)(?:num|imum)|bitreverse|fsh[lr]"
    r"|usub\.sat|[su](?:add|sub|mul)\.with\.overflow|assume|expect|ssa\.copy|(?:ubsan)?trap"
)
_LIBRARY = re.compile(r"malloc|free|__ockl_get_(?:local_id|local_size|group_id|num_groups)")


def without_overloads(callee: str) -> str:
    return _OVERLOADS.sub("", callee)


@lru_cache(maxsize=4096)
def opcode_of_callee(callee: str) -> str | None:
    """None for an ordinary function."""
    if not callee.startswith("llvm."):
        return callee if _LIBRARY.fullmatch(callee) else None
    name = without_overloads(callee)
    short = name.removeprefix("llvm.")
    return short if _KNOWN.fullmatch(short) else name
