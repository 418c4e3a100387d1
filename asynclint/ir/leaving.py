"""How a wave leaves: a named barrier, or the kernel."""

from dataclasses import dataclass

from asynclint.ir.effects import Effect

LEAVE = -1  # as the barrier of a `Join`: the wave gives up its membership


@dataclass(eq=False, slots=True)
class End(Effect):
    """The wave ends here, with all of its lanes and from any depth of calls."""
