"""Reads a file of assembly, or a string of inline assembly."""

import re
from collections.abc import Mapping

from .detect import is_data_section, is_listing
from .errors import AssemblyError
from .expansion import Expander, Include, RawBlock
from .expressions import Symbols
from .functions import branch_targets, split_functions
from .grammar import split_at_commas
from .lines import Line, Statement, split_lines
from .listing import read_listing
from .locations import Locations
from .metadata import Declarations, chip_in
from .program import Instruction, Item, Label, Module, Undecoded, make_instruction
from .values import Symbol

_S_NOP = 0xBF800000
_PLACEHOLDER = re.compile(r"\$(?:(\$)|([0-9]{1,9})|\{([0-9]{1,9})(?::(\w+))?\}|\{:(uid|private)\})")
_INLINE_NAMES = {"$": "$", "uid": "0", "private": ".L"}
_CHIP_VERSION = re.compile(r"gfx([0-9]{1,2})([0-9])([0-9a-f])")
_VERSION_SYMBOLS = (
    (".amdgcn.gfx_generation_number", ".option.machine_version_major"),
    (".amdgcn.gfx_generation_minor", ".option.machine_version_minor"),
    (".amdgcn.gfx_generation_stepping", ".option.machine_version_stepping"),
)
# Directives that put no bytes among the code. Any other that is not understood is `Undecoded`.
_NO_BYTES = re.compile(
    r"\.(?:cfi_\w+|addrsig(?:_sym)?|size|protected|hidden|internal|local|extern|weakref|l?comm|symver"
    r"|no_dead_strip|loc_label|print|warning|noaltmacro|list|nolist|cg_profile|amdgpu_lds"
    r"|amdhsa_code_object_version|hsa_code_object_\w+|amd_amdgpu_isa)"
)


def read(text: str, include: Include | None = None, chip: str | None = None) -> Module:
    """Reads compiler output, a hand-written file or a disassembly, whose lines end in LF.

    `chip` is the one that the file would be assembled for, which its conditionals can ask about.
    """
    if text.startswith(("\x7fELF", "__CLANG_OFFLOAD_BUNDLE__")):
        command = "llvm-objdump -d -j .text -j .rodata FILE"
        raise AssemblyError(f"this is a code object; give the output of `{command}` instead", 0)
    if is_listing(text):
        return read_listing(text)
    return _Reader(text, split_lines(text), include, chip).module()


def read_inline(text: str, constants: Mapping[int, int] | None = None, chip: str | None = None) -> list[Item]:
    """Reads a string of inline assembly, whose escapes are already decoded.

    An operand whose index is in `constants` is replaced by that integer, as text, just as LLVM does. Every
    other is a `Placeholder`.
    """

    def replace(match: re.Match[str]) -> str | None:
        if name := match[1] or match[5]:
            return _INLINE_NAMES[name]
        value = (constants or {}).get(int(match[2] or match[3]))
        return None if value is None else str(-value if match[4] == "n" else value)

    # The same number of characters, so that offsets stay.
    text = text.replace("${:comment}", ";".ljust(len("${:comment}")))
    lines = [line.substitute(_PLACEHOLDER, replace) for line in split_lines(text)]
    return [item for items in _Reader(text, lines, None, chip).code() for item in items]


