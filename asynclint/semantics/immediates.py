"""Operands that an instruction needs as constants."""

from asynclint.ir.effects import Unknown
from asynclint.semantics.site import Site


def immediate(site: Site, key: str, position: int, default: int | None = None) -> int | None:
    """An immediate, or None if it is computed at run time."""
    value = site.argument(key, position)
    if value is None and default is None:
        raise site.error(f"lacks its {key}")
    return default if value is None else value if isinstance(value, int) else None


def not_constant(site: Site, what: str) -> Unknown:
    return Unknown(site.op, f"the {what} of this op is not a constant", "the instruction needs an immediate")
