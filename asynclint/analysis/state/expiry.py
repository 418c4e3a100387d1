"""What a back edge does to unknowns. Each part of the state reads this to forget the iteration that ended."""

from typing import NamedTuple

from asynclint.symbolic.terms import Symbol, Term


class Expiry(NamedTuple):
    """The unknowns that change their meaning at a back edge, and what stands in for terms that used them."""

    stale: set[Symbol]  # those that the next iteration defines anew
    shift: dict[Symbol, Term]  # at the end of a cycle, the old cycle count in terms of the new
    gone: set[Symbol]  # both of the above
    exact: dict[Symbol, Term]  # the values of those among them that are known
    maybe: Term  # a condition that may hold in any thread
    varying: Term  # a value that may be anything in any thread
