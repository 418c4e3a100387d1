"""`vector`: accesses of many elements, masks, and the few ops that build integer vectors."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product
from math import prod

from asynclint.frontends.mlir.dialects.iree import SWIZZLE_HINT, swizzled_pieces
from asynclint.frontends.mlir.dialects.memref import space_of
from asynclint.frontends.mlir.syntax.attributes import affine_map, integers
from asynclint.frontends.mlir.syntax.form import entries_of
from asynclint.frontends.mlir.syntax.tree import Operand
from asynclint.ir.effects import Effect, Piece
from asynclint.ir.types import UNKNOWN, Type
from asynclint.ir.values import MAX_ELEMENTS, Value, View, combine, identity_strides, leaves
from asynclint.semantics.memory import access, box_pieces, byte_width, memref_type, require_few
from asynclint.semantics.site import PASSES_ON, Scope, Site, effects_of, evaluate, value_of
from asynclint.symbolic.arithmetic import is_zero, less, select
from asynclint.symbolic.terms import Term, add, mul, product_of, sub, total

PASSES_ON.update(("vector.insert_strided_slice", "vector.deinterleave"))
_MASK = "vector.mask"  # the name of the mask in the scope of the op that it covers


def masked_op(site: Site) -> Site:
    """The op inside a `vector.mask`, which stands for the whole."""
    ops = [op for op in site.op.children() if op.name != "vector.yield"]
    if len(ops) != 1:
        return site
    scope = Scope(site.context, site.scope)
    scope.names[_MASK] = site.derive(lambda _: site.value(0))
    return Site(ops[0], scope)


def _shape(type_: Type) -> list[int]:
    return [size or 0 for size in type_.shape] if type_.kind == "vector" else []


def _flat(place: Sequence[Term], shape: Sequence[int]) -> Term:
    return total(list(map(mul, place, identity_strides(shape))))


def _data_type(site: Site, writes: bool) -> Type:
    """The vector that an access moves."""
    types = site.form.inputs + site.form.outputs
    vectors = [each for each in types if each.kind == "vector"]
    if not vectors:
        raise site.error("lacks its vector type")
    return vectors[0] if writes and "transfer" in site.name else vectors[-1]


def _mask_of(site: Site, position: int, count: int) -> list[Term]:
    """The op's own mask, if it has one, together with that of a `vector.mask` round it."""
    mask: list[Term] = [1] * require_few(count)
    for source in filter(None, (*site.operands[position : position + 1], site.scope.names.get(_MASK))):
        given = list(leaves(evaluate(source)))
        if len(given) != count:
            given = [site.define("opaque", site.context.varying, (0, 1)) for _ in range(count)]
        mask = list(map(mul, mask, given))
    return mask


def _has_mask(site: Site, rank: int) -> bool:
    """Whether a `transfer_read` or `transfer_write` is given one."""
    return len(site.operands) > rank + 2 or _MASK in site.scope.names


def _contiguous(site: Site, view: View, indices: list[Term], shape: list[int], memref: int) -> list[Piece]:
    shape = shape if view.type.element.kind != "vector" else []
    strides = [*view.strides[:-1], 1][-len(shape) :] if shape else []
    strides = [0] * (len(shape) - len(strides)) + strides
    if "masked" not in site.name:
        return box_pieces(view, indices, shape, strides)
    mask = _mask_of(site, memref + 1 + len(indices), prod(shape))
    return box_pieces(view, indices, shape, strides, lambda place: mask[int(_flat(place, shape))])  # type: ignore[arg-type]


def _transposed(site: Site, view: View, indices: list[Term], shape: list[int], memref: int) -> list[Piece]:
    """Each lane reads its result's bytes side by side, whatever the memref's elements are."""
    return [Piece(view.address(indices), byte_width(_data_type(site, writes=False)))]


def _packed(site: Site, view: View, indices: list[Term], shape: list[int], memref: int) -> list[Piece]:
    """As many elements as the mask has ones, side by side."""
    ones = total(_mask_of(site, memref + 1 + len(indices), prod(shape)))
    return box_pieces(view, indices, [prod(shape)], [1], lambda place: less(place[0], ones))


def _gathered(site: Site, view: View, indices: list[Term], shape: list[int], memref: int) -> list[Piece]:
    after = memref + 1 + len(indices)
    mask, size = _mask_of(site, after + 1, prod(shape)), view.type.element.size
    offsets = list(leaves(site.value(after)))
    offsets = offsets if len(offsets) == len(mask) else [site.context.varying] * len(mask)
    step = mul(view.strides[-1] if view.strides else 1, size)
    return [
        Piece(add(view.address(indices), mul(at, step)), size, on)
        for at, on in zip(offsets, mask, strict=True)
    ]


