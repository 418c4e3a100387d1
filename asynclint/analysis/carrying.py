"""Takes values and facts across a back edge, where the last iteration's unknowns lose their meaning."""

from dataclasses import replace
from math import inf

from asynclint.analysis.fixpoint import loads_in
from asynclint.analysis.ledger import Touch
from asynclint.analysis.machine import Machine
from asynclint.analysis.resolver import MAX_CASES
from asynclint.analysis.state import Active, Env, Lap
from asynclint.domain.arithmetic import mod
from asynclint.domain.facts import facts_of
from asynclint.domain.substitution import mentions, substitute
from asynclint.domain.terms import (
    UNBOUNDED,
    Poly,
    Symbol,
    Term,
    add,
    bounds,
    mul,
    split_constant,
    spread,
    sub,
)
from asynclint.domain.threads import lowest
from asynclint.flow.structure import Loop


def _given_up(machine: Machine, loop: Loop, root: Symbol, value: Term) -> Term:
    """A new unknown for a carried value, with its sign, its remainder and its pattern over lanes."""
    resolver = machine.resolver
    if not machine.forks:
        value = resolver.now(value)
        return machine.context.varying if isinstance(value, Poly) and value.opaque else value
    low, high = machine.state.facts.range(value)
    is_wild = root in machine.hints.wild
    if (
        high - low < MAX_CASES
        and not is_wild
        and root not in machine.hints.irregular
        and not isinstance(pinned := resolver.pin(value), Poly)
    ):
        return pinned
    unknown, constant = split_constant(value)
    span = (0, inf) if low >= 0 else UNBOUNDED
    if spread(value if is_wild else unknown):
        return machine.local(root, "opaque", loop, span, spread(value)).term
    least = int(bounds(constant)[0])
    modulus = 1 if root in machine.program.loose and machine.effort.frugal else machine.hints.modulus
    remainder = resolver.pin(mod(add(unknown, least), modulus))
    if not isinstance(remainder, int):
        remainder, modulus = 0, 1
    return add(
        mul(machine.local(root, "opaque", loop, span).term, modulus), add(sub(constant, least), remainder)
    )


def stale_symbols(machine: Machine, lap: Lap) -> set[Symbol]:
    """The unknowns that the next iteration gives new meanings."""
    return machine.locals_in.get((lap.loop, lowest(machine.group.waves)), set()) - {lap.clock}


def carried_values(
    machine: Machine, lap: Lap, stale: set[Symbol], ends: bool
) -> tuple[Env, list[Term | None]]:
    """The values for the next iteration, and the counters' templates."""
    loop, env, clock = lap.loop, dict(machine.group.env), lap.clock
    hints = machine.hints
    templates = dict(zip(loop.counters, lap.templates, strict=True))
    for root in loop.carried:
        if root not in env or root not in machine.group.block.live:
            continue
        template = templates.get(root)
        value = (
            machine.resolver.simplify(env[root])
            if root in templates or root in hints.wild
            else machine.resolver.choose(env[root])
        )
        regular = not mentions(value, stale) and not (
            machine.forks and (root in hints.wild or root in hints.irregular)
        )
        # A chain of loads, as in a linked list, would grow for ever.
        regular = regular and not any(loads_in(load.args[0]) for load in loads_in(value))
        if root in templates and ends and regular and template is not None:
            if not lap.cycles:
                # In terms of the cycle that now ends, as the other values are.
                step = sub(value, template)
                templates[root] = add(template, mul(step, clock.term))
                value = add(value, mul(step, clock.term))
            regular = substitute(value, {clock: sub(clock.term, 1)}) == templates[root]
        elif root in templates:
            regular = regular and (template is not None or not ends)
        elif regular and isinstance(value, Poly) and value.bounds[1] - value.bounds[0] < MAX_CASES:
            value = machine.resolver.pin(value)
        if machine.forks and root in templates and not regular and root not in hints.irregular:
            hints.give_up([root], [loop])
        env[root] = value if regular else _given_up(machine, loop, root, value)
        if root in templates and not regular:
            templates[root] = None
    return env, list(templates.values())


def forget_iteration(machine: Machine, lap: Lap, stale: set[Symbol], shift: Env) -> None:
    """Takes out of the state what the last iteration's unknowns said."""
    state, group, context = machine.state, machine.group, machine.context
    gone = stale | shift.keys()
    exact = {symbol: value for symbol, value in state.facts.exact.items() if symbol in gone}

    def loosened(touch: Touch) -> Touch:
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
            or (group.active.guard != lap.guard and spread(term) and isinstance(term, Poly))
            else term
        )

    def active(old: Active) -> Active:
        return old._replace(guard=context.maybe) if mentions(old.guard, gone) else old

    if any(not each.touch.exact or each.touch.source for each in state.ledger):
        state.ledger.replace(lambda entry: (entry._replace(touch=loosened(entry.touch)),))
    state.held = tuple(
        (
            waves,
            tuple(
                replace(each, touches=tuple(map(loosened, each.touches)), active=active(each.active))
                for each in actions
            ),
        )
        for waves, actions in state.held
    )
    # Threads that wait at a join keep the values that they had when they left.
    restart = lap._replace(cycles=0, templates=(None,) * len(lap.templates), history=())
    frames = [frame.rewritten(value, active) for frame in group.frames]
    for number, frame in enumerate(frames):
        sides = [
            s._replace(laps=tuple(restart if each.loop is lap.loop else each for each in s.laps))
            for s in frame.sides
        ]
        frames[number] = frame._replace(sides=tuple(sides))
    group.frames = tuple(frames)
    if group.active.guard not in (1, lap.guard):
        group.active = group.active._replace(guard=context.maybe)
    state.mail = {place: term for place, term in state.mail.items() if not mentions(term, gone)}
    state.recent = tuple(substitute(load, shift) for load in state.recent if not mentions(load, stale))
    state.facts = state.facts.forget(stale)


def forget_trips(machine: Machine, lap: Lap) -> None:
    """Each trip count of an inner loop would otherwise have its own run of this one."""
    state, inputs = machine.state, machine.trip_inputs.get(lap.loop)
    if inputs and machine.effort.frugal and len(state.groups) == 1:

        def is_trip_count(form: Poly) -> bool:
            return all(symbol in inputs and symbol.role == "argument" for symbol in form.symbols)

        before = [each for each in lap.known.constraints() if is_trip_count(each.form)]
        facts = facts_of(state.facts.without(is_trip_count).constraints() + before)
        machine.record.has_saved |= facts.intervals != state.facts.intervals
        state.facts = facts
