"""`--assume` and its setting: what they take, what they refuse, and what they do to a verdict."""

from itertools import product
from pathlib import Path

import pytest

from asynclint import UsageError, check_text
from asynclint.target.assumptions import parse_assumption

# It races exactly where its first integer is less than its second.
MLIR = """\
#steps = loc("steps"("k.py":1:0))
!src = memref<?xf32, #gpu.address_space<global>>
!lds = memref<64xf32, #gpu.address_space<workgroup>>
gpu.module @m [#rocdl.target<chip = "gfx942">] {
  gpu.func @gemm(%a: !src loc("k.py":1:0), %x: i32 loc(#steps), %y: i32 loc("least"("k.py":1:0)), %f: f32)
      workgroup(%tile: !lds) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : index
    %tid = gpu.thread_id x
    amdgpu.gather_to_lds async %a[%tid], %tile[%c0] : f32, !src, !lds
    rocdl.asyncmark
    %waits = arith.cmpi sge, %x, %y : i32
    scf.if %waits {
      rocdl.wait.asyncmark 0
    }
    %v = memref.load %tile[%tid] : !lds
    memref.store %v, %a[%tid] : !src
    rocdl.wait.asyncmark 0
    gpu.return
  }
}
"""
LLVM = """\
target triple = "amdgcn-amd-amdhsa"
@tile = internal addrspace(3) global [64 x float] poison
define amdgpu_kernel void @gemm(ptr addrspace(1) %a, i32 %x, i32 %y) #0 {
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  call void @llvm.amdgcn.global.load.async.lds(ptr addrspace(1) %a,
      ptr addrspace(3) @tile, i32 4, i32 0, i32 0)
  call void @llvm.amdgcn.asyncmark()
  %waits = icmp sge i32 %x, %y
  br i1 %waits, label %wait, label %read
wait:
  call void @llvm.amdgcn.wait.asyncmark(i16 0)
  br label %read
read:
  %at = getelementptr float, ptr addrspace(3) @tile, i32 %tid
  %v = load float, ptr addrspace(3) %at
  store float %v, ptr addrspace(1) %a
  call void @llvm.amdgcn.wait.asyncmark(i16 0)
  ret void
}
attributes #0 = { "target-cpu"="gfx942" "amdgpu-flat-work-group-size"="64,64" }
"""
ASSEMBLY = """\
.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
gemm:
  s_load_dwordx4 s[4:7], s[0:1], 0x0
  v_lshlrev_b32 v1, 2, v0
  s_mov_b32 m0, 0
  s_waitcnt lgkmcnt(0)
  global_load_lds_dword v1, s[4:5]
  s_cmp_ge_i32 s6, s7
  s_cbranch_scc0 .Lread
  s_waitcnt vmcnt(0)
.Lread:
  ds_read_b32 v2, v1
  s_waitcnt vmcnt(0) lgkmcnt(0)
  global_store_dword v1, v2, s[4:5]
  s_endpgm
.amdhsa_kernel gemm
  .amdhsa_group_segment_fixed_size 256
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.kernels:
  - .name: gemm
    .symbol: gemm.kd
    .reqd_workgroup_size: [64, 1, 1]
    .args:
      - {.offset: 0, .size: 8, .value_kind: global_buffer}
      - {.offset: 8, .size: 4, .value_kind: by_value, .name: x}
      - {.offset: 12, .size: 4, .value_kind: by_value, .name: y}
.end_amdgpu_metadata
"""
every_language = pytest.mark.parametrize("text", [MLIR, LLVM, ASSEMBLY], ids=["mlir", "llvm", "assembly"])


def verdict(text, *assume):
    (kernel,) = check_text(text, assume=assume).kernels
    return kernel.verdict


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("a >= 2", lambda a, b: a >= 2),
        ("%a - %b > 1", lambda a, b: a - b > 1),
        ("2 * (a + 1) <= -b * 3", lambda a, b: 2 * (a + 1) <= -b * 3),
        ("0 < a < b", lambda a, b: 0 < a < b),
        ("a != b", lambda a, b: a != b),
        ("a == 0x2", lambda a, b: a == 2),
        ("%a % 4 == 0", lambda a, b: a % 4 == 0),
        ("1 != (b - a) % 3", lambda a, b: (b - a) % 3 != 1),
    ],
)
def test_an_assumption_means_what_python_does(text, meaning):
    def holds(each, values):
        value = each.constant + sum(factor * values[name] for name, factor in each.factors)
        value = value % each.modulus if each.modulus else value
        return {">=": value >= 0, "==": value == 0, "!=": value != 0}[each.relation]

    parsed = parse_assumption(text)
    for a, b in product(range(-6, 7), repeat=2):
        assert all(holds(each, {"a": a, "b": b}) for each in parsed) == meaning(a, b)