class _Reader:
    """Sorts the statements of a text into sections, and notes what its directives declare."""

    def __init__(self, text: str, lines: list[Line], include: Include | None, chip: str | None) -> None:
        self._symbols = Symbols()
        self._expander = Expander(self._symbols, include)
        self._declarations = Declarations(self._symbols)
        self._locations = Locations(text, self._expander.includes)
        self._compiler: str | None = None
        self._functions: set[str] = set()
        self._objects: set[str] = set()
        self._globals: set[str] = set()
        self._branches: list[Instruction] = []
        self._labels: dict[str, Label] = {}
        self._sections: dict[str, list[Item]] = {".text": []}
        self._section = self._previous_section = ".text"
        self._section_stack: list[tuple[str, str]] = []
        self._define_version(chip)
        self._read(lines)

    def code(self) -> list[list[Item]]:
        """The items of each section that may hold code."""
        return [
            items
            for name, items in self._sections.items()
            if not is_data_section(name) or any(isinstance(item, Instruction) for item in items)
        ]

    def module(self) -> Module:
        self._declarations.finish()
        kernels = self._declarations.kernels
        targets = branch_targets(self._branches)
        exported = self._globals - self._objects - {label.name for label in targets}
        # Where kernels are declared, an exported label with no type is only a place inside one.
        entries = self._functions | (set(kernels) or exported)
        module = Module([], self._declarations.chip, self._compiler, self._expander.includes)
        for items in self.code():
            module.functions += split_functions(items, entries, kernels, targets)
        return module

    def _read(self, lines: list[Line]) -> None:
        for statement in self._expander.expand(lines):
            if isinstance(statement, Label):
                self._labels[statement.name] = statement
                self._sections[self._section].append(statement)
            elif isinstance(statement, RawBlock):
                if statement.directive == ".amdgpu_metadata":
                    self._declarations.add_metadata(statement.lines)
            elif statement.word[0] == ".":
                self._directive(statement)
            else:
                instruction = make_instruction(statement, self._symbols, self._locations.current)
                self._sections[self._section].append(instruction)
                if instruction.is_branch:
                    self._branches.append(instruction)
        for branch in self._branches:
            branch.target = self._target(branch)

    def _target(self, branch: Instruction) -> Label | None:
        if label := self._labels.get(branch.operand_text):
            # `1#2` is this reader's name for a numeric label, and cannot be written.
            return None if "#" in label.name else label
        value = branch.operands[-1].value if branch.operands else None
        return self._labels.get(value.name) if isinstance(value, Symbol) and not value.relocation else None

    def _directive(self, statement: Statement) -> None:
        directive, operands = statement.word.lower(), statement.operands
        match directive:
            case ".loc":
                self._locations.move(statement)
            case ".file":
                self._locations.add_file(statement)
            case ".text" | ".data" | ".rodata" | ".bss" | ".hsatext":
                self._switch_section(f"{directive} {operands}" if operands not in ("", "0") else directive)
            case ".section" | ".pushsection":
                if directive == ".pushsection":
                    self._section_stack.append((self._section, self._previous_section))
                self._switch_section(operands.partition(",")[0].strip().strip('"'))
            case ".popsection":
                if not self._section_stack:
                    raise statement.error("`.popsection` has no `.pushsection`")
                self._section, self._previous_section = self._section_stack.pop()
            case ".previous":
                self._switch_section(self._previous_section)
            case ".type":
                name, _, kind = operands.rpartition(",")
                (self._functions if "func" in kind.lower() else self._objects).add(name.strip().strip('"'))
            case ".globl" | ".global" | ".weak":
                self._globals.update(name.strip().strip('"') for name in operands.split(","))
            case ".amdgcn_target":
                self._declarations.chip = chip_in(operands)
                self._define_version(self._declarations.chip)
            case ".amdgpu_hsa_kernel":
                self._declarations.kernel(operands)
            case ".ident":
                self._compiler = self._compiler or operands.strip('"')
            case _ if _NO_BYTES.fullmatch(directive):
                pass
            case _ if directive.startswith((".amdhsa_", ".end_amdhsa_")):
                self._declarations.add_descriptor_directive(statement)
            case _ if not self._is_nop_padding(directive, statement):
                text = statement.line.text[statement.start :]
                self._sections[self._section].append(Undecoded(text, statement.span, statement.uses))

    def _is_nop_padding(self, directive: str, statement: Statement) -> bool:
        """Whether a directive fills code with `s_nop` only, as alignment does unless it is given a filler."""
        if directive not in (".align", ".p2align", ".balign", ".p2alignl", ".balignl", ".fill"):
            return False
        fill = [
            self._symbols.expression(statement.line, column, column + len(text)) if text.strip() else 0
            for text, column in list(
                split_at_commas(statement.line, statement.operands_start, statement.end)
            )[1:]
        ]
        if directive == ".fill":
            return fill == [4, _S_NOP]
        return not fill or fill[0] == (_S_NOP if directive.endswith("l") else 0)

    def _switch_section(self, name: str) -> None:
        self._section, self._previous_section = name, self._section
        self._sections.setdefault(name, [])

    def _define_version(self, chip: str | None) -> None:
        """Defines the symbols that the assembler derives from the chip."""
        if version := _CHIP_VERSION.fullmatch(chip or ""):
            numbers = int(version[1]), int(version[2]), int(version[3], 16)
            for names, number in zip(_VERSION_SYMBOLS, numbers, strict=True):
                for name in names:
                    self._symbols.define(name, number)
