"""Decides what to check in a pass log: each distinct dump once, with the target that earlier ones named."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import NamedTuple

from asynclint.frontends import chunk_to_check
from asynclint.frontends.interface import DumpedFunction, DumpSummary, LogReader
from asynclint.project.tasks import Task
from asynclint.source.chunks import Chunk
from asynclint.target.options import TargetOptions, WorkgroupSize


class Dump(NamedTuple):
    """One dump of a pass log, and the task that checks it."""

    reader: LogReader
    banner: str
    functions: tuple[DumpedFunction, ...]
    chipsets: tuple[str, ...]  # those that it names, or else the last dump that named any
    task: Task | None  # None if it has no transfers
    is_repeat: bool  # then the task, and so each location, is that of its first occurrence

    @property
    def moment(self) -> str:
        """Such as "after pass CSEPass [cse]"."""
        return self.reader.name_moment(self.banner)


def plan_dumps(
    chunks: Iterable[Chunk], reader: LogReader, target: TargetOptions, tuning: frozenset[str]
) -> Iterator[Dump]:
    # For each distinct text: the first dump with it, if that needs a check, and its summary.
    seen: dict[bytes, tuple[Chunk | None, DumpSummary]] = {}
    chipsets: tuple[str, ...] = ()
    # By function, since one log holds dispatches of many sizes.
    sizes: dict[str, WorkgroupSize] = {}
    for chunk in chunks:
        key = sha256(chunk.body.rstrip().encode(errors="surrogatepass")).digest()
        is_repeat = key in seen
        if not is_repeat:
            seen[key] = chunk_to_check(chunk, target.all_kernels), reader.summarize(chunk)
        first, (functions, named_chipsets, named_sizes) = seen[key]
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
        yield Dump(reader, chunk.banner, functions, chipsets, task, is_repeat)
