"""What a baseline's entry accepts, and what brings its finding back."""

import re
from pathlib import Path

import pytest

import asynclint
from asynclint.project.baseline import apply_baseline, read_baseline, write_baseline
from asynclint.report.fingerprint import fingerprints

STORED = Path(__file__).with_name("baselines")
MARK, BARRIER = "rocdl.asyncmark", "amdgpu.lds_barrier"
UNKNOWN = '"acme.scan"(%1) : (!lds) -> ()'


def kernel(*body, callee=(), name="k", chip="gfx942"):
    """As a compiler prints it: the buffers are %1 and %2, and the index %3 is the thread's id."""
    lines = "\n".join
    return f"""\
!src = memref<1024xf32, #gpu.address_space<global>>
!lds = memref<256xf32, #gpu.address_space<workgroup>>
gpu.module @m [#rocdl.target<chip = "{chip}">] {{
func.func private @step(%0: !src, %1: !lds, %3: index) {{
{lines(callee)}
return
}}
gpu.func @{name}(%0: !src, %8: index) kernel attributes {{known_block_size = array<i32: 64, 1, 1>}} {{
%1 = memref.alloc() : !lds
%2 = memref.alloc() : !lds
%3 = gpu.thread_id x
%4 = arith.constant 0 : index
%5 = arith.constant 64 : index
%6 = arith.addi %3, %5 : index
{lines(body)}
gpu.return
}}
}}
"""


def fill(buffer, at=4):
    return f"amdgpu.gather_to_lds async %0[%3], %{buffer}[%{at}] : f32, !src, !lds\n{MARK}"


def wait(count):
    return f"rocdl.wait.asyncmark {count}"


def read(result, buffer, at=3):
    return f"%{result} = memref.load %{buffer}[%{at}] : !lds\nmemref.store %{result}, %0[%3] : !src"


def call(buffer):
    return f"func.call @step(%0, %{buffer}, %3) : (!src, !lds, index) -> ()"


def loop(*body, first=1, step=5):
    head = f"%30 = scf.for %31 = %4 to %8 step %{step} iter_args(%32 = %{first}) -> (!lds) {{"
    return "\n".join([head, *body, "scf.yield %32 : !lds", "}"])


@pytest.fixture
def left(tmp_path):
    """The rules that are reported of `new`, with a baseline that was written of `old`."""

    def left(old, new):
        path = str(tmp_path / "base.json")
        before, after = asynclint.check_text(old), asynclint.check_text(new)
        assert any(finding.level != "note" for finding in before.findings)
        write_baseline(path, [before], lambda _: old.split("\n"))
        (file,) = apply_baseline(read_baseline(path), [after], lambda _: new.split("\n")).files
        return {finding.rule for finding in file.findings if finding.level != "note"}

    return left


RACY = kernel(fill(2), fill(1), wait(1), read(10, 1), read(11, 2), wait(0))
CARRIED = kernel(fill(2), fill(1), loop(read(10, 32)), wait(0))
UNDECIDED = kernel(UNKNOWN, fill(2), wait(0), BARRIER, loop(read(10, 32)), call(2), callee=[read(11, 1)])
UNREAD = kernel(fill(1), wait(0), read(10, 1), chip="gfx9999")

NEW_RACES = {
    "another buffer": (RACY, RACY.replace(wait(1), "")),
    "another load": (RACY, RACY.replace(read(10, 1), f"{read(10, 1)}\n{read(12, 1)}")),
    "another load above": (RACY, RACY.replace(read(10, 1), f"{read(12, 1)}\n{read(10, 1)}")),
    "another transfer": (
        kernel(fill(1, 5), fill(1), wait(1), read(10, 1), read(11, 1, 6), wait(0)),
        kernel(fill(1, 5), fill(1), wait(2), read(10, 1), read(11, 1, 6), wait(0)),
    ),
    "the other buffer instead": (RACY, kernel(fill(1), fill(2), wait(1), read(10, 1), read(11, 2), wait(0))),
    "other bytes instead": (
        kernel(fill(1, 5), fill(1), wait(1), read(10, 1), read(11, 1, 6), wait(0)),
        kernel(fill(1), fill(1, 5), wait(1), read(10, 1), read(11, 1, 6), wait(0)),
    ),
    "a later round instead": (
        kernel(fill(1), read(10, 1), wait(0), BARRIER, fill(1), wait(0), read(11, 1)),
        kernel(fill(1), wait(0), read(10, 1), BARRIER, fill(1), read(11, 1), wait(0)),
    ),
    "another carried buffer": (CARRIED, CARRIED.replace("%32 = %1", "%32 = %2")),
    "another call": tuple(
        kernel(fill(2), fill(1), wait(count), call(1), call(2), wait(0), callee=[read(10, 1)])
        for count in (1, 2)
    ),
    "a namesake instead": (
        f"{RACY}// -----\n{RACY.replace(wait(1), wait(0))}",
        f"{RACY.replace(wait(1), wait(0))}// -----\n{RACY}",
    ),
    "a later dump": tuple(
        "".join(f"// -----// IR Dump After P{n} //----- //\n{text}" for n, text in enumerate([RACY, last]))
        for last in (RACY, RACY.replace(wait(1), wait(2)))
    ),
}


@pytest.mark.parametrize(("old", "new"), NEW_RACES.values(), ids=NEW_RACES)
def test_a_new_race_is_reported(left, old, new):
    assert left(old, old) == set()
    assert "read-before-wait" in left(old, new)


