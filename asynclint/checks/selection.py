"""Chooses the functions to check: those that run a transfer, or on request all that use LDS."""

from contextlib import suppress
from operator import attrgetter

from asynclint.cfg.graph import Graph
from asynclint.frontends.module import Module
from asynclint.ir.effects import Access, Unknown
from asynclint.source.errors import GaveUp, InputError
from asynclint.source.operations import Operation
from asynclint.target.options import TargetOptions


def _is_for_gpu(unit: Module, function: Operation) -> bool:
    """False for the host's code, which clang writes into the same file."""
    try:
        with suppress(InputError):  # its check reports that
            unit.declared(function)
    except GaveUp:
        return False
    return True


def functions_to_check(unit: Module, options: TargetOptions) -> list[Operation]:
    """With `all_kernels`, also each that nothing calls. Only its graph tells whether it uses LDS."""
    if not options.all_kernels:
        return unit.kernels
    called = {callee for caller, callee in unit.calls.edges if caller is not callee}
    # A function that holds the code of a kernel is its host.
    bodies = [op for op in unit.ops if op.may_be_kernel and op.has_body]
    hosts = {outer for op in bodies for outer in op.ancestors()}
    others = (op for op in bodies if op not in called and op not in hosts and _is_for_gpu(unit, op))
    return sorted({*unit.kernels, *others}, key=attrgetter("start"))


def uses_lds(graph: Graph) -> bool:
    """Whether a function accesses LDS, or hands it to something that is not modelled."""
    if graph.of[Access]:
        return True
    instructions = (each for block in graph.cfg for each in block.instructions)
    return bool(graph.of[Unknown]) and (
        bool(graph.context.allocations) or any(each.holds_lds for each in instructions)
    )
