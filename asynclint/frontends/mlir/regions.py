"""Turns a kernel's regions, branches and calls into blocks of instructions."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from asynclint.frontends.mlir import control
from asynclint.frontends.mlir.dialects.vector import masked_op
from asynclint.frontends.mlir.entry import entry_scope
from asynclint.frontends.mlir.grid import stated_grid
from asynclint.frontends.mlir.instruction import MlirInstruction, Scope, result_names
from asynclint.frontends.mlir.registry import CONTROL, OpSite
from asynclint.frontends.mlir.syntax.form import ssa_names
from asynclint.frontends.mlir.syntax.symbols import (
    SymbolTable,
    attributions,
    block_parameters,
    function_parameters,
)
from asynclint.frontends.mlir.syntax.tree import Region, Statement
from asynclint.ir.builder import Block, Builder
from asynclint.ir.instruction import Details, Instruction, Phi
from asynclint.semantics.context import Context
from asynclint.semantics.site import Derived, computed, placed
from asynclint.source.errors import InputError
from asynclint.symbolic.arithmetic import below, less
from asynclint.symbolic.terms import add

type _Leave = Callable[[Block, control.Yield], None]  # ends a block that leaves its region
type _Labels = dict[str, tuple[Block, list[Phi]]]  # the later blocks of a region


class RegionReader:
    def __init__(self, builder: Builder, context: Context, symbols: SymbolTable) -> None:
        self.builder = builder
        self.context = context
        self.symbols = symbols
        self._phis: dict[Instruction, list[Phi]] = {}  # the results of each op with control flow
        self._projections: dict[Instruction, list[Instruction]] = {}  # and of each other that has several
        self._entered: set[int] = set()  # the identity of each region that is in the graph

    def add_kernel(self, function: Statement) -> None:
        self.context.grid_bounds.update(stated_grid(self.symbols.decoder.form(function)))
        self._body(
            function, entry_scope(self.context, self.symbols.decoder, function), {}, self.builder.entry
        )

    def _body(self, function: Statement, scope: Scope, bound: dict[str, Instruction], start: Block) -> None:
        self._region(function.regions[0], start, scope, bound, lambda end, _: self.builder.leave(end))
        self._require_entered(function)

    def _require_entered(self, op: Statement) -> None:
        """A region that is left out would pass unchecked."""
        if any(id(region) not in self._entered for region in op.regions):
            raise InputError(f"`{op.name}` has a region too many", op.start)

    def _declare(self, op: Statement, scope: Scope) -> MlirInstruction:
        instruction, results = MlirInstruction(op, scope), op.results
        if op.name == "vector.mask":
            instruction = masked_op(instruction)
        if instruction.name in CONTROL:
            names = result_names(op)
            self._phis[instruction] = [self.builder.phi(op, name) for name in names]
            scope.names.update(zip(names, self._phis[instruction], strict=True))
        elif results and "," not in results and ":" not in results:
            scope.names[results] = instruction
        elif len(names := result_names(op)) > 1:
            details = (Details(immediates={"index": n}) for n in range(len(names)))
            self._projections[instruction] = [
                Instruction("project", op, [instruction], each) for each in details
            ]
            scope.names.update(zip(names, self._projections[instruction], strict=True))
        elif names:
            scope.names[names[0]] = instruction
        return instruction

    def _region(
        self, region: Region, start: Block, outer: Scope, bound: dict[str, Instruction], leave: _Leave
    ) -> None:
        self._entered.add(id(region))
        scope = outer.inner()
        scope.names.update(bound)
        labels: _Labels = {}
        for written in region[1:]:
            if written.label in labels:
                raise InputError(f"the block `{written.label}` is defined twice", written.start)
            op = written.ops[0] if written.ops else start.op
            phis = [
                self.builder.phi(op, each.name, each.type)
                for each in block_parameters(written, scope.decoder)
            ]
            scope.names.update((each.label, each) for each in phis)
            labels[written.label] = (self.builder.block(op), phis)
        # Values may be used before the text defines them, so all names come first.
        bodies = [[self._declare(op, scope) for op in written.ops] for written in region] or [[]]
        for number, instructions in enumerate(bodies):
            block: Block | None = labels[region[number].label][0] if number else start
            for instruction in instructions:
                if block is None:
                    raise instruction.error("follows the op that ends its block")
                if instruction in self._phis:
                    block = self._control(instruction, block, labels, leave)
                elif instruction.op.name != "gpu.launch":  # which is a kernel of its own
                    block = self._plain(instruction, block, labels)
            if block is not None:
                leave(block, control.Yield([]))

    def _plain(self, instruction: MlirInstruction, block: Block, labels: _Labels) -> Block:
        """Adds an op that has no known control flow. Returns the block in which control goes on."""
        op = instruction.op
        self.builder.add(block, instruction)
        for projection in self._projections.get(instruction, ()):
            self.builder.add(block, projection)
        if op.regions:
            return self._opaque(instruction, block, "is not modelled")
        if labels and "^" in op.text and '"' not in op.text:
            reason = f"the branch `{instruction.name}` is not modelled"
            self.builder.add_unknown(block, op, reason, "lower it to `cf` or `llvm` branches")
        return block

    def _control(
        self, instruction: MlirInstruction, block: Block, labels: _Labels, leave: _Leave
    ) -> Block | None:
        """Returns the block in which control goes on, if it does."""
        try:
            meaning = CONTROL[instruction.name](OpSite(self.context, instruction))
        except InputError as error:
            raise placed(instruction, error) from None
        if not isinstance(meaning, control.Jump | control.Yield | control.Return):
            block = self._structured(instruction, block, meaning)
            self._require_entered(instruction.op)
            return block
        if instruction.op.regions:
            block = self._opaque(instruction, block, "is not modelled")
        if isinstance(meaning, control.Jump):
            self._jump(instruction, block, meaning, labels)
        elif isinstance(meaning, control.Yield):
            leave(block, meaning)
        else:
            self.builder.leave(block, meaning.values)
        return None

    def _jump(self, branch: MlirInstruction, block: Block, jump: control.Jump, labels: _Labels) -> None:
        for condition, target in (*jump.cases, (None, jump.otherwise)):
            if target.label not in labels:
                raise branch.error(f"jumps to `{target.label}`, which is not a later block of its region")
            successor, phis = labels[target.label]
            if len(phis) != len(target.arguments):
                raise branch.error(f"passes `{target.label}` another number of values than it takes")
            taken, block = self.builder.branch(block, branch.op, condition) if condition else (block, block)
            self.builder.link(taken, successor, phis, target.arguments)

    def _structured(self, holder: MlirInstruction, block: Block, meaning: control.Control) -> Block:
        if isinstance(meaning, control.Call):
            return self._call(holder, block)
        if isinstance(meaning, control.Opaque):
            return self._opaque(holder, block, meaning.reason)
        builder, op, scope = self.builder, holder.op, holder.scope
        after = builder.block(op)

        def finish(end: Block, left: control.Yield) -> None:
            builder.link(end, after, self._phis[holder], left.values)

        if isinstance(meaning, control.Choice):
            for condition, region in meaning.cases:
                taken, block = builder.branch(block, op, condition)
                self._region(region, taken, scope, {}, finish)
            self._region(meaning.otherwise, block, scope, {}, finish)
        elif isinstance(meaning, control.Inline):
            if meaning.condition is not None:
                block, skipped = builder.branch(block, op, meaning.condition)
                builder.link(skipped, after)
            self._region(
                op.regions[0], block, scope, self._with_unknown_names(holder, 0, meaning.bound), finish
            )
        elif isinstance(meaning, control.Loop):
            self._counted_loop(holder, block, meaning, finish)
        elif isinstance(meaning, control.While):
            self._while_loop(holder, block, meaning, finish)
        return after

    def _counted_loop(
        self, holder: MlirInstruction, block: Block, loop: control.Loop, finish: _Leave
    ) -> None:
        builder, op = self.builder, holder.op
        head, counter = builder.block(op), builder.phi(op, "the loop counter")
        carried = [builder.phi(op, name) for name in loop.carried]
        builder.add(block, Instruction("assume", op, [computed(op, less, 0, loop.step)]))
        builder.link(block, head, [counter, *carried], [loop.lower, *loop.initial])
        body, done = builder.branch(
            head, op, computed(op, below if loop.unsigned else less, counter, loop.upper)
        )
        finish(done, control.Yield(list(carried)))
        following = computed(op, add, counter, loop.step)

        def repeat(end: Block, left: control.Yield) -> None:
            builder.link(end, head, [counter, *carried], [following, *left.values])

        bound = loop.bind(counter) | dict(zip(loop.carried, carried, strict=True))
        self._region(op.regions[0], body, holder.scope, self._with_unknown_names(holder, 0, bound), repeat)

    def _while_loop(self, holder: MlirInstruction, block: Block, loop: control.While, finish: _Leave) -> None:
        builder, op = self.builder, holder.op
        head, body, (before, after) = builder.block(op), builder.block(op), op.regions[:2]
        carried = {name: builder.phi(op, name) for name in loop.carried}
        passed = {name: builder.phi(op, name) for name in ssa_names(after[0].arguments if after else "")}
        builder.link(block, head, carried.values(), loop.initial)

        def test(end: Block, left: control.Yield) -> None:
            if left.condition is None:
                raise holder.error("lacks its condition")
            again, done = builder.branch(end, op, left.condition)
            builder.link(again, body, passed.values(), left.values)
            finish(done, left)

        def repeat(end: Block, left: control.Yield) -> None:
            builder.link(end, head, carried.values(), left.values)

        self._region(before, head, holder.scope, dict(carried), test)
        self._region(after, body, holder.scope, dict(passed), repeat)

    def _with_unknown_names(
        self, holder: MlirInstruction, region: int, bound: dict[str, Instruction]
    ) -> dict[str, Instruction]:
        """Adds what else an op declares for its region, as values that may be anything."""
        blocks, found = holder.op.regions[region], dict(bound)
        unknown = partial(Derived, holder.op, lambda site: site.context.varying)
        for each in (
            block_parameters(blocks[0], holder.scope.decoder) if blocks and blocks[0].arguments else ()
        ):
            found.setdefault(each.name, unknown(type_=each.type))
        for name in holder.names:
            if not holder.scope.has(name):
                found.setdefault(name, unknown())
        return found

    def _opaque(self, holder: MlirInstruction, block: Block, reason: str) -> Block:
        """Regions that may or may not run."""
        builder, start, before = self.builder, block, len(self.builder.added)
        for number, region in enumerate(holder.op.regions):
            if not any(written.ops for written in region):  # a branch round it would look divergent
                self._entered.add(id(region))
                continue
            inside, block = builder.branch(
                block, holder.op, Derived(holder.op, lambda site: site.context.maybe)
            )
            rejoin = partial(lambda after, end, _: builder.link(end, after), block)
            self._region(region, inside, holder.scope, self._with_unknown_names(holder, number, {}), rejoin)
        builder.add_unknown(
            start,
            holder.op,
            f"`{holder.name}` {reason}, and its body uses LDS or synchronizes",
            "check the IR after the pass that lowers it",
            nested=list(islice(reversed(builder.added), len(builder.added) - before)),
        )
        return block

    def _call(self, call: MlirInstruction, block: Block) -> Block:
        decoder, results = self.symbols.decoder, self._phis[call]
        callee = self.symbols.find(call.form.symbol, call.op)
        if callee is None or not callee.has_body:
            return self.builder.call_unknown(block, call, results)
        form, names = decoder.form(callee), [each.name for each in function_parameters(callee, decoder)]
        if len(names) - len(attributions(callee, form)) != len(call.operands):
            raise call.error(f"passes `@{form.symbol}` another number of values than it takes")
        add_body = partial(self._body, callee, Scope(decoder), dict(zip(names, call.operands, strict=False)))
        is_noinline = not form.keywords.isdisjoint(("no_inline", "noinline"))
        return self.builder.call(block, call, results, callee, add_body, is_noinline)
