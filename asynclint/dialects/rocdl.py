"""`rocdl`: transfers between pointers, marks, waits and barriers. Intrinsic calls arrive here too."""

from collections.abc import Iterator
from functools import lru_cache, partial

from asynclint.dialects.amdgpu import cell_access
from asynclint.dialects.gpu import meeting
from asynclint.dialects.llvm import pointer_access
from asynclint.dialects.memory import BUFFER_ATOMICS, buffer_access, byte_width, loaded, scopes_of
from asynclint.dialects.site import Site, effects_of, value_of
from asynclint.dialects.waits import SPLIT_COUNTERS, packed_wait, split_wait, unpack_waitcnt
from asynclint.domain.effects import (
    Arrive,
    BarrierScope,
    BarrierWait,
    Effect,
    Family,
    InitBarrier,
    Join,
    Mark,
    MarkWait,
    Signal,
    Stage,
    Transfer,
    Unknown,
)
from asynclint.domain.terms import Term, add, total
from asynclint.domain.usage import Side, Usage
from asynclint.domain.values import Value, leaves
from asynclint.ir.attributes import words
from asynclint.ir.form import Form
from asynclint.ir.types import FAT_BUFFER, GENERIC, GLOBAL, LDS
from asynclint.target.chips import Feature

BUFFER_OFFSET_LIMIT = 4095
_STAGE_BITS = dict(zip(Stage, (0, 1, 2, 3, 5), strict=True))
_MARKS = Usage("marks")
_CLUSTER_BARRIER = -3


def _constant(site: Site, key: str, position: int, default: int | None = None) -> int | None:
    """An immediate, or None if it is computed at run time."""
    value = site.argument(key, position)
    if value is None and default is None:
        raise site.error(f"lacks its {key}")
    return default if value is None else value if isinstance(value, int) else None


def _not_constant(site: Site, what: str) -> Unknown:
    return Unknown(site.op, f"the {what} of this op is not a constant", "the instruction needs an immediate")


def signed_offset(site: Site, offset: int) -> tuple[str, int, int, int]:
    half = 1 << site.context.chip.offset_bits - 1
    return ("the offset", offset, -half, half - 1)


def _transfer(
    site: Site, family: Family, usage: Usage, width: int | None, offset: int | None, remote: list[int]
) -> Iterator[Effect]:
    """`remote` lists the operands that add up to the global address."""
    pointers = [each for each in site.form.inputs if each.kind == "pointer"]
    outside = Side(pointers[0]) if pointers and usage.remote_spaces else None
    site.needs(usage._replace(remote=outside, local=Side(pointers[1]) if pointers[1:] else None, width=width))
    if width is None or offset is None:
        yield _not_constant(site, "size or offset")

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


def _wave_family(site: Site) -> Family:
    return Family.ASYNC if ".async." in site.name else Family.SYNC


@effects_of("rocdl.load.to.lds rocdl.load.async.to.lds rocdl.global.load.lds rocdl.global.load.async.lds")
def _pointer_load(site: Site) -> Iterator[Effect]:
    offset = _constant(site, "offset", 3, 0)
    spaces = (GLOBAL,) if "global" in site.name else (GENERIC, GLOBAL, FAT_BUFFER)
    buffer = any(each.space == FAT_BUFFER for each in site.form.inputs[:1])
    limit = (
        ("the offset", offset or 0, 0, BUFFER_OFFSET_LIMIT) if buffer else signed_offset(site, offset or 0)
    )
    usage = Usage("wave-dma", remote_spaces=spaces, immediates=(limit,))
    return _transfer(site, _wave_family(site), usage, _constant(site, "size", 2), offset, [0])


@effects_of(
    " ".join(
        f"rocdl.{kind}.buffer.load{mode}.lds"
        for kind in ("raw", "raw.ptr", "struct", "struct.ptr")
        for mode in ("", ".async")
    )
)
def _buffer_load(site: Site) -> Iterator[Effect]:
    last = 6 if "struct" in site.name else 5
    offset = _constant(site, "offset", last)
    usage = Usage("wave-dma", immediates=(("the offset", offset or 0, 0, BUFFER_OFFSET_LIMIT),))
    return _transfer(
        site, _wave_family(site), usage, _constant(site, "size", 2), offset, [0, *range(3, last)]
    )


def _lane_transfer(family: Family, feature: Feature, width: int, site: Site) -> Iterator[Effect]:
    offset = _constant(site, "offset", 2, 0)
    usage = Usage(feature, remote_spaces=(GLOBAL,), immediates=(signed_offset(site, offset or 0),))
    return _transfer(site, family, usage, width, offset, [0])


