"""`--fix`, `--diff` and the fixes in reports, through the installed command."""

import gzip
import json
import os
import shutil
import subprocess

import pytest

from asynclint.checks.finding import Edit
from asynclint.project.document import apply_edits
from asynclint.source.text import Location
from tests.test_fix_races import BARRIER, MARK, fill, kernel, read, ring, wait

GOOD = ring()
BAD = ring(steady=(wait(2), BARRIER), last=(wait(0),))  # needs a count, and a new line
UNFIXABLE = kernel(fill(0).replace("%base", "%c0"), MARK, wait(0))


def test_fix_edits_the_file_and_a_second_run_changes_nothing(project):
    path = project.write("k.mlir", BAD)
    done = project.run("check", "--fix", "k.mlir")
    assert (done.returncode, done.stdout, path.read_text()) == (0, "", GOOD)
    assert "Applied 2 fixes to 1 file." in done.stderr
    before = path.stat()
    assert "Applied" not in project.run("check", "--fix", "k.mlir").stderr
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert sorted(os.listdir(project.root)) == [".git", "k.mlir"]


def test_what_is_left_is_reported_at_its_new_line(project):
    path = project.write("k.mlir", f"{BAD}// -----\n{UNFIXABLE}")
    done = project.run("check", "--fix", "--format", "concise", "k.mlir")
    assert done.returncode == 1
    assert done.stdout == project.run("check", "--format", "concise", "k.mlir").stdout != ""
    assert path.read_text() == f"{GOOD}// -----\n{UNFIXABLE}"


@pytest.mark.parametrize(
    "dress",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"index\n", b"index\r\n"),
        lambda data: b"\xef\xbb\xbf" + data.rstrip(),
        lambda data: data.replace(b"    ", b"\t"),
        lambda data: b"// \xff\xfe caf\xc3\xa9 \x0c \xe2\x80\xa8 \xe2\x82\n" + data,
        lambda data: data.replace(
            b"rocdl.wait", b'"x.y"() {s = "\xf0\x9f\x98 \xf0\x9f\x98\x80"} : () -> () rocdl.wait'
        ),
    ],
    ids=["CRLF", "CR", "mixed", "BOM and no last newline", "tabs", "odd comment", "bad bytes in the line"],
)
def test_all_other_bytes_stay(project, dress):
    path = project.write("k.mlir", dress(BAD.encode()))
    assert project.run("check", "--fix", "k.mlir").returncode == 0
    assert path.read_bytes() == dress(GOOD.encode())


def test_modes_and_links_stay(project):
    target = project.write("real/k.mlir", BAD)
    target.chmod(0o750)
    (project.root / "link.mlir").symlink_to(target)
    assert project.run("check", "--fix", "link.mlir").returncode == 0
    assert (project.root / "link.mlir").is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == (GOOD, 0o750)


@pytest.mark.parametrize("kind", ["compressed", "a pass log", "read-only"])
def test_some_files_are_reported_but_not_edited(project, kind):
    log = "".join(f"// -----// IR Dump After {name} //----- //\n{BAD}" for name in "AB")
    data = {"compressed": gzip.compress(BAD.encode()), "a pass log": log.encode()}.get(kind, BAD.encode())
    path, other = project.write("k.mlir", data), project.write("other.mlir", BAD)
    path.chmod(0o444 if kind == "read-only" else 0o644)
    done = project.run("check", "--fix", ".")
    assert (done.returncode, path.read_bytes(), other.read_text()) == (1, data, GOOD)
    assert f"k.mlir is {kind}, so it is not fixed." in done.stderr
    assert "read-before-wait" in done.stdout


def test_a_file_that_changes_meanwhile_is_left_alone(project):
    path = project.write("a.mlir", BAD)
    os.mkfifo(project.root / "pipe")
    with project.start("check", "--fix", "a.mlir", "pipe") as process:
        with open(project.root / "pipe", "w"):  # opens once the first file has been read
            path.write_text(f"{BAD}// saved\n")
        out, err = process.communicate(timeout=120)
    assert (process.returncode, path.read_text()) == (2, f"{BAD}// saved\n")
    assert b"a.mlir changed while it was checked" in err and b"read-before-wait" in out


@pytest.mark.parametrize(
    ("text", "out", "code"),
    [(BAD, GOOD, 0), (UNFIXABLE, UNFIXABLE, 1), ("// no transfers", "// no transfers", 0)],
)
def test_standard_input_is_fixed_onto_standard_output(project, text, out, code):
    done = project.run("check", "--fix", "-", stdin=text)
    assert (done.stdout, done.returncode) == (out, code)
    assert ("error[conflicting-writes]" in done.stderr) == bool(code)


@pytest.mark.skipif(shutil.which("git") is None, reason="needs git")
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_diff_changes_nothing_and_applies(project, end):
    old, new = (text.rstrip().replace("\n", end).encode() for text in (BAD, GOOD))
    path = project.write("my kernels/k.mlir", old)
    done = project.run("check", "--diff", "my kernels")
    assert (done.returncode, path.read_bytes()) == (1, old)
    subprocess.run(["git", "apply", "-p0"], input=done.stdout.encode(), cwd=project.root, check=True)
    assert path.read_bytes() == new
    done = project.run("check", "--diff", "my kernels")
    assert (done.returncode, done.stdout) == (0, "")


