"""Edits the text of a parsed chunk: replaces ops, and adds lines after a value's definition."""

import re
from itertools import count
from typing import NamedTuple

from asynclint.frontends.mlir.instruction import result_names
from asynclint.frontends.mlir.module import MlirModule
from asynclint.frontends.mlir.syntax.form import full_text, plain_name, split_location, ssa_names
from asynclint.frontends.mlir.syntax.symbols import block_parameters, function_parameters
from asynclint.frontends.mlir.syntax.tree import Block, Statement
from asynclint.ir.types import UNKNOWN, Type
from asynclint.source.errors import InputError
from asynclint.source.patches import Patch, PatchedText

_REST_OF_LINE = re.compile(r"[ \t]*(?://[^\n]*)?(?=\n)")
_MAX_INDENT = 200


class Definition(NamedTuple):
    """Where a value comes from. A block's own argument has no `op`."""

    name: str
    block: int  # the offset of the block's first op
    op: Statement | None
    owner: Statement  # of the region


class Editor:
    def __init__(self, module: MlirModule) -> None:
        self.module = module
        self.text = module.source.text
        self._prefix = next(p for n in count() if (p := f"%low{n or ''}_") not in self.text)
        self._serial = count()
        self._homes: dict[Statement, tuple[list[Block], Block, int]] = {}
        self._names: dict[int, dict[str, Definition]] = {}
        self._patches: list[Patch] = []

    def fresh(self) -> str:
        return f"{self._prefix}{next(self._serial)}"

    def _home(self, op: Statement, owner: Statement) -> tuple[list[Block], Block, int]:
        if op not in self._homes:
            for region in owner.regions:
                for block in region:
                    self._homes.update({each: (region, block, n) for n, each in enumerate(block.ops)})
        return self._homes[op]

    def _defined_in(self, region: list[Block], owner: Statement) -> dict[str, Definition]:
        if id(region) not in self._names:
            found = self._names[id(region)] = {}
            for block in (each for each in region if each.ops):
                start = block.ops[0].start
                found.update(
                    {name: Definition(name, start, None, owner) for name in ssa_names(block.arguments)}
                )
                for op in block.ops:
                    found.update({name: Definition(name, start, op, owner) for name in result_names(op)})
        return self._names[id(region)]

    def definition(self, name: str, user: Statement) -> Definition:
        name, inner = plain_name(name), user
        later = mentioned = None
        for owner in user.ancestors():
            region, block, _ = self._home(inner, owner)
            found = self._defined_in(region, owner).get(name)
            if found and (found.op.start if found.op else found.block - 1) < inner.start:
                return found
            # Text may name a value before a later block defines it.
            later = later or (found if found and found.block != block.ops[0].start else None)
            if name in ssa_names(text := full_text(owner)) and region[0].ops:
                mentioned = Definition(name, region[0].ops[0].start, None, owner)
                if re.search(rf"{re.escape(name)}\s*=", text):
                    return mentioned
            if (inner := owner).is_function:
                break
        if found := later or mentioned:
            return found
        raise InputError(f"`{name}` is not defined", user.start)

    def result_of(self, op: Statement) -> Definition:
        assert op.parent is not None
        return Definition(op.results, self._home(op, op.parent)[1].ops[0].start, op, op.parent)

    def type_of(self, definition: Definition) -> Type:
        """As far as the definition's text shows it."""
        decoder, owner = self.module.symbols.decoder, definition.owner
        if definition.op:
            return decoder.form(definition.op).result if definition.op.results == definition.name else UNKNOWN
        declared = function_parameters(owner, decoder) if owner.is_function else []
        declared += [
            p for region in owner.regions for block in region for p in block_parameters(block, decoder)
        ]
        return next((each.type for each in declared if each.name == definition.name), UNKNOWN)

    def _line_break(self, offset: int) -> str:
        before = self.text[max(offset - _MAX_INDENT, 0) : offset].rpartition("\n")[2]
        return "\n" + before[: len(before) - len(before.lstrip())]

    def add_after(self, definition: Definition, line: str) -> None:
        """Adds a line behind a definition, ahead of those added earlier, as upstream's rewriter does."""
        op, at = definition.op, definition.block
        if op is not None and not op.regions:
            comment = _REST_OF_LINE.match(self.text, op.end)
            at, line = comment.end() if comment else op.end, self._line_break(op.start) + line
            line += "" if comment else " "
        else:
            if op is not None:
                _, block, number = self._home(op, definition.owner)
                if number + 1 == len(block.ops):
                    raise InputError("this block lacks its terminator", op.start)
                at = block.ops[number + 1].start
            line += self._line_break(at)
        self._patches.append(Patch(at, at, line))

    def replace(self, op: Statement, lines: list[str]) -> None:
        location = split_location(op.text)[1]
        text = self._line_break(op.start).join(f"{line} {location}".rstrip() for line in lines)
        self._patches.append(Patch(op.start, op.end, text))

    def result(self) -> str:
        return PatchedText(self.text, reversed(self._patches)).text
