"""The rows of the vector instructions that compute two 16-bit integers at once."""

from functools import partial

from asynclint.frontends.amdgcn.alu.results import Function
from asynclint.frontends.amdgcn.operands import Operands
from asynclint.frontends.amdgcn.rows import Row, Unit
from asynclint.frontends.amdgcn.words import field, shifted_left, shifted_right, shifted_right_signed
from asynclint.symbolic.arithmetic import maximum, minimum, mod
from asynclint.symbolic.terms import Term, add, mul, sub

# For each half of the result: the modifier that picks a half of each source, and its default.
_PICKS = {"op_sel": 0, "op_sel_hi": 1}


def _half(operands: Operands, number: int, pick: object, is_signed: bool) -> Term | None:
    """Chips and assemblers differ on the high half of a constant, and on floats."""
    is_known = operands.size(number) or (pick == 0 and isinstance(operands.written(number), int))
    return (
        field(operands.word(number), 16 * (pick == 1), 16, is_signed) if is_known and pick in (0, 1) else None
    )


def _result(count: int, is_signed: bool, function: Function, operands: Operands, word: int) -> Term | None:
    modifiers, results = operands.decoded.modifiers, []
    if word or modifiers.keys() - _PICKS.keys():
        return None
    for name, default in _PICKS.items():
        picks = modifiers.get(name, (default,) * count)
        if not isinstance(picks, tuple) or len(picks) < count:
            return None
        halves = [_half(operands, 1 + n, picks[n], is_signed) for n in range(count)]
        if None in halves or (value := function(*halves)) is None:
            return None
        results.append(field(value, 0, 16))
    return add(results[0], shifted_left(results[1], 16))


def _shift(function: Function) -> Function:
    return lambda amount, value: function(value, mod(amount, 16))


_FUNCTIONS: dict[str, Function] = {
    "add_u16 add_i16": add,
    "sub_u16 sub_i16": sub,
    "mul_lo_u16": mul,
    "mad_u16 mad_i16": lambda a, b, c: add(mul(a, b), c),
    "min_u16 min_i16": minimum,
    "max_u16 max_i16": maximum,
    "lshlrev_b16": _shift(shifted_left),
    "lshrrev_b16": _shift(shifted_right),
    "ashrrev_i16": _shift(shifted_right_signed),
}
ROWS = {
    f"v_pk_{name}": Row(Unit.VECTOR, (partial(_result, 2 + ("mad" in name), name.endswith("i16"), function),))
    for names, function in _FUNCTIONS.items()
    for name in names.split()
}