def test_an_empty_diff_does_not_hide_a_race(project):
    done = project.run("check", "--diff", "-", stdin=UNFIXABLE)
    assert (done.returncode, done.stdout) == (1, "")
    assert "1 finding would be left" in done.stderr


@pytest.mark.parametrize("means", ["comment", "ignore", "baseline"])
def test_a_hidden_finding_is_not_fixed(project, means):
    text = project.kernel(racy=True) + "// asynclint: ignore-file[read-before-wait] meant\n" * (
        means == "comment"
    )
    path = project.write("k.mlir", text)
    project.run("check", "k.mlir", "--write-baseline", "base.json")
    flags = {"ignore": ["--ignore", "read-before-wait"], "baseline": ["--baseline", "base.json"]}
    assert project.run("check", "--fix", "k.mlir", *flags.get(means, [])).returncode == 0
    assert path.read_text() == text


def test_tuning_is_applied_only_when_a_flag_names_it(project):
    text = ring(steady=(wait(0), BARRIER))
    path = project.write("k.mlir", text)
    project.write("asynclint.toml", 'extend-select = ["overstrict-wait"]')
    for flags in ([], ["--select", "ALL"]):
        assert "overstrict-wait" in project.run("check", "--fix", "k.mlir", *flags).stdout
        assert path.read_text() == text
    project.run("check", "--fix", "k.mlir", "--select", "read-before-wait,overstrict-wait")
    assert path.read_text() == GOOD


def test_json_and_sarif_carry_edits_that_mend_the_file(project):
    text = kernel(fill(0), MARK, BARRIER, wait(0), read(0))
    good = kernel(fill(0), MARK, wait(0), BARRIER, read(0))
    project.write("k.mlir", text)
    (finding,) = project.findings("k.mlir")
    places = [(list(each["location"].values())[1:], each["text"]) for each in finding["fix"]["edits"]]
    assert apply_edits(text, [Edit(Location(*place), new) for place, new in places]) == good

    (result,) = json.loads(project.run("check", "--format", "sarif", "k.mlir").stdout)["runs"][0]["results"]
    ((change,),) = (fix["artifactChanges"] for fix in result["fixes"])
    keys = ("startLine", "startColumn", "endLine", "endColumn")
    edits = [
        Edit(Location(*map(each["deletedRegion"].get, keys)), each.get("insertedContent", {}).get("text", ""))
        for each in change["replacements"]
    ]
    assert apply_edits(text, edits) == good


def test_show_fixes_overrides_the_format_whatever_is_cached(project):
    project.write("k.mlir", project.kernel(racy=True))
    assert "= fix:" not in project.run("check", "k.mlir").stdout
    shown = project.run("check", "--show-fixes", "k.mlir").stdout
    assert "= fix: lower the count of the wait at line 11 from 1 to 0" in shown
    assert project.findings("k.mlir", "--no-show-fixes")[0]["fix"] is None


def loaded(project, *args):
    return project.run("check", *args, env={**project.env, "PYTHONPROFILEIMPORTTIME": "1"}).stderr


def test_fixes_cost_nothing_unless_one_is_asked_for_and_needed(project):
    project.write("bad.mlir", BAD)
    project.write("good.mlir", GOOD)
    assert "asynclint.fixes" not in loaded(project, "bad.mlir")
    assert "asynclint.fixes" not in loaded(project, "good.mlir", "--format", "sarif")
    assert "asynclint.checks.chunk" not in loaded(project, "good.mlir")  # one cache entry serves both
    assert "asynclint.fixes" in loaded(project, "bad.mlir", "--format", "sarif")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize(
    ("file", "named"),
    [
        ("k.mlir", "./k.mlir"),
        ("a/k.mlir", "{root}/a/k.mlir"),
        ("a/k.mlir", "a/../a//k.mlir"),
        ("a/k.mlir", "link/k.mlir"),
        ('a/"é\n::error::k.mlir', "a"),
    ],
)
def test_git_takes_the_diff_however_the_file_is_named(project, file, named):
    path = project.write(file, BAD)
    (project.root / "link").symlink_to("a")
    diff = project.run("check", "--diff", named.format(root=project.root)).stdout
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    subprocess.run(["git", "apply", "-p0"], input=diff.encode(), cwd=project.root, check=True)
    assert path.read_text() == GOOD


def test_the_diff_of_a_pass_log_says_how_to_get_its_fixes(project):
    project.write("k.mlir", "".join(f"// -----// IR Dump After {name} //----- //\n{BAD}" for name in "AB"))
    done = project.run("check", "--diff", "k.mlir")
    assert (done.returncode, done.stdout) == (1, "")
    assert "copy a dump into a file of its own" in done.stderr and "nothing" not in done.stderr


def test_standard_error_holds_no_workflow_command(project):
    project.write("::error::##[error].mlir", gzip.compress(BAD.encode()))
    lines = project.run("check", "--fix", "::error::##[error].mlir", "##[gone].mlir").stderr.splitlines()
    assert any("is compressed" in line for line in lines) and any("gone" in line for line in lines)
    assert not any(line.lstrip().startswith("::") or "##[" in line for line in lines)
