"""The IREE ops that give a kernel its inputs, and the hints that keep a value as it is."""

from collections.abc import Iterator
from math import inf

from asynclint.frontends.mlir.dialects.memref import as_result
from asynclint.frontends.mlir.instruction import MlirInstruction
from asynclint.frontends.mlir.registry import (
    OpSite,
    effects_of,
    value_of,
)
from asynclint.frontends.mlir.syntax.attributes import entries, integer, integers, parameters, words
from asynclint.frontends.mlir.syntax.items import inside
from asynclint.frontends.mlir.syntax.tree import Angle, Part
from asynclint.ir.effects import Assume, Effect, Piece
from asynclint.ir.values import Value, View
from asynclint.semantics.memory import box_pieces, require_few
from asynclint.symbolic.arithmetic import bitwise, divide, floor_div, is_zero, less, mod, negate
from asynclint.symbolic.terms import Term, add, mul, sub, symbols

SWIZZLE_HINT = "iree_codegen.swizzle_hint"


@value_of("stream.binding.subspan")
def _stream_binding(site: OpSite) -> Value:
    """Named after its argument where it can be, so that a reprinted kernel has the same inputs."""
    argument = symbols(site.term(0)) if len(site.operands) == 2 and site.term(1) == 0 else ()
    name = f"the buffer of {argument[0].name}" if len(argument) == 1 else site.op.results
    return site.context.input(name, site.form.result, site.op)


@value_of("hal.interface.binding.subspan")
def _binding(site: OpSite) -> Value:
    """The byte offset goes into the memref's offset, unless its type states one."""
    type_, number, operands = site.form.result, site.form.number("binding"), site.rest(0)
    dynamic = type_.shape.count(None)
    if type_.kind != "memref" or type_.strides is None or number is None or dynamic > len(operands):
        return site.context.input(site.op.results, type_, site.op)
    base = site.context.unknown_input(f"binding {number}", (0, inf), "pointer")
    skipped = operands[0] if len(operands) > dynamic else 0
    rest = iter(operands[len(operands) - dynamic :])
    sizes = [next(rest) if size is None else size for size in type_.shape]
    strides: list[Term] = []
    inner: Term = 1
    for size, stated in zip(sizes[::-1], type_.strides[::-1], strict=True):
        strides.insert(0, inner if stated is None else stated)
        inner = mul(strides[0], size)
    offset = divide("udiv", mul(skipped, 8), type_.element.width or 8, 64)
    return as_result(site, base, offset, sizes, strides)


@value_of("hal.interface.constant.load")
def _push_constant(site: OpSite) -> Value:
    return site.context.input(f"push constant {site.form.number('ordinal')}", site.form.result, site.op)


@value_of(
    "iree_codegen.index_hint util.assume.int util.optimization_barrier iree_gpu.value_barrier "
    "iree_codegen.fusion_barrier iree_tensor_ext.dispatch.workload.ordinal memref.distinct_objects "
    + SWIZZLE_HINT,
    only_moves=True,
)
def _hint(site: OpSite) -> Value | list[Value]:
    values = [site.value(n) for n in range(len(site.operands))]
    return values[0] if len(values) == 1 else values


def swizzled_pieces(hint: MlirInstruction, view: View, index: Term, count: int) -> list[Piece]:
    """Where a flat access lands once its hint is resolved: each group of elements moves within its row."""
    swizzle = hint.form.attributes.get("swizzle") or sum(sum(hint.form.brackets(), ()), ())
    kinds, numbers = {word.rpartition(".")[2] for word in words(swizzle)}, integers(swizzle)
    row, group, stride, phase = (*numbers, 0, 0, 0, 0)[:4]
    if kinds.isdisjoint(("xor_shuffle", "rotate_rows")) or not 0 < group <= row or count % group:
        return box_pieces(view, [index], [count], [1])  # IREE drops such a hint
    pieces = []
    for start in (add(index, n) for n in range(0, require_few(count), group)):
        column, line = floor_div(mod(start, row), group), floor_div(start, (stride or row) * (phase or 1))
        if "xor_shuffle" in kinds:
            moved = bitwise("xor", column, mod(line, row // group))
        else:
            moved = mod(add(column, line), row // group)
        pieces += box_pieces(view, [add(start, mul(sub(moved, column), group))], [group], [1])
    return pieces


def _assumptions(site: OpSite) -> Iterator[tuple[int, dict[str, Part]]]:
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
def _assume(site: OpSite) -> Iterator[Effect]:
    for position, known in _assumptions(site):
        value = site.term(position)
        least, most, divisor = (integer(known.get(key)) for key in ("umin", "umax", "udiv"))
        if most is not None and most < 2**63:
            yield Assume(site.op, negate(less(value, least or 0)))
            yield Assume(site.op, negate(less(most, value)))
        if divisor and divisor > 1:
            yield Assume(site.op, is_zero(mod(value, divisor)))
