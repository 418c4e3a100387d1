"""Transfers in forms that are not read never pass, and the message says what to give instead."""

import pytest

from asynclint.api import UsageError, check_paths, check_text
from asynclint.frontends.mlir.syntax.chunks import may_hold_transfers
from tests.conftest import Project

ATOM = "!fly.copy_atom<!fly_rocdl.{}<32>, 32>".format
OPS = {
    "%t = ttg.async_copy_global_to_local %a, %a : !x -> !x": "MLIR_ENABLE_DUMP",
    '%t = "amdg.buffer_load_to_local"(%a) : (!x) -> !x': "MLIR_ENABLE_DUMP",
    "%t = amdgpu.buffer_load_to_local %a[%a] into %a : !x": "MLIR_ENABLE_DUMP",
    "%t = amdg.async_tdm_gather %a[%a] to %a : !x": "MLIR_ENABLE_DUMP",
    "amdg.async_tdm_copy_local_to_global %a from %a : !x": "MLIR_ENABLE_DUMP",
    "iree_gpu.async_dma %a to %a : !x, !x": "iree-convert-to-rocdl",
    f"fly.copy(%a, %a, %a) : ({ATOM('cdna3.buffer_copy_lds')}) -> ()": "reconcile_unrealized_casts",
    f"fly.copy_atom_call(%a) : ({ATOM('gfx1250.tdm')}) -> ()": "reconcile_unrealized_casts",
    "memref.dma_start %a[], %a[], %a, %a[] : memref<f32>, memref<f32, 3>, memref<i32>": "lowers it",
    "waveasm.buffer_load_dwordx4_lds %a : !x": "`rocdl` ops",
}
LANGUAGES = {
    "a Git LFS pointer": "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 7\n",
    "Python": '"""A kernel."""\nimport triton\nIR = """\nmodule {}\n"""\n',
    "HIP or C++": "// A kernel.\n#include <hip/hip_runtime.h>\n",
}


def function(op, name="early"):
    return f"func.func @{name}(%a: !x) {{\n  {op}\n  return\n}}\n"


def verdicts(result):
    return {kernel.name: kernel.verdict for kernel in result.kernels}


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("beside", ["", Project.kernel()], ids=["alone", "mixed"])
def test_an_unlowered_transfer_is_undecided(op, beside):
    result = check_text(beside + function(op))
    (finding,) = result.findings
    assert (finding.rule, finding.function) == ("undecided", "early")
    assert OPS[op] in finding.remedy
    assert verdicts(result) == {"early": "undecided"} | ({"k": "proved"} if beside else {})


@pytest.mark.parametrize(
    "op",
    [
        "// iree_gpu.async_dma %a",
        "%t = amdg.async_tdm_wait {num = 0 : i32}",
        f"fly.copy(%a) : ({ATOM('cdna3.buffer_copy')}) -> ()",
        "memref.dma_start %a[], %a[], %a, %a[] : memref<f32>, memref<f32, 1>, memref<i32>",
    ],
)
def test_a_near_miss_is_no_transfer(op):
    assert check_text(function(op)).findings == ()


def test_an_atom_may_have_an_alias():
    text = f"!atom = {ATOM('cdna4.global_load_async_lds')}\n" + function("fly.copy(%a) : (!atom) -> ()")
    assert verdicts(check_text(text)) == {"early": "undecided"}


def test_a_kernel_that_calls_one_is_neither_proved_nor_tuned():
    kernel = Project.kernel().replace("asyncmark 1", "asyncmark 0")
    kernel = kernel.replace("memref.store %v, %a[%tid] : !src", "")  # it would need the strict wait
    assert "overstrict-wait" in {each.rule for each in check_text(kernel, select=["ALL"]).findings}
    helper = "  func.func private @helper() {\n    iree_gpu.async_dma\n    return\n  }\n  gpu.func"
    text = kernel.replace("  gpu.func", helper).replace(
        "    %c0 =", "    func.call @helper() : () -> ()\n    %c0 ="
    )
    result = check_text(text, select=["ALL"])
    assert verdicts(result) == {"k": "undecided"}
    assert "overstrict-wait" not in {finding.rule for finding in result.findings}


@pytest.mark.parametrize("name", LANGUAGES)
def test_another_language_is_refused_or_undecided(project, name):
    path = project.write("k.mlir", "\ufeff" + LANGUAGES[name].replace("\n", "\r\n"))
    with pytest.raises(UsageError, match="not MLIR") as refusal:
        check_paths(path)
    assert f"is {name}," in str(refusal.value)
    project.write("k.mlir", f"{LANGUAGES[name]}// -----\n{project.kernel(racy=True)}")
    part, race = check_paths(path)[0].findings
    assert (part.rule, name in part.message, race.rule) == ("undecided", True, "read-before-wait")


def test_the_suffix_counts_only_if_the_text_does_not_tell(project):
    with pytest.raises(UsageError, match="is Python"):
        check_paths(project.write("a.py", "launch(1)\n"))
    assert verdicts(check_paths(project.write("b.py", project.kernel()))[0]) == {"k": "proved"}


@pytest.mark.parametrize(
    "line",
    [
        "BUFFER_LOAD_DWORD $0, $1, 0 OFFEN LDS",
        "TENSOR_LOAD_TO_LDS $0, $1",
        "tensor_store_from_lds $0, $1",
        "CLUSTER_LOAD_ASYNC_TO_LDS_B32 $0, $1, off",
    ],
)
def test_the_quick_test_sees_inline_assembly(line):
    assert may_hold_transfers(f'llvm.inline_asm has_side_effects "{line}", "v,s"')
