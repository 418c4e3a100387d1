"""Inlay hints: what is in flight before and after each wait."""

from collections.abc import Sequence

from lsprotocol import types

from asynclint.report.pipeline.model import Pipeline
from asynclint.report.pipeline.phrases import in_flight, sampled
from asynclint.server.buffer import EditorBuffer


def inlay_hints(
    pipelines: Sequence[Pipeline], text: EditorBuffer, first: int, last: int
) -> list[types.InlayHint]:
    """A hint for each wait in these lines. Of several kernels or chips, it has the first one's figures."""
    hints: dict[tuple[int, int], types.InlayHint] = {}
    for pipeline in pipelines:
        for op in pipeline.ops:
            end = (op.location.end_line, op.location.end_column)
            if op.flight and first <= end[0] <= last and end not in hints:
                hints[end] = types.InlayHint(
                    text.position(*end),
                    f"in flight: {in_flight(op.flight)}",
                    tooltip=f"For each wave, before and after this wait, {sampled(op.values)}.",
                    padding_left=True,
                )
    return [hints[end] for end in sorted(hints)]
