"""`lower` writes upstream's shape, keeps the rest of the text, and refuses what is illegal."""

import re

import pytest

import asynclint

TYPES = "memref<?x96xf32, strided<[?, 1], offset: ?>, 1>, memref<4x64xf32, strided<[72, 1], offset: 8>, 3>"
SOURCE, TARGET = re.findall(r"memref<.*?, [13]>", TYPES)
COPY = f"amdgpu.gather_to_lds async %a[%i, %j], %l[%j, %i] : f32, {TYPES}"
BASE = f"amdgpu.make_dma_base %a[%i, %j], %l[%j, %i] : {TYPES} -> !amdgpu.tdm_base<f32>"
TILE = (
    "amdgpu.make_dma_descriptor %b globalSize [%i, 96] globalStride [96, 1] sharedSize [4, %j]"
    " : !amdgpu.tdm_base<f32> -> !amdgpu.tdm_descriptor"
)
LOAD = "amdgpu.tensor_load_to_lds %d : !amdgpu.tdm_descriptor"


def function(body):
    return (
        f"func.func @k(%a: {SOURCE}, %l: {TARGET}, %i: index, %j: index, %p: i1) {{\n  {body}\n  return\n}}\n"
    )


def lowered(text, chip="gfx950"):
    result = asynclint.lower_text(text, chipset=chip)
    assert result.findings == ()
    verdicts = asynclint.verify_text(text, result.text, chipsets=[chip]).kernels
    assert {each.verdict for each in verdicts} == {"proved"}
    return result.text


def test_shape():
    text = re.sub(r"%low_| : (?:!llvm.struct|memref|\().*", "", lowered(function(COPY)))
    assert [line.strip() for line in text.splitlines()[1:-2]] == [
        "3 = builtin.unrealized_conversion_cast %l",
        "2 = builtin.unrealized_conversion_cast %j : index to i64",
        "1 = builtin.unrealized_conversion_cast %i : index to i64",
        "0 = builtin.unrealized_conversion_cast %a",
        "4 = llvm.extractvalue 0[1]",
        "5 = llvm.extractvalue 0[2]",
        "6 = llvm.getelementptr 4[5]",
        "7 = llvm.extractvalue 0[4, 0]",
        "8 = llvm.mul 1, 7 : i64",
        "9 = llvm.add 8, 2 : i64",
        "10 = llvm.getelementptr 6[9]",
        "11 = llvm.extractvalue 3[1]",
        "12 = llvm.mlir.constant(8 : i64) : i64",
        "13 = llvm.getelementptr 11[12]",
        "14 = llvm.mlir.constant(72 : i64) : i64",
        "15 = llvm.mul 2, 14 : i64",
        "16 = llvm.add 15, 1 : i64",
        "17 = llvm.getelementptr 13[16]",
        "rocdl.load.async.to.lds 10, 17, 4, 0, 0 : !llvm.ptr<1>, !llvm.ptr<3>",
    ]


def test_each_operand_has_one_cast_after_its_definition():
    inner = COPY.replace("%i", "%x").replace("%j", "%r#1")
    body = f"""%r:2 = scf.if %p -> (index, index) {{ scf.yield %i, %j : index, index }}
      else {{ scf.yield %j, %i : index, index }}
  scf.for %x = %i to %j step %j {{
    {inner}
    {inner}
  }}
  %x = arith.addi %i, %j : index  // a name of the loop, used again
  {inner}"""
    lines = [line.strip() for line in lowered(function(body)).splitlines()]
    casts = [
        (lines[n - 1][:9], m[1])
        for n, line in enumerate(lines)
        if (m := re.search(r"cast (\S+) : index", line))
    ]
    assert casts == [("else { sc", "%r#1"), ("scf.for %", "%x"), ("%x = arit", "%x")]
    assert "%x = arith.addi %i, %j : index  // a name of the loop, used again" in lines