def test_mending_a_part_of_a_finding_does_not_bring_the_rest_back(left):
    assert left(RACY.replace(wait(1), wait(2)), RACY) == set()


def test_the_new_race_is_reported_and_not_the_old(tmp_path):
    first, second = ([fill(n), wait(1), read(10 + n, n), wait(0)] for n in (1, 2))
    old, new = kernel(fill(1), wait(0), read(11, 1), *second), kernel(*first, *second)
    path = str(tmp_path / "base.json")
    baseline = write_baseline(path, [asynclint.check_text(old)], lambda _: old.split("\n"))
    (file,) = apply_baseline(baseline, [asynclint.check_text(new)], lambda _: new.split("\n")).files
    assert [each.witness.bytes for each in file.findings if each.witness] == ["%1[0..256)"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (wait(0), wait(1)),
        (BARRIER, ""),
        (f"{wait(0)}\n{BARRIER}", f"{BARRIER}\n{wait(0)}"),
        (fill(2), fill(1)),
        (fill(2), fill(2, 5)),
        ("%32 = %1", "%32 = %2"),
        ("to %8", "to %5"),
        (call(2), call(1)),
        (read(11, 1), f"{fill(1, 3)}\n{read(11, 1)}"),
        (BARRIER, f"%40 = arith.cmpi eq, %8, %4 : index\nscf.if %40 {{\n{BARRIER}\n}}"),
        (UNKNOWN, UNKNOWN.replace("%1", "%2")),
        (UNKNOWN, UNKNOWN.replace(" :", " {store} :")),
    ],
)
def test_undecided_returns_when_the_traffic_changes(left, old, new):
    assert "undecided" in left(UNDECIDED, UNDECIDED.replace(old, new))


def test_undecided_returns_when_a_wait_depends_on_another_argument(left):
    def guarded(argument):
        tests = [f"%{40 + n} = arith.cmpi eq, %{each}, %4 : index" for n, each in enumerate((8, argument))]
        text = kernel(
            UNKNOWN, *tests, "scf.if %40 {", fill(2), "}", "scf.if %41 {", wait(0), "}", read(10, 2)
        )
        return text.replace("%8: index", "%8: index, %9: index")

    assert left(guarded(8), guarded(9)) == {"undecided"}


def test_undecided_of_a_function_that_is_not_read_returns_with_any_change(left):
    assert left(UNREAD, f"// moved\n\n{renumbered(UNREAD)}") == set()
    assert left(UNREAD, UNREAD.replace("load %1", "load %2")) == {"undecided"}


def renumbered(text):
    return re.sub(r"%(\d+)", lambda name: f"%{500 - int(name[1])}", text)


def with_other_work(text):
    work = """\
%50 = arith.cmpi ult, %3, %8 : index
scf.if %50 {
  scf.for %51 = %4 to %8 step %5 {
    %52 = memref.load %0[%51] : !src
    memref.store %52, %0[%3] : !src
  }
}
"""
    return text.replace(MARK, f"{MARK}\n{work}", 1).replace("%8: index", "%9: f32, %8: index")


@pytest.mark.parametrize("text", [RACY, CARRIED, UNDECIDED], ids=["race", "carried", "undecided"])
@pytest.mark.parametrize(
    "edit",
    [
        renumbered,
        with_other_work,
        lambda text: text.replace("\n", " // moved\n\n\t"),
        lambda text: re.sub(r"(: !lds|-> \(\))\n", r'\1 loc("k.py":3:1)\n', text),
        lambda text: f"{kernel(fill(1), wait(0), name='other')}// -----\n{text}",
    ],
    ids=["renumbered", "other work", "moved", "locations", "another kernel"],
)
def test_an_entry_survives_unrelated_edits(left, text, edit):
    assert left(text, edit(text)) == set()


def test_a_syntax_error_cannot_be_accepted(project):
    project.write("k.mlir", RACY.replace("alloc()", "alloc(", 1))
    assert project.run("check", "k.mlir", "--write-baseline", "base.json").returncode == 1
    assert "syntax-error" not in (project.root / "base.json").read_text()
    assert project.rules("k.mlir", "--baseline", "base.json") == ["syntax-error"]


def test_a_new_finding_takes_no_fingerprint_from_one_that_looks_alike():
    def named(*buffers):
        text = kernel(*(line for n in buffers for line in (fill(n), wait(1), read(10 + n, n), wait(0))))
        file = asynclint.check_text(text)
        pairs = zip(file.findings, fingerprints(file, text.split("\n")), strict=True)
        return {finding.witness.bytes[:2]: name for finding, name in pairs if finding.witness}

    assert named(1, 2) == named(2, 1)
    assert len(set(named(1, 2).values())) == 2
    assert named(1, 2)["%1"] != named(2)["%2"]


@pytest.mark.parametrize("name", ["format-1.json", "format-2.json"])
def test_a_stored_baseline_accepts_what_it_did(project, name):
    """asynclint 0.1.0 wrote the one of format 1, with an entry for the syntax error too."""
    files = project.files(str(STORED), "--baseline", str(STORED / name))
    left = {Path(path).name: [each["rule"] for each in file["findings"]] for path, file in files.items()}
    assert left == {"races.mlir": [], "undecided.mlir": [], "malformed.mlir": ["syntax-error"]}


def test_the_fingerprint_of_a_finding_with_no_like_is_the_released_one(project):
    (finding,) = project.findings(str(STORED / "undecided.mlir"))
    assert finding["fingerprint"] in (STORED / "format-1.json").read_text()
