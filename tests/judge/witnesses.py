"""Turns a witness into inputs for the simulator."""

import re
from itertools import islice, product

from . import kernel as k
from .conditions import EDGES
from .simulator import Inputs

MOST_READINGS = 81


class ImpossibleValue(Exception):
    """No value of the unknown's type is the one that the witness gives."""


def fits(value, bits):
    """With or without a sign."""
    return -(1 << bits - 1) <= value < 1 << bits


def memories(loaded, widths):
    """The contents of %fields that a witness can mean, since it does not give the width of a value."""
    choices = [[bits for bits in widths if fits(value, bits)] for _, value in loaded]
    for chosen in islice(product(*choices), MOST_READINGS):
        memory = bytearray(max((offset + 4 for offset, _ in loaded), default=0))
        for bits, (offset, value) in sorted(zip(chosen, loaded, strict=True), reverse=True):
            memory[offset : offset + bits // 8] = (value % (1 << bits)).to_bytes(bits // 8, "little")
        yield bytes(memory)


def readings(kernel, witness):
    """The inputs that agree with a witness. An unlisted argument may need a value for an assumption."""
    widths = sorted({load.bits for load in k.every(kernel, k.LoadField)})
    types = dict(kernel.arguments) | {"flags": 32, "fields": max(widths, default=32)}
    arguments, flags, fields = {}, {}, []
    for name, value in witness.values:
        stem, offset = re.match(r"%?([^\[]*)(?:\[([+-]\d+))?", name).groups()
        if stem in types and not fits(value, types[stem]):
            raise ImpossibleValue(f"{name} = {value} does not fit in {types[stem]} bits")
        if offset is None:
            arguments[stem] = value
        elif stem == "flags":
            flags[int(offset) // 4] = value
        elif stem == "fields":
            fields.append((int(offset), value))
    peeks = (False, True) if k.every(kernel, k.Signal) else (False,)
    unlisted = [name for name, _ in kernel.arguments if name not in arguments and k.every(kernel, k.Assume)]
    return [
        Inputs(dict.fromkeys(unlisted, other) | arguments, flags, memory, sees)
        for other in ((0, *EDGES) if unlisted else (0,))
        for memory in memories(fields, widths)
        for sees in peeks
    ]
