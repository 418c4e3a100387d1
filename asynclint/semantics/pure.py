"""Instructions whose arithmetic is not modelled, but whose result follows from their own lane's operands."""

import re

from asynclint.ir.values import Value, leaves
from asynclint.semantics.integer import opaque
from asynclint.semantics.rules import PURE, value_of
from asynclint.semantics.site import Site
from asynclint.symbolic.terms import atom

PURE.append(
    re.compile(
        r"llvm\.(?:fma|fmuladd|sqrt|(?:exp|log)\d*|powi?|sin|cos|floor|ceil|trunc|l*round\w*|l*rint|copysign"
        r"|ldexp|bswap|canonicalize|is\.fpclass|[su](?:add|sub|shl)\.sat|[su]cmp|vector\.reduce\..*)"
        r"|amdgcn\.(?:rcp|rsq|sqrt|exp2|log|fract|fmed3|perm|alignbyte|mul(?:hi)?\.[iu]24|[su]bfe|cvt\..*)"
    )
)


@value_of("pure")
def _pure(site: Site) -> Value:
    """Threads that agree on the operands agree on the result, however many those are."""
    inputs = tuple(dict.fromkeys(leaf for n in range(len(site.operands)) for leaf in leaves(site.value(n))))
    return (
        opaque(site)
        if len(site.operands) >= len(inputs)
        else site.fresh(site.type, atom("opaque inputs", inputs))
    )
