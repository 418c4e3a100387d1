"""Finds the objects that a pointer may point into: LDS allocations, and the kernel's buffers."""

from collections.abc import Iterable

from asynclint.ir.instruction import Instruction
from asynclint.ir.types import LDS
from asynclint.semantics.context import Context
from asynclint.semantics.flow import passed
from asynclint.symbolic.terms import Atom, Poly, Symbol, Term, add

Objects = frozenset[Symbol]
SPACE_CASTS = {"addrspacecast"}  # a front end may add its own


class _Search:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.known: dict[Symbol, Objects | None] = {}

    def term(self, pointer: Term) -> Objects | None:
        """A pointer is one object's address plus an offset, though the object may differ between lanes."""
        found: Objects = frozenset()
        covered: Term = 0
        for monomial, factor in pointer.parts if isinstance(pointer, Poly) else ():
            is_plain = len(monomial) == 1 and (factor == 1 or getattr(factor, "bounds", None) == (0, 1))
            if is_plain and (objects := self.atom(monomial[0])) is not None:
                found, covered = found | objects, add(covered, factor)
        return found if covered == 1 else None

    def either(self, pointers: list[Term]) -> Objects | None:
        found: Objects = frozenset()
        for pointer in pointers:
            if (objects := self.term(pointer)) is None:
                return None
            found |= objects
        return found if pointers else None

    def atom(self, atom: Atom) -> Objects | None:
        if atom.kind == "select":
            return self.either([arm for arm in atom.args[1:] if arm != 0])  # a null pointer is never used
        if not isinstance(atom, Symbol):
            return None
        if atom.role != "variable":
            return frozenset((atom,)) if atom.role in ("allocation", "pointer") else None
        if atom not in self.known:
            self.known[atom] = frozenset()  # a way round a loop adds no object
            self.known[atom] = self.either(self.sources(atom))
        return self.known[atom]

    def sources(self, variable: Symbol) -> list[Term]:
        if (phi := self.context.phis.get(variable)) is not None:
            return [passed(self.context, phi, argument)[variable.term] for argument in phi.operands]
        return [each.term for _, each in self.context.definitions.get(variable, ()) if each.source == "term"]


def objects_of(context: Context, pointer: Term) -> Objects | None:
    """None if the pointer may point anywhere, as one that is loaded or made from an integer does."""
    return _Search(context).term(pointer) or None


def casts_lds(instructions: Iterable[Instruction]) -> bool:
    """Whether any of them gives an LDS pointer another address space."""
    casts = (each for each in instructions if each.opcode in SPACE_CASTS)
    return any(
        type_.element.space == LDS or type_.space == LDS
        for each in casts
        for type_ in each.details.operand_types
    )


def may_point_into_lds(context: Context, pointer: Term) -> bool:
    """Of a generic pointer."""
    if not context.casts_lds:
        return False
    objects = objects_of(context, pointer)
    return objects is None or any(each.role == "allocation" for each in objects)
