"""The formats other than SARIF, on findings built by hand."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from asynclint.checks.finding import Edit, FileResult, Finding, Fix, Kernel, Related, Witness
from asynclint.report.fingerprint import fingerprints
from asynclint.report.formats import FORMATS, render
from asynclint.report.summary import summary
from asynclint.source.text import Location, Origin

LINES = [
    "gpu.func @k() {",
    "  amdgpu.gather_to_lds async %a[%i], %ring[%c0]",
    "  rocdl.asyncmark",
    "  rocdl.wait.asyncmark 1",
    "  %25 = memref.load %ring[%i]",
    "}",
]
PYTHON = ["def kernel():", "    tile = load(a)", "    return tile + 1  "]


def whole(line, *origins, lines=LINES):
    text = lines[line - 1]
    return Location(line, len(text) - len(text.lstrip()) + 1, line, len(text) + 1, origins)


RACE = Finding(
    "read-before-wait",
    "error",
    "reads %ring[0..256) too early",
    whole(5),
    "read here",
    related=(Related(whole(2), "transfer", "the transfer"), Related(whole(4), "wait", "leaves 1 mark")),
    flow=(Related(whole(2), "transfer", "issued"), Related(whole(5), "read", "")),
    witness=Witness(1, (3,), (("%n", 4),), "%ring[0..256)", 0),
    remedy="wait for 0",
    function="k",
    op="memref.load",
    chipsets=("gfx942", "gfx950"),
    fix=Fix("lower the count", (Edit(Location(4, 24, 4, 25), "0"),)),
)
BARE = Finding("undecided", "warning", "unsure", whole(5))
KERNEL = Kernel("k", whole(1), ("gfx942",), 2, "faulty")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    (tmp_path / "repo/.git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "repo")


def show(format, *findings, path="k.mlir", lines=LINES, others=None, **options):
    files = {path: lines, **(others or {})}
    return render(format, [FileResult(path, findings, (KERNEL,))], files.get, **options)


def test_text_shows_spans_witness_and_remedy():
    expected = """\
error[read-before-wait]: reads %ring[0..256) too early
 --> k.mlir:5:3
  |
2 |   amdgpu.gather_to_lds async %a[%i], %ring[%c0]
  |   --------------------------------------------- the transfer
...
4 |   rocdl.wait.asyncmark 1
  |   ---------------------- leaves 1 mark
5 |   %25 = memref.load %ring[%i]
  |   ^^^^^^^^^^^^^^^^^^^^^^^^^^^ read here
  |
  = witness: wave 1 against wave 0, iteration 3, bytes %ring[0..256), with %n = 4
  = chipsets: gfx942, gfx950
  = help: wait for 0
  = fix: lower the count

