"""Evaluates instructions to terms over the kernel's variables, on demand and once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from asynclint.ir.effects import Define
from asynclint.ir.instruction import Instruction, Operand
from asynclint.ir.types import UNKNOWN, Type
from asynclint.ir.usage import Usage
from asynclint.ir.values import Value, View, type_bounds, unknown_value
from asynclint.semantics.context import Context
from asynclint.semantics.rules import VALUES, ValueRule, is_pure, value_of
from asynclint.source.errors import InputError
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import LANE, UNBOUNDED, Bounds, Poly, Term, bounds, new_symbol

# A larger term is cut off at a variable, which bounds the recursion and the cost of each instruction.
_MAX_DEPTH = 30
_MAX_PARTS = 48


class Site:
    """What a rule is given: an instruction, with the values of its operands in one kernel."""

    __slots__ = ("context", "instruction", "op")

    def __init__(self, context: Context, instruction: Instruction) -> None:
        self.context = context
        self.instruction = instruction
        self.op = instruction.op

    @property
    def opcode(self) -> str:
        return self.instruction.opcode

    @property
    def operands(self) -> list[Instruction]:
        return self.instruction.operands

    @property
    def type(self) -> Type:
        return self.instruction.details.type

    @property
    def operand_types(self) -> Sequence[Type]:
        return self.instruction.details.operand_types

    @property
    def first_type(self) -> Type:
        """That of the first operand. Where only one type is stated, it stands for all."""
        details = self.instruction.details
        return details.operand_types[0] if details.operand_types else details.type

    @property
    def immediates(self) -> Mapping[str, Any]:
        return self.instruction.details.immediates

    def error(self, message: str) -> InputError:
        return self.instruction.error(message)

    def needs(self, usage: Usage) -> None:
        """Notes what the instruction asks of its chip, for the legality rules."""
        self.context.usages[self.op.name, usage].append(self.instruction)

    def operand(self, which: int | Operand) -> Instruction:
        return self.instruction.operand(which if isinstance(which, int) else which.position)

    def value(self, which: int | Operand) -> Value:
        return evaluate(self.context, self.operand(which))

    def term(self, which: int | Operand) -> Term:
        return term_of(self.context, self.operand(which))

    def terms(self, entries: Sequence[int | Operand]) -> list[Term]:
        """The values of a list that mixes numbers and operands."""
        return [entry if isinstance(entry, int) else self.term(entry) for entry in entries]

    def rest(self, start: int, stop: int | None = None) -> list[Term]:
        """The values of a slice of the operands."""
        return [term_of(self.context, operand) for operand in self.operands[start:stop]]

    def view(self, which: int | Operand, type_: Type) -> View:
        """An operand that is a memref of this type. One from an op of unknown syntax may be anything."""
        value = self.value(which)
        if not isinstance(value, View):
            value = self.fresh(type_) if type_.kind == "memref" else value
        if not isinstance(value, View):
            raise self.error("needs a memref here")
        if None not in (type_.strides, value.type.strides) and len(type_.shape) != len(value.sizes):
            raise self.error(f"takes a memref of rank {len(value.sizes)} for one of rank {len(type_.shape)}")
        return value

    def argument(self, key: str, position: int) -> Term | None:
        """An argument of an intrinsic: the immediate `key`, or else that of its `arguments` or operands."""
        immediates = self.immediates
        if key in immediates:
            found: int | None = immediates[key]
            return found
        if "arguments" in immediates:
            return next(iter(self.terms(immediates["arguments"][position : position + 1])), None)
        return self.term(position) if position < len(self.operands) else None

    def define(
        self,
        source: Literal["term", "lanes", "load", "data", "opaque"],
        term: Term = 0,
        span: Bounds = UNBOUNDED,
        *,
        part: tuple[int, int] | None = None,
        bits: int = 0,
        only_first: bool = False,
    ) -> Term:
        """A variable that gets its value when this instruction runs."""
        symbol = new_symbol("variable", f"the result of `{self.op.name}`", span, LANE)
        define = Define(self.op, symbol, source, term, part, bits, only_first)
        self.context.defines.setdefault(self.instruction, []).append(define)
        self.context.definitions[symbol] = [(self.instruction, define)]
        return symbol.term

    def fresh(self, type_: Type, like: Term | None = None) -> Value:
        """A value about which nothing is known, but that threads agree on it as they do on `like`."""
        model = self.context.varying if like is None else like
        return unknown_value(type_, lambda leaf, _: self.define("opaque", model, type_bounds(leaf)))


class Derived(Instruction):
    """A value that no op's text defines, and that its front end gives by a rule of its own."""

    __slots__ = ("_holds_lds", "rule")

    def __init__(
        self, op: Operation, rule: ValueRule, operands: Iterable[Instruction] = (), type_: Type = UNKNOWN
    ) -> None:
        super().__init__("derived", op, operands)
        self.rule = rule
        self._holds_lds = type_.holds_lds()

    @property
    def holds_lds(self) -> bool:
        return self._holds_lds


