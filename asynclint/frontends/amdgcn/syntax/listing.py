"""Reads the output of `llvm-objdump -d`, and that of `llvm-readelf -h --notes` if it is added."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field

from .detect import is_data_section
from .expressions import Symbols
from .functions import branch_targets, may_precede_function, split_functions
from .lines import Line, Span, Statement, split_lines
from .metadata import Declarations, chip_in
from .program import Instruction, Item, Label, Module, Undecoded, make_instruction

_KERNEL_ALIGNMENT = 256
_STATEMENT = re.compile(r"\s*([\w.]+)(?:\s+|$)")
_ENCODING = re.compile(r"[^\n]*?// ?([0-9A-Fa-f]{8,16}):((?: [0-9A-Fa-f]{8}\b)*)")
_SYMBOL = re.compile(r"(?:([0-9a-f]{8,16}) )?<(.+)>:")
_SECTION = re.compile(r"Disassembly of section (\S+):")
_OTHER_OUTPUT = re.compile(
    r".*:\s+file format \S+|ELF Header:|Displaying notes found.*"
    r"|SYMBOL TABLE:|Sections:|Contents of section.*"
)
_RELOCATION = re.compile(r"\s*[0-9a-f]{8,16}:\s+R_AMDGPU_")
_TARGET = re.compile(r"\s*(?:\.amdgcn_target|Flags:)\s")


@dataclass(slots=True)
class _Section:
    """The code of a section, and the words that encode each item, where the listing gives them."""

    items: list[Item] = field(default_factory=list)
    encodings: dict[Item, str] = field(default_factory=dict)


def read_listing(text: str) -> Module:
    reader = _ListingReader()
    for line in split_lines(text):
        reader.add(line, _ENCODING.match(text, line.offset + len(line.text)))
    return reader.finish()


class _ListingReader:
    def __init__(self) -> None:
        self._symbols = Symbols()
        self._declarations = Declarations(self._symbols)
        self._sections: list[_Section] = []
        self._code: _Section | None = None
        self._in_data = False
        self._metadata: list[Line] | None = None

    def add(self, line: Line, encoding: re.Match[str] | None) -> None:
        text = line.text
        head = _STATEMENT.match(text)
        statement = Statement(line, head[1], head.start(1), head.end(), len(text)) if head else None
        if self._code is not None and statement and encoding:
            item = self._add_code(self._code, statement)
            item.address = int(encoding[1], 16)
            self._code.encodings[item] = encoding[2]
        elif self._metadata is not None:
            self._metadata.append(line)
            if text.strip() == "...":
                self._declarations.add_metadata(self._metadata)
                self._metadata = None
        elif self._add_heading(line):
            pass
        elif statement and statement.word.startswith((".amdhsa_", ".end_amdhsa_")):
            self._declarations.add_descriptor_directive(statement)
        elif self._code is not None and not _RELOCATION.match(text):
            if statement is None:
                raise line.error("expected an instruction or a symbol, as `llvm-objdump -d` prints them", 0)
            self._add_code(self._code, statement)

    def _add_heading(self, line: Line) -> bool:
        """Takes a line that says what follows it, and tells whether it was one."""
        text = line.text
        if symbol := _SYMBOL.fullmatch(text):
            if symbol[2].endswith(".kd"):
                self._declarations.kernel(symbol[2].removesuffix(".kd"))
            elif not self._in_data:
                self._add_label(symbol[2], line.span(0, len(text)), int(symbol[1], 16) if symbol[1] else None)
        elif section := _SECTION.fullmatch(text):
            self._in_data = is_data_section(section[1])
            self._code = None if self._in_data else self._new_section()
        elif _OTHER_OUTPUT.fullmatch(text):
            self._code = None
        elif _TARGET.match(text):
            self._declarations.chip = chip_in(text) or self._declarations.chip
        elif text.strip() == "---":
            self._metadata, self._code = [line], None
        else:
            return False
        return True

    def _new_section(self) -> _Section:
        self._sections.append(_Section())
        return self._sections[-1]

    def _add_label(self, name: str, span: Span, address: int | None) -> None:
        if self._code is None:
            self._code = self._new_section()
        self._code.items.append(Label(self._unique(name, span), span, address))

    def _unique(self, name: str, span: Span) -> str:
        """Local symbols can repeat, and `--symbolize-operands` may count from `L0` in each function."""
        if name in self._symbols.labels:
            name = f"{name}#{span.start}"
        self._symbols.labels.add(name)
        return name

    def _add_code(self, section: _Section, statement: Statement) -> Item:
        item: Item
        if statement.word[0] == ".":
            item = Undecoded(statement.line.text.strip(), statement.span)
        else:
            item = make_instruction(statement, self._symbols, None)
        section.items.append(item)
        return item

    def finish(self) -> Module:
        if self._metadata is not None:
            raise self._metadata[0].error("this metadata has no `...` to end it", 0)
        self._declarations.finish()
        kernels = self._declarations.kernels
        module = Module([], self._declarations.chip)
        for section in self._sections:
            items = self._with_branch_labels(section)
            targets = branch_targets(items)
            entries = set(kernels) or _likely_kernels(items, targets)
            module.functions += split_functions(items, entries, kernels, targets)
        return module

    def _with_branch_labels(self, section: _Section) -> list[Item]:
        """Resolves each branch by its address, and adds a label where it goes if there is none."""
        items = section.items
        placed = sorted(
            (item.address, index)
            for index, item in enumerate(items)
            if item.address is not None and not isinstance(item, Label)
        )
        named = {item.name: item for item in items if isinstance(item, Label)}
        added: dict[int, Label] = {}
        for branch in items:
            if not isinstance(branch, Instruction) or not branch.is_branch:
                continue
            address = _destination(branch, section.encodings.get(branch, ""))
            if address is None:
                branch.target = named.get(branch.operand_text)
                continue
            position = bisect_left(placed, (address, 0))
            if position == len(placed) or placed[position][0] != address:
                continue
            index = placed[position][1]
            if index > 0 and isinstance(before := items[index - 1], Label):
                branch.target = before
                continue
            if index not in added:
                span = Span(items[index].span.start, items[index].span.start)
                added[index] = Label(self._unique(f"{address:#x}", span), span, address)
            branch.target = added[index]
        labelled: list[Item] = []
        for index, item in enumerate(items):
            if index in added:
                labelled.append(added[index])
            labelled.append(item)
        return labelled


def _destination(branch: Instruction, encoding: str) -> int | None:
    """The address that a branch goes to: its low 16 bits count words from the next instruction."""
    if branch.address is None:
        return None
    written = branch.operand_text.rpartition(",")[2].strip()
    if re.fullmatch(r"-?[0-9]{1,5}", written):
        words = int(written)
    elif encoding:
        words = int(encoding.split()[0], 16)
    else:
        return None
    return branch.address + 4 + 4 * (((words + 0x8000) & 0xFFFF) - 0x8000)


def _likely_kernels(items: list[Item], targets: set[Label]) -> set[str]:
    """The symbols that can start a kernel. Without descriptors, a listing does not tell them from labels."""
    return {
        item.name
        for index, item in enumerate(items)
        if isinstance(item, Label)
        and item.address is not None
        and item.address % _KERNEL_ALIGNMENT == 0
        and item not in targets
        and (
            index == 0 or (not isinstance(items[index - 1], Label) and may_precede_function(items[index - 1]))
        )
    }
