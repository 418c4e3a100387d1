"""A parsed chunk of MLIR."""

from collections.abc import Iterable
from functools import cached_property, partial

from asynclint.frontends.mlir.dialects.arith import elements
from asynclint.frontends.mlir.dialects.llvm import ADDRESSES
from asynclint.frontends.mlir.instruction import opcode_of
from asynclint.frontends.mlir.regions import RegionReader
from asynclint.frontends.mlir.syntax.argument_names import source_names
from asynclint.frontends.mlir.syntax.attributes import integer
from asynclint.frontends.mlir.syntax.chunks import may_hold_transfers
from asynclint.frontends.mlir.syntax.locations import locate
from asynclint.frontends.mlir.syntax.statements import parse_module
from asynclint.frontends.mlir.syntax.symbols import SymbolTable, divisibility, function_parameters, is_private
from asynclint.frontends.mlir.syntax.tree import Part, Statement
from asynclint.frontends.mlir.syntax.types import read_type
from asynclint.frontends.mlir.targets import Targets
from asynclint.frontends.mlir.unread import unread_transfers
from asynclint.frontends.module import Module, Unread
from asynclint.ir.builder import Builder
from asynclint.ir.symbols import Argument, Global
from asynclint.ir.types import UNKNOWN, Type
from asynclint.semantics.context import Context
from asynclint.semantics.transfer_ops import TRANSFER_SETUPS, is_transfer
from asynclint.source.chunks import Chunk
from asynclint.source.errors import InputError
from asynclint.source.operations import Operation
from asynclint.source.text import Location
from asynclint.target.launch import Declared, SizeBounds

_BY_TEXT = ("llvm.call_intrinsic", "llvm.call", "llvm.inline_asm")  # their text tells whether they transfer
_TAKE_ADDRESSES = (*ADDRESSES.split(), "constant")


def statement(op: Operation) -> Statement:
    """An op that a module of this front end has given out."""
    assert isinstance(op, Statement)
    return op


def _moves_data(name: str) -> bool:
    return is_transfer(opcode_of(name)) or opcode_of(name) in TRANSFER_SETUPS


def _initializer(literal: Part, type_: Type) -> list[int] | None:
    count, element = type_.flattened
    number = integer(literal)
    return [number] if number is not None else elements(literal, Type("vector", "", 0, (count,), (element,)))


class MlirModule(Module):
    def __init__(self, chunk: Chunk) -> None:
        super().__init__(chunk)
        self.tree, self.errors = parse_module(chunk.text)
        self.ops = self.tree.ops
        self.symbols = SymbolTable(self.tree)
        self.decoder = self.symbols.decoder
        transfers = set(filter(_moves_data, self.tree.by_name))
        for op in self.tree.named(
            lambda name: name in transfers or name in _BY_TEXT or opcode_of(name) == "call"
        ):
            if opcode_of(op.name) == "call" and (callee := self._named_function(op)):
                self.note_call(op, [callee])
            elif op.name in transfers or (op.name in _BY_TEXT and may_hold_transfers(f"{op.name} {op.text}")):
                self.note_transfer(op)
        self._follow_addresses()

    def _symbol(self, op: Statement) -> str | None:
        """None for a malformed op, which is reported with its function."""
        try:
            return self.decoder.form(op).symbol
        except InputError:
            return None

    def _named_function(self, op: Statement) -> Statement | None:
        try:
            found = self.symbols.find(self.decoder.form(op).symbol, op)
        except InputError:
            return None
        return found if found and found.has_body and found.is_function else None

    def _follow_addresses(self) -> None:
        """Where a function's address is taken, that and any call through a value count as calls of it."""
        if len(self.tree.named(lambda name: name.endswith(".func"))) < 2:
            return
        takers = [op for op in self.tree.named(_TAKE_ADDRESSES.__contains__) if self._named_function(op)]
        self.escaping.update(filter(None, map(self._named_function, takers)))
        if self.escaping:
            calls = self.tree.named(lambda name: opcode_of(name) == "call")
            for op in (*takers, *(each for each in calls if self._symbol(each) == "")):
                self.note_call(op, self.escaping)

    @cached_property
    def _targets(self) -> Targets:
        return Targets(self.symbols)

    def functions(self) -> Iterable[Operation]:
        return (op for op in self.tree.named(lambda name: name.endswith(".func")) if op.has_body)

    @staticmethod
    def _host(function: Operation) -> Statement | None:
        """A `gpu.launch` has the name and the arguments of the function round it."""
        kernel = statement(function)
        return next((op for op in (kernel, *kernel.ancestors()) if op.is_function), None)

    def name(self, function: Operation) -> str:
        return self._symbol(self._host(function) or statement(function)) or ""

    def is_private(self, function: Operation) -> bool:
        return is_private(self.decoder.form(statement(function)))

    def arguments(self, function: Operation) -> list[Argument]:
        host = self._host(function)
        names = source_names(host, self.tree.aliases) if host else {}
        return [
            Argument(
                each.name,
                each.type,
                divisibility(each),
                "llvm.noalias" in each.attributes,
                each.owned,
                names.get(each.name, ""),
            )
            for each in (function_parameters(host, self.decoder) if host else ())
        ]

    def declared(self, function: Operation) -> Declared:
        return self._targets.declared(statement(function))

    def size_bounds(self, function: Operation, ops: list[Operation]) -> SizeBounds:
        return self._targets.size_bounds(statement(function), list(map(statement, ops)))

    def find_global(self, name: str, user: Operation) -> Global | None:
        op = self.symbols.find(name, statement(user))
        if op is None or op.is_function:
            return Global(op, UNKNOWN, op.has_body) if op else None
        form = self.decoder.form(op)
        stated = form.attributes.get("global_type") or form.attributes.get("type")
        type_ = read_type(stated) if stated else form.result
        literal = form.attributes.get("initial_value") or form.attributes.get("value") or form.after("=")
        literal = literal or next((parts[0] for parts in form.brackets("(") if parts), ())
        is_table = "constant" in form.keywords and (op.has_body or literal)
        return Global(op, type_, elements=partial(_initializer, literal, type_) if is_table else None)

    def add_code(self, builder: Builder, context: Context, function: Operation) -> None:
        RegionReader(builder, context, self.symbols).add_kernel(statement(function))

    def locate(self, op: Operation) -> Location:
        return locate(statement(op), self.source, self.tree.aliases)

    def unread(self) -> Iterable[Unread]:
        return (Unread(op, stage.name, stage.instead) for op, stage in unread_transfers(self.tree))
