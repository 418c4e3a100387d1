"""What reading a file gives: functions, their instructions, and what the file declares about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from .expressions import Symbols
from .lines import Span, Statement
from .operands import OperandReader
from .values import Modifier, Operand


class Location(NamedTuple):
    """A place in the source that was compiled. Lines and columns count from 1; column 0 is unknown."""

    file: str
    line: int
    column: int
    inlined_at: Location | None = None


@dataclass(slots=True, eq=False)
class Label:
    """A label, whose name is unique in its module. One made for a branch in a listing has an empty span."""

    name: str
    span: Span
    address: int | None = None


@dataclass(slots=True, eq=False)
class Undecoded:
    """Bytes among the code that are not spelt as an instruction, such as `.long`. They may do anything."""

    text: str
    span: Span
    uses: tuple[Span, ...] = ()
    address: int | None = None


@dataclass(slots=True, eq=False)
class Instruction:
    """A machine instruction. Its operands are parsed when first asked for, which can raise AssemblyError."""

    mnemonic: str
    """In lower case, without `_e32` or `_e64`."""
    statement: Statement
    symbols: Symbols
    time: int
    location: Location | None = None
    dual: Instruction | None = None
    """The second half of a VOPD pair. It is not in the function's body itself."""
    target: Label | None = None
    """Where a branch or `s_call` goes, perhaps in another function. None if that is not known."""
    address: int | None = None
    """Known only in a listing."""
    _parsed: tuple[tuple[Operand, ...], Mapping[str, Modifier]] | None = field(default=None, repr=False)

    @property
    def span(self) -> Span:
        """Where it is written, which may be in a macro. For a VOPD pair, each half has its own."""
        return self.statement.span

    @property
    def uses(self) -> tuple[Span, ...]:
        """The macro uses, repetitions and `.include`s that it came through, innermost first."""
        return self.statement.uses

    @property
    def operand_text(self) -> str:
        """The operands and modifiers, with macro arguments put in and comments blanked."""
        return self.statement.operands

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self._parse()[0]

    @property
    def modifiers(self) -> Mapping[str, Modifier]:
        return self._parse()[1]

    @property
    def is_branch(self) -> bool:
        """Whether its last operand is a place in the code."""
        return self.mnemonic.startswith(_BRANCHES) and self.mnemonic not in _INDIRECT_BRANCHES

    def _parse(self) -> tuple[tuple[Operand, ...], Mapping[str, Modifier]]:
        if self._parsed is None:
            reader = OperandReader(self.mnemonic, self.statement, self.symbols, self.time)
            self._parsed = tuple(reader.operands), reader.modifiers
        return self._parsed


_BRANCHES = ("s_branch", "s_cbranch_", "s_call_", "s_subvector_loop_")
_INDIRECT_BRANCHES = ("s_cbranch_g_fork", "s_cbranch_join")

type Item = Label | Instruction | Undecoded


class Argument(NamedTuple):
    """A kernel argument. `offset` and `size` are in bytes; `kind` is the metadata's `.value_kind`."""

    name: str | None
    offset: int
    size: int
    kind: str
    address_space: str | None = None


@dataclass(slots=True)
class Kernel:
    """What a file declares about a kernel. None stands for what it does not say."""

    descriptor: dict[str, int | None] | None = None
    """The fields that are written, without `.amdhsa_`. One whose value is not known is None."""
    arguments: tuple[Argument, ...] | None = None
    workgroup_size: tuple[int, int, int] | None = None
    max_workgroup_size: int | None = None
    wave_size: int | None = None
    """Static LDS only, in bytes."""


@dataclass(slots=True, eq=False)
class Function:
    """The code from a function's label to the next one's. `kernel` is None if it is not a kernel."""

    name: str
    span: Span
    body: list[Item]
    kernel: Kernel | None = None


@dataclass(slots=True)
class Module:
    """A file. `compiler` is its `.ident` string, and `includes` has the text of each file it included."""

    functions: list[Function]
    chip: str | None = None
    compiler: str | None = None
    includes: dict[str, str] = field(default_factory=dict)


@cache
def _mnemonic(word: str) -> str:
    return word.lower().replace("_e64_dpp", "_dpp").removesuffix("_e32").removesuffix("_e64")


def make_instruction(statement: Statement, symbols: Symbols, location: Location | None) -> Instruction:
    """The instruction that a statement spells, with the symbols as they are now."""
    instruction = Instruction(_mnemonic(statement.word), statement, symbols, symbols.time, location)
    line = statement.line
    if "::" in line.text and "::" in statement.operands:
        first, _, second = statement.operands.partition("::")
        if not second or "::" in second:
            raise statement.error("expected one instruction on each side of `::`")
        word = second.split()[0]
        start = statement.end - len(second.lstrip())
        operands_start = statement.end - len(second.lstrip()[len(word) :].lstrip())
        half = Statement(line, word, start, operands_start, statement.end, statement.uses)
        instruction.dual = make_instruction(half, symbols, location)
        statement.end = statement.operands_start + len(first.rstrip())
    return instruction
