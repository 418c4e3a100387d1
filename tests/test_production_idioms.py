"""Idioms of production kernels, each beside the racy kernel that a careless shortcut would prove."""

from itertools import product

import numpy as np
import pytest

from asynclint import check_text
from asynclint.symbolic.arithmetic import below, floor_div, less, negate
from asynclint.symbolic.monotone import is_prefix
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Lanes, add, mul, new_symbol, term_scope, vector

KERNEL = """
!global = memref<?xf32, #gpu.address_space<global>>
!lds = memref<4096xf32, #gpu.address_space<workgroup>>
gpu.module @kernels [#rocdl.target<chip = "gfx950">] {
  gpu.func @k(%in: !global, %n: index, %m: index, %address: i64, %table: !llvm.ptr<1>, %shape: tensor<?xf32>)
      workgroup(%buf: !lds) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %zero = arith.constant 0.0 : f32
    %tid = gpu.thread_id x
    %lane = gpu.lane_id
    %base = arith.subi %tid, %lane : index
    %far = arith.xori %tid, %c64 : index
BODY
    gpu.return
  }
}
"""
TRANSFER = "amdgpu.gather_to_lds async %in[%tid], %buf[%base] : f32, !global, !lds\nrocdl.asyncmark\n"
WAIT = "rocdl.wait.asyncmark 0\n"
BARRIER = "amdgpu.lds_barrier\n"
READ = "%got = memref.load %buf[%far] : !lds\nmemref.store %got, %in[%tid] : !global\n"


def check(body):
    return check_text(KERNEL.replace("BODY", body))


def verdict(body):
    (kernel,) = check(body).kernels
    return kernel.verdict


def witness(body):
    (error,) = (each for each in check(body).findings if each.level == "error")
    return dict(error.witness.values)


def guarded(number, inside):
    """A branch on one bit of %n."""
    return f"""
    %bit{number} = arith.constant {1 << number} : index
    %and{number} = arith.andi %n, %bit{number} : index
    %set{number} = arith.cmpi ne, %and{number}, %c0 : index
    scf.if %set{number} {{
      {inside}
    }}
    """


@pytest.mark.parametrize(("barrier", "expected"), [(BARRIER, "proved"), ("", "faulty")])
def test_many_guarded_waits_do_not_multiply_the_paths(barrier, expected):
    guards = "".join(guarded(number, WAIT) for number in range(30))
    assert verdict(guards + TRANSFER + WAIT + barrier + READ) == expected


def test_a_merge_keeps_the_path_that_skips_a_wait():
    guards = "".join(guarded(number, WAIT) for number in range(6))
    assert witness(TRANSFER + guards + BARRIER + READ + WAIT)["%n"] % 64 == 0


def test_a_guarded_read_races_where_its_guard_holds():
    assert witness(TRANSFER + WAIT + guarded(5, READ))["%n"] & 32


def test_a_guard_that_the_path_rules_out_hides_no_other_access():
    store = guarded(0, "memref.store %zero, %buf[%far] : !lds")
    assert verdict(store + f"scf.if %set0 {{\n{BARRIER}}}\n" + TRANSFER + WAIT) == "proved"
    assert verdict(store + f"scf.if %set0 {{\n}} else {{\n{BARRIER}}}\n" + TRANSFER + WAIT) == "faulty"


@pytest.mark.parametrize(
    "pointer",
    [
        "llvm.inttoptr %address : i64 to !llvm.ptr<1>",
        "llvm.load %table : !llvm.ptr<1> -> !llvm.ptr<1>",
    ],
)
def test_a_witness_reaches_a_guard_behind_an_address(pointer):
    body = f"""
    %count = {pointer}
    %tokens = llvm.load %count : !llvm.ptr<1> -> i32
    %many = arith.constant 777 : i32
    %live = arith.cmpi eq, %tokens, %many : i32
    {TRANSFER}{WAIT}
    scf.if %live {{
      %got = memref.load %buf[%far] : !lds
    }}
    """
    assert 777 in witness(body).values()


