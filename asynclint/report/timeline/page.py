"""The page: for each kernel its charts, its findings and the lines that both link to."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

from asynclint.analysis.trace import RACES
from asynclint.analysis.waits import UNWAITED_RESULT
from asynclint.checks.finding import Build, FileResult, Finding
from asynclint.checks.rules import declared_in, ordering
from asynclint.checks.rules.synchronization import FRAGILE_WAIT
from asynclint.report.pipeline.model import Pipeline, SampleRun
from asynclint.report.pipeline.phrases import sampled
from asynclint.report.places import ReadLines, Workspace
from asynclint.report.presenting import in_source as worded_for_source
from asynclint.report.presenting import presented
from asynclint.report.timeline.chart import LETTERS, Chart, Marked
from asynclint.report.timeline.listing import Listing, SourceListing
from asynclint.report.timeline.markup import Markup, join, tag
from asynclint.report.wording import details, headline, noun, plural, settings
from asynclint.source.text import Location

Anchor = Callable[[int], str]

_RACE_RULES = frozenset(rule.id for rule in declared_in(ordering))
_WHOLE_LISTING = 150  # lines; a longer kernel shows only those that matter
_MAX_LINE = 240  # characters
_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_KEY = (
    ("load", "transfer in flight"),
    ("load complete", "complete, not yet published"),
    ("drain", "transfer out of LDS"),
    ("fault", "hazard"),
)


class Drawing(NamedTuple):
    """One checked text."""

    result: FileResult
    pipelines: Sequence[Pipeline]
    build: Build | None = None


def _by_place(findings: Sequence[Finding]) -> dict[Location, list[Finding]]:
    """The findings that are at each op, or name it."""
    found: dict[Location, list[Finding]] = defaultdict(list)
    for finding in findings:
        for location in (finding.location, *(each.location for each in finding.related)):
            found[location].append(finding)
    return found


def _reporting(rule: str, location: Location, near: Sequence[Finding]) -> Finding | None:
    """The finding that reports a hazard, or None if it is suppressed or its rule is off."""
    same = [finding for finding in near if finding.rule == rule]
    # Which race rule applies depends on the path, and one finding stands for several accesses.
    alike = [finding for finding in near if finding.rule in _RACE_RULES and rule in (*RACES, UNWAITED_RESULT)]
    alike += [finding for finding in near if finding.rule == FRAGILE_WAIT.id and finding.witness]
    return next(iter([finding for finding in same if finding.location == location] + same + alike), None)


def _chart(pipeline: Pipeline, run: SampleRun, marked: list[Marked], anchor: Anchor) -> Markup:
    caption = f"What happens {sampled(run.values)}."
    if not run.moments:
        return tag("p", f"{caption} It reaches no transfer, wait or barrier.", class_="caption")
    chart = Chart(pipeline, run, marked, anchor)
    if chart.axis.is_cut:
        caption += " It is too long to draw, so its end is left out."
    elif not run.ends:
        caption += " It could not be followed to the end of the kernel."
    return join([tag("p", caption, class_="caption"), chart.draw()])


def _charts(
    pipeline: Pipeline, findings: Sequence[Finding], listing: Listing, anchor: Anchor
) -> Iterator[Markup]:
    """Picks the runs to draw: the first, and each that shows another op or another finding."""
    shown: set[object] = set()
    near, listed = _by_place(findings), cache(listing.finding)
    for run in pipeline.runs:
        kinds = {(hazard.rule, hazard.op): pipeline.ops[hazard.op].location for hazard in run.hazards}
        reports = {kind: _reporting(kind[0], place, near[place]) for kind, place in kinds.items()}
        marked = [
            Marked(each, listed(found)) for each in run.hazards if (found := reports[each.rule, each.op])
        ]
        shows = {*(moment.op for moment in run.moments), *(each.finding for each in marked)}
        if run is pipeline.runs[0] or shows - shown:
            shown |= shows
            yield _chart(listing.pipeline(pipeline), run, marked, anchor)


def _findings(findings: Sequence[Finding], anchor: Anchor | None, has_lines: bool = True) -> Markup:
    items = []
    for finding in findings:
        line = finding.location.line
        place = tag("a", f"line {line}", href=f"#{anchor(line)}") if anchor else f"line {line}"
        rest = (tag("div", f"{heading}: {text}", class_="detail") for heading, text in details(finding))
        name = tag("b", f"{finding.level}[{finding.rule}]", class_=finding.level)
        items.append(tag("li", name, *((" ", place) if has_lines else ()), ": ", headline(finding), *rest))
    return tag("ul", *items, class_="findings")


def _listing(pipeline: Pipeline, findings: Sequence[Finding], lines: Sequence[str], anchor: Anchor) -> Markup:
    faulty = {finding.location.line for finding in findings if finding.level != "note"}
    places = [pipeline.location, *(op.location for op in pipeline.ops), *(f.location for f in findings)]
    numbers = sorted({n for each in places for n in range(each.line, each.end_line + 1)})
    if numbers[-1] - numbers[0] < _WHOLE_LISTING:
        numbers = list(range(numbers[0], numbers[-1] + 1))
    # A source line has many ops. Its letter is that of the one that its author asked for.
    ranked = sorted(
        pipeline.ops, key=lambda op: (op.role == "transfer", op.role in ("wait", "read", "write"))
    )
    roles = {op.location.line: op.role for op in ranked}
    texts = dedent("\n".join(lines[number - 1].expandtabs(2) for number in numbers)).split("\n")
    rows = []
    for previous, number, text in zip([numbers[0] - 1, *numbers], numbers, texts, strict=False):
        role = roles.get(number)
        classes = {"faulty": number in faulty, "apart": number > previous + 1}
        rows.append(
            tag(
                "div",
                tag("span", str(number), class_="at"),
                tag("span", LETTERS[role] if role else "", class_=f"letter {role or ''}"),
                text if len(text) <= _MAX_LINE else f"{text[:_MAX_LINE]}…",
                id=anchor(number),
                class_=" ".join(name for name, applies in classes.items() if applies),
            )
        )
    return tag("div", *rows, class_="listing")


def _own_findings(pipeline: Pipeline, findings: Sequence[Finding]) -> list[Finding]:
    """Those at one of a pipeline's ops, and those of its function that name one."""
    places = {pipeline.location, *(op.location for op in pipeline.ops)}

    def is_own(finding: Finding) -> bool:
        named = finding.related if finding.function == pipeline.function else ()
        return finding.location in places or any(each.location in places for each in named)

    on_chip = (each for each in findings if not each.chipsets or pipeline.chipset in each.chipsets)
    return list(filter(is_own, on_chip))


