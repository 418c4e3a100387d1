"""Tuning keeps what orders global memory and atomics."""

import pytest

from asynclint.api import check_text
from tests.test_fix_races import BARRIER, MARK, assembly, fill, kernel, loud, read, ring, wait
from tests.test_tuning import RULES, notes, tuned

ARGUMENTS = "%a: !src, %out: !src, %p: !llvm.ptr<1>, %f: f32, %i32: i32, %flag: i1"
OWN = "%v = memref.load %ring[%c0, %tid] : !lds"
LANDED = (fill(0), MARK, wait(0))
TWO = (fill(0), MARK, fill(1), MARK)
SPIN = """scf.while : () -> () {
  %seen = memref.load %out[%c0] : !src
  %again = arith.cmpf oeq, %seen, %f : f32
  scf.condition(%again)
} do {
  scf.yield
}"""
POLL = '%seen = llvm.load %p atomic syncscope("agent") acquire {alignment = 4 : i64} : !llvm.ptr<1> -> i32'
CALL = "%r = func.call @elsewhere() : () -> i32"


def store(to):
    return f"memref.store %f, {to}[%peer] : !src"


WRITERS = {
    "the source": store("%a"),
    "a view": "%w = memref.cast %a : !src to !src\n" + store("%w"),
    "a choice": "%w = arith.select %flag, %out, %a : !src\n" + store("%w"),
    "a carried pointer": "%w = scf.for %j = %c0 to %n step %c1 iter_args(%x = %out) -> !src {\n"
    "scf.yield %a : !src\n}\n" + store("%w"),
    "a loaded pointer": "%w = llvm.load %p : !llvm.ptr<1> -> !llvm.ptr<1>\n"
    "llvm.store %f, %w : f32, !llvm.ptr<1>",
    "a signal": "%old = llvm.atomicrmw add %p, %i32 monotonic : !llvm.ptr<1>, i32",
    "a volatile store": "llvm.store volatile %i32, %p : i32, !llvm.ptr<1>",
    "an unknown op": '"other.fill"(%out) : (!src) -> ()',
    "a call": CALL,
    "assembly": assembly("global_store_dword v0, v1, s[0:1]"),
}


def widened(text):
    text = text.replace("%a: !src", ARGUMENTS)
    text = text.replace("  gpu.func", "  func.func private @elsewhere() -> i32\n  gpu.func")
    assert not loud(check_text(text))
    return text


def advice(*body, rules=RULES):
    return notes(widened(kernel(*body)), rules)


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_a_barrier_between_a_transfer_and_a_write_of_its_source_stays(writer):
    assert advice(*LANDED, BARRIER, OWN, writer) == []
    (note,) = advice(*LANDED, BARRIER, BARRIER, OWN, writer)
    assert note.fix


@pytest.mark.parametrize("earlier", [*WRITERS.values(), SPIN, POLL], ids=[*WRITERS, "a spin", "a poll"])
def test_a_barrier_between_a_write_or_a_poll_and_a_transfer_stays(earlier):
    assert advice(earlier, BARRIER, *LANDED, OWN) == []


def test_an_earlier_barrier_does_not_order_a_transfer_that_is_still_in_flight():
    assert advice(fill(0), MARK, "gpu.barrier", wait(0), BARRIER, store("%a")) == []
    assert len(advice(*LANDED, "gpu.barrier", BARRIER, store("%a"))) == 1


def test_a_barrier_that_orders_the_next_iteration_stays():
    def loop(target):
        return advice("scf.for %i = %c0 to %n step %c1 {", target, "gpu.barrier", *LANDED, BARRIER, "}")

    assert loop(store("%a")) == [] and len(loop("")) == 1


def test_a_barrier_whose_fence_completes_a_transfer_stays():
    plain = fill(0).replace(" async", "")
    body = (plain, BARRIER, "rocdl.s.barrier", store("%a"), "rocdl.s.waitcnt 0")
    assert advice(*body, rules=RULES[1:]) == []


def test_a_barrier_between_lds_atomics_stays():
    first, second = (
        f"%{name} = memref.atomic_rmw assign %f, %ring[%c3, {at}] : (f32, !lds) -> f32"
        for name, at in (("x", "%tid"), ("y", "%peer"))
    )
    assert advice(*LANDED, first, BARRIER, second) == []
    assert len(advice(*LANDED, first, BARRIER, second.replace("%c3", "%c2"))) == 1


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_a_wait_that_guards_a_write_of_the_source_stays(writer):
    assert advice(*TWO, wait(0), OWN, writer, wait(0)) == []
    (note,) = advice(*TWO, wait(0), OWN, wait(0), writer)
    assert note.fix


def test_a_wait_that_guards_another_wave_s_write_stays():
    body = (*TWO, wait(0), BARRIER, read(0), wait(0))
    assert advice(*body, store("%a")) == []
    assert len(advice(*body, BARRIER, store("%a"), rules=RULES[:1])) == 1


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("%g = memref.load %out[%tid] : !src", store("%out")),
        (store("%out"), "%g = memref.load %out[%tid] : !src"),
        (assembly("global_load_dword v0, v1, s[0:1]"), ""),
    ],
)
def test_a_counter_wait_that_guards_an_ordinary_access_stays(earlier, later):
    drain = "amdgpu.memory_counter_wait load(0)"
    assert advice(fill(0), fill(1), earlier, drain, BARRIER, read(0), later, drain) == []


def test_advice_that_needs_separate_buffers_says_so_and_edits_nothing():
    text = widened(kernel(*LANDED, BARRIER, OWN, store("%out")))
    (note,) = notes(text)
    assert note.message.endswith("provided that `%a` does not overlap `%out`")
    assert note.fix is None and tuned(text) == text
    (note,) = notes(text.replace("%out: !src", "%out: !src {llvm.noalias}"))
    assert note.fix and "overlap" not in note.message


def test_a_pipeline_that_stores_its_output_at_the_end_is_tuned():
    def storing(text):
        return widened(text.replace("    gpu.return", f"    {store('%out')}\n    gpu.return"))

    assert tuned(storing(ring(steady=(wait(0), BARRIER))), RULES[:1]) == storing(ring())


@pytest.mark.parametrize(("target", "expected"), [("%a", 0), ("%out", 1)])
def test_a_tensor_transfer_reads_the_buffer_in_its_descriptor(target, expected):
    tile = """%b = amdgpu.make_dma_base %a[%c0], %ring[%c0, %c0] : !src, !lds -> !amdgpu.tdm_base<f32>
%d = amdgpu.make_dma_descriptor %b globalSize [1, 128] globalStride [128, 1] sharedSize [1, 128]
  : !amdgpu.tdm_base<f32> -> !amdgpu.tdm_descriptor
%first = arith.cmpi eq, %tid, %c0 : index
scf.if %first {
amdgpu.tensor_load_to_lds %d : !amdgpu.tdm_descriptor
}"""
    text = widened(kernel(tile, MARK, wait(0), BARRIER, store(target), chip="gfx1250"))
    assert len(notes(text)) == expected
