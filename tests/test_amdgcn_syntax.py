"""The reader of AMDGCN assembly. Values of expressions and macro arguments are those that llvm-mc gives."""

import itertools
import random
import subprocess
import sys

import pytest

from asynclint.frontends.amdgcn.syntax import detect, grammar
from asynclint.frontends.amdgcn.syntax.errors import AssemblyError
from asynclint.frontends.amdgcn.syntax.program import Argument, Instruction, Label, Location, Undecoded
from asynclint.frontends.amdgcn.syntax.reader import read, read_inline
from asynclint.frontends.amdgcn.syntax.values import (
    Call,
    Operation,
    Placeholder,
    Register,
    SpecialRegister,
    Symbol,
)

COMPILED = """\
\t.amdgcn_target "amdgcn-amd-amdhsa--gfx90a:xnack-"
\t.text
\t.type helper,@function
helper:
\ts_setpc_b64 s[30:31]
\t.globl copy
\t.p2align 8
\t.type copy,@function
copy: ; @copy
\t.file 1 "/src" "k.hip"
\t.file 2 "/src" "caf\\303\\251.h"
\t.loc 2 22 29 is_stmt 1 ; café.h:22:29 @[ k.hip:9:3 @[ k.hip:16:11 ] ]
\tbuffer_load_dword v1, s[0:3], 0 offen lds
.LBB1_1:
\t.loc 1 0 0
\ts_cbranch_scc1 .LBB1_1
\ts_endpgm
\t.section .rodata,"a",@progbits
\t.long 5
\t.amdhsa_kernel copy
\t\t.amdhsa_group_segment_fixed_size 2*TILE
\t\t.amdhsa_next_free_vgpr max(copy.vgprs, 3)
\t\t.amdhsa_next_free_sgpr .amdgcn.next_free_sgpr
\t.end_amdhsa_kernel
\t.text
.Lfunc_end1:
\t.set copy.vgprs, 7
\tTILE = 512
\t.fill 4, 4, 3214868480
\t.ident "clang version 20.1.0"
\t.amdgpu_metadata
---
amdhsa.kernels:
  - .name: copy
    .symbol: copy.kd
    .args:
      - {.name: n, .offset: 0x8, .size: 4, .value_kind: by_value} ; a count
    .max_flat_workgroup_size: 256
    .reqd_workgroup_size: [64, 2, 1]
    .wavefront_size: 64
...
\t.end_amdgpu_metadata
"""

LISTING = """
k.co:\tfile format elf64-amdgpu

Disassembly of section .text:

0000000000000100 <first>:
\ts_nop 0                  // 000000000100: BF800000
\tv_mov_b32_e32 v0 /*v256*/, 1// 000000000104: 7E000281
\ts_cbranch_scc1 65534     // 000000000108: BF85FFFE <first+0x4>
\ts_branch tail            // 00000000010C: BF820001
\t.long 0xffffffff         // 000000000110: FFFFFFFF

0000000000000114 <tail>:
\ts_endpgm                 // 000000000114: BF810000
\t\t...

0000000000000200 <second>:
<L0>:
\ts_cbranch_vccz L0        // 000000000200: BF86FFFF
\ts_branch 90              // 000000000204: BF82005A
\ts_endpgm                 // 000000000208: BF810000
\ts_nop 0                  // 00000000020C: BF800000
"""

DESCRIPTORS = """
Disassembly of section .rodata:

0000000000000040 <first.kd>:
.amdhsa_kernel first
\t.amdhsa_group_segment_fixed_size 4096
\t; SHARED_VGPR_COUNT 0
\t.amdhsa_wavefront_size32 1
.end_amdhsa_kernel

0000000000000080 <second.kd>:
// error decoding second.kd
\t.byte\t0x0
ELF Header:
  Flags:                             0x54C, gfx942, xnack
Displaying notes found in: .note
    AMDGPU Metadata:
        ---
amdhsa.kernels:
  - .symbol: first.kd
    .max_flat_workgroup_size: 128
...
"""

MACROS = """\
.set base, 4
.macro WAIT n, extra=0
  s_waitcnt vmcnt(\\n) & lgkmcnt(1 + \\extra)
.endm
.macro STEP reg:req
1: ds_read_b32 v[base+\\reg], v0 offset:4*\\reg
  WAIT 100+\\reg
  s_cbranch_scc0 1b
.endm
.irp r, 1, 2
  .if \\r > 1
    STEP \\r
  .endif
.endr
s_endpgm
"""


