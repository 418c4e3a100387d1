"""The judge's kernels, compiled by LLVM: what is proved in MLIR is not faulty in assembly."""

import os
from contextlib import closing

import pytest

from tests.judge import compiled, variants
from tests.judge import kernel as k
from tests.judge.generate import numbered_kernel
from tests.judge.probes import PROBES

pytestmark = pytest.mark.skipif(not variants.HAS_UPSTREAM, reason="flydsl is not installed")

RING, TID = k.Ring("ring", 1, 128), k.Builtin("x")


@pytest.fixture(scope="module")
def compile_():
    with closing(compiled.Compiler()) as compiler:
        yield compiler


def refilling(*between):
    """One wave reads what it has fetched, and fetches it again."""
    row = k.Row(RING, 0)
    first, second = ((k.Transfer("async", row, 0, 0, TID), k.Wait("vm", 0)) for _ in range(2))
    body = (*first, k.Read(row, TID, into="held"), *between, *second)
    return k.Kernel("gfx942", (64, 1, 1), (RING,), body, held=("held",))


def outcome_of(kernel, compile_):
    (outcome,) = compiled.outcomes_of({0: kernel}, compile_)
    return outcome


def test_a_sample_has_no_disagreement(compile_):
    kernels = {number: numbered_kernel(0, number, tuple(PROBES)) for number in range(100)}
    kernels |= {number: numbered_kernel(0, number) for number in range(100, 104)}
    outcomes = list(compiled.outcomes_of(kernels, compile_))
    assert len(outcomes) == len(kernels)
    assert [str(each) for each in outcomes if each.fails] == []
    decided = [each for each in outcomes if each.in_mlir != "undecided"]
    assert sum(each.in_assembly == "undecided" for each in decided) < 0.05 * len(decided)
    assert {("proved", "proved"), ("faulty", "faulty")} <= {each[2:4] for each in outcomes}


def test_a_wait_that_the_backend_loses_is_a_disagreement(compile_):
    kernel = refilling(k.Wait("ds", 0))
    assert not outcome_of(kernel, compile_).disagrees
    assert outcome_of(
        kernel, lambda *job: compile_(*job).replace("lgkmcnt(0)\n\t.loc", "expcnt(0)\n\t.loc")
    ).fails


def test_a_fence_that_llvm_merges_with_a_weaker_one_is_its_bug(compile_):
    assert not outcome_of(refilling(k.Fence("release")), compile_).disagrees
    outcome = outcome_of(refilling(k.Fence("release"), k.Barrier("memfence-global")), compile_)
    assert outcome.disagrees and outcome.llvm_bug == "merged fences" and not outcome.fails


def test_a_fence_at_the_head_of_a_loop_keeps_its_wait(compile_):
    row = k.Row(RING, 0)
    trip = (
        k.Barrier("lds"),
        k.Transfer("async", row, 0, 0, TID),
        k.Wait("vm", 0),
        k.Use("held"),
        k.Read(row, TID, into="held"),
    )
    body = (k.For("trip", 0, k.Var("n"), 1, trip),)
    outcome = outcome_of(k.Kernel("gfx942", (64, 1, 1), (RING,), body, (("n", 32),), ("held",)), compile_)
    assert (outcome.in_mlir, outcome.in_assembly) == ("proved", "proved")


def abort(text, passes):
    os._exit(1)


def test_the_compiler_outlives_an_abort_and_keeps_its_assembly(monkeypatch, tmp_path):
    text = compiled.for_backend(refilling())
    with closing(compiled.Compiler(tmp_path)) as compiler:
        with monkeypatch.context() as patch, pytest.raises(compiled.NotCompiled):
            patch.setattr(compiled, "assembly_of", abort)
            compiler(text, "gfx942")
        assembly = compiler(text, "gfx942")
        monkeypatch.setattr(compiled, "assembly_of", abort)
        assert "global_load_lds_dword" in assembly and compiler(text, "gfx942") == assembly


def test_a_campaign_reports_its_figures(capsys):
    assert compiled.main(["--kernels", "3"]) == 0
    assert "compiled: 3 of 3" in capsys.readouterr().out
