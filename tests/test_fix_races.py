"""Fixes for races: which edit is chosen, and how it is spelled."""

import difflib
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from asynclint.api import check_text
from asynclint.project.document import apply_edits
from asynclint.project.fixing import fix_text
from asynclint.project.plan import Plan
from asynclint.project.run import run_plans
from asynclint.project.settings import Layer, settle
from tests.judge import variants
from tests.judge.generate import numbered_kernel
from tests.judge.printer import print_kernel

IREE_OPT = shutil.which("iree-opt") or shutil.which("iree-opt", path=Path(sys.executable).parent)
MARK, BARRIER = "rocdl.asyncmark", "amdgpu.lds_barrier"


def kernel(*body, chip="gfx942", name="k"):
    """Two waves. Each fills its half of a slot, and reads the other's."""
    statements = "".join(f"    {line}\n" for statement in body for line in statement.split("\n"))
    return f"""\
!src = memref<1024xf32, #gpu.address_space<global>>
!lds = memref<4x128xf32, #gpu.address_space<workgroup>>
gpu.module @m [#rocdl.target<chip = "{chip}">] {{
  gpu.func @{name}(%a: !src, %n: index) workgroup(%ring: !lds) kernel
      attributes {{known_block_size = array<i32: 128, 1, 1>}} {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %c64 = arith.constant 64 : index
    %tid = gpu.thread_id x
    %base = arith.andi %tid, %c64 : index
    %peer = arith.xori %tid, %c64 : index
{statements}    gpu.return
  }}
}}
"""


def fill(slot, chip="gfx942"):
    slot = f"%c{slot}" if isinstance(slot, int) else slot
    if chip == "gfx1250":
        return f"amdgpu.global_load_async_to_lds %a[%tid], %ring[{slot}, %tid] : f32, !src, !lds"
    return f"amdgpu.gather_to_lds async %a[%tid], %ring[{slot}, %base] : f32, !src, !lds"


def read(slot, name="%v"):
    slot = f"%c{slot}" if isinstance(slot, int) else slot
    return f"{name} = memref.load %ring[{slot}, %peer] : !lds"


def wait(count):
    return f"rocdl.wait.asyncmark {count}"


STEADY, LAST = (wait(1), BARRIER), (wait(0), BARRIER)


def ring(steady=STEADY, last=LAST, mark=MARK):
    """A double buffer with an unknown trip count."""
    return kernel(
        *(fill(0), MARK),
        "scf.for %i = %c0 to %n step %c1 {",
        "%now = arith.remui %i, %c2 : index\n%next = arith.subi %c1, %now : index",
        *(BARRIER, fill("%next"), mark, *steady, read("%now")),
        "}",
        *(*last, read(0, "%w"), read(1, "%x")),
    )


def loud(result):
    return [finding.rule for finding in result.findings if finding.level != "note"]


def delta(old, new):
    lines = difflib.ndiff(old.split("\n"), new.split("\n"))
    return [f"{line[0]} {line[1:].strip()}" for line in lines if line[0] in "+-"]


