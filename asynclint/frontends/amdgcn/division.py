"""Recognizes unsigned division by a value that is not constant, for which the chips have no instruction.

Compilers and hand-written kernels expand it alike: a reciprocal through floats, one Newton step in integers,
a quotient that is up to 2 too small, and two corrections. Each stage gets a name here. Only the result of
the last correction becomes a quotient or a remainder, so a sequence that is cut short stays unknown.

Division by a constant is a product, which the arithmetic of terms reads, unless its multiplier has 33 bits.
"""

from asynclint.frontends.amdgcn.masks import WORD
from asynclint.frontends.amdgcn.operands import WORD_BOUNDS
from asynclint.frontends.amdgcn.words import high_product, minus, plus, shifted_right, times
from asynclint.semantics.integer import binary, compare
from asynclint.symbolic.arithmetic import negate, select
from asynclint.symbolic.terms import Atom, Poly, Term, atom, atoms_of, mul, signed

_SCALE = 0x4F7FFFFE  # just under 2^32, as a float
_LONG_MULTIPLIERS = {2: (7,), 4: (19, 21, 27, 31)}  # the divisors below 32 that need one, by the last shift
_FLOAT, _RECIPROCAL, _SCALED, _ROUGH, _CORRECTION, _QUOTIENT = (
    f"opaque division {stage}"
    for stage in ("float", "reciprocal", "scaled", "rough", "correction", "quotient")
)
# By a mnemonic without its unit: the stage that it takes, and the one that it gives.
_STAGES = {
    "rcp_iflag_f32": (_FLOAT, _RECIPROCAL),
    "rcp_f32": (_FLOAT, _RECIPROCAL),
    "s_rcp_f32": (_FLOAT, _RECIPROCAL),
    "mul_f32": (_RECIPROCAL, _SCALED),
    "cvt_u32_f32": (_SCALED, _ROUGH),
}


def _stage(kind: str, *inputs: Term) -> Term:
    return atom(kind, inputs, WORD_BOUNDS)


def _stages_in(term: Term, kind: str) -> list[Atom]:
    is_possible = isinstance(term, Poly) and term.opaque
    return [each for each in atoms_of(term) if each.kind == kind] if is_possible else []  # type: ignore[arg-type]


def reciprocal_step(mnemonic: str, inputs: tuple[Term, ...]) -> Term | None:
    """The result of a float instruction, if it is a step towards a divisor's rough reciprocal."""
    name = mnemonic[2:]
    if name == "cvt_f32_u32":
        return _stage(_FLOAT, *inputs)
    if name == "mul_f32":
        inputs = tuple(each for each in inputs if each != _SCALE) if _SCALE in inputs else ()
    only = inputs[0].atom if len(inputs) == 1 and isinstance(inputs[0], Poly) else None
    if only is None or name not in _STAGES or only.kind != _STAGES[name][0]:
        return None
    return _stage(_STAGES[name][1], *only.args)


def estimate_of(a: Term, b: Term) -> Term | None:
    """The high word of an unsigned product, if that is the Newton step or the first quotient."""
    for factor, other in ((a, b), (b, a)):
        for rough in _stages_in(factor, _ROUGH):
            divisor = rough.args[0]
            if factor == rough.term and other == times(minus(0, divisor), rough.term):
                return _stage(_CORRECTION, divisor)
            if factor == plus(rough.term, _stage(_CORRECTION, divisor)):
                return _stage(_QUOTIENT, other, divisor)
    return None


def _select(condition: Term, a: Term, b: Term) -> Term:
    """One form for a choice and for its mirror image."""
    if (a, b) in ((-1, 0), (0, -1)):
        return mul(condition if a else negate(condition), -1)
    if isinstance(condition, Poly) and condition.opaque and condition.constant == 1:
        return select(negate(condition), b, a)
    return select(condition, a, b)


def chosen(condition: Term, a: Term, b: Term) -> Term:
    """A choice between two words, which may be the last correction of a division."""
    result = _select(condition, a, b)
    for estimate in _stages_in(result, _QUOTIENT)[-1:]:
        dividend, divisor = estimate.args
        quotient: Term = estimate.term
        remainder = minus(dividend, times(quotient, divisor))
        for _ in range(2):
            is_short = compare("uge", remainder, divisor)
            quotient = _select(is_short, plus(quotient, 1), quotient)
            remainder = _select(is_short, minus(remainder, divisor), remainder)
        if result in (quotient, remainder):
            return binary("udiv" if result == quotient else "urem", dividend, divisor, WORD)
    return result


def shifted_or_divided(word: Term, amount: Term) -> Term:
    """A shift to the right, which may end `((x - t >> 1) + t) >> amount` with `t` a high product of `x`."""
    if isinstance(word, Poly) and isinstance(amount, int) and amount in _LONG_MULTIPLIERS:
        for factor in dict.fromkeys(each.args[0] for each in atoms_of(word) if each.kind == "excess"):
            extended = factor.atom if isinstance(factor, Poly) else None
            x = extended.args[1] if extended is not None and extended.kind == "unsigned" else factor
            for divisor in _LONG_MULTIPLIERS[amount]:
                multiplier = (2 << WORD + amount) // divisor + 1
                high = high_product(False, x, signed(multiplier, WORD))
                if word == plus(shifted_right(minus(x, high), 1), high):
                    return binary("udiv", x, divisor, WORD)
    return shifted_right(word, amount)
