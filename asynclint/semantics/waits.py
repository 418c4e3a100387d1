"""Marks, and waits for marks or for counters."""

from collections.abc import Iterator

from asynclint.ir.effects import CounterWait, Effect, Mark, MarkWait
from asynclint.ir.usage import Usage
from asynclint.semantics.immediates import immediate, not_constant
from asynclint.semantics.rules import effects_of
from asynclint.semantics.site import Site
from asynclint.target.queues import Counter, Stage
from asynclint.target.waits import LARGEST_COUNT, SPLIT_COUNTERS, unpack_waitcnt, waited_counts

STAGE_BITS = dict(zip(Stage, (0, 1, 2, 3, 5), strict=True))  # in the mask of a mark or its wait
_ALL_STAGES = tuple(Stage)


def _stages(site: Site, position: int) -> tuple[Stage, ...]:
    """No mask, or one of 0, means every stage. One that is not known is sure of none."""
    mask = site.argument("stages", position) or 0
    if not isinstance(mask, int):
        return ()
    return tuple(stage for stage in Stage if mask >> STAGE_BITS[stage] & 1) if mask else _ALL_STAGES


@effects_of("amdgcn.asyncmark")
def _mark(site: Site) -> Iterator[Effect]:
    site.needs(Usage("marks"))
    yield Mark(site.op, _stages(site, 0))


@effects_of("amdgcn.wait.asyncmark")
def _mark_wait(site: Site) -> Iterator[Effect]:
    count = immediate(site, "count", 0)
    site.needs(Usage("marks", immediates=(("the count", count or 0, 0, 0xFFFF),)))
    yield (
        not_constant(site, "count") if count is None else MarkWait(site.op, count & 0xFFFF, _stages(site, 1))
    )


def packed_wait(site: Site, vm: int | None, lgkm: int | None, exp: int | None = None) -> CounterWait:
    """An `s_waitcnt`, of the chips before gfx12."""
    named = waited_counts(site.context.chip, vm, lgkm, exp)
    queues = {"vmcnt": Counter.VM, "lgkmcnt": Counter.DS}
    return CounterWait(site.op, {queues[name]: named[name] for name in queues if name in named}, named)


def split_wait(site: Site, counts: dict[str, int]) -> CounterWait:
    """A wait for some of the counters that gfx12 has, by their names."""
    waited: dict[Counter, int] = {}
    for name, count in counts.items():
        counters, feature = SPLIT_COUNTERS[name]
        site.needs(Usage(feature, immediates=((f"the {name} count", count, 0, LARGEST_COUNT),)))
        waited.update(dict.fromkeys(counters if 0 <= count <= LARGEST_COUNT else (), count))
    return CounterWait(site.op, waited, counts)


@effects_of("amdgcn.s.waitcnt amdgcn.waitcnt")
def _waitcnt(site: Site) -> Iterator[Effect]:
    bits = immediate(site, "bitfield", 0)
    site.needs(Usage("packed-waitcnt"))
    if bits is None:
        yield not_constant(site, "count")
    else:
        yield packed_wait(site, *unpack_waitcnt(bits, site.context.chip))


@effects_of(" ".join(f"amdgcn.s.wait.{name}" for name in SPLIT_COUNTERS))
def _counter_wait(site: Site) -> Iterator[Effect]:
    count, name = immediate(site, "count", 0), site.opcode.rpartition(".")[2]
    yield not_constant(site, "count") if count is None else split_wait(site, {name: count})
