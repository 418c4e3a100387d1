"""What an SSA value evaluates to, and the one address computation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from asynclint.ir.types import Type
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import MAX_BITS, UNBOUNDED, Bounds, Symbol, Term, add, mul, total

MAX_ELEMENTS = 1024  # a longer vector is one unknown


@dataclass(frozen=True, slots=True)
class View:
    """A memref. `base` is a byte address; the offset and strides count elements."""

    type: Type
    base: Term
    offset: Term
    sizes: tuple[Term, ...]
    strides: tuple[Term, ...]

    def element_offset(self, indices: Sequence[Term]) -> Term:
        return add(self.offset, total(map(mul, indices, self.strides, strict=False)))

    def address(self, indices: Sequence[Term]) -> Term:
        """The byte address of an element. Missing indices count as 0."""
        return add(self.base, mul(self.element_offset(indices), self.type.element.size))


# A pointer is its byte address. A vector is flat; structs and arrays nest.
type Value = Term | View | tuple[Value, ...]


@dataclass(eq=False, slots=True)
class Allocation:
    name: str
    size: int | None  # in bytes; None if it is only known at launch
    symbol: Symbol
    op: Operation
    is_argument: bool = False


def type_bounds(type_: Type) -> Bounds:
    """The signed range of an integer type; one bit is 0 or 1."""
    if type_.kind != "integer" or not 0 < type_.bits <= MAX_BITS:
        return UNBOUNDED
    return (0, 1) if type_.bits == 1 else (-(1 << type_.bits - 1), (1 << type_.bits - 1) - 1)


def identity_strides(sizes: Sequence[Term]) -> tuple[Term, ...]:
    strides: list[Term] = [1]
    for size in reversed(sizes[1:]):
        strides.append(mul(strides[-1], size))
    return tuple(strides[: len(sizes)][::-1])


def _count(type_: Type) -> int:
    """The leaves of a value, with nested arrays multiplied out."""
    if type_.kind in ("vector", "array"):
        return type_.count * max(_count(type_.element), 1)
    return sum(map(_count, type_.fields)) if type_.kind == "struct" else 1


def unknown_value(type_: Type, unknown: Callable[[Type, str], Term], part: str = "") -> Value:
    """A value with what its type fixes. `unknown` gives each other leaf, from its type and place.

    Every value has a leaf, so an empty struct or array is one unknown.
    """
    if type_.kind == "memref":
        sizes = tuple(unknown(type_, f".size[{d}]") if n is None else n for d, n in enumerate(type_.shape))
        given = type_.strides or (None,) * len(sizes)
        strides = (
            identity_strides(sizes)
            if type_.packed
            else tuple(unknown(type_, f".stride[{d}]") if n is None else n for d, n in enumerate(given))
        )
        offset = unknown(type_, ".offset") if type_.offset is None else type_.offset
        return View(type_, unknown(type_, ""), offset, sizes, strides)
    if type_.kind == "struct" and type_.fields:
        return tuple(unknown_value(field, unknown, f"{part}[{n}]") for n, field in enumerate(type_.fields))
    if (
        type_.kind in ("vector", "array")
        and type_.element.kind != "float"
        and 0 < _count(type_) <= MAX_ELEMENTS
    ):
        return tuple(unknown_value(type_.element, unknown, f"{part}[{n}]") for n in range(type_.count))
    if words := TENSOR_WORDS.get(type_.name):
        return tuple(unknown(type_, f"{part}[{n}]") for n in range(words))
    return unknown(type_, part)


# The tensor DMA types, as the number of terms that `dialects/tensor.py` keeps for each.
TENSOR_WORDS = {"!amdgpu.tdm_base": 4, "!amdgpu.tdm_gather_base": 4, "!amdgpu.tdm_descriptor": 21}


def leaves(value: Value) -> Iterator[Term]:
    if isinstance(value, View):
        yield from (value.base, value.offset, *value.sizes, *value.strides)
    elif isinstance(value, tuple):
        for member in value:
            yield from leaves(member)
    else:
        yield value


def paired_leaves(pattern: Value, value: Value) -> Iterator[tuple[Term, Term | None]]:
    """Each leaf of `pattern` with the one at its place in `value`, or None if that has another shape."""
    if isinstance(pattern, tuple) and isinstance(value, tuple) and len(pattern) == len(value):
        for left, right in zip(pattern, value, strict=True):
            yield from paired_leaves(left, right)
    elif not isinstance(pattern, tuple) and not isinstance(value, tuple):
        ours, theirs = list(leaves(pattern)), list(leaves(value))
        yield from zip(ours, theirs if len(ours) == len(theirs) else [None] * len(ours), strict=True)
    else:
        yield from ((leaf, None) for leaf in leaves(pattern))


def combine(function: Callable[..., Term], *values: Value) -> Value:
    """Applies a function leaf by leaf. A term stands for each leaf."""
    shaped = [value for value in values if isinstance(value, (tuple, View))]
    if not shaped:
        return function(*values)
    first = shaped[0]
    if isinstance(first, View):
        count = 2 + 2 * len(first.sizes)
        columns = [list(leaves(value)) if isinstance(value, View) else [value] * count for value in values]
        base, offset, *rest = map(function, *columns, strict=False)
        return View(
            first.type, base, offset, tuple(rest[: len(first.sizes)]), tuple(rest[len(first.sizes) :])
        )
    rows = [value if isinstance(value, tuple) else (value,) * len(first) for value in values]
    return tuple(combine(function, *row) for row in zip(*rows, strict=False))
