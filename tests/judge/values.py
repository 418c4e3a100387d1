"""Integers of a fixed width, one for each lane of a wave. They are kept signed."""

import operator
from functools import lru_cache


def signed(value, bits):
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


SIGNED = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "xori": operator.xor,
    "ori": operator.or_,
    "shrsi": operator.rshift,
    "divsi": lambda a, b: a // b if a >= 0 else -(-a // b),  # divisors are positive
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "shli": operator.lshift,
    "minsi": min,
    "maxsi": max,
    "remsi": lambda a, b: a % b if a >= 0 else -(-a % b),
    "eq": operator.eq,
    "ne": operator.ne,
    "slt": operator.lt,
    "sle": operator.le,
    "sgt": operator.gt,
    "sge": operator.ge,
}
UNSIGNED = {
    "divui": operator.floordiv,
    "remui": operator.mod,
    "shrui": operator.rshift,
    "ceildivui": lambda a, b: -(-a // b),
    "minui": min,
    "maxui": max,
    "ult": operator.lt,
    "ule": operator.le,
    "ugt": operator.gt,
    "uge": operator.ge,
}


def lane_of(value, lane):
    """A value is an int if all lanes agree, and otherwise a tuple."""
    return value[lane] if type(value) is tuple else value


def pack(values):
    return values[0] if len(set(values)) == 1 else tuple(values)


@lru_cache(maxsize=1 << 15)
def compute(name, a, b, bits):
    if type(a) is tuple or type(b) is tuple:
        lanes = range(len(a if type(a) is tuple else b))
        return pack([compute(name, lane_of(a, lane), lane_of(b, lane), bits) for lane in lanes])
    if name in UNSIGNED:
        return signed(UNSIGNED[name](a % (1 << bits), b % (1 << bits)), bits)
    return signed(SIGNED[name](a, b), bits)


@lru_cache(maxsize=1 << 12)
def where(lanes, condition, truth):
    return tuple(lane for lane in lanes if bool(lane_of(condition, lane)) == truth)


@lru_cache(maxsize=1 << 12)
def footprint(addresses, lanes, width):
    """One bit per word."""
    words = 0
    for lane in lanes:
        words |= (1 << width) - 1 << lane_of(addresses, lane)
    return words
