"""A parsed chunk: the functions to check in it, and the targets to check each for."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from math import prod
from operator import attrgetter
from typing import NamedTuple

from asynclint.frontends.mlir.syntax.chunks import may_hold_transfers
from asynclint.frontends.mlir.syntax.locations import Locator
from asynclint.frontends.mlir.syntax.statements import parse_module
from asynclint.frontends.mlir.syntax.symbols import SymbolTable, is_private
from asynclint.semantics.catalogue import CALLS, is_transfer
from asynclint.source.chunks import Chunk
from asynclint.source.errors import GaveUp, InputError
from asynclint.source.operations import Operation, ops_within, owner_of
from asynclint.source.text import Source
from asynclint.symbolic.closure import reached
from asynclint.target.chips import CHIPS, find_chip
from asynclint.target.launch import Launch, Shape, SizeBounds, Targets
from asynclint.target.options import MAX_THREADS, TargetOptions, WorkgroupSize

ASSUMED_THREADS = 256
_CANDIDATE_CHIPS = ("gfx950", "gfx1250")  # between them they have every op
_BY_TEXT = ("llvm.call_intrinsic", "llvm.call", "llvm.inline_asm")
_ADDRESSES = ("func.constant", "constant", "llvm.mlir.addressof")
_DESCRIPTORS = ("_dma_base", "_dma_descriptor")


class Target(NamedTuple):
    """With no chip given, `launches` has the candidates, and the one that fits best is used."""

    launches: tuple[Launch, ...]
    bounds: SizeBounds | None = None  # if the size is assumed
    is_one_of_several: bool = False  # the kernel is launched in other shapes too

    @property
    def size_is_assumed(self) -> bool:
        return self.bounds is not None


@lru_cache(maxsize=4096)
def _moves_data(name: str) -> bool:
    return is_transfer(name) or name.endswith(_DESCRIPTORS)


class Module:
    def __init__(self, chunk: Chunk) -> None:
        self.source = Source(chunk.text, chunk.first_line)
        self.module, self.errors = parse_module(chunk.text)
        self.symbols = SymbolTable(self.module)
        self.locate = Locator(self.source, self.module.aliases)
        self._targets: Targets | None = None
        self.holders: dict[Operation, None] = {}  # the functions with transfer ops of their own
        self.strays: list[Operation] = []  # transfer ops outside any function
        self.callees: dict[Operation, set[Operation]] = {}
        for op in self.module.named(lambda name: _moves_data(name) or name in _BY_TEXT or name in CALLS):
            name = op.name
            if _moves_data(name) or (
                name in _BY_TEXT and may_hold_transfers(f"{name} {op.text}") and self._callee(op) is None
            ):
                if owner := owner_of(op):
                    self.holders[owner] = None
                else:
                    self.strays.append(op)
            elif name in CALLS and (owner := owner_of(op)) and (callee := self._callee(op)):
                self.callees.setdefault(owner, set()).add(callee)
        self.escaping = self._follow_addresses()  # the functions whose address is taken

    def _named_function(self, op: Operation) -> Operation | None:
        try:
            found = self.symbols.find(self.symbols.decoder.form(op).symbol, op)
        except InputError:  # it is reported with its function
            return None
        return found if found and found.has_body and found.is_function else None

    def _callee(self, op: Operation) -> Operation | None:
        return self._named_function(op) if op.name in CALLS else None

    def _follow_addresses(self) -> set[Operation]:
        """Where a function's address is taken, it and any call through a value count as calls of it."""
        if len(self.module.named(lambda name: name.endswith(".func"))) < 2:
            return set()
        takers = [op for op in self.module.named(_ADDRESSES.__contains__) if self._named_function(op)]
        escaping = set(filter(None, map(self._named_function, takers)))
        calls = self.module.named(lambda name: name in ("llvm.call", "func.call_indirect", "call_indirect"))
        for op in (*takers, *filter(self._is_indirect, calls)) if escaping else ():
            if owner := owner_of(op):
                self.callees.setdefault(owner, set()).update(escaping)
        return escaping

    def _is_indirect(self, call: Operation) -> bool:
        try:
            return not self.symbols.decoder.form(call).symbol
        except InputError:
            return False

    @property
    def targets(self) -> Targets:
        if self._targets is None:
            self._targets = Targets(self.symbols)
        return self._targets

    def name(self, function: Operation) -> str:
        named = next((op for op in (function, *function.ancestors()) if op.is_function), function)
        try:
            return self.symbols.decoder.form(named).symbol
        except InputError:
            return ""

    def op_at(self, offset: int) -> Operation | None:
        """The op that starts there."""
        ops = self.module.ops
        index = bisect_left(ops, offset, key=attrgetter("start"))
        return ops[index] if index < len(ops) and ops[index].start == offset else None

    def run_by(self, function: Operation) -> set[Operation]:
        """A function, and those that it calls, directly or not."""
        return reached([function], lambda caller: self.callees.get(caller, ()))

    @cached_property
    def kernels(self) -> list[Operation]:
        """The functions that run a transfer op, but for those that only direct calls lead to."""
        if not self.callees:
            return list(self.holders)
        called = set().union(*self.callees.values())

        def urgency(function: Operation) -> int:
            """A private function that nothing calls is dead, unless only it leads to some transfer."""
            try:
                return 2 if function in called else int(is_private(self.symbols.decoder.form(function)))
            except InputError:
                return 0

        chosen: list[Operation] = []
        covered: set[Operation] = set()
        for function in sorted(
            self.holders.keys() | self.callees.keys(), key=lambda op: (urgency(op), op.start)
        ):
            holders = self.run_by(function) & self.holders.keys() if function not in covered else set()
            if holders - covered or (holders and not urgency(function)):
                chosen.append(function)
                covered |= self.run_by(function)
        escaping = {each for each in self.escaping if not self.run_by(each).isdisjoint(self.holders)}
        return sorted({*chosen, *escaping}, key=lambda op: op.start)

    def idle_kernels(self) -> Iterator[Operation]:
        """The kernels that run no transfer op. After a syntax error, that cannot be told."""
        for op in () if self.errors else self.module.named(lambda name: name.endswith(".func")):
            if op.has_body and self.run_by(op).isdisjoint(self.holders):
                with suppress(InputError, GaveUp, RecursionError):
                    if self.targets.declared(op).is_kernel:
                        yield op

    def _shaped(
        self, function: Operation, shape: Shape, options: TargetOptions
    ) -> tuple[WorkgroupSize, SizeBounds | None]:
        """The size to check a launch at, and its bounds if it is assumed."""
        size, bounds = options.workgroup_size or shape.workgroup_size or options.fallback_workgroup_size, None
        if size is None:
            ops = [op for each in self.run_by(function) for op in ops_within(each)]
            bounds = self.targets.size_bounds(function, ops)
            size = bounds.largest or (ASSUMED_THREADS, 1, 1)
        if prod(size) > MAX_THREADS:
            raise GaveUp(
                f"its workgroup of {prod(size):,} threads is more than a chip can run",
                "correct its block size",
            )
        return size, bounds

    def targets_of(self, function: Operation, options: TargetOptions) -> list[Target]:
        """One for each chipset and shape of launch. Raises `GaveUp` for a target that cannot be modelled."""
        declared = self.targets.declared(function)
        names = options.chipsets or declared.chipsets or options.run_chipsets or options.fallback_chipsets
        shapes = dict.fromkeys(
            (*self._shaped(function, shape, options), shape.dynamic_lds_bytes) for shape in declared.shapes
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
