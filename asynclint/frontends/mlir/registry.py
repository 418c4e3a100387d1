"""How a dialect says what an op means: by a shared opcode, or else by a rule of its own."""

from collections.abc import Callable, Iterable

from asynclint.frontends.mlir.control import Control
from asynclint.frontends.mlir.instruction import DECODERS, OPCODES, DetailsDecoder, MlirInstruction, opcode_of
from asynclint.frontends.mlir.syntax.form import Form
from asynclint.frontends.mlir.syntax.tree import Statement
from asynclint.ir.effects import Effect
from asynclint.ir.instruction import Instruction, Operand
from asynclint.ir.types import Type
from asynclint.ir.values import Value
from asynclint.semantics import rules
from asynclint.semantics.site import Site, computed
from asynclint.symbolic.terms import Term


class OpSite(Site):
    """What a dialect's own rule is given. It may read the op's text."""

    __slots__ = ()
    instruction: MlirInstruction
    op: Statement

    @property
    def name(self) -> str:
        return self.instruction.name

    @property
    def form(self) -> Form:
        return self.instruction.form

    @property
    def memref_type(self) -> Type | None:
        """The type of its first memref, or None if it works on tensors."""
        types = self.form.inputs
        found = next((each for each in types if each.kind == "memref"), None)
        if found is None and not any(each.name.startswith("tensor<") for each in types):
            raise self.error("lacks its memref type")
        return found

    def computed(self, function: Callable[..., Term], *inputs: Instruction | Term) -> Instruction:
        return computed(self.op, function, *inputs)

    def source(self, entry: int | Operand) -> Instruction | Term:
        """An entry of a list that mixes numbers and operands."""
        return entry if isinstance(entry, int) else self.operand(entry)


CONTROL: dict[str, Callable[[OpSite], Control]] = {}


def opcodes(names: str) -> list[str]:
    """Those of some ops, whose names spaces separate."""
    return list(map(opcode_of, names.split()))


def spelled(opcode: str, names: str) -> str:
    """Says that some ops are an instruction that `semantics/` knows. Returns their names."""
    OPCODES.update(dict.fromkeys(names.split(), opcode))
    return names


def decoder_of(names: str) -> Callable[[DetailsDecoder], DetailsDecoder]:
    """Its result is shared by all ops of one name and text, so it must not read their operands."""
    return rules.register(DECODERS, names)


def control_of[R](names: str) -> Callable[[R], R]:
    return rules.register(CONTROL, names)


def value_of[R: Callable[[OpSite], Value | list[Value]]](
    names: str, only_moves: bool = False
) -> Callable[[R], R]:
    def enter(rule: R) -> R:
        shared = rules.value_of(" ".join(opcodes(names)), only_moves)
        shared(lambda site: rule(OpSite(site.context, site.instruction)))
        return rule

    return enter


def effects_of[R: Callable[[OpSite], Iterable[Effect]]](names: str) -> Callable[[R], R]:
    def enter(rule: R) -> R:
        rules.effects_of(" ".join(opcodes(names)))(lambda site: rule(OpSite(site.context, site.instruction)))
        return rule

    return enter
