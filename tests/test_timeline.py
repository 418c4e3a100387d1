"""The description of a pipeline, and the page that is drawn from it."""

import pickle
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from conftest import Project

from asynclint import check_text
from asynclint.checks.chunk import check_chunk
from asynclint.checks.finding import FileResult
from asynclint.frontends.mlir.syntax.chunks import split_chunks
from asynclint.report.pipeline.describe import describe_function
from asynclint.report.pipeline.model import Buffer, Moment
from asynclint.report.pipeline.phrases import spell_bytes
from asynclint.report.timeline.columns import MAX_COLUMNS, make_axis, phases
from asynclint.report.timeline.page import Drawing, render_drawings
from asynclint.report.timeline.rows import make_bands
from asynclint.target.options import TargetOptions

FIXTURES = Path(__file__).parent.parent / "fixtures"
RING = (FIXTURES / "ring.mlir").read_text()
MENDED = RING.replace("wait.asyncmark 1", "wait.asyncmark 0")


def render_page(path, text, pipelines, findings):
    drawing = Drawing(FileResult(path, tuple(findings)), pipelines)
    return render_drawings(path, [drawing], {path: text.split("\n")}.get, in_source=False)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]

    @property
    def hazards(self):
        return self.values("class").count("hazard")


def describe(text):
    found = []
    for chunk in split_chunks(text):
        check_chunk(chunk, TargetOptions(), [lambda result: found.extend(describe_function(result))])
    return found


def draw(text):
    return render_page("k.mlir", text, describe(text), check_text(text).findings)


def lay_out(text):
    pipeline = describe(text)[0]
    axis = make_axis(pipeline.runs[0].moments, ())
    return pipeline, axis, make_bands(pipeline, pipeline.runs[0], axis)


def test_a_ring_has_a_row_for_each_slot_and_bars_from_issue_to_publication():
    pipeline, axis, [band] = lay_out(MENDED)
    names = [spell_bytes(pipeline.buffers, row.bits) for row in band.rows]
    assert names == ["%ring[0..512)", "%ring[512..1024)"]
    line = {step.column: pipeline.ops[min(step.ops)].location.line for step in axis.steps if step.ops}
    transfer, read = sorted(band.rows[0].bars, key=lambda bar: bar.issued)[:2]
    assert [line[at] for at in (transfer.issued, transfer.completed, transfer.published)] == [13, 20, 21]
    assert (line[read.issued], line[read.published]) == (24, 21)
    assert transfer.published < read.issued < read.published
    names = [phase.name for phase in phases(axis.steps, band.waves)]
    assert names[:3] + names[-1:] == ["prologue", "iteration 0", "iteration 1", "epilogue"]


def test_the_cost_does_not_grow_with_the_trip_count():
    def size(trips):
        text = RING.replace("%c0 to %n", "%c0 to %end").replace(
            "    scf.for", f"    %end = arith.constant {trips} : index\n    scf.for"
        )
        assert f"iteration {trips - 1}" in Page(draw(text)).texts
        return len(describe(text)[0].runs[0].moments), len(Page(draw(text)).tags)

    assert size(100) == size(2_000_000_000)


def test_each_race_is_red_and_links_to_its_line():
    html = draw(RING)
    reads = len(re.findall(r'<rect [^>]*class="read"', html))
    assert reads > 2 and Page(html).hazards >= reads
    assert set(re.findall(r'<a href="#([^"]*)"><title>read-before-wait', html)) == {"k0-L24"}
    assert re.search(r'id="k0-L24" class="faulty">.*?%v = memref.load', html)
    assert Page(draw(MENDED)).hazards == 0


def test_a_suppressed_race_is_not_drawn():
    assert Page(draw(RING + "// asynclint: ignore-file[read-before-wait]\n")).hazards == 0


def test_a_race_in_a_far_iteration_is_not_folded_away():
    text = next(split_chunks((FIXTURES / "loops" / "far_iteration.mlir").read_text())).text
    [finding] = check_text(text).findings
    page = Page(draw(text))
    assert finding.witness.iteration[0] > 1000
    assert page.hazards and f"iteration {finding.witness.iteration[0]}" in page.texts


def test_waves_that_differ_get_their_own_rows_and_meet_at_barriers():
    _, axis, bands = lay_out((FIXTURES / "loops" / "producer_consumer.mlir").read_text())
    roles = [{bar.role for row in band.rows for bar in row.bars} for band in bands]
    assert ([band.waves for band in bands], roles) == ([1, 2], [{"transfer"}, {"read"}])
    producer, consumer = (
        [step.column for step in axis.steps if step.role == "barrier" and step.waves & band.waves]
        for band in bands
    )
    assert len(producer) > 2 and producer == consumer


