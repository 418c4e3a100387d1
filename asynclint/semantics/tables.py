"""Loads from constant globals, which give what the initializer holds."""

import numpy as np

from asynclint.frontends.mlir.syntax.attributes import integer
from asynclint.frontends.mlir.syntax.form import Form
from asynclint.frontends.mlir.syntax.tree import Part
from asynclint.frontends.mlir.syntax.types import read_type
from asynclint.ir.types import Type
from asynclint.ir.values import MAX_ELEMENTS
from asynclint.semantics.integer import elements
from asynclint.semantics.provenance import objects_of
from asynclint.semantics.site import Site
from asynclint.source.operations import Operation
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


def constant_global(site: Site, address: Term) -> tuple[Operation, Term] | None:
    """The constant that an address points into, and the offset in it."""
    objects = list(objects_of(site.context, address) or ())
    if len(objects) != 1 or not objects[0].name.startswith("@"):
        return None
    declaration = site.context.symbols.find(objects[0].name[1:], site.op)
    if declaration is None or "constant" not in site.context.decoder.form(declaration).keywords:
        return None
    form = site.context.decoder.form(declaration)
    return (declaration, sub(address, objects[0].term)) if declaration.has_body or _literal(form) else None


def _literal(form: Form) -> Part:
    given = form.attributes.get("initial_value") or form.attributes.get("value") or form.after("=")
    return given or next((parts[0] for parts in form.brackets("(") if parts), ())


def table_entry(site: Site, declaration: Operation, offset: Term, type_: Type) -> Term | None:
    """None unless the load takes one whole element of an initializer that can be read."""
    form = site.context.decoder.form(declaration)
    stated = form.attributes.get("global_type") or form.attributes.get("type")
    whole = read_type(stated) if stated else form.result
    count, element = 1, whole
    while element.kind in ("memref", "array", "vector"):
        count, element = count * element.count, element.element
    if element != type_ or not 0 < count <= MAX_ELEMENTS or type_.bits > 64 or mod(offset, type_.size) != 0:
        return None
    literal = _literal(form)
    number = integer(literal)
    numbers = (
        [number] if number is not None else elements(literal, Type("vector", "", 0, (count,), (element,)))
    )
    if not numbers:
        return None
    return look_up(
        floor_div(offset, type_.size),
        *(signed(each, type_.bits) if type_.bits > 1 else each for each in numbers),
    )