def test_other_text_stays():
    other = "// -----\n// not even MLIR (\n"
    text = lowered(function(f'%low_0 = "my.op"() : () -> f32  // kept\n  {COPY} loc("k.py":3:1)'))
    assert '%low_0 = "my.op"() : () -> f32  // kept' in text
    assert text.count("%low_0") == 1
    assert '!llvm.ptr<3> loc("k.py":3:1)' in text
    assert asynclint.lower_text(function(COPY) + other, chipset="gfx950").text.endswith(other)


def test_line_breaks_mean_nothing():
    text = function(f"%c = arith.constant 1 : index {COPY.replace('%j', '%c')} amdgpu.lds_barrier")
    lowered(text.replace("\n", " "))
    lowered("\ufeff" + text.replace(" ", "\r\n"))


def test_generic_form():
    types = f"({SOURCE}, index, index, {TARGET}, index, index) -> ()"
    properties = "<{async, operandSegmentSizes = array<i32: 1, 2, 1, 2>, transferType = f32}>"
    generic = f'"amdgpu.gather_to_lds"(%a, %i, %j, %l, %j, %i) {properties} : {types}'
    assert lowered(function(generic)) == lowered(function(COPY))


def test_tensor_ops_leave_nothing_behind():
    assert "amdgpu" not in lowered(function(f"%b = {BASE}\n%d = {TILE}\n{LOAD}"), "gfx1250")


@pytest.mark.parametrize(
    "body",
    [
        f"%e = {BASE}\n%b = arith.select %p, %e, %e : !amdgpu.tdm_base<f32>\n%d = {TILE}\n{LOAD}",
        f"%b = {BASE}\n%e = {TILE}\ncf.br ^next(%e : !amdgpu.tdm_descriptor)\n"
        f"^next(%d: !amdgpu.tdm_descriptor):\n{LOAD}",
        f"cf.br ^first\n^second:\n{LOAD}\nreturn\n^first:\n%b = {BASE}\n%d = {TILE}\ncf.br ^second\n^end:",
    ],
)
def test_a_tensor_value_that_others_take_is_cast_back(body):
    assert re.search(r"xi32> to !amdgpu\.tdm_", lowered(function(body), "gfx1250"))


@pytest.mark.parametrize(
    ("old", "new", "chip", "rule"),
    [
        ("", "", "gfx1100", "unsupported-op"),
        (": f32,", ": vector<4xf32>,", "gfx942", "transfer-width"),
        (", 3>", ", 5>", "gfx950", "address-space"),
        ("64xf32", "64xi32", "gfx950", "element-type"),
        ("%l[%j, %i]", "%l[%j]", "gfx950", "index-rank"),
        ("[72, 1]", "[144, 2]", "gfx950", "memref-layout"),
        ("%l[%j", "%l[%nowhere", "gfx950", "syntax-error"),
    ],
)
def test_refusal_is_the_finding_of_check(old, new, chip, rule):
    text = function(COPY).replace(old, new)
    result = asynclint.lower_text(text, chipset=chip)
    assert (result.text, [each.rule for each in result.findings]) == (None, [rule])
    checked = asynclint.check_text(text, chipsets=[chip]).findings
    assert set(result.findings) <= {each._replace(covers=()) for each in checked}


def test_command(project):
    project.write("racy.mlir", project.kernel(racy=True))
    done = project.run("lower", "racy.mlir")
    assert (done.returncode, done.stderr, done.stdout.count("rocdl.load.async.to.lds")) == (0, "", 2)
    assert project.run("lower", "-", "-o", "out.mlir", stdin=project.kernel(racy=True)).stdout == ""
    assert (project.root / "out.mlir").read_text() == done.stdout

    project.write("mixed.mlir", project.kernel() + "// -----\n" + project.kernel(moved="vector<4xf32>"))
    refused = project.run("lower", "mixed.mlir", "-o", "none.mlir")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "transfer-width" in refused.stderr
    assert not (project.root / "none.mlir").exists()

    several = project.run("lower", "racy.mlir", "--chipset", "gfx942", "--chipset", "gfx950")
    assert (several.returncode, "one chipset" in several.stderr) == (2, True)
    assert "assumed the chipset gfx950" in project.run("lower", "-", stdin=project.kernel(chip="")).stderr
