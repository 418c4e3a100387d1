"""`llvm`: pointers, aggregates, accesses and fences. Its arithmetic is in `arith.py`."""

from collections.abc import Callable, Iterator
from functools import partial

from asynclint.frontends.mlir.syntax.attributes import integer, integers, string, words
from asynclint.frontends.mlir.syntax.form import Form, entries_of
from asynclint.frontends.mlir.syntax.tree import Operand
from asynclint.frontends.mlir.syntax.types import read_type
from asynclint.ir.effects import Access, Assume, Effect, Fence, GlobalAccess, Piece, Unknown
from asynclint.ir.types import GENERIC, LDS, PRIVATE, Type
from asynclint.ir.values import Value, View, combine, leaves
from asynclint.semantics.context import Context
from asynclint.semantics.integer import bits_of, fit
from asynclint.semantics.memory import access, byte_width, loaded, stored_contents
from asynclint.semantics.site import Site, effects_of, value_of
from asynclint.semantics.stack import alloca_of
from asynclint.symbolic.terms import Term, add, mul

_DYNAMIC_INDEX = -(2**31)
_NAMED_BARRIERS = 15  # their address space
ORDERINGS = {"acquire": 4, "release": 5, "acq_rel": 6, "seq_cst": 7}  # as the generic form numbers them
_DESCRIPTOR_FIELDS = 3  # two pointers and an offset; sizes and strides follow unless the rank is 0
# What a conversion cast to or from a dialect's own type gives, if it fits.
CONVERSIONS: dict[str, Callable[[Site], Value | list[Value] | None]] = {}


@value_of("llvm.mlir.addressof")
def _address_of(site: Site) -> Value:
    context, name = site.context, "@" + site.form.symbol
    if site.form.result.space not in (LDS, _NAMED_BARRIERS):
        return context.input(name, site.form.result, site.op)
    declaration = context.symbols.find(name[1:], site.op)
    if declaration is None:  # a dump of one function lacks the globals
        return context.allocate(name, name, None, site.op)
    form = context.decoder.form(declaration)
    type_ = read_type(form.attributes["global_type"]) if "global_type" in form.attributes else form.result
    if type_.kind == "array" and not type_.size:
        return context.dynamic_lds(name, declaration)
    return context.allocate(name, name, type_.size or None, declaration)


@value_of("malloc llvm.alloca")
def _malloc(site: Site) -> Value:
    """What `memref.alloc` and `memref.alloca` lower to, unless a pass has made them globals."""
    if site.form.result.space == LDS:
        return site.fresh(site.form.result)
    return site.context.other_memory(site.op)


@value_of("free")
def _free(site: Site) -> Value:
    return 0


@value_of("llvm.getelementptr")
def _element_pointer(site: Site) -> Value:
    form = site.form
    if site.op.generic:
        dynamic = [Operand(n) for n in range(1, len(site.operands))]
        entries, type_ = (
            form.mixed("rawConstantIndices", dynamic, _DYNAMIC_INDEX),
            read_type(form.attributes.get("elem_type", ())),
        )
    elif len(form.outputs) == 2 and form.brackets():
        entries, type_ = entries_of(form.brackets()[0]), form.outputs[1]
    else:
        raise site.error("needs indices, a pointer type and an element type")
    address = site.value(0)
    for depth, entry in enumerate(entries):
        index = entry if isinstance(entry, int) else site.value(entry)
        if depth and type_.kind == "struct":
            if not isinstance(index, int) or index not in range(len(type_.fields)):
                raise site.error("names a field that its struct lacks")
            address, type_ = combine(add, address, type_.field_offset(index)), type_.fields[index]
        else:
            type_ = type_.element if depth else type_
            address = combine(add, address, combine(mul, index, type_.size))
    return address


@value_of(
    "llvm.addrspacecast llvm.freeze rocdl.make.buffer.rsrc llvm.intr.expect llvm.intr.ssa.copy",
    passes_on=True,
)
def _same(site: Site) -> Value:
    return site.value(0)


@value_of("llvm.ptrtoint llvm.inttoptr", passes_on=True)
def _pointer_cast(site: Site) -> Value:
    return combine(lambda term: fit(term, bits_of(site.form.result)), site.value(0))


def _path(site: Site) -> list[int]:
    return integers(site.form.attributes.get("position", site.form.head))


