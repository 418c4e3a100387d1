"""The rule pages are well formed, and their examples do what they say."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from asynclint.checks.rules import RULES

WITH_EXAMPLES = [id for id in RULES if id != "internal-error"]
OPT_IN = {"overstrict-wait", "redundant-barrier", "unwritten-read"}
INVALID_ON_PURPOSE = {"address-space", "element-type", "index-rank", "syntax-error"}
IREE_OPT = shutil.which("iree-opt") or shutil.which("iree-opt", path=Path(sys.executable).parent)


def examples(id, heading):
    section = RULES[id].markdown.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```mlir\n(.*?)```", section, re.DOTALL)


def findings(id, heading):
    from asynclint import api

    text = examples(id, heading)[-1]
    if id == "lowering-mismatch":
        return api.verify_text(examples(id, "Bad")[0], text).findings
    selected = api.check_text(text, select=(id,)).findings if id in OPT_IN else ()
    return api.check_text(text).findings + selected


@pytest.mark.parametrize("page", RULES.values(), ids=list(RULES))
def test_page_is_well_formed(page):
    assert page.markdown.startswith(f"# {page.id}\n")
    assert page.markdown.split("\n\n")[2] == f"Level: {page.level}"
    assert re.fullmatch(r"[A-Z][^`*{}\[\].]{10,120}\.", page.summary)
    headings = re.findall(r"^## (.*)", page.markdown, re.MULTILINE)
    assert headings == (["Why", "Bad", "Good"] if page.id in WITH_EXAMPLES else ["Why"])


def test_each_page_has_a_declared_rule():
    pages = (Path(__file__).parent.parent / "rules").glob("*.md")
    assert sorted(page.stem for page in pages) == list(RULES)


@pytest.mark.parametrize("id", WITH_EXAMPLES)
def test_bad_example_breaks_its_rule(id):
    assert (id, RULES[id].level) in {(found.rule, found.level) for found in findings(id, "Bad")}


@pytest.mark.parametrize("id", WITH_EXAMPLES)
def test_good_example_is_clean(id):
    assert [found for found in findings(id, "Good") if found.rule == id or found.level != "note"] == []


@pytest.mark.skipif(IREE_OPT is None, reason="needs iree-opt, from iree-base-compiler")
def test_examples_are_valid_mlir():
    texts = [text for id in WITH_EXAMPLES for text in examples(id, "Good")]
    texts += [text for id in WITH_EXAMPLES if id not in INVALID_ON_PURPOSE for text in examples(id, "Bad")]
    command = [IREE_OPT, "--split-input-file", "--allow-unregistered-dialect"]
    done = subprocess.run(command, input="// -----\n".join(texts), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
