"""Reads the size of the grid that a kernel states."""

from collections.abc import Iterator

from asynclint.frontends.mlir.syntax.attributes import integers
from asynclint.frontends.mlir.syntax.form import Form
from asynclint.symbolic.terms import Bounds


def stated_grid(function: Form) -> Iterator[tuple[str, Bounds]]:
    """Yields the bounds of each block id, by the name that `Context.grid_value` has for it."""
    stated = function.attributes.get("known_grid_size") or function.attributes.get("gpu.known_grid_size")
    for axis, size in zip("xyz", integers(stated), strict=False):
        if size > 0:
            yield f"block id {axis}", (0, size - 1)
