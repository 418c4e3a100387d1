"""Counter waits, which ops, intrinsics and assembly share."""

from collections.abc import Iterator

from asynclint.ir.effects import CounterWait, Effect
from asynclint.ir.usage import Usage
from asynclint.semantics.site import Site
from asynclint.target.chips import Chip, Feature
from asynclint.target.queues import Counter

LARGEST_COUNT = 63
LARGEST_EXP = 7
# The gfx12 counters, each with the queues that it counts and the feature that it needs.
SPLIT_COUNTERS: dict[str, tuple[tuple[Counter, ...], Feature]] = {
    "asynccnt": ((Counter.ASYNC_LOAD, Counter.ASYNC_STORE), "lane-dma"),
    "tensorcnt": ((Counter.TENSOR,), "tensor-dma"),
    "dscnt": ((Counter.DS,), "split-waitcnt"),
    "loadcnt": ((Counter.VM,), "split-waitcnt"),
    "storecnt": ((Counter.VM,), "split-waitcnt"),
    "expcnt": ((), "split-waitcnt"),
    "kmcnt": ((), "split-waitcnt"),
    "samplecnt": ((), "split-waitcnt"),
    "bvhcnt": ((), "split-waitcnt"),
}


def largest_lgkm(chip: Chip) -> int:
    return 15 if chip.waitcnt_layout == 9 else LARGEST_COUNT


def unpack_waitcnt(bits: int, chip: Chip) -> tuple[int, int, int]:
    """The vmcnt, the lgkmcnt and the expcnt of an `s_waitcnt`."""
    if chip.waitcnt_layout == 11:
        return bits >> 10 & 63, bits >> 4 & 63, bits & 7
    return bits & 15 | (bits >> 14 & 3) << 4, bits >> 8 & largest_lgkm(chip), bits >> 4 & 7


def _waited(chip: Chip, *counts: int | None) -> dict[str, int]:
    """A field of all ones does not wait."""
    limits = {"vmcnt": LARGEST_COUNT, "lgkmcnt": largest_lgkm(chip), "expcnt": LARGEST_EXP}
    return {
        name: n for name, n in zip(limits, counts, strict=True) if n is not None and 0 <= n < limits[name]
    }


def pack_waitcnt(chip: Chip, vm: int | None, lgkm: int | None, exp: int | None) -> int:
    waited = _waited(chip, vm, lgkm, exp)
    vm, lgkm = waited.get("vmcnt", LARGEST_COUNT), waited.get("lgkmcnt", largest_lgkm(chip))
    exp = waited.get("expcnt", LARGEST_EXP)
    if chip.waitcnt_layout == 11:
        return vm << 10 | lgkm << 4 | exp
    return vm & 15 | vm >> 4 << 14 | lgkm << 8 | exp << 4


def packed_wait(site: Site, vm: int | None, lgkm: int | None, exp: int | None = None) -> CounterWait:
    named = _waited(site.context.chip, vm, lgkm, exp)
    queues = {"vmcnt": Counter.VM, "lgkmcnt": Counter.DS}
    return CounterWait(site.op, {queues[name]: named[name] for name in queues if name in named}, named)


def split_wait(site: Site, counts: dict[str, int]) -> Iterator[Effect]:
    waited: dict[Counter, int] = {}
    for name, count in counts.items():
        counters, feature = SPLIT_COUNTERS[name]
        site.needs(Usage(feature, immediates=((f"the {name} count", count, 0, LARGEST_COUNT),)))
        waited.update(dict.fromkeys(counters if 0 <= count <= LARGEST_COUNT else (), count))
    yield CounterWait(site.op, waited, counts)
