"""Gives the two sides of a comparison the same unknowns: arguments, ids and bindings."""

from math import inf

from asynclint.frontends.module import Module
from asynclint.ir.symbols import Argument
from asynclint.ir.types import LDS, Type
from asynclint.ir.values import Value, View, leaves, type_bounds, unknown_value
from asynclint.semantics.context import Context
from asynclint.source.errors import GaveUp
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import Bounds, Symbol, Term, new_symbol, sub, symbols
from asynclint.target.launch import Launch


class Side(Context):
    """BEFORE, or with `before` given, AFTER. SSA names mean nothing to the other side."""

    def __init__(
        self, module: Module, launch: Launch, llvm_version: int | None, before: Side | None = None
    ) -> None:
        super().__init__(module, launch, llvm_version)
        self.module = module
        self.before = before or self
        self.inputs, self.threads = self.before.inputs, self.before.threads
        self.given: dict[tuple[Operation, str], Value] = {}
        self._buffers: list[Symbol] = []

    @property
    def own_memory(self) -> set[Symbol]:
        """What this side allocates itself."""
        return {*self._buffers, *(each.symbol for each in self.allocations.values() if not each.is_argument)}

    def other_memory(self, op: Operation) -> Term:
        self._buffers.append(new_symbol("pointer", op.results or op.name, (0, inf)))
        return self._buffers[-1].term

    def allocated_pointer(self, base: Term) -> Term:
        """A caller may have aligned its memref, so the two pointers need not be equal."""
        passed = {each.symbol for each in self.before.allocations.values() if each.is_argument}
        if passed.union(self.inputs.values()).isdisjoint(s for s in symbols(base) if s.role != "argument"):
            return base
        return sub(base, self.unknown_input("the padding ahead of an aligned pointer", (0, inf)))

    def workgroup_index(self, name: str, dimension: int, span: Bounds) -> Term:
        return self.unknown_input(f"workgroup index {dimension}", span)

    def input(self, name: str, type_: Type, op: Operation, scale: int = 1, owned: bool = False) -> Value:
        if (op, name) in self.given:
            return self.given[op, name]
        if not name.startswith("%") or (owned and type_.space == LDS):
            return super().input(name, type_, op, scale, owned)

        def leaf(leaf_type: Type, part: str) -> Term:
            if leaf_type.kind == "pointer" or (leaf_type.kind == "memref" and not part):
                return self.other_memory(op)
            return new_symbol("opaque", name + part, type_bounds(leaf_type)).term

        return unknown_value(type_, leaf)


def _signature(side: Side, function: Operation) -> tuple[Operation, list[Argument]]:
    """A `gpu.launch` has that of its host."""
    owner = [function, *(op for op in function.ancestors() if op.may_be_kernel)][-1]
    declared = side.module.arguments(function)
    return owner, [each for each in declared if not each.is_owned]


def _as_type(value: Value, before: Type, after: Type, side: Side) -> Value | None:
    """The argument as a function sees it that declares another type for it."""
    if not isinstance(value, View):
        if (before.kind, before.shape) == (after.kind, after.shape):
            return value
        # Data, such as a vector that became an array, is no part of any address.
        is_data = "integer" not in (before.kind, after.kind) and not after.holds_lds()
        return unknown_value(after, lambda *_: side.varying) if is_data else None
    if after.kind == "memref" and len(after.shape) == len(value.sizes) and after.strides is not None:

        def stated(numbers: tuple[int | None, ...], passed: tuple[Term, ...]) -> tuple[Term, ...]:
            return tuple(term if n is None else n for n, term in zip(numbers, passed, strict=True))

        (offset,) = stated((after.offset,), (value.offset,))
        return View(
            after, value.base, offset, stated(after.shape, value.sizes), stated(after.strides, value.strides)
        )
    return {"struct": side.descriptor_of(value), "pointer": value.base}.get(after.kind)


def _as_fields(passed: list[tuple[Type, Value]], side: Side) -> list[tuple[Type, Value]]:
    """Each memref as the fields of its descriptor."""
    found: list[tuple[Type, Value]] = []
    for type_, value in passed:
        if isinstance(value, View):
            fields = enumerate(leaves(side.descriptor_of(value)))
            found += [(Type("pointer" if n < 2 else "integer", ""), field) for n, field in fields]
        else:
            found.append((type_, value))
    return found


def _interface(side: Side, function: Operation, declared: list[Argument]) -> None:
    """IREE passes its bindings in order, and then its push constants."""
    for kind, name in (("pointer", "binding"), ("integer", "push constant")):
        for number, each in enumerate(each for each in declared if each.type.kind == kind):
            side.given[function, each.name] = side.input(f"{name} {number}", each.type, function)


def bind_arguments(before: Side, first: Operation, after: Side, second: Operation) -> None:
    """Raises `GaveUp` if the signatures do not correspond."""
    (first, ours), (second, theirs) = _signature(before, first), _signature(after, second)
    passed = [(p.type, Context.input(before, p.name, p.type, first, p.divisibility)) for p in ours]
    before.given.update({(first, each.name): value for each, (_, value) in zip(ours, passed, strict=True)})
    if not ours:
        _interface(after, second, theirs)
        return
    passed = passed if len(passed) == len(theirs) else _as_fields(passed, after)
    values = [
        _as_type(value, type_, p.type, after) for (type_, value), p in zip(passed, theirs, strict=False)
    ]
    if len(passed) != len(theirs) or None in values:
        raise GaveUp(
            f"its {len(theirs)} arguments do not correspond to the {len(ours)} in BEFORE",
            "keep their order, and pass each memref whole, as a bare pointer or as its descriptor's fields",
        )
    after.given.update({(second, p.name): v for p, v in zip(theirs, values, strict=True) if v is not None})
