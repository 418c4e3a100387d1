"""The rows of comparisons, which are made from the parts of their mnemonics."""

import re
from functools import partial

from asynclint.frontends.amdgcn.alu.results import (
    mask_result,
    pure,
    sources,
    word_result,
)
from asynclint.frontends.amdgcn.masks import any_lane, holds_votes, is_nonzero
from asynclint.frontends.amdgcn.operands import Operands
from asynclint.frontends.amdgcn.registers import EXEC, SCC, VCC
from asynclint.frontends.amdgcn.rows import Result, Row, Unit
from asynclint.frontends.amdgcn.words import (
    one_only,
)
from asynclint.semantics.integer import compare
from asynclint.symbolic.arithmetic import (
    negate,
)
from asynclint.symbolic.terms import Term, mul

_COMPARISON = re.compile(r"(s_cmpk?|v_cmpx?)_(\w+)_([iuf]|bf)(16|32|64)")


_INTEGER_TESTS = {"eq": "eq", "lg": "ne", "ne": "ne", "lt": "lt", "le": "le", "gt": "gt", "ge": "ge"}


def _equal_masks(wanted: bool, operands: Operands, word: int) -> Term:
    """Of `s_cmp_eq_u64` and `s_cmp_lg_u64`, which test masks as often as numbers."""
    pairs = [[operands.word(n, each, is_wide=True) for n in (0, 1)] for each in (0, 1)]
    if any(holds_votes(each) for pair in pairs for each in pair) and operands.registers.mask_words == 2:
        differ = any_lane(operands.registers.unpacked([one_only(*pair) for pair in pairs]))
    else:
        differ = compare("ne", *sources(operands, "nn"))
    return negate(differ) if wanted else differ


def _compare_words(predicate: str, a: Term, b: Term) -> Term:
    if predicate in ("eq", "ne") and (holds_votes(a) or holds_votes(b)):
        differ = is_nonzero(one_only(a, b))
        return negate(differ) if predicate == "eq" else differ
    return compare(predicate, a, b)


def comparison_row(mnemonic: str, count: int) -> Row | None:
    """The row of a comparison with `count` operands, if the mnemonic is one."""
    if (match := _COMPARISON.fullmatch(mnemonic)) is None:
        return None
    family, test, kind, bits = match.groups()
    letters = {"16": "gg" if kind == "i" else "hh", "32": "ii", "64": "nn"}[bits]
    if family == "s_cmpk":
        letters = "ik" if kind == "i" else "iu"
    result: Result
    if kind in "iu" and test in _INTEGER_TESTS:
        predicate = _INTEGER_TESTS[test]
        predicate = predicate if predicate in ("eq", "ne") else {"i": "s", "u": "u"}[kind] + predicate
        result = (mask_result if family[0] == "v" else word_result)(
            letters, partial(_compare_words, predicate)
        )
        if family == "s_cmp" and bits == "64":
            result = partial(_equal_masks, predicate == "eq")
    elif family[0] == "v":
        result = _float_comparison
    else:
        result = partial(pure, span=(0, 1))
    if family[0] == "s":
        return Row(Unit.SCALAR, implicit=((SCC, result),))
    if family == "v_cmp":
        return Row(Unit.VECTOR, (result,), operands=3, optional_vcc=(0,))
    if count == 3:
        return Row(Unit.VECTOR, (result,), ((EXEC, result),))
    return Row(
        Unit.VECTOR, implicit=((EXEC, result), *((VCC + n, partial(_gfx9_vcc, result, n)) for n in (0, 1)))
    )


def _float_comparison(operands: Operands, word: int) -> Term:
    value = pure(operands, 0, (0, 1))
    value = operands.registers.unknown_mask(operands.step) if value is None else value
    return operands.packed(mul(value, operands.exec), word)


def _gfx9_vcc(result: Result, word: int, operands: Operands, _: int) -> Term | None:
    """`v_cmpx` with no destination written: gfx9 sets VCC too, and later chips keep it."""
    is_gfx9 = operands.context.chip.name.startswith("gfx9")
    return result(operands, word) if is_gfx9 else operands.register(VCC + word)
