"""What a kernel's IR promises about its arguments. Assembly keeps none of it, so it is handed over."""

from collections.abc import Iterator, Mapping
from math import lcm

from asynclint.cfg.assumptions import argument_values
from asynclint.cfg.slicing import Slicer
from asynclint.checks.chunk import CheckedFunction
from asynclint.ir.effects import Assume
from asynclint.symbolic.arithmetic import negate
from asynclint.symbolic.terms import Monomial, Poly, Term

# For the unknown of each argument: its `argN`, and what multiple of the unknown the argument is.
_Arguments = Mapping[Monomial, tuple[str, int]]


def stated_assumptions(checked: CheckedFunction) -> tuple[str, ...]:
    """Those that hold on every path and for every target, each as `--assume` takes it."""
    module, function = checked.reporter.unit, checked.reporter.function
    slicers = [run.slicer for run in checked.runs if run.slicer]
    # A memref becomes several arguments, which shifts those after it.
    if not slicers or any(each.type.kind == "memref" for each in module.arguments(function)):
        return ()
    stated = [set(_stated(each, argument_values(module, function, each.graph.context))) for each in slicers]
    return tuple(sorted(set.intersection(*stated)))


def _stated(slicer: Slicer, values: Mapping[str, Term]) -> Iterator[str]:
    arguments: dict[Monomial, tuple[str, int]] = {}
    for name, value in values.items():
        if isinstance(value, Poly) and isinstance(scale := value.parts[0][1], int):
            arguments[value.parts[0][0]] = name, scale
            if scale > 1:
                yield f"{name} % {scale} == 0"
    for condition in _certain_conditions(slicer):
        yield from _comparisons(condition, arguments)


def _certain_conditions(slicer: Slicer) -> Iterator[Term]:
    """The assumptions in the blocks that every path runs."""
    block, structure = slicer.graph.entry, slicer.structure
    while block is not structure.exit:
        yield from (each.condition for each in slicer.effects[block][Assume])
        block = structure.post_dominators.get(block, structure.exit)


def _comparisons(condition: Term, arguments: _Arguments) -> Iterator[str]:
    """The linear comparisons that a truth value stands for. It gives none for what cannot be written so."""
    for holds, term in ((True, condition), (False, negate(condition))):
        if not isinstance(term, Poly) or term.constant != 0 or [factor for _, factor in term.parts] != [1]:
            continue
        flags = term.parts[0][0]
        # A product of truth values is 1 if all are, but may be 0 by any one.
        if not all(flag.kind in ("negative", "zero") for flag in flags) or (len(flags) > 1 and not holds):
            continue
        for flag in flags:
            (value,), modulus = flag.args, None
            inner = value.atom if isinstance(value, Poly) else None
            if flag.kind == "zero" and inner is not None and inner.kind == "mod":
                value, modulus = inner.args
            if (linear := _sum(value, arguments)) is None:
                continue
            text, multiple = linear
            relation = ("<" if holds else ">=") if flag.kind == "negative" else ("==" if holds else "!=")
            if modulus is None:
                yield f"{text} {relation} 0"
            elif isinstance(modulus, int) and modulus > 0:
                yield f"({text}) % {modulus * multiple} {relation} 0"


def _sum(term: Term, arguments: _Arguments) -> tuple[str, int] | None:
    """A positive multiple of a term, as a sum of arguments, and that multiple."""
    if not isinstance(term, Poly) or not isinstance(term.constant, int):
        return None
    parts = [
        (*arguments[of], factor) for of, factor in term.parts if of in arguments and isinstance(factor, int)
    ]
    if len(parts) < len(term.parts):
        return None
    multiple = lcm(*(scale for _, scale, _ in parts))
    products = (f"{factor * multiple // scale} * {name}" for name, scale, factor in parts)
    return f"{' + '.join(products)} + {term.constant * multiple}", multiple
