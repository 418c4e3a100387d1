"""The values that a kernel starts with: its arguments, or what a `gpu.launch` sees of its host."""

import re
from itertools import pairwise

from asynclint.frontends.mlir.instruction import MlirInstruction, Scope, opcode_of, result_names
from asynclint.frontends.mlir.syntax.form import Decoder, full_text, ssa_names
from asynclint.frontends.mlir.syntax.symbols import (
    Parameter,
    attributions,
    block_parameters,
    divisibility,
    function_parameters,
)
from asynclint.frontends.mlir.syntax.tree import Statement
from asynclint.ir.instruction import Details, Instruction
from asynclint.ir.symbols import Argument
from asynclint.ir.types import INDEX
from asynclint.semantics.context import Context
from asynclint.semantics.flow import kernel_input
from asynclint.semantics.rules import VALUES
from asynclint.source.operations import ops_beside, region_of

# What the region of a `gpu.launch` is given, three at a time.
_BLOCKS = ("amdgcn.workgroup.id", "amdgcn.grid.dim")
_THREADS = ("amdgcn.workitem.id", "amdgcn.workgroup.dim")
_CLUSTERS = ("amdgcn.cluster.id", "cluster.count")
_GENERIC_ORDER = (_BLOCKS[0], _THREADS[0], _BLOCKS[1], _THREADS[1], *_CLUSTERS)


def _input(context: Context, declared: Parameter, op: Statement) -> Instruction:
    argument = Argument(declared.name, declared.type, divisibility(declared), is_owned=declared.owned)
    return kernel_input(context, argument, op)


def _host_values(context: Context, launch: Statement, scope: Scope) -> None:
    """The host's arithmetic is followed. Whatever else it computes is an input."""
    decoder, names = scope.decoder, scope.names
    nest = [launch]
    while (parent := nest[-1].parent) and not nest[-1].is_function:
        nest.append(parent)
    later: dict[str, Instruction] = {}  # what follows the launch may reuse the names of the regions round it
    for outer, inner in pairwise(reversed(nest)):
        declared = [Parameter(name, INDEX, {}) for name in ssa_names(full_text(outer)) if name not in names]
        declared += function_parameters(outer, decoder) if outer.is_function else []
        for block in region_of(inner):
            declared += block_parameters(block, decoder)
        names.update({each.name: _input(context, each, outer) for each in declared})
        for op in ops_beside(inner):
            results, found = result_names(op), names if op.start < inner.start else later
            if len(results) == 1 and opcode_of(op.name) in VALUES and "load" not in op.name:
                found[results[0]] = MlirInstruction(op, scope)
            else:
                for name in results:
                    found[name] = _input(context, Parameter(name, decoder.form(op).result, {}), op)
    names.update(later | names)


def _launch_values(context: Context, launch: Statement, scope: Scope) -> None:
    if launch.generic:
        declared = block_parameters(launch.regions[0][0], scope.decoder)
        names, opcodes = [each.name for each in declared if each.type == INDEX], list(_GENERIC_ORDER)
        owned = [each._replace(owned=True) for each in declared if each.type != INDEX]
    else:
        names, opcodes, owned = [], [], attributions(launch, scope.decoder.form(launch))
        for keyword, given in (("clusters", _CLUSTERS), ("blocks", _BLOCKS), ("threads", _THREADS)):
            # `blocks(%x, %y, %z) in (%sx = %a, %sy = %b, %sz = %c)`
            if match := re.search(rf"(?<![%\w]){keyword}\s*\(", launch.text):
                listed = ssa_names(launch.text[match.end() :])
                names += listed[:3] + listed[3:9:2]
                opcodes += given
    for number, name in enumerate(names[: 3 * len(opcodes)]):
        details = Details(INDEX, immediates={"axis": number % 3})
        scope.names[name] = Instruction(opcodes[number // 3], launch, (), details)
    scope.names.update({each.name: _input(context, each, launch) for each in owned})


def entry_scope(context: Context, decoder: Decoder, function: Statement) -> Scope:
    scope = Scope(decoder)
    if function.name == "gpu.launch":
        _host_values(context, function, scope)
        _launch_values(context, function, scope)
    else:
        scope.names = {
            each.name: _input(context, each, function) for each in function_parameters(function, decoder)
        }
    return scope