def assert_parses(*texts):
    if IREE_OPT:
        command = [IREE_OPT, "--split-input-file", "-o", "-"]
        done = subprocess.run(command, input="\n// -----\n".join(texts), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def fixed(text, **options):
    """Also checks what holds for every complete fix."""
    assert loud(check_text(text, **options))
    new = fix_text(text, **options).text
    assert not loud(check_text(new, **options))
    assert fix_text(new, **options).text == new
    assert_parses(new)
    return new


def with_fixes(text):
    return run_plans([Plan("-", text, settle([], Layer()), fixes=True)])[0].findings


def three_in_flight(waiting, chip="gfx942", mark=""):
    """The read needs the first of three transfers, so 2 is the highest safe count."""
    fills = [step for slot in range(3) for step in (fill(slot, chip), mark)]
    drain = "rocdl.s.wait.asynccnt 0" if chip == "gfx1250" else "rocdl.s.waitcnt 0"
    return kernel(*fills, waiting, BARRIER, read(0), drain, chip=chip)


def assembly(text):
    return f'llvm.inline_asm has_side_effects "{text}", "" : () -> ()'


INTRINSIC = 'llvm.call_intrinsic "llvm.amdgcn.{}"({}) : ({}) -> ()'
SPELLINGS = [
    ("gfx942", "rocdl.wait.asyncmark {}", 12, 2),
    ("gfx942", 'rocdl.wait.asyncmark {} loc("k.py":5:5)', 5, 2),
    ("gfx942", '"rocdl.wait.asyncmark"() <{{count = {} : i16}}> : () -> ()', 3, 2),
    ("gfx942", "amdgpu.memory_counter_wait load({}) ds(3)", 3, 2),
    ("gfx942", "amdgpu.memory_counter_wait load({}) store(1)", 4, 1),
    ("gfx942", "amdgpu.memory_counter_wait store({})", 4, 2),
    ("gfx942", '"amdgpu.memory_counter_wait"() <{{ds = 3 : i32, load = {} : i32}}> : () -> ()', 3, 2),
    ("gfx942", "rocdl.s.waitcnt {}", 0x4131, 0x0132),  # vmcnt 17, with other fields that stay
    ("gfx942", "rocdl.s.waitcnt {}", "0xf73", "0xf72"),
    ("gfx942", '"rocdl.s.waitcnt"() <{{bitfield = {} : i32}}> : () -> ()', 3955, 3954),
    ("gfx942", assembly(r"s_nop 3\0As_waitcnt lgkmcnt(3) vmcnt({})\0A\09s_barrier"), 3, 2),
    ("gfx942", assembly("s_waitcnt {}"), "0xf74", "0xf72"),
    ("gfx1250", "rocdl.s.wait.asynccnt {}", 3, 2),
    ("gfx1250", assembly("s_wait_asynccnt {}"), "0x3", "0x2"),
    (
        "gfx942",
        "%k = llvm.mlir.constant({} : i16) : i16\n" + INTRINSIC.format("wait.asyncmark", "%k", "i16"),
        3,
        2,
    ),
    ("gfx942", "%k = arith.constant {} : i32\n" + INTRINSIC.format("s.waitcnt", "%k", "i32"), 3955, 3954),
]


@pytest.mark.parametrize(("chip", "spelling", "high", "safe"), SPELLINGS)
def test_a_high_count_is_lowered_and_nothing_else_changes(chip, spelling, high, safe):
    mark = MARK * ("asyncmark" in spelling)
    assert fixed(three_in_flight(spelling.format(high), chip, mark)) == three_in_flight(
        spelling.format(safe), chip, mark
    )


def test_a_shared_constant_keeps_its_value():
    call = INTRINSIC.format("wait.asyncmark", "%k", "i16")
    text = three_in_flight(
        f"%k = llvm.mlir.constant(3 : i16) : i16\n%sum = llvm.add %k, %k : i16\n{call}", mark=MARK
    )
    new = fixed(text)
    name = new.split('wait.asyncmark"(')[1].partition(")")[0]
    assert sorted(delta(text, new)) == sorted(
        [f"+ {name} = llvm.mlir.constant(2 : i16) : i16", f"- {call}", f"+ {call.replace('%k', name)}"]
    )


@pytest.mark.parametrize(
    "broken",
    [
        {"steady": (wait(3), BARRIER)},
        {"steady": (BARRIER,)},
        {"steady": (wait(1),)},
        {"steady": (BARRIER, wait(1))},
        {"last": (wait(1), BARRIER)},
        {"last": (BARRIER,)},
        {"last": (wait(0),)},
        {"steady": (wait(2), BARRIER), "last": (wait(2), BARRIER)},
    ],
    ids=str,
)
def test_a_broken_ring_is_restored_with_its_overlap(broken):
    assert fixed(ring(**broken)) == ring()


def test_a_missing_mark_is_put_back():
    assert delta(ring(mark=""), fixed(ring(mark=""))) == [f"+ {MARK}"]


def test_a_moved_wait_takes_its_comment_along():
    text = kernel(fill(0), MARK, BARRIER, f"{wait(0)}  // all of it", read(0))
    assert fixed(text) == kernel(fill(0), MARK, f"{wait(0)}  // all of it", BARRIER, read(0))


def test_an_insertion_does_not_part_an_op_from_its_comment():
    text = kernel(fill(0), MARK, wait(0), "// about the read", read(0))
    assert fixed(text) == kernel(fill(0), MARK, wait(0), BARRIER, "// about the read", read(0))


@pytest.mark.parametrize(
    ("chip", "new"),
    [("gfx942", "amdgpu.memory_counter_wait load(1)"), ("gfx1250", "rocdl.s.wait.asynccnt 1")],
)
def test_a_kernel_without_marks_gets_a_counter_wait(chip, new):
    fills, last = (fill(0, chip), fill(1, chip)), new.replace("1", "0")
    text = kernel(*fills, read(0), last, chip=chip)
    assert fixed(text) == kernel(*fills, new, BARRIER, read(0), last, chip=chip)
    assert fixed(kernel(*fills, chip=chip)) == kernel(*fills, last, chip=chip)


def test_a_read_is_drained_ahead_of_a_bare_barrier():
    start = (fill(0), MARK, wait(0), "rocdl.s.barrier", read(0))
    rest = ("rocdl.s.barrier", fill(0), MARK, wait(0))
    assert fixed(kernel(*start, *rest)) == kernel(*start, "amdgpu.memory_counter_wait ds(0)", *rest)


def test_a_barrier_goes_outside_a_branch_that_only_some_waves_take():
    branch = ("%first = arith.cmpi ult, %tid, %c64 : index", "scf.if %first {")
    assert "scf.if %first {\n    " + read(0) in fixed(kernel(fill(0), MARK, wait(0), *branch, read(0), "}"))
    # Here, no barrier that all waves reach lies between the two accesses.
    text = kernel(*branch, "%z = arith.constant 0.0 : f32", read(0), "} else {", fill(0), MARK, wait(0), "}")
    assert loud(fix_text(text).result) and fix_text(text).text == text


def test_a_race_that_no_synchronization_mends_has_no_fix():
    text = kernel(fill(0).replace("%base", "%c0"), MARK, wait(0))
    assert [(finding.rule, finding.fix) for finding in with_fixes(text)] == [("conflicting-writes", None)]


def test_findings_with_one_cause_share_a_fix():
    loop = ("scf.for %i = %c0 to %n step %c1 {", "%now = arith.remui %i, %c2 : index")
    step = ("%next = arith.subi %c1, %now : index", wait(0), fill("%next"), MARK, read("%now"), "}", wait(0))
    text = kernel(fill(0), MARK, *loop, *step)
    first, second = with_fixes(text)
    assert first.fix == second.fix
    assert delta(text, fixed(text)) == [f"+ {BARRIER}"]


def test_a_fix_holds_on_every_chip():
    """On gfx908, the backend drains everything ahead of a bare barrier."""
    text = three_in_flight("amdgpu.memory_counter_wait load(3)").replace(BARRIER, "rocdl.s.barrier")
    assert not loud(check_text(text, chipsets=["gfx908"]))
    assert fixed(text, chipsets=["gfx908", "gfx942"]) == text.replace("load(3)", "load(2)")


def test_a_wait_in_a_shared_function_suits_all_its_callers():
    def caller(name, count):
        body = kernel(*map(fill, range(count)), "func.call @sync() : () -> ()", read(0), drain, name=name)
        return body[body.index("  gpu.func") : -2]

    drain, head = "rocdl.s.waitcnt 0", kernel().partition("  gpu.func")[0]
    helper = (
        f"  func.func @sync() {{\n    amdgpu.memory_counter_wait load(5)\n    {BARRIER}\n    return\n  }}\n"
    )
    text = f"{head}{helper}{caller('deep', 4)}{caller('shallow', 2)}}}\n".replace("gfx942", "gfx950")
    assert fixed(text) == text.replace("load(5)", "load(1)")


def test_each_function_and_module_is_fixed():
    def module(count):
        functions = (three_in_flight(wait(count), mark=MARK).replace("@k", f"@k{n}") for n in range(3))
        bodies = "".join(text[text.index("  gpu.func") : -2] for text in functions)
        return kernel().partition("  gpu.func")[0] + bodies + "}\n"

    assert fixed(f"{module(3)}// -----\n{module(4)}") == f"{module(2)}// -----\n{module(2)}"


def test_statements_on_one_line_are_fixed_in_place():
    one_line = " ".join(kernel(fill(0), MARK, BARRIER, wait(1), read(0), read(1, "%w"), fill(1)).split())
    assert "\n" not in fixed(one_line)


@pytest.mark.skipif(not variants.HAS_UPSTREAM, reason="flydsl is not installed")
@pytest.mark.parametrize("chip", ["gfx942", "gfx1250"])
@pytest.mark.parametrize("generic", [False, True])
def test_lowered_kernels_get_lowered_ops_in_their_own_syntax(chip, generic):
    text = kernel(fill(0, chip), read(0), "memref.store %v, %a[%tid] : !src", chip=chip)
    text = variants.llvm(text, chip)
    text = variants.generic(text, chip) if generic else text
    new, _, result = fix_text(text)
    assert not loud(result) and variants.upstream(new)
    added = delta(text, new)
    assert all(
        line.startswith(('+ "rocdl.', '+ "llvm.') if generic else ("+ rocdl.", "+ llvm.")) for line in added
    )


def short_kernels(seed, count):
    models = (numbered_kernel(seed, number) for number in range(10_000))
    return islice((model for model in models if print_kernel(model).text.count("\n") < 70), count)


def test_on_random_kernels_each_fix_removes_its_finding_and_brings_no_new_kind():
    edited = []
    for model in short_kernels(1, 20):
        text = print_kernel(model).text
        findings = with_fixes(text)
        before = {finding.rule for finding in findings if finding.level != "note"}
        for finding in (each for each in findings if each.fix):
            edited.append(apply_edits(text, finding.fix.edits))
            after = [each for each in check_text(edited[-1]).findings if each.level != "note"]
            old, new = text.split("\n"), edited[-1].split("\n")
            same = [each for each in after if new[each.location.line - 1] == old[finding.location.line - 1]]
            assert not any(each.rule == finding.rule and each.witness == finding.witness for each in same)
            assert before >= {each.rule for each in after}
    assert len(edited) > 10
    assert_parses(*edited)


def test_a_read_that_leaves_its_view_gets_no_fix():
    view = "memref<128xf32, strided<[1]>, 3>"

    def reading(index):
        return (
            'gpu.module @m [#rocdl.target<chip = "gfx942">] {\n'
            "gpu.func @k(%a: memref<128xf32, 1>) workgroup(%l: memref<256xf32, 3>) kernel\n"
            "attributes {known_block_size = array<i32: 128, 1, 1>} {\n"
            "%tid = gpu.thread_id x\n%c64 = arith.constant 64 : index\n%c128 = arith.constant 128 : index\n"
            "%wave = arith.andi %tid, %c64 : index\n%to = arith.addi %wave, %c128 : index\n"
            "%peer = arith.xori %tid, %c64 : index\n%far = arith.addi %peer, %c128 : index\n"
            f"%low = memref.subview %l[0] [128] [1] : memref<256xf32, 3> to {view}\n"
            "amdgpu.gather_to_lds async %a[%tid], %l[%to] : f32, memref<128xf32, 1>, memref<256xf32, 3>\n"
            f"{MARK}\n{wait(0)}\n%v = memref.load {index}\ngpu.return\n}}\n}}\n"
        )

    outside, inside = reading(f"%low[%far] : {view}"), reading("%l[%far] : memref<256xf32, 3>")
    assert loud(check_text(outside)) == loud(check_text(inside)) == ["missing-barrier"]
    assert fix_text(outside).text == outside
    assert fixed(inside) != inside
