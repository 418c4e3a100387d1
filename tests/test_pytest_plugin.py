"""`pytest --asynclint`, on suites that launch real kernels, with no GPU."""

import shutil
import subprocess
import sys
import textwrap
import tomllib
from xml.etree import ElementTree

import pytest
from test_compilers import PROGRAMS, TRITON_GPU, needs

ROOT = PROGRAMS.parents[1]
PLUGIN = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"][
    "asynclint"
]


def run_pytest(project, *arguments):
    """Returns the process, and the outcome and its text for each test."""
    shutil.copytree(PROGRAMS, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    caches = {name: str(project.cache / name) for name in ("TRITON_CACHE_DIR", "FLYDSL_RUNTIME_CACHE_DIR")}
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            PLUGIN,
            "-p",
            "no:cacheprovider",
            "--junitxml=out.xml",
            *arguments,
        ],
        cwd=project.root,
        env={**project.env, **caches, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    outcomes = {}
    if (project.root / "out.xml").exists():
        for case in ElementTree.parse(project.root / "out.xml").iter("testcase"):
            outcomes[case.get("name")] = (case[0].tag, case[0].text) if len(case) else ("passed", "")
    return done, outcomes


def kinds(outcomes):
    return {name.removeprefix("test_"): kind for name, (kind, _) in outcomes.items()}


@needs("torch", "triton", "flydsl")
def test_outcomes_with_no_gpu(project):
    project.write("conftest.py", "import gluon_ring  # asks for the chip on import")
    suite = """
        import unittest
        import pytest, torch, flydsl_ring, gluon_ring, triton_matmul

        def gluon(count):
            return gluon_ring.total_of(torch.ones(4, 512, device="cuda"), count)

        @pytest.fixture(scope="module")
        def shared():
            return gluon(0).fill_(0)

        @pytest.fixture
        def racy():
            return gluon(4)

        def test_launch(): gluon(1)
        def test_numbers(): assert gluon(1).fill_(0).sum() == 2048
        def test_lucky_numbers(): torch.testing.assert_close(gluon(1).fill_(4), torch.full((512,), 4.0))
        def test_race(): assert gluon(2).fill_(0).sum() == 2048
        @pytest.mark.xfail
        def test_race_under_xfail(): assert gluon(3).fill_(0).sum() == 2048
        def test_race_in_a_fixture(racy): pass
        def test_shared_first(shared): assert shared.sum() == 2048
        def test_shared_again(shared): assert shared.sum() == 2048
        def test_other_exception(): gluon(1), 1 / 0
        def test_no_kernel(): assert 1 == 2
        def test_no_kernel_and_equal(): assert torch.equal(torch.ones(1), torch.ones(1))
        def test_flydsl(): flydsl_ring.total_of(torch.ones(4, 128, device="cuda"), 1)
        def test_flydsl_race(): flydsl_ring.total_of(torch.ones(4, 128, device="cuda"), 2)

        class Case(unittest.TestCase):
            def test_unittest(self): self.assertEqual(gluon(1).fill_(0).sum(), 2048)
        """
    project.write("test_suite.py", textwrap.dedent(suite))
    done, outcomes = run_pytest(project, "--asynclint=gfx950")
    skipped = ["numbers", "lucky_numbers", "shared_first", "shared_again", "unittest"]
    races = ["race", "race_under_xfail", "race_in_a_fixture", "flydsl_race"]
    assert kinds(outcomes) == {
        **dict.fromkeys(["launch", "no_kernel_and_equal", "flydsl"], "passed"),
        **dict.fromkeys(skipped, "skipped"),
        **dict.fromkeys([*races, "other_exception", "no_kernel"], "failure"),
    }, done.stdout
    assert all("launched no kernel" in outcomes[f"test_{name}"][1] for name in skipped)
    assert all(outcomes[f"test_{name}"][1].count("error[read-before-wait]") == 1 for name in races)
    assert "gluon_ring.py:" in outcomes["test_race"][1]
    assert "asynclint checked this run (7 kernels, " in done.stdout


@needs("torch", "triton")
def test_watching_leaves_failed_comparisons_failed_and_checks_imports(project):
    launch = "gluon_ring.sum_rows[(1,)](torch.ones(4, 512), torch.ones(512), 4, {})".format
    project.write("conftest.py", TRITON_GPU)
    project.write("suite/test_a.py", f"import torch, gluon_ring\ndef test_numbers(): {launch(1)}; assert 0")
    project.write("suite/test_b.py", f"import torch, gluon_ring\n{launch(2)}")
    project.write("test_not_asked_for.py", "def test_other(): pass")
    done, outcomes = run_pytest(project, "--continue-on-collection-errors", "--asynclint", "suite")
    assert kinds(outcomes) == {"numbers": "failure", "suite.test_b": "error"}
    assert "error[read-before-wait]" in outcomes["suite.test_b"][1]
    assert "launched sum_rows" in done.stdout


@needs("torch", "triton")
def test_the_example(project):
    done, outcomes = run_pytest(project, "--asynclint=gfx950", ROOT / "examples/triton")
    assert kinds(outcomes) == {
        "tile_product[2]": "skipped",
        "tile_product[3]": "skipped",
        "column_sums": "failure",
    }
    assert "error[read-before-wait]" in done.stdout


def test_the_plugin_loads_nothing_unless_it_is_asked_for(project):
    suite = f"""
        import sys
        def test_modules():
            loaded = {{name for name in sys.modules if name.startswith(("asynclint", "torch", "numpy"))}}
            assert loaded == {{"asynclint", "asynclint.compilers", {PLUGIN!r}}}
        """
    project.write("test_suite.py", textwrap.dedent(suite))
    done, outcomes = run_pytest(project)
    assert kinds(outcomes) == {"modules": "passed"}
    assert "asynclint checked" not in done.stdout


def test_a_run_that_compiles_nothing_says_so(project):
    project.write("test_suite.py", "def test_nothing(): pass")
    done, _ = run_pytest(project, "--asynclint", "gfx950")
    assert done.returncode == 0
    assert "since no kernel was compiled" in done.stdout


@pytest.mark.parametrize(
    ("chip", "config", "message"),
    [("gfx95O", "", "did you mean `gfx950`"), ("gfx950", "colour = 1", "colour")],
)
def test_bad_usage_stops_the_run(project, chip, config, message):
    project.write("asynclint.toml", config)
    done, _ = run_pytest(project, f"--asynclint={chip}")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert message in done.stderr and "Traceback" not in done.stderr
