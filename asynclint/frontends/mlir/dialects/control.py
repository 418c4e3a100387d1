"""What control-flow ops mean, for `flow/` to flatten."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from asynclint.frontends.mlir.syntax.tree import Region, Statement
from asynclint.semantics.site import Site


class Loop(NamedTuple):
    """Counts from `lower` while below `upper`. `bind` gives the names that depend on the counter."""

    lower: Site
    upper: Site
    step: Site
    bind: Callable[[Site], dict[str, Site]]
    carried: list[str]
    initial: list[Site]
    unsigned: bool = False


class While(NamedTuple):
    carried: list[str]
    initial: list[Site]


class Choice(NamedTuple):
    """Runs the first region whose condition holds."""

    cases: list[tuple[Site, Region]]
    otherwise: Region


class Inline(NamedTuple):
    """Runs its region once, where the condition holds."""

    bound: dict[str, Site]
    condition: Site | None = None


class Call(NamedTuple):
    callee: Statement | None  # None if its body is not in the chunk
    arguments: list[Site]


class Target(NamedTuple):
    label: str
    arguments: list[Site]


class Jump(NamedTuple):
    cases: list[tuple[Site, Target]]
    otherwise: Target


class Yield(NamedTuple):
    """Leaves a region. With a condition, it is the test of a `While`."""

    values: list[Site]
    condition: Site | None = None


class Return(NamedTuple):
    values: list[Site]


class Opaque(NamedTuple):
    """Regions that run in a way that is not modelled."""

    reason: str


Control: TypeAlias = Loop | While | Choice | Inline | Call | Jump | Yield | Return | Opaque
