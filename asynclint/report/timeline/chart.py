"""Draws one run as SVG."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from asynclint.checks.finding import Finding
from asynclint.report.pipeline.model import Pipeline, RunHazard, SampleRun
from asynclint.report.pipeline.phrases import in_flight, lines_of, name_waves, spell_bytes
from asynclint.report.timeline.columns import Step, make_axis, phases
from asynclint.report.timeline.markup import Markup, join, tag
from asynclint.report.timeline.rows import Band, Bar, Row, bar_of, make_bands
from asynclint.report.wording import noun

LETTERS = {"transfer": "T", "mark": "M", "wait": "W", "fence": "F", "barrier": "B", "read": "R", "write": "S"}

# In pixels.
_COLUMN, _WIDEST_COLUMN, _CHART = 24, 60, 900
_PHASES, _STEPS, _LANE, _MARGIN, _BETWEEN_BANDS = 20, 30, 13, 5, 12
_CHARACTER, _LABEL_CHARACTER = 6.2, 6.7
_MAX_LABEL = 44  # characters
_MAX_LANES = 8


class Marked(NamedTuple):
    """A hazard, and the finding that reports it."""

    hazard: RunHazard
    finding: Finding


class Chart:
    def __init__(
        self, pipeline: Pipeline, run: SampleRun, marked: Sequence[Marked], anchor: Callable[[int], str]
    ) -> None:
        self._pipeline, self._run, self._marked, self._anchor = pipeline, run, marked, anchor
        first = [hazard for hazard, _ in marked if hazard.is_first]
        pinned = [each.moment for each in first] + [each.earlier.issued for each in first if each.earlier]
        self.axis = make_axis(run.moments, pinned)
        self._bands = make_bands(pipeline, run, self.axis)
        self._edges = list(accumulate(self._widths(), initial=0.0))
        self._columns: dict[int, list[Step]] = {}
        for step in self.axis.steps:
            self._columns.setdefault(step.column, []).append(step)
        self._plot: list[str] = []
        self._labels: list[tuple[str, float, str]] = []  # text, height on the page, and class
        self._tops: dict[int, float] = {}  # of each band's steps, by its waves
        self._heights: dict[tuple[int, Bar], float] = {}  # by the row's identity

    def _widths(self) -> list[float]:
        count = self.axis.width
        widths = [min(max(_COLUMN, _CHART / count), _WIDEST_COLUMN)] * count
        for band in self._bands:
            for name, first, last, _ in phases(self.axis.steps, band.waves):
                lacking = _CHARACTER * (len(name) + 1) - sum(widths[first : last + 1])
                for number in range(first, last + 1) if lacking > 0 else ():
                    widths[number] += lacking / (last + 1 - first)
        return widths

    def _x(self, column: int) -> float:
        """The middle of a column, or the right edge for what never happens."""
        return sum(self._edges[column : column + 2]) / len(self._edges[column : column + 2])

    def _link(self, line: int, title: str, *shapes: str) -> Markup:
        return tag("a", tag("title", title), *shapes, href=f"#{self._anchor(line)}")

    def _line(self, ops: Iterable[int]) -> int:
        return self._pipeline.ops[next(iter(ops))].location.line

    def _named(self, role: str, ops: Iterable[int]) -> str:
        return f"{noun(role)} at {lines_of(self._pipeline.ops[op] for op in ops)}"

    def _cause(self, column: int, waves: int) -> str:
        """The step in a column, of these waves if they have one."""
        step = max(self._columns[column], key=lambda each: bool(each.waves & waves))
        return f"the {self._named(step.role, step.ops)}" if step.role else "a step that is left out"

    def _step(self, step: Step, top: float, bottom: float) -> Markup:
        x, left, right = self._x(step.column), *self._edges[step.column : step.column + 2]
        if step.role is None:
            shade = tag("rect", x=left + 2, y=top, width=right - left - 4, height=bottom - top, class_="gap")
            return tag("g", tag("title", "left out"), shade, tag("text", "⋯", x=x, y=top + 14))
        title, line = self._named(step.role, step.ops), self._line(step.ops)
        if step.role == "wait" and (flight := self._pipeline.ops[next(iter(step.ops))].flight):
            title += f"\nin flight: {in_flight(flight)}"
        shapes = [
            tag("text", LETTERS[step.role], x=x, y=top + 13, class_=f"letter {step.role}"),
            tag("text", str(line), x=x, y=top + 25, class_="number"),
        ]
        if step.role in ("wait", "barrier", "fence"):
            shapes.append(tag("line", x1=x, x2=x, y1=top + _STEPS, y2=bottom, class_=f"rule {step.role}"))
        return self._link(line, title, *shapes)

    def _end(self, bar: Bar, row: Row) -> int:
        """A bar's last column. One that is never published ends when the next transfer takes its bytes."""
        if bar.published < self.axis.width:
            return bar.published if bar.completed < bar.published else min(bar.completed, bar.published)
        if self._pipeline.waves == 1:
            return bar.completed
        later = (each.issued for each in row.bars if each.role == "transfer" and each.issued > bar.completed)
        return min(later, default=bar.published)

    def _bar(self, bar: Bar, row: Row, y: float) -> Markup:
        never, end = self.axis.width, self._end(bar, row)
        start, middle, stop = self._x(bar.issued), self._x(min(bar.completed, end)), self._x(end)
        ops = row.bars[bar]
        title = [f"{self._named(bar.role, ops)}, in {spell_bytes(self._pipeline.buffers, row.bits)}"]
        if bar.role == "transfer":
            is_done = bar.completed < never
            title.append(
                f"completed by {self._cause(bar.completed, bar.waves)}" if is_done else "no wait completes it"
            )
            kind = "load" if bar.writes else "drain"
            shapes = [
                tag("rect", x=middle, y=y - 5, width=stop - middle, height=10, class_=f"{kind} complete"),
                tag("rect", x=start, y=y - 5, width=max(middle - start, 3), height=10, class_=kind),
            ]
        else:
            shapes = [
                tag("line", x1=start, x2=stop, y1=y, y2=y, class_=f"held {bar.role}"),
                tag("rect", x=start - 5, y=y - 5, width=10, height=10, rx=2, class_=bar.role),
            ]
        if bar.published < never:
            title.append(
                f"{'published' if bar.writes else 'released'} by {self._cause(bar.published, bar.waves)}"
            )
        return self._link(self._line(ops), "\n".join(title), *shapes)

    def _row(self, row: Row, top: float) -> tuple[float, list[str]]:
        """Draws a row. Transfers that overlap in time get lanes of their own; accesses share the last."""
        free: list[int] = []
        lanes = {}
        for bar in sorted(bar for bar in row.bars if bar.role == "transfer"):
            lane = next(
                (n for n, end in enumerate(free) if end <= bar.issued), min(len(free), _MAX_LANES - 1)
            )
            free[lane : lane + 1] = [max(self._end(bar, row), bar.issued + 1)]
            lanes[bar] = lane
        shapes: list[str] = []
        for bar in row.bars:
            y = self._heights[id(row), bar] = top + _MARGIN + _LANE * (lanes.get(bar, len(free)) + 0.5)
            shapes.append(self._bar(bar, row, y))
        bottom = top + 2 * _MARGIN + _LANE * (len(free) + (len(lanes) < len(row.bars)))
        self._labels.append((spell_bytes(self._pipeline.buffers, row.bits), (top + bottom) / 2 + 4, "region"))
        self._plot.append(tag("line", x1=0, x2=self._edges[-1], y1=top, y2=top, class_="grid"))
        return bottom, shapes

    def _band(self, band: Band, top: float) -> float:
        steps = self._tops[band.waves] = top + _PHASES
        self._labels += [(name_waves(band.waves), top + 14, "waves"), ("line", steps + 25, "number")]
        bottom = steps + _STEPS
        bars: list[str] = []
        for row in band.rows:
            bottom, shapes = self._row(row, bottom)
            bars += shapes
        for name, first, last, is_loop in phases(self.axis.steps, band.waves):
            left, right = self._edges[first], self._edges[last + 1]
            shade = "loop" if is_loop else "straight"
            self._plot += [
                tag("rect", x=left + 1, y=top, width=right - left - 2, height=bottom - top, class_=shade),
                tag("text", name, x=(left + right) / 2, y=top + 14, class_="phase"),
            ]
        self._plot += [self._step(step, steps, bottom) for step in self.axis.steps if step.waves & band.waves]
        self._plot += bars
        return bottom

    def _band_of(self, wave: int) -> Band:
        return next(band for band in self._bands if band.waves >> wave & 1)

    def _height(self, wave: int, bits: int, picks: Callable[[Bar], bool]) -> float:
        """The height of the bar that has these bytes, or else of the band's steps."""
        band = self._band_of(wave)
        found = (
            self._heights[id(row), bar]
            for row in band.rows
            if row.bits & bits
            for bar in row.bars
            if picks(bar)
        )
        return next(found, self._tops[band.waves] + 9)

    def _hazard(self, hazard: RunHazard, finding: Finding) -> tuple[tuple[float, ...], Markup]:
        column, shapes = self.axis.column(hazard.moment), []
        x, y = self._x(column), self._height(hazard.wave, hazard.bits, lambda bar: bar.issued == column)
        place: tuple[float, ...] = (x, y)
        if hazard.earlier:
            waves = self._band_of(hazard.earlier_wave).waves
            other = bar_of(self._pipeline, self._run, self.axis, hazard.earlier, waves)
            start, level = self._x(other.issued), self._height(hazard.earlier_wave, hazard.bits, other.__eq__)
            if column == self.axis.width:  # in flight at the end
                x, y = self._edges[-1] - 10, level
            place = (x, y, start, level)
            shapes.append(tag("path", d=f"M{start:.1f} {level:.1f}H{x:.1f}V{y:.1f}"))
        shapes += [tag("circle", cx=x, cy=y, r=8), tag("text", "!", x=x, y=y + 4)]
        line = self._pipeline.ops[hazard.op].location.line
        title = f"{finding.rule} at line {line}\n{finding.message}"
        return place, self._link(line, title, tag("g", *shapes, class_="hazard"))

    def draw(self) -> Markup:
        """Draws the chart. The labels are a picture of their own, so they stay while the plot scrolls."""
        height = 0.0
        for band in self._bands:
            height = self._band(band, height) + _BETWEEN_BANDS
        marks: dict[tuple[float, ...], Markup] = {}
        for each in self._marked:
            if self.axis.is_shown(each.hazard.moment):
                marks.setdefault(*self._hazard(*each))
        width = _LABEL_CHARACTER * min(max(len(text) for text, _, _ in self._labels), _MAX_LABEL) + 16
        labels = (
            tag(
                "text",
                tag("title", text),
                text if len(text) <= _MAX_LABEL else f"…{text[1 - _MAX_LABEL :]}",
                x=width - 8,
                y=y,
                class_=kind,
            )
            for text, y, kind in self._labels
        )
        plot = tag("svg", *self._plot, *marks.values(), width=self._edges[-1], height=height, class_="plot")
        return tag(
            "div",
            tag("svg", join(labels), width=width, height=height, class_="labels"),
            tag("div", plot, class_="scroll", tabindex="0"),
            class_="chart",
        )
