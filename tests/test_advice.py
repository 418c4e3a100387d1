"""What a finding tells its reader: its rule, its copies, and advice that can be typed where it is shown."""

import re
from importlib import import_module
from pathlib import Path

import pytest

import asynclint
from asynclint.checks.digests import OPERATIONS
from asynclint.checks.rules import RULES
from asynclint.project.baseline import apply_baseline, read_baseline, write_baseline
from asynclint.symbolic.arithmetic import CONSTRUCTORS
from asynclint.symbolic.substitution import CROSS_LANE

FIXTURES = Path(__file__).parent.parent / "fixtures"
STORED = Path(__file__).with_name("baselines")
MARK = "rocdl.asyncmark"


def kernel(*body, chip="gfx950", threads=64):
    lines = "\n".join(body)
    return f"""\
!src = memref<4096xf32, #gpu.address_space<global>>
!lds = memref<1024xf32, #gpu.address_space<workgroup>>
gpu.module @m [#rocdl.target<chip = "{chip}">] {{
gpu.func @k(%a: !src, %out: !src, %n: index, %m: index) workgroup(%pool: !lds) kernel
    attributes {{known_block_size = array<i32: {threads}, 1, 1>}} {{
%tid = gpu.thread_id x
{"".join(f"%c{n} = arith.constant {n} : index " for n in (0, 1, 3, 64, 128, 192))}
{lines}
gpu.return
}} loc("k.py":2:1)
}}
"""


def at(*lines):
    """A location in k.py, from the innermost call outwards."""
    inner, *outer = lines
    own = f'"k.py":{inner}:1'
    return f" loc(callsite({own} at {at(*outer)[5:-1]}))" if outer else f" loc({own})"


def fill(start, place=""):
    return f"amdgpu.gather_to_lds async %a[%tid], %pool[%c{start}] : f32, !src, !lds{place}"


def read(name, index="%tid", place=""):
    return f"%{name} = memref.load %pool[{index}] : !lds{place}\nmemref.store %{name}, %out[%tid] : !src"


def loud(text, **options):
    return [each for each in asynclint.check_text(text, **options).findings if each.level != "note"]


def example(rule, heading):
    return re.findall(r"```mlir\n(.*?)```", RULES[rule].markdown.split(f"## {heading}")[1], re.DOTALL)[0]


def left_by(tmp_path, old, new, rename=lambda finding: finding):
    path, before = str(tmp_path / "base.json"), asynclint.check_text(old)
    before = before._replace(findings=tuple(map(rename, before.findings)))
    write_baseline(path, [before], lambda _: old.split("\n"))
    (file,) = apply_baseline(
        read_baseline(path), [asynclint.check_text(new)], lambda _: new.split("\n")
    ).files
    return [each.rule for each in file.findings if each.level != "note"]


# pending-at-barrier

PENDING = example("pending-at-barrier", "Bad")
NO_BARRIER = PENDING.replace("rocdl.s.barrier", "")


def test_only_a_race_across_a_barrier_is_pending():
    assert [(each.rule, each.base_rule) for each in loud(PENDING)] == [
        ("pending-at-barrier", "overwrite-in-use")
    ]
    assert [each.rule for each in loud(NO_BARRIER)] == ["overwrite-in-use"]


def test_a_baseline_accepts_a_pending_access_under_its_former_rule(tmp_path):
    assert (
        left_by(tmp_path, PENDING, PENDING, lambda each: each._replace(rule=each.base_rule or each.rule))
        == []
    )


def test_a_released_baseline_accepts_a_pending_access(project):
    """asynclint 0.1.0 wrote it."""
    assert "overwrite-in-use" in (STORED / "format-1-pending.json").read_text()
    assert project.rules(str(STORED / "pending.txt")) == ["pending-at-barrier"]
    assert (
        project.rules(str(STORED / "pending.txt"), "--baseline", str(STORED / "format-1-pending.json")) == []
    )


def test_an_accepted_pending_access_does_not_excuse_a_lost_barrier(tmp_path):
    assert left_by(tmp_path, PENDING, NO_BARRIER) == ["overwrite-in-use"]


