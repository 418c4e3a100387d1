"""`verify` on divisions by run-time values, as upstream's passes expand them."""

from itertools import product

import pytest

import asynclint
from asynclint.symbolic.arithmetic import divide, floor_div, is_zero, mod
from asynclint.symbolic.substitution import assign, substitute
from asynclint.symbolic.terms import Poly, add, atoms_of, mul, new_symbol, sub, term_scope
from asynclint.verify.division import with_shared_quotients
from tests.test_verify import kernel, verify

USE = "\ncopy %x, %c0"
AFFINE = "%x = affine.apply affine_map<(d)[s] -> (d {} s)>(%n)[%m]" + USE
DIVISIONS = {
    **{name: f"%x = arith.{name} %n, %m : index{USE}" for name in ("floordivsi", "ceildivsi", "ceildivui")},
    **{name: AFFINE.format(name) for name in ("floordiv", "ceildiv", "mod")},
    "by lane": "%y = arith.addi %n, %tid : index\n%x = arith.floordivsi %y, %m : index" + USE,
    "by a sum": "%y = arith.addi %m, %c3 : index\n%x = arith.ceildivsi %n, %y : index" + USE,
    "narrow": "%y = arith.index_cast %n : index to i32\n%z = arith.index_cast %m : index to i32\n"
    "%w = arith.ceildivsi %y, %z : i32\n%x = arith.index_cast %w : i32 to index" + USE,
    "trip count": "%x = affine.apply affine_map<(d)[s] -> (d ceildiv s)>(%n)[%m]\n"
    "scf.for %i = %c0 to %x step %c1 { copy %i, %c0 }",
    "in a loop": "scf.for %i = %c0 to %n step %c1 {\n%x = arith.floordivsi %i, %m : index" + USE + "\n}",
    "nested": "%x = affine.apply affine_map<(d)[s] -> ((d floordiv s) mod s)>(%n)[%m]" + USE,
}


def expanded(body):
    from tests.test_lower_upstream import upstream

    text = upstream(kernel(body), "arith-expand,lower-affine")
    assert "floordiv" not in text and "ceildiv" not in text and "affine." not in text
    return text


def verdicts(before, after):
    return [each.verdict for each in asynclint.verify_text(before, after, chipsets=["gfx950"]).kernels]


@pytest.mark.parametrize("name", DIVISIONS)
def test_upstreams_expansion_is_equivalent(name):
    assert verdicts(kernel(DIVISIONS[name]), expanded(DIVISIONS[name])) == ["proved"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("floordivsi", "ceildivsi"),
        ("ceildiv", "floordiv"),
        ("floordivsi", "floordiv"),  # an index map's expansion is wrong for a negative divisor
        ("ceildivsi", "ceildiv"),
    ],
)
def test_another_rounding_differs(before, after):
    assert verdicts(kernel(DIVISIONS[before]), expanded(DIVISIONS[after])) == ["faulty"]


def test_a_witness_never_divides_by_zero():
    before = DIVISIONS["floordivsi"]
    (finding,) = verify(before, before.replace("floordivsi", "divsi")).findings
    values = dict(finding.witness.values)
    assert values["%n"] * values["%m"] < 0 and values["%n"] % values["%m"]


def test_a_divisor_that_only_after_has_may_be_zero():
    after = "%y = arith.muli %n, %m : index\n%x = arith.divsi %y, %m : index" + USE
    assert [each.verdict for each in verify("copy %n, %c0", after).kernels] != ["proved"]


@pytest.mark.parametrize("kind", ["div", "mod", "sdiv", "srem", "udiv", "urem"])
def test_the_rewriting_keeps_each_value(kind):
    with term_scope():
        a, b = (new_symbol("argument", name, (-128, 127)) for name in "ab")
        for sign, times, offset in product((1, -1), (0, 1, -1), (0, 1, -1)):
            x = add(add(mul(a.term, sign), mul(b.term, times)), offset)
            plain = {"div": floor_div, "mod": mod}.get(kind)
            term = plain(x, b.term) if plain else divide(kind, x, b.term, 32)
            _, rewritten, *definitions = with_shared_quotients([is_zero(floor_div(a.term, b.term)), term])
            for pair in product(range(-4, 5), (-3, -2, -1, 1, 2, 3)):
                values = dict(zip((a, b), pair, strict=True))
                assert sub(evaluated(rewritten, values), substitute(term, values)) in (0, 2**32)
                assert all(evaluated(each, values) for each in definitions)


def evaluated(term, values):
    term = substitute(term, values)
    while isinstance(term, Poly):
        quotient = atoms_of(term)[0]
        term = assign(term, quotient.term, quotient.args[0] // quotient.args[1])
    return term
