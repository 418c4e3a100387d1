"""The effects of a transfer op, for each layout of operands that `transfer_ops.py` names."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from asynclint.ir.effects import NO_SCOPES, Define, Effect, Fence, Transfer
from asynclint.ir.instruction import Operand
from asynclint.ir.types import FAT_BUFFER, GENERIC, GLOBAL, Type
from asynclint.ir.usage import Side, Usage
from asynclint.ir.values import View, leaves
from asynclint.semantics.immediates import immediate, not_constant
from asynclint.semantics.memory import VOLATILE_BIT, byte_width, cache_policy
from asynclint.semantics.site import Site
from asynclint.semantics.tensor import descriptor_transfer, groups_transfer
from asynclint.semantics.transfer_ops import TRANSFER_OPS, Layout, TransferOp
from asynclint.symbolic.terms import Term, add, total
from asynclint.target.chips import Feature
from asynclint.target.queues import Counter, Family

_BUFFER_OFFSET_LIMIT = 4095
_WAVE_SOURCES = (GENERIC, GLOBAL, FAT_BUFFER)
_LANE_FEATURES: dict[Family, Feature] = {
    Family.LANE: "lane-dma",
    Family.CLUSTER: "cells",
    Family.STORE: "lane-store",
}


class Indexed(NamedTuple):
    """A memref operand with its indices."""

    memref: Operand
    indices: list[Operand]
    type: Type

    @property
    def side(self) -> Side:
        return Side(self.type, len(self.indices))

    def view(self, site: Site) -> View:
        return site.view(self.memref, self.type)

    def address(self, site: Site) -> Term:
        return self.view(site).address(site.terms(self.indices))


def transfer_usage(site: Site, family: Family, width: int | None, offset: int, from_buffer: bool) -> Usage:
    """What a transfer instruction asks of its chip. That of a single lane takes no negative offset."""
    half = 1 << site.context.chip.offset_bits - 1
    least, most = (0, _BUFFER_OFFSET_LIMIT) if from_buffer else (-half, half - 1)
    if family in _LANE_FEATURES:
        least = 0
    feature = _LANE_FEATURES.get(family, "wave-dma")
    return Usage(feature, width=width, immediates=(("the offset", offset, least, most),))


def clobbered_m0(site: Site) -> Define:
    return Define(site.op, site.context.m0, "opaque", site.context.threads.wave)


def _pointer_transfer(site: Site, op: TransferOp) -> Iterator[Effect]:
    """Of an intrinsic, whose first operand is the global side and whose second is in LDS."""
    is_buffer = op.layout.endswith("buffer")
    last = {"buffer": 5, "struct buffer": 6, "lane": 2}.get(op.layout, 3)  # the position of the offset
    width, offset = (
        op.width or immediate(site, "size", 2),
        immediate(site, "offset", last, None if is_buffer else 0),
    )
    pointers = [Side(each) for each in site.operand_types if each.kind == "pointer"]
    remote = pointers[0] if pointers and not is_buffer else None
    from_buffer = is_buffer or (remote is not None and remote.type.space == FAT_BUFFER)
    site.needs(
        transfer_usage(site, op.family, width, offset or 0, from_buffer)._replace(
            remote=remote,
            local=pointers[1] if pointers[1:] else None,
            remote_spaces=_WAVE_SOURCES if op.layout == "pointer" else (GLOBAL,),
        )
    )
    if width is None or offset is None:
        yield not_constant(site, "size or offset")

    def source() -> tuple[Term, ...]:
        base, *others = leaves(site.value(0))
        if op.family is Family.CLUSTER:  # which workgroups get the data
            others.append(site.argument("mask", 4) or (site.term(2) if len(site.operands) == 3 else 0))
        offsets = (next(leaves(site.value(n))) for n in range(3, last))
        return (total([base, offset or 0, *offsets]), *others)

    yield Transfer(
        site.op,
        op.family,
        op.writes,
        add(site.term(1), offset or 0),
        width or 0,
        source,
        scopes=site.immediates.get("scopes", NO_SCOPES),
        from_buffer=from_buffer,
        is_legal=width is not None and offset is not None,
    )
    if op.family.counter is Counter.VM:
        yield clobbered_m0(site)
        if cache_policy(site, last + 1) & VOLATILE_BIT:  # the backend waits directly after it
            yield Fence(site.op, vm=True)


def _memref_transfer(site: Site, op: TransferOp) -> Iterator[Effect]:
    """`extra` has the operands after the two memrefs: the mask of a lane, or that of a multicast."""
    immediates = site.immediates
    source: Indexed = immediates["source"]
    target: Indexed = immediates["target"]
    extra, moved = immediates["extra"], immediates["moved"]
    family = Family.ASYNC if op.family is Family.SYNC and immediates["is_async"] else op.family
    if family.counter is Counter.VM:
        site.needs(Usage("wave-dma", source.side, target.side, _WAVE_SOURCES, moved))
    else:
        site.needs(Usage("lane-dma", source.side, target.side, (GLOBAL,), moved))
    checked: tuple[tuple[int, Term, int], ...] = ()
    if source.type.space != FAT_BUFFER:
        pairs = enumerate(zip(source.indices, source.view(site).sizes, strict=False))
        checked = tuple([(n, site.term(index), size) for n, (index, size) in pairs if isinstance(size, int)])
    view = target.view(site)
    yield Transfer(
        site.op,
        family,
        op.writes,
        view.address(site.terms(target.indices)),
        byte_width(moved),
        lambda: (source.address(site), *site.terms(extra if family is Family.CLUSTER else [])),
        mask=site.term(extra[0]) if extra and family is Family.LANE else 1,
        view=view,
        indices=checked,
        from_buffer=source.type.space == FAT_BUFFER,
    )


_BY_LAYOUT: dict[Layout, Callable[[Site, TransferOp], Iterator[Effect]]] = {
    "memref": _memref_transfer,
    "groups": groups_transfer,
    "two groups": groups_transfer,
    "descriptor": descriptor_transfer,
}


def transfer_effects(site: Site) -> Iterator[Effect]:
    op = TRANSFER_OPS[site.opcode]
    return _BY_LAYOUT.get(op.layout, _pointer_transfer)(site, op)
