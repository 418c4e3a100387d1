"""Ties the user's assumptions to a kernel's arguments, and puts them at the start of its graph."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from math import lcm

from asynclint.cfg.graph import Graph, build_graph
from asynclint.frontends.module import Module
from asynclint.ir.effects import Assume, Effect
from asynclint.ir.instruction import Instruction
from asynclint.ir.symbols import Argument
from asynclint.ir.types import Type
from asynclint.ir.values import leaves, unknown_value
from asynclint.semantics.context import Context
from asynclint.source.operations import Operation
from asynclint.symbolic.arithmetic import is_zero, less, mod, negate
from asynclint.symbolic.terms import Term, mul, new_symbol, total
from asynclint.target.assumptions import Assumption, bind


def _integer_parts(argument: Argument) -> dict[str, int]:
    """The integers in an argument, such as `.size[0]`, each with its place among the leaves of the value."""
    names: dict[Term, str] = {}

    def leaf(type_: Type, part: str) -> Term:
        term = new_symbol("opaque", part).term
        if type_.kind == "integer" or (type_.kind == "memref" and part):
            names[term] = part
        return term

    found = list(leaves(unknown_value(argument.type, leaf)))
    return {part: found.index(term) for term, part in names.items()}


def _passed(module: Module, function: Operation) -> Iterator[tuple[str, Argument]]:
    return ((f"arg{n}", each) for n, each in enumerate(module.arguments(function)) if not each.is_owned)


def argument_names(module: Module, function: Operation) -> dict[str, str]:
    """Each name that an assumption may use, with its `argN` form. The kernel's own names come first."""
    own: dict[str, str] = {}
    for position, argument in _passed(module, function):
        for name in filter(None, (argument.source_name, argument.name.removeprefix("%"))):
            own |= {name + part: position + part for part in _integer_parts(argument)}
    taken = {argument.name.removeprefix("%") for _, argument in _passed(module, function)}
    return own | {each: each for each in own.values() if each not in taken and each not in own}


def argument_values(module: Module, function: Operation, context: Context) -> dict[str, Term]:
    """The value of each integer that a kernel is passed, by its `argN` form."""
    # A `gpu.launch` has the arguments of the function round it.
    *_, owner = (op for op in (function, *function.ancestors()) if op.may_be_kernel)
    found: dict[str, Term] = {}
    for position, argument in _passed(module, function):
        if parts := _integer_parts(argument):
            value = list(leaves(context.input(argument.name, argument.type, owner, argument.divisibility)))
            found |= {position + part: value[place] for part, place in parts.items()}
    return found


def _condition(each: Assumption, values: dict[str, Term]) -> Term:
    value = total(chain([each.constant], (mul(values[name], factor) for name, factor in each.factors)))
    if each.relation == ">=":
        return less(-1, value)
    equal = is_zero(mod(value, each.modulus) if each.modulus else value)
    return equal if each.relation == "==" else negate(equal)


def _note_multiples(context: Context, bound: Iterable[Assumption], names: dict[str, str]) -> None:
    """`K % 64 == 0` makes `K` 64 times an unknown, so that divisions by its factors are exact."""
    for each in bound:
        if each.modulus and each.relation == "==" and not each.constant and len(each.factors) == 1:
            position, factor = each.factors[0]
            if abs(factor) == 1 and position in names:
                name = names[position]
                context.multiples[name] = lcm(each.modulus, context.multiples.get(name, 1))


def assumed_graph(
    module: Module, function: Operation, context: Context, assumptions: Sequence[Assumption]
) -> Graph:
    """Builds a kernel's graph, which starts with the assumptions that hold in it."""
    bound = assumptions and bind(assumptions, module.name(function), argument_names(module, function))
    if not bound:
        return build_graph(module, function, context)
    _note_multiples(context, bound, {position: each.name for position, each in _passed(module, function)})
    graph = build_graph(module, function, context)
    values = argument_values(module, function, context)
    conditions = (_condition(each, values) for each in bound)
    effects: list[Effect] = [Assume(function, each) for each in conditions if each != 1]
    start = Instruction("inert", function)
    graph.entry.instructions.insert(0, start)
    return replace(graph, effects={start: effects, **graph.effects})
