"""`lower` and `verify` against upstream's own parser and passes, which the `flydsl` wheel has."""

import re
import subprocess
import sys
from math import prod
from pathlib import Path
from random import Random

import pytest

import asynclint

ir = pytest.importorskip("flydsl._mlir.ir")
passmanager = pytest.importorskip("flydsl._mlir.passmanager")

CASES = Path(__file__).parents[2] / "shared" / "cases"
ELEMENTS = {"i8": 1, "f8E4M3FN": 1, "f16": 2, "bf16": 2, "f32": 4, "i32": 4, "i64": 8}
FULL = (
    "expand-strided-metadata,lower-affine,convert-scf-to-cf,convert-amdgpu-to-rocdl{chipset=CHIP},"
    "finalize-memref-to-llvm,convert-arith-to-llvm,convert-cf-to-llvm,convert-func-to-llvm,"
    "reconcile-unrealized-casts,canonicalize,cse"
)
DEPTHS = {
    "partial": "convert-amdgpu-to-rocdl{chipset=CHIP}",
    "folded": "convert-amdgpu-to-rocdl{chipset=CHIP},canonicalize,cse",
    "full": FULL,
}


def upstream(text, passes="", chip=""):
    with ir.Context():
        module = ir.Module.parse(text)
        pipeline = f"builtin.module({passes.replace('CHIP', chip)})"
        passmanager.PassManager.parse(pipeline).run(module.operation)
        return str(module)


def random_memref(random, element, space, ranks=range(5)):
    """A type, and its rank."""
    sizes = [random.choice([4, 6, 12, 64, 72]) for _ in range(random.choice(ranks))]
    shape = "".join(f"{'?' if random.random() < 0.2 else size}x" for size in sizes)
    layout = ""
    if random.random() < 0.6:
        padded = [prod(size + random.choice([0, 8]) for size in sizes[n + 1 :]) for n in range(len(sizes))]
        strides = ["?" if n > 1 and random.random() < 0.3 else str(n) for n in padded]
        layout = f", strided<[{', '.join(strides)}], offset: {random.choice([0, 96, '?'])}>"
    return f"memref<{shape}{element}{layout}, {space}>", len(sizes)


def random_descriptor(random, element):
    """Stays clear of upstream's oddities."""
    rank = random.choice([1, 2])

    def listed(count):
        return [random.choice(["%n", "%k", "1", "16", "72", "4096"]) for _ in range(count)]

    text = (
        f"globalSize [{', '.join(listed(rank))}] globalStride [{', '.join([*listed(rank - 1), '1'])}]"
        f" sharedSize [{', '.join(listed(rank))}]"
    )
    text += random.choice(["", "", " padShared(%c4 every %c64)", " padShared(%w every %x)"])
    text += random.choice(["", "", " workgroupMask %peers earlyTimeout %true"])
    text += random.choice(["", "", " iterate %k, %w, %n" * (rank == 2)])
    return f"{text} : !amdgpu.tdm_base<{element}> -> !amdgpu.tdm_descriptor"


def random_function(random, name, chip):
    element, size = random.choice(list(ELEMENTS.items()))
    is_tensor = chip == "gfx1250" and random.random() < 0.5
    ranks = range(1, 4) if is_tensor else range(5)
    source, rank = random_memref(random, element, random.choice([1, 7]) if chip == "gfx950" else 1, ranks)
    target, lds_rank = random_memref(random, element, 3, ranks)
    indices = [
        ", ".join(random.choice(["%i", "%j", "%k", "%c3"]) for _ in range(n)) for n in (rank, lds_rank)
    ]
    operands, types = f"%s[{indices[0]}], %d[{indices[1]}]", f"{source}, {target}"
    width = random.choice([w for w in ((1, 2, 4, 16) if chip == "gfx950" else (1, 4, 8, 16)) if w >= size])
    moved = element if width == size else f"vector<{width // size}x{element}>"
    if is_tensor:
        op = random.choice(["tensor_load_to_lds", "tensor_store_from_lds"])
        body = [
            f"%base = amdgpu.make_dma_base {operands} : {types} -> !amdgpu.tdm_base<{element}>",
            f"%tile = amdgpu.make_dma_descriptor %base {random_descriptor(random, element)}",
            f"amdgpu.{op} %tile : !amdgpu.tdm_descriptor",
        ]
    elif chip == "gfx950":
        body = [f"amdgpu.gather_to_lds {random.choice(['', 'async'])} {operands} : {moved}, {types}"]
    else:
        body = [
            f"amdgpu.global_load_async_to_lds {operands}{random.choice(['', ', %on'])} : {moved}, {types}"
        ]
    counters = ["load", "store", "ds", "exp", *["tensor"] * (chip == "gfx1250")]
    clauses = [f"{key}({random.randrange(20)})" for key in counters if random.random() < 0.4]
    body += [f"amdgpu.memory_counter_wait {' '.join(clauses)}", *["amdgpu.lds_barrier"] * random.randrange(2)]
    lines = "\n  ".join(body)
    return f"""func.func @{name}(%s: {source}, %d: {target}, %i: index, %j: index, %k: index, %n: index,
    %w: i32, %x: i32, %on: i1, %peers: vector<16xi1>) {{
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : i32
  %c64 = arith.constant 64 : i32
  %true = arith.constant true
  {lines}
  return
}}
"""


def random_module(chip, seed, count):
    random = Random(f"{chip} {seed}")
    return "".join(random_function(random, f"f{n}", chip) for n in range(count))


