"""An unrolled kernel repeats its generator's one mistake many times."""

import random
import subprocess

import pytest

from asynclint import check_text, fix_text
from asynclint.checks import kernel as checking
from asynclint.fixes import tuning
from asynclint.project.diff import unified_diff
from tests.test_fix_races import BARRIER, MARK, fill, kernel, read, wait


def unrolled(steps, between):
    return kernel(
        *(line for n in range(steps) for line in (fill(n % 2), MARK, *between, read(n % 2, f"%v{n}")))
    )


def verdicts(result):
    return [each.verdict for each in result.kernels]


def test_each_weak_wait_is_a_finding_and_one_fix_lowers_them_all():
    text = unrolled(40, (wait(1), BARRIER))
    assert sum(each.rule == "read-before-wait" for each in check_text(text).findings) == 40
    fixed = fix_text(text)
    assert fixed.text == unrolled(40, (wait(0), BARRIER))
    [fix] = fixed.applied
    assert fix.title.endswith("; and make 34 more such changes")


@pytest.mark.parametrize("between", [(wait(0),), (BARRIER,), (BARRIER, wait(0))], ids=str)
def test_missing_or_misplaced_ops_are_put_right_together(between):
    fixed = fix_text(unrolled(40, between))
    assert verdicts(fixed.result) == ["proved"]
    assert len(fixed.applied) <= 2
    assert (fixed.text.count(BARRIER), fixed.text.count("wait.asyncmark")) == (40, 40)


def test_a_joint_fix_may_take_several_edits_for_each_finding():
    def steps(*between):
        stages = ((wait(0), BARRIER, fill(0), MARK, *between, read(0, f"%v{n}")) for n in range(40))
        return kernel(*(line for stage in stages for line in stage), wait(0))

    fixed = fix_text(steps())
    assert (fixed.text, len(fixed.applied)) == (steps(wait(0), BARRIER), 1)


def test_the_search_for_races_stops_once_they_are_too_many():
    result = check_text(unrolled(400, (BARRIER,)))
    [stop] = [each for each in result.findings if each.rule == "undecided"]
    assert "more than 20,000 pairs of its ops may race" in stop.message
    assert verdicts(result) == ["faulty"]


def test_a_fix_does_not_analyse_the_unedited_kernel_again(monkeypatch):
    real, runs = checking.analyse, []
    monkeypatch.setattr(checking, "analyse", lambda slicer, like: runs.append(slicer) or real(slicer, like))
    assert verdicts(fix_text(unrolled(1, (wait(1), BARRIER))).result) == ["proved"]
    assert len(runs) == 3  # the check, the trial, and the check of the fixed text


@pytest.mark.parametrize("seed", range(20))
def test_a_diff_of_lines_that_repeat_applies(tmp_path, seed):
    pick = random.Random(seed)
    old = pick.choices(["a\n", "b\n", "c\r\n", "\n"], k=pick.choice([1, 5, 300]))
    new = [line for each in old for line in pick.choices([[each], [], ["x\n", each]], [30, 1, 1])[0]]
    old, new = "".join(old), "".join(new) + "no end"
    (tmp_path / "k").write_bytes(old.encode())
    diff = unified_diff("k", old, new).encode()
    subprocess.run(["git", "apply", "-p0", "--whitespace=nowarn"], input=diff, cwd=tmp_path, check=True)
    assert (tmp_path / "k").read_bytes() == new.encode()


def test_tuning_says_where_it_stops(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_WORK", 1_000)
    result = check_text(unrolled(40, (wait(0), BARRIER)), select=["ALL"])
    assert verdicts(result) == ["proved"]
    assert [(each.rule, each.level, each.op) for each in result.findings if "too long" in each.message] == [
        ("undecided", "note", "rocdl.wait.asyncmark"),
        ("undecided", "note", BARRIER),
    ]