def instructions(text, **options):
    functions = read(text, **options).functions
    return [item for function in functions for item in function.body if isinstance(item, Instruction)]


def values(instruction):
    return [operand.value for operand in instruction.operands]


def modifiers(instruction):
    return {name: modifier.value for name, modifier in instruction.modifiers.items()}


def at(text, span):
    return text[span.start : span.end]


def read_fully(text, **options):
    for instruction in instructions(text, **options):
        values(instruction)


def test_compiler_output_gives_functions_and_declarations():
    module = read(COMPILED)
    helper, copy = module.functions
    assert (module.chip, module.compiler) == ("gfx90a", "clang version 20.1.0")
    assert (helper.name, helper.kernel) == ("helper", None)
    assert at(COMPILED, copy.span).startswith("copy:") and at(COMPILED, copy.span).endswith("s_endpgm")
    kernel = copy.kernel
    assert kernel.descriptor == {
        "group_segment_fixed_size": 1024,
        "next_free_vgpr": 7,
        "next_free_sgpr": None,
    }
    assert kernel.arguments == (Argument("n", 8, 4, "by_value"),)
    assert (kernel.workgroup_size, kernel.max_workgroup_size) == ((64, 2, 1), 256)
    assert kernel.wave_size == 64
    _, load, loop, branch, _ = copy.body
    assert branch.target is loop and branch.location is None
    outer = Location("/src/k.hip", 16, 11)
    assert load.location == Location("/src/café.h", 22, 29, Location("/src/k.hip", 9, 3, outer))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1+1<<2", 5),
        ("1+3&2", 3),
        ("1|2+3", 6),
        ("1==1", -1),
        ("1<>2", -1),
        ("1&&2", 1),
        ("1||0&&0", 1),
        ("!0", 1),
        ("5!2", -3),
        ("-7/2", -3),
        ("-7%2", -1),
        ("-8>>41", 8388607),
        ("010", 8),
        ("0b11", 3),
        ("0x1f", 31),
        ("0xffffffffffffffff", -1),
        ("';'", 59),
        ("1 -2", -1),
        ("or(1, 4)", 5),
        ("lit(3)", 3),
        ("-0.5", -0.5),
        ("1e3", 1000.0),
    ],
)
def test_expressions(expression, value):
    assert values(*instructions(f"s_mov_b32 s0, {expression}"))[1:] == [value]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("v[2 : 1+2]", Register("v", 2, 2)),
        ("acc3", Register("a", 3)),
        ("ttmp[4:7]", Register("ttmp", 4, 4)),
        ("[s2, s3]", Register("s", 2, 2)),
        ("[v2, v4]", (Register("v", 2), Register("v", 4))),
        ("v1.h", Register("v", 1, 1, "h")),
        ("v[1].l", Register("v", 1, 1, "l")),
        ("[exec_lo, exec_hi]", SpecialRegister("exec")),
        ("src_shared_base", SpecialRegister("shared_base")),
        ("v1x", Symbol("v1x")),
        ("f@rel32@lo+4", Operation("+", (Symbol("f", "rel32@lo"), 4))),
        ("(.La-.Lb)>>32", Operation(">>", (Operation("-", (Symbol(".La"), Symbol(".Lb"))), 32))),
        ("hwreg(HW_REG_MODE, 0, 4)", Call("hwreg", (Symbol("HW_REG_MODE"), 0, 4))),
    ],
)
def test_operands(text, value):
    source = f"s_mov_b32 s0, {text} // note"
    operand = instructions(source)[0].operands[1]
    assert (operand.value, at(source, operand.span)) == (value, text)


def test_source_modifiers_and_optional_commas():
    (fma,) = instructions("V_FMA_F32_E64 v0 -|v1|, -abs(2.0), sext(v3) clamp op_sel:[0,1] mul : 2")
    assert fma.mnemonic == "v_fma_f32"
    flags = [(operand.neg, operand.abs, operand.sext) for operand in fma.operands[1:]]
    assert flags == [(True, True, False), (True, True, False), (False, False, True)]
    assert modifiers(fma) == {"clamp": 1, "op_sel": (0, 1), "mul": 2}


@pytest.mark.parametrize("joint", [" ", " & ", ", "])
def test_counts_have_their_own_spans(joint):
    text = f"s_waitcnt vmcnt((1+2)){joint}lgkmcnt( 0 )"
    (wait,) = instructions(text)
    assert (values(wait), modifiers(wait)) == ([], {"vmcnt": 3, "lgkmcnt": 0})
    assert [at(text, count.value_span) for count in wait.modifiers.values()] == ["(1+2)", "0"]


