"""An MLIR op as an instruction, which decodes its text only when something asks."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

from asynclint.frontends.mlir.syntax.attributes import string
from asynclint.frontends.mlir.syntax.form import Decoder, Form, full_text, plain_name, ssa_names
from asynclint.frontends.mlir.syntax.items import inside
from asynclint.frontends.mlir.syntax.tree import Statement
from asynclint.ir.effects import Scopes
from asynclint.ir.instruction import Details, Instruction
from asynclint.semantics.intrinsics import opcode_of_callee, without_overloads
from asynclint.semantics.site import placed
from asynclint.source.errors import InputError

type DetailsDecoder = Callable[[MlirInstruction], Details]
# The modules of `dialects/` fill these, by the names of ops. A name that ends in a dot stands for a dialect.
OPCODES: dict[str, str] = {}
DECODERS: dict[str, DetailsDecoder] = {}
_CALLS = ("llvm.call_intrinsic", "llvm.call")
_SCOPE_KEYS = ("alias_scopes", "noalias_scopes", "tbaa")
# These name what they insert ahead of the aggregate. LLVM's order is the reverse.
_PART_FIRST = {
    *((name, generic) for name in ("vector.insert", "vector.insertelement") for generic in (False, True)),
    *((name, False) for name in ("llvm.insertvalue", "llvm.insertelement")),
}


@lru_cache(maxsize=4096)
def opcode_of(name: str) -> str:
    """An op that LLVM lacks keeps its name, with a prefix that sets it apart from the shared opcodes."""
    if name in OPCODES:
        return OPCODES[name]
    if name.startswith("rocdl."):
        return f"amdgcn.{name.removeprefix('rocdl.')}"
    if name.startswith("llvm.intr."):
        return opcode_of_callee(name.replace(".intr", "", 1)) or name
    return name if name.startswith("amdgpu.") else f"mlir.{name}"


def result_names(op: Statement) -> list[str]:
    names: list[str] = []
    for entry in "".join(op.results.split()).split(",") if op.results else ():
        name, _, count = entry.partition(":")
        names += [name, *(f"{name}#{n}" for n in range(1, min(int(count[:9] or 1), 10_000)))]
    return names


class Scope:
    """The SSA names of one region."""

    __slots__ = ("decoder", "names", "parent")

    def __init__(self, decoder: Decoder, parent: Scope | None = None) -> None:
        self.decoder = decoder
        self.parent = parent
        self.names: dict[str, Instruction] = {}

    def inner(self) -> Scope:
        return Scope(self.decoder, self)

    def has(self, name: str) -> bool:
        return name in self.names or (self.parent is not None and self.parent.has(name))

    def find(self, name: str, user: Statement) -> Instruction:
        scope: Scope | None = self
        while scope is not None:
            if found := scope.names.get(name):
                return found
            scope = scope.parent
        if (plain := plain_name(name)) != name:
            return self.find(plain, user)
        raise InputError(f"`{name}` is not defined", user.start)


class MlirInstruction(Instruction):
    __slots__ = ("_form", "_name", "_names", "_resolved", "scope")
    op: Statement

    def __init__(self, op: Statement, scope: Scope) -> None:
        self.op, self.scope, self._name = op, scope, op.name
        self._form: Form | None = None
        self._names: Sequence[str] = ()  # the SSA names in its text, once that is decoded
        self._resolved = False
        if op.name in _CALLS:
            self._name = self._intrinsic_name()
        self.opcode = opcode_of(self._name)

    def _intrinsic_name(self) -> str:
        """A call of an intrinsic stands for the op of the same name."""
        form = self.form
        callee = string(form.attributes.get("intrin")) or next(iter(form.strings), form.symbol)
        if callee.startswith("llvm.amdgcn."):
            return without_overloads(callee).replace("llvm.amdgcn", "rocdl", 1)
        if callee.startswith("llvm."):
            return without_overloads(callee).replace("llvm", "llvm.intr", 1)
        return callee if callee in OPCODES and opcode_of_callee(callee) else self.op.name

    @property
    def name(self) -> str:
        return self._name

    @property
    def form(self) -> Form:
        if self._form is None:
            self._form, self._names = self.scope.decoder.decode_op(self.op)
        return self._form

    @property
    def names(self) -> Sequence[str]:
        """The SSA names in its text. Those of an op with regions include the ones that it declares."""
        return self._names if self._form else ssa_names(full_text(self.op))

    @property
    def operands(self) -> list[Instruction]:
        if not self._resolved:
            scope, op = self.scope, self.op
            near = scope.names.get
            self._operands = found = [near(name) or scope.find(name, op) for name in self.names]
            if len(found) > 1 and (op.name, op.generic) in _PART_FIRST:
                found[:2] = found[1], found[0]
            self._resolved = True
        return self._operands

    def operand(self, position: int) -> Instruction:
        try:
            if self.op.regions and not self._resolved:
                return self.scope.find(self.names[position], self.op)
            return self.operands[position]
        except IndexError:
            raise self.error("has too few operands") from None

    def known_operands(self) -> list[Instruction]:
        try:
            return self.operands
        except InputError:  # an op of unknown syntax may declare names itself
            return [self.scope.find(name, self.op) for name in self.names if self.scope.has(name)]

    def become_copy_of(self, value: Instruction) -> None:
        super().become_copy_of(value)
        self._resolved = True

    @property
    def details(self) -> Details:
        form, key = self._form or self.form, (self._name, self.op.generic)
        if (found := form.details.get(key)) is None:
            name = self._name
            decoder = (
                DECODERS.get(name)
                or DECODERS.get(name[: name.rfind(".") + 1])
                or DECODERS.get(name.partition(".")[0] + ".")
            )
            try:
                found = form.details[key] = decoder(self) if decoder else self.stated()
            except InputError as error:
                raise placed(self, error) from None
        return found

    def stated(self, **immediates: Any) -> Details:
        """The details of an op that follows the usual conventions."""
        form = self.form
        if form.symbol:
            immediates["symbol"] = form.symbol
        if not form.attributes.keys().isdisjoint(_SCOPE_KEYS):
            listed = ((form.attributes.get(key) or (None,))[0] for key in _SCOPE_KEYS[:2])
            named = (frozenset("".join(repr(part).split()) for part in inside(each)) for each in listed)
            immediates["scopes"] = Scopes(next(named), next(named), "tbaa" in form.attributes)
        return Details(form.result, form.inputs, immediates, form.outputs)

    @property
    def result_count(self) -> int:
        return len(result_names(self.op))

    @property
    def holds_lds(self) -> bool:
        """The last type of a custom form need not be that of its result."""
        return False

    @property
    def spelling(self) -> Hashable:
        return self.form.parts