def _transferred(site: Site, view: View, indices: list[Term], shape: list[int], memref: int) -> list[Piece]:
    attributes, rank = site.form.attributes, len(view.sizes)
    shape = shape[: len(shape) - len(_shape(view.type.element))]
    axes: list[int | None] = list(range(rank - len(shape), rank))
    if "permutation_map" in attributes:
        inputs, results = affine_map(attributes["permutation_map"])
        axes = [inputs.index(result) if result in inputs else None for result in results]
    if len(axes) != len(shape) or any(axis is not None and not 0 <= axis < rank for axis in axes):
        raise site.error("has a permutation map that does not fit its types")
    inside = integers(attributes.get("in_bounds")) + [0] * len(shape)
    # A broadcast dimension reads nothing more. The mask follows the memref's order of dimensions.
    moved = sorted(
        (axis, size, safe) for axis, size, safe in zip(axes, shape, inside, strict=False) if axis is not None
    )
    sizes = [size for _, size, _ in moved]
    mask = _mask_of(site, rank + 2, prod(sizes)) if _has_mask(site, rank) else None
    checked = [
        (n, axis)
        for n, (axis, size, safe) in enumerate(moved)
        if not safe and less(add(indices[axis], size - 1), view.sizes[axis]) != 1
    ]

    def enabled(place: tuple[int, ...]) -> Term:
        given = mask[int(_flat(place, sizes))] if mask else 1  # type: ignore[arg-type]
        return reduce(
            mul, (less(add(indices[axis], place[n]), view.sizes[axis]) for n, axis in checked), given
        )

    strides = [view.strides[axis] for axis, _, _ in moved]
    return box_pieces(view, indices, sizes, strides, enabled if mask or checked else None)


_ACCESSES = {
    "vector.load vector.maskedload": (_contiguous, 0, False),
    "amdgpu.transpose_load amdgpu.global_transpose_load": (_transposed, 0, False),
    "vector.store": (_contiguous, 1, True),
    "vector.maskedstore": (_contiguous, 0, True),
    "vector.expandload": (_packed, 0, False),
    "vector.compressstore": (_packed, 0, True),
    "vector.gather": (_gathered, 0, False),
    "vector.scatter": (_gathered, 0, True),
    "vector.transfer_read": (_transferred, 0, False),
    "vector.transfer_write": (_transferred, 1, True),
}
_SWIZZLED = ("vector.load", "vector.store")


def _access(names: str, site: Site) -> Iterator[Effect]:
    layout, memref, writes = _ACCESSES[names]
    if type_ := memref_type(site):
        data = _data_type(site, writes)

        def pieces() -> list[Piece]:
            indices = site.rest(memref + 1, memref + 1 + len(type_.shape))
            if len(indices) != len(type_.shape):
                raise site.error("has too few indices")
            view, hint = site.view(memref, type_), site.operand(memref)
            if len(view.sizes) != len(indices):
                raise site.error("has another number of indices than its memref has dimensions")
            if site.name in _SWIZZLED and hint.name == SWIZZLE_HINT and len(indices) == len(data.shape) == 1:
                return swizzled_pieces(hint, view, indices[0], data.count)
            return layout(site, view, indices, _shape(data), memref)

        masked = layout in (_gathered, _packed) or "masked" in site.name
        if layout is _transferred:
            inside = integers(site.form.attributes.get("in_bounds"))
            masked = _has_mask(site, len(type_.shape)) or sum(inside) < len(data.shape)
        space = space_of(site, type_, memref)
        yield from access(site, space, writes, byte_width(data), pieces, masked=masked)


for _names in _ACCESSES:
    effects_of(_names)(partial(_access, _names))


def _is_listed(type_: Type) -> bool:
    """Whether a value of this type is kept element by element."""
    return type_.kind != "vector" or (type_.element.kind != "float" and type_.count <= MAX_ELEMENTS)


def _unlisted(site: Site) -> Value:
    inputs = [leaf for n in range(len(site.operands)) for leaf in leaves(site.value(n))]
    return site.fresh(site.form.result, like=inputs[0] if len(inputs) == 1 else None)


@value_of("vector.broadcast vector.splat", passes_on=True)
def _broadcast(site: Site) -> Value:
    form, parts = site.form, list(leaves(site.value(0)))
    shape, before = _shape(form.result), _shape(form.inputs[0]) if len(parts) > 1 else []
    if not _is_listed(form.result) or len(parts) != prod(before):
        return _unlisted(site)
    places = (place[len(shape) - len(before) :] for place in product(*map(range, shape)))
    picks = (_flat([n % size for n, size in zip(p, before, strict=False)], before) for p in places)
    return tuple(parts[pick] for pick in picks if isinstance(pick, int))


