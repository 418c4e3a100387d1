"""What `python -m tests.fuzz --llvm` needs: ways to damage LLVM IR, and to see that a part was skipped."""

import re

from asynclint.frontends.llvm import LLVM_IR
from tests import fuzz_mutations as common

_COMMENT = re.compile(r'("[^"]*")|;.*')
_TYPE = re.compile(r"\b(?:ptr(?: addrspace\(\d+\))?|i\d+|float|half|void|label)(?!\w)|[<[]\d+ x \w+[]>]")
_WORD = re.compile(r"(?<![\w%@!.\"-])[a-z]\w+")
_SYMBOL = re.compile(r"@[\w.]+")
_METADATA = re.compile(r"[!#]\d+")
_CONSTANT = re.compile(r"(?<=[\w)>\]] )(?:%[\w.]+|-?\d+|@\w+)(?=[,)\n])")
_ACTS = re.compile(
    r"^ *(?:%[\w.]+ = )?(?:load |store |(?:tail )?call [^@\n]*@llvm\.amdgcn\.[\w.]*(?:lds|barrier|wait))",
    re.MULTILINE,
)
_TRANSFER = re.compile(
    r"^ *(?:tail )?call void @llvm\.amdgcn\.[\w.]*load[\w.]*\.to\.lds[\w.]*\(", re.MULTILINE
)

_TYPES = (
    *("i0", "i1", "i7", "i64", "i128", "i8388607", "half", "void", "label", "metadata", "token", "%missing"),
    *("ptr", "ptr addrspace(3)", "ptr addrspace(5)", "ptr addrspace(7)", "i8*", 'target("a", 1)'),
    *(
        "<0 x i32>",
        "<1 x i1>",
        "<4 x i32>",
        "<2 x ptr addrspace(3)>",
        "<1000000000 x i8>",
        "<vscale x 2 x i8>",
    ),
    *("{}", "{ ptr addrspace(3), i32 }", "<{ i8, i64 }>", "[0 x i8]", "[4000000000 x [9 x i32]]"),
)
_CONSTANTS = (
    *("undef", "poison", "null", "zeroinitializer", "true", "1.0", 'c"ab"', "{}", "<i32 1, i32 2>"),
    *(
        "splat (i32 1)",
        "splat ()",
        "add (i32 1)",
        "getelementptr (i8, ptr null)",
        "[i8 1]",
        "{ i32 1, ptr null }",
    ),
    *("inttoptr (i32 64 to ptr addrspace(3))", "addrspacecast (ptr addrspace(3) null to ptr)"),
)


def without_comments(text):
    return _COMMENT.sub(lambda match: match[1] or "", text)


def type_(rng, text):
    return common.replace(rng, text, _TYPE, lambda _, others: rng.choice(rng.choice((_TYPES, others))))


def constant(rng, text):
    return common.replace(
        rng, text, _CONSTANT, lambda _, others: rng.choice(rng.choice((_CONSTANTS, others)))
    )


def name(rng, text):
    """A keyword, a symbol or a node becomes another of the file's."""
    pattern = rng.choice((_WORD, _WORD, _SYMBOL, _SYMBOL, _METADATA))
    return common.replace(rng, text, pattern, lambda _, others: rng.choice(others))


def mutate(rng, text, donor):
    ways = (common.token, common.line, common.number, common.bracket, common.entry, common.name)
    for _ in range(rng.choice((1, 1, 1, 2, 2, 4))):
        way = rng.choice((*ways, type_, type_, constant, constant, name, name, common.graft))
        text = way(rng, text, donor) if way is common.graft else way(rng, text)
    return text


def skipped_part(text, result):
    """What a check that passed has not looked at, if anything."""
    code = re.sub(r'"[^"]*"|;.*', lambda match: re.sub(".", " ", match[0]), text)
    if not _TRANSFER.search(code):
        return None
    if not any(kernel.transfers for kernel in result.kernels):
        return "no transfer is counted"
    (chunk,) = LLVM_IR.split(text)
    starts = {text.rfind("\n", 0, op.start) + 1 for op in LLVM_IR.parse(chunk).ops}
    if any(match.start() not in starts for match in _ACTS.finditer(code)):
        return "an instruction is taken for a part of another"
    return None
