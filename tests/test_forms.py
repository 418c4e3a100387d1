"""A kernel in two files with one stem, and the entries of Triton's cache."""

import json

import pytest

from asynclint import FileResult, Finding, Kernel, check_paths, check_text
from asynclint.checks.rules import RULES
from asynclint.project.forms import join_forms
from asynclint.source.text import Location, Origin

# One wave fills 256 bytes, and reads 256 bytes at `offset`. With a count of 1 it does not wait.
IR = """\
target triple = "amdgcn-amd-amdhsa"
@smem = external addrspace(3) global [0 x i8]
define amdgpu_kernel void @{name}(ptr addrspace(1) %in, i32 %n) "target-cpu"="{chip}" {size} {{
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %from = getelementptr i32, ptr addrspace(1) %in, i32 %tid
  {assume}
  call void @llvm.amdgcn.load.async.to.lds.p1(
    ptr addrspace(1) %from, ptr addrspace(3) @smem, i32 4, i32 0, i32 0)
  call void @llvm.amdgcn.asyncmark()
  %small = icmp slt i32 %n, {least}
  br i1 %small, label %read, label %wait
wait:
  call void @llvm.amdgcn.wait.asyncmark(i16 {count})
  br label %read
read:
  {extra}
  %at = getelementptr i32, ptr addrspace(3) @smem, i32 %tid
  %value = load i32, ptr addrspace(3) %at
  store i32 %value, ptr addrspace(1) %from
  call void @llvm.amdgcn.wait.asyncmark(i16 0)
  ret void
}}
declare void @unknown(ptr addrspace(3))
"""
ASSEMBLY = """\
	.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
	.globl k
	.type k,@function
k:
	s_load_dwordx2 s[2:3], s[0:1], 0x0
	s_load_dword s4, s[0:1], 0x8
	v_lshlrev_b32_e32 v1, 2, v0
	s_mov_b32 m0, 0
	s_waitcnt lgkmcnt(0)
	global_load_lds_dword v1, s[2:3]
	s_cmp_lt_i32 s4, {least}
	s_cbranch_scc1 .Lread
	s_waitcnt vmcnt({count})
.Lread:
	{extra}
	ds_read_b32 v2, v1
	s_waitcnt vmcnt(0) lgkmcnt(0)
	global_store_dword v1, v2, s[2:3]
	s_endpgm
	.amdhsa_kernel k
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
	.end_amdhsa_kernel
	.amdgpu_metadata
---
amdhsa.kernels:
  - .args:
      - {{.offset: 0, .size: 8, .value_kind: global_buffer}}
      - {{.offset: 8, .size: 4, .value_kind: by_value}}
    .name: k
    .symbol: k.kd
    .max_flat_workgroup_size: 64
    .wavefront_size: 64
...
	.end_amdgpu_metadata
"""
NEVER = -(2**31)  # nothing is less, so the wait is never skipped
STATES = {
    "proved": {},
    "faulty": {"count": 1},
    "undecided": {"extra": "unknown"},
}


def ir(count=0, least=NEVER, extra="", assume="", name="k", chip="gfx950", threads=64):
    size = f'"amdgpu-flat-work-group-size"="{threads},{threads}"' if threads else ""
    extra = extra and "call void @unknown(ptr addrspace(3) @smem)"
    return IR.format(count=count, least=least, extra=extra, assume=assume, name=name, chip=chip, size=size)


def assembly(count=0, least=NEVER, extra=""):
    return ASSEMBLY.format(count=count, least=least, extra=extra and "s_swappc_b64 s[30:31], s[8:9]")


def assuming(comparison):
    return f"%holds = icmp {comparison}\n  call void @llvm.assume(i1 %holds)"


def outcome(project, **options):
    """The verdicts, and the suffix, rule and level of each finding."""
    files = check_paths([project.root], **options)
    findings = [
        (file.path.rpartition(".")[2], each.rule, each.level)
        for file in files
        for each in file.findings
        if each.rule not in ("ineffective-wait", "assumed-target")
    ]
    return [kernel.verdict for file in files for kernel in file.kernels], findings