def test_each_operation_has_a_place_in_the_stored_digests():
    import_module("asynclint.frontends.amdgcn.module")  # it has operations of its own
    assert {*CONSTRUCTORS, *CROSS_LANE} <= set(OPERATIONS)


# fragile-wait

FRAGILE = example("fragile-wait", "Bad")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["fragile-wait"]),
        ({"select": ["read-before-wait"]}, ["fragile-wait"]),  # the selected race may hide behind it
        ({"ignore": ["fragile-wait"]}, []),
    ],
)
def test_a_fragile_wait_leaves_its_kernel_undecided_whatever_is_selected(options, expected):
    assert [each.verdict for each in asynclint.check_text(FRAGILE, **options).kernels] == ["undecided"]
    assert [each.rule for each in loud(FRAGILE, **options)] == expected


def test_an_accepted_fragile_wait_returns_when_the_traffic_changes(tmp_path):
    assert left_by(tmp_path, FRAGILE, f"// moved\n\n{FRAGILE}") == []
    changed = FRAGILE.replace("gpu.return", "rocdl.s.barrier\ngpu.return")
    assert left_by(tmp_path, FRAGILE, changed) == ["fragile-wait"]


# Unrolled copies


def unrolled(*counts):
    steps = (
        (fill(0, at(3)), MARK, f"rocdl.wait.asyncmark {count}{at(4)}", read(f"v{n}", place=at(5)))
        for n, count in enumerate(counts)
    )
    return kernel(
        *(line for step in steps for line in (*step, "rocdl.wait.asyncmark 0", "amdgpu.lds_barrier"))
    )


def errors(project, *arguments):
    return [each for each in project.findings(*arguments) if each["level"] == "error"]


def test_copies_are_one_finding_that_names_them_all(project):
    project.write("k.mlir", unrolled(1, 1, 1))
    (finding,) = errors(project, "k.mlir")
    reads = {n for n, line in enumerate(unrolled(1, 1, 1).split("\n"), 1) if "memref.load" in line}
    assert finding["copies"] == 3
    assert reads <= {each["location"]["line"] for each in (finding, *finding["related"])}
    assert ": 1 error" in project.run("check", "k.mlir").stderr


def test_copies_that_fail_at_different_waits_stay_apart(project):
    project.write("k.mlir", unrolled(1, 1).replace(at(4), at(7), 1))
    assert [each["copies"] for each in errors(project, "k.mlir")] == [1, 1]


def test_accepting_copies_hides_no_new_one(project):
    project.write("k.mlir", unrolled(1, 1, 0))
    project.run("check", "k.mlir", "--write-baseline", "base.json")
    assert errors(project, "k.mlir", "--baseline", "base.json") == []
    project.write("k.mlir", unrolled(1, 1, 1))
    assert [each["copies"] for each in errors(project, "k.mlir", "--baseline", "base.json")] == [1]


def test_suppressing_a_copy_hides_no_other(project):
    project.write(
        "k.mlir", unrolled(1, 1, 1).replace(at(5), f"{at(5)} // asynclint: ignore[read-before-wait]", 1)
    )
    assert [each["copies"] for each in errors(project, "k.mlir")] == [2]


# Advice in IR


@pytest.mark.parametrize("slot", ["%c0", "%at"], ids=["fixed view", "moving view"])
@pytest.mark.parametrize(("size", "leaves"), [(64, True), (128, False)])
def test_a_race_outside_the_view_blames_the_index(slot, size, leaves):
    view = f"memref<{size}xf32, strided<[1], offset: ?>, #gpu.address_space<workgroup>>"
    (finding,) = loud(
        kernel(
            fill(64),
            MARK,
            "%bit = arith.andi %n, %c1 : index\n%at = arith.muli %bit, %c192 : index",
            f"%view = memref.subview %pool[{slot}] [{size}] [1] : !lds to {view}",
            "%next = arith.addi %tid, %c1 : index",
            f"%v = memref.load %view[%next] : {view}\nmemref.store %v, %out[%tid] : !src",
            "rocdl.wait.asyncmark 0",
        )
    )
    assert finding.message.startswith("this read leaves its view") == leaves
    assert finding.remedy.startswith("correct the index") == leaves


