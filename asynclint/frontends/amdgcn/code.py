"""Adds the blocks of machine code to a graph. Branches are those of whole waves, and EXEC is a value."""

from collections.abc import Iterator
from functools import partial

from asynclint.frontends.amdgcn.blocks import Node, Step
from asynclint.frontends.amdgcn.entry import Entry
from asynclint.frontends.amdgcn.flow import Flow
from asynclint.frontends.amdgcn.operands import Operands
from asynclint.frontends.amdgcn.pending import Pending
from asynclint.frontends.amdgcn.values import RegisterValues
from asynclint.ir.builder import Block, Builder
from asynclint.ir.effects import Effect, Use
from asynclint.ir.instruction import Details, Instruction
from asynclint.semantics.context import Context
from asynclint.semantics.rules import effects_of
from asynclint.semantics.site import Derived, Site
from asynclint.symbolic.terms import Term


@effects_of("machine")
def _machine_effects(site: Site) -> Iterator[Effect]:
    step = site.instruction
    assert isinstance(step, Step) and step.decoded.row.effects
    yield from step.decoded.row.effects(Operands(step.registers, step))


@effects_of("machine.use")
def _use(site: Site) -> Iterator[Effect]:
    """Its immediate `loads` has the numbers of the LDS reads that may be filling its registers."""
    yield Use(site.op, site.immediates["loads"], hidden=True)


def _test(step: Step, _: Site) -> Term:
    assert step.decoded.row.test
    return step.decoded.row.test(Operands(step.registers, step))


def _active(step: Step, _: Site) -> Term:
    return step.registers.exec_before(step)


def _add_steps(builder: Builder, block: Block, steps: list[Step], uses: dict[Step, frozenset[int]]) -> Block:
    """Returns the block in which the steps end."""
    for step in steps:
        if uses and step in uses:
            builder.add(
                block, Instruction("machine.use", step.op, (), Details(immediates={"loads": uses[step]}))
            )
        if step.opcode == "inert":
            block.instructions.append(step)  # only so that variables can get their values at it
        elif step.decoded.row.is_per_lane:
            builder.add(block, condition := Derived(step.op, partial(_active, step)))
            inside, skipped = builder.branch(block, step.op, condition)
            builder.add(inside, step)
            block = builder.block(step.op)
            builder.link(inside, block)
            builder.link(skipped, block)
        else:
            builder.add(block, step)
    return block


def add_flow(
    builder: Builder, context: Context, flow: Flow, entry: Entry, first: Block, last: Block
) -> RegisterValues:
    """Adds code between two blocks."""
    uses = entry.number_uses(Pending(flow, context.chip, entry))
    blocks = {flow.nodes[0]: first}
    edges: dict[tuple[Node, Node], tuple[Block, Block]] = {}
    # Effects are numbered in the order in which they are added, which is to be that of the text.
    nodes = sorted(
        flow.nodes[1:], key=lambda node: flow.steps[node.start].position if node.end > node.start else 0
    )
    blocks |= {
        node: builder.block(flow.steps[node.start].op if node.end > node.start else first.op)
        for node in nodes
    }
    for node in (flow.nodes[0], *nodes):
        steps = flow.steps[node.start : node.end]
        sources = [_add_steps(builder, blocks[node], steps, uses)]
        if len(node.successors) == 2:
            builder.add(sources[0], condition := Derived(steps[-1].op, partial(_test, steps[-1])))
            sources = list(builder.branch(sources[0], steps[-1].op, condition))
        elif not node.successors:
            if not entry.is_kernel and not node.leaves:
                builder.add(sources[0], Instruction("amdgcn.endpgm", steps[-1].op))
            builder.link(sources[0], last)
        for source, successor in zip(sources, node.successors, strict=False):
            builder.link(source, blocks[successor])
            edges[node, successor] = source, blocks[successor]
    registers = RegisterValues(context, flow, entry, edges)
    registers.settle_exec()
    return registers
