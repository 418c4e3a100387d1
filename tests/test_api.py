"""The Python API."""

import subprocess
import sys

import pytest

import asynclint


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


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: asynclint.check_text("", chipsets=["gfx95"]), "did you mean `gfx950`"),
        (lambda: asynclint.check_text("", select=["races"]), "unknown rule"),
        (lambda: asynclint.check_text("", workgroup_size=2048), "at most 1024"),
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