@pytest.mark.parametrize("state", STATES)
def test_each_form_alone_has_its_verdict(state):
    for text in (ir(**STATES[state]), assembly(**STATES[state])):
        assert [kernel.verdict for kernel in check_text(text).kernels] == [state]


@pytest.mark.parametrize(
    ("early", "late", "verdict", "findings"),
    [
        ("proved", "proved", "proved", []),
        ("faulty", "faulty", "faulty", [("ll", "read-before-wait", "error")]),
        ("faulty", "proved", "faulty", [("ll", "read-before-wait", "error")]),
        ("proved", "faulty", "faulty", [("s", "read-before-wait", "error")]),
        ("undecided", "proved", "proved", []),
        ("proved", "undecided", "proved", [("s", "undecided", "note")]),
        ("undecided", "undecided", "undecided", [("ll", "undecided", "warning")]),
        (
            "undecided",
            "faulty",
            "faulty",
            [("ll", "undecided", "warning"), ("s", "read-before-wait", "error")],
        ),
    ],
)
def test_two_forms_are_one_kernel(project, early, late, verdict, findings):
    project.write("k.ll", ir(**STATES[early]))
    project.write("k.s", assembly(**STATES[late]))
    assert outcome(project) == ([verdict], findings)


def form(verdict, rule=None, *lines):
    """A result with one finding, at a chain of source lines."""
    place = Location(1, 1, 1, 2, tuple(Origin("k.py", line, 1) for line in lines))
    findings = (Finding(rule, RULES[rule].level, "", place, function="k"),) if rule else ()
    return FileResult("", findings, (Kernel("k", place, ("gfx950",), 1, verdict),))


@pytest.mark.parametrize(
    ("early", "late", "counts"),
    [
        (("undecided", "fragile-wait"), ("proved",), [0, 0]),
        (("undecided", "fragile-wait"), ("faulty", "pending-at-barrier"), [0, 1]),
        (("undecided", "fragile-wait"), ("faulty", "outstanding-at-exit"), [1, 1]),
        (("undecided", "fragile-wait"), ("undecided", "undecided"), [1, 1]),
        (("undecided", "undecided"), ("no-transfers",), [1, 0]),
        (("undecided", "syntax-error"), ("proved",), [1, 0]),
        (("proved",), ("proved", "ineffective-wait"), [0, 0]),
        (("faulty", "read-before-wait", 5, 20), ("faulty", "read-before-wait", 5), [1, 0]),
        (("faulty", "read-before-wait", 5, 20), ("faulty", "missing-barrier", 5, 20), [1, 0]),
        (("faulty", "read-before-wait", 5, 20), ("faulty", "read-before-wait", 5, 21), [1, 1]),
        (("faulty", "read-before-wait", 5), ("faulty", "lds-out-of-bounds", 5), [1, 1]),
        (("faulty", "read-before-wait", 5), ("faulty", "overwrite-in-use"), [1, 1]),
    ],
)
def test_which_findings_each_form_keeps(early, late, counts):
    assert [len(file.findings) for file in join_forms(form(*early), form(*late))] == counts


@pytest.mark.parametrize(
    ("path", "differences"),
    [("other.ll", {}), ("folder/k.ll", {}), ("k.ll", {"name": "other"}), ("k.ll", {"chip": "gfx942"})],
)
def test_the_assembly_of_another_kernel_or_chip_settles_nothing(project, path, differences):
    project.write(path, ir(extra="unknown", **differences))
    project.write("k.s", assembly())
    verdicts, findings = outcome(project)
    assert (sorted(verdicts), findings) == (["proved", "undecided"], [("ll", "undecided", "warning")])


