"""Adds a function's blocks to a kernel's graph."""

from collections.abc import Iterator
from functools import partial
from math import inf

from asynclint.frontends.llvm.decoder import BOOL, Decoder, opcode_of
from asynclint.frontends.llvm.instruction import LazyInstruction, Scope
from asynclint.frontends.llvm.symbols import Symbols, number_after
from asynclint.frontends.llvm.syntax.lexer import VOID
from asynclint.frontends.llvm.syntax.lexical import unquote
from asynclint.frontends.llvm.syntax.metadata import split_attachments
from asynclint.frontends.llvm.syntax.scanner import TERMINATORS
from asynclint.frontends.llvm.syntax.tree import Local, Statement, Typed
from asynclint.ir.builder import Block, Builder
from asynclint.ir.instruction import Details, Instruction, Phi, constant
from asynclint.ir.symbols import Argument
from asynclint.ir.types import Type
from asynclint.ir.values import Value
from asynclint.semantics.site import Derived, Site
from asynclint.source.errors import GaveUp, InputError


def _input(argument: Argument, site: Site) -> Value:
    return site.context.input(argument.name, argument.type, site.op)


def add_kernel(builder: Builder, decoder: Decoder, symbols: Symbols, function: Statement) -> None:
    declared = symbols.header(function).arguments
    arguments: list[Instruction] = [
        Derived(function, partial(_input, each), (), each.type) for each in declared
    ]
    _Body(builder, decoder, symbols, function, arguments).add(builder.entry)