@pytest.mark.parametrize(
    "text",
    [
        *("", "x", "x = 1", "x >=", "x * y > 0", "x / 2 > 0", "x > 1.5", "x in y", "x > 0 or y > 0", "1 > 0"),
        *("x % 0 == 0", "x % 4 == 4", "x % y == 0", "x % 4 > 1", "x - x == 0", "x > 2 ** 3", "x > True"),
        *("open('made', 'w') > 0", "x > \0", "x > " + "9" * 30, "-" * 5000 + "x > 0", "(" * 300 + "x"),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_other_forms_are_refused(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="cannot assume"):
        verdict(MLIR, text)
    assert not list(Path().iterdir())


@every_language
def test_an_assumption_settles_a_kernel(text):
    assert verdict(text) == verdict(text, "x - y >= -1") == "faulty"
    assert verdict(text, "x >= y") == verdict(text, "arg1 >= 5", "arg2 <= 5") == "proved"


def test_a_location_names_an_argument():
    assert verdict(MLIR, "steps >= least") == "proved"


def test_a_part_of_an_argument_has_a_name():
    size = "%n = memref.dim %a, %c0 : !src\n%waits = arith.cmpi sgt, %n, %c0 : index"
    text = MLIR.replace("%waits = arith.cmpi sge, %x, %y : i32", size)
    assert verdict(text) == "faulty"
    assert verdict(text, "a.size[0] > 0") == verdict(text, "arg0.size[0] > 0") == "proved"


@every_language
def test_a_witness_meets_every_assumption(text):
    findings = check_text(text, assume=["x >= 1000", "x % 384 == 0", "y - x >= 700", "y % 7 == 3"]).findings
    (witness,) = (each.witness for each in findings if each.rule == "read-before-wait")
    values = {name.lstrip("%"): value for name, value in witness.values}
    x, y = values["x"], values["y"]
    assert (x >= 1000, x % 384, y - x >= 700, y % 7) == (True, 0, True, 3)


def test_an_assumption_that_no_value_of_the_type_meets_proves_nothing():
    assert verdict(MLIR, "x > 5000000000") == "undecided"


@pytest.mark.parametrize(
    ("assumptions", "message"),
    [
        (["x > 3", "y > 0", "x < 2"], "`x > 3` and `x < 2` contradict each other"),
        (["x % 4 == 1", "x % 2 == 0"], "contradict each other"),
        (["2 * x == 1"], "`2 * x == 1` can never hold"),
        (["steps > 3", "arg1 < 2"], "contradict each other in `@gemm`"),
        (["step > 0"], "names `step`, which is not an integer argument of any kernel; there are `steps`"),
        (["f > 0"], "names `f`, which is not an integer argument"),
        (["arg9 > 0"], "names `arg9`"),
    ],
)
def test_the_command_refuses(assumptions, message, project):
    project.write("k.mlir", MLIR)
    done = project.run("check", "k.mlir", *(f"--assume={each}" for each in assumptions))
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    with pytest.raises(UsageError):
        verdict(MLIR, *assumptions)


def test_one_kernel_of_a_run_with_the_argument_is_enough(project):
    project.write("k.mlir", MLIR)
    project.write("other.mlir", project.kernel())
    assert project.run("check", ".", "--assume", "x >= y").returncode == 0
    assert project.run("check", ".").returncode == 1  # the cache keeps the two apart


def test_the_setting_goes_by_kernel_name_and_adds_to_the_flags(project):
    project.write("k.mlir", MLIR)
    project.write("asynclint.toml", '[assume]\n"attn*" = ["x >= y", "heads > 0"]\n"ge?m" = ["x >= 9"]\n')
    assert project.run("check", ".").returncode == 1
    assert project.run("check", ".", "--assume", "y <= 9").returncode == 0
    assert project.run("check", ".", "--assume", "x < 9").returncode == 2
    project.write("asynclint.toml", 'assume = ["x >= y"]')
    assert "in `assume`: expected a table" in project.run("check", ".").stderr
