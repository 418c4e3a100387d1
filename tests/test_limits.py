"""Inputs past each limit of `docs/limits.md`, and long ones below them. No test measures time."""

import resource
import tracemalloc

import pytest

from asynclint.api import check_text
from tests import fuzz_shapes as shapes
from tests.fuzz_extremes import EXTREMES


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30,) * 2)


def rules(text):
    return {finding.rule for finding in check_text(text).findings if finding.level != "note"}


def capped_rules(project, text):
    project.env["OPENBLAS_NUM_THREADS"] = "1"  # each thread reserves address space
    path = project.write("k.mlir", text)
    found = project.findings("--no-cache", "k.mlir", preexec_fn=capped)
    path.unlink()
    return {finding["rule"] for finding in found if finding["level"] != "note"}


@pytest.mark.parametrize("name", EXTREMES)
def test_an_extreme_input_is_checked_or_refused(project, name):
    make, rule = EXTREMES[name]
    found = capped_rules(project, make())
    assert "internal-error" not in found
    assert rule in found if rule else not found


@pytest.mark.parametrize("shape", shapes.SHAPES, ids=lambda shape: shape.__name__)
def test_a_long_kernel_is_proved(shape):
    assert {kernel.verdict for kernel in check_text(shape(shapes.SHAPES[shape] // 10)).kernels} == {"proved"}


@pytest.mark.parametrize("shape", [shapes.thread_chain, shapes.argument_chain, shapes.carried_chain])
def test_a_race_behind_20000_dependent_values_is_found(shape):
    assert rules(shape(20_000).replace("wait.asyncmark 0", "wait.asyncmark 1")) & {"read-before-wait"}


@pytest.mark.parametrize("shape", [shapes.uniform_branches, shapes.loops, shapes.result_chain])
def test_a_race_at_the_end_of_a_long_row_is_found(shape):
    head, _, tail = shape(200).rpartition("wait.asyncmark 0")
    assert "read-before-wait" in rules(f"{head}wait.asyncmark 1{tail}")


def test_a_large_pass_log_is_checked(project):
    filler = "func.func @other() {\n" + '  "other.op"() : () -> ()\n' * 8_000 + "}\n"
    dumps = [f"{filler}// {n}\n" for n in range(1_000)] + [project.kernel(racy=True)]
    log = "".join(f"// -----// IR Dump After P{n} //----- //\n{dump}" for n, dump in enumerate(dumps))
    assert len(log) > 200_000_000
    assert capped_rules(project, log) == {"read-before-wait"}


@pytest.mark.parametrize("after", ["", "#late = 1\n"])
def test_a_resource_blob_is_copied_only_a_few_times(project, after):
    blob = f'{{-#\n  dialect_resources: {{ builtin: {{ w: "0x{"0A" * 5_000_000}" }} }}\n#-}}\n'
    text = project.kernel(racy=True) + blob + after
    rules(project.kernel(racy=True))  # loads the libraries
    tracemalloc.start()
    try:
        assert rules(text) == {"read-before-wait"}
        assert tracemalloc.get_traced_memory()[1] < 6 * len(blob)
    finally:
        tracemalloc.stop()
