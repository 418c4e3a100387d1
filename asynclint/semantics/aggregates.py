"""Structs, arrays and vectors. A vector's value is flat, whatever its shape."""

from collections.abc import Sequence
from math import prod

from asynclint.ir.instruction import Operand
from asynclint.ir.types import Type
from asynclint.ir.values import Value, combine, identity_strides, leaves
from asynclint.semantics.rules import value_of
from asynclint.semantics.site import Site
from asynclint.symbolic.arithmetic import is_zero, select
from asynclint.symbolic.terms import Term, mul, sub, total


@value_of("aggregate", only_moves=True)
def _aggregate(site: Site) -> Value:
    """A constant struct, array or vector, whose members are its operands."""
    return tuple(site.value(n) for n in range(len(site.operands)))


@value_of("extractvalue", only_moves=True)
def _extract_value(site: Site) -> Value:
    """Its immediate `position` is the path to the member."""
    value, type_, known = site.value(0), site.first_type, True
    for index in site.immediates["position"]:
        if type_.kind == "struct" and not 0 <= index < len(type_.fields):
            raise site.error(f"takes member {index} of a struct that has {len(type_.fields)}")
        type_ = type_.fields[index] if type_.kind == "struct" else type_.element
        if isinstance(value, tuple) and 0 <= index < len(value):
            value = value[index]
        else:
            known = False
    return value if known else site.fresh(type_)


def _inserted(into: Value, path: Sequence[int], part: Value) -> Value:
    if not path:
        return part
    if not isinstance(into, tuple) or not 0 <= path[0] < len(into):
        return into
    return (*into[: path[0]], _inserted(into[path[0]], path[1:], part), *into[path[0] + 1 :])


@value_of("insertvalue", only_moves=True)
def _insert_value(site: Site) -> Value:
    return _inserted(site.value(0), site.immediates["position"], site.value(1))


def vector_shape(type_: Type) -> list[int]:
    return [size or 0 for size in type_.shape] if type_.kind == "vector" else []


def flat_index(place: Sequence[Term], shape: Sequence[int]) -> Term:
    return total(list(map(mul, place, identity_strides(shape), strict=False)))


def unknown_vector(site: Site) -> Value:
    """The result of an instruction on vectors that are not kept element by element."""
    inputs = [leaf for n in range(len(site.operands)) for leaf in leaves(site.value(n))]
    return site.fresh(site.type, like=inputs[0] if len(inputs) == 1 else None)


@value_of("shufflevector", only_moves=True)
def _shuffle(site: Site) -> Value:
    """Its immediate `mask` picks rows of both operands. A pick outside them is undefined."""
    first, second = site.value(0), site.value(1)
    if not isinstance(first, tuple) or not isinstance(second, tuple):
        return site.fresh(site.type)
    both, row = first + second, prod(vector_shape(site.first_type)[1:])
    picks = (pick * row + n for pick in site.immediates["mask"] for n in range(row))
    return tuple(both[pick] if 0 <= pick < len(both) else site.context.undefined for pick in picks)


def _position(site: Site, vector: Type, first: int) -> tuple[Term, int]:
    """Where an extract or an insert starts in the flat vector, and how many elements it moves.

    The indices are the immediate `position`, or else the operands from `first` on.
    """
    entries = site.immediates.get("position", [Operand(n) for n in range(first, len(site.operands))])
    shape = vector_shape(vector)
    return flat_index(site.terms(entries), shape), prod(shape[len(entries) :])


@value_of("extractelement", only_moves=True)
def _extract(site: Site) -> Value:
    value = site.value(0)
    start, count = _position(site, site.first_type, 1)
    if not isinstance(value, tuple) or not value:
        return site.fresh(site.type, like=total([start, *leaves(value)]))
    picked: Value = value[:count]
    for at in [start] if isinstance(start, int) else range(count, len(value), count):
        if 0 <= at <= len(value) - count:
            picked = combine(select, is_zero(sub(start, at)), value[at : at + count], picked)
    return picked if site.type.kind == "vector" or not isinstance(picked, tuple) else picked[0]


@value_of("insertelement", only_moves=True)
def _insert(site: Site) -> Value:
    into, parts = site.value(0), list(leaves(site.value(1)))
    start, count = _position(site, site.type, 2)
    if not isinstance(into, tuple) or len(parts) != count:
        return unknown_vector(site)
    if isinstance(start, int):
        return (*into[:start], *parts, *into[start + count :]) if 0 <= start <= len(into) - count else into
    return tuple(
        combine(select, is_zero(sub(start, n - n % count)), parts[n % count], old)
        for n, old in enumerate(into)
    )
