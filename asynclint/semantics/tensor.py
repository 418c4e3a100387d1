"""Tensor DMA. The `amdgpu` ops build the same descriptor words that the `rocdl` ops take."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

from asynclint.frontends.mlir.dialects.amdgpu import Indexed, indexed_pair
from asynclint.frontends.mlir.syntax.form import entries_of, operands_in
from asynclint.frontends.mlir.syntax.tree import Operand
from asynclint.frontends.mlir.syntax.types import read_type
from asynclint.ir.effects import Effect, Tile, Transfer
from asynclint.ir.types import GLOBAL, LDS, Type
from asynclint.ir.usage import Usage
from asynclint.ir.values import TENSOR_WORDS, Value, leaves
from asynclint.semantics.llvm import CONVERSIONS
from asynclint.semantics.site import Site, effects_of, value_of
from asynclint.symbolic.arithmetic import (
    either,
    floor_div,
    is_zero,
    less,
    mod,
    negate,
    power_of_two,
    select,
    trailing_zeros,
)
from asynclint.symbolic.terms import Term, add, bounds, mul, sub, total
from asynclint.target.queues import Family

BASES = "amdgpu.make_dma_base amdgpu.make_gather_dma_base"
DESCRIPTORS = "amdgpu.make_dma_descriptor amdgpu.make_gather_dma_descriptor"
GROUP_WORDS = (4, 8, 4, 4)
_EITHER, _LOADS, _STORES = 0, 1, 2  # the direction of a base; only its first form has one
_LARGEST_TILE = 0xFFFF
_MAX_RANK = 5


class Field(NamedTuple):
    """Bits of the descriptor, counted through all of its groups."""

    start: int
    width: int

    def pieces(self) -> Iterator[tuple[int, int, int, int]]:
        """For each word that it touches: the word, the shift in it, the bits before, and the bits there."""
        done = 0
        while done < self.width:
            word, shift = divmod(self.start + done, 32)
            width = min(32 - shift, self.width - done)
            yield word, shift, done, width
            done += width


_G1, _G2, _G3 = 128, 384, 512
# As AMD's emulator has them; upstream swaps the two gather bits.
COUNT, WIDE_INDICES, GATHER = Field(0, 2), Field(30, 1), Field(31, 1)
LDS_ADDRESS, GLOBAL_ADDRESS, KIND = Field(32, 32), Field(64, 57), Field(126, 2)
MULTICAST, LOG_ELEMENT = Field(_G1, 16), Field(_G1 + 16, 2)
ARRIVES, ITERATES, PADS, EARLY_TIMEOUT = (Field(_G1 + bit, 1) for bit in range(18, 22))
PAD_INTERVAL, PAD_AMOUNT, LDS_BARRIER = Field(_G1 + 22, 3), Field(_G1 + 25, 7), Field(_G1 + 32, 16)
TENSOR_DIMS = (
    Field(_G1 + 48, 32),
    Field(_G1 + 80, 32),
    Field(_G2, 32),
    Field(_G2 + 32, 32),
    Field(_G3 + 48, 32),
)
TILE_DIMS = (
    Field(_G1 + 112, 16),
    Field(_G1 + 128, 16),
    Field(_G1 + 144, 16),
    Field(_G2 + 112, 16),
    Field(_G3 + 80, 16),
)
# Of dimensions 1 to 4.
STRIDES = (Field(_G1 + 160, 48), Field(_G1 + 208, 48), Field(_G2 + 64, 48), Field(_G3, 48))
LDS_STEP, GLOBAL_STEP, ITERATIONS = TENSOR_DIMS[3], STRIDES[2], TILE_DIMS[3]


def read_field(words: Sequence[Term], field: Field) -> Term:
    if field is LDS_ADDRESS:  # a whole word, in which the allocation stays visible
        return words[1]
    return total(
        mul(mod(floor_div(words[word], 1 << shift), 1 << width), 1 << done)
        for word, shift, done, width in field.pieces()
    )


def row_field(number: int, bits: int) -> Field:
    """Of a gather's row index."""
    return Field(_G2 + number * bits, bits)


def _encode(fields: dict[Field, Term]) -> list[Term]:
    words: list[Term] = [0] * sum(GROUP_WORDS)
    for field, value in fields.items():
        for word, shift, done, width in field.pieces():
            part = value if field is LDS_ADDRESS else mod(floor_div(value, 1 << done), 1 << width)
            words[word] = add(words[word], mul(part, 1 << shift))
    return words