@value_of("llvm.extractvalue", passes_on=True)
def _extract_value(site: Site) -> Value:
    value, type_ = site.value(0), (site.form.inputs or [site.form.result])[0]
    known = True
    for index in _path(site):
        if type_.kind == "struct" and not 0 <= index < len(type_.fields):
            raise site.error(f"takes member {index} of a struct that has {len(type_.fields)}")
        type_ = type_.fields[index] if type_.kind == "struct" else type_.element
        if isinstance(value, tuple) and 0 <= index < len(value):
            value = value[index]
        else:
            known = False
    return value if known else site.fresh(type_)


def _inserted(into: Value, path: list[int], part: Value) -> Value:
    if not path:
        return part
    if not isinstance(into, tuple) or not 0 <= path[0] < len(into):
        return into
    return (*into[: path[0]], _inserted(into[path[0]], path[1:], part), *into[path[0] + 1 :])


@value_of("llvm.insertvalue", passes_on=True)
def _insert_value(site: Site) -> Value:
    into = int(not site.op.generic)
    return _inserted(site.value(into), _path(site), site.value(1 - into))


@value_of("llvm.shufflevector")
def _shuffle_vector(site: Site) -> Value:
    first, second = site.value(0), site.value(1)
    picks = integers(site.form.attributes.get("mask", site.form.head))
    if not isinstance(first, tuple) or not isinstance(second, tuple):
        return site.fresh(site.form.result)
    both = first + second
    return tuple(both[pick] if 0 <= pick < len(both) else site.context.undefined for pick in picks)


def descriptor_of(view: View, context: Context) -> Value:
    """A memref as the struct that it lowers to."""
    extents = [view.sizes, view.strides] if view.sizes else []
    return (context.allocated_pointer(view.base), view.base, view.offset, *extents)


@value_of("builtin.unrealized_conversion_cast unrealized_conversion_cast", passes_on=True)
def _conversion_cast(site: Site) -> Value | list[Value]:
    form, values = site.form, [site.value(n) for n in range(len(site.operands))]
    type_ = form.result
    for side in (*form.inputs[:1], type_):
        if side.name in CONVERSIONS and (converted := CONVERSIONS[side.name](site)) is not None:
            return converted
    if len(form.outputs) > 1 or not values:
        return [site.fresh(each) for each in form.outputs] if len(form.outputs) > 1 else site.fresh(type_)
    value = values[0] if len(values) == 1 else tuple(values)
    if isinstance(value, View):
        return {"struct": descriptor_of(value, site.context), "pointer": value.address([])}.get(
            type_.kind, value
        )
    if type_.kind != "memref":
        return value
    rank, parts = len(type_.shape), list(leaves(value))
    if len(parts) == _DESCRIPTOR_FIELDS + 2 * rank:
        return View(type_, parts[1], parts[2], tuple(parts[3 : 3 + rank]), tuple(parts[3 + rank :]))
    unknown = site.fresh(type_, like=parts[0] if len(parts) == 1 else None)
    if len(parts) == 1 and isinstance(unknown, View):  # a bare pointer
        return View(type_, parts[0], unknown.offset, unknown.sizes, unknown.strides)
    return unknown


def _space(site: Site, pointer: int) -> int:
    """Of a load, a store or an atomic. A store names its pointer last."""
    pointers = [each for each in site.form.inputs if each.element.kind == "pointer"]
    if not pointers:
        raise site.error("lacks its pointer type")
    return PRIVATE if alloca_of(site.operand(pointer)) else pointers[-pointer].element.space


def pointer_access(
    site: Site, space: int, pointer: int, data: Type, writes: bool, atomic: bool = False
) -> Iterator[Effect]:
    width = byte_width(data)
    stored = partial(site.term, 0) if pointer == 1 and data.kind == "integer" and data.bits == 64 else None
    volatile = not site.form.keywords.isdisjoint(("volatile", "volatile_"))
    for effect in access(
        site,
        space,
        writes,
        width,
        lambda: [Piece(site.term(pointer), width)],
        atomic,
        stored,
        volatile=volatile,
    ):
        if isinstance(effect, Access):
            effect.contents = stored_contents(site, data) if pointer == 1 else None
            effect.ordered = "atomic" in site.form.keywords or bool(site.form.number("ordering"))
        yield effect


def is_ordered(site: Site) -> bool:
    form = site.form
    return bool(
        form.keywords & {"volatile", "volatile_", "atomic"} or integer(form.attributes.get("ordering"))
    )


@effects_of("llvm.load")
def _load_effect(site: Site) -> Iterator[Effect]:
    return pointer_access(site, _space(site, 0), 0, site.form.result, writes=False)


