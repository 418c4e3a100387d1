"""Finds the value that the analysis could not follow, and that a hazard with no witness depends on."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import inf
from typing import NamedTuple

from asynclint.cfg.program import Program
from asynclint.ir.effects import Access, Effect
from asynclint.ir.instruction import Instruction
from asynclint.ir.values import leaves
from asynclint.semantics.context import Context
from asynclint.semantics.flow import passed
from asynclint.source.errors import GaveUp, InputError
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import Atom, Poly, Symbol, Term, atoms_of

# What the analysis could not evaluate is left out. It has its own finding.
UNEVALUATED = (InputError, GaveUp, RecursionError)
_ADDRESS = "its address or mask"
_BOUND = "bound it with a mask or a minimum before it is used"
# What each kind of value is, and the advice on it. The analysis knows least of the first.
_KINDS = {
    "op": ("the result of `{op}`{at}, which is not modelled", f"use integer arithmetic there, or {_BOUND}"),
    "lds": ("the value that is read from LDS{at}", f"keep it in a register, or {_BOUND}"),
    "load": ("the value that is loaded{at}", f"pass it as an argument and give `--assume`, or {_BOUND}"),
    "lanes": ("which lanes are active{at}", "compute that value before the branch that masks lanes"),
    "phi": (
        "the value that the loop or branch{at} carries",
        "compute it from a loop's counter and constants, or give the arguments' range with `--assume`",
    ),
}


class LostValue(NamedTuple):
    op: Operation
    clause: str  # a template for `str.format`, with the op's name and its place
    advice: str


def sources_of(context: Context, variable: Symbol) -> list[Term]:
    """The terms that a variable is assigned, or is loaded from."""
    found = [each.term for _, each in context.definitions.get(variable, ())]
    if phi := context.phis.get(variable):
        for value in phi.operands:
            with suppress(*UNEVALUATED):
                found.append(passed(context, phi, value)[variable.term])
    return found


def makers_of(context: Context) -> dict[Atom, Instruction]:
    """The first instruction whose value is each opaque operation."""
    found: dict[Atom, Instruction] = {}
    for instruction, value in context.values.items():
        for leaf in leaves(tuple(value) if isinstance(value, list) else value):
            if isinstance(leaf, Poly) and leaf.opaque:
                for each in atoms_of(leaf):
                    if each.kind.startswith("opaque"):
                        found.setdefault(each, instruction)
    return found


def _unknowns(context: Context, terms: Iterable[Term]) -> Iterator[tuple[str, Operation]]:
    """The kind and the op of each unknown that some terms are made from, nearest first."""
    makers, pending, seen = makers_of(context), deque(terms), set()
    while pending:
        term = pending.popleft()
        for each in atoms_of(term) if isinstance(term, Poly) else ():
            if each in seen:
                continue
            seen.add(each)
            if each in makers:
                yield "op", makers[each].op
            elif isinstance(each, Symbol):
                pending += sources_of(context, each)
                if each in context.phis:
                    yield "phi", context.phis[each].op
                for instruction, define in context.definitions.get(each, ()):
                    if any(isinstance(effect, Access) for effect in context.effects.get(instruction, ())):
                        yield "lds", define.op
                    elif define.source == "lanes":
                        yield "lanes", define.op
                    elif define.source in ("load", "data", "opaque"):
                        yield "load" if define.bits or "load" in instruction.opcode else "op", define.op


def lost_value(program: Program, effects: list[Effect]) -> LostValue | None:
    """The least known value behind the effects' addresses, or else behind the branches that lead to them."""
    last = max((effect.op.start for effect in effects), default=inf)
    subjects = {
        _ADDRESS: [term for effect in effects for term in effect.terms()],
        "a branch before it" if effects else "a branch": [
            block.condition for block in program.blocks if block.op.start <= last
        ],
    }
    found = [
        (kind, op, subject)
        for subject, terms in subjects.items()
        for kind, op in _unknowns(program.context, terms)
    ]
    if not found:
        return None
    kind, op, subject = min(found, key=lambda each: list(_KINDS).index(each[0]))
    what, advice = _KINDS[kind]
    if subject != _ADDRESS:  # bounds do not decide a branch
        advice = (
            advice.removesuffix(f", or {_BOUND}") + "; or check the kernel once with that branch always taken"
        )
    return LostValue(op, f"{subject} depends on {what}", advice)
