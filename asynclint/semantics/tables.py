"""Loads from constant globals, which give what the initializer holds."""

import numpy as np

from asynclint.ir.symbols import Global
from asynclint.ir.types import Type
from asynclint.ir.values import MAX_ELEMENTS
from asynclint.semantics.provenance import objects_of
from asynclint.semantics.site import Site
from asynclint.symbolic.arithmetic import CONSTRUCTORS, floor_div, mod
from asynclint.symbolic.terms import Lanes, Term, atom, signed, sub, vector


def look_up(index: Term, *table: int) -> Term:
    """An index outside the table is undefined, and takes the nearest entry."""
    if isinstance(index, int):
        return table[min(max(index, 0), len(table) - 1)]
    if isinstance(index, Lanes):
        return vector(np.array(table).take(index.array, mode="clip"))
    return atom("look_up", (index, *table), (min(table), max(table)))


CONSTRUCTORS["look_up"] = look_up


def constant_global(site: Site, address: Term) -> tuple[Global, Term] | None:
    """The constant that an address points into, and the offset in it."""
    objects = list(objects_of(site.context, address) or ())
    if len(objects) != 1 or not objects[0].name.startswith("@"):
        return None
    found = site.context.globals.find_global(objects[0].name[1:], site.op)
    return (found, sub(address, objects[0].term)) if found and found.elements else None


def table_entry(table: Global, offset: Term, type_: Type) -> Term | None:
    """None unless the load takes one whole element of an initializer that can be read."""
    count, element = table.type.flattened
    if element != type_ or not 0 < count <= MAX_ELEMENTS or type_.bits > 64 or mod(offset, type_.size) != 0:
        return None
    if not table.elements or not (numbers := table.elements()):
        return None
    entries = (signed(each, type_.bits) if type_.bits > 1 else each for each in numbers)
    return look_up(floor_div(offset, type_.size), *entries)
