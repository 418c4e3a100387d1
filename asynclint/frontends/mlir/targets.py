"""Finds a kernel's chipset and launch shape in the attributes of each producer."""

import re
from collections.abc import Iterator
from math import inf, prod

from asynclint.frontends.mlir.ranges import stated_range
from asynclint.frontends.mlir.syntax.attributes import integer, integers, parameters, string
from asynclint.frontends.mlir.syntax.form import clause_in, full_text, split_location, ssa_names
from asynclint.frontends.mlir.syntax.symbols import SymbolTable, is_private
from asynclint.frontends.mlir.syntax.tree import Part, Statement
from asynclint.ir.instruction import Operand
from asynclint.source.operations import entry_ops, ops_beside
from asynclint.target.hints import attribute_chipsets
from asynclint.target.launch import Declared, Shape, SizeBounds
from asynclint.target.options import MAX_THREADS, WorkgroupSize

_KERNEL_MARKS = {"kernel", "gpu.kernel", "rocdl.kernel", "amdgpu_kernelcc", "translation_info"}
_SIZE_KEYS = ("known_block_size", "gpu.known_block_size", "rocdl.reqd_work_group_size", "workgroup_size")
_EXPORTS = ("hal.executable.export", "stream.executable.export", "iree_codegen.dispatch_config")
_CONSTANTS = ("arith.constant", "llvm.mlir.constant", "index.constant")
_FLAT_LIMITS = re.compile(r'amdgpu-flat-work-group-size"\s*[,=]\s*"([^"]*)"')
_THREAD_ID = re.compile(r"gpu\.thread_id|rocdl\.workitem\.id\.(.)")


def _size(numbers: list[int]) -> WorkgroupSize | None:
    x, y, z = (*numbers, 1, 1, 1)[:3]
    return (x, y, z) if numbers and min(x, y, z) > 0 else None


def _is_module(op: Statement) -> bool:
    return op.name.endswith("module")


