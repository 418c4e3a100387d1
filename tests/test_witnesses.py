"""What a race finding says: its witness, its remedy and its places."""

from pathlib import Path

import pytest

from asynclint.api import check_text

ROOT = Path(__file__).parent.parent
RING = (ROOT / "fixtures" / "ring.mlir").read_text(encoding="utf-8")
WAIT = "rocdl.wait.asyncmark 1"


def skipping_wait(condition):
    """The ring, correct but for the iterations in which `condition` does not hold."""
    return RING.replace(WAIT, f"{condition}\n scf.if %waits {{ rocdl.wait.asyncmark 0 }}")


def only_error(text):
    (finding,) = [each for each in check_text(text).findings if each.level != "note"]
    assert finding.level == "error"
    return finding


def test_a_weak_wait_has_the_smallest_witness_and_the_safe_count():
    finding = only_error(RING)
    assert finding.witness == (0, (0,), (("%n", 1),), "%ring[256..512)", 1)
    assert finding.remedy.endswith("0 is the highest count that is safe")
    assert [(step.role, step.location.line) for step in finding.flow] == [
        ("transfer", 13),
        ("wait", 20),
        ("barrier", 21),
        ("read", 24),
    ]


@pytest.mark.parametrize("far", [5, 300_001, 2**40])
def test_a_race_in_one_far_iteration_is_witnessed_there(far):
    condition = f"%far = arith.constant {far} : index\n %waits = arith.cmpi ne, %k, %far : index"
    witness = only_error(skipping_wait(condition)).witness
    assert witness.iteration == (far,)
    assert dict(witness.values)["%n"] > far


def test_a_race_at_the_end_of_a_long_period_is_witnessed_there():
    condition = """%period = arith.constant 100000 : index
        %place = arith.remui %next, %period : index
        %waits = arith.cmpi ne, %place, %c0 : index"""
    assert only_error(skipping_wait(condition)).witness.iteration == (99_999,)


def test_a_witness_solves_a_condition_that_is_not_linear():
    condition = """%square = arith.muli %n, %n : index
        %wanted = arith.constant 1522756 : index
        %waits = arith.cmpi ne, %square, %wanted : index"""
    assert only_error(skipping_wait(condition)).witness.values == (("%n", 1234),)


def test_a_hazard_that_no_input_is_known_to_reach_is_undecided():
    condition = "%x = memref.load %a[%c0] : !src\n %waits = arith.cmpf oeq, %x, %x : f32"
    result = check_text(skipping_wait(condition))
    assert {finding.rule for finding in result.findings} == {"undecided"}
    assert result.kernels[0].verdict == "undecided"


def test_a_race_that_needs_the_assumed_size_is_a_warning_that_names_it():
    text = RING.replace("attributes {known_block_size = array<i32: 128, 1, 1>}", "").replace("2x128", "2x256")
    text = text.replace(WAIT, "rocdl.wait.asyncmark 0").replace("amdgpu.lds_barrier", "")
    races = [finding for finding in check_text(text).findings if finding.witness]
    assert races
    assert all(each.level == "warning" and "assumed 256 threads" in each.message for each in races)


@pytest.mark.parametrize(("count", "verdict"), [(0, "proved"), (1, "faulty")])
def test_many_guarded_reads_are_not_followed_path_by_path(count, verdict):
    flags = ", ".join(f"%flag{n}: i1" for n in range(16))
    reads = "\n".join(
        f"""%slot{n} = arith.constant {n} : index
        scf.if %flag{n} {{
          %v = memref.load %lds[%slot{n}, %tid] : !lds
          memref.store %v, %a[%tid] : !src
        }}"""
        for n in range(16)
    )
    text = f"""
    !src = memref<?xf32, #gpu.address_space<global>>
    !lds = memref<16x64xf32, #gpu.address_space<workgroup>>
    gpu.module @m [#rocdl.target<chip = "gfx950">] {{
      gpu.func @k(%a: !src, {flags}) workgroup(%lds: !lds) kernel
          attributes {{known_block_size = array<i32: 64, 1, 1>}} {{
        %c0 = arith.constant 0 : index
        %tid = gpu.thread_id x
        amdgpu.gather_to_lds async %a[%tid], %lds[%c0, %tid] : f32, !src, !lds
        rocdl.asyncmark
        rocdl.wait.asyncmark {count}
        {reads}
        rocdl.wait.asyncmark 0
        gpu.return
      }}
    }}"""
    assert [kernel.verdict for kernel in check_text(text).kernels] == [verdict]
