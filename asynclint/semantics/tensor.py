"""Tensor DMA: the fields of a descriptor, and the LDS bytes that it describes."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from asynclint.ir.effects import Effect, Tile, Transfer
from asynclint.ir.usage import Usage
from asynclint.ir.values import leaves
from asynclint.semantics.extents import source_indices
from asynclint.semantics.site import Site
from asynclint.semantics.transfer_ops import TransferOp
from asynclint.symbolic.arithmetic import (
    either,
    floor_div,
    is_zero,
    less,
    mod,
    negate,
    power_of_two,
    select,
)
from asynclint.symbolic.substitution import can_permute, permute
from asynclint.symbolic.terms import WAVE, Poly, Term, add, bounds, mul, sub, total
from asynclint.symbolic.threads import Threads
from asynclint.target.queues import Family

GROUP_WORDS = (4, 8, 4, 4)
EITHER, LOADS, STORES = 0, 1, 2  # the direction of a base; only its first form has one
LARGEST_TILE = 0xFFFF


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


def encode(fields: dict[Field, Term]) -> list[Term]:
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
    return tile if loads or not 0 < columns < LARGEST_TILE else _narrowed(tile, dims[0], int(columns))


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


def _tile_by_wave(threads: Threads, words: Sequence[Term], loads: bool) -> Tile:
    """Reads each wave's descriptor by itself, since a choice between words hides their known bits."""
    varying = [word for word in words if isinstance(word, Poly) and word.divergence]
    if not varying or not all(word.divergence == WAVE and can_permute(word) for word in varying):
        return _tile(words, loads)
    waves: dict[tuple[Term, ...], int] = {}
    for wave in range(threads.wave_count):
        own = tuple(permute(word, wave * threads.wave_size) if word in varying else word for word in words)
        waves[own] = waves.get(own, 0) | 1 << wave
    tiles = [(threads.indicator(threads.lanes_in(mask)), _tile(own, loads)) for own, mask in waves.items()]
    return Tile(*(total(mul(chosen, tile[n]) for chosen, tile in tiles) for n in range(len(Tile._fields))))


def tensor_transfer(
    site: Site, loads: bool, words: Sequence[Term], faults: tuple[str, ...] = ()
) -> Iterator[Effect]:
    kept = tuple(words)
    site.needs(Usage("tensor-dma", descriptor_faults=faults))
    tile, indices = _tile_by_wave(site.context.threads, words, loads), tuple(source_indices(site))
    yield Transfer(
        site.op, Family.TENSOR, loads, words[1], 0, lambda: kept, indices=indices, tile=tile, uniform=kept
    )


def groups_transfer(site: Site, op: TransferOp) -> Iterator[Effect]:
    """A transfer whose operands are the descriptor's words."""
    words: list[Term] = []
    for position, count in enumerate(GROUP_WORDS):
        is_given = position < 2 or op.layout == "groups"
        group: list[Term] = list(leaves(site.value(position))) if is_given else [0] * count
        if len(group) != count:
            raise site.error(f"needs {count} words in descriptor group {position}")
        words += group
    return tensor_transfer(site, op.writes, words)


def words_of(site: Site, count: int) -> list[Term]:
    """The first operand, which is a base or a descriptor. One from an unknown op may be anything."""
    words = list(leaves(site.value(0)))
    return (
        words if len(words) == count else [site.define("opaque", site.context.varying) for _ in range(count)]
    )


def descriptor_transfer(site: Site, op: TransferOp) -> Iterator[Effect]:
    *words, direction = words_of(site, sum(GROUP_WORDS) + 1)
    is_reversed = direction == (STORES if op.writes else LOADS)
    return tensor_transfer(
        site, op.writes, words, ("its base was made for the opposite direction",) if is_reversed else ()
    )
