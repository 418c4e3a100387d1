"""Fixes lean only on what LLVM guarantees, and make a fragile wait firm."""

import pytest

from asynclint.api import check_text
from asynclint.checks.chunk import check_function
from asynclint.fixes.mending import find_fixes
from asynclint.fixes.validator import Fixer
from asynclint.frontends.mlir import MLIR
from asynclint.project.document import apply_edits
from asynclint.symbolic.terms import term_scope
from asynclint.target.options import TargetOptions
from tests.test_fix_races import BARRIER, MARK, delta, fill, fixed, kernel, loud, read, wait

LOAD = "%g = memref.load %a[%tid] : !src"
BARE = "rocdl.s.barrier"
COUNT = "amdgpu.memory_counter_wait load({})"
USED = (fill(0), MARK, wait(0), BARE, read(0), "%w = arith.negf %v : f32")
REFILL = (fill(0), MARK, wait(0), "memref.store %w, %a[%tid] : !src")


def made_firm(text):
    assert loud(check_text(text)) == ["fragile-wait"]
    (unit,) = map(MLIR.parse, MLIR.split(text))
    shop = Fixer(unit, TargetOptions())
    with term_scope():
        result = check_function(unit, unit.kernels[0], shop.options)
        shop.take(result)
    (fix,) = find_fixes(shop, result.runs[0].findings).values()
    new = apply_edits(text, fix.edits)
    assert not loud(check_text(new))
    return delta(text, new)


def test_a_lowered_count_counts_transfers_only():
    text = kernel(fill(0), fill(1), LOAD, COUNT.format(3), BARRIER, read(0), COUNT.format(0))
    assert fixed(text) == text.replace("load(3)", "load(1)")


def test_a_new_barrier_does_not_lean_on_a_use():
    text = kernel(*USED, *REFILL)
    added = delta(text, fixed(text))
    assert f"+ {BARRIER}" in added or "+ amdgpu.memory_counter_wait ds(0)" in added


@pytest.mark.parametrize(
    "after", [(BARRIER, read(0), COUNT.format(0)), ()], ids=["before a read", "before the end"]
)
def test_a_count_that_leans_on_a_load_is_lowered(after):
    text = kernel(fill(0), LOAD, COUNT.format(1), *after)
    assert made_firm(text) == [f"- {COUNT.format(1)}", f"+ {COUNT.format(0)}"]


def test_a_bare_barrier_that_leans_on_a_use_gets_a_wait():
    assert made_firm(kernel(*USED, BARE, *REFILL)) == ["+ amdgpu.memory_counter_wait ds(0)"]


def test_the_backend_s_own_wait_is_written_out():
    text = kernel(fill(0).replace(" async", ""), read(0).replace("%peer", "%tid"))
    assert made_firm(text) == [f"+ {COUNT.format(0)}"]