def _tile(words: Sequence[Term], loads: bool) -> Tile:
    def read(field: Field) -> Term:
        return read_field(words, field)

    gathers, iterates = either(read(GATHER), read(WIDE_INDICES)), read(ITERATES)
    dims = [read(field) for field in TILE_DIMS]
    # A gather keeps indices where the outer dimensions would be, and iteration uses the fourth.
    dims[2:] = [select(gathers, 0, dims[2]), *(select(either(gathers, iterates), 0, dim) for dim in dims[3:])]
    iterates = mul(iterates, negate(gathers))
    elements = reduce(mul, (select(is_zero(dim), 1, dim) for dim in dims[1:]), dims[0])
    pads = read(PADS) if loads else 0
    tile = Tile(
        power_of_two(read(LOG_ELEMENT)),
        select(is_zero(read(COUNT)), 0, elements),
        select(iterates, add(read(ITERATIONS), 1), 1),
        select(iterates, read(LDS_STEP), 0),
        select(pads, power_of_two(add(read(PAD_INTERVAL), 1)), 0),
        select(pads, add(read(PAD_AMOUNT), 1), 0),
        read(ARRIVES),
        select(read(ARRIVES), mul(read(LDS_BARRIER), 8), 0),
    )
    columns = bounds(read(TENSOR_DIMS[0]))[1]
    return tile if loads or not 0 < columns < _LARGEST_TILE else _narrowed(tile, dims[0], int(columns))


def _narrowed(tile: Tile, row: Term, columns: int) -> Tile:
    """A store skips what lies past the tensor's last column. Compilers step over padding that way."""
    kept, skipped = mul(columns, tile.element_bytes), mul(sub(row, columns), tile.element_bytes)
    conditions = (less(0, skipped), is_zero(mod(kept, 4)), is_zero(mod(skipped, 4)), is_zero(tile.step))
    narrows = reduce(mul, conditions)
    return tile._replace(
        elements=select(narrows, mul(floor_div(tile.elements, row), columns), tile.elements),
        pad_interval=select(narrows, floor_div(kept, 4), 0),
        pad_amount=select(narrows, floor_div(skipped, 4), 0),
    )


def _transfer(site: Site, words: Sequence[Term], faults: tuple[str, ...] = ()) -> Iterator[Effect]:
    loads, kept = "load" in site.name, tuple(words)
    site.needs(Usage("tensor-dma", descriptor_faults=faults))
    yield Transfer(
        site.op, Family.TENSOR, loads, words[1], 0, lambda: kept, tile=_tile(words, loads), uniform=kept
    )


@effects_of(
    "rocdl.tensor.load.to.lds rocdl.tensor.store.from.lds"
    " rocdl.tensor.load.to.lds.d2 rocdl.tensor.store.from.lds.d2"
)
def _raw_transfer(site: Site) -> Iterator[Effect]:
    words: list[Term] = []
    for position, count in enumerate(GROUP_WORDS):
        group = (
            [0] * count if position > 1 and site.name.endswith("d2") else list(leaves(site.value(position)))
        )
        if len(group) != count:
            raise site.error(f"needs {count} words in descriptor group {position}")
        words += group
    return _transfer(site, words)


def _words_of(site: Site, count: int) -> list[Term]:
    """An operand of a tensor DMA type. One from an op of unknown syntax may be anything."""
    words = list(leaves(site.value(0)))
    return (
        words if len(words) == count else [site.define("opaque", site.context.varying) for _ in range(count)]
    )


@effects_of("amdgpu.tensor_load_to_lds amdgpu.tensor_store_from_lds")
def _descriptor_transfer(site: Site) -> Iterator[Effect]:
    *words, direction = _words_of(site, sum(GROUP_WORDS) + 1)
    wrong = direction == (_STORES if "load" in site.name else _LOADS)
    return _transfer(site, words, ("its base was made for the opposite direction",) * wrong)


def base_operands(site: Site) -> tuple[Indexed, Indexed, int]:
    """The global and the LDS operand of a base, and its direction."""
    first, second, _ = indexed_pair(site)
    if "to" not in site.form.items:
        return first, second, _EITHER
    return (
        (second, first, _STORES) if first.type.space == LDS != second.type.space else (first, second, _LOADS)
    )


@effects_of(BASES)
def _base_usage(site: Site) -> list[Effect]:
    remote, local, _ = base_operands(site)
    element, stated = remote.type.element, site.form.result.element
    faults = []
    if stated != element and element == local.type.element:
        faults.append(f"its element type is {stated.name}, but that of its memrefs is {element.name}")
    site.needs(Usage("tensor-dma", remote.side, local.side, (GLOBAL,), descriptor_faults=tuple(faults)))
    return []


