"""Rules for the source as a whole."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "asynclint"
LAYERS = """source symbolic target ir semantics frontends cfg analysis checks verify fixes report
project compilers api server cli""".split()  # noqa: SIM905
FRONT_ENDS = [path.parent.name for path in (PACKAGE / "frontends").glob("*/__init__.py")]


def imports(path):
    """The dotted names that a file imports from the package, without the package's own."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = (
            [f"{node.module}.{each.name}" for each in node.names] if isinstance(node, ast.ImportFrom) else []
        )
        names += [each.name for each in node.names] if isinstance(node, ast.Import) else []
        yield from (name.removeprefix("asynclint.") for name in names if name.startswith("asynclint."))


def files_of(layer):
    return [*(PACKAGE / layer).rglob("*.py"), *PACKAGE.glob(f"{layer}.py")]


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_earlier_ones(layer):
    later = LAYERS[LAYERS.index(layer) + 1 :]
    assert files_of(layer)
    found = [(path.name, name) for path in files_of(layer) for name in imports(path)]
    assert [each for each in found if each[1].partition(".")[0] in later] == []


@pytest.mark.parametrize("language", FRONT_ENDS)
def test_nothing_outside_a_front_end_imports_its_syntax(language):
    own = PACKAGE / "frontends" / language
    assert (own / "syntax").is_dir() or (own / "syntax.py").is_file()
    outside = (path for path in PACKAGE.rglob("*.py") if own not in path.parents)
    syntax = f"frontends.{language}.syntax"
    assert [(path.name, name) for path in outside for name in imports(path) if name.startswith(syntax)] == []
