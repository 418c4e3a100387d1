"""Rules for the source as a whole."""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "asynclint"
LAYERS = [
    "syntax",
    "ir",
    "target",
    "domain",
    "dialects",
    "flow",
    "analysis",
    "checks",
    "lowering",
    "fixes",
    "report",
    "project",
    "api",
    "server",
    "cli",
]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = (
            [f"{node.module}.{each.name}" for each in node.names] if isinstance(node, ast.ImportFrom) else []
        )
        names += [each.name for each in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("asynclint."))


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_earlier_ones(layer):
    paths = [*(PACKAGE / layer).rglob("*.py"), *PACKAGE.glob(f"{layer}.py")]
    later = LAYERS[LAYERS.index(layer) + 1 :]
    assert paths
    assert [(path.name, name) for path in paths for name in imported_layers(path) if name in later] == []


def test_possessive_groups_match_alike_on_every_python():
    """Debian 12 ships 3.11.2, where such a group needs a last branch that fails; see `syntax/brackets.py`."""
    bare = re.compile(r"(?<!\|\(\?!\))(?<!\\)\)[*+?]\+")
    assert bare.search("(?:a|b)*+")
    assert [path.name for path in PACKAGE.rglob("*.py") if bare.search(path.read_text("utf-8"))] == []
