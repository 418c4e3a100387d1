"""Each integer op agrees with z3's bit-vectors, on known values and on unknowns."""

from random import Random
from types import SimpleNamespace

import pytest
import z3

from asynclint.frontends.mlir import dialects  # noqa: F401
from asynclint.frontends.mlir.instruction import opcode_of
from asynclint.ir.instruction import Details, Instruction
from asynclint.ir.types import Type
from asynclint.ir.values import type_bounds
from asynclint.semantics import catalogue  # noqa: F401
from asynclint.semantics.rules import VALUES
from asynclint.semantics.site import Site
from asynclint.source.operations import Operation
from asynclint.symbolic.arithmetic import possible_bits, wrap
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import bounds, new_symbol, term_scope

WIDTHS = range(1, 65)


def rounded(a, b, step):
    """A signed quotient, moved by `step` if the exact one lies that way."""
    is_up = (a < 0) == (b < 0)
    return z3.If(z3.And(z3.SRem(a, b) != 0, is_up == (step > 0)), a / b + step, a / b)


BINARY = {
    "arith.addi index.add llvm.add": lambda a, b: a + b,
    "arith.subi index.sub llvm.sub": lambda a, b: a - b,
    "arith.muli index.mul llvm.mul": lambda a, b: a * b,
    "arith.divsi index.divs llvm.sdiv": lambda a, b: a / b,
    "arith.divui index.divu llvm.udiv": z3.UDiv,
    "arith.remsi index.rems llvm.srem": z3.SRem,
    "arith.remui index.remu llvm.urem": z3.URem,
    "arith.floordivsi index.floordivs": lambda a, b: rounded(a, b, -1),
    "arith.ceildivsi index.ceildivs": lambda a, b: rounded(a, b, 1),
    "arith.ceildivui index.ceildivu": lambda a, b: z3.If(a == 0, a, z3.UDiv(a - 1, b) + 1),
    "arith.andi index.and llvm.and": lambda a, b: a & b,
    "arith.ori index.or llvm.or": lambda a, b: a | b,
    "arith.xori index.xor llvm.xor": lambda a, b: a ^ b,
    "arith.shli index.shl llvm.shl": lambda a, b: a << b,
    "arith.shrui index.shru llvm.lshr": z3.LShR,
    "arith.shrsi index.shrs llvm.ashr": lambda a, b: a >> b,
    "arith.minsi index.mins llvm.intr.smin": lambda a, b: z3.If(a < b, a, b),
    "arith.maxsi index.maxs llvm.intr.smax": lambda a, b: z3.If(a < b, b, a),
    "arith.minui index.minu llvm.intr.umin": lambda a, b: z3.If(z3.ULT(a, b), a, b),
    "arith.maxui index.maxu llvm.intr.umax": lambda a, b: z3.If(z3.ULT(a, b), b, a),
}
EXACT = {"addi": int.__add__, "subi": int.__sub__, "muli": int.__mul__}
PREDICATES = {
    "eq": lambda a, b: a == b,
    "ne": lambda a, b: a != b,
    "slt": lambda a, b: a < b,
    "sle": lambda a, b: a <= b,
    "sgt": lambda a, b: a > b,
    "sge": lambda a, b: a >= b,
    "ult": z3.ULT,
    "ule": z3.ULE,
    "ugt": z3.UGT,
    "uge": z3.UGE,
}
CASTS = {
    "arith.extsi arith.trunci arith.index_cast index.casts llvm.sext llvm.trunc": z3.SignExt,
    "arith.extui arith.index_castui index.castu llvm.zext": z3.ZeroExt,
}


def integer(bits):
    return Type("integer", f"i{bits}", bits)


def sample(random, bits):
    edge = 1 << random.choice([bits - 1, random.randrange(bits)])
    return wrap(random.choice([random.getrandbits(bits), random.randint(-3, 9), edge, edge - 1, -edge]), bits)


def result_of(name, terms, before, after, head):
    op = Operation("%r", name, 0, 0)
    operands = [Instruction("fresh", op) for _ in terms]
    details = Details(integer(after), [integer(before)], {"predicate": head[0]} if head else {})
    context = SimpleNamespace(values=dict(zip(operands, terms, strict=True)))
    return VALUES[opcode_of(name)](Site(context, Instruction(opcode_of(name), op, operands, details)))


def agrees(name, values, expected, before, after, head=()):
    """With each operand known, an argument, or a variable that an argument is given to."""
    wanted = wrap(z3.simplify(expected).as_long(), after)
    span = type_bounds(integer(before))
    with term_scope():
        arguments = [new_symbol("argument", "x", span) for _ in values]
        variables = [new_symbol("variable", "r", span) for _ in values]
        for unknowns in (arguments, variables):
            for known in range(1 << len(values)):
                operands = [v if known >> n & 1 else unknowns[n].term for n, v in enumerate(values)]
                first = result_of(name, operands, before, after, head)
                term = substitute(first, {r: a.term for r, a in zip(variables, arguments, strict=True)})
                case = (name, head, before, after, values, known)
                assert substitute(term, dict(zip(arguments, values, strict=True))) == wanted, case
                for each in (first, term):
                    assert bounds(each)[0] <= wanted <= bounds(each)[1], case
                    assert not wanted & ~possible_bits(each), case


@pytest.mark.parametrize("names", BINARY)
def test_binary_ops(names):
    random, op = Random(names), names.split()[0].removeprefix("arith.")
    for bits in [*WIDTHS] * 3 + [32, 64] * 20:
        a, b = sample(random, bits), random.randrange(bits) if op.startswith("sh") else sample(random, bits)
        if ("div" in op or "rem" in op) and (
            b == 0 or (op.endswith("si") and (a, b) == lowest_by_minus_one(bits))
        ):
            continue  # undefined
        name, expected = random.choice(names.split()), BINARY[names](*(z3.BitVecVal(v, bits) for v in (a, b)))
        if op in EXACT and bits >= 32 and wrap(exact := EXACT[op](a, b), bits) != exact:
            # Wide unknowns are assumed not to overflow.
            assert result_of(name, [a, b], bits, bits, ()) == z3.simplify(expected).as_signed_long()
        else:
            agrees(name, (a, b), expected, bits, bits)


def lowest_by_minus_one(bits):
    return wrap(1 << bits - 1, bits), wrap(-1, bits)


@pytest.mark.parametrize("predicate", PREDICATES)
def test_comparisons(predicate):
    random = Random(predicate)
    for bits in [*WIDTHS] * 2:
        a = sample(random, bits)
        b = random.choice([a, sample(random, bits), sample(random, bits)])
        holds = PREDICATES[predicate](z3.BitVecVal(a, bits), z3.BitVecVal(b, bits))
        name = random.choice(["arith.cmpi", "llvm.icmp", "index.cmp"])
        agrees(name, (a, b), z3.If(holds, 1, 0), bits, 1, (predicate,))


@pytest.mark.parametrize("names", CASTS)
def test_casts(names):
    random = Random(names)
    for before in WIDTHS:
        for after in (1, 8, 31, 32, 33, 63, 64, random.choice(WIDTHS)):
            value = z3.BitVecVal(a := sample(random, before), before)
            expected = z3.Extract(after - 1, 0, CASTS[names](64, value))
            agrees(random.choice(names.split()), (a,), expected, before, after)