@value_of("vector.from_elements", passes_on=True)
def _from_elements(site: Site) -> Value:
    return tuple(site.rest(0)) if _is_listed(site.form.result) else _unlisted(site)


@value_of("vector.to_elements", passes_on=True)
def _to_elements(site: Site) -> Value | list[Value]:
    value, type_ = site.value(0), (site.form.inputs or [site.form.result])[0]
    parts = (
        list(value)
        if isinstance(value, tuple)
        else [site.fresh(type_.element) for _ in range(require_few(type_.count))]
    )
    return parts if len(parts) != 1 else parts[0]


@value_of("vector.shape_cast", passes_on=True)
def _shape_cast(site: Site) -> Value:
    return site.value(0)


@value_of("vector.shuffle", passes_on=True)
def _shuffle(site: Site) -> Value:
    form, first, second = site.form, site.value(0), site.value(1)
    if not isinstance(first, tuple) or not isinstance(second, tuple) or not form.inputs:
        return site.fresh(form.outputs[0] if form.outputs else UNKNOWN)
    both, row = first + second, prod(_shape(form.inputs[0])[1:])
    picks = (pick * row + n for pick in integers(form.attributes.get("mask", form.head)) for n in range(row))
    return tuple(both[pick] if 0 <= pick < len(both) else site.context.undefined for pick in picks)


@value_of("vector.extract_strided_slice", passes_on=True)
def _strided_slice(site: Site) -> Value:
    form, value = site.form, site.value(0)
    starts, sizes = (integers(form.attributes.get(key)) for key in ("offsets", "sizes"))
    if not isinstance(value, tuple) or not form.inputs or len(form.inputs[0].shape) != 1 or not starts:
        return site.fresh(form.result)
    return value[starts[0] : starts[0] + sum(sizes)]


@value_of("vector.step")
def _step(site: Site) -> Value:
    return tuple(range(site.form.result.count)) if _is_listed(site.form.result) else _unlisted(site)


@value_of("vector.constant_mask vector.create_mask")
def _mask(site: Site) -> Value:
    form = site.form
    limits = site.rest(0) or integers(form.attributes.get("mask_dim_sizes", form.head))
    if not _is_listed(form.result):
        return _unlisted(site)
    return tuple(product_of(map(less, place, limits)) for place in product(*map(range, _shape(form.result))))


def _position(site: Site, type_: Type, first: int) -> tuple[Term, int]:
    """Where an `extract` or `insert` starts in the flat vector, and how many elements it moves."""
    form, shape = site.form, _shape(type_)
    if site.name.endswith("element"):
        return site.term(first) if len(site.operands) > first else 0, 1
    dynamic = [Operand(n) for n in range(first, len(site.operands))]
    entries = (
        form.mixed("static_position", dynamic)
        if site.op.generic
        else entries_of(next(iter(form.brackets()), ()))
    )
    return _flat(site.terms(entries), shape), prod(shape[len(entries) :])


@value_of("vector.extract vector.extractelement llvm.extractelement", passes_on=True)
def _extract(site: Site) -> Value:
    value, inputs = site.value(0), site.form.inputs
    type_ = max(inputs or [site.form.result], key=lambda each: (each.kind == "vector", len(each.shape)))
    start, count = _position(site, type_, 1)
    whole = (
        len(site.form.brackets()[0]) < len(type_.shape)
        if not site.op.generic and site.form.brackets()
        else site.form.result.kind == "vector"
    )
    if not isinstance(value, tuple) or not value:
        return site.fresh(
            type_._replace(shape=(count,)) if whole else type_.element, like=total([start, *leaves(value)])
        )
    picked: Value = value[:count]
    for at in [start] if isinstance(start, int) else range(count, len(value), count):
        if 0 <= at <= len(value) - count:
            picked = combine(select, is_zero(sub(start, at)), value[at : at + count], picked)
    return picked if whole or not isinstance(picked, tuple) else picked[0]


@value_of("vector.insert vector.insertelement llvm.insertelement", passes_on=True)
def _insert(site: Site) -> Value:
    swapped = site.op.generic and site.name.startswith("llvm")
    part, into = site.value(int(swapped)), site.value(int(not swapped))
    if not isinstance(into, tuple):
        return _unlisted(site)
    start, count = _position(site, site.form.result, 2)
    parts = list(leaves(part))
    if len(parts) != count:
        return _unlisted(site)
    if isinstance(start, int):
        return (*into[:start], *parts, *into[start + count :]) if 0 <= start <= len(into) - count else into
    return tuple(
        combine(select, is_zero(sub(start, n - n % count)), parts[n % count], old)
        for n, old in enumerate(into)
    )
