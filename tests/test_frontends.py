"""What all input languages share: telling them apart, comments and patches."""

import subprocess
import sys

import pytest

from asynclint.frontends import chunk_to_check, foreign_language, frontend_of
from asynclint.source.chunks import Chunk
from asynclint.source.patches import Patch, PatchedText
from asynclint.source.suppressions import find_suppressions


def test_the_content_decides_the_language_and_then_the_suffix():
    assert foreign_language("func.func @f()\nimport os\n", "kernel.py") is None
    assert frontend_of("func.func @f()\n", "kernel.py").name == "mlir"
    assert foreign_language("import os\n", "kernel.mlir").title == "Python"
    assert foreign_language("x = 1\n", "kernel.PY").title == "Python"
    assert foreign_language("x = 1\n", "kernel.mlir") is None


def test_only_a_chunk_that_surely_has_no_transfer_is_skipped():
    assert chunk_to_check(Chunk("func.func @f()\n", 1)) is None
    assert chunk_to_check(Chunk("amdgpu.gather_to_lds\n", 1)).language == "mlir"
    assert chunk_to_check(Chunk("import os\n", 1)) is not None


@pytest.mark.parametrize("marker", ["//", ";"])
def test_suppressions_follow_the_comment_markers(marker):
    text = (
        f"{marker} asynclint: ignore[a, b]\n; more\n\nx / y\n"
        f'z "{marker} asynclint: ignore[in-string]"\n'
        f"w {marker} asynclint: ignore[c]\n"
        "# asynclint: ignore[other-marker]\n"
    )
    found = find_suppressions(text, (";", "//"))
    assert [(each.rule, each.line) for each in found] == [("a", 4), ("b", 4), ("c", 6)]


def test_patches_keep_their_order_and_map_offsets_back():
    second = Patch(1, 1, "Y")
    patched = PatchedText("abcd", [Patch(1, 3, ""), Patch(1, 1, "X"), second])
    assert patched.text == "aXYd"
    assert [patched.origin(offset) for offset in (0, 2, 3)] == [0, second, 3]


def test_a_cached_run_loads_neither_a_parser_nor_the_analysis():
    imports = "asynclint.cli.main, asynclint.project.run, asynclint.report.fingerprint"
    code = f"import sys, {imports}; print(sorted({{'numpy', 'lark', 'networkx'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
