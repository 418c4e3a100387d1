"""`verify` proves what is the same, shows what differs, and leaves the rest undecided."""

import re

import pytest

import asynclint

TYPES = """\
!src = memref<?x96xf32, strided<[96, 1], offset: ?>, 1>
!lds = memref<4x64xf32, strided<[72, 1], offset: 8>, 3>
"""
HEADER = """\
func.func @k(%a: !src, %l: !lds, %n: index, %m: index, %p: i1, %q: i1, %ids: memref<64xindex, 1>)
    attributes {gpu.known_block_size = array<i32: 128, 1, 1>} {
  %tid = gpu.thread_id x
"""
NUMBERS = (0, 1, 2, 3, 4, 64, 299_999, 300_000, 600_000, 600_001)
FIRST_LINE = (TYPES + HEADER).count("\n") + 2


def kernel(body):
    """Each line of `body` keeps its number. `copy I, J` is a transfer from row I to row J."""
    body = re.sub(
        r"copy (%\w+), (%\w+)",
        r"amdgpu.gather_to_lds async %a[\1, %tid], %l[\2, %c0] : f32, !src, !lds",
        body,
    )
    body = re.sub(r"read (%\w+)", r"memref.load %l[\1, %c0] : !lds", body)
    body = re.sub(r"keep (%\w+)", r"memref.store \1, %a[%c0, %c0] : !src", body)
    body = re.sub(r"(?<!\.)\b(mark|wait)\b", lambda m: f"rocdl.{'wait.' * (m[1] == 'wait')}asyncmark", body)
    constants = " ".join(f"%c{n} = arith.constant {n} : index" for n in NUMBERS)
    return f"{TYPES}{HEADER}  {constants} %true = arith.constant true\n{body}\n  return\n}}\n"


def verify(before, after, chip="gfx950"):
    return asynclint.verify_text(kernel(before), kernel(after), chipsets=[chip])


def only(result):
    (finding,) = result.findings
    return finding


NARROW = """%y = arith.index_cast %n : index to i32
%two = arith.constant 2 : i32
%four = arith.constant 4 : i32
%z = {} : i32
%x = arith.index_cast %z : i32 to index
copy %x, %c0"""
END = 'llvm.call_intrinsic "llvm.amdgcn.endpgm"() : () -> ()'
EARLY_END = f"scf.if %p {{ {END} }}\ncopy %n, %c0"
RING = """%r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %c0) -> index {
  copy %i, %s
  %t = arith.addi %s, %c1 : index
  %u = arith.remui %t, %c3 : index
  scf.yield %u : index
}
copy %n, %r"""
BRANCHY_RING = """cf.br ^head(%c0, %c0 : index, index)
^head(%s: index, %i: index):
  %done = arith.cmpi sge, %i, %n : index
  cf.cond_br %done, ^end, ^body
^body:
  copy %i, %s
  %t = arith.addi %c1, %s : index
  %u = arith.remui %t, %c3 : index
  %j = arith.addi %i, %c1 : index
  cf.br ^head(%u, %j : index, index)
^end:
  copy %n, %s"""
LONG = """scf.for %i = %c0 to %c600000 step %c1 {
  %g = arith.cmpi ne, %i, %c300000 : index
  scf.if %g { copy %i, %c0 }
  mark
}
wait 0"""
NESTED = """%r = scf.for %o = %c0 to %m step %c1 iter_args(%s0 = %c0) -> index {
  %x = scf.for %i = %c0 to %n step %c1 iter_args(%s = %s0) -> index {
    copy %o, %s
    %t = arith.xori %s, %c1 : index
    scf.yield %t : index
  }
  scf.yield %x : index
}"""
LOADED = "%i = memref.load %ids[%n] : memref<64xindex, 1>\ncopy %i, %c0"
FROM_LDS = (
    "%v = read %c1\n%w = arith.fptosi %v : f32 to i32\n%i = arith.index_cast %w : i32 to index\ncopy %i, %c0"
)
FENCE = 'llvm.fence syncscope("workgroup")'

