"""Finds a kernel's chipset and launch shape in the attributes of each producer."""

import re
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from asynclint.ir.attributes import integer, integers, parameters, string
from asynclint.ir.form import clause_in, full_text, split_location, ssa_names
from asynclint.ir.symbols import SymbolTable, is_private
from asynclint.syntax.tree import Operand, Operation, Part
from asynclint.target.chips import Chip
from asynclint.target.hints import attribute_chipsets
from asynclint.target.options import MAX_THREADS, WorkgroupSize

_KERNEL_MARKS = {"kernel", "gpu.kernel", "rocdl.kernel", "amdgpu_kernelcc", "translation_info"}
_SIZE_KEYS = ("known_block_size", "gpu.known_block_size", "rocdl.reqd_work_group_size", "workgroup_size")
_EXPORTS = ("hal.executable.export", "stream.executable.export", "iree_codegen.dispatch_config")
_CONSTANTS = ("arith.constant", "llvm.mlir.constant", "index.constant")
_THREAD_ID = re.compile(r"gpu\.thread_id|rocdl\.workitem\.id\.(.)")


class Launch(NamedTuple):
    chip: Chip
    workgroup_size: WorkgroupSize
    wave_size: int
    is_kernel: bool
    dynamic_lds_bytes: int | None = None


class Declared(NamedTuple):
    """What the file says about one function."""

    chipsets: tuple[str, ...]
    workgroup_size: WorkgroupSize | None
    wave_size: int | None
    is_kernel: bool
    dynamic_lds_bytes: int | None


def _size(numbers: list[int]) -> WorkgroupSize | None:
    x, y, z = (*numbers, 1, 1, 1)[:3]
    return (x, y, z) if numbers and min(x, y, z) > 0 else None


def _flat_limits(attributes: dict[str, Part]) -> list[int]:
    """The fewest and the most threads that a function is compiled for."""
    limits = re.findall(r"\d{1,9}", string(attributes.get("rocdl.flat_work_group_size")) or "")
    return list(map(int, limits)) if len(limits) == 2 else []


class Targets:
    """Reads the target of each function in one chunk."""

    def __init__(self, symbols: SymbolTable) -> None:
        self.symbols = symbols
        self.decoder = symbols.decoder
        self._references: dict[str, list[Operation]] = {}
        for op in symbols.module.named(lambda name: name in _EXPORTS or name == "gpu.launch_func"):
            self._references.setdefault(self._referenced(op), []).append(op)

    def _referenced(self, op: Operation) -> str:
        form = self.decoder.form(op)
        if op.name != "gpu.launch_func":
            return form.symbol
        path = form.attributes.get("kernel", form.items)
        return next((item[1:] for item in reversed(path) if isinstance(item, str) and item[0] == "@"), "")

    def _constant(self, name: str, user: Operation) -> int | None:
        for holder in (user, *user.ancestors()):
            for op in self.symbols.siblings(holder):
                if op.results == name:
                    form = self.decoder.form(op)
                    value = form.attributes.get("value") or (form.brackets("(") or [(form.head,)])[0][0]
                    return integer(value) if op.name in _CONSTANTS else None
        return None

    def _launch_size(self, op: Operation) -> WorkgroupSize | None:
        """The block size of a `gpu.launch` or `gpu.launch_func`, if it is constant."""
        form, names = self.decoder.form(op), ssa_names(full_text(op))
        if op.generic:
            operands = [segment[0] for segment in form.segments[4:7] if segment]
        else:
            sizes = clause_in(form.after("threads"), "in")
            operands = [part[-1] for part in sizes if part and isinstance(part[-1], Operand)]
        numbers = [
            self._constant(names[each.position], op) for each in operands if each.position < len(names)
        ]
        return _size([number or 0 for number in numbers])

    def _launch_lds(self, op: Operation) -> int | None:
        """The dynamic LDS of a `gpu.launch` or `gpu.launch_func`, if it is constant."""
        form, names = self.decoder.form(op), ssa_names(full_text(op))
        given = form.segments[10] if len(form.segments) > 10 else form.after("dynamic_shared_memory_size")[:1]
        operands = [each for each in given if isinstance(each, Operand) and each.position < len(names)]
        return self._constant(names[operands[0].position], op) if operands else None

    def _attribute_sets(self, function: Operation, exports: list[Operation]) -> Iterator[dict[str, Part]]:
        for op in (function, *exports):
            attributes = self.decoder.form(op).attributes
            yield attributes
            yield parameters(attributes.get("translation_info"))

    def _chipsets(self, function: Operation) -> tuple[str, ...]:
        for op in (function, *function.ancestors()):
            if named := attribute_chipsets(self.decoder.expand(split_location(full_text(op))[0])):
                return named
        return ()

    def declared(self, function: Operation) -> Declared:
        form = self.decoder.form(function)
        references = self._references.get(form.symbol, [])
        exports = [op for op in references if op.name in _EXPORTS and op.parent in list(function.ancestors())]
        size = wave_size = dynamic_lds = None
        is_kernel = bool(exports) or not _KERNEL_MARKS.isdisjoint({*form.keywords, *form.attributes})
        for attributes in self._attribute_sets(function, exports):
            for key in _SIZE_KEYS:
                size = size or _size(integers(attributes.get(key)))
            limits = _flat_limits(attributes)
            size = size or (_size(limits[:1]) if len(set(limits)) == 1 else None)
            wave_size = wave_size or integer(attributes.get("subgroup_size"))
        is_kernel = is_kernel or size is not None or function.name == "gpu.launch"
        for op in function.ancestors():
            attributes = self.decoder.form(op).attributes
            if warps := integer(attributes.get("ttg.total-num-warps") or attributes.get("ttg.num-warps")):
                wave_size = integer(attributes.get("ttg.threads-per-warp")) or 32
                size = size or _size([warps * wave_size])
                dynamic_lds = integer(attributes.get("ttg.shared"))
                is_kernel = is_kernel or not is_private(form)
        texts = (self.decoder.expand(full_text(op)) for op in (function, *function.ancestors()))
        wave_size = wave_size or (64 if any("+wavefrontsize64" in text for text in texts) else None)
        launches = [op for op in (function, *references) if op.name.startswith("gpu.launch")]
        sizes = {self._launch_size(op) for op in launches} if size is None else set()
        size = sizes.pop() if len(sizes) == 1 else size
        amounts = {self._launch_lds(op) for op in launches}
        dynamic_lds = dynamic_lds or (amounts.pop() if len(amounts) == 1 else None) or None
        return Declared(self._chipsets(function), size, wave_size, is_kernel, dynamic_lds)

    def bounded_size(self, ops: list[Operation], most: int) -> WorkgroupSize | None:
        """The size that upper bounds suggest. `ops` starts with the function, and `most` is the default."""
        limits: dict[str, int] = {}
        for op in ops:
            if match := _THREAD_ID.fullmatch(op.name):
                form = self.decoder.form(op)
                span = [n for part in form.clause("range") for n in part if isinstance(n, int)]
                if (
                    limit := form.number("upper_bound")
                    or (span or integers(form.attributes.get("range")) or [0])[-1]
                ):
                    limits[match[1] or form.dimension] = limit
        size = _size([limits.get(axis, 1) for axis in "xyz"]) if "x" in limits else None
        if size and prod(size) < MAX_THREADS:  # a bound of the largest workgroup says nothing
            return size
        flat = _flat_limits(self.decoder.form(ops[0]).attributes)[1:]
        return _size([min(most, limits.get("x", most), *flat)])
