"""Reads an edited text back into a kernel. Edits may change only waits, marks, fences and barriers."""

import re
from collections import defaultdict
from dataclasses import replace

from . import kernel as k
from .printer import BARRIERS, print_kernel

FIXED_TEXTS = {text: k.Barrier(kind) for kind, text in BARRIERS.items()} | {"rocdl.asyncmark": k.Mark()}
COUNTED = re.compile(r"rocdl\.wait\.async(mark) (\d+)|rocdl\.s\.wait\.(\w+)cnt (\d+)")
BLOCKS = ("body", "otherwise")


class ForeignEdit(Exception):
    """The edit changes more than synchronization."""


def synchronization(line):
    """The statements of a line, or None if it is of another kind."""
    if line in FIXED_TEXTS:
        return [FIXED_TEXTS[line]]
    if fence := re.fullmatch(r'llvm\.fence syncscope\("workgroup"\) (release|acquire)', line):
        return [k.Fence(fence[1])]
    if packed := re.fullmatch(r"rocdl\.s\.waitcnt (\d+)", line):
        bits = int(packed[1])
        counts = (("vm", bits & 15 | bits >> 14 << 4, 63), ("ds", bits >> 8 & 15, 15))
        return [k.Wait(counter, count) for counter, count, no_wait in counts if count != no_wait]
    if line.startswith("amdgpu.memory_counter_wait "):
        clauses = re.findall(r"(\w+)\((\d+)\)", line)
    elif counted := COUNTED.fullmatch(line):
        clauses = [tuple(filter(None, counted.groups()))]
    else:
        return None
    return [k.Wait("vm" if counter == "load" else counter, int(count)) for counter, count in clauses]


def unshared(node):
    """A copy that prints alike, with no statement in two places, and split barriers in halves."""

    def flat(block):
        for statement in block:
            if isinstance(statement, k.Barrier) and statement.kind == "split":
                yield from (k.Barrier("signal"), *flat(statement.body), k.Barrier("wait"))
            else:
                yield unshared(statement)

    fields = [field for field in (*BLOCKS, "functions") if hasattr(node, field)]
    return replace(node, **{field: tuple(flat(getattr(node, field))) for field in fields})


def placed_synchronization(kernel, text):
    """The synchronization of the text, by the anchor of the kernel that comes next."""
    printed = print_kernel(kernel)
    lines = enumerate(map(str.strip, printed.text.splitlines()), 1)
    expected = ((number, line) for number, line in lines if synchronization(line) is None)
    placed, pending = defaultdict(list), []
    for line in map(str.strip, text.splitlines()):
        if (statements := synchronization(line)) is not None:
            pending += statements
            continue
        number, original = next(expected, (0, None))
        if line != original:
            raise ForeignEdit(f"`{line}` stands where `{original}` did")
        if number in printed.anchors:
            placed[printed.anchors[number]], pending = pending, []
    if next(expected, None):
        raise ForeignEdit("the text ends early")
    return placed


def read_back(kernel, text):
    """`kernel` must be unshared. Its accesses are those of the result too, so that races can be compared."""
    placed = placed_synchronization(kernel, text)

    def block(owner, field):
        for statement in getattr(owner, field):
            if not isinstance(statement, k.Wait | k.Mark | k.Fence | k.Barrier):
                yield from (*placed[statement], rebuilt(statement))
        yield from placed[owner, field]

    def rebuilt(node):
        blocks = {field: tuple(block(node, field)) for field in BLOCKS if hasattr(node, field)}
        return replace(node, **blocks) if blocks else node

    return replace(rebuilt(kernel), functions=tuple(map(rebuilt, kernel.functions)))