def log_size(element: Type) -> int:
    return max(element.size, 1).bit_length() - 1


def base_fields(type_: Type, remote: Term, local: Term) -> dict[Field, Term]:
    """Group 0, for a base of this type."""
    fields: dict[Field, Term] = {COUNT: 1, KIND: 2, LDS_ADDRESS: local, GLOBAL_ADDRESS: remote}
    if "gather" in type_.name:
        fields |= {GATHER: 1, WIDE_INDICES: int(index_bits(type_) == 32)}
    return fields


@value_of(BASES)
def _base(site: Site) -> Value:
    remote, local, direction = base_operands(site)
    return remote.address(site), local.address(site), log_size(remote.type.element), direction


class DescriptorOperands(NamedTuple):
    """Sizes and strides are listed outermost first."""

    indices: list[Operand]
    global_sizes: list[int | Operand]
    global_strides: list[int | Operand]
    shared_sizes: list[int | Operand]
    mask: list[Operand]
    early_timeout: list[Operand]
    padding: list[Operand]  # amount and interval
    lds_barrier: list[Operand]  # a memref and its indices
    iteration: list[Operand]  # global step, LDS step and count


def descriptor_operands(site: Site) -> DescriptorOperands:
    form, gathers = site.form, "gather" in site.name
    indices = [Operand(1)] * gathers
    if site.op.generic:
        groups = form.segments[1 + gathers :]
        if len(groups) != 12:
            raise site.error("has the wrong operand segments")
        keys = ("global_static_sizes", "global_static_strides", "shared_static_sizes")
        sizes, strides, shared = (form.mixed(key, group) for key, group in zip(keys, groups, strict=False))
        tail = (groups[5] + groups[6], groups[7] + groups[8], groups[9] + groups[10] + groups[11])
        return DescriptorOperands(indices, sizes, strides, shared, groups[3], groups[4], *tail)

    def following(keyword: str, count: int) -> list[Operand]:
        return [item for item in form.after(keyword)[:count] if isinstance(item, Operand)]

    sizes, strides, shared = (
        entries_of(form.clause(key)) for key in ("globalSize", "globalStride", "sharedSize")
    )
    padding, lds_barrier = operands_in(form.clause("padShared")), operands_in(form.clause("atomicBarrier"))
    mask, timeout = following("workgroupMask", 1), following("earlyTimeout", 1)
    return DescriptorOperands(
        indices, sizes, strides, shared, mask, timeout, padding, lds_barrier, following("iterate", 3)
    )


def _out_of_range(name: str, value: Term, least: int, most: int) -> list[str]:
    low, high = bounds(value)
    known = isinstance(value, int) or high < least or low > most
    shown = f" {value}" if isinstance(value, int) else ""
    return (
        [f"the {name}{shown} is outside {least} to {most}"] if known and (low < least or high > most) else []
    )