"""
    assert show("text", RACE) == expected


def test_text_names_the_places_it_cannot_show():
    rows = show("text", RACE, path="-", lines=None).splitlines()
    assert rows[1:4] == [
        " --> <stdin>:5:3: read here",
        " ::: <stdin>:2:3: the transfer",
        " ::: <stdin>:4:3: leaves 1 mark",
    ]


@pytest.mark.parametrize(
    ("before", "cells"), [("\t\t", 8), ("/*漢字*/", 8), ("/*e\u0301*/", 5), ("\x1b", 4), ("\u202e", 6)]
)
def test_text_aligns_the_underline(before, cells):
    place = Location(1, len(before) + 1, 1, len(before) + 3)
    text = show("text", BARE._replace(location=place), lines=[before + "op rest"])
    assert f"\n  | {' ' * cells}^^\n" in text


def test_text_gives_far_spans_of_a_long_line_a_window_each():
    line = "x" * 5000 + "FIRST" + "y" * 5000 + "SECOND" + "z" * 5000
    first, second = Location(1, 5001, 1, 5006), Location(1, 10006, 1, 10012)
    finding = BARE._replace(location=second, related=(Related(first, "wait", ""),))
    rows = show("text", finding, lines=[line]).splitlines()
    assert max(map(len, rows)) <= 110
    assert rows[3].index("FIRST") == rows[4].index("----- wait")
    assert rows[5].index("SECOND") == rows[6].index("^^^^^^")


@pytest.mark.parametrize(
    ("place", "underline"), [(Location(1, 10, 6, 2), " " * 9 + "^" * 6), (Location(6, 2, 6, 2), " ^")]
)
def test_text_marks_spans_of_many_lines_and_of_none(place, underline):
    assert f"\n  | {underline}\n" in show("text", BARE._replace(location=place))


def test_text_keeps_the_wait_among_many_reads():
    reads = tuple(Related(whole(5), "read", f"read {n}") for n in range(30))
    text = show("text", BARE._replace(related=(*reads, Related(whole(4), "wait", "the wait"))))
    assert "the wait" in text
    assert "23 more related locations" in text


@pytest.mark.parametrize("format", ["text", "concise"])
def test_colour_adds_only_colour(format):
    coloured = show(format, RACE, colour=True)
    assert "\x1b[1;31merror" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == show(format, RACE)


def test_concise_lists_findings_from_the_top():
    assert show("concise", RACE, BARE._replace(location=whole(2))) == (
        "k.mlir:2:3: warning[undecided]: unsure\n"
        "k.mlir:5:3: error[read-before-wait]: reads %ring[0..256) too early (on gfx942, gfx950)\n"
    )


@pytest.mark.parametrize("format", FORMATS)
def test_text_from_the_input_stays_text(format):
    odd = "a\x1b[2J\r\n::error::\x07\x9b\u202e\u2028\udcffb"
    finding = RACE._replace(
        message=odd,
        label=odd,
        remedy=odd,
        related=(Related(whole(2), "wait", odd),),
        witness=Witness(0, (), ((odd, 1),), odd),
        fix=Fix(odd, RACE.fix.edits),
    )
    rows = show(format, finding, path=f"{odd}.mlir", lines=[odd] * 6).split("\n")
    assert all(row.isprintable() and not row.startswith("::error::") for row in rows)


@pytest.mark.parametrize(
    ("format", "text"), [("text", ""), ("concise", ""), ("github", ""), ("gitlab", "[]\n")]
)
def test_clean_run(format, text):
    assert show(format) == text


def test_unknown_format_lists_the_known_ones():
    with pytest.raises(ValueError, match="text, concise, sarif"):
        show("model")


def test_only_sarif_loads_sarif_om():
    script = (
        "import sys; from asynclint.report.formats import *\n"
        "for format in set(FORMATS) - {'sarif'}: render(format, [], print)\n"
        "print('sarif_om' in sys.modules)"
    )
    root = Path(__file__).parent.parent
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == "False\n"


def test_json_holds_findings_and_verdicts():
    document = json.loads(show("json", RACE))
    assert document["format_version"] == 1
    assert document["summary"]["errors"] == 1
    [file] = document["files"]
    assert [(kernel["name"], kernel["verdict"]) for kernel in file["kernels"]] == [("k", "faulty")]
    [finding] = file["findings"]
    assert finding["location"] == {"path": "k.mlir", "line": 5, "column": 3, "end_line": 5, "end_column": 30}
    assert finding["witness"]["values"] == [{"name": "%n", "value": 4}]
    assert [step["role"] for step in finding["flow"]] == ["transfer", "read"]
    assert finding["fix"]["edits"][0]["text"] == "0"


def test_every_json_key_is_documented():
    page = (Path(__file__).parent.parent / "docs/output.md").read_text(encoding="utf-8")
    keys = set(re.findall(r'"(\w+)":', show("json", RACE)))
    assert {key for key in keys if f"`{key}`" not in page} == set()


def test_github_encodes_value_names_and_paths():
    finding = BARE._replace(message="reads %25", remedy="wait", related=RACE.related[:1], level="note")
    assert show("github", finding, path="./a,b:c.mlir") == (
        "::notice file=a%2Cb%3Ac.mlir,line=5,endLine=5,col=3,endColumn=30,title=asynclint (undecided)"
        "::reads %2525%0Ahelp: wait%0A./a,b:c.mlir:2:3: the transfer\n"
    )


def test_github_gives_no_columns_across_lines():
    assert "line=1,endLine=6,title" in show("github", BARE._replace(location=Location(1, 1, 6, 2)))


def test_github_logs_what_it_cannot_annotate():
    rows = show("github", *[RACE._replace(message="##[group]")] * 13, BARE).splitlines()
    assert [row.split()[0] for row in rows[:11]] == ["::error"] * 10 + ["::warning"]
    assert rows[11].endswith("3 more findings:")
    assert len(rows) == 15
    assert not any("##[" in row or row.startswith("::") for row in rows[11:])


def test_gitlab_fingerprints_differ_between_files():
    files = [FileResult(path, (RACE, RACE)) for path in ("./a.mlir", "b.mlir")]
    issues = json.loads(render("gitlab", files, lambda path: LINES))
    assert len({issue.pop("fingerprint") for issue in issues}) == 4
    assert issues[0] == {
        "description": "read-before-wait: reads %ring[0..256) too early (on gfx942, gfx950); "
        "help: wait for 0",
        "check_name": "read-before-wait",
        "severity": "critical",
        "location": {"path": "a.mlir", "lines": {"begin": 5, "end": 5}},
    }


def test_ci_paths_start_at_the_repository_root(monkeypatch):
    Path("src/real").mkdir(parents=True)
    Path("src/link").symlink_to("real")
    monkeypatch.chdir("src")
    assert "file=src/real/k.mlir," in show("github", BARE, path="link/k.mlir")


def generated(*origins):
    return BARE._replace(location=whole(5, *origins), label="read here")


def test_text_shows_the_python_line():
    finding = generated(Origin("k.py", 3, 0))._replace(
        related=(Related(whole(2, Origin("k.py", 2, 11)), "transfer", "the transfer"),)
    )
    expected = """\
 ::: k.py:3:5
  |
