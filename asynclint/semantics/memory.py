"""What all loads and stores have in common."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product

from asynclint.ir.effects import NO_SCOPES, Access, Contents, Effect, GlobalAccess, Piece, Unknown
from asynclint.ir.types import CONSTANT, GENERIC, LDS, PRIVATE, Type
from asynclint.ir.values import Value, View, leaves, type_bounds, unknown_value
from asynclint.semantics.barriers import orders_waves
from asynclint.semantics.launch_memory import launch_field
from asynclint.semantics.provenance import may_point_into_lds, objects_of
from asynclint.semantics.site import Site
from asynclint.semantics.tables import constant_global, table_entry
from asynclint.source.errors import GaveUp
from asynclint.symbolic.terms import Term, add, mul, total

BUFFER_ATOMICS = """swap cmpswap add sub smin umin smax umax and or xor inc dec fadd fmin fmax
cond.sub.u32 sub.clamp.u32""".split()  # noqa: SIM905
MAX_PIECES = 1024
MAX_PLACES = 1 << 16  # the elements of one op that are gone through singly
_MAX_WIDTH = 1 << 22  # bytes; far more than any LDS
_INSTRUCTION_BYTES = 16
_MAX_FIELDS = 64
VOLATILE_BIT = 1 << 31  # of the cache policy of a buffer op or a transfer


def byte_width(type_: Type) -> int:
    return (type_.width + 7) // 8


def require_few(elements: int) -> int:
    if elements > MAX_PLACES:
        raise GaveUp(f"an op takes more than {MAX_PLACES:,} elements one by one", "lower it to smaller ones")
    return elements


def access(
    site: Site,
    space: int,
    writes: bool,
    width: int,
    pieces: Callable[[], Sequence[Piece]],
    *,
    atomic: bool = False,
    masked: bool = False,
    stored: Callable[[], Term] | None = None,
    contents: Callable[[], Contents] | None = None,
) -> Iterator[Effect]:
    """The effect of an ordinary access. Addresses outside LDS are evaluated only if something asks.

    It reads the immediates `volatile`, `atomic` and `scopes`. The parameter `atomic` is for an update.
    """
    context, immediates = site.context, site.immediates
    volatile = bool(immediates.get("volatile"))
    flat = space == GENERIC and context.casts_lds
    flat = flat and any(may_point_into_lds(context, piece.address) for piece in pieces())
    instructions = 1 if masked else max(-(-width // _INSTRUCTION_BYTES), 1)
    if flat:
        objects = [objects_of(context, piece.address) for piece in pieces()]
        if None in objects:
            yield Unknown(site.op, "this generic pointer may point into LDS", "keep LDS in its address space")
            return
        if any(each.role != "allocation" for found in objects for each in found or ()):
            yield GlobalAccess(site.op, writes, 0)
    if space == LDS or flat:
        found = tuple(pieces()) if width <= _MAX_WIDTH else ()
        widest = max([width, *(piece.width for piece in found)])
        if width and widest <= _MAX_WIDTH and len(found) <= MAX_PIECES:
            yield Access(
                site.op,
                writes,
                found,
                atomic,
                immediates.get("scopes", NO_SCOPES),
                load_result=next(context.load_numbers) if atomic or not writes else None,
                stored=stored,
                contents=contents,
                ordered=bool(immediates.get("atomic")),
                synchronizes=not atomic and not flat and orders_waves(site),
                instructions=instructions,
                pinned=volatile and not flat,
                flat=flat,
            )
        else:
            yield Unknown(
                site.op, "the size of this LDS access is not known, or too large", "lower it to smaller ones"
            )
    elif space not in (PRIVATE, CONSTANT):  # constant memory may be read by scalar loads, outside vmcnt
        yield GlobalAccess(
            site.op,
            writes,
            instructions,
            lambda: total([each.address for each in pieces()[:1]]),
            cache(lambda: total(dict.fromkeys(each.mask for each in pieces()))) if masked else None,
            pinned=volatile and space != GENERIC,
        )


def cache_policy(site: Site, position: int) -> int:
    """The `aux` bits of a buffer op or a transfer. A policy given by name is never volatile."""
    policy = site.argument("aux", position)
    return policy if isinstance(policy, int) else 0


def buffer_access(site: Site) -> Iterator[Effect]:
    """Of a load, a store or an atomic on a buffer, which follows any data among the operands."""
    writes = "load" not in site.opcode
    buffer = 2 if site.opcode.endswith("cmpswap") else int(writes)

    def address() -> Term:
        """It tells accesses apart, though indices are not scaled."""
        return total(next(leaves(site.value(n))) for n in range(buffer, len(site.operands)))

    yield GlobalAccess(site.op, writes, 1, address)


def scalar_parts(type_: Type, start: int = 0) -> list[tuple[int, int]]:
    """The offset and size of each leaf of an integer, a pointer, or a struct or short vector of them."""
    if type_.kind in ("integer", "pointer"):
        return [(start, type_.size)]
    if type_.kind == "vector" and type_.element.kind == "integer" and type_.element.bits % 8 == 0:
        size = type_.element.size
        return (
            [(start + n * size, size) for n in range(type_.count)] if type_.size <= _INSTRUCTION_BYTES else []
        )
    fields = type_.fields if type_.kind == "struct" and len(type_.fields) <= _MAX_FIELDS else ()
    found = [scalar_parts(field, start + type_.field_offset(n)) for n, field in enumerate(fields)]
    return [part for parts in found for part in parts] if all(found) else []


def stored_contents(site: Site, type_: Type) -> Callable[[], Contents] | None:
    """Of a store whose first operand is its value."""
    parts = scalar_parts(type_)

    def contents() -> Contents:
        values = list(leaves(site.value(0)))
        if len(values) != len(parts):
            return ()
        return tuple((*part, value) for part, value in zip(parts, values, strict=True))

    return contents if parts else None


def loaded(site: Site, space: int, address: Term, type_: Type, volatile: bool = False) -> Value:
    """The value of a load. A witness may choose the contents of global memory, but not of LDS."""
    may_be_stack = space == GENERIC and site.context.leaks_stack and objects_of(site.context, address) is None
    if space == PRIVATE or may_be_stack:
        return site.fresh(type_)
    if space == GENERIC and may_point_into_lds(site.context, address):
        return site.fresh(type_, like=address)
    is_address = type_.kind == "pointer" and type_.bits == 64
    if space == LDS or not (type_.element.kind == "integer" or is_address):
        # An atomic load may meet a store without a race, so it need not see the last one.
        parts = iter(scalar_parts(type_) if space == LDS and not volatile else ())
        return unknown_value(
            type_, lambda leaf, _: site.define("opaque", address, type_bounds(leaf), part=next(parts, None))
        )
    if constant := constant_global(site, address):
        entry = table_entry(*constant, type_)
        return site.fresh(type_, like=address) if entry is None else entry
    offsets = iter(range(0, type_.size, type_.element.size or 1))

    def element(leaf: Type, _: str) -> Term:
        if leaf.bits % 8 and type_.kind == "vector":  # several share a byte
            return site.define("opaque", address, type_bounds(leaf))
        at = add(address, next(offsets, 0))
        if (known := launch_field(site.context, at, leaf.size)) is not None:
            return known
        return site.define("data" if volatile else "load", at, type_bounds(leaf), bits=leaf.bits)

    return unknown_value(type_, element)


def box_pieces(
    view: View,
    indices: Sequence[Term],
    shape: Sequence[int],
    strides: Sequence[Term],
    mask: Callable[[tuple[int, ...]], Term] | None = None,
) -> list[Piece]:
    """The runs of bytes in a box of elements. `strides` count elements, for each axis of `shape`."""
    element, start = view.type.element, view.address(indices)
    shape, strides, run = list(shape), list(strides), 1
    while mask is None and shape and (strides[-1] == run or shape[-1] == 1):
        run *= shape.pop()
        strides.pop()
    width = run * element.size if element.width >= 8 else (run * element.width + 7) // 8
    pieces: dict[Piece, None] = {}
    last: Piece | None = None
    for count, place in enumerate(product(*(range(min(size, MAX_PLACES + 1)) for size in shape)), 1):
        require_few(count)
        address = add(start, mul(total(list(map(mul, place, strides, strict=False))), element.size))
        piece = Piece(address, width, mask(place) if mask else 1)
        if last is not None and last.mask == piece.mask and add(last.address, last.width) == address:
            del pieces[last]
            piece = last._replace(width=last.width + width)
        pieces[last := piece] = None
        if len(pieces) > MAX_PIECES:
            break
    return [piece for piece in pieces if piece.mask != 0]
