"""A quick seeded sample of what `python -m tests.fuzz` does."""

from pathlib import Path

import pytest

from asynclint.api import check_text
from tests.fuzz import judge, mutant, read_assembly_corpus, read_corpus, read_llvm_corpus, skipped_part
from tests.fuzz_shapes import functions, stage

FIXTURES = [Path(__file__).parent.parent / "fixtures"]
CORPUS = read_corpus(FIXTURES)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "corpus",
    [CORPUS, read_llvm_corpus(FIXTURES), read_assembly_corpus(FIXTURES)],
    ids=["mlir", "llvm", "amdgcn"],
)
def test_mutants_show_no_fault(seed, corpus):
    samples = [mutant(corpus, seed, number) for number in range(200)]
    judged = [(*judge(sample), sample.text) for sample in samples]
    assert [(fault, text) for _, fault, text in judged if fault] == []
    assert {verdict for verdict, _, _ in judged} == {"passed", "syntax-error", "undecided", "other findings"}


def test_a_mutant_depends_on_its_seed_and_number_alone():
    assert mutant(CORPUS, 1, 7) == mutant(CORPUS, 1, 7) != mutant(CORPUS, 2, 7)


def test_a_skipped_part_is_noticed():
    text = functions(1)
    passed = check_text(text)
    assert skipped_part(text, passed) is None
    assert skipped_part(text, passed._replace(kernels=()))
    assert skipped_part(text.replace(stage(), f"other.op [\n{stage()}]"), passed)
