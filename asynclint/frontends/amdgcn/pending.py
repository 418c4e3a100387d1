"""Finds, on all paths at once, the loads that may be pending at each instruction.

Almost every use of a loaded register is covered by a wait on every path, and needs no further thought. Only
the other uses go to the analysis, which confirms them with a witness or rules them out. The state maps each
load to the fewest events that its counter may have had since; paths are joined by the least, so it errs
towards pending. Counts stop at the largest that a wait can name, which bounds it.
"""

from heapq import heappop, heappush

from asynclint.frontends.amdgcn.blocks import Node, Step
from asynclint.frontends.amdgcn.entry import Entry
from asynclint.frontends.amdgcn.flow import Flow
from asynclint.frontends.amdgcn.rows import Unit
from asynclint.frontends.amdgcn.waits import counts_of
from asynclint.target.chips import Chip
from asynclint.target.waits import LARGEST_COUNT

_LDS, _SCALAR, _VECTOR, _TRANSFER = range(4)  # transfers that share vmcnt have `_VECTOR`'s events
_QUEUES = {
    "lgkmcnt": (_LDS, _SCALAR),
    "dscnt": (_LDS,),
    "kmcnt": (_SCALAR,),
    "vmcnt": (_VECTOR, _TRANSFER),
    "loadcnt": (_VECTOR,),
}
_FOLLOWED = {"lgkmcnt": _LDS, "dscnt": _LDS, "vmcnt": _TRANSFER}  # what the analysis has in these counters
_OWN_QUEUE = {Unit.LDS: _LDS, Unit.SCALAR_MEMORY: _SCALAR, Unit.LOAD: _VECTOR}
_ALWAYS_KEPT = ("asynccnt", "tensorcnt")
_NEVER = 1 << 30
_LATEST = None  # in place of a load: the last access of a queue, whether or not it fills a register
type _State = list[dict[Step | None, int]]


class Pending:
    """Sets each step's `stale` and `idle_counters`. `uses` has the LDS reads that a step may not wait for."""

    def __init__(self, flow: Flow, chip: Chip, entry: Entry) -> None:
        self.uses: dict[Step, set[Step]] = {}
        self.at_end: set[Step] = set()  # the LDS reads that inline assembly may leave pending
        self._flow, self._chip, self._entry = flow, chip, entry
        states: dict[Node, _State] = {flow.nodes[0]: [{}, {}, {}, {}]}
        queue, queued = [0], {0}
        while queue:
            queued.remove(rank := heappop(queue))
            node = flow.nodes[rank]
            after = self._run(node, states[node])
            if node.leaves:
                self.at_end.update(filter(None, after[_LDS]))
            for successor in node.successors:
                old = states.get(successor)
                states[successor] = after if old is None else list(map(_joined, old, after, strict=False))
                if states[successor] != old and successor.rank not in queued:
                    queued.add(successor.rank)
                    heappush(queue, successor.rank)

    def _run(self, node: Node, before: _State) -> _State:
        """Within a block, a load has its queue's count at its issue in the place of its age."""
        scores = [{load: -age for load, age in each.items()} for each in before]
        counts, filled = [0, 0, 0, 0], list(map(_filled, scores))
        shares_vmcnt, counts_stores = "wave-dma" in self._chip.features, self._chip.name.startswith("gfx9")
        for step in self._flow.steps[node.start : node.end]:
            decoded = step.decoded
            unit = decoded.row.unit
            # LDS reads complete in order, so one may follow another into a register.
            touched = decoded.reads if unit is Unit.LDS else decoded.reads | decoded.fills
            if touched & filled[_LDS]:
                loads = (each for each in scores[_LDS] if each and each.decoded.fills & touched)
                self.uses.setdefault(step, set()).update(loads)
            if filled[_SCALAR] or filled[_VECTOR]:
                step.stale = filled[_SCALAR] | filled[_VECTOR]
            if decoded.row.is_per_lane or (unit is Unit.FLAT and self._entry.may_reach_lds):
                scores[_LDS][step] = counts[_LDS] + _NEVER  # only a count of 0 is sure to cover it
                filled[_LDS] |= decoded.fills
            if unit is Unit.VECTOR or unit is Unit.SCALAR:
                continue
            if unit is Unit.WAIT:
                self._wait(step, scores, counts)
                filled = list(map(_filled, scores))
                continue
            if (
                unit is Unit.LOAD
                or (unit is Unit.STORE and counts_stores)
                or (unit is Unit.TRANSFER and shares_vmcnt)
            ):
                counts[_VECTOR] += 1
                counts[_TRANSFER] += 1
            counts[_LDS] += unit is Unit.LDS
            if unit is Unit.TRANSFER:
                scores[_TRANSFER][_LATEST] = counts[_TRANSFER]
            elif unit in _OWN_QUEUE:
                own = _OWN_QUEUE[unit]
                scores[own][_LATEST] = counts[own]
                if decoded.fills:
                    scores[own][step] = counts[own]
                    filled[own] |= decoded.fills
        return [
            {load: _age(count - score) for load, score in each.items()}
            for each, count in zip(scores, counts, strict=True)
        ]

    def _wait(self, step: Step, scores: _State, counts: list[int]) -> None:
        waited = counts_of(step.decoded, self._chip) or {}
        followed = (name for name, queue in _FOLLOWED.items() if scores[queue])
        if self._entry.is_kernel:
            step.idle_counters = frozenset(waited).difference(followed, _ALWAYS_KEPT)
        for name, count in waited.items():
            # Scalar loads return in any order, and have no events: only a count of 0 completes them.
            for queue in _QUEUES.get(name, ()) if 0 <= count <= LARGEST_COUNT else ():
                scores[queue] = {
                    load: at for load, at in scores[queue].items() if count and counts[queue] - at < count
                }


def _age(events: int) -> int:
    return min(events, LARGEST_COUNT) if events >= 0 else -_NEVER


def _filled(loads: dict[Step | None, int]) -> int:
    registers = 0
    for load in loads:
        if load is not None:
            registers |= load.decoded.fills
    return registers


def _joined(a: dict[Step | None, int], b: dict[Step | None, int]) -> dict[Step | None, int]:
    return a | {load: min(age, a.get(load, age)) for load, age in b.items()}
