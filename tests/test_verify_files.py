"""`verify` pairs functions, arguments and allocations, and runs as a command."""

import json
import re
from pathlib import Path

import pytest
from test_verify import PIPELINE, kernel, only

import asynclint

CASES = Path(__file__).parents[2] / "shared" / "cases"
ALLOCATING = """func.func @k(%a: memref<64xf32, 1>) {
  %c0 = arith.constant 0 : index
  %x = memref.alloc() : memref<64xf32, 3>
  %y = memref.alloc() : memref<64xf32, 3>
  amdgpu.gather_to_lds %a[%c0], %x[%c0] : f32, memref<64xf32, 1>, memref<64xf32, 3>
  amdgpu.gather_to_lds %a[%c0], %y[%c0] : f32, memref<64xf32, 1>, memref<64xf32, 3>
  return
}"""
GLOBALS = """llvm.mlir.global internal @one() {addr_space = 3 : i32} : !llvm.array<64 x f32>
llvm.mlir.global internal @two() {addr_space = 3 : i32} : !llvm.array<64 x f32>
llvm.func @k(ARGUMENTS) {
  %one = llvm.mlir.addressof @one : !llvm.ptr<3>
  %two = llvm.mlir.addressof @two : !llvm.ptr<3>
  rocdl.load.to.lds %p, %two, 4, 0, 0 : <1>
  rocdl.load.to.lds %p, SECOND, 4, 0, 0 : <1>
  llvm.return
}"""
SPREAD = "%raw: !llvm.ptr<1>, %p: !llvm.ptr<1>, %offset: i64, %size: i64, %stride: i64"


@pytest.mark.parametrize(
    ("arguments", "second", "verdict"),
    [
        (SPREAD, "%one", "proved"),
        ("%p: !llvm.ptr<1>", "%one", "proved"),
        (SPREAD, "%two", "faulty"),
        ("%p: !llvm.ptr<1>, %extra: i64", "%one", "undecided"),
    ],
)
def test_arguments_and_allocations_are_paired(arguments, second, verdict):
    after = GLOBALS.replace("ARGUMENTS", arguments).replace("SECOND", second)
    assert [k.verdict for k in asynclint.verify_text(ALLOCATING, after, chipsets=["gfx942"]).kernels] == [
        verdict
    ]


def test_a_function_without_a_partner_is_a_mismatch():
    result = asynclint.verify_text(ALLOCATING, ALLOCATING.replace("@k", "@other"), chipsets=["gfx942"])
    assert sorted((f.rule, f.function) for f in result.findings) == [
        ("lowering-mismatch", n) for n in ("k", "other")
    ]


def test_workgroup_size_must_stay():
    text = kernel(PIPELINE)
    assert (
        "workgroup size"
        in only(asynclint.verify_text(text, text.replace("128,", "64,"), chipsets=["gfx950"])).message
    )


def test_command(project):
    project.write("before.mlir", "\ufeff" + kernel(PIPELINE).replace("\n", "\r\n"))
    project.write("bad.mlir", kernel(PIPELINE.replace("wait 0", "wait 1")))
    flags = ("--chipset", "gfx950")
    alone = project.run("verify", "before.mlir", *flags)
    assert (alone.returncode, alone.stdout) == (0, "")
    assert "1 equivalent, 0 different, 0 undecided" in alone.stderr
    lowered = project.run("lower", "before.mlir", *flags).stdout
    assert project.run("verify", "before.mlir", "-", *flags, stdin=lowered).returncode == 0
    done = project.run("verify", "before.mlir", "bad.mlir", "--format", "json", *flags)
    assert (done.returncode, [each["path"] for each in json.loads(done.stdout)["files"]]) == (1, ["bad.mlir"])
    for args in (("before.mlir", "absent.mlir"), ("-", "-"), ("before.mlir", "bad.mlir", "-o", "bad.mlir")):
        assert project.run("verify", *args).returncode == 2


@pytest.mark.parametrize("fault", ["copy %nowhere, %c0", "copy %n, %c0 (", "%v = read %nowhere"])
@pytest.mark.parametrize("side", ["before.mlir", "after.mlir"])
def test_bad_input_is_reported_in_its_own_file(project, side, fault):
    for name in ("before.mlir", "after.mlir"):
        project.write(name, kernel(PIPELINE + f"\n{fault}" * (name == side)))
    done = project.run("verify", "before.mlir", "after.mlir", "--chipset", "gfx950", "--format", "concise")
    assert done.returncode == 1
    assert re.fullmatch(rf"{side}:\d+:\d+: error\[syntax-error\].*\n", done.stdout)


def iree_pairs():
    befores = sorted((CASES / "real" / "iree").glob("*.amdgpu.mlir"))
    pairs = [(each, each.with_name(each.name.replace(".amdgpu.", ".rocdl."))) for each in befores]
    return [pytest.param(*pair, id=pair[0].name) for pair in pairs if pair[1].exists()]


@pytest.mark.parametrize(("before", "after"), iree_pairs())
def test_iree(before, after):
    first, second = before.read_text(), after.read_text()

    def verdicts(text):
        return [each.verdict for each in asynclint.verify_text(first, text).kernels]

    assert verdicts(second) == ["proved"]
    if "wait.asyncmark" in second:
        assert verdicts(re.sub(r"(wait\.asyncmark )\d+", r"\g<1>7", second, count=1)) == ["faulty"]
    # The row stride of the last transfer's destination is the last constant before it.
    end = max(match.start() for match in re.finditer(r"rocdl\.load(?:\.async)?\.to\.lds", second))
    head, constant, rest = second[:end].rpartition("llvm.mlir.constant(")
    assert verdicts(f"{head}{constant}1{rest}{second[end:]}") == ["faulty"]
