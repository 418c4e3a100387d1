"""Follows a kernel's code from its entry, and cuts it into blocks.

The code of a subroutine is copied for each call. So is code that runs in several modes, since a mode such
as `s_set_vgpr_msb` changes which registers an instruction means.
"""

from typing import NamedTuple

from asynclint.frontends.amdgcn.blocks import Blocks, Node, Step
from asynclint.frontends.amdgcn.decoding import Decoded, Decoder, indexed
from asynclint.frontends.amdgcn.operands import Operands
from asynclint.frontends.amdgcn.registers import EXEC
from asynclint.frontends.amdgcn.rows import Row, Unit, refusal
from asynclint.frontends.amdgcn.syntax import program
from asynclint.frontends.amdgcn.syntax.values import Call, Symbol, Value
from asynclint.frontends.amdgcn.table import SKIP_TEST, mode_bits, return_address, usual_name
from asynclint.frontends.amdgcn.text import Text
from asynclint.ir.builder import MAX_INLINED_OPS
from asynclint.ir.effects import Effect, Unknown
from asynclint.source.errors import GaveUp
from asynclint.target.chips import Chip

_INDEXED_OPERANDS = {Symbol("SRC0"): 1, Symbol("SRC1"): 2, Symbol("SRC2"): 4, Symbol("DST"): 8}
_UNDECODED = refusal("these bytes are not decoded, and may be any instruction", "spell them as instructions")
_NO_END = refusal(
    "the code goes on past this instruction, which is the last of its function", "end it with `s_endpgm`"
)
_NO_TARGET = refusal("where this {} goes is not known", "branch to a label of this file")
_RECURSION = refusal("this subroutine calls itself", "write the recursion as a loop")
_NO_MODE = refusal("the mode that this {} sets is not a constant", "write it as a number")


class _Mode(NamedTuple):
    msb: int = 0
    indexed: int | None = None  # the operands that `s_set_gpr_idx_on` redirects
    may_skip: bool = False  # `s_setvskip` may have switched vector instructions off
    runs: bool = False  # but not those that start here
    calls: tuple[int, ...] = ()  # the position of each call that has yet to return


def _returning(call: int) -> Row:
    def effects(operands: Operands) -> list[Effect]:
        if all(operands.word(0, word) == return_address(call, word) for word in (0, 1)):
            return []
        reason = f"this `{operands.mnemonic}` may not return to the call of its subroutine"
        return [Unknown(operands.op, reason, "keep the return address in its registers")]

    return Row(Unit.CONTROL, effects=effects)


def _indexed_operands(value: Value) -> int:
    if isinstance(value, Call) and all(each in _INDEXED_OPERANDS for each in value.arguments):
        return sum(bit for name, bit in _INDEXED_OPERANDS.items() if name in value.arguments)
    return value if isinstance(value, int) else -1