2 |     tile = load(a)
  |     -------------- the transfer
3 |     return tile + 1
  |     ^^^^^^^^^^^^^^^ read here
"""
    assert expected in show("text", finding, others={"k.py": PYTHON})


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("text", "--> k.py:3:5"),
        ("concise", "k.py:3:5: warning"),
        (
            "sarif",
            '"read here"},"physicalLocation":{"artifactLocation":{"uri":"k.py"',
        ),
        ("json", '"location":{"path":"k.py","line":3'),
        ("github", "file=k.py,line=3"),
        ("gitlab", '"path":"k.py","lines":{"begin":3'),
    ],
)
def test_source_locations_report_at_the_python_line(format, expected):
    def squeezed(**options):
        return "".join(
            show(format, generated(Origin("k.py", 3, 0)), others={"k.py": PYTHON}, **options).split()
        )

    assert expected.replace(" ", "") in squeezed(source_locations=True)
    assert expected.replace(" ", "") not in squeezed()


@pytest.mark.parametrize(
    ("origins", "expected"),
    [
        (["inner.py", "k.py"], "inner.py"),
        (["gone.py", "k.py"], "k.py"),
        (["/opt/lib.py", ".venv/site-packages/lib.py", "k.py"], "k.py"),
        (["/opt/lib.py", "gone.py"], "out/k.mlir"),
        (["../up.py"], "out/k.mlir"),
        (["/opt/site-packages/../lib.py"], "out/k.mlir"),
        (["/opt/site-packages/lib.py", "gone.py"], "/opt/site-packages/lib.py"),
        (["/build/machine/out/beside.py"], "out/beside.py"),
        (["/build/machine/beside.py"], "out/k.mlir"),
        (["sub/below.py"], "out/sub/below.py"),
        (["short.py"], "out/k.mlir"),
        (["notes.txt"], "out/k.mlir"),
    ],
)
def test_choice_of_origin(origins, expected):
    names = "inner.py k.py /opt/lib.py .venv/site-packages/lib.py out/beside.py out/sub/below.py notes.txt"
    names += " ../up.py /opt/site-packages/lib.py"
    others = dict.fromkeys(names.split(), PYTHON) | {"short.py": ["pass"]}
    finding = generated(*(Origin(path, 2, 1) for path in origins))
    line = show("concise", finding, path="out/k.mlir", others=others, source_locations=True)
    assert line.startswith(f"{expected}:")


@pytest.mark.parametrize(
    ("target", "is_quoted"), [("repo/real.py", True), ("repo/notes.txt", False), ("outside.py", False)]
)
def test_a_link_is_judged_by_its_target(tmp_path, target, is_quoted):
    (tmp_path / target).touch()
    (tmp_path / "repo/link.py").symlink_to(tmp_path / target)
    text = show("text", generated(Origin("link.py", 2, 1)), others={"link.py": PYTHON})
    assert ("tile = load(a)" in text) == is_quoted


@pytest.mark.parametrize("format", ["text", "concise"])
@pytest.mark.parametrize("command", ["::error::x", " \t::error::x", "##[error]x", "###vso[task.complete]"])
def test_no_line_is_a_workflow_command(format, command):
    finding = RACE._replace(message=command, label=command, remedy=command)
    text = show(format, finding, path=command, lines=[command] * 6)
    assert "read-before-wait" in text
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())
    assert "##[" not in text and "##vso[" not in text


@pytest.mark.parametrize("format", FORMATS)
def test_each_file_is_read_once(format):
    asked = []

    def read_lines(path):
        asked.append(path)
        return LINES

    render(format, [FileResult("k.mlir", (generated(Origin("k.py", 2, 1)),) * 5)], read_lines)
    assert sorted(asked) == ["k.mlir", "k.py"]


def fingerprint(text, **changes):
    lines = text.split("\n")
    first = next(number for number, line in enumerate(lines, 1) if line)
    finding = RACE._replace(location=Location(first, 1, len(lines), len(lines[-1]) + 1), **changes)
    return fingerprints(FileResult("k.mlir", (finding,)), lines)[0]


@pytest.mark.parametrize(
    "text",
    [
        "\n\n\t%3 = memref.load %ring[%arg1] : memref<4xf32, #map>",
        "%3 = memref.load // why\n   %ring [ %arg1 ]\n : memref<4xf32, #map>",
        "%41 = memref.load %ring_2[%arg12] : memref<4xf32, #map3>",
        "%3 = memref.load %ring[%arg1] : memref<4xf32, #map> loc(#loc7)",
        '%3 = memref.load %ring[%arg1] : memref<4xf32, #map> loc("k.py":9:1)',
    ],
)
def test_fingerprint_survives_reprinting(text):
    original = fingerprint("%3 = memref.load %ring[%arg1] : memref<4xf32, #map>")
    assert fingerprint(text, message="at another line") == original


def test_fingerprint_tells_faults_apart():
    text = "memref.load %ring : f32"
    others = [fingerprint(text.replace("ring", "tile")), fingerprint(text.replace("32", "16"))]
    others += [fingerprint(text, rule="missing-barrier"), fingerprint(text, function="other")]
    assert len({fingerprint(text), *others}) == 5


@pytest.mark.parametrize("lines", [["op", "op"], None])
def test_like_findings_are_numbered_from_the_top(lines):
    upper, lower = (BARE._replace(location=Location(n, 1, n, 3)) for n in (1, 2))
    first, second = fingerprints(FileResult("k.mlir", (upper, lower)), lines)
    assert first != second
    assert fingerprints(FileResult("k.mlir", (lower, upper)), lines) == [second, first]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            [FileResult("a")],
            "Checked 1 file (0 kernels, 0 transfers, 0 undecided kernels): nothing to check.",
        ),
        (
            [FileResult("a", (), (KERNEL._replace(verdict="proved"),))],
            "Checked 1 file (1 kernel, 2 transfers, 0 undecided kernels): no findings.",
        ),
        (
            [
                FileResult("a", (RACE, RACE), (KERNEL,)),
                FileResult("b", (BARE,), (KERNEL._replace(verdict="undecided"),)),
            ],
            "Checked 2 files (2 kernels, 4 transfers, 1 undecided kernel): 2 errors, 1 warning.",
        ),
    ],
)
def test_summary(files, expected):
    assert summary(files) == expected
