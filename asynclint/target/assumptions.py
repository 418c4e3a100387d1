"""What the user knows about a kernel's integer arguments, such as `K >= 64` or `K % 64 == 0`."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple

EVERY_KERNEL = "*"
MAX_LENGTH = 400
_MAX_NUMBER = 2**64
_SOLVER_STEPS = 2_000_000
_CONSTANT = ""  # the key of a sum's constant
_SIGIL = re.compile(r"(^|[-+*(<>=])(\s*)%(?=[^\W\d])")  # as in `%n`, which is how a witness spells it
_FORMS = "expected a linear comparison, such as `K >= 64`, `arg3 - arg2 >= 3` or `K % 64 == 0`"

Relation = Literal[">=", "==", "!="]
# Each comparison `a OP b`, as `sign * (a - b) + offset RELATION 0`.
_COMPARISONS: dict[type[ast.cmpop], tuple[int, int, Relation]] = {
    ast.GtE: (1, 0, ">="),
    ast.Gt: (1, -1, ">="),
    ast.LtE: (-1, 0, ">="),
    ast.Lt: (-1, -1, ">="),
    ast.Eq: (1, 0, "=="),
    ast.NotEq: (1, 0, "!="),
}


class Assumption(NamedTuple):
    """Compares a weighted sum of arguments with 0. With a modulus, it compares the sum's remainder."""

    text: str  # as the user wrote it
    factors: tuple[tuple[str, int], ...]
    constant: int
    relation: Relation
    modulus: int = 0
    kernels: str = EVERY_KERNEL  # a pattern for the names of those that it is about

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.factors]

    def is_about(self, kernel: str) -> bool:
        return fnmatchcase(kernel, self.kernels)


def _combined(*parts: tuple[int, Mapping[str, int]]) -> dict[str, int]:
    found: Counter[str] = Counter({_CONSTANT: 0})
    for weight, part in parts:
        found.update({name: weight * factor for name, factor in part.items()})
    if any(abs(factor) > _MAX_NUMBER for factor in found.values()):
        raise ValueError("its numbers must fit 64 bits")
    return dict(found)


def _name(node: ast.expr) -> str:
    """An argument, or a part of one such as `a.size[0]`."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(whole, field):
            return f"{_name(whole)}.{field}"
        case ast.Subscript(whole, ast.Constant(int(index))):
            return f"{_name(whole)}[{index}]"
    raise ValueError(_FORMS)


def _sum(node: ast.expr) -> dict[str, int]:
    """The factor of each name in a linear expression, and its constant."""
    match node:
        case ast.Constant(number) if type(number) is int:
            return _combined((number, {_CONSTANT: 1}))
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return _combined((-1 if isinstance(sign, ast.USub) else 1, _sum(operand)))
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            return _combined((1, _sum(left)), (-1 if isinstance(sign, ast.Sub) else 1, _sum(right)))
        case ast.BinOp(left, ast.Mult(), right):
            scale, other = sorted((_sum(left), _sum(right)), key=len)
            if len(scale) == 1:
                return _combined((scale[_CONSTANT], other))
    return {_name(node): 1, _CONSTANT: 0}


def _number(node: ast.expr) -> int:
    if len(found := _sum(node)) > 1:
        raise ValueError(_FORMS)
    return found[_CONSTANT]


def _comparison(text: str, left: ast.expr, op: ast.cmpop, right: ast.expr, kernels: str) -> Assumption:
    if type(op) not in _COMPARISONS:
        raise ValueError(_FORMS)
    (sign, offset, relation), modulus = _COMPARISONS[type(op)], 0
    for side, other in ((left, right), (right, left)):
        if isinstance(side, ast.BinOp) and isinstance(side.op, ast.Mod) and relation != ">=":
            left, right, modulus = side.left, other, _number(side.right)
            if not 0 <= _number(other) < modulus:
                raise ValueError("a remainder is at least 0, and less than its divisor")
    factors = _combined((sign, _sum(left)), (-sign, _sum(right)))
    constant = factors.pop(_CONSTANT) + offset
    if not any(factors.values()):
        raise ValueError("it says nothing about an argument")
    return Assumption(text, tuple(factors.items()), constant, relation, modulus, kernels)


def parse_assumption(text: str, kernels: str = EVERY_KERNEL) -> list[Assumption]:
    """One assumption for each comparison of a chain such as `0 < K <= N`. Raises `ValueError`."""
    text = " ".join(text.split())
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH} characters")
    try:
        tree = ast.parse(_SIGIL.sub(r"\1\2", text), mode="eval").body
    except SyntaxError, ValueError:
        raise ValueError(_FORMS) from None
    if not isinstance(tree, ast.Compare):
        raise ValueError(_FORMS)
    sides = pairwise((tree.left, *tree.comparators))
    return [_comparison(text, a, op, b, kernels) for (a, b), op in zip(sides, tree.ops, strict=True)]


def bind(assumptions: Iterable[Assumption], kernel: str, positions: Mapping[str, str]) -> list[Assumption]:
    """The assumptions that hold in a kernel, with each name replaced by its `argN` from `positions`."""
    return [
        each._replace(factors=tuple((positions[name], factor) for name, factor in each.factors))
        for each in assumptions
        if each.is_about(kernel) and all(name in positions for name in each.names)
    ]


def _formula(each: Assumption, context: Any) -> Any:
    import z3

    value = sum((factor * z3.Int(name, context) for name, factor in each.factors), each.constant)
    value = value % each.modulus if each.modulus else value
    return {">=": value >= 0, "==": value == 0, "!=": value != 0}[each.relation]


@cache
def contradiction(assumptions: tuple[Assumption, ...]) -> Sequence[str]:
    """The texts of some assumptions that no integers meet. It is empty if all can hold."""
    if not assumptions:
        return ()
    import z3

    context = z3.Context()
    solver = z3.Solver(ctx=context)
    solver.set("rlimit", _SOLVER_STEPS, "core.minimize", True)
    for number, each in enumerate(assumptions):
        solver.assert_and_track(_formula(each, context), z3.Bool(str(number), context))
    if solver.check() != z3.unsat:
        return ()
    numbers = sorted(int(flag.decl().name()) for flag in solver.unsat_core())
    return tuple(dict.fromkeys(assumptions[number].text for number in numbers))
