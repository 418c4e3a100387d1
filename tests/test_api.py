"""The Python API."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import asynclint

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/api.md").read_text(), re.S)


@pytest.fixture(autouse=True)
def _inside(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("ASYNCLINT_CACHE_DIR", str(project.cache))


def test_check_text(project):
    result = asynclint.check_text("\ufeff" + project.kernel(racy=True).replace("\n", "\r\n"), name="k.mlir")
    assert result.path == "k.mlir"
    assert [(f.rule, f.level, f.location.line) for f in result.findings] == [
        ("read-before-wait", "error", 12)
    ]
    assert [(kernel.name, kernel.verdict) for kernel in result.kernels] == [("k", "faulty")]
    assert not project.cache.exists()


def test_arguments_and_configuration(project):
    text = project.kernel(racy=True, chip=None, threads=None)
    result = asynclint.check_text(
        text, chipsets="mi300x", workgroup_size=(64, 1), ignore=["read-before-wait"]
    )
    assert (result.findings, result.kernels[0].chipsets) == ((), ("gfx942",))
    project.write("old/asynclint.toml", 'chipsets = ["gfx90a"]')
    assert asynclint.check_text(text, name=project.root / "old/unsaved.mlir").kernels[0].chipsets == (
        "gfx90a",
    )


def test_check_paths_agrees_with_the_command(project):
    project.write("src/good.mlir", project.kernel())
    project.write("src/bad.mlir", project.kernel(racy=True))
    results = asynclint.check_paths("src")
    assert [f.message for file in results for f in file.findings] == [
        f["message"] for f in project.findings("src", "--no-cache")
    ]
    for _ in range(2):
        assert asynclint.check_paths(["src"], jobs=2, cache=True) == results


def test_fix_text_agrees_with_the_command(project):
    racy = project.kernel(racy=True)
    fixed = asynclint.fix_text(racy)
    assert isinstance(fixed, asynclint.FixResult)
    assert fixed.text == racy.replace("asyncmark 1", "asyncmark 0")
    assert fixed.text == project.run("check", "--fix", "-", stdin=racy).stdout
    assert (len(fixed.applied), fixed.result.kernels[0].verdict) == (1, "proved")
    assert asynclint.fix_text(racy, ignore=["read-before-wait"])[:2] == (racy, ())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: asynclint.check_text("", chipsets=["gfx95"]), "did you mean `gfx950`"),
        (lambda: asynclint.check_text("", select=["races"]), "unknown rule"),
        (lambda: asynclint.check_text("", workgroup_size=2048), "at most 1024"),
        (lambda: asynclint.fix_text("", select=["races"]), "unknown rule"),
        (lambda: asynclint.check_paths(["gone.mlir"]), "gone.mlir cannot be read"),
        (lambda: asynclint.check_paths("."), "holds no"),
        (lambda: asynclint.check_paths([]), "no paths"),
        (lambda: asynclint.check_paths(".", jobs=0), "at least 1"),
    ],
)
def test_bad_arguments_raise(call, message):
    with pytest.raises(asynclint.UsageError, match=message):
        call()


def test_the_package_loads_its_api_on_first_use():
    code = "import sys, asynclint; print('asynclint.api' in sys.modules, hasattr(asynclint, 'check_nothing'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False False\n"
    assert all(hasattr(asynclint, name) for name in asynclint.__all__)


def test_the_api_loads_no_analysis_until_it_is_called():
    code = "import sys, asynclint.api; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"asynclint.fixes", "asynclint.analysis", "numpy", "networkx", "z3"}


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_the_documented_examples_run(project, number):
    text = project.kernel(chip="gfx950")
    project.write("kernels/k.mlir", project.kernel(racy=True))
    lowered = asynclint.lower_text(text).text
    exec(EXAMPLES[number], {"asynclint": asynclint, "mlir": text, "before": text, "after": lowered})
