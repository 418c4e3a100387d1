"""Safe kernels that grow in one direction. Each function takes a size, and gives their text."""

from itertools import cycle, pairwise

_HEAD = """\
!src = memref<?xf32, #gpu.address_space<global>>
!lds = memref<40960xf32, #gpu.address_space<workgroup>>
gpu.module @m [#rocdl.target<chip = "gfx950">] {
"""
_KERNEL = """\
gpu.func @{name}(%a: !src, %n: index) workgroup(%lds: !lds) kernel
    attributes {{known_block_size = array<i32: 64, 1, 1>}} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c64 = arith.constant 64 : index
  %tid = gpu.thread_id x
{body}
  gpu.return
}}
"""
WAIT = "rocdl.asyncmark\nrocdl.wait.asyncmark 0\n"


def kernel(body, name="k"):
    return _KERNEL.format(body=body, name=name)


def module(*functions):
    return _HEAD + "".join(functions) + "}\n"


def transfer(at="%c0"):
    return f"amdgpu.gather_to_lds async %a[%tid], %lds[{at}] : f32, !src, !lds\n"


def read(name="", at="%tid"):
    return f"%v{name} = memref.load %lds[{at}] : !lds\nmemref.store %v{name}, %a[%tid] : !src\n"


def stage(name="", at="%tid"):
    return transfer() + WAIT + read(name, at)


def _each(size, part):
    return "".join(map(part, range(size)))


def functions(size):
    return module(*(kernel(stage(), f"k{n}") for n in range(size)))


def callers(size):
    """Each kernel calls a function of its own."""
    helper = "func.func private @f{}(%a: !src, %lds: !lds, %tid: index, %c0: index) {{\n{}return\n}}\n"
    call = "func.call @f{}(%a, %lds, %tid, %c0) : (!src, !lds, index, index) -> ()"
    return module(*(helper.format(n, stage()) + kernel(call.format(n), f"k{n}") for n in range(size)))


def straight_line(size):
    return module(kernel(_each(size, stage)))


def _branches(size, value):
    def branch(n):
        bound = f"%b{n} = arith.constant {n} : index\n%p{n} = arith.cmpi slt, {value}, %b{n} : index\n"
        return f"{bound}scf.if %p{n} {{\n{stage()}}}\n"

    return module(kernel(_each(size, branch)))


def uniform_branches(size):
    return _branches(size, "%n")


def divergent_branches(size):
    half = "%half = arith.constant 32 : index\n%p = arith.cmpi ult, %tid, %half : index\n"
    return module(kernel(half + f"scf.if %p {{\n{stage()}}}\n" * size))


def loops(size):
    return module(kernel(f"scf.for %i = %c0 to %n step %c1 {{\n{stage()}}}\n" * size))


def ring_loops(size):
    """Each loop takes turns with two slots."""
    slot = "%s = arith.andi %i, %c1 : index\n%at = arith.muli %s, %c64 : index\n"
    body = f"{slot}{transfer('%at')}{WAIT}{read(at='%at')}"
    return module(kernel(f"scf.for %i = %c0 to %n step %c1 {{\n{body}}}\n" * size))


def moving_tiles(size):
    """A straight line, whose stages each have bytes of their own."""

    def tile(n):
        return f"%at{n} = arith.constant {16 * n} : index\n{transfer(f'%at{n}')}{WAIT}{read(n, f'%at{n}')}"

    return module(kernel(_each(size, tile)))


def in_flight(size):
    """Up to 40,960 transfers, each by one lane and with its own mark, before any wait."""
    first = "%p = arith.cmpi eq, %tid, %c0 : index\n"
    issue = _each(
        size, lambda n: f"%at{n} = arith.constant {n} : index\n{transfer(f'%at{n}')}rocdl.asyncmark\n"
    )
    return module(kernel(f"{first}scf.if %p {{\n{issue}}}\n{WAIT}{read()}"))


def in_flight_waited_singly(size):
    """The same, completed one at a time."""
    waits = _each(size, lambda n: f"rocdl.wait.asyncmark {size - 1 - n}\n{read(n, f'%at{n}')}")
    return in_flight(size).replace(f"}}\n{WAIT}{read()}", f"{waits}}}\n")


def _chain(size, start):
    """Ends in `%x`."""
    steps = (("muli", "%c3"), ("addi", "%c1"), ("xori", start), ("shrui", "%c1"))
    names = [start, *(f"%x{n}" for n in range(size - 1)), "%x"]
    links = zip(pairwise(names), cycle(steps))
    return "".join(f"{new} = arith.{op} {old}, {other} : index\n" for (old, new), (op, other) in links)


_READ_AT_X = "%at = arith.remui %x, %c64 : index\n" + stage(at="%at")


