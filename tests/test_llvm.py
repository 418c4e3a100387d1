"""What is particular to LLVM IR: syntax, targets and locations. Verdicts are in `fixtures/llvm_ir`."""

import itertools
import random

import pytest

from asynclint import api
from asynclint.api import check_text
from asynclint.frontends import parse
from asynclint.frontends.llvm import LLVM_IR
from asynclint.project.errors import UsageError
from asynclint.source.chunks import Chunk
from asynclint.source.text import Origin
from tests.judge import llvm_ir, variants
from tests.judge.generate import MIX, numbered_kernel

ATTRIBUTES = '"amdgpu-flat-work-group-size"="64,64" "target-cpu"="gfx950"'
WAIT = "call void @llvm.amdgcn.wait.asyncmark(i16 0)"
READ = "%value = load i32, ptr addrspace(3) @tile"
SIZES = "i32 4, i32 0, i32 0"
BODY_LINE = 6


def module(body=WAIT, attributes=ATTRIBUTES, triple="amdgcn-amd-amdhsa", header="", tail=""):
    """A kernel that has started a transfer when `body` runs, and that waits for it afterwards."""
    return f"""target triple = "{triple}"
@tile = internal addrspace(3) global [128 x i32] undef
define amdgpu_kernel void @k(ptr addrspace(1) %in, i32 %n) #0 {header} {{
  call void @llvm.amdgcn.global.load.async.lds(ptr addrspace(1) %in, ptr addrspace(3) @tile, {SIZES})
  call void @llvm.amdgcn.asyncmark()
  {body}
  {WAIT}
  ret void
}}
attributes #0 = {{ {attributes} }}
{tail}"""


def loud(text, **options):
    return [each for each in check_text(text, **options).findings if each.level != "note"]


def rules(text, **options):
    return [(each.rule, each.location.line) for each in loud(text, **options)]


RACE = [("read-before-wait", BODY_LINE)]


@pytest.mark.parametrize(
    "line",
    [
        "%x = add novel nuw i32 %n, u0x10, !novel !{i32 1}, !other !9",
        "%x = fadd nnan float f0x3F800000, -inf",
        "%x = fmul <2 x half> <half 0xH3C00, half +qnan>, splat (half 1.5e+00)",
        "%x = select i1 true, <{ i8, i32 }> <{ i8 1, i32 2 }>, <{ i8, i32 }> zeroinitializer",
        '%x = notail call fastcc nofpclass(nan) float @llvm.novel(float noundef 0x1.8p3, metadata !"a") #7',
        'call void @llvm.assume(i1 true) [ "align"(ptr addrspace(1) %in, i64 16) ]',
        "call void @llvm.dbg.value(metadata i32 %n, metadata !1, metadata !DIExpression(DW_OP_deref))",
        "#dbg_value(i32 %n, !1, !DIExpression(DW_OP_constu, 1, DW_OP_plus), !2)",
        '%x = atomicrmw volatile add ptr addrspace(1) %in, i32 1 syncscope("agent") monotonic, align 4',
        "%x = cmpxchg weak ptr addrspace(1) %in, i32 0, i32 1 monotonic monotonic",
        "%x = getelementptr i32, i32 addrspace(1)* %in, i32 1",
        "%x = novel i32 %n, 1",
        "/* store i32 0, ptr addrspace(3) @tile */",
    ],
)
def test_other_syntax_does_no_harm(line):
    assert rules(module(f"{line}\n{WAIT}\n{READ}")) == []
    assert rules(module(f"{line} {READ}")) == RACE