def test_a_run_that_never_repeats_is_folded_or_cut():
    looped = make_axis([Moment(0, "wait", 1, (n,)) for n in range(5000)], [2500])
    assert [step.iteration for step in looped.steps if step.role] == [
        (n,) for n in (0, 1, 2, 3, 2500, 4998, 4999)
    ]
    unrolled = make_axis([Moment(n, "wait", 1, ()) for n in range(5000)], ())
    assert (unrolled.is_cut, unrolled.width, looped.is_cut) == (True, MAX_COLUMNS + 1, False)


def test_bytes_are_spelled_by_buffer():
    buffers = [Buffer("%a", 0, 16), Buffer("%b", 16, 16)]
    assert spell_bytes(buffers, 0xFF << 12) == "%a[12..16), %b[0..4)"
    assert spell_bytes(buffers, 0x333 << 16) == "6 bytes of %b[0..10)"


def test_a_description_is_plain_data():
    [pipeline] = describe(RING)
    modules = set(re.findall(rb"asynclint(?:\.\w+)+", pickle.dumps(pipeline, 0)))
    assert modules == {b"asynclint.report.pipeline.model", b"asynclint.source.text"}


@pytest.mark.parametrize("folder", ["assembly", "barriers", "calls", "cells", "races", "stores", "waits"])
def test_the_fixtures_show_their_faults(folder):
    drawn = 0
    for path in sorted((FIXTURES / folder).glob("*.mlir")):
        for chunk in split_chunks(path.read_text()):
            findings = check_text(chunk.text).findings
            page = Page(render_page(path.name, chunk.text, describe(chunk.text), findings))
            assert bool(page.hazards) == any(finding.witness for finding in findings), (
                path,
                chunk.first_line,
            )
            assert {link.removeprefix("#") for link in page.values("href")} <= set(page.values("id"))
            drawn += page.hazards
    assert drawn


def test_the_page_needs_nothing_else_and_a_file_cannot_add_markup(project):
    markup = "</title></style><script>alert(1)</script><img src=x>"
    text = project.kernel(racy=True, name=f'"{markup}"').replace(
        "rocdl.asyncmark", f"rocdl.asyncmark // {markup}\u202e"
    )
    project.write("<b>.mlir", text)
    done = project.run("timeline", "<b>.mlir", "-o", "out/k.html")
    assert (done.returncode, done.stdout) == (0, "")
    html = (project.root / "out" / "k.html").read_text(encoding="utf-8")
    page = Page(html)
    assert {"script", "img", "link"}.isdisjoint(tag for tag, _ in page.tags)
    assert f"@{markup} " in page.texts and "<b>.mlir" in page.texts
    assert all(link.startswith("#") for link in page.values("href"))
    assert "\u202e" not in html and "url(" not in html


def test_options_choose_the_kernel_and_the_chips(project):
    text = "// -----\n".join(project.kernel(name=name) for name in ("one", "two"))
    done = project.run("timeline", "-", "--function", "@two", "--chipset", "gfx942,gfx950", stdin=text)
    assert re.findall(r"<h2>(\S+) <small>(\w+)", done.stdout) == [("@two", "gfx942"), ("@two", "gfx950")]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (None, [], "cannot be read"),
        ("func.func @f() { return }", [], "no function has a transfer"),
        (RING.replace("%k, %c1 :", "(%k, %c1 :"), [], "line 16: this `(` is not closed"),
        (RING, ["--function", "rung"], "did you mean `ring`"),
        (RING, ["-o", "k.mlir"], "would be overwritten"),
        (RING, ["-o", "k.mlir/k.html"], "cannot be written"),
        (
            "".join(
                f"// -----// IR Dump After {n} //----- //\n{Project.kernel(racy=n == 'a')}" for n in "ab"
            ),
            [],
            "pass log",
        ),
    ],
    ids=["missing", "no-transfers", "syntax", "function", "input", "output", "log"],
)
def test_bad_input_gets_a_message(project, text, options, message):
    if text:
        project.write("k.mlir", text)
    done = project.run("timeline", "k.mlir", *options)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_the_dumps_of_two_dispatches_are_no_pass_log(project):
    banner = "// -----// IR Dump After ConvertToROCDLPass: iree-convert-to-rocdl //----- //\n"
    project.write("k.mlir", "".join(banner + Project.kernel(name=n, racy=n == "two") for n in ("one", "two")))
    done = project.run("timeline", "k.mlir")
    assert re.findall(r"<h2>(\S+) ", done.stdout) == ["@one", "@two"]
    assert "Drew 2 pipelines, with 1 finding." in done.stderr