SAME = {
    "arithmetic": (
        "%x = arith.muli %n, %c4 : index\ncopy %x, %c0",
        "%x = arith.shli %n, %c2 : index\ncopy %x, %c0",
    ),
    "a narrow product as a shift": (
        NARROW.format("arith.muli %y, %four"),
        NARROW.format("arith.shli %y, %two"),
    ),
    "an early end": (EARLY_END, EARLY_END),
    "needs the solver": (
        "%x = arith.maxsi %n, %m : index\ncopy %x, %c0",
        "%y = arith.minsi %n, %m : index\n%s = arith.addi %n, %m : index\n%x = arith.subi %s, %y : index\n"
        "copy %x, %c0",
    ),
    "bit operations": (
        "%k = arith.constant -38 : index\n%x = arith.xori %n, %k : index\ncopy %x, %c0",
        "%k = arith.constant -38 : index\n%y = arith.ori %n, %k : index\n%z = arith.andi %n, %k : index\n"
        "%x = arith.subi %y, %z : index\ncopy %x, %c0",
    ),
    "arms swapped": (
        "scf.if %p { copy %n, %c0 } else { mark }",
        "%not = arith.xori %p, %true : i1\nscf.if %not { mark } else { copy %n, %c0 }",
    ),
    "ifs joined": (
        "scf.if %p { scf.if %q { copy %n, %c0 } }",
        "%both = arith.andi %p, %q : i1\nscf.if %both { copy %n, %c0 }",
    ),
    "arms merged": (
        "scf.if %p { copy %n, %c0 } else { copy %m, %c0 }",
        "%x = arith.select %p, %n, %m : index\ncopy %x, %c0",
    ),
    "equal under its guard": (
        "%e = arith.cmpi eq, %n, %m : index\nscf.if %e { copy %n, %c0 }",
        "%e = arith.cmpi eq, %n, %m : index\nscf.if %e { copy %m, %c0 }",
    ),
    "loop as branches": (RING, BRANCHY_RING),
    "nested loops": (NESTED, NESTED.replace("%s, %c1 :", "%c1, %s :")),
    "counter scaled": (
        "scf.for %i = %c0 to %n step %c1 {\n%x = arith.muli %i, %c4 : index\ncopy %x, %c0\n}",
        "%e = arith.muli %n, %c4 : index\nscf.for %x = %c0 to %e step %c4 { copy %x, %c0 }",
    ),
    "loop unrolled": (
        "scf.for %i = %c0 to %c3 step %c1 { copy %i, %i }",
        "copy %c0, %c0\ncopy %c1, %c1\ncopy %c2, %c2",
    ),
    "idle loop deleted": ("scf.for %i = %c0 to %n step %c1 { }\ncopy %n, %c0", "copy %n, %c0"),
    "dead load deleted": ("copy %n, %c0\n%v = read %c1\n%w = arith.addf %v, %v : f32", "copy %n, %c0"),
    "repeated load shared": (
        "copy %n, %c0\n%v = read %c1\n%w = read %c1\nkeep %v\nkeep %w",
        "copy %n, %c0\n%v = read %c1\nkeep %v\nkeep %v",
    ),
    "load split": (
        "copy %n, %c0\n%v = vector.load %l[%c1, %c0] : !lds, vector<2xf32>\n"
        "vector.store %v, %a[%c0, %c0] : !src, vector<2xf32>",
        "copy %n, %c0\n%v = read %c1\n%w = memref.load %l[%c1, %c1] : !lds\nkeep %v\nkeep %w",
    ),
    "barrier spelled out": (
        "copy %n, %c0\ngpu.barrier",
        f"copy %n, %c0\n{FENCE} release\nrocdl.s.barrier\n{FENCE} acquire",
    ),
    "repeated barrier folded": ("copy %n, %c0\ngpu.barrier\ngpu.barrier", "copy %n, %c0\ngpu.barrier"),
    "waits fused": (
        "amdgpu.memory_counter_wait load(2)\namdgpu.memory_counter_wait load(1) ds(0)",
        "amdgpu.memory_counter_wait load(1) ds(0)",
    ),
    "index from global memory": (LOADED, LOADED),
    "index from LDS": (FROM_LDS, FROM_LDS),
    "long loop": (LONG, LONG),
}


@pytest.mark.parametrize("name", SAME)
def test_equivalent(name):
    result = verify(*SAME[name])
    assert result.findings == ()
    assert [each.verdict for each in result.kernels] == ["proved"]


