"""`vector`: accesses of many elements, masks, and the few ops that build integer vectors."""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import product
from math import prod

from asynclint.frontends.mlir.dialects.iree import SWIZZLE_HINT, swizzled_pieces
from asynclint.frontends.mlir.dialects.llvm import operands_from
from asynclint.frontends.mlir.dialects.memref import space_of
from asynclint.frontends.mlir.instruction import MlirInstruction
from asynclint.frontends.mlir.registry import OpSite, decoder_of, effects_of, opcodes, spelled, value_of
from asynclint.frontends.mlir.syntax.attributes import affine_map, integers
from asynclint.frontends.mlir.syntax.form import entries_of
from asynclint.ir.effects import Effect, Piece
from asynclint.ir.instruction import Details, Operand
from asynclint.ir.types import Type
from asynclint.ir.values import MAX_ELEMENTS, Value, View, leaves
from asynclint.semantics.aggregates import flat_index, unknown_vector, vector_shape
from asynclint.semantics.memory import access, box_pieces, byte_width, require_few
from asynclint.semantics.rules import MOVES
from asynclint.semantics.site import Derived, evaluate
from asynclint.symbolic.arithmetic import less
from asynclint.symbolic.terms import Term, add, mul, product_of, total

MOVES.update(opcodes("vector.insert_strided_slice vector.transpose vector.interleave vector.deinterleave"))
_MASK = "vector.mask"  # the name of the mask in the scope of the op that it covers


def masked_op(mask: MlirInstruction) -> MlirInstruction:
    """The op inside a `vector.mask`, which stands for the whole."""
    ops = [op for op in mask.op.children() if op.name != "vector.yield"]
    if len(ops) != 1:
        return mask
    scope = mask.scope.inner()
    scope.names[_MASK] = Derived(mask.op, lambda site: evaluate(site.context, mask.operand(0)))
    return MlirInstruction(ops[0], scope)


def _data_type(site: OpSite, writes: bool) -> Type:
    """The vector that an access moves."""
    types = site.form.inputs + site.form.outputs
    vectors = [each for each in types if each.kind == "vector"]
    if not vectors:
        raise site.error("lacks its vector type")
    return vectors[0] if writes and "transfer" in site.name else vectors[-1]


def _mask_of(site: OpSite, position: int, count: int) -> list[Term]:
    """The op's own mask, if it has one, together with that of a `vector.mask` round it."""
    mask: list[Term] = [1] * require_few(count)
    for source in filter(
        None, (*site.operands[position : position + 1], site.instruction.scope.names.get(_MASK))
    ):
        given = list(leaves(evaluate(site.context, source)))
        if len(given) != count:
            given = [site.define("opaque", site.context.varying, (0, 1)) for _ in range(count)]
        mask = list(map(mul, mask, given, strict=False))
    return mask


def _has_mask(site: OpSite, rank: int) -> bool:
    """Whether a `transfer_read` or `transfer_write` is given one."""
    return len(site.operands) > rank + 2 or _MASK in site.instruction.scope.names


def _contiguous(site: OpSite, view: View, indices: list[Term], shape: list[int], memref: int) -> list[Piece]:
    shape = shape if view.type.element.kind != "vector" else []
    strides = [*view.strides[:-1], 1][-len(shape) :] if shape else []
    strides = [0] * (len(shape) - len(strides)) + strides
    if "masked" not in site.name:
        return box_pieces(view, indices, shape, strides)
    mask = _mask_of(site, memref + 1 + len(indices), prod(shape))
    return box_pieces(view, indices, shape, strides, lambda place: mask[int(flat_index(place, shape))])  # type: ignore[arg-type]


def _transposed(site: OpSite, view: View, indices: list[Term], shape: list[int], memref: int) -> list[Piece]:
    """Each lane reads its result's bytes side by side, whatever the memref's elements are."""
    return [Piece(view.address(indices), byte_width(_data_type(site, writes=False)))]


def _packed(site: OpSite, view: View, indices: list[Term], shape: list[int], memref: int) -> list[Piece]:
    """As many elements as the mask has ones, side by side."""
    ones = total(_mask_of(site, memref + 1 + len(indices), prod(shape)))
    return box_pieces(view, indices, [prod(shape)], [1], lambda place: less(place[0], ones))


def _gathered(site: OpSite, view: View, indices: list[Term], shape: list[int], memref: int) -> list[Piece]:
    after = memref + 1 + len(indices)
    mask, size = _mask_of(site, after + 1, prod(shape)), view.type.element.size
    offsets = list(leaves(site.value(after)))
    offsets = offsets if len(offsets) == len(mask) else [site.context.varying] * len(mask)
    step = mul(view.strides[-1] if view.strides else 1, size)
    return [
        Piece(add(view.address(indices), mul(at, step)), size, on)
        for at, on in zip(offsets, mask, strict=True)
    ]


