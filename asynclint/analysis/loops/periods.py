"""Finds after how many iterations a remainder or a quotient of a counter repeats."""

from math import prod

from asynclint.analysis.effort import MAX_PERIOD, Effort, Hints, Restart
from asynclint.analysis.resolver import DIVISIONS
from asynclint.analysis.state.group import Group, LoopFrame
from asynclint.cfg.structure import Loop
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Atom, Poly, Symbol, Term, atoms_of, memoized, mul

_MAX_QUOTIENT_PERIOD = 16  # a quotient may be half of a remainder, as in `k - k / 3 * 3`


def _divisions(term: Term, symbol: Symbol) -> list[Atom]:
    """The remainders of a symbol in a term, and the quotients that grow with it."""
    inner = atoms_of(term) if isinstance(term, Poly) else ()
    found = (atom for atom in inner if atom.kind in DIVISIONS and symbol in atom.symbols)
    return [atom for atom in found if atom.kind != "div" or not _is_small(atom)]


def divisor_of(division: Atom) -> Term:
    return division.args[1 if len(division.args) == 2 else 2]


def _is_small(quotient: Atom) -> bool:
    """Whether it is what rounding leaves of a division by multiplication."""
    is_bounded = quotient.bounds[1] - quotient.bounds[0] < MAX_PERIOD
    return is_bounded and any(each.kind == "excess" for each in atoms_of(quotient.term))


@memoized
def repeats_after(division: Poly, symbol: Symbol) -> int:
    """The least factor of a symbol that makes a remainder constant or a quotient linear in it, or 0."""
    divisors = (divisor_of(atom) for atom in _divisions(division, symbol))
    longest = prod(each if isinstance(each, int) and each else 1 for each in divisors)
    most = _MAX_QUOTIENT_PERIOD if division.parts[0][0][0].kind.endswith("div") else MAX_PERIOD
    for factor in (each for each in range(2, most + 1) if longest % each == 0):
        if not _divisions(substitute(division, {symbol: mul(symbol.term, factor)}), symbol):
            return factor
    return 0


def learn_rotation(
    hints: Hints, effort: Effort, loop_frame: LoopFrame, values: tuple[Term | None, ...]
) -> None:
    """Finds the period of rotating values, and the values that have none."""
    loop = loop_frame.loop
    rotates = values in loop_frame.history and values != loop_frame.history[-1]
    if rotates and loop not in hints.variable_trip and hints.rotations.get(loop, 0) < 2:
        longer = hints.period(loop) * (loop_frame.history[::-1].index(values) + 1)
        if longer <= MAX_PERIOD:
            hints.periods[loop], hints.rotations[loop] = longer, hints.rotations.get(loop, 0) + 1
            raise Restart
    if loop_frame.cycles >= effort.unroll:
        variables = [variable for variable in loop.carried if variable not in loop.counters]
        columns = zip(variables, zip(*loop_frame.history, strict=True), strict=True)
        if (
            aperiodic := {variable for variable, seen in columns if 2 * len(set(seen)) > len(seen)}
            - hints.aperiodic
        ):
            hints.aperiodic |= aperiodic
            raise Restart


def rotating_values(group: Group, loop: Loop) -> tuple[Term | None, ...]:
    env, live = group.env, group.block.live
    return tuple(
        env.get(variable) if variable in live else None
        for variable in loop.carried
        if variable not in loop.counters
    )