PIPELINE = "copy %n, %c1\nmark\nwait 0\ngpu.barrier\n%v = read %c1\nkeep %v"
WAVES = "%w = arith.cmpi slt, %tid, %c64 : index\nscf.if %w { gpu.barrier }\n"
# The text, its edit, the line of the finding in the body (None for the function), and a part of the message.
DIFFERENT = {
    "source": (PIPELINE, "copy %n", "copy %m", 0, "the global address is %a + "),
    "destination": (PIPELINE, "%n, %c1", "%n, %c2", 0, "always 288 bytes too high"),
    "wait count": (PIPELINE, "wait 0", "wait 1", 2, "leaves 1 mark"),
    "mark lost": (PIPELINE, "mark", "", None, "does not run a mark"),
    "mark added": (PIPELINE, "mark", "mark mark", 1, "BEFORE runs none"),
    "order": (PIPELINE, "wait 0\ngpu.barrier", "gpu.barrier\nwait 0", 2, "a wait that leaves 0 marks"),
    "fence lost": (PIPELINE, "gpu.barrier", "rocdl.s.barrier", 3, "a fence"),
    "barrier added": (PIPELINE, "gpu.barrier", "gpu.barrier gpu.barrier", 3, "an LDS read"),
    "live load moved": (PIPELINE, "read %c1", "read %c2", 4, "the LDS address is %l + 608, but %l + 320"),
    "guard lost": ("scf.if %p { copy %n, %c0 }", "scf.if %p", "scf.if %true", 0, "BEFORE runs none"),
    "end lost": (EARLY_END, END, "", None, "the end of the wave"),
    "end under another guard": (EARLY_END, "%p", "%q", None, "the end of the wave"),
    "guard for one input": (
        "%g = arith.cmpi slt, %n, %c300000 : index\nscf.if %g { copy %n, %c0 }",
        "slt",
        "sle",
        1,
        "BEFORE runs none",
    ),
    "ring size": (RING, "%t, %c3", "%t, %c4", 6, "the LDS address"),
    "ring that drifts late": (
        RING.replace("%t, %c3", "%t, %c64"),
        "%t, %c64",
        "%t, %c300000",
        1,
        "the LDS address",
    ),
    "inner loop": (NESTED, "%s = %s0", "%s = %c0", 2, "the LDS address"),
    "trip count": (RING, "to %n", "to %m", None, ""),
    "far iteration": (LONG, "%c300000", "%c299999", None, "does not run an async"),
    "far trip count": (LONG, "%c600000", "%c600001", 2, "BEFORE runs none"),
    "after a long loop": (LONG, "wait 0", "wait 1", 5, "leaves 1 mark"),
    "loaded index": (LOADED, "%ids[%n]", "%ids[%m]", 1, "the global address"),
    "barriers that pair by count": (
        WAVES + "gpu.barrier gpu.barrier",
        "gpu.barrier gpu.barrier",
        "gpu.barrier",
        None,
        "does not run",
    ),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_different(name):
    body, old, new, line, message = DIFFERENT[name]
    result = verify(body, body.replace(old, new))
    finding = only(result)
    assert (finding.rule, result.kernels[0].verdict) == ("lowering-mismatch", "faulty")
    assert message in finding.message
    assert finding.witness is not None
    assert line is None or finding.location.line == FIRST_LINE + line


def test_witness_names_the_input_and_the_iteration():
    body, old, new, *_ = DIFFERENT["guard for one input"]
    assert ("%n", 300_000) in only(verify(body, body.replace(old, new))).witness.values
    assert only(verify(LONG, LONG.replace("%c300000", "%c299999"))).witness.iteration in (
        (299_999,),
        (300_000,),
    )


def test_a_lost_op_is_reported_at_its_function():
    finding = only(verify(PIPELINE, PIPELINE.replace("mark", "")))
    assert (finding.op, finding.related[0].location.line) == ("func.func", FIRST_LINE + 2)


UNDECIDED = {
    "unknown op": (
        PIPELINE,
        PIPELINE + '\n"vendor.clear"(%l) : (!lds) -> ()',
        "`vendor.clear` is not modelled",
    ),
    "loop peeled": (
        "copy %c0, %c0\nscf.for %i = %c0 to %n step %c1 { mark copy %c0, %c0 }\nmark",
        "scf.for %i = %c0 to %n step %c1 { copy %c0, %c0 mark }\ncopy %c0, %c0\nmark",
        "could not be paired",
    ),
    "wave split": (
        "mark",
        "%low = arith.cmpi slt, %tid, %c3 : index\nscf.if %low { mark } else { mark }",
        "could not be paired",
    ),
    "other opaque value": (
        FROM_LDS,
        FROM_LDS.replace("fptosi", "fptoui"),
        "global address could not be proved",
    ),
}


@pytest.mark.parametrize("name", UNDECIDED)
def test_undecided(name):
    before, after, reason = UNDECIDED[name]
    result = verify(before, after)
    assert (only(result).rule, result.kernels[0].verdict) == ("undecided", "undecided")
    assert reason in only(result).message


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("(72 : i64)", "(96 : i64)", "it uses stride 96, which is the source's"),
        ("(72 : i64)", "(64 : i64)", "it ignores the view's strides"),
        ("(72 : i64)", "(80 : i64)", "it uses stride 80 in dimension 0, whose stride is 72"),
        ("(8 : i64)", "(0 : i64)", "it leaves out the view's offset"),
        ("ptr<3>, f32", "ptr<3>, f16", "it steps by 2 bytes for each element of 4"),
        (
            "[1] : !llvm.struct<(ptr<1>",
            "[0] : !llvm.struct<(ptr<1>",
            "allocated pointer, not its aligned one",
        ),
        ("rocdl.load.async.to.lds", "rocdl.load.to.lds", "the async flag is lost"),
        (", 4, 0, 0", ", 2, 0, 0", "2-byte transfer"),
        ("!llvm.ptr<1>, !llvm.ptr<3>", "!llvm.ptr<7>, !llvm.ptr<3>", "from a buffer"),
    ],
)
def test_likely_cause(old, new, cause):
    before = kernel("copy %n, %m")
    lowered = asynclint.lower_text(before, chipset="gfx950").text
    assert old in lowered
    assert (
        cause in only(asynclint.verify_text(before, lowered.replace(old, new), chipsets=["gfx950"])).message
    )


