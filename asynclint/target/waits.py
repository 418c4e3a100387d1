"""How each chip encodes its counter waits."""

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


def waited_counts(chip: Chip, *counts: int | None) -> dict[str, int]:
    """The fields of an `s_waitcnt` that do wait, by name. One of all ones does not."""
    limits = {"vmcnt": LARGEST_COUNT, "lgkmcnt": largest_lgkm(chip), "expcnt": LARGEST_EXP}
    return {
        name: n for name, n in zip(limits, counts, strict=True) if n is not None and 0 <= n < limits[name]
    }


def pack_waitcnt(chip: Chip, vm: int | None, lgkm: int | None, exp: int | None) -> int:
    waited = waited_counts(chip, vm, lgkm, exp)
    vm, lgkm = waited.get("vmcnt", LARGEST_COUNT), waited.get("lgkmcnt", largest_lgkm(chip))
    exp = waited.get("expcnt", LARGEST_EXP)
    if chip.waitcnt_layout == 11:
        return vm << 10 | lgkm << 4 | exp
    return vm & 15 | vm >> 4 << 14 | lgkm << 8 | exp << 4
