"""`memref`: allocations, views, and scalar accesses."""

from collections.abc import Iterator, Sequence
from functools import partial

from asynclint.frontends.mlir.instruction import MlirInstruction
from asynclint.frontends.mlir.registry import (
    OpSite,
    decoder_of,
    effects_of,
    opcodes,
    value_of,
)
from asynclint.frontends.mlir.syntax.attributes import affine_map, integers
from asynclint.frontends.mlir.syntax.form import entries_of
from asynclint.frontends.mlir.syntax.items import inside
from asynclint.ir.effects import Effect, Piece, Unknown
from asynclint.ir.instruction import Details, Operand
from asynclint.ir.types import LDS, PRIVATE, UNKNOWN, Extents, Type
from asynclint.ir.values import Value, View, identity_strides
from asynclint.semantics import stack
from asynclint.semantics.context import static_bytes
from asynclint.semantics.memory import access, box_pieces, byte_width, loaded, stored_contents
from asynclint.semantics.pointers import reserve_lds
from asynclint.semantics.provenance import SPACE_CASTS
from asynclint.semantics.rules import VIEWS
from asynclint.symbolic.arithmetic import floor_div, is_zero, select
from asynclint.symbolic.terms import Term, add, mul, product_of, sub

VIEWS.update(
    opcodes(
        """memref.cast memref.memory_space_cast memref.assume_alignment memref.view memref.subview
        memref.reinterpret_cast memref.expand_shape memref.collapse_shape memref.transpose vector.type_cast"""
    )
)
SPACE_CASTS.update(opcodes("memref.memory_space_cast"))
stack.ALLOCAS.update(opcodes("memref.alloca"))
stack.LOADS.update(opcodes("memref.load vector.load"))
stack.STORES.update(opcodes("memref.store vector.store"))


def _trust(static: Extents | None, computed: Sequence[Term]) -> tuple[Term, ...]:
    static = static or (None,) * len(computed)
    return tuple(term if known is None else known for known, term in zip(static, computed, strict=True))


def as_result(
    site: OpSite, base: Term, offset: Term, sizes: Sequence[Term], strides: Sequence[Term]
) -> Value:
    """A view of the op's result type. What that type states holds, as it does in the lowering."""
    # The arrow of a permutation also reads as that of a signature.
    type_ = next((each for each in site.form.outputs if each.kind == "memref"), site.form.result)
    if type_.kind != "memref" or not len(type_.shape) == len(sizes) == len(strides):
        raise site.error("does not match the rank of its result type")
    return View(
        type_,
        base,
        _trust((type_.offset,), [offset])[0],
        _trust(type_.shape, sizes),
        _trust(type_.strides, strides),
    )


def source_view(site: OpSite) -> View:
    return site.view(0, (site.form.inputs or [site.form.result])[0])


def _dense(site: OpSite, base: Term, dynamic: list[Term]) -> Value:
    type_ = site.form.result
    if type_.shape.count(None) > len(dynamic):
        raise site.error("lacks a dynamic size")
    rest = iter(dynamic)
    sizes = [next(rest) if size is None else size for size in type_.shape]
    return as_result(site, base, 0, sizes, identity_strides(sizes))


@value_of("memref.alloc memref.alloca")
def _alloc(site: OpSite) -> Value:
    type_, context, name = site.form.result, site.context, site.op.results
    if type_.space != LDS:
        return _dense(site, context.other_memory(site.op), site.rest(0))
    size = static_bytes(type_)
    if size is None and isinstance(shape := _dense(site, 0, site.rest(0)), View) and type_.packed:
        count = product_of((*shape.sizes, type_.element.size))
        size = count if isinstance(count, int) else None
    return _dense(site, context.allocate(site.op, name, size, site.op), site.rest(0))


@value_of("memref.get_global")
def _get_global(site: OpSite) -> Value:
    type_, name, context = site.form.result, "@" + site.form.symbol, site.context
    if type_.space != LDS:
        return context.input(name, type_, site.op)
    size = static_bytes(type_)
    return _dense(
        site, context.allocate(name, name, size, site.op) if size else context.dynamic_lds(name, site.op), []
    )


@value_of("gpu.dynamic_shared_memory")
def _dynamic_shared_memory(site: OpSite) -> Value:
    size = site.context.unknown_input("dynamic LDS size", role="opaque")
    return _dense(site, site.context.dynamic_lds(site.op.results, site.op), [size])


