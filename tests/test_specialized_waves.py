"""Producer and consumer waves that hand slots over on LDS barriers, in loops with run-time bounds."""

import pytest

from asynclint.api import check_text

# Each has the loops around one step, as (start, end, stride), and what is computed inside the first.
NESTS = {
    "flat": ([("%c0", "%k", "%c1")], ""),
    "tiles": ([("%c0", "%tiles", "%c1"), ("%c0", "%k", "%c1")], ""),
    "fixed steps": ([("%c0", "%tiles", "%c1"), ("%c0", "%c64", "%c1")], ""),
    "fixed grid": ([("%block", "%tiles", "%c64"), ("%c0", "%k", "%c32")], ""),
    "any grid": ([("%block", "%tiles", "%grid"), ("%c0", "%rounded", "%c1")], ""),
    "square": ([("%c0", "%k", "%c1"), ("%c0", "%k", "%c1")], ""),
    "batches": ([("%c0", "%batches", "%c1"), ("%c0", "%tiles", "%c1"), ("%c0", "%k", "%c1")], ""),
    "causal": ([("%c0", "%tiles", "%c1"), ("%c0", "%own", "%c1")], "%own = arith.addi %i0, %c1 : index"),
}
COUNTER = """
    %slot = arith.remui %n, %stages : index
    %round = arith.divui %n, %stages : index
    %phase = arith.andi %round, %c1 : index
    %n_next = arith.addi %n, %c1 : index
    %p_next = arith.addi %c0, %c0 : index"""
# Each gives the slot and the phase, and the next `%n` and `%p`.
RINGS = {
    "counter": COUNTER,
    "first round free": COUNTER,
    "wrapping": """
        %slot = arith.addi %n, %c0 : index
        %phase = arith.addi %p, %c0 : index
        %more = arith.addi %n, %c1 : index
        %wraps = arith.cmpi eq, %more, %stages : index
        %flipped = arith.xori %p, %c1 : index
        %n_next = arith.select %wraps, %c0, %more : index
        %p_next = arith.select %wraps, %flipped, %p : index""",
}


def wait(barriers, parity, slot="%slot"):
    """Polls until a barrier has left a parity."""
    return f"""
    scf.while : () -> () {{
      %state = amdgpu.ds_barrier_poll_state {barriers}[{slot}] : !bars -> !amdgpu.ds_barrier_state
      %odd = amdgpu.ds_barrier_state_phase_parity %state : !amdgpu.ds_barrier_state -> i1
      %seen = arith.index_castui %odd : i1 to index
      %pending = arith.cmpi eq, %seen, {parity} : index
      scf.condition(%pending)
    }} do {{
      scf.yield
    }}"""


def arrive(barriers, slot="%slot"):
    types = "!bars, i64 -> !amdgpu.ds_barrier_state"
    return f"\n{barriers}_state = amdgpu.ds_barrier_arrive {barriers}[{slot}], %one : {types}"


# A consumer hands each finished tile to a wave that has no inner loop.
TURN = "\n%turn = arith.andi %i0, %c1 : index\n%last_turn = arith.xori %turn, %c1 : index"
HAND_OVER = TURN + wait("%stored", "%last_turn", "%c0") + arrive("%done", "%c0")
STORE = f"""scf.for %i0 = %c0 to %tiles step %c1 {{
    {TURN}{wait("%done", "%turn", "%c0")}{arrive("%stored", "%c0")}
}}"""


def looped(nest, body, ring, after=""):
    loops, inside = NESTS[nest]
    text = f"{RINGS[ring]}\n{body}\nscf.yield %n_next, %p_next : index, index"
    for depth, (start, end, stride) in reversed(list(enumerate(loops))):
        own = "" if depth == len(loops) - 1 else depth
        n, p = (f"%n{depth - 1}", f"%p{depth - 1}") if depth else ("%c0", "%c0")
        text = f"""%r{depth}:2 = scf.for %i{depth} = {start} to {end} step {stride}
            iter_args(%n{own} = {n}, %p{own} = {p}) -> (index, index) {{
          {"" if depth else inside}
          {text}
        }}"""
        if depth:
            text += f"{after}\nscf.yield %r{depth}#0, %r{depth}#1 : index, index"
    return text


