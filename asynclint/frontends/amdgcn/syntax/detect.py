"""Quick questions about a text, answered without reading it as a program."""

import re

_AMDGCN = re.compile(
    r"^[ \t]*(?:\.(?:amdgcn_target|amdhsa_\w+|amdgpu_(?:metadata|hsa_kernel)|hsa_code_object_\w+)\b"
    r"|(?:[\w.$]+:[ \t]*)?(?:s_(?:endpgm|waitcnt|barrier\w*|wait_\w+|nop|c?branch\w*)"
    r"|(?:[sv]|ds|buffer|global|flat|scratch|cluster)_\w+_(?:[biuf]\d+|dword(?:x\d+)?|[su]?byte|[su]?short)"
    r"(?:_e32|_e64)?|tensor_(?:load_to|store_from)_lds)(?![\w.$])(?![ \t]*[:=(]))"
    r"|\bfile format elf64-amdgpu$",
    re.MULTILINE | re.IGNORECASE,
)
# MLIR and LLVM IR hold assembly in strings, which can run over several lines.
_IR = re.compile(r'^[ \t]*(?:%[\w.:#]+ = |define .*@|"?(?:func|gpu|llvm)\.func\b|module\b.*\{)', re.MULTILINE)
_ANY_ASSEMBLY = re.compile(
    r"^[ \t]*\.(?:text|section|globa?l|file|p2align|intel_syntax|syntax|arch|version|target)\b"
    r"|:[ \t]+file format \S+$",
    re.MULTILINE,
)
# A register of x86 or AArch64 as a first operand, or a return.
_OTHER_TARGET = re.compile(
    r"^[ \t]*(?:[a-z][a-z0-9.]*[ \t]+(?:%(?:[re][a-z0-9]{1,3}|[xyz]mm[0-9]+)|[xw][0-9]{1,2}),"
    r"|(?:retq?|blr)[ \t]*$)",
    re.MULTILINE,
)
_LISTING = re.compile(r"^(?:Disassembly of section \S+|[0-9a-f]{8,16} <.+>):[ \t]*$", re.MULTILINE)

# Every transfer has `lds` as a modifier, or as a word of its mnemonic.
_LDS = re.compile(r"lds(?<![a-z]lds)(?![a-z0-9])")
# What these expand to, and in which section, is known only after reading.
_EXPANSION = re.compile(r"\.(?:macro|irpc?|include|if\w*)\b|#(?:include|define)\b")
_SECTION_OR_DATA = re.compile(
    r"\.(?<![\w.$]\.)(?:(?P<code>text|previous|popsection)"
    r"|(?P<data>byte|short|hword|value|word|int|long|quad|octa|[248]byte|inst|dcb?|ds|fill|space|skip|org"
    r"|float|single|double|ascii|asciz|string|[su]leb128|incbin|reloc|(?:p2|b)align[wl]))\b(?P<operands>.*)"
    r"|\n[ \t]*(?:\.(?:push)?section[ \t]+|disassembly of section |(?=\.(?:rodata|data|bss)[ \t]*\n))"
    r"(?P<section>.*)"
)
_DATA_SECTION = re.compile(r'"?\.(?:rodata|data|bss|debug|note|amdgpu\.|comment|eh_frame)')
# Compilers pad the end of the code with `s_nop` or `s_code_end`.
_PADDING = re.compile(r"[ \t]+\d+, (?:4, )?(?:3212836864|3214868480)[ \t]*")


def is_other_assembly(text: str) -> bool:
    """Whether the text is assembly with no sign of AMDGCN. One that includes files must show its target."""
    return (
        _ANY_ASSEMBLY.search(text) is not None
        and (re.search(r"(?i)[.#]include\b", text) is None or _OTHER_TARGET.search(text) is not None)
        and _AMDGCN.search(text) is None
        and _IR.search(text) is None
    )


def is_listing(text: str) -> bool:
    """Whether the text is the output of `llvm-objdump -d`."""
    return ">:" in text and _LISTING.search(re.sub(r"(?s)/\*.*?(?:\*/|\Z)", "", text)) is not None


def is_data_section(name: str) -> bool:
    """Whether a section is one of those that by convention hold no code."""
    return _DATA_SECTION.match(name.lower()) is not None


def may_have_transfers(text: str) -> bool:
    """False only if no instruction can be a transfer, whether spelt out, expanded or given as raw words."""
    text = text.lower()
    if _LDS.search(text) or _EXPANSION.search(text):
        return True
    # A section directive inside a comment or a repetition may not take effect.
    sections_are_known = ".rep" not in text and not re.search(r"/\*(?:(?!\*/).)*\n", text)
    in_code = True
    for match in _SECTION_OR_DATA.finditer(text):
        if match["section"] is not None:
            in_code = not (sections_are_known and is_data_section(match["section"]))
        elif match["code"]:
            in_code = True
        elif in_code and not _PADDING.fullmatch(match["operands"]):
            return True
    return False
