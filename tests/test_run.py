"""`asynclint run`, on real Triton, Gluon and FlyDSL programs and with no GPU."""

import json
import re
import shutil
import textwrap

import pytest
from test_compilers import BOTH_CHIPS, PROGRAMS, TRITON_GPU, needs

READ = "total += ring.index(row % 2).load(layout)"


@pytest.fixture(autouse=True)
def programs(project):
    shutil.copytree(PROGRAMS, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    project.env["TRITON_CACHE_DIR"] = str(project.cache.with_name("triton"))
    project.env["FLYDSL_RUNTIME_CACHE_DIR"] = str(project.cache.with_name("flydsl"))


def launch(project, *counts, program="gluon_ring", width=512):
    """Writes `main.py`, which launches the ring with each of these counts in its wait."""
    calls = f"for count in {counts}: {program}.total_of(torch.ones(4, {width}, device='cuda'), count)"
    project.write("main.py", f"import torch, {program}\n{calls}\nprint('finished')\n")


def edit(project, name, old, new):
    text = (project.root / name).read_text()
    assert text.count(old) == 1
    project.write(name, text.replace(old, new))


def line_of(name, code):
    return next(n for n, line in enumerate((PROGRAMS / name).read_text().split("\n"), 1) if code in line)


def report_of(done):
    """The findings that are not notes, and each kernel's verdict."""
    assert done.stdout, done.stderr
    files = json.loads(done.stdout)["files"]
    findings = [each for file in files for each in file["findings"] if each["level"] != "note"]
    return findings, [each["verdict"] for file in files for each in file["kernels"]]


@needs("torch", "triton", "flydsl")
@BOTH_CHIPS
@pytest.mark.parametrize(
    ("program", "width", "read"), [("gluon_ring", 512, READ), ("flydsl_ring", 128, "total = total + ")]
)
def test_a_fault_in_two_builds_and_two_forms_is_one_finding(project, chip, program, width, read):
    launch(project, 1, 2, 3, program=program, width=width)
    done = project.run("run", "--chipset", chip, "--format", "json", "--timeline", "page.html", "main.py")
    (finding,), verdicts = report_of(done)
    assert (done.returncode, verdicts) == (1, ["proved", "faulty", "faulty"])
    assert (finding["rule"], finding["location"]["path"], finding["location"]["line"]) == (
        "read-before-wait",
        f"{program}.py",
        line_of(f"{program}.py", read),
    )
    assert [build["constants"]["IN_FLIGHT"] for build in finding["builds"]] == [2, 3]
    assert "finished" in done.stderr and "Drew 3 pipelines in page.html." in done.stderr
    assert read in (project.root / "page.html").read_text()


@needs("torch", "triton", "flydsl")
@BOTH_CHIPS
@pytest.mark.parametrize(
    ("program", "width", "wait"), [("gluon_ring", 512, "wait_group"), ("flydsl_ring", 128, "wait_asyncmark")]
)
def test_typing_the_advised_count_gives_a_proof(project, chip, program, width, wait):
    command = ("run", "--chipset", chip, "--format", "json", "main.py")
    launch(project, 0, program=program, width=width)
    edit(project, f"{program}.py", f"{wait}(IN_FLIGHT)", f"{wait}(3)")
    (finding,), _ = report_of(project.run(*command))
    (advised,) = re.findall(rf"write `({wait}\(\d+\))`", finding["remedy"])
    assert advised == f"{wait}(1)"  # 0 would mend it too, but leave nothing in flight

    edit(project, f"{program}.py", f"{wait}(3)", advised)
    shutil.rmtree(project.root / "__pycache__", ignore_errors=True)  # the file has its old size
    done = project.run(*command)
    assert (done.returncode, *report_of(done)) == (0, [], ["proved"])


@needs("torch", "triton")
def test_each_autotuning_configuration_is_proved_for_each_chip(project):
    chips = ["--chipset", "gfx950", "--chipset", "gfx1250"]
    done = project.run("run", *chips, "--require-transfers", "--format", "json", "-m", "triton_matmul")
    findings, verdicts = report_of(done)
    assert (done.returncode, findings, len(verdicts)) == (0, [], 4)
    assert set(verdicts) <= {"proved", "no-transfers"} and verdicts[1] == verdicts[3] == "proved"


@needs("torch", "triton")
def test_watching_launches_the_kernel_and_checks_a_cache_hit(project):
    call = "import torch, gluon_ring\ngluon_ring.sum_rows[(1,)](torch.ones(4, 512), torch.ones(512), 4, 2)"
    project.write("main.py", TRITON_GPU + call)
    first, second = (project.run("run", "--format", "concise", "main.py") for _ in range(2))
    assert (second.returncode, second.stdout) == (1, first.stdout)
    assert second.stdout.startswith(f"gluon_ring.py:{line_of('gluon_ring.py', READ)}:9: error")
    assert "launched sum_rows" in second.stderr


@needs("torch", "triton")
def test_a_program_that_fails_still_gets_its_findings(project):
    project.write("main.py", "import torch, gluon_ring\ngluon_ring.total_of(torch.ones(4, 512), 2)\nexit(3)")
    done = project.run("run", "--chipset", "gfx950", "--write-baseline", "accepted.json", "main.py")
    assert (done.returncode, done.stdout.count("error[read-before-wait]")) == (2, 1)
    assert "ended with exit code 3, after compiling 1 kernel; no kernel was launched" in done.stderr
    assert not (project.root / "accepted.json").exists()


@needs("torch", "triton")
def test_a_baseline_outlasts_edits_and_a_new_order_but_accepts_no_new_fault(project):
    command = ("run", "--chipset", "gfx950", "--format", "json")
    launch(project, 2)
    assert project.run(*command, "--write-baseline", "accepted.json", "main.py").returncode == 0
    accepted = json.loads((project.root / "accepted.json").read_text())["findings"]
    assert {entry["path"] for entry in accepted} == {"gluon_ring.py"}

    launch(project, 1, 2)
    edit(project, "gluon_ring.py", "import sys\n", "import sys\n\n\n")
    assert project.run(*command, "--baseline", "accepted.json", "main.py").returncode == 0

    launch(project, 1)
    edit(project, "gluon_ring.py", "wait_group(0)", "wait_group(1)")
    assert project.run(*command, "--baseline", "accepted.json", "main.py").returncode == 1


@needs("torch", "triton")
def test_comments_and_configuration_apply_to_the_python_source(project):
    launch(project, 2)
    edit(project, "gluon_ring.py", READ, f"{READ}  # asynclint: ignore[read-before-wait] for the test")
    edit(project, "gluon_ring.py", "import sys", "import sys  # asynclint: ignore[no-such-rule]")
    project.write(
        "asynclint.toml", '[[overrides]]\npaths = ["gluon_*.py"]\nlevels.unused-suppression = "error"'
    )
    done = project.run("run", "--chipset", "gfx950", "--format", "json", "main.py")
    (finding,), _ = report_of(done)
    assert (finding["rule"], finding["level"]) == ("unused-suppression", "error")
    assert "no-such-rule" in finding["message"]


@needs("torch", "triton")
def test_an_excluded_file_is_not_checked(project):
    launch(project, 2)
    done = project.run("run", "--chipset", "gfx950", "--exclude", "gluon_*.py", "main.py")
    assert (done.returncode, done.stdout) == (0, "")
    assert "nothing to check. Ignore rules left out 1 file." in done.stderr


@needs("torch", "triton")
def test_tritons_cache_has_one_kernel_for_each_entry(project):
    launch(project, 1, 2, 3)
    project.run("run", "--chipset", "gfx950", "--exclude", "*", "main.py")
    done = project.run("check", "--source-locations", "--format", "json", project.env["TRITON_CACHE_DIR"])
    (finding,), verdicts = report_of(done)
    assert sorted(verdicts) == ["faulty", "faulty", "proved"]
    assert finding["location"]["line"] == line_of("gluon_ring.py", READ)
    assert "assumed-target" not in done.stdout


def test_the_program_gets_its_own_options_and_environment(project):
    project.env.pop("OPENBLAS_NUM_THREADS", None)
    source = """
        import os, sys
        print(sys.argv[1:], os.environ.get("OPENBLAS_NUM_THREADS"))
        """
    project.write("main.py", textwrap.dedent(source))
    done = project.run("run", "-q", "main.py", "--chipset", "gfx950", "--", "-m", "--help")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.splitlines() == [
        "['--chipset', 'gfx950', '--', '-m', '--help'] None",
        "asynclint: error: `main.py` compiled no Triton or FlyDSL kernel in its own process;"
        " with no GPU, put `--chipset CHIP` before the program",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "name a script"),
        (("absent.py",), "cannot run `absent.py`: no such script"),
        (("--chipset", "gfx905x", "main.py"), "unknown chipset"),
        (
            ("--chipset", "gfx950", "--chipset", "gfx9-generic", "main.py"),
            "cannot compile for `gfx9-generic`",
        ),
        (("-o", "main.py", "main.py"), "would be overwritten"),
        (("--baseline", "absent.json", "main.py"), "absent.json cannot be read"),
    ],
)
def test_bad_usage_is_refused_before_the_program_runs(project, arguments, message):
    project.write("main.py", "print('started')")
    done = project.run("run", *arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr


@needs("torch", "triton")
def test_the_readme_shows_what_run_prints(project):
    root, command = PROGRAMS.parents[1], "run --chipset gfx950 examples/triton/column_sums.py"
    done = project.run(*command.split(), cwd=root)
    readme = (root / "README.md").read_text(encoding="utf-8")
    assert done.returncode == 1
    assert f"asynclint {command}" in readme
    assert done.stdout.strip() in readme
