"""`overstrict-wait` and `redundant-barrier`: what they find, and what they must leave alone."""

from dataclasses import replace
from itertools import combinations

import pytest

from asynclint.api import check_text
from asynclint.project.document import apply_edits
from asynclint.project.fixing import fix_text
from asynclint.project.plan import Plan
from asynclint.project.run import run_plans
from asynclint.project.settings import flag_layer, settle
from tests.judge import kernel as k
from tests.judge.edits import sites, splice
from tests.judge.generate import SAMPLES
from tests.judge.printer import print_kernel
from tests.judge.simulator import simulate
from tests.test_fix_races import (
    BARRIER,
    MARK,
    assembly,
    fill,
    kernel,
    loud,
    read,
    ring,
    short_kernels,
    three_in_flight,
    wait,
)

RULES = ("overstrict-wait", "redundant-barrier")
READY = (fill(0), MARK, wait(0), BARRIER, read(0))
STORE = "memref.store %v, %a[%tid] : !src"
LOAD = "%g = memref.load %a[%peer] : !src"
LOCAL = '{llvm.mmra = #llvm.mmra_tag<"amdgpu-synchronize-as":"local">}'


def notes(text, rules=RULES):
    plan = Plan("-", text, settle([], flag_layer(extend_select=rules)), fixes=True)
    (result,) = run_plans([plan])
    return [finding for finding in result.findings if finding.rule in RULES]


def tuned(text, rules=RULES):
    assert not loud(check_text(text))
    new = fix_text(text, extend_select=rules).text
    assert not loud(check_text(new))
    return new


def fenced(tag):
    release, acquire = (
        f'llvm.fence syncscope("workgroup") {order} {tag}' for order in ("release", "acquire")
    )
    return f"{release}\nrocdl.s.barrier\n{acquire}"


def test_a_loop_wait_is_raised_as_far_as_every_trip_count_allows():
    text = ring(steady=(wait(0), BARRIER))
    (note,) = notes(text, RULES[:1])
    assert note.message == "1 is just as safe as this 0, and keeps 1 more transfer in flight"
    assert tuned(text, RULES[:1]) == ring()
    assert notes(ring(), RULES[:1]) == []


def test_the_gain_counts_transfers_not_marks():
    text = kernel(fill(0), MARK, fill(1), fill(2), fill(3), MARK, wait(0), BARRIER, read(0), wait(0))
    assert [note.message for note in notes(text)] == [
        "1 is just as safe as this 0, and keeps 3 more transfers in flight"
    ]


def test_a_count_that_is_unsafe_in_one_far_iteration_is_not_offered():
    late = "%far = arith.constant 300000 : index\n%is = arith.cmpi eq, %i, %far : index"
    text = ring(steady=(wait(0), BARRIER, late, "scf.if %is {", read("%next", "%y"), "}"))
    assert not loud(check_text(text)) and notes(text, RULES[:1]) == []


@pytest.mark.parametrize(
    "spelling", ["amdgpu.memory_counter_wait load({})", assembly("s_waitcnt vmcnt({}) lgkmcnt(0)")]
)
def test_counter_waits_are_raised(spelling):
    assert tuned(three_in_flight(spelling.format(0))) == three_in_flight(spelling.format(2))


def test_a_raised_count_does_not_rely_on_ordinary_loads():
    load = "%g = memref.load %a[%tid] : !src"
    text = kernel(fill(0), fill(1), load, "rocdl.s.waitcnt 3952", BARRIER, read(0), "rocdl.s.waitcnt 0")
    assert tuned(text) == text.replace("3952", "3953")


def test_a_counter_wait_after_a_global_store_stays():
    store = "%z = arith.constant 0.0 : f32\nmemref.store %z, %a[%peer] : !src"
    text = three_in_flight(f"{store}\namdgpu.memory_counter_wait load(0)")
    assert notes(text.replace(read(0), f"{read(0)}\n{LOAD}")) == []


@pytest.mark.parametrize("mode", [" async", ""])
def test_the_last_wait_leaves_nothing_in_flight(mode):
    first, second = (fill(slot).replace(" async", mode) for slot in (0, 1))
    text = kernel(first, second, "amdgpu.memory_counter_wait load(0)", "rocdl.s.barrier")
    assert not loud(check_text(text)) and notes(text) == []


def test_no_note_where_a_fence_drains_the_transfers_anyway():
    assert notes(three_in_flight("amdgpu.memory_counter_wait load(0)").replace(" async", "")) == []


@pytest.mark.parametrize(
    "barrier", [BARRIER, "gpu.barrier memfence [#gpu.address_space<workgroup>]", fenced(LOCAL)]
)
def test_an_lds_barrier_that_orders_nothing_is_removed(barrier):
    assert tuned(kernel(*READY, barrier)) == kernel(*READY)


def test_a_removed_barrier_leaves_its_comment():
    assert tuned(kernel(*READY, f"{BARRIER}  // why")) == kernel(*READY, "// why")


