"""A parsed chunk, in any language: the functions to check in it, and the targets to check each for."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from math import prod
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

import networkx as nx

from asynclint.ir.builder import Builder
from asynclint.ir.symbols import Argument, Global
from asynclint.semantics.context import Context
from asynclint.source.chunks import Chunk
from asynclint.source.errors import GaveUp, InputError
from asynclint.source.operations import Operation, ops_within, owner_of
from asynclint.source.text import Location, Source
from asynclint.target.chips import CHIPS, find_chip
from asynclint.target.launch import Declared, Launch, Shape, SizeBounds
from asynclint.target.options import MAX_THREADS, TargetOptions, WorkgroupSize

if TYPE_CHECKING:
    from asynclint.frontends.spelling import Speller

ASSUMED_THREADS = 256
_CANDIDATE_CHIPS = ("gfx950", "gfx1250")  # between them they have every op


class Target(NamedTuple):
    """With no chip given, `launches` has the candidates, and the one that fits best is used."""

    launches: tuple[Launch, ...]
    bounds: SizeBounds | None = None  # if the size is assumed
    is_one_of_several: bool = False  # the kernel is launched in other shapes too

    @property
    def size_is_assumed(self) -> bool:
        return self.bounds is not None


class Unread(NamedTuple):
    """A transfer in a form that is not read."""

    op: Operation
    form: str  # such as "TritonGPU IR"
    instead: str  # what to give


def _dynamic_lds(shape: Shape, options: TargetOptions) -> int | None:
    return (options.dynamic_lds_bytes or None) if shape.dynamic_lds_bytes is None else shape.dynamic_lds_bytes


class Module(ABC):
    """A front end's constructor parses the chunk, and notes its transfers and calls."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self.source = Source(chunk.text, chunk.first_line)
        self.ops: Sequence[Operation] = ()  # all of them, in text order
        self.errors: list[InputError] = []
        self.llvm_version: int | None = None  # if the text tells
        self.holders: dict[Operation, None] = {}  # the functions with transfer ops of their own
        self.strays: list[Operation] = []  # transfer ops outside any function
        self.calls: nx.DiGraph[Operation] = nx.DiGraph()  # from each function to those that it calls
        self.escaping: set[Operation] = set()  # the functions whose address is taken

    # What each front end gives. Those that take a function may raise `InputError`.

    @abstractmethod
    def functions(self) -> Iterable[Operation]:
        """Those that have a body."""

    @abstractmethod
    def name(self, function: Operation) -> str:
        """As it is shown. It raises nothing."""

    @abstractmethod
    def is_private(self, function: Operation) -> bool:
        """Whether nothing outside the module can call it."""

    @abstractmethod
    def arguments(self, function: Operation) -> list[Argument]: ...

    @abstractmethod
    def declared(self, function: Operation) -> Declared: ...

    @abstractmethod
    def size_bounds(self, function: Operation, ops: list[Operation]) -> SizeBounds:
        """For a function of no stated workgroup size. `ops` are those that it runs."""

    @abstractmethod
    def find_global(self, name: str, user: Operation) -> Global | None:
        """The one that an op means by a name, which has no `@`."""

    @abstractmethod
    def add_code(self, builder: Builder, context: Context, function: Operation) -> None:
        """Adds a kernel's instructions, from the builder's entry on. Raises `GaveUp` past a limit."""

    @abstractmethod
    def locate(self, op: Operation) -> Location:
        """Its place in the file, and in the program that it was generated from."""

    def expansions(self, op: Operation) -> list[Location]:
        """The uses of the macros that an op stands in, innermost first."""
        return []

    def unread(self) -> Iterable[Unread]:
        return ()

    # What a front end's constructor calls.

    def note_transfer(self, op: Operation) -> None:
        if owner := owner_of(op):
            self.holders[owner] = None
        else:
            self.strays.append(op)

    def note_call(self, op: Operation, callees: Iterable[Operation]) -> None:
        if owner := owner_of(op):
            self.calls.add_edges_from((owner, callee) for callee in callees)

    # What follows from that.

    def line(self, op: Operation) -> int:
        return self.source.position(op.start)[0]

    def context(self, launch: Launch, llvm_version: int | None) -> Context:
        """A version that the user gives overrides the file's."""
        return Context(self, launch, llvm_version or self.llvm_version)

    @cached_property
    def speller(self) -> type[Speller] | None:
        """The `SPELLER` of the front end's `spelling.py`. A language without one gets no fixes or tuning."""
        name = f"{type(self).__module__.rpartition('.')[0]}.spelling"
        return import_module(name).SPELLER if find_spec(name) else None

    def ops_at(self, offset: int) -> Sequence[Operation]:
        """The ops that start there. A line of a macro has one for each use."""
        start = attrgetter("start")
        return self.ops[bisect_left(self.ops, offset, key=start) : bisect_right(self.ops, offset, key=start)]

    def op_at(self, offset: int) -> Operation | None:
        """The first op that starts there."""
        return next(iter(self.ops_at(offset)), None)

    def run_by(self, function: Operation) -> set[Operation]:
        """A function, and those that it calls, directly or not."""
        return {function, *(nx.descendants(self.calls, function) if function in self.calls else ())}

    def outermost_callers(self, function: Operation) -> list[Operation]:
        """The functions that run this one and that nothing calls, or else itself."""
        callers = nx.ancestors(self.calls, function) if function in self.calls else ()
        return sorted((each for each in callers if not self.calls.pred[each]), key=attrgetter("start")) or [
            function
        ]

    @cached_property
    def kernels(self) -> list[Operation]:
        """The functions that run a transfer op, but for those that only direct calls lead to."""
        if not self.calls:
            return list(self.holders)

        def urgency(function: Operation) -> int:
            """A private function that nothing calls is dead, unless only it leads to some transfer."""
            try:
                return 2 if self.calls.pred.get(function) else int(self.is_private(function))
            except InputError:
                return 0

        chosen: list[Operation] = []
        covered: set[Operation] = set()
        for function in sorted({*self.holders, *self.calls}, key=lambda op: (urgency(op), op.start)):
            holders = self.run_by(function) & self.holders.keys() if function not in covered else set()
            if holders - covered or (holders and not urgency(function)):
                chosen.append(function)
                covered |= self.run_by(function)
        escaping = {each for each in self.escaping if not self.run_by(each).isdisjoint(self.holders)}
        return sorted({*chosen, *escaping}, key=attrgetter("start"))

    def idle_kernels(self) -> Iterator[Operation]:
        """The kernels that run no transfer op. After a syntax error, that cannot be told."""
        for function in () if self.errors else self.functions():
            if self.run_by(function).isdisjoint(self.holders):
                with suppress(InputError, GaveUp, RecursionError):
                    if self.declared(function).is_kernel:
                        yield function

    def _shaped(
        self, function: Operation, shape: Shape, options: TargetOptions
    ) -> tuple[WorkgroupSize, SizeBounds | None]:
        """The size to check a launch at, and its bounds if it is assumed."""
        size, bounds = options.workgroup_size or shape.workgroup_size or options.fallback_workgroup_size, None
        if size is None:
            ops = [op for each in self.run_by(function) for op in ops_within(each)]
            bounds = self.size_bounds(function, ops)
            size = bounds.largest or (ASSUMED_THREADS, 1, 1)
        if prod(size) > MAX_THREADS:
            raise GaveUp(
                f"its workgroup of {prod(size):,} threads is more than a chip can run",
                "correct its block size",
            )
        return size, bounds

    def targets_of(self, function: Operation, options: TargetOptions) -> list[Target]:
        """One for each chipset and shape of launch. Raises `GaveUp` for a target that cannot be modelled."""
        declared = self.declared(function)
        names = options.chipsets or declared.chipsets or options.run_chipsets or options.fallback_chipsets
        shapes = dict.fromkeys(
            (*self._shaped(function, shape, options), _dynamic_lds(shape, options))
            for shape in declared.shapes
        )

        def launch(name: str, size: WorkgroupSize, dynamic_lds: int | None) -> Launch:
            if (chip := find_chip(name)) is None:
                known = ", ".join(each for each, row in CHIPS.items() if "marks" in row.features)
                raise GaveUp(
                    f"its chipset `{name}` is not known", f"pass `--chipset` with the nearest of {known}"
                )
            # What a file says of its waves is about its own chip.
            own = not options.chipsets or not declared.chipsets or chip in map(find_chip, declared.chipsets)
            wave_size = declared.wave_size if own and declared.wave_size in (32, 64) else chip.wave_size
            return Launch(chip, size, wave_size, declared.is_kernel, dynamic_lds)

        choices: list[tuple[str, ...]] = [(name,) for name in names]
        targets = (
            Target(tuple(launch(name, size, dynamic_lds) for name in choice), bounds, len(shapes) > 1)
            for choice in choices or [_CANDIDATE_CHIPS]
            for size, bounds, dynamic_lds in shapes
        )
        return list(dict.fromkeys(targets))