@pytest.mark.parametrize(
    "lines",
    [
        "%x = novel ptr addrspace(3) @tile",
        "%p = getelementptr i8, ptr addrspace(3) @tile, i32 4\nnovel ptr addrspace(3) %p",
        "%p = addrspacecast ptr addrspace(3) @tile to ptr\nnovel ptr %p",
        "%p = ptrtoint ptr addrspace(3) @tile to i32\n%x = novel i32 %p",
        "fence release\nnovel ptr addrspace(3) @tile",
        "call void @llvm.amdgcn.novel(ptr addrspace(3) @tile)",
        "call void @llvm.amdgcn.novel.load.to.lds(i32 0)",
        'call void asm sideeffect "ds_novel v0", ""()',
    ],
)
def test_what_is_unknown_and_takes_lds_is_undecided(lines):
    assert rules(module(lines)) == [("undecided", BODY_LINE + lines.count("\n"))]


def test_a_branch_that_is_not_modelled_is_undecided():
    assert rules(module("indirectbr ptr null, [label %next]\nnext:")) == [("undecided", BODY_LINE)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("store i32 0 ptr addrspace(3) @tile", "unexpected `ptr`"),
        ("store i32 0", "the wrong operands"),
        ("store i32 0, ptr addrspace(3) %nowhere", "`%nowhere` is not defined"),
        ("store i32 0, ptr addrspace(3) @nowhere", "`@nowhere` is not defined"),
        ("store i32 0, ptr @tile", "address space 3"),
        ("%x = load %T, ptr addrspace(3) @tile", "`%T` is not defined"),
        ("fence release, !mmra !5", "`!5` is not defined"),
        ('fence syncscope("workgroup")', "one ordering"),
        ("%n = add i32 1, 1", "defined twice"),
        ("br label %nowhere", "not a later block"),
        ("next:", "lacks a terminator"),
        ("call void @nowhere()", "`@nowhere` is not defined"),
        ("call void @llvm.amdgcn.s.barrier(", "never closed"),
        ("%x = add i32 1, 1 cal void @llvm.amdgcn.s.barrier()", "unexpected `void`"),
        ("= 3", "unexpected `=`"),
        (f"%x = load {'[1 x ' * 41}i8{']' * 41}, ptr addrspace(3) @tile", "more than 40 deep"),
        (f"%x = load [{2**128} x i8], ptr addrspace(3) @tile", "2^128"),
        (f"%x = add i32 {'(' * 5000}", "more than 200 deep"),
        (f"%x = load {'<' * 5000}", "more than 200 deep"),
    ],
    ids=lambda each: each[:40],
)
def test_broken_ir_is_a_syntax_error_at_its_place(line, message):
    (finding,) = loud(module(line))
    assert (finding.rule, finding.location.line) == ("syntax-error", BODY_LINE)
    assert message in finding.message


@pytest.mark.parametrize(
    "types",
    [
        "%t0 = type { %t0 }",
        "".join(f"%t{n} = type %t{n + 1}\n" for n in range(2000)),
        "".join(f"%t{n} = type {{ %t{n + 1}, %t{n + 1} }}\n" for n in range(38)) + "%t38 = type i8",
    ],
    ids=["cycle", "chain", "doubling"],
)
def test_a_type_without_end_is_refused(types):
    (finding,) = loud(module("%x = load %t0, ptr addrspace(3) @tile", tail=types))
    assert finding.rule == "syntax-error"


def test_a_function_does_not_swallow_the_next():
    text = module().replace("ret void", f"ret void\ndefine void @next() {{\n{READ}\n}}\nret void")
    assert rules(text) == [("syntax-error", 3)]


def test_a_global_does_not_swallow_a_function():
    assert rules(module().replace("define ", "")) == [("syntax-error", 4)]


def test_no_prefix_of_a_racy_module_passes():
    text = module(READ)
    for end in range(text.index("(ptr addrspace(1) %in, ptr"), len(text)):
        assert {each.rule for each in loud(text[:end])} in ({"syntax-error"}, {"read-before-wait"})