def _transferred(site: OpSite, view: View, indices: list[Term], shape: list[int], memref: int) -> list[Piece]:
    attributes, rank = site.form.attributes, len(view.sizes)
    shape = shape[: len(shape) - len(vector_shape(view.type.element))]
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
        given = mask[int(flat_index(place, sizes))] if mask else 1  # type: ignore[arg-type]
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


def _access(names: str, site: OpSite) -> Iterator[Effect]:
    layout, memref, writes = _ACCESSES[names]
    if type_ := site.memref_type:
        data = _data_type(site, writes)

        def pieces() -> list[Piece]:
            indices = site.rest(memref + 1, memref + 1 + len(type_.shape))
            if len(indices) != len(type_.shape):
                raise site.error("has too few indices")
            view, hint = site.view(memref, type_), site.operand(memref)
            if len(view.sizes) != len(indices):
                raise site.error("has another number of indices than its memref has dimensions")
            if site.name in _SWIZZLED and hint.name == SWIZZLE_HINT and len(indices) == len(data.shape) == 1:
                assert isinstance(hint, MlirInstruction)
                return swizzled_pieces(hint, view, indices[0], data.count)
            return layout(site, view, indices, vector_shape(data), memref)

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


@value_of("vector.broadcast vector.splat", only_moves=True)
def _broadcast(site: OpSite) -> Value:
    form, parts = site.form, list(leaves(site.value(0)))
    shape, before = vector_shape(form.result), vector_shape(form.inputs[0]) if len(parts) > 1 else []
    if not _is_listed(form.result) or len(parts) != prod(before):
        return unknown_vector(site)
    places = (place[len(shape) - len(before) :] for place in product(*map(range, shape)))
    picks = (flat_index([n % size for n, size in zip(p, before, strict=False)], before) for p in places)
    return tuple(parts[pick] for pick in picks if isinstance(pick, int))


@value_of("vector.from_elements", only_moves=True)
def _from_elements(site: OpSite) -> Value:
    return tuple(site.rest(0)) if _is_listed(site.form.result) else unknown_vector(site)


@value_of("vector.to_elements", only_moves=True)
def _to_elements(site: OpSite) -> Value | list[Value]:
    value, type_ = site.value(0), (site.form.inputs or [site.form.result])[0]
    parts = (
        list(value)
        if isinstance(value, tuple)
        else [site.fresh(type_.element) for _ in range(require_few(type_.count))]
    )
    return parts if len(parts) != 1 else parts[0]


@value_of("vector.shape_cast", only_moves=True)
def _shape_cast(site: OpSite) -> Value:
    return site.value(0)


@value_of("vector.extract_strided_slice", only_moves=True)
def _strided_slice(site: OpSite) -> Value:
    form, value = site.form, site.value(0)
    starts, sizes = (integers(form.attributes.get(key)) for key in ("offsets", "sizes"))
    if not isinstance(value, tuple) or not form.inputs or len(form.inputs[0].shape) != 1 or not starts:
        return site.fresh(form.result)
    return value[starts[0] : starts[0] + sum(sizes)]


@value_of("vector.step")
def _step(site: OpSite) -> Value:
    return tuple(range(site.form.result.count)) if _is_listed(site.form.result) else unknown_vector(site)


@value_of("vector.constant_mask vector.create_mask")
def _mask(site: OpSite) -> Value:
    form = site.form
    limits = site.rest(0) or integers(form.attributes.get("mask_dim_sizes", form.head))
    if not _is_listed(form.result):
        return unknown_vector(site)
    return tuple(
        product_of(map(less, place, limits, strict=False))
        for place in product(*map(range, vector_shape(form.result)))
    )


def _position(op: MlirInstruction, first: int) -> list[int | Operand]:
    """The indices of an extract or an insert. Its dynamic ones are the operands from `first` on."""
    dynamic = operands_from(op, first)
    if op.name.endswith("element"):
        return [*dynamic[:1]]
    if op.op.generic:
        return op.form.mixed("static_position", dynamic)
    return entries_of(next(iter(op.form.brackets()), ()))


@decoder_of(spelled("extractelement", "vector.extract vector.extractelement llvm.extractelement"))
def _extract(op: MlirInstruction) -> Details:
    """The custom forms state the two types in either order, or only that of the vector."""
    form, position = op.form, _position(op, 1)
    vector = max(form.inputs or [form.result], key=lambda each: (each.kind == "vector", len(each.shape)))
    rest = vector.shape[len(position) :]
    part = vector._replace(shape=rest) if rest and not op.name.endswith("element") else vector.element
    return Details(part, [vector], {"position": position})


@decoder_of(spelled("insertelement", "vector.insert vector.insertelement llvm.insertelement"))
def _insert(op: MlirInstruction) -> Details:
    return op.stated(position=_position(op, 2))
