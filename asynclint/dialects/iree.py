"""The IREE ops that give a kernel its inputs, and the hints that keep a value as it is."""

from collections.abc import Iterator

from asynclint.dialects.site import Site, effects_of, value_of
from asynclint.domain.arithmetic import is_zero, less, mod, negate
from asynclint.domain.effects import Assume, Effect
from asynclint.domain.values import Value
from asynclint.ir.attributes import entries, integer, parameters
from asynclint.syntax.items import inside
from asynclint.syntax.tree import Angle, Part


@value_of("hal.interface.binding.subspan stream.binding.subspan")
def _binding(site: Site) -> Value:
    return site.context.input(site.op.results, site.form.result, site.op)


@value_of("hal.interface.constant.load")
def _push_constant(site: Site) -> Value:
    return site.context.input(f"push constant {site.form.number('ordinal')}", site.form.result, site.op)


@value_of(
    "iree_codegen.index_hint util.assume.int util.optimization_barrier iree_gpu.value_barrier "
    "iree_codegen.fusion_barrier iree_tensor_ext.dispatch.workload.ordinal memref.distinct_objects",
    passes_on=True,
)
def _hint(site: Site) -> Value | list[Value]:
    values = [site.value(n) for n in range(len(site.operands))]
    return values[0] if len(values) == 1 else values


def _assumptions(site: Site) -> Iterator[tuple[int, dict[str, Part]]]:
    """Each operand that has one assumption. With several, only one of them need hold."""
    if site.op.generic:
        rows = inside((site.form.attributes.get("assumptions") or (None,))[0])
        yield from (
            (n, parameters(inside(row[0])[0]))
            for n, row in enumerate(rows)
            if row and len(inside(row[0])) == 1
        )
    else:
        for n, part in enumerate(site.form.parts[: len(site.operands)]):
            if len(part) > 1 and isinstance(part[1], Angle):
                yield n, dict(entries(inside(part[1])))


@effects_of("util.assume.int")
def _assume(site: Site) -> Iterator[Effect]:
    for position, known in _assumptions(site):
        value = site.term(position)
        least, most, divisor = (integer(known.get(key)) for key in ("umin", "umax", "udiv"))
        if most is not None and most < 2**63:
            yield Assume(site.op, negate(less(value, least or 0)))
            yield Assume(site.op, negate(less(most, value)))
        if divisor and divisor > 1:
            yield Assume(site.op, is_zero(mod(value, divisor)))