effects_of("memref.alloc memref.alloca memref.get_global")(reserve_lds)


def _slice_lists(site: OpSite) -> list[list[Term]]:
    """The offsets, sizes and strides of a `subview` or a `reinterpret_cast`."""
    form = site.form
    if site.op.generic:
        keys = ("static_offsets", "static_sizes", "static_strides")
        lists = [form.mixed(key, segment) for key, segment in zip(keys, form.segments[1:], strict=False)]
    else:
        lists = [entries_of(inside(item)) for item in form.items if getattr(item, "bracket", "") == "["]
    if len(lists) != 3:
        raise site.error("needs offsets, sizes and strides")
    return [site.terms(entries) for entries in lists]


@value_of("memref.subview")
def _subview(site: OpSite) -> Value:
    view, (offsets, sizes, steps) = source_view(site), _slice_lists(site)
    wanted = list(site.form.result.shape)
    spare = len(sizes) - len(wanted)
    kept: list[tuple[Term, Term]] = []
    for size, stride in zip(sizes, map(mul, steps, view.strides, strict=False), strict=False):
        # A rank-reducing subview drops unit dimensions.
        if spare and size == 1 and wanted[len(kept) : len(kept) + 1] != [1]:
            spare -= 1
        else:
            kept.append((size, stride))
    return as_result(
        site, view.base, view.element_offset(offsets), [k[0] for k in kept], [k[1] for k in kept]
    )


@value_of("memref.reinterpret_cast")
def _reinterpret_cast(site: OpSite) -> Value:
    offsets, sizes, strides = _slice_lists(site)
    return as_result(site, source_view(site).base, offsets[0] if offsets else 0, sizes, strides)


@value_of("memref.view")
def _view(site: OpSite) -> Value:
    return _dense(site, add(source_view(site).address([]), site.term(1)), site.rest(2))


@value_of("memref.cast memref.memory_space_cast memref.assume_alignment")
def _cast(site: OpSite) -> Value:
    view, type_ = source_view(site), site.form.result
    if len(view.sizes) != len(type_.shape):  # to or from an unranked memref
        return view
    return as_result(site, view.base, view.offset, view.sizes, view.strides)


@value_of("vector.type_cast")
def _type_cast(site: OpSite) -> Value:
    return _dense(site, source_view(site).address([]), [])


def _reassociation(site: OpSite) -> list[list[int]]:
    form = site.form
    listed = inside(form.attributes["reassociation"][0]) if "reassociation" in form.attributes else None
    return [integers(part) for part in (listed if listed is not None else next(iter(form.brackets()), ()))]


@value_of("memref.expand_shape")
def _expand_shape(site: OpSite) -> Value:
    view, form = source_view(site), site.form
    dynamic = [Operand(n) for n in range(1, len(site.operands))]
    given = site.terms(form.mixed("static_output_shape", dynamic) or entries_of(form.clause("output_shape")))
    sizes: list[Term] = given or [size or 1 for size in form.result.shape]
    strides: list[Term] = [1] * len(sizes)
    for group, whole, stride in zip(_reassociation(site), view.sizes, view.strides, strict=False):
        if not group or not 0 <= min(group) <= max(group) < len(sizes):
            raise site.error("has a dimension that its result lacks")
        for d in group if not given else ():
            if form.result.shape[d] is None:
                sizes[d] = floor_div(whole, product_of(sizes[n] for n in group))
        for d in reversed(group):
            strides[d], stride = stride, mul(stride, sizes[d])
    return as_result(site, view.base, view.offset, sizes, strides)


@value_of("memref.collapse_shape")
def _collapse_shape(site: OpSite) -> Value:
    view, groups = source_view(site), _reassociation(site)
    if any(not group or not 0 <= min(group) <= max(group) < len(view.sizes) for group in groups):
        raise site.error("has a dimension that its source lacks")
    sizes = [product_of(view.sizes[d] for d in group) for group in groups]
    innermost = [next((d for d in reversed(group) if view.sizes[d] != 1), group[-1]) for group in groups]
    return as_result(site, view.base, view.offset, sizes, [view.strides[d] for d in innermost])