def kernel(nest, ring, stages, consumers=1, stores=False, fault=None):
    free = "%before = arith.xori %phase, %c1 : index" + wait("%empty", "%before")
    if ring == "first round free":
        free = f"%reuses = arith.cmpi uge, %n, %stages : index\nscf.if %reuses {{\n{free}\n}}"
    produce = f"""{free}
        amdgpu.global_load_async_to_lds %a[%lane], %ring[%slot, %lane] : f32, !src, !lds
        amdgpu.ds_async_barrier_arrive %full[%slot] : !bars"""
    read = "%v = memref.load %ring[%slot, %lane] : !lds\nmemref.store %v, %a[%lane] : !src"
    release = arrive("%empty")
    if (
        fault == "late"
    ):  # from the seventh outer trip on, the consumer also reads the slot that it has handed back
        release += f"""
            %tile = arith.subi %i0, {NESTS[nest][0][0][0]} : index
            %far = arith.cmpi sgt, %tile, %c5 : index
            scf.if %far {{
              %w = memref.load %ring[%slot, %lane] : !lds
              memref.store %w, %a[%lane] : !src
            }}"""
    consume = [wait("%full", "%phase"), *([release, read] if fault == "early" else [read, release])]
    roles = [
        looped(nest, produce, ring),
        *[looped(nest, "\n".join(consume), ring, HAND_OVER if stores else "")] * consumers,
    ]
    if stores:
        roles.append(STORE)
    threads = 32 * len(roles)
    if fault == "short":  # the producer has one step less to do
        roles[0] = roles[0].replace("%c0 to", "%c1 to", 1)
    code = roles.pop()
    for wave, role in reversed(list(enumerate(roles))):
        code = f"""%is{wave} = arith.cmpi eq, %wave, %c{wave} : index
            scf.if %is{wave} {{\n{role}\n}} else {{\n{code}\n}}"""
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 5, 32, 64))
    return f"""
!src = memref<?xf32, #gpu.address_space<global>>
!lds = memref<{stages}x32xf32, #gpu.address_space<workgroup>>
!bars = memref<{stages}x!amdgpu.ds_barrier_state, #gpu.address_space<workgroup>>
gpu.module @m [#rocdl.target<chip = "gfx1250">] {{
  gpu.func @k(%a: !src, %batches: index, %tiles: index, %k: index)
      workgroup(%ring: !lds, %full: !bars, %empty: !bars, %done: !bars, %stored: !bars) kernel
      attributes {{known_block_size = array<i32: {threads}, 1, 1>}} {{
    {constants}
    %stages = arith.constant {stages} : index
    %one = arith.constant 1 : i64
    %writers = arith.constant 32 : i32
    %readers = arith.constant {32 * consumers} : i32
    %tid = gpu.thread_id x
    %block = gpu.block_id x
    %grid = gpu.grid_dim x
    %rounded = arith.ceildivsi %k, %c64 : index
    %lane = arith.remui %tid, %c32 : index
    %wave = arith.divui %tid, %c32 : index
    %sets_up = arith.cmpi ult, %tid, %stages : index
    scf.if %sets_up {{
      amdgpu.ds_barrier_init %full[%tid], %writers : !bars, i32
      amdgpu.ds_barrier_init %done[%tid], %writers : !bars, i32
      amdgpu.ds_barrier_init %stored[%tid], %writers : !bars, i32
      amdgpu.ds_barrier_init %empty[%tid], %readers : !bars, i32
    }}
    amdgpu.lds_barrier
    {code}
    rocdl.s.wait.asynccnt 0
    gpu.return
  }}
}}"""


def verdict(*shape, **options):
    return check_text(kernel(*shape, **options)).kernels[0].verdict


SHAPES = [
    ("flat", "wrapping", 3),
    ("tiles", "counter", 2, 2),
    ("tiles", "first round free", 2),
    ("fixed steps", "counter", 3),
    ("fixed grid", "wrapping", 2),
    ("any grid", "counter", 2),
    ("square", "counter", 3),
    ("batches", "counter", 1),
    ("causal", "counter", 2),
    ("tiles", "counter", 2, 1, True),
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_correct_ring_is_proved(shape):
    assert verdict(*shape) == "proved"


FAULTS = ["late", "short", "early", "early", "early", "early", "late", "short", "late", "early"]


@pytest.mark.parametrize(("shape", "fault"), list(zip(SHAPES, FAULTS, strict=True)), ids=str)
def test_a_fault_has_a_witness(shape, fault):
    assert verdict(*shape, fault=fault) == "faulty"


def test_a_plain_load_does_not_see_a_barrier_as_it_was_set_up():
    """Else this poll of the low word would never end, and hide the race after it."""
    text = """
    target triple = "amdgcn-amd-amdhsa"
    @bar = internal addrspace(3) global i64 undef
    @tile = internal addrspace(3) global i32 undef
    define amdgpu_kernel void @k(ptr addrspace(1) %a, i32 %n) {
    entry:
        store i64 133143986207, ptr addrspace(3) @bar
        %old = call i64 @llvm.amdgcn.ds.atomic.barrier.arrive.rtn.b64(ptr addrspace(3) @bar, i64 1)
        call void @llvm.amdgcn.global.load.async.to.lds.b32(
            ptr addrspace(1) %a, ptr addrspace(3) @tile, i32 0, i32 0)
        %any = icmp sgt i32 %n, 0
        br i1 %any, label %poll, label %done
    poll:
        %word = load i32, ptr addrspace(3) @bar
        %parity = and i32 %word, 536870912
        %pending = icmp eq i32 %parity, 0
        br i1 %pending, label %poll, label %read
    read:
        %v = load volatile i32, ptr addrspace(3) @tile
        br label %done
    done:
        call void @llvm.amdgcn.s.wait.asynccnt(i16 0)
        ret void
    }"""
    result = check_text(text, name="k.ll", chipsets=["gfx1250"], workgroup_size=(32, 1, 1))
    assert result.kernels[0].verdict != "proved"