@pytest.mark.parametrize(("predicate", "is_proved"), [("ult", True), ("uge", False)])
def test_the_first_active_lane_is_lane_0_only_under_a_prefix(predicate, is_proved):
    body = f"""
    %inside = arith.cmpi {predicate}, %tid, %n : index
    scf.if %inside {{
      %word = arith.index_cast %tid : index to i32
      %first = rocdl.readfirstlane %word : i32
      %at = arith.index_cast %first : i32 to index
      amdgpu.gather_to_lds async %in[%tid], %buf[%at] : f32, !global, !lds
    }} else {{
      memref.store %zero, %buf[%tid] : !lds
    }}
    rocdl.asyncmark
    """
    assert (verdict(body + WAIT + BARRIER + READ) == "proved") == is_proved


def test_a_prefix_is_one_for_every_input():
    with term_scope():
        bound = new_symbol("argument", "n")
        lane = vector(np.arange(16).reshape(2, 8))
        prefixes = 0
        for scale, shift, divisor, compare, flip in product((1, -1), (0, -5), (1, 3), (less, below), (0, 1)):
            mask = compare(floor_div(add(mul(lane, scale), shift), divisor), bound.term)
            mask = negate(mask) if flip else mask
            if is_prefix(mask):
                prefixes += 1
                masks = (substitute(mask, {bound: value}) for value in range(-25, 25))
                assert all((np.diff(each.array) <= 0).all() for each in masks if isinstance(each, Lanes))
        assert prefixes >= 8


@pytest.mark.parametrize(
    ("bound", "is_proved"),
    [
        ("tensor.dim %shape, %c0 : tensor<?xf32>", True),
        ("math.ipowi %n, %m : index", True),
        ("math.ipowi %n, %tid : index", False),
    ],
)
def test_a_pure_op_is_as_uniform_as_its_operands(bound, is_proved):
    loop = f"%end = {bound}\nscf.for %i = %c0 to %end step %c1 {{\n{TRANSFER}{WAIT}{BARRIER}{READ}{BARRIER}}}"
    assert (verdict(loop) == "proved") == is_proved


def test_a_witness_chooses_the_size_of_a_tensor():
    bound = "%end = tensor.dim %shape, %c0 : tensor<?xf32>\n"
    loop = f"scf.for %i = %c0 to %end step %c1 {{\n{TRANSFER}{WAIT}{BARRIER}{READ}}}"
    assert witness(bound + loop)["%shape.size[0]"] >= 2


@pytest.mark.parametrize(("flag", "expected"), [("%last", "proved"), ("%none", "faulty")])
def test_a_flag_that_a_loop_loaded_last_is_known_after_it(flag, expected):
    body = f"""
    %none = arith.constant false
    %off = arith.constant 0 : i32
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%pending = %none) -> i1 {{
      scf.if %pending {{
        {WAIT}
      }}
      %word = arith.index_cast %i : index to i64
      %at = llvm.getelementptr %table[%word] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, i32
      %got = llvm.load %at : !llvm.ptr<1> -> i32
      %wanted = arith.cmpi ne, %got, %off : i32
      scf.if %wanted {{
        {TRANSFER}
      }}
      scf.yield %wanted : i1
    }}
    scf.if {flag} {{
      {WAIT}
    }}
    %own = memref.load %buf[%tid] : !lds
    """
    assert verdict(body + WAIT) == expected


@pytest.mark.parametrize(("role", "expected"), [(2, "proved"), (1, "faulty")])
def test_a_role_that_was_stored_with_its_neighbours_is_forwarded(role, expected):
    body = f"""
    %roles = memref.alloc() : memref<4xi8, 3>
    %all = arith.constant 0xff0000 : i32
    %leads = arith.cmpi eq, %tid, %c0 : index
    scf.if %leads {{
      %word = memref.extract_aligned_pointer_as_index %roles : memref<4xi8, 3> -> index
      %low = arith.index_cast %word : index to i32
      %pointer = llvm.inttoptr %low : i32 to !llvm.ptr<3>
      llvm.store %all, %pointer : i32, !llvm.ptr<3>
    }}
    {BARRIER}{TRANSFER}{WAIT}
    %at = arith.constant {role} : index
    %mine = memref.load %roles[%at] : memref<4xi8, 3>
    %on = arith.constant -1 : i8
    %meets = arith.cmpi eq, %mine, %on : i8
    scf.if %meets {{
      {BARRIER}
    }}
    """
    assert verdict(body + READ) == expected
