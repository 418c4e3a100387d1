"""`verify` sees what equal transfers, waits and barriers leave open."""

import pytest

import asynclint
from tests.test_fix_races import BARRIER, MARK, fill, kernel, read, wait

STORE = "%z = arith.constant 0.0 : f32\nmemref.store %z, %a[%peer] : !src"
LANDED = (fill(0), MARK, wait(0))
SUM = "%s = arith.addf %v, %w : f32\nmemref.store %s, %ring[%c3, %tid] : !lds"
RELEASE, ACQUIRE = (f'llvm.fence syncscope("workgroup") {order}' for order in ("release", "acquire"))
POINTERS = """\
llvm.mlir.global internal @lds() {{addr_space = 3 : i32}} : !llvm.array<{words} x i32>
llvm.func @k(%g: !llvm.ptr<1>, %x: i32, %y: i32)
    attributes {{rocdl.kernel, target_cpu = "gfx942", rocdl.reqd_work_group_size = array<i32: 64, 1, 1>}} {{
  %zero = llvm.mlir.constant(0 : i32) : i32
  %four = llvm.mlir.constant(4 : i32) : i32
  %bytes = llvm.mlir.constant(1024 : i64) : i64
  %stride = llvm.mlir.constant({stride} : i16) : i16
  %l = llvm.mlir.addressof @lds : !llvm.ptr<3>
  %b = rocdl.make.buffer.rsrc %g, %stride, %bytes, %zero : !llvm.ptr<1> to !llvm.ptr<8>
  llvm.call_intrinsic "llvm.amdgcn.struct.ptr.buffer.load.lds"(%b, %l, %four, {place}, %zero, %zero, %zero)
    : (!llvm.ptr<8>, !llvm.ptr<3>, i32, i32, i32, i32, i32, i32) -> ()
  {read}
  llvm.store %v, %g : i32, !llvm.ptr<1>
  llvm.return
}}
"""
HIDDEN = """%at = llvm.ptrtoint %l : !llvm.ptr<3> to i32
  %v = llvm.inline_asm has_side_effects "ds_read_b32 $0, $1", "=v,v" %at : (i32) -> i32"""


def pointers(words=64, stride=16, place="%x, %y", read="%v = llvm.load %l : !llvm.ptr<3> -> i32"):
    return POINTERS.format(words=words, stride=stride, place=place, read=read)


def refusal(before, after):
    assert not asynclint.verify_text(before, before).findings
    (finding,) = asynclint.verify_text(before, after).findings
    return finding.message


@pytest.mark.parametrize(
    ("ordering", "words"),
    [
        ((STORE,), "has a fence"),
        ((STORE, BARRIER), "fences global memory"),
        (("gpu.barrier", STORE), "a barrier order"),
    ],
)
def test_the_order_of_a_store_and_a_transfer_is_kept(ordering, words):
    before = kernel("gpu.barrier", STORE, "gpu.barrier", *LANDED)
    assert words in refusal(before, kernel("gpu.barrier", *ordering, *LANDED))


def test_a_barrier_may_become_its_fences_or_drop_one_that_orders_nothing():
    before, after = (
        kernel(STORE, *each, *LANDED) for each in (["gpu.barrier"], [RELEASE, "rocdl.s.barrier", ACQUIRE])
    )
    assert not asynclint.verify_text(before, after).findings
    assert not asynclint.verify_text(kernel("gpu.barrier", *LANDED), kernel(BARRIER, *LANDED)).findings


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"place": "%y, %x"}, "global address"),
        ({"stride": 32}, "buffer stride"),
        ({"words": 32}, "only after the lowering"),
        ({"read": HIDDEN}, "only after the lowering"),
    ],
)
def test_a_change_around_equal_transfers_is_refused(change, words):
    assert words in refusal(pointers(), pointers(**change))


def test_a_changed_chip_is_refused():
    assert (
        refusal(kernel(*LANDED), kernel(*LANDED, chip="gfx950")) == "the chip is gfx950, but gfx942 in BEFORE"
    )


@pytest.mark.parametrize(
    "trap", ["llvm.intr.trap", '%ok = arith.cmpi ne, %n, %c3 : index\ncf.assert %ok, "n is 3"']
)
def test_a_new_trap_is_refused(trap):
    assert "a trap" in refusal(kernel(*LANDED, BARRIER), kernel(*LANDED, trap, BARRIER))


def test_reads_may_change_places_but_not_pass_a_barrier():
    first, second = read(0), read(1, "%w")
    before = kernel(*LANDED, BARRIER, first, second, BARRIER, SUM)
    assert not asynclint.verify_text(before, kernel(*LANDED, BARRIER, second, first, BARRIER, SUM)).findings
    assert refusal(before, kernel(*LANDED, BARRIER, second, BARRIER, first, SUM))
    assert refusal(before, kernel(*LANDED, BARRIER, second, read(2), BARRIER, SUM))
