"""Suppression comments and baselines, through the installed command."""

import json

import pytest

READ = "%v = memref.load %tile[%tid] : !lds"
IGNORE = "// asynclint: ignore[read-before-wait] stale data is fine"


def with_read(project, replacement, *, racy=True):
    project.write("k.mlir", project.kernel(racy=racy).replace(READ, replacement))


@pytest.mark.parametrize(
    "replacement",
    [
        f"{READ} {IGNORE}",
        f"{IGNORE}\n{READ}",
        f"{IGNORE},\n// and the reason goes on\n{READ}",
        f"{IGNORE}\n%v =\nmemref.load\n%tile[%tid] : !lds",
        f"%v = memref.load\n%tile[%tid]\n: !lds {IGNORE}",
        f"%v = memref.load\n{IGNORE}\n%tile[%tid] : !lds",
        f"{READ}\n// asynclint: ignore-file[read-before-wait]",
    ],
    ids=["beside", "above", "long reason", "above a broken op", "after a broken op", "within", "file"],
)
def test_a_comment_suppresses_its_op(project, replacement):
    with_read(project, replacement)
    assert project.rules("k.mlir") == []


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (f"{READ}\n{IGNORE}", "no `read-before-wait` to suppress"),
        (f"%c1 = arith.constant 1 : index {IGNORE}\n{READ}", "no `read-before-wait` to suppress"),
        (f"{READ} // asynclint: ignore[missing-barrier]", "no `missing-barrier` to suppress"),
        (f"{READ} // asynclint: ignore-file[missing-barrier]", "in this file"),
        (f"{READ} // asynclint: ignore[read-befor-wait]", "did you mean `read-before-wait`?"),
        (f"{READ} // asynclint: ignore", "names no rule"),
    ],
)
def test_a_comment_that_misses_is_reported(project, replacement, message):
    with_read(project, replacement)
    found = {f["rule"]: f["message"] for f in project.findings("k.mlir")}
    assert found.keys() == {"read-before-wait", "unused-suppression"}
    assert message in found["unused-suppression"]


def test_each_rule_of_a_comment_counts_alone(project):
    with_read(project, f"{READ} // asynclint: ignore[read-before-wait, missing-barrier]")
    assert project.rules("k.mlir") == ["unused-suppression"]
    assert project.rules("k.mlir", "--ignore", "missing-barrier") == []
    with_read(project, f"{READ} // asynclint: ignore[missing-barrier, unused-suppression]", racy=False)
    assert project.rules("k.mlir") == []


def test_a_string_is_no_comment(project):
    with_read(project, f'%v = memref.load %tile[%tid] {{doc = "{IGNORE}"}} : !lds')
    assert project.rules("k.mlir") == ["read-before-wait"]


def test_a_comment_in_a_file_without_transfers_is_unused(project):
    project.write("k.mlir", f"{IGNORE}\nmodule {{}}\n")
    done = project.run("check", "k.mlir")
    assert done.returncode == 1
    assert IGNORE in done.stdout


def test_a_baseline_survives_regeneration_and_lets_new_findings_through(project):
    old = project.kernel(racy=True).replace("%v", "%7").replace("%tid", "%3")
    project.write("gen/k.mlir", old)
    assert project.run("check", "gen", "--write-baseline", "base.json").returncode == 0
    assert json.loads((project.root / "base.json").read_text())["format_version"] == 2

    moved = "\n\n// regenerated\n" + old.replace("%7", "%41").replace("%3", "%12")
    project.write("gen/k.mlir", moved)
    done = project.run("check", "k.mlir", "--baseline", "../base.json", cwd=project.root / "gen")
    assert (done.returncode, done.stdout) == (0, "")
    assert "accepts 1 finding" in done.stderr

    project.write("gen/k.mlir", f"{project.kernel(racy=True, name='new')}// -----\n{moved}")
    project.write("gen/copy.mlir", old)
    found = project.findings("gen", "--baseline", "base.json")
    assert [(f["location"]["path"], f["function"]) for f in found] == [
        ("gen/copy.mlir", "k"),
        ("gen/k.mlir", "new"),
    ]

    project.write("gen/k.mlir", project.kernel())
    assert "1 finding now gone" in project.run("check", "gen/k.mlir", "--baseline", "base.json").stderr


def test_an_incomplete_baseline_is_not_written(project):
    project.write("k.mlir", "module {}\n")
    assert project.run("check", "k.mlir", "gone.mlir", "--write-baseline", "base.json").returncode == 2
    assert not (project.root / "base.json").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 3}', "has baseline format 3, not 1 or 2"),
        ('{"format_version": 2, "findings": [7]}', "is not a baseline"),
        ('{"format_version": 1, "findings": [{"path": "k.mlir"}]}', "is not a baseline"),
        ("[]", "is not a baseline"),
        ("<<<<<<< ours", "line 1"),
    ],
)
def test_a_bad_baseline_is_an_error(project, text, message):
    project.write("k.mlir", "module {}\n")
    project.write("base.json", text)
    done = project.run("check", "k.mlir", "--baseline", "base.json")
    assert done.returncode == 2
    assert message in done.stderr