def test_texts_that_differ_in_names_share_a_parse_but_types_do_not():
    lines = "%a = alloca %A\n%b = alloca %B\n%c = add i32 %n, 1, !dbg !1\n%d = add i32 %c, 1, !dbg !2"
    unit = parse(Chunk(module(lines, tail="%A = type i8\n%B = type i16"), 1, language=LLVM_IR.name))
    a, b, c, d = (unit.decoder.decode(op)[0] for op in unit.ops if op.keyword in ("alloca", "add"))
    assert c is d
    assert (a.parsed.type.bits, b.parsed.type.bits) == (8, 16)


def launch_of(text):
    unit = parse(Chunk(text, 1, language=LLVM_IR.name))
    declared = unit.declared(unit.kernels[0])
    return declared.chipsets, declared.workgroup_size, declared.wave_size, unit.llvm_version


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({}, (("gfx950",), (64, 1, 1), None, None)),
        ({"attributes": "", "triple": "amdgpu12.50-amd-amdhsa"}, (("gfx1250",), None, None, None)),
        ({"attributes": "", "triple": "amdgpu9.0a-amd-amdhsa"}, (("gfx90a",), None, None, None)),
        ({"attributes": "", "triple": "amdgpu9.4-amd-amdhsa"}, (("gfx9-4-generic",), None, None, None)),
        ({"attributes": '"target-features"="+dpp,+wavefrontsize64"'}, ((), None, 64, None)),
        (
            {"header": "!reqd_work_group_size !0", "tail": "!0 = !{i32 16, i32 2, i32 2}"},
            (("gfx950",), (16, 2, 2), None, None),
        ),
        (
            {"tail": '!llvm.ident = !{!0}\n!0 = !{!"AMD clang version 20.0.0git"}'},
            (("gfx950",), (64, 1, 1), None, 20),
        ),
    ],
)
def test_the_target_comes_from_the_file(parts, expected):
    assert launch_of(module(**parts)) == expected


def test_a_bound_gives_no_shape():
    bounded = '"amdgpu-flat-work-group-size"="1,64" "target-cpu"="gfx950"'
    assert rules(module(attributes=bounded)) == []
    text = module("%y = call i32 @llvm.amdgcn.workitem.id.y()", bounded)
    assert rules(text) == [("undecided", BODY_LINE)]
    assert rules(text, workgroup_size=(16, 4, 1)) == []


def test_another_target_has_no_transfers():
    host = 'target triple = "x86_64-unknown-linux-gnu"\n@code = constant [11 x i8] c"load_to_lds"\n{ broken'
    result = check_text(host, name="host.ll")
    assert (result.findings, result.kernels) == ((), ())
    assert [rule for rule, _ in rules(module(triple="spirv64-amd-amdhsa"))] == ["undecided"]


def test_modules_that_follow_one_another_are_checked_apart():
    first, second = (f"; ModuleID = 'k'\n{module(body)}" for body in (WAIT, READ))
    assert rules(first + second) == [("read-before-wait", first.count("\n") + 1 + BODY_LINE)]


DEBUG = r"""!1 = !DIFile(filename: "load\20it.hpp", directory: "/src")
!2 = distinct !DISubprogram(name: "line: 9", scope: !1, file: !1, line: 1)
!3 = distinct !DILexicalBlock(scope: !2, file: !1, line: 2, column: 1)
!4 = !DILocation(line: 3, column: 7, scope: !3, inlinedAt: !5)
!5 = distinct !DILocation(line: 0, scope: !2, inlinedAt: !6)
!6 = distinct !DILocation(line: 2, column: 5, scope: !7)
!7 = distinct !DISubprogram(name: "k", file: !8)
!8 = !DIFile(filename: "k.hip", directory: ".")
!9 = !DILocation(line: 1, scope: !7, inlinedAt: !9)
"""


def test_a_location_goes_through_inlining():
    def location(node):
        return loud(module(f"{READ}, !dbg {node}", tail=DEBUG))[0].location

    assert location("!4").origins == (Origin("/src/load it.hpp", 3, 7), Origin("k.hip", 2, 5))
    assert location("!4").end_column == 3 + len(READ)
    assert location("!9").origins == (Origin("k.hip", 1, 0),)
    assert location("!99").origins == ()


