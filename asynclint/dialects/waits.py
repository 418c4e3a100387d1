"""Counter waits, which ops, intrinsics and assembly share."""

from collections.abc import Iterator

from asynclint.dialects.site import Site
from asynclint.domain.effects import Counter, CounterWait, Effect, Usage
from asynclint.target.chips import Chip, Feature

LARGEST_COUNT = 63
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


def unpack_waitcnt(bits: int, chip: Chip) -> tuple[int, int]:
    """The vmcnt and the lgkmcnt of an `s_waitcnt`."""
    if chip.waitcnt_layout == 11:
        return bits >> 10 & 63, bits >> 4 & 63
    return bits & 15 | (bits >> 14 & 3) << 4, bits >> 8 & largest_lgkm(chip)


def packed_wait(site: Site, vm: int | None, lgkm: int | None) -> CounterWait:
    """A field of all ones does not wait."""
    limits = ((Counter.VM, vm, LARGEST_COUNT), (Counter.DS, lgkm, largest_lgkm(site.context.chip)))
    return CounterWait(
        site.op, {counter: n for counter, n, most in limits if n is not None and 0 <= n < most}
    )


def split_wait(site: Site, counts: dict[str, int]) -> Iterator[Effect]:
    waited: dict[Counter, int] = {}
    for name, count in counts.items():
        counters, feature = SPLIT_COUNTERS[name]
        yield Usage(site.op, feature, immediates=((f"the {name} count", count, 0, LARGEST_COUNT),))
        waited.update(dict.fromkeys(counters if 0 <= count <= LARGEST_COUNT else (), count))
    yield CounterWait(site.op, waited)
