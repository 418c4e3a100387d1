"""The instructions that build a tensor descriptor from memrefs, sizes and strides."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from asynclint.ir.effects import Effect
from asynclint.ir.instruction import Operand
from asynclint.ir.types import GLOBAL, Type
from asynclint.ir.usage import Usage
from asynclint.ir.values import Value, leaves
from asynclint.semantics import tensor
from asynclint.semantics.rules import effects_of, value_of
from asynclint.semantics.site import Site
from asynclint.semantics.tensor import Field
from asynclint.semantics.transfers import Indexed
from asynclint.symbolic.arithmetic import floor_div, trailing_zeros
from asynclint.symbolic.terms import Term, bounds, mul, sub, total

_MAX_RANK = 5


@effects_of("tensor.base")
def _base_usage(site: Site) -> list[Effect]:
    """A base has the immediates `remote`, `local` and `direction`."""
    remote, local = site.immediates["remote"], site.immediates["local"]
    element, stated = remote.type.element, site.type.element
    faults = []
    if stated != element and element == local.type.element:
        faults.append(f"its element type is {stated.name}, but that of its memrefs is {element.name}")
    site.needs(Usage("tensor-dma", remote.side, local.side, (GLOBAL,), descriptor_faults=tuple(faults)))
    return []


def log_size(element: Type) -> int:
    return max(element.size, 1).bit_length() - 1


def base_fields(type_: Type, remote: Term, local: Term) -> dict[Field, Term]:
    """Group 0, for a base of this type."""
    fields: dict[Field, Term] = {
        tensor.COUNT: 1,
        tensor.KIND: 2,
        tensor.LDS_ADDRESS: local,
        tensor.GLOBAL_ADDRESS: remote,
    }
    if "gather" in type_.name:
        fields |= {tensor.GATHER: 1, tensor.WIDE_INDICES: int(index_bits(type_) == 32)}
    return fields


@value_of("tensor.base")
def _base(site: Site) -> Value:
    remote, local, direction = (site.immediates[key] for key in ("remote", "local", "direction"))
    return remote.address(site), local.address(site), log_size(remote.type.element), direction


class DescriptorOperands(NamedTuple):
    """The immediate `operands` of a descriptor. Sizes and strides are listed outermost first."""

    indices: list[Operand]
    global_sizes: list[int | Operand]
    global_strides: list[int | Operand]
    shared_sizes: list[int | Operand]
    mask: list[Operand]
    early_timeout: list[Operand]
    padding: list[Operand]  # amount and interval
    lds_barrier: Indexed | None
    iteration: list[Operand]  # global step, LDS step and count


def _out_of_range(name: str, value: Term, least: int, most: int) -> list[str]:
    low, high = bounds(value)
    known = isinstance(value, int) or high < least or low > most
    shown = f" {value}" if isinstance(value, int) else ""
    return (
        [f"the {name}{shown} is outside {least} to {most}"] if known and (low < least or high > most) else []
    )


@effects_of("tensor.descriptor")
def _descriptor_usage(site: Site) -> list[Effect]:
    given: DescriptorOperands = site.immediates["operands"]
    rank = len(given.shared_sizes)
    faults = [
        fault
        for size in site.terms(given.shared_sizes)
        for fault in _out_of_range("tile size", size, 1, tensor.LARGEST_TILE)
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
        if rank not in (2, 3):
            faults.append("iteration needs rank 2 or 3")
    if given.indices:
        count, bits = len(list(leaves(site.value(1)))), index_bits(site.first_type)
        faults += _out_of_range("number of row indices", count, 1, 256 // bits)
    if faults:
        site.needs(Usage("tensor-dma", descriptor_faults=tuple(faults)))
    return []


def index_bits(base: Type) -> int:
    return 16 if len(base.fields) == 2 and base.fields[1].bits == 16 else 32


def descriptor_fields(
    given: DescriptorOperands, read: Callable[[Operand], list[Term]], lds_barrier: Term, bits: int
) -> dict[Field, Term]:
    """What a descriptor op adds to its base, before each value is cut to its field.

    `read` gives an operand's elements, and `lds_barrier` is the address of the barrier.
    """

    def terms(entries: Sequence[int | Operand]) -> list[Term]:
        return [entry if isinstance(entry, int) else read(entry)[0] for entry in entries]

    fields = dict(zip(tensor.TENSOR_DIMS, terms(given.global_sizes)[::-1], strict=False))
    fields.update(zip(tensor.STRIDES, terms(given.global_strides[:-1])[::-1], strict=False))
    fields.update(zip(tensor.TILE_DIMS, terms(given.shared_sizes)[::-1], strict=False))
    if given.indices:
        rows = read(given.indices[0])[: 256 // bits]
        fields[tensor.TILE_DIMS[1]] = len(rows)
        fields |= {tensor.row_field(n, bits): row for n, row in enumerate(rows)}
    if given.mask:
        fields[tensor.MULTICAST] = total([mul(bit, 1 << n) for n, bit in enumerate(read(given.mask[0]))])
        fields[tensor.EARLY_TIMEOUT] = total(terms(given.early_timeout))
    if len(given.padding) == 2:
        amount, interval = terms(given.padding)
        logarithm = sub(trailing_zeros(interval), 1)
        fields |= {tensor.PADS: 1, tensor.PAD_INTERVAL: logarithm, tensor.PAD_AMOUNT: sub(amount, 1)}
    if given.lds_barrier:
        fields |= {tensor.ARRIVES: 1, tensor.LDS_BARRIER: floor_div(lds_barrier, 8)}
    if len(given.iteration) == 3 and not given.indices:
        global_step, lds_step, count = terms(given.iteration)
        fields |= {
            tensor.ITERATES: 1,
            tensor.GLOBAL_STEP: global_step,
            tensor.LDS_STEP: lds_step,
            tensor.ITERATIONS: sub(count, 1),
        }
    return fields


def evaluated_fields(site: Site) -> dict[Field, Term]:
    given: DescriptorOperands = site.immediates["operands"]
    lds_barrier = given.lds_barrier.address(site) if given.lds_barrier else 0
    bits = index_bits(site.first_type)
    return descriptor_fields(given, lambda operand: list(leaves(site.value(operand))), lds_barrier, bits)


@value_of("tensor.descriptor")
def _descriptor(site: Site) -> Value:
    remote, local, log_element, direction = tensor.words_of(site, 4)
    fields = base_fields(site.first_type, remote, local) | {tensor.LOG_ELEMENT: log_element}
    return (*tensor.encode(fields | evaluated_fields(site)), direction)
