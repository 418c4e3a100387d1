"""The default format: each finding with its source lines, witness and remedy."""

from collections.abc import Iterator, Sequence

from asynclint.report.excerpt import Underline, excerpt
from asynclint.report.model import LabelledPlace, Report, ReportedFinding, foremost
from asynclint.report.source_view import line_name
from asynclint.report.style import paint
from asynclint.report.wording import details, noun, plural, printable

_MOST_RELATED = 8


def _spans_by_file(
    entry: ReportedFinding, related: Sequence[LabelledPlace], in_source: bool
) -> dict[str, list[Underline]]:
    """The spans to draw. The reported file comes first, and in each file the finding's own span."""
    files: dict[str, dict[Underline, None]] = {(entry.primary.shown or entry.primary.place).path: {}}
    for spot in (entry.primary, *foremost(related, _MOST_RELATED)):
        places = (spot.shown or spot.place, spot.place if spot is entry.primary else None)
        for place in filter(None, places if in_source else (spot.checked, spot.source)):
            if in_source and spot.shown not in (None, place):
                span = Underline(place, "does it here", "-", "frame")
            elif spot is entry.primary:
                span = Underline(place, spot.label, "^", entry.finding.level)
            else:
                span = Underline(place, spot.label, "-", "frame")
            # Unrolled ops share one Python line, which needs their label only once.
            files.setdefault(place.path, {})[span] = None
    return {path: list(spans) for path, spans in files.items()}


def _on_other_lines(entry: ReportedFinding) -> list[LabelledPlace]:
    """The related ops that have a source line. A line is labelled again only for a step of the race."""
    seen, found = {entry.primary.shown}, []
    for spot in entry.related:
        if spot.shown and (spot.shown not in seen or (spot in entry.flow and spot.role != "barrier")):
            seen.add(spot.shown)
            found.append(spot)
    return found


def _chains(entry: ReportedFinding) -> list[tuple[str, str]]:
    """The calls that lead from the kernel to each step of the finding, where that is in a helper."""
    chains = (
        ("calls" if spot.role == "other" else noun(spot.role), " > ".join(map(line_name, spot.calls)))
        for spot in entry.flow or [entry.primary]
        if len(spot.calls) > 1
    )
    return [(heading, printable(text)) for heading, text in chains]


def _section(arrow: str, spans: Sequence[Underline], gutter: int, report: Report) -> Iterator[str]:
    """One file's part of a finding. A span whose line cannot be shown is named instead."""
    lines = report.workspace.lines(spans[0].place.path) or ()
    drawn = [span for span in spans if 1 <= span.place.line <= len(lines)]
    for index, span in enumerate(spans):
        if index == 0 or span not in drawn:
            lead = paint(f"{'':{gutter}}{':::' if index else arrow}", "frame", report.colour)
            label = f": {span.label}" if span.label and span not in drawn else ""
            yield f"{lead} {printable(f'{span.place}{label}')}"
    if drawn:
        yield from excerpt(drawn, lines, gutter, report.colour)
        yield paint(f"{'':{gutter}} |", "frame", report.colour)


def _rows(entry: ReportedFinding, report: Report) -> Iterator[str]:
    finding, colour = entry.finding, report.colour
    title = paint(f"{finding.level}[{finding.rule}]", finding.level, colour)
    yield title + paint(f": {printable(finding.message)}", "strong", colour)

    in_source = report.source_locations and entry.primary.source is not None
    related = _on_other_lines(entry) if in_source else entry.related
    files = _spans_by_file(entry, related, in_source).values()
    gutter = len(str(max(span.place.line for spans in files for span in spans)))
    for index, spans in enumerate(files):
        yield from _section(":::" if index else "-->", spans, gutter, report)

    notes = [*_chains(entry), *details(finding)]
    if (hidden := len(related) - _MOST_RELATED) > 0:
        notes.insert(0, ("note", f"{plural(hidden, 'more related location')}; --format json lists all"))
    if finding.fix and not in_source:  # it edits the IR
        notes.append(("fix", printable(finding.fix.title)))
    for heading, text in notes:
        yield f"{'':{gutter}} {paint('=', 'frame', colour)} {paint(f'{heading}:', 'strong', colour)} {text}"


def write(report: Report) -> str:
    return "".join("\n".join(_rows(entry, report)) + "\n\n" for entry in report.entries)