@effects_of(DESCRIPTORS)
def _descriptor_usage(site: Site) -> list[Effect]:
    given = descriptor_operands(site)
    rank = len(given.shared_sizes)
    faults = [
        fault
        for size in site.terms(given.shared_sizes)
        for fault in _out_of_range("tile size", size, 1, _LARGEST_TILE)
    ]
    faults += _out_of_range("rank", rank, 1, 2 if given.indices else _MAX_RANK)
    if not rank == len(given.global_sizes) == len(given.global_strides):
        faults.append("its lists of sizes and strides differ in length")
    if given.global_strides and isinstance(innermost := given.global_strides[-1], int) and innermost != 1:
        faults.append(f"the innermost stride is {innermost}, not 1")
    if len(given.padding) == 2:
        amount, interval = site.terms(given.padding)
        faults += _out_of_range("pad amount", amount, 1, 128) + _out_of_range(
            "pad interval", interval, 2, 256
        )
        if isinstance(interval, int) and interval & (interval - 1):
            faults.append(f"the pad interval {interval} is not a power of two")
    if len(given.iteration) == 3:
        faults += _out_of_range("iteration count", site.term(given.iteration[2]), 1, 256)
        faults += ["iteration needs rank 2 or 3"] * (rank not in (2, 3))
    if given.indices:
        count, bits = len(list(leaves(site.value(1)))), index_bits(base_type(site))
        faults += _out_of_range("number of row indices", count, 1, 256 // bits)
    if faults:
        site.needs(Usage("tensor-dma", descriptor_faults=tuple(faults)))
    return []


def base_type(site: Site) -> Type:
    return site.form.inputs[0] if site.form.inputs else site.form.result


def index_bits(base: Type) -> int:
    return 16 if len(base.fields) == 2 and base.fields[1].bits == 16 else 32


def descriptor_fields(
    given: DescriptorOperands, read: Callable[[Operand], list[Term]], lds_barrier: Term, bits: int
) -> dict[Field, Term]:
    """What a descriptor op adds to its base, before each value is cut to its field.

    `read` gives an operand's elements, and `cell` is the address of the barrier.
    """

    def terms(entries: Sequence[int | Operand]) -> list[Term]:
        return [entry if isinstance(entry, int) else read(entry)[0] for entry in entries]

    fields = dict(zip(TENSOR_DIMS, terms(given.global_sizes)[::-1], strict=False))
    fields.update(zip(STRIDES, terms(given.global_strides[:-1])[::-1], strict=False))
    fields.update(zip(TILE_DIMS, terms(given.shared_sizes)[::-1], strict=False))
    if given.indices:
        rows = read(given.indices[0])[: 256 // bits]
        fields[TILE_DIMS[1]] = len(rows)
        fields |= {row_field(n, bits): row for n, row in enumerate(rows)}
    if given.mask:
        fields[MULTICAST] = total([mul(bit, 1 << n) for n, bit in enumerate(read(given.mask[0]))])
        fields[EARLY_TIMEOUT] = total(terms(given.early_timeout))
    if len(given.padding) == 2:
        amount, interval = terms(given.padding)
        logarithm = sub(trailing_zeros(interval), 1)
        fields |= {PADS: 1, PAD_INTERVAL: logarithm, PAD_AMOUNT: sub(amount, 1)}
    if given.lds_barrier:
        fields |= {ARRIVES: 1, LDS_BARRIER: floor_div(lds_barrier, 8)}
    if len(given.iteration) == 3 and not given.indices:
        global_step, lds_step, count = terms(given.iteration)
        fields |= {ITERATES: 1, GLOBAL_STEP: global_step, LDS_STEP: lds_step, ITERATIONS: sub(count, 1)}
    return fields


def lds_barrier_operand(site: Site, given: DescriptorOperands) -> Indexed:
    type_ = next((each for each in site.form.inputs if each.kind == "memref"), None)
    if type_ is None:  # the custom form has it in the clause
        type_ = read_type(sum(site.form.clause("atomicBarrier"), ())[-2:])
    return Indexed(given.lds_barrier[0], given.lds_barrier[1:], type_)


def evaluated_fields(site: Site) -> dict[Field, Term]:
    given = descriptor_operands(site)
    lds_barrier = lds_barrier_operand(site, given).address(site) if given.lds_barrier else 0
    bits = index_bits(base_type(site))
    return descriptor_fields(given, lambda operand: list(leaves(site.value(operand))), lds_barrier, bits)


@value_of(DESCRIPTORS)
def _descriptor(site: Site) -> Value:
    remote, local, log_element, direction = _words_of(site, 4)
    fields = base_fields(base_type(site), remote, local) | {LOG_ELEMENT: log_element}
    return (*_encode(fields | evaluated_fields(site)), direction)


def _convert(site: Site) -> Value | list[Value] | None:
    """A cast between a base or a descriptor and the vectors that it lowers to."""
    before, after = site.form.inputs[0], site.form.result
    words = [leaf for n in range(len(site.operands)) for leaf in leaves(site.value(n))]
    kinds = (before.kind, after.kind, len(words), len(site.form.outputs))
    if kinds == ("vector", "other", 4, 1) and after.name != "!amdgpu.tdm_descriptor":
        return read_field(words, GLOBAL_ADDRESS), words[1], log_size(after.element), _EITHER
    if kinds == ("vector", "other", sum(GROUP_WORDS), 1):
        return (*words, _EITHER)
    if kinds == ("other", "vector", 4, 1):
        return tuple(_encode(base_fields(before, words[0], words[1]))[:4])
    if kinds == ("other", "vector", sum(GROUP_WORDS) + 1, len(GROUP_WORDS)):
        return [tuple(words[start:end]) for start, end in pairwise(accumulate(GROUP_WORDS, initial=0))]
    return None


CONVERSIONS.update(dict.fromkeys(TENSOR_WORDS, _convert))
