"""Evaluates terms on one path, and splits the path where that leaves a few cases."""

from collections.abc import Callable
from math import inf
from typing import Protocol

from asynclint.analysis.policy import Policy
from asynclint.analysis.state.group import Note
from asynclint.analysis.state.locals import Locals
from asynclint.analysis.state.workgroup import State
from asynclint.symbolic.arithmetic import expose_remainders, mod
from asynclint.symbolic.path_condition import FAR, Constraint, PathCondition, constraint
from asynclint.symbolic.substitution import assign, substitute
from asynclint.symbolic.terms import (
    Atom,
    Poly,
    Symbol,
    Term,
    add,
    atoms_of,
    memoized,
    split_constant,
    sub,
    symbols,
)

_CONDITIONS = ("negative", "zero")
_REMAINDERS = ("mod", "srem", "urem")
DIVISIONS = (*_REMAINDERS, "div", "sdiv", "udiv")
MAX_CASES = 16  # a value with more possibilities stays unknown
_MAX_DEPTH = 16  # a deeper term has too many cases to go through


class Fork(Exception):
    """Runs the current step again under each of some assumptions. The step has changed nothing yet."""

    def __init__(self, cases: list[Constraint | bool]) -> None:
        self.cases = cases


class Host(Protocol):
    """The parts of a machine that a resolver reads."""

    state: State
    policy: Policy
    locals: Locals


def cycle_counts_of(term: Term) -> list[Symbol]:
    return (
        [symbol for symbol in term.symbols if symbol.role == "cycle_count"] if isinstance(term, Poly) else []
    )


def known_cycle_counts(term: Term, path: PathCondition) -> dict[Symbol, Term]:
    """Returns the cycle counts of a term whose values the path has fixed."""
    return {each: path.exact[each] for each in cycle_counts_of(term) if each in path.exact}


def _base_remainder(atom: Atom) -> Term:
    """Returns `x mod m` for `(x + c) mod m`, so that one split settles every slot of a ring."""
    return mod(split_constant(atom.args[0])[0], atom.args[1])