class Flow(Blocks):
    """Raises `AssemblyError` and `GaveUp`."""

    def __init__(self, text: Text, start: int, decoder: Decoder, chip: Chip, is_inline: bool = False) -> None:
        super().__init__()
        self.leaves_mode = False  # whether inline assembly may end in another mode than it began in
        self._text, self._decoder, self._chip, self._is_inline = text, decoder, chip, is_inline
        self._entered = set(text.jumps.values())
        self._found: dict[tuple[int, _Mode], Node] = {}
        self._pending: list[tuple[int, _Mode]] = []
        entry = Node(successors=[self._node(start, _Mode())])
        while self._pending:
            self._read(*self._pending.pop())
        self._drop_idle_branches()
        self.order(entry)

    def _node(self, position: int, mode: _Mode) -> Node:
        if (position, mode) not in self._found:
            self._found[position, mode] = Node()
            self._pending.append((position, mode))
        return self._found[position, mode]

    def _add(self, node: Node, position: int, decoded: Decoded) -> Step:
        self.steps.append(Step(self._text.ops[position], decoded, position, len(self.steps), node))
        return self.steps[-1]

    def _refuse(self, node: Node, position: int, row: Row) -> None:
        self._add(node, position, Decoded(self._text.ops[position].name, row))

    def _read(self, start: int, mode: _Mode) -> None:
        node = self._found[start, mode]
        node.start = len(self.steps)
        node.successors = list(dict.fromkeys(self._read_steps(node, start, mode)))
        node.end = len(self.steps)
        if len(self.steps) > 2 * len(self._text.items) + MAX_INLINED_OPS:
            reason = f"its calls expand to more than {MAX_INLINED_OPS:,} instructions"
            raise GaveUp(reason, "check its parts apart", self._text.ops[start])

    def _read_steps(self, node: Node, start: int, mode: _Mode) -> list[Node]:
        """Adds the steps of a block, and returns its successors."""
        items, entered, decode = self._text.items, self._entered, self._decoder.decode
        for position in range(start, len(items)):
            item = items[position]
            if position in entered and position != start:
                return [self._node(position, mode._replace(runs=False))]
            if not isinstance(item, program.Instruction):
                node.leaves = item is None and self._is_inline
                self.leaves_mode |= node.leaves and mode != _Mode()
                if not node.leaves:
                    self._refuse(node, position, _UNDECODED if item else _NO_END)
                return []
            decoded = decode(item, mode.msb)
            if mode.may_skip and decoded.row.is_vector != mode.runs:
                return self._skip(node, position, mode)
            if mode.indexed is not None and decoded.row.unit is Unit.VECTOR:
                decoded = indexed(decoded, mode.indexed)
            step = self._add(node, position, decoded)
            if item.dual:
                self._add(node, position, decode(item.dual, mode.msb)).reads_at = step.index
            if decoded.row.unit is Unit.CONTROL:
                following = self._control(step, mode)
                if isinstance(following, list):
                    return following
                mode = following
        raise AssertionError("a text ends with None")

    def _skip(self, node: Node, position: int, mode: _Mode) -> list[Node]:
        """Branches round a run of vector instructions that `s_setvskip` may have switched off."""
        if mode.runs:
            return [self._node(position, mode._replace(runs=False))]
        end = position + 1
        while (
            end not in self._entered
            and isinstance(item := self._text.items[end], program.Instruction)
            and self._decoder.decode(item, mode.msb).row.is_vector
        ):
            end += 1
        self._refuse(node, position, SKIP_TEST)
        return [self._node(end, mode), self._node(position, mode._replace(runs=True))]

    def _control(self, step: Step, mode: _Mode) -> list[Node] | _Mode:
        """The successors of a step that ends its block, or else the mode that follows it."""
        name, position = usual_name(step.decoded.mnemonic), step.position
        values = [source.written.value for source in step.decoded.sources if source.written]
        if name.startswith("s_endpgm") or (name == "s_trap" and values == [2]):
            return []
        if name.startswith(("s_set_", "s_setreg", "s_setvskip", "s_trap")):
            if (changed := self._changed(name, values, mode)) is None:
                self._refuse(step.node, position, _NO_MODE)
            return changed or mode
        target = self._text.jumps.get(position)
        if target is None and name == "s_setpc_b64" and mode.calls:
            self._add(step.node, position, step.decoded._replace(row=_returning(mode.calls[-1])))
            return [self._node(mode.calls[-1] + 1, mode._replace(calls=mode.calls[:-1]))]
        if target is None or position in mode.calls:
            self._refuse(step.node, position, _NO_TARGET if target is None else _RECURSION)
            return []
        if step.decoded.row.results:
            return [self._node(target, mode._replace(calls=(*mode.calls, position)))]
        return [
            self._node(target, mode),
            *([self._node(position + 1, mode)] if step.decoded.row.test else []),
        ]

    def _changed(self, name: str, values: list[Value], mode: _Mode) -> _Mode | None:
        last = values[-1] if values else None
        if name == "s_set_gpr_idx_off":
            return mode._replace(indexed=None)
        if last is None:
            return None
        if name == "s_set_gpr_idx_on":
            return mode._replace(indexed=_indexed_operands(last))
        if name == "s_setvskip":
            return mode._replace(may_skip=values[0] != 0)
        if name == "s_trap" or (
            name != "s_set_vgpr_msb" and not ("cells" in self._chip.features and mode_bits(values[0]))
        ):
            return mode
        if not isinstance(last, int):
            return None
        if name == "s_set_vgpr_msb":
            return mode._replace(msb=last & 0xFF)  # the high byte only repeats the last setting
        # On gfx1250 any immediate write of MODE sets these bits too, with the destination's field lowest.
        return mode._replace(msb=last >> 14 & 0x3F | (last >> 12 & 3) << 6)

    def _drop_idle_branches(self) -> None:
        """LLVM branches on EXEC where nothing ever clears it. Such an edge may enter a loop from the side."""
        if any(EXEC in each or EXEC + 1 in each for step in self.steps for each, _ in step.decoded.writes):
            return
        for node in self._found.values():
            if len(node.successors) == 2 and (name := self.steps[node.end - 1].decoded.mnemonic).startswith(
                "s_cbranch_exec"
            ):
                del node.successors[name.endswith("nz")]