def test_counters_are_told_apart():
    before = "amdgpu.memory_counter_wait load(1) store(2)"
    assert verify(before, "rocdl.s.wait.storecnt 2\nrocdl.s.wait.loadcnt 1", "gfx1250").findings == ()
    assert only(verify(before, "rocdl.s.wait.storecnt 1\nrocdl.s.wait.loadcnt 2", "gfx1250")).level == "error"


def test_mask():
    before = kernel("amdgpu.global_load_async_to_lds %a[%n, %tid], %l[%c0, %tid], %p : f32, !src, !lds")
    lowered = asynclint.lower_text(before, chipset="gfx1250").text
    assert (
        asynclint.verify_text(
            before, lowered.replace("-1 : i32", "2147483647 : i32"), chipsets=["gfx1250"]
        ).findings
        == ()
    )
    result = asynclint.verify_text(before, lowered.replace("select %p", "select %true"), chipsets=["gfx1250"])
    assert "but masked off" in only(result).message


TILE = """%b = amdgpu.make_dma_base %a[%c0, %c0], %l[%c0, %c0] : !src, !lds -> !amdgpu.tdm_base<f32>
%d = amdgpu.make_dma_descriptor %b globalSize [%n, 96] globalStride [96, 1] sharedSize [4, 8]
  : !amdgpu.tdm_base<f32> -> !amdgpu.tdm_descriptor
%g = arith.cmpi sge, %n, %c0 : index
scf.if %g { amdgpu.tensor_load_to_lds %d : !amdgpu.tdm_descriptor }"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[4, 8]", "[4, 16]", "the tile dim 0 is 16, but 8"),
        ("[96, 1]", "[1, 1]", "the strides are off by one dimension"),
        ("[%n, 96]", "[%m, 96]", "the tensor dim 1 is"),
        ("%l[%c0,", "%l[%c1,", "the LDS address is %l + 320, but %l + 32"),
        ("load_to", "store_from", "a tensor transfer out of LDS"),
        # That a tensor dim is not negative must not excuse the guard.
        ("scf.if %g", "scf.if %true", "BEFORE runs none"),
    ],
)
def test_descriptors(old, new, message):
    assert message in only(verify(TILE, TILE.replace(old, new), "gfx1250")).message
