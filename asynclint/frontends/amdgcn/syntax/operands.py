"""Sorts what follows a mnemonic into operands and modifiers."""

from collections.abc import Iterator

from .arithmetic import FUNCTIONS
from .expressions import Symbols
from .grammar import Node, TextError, parse, split_at_commas
from .lines import Span, Statement
from .values import Modifier, Operand, Register, Symbol, Value

_FLAGS = frozenset(
    {"offen", "idxen", "addr64", "lds", "gds", "tfe", "lwe", "swz", "scale_offset"}
    | {"glc", "slc", "dlc", "sc0", "sc1", "nt", "nv"}
    | {"unorm", "da", "r128", "a16", "d16", "done", "compr", "vm", "row_en"}
    | {"clamp", "high", "row_mirror", "row_half_mirror", "matrix_a_reuse", "matrix_b_reuse"}
)
# The values of these are keywords, even where a symbol has the same name.
_KEYWORD_MODIFIERS = frozenset({"dst_sel", "src0_sel", "src1_sel", "dst_unused", "th", "scope", "dim"})
_OPERAND_CALLS = frozenset({"hwreg", "sendmsg", "gpr_idx", *FUNCTIONS})


class OperandReader:
    """Reads one instruction's `operands` and `modifiers`, with the symbols as they were at `time`."""

    def __init__(self, mnemonic: str, statement: Statement, symbols: Symbols, time: int) -> None:
        self.operands: list[Operand] = []
        self.modifiers: dict[str, Modifier] = {}
        self._mnemonic = mnemonic
        self._line = statement.line
        self._symbols = symbols
        self._time = time
        for text, column in split_at_commas(self._line, statement.operands_start, statement.end):
            self._column = column
            try:
                for index, node in enumerate(parse(text, "operands")):
                    self._add(node, follows_comma=index == 0)
            except TextError as error:
                raise self._line.error(error.message, self._column + error.column) from None

    def _add(self, node: Node, follows_comma: bool) -> None:
        if node.rule == "modifier":
            self._add_modifier(node)
        elif node.rule == "name" and self._is_flag(node.tokens[0], follows_comma):
            name = node.tokens[0].removeprefix("no")
            self.modifiers[name] = Modifier(int(name == node.tokens[0]), self._span(node))
        elif node.rule in ("call", "binary") and all(map(_is_field, fields := list(_joined(node)))):
            for field in fields:
                self._add_modifier(field)
        else:
            self.operands.append(self._operand(node))

    def _add_modifier(self, node: Node) -> None:
        name, argument = node.tokens[0], node.children[0]
        value: Value
        if name in _KEYWORD_MODIFIERS and argument.rule == "name":
            value = Symbol(argument.tokens[0])
        else:
            value = self._symbols.evaluate(argument, self._time)
        # As in the assembler, the last count of a counter that is named twice holds.
        self.modifiers[name] = Modifier(value, self._span(node), self._span(argument))

    def _is_flag(self, name: str, follows_comma: bool) -> bool:
        """Tells a flag from a symbol of the same name, as in `s_mov_b32 m0, lds` and `s_branch done`."""
        if name.removeprefix("no") not in _FLAGS or not self.operands:
            return False
        if not self._symbols.is_defined(name):
            return True
        if self._mnemonic.startswith(("s_", "v_")):
            return not follows_comma
        # A buffer access has its scalar offset after the four registers of the resource.
        last = self.operands[-1].value
        is_resource = isinstance(last, Register) and last.bank != "v" and last.count == 4
        return not (is_resource and "buffer_" in self._mnemonic)

    def _operand(self, node: Node) -> Operand:
        span = self._span(node)
        applied = set()
        while (wrapper := _wrapper(node)) is not None:
            if wrapper in applied or (wrapper == "neg" and "abs" in applied):
                raise TextError("these source modifiers cannot be combined", node.start)
            applied.add(wrapper)
            node = node.children[0]
        value = self._symbols.evaluate(node, self._time)
        return Operand(value, span, "neg" in applied, "abs" in applied, "sext" in applied)

    def _span(self, node: Node) -> Span:
        return self._line.span(self._column + node.start, self._column + node.end)


def _wrapper(node: Node) -> str | None:
    """The source modifier or literal marker that a node puts round its only child, if any."""
    match node.rule:
        case "negated" if node.children[0].rule != "float":
            return "neg"
        case "absolute":
            return "abs"
        case "wrapped":
            return node.tokens[0][:-1].rstrip()
        case "unary" if node.tokens[0] == "-" and node.children[0].rule == "placeholder":
            return "neg"
    return None


def _joined(node: Node) -> Iterator[Node]:
    """The parts of `a & b | c`, from left to right."""
    parts = []
    while node.rule == "binary" and node.tokens[0] in ("&", "|"):
        node, right = node.children
        parts.append(right)
    return reversed([*parts, node])


def _is_field(node: Node) -> bool:
    """Whether a node is the likes of `vmcnt(1)` or `instskip(NEXT)`."""
    return node.rule == "call" and len(node.children) == 1 and node.tokens[0] not in _OPERAND_CALLS