def _section(
    name: str, pipeline: Pipeline, findings: Sequence[Finding], listing: Listing, build: str
) -> Markup:
    def anchor(line: int) -> str:
        return f"{name}-L{line}"

    title = f"@{pipeline.function}" if pipeline.function else f"line {pipeline.location.line}"
    about = filter(None, (pipeline.chipset, plural(pipeline.waves, "wave"), listing.path, build))
    shown = list(map(listing.finding, findings))
    return tag(
        "section",
        tag("h2", title, " ", tag("small", ", ".join(about))),
        tag("p", f"Not all paths were followed: {pipeline.doubt}.", class_="warning")
        if pipeline.doubt
        else "",
        *_charts(pipeline, findings, listing, anchor),
        _findings(shown, anchor),
        _listing(listing.pipeline(pipeline), shown, listing.lines, anchor),
    )


def _parts(name: str, drawing: Drawing, workspace: Workspace, in_source: bool) -> Iterator[Markup]:
    """The findings that belong to no pipeline, then a section for each pipeline."""
    (file,) = presented([drawing.result], workspace.lines, in_source)
    own = [_own_findings(each, file.findings) for each in drawing.pipelines]
    owned = {finding for each in own for finding in each}
    if others := [finding for finding in file.findings if finding not in owned]:
        yield _findings(
            worded_for_source(file._replace(findings=tuple(others)), workspace.lines).findings
            if in_source
            else others,
            None,
            has_lines=not file.source,
        )
    build = settings(drawing.build.constants + drawing.build.configuration) if drawing.build else ""
    for number, pipeline in enumerate(drawing.pipelines):
        listing = SourceListing(workspace, file, pipeline) if in_source else Listing(())
        if not listing.path:
            listing = Listing(workspace.lines(file.path) or ())
        yield _section(f"{name}{number}", pipeline, own[number], listing, build)


def render_drawings(
    title: str, drawings: Sequence[Drawing], read_lines: ReadLines, *, in_source: bool
) -> str:
    """One page. With `in_source`, a pipeline whose source lines exist is drawn against those."""
    key = [tag("span", tag("i", class_=kind), words) for kind, words in _KEY]
    key += [
        tag("span", tag("b", letter, class_=f"letter {role}"), " ", noun(role))
        for role, letter in LETTERS.items()
    ]
    style = Markup(Path(__file__).with_name("page.css").read_text(encoding="utf-8"))
    workspace = Workspace(read_lines)
    parts = (
        part
        for number, drawing in enumerate(drawings)
        for part in _parts(f"d{number}-k" if number else "k", drawing, workspace, in_source)
    )
    body = tag("body", tag("h1", title), tag("p", *key, class_="key"), *parts)
    head = tag("head", _HEAD, tag("title", f"{title}: asynclint timeline"), tag("style", style))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"
