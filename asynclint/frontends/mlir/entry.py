"""The values that a kernel starts with: its arguments, or what a `gpu.launch` sees of its host."""

import re
from functools import partial
from itertools import pairwise

from asynclint.frontends.mlir.syntax.form import full_text, ssa_names
from asynclint.frontends.mlir.syntax.symbols import (
    Parameter,
    attributions,
    block_parameters,
    divisibility,
    function_parameters,
)
from asynclint.frontends.mlir.syntax.tree import Statement
from asynclint.ir.types import INDEX
from asynclint.ir.values import Value
from asynclint.semantics.context import Context
from asynclint.semantics.site import VALUES, Scope, Site, ValueRule, evaluate, result_names
from asynclint.semantics.threads import bound_grid
from asynclint.source.operations import ops_beside, region_of
from asynclint.symbolic.terms import Term


def _input(declared: Parameter, op: Statement, scope: Scope) -> Site:
    def rule(_: Site) -> Value:
        return scope.context.input(declared.name, declared.type, op, divisibility(declared), declared.owned)

    site = Site(op, scope, rule)
    site.holds_lds = declared.type.holds_lds()
    if declared.owned:  # it counts towards the chip's capacity even if nothing uses it
        evaluate(site)
    return site


def _host_values(launch: Statement, scope: Scope) -> None:
    """The host's arithmetic is followed. Whatever else it computes is an input."""
    decoder, names = scope.context.decoder, scope.names
    nest = [launch]
    while (parent := nest[-1].parent) and not nest[-1].is_function:
        nest.append(parent)
    later: dict[str, Site] = {}  # what follows the launch may reuse the names of the regions round it
    for outer, inner in pairwise(reversed(nest)):
        declared = [Parameter(name, INDEX, {}) for name in ssa_names(full_text(outer)) if name not in names]
        declared += function_parameters(outer, decoder) if outer.is_function else []
        for block in region_of(inner):
            declared += block_parameters(block, decoder)
        names.update({each.name: _input(each, outer, scope) for each in declared})
        for op in ops_beside(inner):
            results, found = result_names(op), names if op.start < inner.start else later
            if len(results) == 1 and op.name in VALUES and "load" not in op.name:
                found[results[0]] = Site(op, scope)
            else:
                for name in results:
                    found[name] = _input(Parameter(name, decoder.form(op).result, {}), op, scope)
    names.update(later | names)


def _size(axis: int, site: Site) -> Value:
    site.context.reads_size = True
    return site.context.threads.size[axis]


def _launch_values(launch: Statement, scope: Scope) -> None:
    context, form = scope.context, scope.context.decoder.form(launch)
    threads = context.threads

    def grid(name: str, least: int) -> list[Term]:
        return [context.grid_value(f"{name} {axis}", least) for axis in "xyz"]

    extents = [partial(_size, axis) for axis in range(3)]
    ids, sizes = grid("block id", 0), grid("grid size", 1)
    clusters = grid("cluster id", 0) + grid("cluster count", 1)
    if launch.generic:
        declared = block_parameters(launch.regions[0][0], context.decoder)
        names = [each.name for each in declared if each.type == INDEX]
        values: list[Term | ValueRule] = [*ids, *threads.ids, *sizes, *extents, *clusters]
        owned = [each._replace(owned=True) for each in declared if each.type != INDEX]
    else:
        text = launch.text
        names, values, owned = [], [], attributions(launch, form)
        for keyword, given in (
            ("clusters", clusters),
            ("blocks", ids + sizes),
            ("threads", [*threads.ids, *extents]),
        ):
            # `blocks(%x, %y, %z) in (%sx = %a, %sy = %b, %sz = %c)`
            if match := re.search(rf"(?<![%\w]){keyword}\s*\(", text):
                listed = ssa_names(text[match.end() :])
                names += listed[:3] + listed[3:9:2]
                values += given
    for name, value in zip(names, values, strict=False):
        rule = value if callable(value) else partial(lambda known, _: known, value)
        scope.names[name] = Site(launch, scope, rule)
    scope.names.update({each.name: _input(each, launch, scope) for each in owned})


def entry_scope(context: Context, function: Statement) -> Scope:
    scope = Scope(context, None)
    bound_grid(function, scope)
    if function.name == "gpu.launch":
        _host_values(function, scope)
        _launch_values(function, scope)
    else:
        for declared in function_parameters(function, context.decoder):
            scope.names[declared.name] = _input(declared, function, scope)
    return scope