@pytest.mark.parametrize(
    "barrier",
    [
        "gpu.barrier",
        "gpu.barrier memfence [#gpu.address_space<workgroup>, #gpu.address_space<global>]",
        "rocdl.s.barrier",
        fenced(""),
        assembly("s_barrier"),
        f"{STORE}\namdgpu.memory_counter_wait store(0)\n{BARRIER}\n{LOAD}",
        f'{STORE}\nllvm.fence syncscope("workgroup") release\n{BARRIER}\n{LOAD}',
    ],
)
def test_a_barrier_that_may_order_global_memory_stays(barrier):
    assert notes(kernel(*READY, barrier)) == []


def test_a_barrier_between_two_ordinary_stores_stays():
    own, other = (f"memref.store %v, %ring[%c3, {index}] : !lds" for index in ("%tid", "%peer"))
    assert notes(kernel(*READY, own, BARRIER, other)) == []
    assert len(notes(kernel(*READY, own, BARRIER, own))) == 1


def test_a_barrier_for_lds_that_no_transfer_touches_stays():
    accesses = (
        "memref.store %v, %own[%c0, %tid] : !lds",
        BARRIER,
        "%w = memref.load %own[%c0, %peer] : !lds",
    )
    assert notes(kernel(*READY, *accesses).replace("workgroup(", "workgroup(%own: !lds, ")) == []


def test_of_two_barriers_that_stand_in_for_each_other_one_is_reported():
    text = kernel(fill(0), MARK, wait(0), BARRIER, BARRIER, read(0))
    assert len(notes(text)) == 1
    assert tuned(text) == kernel(*READY)


def test_barriers_stay_where_waves_are_staggered():
    stagger = ("%late = arith.cmpi uge, %tid, %c64 : index", "scf.if %late {", BARRIER, "}")
    text = kernel(*READY, *stagger, BARRIER)
    assert not loud(check_text(text)) and notes(text) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [("attributes {known_block_size = array<i32: 128, 1, 1>}", ""), (wait(0), wait(1))],
    ids=["assumed size", "race"],
)
def test_barriers_stay_in_a_kernel_that_is_not_fully_proved(old, new):
    text = kernel(*READY, BARRIER).replace("4x128", "4x256").replace("andi %tid, %c64", "andi %tid, %mask")
    text = text.replace("    %tid =", "    %mask = arith.constant 192 : index\n    %tid =")
    assert len(notes(text)) == 1 and notes(text.replace(old, new)) == []


def test_a_barrier_in_a_called_function_stays():
    helper = f"  func.func @sync() {{\n    {BARRIER}\n    return\n  }}\n"
    text = kernel(*READY, "func.call @sync() : () -> ()").replace("  gpu.func", f"{helper}  gpu.func")
    assert not loud(check_text(text)) and notes(text) == []


def test_any_choice_of_the_notes_is_safe():
    batches = [step for slot in range(3) for step in (fill(slot), MARK)]
    uses = [step for slot in range(3) for step in (wait(0), BARRIER, BARRIER, read(slot, f"%v{slot}"))]
    text = kernel(*batches, *uses)
    found = notes(text)
    assert {note.rule for note in found} == set(RULES)
    for size in range(1, len(found) + 1):
        for chosen in combinations(found, size):
            edits = [edit for note in chosen for edit in note.fix.edits]
            assert not loud(check_text(apply_edits(text, edits)))


def with_note(model, note, text):
    """The judge's kernel with the note's edit: the one that prints as the edited text does."""
    wanted = apply_edits(text, note.fix.edits)
    for site in sites(model):
        options = [()] if isinstance(site.statement, k.Barrier) else []
        if isinstance(site.statement, k.Wait) and note.rule == "overstrict-wait":
            options = [(replace(site.statement, count=int(note.message.split()[0])),)]
        for new in options:
            if print_kernel(edited := splice(model, site.path, new)).text == wanted:
                return edited
    return None


def test_the_simulator_finds_no_race_in_tuned_random_kernels():
    confirmed = 0
    for model in short_kernels(2, 90):
        if loud(check_text(print_kernel(model).text)):
            continue
        while found := [note for note in notes(print_kernel(model).text) if note.fix]:
            text = print_kernel(model).text
            if (model := with_note(model, found[0], text)) is None:
                break
            assert not any(simulate(model, inputs).races for inputs in SAMPLES), text
            confirmed += 1
    assert confirmed > 5


def test_a_barrier_that_overrides_a_count_is_named():
    def overridden(barrier, *between):
        text = kernel(fill(0), MARK, fill(1), MARK, wait(1), *between, barrier, read(0), wait(0))
        return [each for each in notes(text) if "that count has no effect" in each.message]

    draining = f'llvm.fence syncscope("agent") release\n{BARRIER}'
    (note,) = overridden(draining)
    assert (note.rule, note.op, note.fix) == ("overstrict-wait", "llvm.fence", None)
    assert [each.location.line for each in note.related] == [note.location.line - 1]
    assert not overridden(BARRIER)
    assert not overridden(draining, fill(2), MARK)  # the wait serves something before the fence