@value_of("memref.transpose")
def _transpose(site: OpSite) -> Value:
    form = site.form
    view = site.view(0, next((each for each in form.inputs if each.kind == "memref"), form.result))
    if "permutation" in form.attributes:
        before, after = affine_map(form.attributes["permutation"])
    else:
        lists = [inside(item) for item in form.items if getattr(item, "bracket", "") == "("] or [()]
        before, after = (tuple(str(part[0]) for part in parts if part) for parts in (lists[0], lists[-1]))
    if len(before) != len(view.sizes) or set(before) != set(after):
        raise site.error("needs a permutation of its dimensions")
    order = [before.index(name) for name in after]
    return as_result(
        site, view.base, view.offset, [view.sizes[d] for d in order], [view.strides[d] for d in order]
    )


@value_of("memref.dim")
def _dim(site: OpSite) -> Value:
    sizes, which = source_view(site).sizes, site.term(1)
    result: Term = site.context.undefined if not sizes else sizes[0]
    for d, size in enumerate(sizes[1:], 1):
        result = select(is_zero(sub(which, d)), size, result)
    return result


@value_of("memref.extract_aligned_pointer_as_index")
def _aligned_pointer(site: OpSite) -> Value:
    return source_view(site).base


@value_of("memref.extract_strided_metadata iree_codegen.extract_strided_metadata")
def _strided_metadata(site: OpSite) -> list[Value]:
    view = source_view(site)
    return [View(site.form.result, view.base, 0, (), ()), view.offset, *view.sizes, *view.strides]


def element_address(site: OpSite, type_: Type, memref: int, stop: int | None = None) -> Term:
    """The address named by the memref at an operand position, and the indices that follow it."""
    return site.view(memref, type_).address(site.rest(memref + 1, stop))


def _scalar_access(memref: int, writes: bool, atomic: bool, site: OpSite) -> Iterator[Effect]:
    if type_ := site.memref_type:
        width = byte_width(type_.element)

        def pieces() -> list[Piece]:
            return [Piece(element_address(site, type_, memref), width)]

        contents = stored_contents(site, type_.element) if writes and not atomic else None
        space = space_of(site, type_, memref)
        yield from access(site, space, writes, width, pieces, atomic=atomic, contents=contents)


@decoder_of("memref.load memref.store vector.load vector.store")
def _slot_access(op: MlirInstruction) -> Details:
    """`data` is the type that it moves, for the promotion of stack slots."""
    details, types = op.stated(), op.form.inputs
    if op.name.startswith("memref"):
        data = next((each.element for each in types if each.kind == "memref"), UNKNOWN)
    else:
        data = types[0] if types and op.op.generic and op.name == "vector.store" else details.type
    return op.stated(data=data)


_MAKERS = ("memref.alloc", "memref.get_global", "memref.view", "memref.subview", "memref.reinterpret_cast")


def space_of(site: OpSite, type_: Type, memref: int) -> int:
    """A stack allocation in the default space is private."""
    if type_.space == LDS:
        return LDS
    source = site.operand(memref)
    if source.holds_lds or (source.name in _MAKERS and source.details.type.space == LDS):
        raise site.error("is given LDS, but its type names another address space")
    return PRIVATE if stack.alloca_of(source) else type_.space


effects_of("memref.load")(partial(_scalar_access, 0, False, False))
effects_of("memref.store")(partial(_scalar_access, 1, True, False))
effects_of("memref.atomic_rmw")(partial(_scalar_access, 1, True, True))
effects_of("memref.generic_atomic_rmw")(partial(_scalar_access, 0, True, True))


@value_of("memref.load vector.load")
def _load(site: OpSite) -> Value:
    type_ = site.memref_type or site.form.result
    result = type_.element if site.name == "memref.load" else site.form.result
    return loaded(site, space_of(site, type_, 0), element_address(site, type_, 0), result)


@effects_of("memref.copy")
def _copy(site: OpSite) -> Iterator[Effect]:
    """Each thread that runs a copy moves all of it."""
    types = site.form.inputs + site.form.outputs
    if [each.kind for each in types] != ["memref"] * 2:
        raise site.error("needs two memref types")
    for position, type_ in enumerate(types):

        def pieces(position: int = position, type_: Type = type_) -> list[Piece]:
            view = site.view(position, type_)
            return box_pieces(
                view, [], [size if isinstance(size, int) else 0 for size in view.sizes], view.strides
            )

        if type_.space == LDS and not all(isinstance(size, int) for size in site.view(position, type_).sizes):
            yield Unknown(
                site.op, "the size of this copy is not known", "give it a static shape, or lower it"
            )
        else:
            yield from access(
                site, space_of(site, type_, position), position == 1, type_.element.size, pieces
            )
