"""The page: for each kernel its charts, its findings and the lines that both link to."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from textwrap import dedent

from asynclint.analysis.trace import RACES
from asynclint.checks.finding import Finding
from asynclint.report.pipeline.model import Pipeline, SampleRun
from asynclint.report.pipeline.phrases import sampled
from asynclint.report.timeline.chart import LETTERS, Chart, Marked
from asynclint.report.timeline.markup import Markup, join, tag
from asynclint.report.wording import details, headline, noun, plural
from asynclint.source.text import Location

Anchor = Callable[[int], str]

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
    alike = [finding for finding in near if finding.rule in RACES and rule in RACES]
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


def _charts(pipeline: Pipeline, findings: Sequence[Finding], anchor: Anchor) -> Iterator[Markup]:
    """Picks the runs to draw: the first, and each that shows another op or another finding."""
    shown: set[object] = set()
    near = _by_place(findings)
    for run in pipeline.runs:
        kinds = {(hazard.rule, hazard.op): pipeline.ops[hazard.op].location for hazard in run.hazards}
        reports = {kind: _reporting(kind[0], place, near[place]) for kind, place in kinds.items()}
        marked = [Marked(each, found) for each in run.hazards if (found := reports[each.rule, each.op])]
        shows = {*(moment.op for moment in run.moments), *(each.finding for each in marked)}
        if run is pipeline.runs[0] or shows - shown:
            shown |= shows
            yield _chart(pipeline, run, marked, anchor)


def _findings(findings: Sequence[Finding], anchor: Anchor | None) -> Markup:
    items = []
    for finding in findings:
        line = finding.location.line
        place = tag("a", f"line {line}", href=f"#{anchor(line)}") if anchor else f"line {line}"
        rest = (tag("div", f"{heading}: {text}", class_="detail") for heading, text in details(finding))
        name = tag("b", f"{finding.level}[{finding.rule}]", class_=finding.level)
        items.append(tag("li", name, " ", place, ": ", headline(finding), *rest))
    return tag("ul", *items, class_="findings")


def _listing(pipeline: Pipeline, findings: Sequence[Finding], lines: Sequence[str], anchor: Anchor) -> Markup:
    faulty = {finding.location.line for finding in findings if finding.level != "note"}
    places = [pipeline.location, *(op.location for op in pipeline.ops), *(f.location for f in findings)]
    numbers = sorted({n for each in places for n in range(each.line, each.end_line + 1)})
    if numbers[-1] - numbers[0] < _WHOLE_LISTING:
        numbers = list(range(numbers[0], numbers[-1] + 1))
    roles = {op.location.line: op.role for op in pipeline.ops}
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


def _own_findings(pipeline: Pipeline, near: dict[Location, list[Finding]]) -> list[Finding]:
    places = (pipeline.location, *(op.location for op in pipeline.ops))
    found = (finding for place in places for finding in near.get(place, ()) if finding.location == place)
    return [finding for finding in found if not finding.chipsets or pipeline.chipset in finding.chipsets]


def _section(number: int, pipeline: Pipeline, findings: Sequence[Finding], lines: Sequence[str]) -> Markup:
    def anchor(line: int) -> str:
        return f"k{number}-L{line}"

    name = f"@{pipeline.function}" if pipeline.function else f"line {pipeline.location.line}"
    return tag(
        "section",
        tag("h2", name, " ", tag("small", f"{pipeline.chipset}, {plural(pipeline.waves, 'wave')}")),
        tag("p", f"Not all paths were followed: {pipeline.doubt}.", class_="warning")
        if pipeline.doubt
        else "",
        *_charts(pipeline, findings, anchor),
        _findings(findings, anchor),
        _listing(pipeline, findings, lines, anchor),
    )


def render_page(path: str, text: str, pipelines: Sequence[Pipeline], findings: Sequence[Finding]) -> str:
    lines = text.split("\n")
    near = _by_place(findings)
    own = [_own_findings(each, near) for each in pipelines]
    owned = {finding for each in own for finding in each}
    others = [finding for finding in findings if finding not in owned]
    key = [tag("span", tag("i", class_=kind), words) for kind, words in _KEY]
    key += [
        tag("span", tag("b", letter, class_=f"letter {role}"), " ", noun(role))
        for role, letter in LETTERS.items()
    ]
    style = Markup(Path(__file__).with_name("page.css").read_text(encoding="utf-8"))
    body = tag(
        "body",
        tag("h1", path),
        tag("p", *key, class_="key"),
        _findings(others, None) if others else "",
        *(_section(number, each, own[number], lines) for number, each in enumerate(pipelines)),
    )
    head = tag("head", _HEAD, tag("title", f"{path}: asynclint timeline"), tag("style", style))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"