def thread_chain(size):
    return module(kernel(_chain(size, "%tid") + _READ_AT_X))


def argument_chain(size):
    return module(kernel(_chain(size, "%n") + _READ_AT_X))


def carried_chain(size):
    loop = "%r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %c1) -> index {\n"
    return module(kernel(f"{loop}{_chain(size, '%s')}{_READ_AT_X}scf.yield %x : index\n}}"))


def result_chain(size):
    """Each value is the result of a branch on the one before."""

    def link(n):
        sides = f"{{ scf.yield %x{n} : index }} else {{ scf.yield %c1 : index }}"
        return f"%x{n + 1} = scf.if %p -> index {sides}\n"

    start = "%p = arith.cmpi slt, %n, %c3 : index\n%x0 = arith.addi %tid, %c1 : index\n"
    return module(kernel(start + _each(size, link) + stage(at=f"%x{size}")))


# With the larger of the two sizes that `benchmarks/scaling.py` compares.
_LLVM_IR = """\
target triple = "amdgcn-amd-amdhsa"
@tile = internal addrspace(3) global [128 x i32] undef
define amdgpu_kernel void @k(ptr addrspace(1) %in) #0 {{
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %wave = and i32 %tid, 64
  %other = xor i32 %tid, 64
  %to = getelementptr i32, ptr addrspace(3) @tile, i32 %wave
  %at = getelementptr i32, ptr addrspace(3) @tile, i32 %other
{body}  ret void
}}
attributes #0 = {{ "amdgpu-flat-work-group-size"="128,128" "target-cpu"="gfx950" }}
"""
_LLVM_STAGE = """\
  %row{n} = add i32 %tid, {n}
  %from{n} = getelementptr i32, ptr addrspace(1) %in, i32 %row{n}
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from{n}, ptr addrspace(3) %to, i32 4, i32 0, i32 0)
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  %v{n} = load i32, ptr addrspace(3) %at
  %w{n} = mul i32 %v{n}, %tid
  store i32 %w{n}, ptr addrspace(1) %from{n}
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
"""


def llvm_ir(size):
    """Stages of ten instructions, in a straight line."""
    return _LLVM_IR.format(body=_each(size // 10, lambda n: _LLVM_STAGE.format(n=n)))


_ASSEMBLY = """\
.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
k:
  s_load_dwordx2 s[4:5], s[0:1], 0x0
  v_lshlrev_b32 v1, 4, v0
  v_xor_b32 v2, 1024, v1
  s_nop 0
  v_readfirstlane_b32 s6, v1
  s_waitcnt lgkmcnt(0)
{body}  s_endpgm
.rodata
.amdhsa_kernel k
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_group_segment_fixed_size 16384
  .amdhsa_next_free_vgpr 256
  .amdhsa_next_free_sgpr 16
  .amdhsa_accum_offset 128
.end_amdhsa_kernel
"""


def assembly(size):
    """An unrolled GEMM's mix: of 50 instructions, 4 are transfers, 8 are reads and 24 are MFMAs."""

    def stage(n):
        lines = ["s_add_u32 s4, s4, 4096", "s_addc_u32 s5, s5, 0"]
        for part in range(4):
            lines += [f"s_add_i32 m0, s6, {4096 * part}", "s_nop 0", "global_load_lds_dwordx4 v1, s[4:5]"]
        lines += ["s_waitcnt vmcnt(0)", "s_barrier"]
        lines += [f"ds_read_b128 v[{4 * r + 8}:{4 * r + 11}], v2 offset:{1024 * r}" for r in range(8)]
        lines += ["s_waitcnt lgkmcnt(0)", "s_barrier"]
        for m in range(24):
            left, right = (8 + 4 * each for each in ((m + n) % 8, m // 3))
            total = f"a[{4 * m}:{4 * m + 3}]"
            lines.append(
                f"v_mfma_f32_16x16x32_f16 {total}, v[{left}:{left + 3}], v[{right}:{right + 3}], {total}"
            )
        return "".join(f"  {line}\n" for line in lines)

    return _ASSEMBLY.format(body=_each(size // 50, stage))


SHAPES = {
    functions: 2_000,
    callers: 2_000,
    straight_line: 10_000,
    moving_tiles: 2_500,
    uniform_branches: 2_000,
    divergent_branches: 2_000,
    loops: 2_000,
    ring_loops: 1_000,
    in_flight: 10_000,
    in_flight_waited_singly: 2_000,
    thread_chain: 20_000,
    argument_chain: 20_000,
    carried_chain: 20_000,
    result_chain: 5_000,
    llvm_ir: 30_000,
    assembly: 30_000,
}
