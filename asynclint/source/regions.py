"""Finds ops by their place in a region."""

from asynclint.frontends.mlir.syntax.tree import Operation, Region


def region_of(op: Operation) -> Region:
    """The region that holds an op. It is empty for an op at the top of a chunk."""
    regions = op.parent.regions if op.parent else ()
    return next((each for each in regions if any(op in block.ops for block in each)), [])


def ops_beside(op: Operation) -> list[Operation]:
    """The ops of an op's own region. Those of its parent's other regions may use the same names."""
    return [each for block in region_of(op) for each in block.ops]


def entry_ops(function: Operation) -> list[Operation]:
    """The ops of a function's first block, which every path runs."""
    return function.regions[0][0].ops if function.has_body else []


def ops_within(outer: Operation) -> list[Operation]:
    """An op, and all that it holds at any depth."""
    found = [outer]
    for op in found:
        found += op.children()
    return found