def _unwrapped(atom: Atom, path: PathCondition) -> Term | None:
    """A truncation as a linear term, on a path where it drops no bits that vary."""
    dividend, modulus = atom.args
    if not isinstance(modulus, int) or modulus < FAR or cycle_counts_of(dividend):
        return None
    low, high = path.range(dividend)
    is_linear = high - low < modulus and low // modulus == high // modulus
    return sub(dividend, int(low) // modulus * modulus) if is_linear else None


def _atom_value(atom: Atom, path: PathCondition) -> tuple[Term, Note | None] | None:
    """Returns the value that a path gives an atom, with a note if that depends on a cycle count."""
    if atom.kind in _CONDITIONS:
        operand = atom.args[0]
        low, high = path.range(operand)
        if atom.kind == "negative":
            outcomes = [(1, -inf, -1), (0, 0, inf)]
        else:
            outcomes = [(1, 0, 0), (0, -inf, -1), (0, 1, inf)]
        for value, least, most in outcomes:
            if least <= low and high <= most:
                return value, Note(operand, least, most) if cycle_counts_of(operand) else None
    elif atom.kind == "mod" and (whole := _unwrapped(atom, path)) is not None:
        return whole, None
    elif atom.kind == "mod" and isinstance(base := _base_remainder(atom), Poly) and base is not atom.term:
        low, high = path.intervals.get(base, base.bounds) if cycle_counts_of(base) else path.range(base)
        if low == high:
            return mod(add(split_constant(atom.args[0])[1], int(low)), atom.args[1]), None
    elif atom.kind == "load" and not atom.divergence:
        known = [
            each for form in path.intervals if form.depth for each in atoms_of(form) if each.kind == "load"
        ]
        others = [] if atom in known else known
        for other in others:
            inner = atoms_of(other.term)[:-1]
            is_alike = (atom.bounds, atom.args[1:]) == (other.bounds, other.args[1:]) and atom not in inner
            is_same = is_alike and path.range(sub(atom.args[0], other.args[0])) == (0, 0)
            # The other must be as simple as it gets, or it would turn back into this one.
            if is_same and not any(_atom_value(each, path) for each in inner):
                return other.term, None
    low, high = path.intervals.get(atom.term, (0, 1))
    if low != high or (isinstance(atom, Symbol) and atom.role == "cycle_count"):
        return None
    return int(low), Note(atom.term, low, high) if cycle_counts_of(atom.term) else None


def _cases(condition: Atom) -> list[Constraint | bool]:
    """Returns the assumptions that between them settle a comparison."""
    operand = condition.args[0]
    if condition.kind == "negative":
        return [constraint(operand, 0, inf), constraint(operand, -inf, -1)]
    assert isinstance(operand, Poly)
    if (
        len(operand.parts) == 1
        and (operand.opaque or operand.parts[0][0][0].kind == "load")
        and operand.bounds[0] < 0
    ):
        # The sign of a flag does not matter.
        return [constraint(operand, 0, 0), constraint(condition.term, 0, 0)]
    return [constraint(operand, 0, 0), constraint(operand, 1, inf), constraint(operand, -inf, -1)]


@memoized
def _deciding(term: Poly, is_compared: bool = False) -> frozenset[Atom]:
    """The atoms that are worth a split: none within a mask, a comparison or a small remainder."""
    found: set[Atom] = set()
    for atom in (atom for monomial, _ in term.parts for atom in monomial):
        if is_compared and not cycle_counts_of(atom.term):
            continue
        found.add(atom)
        if atom.divergence and atom.kind in _CONDITIONS:
            continue
        has_few_values = atom.kind in _REMAINDERS and not atom.divergence and atom.bounds[1] < MAX_CASES
        for position, arg in enumerate(atom.args):
            if isinstance(arg, Poly):
                is_sign = position == 0 and atom.kind != "mod"
                is_whole = atom.kind in _CONDITIONS or (has_few_values and not is_sign)
                found |= _deciding(arg, is_compared or is_whole)
    return frozenset(found)


class Resolver:
    """Simplifies terms under the current path condition.

    A cycle count stays in a condition even where its value is known, so that the decision can be
    generalized to later cycles.
    """

    def __init__(self, host: Host) -> None:
        self.host = host

    def simplify(self, term: Term) -> Term:
        """Replaces each atom whose value the path has decided."""
        if not isinstance(term, Poly):
            return term
        path = self.host.state.path
        if term not in path.memo:
            path.memo[term] = self._simplified(term, path)
        found: tuple[Term, list[Note]] = path.memo[term]
        for note in found[1]:
            self.host.policy.note(self.host.state, note)
        return found[0]

    def _simplified(self, term: Term, path: PathCondition) -> tuple[Term, list[Note]]:
        notes, memo, seen = [], path.memo, {term}
        while isinstance(term, Poly):
            for atom in atoms_of(term):
                divides = atom.kind in DIVISIONS and term.depth <= _MAX_DEPTH
                if divides and (not self.host.policy.effort.frugal or atom in _deciding(term)):
                    self.host.policy.find_period(atom, self.host.locals)
                if (atom,) not in memo:
                    memo[atom,] = _atom_value(atom, path)
                # A constructor may put back what was replaced, as a mask does with its remainder.
                if (found := memo[atom,]) and (simpler := assign(term, atom.term, found[0])) not in seen:
                    seen.add(term := simpler)
                    if found[1] is not None:
                        notes.append(found[1])
                    break
            else:
                break
        return term, notes

    def _fork(self, term: Poly, wanted: Callable[[Atom], bool]) -> None:
        """Splits the path on the innermost wanted atom that has few cases."""
        host = self.host
        outermost = (atom for monomial, _ in term.parts for atom in monomial if atom.kind in _CONDITIONS)
        for atom in atoms_of(term) if term.depth <= _MAX_DEPTH else outermost:
            if not wanted(atom):
                continue
            if host.policy.effort.frugal and atom not in _deciding(term):
                continue
            if atom.kind in _CONDITIONS and not atom.divergence:
                host.policy.split(_cases(atom))
                return
            part = (
                _base_remainder(atom) if atom.kind == "mod" and isinstance(atom.args[1], int) else atom.term
            )
            part = part if isinstance(part, Poly) and part.atom is not None else atom.term
            if not part.divergence and not (isinstance(atom, Symbol) and atom.role == "cycle_count"):
                low, high = self.host.state.path.range(part)
                if high - low < MAX_CASES:
                    host.policy.split(
                        [constraint(part, value, value) for value in range(int(low), int(high) + 1)]
                    )
                    return

    def choose(self, term: Term) -> Term:
        """Simplifies a term, and splits the path on each uniform condition in it."""
        term = self.simplify(term)
        if isinstance(term, Poly):
            self._fork(term, lambda atom: atom.kind in _CONDITIONS or atom.bounds == (0, 1))
        return term

    def mask(self, condition: Term) -> Term:
        """Like `choose`, for a condition. A frugal attempt leaves a divergent one unsplit."""
        condition = self.simplify(condition)
        if self.host.policy.effort.frugal and isinstance(condition, Poly) and condition.divergence:
            return condition
        return self.choose(condition)

    def now(self, term: Term) -> Term:
        """Substitutes each cycle count whose value is known. The result holds for this cycle only."""
        known = known_cycle_counts(term, self.host.state.path)
        for cycle_count in known:
            self.host.policy.note(self.host.state, Note(cycle_count.term))
        return self.simplify(substitute(term, known)) if known else term

    def now_if_known(self, term: Term) -> Term:
        """Like `now`, but only if that leaves no unknown."""
        exact = self.host.state.path.exact
        return self.now(term) if all(symbol in exact for symbol in symbols(term)) else term

    def pin(self, term: Term) -> Term:
        """Makes a term as nearly constant as splits into a few cases can."""
        if not isinstance(term, Poly):
            return term
        term = self.choose(self.now(expose_remainders(self.choose(term))))
        if isinstance(term, Poly):
            self._fork(term, lambda atom: atom.kind in _REMAINDERS)
            self._fork(term, lambda atom: True)
        return term

    def pin_slot(self, term: Term) -> Term:
        """Like `pin`, but an address that moves on with a counter or an input stays unknown."""
        term = self.choose(expose_remainders(self.choose(term)))
        if isinstance(term, Poly):
            self._fork(term, lambda atom: atom.kind in _REMAINDERS)
        return term

    def decide(self, condition: Term) -> Term:
        """Turns a uniform condition into 0 or 1, if the policy splits paths."""
        condition = self.mask(condition)
        if isinstance(condition, Poly) and not condition.divergence:
            condition = self.pin(condition)
        if isinstance(condition, Poly) and not condition.divergence:
            return self.host.policy.decide(condition, self.host.state.path)
        return condition
