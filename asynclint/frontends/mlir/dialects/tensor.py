"""`tensor`: only the sizes matter, as the bounds of loops."""

from math import inf

from asynclint.frontends.mlir.registry import OpSite, value_of
from asynclint.ir.values import Value
from asynclint.semantics.integer import opaque
from asynclint.symbolic.terms import Poly


@value_of("tensor.dim")
def _dim(site: OpSite) -> Value:
    """A size of a tensor that the kernel is given is an input, which a witness may choose."""
    tensor, which = site.value(0), site.term(1)
    given = tensor.atom if isinstance(tensor, Poly) else None
    sizes = site.first_type.name.removeprefix("tensor<").split("x")[:-1]
    is_dynamic = isinstance(which, int) and sizes[which : which + 1] == ["?"]
    owner = next((key for key, symbol in site.context.inputs.items() if symbol is given), None)
    if owner is None or not is_dynamic:
        return opaque(site)
    return site.context.unknown_input(
        f"{site.context.inputs[owner].name}.size[{which}]", (0, inf), owner=owner
    )
