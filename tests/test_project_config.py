"""Configuration files, through the installed command."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def chipsets(project, *args, **options):
    return {path: file["kernels"][0]["chipsets"] for path, file in project.files(*args, **options).items()}


def test_the_nearest_file_wins_whole(project):
    for folder in (".", "own", "other"):
        project.write(f"{folder}/k.mlir", project.kernel(racy=True, chip=None))
    project.write("pyproject.toml", '[tool.asynclint]\nchipsets = ["gfx90a"]\nignore = ["read-before-wait"]')
    project.write("own/asynclint.toml", 'chipsets = ["mi355x"]')
    project.write("own/pyproject.toml", '[tool.asynclint]\nchipsets = ["gfx908"]')
    project.write("other/pyproject.toml", '[project]\ndependencies = ["asynclint"]')
    assert chipsets(project, ".") == {
        "k.mlir": ["gfx90a"],
        "other/k.mlir": ["gfx90a"],
        "own/k.mlir": ["gfx950"],
    }
    assert [f["location"]["path"] for f in project.findings(".")] == ["own/k.mlir"]
    assert chipsets(project, "k.mlir", "--config", "own/asynclint.toml") == {"k.mlir": ["gfx950"]}
    assert "read-before-wait" in project.rules("k.mlir", "--isolated")
    assert project.rules("k.mlir", "--select", "read-before-wait") == ["read-before-wait"]


def test_the_target_in_a_file_beats_the_configuration(project):
    project.write("asynclint.toml", 'chipsets = ["gfx950"]\nworkgroup-size = [128]')
    project.write("named.mlir", project.kernel())
    project.write("bare.mlir", project.kernel(chip=None, threads=None))
    assert chipsets(project, ".") == {"bare.mlir": ["gfx950"], "named.mlir": ["gfx942"]}
    assert project.rules("named.mlir") == []
    assert {f["level"] for f in project.findings("bare.mlir")} == {"error"}  # two waves fill one tile
    project.write("asynclint.toml", 'chipsets = ["gfx950"]\nworkgroup-size = 64')
    assert project.rules("bare.mlir") == []


def test_overrides_by_path(project):
    project.write(
        "asynclint.toml",
        """
        chipsets = ["gfx942"]
        [[overrides]]
        paths = ["new/"]
        chipsets = ["gfx950"]
        levels = { read-before-wait = "warning" }
        [[overrides]]
        paths = ["*.wip.mlir"]
        ignore = ["read-before-wait"]
        """,
    )
    racy = project.kernel(racy=True, chip=None)
    for name in ("k.mlir", "new/k.mlir", "new/k.wip.mlir"):
        project.write(name, racy)
    assert list(chipsets(project, ".").values()) == [["gfx942"], ["gfx950"], ["gfx950"]]
    assert [f["level"] for f in project.findings(".")] == ["error", "warning"]
    assert chipsets(project, "-", "--stdin-filename", "new/x.mlir", stdin=racy) == {"new/x.mlir": ["gfx950"]}


def test_a_finding_on_several_chipsets_is_reported_once(project):
    project.write("asynclint.toml", 'chipsets = ["gfx90a", "gfx942"]')
    project.write("k.mlir", project.kernel(racy=True, chip=None))
    (line,) = project.run("check", ".", "--format", "concise").stdout.splitlines()
    assert line.endswith("(on gfx90a, gfx942)")


def test_the_llvm_version_decides_whether_a_barrier_drains_plain_dma(project):
    text = (ROOT / "fixtures/decisions/non_async_dma.mlir").read_text()
    project.write("k.mlir", next(part for part in text.split("// -----") if "amdgpu.lds_barrier" in part))
    assert project.rules(".") == []
    project.write("asynclint.toml", "llvm-version = 21")
    assert project.rules(".") == ["missing-barrier"]


def test_opt_in_rules(project):
    # A wait that guards a store to a transfer's source is not overstrict, so the result goes elsewhere.
    text = project.kernel().replace("asyncmark 1", "asyncmark 0").replace("%v, %a[", "%v, %out[")
    project.write("k.mlir", text.replace("(%a: !src)", "(%a: !src, %out: !src)"))
    assert "overstrict-wait" not in project.rules(".")
    project.write("asynclint.toml", 'extend-select = ["overstrict-wait"]')
    assert "overstrict-wait" in project.rules(".")


def test_the_documented_configuration_is_valid(project):
    page = (ROOT / "docs/configuration.md").read_text()
    project.write("asynclint.toml", page.partition("```toml\n")[2].partition("```")[0])
    for name in ("kernels/mi355/k.mlir", "kernels/k.mlir", "third_party/k.mlir"):
        project.write(name, project.kernel(chip=None))
    assert chipsets(project, ".") == {
        "kernels/k.mlir": ["gfx942", "gfx950"],
        "kernels/mi355/k.mlir": ["gfx950"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('chipset = ["gfx942"]', "unknown key `chipset`; did you mean `chipsets`?"),
        ("workgroup_size = 64", "did you mean `workgroup-size`?"),
        ('ignore = ["undecidd"]', "in `ignore`: unknown rule `undecidd`; did you mean `undecided`?"),
        ('chipsets = ["sm90"]', "unknown chipset `sm90`"),
        ("chipsets = [942]", "expected a list of strings"),
        ("workgroup-size = true", "positive integers"),
        ('llvm-version = "21"', "without quotes"),
        ('levels.undecided = "warn"', "did you mean `warning`?"),
        ('levels.internal-error = "note"', "always an error"),
        ("levels = 1", "expected a table"),
        ('exclude = ["!"]', "not a valid path pattern"),
        ('respect-gitignore = "no"', "true or false"),
        ('[overrides]\npaths = ["a"]', "[[overrides]]"),
        ("[[overrides]]\nignore = []", "needs `paths`"),
        ('[[overrides]]\npath = ["a"]', "in `overrides`: unknown key `path`; did you mean `paths`?"),
        ("\nselect = [,", "line 2"),
    ],
)
def test_a_bad_configuration_is_an_error(project, text, message):
    project.write("k.mlir", "module {}\n")
    project.write("asynclint.toml", text)
    done = project.run("check", "k.mlir")
    assert (done.returncode, done.stdout) == (2, "")
    assert "asynclint.toml: " in done.stderr
    assert message in done.stderr