class Targets:
    """Reads the target of each function in one chunk."""

    def __init__(self, symbols: SymbolTable) -> None:
        self.symbols = symbols
        self.decoder = symbols.decoder
        self._references: dict[str, list[Statement]] = {}
        for op in symbols.module.named(lambda name: name in _EXPORTS or name == "gpu.launch_func"):
            for name in self._referenced(op)[-1:]:
                self._references.setdefault(name, []).append(op)

    def _referenced(self, op: Statement) -> list[str]:
        """The names that lead to the function that an op exports or launches."""
        form = self.decoder.form(op)
        if op.name != "gpu.launch_func":
            return [form.symbol]
        path = form.attributes.get("kernel", form.items)
        return [item[1:] for item in path if isinstance(item, str) and item[0] == "@"]

    def _launches(self, launch: Statement, function: Statement) -> bool:
        """Whether a `gpu.launch_func` means this function, and not a namesake in another module."""
        path = self._referenced(launch)
        nest = [function, *function.ancestors()][: len(path)]
        is_near = nest[-1].parent is next(filter(_is_module, launch.ancestors()), None)
        return is_near and [self.decoder.form(op).symbol for op in reversed(nest)] == path

    def _constant(self, name: str, user: Statement) -> int | None:
        for holder in (user, *user.ancestors()):
            for op in ops_beside(holder):
                if op.results == name and op.start < user.start:
                    form = self.decoder.form(op)
                    value = form.attributes.get("value") or (form.brackets("(") or [(form.head,)])[0][0]
                    return integer(value) if op.name in _CONSTANTS else None
        return None

    def _flat_limits(self, function: Statement) -> tuple[int, int | None]:
        """The fewest and the most threads that a function is compiled for."""
        attributes = self.decoder.form(function).attributes
        passed = _FLAT_LIMITS.search(self.decoder.expand(full_text(function)))
        stated = string(attributes.get("rocdl.flat_work_group_size")) or (passed[1] if passed else "")
        if len(limits := re.findall(r"\d{1,9}", stated)) == 2:
            return int(limits[0]), int(limits[1])
        return 1, integer(attributes.get("rocdl.max_flat_work_group_size"))

    def _launch_size(self, op: Statement) -> WorkgroupSize | None:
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

    def _launch_lds(self, op: Statement) -> int | None:
        """The dynamic LDS of a `gpu.launch` or `gpu.launch_func`, if it is constant."""
        form, names = self.decoder.form(op), ssa_names(full_text(op))
        given = form.segments[10] if len(form.segments) > 10 else form.after("dynamic_shared_memory_size")[:1]
        operands = [each for each in given if isinstance(each, Operand) and each.position < len(names)]
        return self._constant(names[operands[0].position], op) if operands else None

    def _attribute_sets(self, function: Statement, exports: list[Statement]) -> Iterator[dict[str, Part]]:
        for op in (function, *exports):
            attributes = self.decoder.form(op).attributes
            yield attributes
            yield parameters(attributes.get("translation_info"))

    def _chipsets(self, function: Statement) -> tuple[str, ...]:
        for op in (function, *function.ancestors()):
            if named := attribute_chipsets(self.decoder.expand(split_location(full_text(op))[0])):
                return named
        return ()

    def declared(self, function: Statement) -> Declared:
        form = self.decoder.form(function)
        references = self._references.get(form.symbol, [])
        exports = [op for op in references if op.name in _EXPORTS and op.parent in list(function.ancestors())]
        size = wave_size = dynamic_lds = None
        is_kernel = bool(exports) or not _KERNEL_MARKS.isdisjoint({*form.keywords, *form.attributes})
        for attributes in self._attribute_sets(function, exports):
            for key in _SIZE_KEYS:
                size = size or _size(integers(attributes.get(key)))
            wave_size = wave_size or integer(attributes.get("subgroup_size"))
        fewest, most = self._flat_limits(function)
        size = size or (_size([fewest]) if fewest == most else None)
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
        launches = [op for op in references if op.name not in _EXPORTS and self._launches(op, function)]
        shapes = [
            Shape(size or self._launch_size(op), dynamic_lds or self._launch_lds(op) or None)
            for op in ([function] if function.name == "gpu.launch" else launches)
        ] or [Shape(size, dynamic_lds or None)]
        return Declared(self._chipsets(function), tuple(dict.fromkeys(shapes)), wave_size, is_kernel)

    def _axis_limits(self, function: Statement, ops: list[Statement]) -> dict[str, int]:
        """The most threads along each axis that has a bound.

        A bound holds only where its op runs, so a loose one beats a tight one that a path may skip.
        """
        entry = set(entry_ops(function))
        loosest: dict[str, float] = {}
        certain: dict[str, float] = {}
        for op in ops:
            if match := _THREAD_ID.fullmatch(op.name):
                form = self.decoder.form(op)
                axis, limit = match[1] or form.dimension, stated_range(form)[1] + 1
                loosest[axis] = max(loosest.get(axis, 0), limit)
                if op in entry and limit < certain.get(axis, inf):
                    certain[axis] = limit
        # Lowerings put the bound of the largest workgroup on every id, so it says nothing.
        return {axis: int(limit) for axis, limit in (loosest | certain).items() if limit < MAX_THREADS}

    def size_bounds(self, function: Statement, ops: list[Statement]) -> SizeBounds:
        """`ops` are those that the function runs."""
        limits, (fewest, most) = self._axis_limits(function, ops), self._flat_limits(function)
        most = min(most, MAX_THREADS) if most else None
        size = _size([limits.get(axis, 1) for axis in "xyz"]) if "x" in limits else None
        if size is None or prod(size) > (most or MAX_THREADS):
            size = _size(sorted(filter(None, (limits.get("x"), most)))[:1])
        return SizeBounds(fewest, size)
