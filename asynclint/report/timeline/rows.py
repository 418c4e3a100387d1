"""The other axis: a band for each set of waves that act alike, and in it a row for each region of LDS."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

from asynclint.report.pipeline.model import AccessSpan, Pipeline, PipelineRole, SampleRun
from asynclint.report.pipeline.phrases import ranges
from asynclint.report.timeline.columns import Axis
from asynclint.symbolic.threads import lowest, members

MAX_REGIONS = 32
_PADDING = 128  # bytes; a wider gap parts two tiles
_MAX_TILES = 4


class Bar(NamedTuple):
    """The columns in the life of some accesses."""

    role: PipelineRole
    writes: bool
    issued: int
    completed: int
    published: int
    waves: int  # of its band


@dataclass
class Row:
    bits: int
    bars: dict[Bar, dict[int, None]] = field(default_factory=dict)  # with their ops


class Band(NamedTuple):
    waves: int
    rows: list[Row]


def _union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)


def _tiles(bits: int) -> list[int]:
    """Splits bytes into sets that lie apart, as the tiles of A and B do in one pool."""
    pieces = ranges(bits)
    cuts = [start for (_, end), (start, _) in pairwise(pieces) if start - end > _PADDING]
    tiles = []
    for cut in cuts if len(cuts) < _MAX_TILES else ():
        tiles.append(bits & (1 << cut) - 1)
        bits ^= tiles[-1]
    return [*tiles, bits]


def _regions(pipeline: Pipeline, run: SampleRun, axis: Axis) -> list[int]:
    """Splits LDS into regions: bytes that the same batches of transfers move, as in a slot of a ring."""
    # Waves on separate paths fill one tile between them, and some may do so in a gap.
    transfers = [step for step in axis.steps if step.role == "transfer"]
    batch_of = {(step.iteration, op): (step.iteration, *step.ops) for step in transfers for op in step.ops}
    batches: dict[object, int] = {}
    accessed = 0
    for span in run.spans:
        moment = run.moments[span.issued]
        if batch := batch_of.get((moment.iteration, moment.op)):
            batches[batch] = batches.get(batch, 0) | _union(span.by_wave)
        elif axis.is_shown(span.issued):
            accessed |= _union(span.by_wave)
    moved = _union(batches.values())
    regions = [bits for buffer in pipeline.buffers if (bits := buffer.bits & moved)]
    for tile in dict.fromkeys(batches.values()):
        regions = [part for bits in regions for part in (bits & tile, bits & ~tile) if part]
    regions = [tile for bits in regions for tile in _tiles(bits)]
    regions += [bits for buffer in pipeline.buffers if (bits := buffer.bits & accessed & ~moved)]
    regions.sort(key=lowest)
    share = max(-(-len(regions) // MAX_REGIONS), 1)
    return [_union(regions[start : start + share]) for start in range(0, len(regions), share)]


def _alike(pipeline: Pipeline, axis: Axis) -> list[int]:
    groups = [(1 << pipeline.waves) - 1]
    for waves in dict.fromkeys(step.waves for step in axis.steps):
        groups = [part for group in groups for part in (group & waves, group & ~waves) if part]
    return sorted(groups, key=lowest)


def bar_of(pipeline: Pipeline, run: SampleRun, axis: Axis, span: AccessSpan, waves: int) -> Bar:
    """The life of an access, which ends once it is complete in all of these waves."""
    moment = run.moments[span.issued]
    owners = waves & sum(1 << wave for wave, bits in enumerate(span.by_wave) if bits)
    done = [(at, finished) for at, finished in span.completed if finished & owners]
    is_complete = done and not owners & ~_union(finished for _, finished in done)
    completed = axis.column(done[-1][0] if is_complete else None)
    writes = pipeline.ops[moment.op].writes
    return Bar(moment.role, writes, axis.column(span.issued), completed, axis.column(span.published), waves)


def make_bands(pipeline: Pipeline, run: SampleRun, axis: Axis) -> Sequence[Band]:
    regions, bands = _regions(pipeline, run, axis), []
    for waves in _alike(pipeline, axis):
        rows, own = [Row(bits) for bits in regions], list(members(waves))
        for span in run.spans:
            bar = bar_of(pipeline, run, axis, span, waves)
            # Of what starts in a gap, only a transfer that is still in flight after it is drawn.
            if axis.is_shown(span.issued) or (bar.role == "transfer" and bar.completed > bar.issued):
                bits = _union(span.by_wave[wave] for wave in own)
                for row in rows:
                    if row.bits & bits:
                        row.bars.setdefault(bar, {})[run.moments[span.issued].op] = None
        bands.append(Band(waves, [row for row in rows if row.bars]))
    return bands
