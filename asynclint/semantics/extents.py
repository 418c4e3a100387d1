"""How far a tensor transfer reaches into its global memref, where that has a static shape."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from asynclint.ir.instruction import Instruction
from asynclint.ir.values import View
from asynclint.semantics.site import Site
from asynclint.symbolic.arithmetic import less, minimum, select
from asynclint.symbolic.terms import Symbol, Term, add, bounds, mul, product_of, sub, symbols, total

if TYPE_CHECKING:
    from asynclint.semantics.descriptors import DescriptorOperands

ANY_GRID = 0xFFFE  # a bound on a block id from here on is the chip's limit, and not the size of a grid
FLAT = -1  # as a dimension: the memref's elements, counted through all of its dimensions


def is_block_id(symbol: Symbol) -> bool:
    return symbol.role == "argument" and symbol.name.startswith("block id")


def _maker(user: Site, opcode: str) -> Site | None:
    """The instruction that gives a first operand, if that is always one of this opcode."""
    if not user.operands:
        return None
    value: Instruction = user.operands[0]
    while value.opcode in ("copy", "phi") and len(value.operands) == 1:
        value = value.operands[0]
    return Site(user.context, value) if value.opcode == opcode else None


def _spans(
    view: View, indices: Sequence[Term], extents: Sequence[Term], strides: Sequence[Term]
) -> Iterator[tuple[int, Term, Term, Term]]:
    """Yields each dimension with the first and last index that a tile touches, and its size."""
    rank, spare = len(view.sizes), len(view.sizes) - len(extents)
    # A tile that has no stride for a dimension, or another one, may mean to run on into the next row.
    if spare >= 0 and tuple(strides) == view.strides[spare:]:
        for n in range(spare + bool(spare), rank):
            yield n, indices[n], add(indices[n], sub(extents[n - spare], 1)), view.sizes[n]
        if not spare:
            return
    first = total(map(mul, indices, view.strides, strict=False))
    reach = total(mul(sub(extent, 1), stride) for extent, stride in zip(extents, strides, strict=True))
    last = total(mul(sub(size, 1), stride) for size, stride in zip(view.sizes, view.strides, strict=True))
    yield FLAT, first, add(first, reach), add(last, 1)


def source_indices(transfer: Site) -> Iterator[tuple[int, Term, int]]:
    """Yields each dimension, a last index in it, and its size, where no argument has a say in the index.

    Each comes twice: for the tiles that start inside the memref, and for all. Where the grid is not known,
    only the former show a fault, since the launch may leave the others out.
    """
    descriptor = _maker(transfer, "tensor.descriptor")
    base = descriptor and _maker(descriptor, "tensor.base")
    if descriptor is None or base is None:
        return
    given: DescriptorOperands = descriptor.immediates["operands"]
    remote = base.immediates["remote"]
    view, indices = remote.view(base), base.terms(remote.indices)
    sizes, strides, tile = map(
        descriptor.terms, (given.global_sizes, given.global_strides, given.shared_sizes)
    )
    if given.indices or len(indices) != len(view.sizes) or not len(sizes) == len(strides) == len(tile):
        return
    extents = list(map(minimum, sizes, tile, strict=False))
    # An extent that an argument decides is taken not to be empty.
    is_moved = product_of(less(0, each) for each in extents if _is_free_of_arguments(each))
    for dimension, first, last, size in _spans(view, indices, extents, strides):
        if not isinstance(size, int) or bounds(last)[1] < size or not _is_free_of_arguments(last):
            continue
        if dimension != FLAT and bounds(add(first, sizes[dimension - len(indices)]))[1] <= size:
            continue  # the descriptor's tensor ends with the memref
        yield dimension, select(mul(is_moved, less(first, size)), last, 0), size
        yield dimension, select(is_moved, last, 0), size


def _is_free_of_arguments(term: Term) -> bool:
    return all(each.role == "variable" or is_block_id(each) for each in symbols(term))
