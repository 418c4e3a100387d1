"""Takes values and constraints across a back edge, where the last iteration's unknowns lose their meaning."""

from math import inf

from asynclint.analysis.loops.fixpoint import loads_in
from asynclint.analysis.loops.partners import is_coupled
from asynclint.analysis.loops.periods import divisor_of
from asynclint.analysis.machine import Machine
from asynclint.analysis.policy import Policy
from asynclint.analysis.resolver import DIVISIONS, MAX_CASES
from asynclint.analysis.state.expiry import Expiry
from asynclint.analysis.state.group import Env, Group, LoopFrame
from asynclint.analysis.state.locals import Locals
from asynclint.analysis.state.workgroup import State
from asynclint.cfg.structure import Loop
from asynclint.semantics.context import Context
from asynclint.symbolic.arithmetic import mod
from asynclint.symbolic.path_condition import PathCondition, path_condition_of
from asynclint.symbolic.substitution import mentions, substitute
from asynclint.symbolic.terms import (
    UNBOUNDED,
    Poly,
    Symbol,
    Term,
    add,
    atoms_of,
    bounds,
    divergence,
    mul,
    split_constant,
    sub,
)
from asynclint.symbolic.threads import lowest


def generalized(machine: Machine, loop: Loop, variable: Symbol, value: Term) -> Term:
    """Replaces a carried value by an unknown that keeps its sign, remainder and pattern over lanes."""
    resolver = machine.resolver
    low, high = machine.state.path.range(value)
    is_aperiodic = variable in machine.policy.hints.aperiodic
    if (
        high - low < MAX_CASES
        and not is_aperiodic
        and variable not in machine.policy.hints.irregular
        and not isinstance(pinned := resolver.pin(value), Poly)
    ):
        return pinned
    unknown, constant = split_constant(value)
    span = (0, inf) if low >= 0 else UNBOUNDED
    if divergence(value if is_aperiodic else unknown):
        return machine.local(variable, "opaque", loop, span, divergence(value)).term
    least = int(bounds(constant)[0])
    modulus = (
        1
        if variable in machine.program.predicate_only and machine.policy.effort.frugal
        else machine.policy.hints.modulus
    )
    if is_coupled(machine.policy.hints, loop) and not is_aperiodic and low >= 0:
        # A producer may skip its waits in the first round, so later rounds must not look like that one.
        if high < modulus and not isinstance(value, Poly):
            return value
        span = (int(low >= modulus), inf)
    remainder = resolver.pin(mod(add(unknown, least), modulus))
    if not isinstance(remainder, int):
        remainder, modulus = 0, 1
    return add(
        mul(machine.local(variable, "opaque", loop, span).term, modulus), add(sub(constant, least), remainder)
    )


def stale_symbols(unknowns: Locals, group: Group, loop_frame: LoopFrame) -> set[Symbol]:
    """The unknowns that the next iteration gives new meanings."""
    return unknowns.within(loop_frame.loop, lowest(group.waves)) - {loop_frame.cycle_count}


def carried_values(
    machine: Machine, loop_frame: LoopFrame, stale: set[Symbol], ends: bool
) -> tuple[Env, list[Term | None]]:
    """Returns the values for the next iteration, and the recurrences that the counters still follow."""
    loop, env, cycle_count = loop_frame.loop, dict(machine.group.env), loop_frame.cycle_count
    hints = machine.policy.hints
    recurrences = dict(zip(loop.counters, loop_frame.recurrences, strict=True))
    for variable in loop.carried:
        if variable not in env or variable not in machine.group.block.live:
            continue
        recurrence = recurrences.get(variable)
        value = (
            machine.resolver.simplify(env[variable])
            if variable in recurrences or variable in hints.aperiodic
            else machine.resolver.choose(env[variable])
        )
        regular = not mentions(value, stale) and not machine.policy.has_given_up(variable)
        # A chain of loads, as in a linked list, would grow for ever.
        regular = regular and not any(loads_in(load.args[0]) for load in loads_in(value))
        if variable in recurrences and ends and regular and recurrence is not None:
            if not loop_frame.cycles:
                # In terms of the cycle that now ends, as the other values are.
                step = sub(value, recurrence)
                recurrences[variable] = add(recurrence, mul(step, cycle_count.term))
                value = add(value, mul(step, cycle_count.term))
            regular = substitute(value, {cycle_count: sub(cycle_count.term, 1)}) == recurrences[variable]
        elif variable in recurrences:
            regular = regular and (recurrence is not None or not ends)
        elif regular and isinstance(value, Poly) and value.bounds[1] - value.bounds[0] < MAX_CASES:
            value = machine.resolver.pin(value)
        if variable in recurrences and not regular:
            machine.policy.give_up_counter(variable, loop)
            recurrences[variable] = None
        env[variable] = value if regular else machine.policy.carry_irregular(machine, loop, variable, value)
    return env, list(recurrences.values())


def expiry_of(context: Context, path: PathCondition, stale: set[Symbol], shift: Env) -> Expiry:
    """Describes a back edge, for the parts of the state to forget by."""
    gone = stale | shift.keys()
    exact = {symbol: value for symbol, value in path.exact.items() if symbol in gone}
    return Expiry(stale, shift, gone, exact, context.maybe, context.varying)


def is_erratic(term: Term, cycle_count: Symbol) -> bool:
    """Whether a term divides a cycle count by an unknown, as `step % tiles` does. That has no period."""
    inner = atoms_of(term) if isinstance(term, Poly) and term.depth else ()
    divisions = (each for each in inner if each.kind in DIVISIONS and cycle_count in each.symbols)
    return any(isinstance(divisor_of(each), Poly) for each in divisions)


def forget_trips(state: State, policy: Policy, loop_frame: LoopFrame) -> None:
    """Forgets the inner loops' trip counts, so that states which differ only in them merge."""
    inputs = policy.trip_inputs.get(loop_frame.loop)
    is_alone = len(state.groups) == 1 and not is_coupled(policy.hints, loop_frame.loop)
    if inputs and policy.effort.frugal and is_alone:

        def is_trip_count(form: Poly) -> bool:
            return all(symbol in inputs and symbol.role == "argument" for symbol in form.symbols)

        before = [each for each in loop_frame.known.constraints() if is_trip_count(each.form)]
        state.path = path_condition_of(state.path.without(is_trip_count).constraints() + before)
