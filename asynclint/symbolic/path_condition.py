"""What a path knows about the unknowns: an interval for each of some linear forms.

Path conditions are ordered by implication, with the empty one on top. Chains may be endless, so loops
widen them. Questions are answered by Fourier-Motzkin elimination, with each monomial as a variable and
a limit on rows. It errs towards "possible": a range may be too wide, and a contradiction may go
unnoticed.
"""

from collections.abc import Callable, Iterable, Mapping
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple, cast

from asynclint.symbolic.arithmetic import floor_div
from asynclint.symbolic.closure import tied
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import (
    UNBOUNDED,
    Bounds,
    Monomial,
    Poly,
    Symbol,
    Term,
    add,
    atoms_of,
    bounds,
    linear_form,
    memoized,
    monomial_term,
    mul,
    new_symbol,
    split_constant,
    sub,
)
from asynclint.symbolic.work import Work

_MAX_ROWS = 120
FAR = 1 << 17


class Constraint(NamedTuple):
    """`low <= form <= high`, for a primitive form without a constant."""

    form: Poly
    low: float
    high: float


def _ceil(bound: float, divisor: int) -> float:
    return bound if bound in (inf, -inf) else -(-bound // divisor)


def constraint(term: Term, low: float, high: float) -> Constraint | bool:
    """`low <= term <= high` in normal form, or its truth if that is known. True, too, if it has none."""
    if isinstance(term, int):
        return low <= term <= high
    if not isinstance(term, Poly) or not isinstance(term.constant, int) or not (scaled := linear_form(term)):
        return True
    factor, form = scaled
    low, high = low - term.constant, high - term.constant
    if factor < 0:
        factor, low, high = -factor, -high, -low
    return Constraint(form, _ceil(low, factor), -_ceil(-high, factor))


@memoized
def _rows(each: Constraint) -> tuple[Term, ...]:
    """Writes a constraint as terms that are at least zero."""
    form, low, high = each
    rows = () if low == -inf else (sub(form, int(low)),)
    return rows if high == inf else (*rows, sub(int(high), form))


@memoized
def _definition(monomial: Monomial) -> tuple[Term, ...]:
    """The rows that hold for a variable by what it is."""
    variable = monomial_term(monomial)
    # The far ends of a type's range would give each loop counter a bound that moves with every iteration.
    low, high = variable.bounds
    rows = _rows(Constraint(variable, low if low > -FAR else -inf, high if high < FAR else inf))
    inner = variable.atom
    if inner is not None and inner.kind in ("div", "mod"):
        dividend, divisor = inner.args
        if isinstance(divisor, int) and divisor > 0 and not variable.divergence:
            remainder = sub(dividend, mul(floor_div(dividend, divisor), divisor))
            if inner.kind == "div":
                rows += (remainder, sub(divisor - 1, remainder))
            else:
                rows += (sub(remainder, variable), sub(variable, remainder))
    return rows


@memoized
def _normal(row: Term) -> Constraint | bool:
    return constraint(row, 0, inf)


@memoized
def _sides(each: Constraint, variable: Monomial) -> list[tuple[Term, int]]:
    """The rows of a constraint, each with a variable's coefficient in it."""
    return [(row, cast(int, dict(cast(Poly, row).parts)[variable])) for row in _rows(each)]


class _System:
    """The constraints that are left in an elimination."""

    def __init__(self, keep: Callable[[Monomial], bool]) -> None:
        self.keep = keep
        self.intervals: dict[Poly, Bounds] = {}
        self.forms: dict[Monomial, dict[Poly, None]] = {}  # that each variable to eliminate stands in
        # Unit coefficients go first: only then is rounding to integers exact.
        self.cost: dict[Monomial, int] = {}

    def include(self, row: Term) -> bool:
        """Adds a row. Returns whether the system may still hold."""
        if isinstance(normal := _normal(row), bool):
            return normal
        form, low, high = normal
        if old := self.intervals.get(form):
            low, high = max(low, old[0]), min(high, old[1])
        else:
            for monomial, factor in form.parts:
                if monomial in self.cost or not self.keep(monomial):
                    self.forms.setdefault(monomial, {})[form] = None
                    self.cost[monomial] = self.cost.get(monomial, 0) + (1 if factor in (1, -1) else 100)
        self.intervals[form] = (low, high)
        return low <= high

    def cheapest(self) -> Monomial:
        """The variable to eliminate next. One that an equation gives is exact, whatever else it costs."""
        cost, variable = min(zip(self.cost.values(), self.cost, strict=True))
        if cost < 100:
            return variable
        equations = (form for form, (low, high) in self.intervals.items() if low == high)
        solved = (each for form in equations for each, factor in form.parts if factor in (1, -1))
        return min(((self.cost[each], each) for each in solved if each in self.cost), default=(0, variable))[
            1
        ]

    def remove(self, form: Poly) -> Constraint:
        for monomial, factor in form.parts:
            if monomial in self.cost:
                del self.forms[monomial][form]
                self.cost[monomial] -= 1 if factor in (1, -1) else 100
                if not self.cost[monomial]:
                    del self.cost[monomial]
        return Constraint(form, *self.intervals.pop(form))


def _eliminate(given: Iterable[Term], keep: Callable[[Monomial], bool]) -> dict[Poly, Bounds] | None:
    """What the rows imply for the variables to keep, or None if they contradict each other."""
    system, pending, defined = _System(keep), list(given), set()
    while pending:
        row = pending.pop()
        if not system.include(row):
            return None
        for monomial, _ in row.parts if isinstance(row, Poly) else ():
            if monomial not in defined:
                defined.add(monomial)
                pending += _definition(monomial)
    while True:
        Work.done += len(system.intervals)
        if not system.cost:
            return system.intervals
        victim = system.cheapest()
        sides = [side for form in list(system.forms[victim]) for side in _sides(system.remove(form), victim)]
        lower, upper = [side for side in sides if side[1] > 0], [side for side in sides if side[1] < 0]
        if len(system.intervals) + len(lower) * len(upper) <= _MAX_ROWS:
            for first, first_factor in lower:
                for second, second_factor in upper:
                    if not system.include(add(mul(first, -second_factor), mul(second, first_factor))):
                        return None


@memoized
def _probe() -> Symbol:
    return new_symbol("argument", "probe")


def _with_products(known: tuple[Constraint, ...], rows: list[Term]) -> list[Term]:
    """Adds each linear equation times the unknowns that its own are multiplied by, such as a stride."""
    equations = [
        each for each in known if each.low == each.high and all(len(m) == 1 for m, _ in each.form.parts)
    ]
    if not equations:
        return rows
    monomials = (monomial for row in rows if isinstance(row, Poly) for monomial, _ in row.parts)
    products = dict.fromkeys(monomial for monomial in monomials if len(monomial) == 2)
    added: dict[Term, None] = {}
    for form, value, _ in equations:
        for (factor,), _ in form.parts:
            others = (each[each[0] is factor] for each in products if factor in each)
            added.update(dict.fromkeys(mul(sub(form, int(value)), other.term) for other in others))
    return [*rows, *added, *(mul(row, -1) for row in added)]


def _is_free(variable: Monomial, form: Poly, known: tuple[Constraint, ...]) -> bool:
    """Whether nothing bounds a variable of a form, which then has no bounds either."""
    if len(variable) > 1 or _definition(variable):
        return False
    others = (each for monomial, _ in form.parts if monomial != variable for each in monomial)
    terms = (*(each.form for each in known), *(each.term for each in others))
    return not any(variable[0] in atoms_of(term) for term in terms)


@memoized
def _range(known: tuple[Constraint, ...], form: Poly) -> Bounds | None:
    if any(_is_free(monomial, form, known) for monomial, _ in form.parts):
        return UNBOUNDED
    probe = _probe()
    rows = [row for each in known for row in _rows(each)] + [sub(form, probe.term), sub(probe.term, form)]
    system = _eliminate(_with_products(known, rows), (probe,).__eq__)
    return None if system is None else system.get(probe.term, UNBOUNDED)


@memoized
def _consistent(known: tuple[Constraint, ...]) -> bool:
    rows = [row for each in known for row in _rows(each)]
    return _eliminate(_with_products(known, rows), lambda _: False) is not None


class PathCondition:
    """An immutable conjunction of constraints. `exact` has the symbols whose value is known."""

    __slots__ = ("_ranges", "exact", "intervals", "memo")

    def __init__(self, intervals: dict[Poly, Bounds]) -> None:
        self.intervals = intervals
        self._ranges: dict[Poly, Bounds] = {}
        self.memo: dict[Any, Any] = {}  # for what others derive from these constraints
        self.exact: dict[Symbol, Term] = {
            form.symbols[0]: int(low)
            for form, (low, high) in intervals.items()
            if low == high and isinstance(form.atom, Symbol)
        }

    def constraints(self) -> list[Constraint]:
        return [Constraint(form, *span) for form, span in self.intervals.items()]

    def related(self, wanted: Iterable[Symbol]) -> tuple[Constraint, ...]:
        """The constraints that a chain of shared symbols ties to these."""
        return tuple(tied(wanted, self.constraints(), attrgetter("form.symbols")))

    def _form_range(self, form: Poly) -> Bounds:
        if form not in self._ranges:
            low, high = self.intervals.get(form, UNBOUNDED)
            value = substitute(form, self.exact)
            if isinstance(value, int):
                low = high = value
            elif low != high:
                known = self.related(form.symbols)
                if form.depth or any(each.form is not form for each in known):
                    low, high = _range(known, form) or (low, high)
            self._ranges[form] = (max(low, form.bounds[0]), min(high, form.bounds[1]))
        return self._ranges[form]

    def range(self, term: Term) -> Bounds:
        """Bounds on a term, over all threads."""
        unknown, constant = split_constant(term)
        if not isinstance(unknown, Poly) or not (scaled := linear_form(unknown)):
            return bounds(substitute(term, self.exact))
        low, high = sorted(bound * scaled[0] for bound in self._form_range(scaled[1]))
        return low + bounds(constant)[0], high + bounds(constant)[1]

    def holds(self, each: Constraint) -> bool:
        """Whether a constraint is sure to hold."""
        low, high = self.intervals.get(each.form, UNBOUNDED)
        if not (each.low <= low and high <= each.high):
            low, high = self._form_range(each.form)
        return each.low <= low and high <= each.high

    def implies(self, other: PathCondition) -> bool:
        return self is other or all(map(self.holds, other.constraints()))

    def assume(self, each: Constraint | bool) -> PathCondition | None:
        """Adds a constraint. Returns None if it cannot hold."""
        if isinstance(each, bool):
            return self if each else None
        low, high = self.intervals.get(each.form, UNBOUNDED)
        low, high = max(low, each.low), min(high, each.high)
        possible = self._form_range(each.form)
        if max(low, possible[0]) > min(high, possible[1]):
            return None
        result = PathCondition(self.intervals | {each.form: (low, high)})
        # A range has no gaps, so it misses what only divisibility excludes.
        if (low == high or each.form.depth) and not _consistent(result.related(each.form.symbols)):
            return None
        return result._unclamped(each.form) if each.form.depth else result

    def _unclamped(self, form: Poly) -> PathCondition | None:
        """Adds that a `max(x, 0)` of the arguments is `x`, once it cannot be 0. So for `min`."""
        for clamp in (monomial[0] for monomial, _ in form.parts if len(monomial) == 1):
            if clamp.kind in ("min", "max") and all(each.role == "argument" for each in clamp.symbols):
                _, value, limit = clamp.args
                if isinstance(limit, int) and isinstance(value, Poly) and not clamp.divergence:
                    low, high = self.range(clamp.term)
                    equal = constraint(sub(clamp.term, value), 0, 0)
                    if not low <= limit <= high and isinstance(equal, Constraint) and not self.holds(equal):
                        return self.assume(equal)
        return self

    def rewritten(self, values: Mapping[Symbol, Term]) -> PathCondition:
        """Substitutes terms for symbols in each constraint."""
        return path_condition_of(
            constraint(substitute(form, values), *span) for form, span in self.intervals.items()
        )

    def without(self, unwanted: Callable[[Poly], bool]) -> PathCondition:
        """Drops constraints, with all that they implied."""
        kept = {form: span for form, span in self.intervals.items() if not unwanted(form)}
        return self if len(kept) == len(self.intervals) else PathCondition(kept)

    def forget(self, dead: set[Symbol]) -> PathCondition:
        """Drops symbols, and keeps what they implied for the others."""
        kept = self.without(lambda form: not dead.isdisjoint(form.symbols))
        if kept is self:
            return self
        lost = [each for each in self.constraints() if each.form not in kept.intervals]
        implied: dict[Poly, Bounds] = {}
        if any(not dead.issuperset(each.form.symbols) for each in lost):
            rows = [row for each in lost for row in _rows(each)]
            implied = _eliminate(rows, lambda m: all(dead.isdisjoint(each.symbols) for each in m)) or {}
        new = [Constraint(form, *span) for form, span in implied.items()]
        return path_condition_of(
            kept.constraints() + [each for each in new if not PathCondition({}).holds(each)]
        )


def path_condition_of(constraints: Iterable[Constraint | bool]) -> PathCondition:
    """Builds a path condition from constraints that are known to hold together."""
    intervals: dict[Poly, Bounds] = {}
    for each in constraints:
        if not isinstance(each, bool):
            low, high = intervals.get(each.form, UNBOUNDED)
            intervals[each.form] = (max(low, each.low), min(high, each.high))
    return PathCondition(intervals)
