"""Takes values and facts across a back edge, where the last iteration's unknowns lose their meaning."""

from dataclasses import replace
from math import inf

from asynclint.analysis.loops.fixpoint import loads_in
from asynclint.analysis.machine import Machine
from asynclint.analysis.resolver import MAX_CASES
from asynclint.analysis.state.scoreboard import IssuedAccess
from asynclint.analysis.state.workgroup import Active, Env, LoopFrame
from asynclint.cfg.structure import Loop
from asynclint.symbolic.arithmetic import mod
from asynclint.symbolic.path_condition import path_condition_of
from asynclint.symbolic.substitution import mentions, substitute
from asynclint.symbolic.terms import (
    UNBOUNDED,
    Poly,
    Symbol,
    Term,
    add,
    bounds,
    divergence,
    mul,
    split_constant,
    sub,
)
from asynclint.symbolic.threads import lowest


def _given_up(machine: Machine, loop: Loop, variable: Symbol, value: Term) -> Term:
    """A new unknown for a carried value, with its sign, its remainder and its pattern over lanes."""
    resolver = machine.resolver
    if not machine.forks:
        value = resolver.now(value)
        return machine.context.varying if isinstance(value, Poly) and value.opaque else value
    low, high = machine.state.path.range(value)
    is_aperiodic = variable in machine.hints.aperiodic
    if (
        high - low < MAX_CASES
        and not is_aperiodic
        and variable not in machine.hints.irregular
        and not isinstance(pinned := resolver.pin(value), Poly)
    ):
        return pinned
    unknown, constant = split_constant(value)
    span = (0, inf) if low >= 0 else UNBOUNDED
    if divergence(value if is_aperiodic else unknown):
        return machine.local(variable, "opaque", loop, span, divergence(value)).term
    least = int(bounds(constant)[0])
    modulus = (
        1 if variable in machine.program.predicate_only and machine.effort.frugal else machine.hints.modulus
    )
    remainder = resolver.pin(mod(add(unknown, least), modulus))
    if not isinstance(remainder, int):
        remainder, modulus = 0, 1
    return add(
        mul(machine.local(variable, "opaque", loop, span).term, modulus), add(sub(constant, least), remainder)
    )


def stale_symbols(machine: Machine, loop_frame: LoopFrame) -> set[Symbol]:
    """The unknowns that the next iteration gives new meanings."""
    return machine.locals_in.get((loop_frame.loop, lowest(machine.group.waves)), set()) - {
        loop_frame.cycle_count
    }


def carried_values(
    machine: Machine, loop_frame: LoopFrame, stale: set[Symbol], ends: bool
) -> tuple[Env, list[Term | None]]:
    """The values for the next iteration, and the counters' templates."""
    loop, env, cycle_count = loop_frame.loop, dict(machine.group.env), loop_frame.cycle_count
    hints = machine.hints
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
        regular = not mentions(value, stale) and not (
            machine.forks and (variable in hints.aperiodic or variable in hints.irregular)
        )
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
        if machine.forks and variable in recurrences and not regular and variable not in hints.irregular:
            hints.give_up([variable], [loop])
        env[variable] = value if regular else _given_up(machine, loop, variable, value)
        if variable in recurrences and not regular:
            recurrences[variable] = None
    return env, list(recurrences.values())


def forget_iteration(machine: Machine, loop_frame: LoopFrame, stale: set[Symbol], shift: Env) -> None:
    """Takes out of the state what the last iteration's unknowns said."""
    state, group, context = machine.state, machine.group, machine.context
    gone = stale | shift.keys()
    exact = {symbol: value for symbol, value in state.path.exact.items() if symbol in gone}

    def loosened(touch: IssuedAccess) -> IssuedAccess:
        if mentions(touch.guard, gone | set(context.maybe.symbols)):
            touch = touch._replace(guard=1)
        if mentions(touch.shift, gone):
            touch = touch._replace(shift=0, unshifted=None)
        if touch.source is not None:
            lost = any(mentions(term, stale) for term in touch.source)
            touch = touch._replace(
                source=None if lost else tuple(substitute(term, shift) for term in touch.source)
            )
        return touch

    def value(term: Term) -> Term:
        term = substitute(term, exact)
        return (
            context.varying
            if mentions(term, gone)
            or (group.active.guard != loop_frame.guard and divergence(term) and isinstance(term, Poly))
            else term
        )

    def active(old: Active) -> Active:
        return old._replace(guard=context.maybe) if mentions(old.guard, gone) else old

    if any(not each.touch.exact or each.touch.source for each in state.scoreboard):
        state.scoreboard.replace(lambda entry: (entry._replace(touch=loosened(entry.touch)),))
    state.deferred = tuple(
        (
            waves,
            tuple(
                replace(each, touches=tuple(map(loosened, each.touches)), active=active(each.active))
                for each in actions
            ),
        )
        for waves, actions in state.deferred
    )
    # Threads that wait at a join keep the values that they had when they left.
    restart = loop_frame._replace(cycles=0, recurrences=(None,) * len(loop_frame.recurrences), history=())
    frames = [frame.rewritten(value, active) for frame in group.frames]
    for number, frame in enumerate(frames):
        sides = [
            s._replace(
                loop_frames=tuple(restart if each.loop is loop_frame.loop else each for each in s.loop_frames)
            )
            for s in frame.sides
        ]
        frames[number] = frame._replace(sides=tuple(sides))
    group.frames = tuple(frames)
    if group.active.guard not in (1, loop_frame.guard):
        group.active = group.active._replace(guard=context.maybe)
    state.forwarded = {place: term for place, term in state.forwarded.items() if not mentions(term, gone)}
    state.recent = tuple(substitute(load, shift) for load in state.recent if not mentions(load, stale))
    state.path = state.path.forget(stale)


def forget_trips(machine: Machine, loop_frame: LoopFrame) -> None:
    """Each trip count of an inner loop would otherwise have its own run of this one."""
    state, inputs = machine.state, machine.trip_inputs.get(loop_frame.loop)
    if inputs and machine.effort.frugal and len(state.groups) == 1:

        def is_trip_count(form: Poly) -> bool:
            return all(symbol in inputs and symbol.role == "argument" for symbol in form.symbols)

        before = [each for each in loop_frame.known.constraints() if is_trip_count(each.form)]
        path = path_condition_of(state.path.without(is_trip_count).constraints() + before)
        machine.record.has_saved |= path.intervals != state.path.intervals
        state.path = path
