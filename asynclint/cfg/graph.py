"""A kernel's control-flow graph, with calls inlined, and the effects of its instructions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import networkx as nx

from asynclint.cfg.election import find_elections
from asynclint.cfg.promotion import promote_slots
from asynclint.frontends.module import Module
from asynclint.ir.builder import Block, Builder
from asynclint.ir.effects import ByKind, Define, Effect
from asynclint.ir.instruction import Instruction
from asynclint.semantics import catalogue
from asynclint.semantics.context import Context
from asynclint.semantics.provenance import casts_lds
from asynclint.semantics.rules import may_act
from asynclint.semantics.site import term_of
from asynclint.semantics.threads import bound_grid
from asynclint.source.operations import Operation, entry_ops
from asynclint.symbolic.terms import Term


@dataclass(eq=False)
class Graph:
    context: Context
    function: Operation
    cfg: nx.DiGraph[Block]
    entry: Block
    exit: Block
    returned: list[Instruction]  # what the function gives its caller
    effects: dict[Instruction, list[Effect]]  # of each instruction that has any, in text order

    @cached_property
    def of(self) -> ByKind:
        """The effects, by their class."""
        return ByKind(chain.from_iterable(self.effects.values()))

    def term(self, instruction: Instruction) -> Term:
        return term_of(self.context, instruction)

    def replacing(self, new: Mapping[Effect, Effect]) -> Graph:
        """The same graph, with other effects in the place of some."""
        if not new:
            return self
        effects = {key: [new.get(each, each) for each in old] for key, old in self.effects.items()}
        return replace(self, effects=effects)


def _add_effects(context: Context, depths: Mapping[Instruction, int]) -> None:
    for instruction, depth in depths.items():
        if may_act(instruction.opcode) and (effects := catalogue.effects(context, instruction)):
            if depth:
                effects = [replace(effect, depth=depth) for effect in effects]
            context.effects[instruction] = effects
            for effect in effects:
                if isinstance(effect, Define):
                    context.definitions.setdefault(effect.symbol, []).append((instruction, effect))


def build_graph(module: Module, function: Operation, context: Context) -> Graph:
    """Raises `InputError` for a malformed op, and `GaveUp` past a limit."""
    builder = Builder(function)
    module.add_code(builder, context, function)
    for phi in builder.phis:
        phi.seal()
    # These come before any value is evaluated, since values depend on them.
    first_block = set(entry_ops(function))
    context.casts_lds = casts_lds(builder.added)
    bound_grid(context, builder.added, first_block)
    promote_slots(context, builder)
    context.elections = find_elections(context, builder)
    if any(each.opcode == "asm" for each in builder.added):
        from asynclint.frontends.amdgcn.inline import add_branches  # and its rules, which take time to load

        add_branches(builder, context)
    _add_effects(context, builder.added)
    return Graph(
        context, function, builder.cfg, builder.entry, builder.exit, builder.returned, context.effects
    )