def assert_equivalent(before, after, chip, count, cuts_fields=True):
    """Where a lowering does not cut a run-time value to its descriptor field, `check` may object to AFTER."""
    result = asynclint.verify_text(before, after, chipsets=[chip])
    refused = {f.function: f.message for f in result.findings if f.level != "note"}
    for name, message in refused.items():
        source = before.partition(f"@{name}(")[2].partition("return")[0]
        assert not cuts_fields and "dma_descriptor" in source and message.startswith("`check` reports"), (
            message
        )
    assert [kernel.verdict for kernel in result.kernels if kernel.name not in refused] == ["proved"] * (
        count - len(refused)
    )


@pytest.mark.parametrize("chip", ["gfx950", "gfx1250"])
def test_our_lowering_parses_upstream_and_verifies(chip):
    before = random_module(chip, "ours", 150)
    reprinted = upstream(asynclint.lower_text(before, chipset=chip).text)
    assert "amdgpu." not in reprinted
    assert_equivalent(before, reprinted, chip, 150)


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("chip", ["gfx950", "gfx1250"])
def test_upstream_lowering_verifies(chip, depth):
    before = random_module(chip, depth, 60)
    assert_equivalent(before, upstream(before, DEPTHS[depth], chip), chip, 60, cuts_fields=False)


def test_our_text_is_upstreams():
    before = random_module("gfx950", "text", 100)
    ours = upstream(asynclint.lower_text(before, chipset="gfx950").text, "cse")
    theirs = upstream(before, DEPTHS["partial"], "gfx950").replace(" : index) : i64", " : i64) : i64")

    def ops(text):
        return sorted(
            re.findall(r"(?:llvm|rocdl)\.[\w.]+(?= )|s\.waitcnt \d+|unrealized_conversion_cast", text)
        )

    assert set(ops(ours)) == set(ops(theirs))
    assert re.findall(r"rocdl\.s\.\S+ ?\d*", ours) == re.findall(r"rocdl\.s\.\S+ ?\d*", theirs)


@pytest.mark.parametrize("chip", ["gfx908", "gfx90a", "gfx1030", "gfx1100", "gfx1201", "gfx1250"])
def test_waits_and_barriers_are_upstreams(chip):
    clauses = ["", "load(1)", "load(20) store(3)", "ds(0) exp(2)", "store(40) ds(17)"]
    waits = "".join(f"amdgpu.memory_counter_wait {each}\n" for each in clauses)
    before = f"func.func @f() {{\n{waits}amdgpu.lds_barrier\nreturn\n}}"
    theirs = upstream(before, DEPTHS["partial"], chip)
    assert upstream(asynclint.lower_text(before, chipset=chip).text) == theirs
    assert_equivalent(before, theirs, chip, 1)


TENSOR = """
func.func @f(%s: memref<64xf32, 1>, %d: memref<64xf32, 3>, %i: index, %peers: vector<16xi1>,
    %rows: vector<3xROW>) {
  %base = amdgpu.make_GATHERdma_base %s[%i], %d[%i] : memref<64xf32, 1>, memref<64xf32, 3> -> BASE
  %tile = amdgpu.make_GATHERdma_descriptor DESCRIPTOR -> !amdgpu.tdm_descriptor
  amdgpu.tensor_load_to_lds %tile : !amdgpu.tdm_descriptor
  return
}
"""
FLAT = "globalSize [8, 8] globalStride [8, 1] sharedSize [4, 8]"
DEEP = "globalSize [8, 8, 8] globalStride [64, 8, 1] sharedSize [2, 4, 8]"


@pytest.mark.parametrize(
    ("descriptor", "base", "oddity"),
    [
        (f"%base {DEEP} : BASE", "base<f32>", "tile dim 2 is written into the field of tile dim 3"),
        (f"%base {FLAT} workgroupMask %peers : BASE", "base<f32>", "early timeout is set whenever"),
        (f"%base {FLAT} : BASE", "base<f16>", "the element size comes from the `tdm_base` type"),
        (f"%base[%rows] {FLAT} : BASE, vector<3xROW>", "gather_base<f32, i16>", "bits 30 and 31 are swapped"),
        (f"%base[%rows] {FLAT} : BASE, vector<3xROW>", "gather_base<f32, i32>", None),
    ],
)
def test_oddities_are_named_and_not_copied(descriptor, base, oddity):
    before = TENSOR.replace("DESCRIPTOR", descriptor).replace("BASE", f"!amdgpu.tdm_{base}")
    before = before.replace("GATHER", "gather_" * ("gather" in base)).replace("ROW", base[-4:-1])
    before = before.replace("vector<3xf", "vector<3xi")
    assert_equivalent(before, upstream(asynclint.lower_text(before, chipset="gfx1250").text), "gfx1250", 1)
    result = asynclint.verify_text(
        before, upstream(before, DEPTHS["partial"], "gfx1250"), chipsets=["gfx1250"]
    )
    assert [(f.rule, oddity in f.message) for f in result.findings] == [("lowering-mismatch", True)] * bool(
        oddity
    )


@pytest.mark.skipif(not CASES.is_dir(), reason="needs the labelled cases")
@pytest.mark.parametrize(
    ("name", "chip"),
    [("load_lds", "gfx942"), ("load_lds", "gfx950"), ("global_load_async_gfx1250", "gfx1250")],
)
def test_upstreams_check_lines_pass(name, chip, tmp_path):
    pytest.importorskip("filecheck")
    text = (CASES / "upstream" / f"{name}.mlir").read_text()
    checks = tmp_path / "checks.mlir"
    checks.write_text(re.sub(r"(llvm\.mlir\.constant\(\S+ : )index", r"\1i64", text))
    lowered = asynclint.lower_text(text, chipset=chip).text
    reprinted = "".join(upstream(part) for part in lowered.split("// -----"))
    command = [sys.executable, "-m", "filecheck", str(checks)]
    done = subprocess.run(command, input=reprinted, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