def test_symbols_may_be_named_like_flags_and_keywords():
    move, plain, transfer, add, branch = instructions(
        "lds = 8\nDWORD = 4\ns_mov_b32 m0, lds\nbuffer_load_dword v1, off, s[0:3], lds\n"
        "buffer_load_dword v1, s[0:3], lds, offen, lds\n"
        "v_add_u32_sdwa v0, v1, v2 src0_sel:DWORD\ndone: s_branch done"
    )
    assert values(move)[1] == 8
    assert (values(plain)[-1], modifiers(plain)) == (8, {})
    assert (values(transfer)[-1], modifiers(transfer)) == (8, {"offen": 1, "lds": 1})
    assert (add.mnemonic, modifiers(add)) == ("v_add_u32_sdwa", {"src0_sel": Symbol("DWORD")})
    assert branch.target.name == "done"


def test_symbols_may_be_named_like_registers():
    text = "a0 = 2\noff = a0+1\n.if off\nds_read_b32 v[a0], v0 offset:off\ns_waitcnt vmcnt(a0)\n.endif"
    load, wait = instructions(text)
    assert (values(load)[0], modifiers(load), modifiers(wait)) == (
        Register("v", 2),
        {"offset": 3},
        {"vmcnt": 2},
    )


def test_vopd_halves():
    text = "v_dual_mov_b32 v0, 1 :: v_dual_add_nc_u32 v1, s2, v3"
    (first,) = instructions(text)
    assert (values(first), at(text, first.span)) == ([Register("v", 0), 1], "v_dual_mov_b32 v0, 1")
    assert (first.dual.mnemonic, at(text, first.dual.operands[1].span)) == ("v_dual_add_nc_u32", "s2")


def test_operands_see_symbols_as_they_were():
    text = ".set n, 1\ns_nop n\n.equ n, n+1\ns_nop n\ns_nop once\ns_nop twice\nonce = n\ntwice = 1\ntwice = 2"
    assert [values(nop)[0] for nop in instructions(text)] == [1, 2, 2, Symbol("twice")]


def test_comments():
    text = "# é\ns_nop /* a\n; b */ 1 ; /* c\ns_nop 2 // 'd\n/* s_nop 3 */"
    assert [at(text, nop.operands[0].span) for nop in instructions(text)] == ["1", "2"]


def test_expanded_instructions_know_their_place_and_uses():
    load, wait, branch, _ = instructions(MACROS)
    assert (values(load)[0], modifiers(load)) == (Register("v", 6), {"offset": 8})
    assert modifiers(wait) == {"vmcnt": 102, "lgkmcnt": 1}
    assert [at(MACROS, count.value_span) for count in wait.modifiers.values()] == ["\\n", "1 + \\extra"]
    assert [at(MACROS, use) for use in wait.uses] == ["WAIT 100+\\reg", "STEP \\r", ".irp r, 1, 2"]
    assert at(MACROS, branch.target.span) == "1:"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("1 2 3", "1|2|3"),
        ("1 + 2 3", "1+2|3|"),
        ("1 -2, 3", "1-2|3|"),
        ("1, , 4, 5", "1|7|4, 5"),
        ("b=3, a=2", "2|3|"),
        ('"x y", (1, 2)', "x y|(1, 2)|"),
    ],
)
def test_macro_arguments(arguments, expected):
    text = f".macro M a, b=7, c:vararg\nop \\a\\()|\\b|\\c\n.endm\nM {arguments}"
    assert instructions(text)[0].operand_text == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (".rept 2\n.rept 2\ns_nop 1\n.endr\ns_nop 2\n.endr", [1, 1, 2, 1, 1, 2]),
        (".irpc c, 12\ns_nop \\c\n.endr", [1, 2]),
        (".if 0\n.if x\n.else\ns_nop 1\n.endif\n.elseif 1\ns_nop 2\n.else\ns_nop 3\n.endif", [2]),
        (".ifndef x\nx = 1\n.endif\n.ifdef x\ns_nop x\n.endif", [1]),
        ('.ifc a, a\ns_nop 1\n.endif\n.ifnes "a", "a"\ns_nop 2\n.endif\n.ifb\ns_nop 3\n.endif', [1, 3]),
        (".macro R n\n.ifeq \\n\n.exitm\n.endif\ns_nop \\n\nR (\\n-1)\n.endm\nR 2", [2, 1]),
        (".macro .m\ns_nop \\@\n.endm\n.m\n.m\n.purgem .m\n.end\ns_nop 5", [0, 1]),
        ('.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"\ns_nop .amdgcn.gfx_generation_stepping', [10]),
    ],
)
def test_expansion(text, expected):
    assert [values(nop)[0] for nop in instructions(text)] == expected


