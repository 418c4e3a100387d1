"""`--all-kernels` and `unwritten-read` against the judge."""

from collections import Counter

import pytest

from asynclint.checks.finding import FileResult
from tests.judge import kernel as k
from tests.judge.generate import numbered_kernel
from tests.judge.properties import FAILURES, IMPOSSIBLE, MISSED, Case, checker

KERNELS = 60


def cases(family):
    return [Case(each, checker(each)) for each in (numbered_kernel(0, n, (family,)) for n in range(KERNELS))]


@pytest.mark.parametrize("family", ["staged", "unwritten"])
def test_the_judge_agrees(family):
    verdicts = Counter()
    for case in cases(family):
        assert [each.detail for each in case.judge() if each.kind in FAILURES] == [], case.text
        assert family != "staged" or not k.has_transfers(case.kernel)
        verdicts.update(kernel.verdict for kernel in case.result.kernels)
    assert min(verdicts["proved"], verdicts["faulty"]) >= KERNELS // 5


def test_wrong_answers_on_unwritten_reads_are_caught():
    every = cases("unwritten")
    faulty = next(case for case in every if case.unwritten_reads)
    clean = next(case for case in every if not case.unwritten_reads)
    silent = Case(faulty.kernel, lambda _: FileResult("-"))
    assert {each.kind for each in silent.judge()} == {MISSED}
    assert {each.kind for each in Case(clean.kernel, lambda _: faulty.result).judge()} == {IMPOSSIBLE}