class _Body:
    """One function, for one call of it."""

    def __init__(
        self,
        builder: Builder,
        decoder: Decoder,
        symbols: Symbols,
        function: Statement,
        arguments: list[Instruction],
    ) -> None:
        self.builder, self.decoder, self.symbols, self.function = builder, decoder, symbols, function
        self.header = symbols.header(function)
        self.scope = Scope(decoder)
        self.scope.values.update(
            zip((each.name[1:] for each in self.header.arguments), arguments, strict=True)
        )
        self.blocks: dict[str, Block] = {}  # where each starts, but for the entry
        # The phis of each block, with the names in their text and what each predecessor passes.
        self.phis: dict[str, list[tuple[Phi, list[str], dict[str, Typed]]]] = {}
        self.results: dict[Statement, Phi] = {}  # of calls

    def add(self, entry: Block) -> None:
        bodies = list(self._declare())  # a value may be used above its definition
        for argument in self.header.arguments:
            if (bounds := self.header.ranges.get(argument.name[1:])) is not None:
                self._assume_within(entry, self.scope.values[argument.name[1:]], argument.type, bounds)
        for label, instructions, last in bodies:
            block = self.blocks.get(label, entry)
            for instruction in instructions:
                block = self._add(block, instruction)
            self._end(block, label, last)

    def _declare(self) -> Iterator[tuple[str, list[LazyInstruction], Statement]]:
        """Names each block and value. Gives each block's label, its instructions, and its terminator."""
        values, unnamed = self.scope.values, 0
        for name in values:
            unnamed = number_after(name, unnamed)
        for written in self.function.blocks:
            label = written.label or str(unnamed)
            if label in self.phis:
                raise InputError(f"the block `{label}` is defined twice", written.start)
            if self.phis:
                self.blocks[label] = self.builder.block(written.ops[0])
            self.phis[label], unnamed = [], number_after(label, unnamed)
            instructions = []
            for op in written.ops:
                value: Instruction
                if op.keyword == "phi":
                    value = self._phi(op, label)
                else:
                    value = LazyInstruction(op, self.scope)
                    if op.keyword not in TERMINATORS and not op.symbol.startswith("llvm.dbg."):
                        instructions.append(value)
                    if value.opcode == "call" and op.results:
                        value = self.results[op] = self.builder.phi(op, op.results, value.details.type)
                if op.results:
                    name = unquote(op.results[1:])
                    if values.setdefault(name, value) is not value:
                        raise InputError(f"`{op.results}` is defined twice", op.start)
                    unnamed = number_after(name, unnamed)
            yield label, instructions, written.ops[-1]

    def _phi(self, op: Statement, label: str) -> Phi:
        if label not in self.blocks:
            raise InputError("the entry block cannot have a `phi`", op.start)
        form, names = self.decoder.decode(op)
        sources = (names[each.position] for each in form.parsed.labels)
        phi = self.builder.phi(op, op.results, form.details.type)
        self.phis[label].append((phi, names, dict(zip(sources, form.parsed.operands, strict=True))))
        return phi

    def _place_constants(self, block: Block) -> None:
        for each in self.scope.constants:
            self.builder.add(block, each)
        self.scope.constants.clear()

    def _add(self, block: Block, instruction: LazyInstruction) -> Block:
        """Returns the block in which control goes on."""
        op = instruction.op
        if op.text.count("@") > bool(op.symbol) or "addrspacecast" in op.text:
            self.scope.constants.clear()
            instruction.known_operands()
            self._place_constants(block)
        if instruction.opcode == "call":
            return self._call(block, instruction)
        self.builder.add(block, instruction)
        if "!noundef" in op.text and (bounds := instruction.form.assumed):
            self._assume_within(block, instruction, instruction.details.type, bounds)
        return block

    def _compare(
        self, block: Block, op: Statement, predicate: str, value: Instruction, other: Typed
    ) -> Instruction:
        assert isinstance(other.value, int)
        details = Details(BOOL, (other.type, other.type), {"predicate": predicate})
        comparison = Instruction("icmp", op, (value, constant(op, other.value, other.type)), details)
        self.builder.add(block, comparison)
        return comparison

    def _assume_within(
        self, block: Block, value: Instruction, type_: Type, bounds: tuple[int, float]
    ) -> None:
        op = value.op if isinstance(value, LazyInstruction) else self.function
        for predicate, bound in zip(("sge", "sle"), bounds, strict=True):
            if bound != inf:
                holds = self._compare(block, op, predicate, value, Typed(type_, int(bound)))
                self.builder.add(block, Instruction("assume", op, (holds,)))

    def _call(self, block: Block, call: LazyInstruction) -> Block:
        op = call.op
        results = [self.results[op]] if op in self.results else []
        if (callee := self.symbols.body_of(op.symbol)) is None:
            if op.symbol and self.symbols.find(op.symbol) is None:
                raise InputError(f"`@{op.symbol}` is not defined", op.start)
            return self.builder.call_unknown(block, call, results)
        header = self.symbols.header(callee)
        if [each.type for each in header.arguments] != call.details.operand_types:
            raise call.error(f"passes `@{op.symbol}` other values than it takes")
        here = self.symbols.attributes(split_attachments(op.text)[0].rpartition(")")[2])
        stays = "noinline" in header.attributes and "alwaysinline" not in here

        def add_body(entry: Block) -> None:
            _Body(self.builder, self.decoder, self.symbols, callee, call.operands).add(entry)

        return self.builder.call(block, call, results, callee, add_body, stays)

    def _end(self, block: Block, label: str, op: Statement) -> None:
        if opcode_of(op) != op.keyword:
            raise GaveUp(f"the branch `{op.keyword}` is not modelled", "use `br` or `switch`", op)
        form, names = self.decoder.decode(op)
        operands = form.parsed.operands
        if op.keyword == "unreachable":
            self.builder.add(block, Instruction("trap", op))
            self.builder.leave(block, [Instruction("undef", op, (), Details(VOID))])
            return
        jump = partial(self._jump, label, op, names)
        if op.keyword == "br" and len(operands) == 1:
            jump(block, operands[0])
            return
        self.scope.constants.clear()
        values = [self.scope.operand(op, each, names) for each in operands[:1]]
        self._place_constants(block)
        if op.keyword == "ret":
            self.builder.leave(block, values)
        elif op.keyword == "br":
            for side, target in zip(self.builder.branch(block, op, values[0]), operands[1:], strict=True):
                jump(side, target)
        else:
            for case, target in zip(operands[2::2], operands[3::2], strict=True):
                taken, block = self.builder.branch(block, op, self._compare(block, op, "eq", values[0], case))
                jump(taken, target)
            jump(block, operands[1])

    def _jump(self, source: str, op: Statement, names: list[str], block: Block, written: Typed) -> None:
        assert isinstance(written.value, Local)
        target = names[written.value.position]
        if target not in self.blocks:
            raise InputError(f"`{op.name}` jumps to `%{target}`, which is not a later block", op.start)
        self.scope.constants.clear()
        values = []
        for phi, phi_names, passed in self.phis[target]:
            assert isinstance(phi.op, Statement)
            if source not in passed:
                raise phi.error(f"has no value for its predecessor `%{source}`")
            values.append(self.scope.operand(phi.op, passed[source], phi_names))
        self._place_constants(block)
        self.builder.link(block, self.blocks[target], (phi for phi, _, _ in self.phis[target]), values)
