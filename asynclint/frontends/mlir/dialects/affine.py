"""`affine`: maps, index arithmetic, loops and accesses."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

from asynclint.frontends.mlir.control import Choice, Control, Loop
from asynclint.frontends.mlir.dialects.memref import space_of
from asynclint.frontends.mlir.dialects.scf import assignments, counter_named, entry_names
from asynclint.frontends.mlir.registry import (
    OpSite,
    control_of,
    effects_of,
    value_of,
)
from asynclint.frontends.mlir.syntax.attributes import AffineMap, affine_map, affine_set
from asynclint.frontends.mlir.syntax.form import entries_of, full_text, operands_in, ssa_names
from asynclint.frontends.mlir.syntax.items import parse_affine
from asynclint.frontends.mlir.syntax.tree import AffineExpr, Part
from asynclint.ir.effects import Effect, Piece
from asynclint.ir.instruction import Instruction, Operand
from asynclint.ir.values import Value
from asynclint.semantics.memory import access, box_pieces, byte_width, loaded
from asynclint.source.errors import InputError
from asynclint.symbolic.arithmetic import (
    ceil_div,
    expose_remainders,
    floor_div,
    is_negative,
    maximum,
    minimum,
    mod,
    negate,
)
from asynclint.symbolic.terms import Term, add, mul, product_of, sub

_OPERATIONS: dict[str, Callable[[Term, Term], Term]] = {
    "+": add,
    "-": sub,
    "*": mul,
    "mod": mod,
    "floordiv": floor_div,
    "ceildiv": ceil_div,
}


def _evaluate(expression: AffineExpr, leaf: Callable[[str | Operand], Term]) -> Term:
    if isinstance(expression, int):
        return expression
    if isinstance(expression, str | Operand):
        return leaf(expression)
    if len(expression) != 3:
        raise InputError("malformed affine expression")
    sign, left, right = expression
    return expose_remainders(_OPERATIONS[sign](_evaluate(left, leaf), _evaluate(right, leaf)))


def _apply(mapping: AffineMap, inputs: Sequence[Term]) -> list[Term]:
    if len(inputs) != len(mapping.inputs):
        raise InputError("the map takes another number of operands")
    values: dict[str | Operand, Term] = dict(zip(mapping.inputs, inputs, strict=True))

    def leaf(name: str | Operand) -> Term:
        if name not in values:
            raise InputError(f"the map does not declare `{name}`")
        return values[name]

    return [_evaluate(result, leaf) for result in mapping.results]


@value_of("affine.apply affine.min affine.max")
def _map(site: OpSite) -> Value:
    results = _apply(affine_map(site.form.attributes.get("map", site.form.head)), site.rest(0))
    if not results:
        raise site.error("needs a map with a result")
    return reduce(maximum if site.name == "affine.max" else minimum, results)


def _basis(site: OpSite, keyword: str, dynamic: list[Operand]) -> list[Term]:
    form = site.form
    return site.terms(
        form.mixed("static_basis", dynamic) if site.op.generic else entries_of(form.clause(keyword))
    )


@value_of("affine.delinearize_index")
def _delinearize(site: OpSite) -> Value | list[Value]:
    basis = _basis(site, "into", [Operand(n) for n in range(1, len(site.operands))])
    count = len(site.form.outputs or site.form.inputs)
    rest, results = site.term(0), list[Value]()
    for size in reversed(basis[len(basis) - count + 1 :] if count > 1 else []):
        results.insert(0, mod(rest, size))
        rest = floor_div(rest, size)
    return [rest, *results] if results else rest


@value_of("affine.linearize_index")
def _linearize(site: OpSite) -> Value:
    form = site.form
    groups = (
        [*form.segments, [], []] if site.op.generic else [operands_in(next(iter(form.brackets()), ())), []]
    )
    indices, basis = site.terms(groups[0]), _basis(site, "by", groups[1])
    if not 0 <= len(indices) - len(basis) <= 1 or not indices:
        raise site.error("needs a basis for its indices")
    result = indices[0]
    for index, size in zip(indices[1:], basis[len(basis) - len(indices) + 1 :], strict=False):
        result = add(mul(result, size), index)
    return result


def _bound(
    site: OpSite, combine: Callable[[Term, Term], Term], text: Part, operands: list[Operand]
) -> Instruction:
    if "affine_map" not in text:
        given = [item for item in text if isinstance(item, int | Operand)]
        if not given:
            raise site.error("lacks a bound")
        return site.computed(lambda bound: bound, site.source(given[0]))
    mapping = affine_map(text)
    return site.computed(
        lambda *inputs: reduce(combine, _apply(mapping, inputs)), *map(site.operand, operands)
    )


@control_of("affine.for")
def _for(site: OpSite) -> Control:
    form, names = site.form, entry_names(site)
    step = site.computed(lambda: form.number("step") or 1)
    if site.op.generic and names and len(form.segments) == 3:
        lower = _bound(site, maximum, form.attributes.get("lowerBoundMap", ()), form.segments[0])
        upper = _bound(site, minimum, form.attributes.get("upperBoundMap", ()), form.segments[1])
        return Loop(
            lower, upper, step, counter_named(names[0]), names[1:], list(map(site.operand, form.segments[2]))
        )
    text = form.after("=")
    if "to" not in text:
        raise site.error("lacks its bounds")
    end = min(text.index(word) if word in text else len(text) for word in ("step", "iter_args"))
    first, second = text[: text.index("to")], text[text.index("to") : end]
    lower, upper = (
        _bound(site, maximum, first, operands_in((first,))),
        _bound(site, minimum, second, operands_in((second,))),
    )
    if not isinstance(form.items[0], Operand):
        raise site.error("lacks its counter")
    counter = counter_named(ssa_names(full_text(site.op))[0])
    return Loop(lower, upper, step, counter, *assignments(site, form.clause("iter_args")))


@control_of("affine.if")
def _if(site: OpSite) -> Control:
    entry_names(site)
    constraints, regions = affine_set(site.form.attributes.get("condition", site.form.head)), site.op.regions

    def holds(*inputs: Term) -> Term:
        return product_of(negate(is_negative(each)) for each in _apply(constraints, inputs))

    return Choice(
        [(site.computed(holds, *site.operands), regions[0])], regions[1] if len(regions) > 1 else []
    )


def _indices(site: OpSite, memref: int) -> list[Term]:
    if site.op.generic:
        return _apply(affine_map(site.form.attributes.get("map")), site.rest(memref + 1))

    def leaf(name: str | Operand) -> Term:
        if isinstance(name, str):
            raise site.error(f"has `{name}` in an index")
        return site.term(name)

    return [_evaluate(parse_affine(part), leaf) for part in next(iter(site.form.brackets()), ())]


def _access(memref: int, site: OpSite) -> Iterator[Effect]:
    if type_ := site.memref_type:
        types = site.form.inputs + site.form.outputs
        data = next((each for each in types if each.kind == "vector"), type_.element)
        shape = [data.count] if data != type_.element else []

        def pieces() -> list[Piece]:
            return box_pieces(site.view(memref, type_), _indices(site, memref), shape, [1] * len(shape))

        yield from access(site, space_of(site, type_, memref), memref == 1, byte_width(data), pieces)


effects_of("affine.load affine.vector_load")(partial(_access, 0))
effects_of("affine.store affine.vector_store")(partial(_access, 1))


@value_of("affine.load")
def _load(site: OpSite) -> Value:
    type_ = site.memref_type or site.form.result
    return loaded(
        site, space_of(site, type_, 0), site.view(0, type_).address(_indices(site, 0)), type_.element
    )
