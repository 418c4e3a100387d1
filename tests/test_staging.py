"""`--all-kernels` and `unwritten-read`, in each language. `fixtures/` has more kernels in MLIR."""

from pathlib import Path

import pytest

from asynclint import check_text, fix_text

FIXTURES = Path(__file__).parent.parent / "fixtures"
# Threads below n store a word. Each then reads its peer's, and keeps it if that is below n.
LLVM = """\
target triple = "amdgcn-amd-amdhsa"
@tile = internal addrspace(3) global [128 x float] poison
define amdgpu_kernel void @k(ptr addrspace(1) %a, i32 %n) #0 {
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %inside = icmp ult i32 %tid, %n
  br i1 %inside, label %write, label %read
write:
  %own = getelementptr float, ptr addrspace(3) @tile, i32 %tid
  store float 1.0, ptr addrspace(3) %own
  br label %read
read:
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  %peer = xor i32 %tid, 127
  %at = getelementptr float, ptr addrspace(3) @tile, i32 %peer
  %v = load float, ptr addrspace(3) %at
  %keep = icmp ult i32 %peer, %n
  %kept = select i1 %keep, float %v, float 0.0
  store float %kept, ptr addrspace(1) %a
  ret void
}
attributes #0 = { "target-cpu"="gfx942" "amdgpu-flat-work-group-size"="128,128" }
"""
ASSEMBLY = """\
.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
k:
  s_load_dwordx4 s[4:7], s[0:1], 0x0
  v_lshlrev_b32 v1, 2, v0
  s_waitcnt lgkmcnt(0)
  v_cmp_gt_u32 vcc, s6, v0
  s_and_saveexec_b64 s[2:3], vcc
  ds_write_b32 v1, v0
  s_mov_b64 exec, s[2:3]
  s_waitcnt lgkmcnt(0)
  s_barrier
  v_xor_b32 v2, 0x7f, v0
  v_lshlrev_b32 v3, 2, v2
  ds_read_b32 v3, v3
  v_cmp_gt_u32 vcc, s6, v2
  s_waitcnt lgkmcnt(0)
  v_cndmask_b32 v4, 0, v3, vcc
  global_store_dword v1, v4, s[4:5]
  s_endpgm
.amdhsa_kernel k
  .amdhsa_group_segment_fixed_size 512
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.kernels:
  - .name: k
    .symbol: k.kd
    .reqd_workgroup_size: [128, 1, 1]
    .args:
      - {.offset: 0, .size: 8, .value_kind: global_buffer}
      - {.offset: 8, .size: 4, .value_kind: by_value, .name: n}
.end_amdgpu_metadata
"""
SELECT = "  v_cndmask_b32 v4, 0, v3, vcc\n"
NO_BARRIER = [LLVM.replace("call void @llvm.amdgcn.s.barrier()", ""), ASSEMBLY.replace("s_barrier", "")]
WRONG_MASK = [LLVM.replace("i1 %keep", "i1 %inside"), ASSEMBLY.replace("s6, v2", "s6, v0")]
LANGUAGES = ["llvm", "assembly"]
EVERYTHING = {"all_kernels": True, "extend_select": ["unwritten-read"]}


def outcome(text, **options):
    result = check_text(text, **options)
    rules = [each.rule for each in result.findings if each.level != "note"]
    return [kernel.verdict for kernel in result.kernels], rules


@pytest.mark.parametrize("text", [LLVM, ASSEMBLY], ids=LANGUAGES)
def test_a_correct_kernel_is_proved(text):
    assert outcome(text, **EVERYTHING) == (["proved"], [])


@pytest.mark.parametrize("text", NO_BARRIER, ids=LANGUAGES)
def test_a_race_with_no_transfer_needs_the_option(text):
    assert outcome(text) == ([], [])
    assert outcome(text, all_kernels=True) == (["faulty"], ["missing-barrier"])


@pytest.mark.parametrize("text", WRONG_MASK, ids=LANGUAGES)
def test_an_unwritten_read_needs_its_rule_selected(text):
    assert outcome(text, all_kernels=True) == (["proved"], [])
    assert outcome(text, **EVERYTHING) == (["faulty"], ["unwritten-read"])


@pytest.mark.parametrize("text", WRONG_MASK, ids=LANGUAGES)
def test_the_assumption_that_the_help_offers_settles_it(text):
    (finding,) = (each for each in check_text(text, **EVERYTHING).findings if each.witness)
    assert "--assume 'n >= 128'" in finding.remedy
    assert outcome(text, assume=["n >= 128"], **EVERYTHING) == (["proved"], [])


@pytest.mark.parametrize(
    ("enabled", "rules"),
    [("s_andn2_b64 exec, exec, vcc", []), ("s_and_b64 exec, exec, vcc", ["unwritten-read"])],
)
def test_a_register_is_replaced_only_in_the_active_lanes(enabled, rules):
    overwrite = f"v_mov_b32 v4, v3\n{enabled}\nv_mov_b32 v4, 0\ns_mov_b64 exec, s[2:3]\n"
    assert outcome(ASSEMBLY.replace(SELECT, overwrite), **EVERYTHING)[1] == rules


def test_a_kernel_with_no_lds_is_not_checked():
    text = "gpu.module @m {\n gpu.func @k() kernel {\n gpu.barrier\n gpu.return\n }\n}\n"
    result = check_text(text + "func.func @host() {\n return\n}\n", all_kernels=True)
    assert ([(each.name, each.verdict) for each in result.kernels], result.findings) == (
        [("k", "no-transfers")],
        (),
    )


def test_the_code_of_the_host_is_left_out():
    text = 'target triple = "x86_64-unknown-linux-gnu"\ndefine void @main() {\n  ret void\n}\n'
    assert outcome(text, all_kernels=True) == ([], [])


def test_fixes_mend_such_a_kernel_and_keep_the_barriers_that_it_needs():
    text = (FIXTURES / "staged/through-registers.mlir").read_text()
    fixed = fix_text(text, all_kernels=True, extend_select=["redundant-barrier"])
    assert [kernel.verdict for kernel in fixed.result.kernels] == ["proved"] * 3
    assert fixed.text.partition("@two_barriers")[2] == text.partition("@two_barriers")[2]


def test_the_flag_beats_the_setting(project):
    project.write("k.ll", NO_BARRIER[0])
    assert [project.run("check", ".", *flags).returncode for flags in ([], ["--all-kernels"])] == [0, 1]
    project.write("asynclint.toml", "all-kernels = true")
    assert [project.run("check", ".", *flags).returncode for flags in ([], ["--no-all-kernels"])] == [1, 0]


def test_a_block_past_the_first_counts_only_in_a_stated_grid():
    text = """gpu.module @m [#rocdl.target<chip = "gfx942">] {
      gpu.func @k(%out: memref<1xf32>) workgroup(%cell: memref<1xf32, 3>) kernel
          attributes {known_block_size = array<i32: 1, 1, 1>} {
        %c0 = arith.constant 0 : index
        %one = arith.constant 1.0 : f32
        %block = gpu.block_id x
        %is_first = arith.cmpi eq, %block, %c0 : index
        scf.if %is_first {
          memref.store %one, %cell[%c0] : memref<1xf32, 3>
        }
        %v = memref.load %cell[%c0] : memref<1xf32, 3>
        memref.store %v, %out[%c0] : memref<1xf32>
        gpu.return
      }
    }"""
    assert outcome(text, **EVERYTHING)[1] == []
    stated = text.replace("attributes {", "attributes {known_grid_size = array<i32: 2, 1, 1>, ")
    assert outcome(stated, **EVERYTHING)[1] == ["unwritten-read"]
