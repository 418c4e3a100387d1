"""`rocdl`: transfers between pointers, marks and waits. Intrinsic calls arrive here too."""

from collections.abc import Iterator
from functools import lru_cache, partial

from asynclint.frontends.mlir.syntax.attributes import words
from asynclint.frontends.mlir.syntax.form import Form
from asynclint.ir.effects import Define, Effect, Fence, Mark, MarkWait, Transfer
from asynclint.ir.types import FAT_BUFFER, GENERIC, GLOBAL
from asynclint.ir.usage import Side, Usage
from asynclint.ir.values import leaves
from asynclint.semantics.immediates import immediate, not_constant
from asynclint.semantics.memory import (
    VOLATILE_BIT,
    cache_policy,
    scopes_of,
)
from asynclint.semantics.site import Site, effects_of
from asynclint.semantics.waits import SPLIT_COUNTERS, packed_wait, split_wait, unpack_waitcnt
from asynclint.symbolic.terms import Term, add, total
from asynclint.target.chips import Feature
from asynclint.target.queues import Counter, Family, Stage

BUFFER_OFFSET_LIMIT = 4095
_STAGE_BITS = dict(zip(Stage, (0, 1, 2, 3, 5), strict=True))
_MARKS = Usage("marks")


def signed_offset(site: Site, offset: int) -> tuple[str, int, int, int]:
    half = 1 << site.context.chip.offset_bits - 1
    return ("the offset", offset, -half, half - 1)


def unsigned_offset(site: Site, offset: int) -> tuple[str, int, int, int]:
    """Per-lane transfers have the signed field, but the hardware allows no negative value in it."""
    name, _, _, most = signed_offset(site, offset)
    return (name, offset, 0, most)


def _transfer(
    site: Site,
    family: Family,
    usage: Usage,
    width: int | None,
    offset: int | None,
    remote: list[int],
    policy: int = 0,
) -> Iterator[Effect]:
    """`remote` lists the operands that add up to the global address."""
    pointers = [each for each in site.form.inputs if each.kind == "pointer"]
    outside = Side(pointers[0]) if pointers and usage.remote_spaces else None
    site.needs(usage._replace(remote=outside, local=Side(pointers[1]) if pointers[1:] else None, width=width))
    if width is None or offset is None:
        yield not_constant(site, "size or offset")

    def source() -> tuple[Term, ...]:
        first, *rest = (list(leaves(site.value(position))) for position in remote)
        if family is Family.CLUSTER:  # which workgroups get the data
            first.append(site.term(2) if len(site.operands) > 2 else site.argument("mask", 4) or 0)
        return (total([first[0], offset or 0, *(each[0] for each in rest)]), *first[1:])

    address = add(site.term(1), offset or 0)
    legal = width is not None and offset is not None
    yield Transfer(
        site.op,
        family,
        family is not Family.STORE,
        address,
        width or 0,
        source,
        scopes=scopes_of(site.form),
        from_buffer=outside.type.space == FAT_BUFFER if outside else "buffer" in site.name,
        is_legal=legal,
    )
    if family.counter is Counter.VM:
        yield clobbered_m0(site)
    if policy & VOLATILE_BIT:  # the backend waits directly after a volatile transfer
        yield Fence(site.op, vm=True)


def clobbered_m0(site: Site) -> Define:
    return Define(site.op, site.context.m0, "opaque", site.context.threads.wave)


def _wave_family(site: Site) -> Family:
    return Family.ASYNC if ".async." in site.name else Family.SYNC


@effects_of("rocdl.load.to.lds rocdl.load.async.to.lds rocdl.global.load.lds rocdl.global.load.async.lds")
def _pointer_load(site: Site) -> Iterator[Effect]:
    offset = immediate(site, "offset", 3, 0)
    spaces = (GLOBAL,) if "global" in site.name else (GENERIC, GLOBAL, FAT_BUFFER)
    buffer = any(each.space == FAT_BUFFER for each in site.form.inputs[:1])
    limit = (
        ("the offset", offset or 0, 0, BUFFER_OFFSET_LIMIT) if buffer else signed_offset(site, offset or 0)
    )
    usage = Usage("wave-dma", remote_spaces=spaces, immediates=(limit,))
    return _transfer(
        site, _wave_family(site), usage, immediate(site, "size", 2), offset, [0], cache_policy(site, 4)
    )


