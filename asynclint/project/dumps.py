"""Decides what to check in a pass log: each distinct dump once, with the target that earlier ones named."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import NamedTuple

from asynclint.frontends.mlir.unread import needs_check
from asynclint.project.outline import Function, outline
from asynclint.project.tasks import Task
from asynclint.source.chunks import Chunk
from asynclint.target.hints import attribute_chipsets, attribute_workgroup_sizes
from asynclint.target.options import TargetOptions, WorkgroupSize


class Dump(NamedTuple):
    banner: str
    functions: tuple[Function, ...]
    chipsets: tuple[str, ...]  # those that it names, or else the last dump that named any
    task: Task | None  # None if it has no transfers
    is_repeat: bool  # then the task, and so each location, is that of its first occurrence


class _Contents(NamedTuple):
    """What a dump's text tells without a parse."""

    first: Chunk | None  # the first dump with this text, if it may hold transfers
    functions: tuple[Function, ...]
    chipsets: tuple[str, ...]
    sizes: tuple[WorkgroupSize, ...]


def plan_dumps(
    chunks: Iterable[Chunk], target: TargetOptions, tuning: frozenset[str] = frozenset()
) -> Iterator[Dump]:
    seen: dict[bytes, _Contents] = {}
    chipsets: tuple[str, ...] = ()
    # By function, since one log holds dispatches of many sizes.
    sizes: dict[str, WorkgroupSize] = {}
    for chunk in chunks:
        body = chunk.text.partition("\n")[2] if chunk.banner else chunk.text
        key = sha256(body.rstrip().encode(errors="surrogatepass")).digest()
        is_repeat = key in seen
        if not is_repeat:
            seen[key] = _contents(chunk, body)
        first, functions, named_chipsets, named_sizes = seen[key]
        chipsets = named_chipsets or chipsets
        if len(named_sizes) == 1:
            sizes.update({function.name: named_sizes[0] for function in functions})
        task = None
        if first:
            known = {sizes[function.name] for function in functions if function.name in sizes}
            size = known.pop() if len(known) == 1 else target.fallback_workgroup_size
            own = target._replace(
                fallback_chipsets=chipsets or target.fallback_chipsets, fallback_workgroup_size=size
            )
            task = Task(first, own, tuning=tuning)
        yield Dump(chunk.banner, functions, chipsets, task, is_repeat)


def _contents(chunk: Chunk, body: str) -> _Contents:
    first = chunk if needs_check(body) else None
    return _Contents(first, tuple(outline(chunk)), attribute_chipsets(body), attribute_workgroup_sizes(body))