@value_of("derived")
def _derived(site: Site) -> Value | list[Value]:
    assert isinstance(site.instruction, Derived)
    return site.instruction.rule(site)


def computed(op: Operation, function: Callable[..., Term], *inputs: Instruction | Term) -> Instruction:
    """An instruction whose value is a function of terms, and of the values of other instructions."""

    def rule(site: Site) -> Value:
        return function(*(term_of(site.context, x) if isinstance(x, Instruction) else x for x in inputs))

    return Derived(op, rule, (each for each in inputs if isinstance(each, Instruction)))


def placed(instruction: Instruction, error: InputError) -> InputError:
    """Gives an error from decoding a type or an attribute the place of its instruction."""
    return instruction.error(f"is malformed: {error}") if error.offset < 0 else error


def _unmodelled(site: Site) -> Value | list[Value]:
    count, details = site.instruction.result_count, site.instruction.details
    if count <= 1:
        return site.fresh(details.type)
    types = details.result_types or details.operand_types or [details.type]
    return [site.fresh(types[min(n, len(types) - 1)]) for n in range(count)]


def _inputs(instruction: Instruction) -> list[Instruction]:
    """What must have a value first. A phi needs one only where it copies that, or takes its shape from it."""
    details = instruction.details  # decoding it finds the operands' names too
    operands = instruction.operands
    if instruction.opcode != "phi":
        return operands
    return operands[:1] if len(operands) == 1 or details.type is UNKNOWN else []


def cut_off(site: Site, term: Term) -> Term:
    """A term, or if it is large, a variable that gets its value at the site."""
    is_large = isinstance(term, Poly) and (term.depth > _MAX_DEPTH or len(term.parts) > _MAX_PARTS)
    return site.define("term", term, bounds(term)) if is_large else term


def evaluate(context: Context, wanted: Instruction) -> Value:
    """Evaluates operands first, with a stack of its own, since chains of instructions can be very long."""
    values = context.values
    stack, waiting = [] if wanted in values else [wanted], set()
    while stack:
        instruction = stack[-1]
        if instruction in values:
            stack.pop()
            continue
        rule, site = VALUES.get(instruction.opcode), Site(context, instruction)
        if (
            rule is None
            and is_pure(instruction.opcode)
            and instruction.result_count == 1
            and not instruction.op.regions
        ):
            rule = VALUES["pure"]
        try:
            if rule is not None and instruction not in waiting:
                waiting.add(instruction)
                missing = [each for each in _inputs(instruction) if each not in values]
                if not waiting.isdisjoint(missing):
                    raise instruction.error("depends on its own result")
                if missing:
                    stack += missing
                    continue
            result = (rule or _unmodelled)(site)
        except InputError as error:
            raise placed(instruction, error) from None
        if isinstance(result, Poly):
            result = cut_off(site, result)
        values[stack.pop()] = context.undefined if result == () else result
    value = values[wanted]
    if isinstance(value, list):
        raise wanted.error("has another number of results")
    return value


def term_of(context: Context, instruction: Instruction) -> Term:
    """The value of an instruction that gives one number."""
    if isinstance(value := context.values.get(instruction), Term):
        return value
    value = evaluate(context, instruction)
    if isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, (tuple, View)):
        op = instruction.op
        raise InputError(f"a result of `{op.name}` is used as a number, but is none", op.start)
    return value