def test_a_wait_on_the_lds_counter_is_not_called_ineffective():
    text = kernel(fill(0), MARK, "amdgpu.memory_counter_wait ds(0)", "rocdl.wait.asyncmark 0", read("v"))
    assert asynclint.check_text(text).findings == ()


def test_a_packed_wait_gets_a_bit_field_that_mends_it():
    text = kernel(fill(0), fill(64), "rocdl.s.waitcnt 3954", read("v"), "rocdl.s.waitcnt 0")
    (finding,) = loud(text)
    bits = re.search(r"1 is the highest count that is safe \(the bit field (\d+)\)", finding.remedy)[1]
    assert loud(text.replace("3954", bits)) == []


def test_undecided_names_the_value_that_was_lost():
    lost = '%x = "acme.hash"(%n) : (index) -> index'
    text = kernel(fill(0), MARK, lost, read("v", "%x"), "rocdl.wait.asyncmark 0")
    (finding,) = loud(text)
    line = text.split("\n").index(lost) + 1
    assert f"depends on the result of `acme.hash` at line {line}" in finding.message
    assert line in [each.location.line for each in finding.related]


@pytest.mark.parametrize(("first", "offer"), [("%c0", "n >= 1"), ("%m", "n - m >= 1")])
def test_the_offered_assumption_gives_a_proof(first, offer):
    loop = f"scf.for %i = {first} to %n step %c1 {{\nrocdl.wait.asyncmark 0\n}}"
    text = kernel(fill(0), MARK, loop, read("v"), "rocdl.wait.asyncmark 0")
    (finding,) = loud(text)
    assert finding.remedy.endswith(f"`--assume '{offer}'`")
    assert loud(text, assume=[offer]) == []


def test_no_assumption_is_offered_for_a_race_at_every_size():
    loop = "\n".join(
        ["scf.for %i = %c0 to %n step %c1 {", fill(0), MARK, read("v"), "rocdl.wait.asyncmark 0", "}"]
    )
    (finding,) = loud(kernel(loop))
    assert "--assume" not in finding.remedy


def test_advice_on_llvm_ir_names_no_mlir_op():
    files = asynclint.check_paths(sorted(FIXTURES.rglob("*.ll")))
    remedies = [finding.remedy for file in files for finding in file.findings]
    assert any("`" in each for each in remedies)
    assert [each for each in remedies if re.search(r"`(rocdl|amdgpu|gpu)\.", each)] == []


ASSEMBLY = """\
    .amdgcn_target "amdgcn-amd-amdhsa--gfx950"
    .text
    .globl k
    .type k,@function
k:
    v_lshlrev_b32_e32 v1, 2, v0
    s_mov_b32 m0, 0
    global_load_lds_dword v1, s[0:1]
    ds_read_b32 v2, v1
    s_waitcnt vmcnt(0) lgkmcnt(0)
    s_endpgm
    .amdhsa_kernel k
      .amdhsa_group_segment_fixed_size 256
      .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .end_amdhsa_kernel
"""


def test_advice_on_assembly_is_an_instruction_that_mends_it():
    (finding,) = loud(ASSEMBLY, workgroup_size=64)
    (wait,) = re.findall("`(.*?)`", finding.remedy)
    assert loud(ASSEMBLY.replace("ds_read", f"{wait}\n    ds_read"), workgroup_size=64) == []


# Advice at source lines

GLUON = """\
@gluon.jit
def k(src):
    ring = gl.allocate_shared_memory(gl.float32, [4, 64], layout)
    copy(ring.index(0), src)
    commit_group()
    copy(ring.index(1), src)
    copy(ring.index(2), src)
    commit_group()
    wait_group(2)
    total = ring.index(0).load(layout)
"""
FLYDSL = """\
import flydsl
def k(src):
    fetch(0)
    fetch(1)
    settle(2)
    total = load(0)
    settle(0)
def settle(count):
    inline_asm(f"s_waitcnt vmcnt({count})")
"""


