"""Closes loops, so that a result holds for every trip count at the cost of a few iterations.

A loop runs in cycles of `period` iterations. After the first cycle each counter becomes
`start + step * clock`, and at the end of each later one the clock is renamed, so that the same terms
come back. Once a state repeats, the facts about the clock are widened.
"""

from dataclasses import replace
from math import inf

from asynclint.analysis import cells
from asynclint.analysis.effort import MAX_PERIOD, Restart
from asynclint.analysis.fixpoint import (
    checkpoint,
    end_if_covered,
    loads_in,
    prune,
    remember,
    widen,
    without_clocks,
)
from asynclint.analysis.jumps import skip_cycles
from asynclint.analysis.ledger import Touch
from asynclint.analysis.machine import Machine
from asynclint.analysis.resolver import MAX_CASES
from asynclint.analysis.state import Active, Env, Lap, Note
from asynclint.domain.arithmetic import mod
from asynclint.domain.facts import Constraint, Facts, constraint, facts_of
from asynclint.domain.substitution import mentions, substitute
from asynclint.domain.terms import (
    UNBOUNDED,
    Atom,
    Poly,
    Symbol,
    Term,
    add,
    atoms_of,
    bounds,
    mul,
    split_constant,
    spread,
    sub,
    symbols,
)
from asynclint.domain.threads import lowest
from asynclint.flow.structure import Loop

_SHORT_LOOP = 300  # cycles, up to which a loop with a constant bound runs exactly if it does not repeat
_MAX_BATCHES = 8
_MAX_LEAD = 4
_REMEMBERED_KEYS = 8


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
    least, modulus = (
        int(bounds(constant)[0]),
        1 if root in machine.program.loose and machine.effort.frugal else machine.hints.modulus,
    )
    remainder = resolver.pin(mod(add(unknown, least), modulus))
    if not isinstance(remainder, int):
        remainder, modulus = 0, 1
    return add(
        mul(machine.local(root, "opaque", loop, span).term, modulus), add(sub(constant, least), remainder)
    )


def _stale(machine: Machine, lap: Lap) -> set[Symbol]:
    """The unknowns that the next iteration gives new meanings."""
    return machine.locals_in.get((lap.loop, lowest(machine.group.waves)), set()) - {lap.clock}


def _carried(machine: Machine, lap: Lap, stale: set[Symbol], ends: bool) -> tuple[Env, list[Term | None]]:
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


def _forget(machine: Machine, lap: Lap, stale: set[Symbol], shift: Env) -> None:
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


def _forget_trips(machine: Machine, lap: Lap) -> None:
    """Each trip count of an inner loop would otherwise have its own run of this one."""
    state, inputs = machine.state, machine.trip_inputs.get(lap.loop)
    if inputs and machine.effort.frugal and len(state.groups) == 1:

        def is_trip_count(form: Poly) -> bool:
            return all(symbol in inputs and symbol.role == "argument" for symbol in form.symbols)

        before = [each for each in lap.known.constraints() if is_trip_count(each.form)]
        facts = facts_of(state.facts.without(is_trip_count).constraints() + before)
        machine.record.has_saved |= facts.intervals != state.facts.intervals
        state.facts = facts


def _bends(atom: Atom) -> bool:
    """Whether an atom is a function of a clock itself, and not of what is loaded by one."""
    factors = (
        each for arg in atom.args if isinstance(arg, Poly) for monomial, _ in arg.parts for each in monomial
    )
    return atom.kind != "load" and any(isinstance(each, Symbol) and each.role == "clock" for each in factors)


def _guard(note: Note) -> Constraint | bool | None:
    """The note as a linear fact, or None if it held for one value of a clock alone."""
    unknown, constant = split_constant(note.term)
    assert isinstance(unknown, Poly)
    if note.low > note.high or unknown.spread or any(map(_bends, atoms_of(unknown))):
        return None
    least, most = bounds(constant)
    return constraint(unknown, note.low - least, note.high - most)


def _guards(notes: tuple[Note, ...], shift: Env) -> list[Constraint]:
    found = (_guard(note._replace(term=substitute(note.term, shift))) for note in notes)
    return [each for each in found if isinstance(each, Constraint)]


def _learn(machine: Machine, lap: Lap, values: tuple[Term | None, ...]) -> None:
    """Finds the period of rotating values, and the values that have none."""
    hints, loop = machine.hints, lap.loop
    rotates = values in lap.history and values != lap.history[-1]
    if rotates and loop not in hints.uneven and hints.rotations.get(loop, 0) < 2:
        longer = machine.period(loop) * (lap.history[::-1].index(values) + 1)
        if longer <= MAX_PERIOD:
            hints.periods[loop], hints.rotations[loop] = longer, hints.rotations.get(loop, 0) + 1
            raise Restart
    if lap.cycles >= machine.effort.unroll:
        roots = [root for root in loop.carried if root not in loop.counters]
        columns = zip(roots, zip(*lap.history, strict=True), strict=True)
        if wild := {root for root, seen in columns if 2 * len(set(seen)) > len(seen)} - hints.wild:
            hints.wild |= wild
            raise Restart