@value_of("llvm.load")
def _load(site: Site) -> Value:
    return loaded(site, _space(site, 0), site.term(0), site.form.result, is_ordered(site))


@effects_of("llvm.store")
def _store(site: Site) -> Iterator[Effect]:
    return pointer_access(site, _space(site, 1), 1, site.form.inputs[0], writes=True)


@effects_of("llvm.atomicrmw llvm.cmpxchg")
def _atomic(site: Site) -> Iterator[Effect]:
    return pointer_access(site, _space(site, 0), 0, site.form.inputs[-1], writes=True, atomic=True)


@effects_of("llvm.intr.masked.load llvm.intr.masked.store llvm.intr.masked.gather llvm.intr.masked.scatter")
def _masked(site: Site) -> Iterator[Effect]:
    writes = site.name.endswith(("store", "scatter"))
    types = site.form.inputs + site.form.outputs
    pointer = next((each.element for each in types if each.element.kind == "pointer"), None)
    data = types[0] if writes and types else site.form.result
    size = data.element.size

    def pieces() -> list[Piece]:
        mask, pointers = list(leaves(site.value(writes + 1))), list(leaves(site.value(int(writes))))
        addresses: list[Term] = (
            pointers if len(pointers) > 1 else [add(pointers[0], n * size) for n in range(len(mask))]
        )
        return [Piece(address, size, on) for address, on in zip(addresses, mask, strict=False)]

    return access(site, pointer.space if pointer else GENERIC, writes, byte_width(data), pieces, masked=True)


@effects_of(
    "llvm.intr.memcpy llvm.intr.memcpy.inline llvm.intr.memmove llvm.intr.memset llvm.intr.memset.inline"
)
def _bulk(site: Site) -> Iterator[Effect]:
    """Each thread moves all of the bytes. The destination comes first."""
    length = site.argument("len", 2)
    pointers = [each for each in site.form.inputs if each.kind == "pointer"]
    for position, type_ in reversed(list(enumerate(pointers))):
        if isinstance(length, int) and length > 0:
            pieces = partial(lambda n, size: [Piece(site.term(n), size)], position, length)
            yield from access(site, type_.space, position == 0, length, pieces)
        elif length != 0 and (type_.space == LDS or (type_.space == GENERIC and site.context.casts_lds)):
            yield Unknown(site.op, "the size of this LDS access is not known", "give it a constant length")
        elif length != 0 and position == 0:
            yield GlobalAccess(site.op, True, 0, partial(site.term, 0))


@effects_of("llvm.intr.assume cf.assert")
def _assume(site: Site) -> Iterator[Effect]:
    if (condition := site.term(0)) != 1:
        yield Assume(site.op, condition)


@effects_of("llvm.intr.trap llvm.intr.ubsantrap")
def _trap(site: Site) -> Iterator[Effect]:
    """The whole launch ends, so what is in flight no longer matters."""
    yield Assume(site.op, 0)


def workgroup_fence(site: Site, covers_global: bool) -> Fence:
    """A release fence at workgroup scope that covers LDS."""
    context = site.context
    return Fence(site.op, True, context.fences_drain_dma, covers_global and context.chip.fence_drains_vmcnt)


def only_acquires(fence: Form) -> bool:
    return "acquire" in fence.keywords or integer(fence.attributes.get("ordering")) == ORDERINGS["acquire"]


def fence_tags(fence: Form) -> set[str]:
    """The kinds of memory that a fence covers."""
    return {"local", "global"} & set(words(fence.attributes.get("llvm.mmra"))) or {"local", "global"}


@effects_of("llvm.fence")
def _fence(site: Site) -> Iterator[Effect]:
    form = site.form
    scope = string(form.attributes.get("syncscope") or sum(form.clause("syncscope"), ())) or "system"
    releases, tags = not only_acquires(form), fence_tags(form)
    if scope.startswith(("wavefront", "singlethread")):
        return
    if scope.endswith("one-as"):
        yield Fence(site.op, sync_dma=releases and site.context.fences_drain_dma)
    elif not releases:
        yield Fence(site.op, lds="local" in tags)
    elif not scope.startswith(("workgroup", "cluster")):
        yield Fence(site.op, lds="local" in tags, vm="global" in tags)
    elif "local" in tags:
        yield workgroup_fence(site, "global" in tags)
    elif site.context.chip.fence_drains_vmcnt:
        yield Fence(site.op, vm=True)
