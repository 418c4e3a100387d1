"""Words for the parts of a pipeline."""

import re
from collections.abc import Callable, Iterable, Sequence

from asynclint.report.pipeline.model import Buffer, Iteration, PipelineOp, Tally, Values
from asynclint.report.wording import printable

_MAX_LISTED = 8
_MAX_RANGES = 2


def ranges(bits: int) -> list[tuple[int, int]]:
    """The runs of set bits, each with an exclusive end."""
    return [match.span() for match in re.finditer("1+", f"{bits:b}"[::-1])]


def _listed(items: Sequence[str]) -> str:
    rest = len(items) - _MAX_LISTED
    return ", ".join(items[:_MAX_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def spell_bytes(buffers: Sequence[Buffer], bits: int) -> str:
    """Such as `%ring[0..256)`, or `512 bytes of %ring[0..1020)` for many pieces."""
    parts = []
    for buffer in buffers:
        own = (bits & buffer.bits) >> buffer.origin
        pieces = ranges(own)
        if len(pieces) > _MAX_RANGES:
            parts.append(f"{own.bit_count():,} bytes of {buffer.name}[{pieces[0][0]}..{pieces[-1][1]})")
        else:
            parts += [f"{buffer.name}[{start}..{end})" for start, end in pieces]
    return _listed(parts) or "no bytes"


def name_waves(waves: int) -> str:
    parts = [str(start) if end == start + 1 else f"{start}-{end - 1}" for start, end in ranges(waves)]
    return f"wave{'s' * (waves.bit_count() > 1)} {', '.join(parts)}"


def name_iteration(iteration: Iteration) -> str:
    return f"iteration {iteration[0] if len(iteration) == 1 else iteration}"


def lines_of(ops: Iterable[PipelineOp]) -> str:
    lines = sorted({op.location.line for op in ops})
    return f"line{'s' * (len(lines) > 1)} {_listed([str(line) for line in lines])}"


def in_flight(tallies: Sequence[Tally]) -> str:
    """Such as "2 → 1 marks, 8 → 4 transfers"."""

    def span(least: int, most: int) -> str:
        return str(most) if least == most else f"{least}..{most}"

    return ", ".join(f"{span(*each.before)} → {span(*each.after)} {each.unit}s" for each in tallies)


def sampled(values: Values, quote: Callable[[str], str] = printable) -> str:
    """Such as "in a run with %n = 4"."""
    inputs = _listed([f"{name} = {value}" for name, value in values])
    return f"in a run with {quote(inputs)}" if values else "in a run of the kernel"
