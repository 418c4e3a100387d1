"""A malformed op gives `syntax-error` at its place, and nothing in it passes unchecked."""

import pytest

from asynclint.api import check_text
from tests.fuzz_shapes import kernel, module, read, stage, transfer

HERE = "// here"
AT_X = stage(at="%x")

MALFORMED = {
    "an op after a return": f"gpu.return\n{transfer().rstrip()} {HERE}\n",
    "an op after a yield": f"scf.execute_region {{\nscf.yield\n{transfer().rstrip()} {HERE}\n}}",
    "a loop with two bodies": f"scf.for %i = %c0 to %n step %c1 {{ {HERE}\n}} do {{\n{transfer()}}}",
    "a branch with three sides": f"scf.if %n {{ {HERE}\n}} else {{\n}} else {{\n{transfer()}}}",
    "a read inside a list": f"{transfer()}other.op [ {HERE}\n{read()}]",
    "a region that starts with a stray name": f"scf.if %n {{ {HERE}\n}} else {{ %a\n{read()}}}\n{stage()}",
    "a transfer inside a list": f"other.op [ {HERE}\n{transfer()}]",
    "a quoted transfer without operands": f'other.op {HERE}\n"amdgpu.gather_to_lds" <{{transferType = f32}}>',
    "a value without a name": f"{stage()}scf.for %i = %c0 to %n step %c1 iter_args(% = %) {{ {HERE}\n}}",
    "a load without a memref type": f"{transfer()}%v = memref.load %lds[%tid] : f32 {HERE}",
    "a load of LDS with a global type": f"{transfer()}%v = memref.load %lds[%tid] : !src {HERE}",
    "a copy without types": f"{transfer()}memref.copy %lds, %a {HERE}",
    "a loop without a counter": f"affine.for = 0 to 4 {{ {HERE}\n{stage()}}}",
    "a label that is defined twice": f"cf.br ^next\n^next:\n{stage()}cf.br ^next\n^next: {HERE}",
    "a sum of three": f"%x = arith.addi %tid, %tid, %tid : index {HERE}\n{AT_X}",
    "a comparison of three": f"%p = arith.cmpi eq, %n, %n, %c0 : index {HERE}\nscf.if %p {{\n{stage()}}}",
    "a member that the struct lacks": f"""
        %s = llvm.mlir.undef : !llvm.struct<(i64)>
        %x = llvm.extractvalue %s[-5] : !llvm.struct<(i64)> {HERE}
        {AT_X}""",
    "another rank than the value has": f"""{stage()}
        %w = vector.transfer_read %lds[], %c0 : memref<f32, 3>, vector<f32> {HERE}""",
    "another rank, in a layout without strides": f"""{stage()}
        %w = vector.transfer_read %lds[], %c0 {HERE}
            : memref<f32, affine_map<(d0) -> (d0 mod 2)>, 3>, vector<1xf32>""",
    "elements that are not hexadecimal": f"""
        %y = arith.constant dense<"0xZZ"> : vector<1xi8> {HERE}
        %x = vector.extract %y[0] : i8 from vector<1xi8>
        {AT_X}""",
}


def findings(text):
    return [(each.rule, each.location.line) for each in check_text(text).findings if each.level != "note"]


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_op_is_blamed(name):
    text = module(kernel(MALFORMED[name]))
    assert findings(text) == [("syntax-error", text[: text.index(HERE)].count("\n") + 1)]


@pytest.mark.parametrize(
    "text",
    [
        module(kernel(stage())).replace("!src = ", "!src = %n "),
        module(kernel(stage()).rstrip() + f" else {{\n{transfer()}}}\n"),
        module(kernel(stage())).replace("i32: 64", "i32 64"),
    ],
    ids=["an alias that names a value", "a function with two bodies", "a block size without its colon"],
)
def test_a_malformed_function_is_blamed(text):
    assert findings(text) == [("syntax-error", 4)]


@pytest.mark.parametrize("owner", ["gpu.barrier", "rocdl.asyncmark", "scf.yield"])
def test_a_region_on_an_op_that_takes_none_is_not_skipped(owner):
    text = module(kernel(f"scf.execute_region {{\n{owner} {{\n{transfer()}{read()}}}\n}}"))
    assert [rule for rule, _ in findings(text)] == ["undecided"]


@pytest.mark.parametrize("shift", [-1, 64, 1000])
def test_a_ballot_may_be_shifted_past_its_lanes(shift):
    shifted = f"""
        %p = arith.cmpi ult, %tid, %n : index
        %votes = rocdl.ballot %p : i64
        %by = arith.constant {shift} : i64
        %y = arith.shrui %votes, %by : i64
        %x = arith.index_cast %y : i64 to index
    """
    assert findings(module(kernel(shifted + AT_X))) == []


@pytest.mark.parametrize(
    "empty",
    ["llvm.mlir.undef : !llvm.struct<(array<0 x i8>, struct<()>)>", "vector.from_elements : vector<1xi32>"],
)
def test_a_value_without_elements_is_an_unknown(empty):
    body = f"""
        %p = {empty}
        %to = llvm.inttoptr %c0 : i64 to !llvm.ptr<3>
        rocdl.load.to.lds %p, %to, 4, 0, 0 : !llvm.ptr<1>
    """
    found = findings(module(kernel(body)).replace("i32: 64", "i32: 128"))
    assert {rule for rule, _ in found} <= {"undecided", "conflicting-writes"}


def test_a_load_of_no_bits_is_an_unknown():
    loaded = (
        "%y = llvm.load %n : !llvm.ptr<1> -> vector<2xi0>\n%x = vector.extract %y[0] : i0 from vector<2xi0>\n"
    )
    assert findings(module(kernel(loaded + AT_X))) == []