@pytest.mark.parametrize(
    ("stated", "verdict"),
    [
        (assuming("sge i32 %n, 8"), "proved"),
        (assuming("eq i32 %n, 8"), "proved"),
        (assuming("sge i32 %n, 7"), "faulty"),
        (assuming("ne i32 %n, 7"), "faulty"),
        ("", "faulty"),
        # It holds on one path only.
        (
            "%big = icmp sgt i32 %n, 0\n br i1 %big, label %a, label %b\n"
            f"a:\n {assuming('sge i32 %n, 8')}\n br label %b\nb:",
            "faulty",
        ),
    ],
)
def test_the_assumptions_of_the_ir_hold_for_the_assembly(project, stated, verdict):
    project.write("k.ll", ir(assume=stated))
    project.write("k.s", assembly(least=8))
    assert outcome(project)[0] == [verdict]


def test_the_users_assumption_reaches_the_assembly_by_the_irs_name(project):
    project.write("k.ll", ir(least=8))
    project.write("k.s", assembly(least=8))
    assert project.run("check", ".", "--assume", "n >= 8").returncode == 0
    assert project.run("check", ".", "--assume", "n >= 7").returncode == 1


def test_divisibility_is_stated_in_the_arguments_own_units(project):
    text = """
        llvm.mlir.global external @tile() {addr_space = 3 : i32} : !llvm.array<256 x i8>
        llvm.func @k(%a: !llvm.ptr<1>, %n: i32 {tt.divisibility = 16 : i32}, %m: i32)
            attributes {rocdl.kernel} {
          %below = llvm.icmp "slt" %m, %n : i32
          llvm.intr.assume %below : i1
          %tile = llvm.mlir.addressof @tile : !llvm.ptr<3>
          rocdl.global.load.async.lds %a, %tile, 4, 0, 0 : !llvm.ptr<1>, !llvm.ptr<3>
          llvm.return
        }"""
    (kernel,) = check_text(text, chipsets=["gfx950"], workgroup_size=64).kernels
    assert len(kernel.stated) == 2
    for n in range(-33, 34):
        for m in range(-33, 34):
            holds = all(eval(each, {"arg1": n, "arg2": m}) for each in kernel.stated)
            assert holds == (n % 16 == 0 and m < n)


def test_a_baseline_of_the_ir_accepts_no_race_of_the_assembly(project):
    project.write("k.ll", ir(count=1))
    project.write("k.s", assembly())
    project.run("check", ".", "--write-baseline", "accepted.json")
    assert project.run("check", ".", "--baseline", "accepted.json").returncode == 0
    project.write("k.s", assembly(count=1))
    assert project.run("check", ".", "--baseline", "accepted.json").returncode == 1


def test_a_fix_of_the_ir_does_not_hide_the_race_in_the_assembly(project):
    project.write("k.ll", ir(count=1))
    project.write("k.s", assembly(count=1)).chmod(0o444)
    done = project.run("check", ".", "--fix", "--format", "concise")
    assert done.returncode == 1
    assert [line.partition(":")[0] for line in done.stdout.splitlines() if "error" in line] == ["k.s"]


def write_entry(project, **metadata):
    defaults = {"name": "k", "target": {"backend": "hip", "arch": "gfx950"}, "warp_size": 64}
    project.write("entry/k.llir", ir(threads=None))
    project.write("entry/k.json", json.dumps(defaults | metadata))


@pytest.mark.parametrize(
    ("num_warps", "shared", "rules"),
    [(1, 256, set()), (1, 128, {"lds-out-of-bounds"}), (2, 512, {"conflicting-writes"})],
)
def test_a_cache_entry_has_the_size_and_lds_of_its_metadata(project, num_warps, shared, rules):
    write_entry(project, num_warps=num_warps, shared=shared)
    found = set(project.rules("entry", "--ignore", "ineffective-wait"))
    assert found >= rules and bool(found) == bool(rules)


def test_an_entry_that_cannot_be_launched_is_left_out(project):
    write_entry(project, num_warps=1, shared=1 << 20)
    done = project.run("check", "entry")
    assert (done.returncode, done.stdout) == (0, "")
    assert "Left out 1 kernel that the chip has no room to launch." in done.stderr


def test_damaged_metadata_is_named(project):
    write_entry(project)
    project.write("entry/k.json", '{"name": ')
    done = project.run("check", "entry")
    assert done.returncode == 2
    assert "entry/k.json is not JSON" in done.stderr