def test_numeric_labels_and_unknown_targets():
    (function,) = read("1: s_branch 1f\n1: s_branch 1b\ns_branch 1f\ns_branch 3").functions
    _, forward, second, backward, nowhere, numeric = function.body
    assert [branch.target for branch in (forward, backward, nowhere, numeric)] == [second, second, None, None]


def test_raw_words_in_code_stay_visible():
    text = "k:\n.p2align 4\n.long 0xe0511000\n.p2align 4, 1\n.data\n.long 1\n.previous\ns_endpgm"
    (function,) = read(text).functions
    raw = [item.text for item in function.body if isinstance(item, Undecoded)]
    assert raw == [".long 0xe0511000", ".p2align 4, 1"]
    assert function.kernel is not None


def test_a_kernel_without_code_gives_no_function():
    assert read(".amdhsa_kernel\n.end_amdhsa_kernel").functions == []


def test_includes():
    files = {"inc/a.inc": ".macro M\ns_nop 1\n.endm\n", "bad.inc": "\n.endif"}
    text = '.include "inc/a.inc"\nM'
    (nop,) = instructions(text, include=files.__getitem__)
    assert (nop.span.file, at(files["inc/a.inc"], nop.span)) == ("inc/a.inc", "s_nop 1")
    assert [(use.file, at(text, use)) for use in nop.uses] == [(None, "M")]
    with pytest.raises(AssemblyError) as caught:
        read('.include "bad.inc"', files.__getitem__)
    assert (caught.value.file, caught.value.offset) == ("bad.inc", 1)


@pytest.mark.parametrize("name", ["../a.inc", "/a.inc", "x/../../a.inc", "C:a.inc", "..\\a.inc"])
def test_includes_stay_in_the_folder(name):
    with pytest.raises(AssemblyError, match="outside"):
        read(f'.include "{name}"', lambda _: "")


def test_a_missing_include(tmp_path):
    with pytest.raises(AssemblyError, match=r"cannot include `a\.inc`"):
        read('.include "a.inc"', lambda name: (tmp_path / name).read_text())


def test_listing_branches_and_functions():
    first, second = read(LISTING).functions
    _, _, loop, move, back, forward, raw, tail, _ = first.body
    assert (back.target, forward.target, loop.address) == (loop, tail, 0x104)
    assert (values(move), type(raw)) == ([Register("v", 0), 1], Undecoded)
    _, top, branch, outside, end = second.body
    assert (branch.target, outside.target, end.mnemonic) == (top, None, "s_endpgm")
    assert first.kernel.descriptor is None and second.kernel is not None


def test_listing_with_descriptors_and_notes():
    module = read(LISTING + DESCRIPTORS)
    first, second = (function.kernel for function in module.functions)
    assert (module.chip, first.wave_size, first.max_workgroup_size) == ("gfx942", 32, 128)
    assert second.descriptor is None


def test_inline_assembly():
    text = "L${:uid}: ds_read_b32 $0, ${1:z} offset:$2*4+${2:n}\n\tv_mov_b32 v$2, -$10\ns_branch L${:uid}"
    label, load, move, branch = read_inline(text, {2: 16})
    assert isinstance(label, Label) and branch.target is label
    assert (values(load), modifiers(load)) == ([Placeholder(0), Placeholder(1, "z")], {"offset": 48})
    assert at(text, load.modifiers["offset"].value_span) == "$2*4+${2:n}"
    assert (values(move), move.operands[1].neg) == ([Register("v", 16), Placeholder(10)], True)
    assert modifiers(*read_inline("s_waitcnt vmcnt($0+1)")) == {"vmcnt": Operation("+", (Placeholder(0), 1))}