@effects_of(
    " ".join(
        f"rocdl.{kind}.buffer.load{mode}.lds"
        for kind in ("raw", "raw.ptr", "struct", "struct.ptr")
        for mode in ("", ".async")
    )
)
def _buffer_load(site: Site) -> Iterator[Effect]:
    last = 6 if "struct" in site.name else 5
    offset = immediate(site, "offset", last)
    usage = Usage("wave-dma", immediates=(("the offset", offset or 0, 0, BUFFER_OFFSET_LIMIT),))
    return _transfer(
        site,
        _wave_family(site),
        usage,
        immediate(site, "size", 2),
        offset,
        [0, *range(3, last)],
        cache_policy(site, last + 1),
    )


def _lane_transfer(family: Family, feature: Feature, width: int, site: Site) -> Iterator[Effect]:
    offset = immediate(site, "offset", 2, 0)
    usage = Usage(feature, remote_spaces=(GLOBAL,), immediates=(unsigned_offset(site, offset or 0),))
    return _transfer(site, family, usage, width, offset, [0])


for _bits in (8, 32, 64, 128):
    effects_of(f"rocdl.global.load.async.to.lds.b{_bits}")(
        partial(_lane_transfer, Family.LANE, "lane-dma", _bits // 8)
    )
    effects_of(f"rocdl.cluster.load.async.to.lds.b{_bits}")(
        partial(_lane_transfer, Family.CLUSTER, "cells", _bits // 8)
    )
    effects_of(f"rocdl.global.store.async.from.lds.b{_bits}")(
        partial(_lane_transfer, Family.STORE, "lane-store", _bits // 8)
    )


@lru_cache(maxsize=256)
def _named_stages(form: Form, mask: int | None) -> tuple[Stage, ...]:
    """No stages, `all` and an intrinsic's mask of 0 each mean every stage. None is an unknown mask."""
    named = words(form.attributes.get("stages"))
    if "all" in named or (not named and mask == 0):
        return tuple(Stage)
    return tuple(stage for stage in Stage if stage.name in named or (mask or 0) >> _STAGE_BITS[stage] & 1)


def _stages(site: Site, position: int) -> tuple[Stage, ...]:
    mask = (site.argument("", position) or 0) if "%" in site.op.text else 0
    return _named_stages(site.form, mask if isinstance(mask, int) else None)


@effects_of("rocdl.asyncmark")
def _mark(site: Site) -> Iterator[Effect]:
    site.needs(_MARKS)
    yield Mark(site.op, _stages(site, 0))


@effects_of("rocdl.wait.asyncmark")
def _mark_wait(site: Site) -> Iterator[Effect]:
    count = immediate(site, "count", 0)
    site.needs(Usage("marks", immediates=(("the count", count or 0, 0, 0xFFFF),)))
    yield (
        not_constant(site, "count") if count is None else MarkWait(site.op, count & 0xFFFF, _stages(site, 1))
    )


@effects_of("rocdl.s.waitcnt rocdl.waitcnt")
def _waitcnt(site: Site) -> Iterator[Effect]:
    bits = immediate(site, "bitfield", 0)
    site.needs(Usage("packed-waitcnt"))
    yield (
        not_constant(site, "count")
        if bits is None
        else packed_wait(site, *unpack_waitcnt(bits, site.context.chip))
    )


@effects_of(" ".join(f"rocdl.s.wait.{name}" for name in SPLIT_COUNTERS))
def _counter_wait(site: Site) -> Iterator[Effect]:
    count = immediate(site, "count", 0)
    return (
        iter([not_constant(site, "count")])
        if count is None
        else split_wait(site, {site.name.rpartition(".")[2]: count})
    )
