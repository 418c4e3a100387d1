"""The commands, their options and their exit codes."""

import json
import os
import subprocess
import sys

import pytest

import asynclint
from asynclint.checks.rules import RULES
from asynclint.report.formats import FORMATS

HEAVY = {"numpy", "lark", "networkx", "z3", "sarif_om", "multiprocessing", "tqdm"}


def test_version(project):
    expected = f"asynclint {asynclint.__version__}\n"
    assert project.run("--version").stdout == expected
    assert subprocess.check_output([sys.executable, "-m", "asynclint", "--version"], text=True) == expected


@pytest.mark.parametrize("args", [["--version"], ["--help"], ["check", "--help"], ["explain"]])
def test_quick_commands_load_little(project, args):
    loaded = project.imports(*args)
    assert "asynclint" in loaded
    assert not loaded & (HEAVY | {"pathspec", "tomllib", "hashlib"})


def test_only_a_file_with_transfers_loads_networkx(project):
    project.write("plain.mlir", "func.func @f() {\n  return\n}\n")
    project.write("kernel.mlir", project.kernel())
    assert "networkx" not in project.imports("check", "plain.mlir")
    assert "networkx" in project.imports("check", "kernel.mlir")


def test_explain(project):
    assert [line.split()[0] for line in project.run("explain").stdout.splitlines()] == list(RULES)
    assert project.run("explain", "missing-barrier").stdout == RULES["missing-barrier"].markdown


def test_clean_kernel(project):
    project.write("k.mlir", project.kernel())
    done = project.run("check", "k.mlir")
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr == "Checked 1 file (1 kernel, 2 transfers, 0 undecided kernels): no findings.\n"
    assert project.run("check", "-q", "k.mlir").stderr == ""


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_reports_a_race(project, format):
    project.write("k.mlir", project.kernel(racy=True))
    done = project.run("check", "k.mlir", "--format", format)
    assert done.returncode == 1
    assert "read-before-wait" in done.stdout
    assert "\x1b" not in done.stdout


def test_files_without_transfers_need_no_analysis(project):
    for number in range(5):
        project.write(f"{number}.mlir", "func.func @f() { return }\n")
    assert "nothing to check" in project.run("check", ".").stderr
    assert not project.imports("check", ".") & HEAVY


@pytest.mark.parametrize(
    ("level", "fail_on", "code"),
    [
        ("error", "error", 1),
        ("error", "never", 0),
        ("warning", "error", 0),
        ("warning", None, 1),
        ("note", None, 0),
        ("note", "note", 1),
    ],
)
def test_fail_on(project, level, fail_on, code):
    project.write("k.mlir", project.kernel(racy=True))
    project.write("asynclint.toml", f'levels.read-before-wait = "{level}"')
    assert project.run("check", ".", *(["--fail-on", fail_on] if fail_on else [])).returncode == code


def test_select_and_ignore(project):
    project.write("k.mlir", project.kernel(racy=True, chip=None))
    both = ["assumed-target", "read-before-wait"]
    assert project.rules(".") == both
    assert project.rules(".", "--select", "assumed-target,missing-barrier") == ["assumed-target"]
    assert project.rules(".", "--select", both[0], "--extend-select", both[1]) == both
    assert project.rules(".", "--ignore", "assumed-target") == ["read-before-wait"]
    assert project.rules(".", "--ignore", "ALL") == []


def test_a_syntax_error_outlasts_select_and_spares_other_chunks(project):
    broken = project.kernel().replace("gpu.return", "gpu.return ]")
    project.write("k.mlir", f"{broken}// -----\n{project.kernel(racy=True)}")
    found = project.findings("k.mlir", "--select", "read-before-wait")
    assert [(f["rule"], f["location"]["line"]) for f in found] == [
        ("syntax-error", 15),
        ("read-before-wait", 30),
    ]


def test_target_flags_beat_the_file(project):
    project.write("k.mlir", project.kernel(chip="gfx950", moved="vector<4xf32>"))
    assert "transfer-width" not in project.rules("k.mlir")
    found = project.findings("k.mlir", "--chipset", "mi300x", "--chipset", "gfx90a,gfx950")
    assert [sorted(f["chipsets"]) for f in found if f["rule"] == "transfer-width"] == [["gfx90a", "gfx942"]]
    project.write("k.mlir", project.kernel())
    assert project.run("check", "k.mlir", "--workgroup-size", "64,1").returncode == 0
    assert project.run("check", "k.mlir", "--workgroup-size", "128").returncode == 1


def test_run_lines_hold_for_every_chunk(project):
    text = f"// RUN: opt --convert=chipset=gfx90a\n// -----\n{project.kernel(chip=None)}"
    assert project.files("-", stdin=text)["-"]["kernels"][0]["chipsets"] == ["gfx90a"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "COMMAND"),
        (["chek"], "invalid choice"),
        (["check"], "PATH"),
        (["check", "gone.mlir"], "gone.mlir cannot be read: No such file"),
        (["check", "empty"], "empty holds no *.mlir, *.ll"),
        (["check", "k.mlir", "--chipset", "gfx9422"], "unknown chipset `gfx9422`; did you mean `gfx942`?"),
        (["check", "k.mlir", "--select", "missing-barier"], "did you mean `missing-barrier`?"),
        (["check", "k.mlir", "--workgroup-size", "64x2"], "X[,Y,Z], not `64x2`"),
        (["check", "k.mlir", "--workgroup-size", "0"], "positive integers"),
        (["check", "k.mlir", "--workgroup-size", "64,64"], "at most 1024 threads"),
        (["check", "k.mlir", "-j", "0"], "positive integer"),
        (["check", "k.mlir", "--format", "xml"], "invalid choice"),
        (["check", "k.mlir", "--config", "gone.toml"], "gone.toml cannot be read"),
        (["check", "k.mlir", "-o", "k.mlir"], "k.mlir is an input"),
        (["check", "k.mlir", "-o", "empty"], "empty cannot be written"),
        (["explain", "undecide"], "did you mean `undecided`?"),
    ],
)
def test_bad_usage_names_its_cause(project, args, message):
    project.write("k.mlir", "module {}\n")
    (project.root / "empty").mkdir()
    done = project.run(*args)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_bad_path_does_not_stop_the_others(project):
    project.write("k.mlir", project.kernel(racy=True))
    done = project.run("check", "gone.mlir", "--fail-on", "never", "k.mlir")
    assert done.returncode == 2
    assert "read-before-wait" in done.stdout


