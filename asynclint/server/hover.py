"""Hovers: an op's part in the pipeline, and the rules that it breaks."""

import re
from collections.abc import Callable, Iterator, Sequence

from lsprotocol import types

from asynclint.checks.finding import Finding
from asynclint.checks.rules import RULES
from asynclint.report.pipeline.model import Pipeline, PipelineOp
from asynclint.report.pipeline.phrases import (
    in_flight,
    lines_of,
    name_iteration,
    name_waves,
    sampled,
    spell_bytes,
)
from asynclint.report.wording import noun, plural, printable
from asynclint.server.buffer import EditorBuffer, Point, holds

Quote = Callable[[str], str]  # for all that comes from the file

_MAX_PIPELINES = 3
_TITLES = {"write": "LDS store", "read": "LDS read"}


def _code_span(text: str) -> str:
    text = printable(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _ops(pipeline: Pipeline, numbers: Sequence[int]) -> str:
    """Such as "the waits at lines 20, 27 and the barrier at line 21"."""
    by_role: dict[str, list[PipelineOp]] = {}
    for op in (pipeline.ops[number] for number in numbers):
        by_role.setdefault(noun(op.role), []).append(op)
    return " and ".join(
        f"the {role}{'s' * (len(ops) > 1)} at {lines_of(ops)}" for role, ops in by_role.items()
    )


def _bytes(pipeline: Pipeline, op: PipelineOp, quote: Quote) -> Iterator[str]:
    verb = "Writes" if op.writes else "Reads"
    if op.role != "transfer":
        whole = [
            f"- {quote(spell_bytes(pipeline.buffers, place.union))}"
            + (f" in {name_iteration(place.iteration)}" if place.iteration else "")
            for place in op.places
        ]
        yield "\n".join([f"{verb}:", *whole])
        return
    for place in op.places:
        by_bits: dict[int, int] = {}
        for wave, bits in enumerate(place.by_wave):
            if bits:
                by_bits[bits] = by_bits.get(bits, 0) | 1 << wave
        when = f" in {name_iteration(place.iteration)}" if place.iteration else ""
        rows = [
            f"- {name_waves(waves)}: {quote(spell_bytes(pipeline.buffers, bits))}"
            for bits, waves in by_bits.items()
        ]
        yield "\n".join([f"{verb}{when}:", *rows])


def _relations(pipeline: Pipeline, op: PipelineOp) -> Iterator[str]:
    if op.role == "transfer":
        if op.completed_by:
            yield f"Completed by {_ops(pipeline, op.completed_by)}."
        else:
            yield "No wait completes it."
        if op.published_by:
            yield f"Published to the other waves by {_ops(pipeline, op.published_by)}."
    if op.places and not op.writes:
        yield f"Fed by {_ops(pipeline, op.fed_by)}." if op.fed_by else "Nothing wrote these bytes before."
    if op.completes or op.flight:
        yield f"Completes {_ops(pipeline, op.completes) or 'nothing'}."
    if op.flight:
        yield f"Leaves {_ops(pipeline, op.leaves) or 'no transfer'} in flight."
        yield f"In flight in each wave, before and after: {in_flight(op.flight)}."
    if op.publishes:
        yield f"Publishes {_ops(pipeline, op.publishes)} to the other waves."


def _paragraphs(pipeline: Pipeline, op: PipelineOp, quote: Quote) -> list[str]:
    found = list(_relations(pipeline, op))
    if op.places:
        found += _bytes(pipeline, op, quote)
        if op.more_places:
            found.append(f"Later iterations use {plural(op.more_places, 'other place')}.")
    if not found:
        return []
    if op.values and (op.places or op.flight):
        found.append(f"The {'bytes' if op.places else 'counts'} are those {sampled(op.values, quote)}.")
    if pipeline.doubt:
        found.append(f"This may be incomplete: {quote(pipeline.doubt)}.")
    title = _TITLES.get(op.role, op.role.capitalize())
    where = f" in {quote('@' + pipeline.function)}" if pipeline.function else ""
    return [f"{title}{where} ({pipeline.chipset}, {plural(pipeline.waves, 'wave')})", *found]


def hover(
    pipelines: Sequence[Pipeline],
    findings: Sequence[Finding],
    text: EditorBuffer,
    point: Point,
    *,
    markdown: bool,
) -> types.Hover | None:
    quote = _code_span if markdown else printable
    here = [(pipeline, op) for pipeline in pipelines for op in pipeline.ops if holds(op.location, point)]
    broken = [finding for finding in findings if holds(finding.location, point)]
    sections = ["\n\n".join(_paragraphs(pipeline, op, quote)) for pipeline, op in here[:_MAX_PIPELINES]]
    sections += dict.fromkeys(f"{quote(each.rule)}: {RULES[each.rule].summary}" for each in broken)
    if not any(sections):
        return None
    kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
    location = here[0][1].location if here else broken[0].location
    body = ("\n\n---\n\n" if markdown else "\n\n").join(filter(None, sections))
    return types.Hover(types.MarkupContent(kind, body), text.range(location))
