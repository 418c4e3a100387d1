"""Pointers: the addresses of globals, address arithmetic, and the loads and stores through them."""

from collections.abc import Iterator
from functools import partial

from asynclint.ir.effects import Effect, GlobalAccess, Piece, Unknown
from asynclint.ir.instruction import Operand
from asynclint.ir.types import GENERIC, LDS, PRIVATE, Type
from asynclint.ir.values import Value, combine, leaves
from asynclint.semantics.barriers import release_waits
from asynclint.semantics.integer import bits_of, fit
from asynclint.semantics.memory import access, byte_width, loaded, stored_contents
from asynclint.semantics.rules import VIEWS, effects_of, value_of
from asynclint.semantics.site import Site, evaluate
from asynclint.semantics.stack import alloca_of
from asynclint.semantics.traits import is_ordered
from asynclint.symbolic.terms import Term, add, mul

_NAMED_BARRIERS = 15  # their address space
VIEWS.update(("getelementptr", "addrspacecast", "bitcast"))


@value_of("addressof")
def _address_of(site: Site) -> Value:
    """The address of the global that the immediate `symbol` names."""
    context, symbol = site.context, site.immediates.get("symbol")
    if symbol is None:
        raise site.error("names no global")
    name = f"@{symbol}"
    if site.type.space not in (LDS, _NAMED_BARRIERS):
        return context.input(name, site.type, site.op)
    found = context.globals.find_global(symbol, site.op)
    if found is None:  # a dump of one function lacks the globals
        return context.allocate(name, name, None, site.op)
    if found.type.kind == "array" and not found.type.size:
        return context.dynamic_lds(name, found.op)
    return context.allocate(name, name, found.type.size or None, found.op)


@effects_of("addressof")
def reserve_lds(site: Site) -> list[Effect]:
    """LDS counts towards the chip's capacity even if no transfer uses it."""
    if site.type.space == LDS:
        evaluate(site.context, site.instruction)
    return []


@value_of("alloca malloc")
def _allocate(site: Site) -> Value:
    return site.fresh(site.type) if site.type.space == LDS else site.context.other_memory(site.op)


@value_of("free")
def _free(site: Site) -> Value:
    return 0


@value_of("getelementptr")
def _element_pointer(site: Site) -> Value:
    """It steps through its immediate `element` type, by its `indices` or else by its other operands."""
    type_: Type = site.immediates["element"]
    address = site.value(0)
    for depth, entry in enumerate(
        site.immediates.get("indices") or map(Operand, range(1, len(site.operands)))
    ):
        index = entry if isinstance(entry, int) else site.value(entry)
        if depth and type_.kind == "struct":
            if not isinstance(index, int) or index not in range(len(type_.fields)):
                raise site.error("names a field that its struct lacks")
            address, type_ = combine(add, address, type_.field_offset(index)), type_.fields[index]
        else:
            type_ = type_.element if depth else type_
            address = combine(add, address, combine(mul, index, type_.size))
    return address


@value_of("addrspacecast freeze amdgcn.make.buffer.rsrc expect ssa.copy", only_moves=True)
def _same(site: Site) -> Value:
    return site.value(0)


@value_of("ptrtoint inttoptr", only_moves=True)
def _pointer_cast(site: Site) -> Value:
    return combine(lambda term: fit(term, bits_of(site.type)), site.value(0))


def _space(site: Site, pointer: int) -> int:
    """The address space of a load, a store or an atomic. A store has its pointer last."""
    pointers = [each for each in site.operand_types if each.element.kind == "pointer"]
    if not pointers:
        raise site.error("lacks its pointer type")
    return PRIVATE if alloca_of(site.operand(pointer)) else pointers[-pointer].element.space


def pointer_access(
    site: Site, space: int, pointer: int, data: Type, writes: bool, atomic: bool = False
) -> Iterator[Effect]:
    """An access of one `data` at the operand `pointer`, which is 1 only in a plain store."""
    width, is_store = byte_width(data), pointer == 1
    return access(
        site,
        space,
        writes,
        width,
        lambda: [Piece(site.term(pointer), width)],
        atomic=atomic,
        stored=partial(site.term, 0) if is_store and data.kind == "integer" and data.bits == 64 else None,
        contents=stored_contents(site, data) if is_store and space == LDS else None,
    )


@effects_of("load")
def _load_effect(site: Site) -> Iterator[Effect]:
    return pointer_access(site, _space(site, 0), 0, site.type, writes=False)


@value_of("load")
def _load(site: Site) -> Value:
    return loaded(site, _space(site, 0), site.term(0), site.type, is_ordered(site.instruction))


@effects_of("store")
def _store(site: Site) -> Iterator[Effect]:
    if (space := _space(site, 1)) == LDS:
        yield from release_waits(site)
    yield from pointer_access(site, space, 1, site.first_type, writes=True)


@effects_of("atomicrmw cmpxchg")
def _atomic(site: Site) -> Iterator[Effect]:
    return pointer_access(site, _space(site, 0), 0, site.operand_types[-1], writes=True, atomic=True)


@effects_of("masked.load masked.store masked.gather masked.scatter")
def _masked(site: Site) -> Iterator[Effect]:
    """The operands are the data if it writes, then the pointers, then the mask."""
    writes = site.opcode.endswith(("store", "scatter"))
    types = [*site.operand_types, *site.instruction.details.result_types]
    pointer = next((each.element for each in types if each.element.kind == "pointer"), None)
    data = types[0] if writes and types else site.type
    size = data.element.size

    def pieces() -> list[Piece]:
        mask, pointers = list(leaves(site.value(writes + 1))), list(leaves(site.value(int(writes))))
        addresses: list[Term] = (
            pointers if len(pointers) > 1 else [add(pointers[0], n * size) for n in range(len(mask))]
        )
        return [Piece(address, size, on) for address, on in zip(addresses, mask, strict=False)]

    return access(site, pointer.space if pointer else GENERIC, writes, byte_width(data), pieces, masked=True)


@effects_of("memcpy memcpy.inline memmove memset memset.inline")
def _bulk(site: Site) -> Iterator[Effect]:
    """Each thread moves all of the bytes. The destination comes first."""
    length = site.argument("len", 2)
    pointers = [each for each in site.operand_types if each.kind == "pointer"]
    for position, type_ in reversed(list(enumerate(pointers))):
        if isinstance(length, int) and length > 0:
            pieces = partial(lambda n, size: [Piece(site.term(n), size)], position, length)
            yield from access(site, type_.space, position == 0, length, pieces)
        elif length != 0 and (type_.space == LDS or (type_.space == GENERIC and site.context.casts_lds)):
            yield Unknown(site.op, "the size of this LDS access is not known", "give it a constant length")
        elif length != 0 and position == 0:
            yield GlobalAccess(site.op, True, 0, partial(site.term, 0))