def test_output_replaces_a_file_in_one_step(project):
    project.write("k.mlir", "module {}\n")
    old = project.write("out/report.json", "old")
    old.chmod(0o640)
    (project.root / "link").symlink_to(old)
    with old.open() as reader:
        assert project.run("check", "k.mlir", "--format", "json", "-o", "link").stdout == ""
        assert reader.read() == "old"
    assert json.loads(old.read_text())["files"][0]["path"] == "k.mlir"
    assert old.stat().st_mode & 0o777 == 0o640
    assert os.listdir(old.parent) == ["report.json"]


def test_output_to_a_pipe_keeps_the_pipe(project):
    project.write("k.mlir", "module {}\n")
    pipe = project.root / "pipe"
    os.mkfifo(pipe)
    with project.start("check", "k.mlir", "--format", "gitlab", "-o", "pipe"):
        assert pipe.read_text() == "[]\n"
    assert pipe.is_fifo()


def test_a_closed_pipe_ends_quietly(project):
    reader, writer = os.pipe()
    os.close(reader)
    done = project.run("explain", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_colour_follows_the_environment(project):
    project.write("k.mlir", project.kernel(racy=True))
    project.env["FORCE_COLOR"] = "1"
    assert "\x1b[" in project.run("check", ".").stdout
    project.env["NO_COLOR"] = "1"
    assert "\x1b[" not in project.run("check", ".").stdout


def test_python_source_lines(project):
    located = project.kernel(racy=True).replace("%tile[%tid] : !lds", '%tile[%tid] : !lds loc("gen.py":2:5)')
    project.write("k.mlir", located)
    project.write("gen.py", "def kernel():\n    value = tile.load()\n")
    assert "value = tile.load()" in project.run("check", ".").stdout
    assert project.run("check", ".", "--format", "concise").stdout.startswith("k.mlir:12:")
    assert project.run("check", ".", "--format", "concise", "--source-locations").stdout.startswith(
        "gen.py:2:"
    )


def test_a_finding_at_a_python_line_names_the_file_of_each_line_that_it_mentions(project):
    text = project.kernel(racy=True).replace("%tile[%tid] : !lds", '%tile[%tid] : !lds loc("gen.py":3:5)')
    project.write("k.mlir", text.replace("asyncmark 1", 'asyncmark 1 loc("gen.py":2:5)'))
    project.write("gen.py", "def kernel():\n    wait(1)\n    value = tile.load()\n")
    (found,) = project.findings(".", "--source-locations")
    # The transfer has no location, and a line of the MLIR would be taken for one of gen.py.
    assert found["message"] == "reads LDS while the transfer may still be writing it"
    assert "the wait at gen.py:2 " in found["remedy"]
    assert "line 11 of the MLIR" in found["fix"]["title"]
    assert "the wait at line 11 leaves" in project.findings(".")[0]["remedy"]


@pytest.mark.parametrize(
    "location",
    [
        'loc("value"("gen.py":2:5))',
        'loc(fused["gone.py":1:1, "gen.py":2:5])',
        'loc(fused<"cse">[unknown, "gen.py":2:5 to :20])',
        'loc(callsite("gen.py":2:5 at "gen.py":1:1))',
        'loc(callsite("site-packages/library.py":1:1 at #inner))',
        "loc(#named)",
    ],
)
def test_every_kind_of_location_leads_to_python(project, location):
    text = project.kernel(racy=True).replace("%tile[%tid] : !lds", f"%tile[%tid] : !lds {location}")
    project.write("k.mlir", f'{text}#inner = loc("gen.py":2:5)\n#named = loc("value"(#inner))\n')
    project.write("gen.py", "def kernel():\n    value = tile.load()\n")
    project.write("site-packages/library.py", "def load(): ...\n")
    done = project.run("check", "k.mlir", "--format", "github", "--source-locations")
    assert done.stdout.startswith("::error file=gen.py,line=2,")


def test_json_gives_each_kernel_its_verdict(project):
    opaque = project.kernel().replace("memref.load %tile[%tid] : !lds", '"new.op"(%tile) : (!lds) -> f32')
    plain = "gpu.func @plain() kernel { gpu.return }\n  gpu.func @k"
    chunks = [project.kernel().replace("gpu.func @k", plain), project.kernel(racy=True), opaque]
    kernels = project.files("-", stdin="// -----\n".join(chunks))["-"]["kernels"]
    assert [kernel["verdict"] for kernel in kernels] == ["proved", "no-transfers", "faulty", "undecided"]


def test_a_large_run_stays_within_githubs_annotations(project):
    project.write("k.mlir", "// -----\n".join(project.kernel(racy=True, name=f"k{n}") for n in range(12)))
    lines = project.run("check", "k.mlir", "--format", "github").stdout.splitlines()
    assert sum(line.startswith("::error ") for line in lines) == 10
    assert sum("read-before-wait" in line for line in lines) == 12