def shown(project, source, text):
    project.write("k.py", source)
    project.write("k.mlir", text)
    return project.run("check", "k.mlir", "--source-locations").stdout


def grouped(wait):
    copies = fill(0, at(4)), fill(64, at(6)), fill(128, at(7)), fill(192, at(7))
    return kernel(*copies, wait + at(9), read("v", place=at(10)), "amdgpu.memory_counter_wait load(0)")


def test_gluon_gets_a_count_of_groups_and_only_its_own_lines(project):
    report = shown(project, GLUON, grouped("amdgpu.memory_counter_wait load(4)"))
    error = report[report.index("error[") :].partition("\n\n")[0]
    assert "reads `ring` while the transfer at k.py:4 may" in error
    assert "the wait at k.py:9 leaves too much in flight; write `wait_group(1)` there" in error
    assert not re.search(r"mlir|MLIR|amdgpu|line \d", error)


def test_no_count_is_given_for_a_copy_that_is_not_committed(project):
    source = GLUON.replace("commit_group()", "pass")
    assert "; lower its count\n" in shown(project, source, grouped("amdgpu.memory_counter_wait load(4)"))


def test_a_tl_kernel_is_told_the_settings_and_gets_no_notes(project):
    text = grouped("amdgpu.memory_counter_wait load(4)").replace(
        "%out[%tid] : !src", "%out[%tid] : !src\n" + MARK
    )
    text = text.replace(fill(0, at(4)), f"rocdl.wait.asyncmark 0{at(9)}\n{fill(0, at(4))}")
    assert "note[ineffective-wait]" in shown(project, GLUON, text)
    report = shown(project, GLUON.replace("gluon", "triton"), text)
    assert "Triton made this kernel's waits" in report
    assert "`num_stages`" in report
    assert "note[" not in report


SETTLED = kernel(
    fill(0, at(3)),
    fill(64, at(4)),
    "amdgpu.memory_counter_wait load(2)" + at(9, 5),
    read("v", place=at(6)),
    "amdgpu.memory_counter_wait load(0)" + at(9, 7),
)


def test_a_count_goes_into_the_call_of_a_helper_that_hands_it_on(project):
    report = shown(project, FLYDSL, SETTLED)
    assert "the wait at k.py:5 leaves too much in flight; write `settle(1)` there" in report
    assert "= wait: k.py:5 > k.py:9" in report


def test_no_count_is_given_that_would_loosen_another_wait(project):
    assert "; lower its count\n" in shown(project, FLYDSL.replace("{count}", "{2 * count}"), SETTLED)


@pytest.mark.parametrize(
    ("name", "source", "advice"),
    [
        ("k.py", GLUON, "`commit_group()` and `wait_group(0)`"),
        ("k.py", FLYDSL, "`asyncmark()` and `wait_asyncmark(0)`, or `s_waitcnt(vmcnt=0)`"),
        ("k.hip", "// a kernel\n" * 9, "`__builtin_amdgcn_wait_asyncmark(0)`"),
    ],
)
def test_a_missing_wait_is_named_in_the_language_of_the_source(project, name, source, advice):
    project.write(name, source)
    project.write("k.mlir", kernel(fill(0, at(4)), read("v", place=at(6))).replace("k.py", name))
    (finding,) = errors(project, "k.mlir", "--source-locations")
    assert advice in finding["remedy"]


def test_the_timeline_lists_the_source_lines(project):
    project.write("k.py", FLYDSL)
    project.write("k.mlir", SETTLED)
    page = project.run("timeline", "k.mlir", "--source-locations").stdout
    assert "total = load(0)" in page
    assert 'class="hazard"' in page
    assert "amdgpu." not in page
    assert set(re.findall(r'href="#(.*?)"', page)) <= set(re.findall(r'id="(.*?)"', page))
