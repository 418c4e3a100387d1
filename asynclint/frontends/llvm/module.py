"""A scanned module of LLVM IR."""

import re
from collections.abc import Iterable

from asynclint.frontends.llvm import targets
from asynclint.frontends.llvm.code import add_kernel
from asynclint.frontends.llvm.decoder import Decoder, opcode_of
from asynclint.frontends.llvm.symbols import Symbols
from asynclint.frontends.llvm.syntax.lexical import NAME, STRING, unquote
from asynclint.frontends.llvm.syntax.metadata import attachments, split_attachments
from asynclint.frontends.llvm.syntax.scanner import Scanner
from asynclint.frontends.llvm.syntax.tree import Entities, Statement
from asynclint.frontends.module import Module
from asynclint.ir.builder import Builder
from asynclint.ir.symbols import Argument, Global
from asynclint.semantics.context import Context
from asynclint.semantics.intrinsics import opcode_of_callee
from asynclint.semantics.transfer_ops import is_transfer, names_assembly_transfer
from asynclint.source.chunks import Chunk
from asynclint.source.errors import InputError
from asynclint.source.operations import Operation
from asynclint.source.text import Location
from asynclint.target.launch import Declared, SizeBounds

_SYMBOL = re.compile(rf"@({NAME})(\s*\()?|{STRING}")
_ASSEMBLY_TEXT = re.compile(rf"\basm\b[\w\s]*({STRING})")


def statement(op: Operation) -> Statement:
    """An op that a module of this front end has given out."""
    assert isinstance(op, Statement)
    return op


def _is_transfer(op: Statement) -> bool:
    if op.name == "asm":
        return any(names_assembly_transfer(unquote(text)) for text in _ASSEMBLY_TEXT.findall(op.text))
    if op.symbol:
        return is_transfer(opcode_of(op))
    return any(is_transfer(opcode_of_callee(unquote(name)) or "") for name, _ in _SYMBOL.findall(op.text))


class LlvmModule(Module):
    def __init__(self, chunk: Chunk) -> None:
        super().__init__(chunk)
        self.entities = Entities()
        self.decoder = Decoder(self.entities)
        self.symbols = Symbols(self.decoder)
        try:
            Scanner(chunk.text, self.entities, self.decoder.check).scan()
        except InputError as error:
            # What follows the fault, such as a kernel's attributes, may change any verdict.
            self.errors.append(error)
            return
        self.ops = self.entities.ops
        self.llvm_version = targets.llvm_version(self.decoder.metadata)
        self._link()

    def _link(self) -> None:
        """Notes transfers and calls. Taking a function's address, or calling a value, counts as a call."""
        indirect = []
        has_several = len(list(self.functions())) > 1
        for op in self.entities.ops:
            names_symbol = "@" in op.text
            if op.parent is not None and (names_symbol or op.keyword == "call"):
                if _is_transfer(op):
                    self.note_transfer(op)
                elif opcode_of(op) == "call" and (callee := self.symbols.body_of(op.symbol)):
                    self.note_call(op, [callee])
                elif op.name == "call" and not op.symbol:
                    indirect.append(op)
            if has_several and names_symbol and (taken := self._addresses_taken(op)):
                self.escaping.update(taken)
                self.note_call(op, taken)
        for op in indirect:
            self.note_call(op, self.escaping)

    def _addresses_taken(self, op: Statement) -> list[Statement]:
        if op.keyword == "global" and (op.symbol.startswith("llvm.") or self.symbols.body_of(op.symbol)):
            return []  # a list for the linker, or an alias
        names = (name for name, bracket in _SYMBOL.findall(op.text) if not (bracket and op.symbol))
        return [function for name in names if name and (function := self.symbols.body_of(unquote(name)))]

    def functions(self) -> Iterable[Operation]:
        return (op for op in self.entities.symbols.values() if op.has_body)

    def name(self, function: Operation) -> str:
        return statement(function).symbol

    def is_private(self, function: Operation) -> bool:
        keywords = self.symbols.header(statement(function)).keywords
        return "amdgpu_kernel" not in keywords and not keywords.isdisjoint(("private", "internal"))

    def arguments(self, function: Operation) -> list[Argument]:
        return self.symbols.header(statement(function)).arguments

    def declared(self, function: Operation) -> Declared:
        header = self.symbols.header(statement(function))
        try:
            return targets.declared(header, self.entities.triple, self.decoder.metadata)
        except InputError as error:
            raise InputError(str(error), function.start) from None

    def size_bounds(self, function: Operation, ops: list[Operation]) -> SizeBounds:
        return targets.size_bounds(self.symbols.header(statement(function)), map(statement, ops))

    def find_global(self, name: str, user: Operation) -> Global | None:
        return self.symbols.find_global(name)

    def add_code(self, builder: Builder, context: Context, function: Operation) -> None:
        add_kernel(builder, self.decoder, self.symbols, statement(function))

    def locate(self, op: Operation) -> Location:
        """An instruction's range leaves its metadata out."""
        text = statement(op).text
        code, rest = (text, text) if op.may_be_kernel else split_attachments(text)
        origins = self.decoder.metadata.origins(attachments(rest).get("dbg", ""))
        return self.source.locate(op.start, op.end - len(text) + len(code.rstrip()), origins)
