"""Terms as z3 expressions over the integers. Import this only when simpler means have failed."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import mul
from typing import Any

import z3

from asynclint.symbolic.arithmetic import BITWISE
from asynclint.symbolic.path_condition import Constraint
from asynclint.symbolic.substitution import CROSS_LANE
from asynclint.symbolic.terms import Atom, Poly, Term

# z3's own measure of work, about a second's worth. Unlike a timeout, it gives the same answer on each run.
RESOURCE_LIMIT = 2_000_000
_BACKSTOP_MS = 30_000  # nonlinear search does not always count its work
_BITS = 64


def _masked(value: Any, mask: int) -> Any:
    """`value & mask` by remainders, which z3 takes far better than bit vectors among integers."""
    edges = [bit for bit in range(mask.bit_length() + 1) if (mask ^ mask << 1) >> bit & 1]
    below = (value % (1 << bit) * (-1 if mask >> bit & 1 else 1) for bit in edges)
    return sum(below, value * int(mask < 0))


class Solver:
    """Takes terms that all threads agree on. An atom that it cannot express may have any value."""

    def __init__(self) -> None:
        self.context = z3.Context()
        self.solver = z3.Solver(ctx=self.context)
        self.solver.set("rlimit", RESOURCE_LIMIT)
        self.solver.set("timeout", _BACKSTOP_MS)
        self.atoms: dict[Atom, Any] = {}

    def term(self, term: Term) -> Any:
        if not isinstance(term, Poly):
            return z3.IntVal(term, self.context)
        products = (
            reduce(mul, map(self._atom, monomial), self.term(factor)) for monomial, factor in term.parts
        )
        return sum(products, self.term(term.constant))

    def require(self, value: Any, low: float, high: float) -> None:
        self.solver.add(
            *([value >= low] if isinstance(low, int) else []),
            *([value <= high] if isinstance(high, int) else []),
        )

    def _atom(self, atom: Atom) -> Any:
        if atom not in self.atoms:
            value = None if atom.divergence else self._operation(atom)
            if value is None:
                value = z3.Int(f"atom{int(atom)}", self.context)
                self.require(value, *atom.bounds)
            self.atoms[atom] = value
        return self.atoms[atom]

    def _operation(self, atom: Atom) -> Any:
        kind = atom.kind
        if kind == "symbol" or kind == "load" or kind.startswith("opaque"):
            return None
        args = [self.term(arg) for arg in atom.args]
        one, zero = self.term(1), self.term(0)
        if kind in ("negative", "zero"):
            return z3.If(args[0] < 0 if kind == "negative" else args[0] == 0, one, zero)
        if kind in ("select", "min", "max", "unsigned"):
            return z3.If(args[0] != 0, args[1], args[2])
        if kind in ("div", "mod"):
            quotient = z3.If(args[1] > 0, args[0] / args[1], -args[0] / -args[1])
            return quotient if kind == "div" else args[0] - quotient * args[1]
        if kind == "excess":
            return args[0] * args[1] / args[2]
        if kind in ("sdiv", "srem", "udiv", "urem"):
            _, a, b, _ = args
            if kind[0] == "u":
                a, b = (each % (1 << atom.args[3]) for each in (a, b))  # type: ignore[operator]
            quotient = z3.If(a >= 0, a / b, -(-a / b))
            return quotient if kind.endswith("div") else a - quotient * b
        if kind in BITWISE and isinstance(mask := atom.args[1], int):
            common = _masked(args[0], mask)
            return common if kind == "and" else args[0] + mask - common * (2 if kind == "xor" else 1)
        if kind in BITWISE:
            return z3.BV2Int(BITWISE[kind](*(z3.Int2BV(arg, _BITS) for arg in args)), is_signed=True)
        return args[0] * args[1] if kind == "product" else None

    def model(self, constraints: Iterable[Constraint]) -> dict[Atom, int] | None:
        """A value for each atom, such that all constraints hold. None if z3 finds none."""
        for form, low, high in constraints:
            self.require(self.term(form), low, high)
        if self.solver.check() != z3.sat:
            return None
        found = self.solver.model()
        values = {atom: found.eval(value, model_completion=True) for atom, value in self.atoms.items()}
        return {atom: value.as_long() for atom, value in values.items() if z3.is_int_value(value)}


class ThreadSolver(Solver):
    """Takes the terms of one thread. An operation that it cannot express is a function of its operands."""

    def _atom(self, atom: Atom) -> Any:
        if atom not in self.atoms:
            if atom.kind == "symbol" or atom.kind in CROSS_LANE:
                value = z3.Int(f"atom{int(atom)}", self.context)
                self.require(value, *atom.bounds)
            elif atom.kind in ("wrap", "cut"):  # counters are assumed not to overflow
                value = self.term(atom.args[0])
            elif (value := self._operation(atom)) is None:
                sorts = [z3.IntSort(self.context)] * (len(atom.args) + 1)
                value = z3.Function(atom.kind, *sorts)(*map(self.term, atom.args))
                self.require(value, *atom.bounds)
                for n in range(32 * (atom.kind == "trailing_zeros")):
                    self.solver.add(z3.Implies(self.term(atom.args[0]) == 1 << n, value == n))
            self.atoms[atom] = value
        return self.atoms[atom]

    def term(self, term: Term) -> Any:
        if not isinstance(term, Poly):
            return z3.IntVal(term, self.context)
        products = []
        for monomial, factor in term.parts:
            # A truth value is a choice, which keeps the product linear.
            flags = [self._atom(each) == 1 for each in monomial if each.bounds == (0, 1)]
            product = reduce(
                mul, (self._atom(each) for each in monomial if each.bounds != (0, 1)), self.term(factor)
            )
            products.append(z3.If(z3.And(*flags), product, self.term(0)) if flags else product)
        return z3.Sum(*products, self.term(term.constant))

    def satisfy(self, cases: Sequence[Sequence[Term]]) -> dict[Atom, int] | bool:
        """The symbols' values, such that no term of one case is 0. Else whether there may be such values."""
        options = [z3.And(*(self.term(each) != 0 for each in case), self.context) for case in cases]
        self.solver.add(z3.Or(*options, self.context))
        if (answer := self.solver.check()) != z3.sat:
            return bool(answer != z3.unsat)
        found = self.solver.model()
        return {
            atom: found.eval(value, model_completion=True).as_long()
            for atom, value in self.atoms.items()
            if atom.kind == "symbol"
        }