for _bits in (8, 32, 64, 128):
    effects_of(f"rocdl.global.load.async.to.lds.b{_bits}")(
        partial(_lane_transfer, Family.LANE, "lane-dma", _bits // 8)
    )
    effects_of(f"rocdl.cluster.load.async.to.lds.b{_bits}")(
        partial(_lane_transfer, Family.CLUSTER, "cells", _bits // 8)
    )
    effects_of(f"rocdl.global.store.async.from.lds.b{_bits}")(
        partial(_lane_transfer, Family.STORE, "lane-dma", _bits // 8)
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
    count = _constant(site, "count", 0)
    site.needs(Usage("marks", immediates=(("the count", count or 0, 0, 0xFFFF),)))
    yield (
        _not_constant(site, "count") if count is None else MarkWait(site.op, count & 0xFFFF, _stages(site, 1))
    )


@effects_of("rocdl.s.waitcnt rocdl.waitcnt")
def _waitcnt(site: Site) -> Iterator[Effect]:
    bits = _constant(site, "bitfield", 0)
    site.needs(Usage("packed-waitcnt"))
    yield (
        _not_constant(site, "count")
        if bits is None
        else packed_wait(site, *unpack_waitcnt(bits, site.context.chip))
    )


@effects_of(" ".join(f"rocdl.s.wait.{name}" for name in SPLIT_COUNTERS))
def _counter_wait(site: Site) -> Iterator[Effect]:
    count = _constant(site, "count", 0)
    return (
        iter([_not_constant(site, "count")])
        if count is None
        else split_wait(site, {site.name.rpartition(".")[2]: count})
    )


effects_of("rocdl.s.barrier iree_gpu.global_subgroup_barrier")(meeting)


@effects_of("rocdl.s.cluster.barrier")
def _cluster_barrier(site: Site) -> Iterator[Effect]:
    site.needs(Usage("cells"))
    yield from meeting(site, "cluster")


def split_barrier(site: Site, signals: bool, number: int | None) -> Iterator[Effect]:
    scope: BarrierScope = (
        "cluster" if number == _CLUSTER_BARRIER else "workgroup" if number == -1 else "named"
    )
    site.needs(Usage("split-barrier" if scope == "workgroup" else "cells"))
    if number is None or number < _CLUSTER_BARRIER or number == -2:
        yield Unknown(site.op, "this barrier id is not modelled", "use -1, -3 or a named barrier")
    elif number:
        yield Signal(site.op, scope, max(number, 0)) if signals else BarrierWait(site.op, scope)


@effects_of("rocdl.s.barrier.signal rocdl.s.barrier.signal.isfirst rocdl.s.barrier.wait")
def _split_barrier(site: Site) -> Iterator[Effect]:
    return split_barrier(site, "signal" in site.name, _constant(site, "id", 0))


@effects_of("rocdl.s.barrier.init rocdl.s.barrier.signal.var rocdl.s.barrier.join")
def _named_barrier(site: Site) -> Iterator[Effect]:
    barrier, members = site.term(0), _constant(site, "memberCnt", 1, 0)
    site.needs(Usage("cells"))
    if members is None:
        yield _not_constant(site, "member count")
    elif site.name.endswith("init"):
        yield InitBarrier(site.op, barrier, members, named=True)
    else:
        yield (
            Join(site.op, barrier)
            if site.name.endswith("join")
            else Signal(site.op, "named", barrier, members)
        )


@effects_of("rocdl.ds.atomic.barrier.arrive.rtn.b64 rocdl.ds.atomic.async.barrier.arrive.b64")
def _arrive(site: Site) -> Iterator[Effect]:
    after_loads = "async" in site.name
    yield from cell_access(site, site.term(0))
    yield Arrive(site.op, site.term(0), 1 if after_loads else site.term(1), after_loads)


_TRANSPOSES = ("tr4.b64", "tr6.b96", "tr8.b64", "tr16.b64", "tr16.b128")


@effects_of(" ".join(f"rocdl.ds.{verb}.{shape}" for verb in ("read", "load") for shape in _TRANSPOSES))
def _transposing_read(site: Site) -> Iterator[Effect]:
    return pointer_access(site, LDS, 0, site.form.result, writes=False)


for _kind in ("raw", "raw.ptr", "struct", "struct.ptr"):
    for _verb in ("load", "store", *(f"atomic.{each}" for each in BUFFER_ATOMICS)):
        effects_of(f"rocdl.{_kind}.buffer.{_verb}")(buffer_access)
effects_of("rocdl.global.load.tr.b64 rocdl.global.load.tr.b128")(buffer_access)


@value_of("rocdl.raw.buffer.load rocdl.raw.ptr.buffer.load")
def _buffer_value(site: Site) -> Value:
    result = site.form.result
    address = total([next(leaves(site.value(0))), *site.rest(1, 3)])
    return loaded(site, GLOBAL, address, result) if byte_width(result) else site.fresh(result)
