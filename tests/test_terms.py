"""Terms, facts and intervals agree with plain integer arithmetic."""

import operator
from itertools import product
from math import inf

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from asynclint.symbolic import arithmetic
from asynclint.symbolic.intervals import lane_bounds
from asynclint.symbolic.path_condition import PathCondition, constraint
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import add, bounds, mul, new_symbol, sub, term_scope, total
from asynclint.symbolic.threads import Threads

seeded = settings(max_examples=300, derandomize=True, database=None, deadline=None)


def truncated(a, b):
    return abs(a) // b * (1 if a >= 0 else -1)


BINARY = {
    "add": (add, operator.add),
    "sub": (sub, operator.sub),
    "min": (arithmetic.minimum, min),
    "max": (arithmetic.maximum, max),
    "less": (arithmetic.less, lambda a, b: int(a < b)),
    "below": (arithmetic.below, lambda a, b: int(a % 2**64 < b % 2**64)),
    "equal": (lambda a, b: arithmetic.is_zero(sub(a, b)), lambda a, b: int(a == b)),
    "and": (lambda a, b: arithmetic.bitwise("and", a, b), operator.and_),
    "or": (lambda a, b: arithmetic.bitwise("or", a, b), operator.or_),
    "xor": (lambda a, b: arithmetic.bitwise("xor", a, b), operator.xor),
}
BY_CONSTANT = {
    "mul": (mul, operator.mul),
    "div": (arithmetic.floor_div, operator.floordiv),
    "mod": (arithmetic.mod, operator.mod),
    "sdiv": (lambda a, b: arithmetic.divide("sdiv", a, b, 64), truncated),
    "srem": (lambda a, b: arithmetic.divide("srem", a, b, 64), lambda a, b: a - truncated(a, b) * b),
    "mask": (lambda a, b: arithmetic.bitwise("and", a, b), operator.and_),
    "wrap": (lambda a, b: arithmetic.wrap(a, b + 1), lambda a, b: (a + 2**b) % 2 ** (b + 1) - 2**b),
}
OPERATIONS = BINARY | BY_CONSTANT

expressions = st.recursive(
    st.sampled_from(["x", "n", "tid"]) | st.integers(-9, 70),
    lambda inner: (
        st.tuples(st.sampled_from(sorted(BINARY)), inner, inner)
        | st.tuples(st.sampled_from(sorted(BY_CONSTANT)), inner, st.sampled_from([1, 2, 3, 4, 6, 7, 8, 12]))
    ),
    max_leaves=8,
)


def evaluate(expression, leaves, side):
    if not isinstance(expression, tuple):
        return leaves.get(expression, expression)
    name, left, right = expression
    return OPERATIONS[name][side](evaluate(left, leaves, side), evaluate(right, leaves, side))


@seeded
@given(expressions, st.integers(-40, 40), st.integers(0, 40))
def test_a_term_has_the_value_of_its_expression_and_stays_in_its_bounds(expression, x, n):
    with term_scope():
        threads = Threads((64, 1, 1), 32)
        any_sign, natural = new_symbol("argument", "x"), new_symbol("argument", "n", (0, inf))
        term = evaluate(expression, {"x": any_sign.term, "n": natural.term, "tid": threads.flat}, 0)
        wanted = np.array([evaluate(expression, {"x": x, "n": n, "tid": tid}, 1) for tid in range(64)])
        assert threads.array(substitute(term, {any_sign: x, natural: n})).ravel().tolist() == wanted.tolist()
        assert bounds(term)[0] <= wanted.min() and wanted.max() <= bounds(term)[1]
        low, high = lane_bounds(term, PathCondition({any_sign.term: (x - 2, x + 1), natural.term: (0, n)}))
        assert ((low <= wanted.reshape(2, 32)) & (wanted.reshape(2, 32) <= high)).all()


factors = st.tuples(*[st.integers(-3, 3)] * 3)
rows = st.tuples(factors, st.integers(-6, 6), st.integers(0, 8))


@seeded
@given(st.lists(rows, min_size=1, max_size=4), factors)
def test_path_never_exclude_a_solution(given_rows, asked):
    def value(weights, x, y):
        return weights[0] * x + weights[1] * y + weights[2] * (x % 3)

    grid = product(range(-12, 13), repeat=2)
    points = [p for p in grid if all(low <= value(w, *p) <= low + span for w, low, span in given_rows)]
    with term_scope():
        x, y = new_symbol("argument", "x"), new_symbol("argument", "y")

        def form(weights):
            return total(map(mul, weights, (x.term, y.term, arithmetic.mod(x.term, 3)), strict=False))

        path = PathCondition({})
        for weights, low, span in given_rows:
            path = path and path.assume(constraint(form(weights), low, low + span))
        assert path is not None or not points
        for point in points:
            for known in (path, path.forget({y})):
                low, high = known.range(form(asked))
                assert low <= value(asked, *point) <= high


def test_path_see_what_only_divisibility_excludes():
    with term_scope():
        n, q = new_symbol("argument", "n").term, new_symbol("cycle_count", "q", (0, inf)).term
        path = PathCondition({}).assume(constraint(sub(n, mul(q, 3)), 1, 1))
        possible = [r for r in range(3) if path.assume(constraint(arithmetic.mod(n, 3), r, r))]
        assert possible == [1]


def test_a_shift_by_a_rounded_value_has_its_true_bounds():
    with term_scope():
        x = new_symbol("argument", "x", (0, 15)).term
        assert arithmetic.power_of_two(sub(x, arithmetic.mod(x, 4))).bounds == (1, 1 << 12)
        assert arithmetic.power_of_two(sub(add(x, 3), arithmetic.mod(x, 4))).bounds[1] >= 1 << 15
