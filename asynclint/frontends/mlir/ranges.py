"""Reads the range that an op states for an id or a size."""

from math import inf

from asynclint.frontends.mlir.syntax.attributes import integers
from asynclint.frontends.mlir.syntax.form import Form
from asynclint.frontends.mlir.syntax.items import inside
from asynclint.frontends.mlir.syntax.tree import Angle
from asynclint.frontends.mlir.syntax.types import read_type


def stated_range(form: Form, least: int = 0) -> tuple[int, float]:
    """The least and the greatest result. `least` is 0 for an id, and 1 for a size.

    The ends of a `range` are unsigned, but are printed as signed. One that wraps round, or that reaches
    the sign bit, sets no upper bound.
    """
    if (limit := form.number("upper_bound") or 0) > 0:
        return least, limit - 1 + least
    stated = form.attributes.get("range") or form.after("range")
    angle = next((item for item in stated[:2] if isinstance(item, Angle)), None)
    ends = integers((angle,) if angle else None)
    if len(ends) != 2:
        return least, inf
    values = 1 << (read_type(inside(angle)[0]).width or 64)
    low, high = ends[0] % values, (ends[1] - 1) % values
    if low > high or low >= values // 2:
        return least, inf
    return max(low, least), max(high, least) if high < values // 2 else inf