def _rotating(machine: Machine, loop: Loop) -> tuple[Term | None, ...]:
    env, live = machine.group.env, machine.group.block.live
    return tuple(
        env.get(root) if root in live else None for root in loop.carried if root not in loop.counters
    )


def _keeps_step(fact: Constraint) -> bool:
    """Whether a fact says that two clocks are a few cycles apart."""
    form, low, high = fact
    is_difference = len(form.symbols) == 2 and form is sub(form.symbols[0].term, form.symbols[1].term)
    return (
        is_difference
        and low == high
        and abs(low) <= _MAX_LEAD
        and all(s.role == "clock" for s in form.symbols)
    )


def _close(machine: Machine, lap: Lap, pinned: bool) -> None:
    """At the end of a cycle of a proof: stops, widens, or goes on exactly."""
    state, clock = machine.state, lap.clock
    others = [each for group in state.groups[1:] for each in group.laps if each.cycles]
    exact = state.facts.exact
    for other in others:
        if clock in exact and other.clock in exact and other.loop.barrier_depth == lap.loop.barrier_depth > 0:
            apart = sub(exact[clock], exact[other.clock])
            assert isinstance(apart, int)
            state.facts = (
                state.facts.assume(constraint(sub(clock.term, other.clock.term), apart, apart)) or state.facts
            )
    key = state.key()
    earlier = end_if_covered(machine, key)
    is_short = any(each.form is clock.term and each.high <= _SHORT_LOOP for each in lap.guards)
    overdue = lap.cycles >= machine.effort.unroll and not is_short
    patient = machine.effort.patient and is_short
    # The other groups' loops of the same depth advance with this one. Those around them seldom do.
    moving = {
        clock,
        *(each.clock for each in others if overdue or each.loop.barrier_depth <= lap.loop.barrier_depth),
    }
    stable = without_clocks(state.facts, moving).intervals
    alike = [old for old in earlier if without_clocks(old, moving).intervals == stable]
    least = state.facts.range(clock.term)[0]
    # Where groups keep step, a state that another path had is no sign yet that this one repeats.
    sooner = {low for old in alike if (low := old.range(clock.term)[0]) < least}
    repeats = key in lap.keys or len(sooner) > (2 if state.groups[1:] else 0)
    *outer, latest = machine.group.laps
    machine.group.laps = (*outer, latest._replace(keys=(*lap.keys[-_REMEMBERED_KEYS:], key)))
    if (repeats and not pinned and not patient) or overdue:
        guards = [Constraint(clock.term, least, inf), *lap.guards]
        guards += [guard for other in others for guard in other.guards]
        guards += filter(_keeps_step, state.facts.constraints())
        guards += [guard for group in state.groups[1:] for guard in _guards(group.notes, {})]
        widen(state, moving, alike or earlier[-1:], guards)
    remember(machine, key)


def _repeat(machine: Machine, lap: Lap) -> None:
    state, group, clock = machine.state, machine.group, lap.clock
    ends = lap.phase + 1 == machine.period(lap.loop)
    stale = _stale(machine, lap)
    env, templates = _carried(machine, lap, stale, ends)
    shift: Env = {clock: sub(clock.term, 1)} if ends else {}
    _forget(machine, lap, stale, shift)
    group.env, group.step = {root: substitute(term, shift) for root, term in env.items()}, 0
    cells.complete_phases(machine, _MAX_BATCHES)
    _forget_trips(machine, lap)
    if not ends:
        group.laps = (*group.laps[:-1], lap._replace(phase=lap.phase + 1, templates=tuple(templates)))
        if machine.has_forked:
            checkpoint(machine)
        return
    if lap.cycles:
        state.facts = state.facts.rewritten(shift)
    else:
        state.facts = Facts(state.facts.forget({clock}).intervals | {clock.term: (1, 1)})
    notes = tuple(note for note in group.notes if clock in symbols(note.term))
    group.notes = tuple(note for note in group.notes if note not in notes)
    lap = lap._replace(
        templates=tuple(templates), phase=0, cycles=lap.cycles + 1, guards=tuple(_guards(notes, shift))
    )
    group.laps = (*group.laps[:-1], lap)
    prune(machine)
    if machine.forks:
        values = _rotating(machine, lap.loop)
        _learn(machine, lap, values)
        group.laps = (*group.laps[:-1], lap._replace(history=(*lap.history, values)))
        _close(machine, lap, None in map(_guard, notes))
    else:
        skip_cycles(machine)


def arrive(machine: Machine) -> bool:
    """Deals with the head or the join that the running group is at. Returns whether an iteration ended."""
    group, loop = machine.group, machine.group.block.loop
    if group.block.heads and loop and group.laps and group.laps[-1].loop is loop:
        _repeat(machine, group.laps[-1])
        return True
    group.step = 0
    if group.block.heads and loop:
        clock = machine.local(loop, "clock", loop, (0, inf))
        templates = tuple(
            machine.resolver.simplify(group.env[r]) if r in group.env else None for r in loop.counters
        )
        history = (_rotating(machine, loop),) if machine.forks else ()
        group.laps += (Lap(loop, clock, templates, group.active.guard, machine.state.facts, history=history),)
    if machine.has_forked:
        checkpoint(machine)
    return False