def test_a_comment_suppresses_a_finding():
    assert rules(module(f"{READ} ; asynclint: ignore[read-before-wait] known")) == []


@pytest.mark.parametrize("command", [api.lower_text, api.verify_text])
def test_lower_and_verify_take_mlir(command):
    with pytest.raises(UsageError, match="takes MLIR"):
        command(module())


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def overflowing(name, function):
    def meaning(a, b):
        exact = function(a % 2**32, b % 2**32) if name[0] == "u" else function(a, b)
        return exact + 1000 * (exact != (exact % 2**32 if name[0] == "u" else signed(exact, 32)))

    code = f"""%pair = call {{ i32, i1 }} @llvm.{name}.with.overflow.i32(i32 A, i32 B)
      %low = extractvalue {{ i32, i1 }} %pair, 0
      %flag = extractvalue {{ i32, i1 }} %pair, 1
      %more = select i1 %flag, i32 1000, i32 0
      %x = add i32 %low, %more"""
    return code, meaning


def joined(a, b):
    return (a << 32) + b % 2**32


IDIOMS = [
    ("%x = call i32 @llvm.fshl.i32(i32 A, i32 B, i32 37)", lambda a, b: joined(a, b) >> 27),
    ("%x = call i32 @llvm.fshr.i32(i32 A, i32 B, i32 5)", lambda a, b: joined(a, b) >> 5),
    ("%x = call i32 @llvm.fshr.i32(i32 A, i32 B, i32 0)", lambda a, b: b),
    ("%x = call i32 @llvm.abs.i32(i32 A, i1 false)", lambda a, b: abs(a)),
    ("%x = call i32 @llvm.usub.sat.i32(i32 A, i32 B)", lambda a, b: max(a % 2**32 - b % 2**32, 0)),
    ("%x = call i32 @llvm.amdgcn.ubfe.i32(i32 A, i32 28, i32 4)", lambda a, b: a >> 28 & 15),
    ("%x = call i32 @llvm.amdgcn.sbfe.i32(i32 A, i32 1, i32 3)", lambda a, b: signed(a >> 1, 3)),
    ("%x = call i32 @llvm.amdgcn.mul.u24(i32 A, i32 B)", lambda a, b: a % 2**24 * (b % 2**24)),
    *(
        overflowing(sign + name, getattr(int, f"__{name}__"))
        for sign, name in itertools.product("su", ("add", "sub", "mul"))
    ),
]


@pytest.mark.parametrize(("code", "meaning"), IDIOMS)
def test_an_intrinsic_has_its_value(code, meaning):
    """The kernel reads too early only if the value is wrong."""
    numbers = [0, 7, -1, -9, 2**31 - 1, -(2**31), 0x12345678]
    for a, b in random.Random(0).sample(list(itertools.product(numbers, numbers)), 12):
        for error in (0, 1):
            wanted = signed(meaning(a, b) + error, 32)
            body = f"""{code.replace("A", str(a)).replace("B", str(b))}
                %right = icmp eq i32 %x, {wanted}
                br i1 %right, label %done, label %reads
                reads: {READ} br label %done
                done:"""
            assert [rule for rule, _ in rules(module(body))] == ["read-before-wait"] * error, (a, b)


@pytest.mark.skipif(not variants.HAS_UPSTREAM, reason="flydsl is not installed")
def test_the_judges_kernels_get_the_same_verdict_as_llvm_ir():
    pairs = [llvm_ir.verdicts(numbered_kernel(0, number, MIX)) for number in range(60)]
    assert [number for number, (ours, theirs) in enumerate(pairs) if ours != theirs] == []
    assert {ours for ours, _ in pairs} == {"proved", "faulty", "undecided"}
