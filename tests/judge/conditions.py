"""Conditions on the bits of an unknown integer. No sum or product of 32 bits or more can overflow."""

from typing import NamedTuple

from . import kernel as k
from .kernel import Cast, Op
from .values import signed

EDGES = (
    *(0, 1, 2, 5, -1, -2, -7, 127, 128, -128, 255, 256, 0x7FFF, 0x8000, 0x10000, 0x10001),
    *(0x1234_5680, 2**31 - 1, -(2**31), 2**32, -(2**63)),
)
DIVISIONS = ("divsi", "remsi", "divui", "remui", "ceildivui", "ceildivsi", "floordivsi")


class Number(NamedTuple):
    expr: k.Expr
    bits: int

    def op(self, name, other):
        other = other.expr if isinstance(other, Number) else signed(other, self.bits)
        return Number(Op(name, self.expr, other, self.bits), self.bits)

    def resized(self, bits, with_sign):
        if bits == self.bits:
            return self
        if self.bits == 64:
            return Number(k.Narrow(self.expr, bits), bits)
        if bits == 64 and not with_sign:
            return Number(k.Widen(self.expr, self.bits), bits)
        name = (
            "index_cast"
            if bits == 64
            else "trunci"
            if bits < self.bits
            else "extsi"
            if with_sign
            else "extui"
        )
        return Number(Cast(name, self.expr, self.bits, bits), bits)


def shift_of(dice, number):
    return dice.pick(1, min(4, number.bits - 1), number.bits // 2, number.bits - 1)


def lossy_copy(dice, number):
    """The same number, for as long as it is small and not negative."""
    shift, half = shift_of(dice, number), number.bits // 2
    match dice.pick("mask", "shifts", "shifts", "truncation", "truncation", "packing", "clamp", "remainder"):
        case "mask":
            return number.op("andi", (1 << shift) - 1)
        case "shifts":
            return number.op("shli", shift).op(dice.pick("shrui", "shrsi"), shift)
        case "truncation":
            return number.resized(half, False).resized(number.bits, dice.chance(50))
        case "packing":
            low = number.op("andi", (1 << half) - 1)
            packed = low.op("ori", dice.pick(number.op("shli", half), dice.between(1, 7) << half))
            return dice.pick(packed.op("andi", (1 << half) - 1), packed.op("shrui", half))
        case "clamp":
            return dice.pick(number.op("maxsi", 0), number.op("minui", 100), number.op("minsi", 100))
    return number.op(dice.pick("remsi", "remui"), dice.pick(4, 7, 64))


def changed(dice, number):
    match dice.pick("copy", "shift", "bits", "division", "resize", "sum"):
        case "shift":
            return number.op(dice.pick("shrui", "shrsi", "shli"), shift_of(dice, number))
        case "bits":
            return number.op(dice.pick("andi", "ori", "xori", "maxui"), dice.pick(*EDGES))
        case "division":
            return number.op(dice.pick(*DIVISIONS), dice.pick(2, 3, 16))
        case "resize":
            return number.resized(dice.pick(8, 16, 32, 64), dice.chance(50))
        case "sum" if number.bits < 32:
            return number.op(dice.pick("addi", "subi", "muli"), dice.pick(1, 3, 100, -1))
    return lossy_copy(dice, number)


def comparison(dice):
    """A function from a number to a condition."""
    name, constant = dice.pick("ne", "sgt", "sge", *k.COMPARISONS), dice.pick(0, 0, 1, -1, dice.pick(*EDGES))
    return lambda number: number.op(name, constant).expr


def condition_pair(dice, first, second):
    """Two conditions that look alike. Often the first implies the second, and often it nearly does."""
    test = comparison(dice)
    if first is not second:
        bits, with_sign = max(first.bits, second.bits), dice.chance(50)
        return test(first.resized(bits, with_sign)), test(second.resized(bits, with_sign))
    for _ in range(dice.pick(0, 0, 1, 1, 2)):
        first = changed(dice, first)
    match dice.pick("same", "copy", "copy", "wider", "unrelated", "halves", "shifted"):
        case "halves":
            half = first.bits // 2
            high = first.op(dice.pick("shrui", "shrsi"), half)
            pair = test(first.resized(half, False)), test(dice.pick(high.resized(half, False), first))
        case "shifted":
            pair = test(first), test(first.op("shli", shift_of(dice, first)))
        case "copy":
            pair = test(first), test(lossy_copy(dice, first))
        case "wider":
            pair = test(first), test(first.resized(64, dice.chance(50)))
        case "unrelated":
            pair = test(first), comparison(dice)(changed(dice, second))
        case _:
            pair = test(first), test(first)
    return pair[::-1] if dice.chance(50) else pair