@pytest.mark.parametrize(
    ("text", "message", "place"),
    [
        ("s_nop 1 +* 2", "unexpected", "* 2"),
        ("s_nop 0\ns_mov_b32 s[n], 0", "`n` is not known", "s[n]"),
        ("s_mov_b64 s[3:2], 0", "no registers", "s[3:2]"),
        ("s_nop 4/0", "division by zero", "4/0"),
        ("s_nop 09", "not a valid number", "09"),
        ("a = b\nb = a\ns_nop a", "itself", "a"),
        ("a:\na: s_nop 0", "already defined", "a: s_nop"),
        ("s_nop 0 /* x", "never closed", "/*"),
        ("s_nop 0\n#if 0", "preprocessor", "#if"),
        ("\n.if 1", "no `.endif`", ".if"),
        (".macro M", "no `.endm`", ".macro"),
        (".macro M a:req\n.endm\nM", "needs a value", "M"),
        (".macro M\nM\n.endm\nM", "nest more than", "M\n.endm"),
        (".rept 1<<40\ns_nop 0\n.endr", "more than 500,000 lines", ".rept"),
        (".macro M a\nM \\a\\a\n.endm\nM x", "more than 100,000 characters", "\\a"),
        ("s_nop " + "(" * 2000 + "1" + ")" * 2000, "too deeply", "("),
        (".amdhsa_kernel k", "no `.end_amdhsa_kernel`", ".amdhsa_kernel"),
        (".amdgpu_metadata\na: b: c\n.end_amdgpu_metadata", "not valid YAML", ": c"),
        (".amdgpu_metadata\namdhsa.kernels: 3\n.end_amdgpu_metadata", "must be a list", "amdhsa"),
        (".amdgpu_metadata\n" + "[" * 500 + "\n.end_amdgpu_metadata", "nests more than", "["),
        ("\x7fELF\x02", "llvm-objdump -d", "\x7f"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_errors_have_their_place(text, message, place):
    with pytest.raises(AssemblyError) as caught:
        read_fully(text)
    assert message in caught.value.message
    assert text[caught.value.offset :].startswith(place)


def test_damaged_files_are_read_or_refused_at_a_place():
    generator = random.Random(0)
    pieces = [*"\n\\\"'()[]:,|-$@.=0é", "::", "/*", ".endm", ".rept 3\n", ""]
    for _ in range(400):
        text = generator.choice([COMPILED, MACROS, LISTING + DESCRIPTORS])
        for _ in range(2):
            start = generator.randrange(len(text))
            text = text[:start] + generator.choice(pieces) + text[start + generator.randrange(4) :]
        try:
            read_fully(text)
        except AssemblyError as error:
            assert 0 <= error.offset <= len(text)


@pytest.mark.parametrize(
    ("text", "other"),
    [
        (COMPILED, False),
        (LISTING, False),
        ("k: S_ENDPGM", False),
        ("\t.text\nmain:\n\tmovl $0, %eax\ns_count_u32:\n\tret", True),
        ("a.o:\tfile format elf64-x86-64\n", True),
        ('.text\n.include "kernel.inc"', False),
        ('func.func @f() {\n  llvm.inline_asm "\n s_barrier"\n}', False),
    ],
)
def test_languages(text, other):
    assert detect.is_other_assembly(text) == other


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("buffer_load_dword v1, s[0:3], 0 offen lds", True),
        ("GLOBAL_LOAD_LDS_DWORD v1, s[0:1]", True),
        ("tensor_store_from_lds s[0:3], s[4:11]", True),
        (".irp x, ds\nbuffer_load_dword v1, s[0:3], 0 l\\x\n.endr", True),
        ('.include "a.inc"', True),
        ("s_nop 0\n.section .rodata\n.text\nk: .long 0xe0511000", True),
        ("/*\n.section .rodata\n*/\n.long 0xe0511000", True),
        ("ds_read_b32 v0, v1 ; LDSByteSize, fields", False),
        (COMPILED.replace(" lds", ""), False),
    ],
)
def test_quick_test_for_transfers(text, expected):
    assert detect.may_have_transfers(text) == expected


def test_splitting_a_file_loads_no_parser():
    code = (
        "import sys\nfrom asynclint.frontends.amdgcn.syntax.reader import read\n"
        "read('.set n, 1\\nk: s_mov_b32 s[n], 0\\ns_branch k')\nprint({'lark', 'yaml'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_plain_operands_are_read_as_the_grammar_reads_them():
    def outcome(read, text):
        try:
            return read(text, "operands")
        except grammar.TextError as error:
            return error.message, error.column

    words = ["v1", "s12", "a3.h", "v[4:7]", "s[0:1]", "0", "017", "0x1f", "1f", "offset:16", "offset1:0x10"]
    words += ["offen", "lds", "sc1", "off", "-1", "+", "(2)", "v1x", "offset:", "v1234567890", ""]
    for row in itertools.product(words, ("", " ", " \t"), words, ("", " nt ")):
        text = " " + "".join(row)
        assert outcome(grammar.parse, text) == outcome(grammar.parse_by_grammar, text), text
