"""A file of AMDGCN assembly, or a disassembly."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from operator import attrgetter

from asynclint.frontends.amdgcn import shape
from asynclint.frontends.amdgcn.code import add_flow
from asynclint.frontends.amdgcn.decoding import Decoder
from asynclint.frontends.amdgcn.entry import KernelEntry, explicit_arguments
from asynclint.frontends.amdgcn.flow import Flow
from asynclint.frontends.amdgcn.jumps import resolve_jumps
from asynclint.frontends.amdgcn.syntax import program
from asynclint.frontends.amdgcn.syntax.detect import is_other_assembly
from asynclint.frontends.amdgcn.syntax.errors import AssemblyError
from asynclint.frontends.amdgcn.syntax.functions import may_precede_function
from asynclint.frontends.amdgcn.syntax.lines import Span
from asynclint.frontends.amdgcn.syntax.reader import read
from asynclint.frontends.amdgcn.text import FunctionOp, Statement, Text
from asynclint.frontends.module import Module
from asynclint.ir.builder import Builder
from asynclint.ir.symbols import Argument, Global
from asynclint.semantics.context import Context
from asynclint.source.chunks import Chunk, Included
from asynclint.source.errors import GaveUp, InputError
from asynclint.source.operations import Operation, WrittenBlock
from asynclint.source.text import Location, Origin, Source
from asynclint.target.launch import Declared, Shape, SizeBounds
from asynclint.target.options import MAX_THREADS

_LDS_WORD = re.compile(r"(?<![a-z])lds(?![a-z0-9])", re.IGNORECASE)


def _function(op: Operation) -> program.Function:
    assert isinstance(op, FunctionOp)
    return op.function


def _may_transfer(item: program.Instruction | program.Undecoded | None) -> bool:
    if not isinstance(item, program.Instruction):
        return item is not None
    if item.mnemonic.startswith(("s_", "v_", "ds_")):
        return False
    if "lds" in item.mnemonic:
        return True
    return _LDS_WORD.search(item.operand_text) is not None and bool(
        (flag := item.modifiers.get("lds")) and flag.value
    )


class AssemblyModule(Module):
    def __init__(self, chunk: Chunk) -> None:
        super().__init__(chunk)
        self.text = Text()
        self.bodies: dict[Operation, range] = {}  # the positions of each function
        self._includes = dict(chunk.includes)
        self._decoder = cache(Decoder)  # for a size of wave
        self._chip: str | None = None
        try:
            self._read(chunk)
        except AssemblyError as error:
            self.errors.append(self._placed(error))
            self.holders.clear()

    def _include(self, name: str) -> str:
        found = self._includes.get(name, Included("", "its name is not written out in full"))
        if found.problem:
            raise OSError(found.problem)
        return found.text

    def _read(self, chunk: Chunk) -> None:
        if is_other_assembly(chunk.text):
            return
        parsed = read(chunk.text, self._include)
        self._chip = parsed.chip
        for function in parsed.functions:
            first = function.body[0]
            places = (first.span, *(() if isinstance(first, program.Label) else first.uses))
            op = FunctionOp(
                function, next((each for each in places if each.file is None), self._inclusion(first.span))
            )
            body = self.bodies[op] = self.text.add(function.body, op)
            op.regions = ([WrittenBlock("", "", self.text.ops[body.start : body.stop], op.start)],)  # type: ignore[arg-type]
        self.ops = sorted(
            (each for op in self.bodies for each in (op, *op.children())), key=attrgetter("start")
        )
        resolve_jumps(self.text)
        self._link()

    def _link(self) -> None:
        """Notes transfers and calls. To jump or run into another function counts as a call."""
        text, functions = self.text, list(self.bodies)
        for item, op in zip(text.items, text.ops, strict=True):
            if _may_transfer(item):
                self.note_transfer(op)
        for source, target in text.jumps.items():
            callee = text.ops[target].parent or text.ops[target]
            if callee is not text.ops[source].parent:
                self.note_call(text.ops[source], [callee])
        for function, following in pairwise(functions):
            last = _function(function).body[-1]
            if _function(following).kernel is None and (
                isinstance(last, program.Label) or not may_precede_function(last)
            ):
                self.calls.add_edge(function, following)

    def _inclusion(self, span: Span) -> Span:
        """The place in the main file that stands for one in an included file."""
        named = re.search(rf'\.include\s+"{re.escape(span.file or "")}"', self.source.text, re.IGNORECASE)
        found = named or re.search(r"\.include\b.*", self.source.text, re.IGNORECASE)
        return Span(*found.span()) if found else Span(0, 0)

    def _origin(self, span: Span) -> Origin:
        assert span.file is not None
        return Origin(span.file, *Source(self._includes[span.file].text).position(span.start))

    def _placed(self, error: AssemblyError) -> InputError:
        if error.file is None:
            return InputError(error.message, error.offset)
        span = Span(error.offset, error.offset, error.file)
        message = f"{error.message}, at line {self._origin(span).line} of `{error.file}`"
        return InputError(message, self._inclusion(span).start)

    @contextmanager
    def _placing_errors(self) -> Iterator[None]:
        """Operands are parsed only when they are needed."""
        try:
            yield
        except AssemblyError as error:
            raise self._placed(error) from None

    def functions(self) -> Iterable[Operation]:
        return self.bodies

    def name(self, function: Operation) -> str:
        return _function(function).name or "(no name)"

    def is_private(self, function: Operation) -> bool:
        return _function(function).kernel is None

    def arguments(self, function: Operation) -> list[Argument]:
        kernel = _function(function).kernel
        return [argument for _, argument in explicit_arguments(kernel)] if kernel else []

    def declared(self, function: Operation) -> Declared:
        kernel = _function(function).kernel
        chipsets = (self._chip,) if self._chip else ()
        if kernel is None:
            return Declared(chipsets, (Shape(None, None),), None, is_kernel=False)
        with self._placing_errors():
            wave_size = kernel.wave_size or shape.wave_size(_function(function))
        return Declared(chipsets, (Shape(kernel.workgroup_size, None),), wave_size, is_kernel=True)

    def size_bounds(self, function: Operation, ops: list[Operation]) -> SizeBounds:
        """The bound counts threads, and gives no shape."""
        kernel = _function(function).kernel
        with self._placing_errors():
            read = shape.first_read_of_y_or_z(_function(function), self._chip or "gfx950")
        if read is not None:
            reason = "it reads a thread id along y or z, and the file does not give the workgroup's shape"
            op = next((each for each in ops if isinstance(each, Statement) and each.item is read), function)
            raise GaveUp(reason, "pass it with `--workgroup-size`, such as `64,4`", op)
        most = kernel.max_workgroup_size if kernel else None
        return SizeBounds(1, (min(most, MAX_THREADS), 1, 1) if most else None)

    def find_global(self, name: str, user: Operation) -> Global | None:
        return None

    def add_code(self, builder: Builder, context: Context, function: Operation) -> None:
        context.is_machine_code = True
        kernel = _function(function).kernel
        if kernel is None:
            reason = f"`{self.name(function)}` is no kernel, and no kernel here is known to call it"
            builder.add_unknown(builder.entry, function, reason, "check it with its kernel, or inline it")
            builder.link(builder.entry, builder.exit)
            return
        with self._placing_errors():
            decoder = self._decoder(context.launch.wave_size)
            flow = Flow(self.text, self.bodies[function].start, decoder, context.chip)
        entry = KernelEntry(context, function, kernel, flow)
        add_flow(builder, context, flow, entry, builder.entry, builder.exit)

    def _origins(self, item: program.Instruction | program.Undecoded) -> Iterator[Origin]:
        if item.span.file is not None:
            yield self._origin(item.span)
        location = item.location if isinstance(item, program.Instruction) else None
        while location is not None:
            yield Origin(location.file, location.line, location.column or 1)
            location = location.inlined_at

    def locate(self, op: Operation) -> Location:
        return self.source.locate(
            op.start, op.end, tuple(self._origins(op.item)) if isinstance(op, Statement) else ()
        )

    def expansions(self, op: Operation) -> list[Location]:
        uses = op.item.uses if isinstance(op, Statement) else ()
        return [
            self.source.locate(use.start, use.end)
            for use in uses
            if use.file is None and use.start != op.start
        ]
