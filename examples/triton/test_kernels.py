"""Checks Triton kernels for races, with no GPU. Needs `pip install triton pytest` and asynclint."""

import pytest
import triton
from kernels import column_sums, tile_product
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

import asynclint


@pytest.fixture
def check(monkeypatch, capfd):
    """Compiles a kernel for gfx950, and checks the last MLIR module of the compiler's pass log."""
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")  # a cached kernel runs no pass
    monkeypatch.setenv("MLIR_ENABLE_DUMP", "1")  # to stderr

    def compile_and_check(kernel, types, constants, **options):
        signature = {name: types.get(name, "constexpr") for name in kernel.arg_names}
        # What a launch would infer from aligned tensors and sizes. Without it, loads stay synchronous.
        aligned = {(kernel.arg_names.index(name),): [["tt.divisibility", 16]] for name in types}
        source = (GluonASTSource if kernel.is_gluon() else ASTSource)(kernel, signature, constants, aligned)
        triton.compile(source, target=GPUTarget("hip", "gfx950", 64), options=options)
        log = capfd.readouterr().err
        return asynclint.check_text(log[log.rindex("// -----// IR Dump") :])

    return compile_and_check


def assert_proved(result):
    assert [f"{found.rule}: {found.message}" for found in result.findings if found.level != "note"] == []
    # This also fails if the compiler made no transfer, and so left nothing to check.
    assert {kernel.verdict for kernel in result.kernels} == {"proved"}


@pytest.mark.parametrize("stages", [2, 3])
def test_pipelined_product(check, stages):
    types = {"left": "*fp16", "right": "*fp16", "out": "*fp32", "depth": "i32"}
    assert_proved(check(tile_product, types, {"TILE": 64}, num_stages=stages))


SUM_TYPES = {"rows": "*fp32", "out": "*fp32", "count": "i32"}


def test_column_sums(check):
    assert_proved(check(column_sums, SUM_TYPES, {"IN_FLIGHT": 1}))


def test_a_weak_wait_is_found(check):
    result = check(column_sums, SUM_TYPES, {"IN_FLIGHT": 2})
    race = next(found for found in result.findings if found.rule == "read-before-wait")
    assert any(origin.path.endswith("kernels.py") for origin in race.location.origins)
