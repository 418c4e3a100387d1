"""Lane masks. A scalar register holds a number, and a mask is a truth value for each lane.

`votes` packs a truth value into a word, and `lane_bit` unpacks it. Each undoes the other, so that the
comparison behind EXEC stays visible however often its mask is combined, saved and restored. A wave of 64
has two words; `first` is the lane of a word's lowest bit, and `lane` is each thread's place in its wave.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asynclint.symbolic.arithmetic import (
    CONSTRUCTORS,
    bitwise,
    differ,
    either,
    is_negative,
    is_zero,
    negate,
    select,
    truth,
    wrap,
)
from asynclint.symbolic.substitution import CROSS_LANE, assign
from asynclint.symbolic.terms import (
    LANE,
    WAVE,
    Atom,
    Known,
    Lanes,
    Poly,
    Term,
    add,
    atom,
    bounds,
    divergence,
    memoized,
    mul,
    raw,
    split_constant,
    sub,
    vector,
)

WORD = 32
_ON_TRUTHS: dict[str, Callable[[Term, Term], Term]] = {"and": mul, "or": either, "xor": differ}
_MAX_FLAGS = 4  # uniform conditions in a mask whose cases are gone through


def _per_wave(values: Any, like: NDArray[Any]) -> Known:
    return vector(np.broadcast_to(values[:, None], like.shape))


@memoized
def votes(condition: Term, first: Term, lane: Term) -> Term:
    """The word with a bit for each of 32 lanes in which a condition holds."""
    assert isinstance(first, int)
    if divergence(condition) < LANE:
        return mul(condition, -1)
    if isinstance(condition, Lanes):
        bits = condition.array[:, first : first + WORD] << np.arange(WORD)
        return wrap(_per_wave(bits.sum(axis=1), condition.array), WORD)
    return atom("votes", (condition, first, lane), (-(1 << 31), (1 << 31) - 1), WAVE)


def _as_votes(word: Term) -> Atom | None:
    only = word.atom if isinstance(word, Poly) else None
    return only if only is not None and only.kind == "votes" else None


def _is_boolean(word: Term) -> bool:
    """Whether it is all ones or all zeros, as a uniform condition is kept."""
    return bounds(word)[0] >= -1 and bounds(word)[1] <= 0


@memoized
def lane_bit(word: Term, first: Term, lane: Term) -> Term:
    """Each lane's own bit of a word. It means nothing in the lanes that the word has no bit for."""
    if _is_boolean(word):
        return mul(word, -1)
    if not isinstance(word, Poly):
        if isinstance(lane, Poly):
            return atom("lane_bit", (word, first, lane), (0, 1))
        bits = raw(word) >> raw(lane) % WORD & 1
        return bits if isinstance(bits, int) else vector(bits)
    if (only := word.atom) is not None:
        if only.kind == "votes" and only.args[1:] == (first, lane):
            return only.args[0]
        if only.kind in _ON_TRUTHS:
            return _ON_TRUTHS[only.kind](*(lane_bit(each, first, lane) for each in only.args))
        if only.kind == "select":
            return select(only.args[0], *(lane_bit(each, first, lane) for each in only.args[1:]))
    elif isinstance(inverse := sub(-1, word), Poly) and inverse.atom is not None:
        return negate(lane_bit(inverse, first, lane))
    return atom("lane_bit", (word, first, lane), (0, 1))


def logic(kind: str, a: Term, b: Term) -> Term:
    """`and`, `or` or `xor` of two words, which may be masks."""
    if (mask := _as_votes(a)) is not None or (mask := _as_votes(b)) is not None:
        place = mask.args[1:]
        if divergence(a) < LANE and divergence(b) < LANE:
            return votes(_ON_TRUTHS[kind](lane_bit(a, *place), lane_bit(b, *place)), *place)
    if _is_boolean(a) and _is_boolean(b):
        return mul(truth(_ON_TRUTHS[kind](mul(a, -1), mul(b, -1))), -1)
    if kind == "or" and -1 in (a, b):
        return -1
    return bitwise(kind, a, b)


def invert(word: Term) -> Term:
    return logic("xor", word, -1)


def is_nonzero(word: Term) -> Term:
    if (mask := _as_votes(word)) is None:
        return negate(is_zero(word))
    condition, first, lane = mask.args
    assert isinstance(first, int) and isinstance(lane, Lanes)
    return any_lane(mul(condition, vector(lane.array // WORD == first // WORD)))


def holds_votes(word: Term) -> bool:
    return _as_votes(word) is not None


def implies(narrow: Term, wide: Term) -> bool:
    """Whether one mask is sure to have no lane that another lacks."""
    return wide == 1 or narrow == wide or mul(narrow, wide) == narrow


def _any_negative(unknown: Term, offsets: Lanes, among: Term) -> Term:
    """Whether a uniform value plus its lane's offset is negative in any of some lanes."""
    assert not isinstance(among, Poly)
    chosen = np.broadcast_to(raw(among), offsets.array.shape) != 0
    least = np.where(chosen, offsets.array, offsets.array.max()).min(axis=1)
    return mul(any_lane(among), is_negative(add(unknown, _per_wave(least, chosen))))


@memoized
def any_lane(condition: Term) -> Term:
    """Whether a condition holds in any lane of each thread's wave."""
    if divergence(condition) < LANE:
        return condition
    if not isinstance(condition, Poly):
        assert isinstance(condition, Lanes)
        return _per_wave(condition.array.any(axis=1), condition.array)
    flags = sorted({each for monomial, _ in condition.parts for each in monomial})
    if len(flags) <= _MAX_FLAGS and all(each.bounds == (0, 1) for each in flags):
        flag = min(flags, key=lambda each: each.divergence)
        holds, fails = (assign(condition, flag.term, value) for value in (1, 0))
        if flag.divergence < LANE:
            return select(flag.term, any_lane(holds), any_lane(fails))
        if len(flags) == 1 and flag.kind == "negative":
            # The lane with the extreme offset decides, as it does for `thread id < n`.
            unknown, offsets = split_constant(flag.args[0])
            if divergence(unknown) < LANE and isinstance(offsets, Lanes):
                mirrored = sub(-1, offsets)
                assert isinstance(mirrored, Lanes)
                return either(
                    _any_negative(unknown, offsets, holds), _any_negative(mul(unknown, -1), mirrored, fails)
                )
    return atom("any_lane", (condition,), (0, 1), WAVE)


CONSTRUCTORS["lane_bit"] = lane_bit
CROSS_LANE.update(votes=votes, any_lane=any_lane)
