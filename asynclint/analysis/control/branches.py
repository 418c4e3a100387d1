"""Follows branches. Where threads disagree, both sides run under masks and meet again, as on the hardware."""

from asynclint.analysis.control.groups import split_off
from asynclint.analysis.control.skew import perform
from asynclint.analysis.effort import Effort
from asynclint.analysis.loops.fixpoint import loads_in
from asynclint.analysis.machine import Machine, PathEnds
from asynclint.analysis.resolver import cycle_counts_of
from asynclint.analysis.state.group import ARRIVING, Active, Env, Frame, Group, Side
from asynclint.analysis.state.scoreboard import ACCESSES, PendingAccess
from asynclint.analysis.state.workgroup import State
from asynclint.cfg.program import Exit, Holds, SlicedBlock
from asynclint.symbolic.arithmetic import negate, select
from asynclint.symbolic.path_condition import path_condition_of
from asynclint.symbolic.substitution import permute, substitute
from asynclint.symbolic.terms import WAVE, Poly, Term, mul, symbols
from asynclint.symbolic.threads import Threads, members

_MAX_WORDS = 8  # that one load gives a wave, for its lanes to be settled one by one


def is_scattered(threads: Threads, guard: Term) -> bool:
    """Whether lanes decide on data of their own, so that the cases of several waves are too many to list."""
    loads = loads_in(guard)
    words = {
        permute(load.term, lane) for load in loads for lane in range(min(threads.count, threads.wave_size))
    }
    return threads.wave_count > 1 and len(words) > _MAX_WORDS * len(loads)


def _occupy(machine: Machine, condition: Term, settle: bool) -> Active:
    """Finds the threads that take one side. With `settle`, splits the path until the waves are known."""
    threads, outer = machine.threads, machine.group.active
    lanes = outer.lanes if isinstance(condition, Poly) else outer.lanes & threads.where(condition)
    guard = mul(outer.guard, condition) if isinstance(condition, Poly) else outer.guard
    sure, may = (each & lanes for each in machine.where(guard))
    if settle and may != sure and machine.policy.can_split_lanes(machine, guard):
        for wave in members(threads.waves_with(may & ~sure)):
            mine = threads.lanes_in(1 << wave) & may
            everyone = members(threads.lanes_in(1 << wave) & lanes)
            # The first and last lanes usually have the extreme values, which settle the others.
            for lane in dict.fromkeys([everyone[0], everyone[-1], *everyone]):
                if mine & sure:
                    break
                alike = mine if isinstance(guard, Poly) and guard.divergence <= WAVE else 1 << lane
                if may & ~sure & 1 << lane:
                    taken = machine.resolver.decide(permute(guard, lane))
                    sure, may = (sure | alike, may) if taken == 1 else (sure, may & ~alike)
    return Active(
        may, guard if may != sure else 1, threads.waves_with(machine.policy.counting_lanes(sure, may))
    )


def _pass_load_results(machine: Machine, exit_: Exit) -> None:
    """Renames the pending load results that an edge passes on as block arguments."""
    state, waves = machine.state, machine.threads.waves_with(machine.group.active.lanes)

    def change(entry: PendingAccess) -> tuple[PendingAccess, ...]:
        if not entry.load_results or not entry.owners & waves:
            return (entry,)
        held = (entry.load_results - exit_.expired) | {
            n for n, given in exit_.load_results if not given.isdisjoint(entry.load_results)
        }
        moved = entry._replace(owners=entry.owners & waves, load_results=held)
        return (moved, entry._replace(owners=entry.owners & ~waves)) if entry.owners & ~waves else (moved,)

    for kind in ACCESSES:
        pool = state.scoreboard.pools[kind]
        pool.in_flight = [new for entry in pool.in_flight for new in change(entry)]


def _leave_loops(state: State, group: Group, target: SlicedBlock) -> None:
    """Pops the frames of the loops that an edge leaves."""
    while group.loop_frames and not group.loop_frames[-1].loop.encloses(target.loop):
        cycle_count, group.loop_frames = group.loop_frames[-1].cycle_count, group.loop_frames[:-1]
        group.notes = tuple(note for note in group.notes if cycle_count not in symbols(note.term))
        if (value := state.path.exact.get(cycle_count)) is not None:
            group.env = {
                variable: substitute(term, {cycle_count: value}) for variable, term in group.env.items()
            }
            # What is known of the loop's last loads must follow their new terms.
            loaded = state.path.without(lambda form: not loads_in(form)).rewritten({cycle_count: value})
            if loaded.intervals:
                state.path = path_condition_of(state.path.constraints() + loaded.constraints())
        else:
            for each in state.path.forget({cycle_count}).constraints():
                state.history.past = (each, state.history.past)


def _merged(threads: Threads, group: Group, frame: Frame) -> Env:
    """Returns the values at a join, with those of the threads that now arrive."""
    arriving = {variable: term for variable, term in group.env.items() if variable in frame.join.live}
    if frame.merged is None:
        return arriving
    active = group.active
    merged = arriving | frame.merged
    for variable, term in arriving.items():
        if term != merged[variable]:
            # Idle threads copy active ones, so that they do not spoil a uniform value.
            mask = permute(threads.indicator(active.lanes), threads.stand_ins(frame.active.lanes))
            merged[variable] = select(mask, select(active.guard, term, merged[variable]), merged[variable])
    return merged


def take(machine: Machine, exit_: Exit | None) -> None:
    """Moves the running group along an edge. Without one, its threads have all gone other ways."""
    state, group = machine.state, machine.group
    while True:
        if exit_ is not None:
            target, env = exit_.target, group.env
            if exit_.moves:
                moved = {variable: substitute(term, env) for variable, term in exit_.moves.items()}
                env.update({variable: machine.bounded(term, target.loop) for variable, term in moved.items()})
            if exit_.load_results or exit_.expired:
                perform(machine, _pass_load_results, exit_)
            _leave_loops(state, group, target)
            if not group.frames or target is not group.frames[-1].join:
                break
        frame = group.frames[-1]
        merged = frame.merged if exit_ is None else _merged(machine.threads, group, frame)
        if frame.sides:
            side = frame.sides[0]
            group.frames = (*group.frames[:-1], frame._replace(sides=frame.sides[1:], merged=merged))
            exit_, group.active, group.env, group.loop_frames = (
                side.exit,
                side.active,
                dict(side.env),
                side.loop_frames,
            )
        else:
            group.frames, group.active, group.env = group.frames[:-1], frame.active, dict(merged or group.env)
            exit_ = Exit(frame.join) if frame.active.lanes else None
    group.block, group.step = target, ARRIVING if target.merges or target.heads else 0


def note_inputs(machine: Machine, block: SlicedBlock, condition: Poly) -> None:
    """Records the loads and the trip counts that an unknown condition is about to decide."""
    state, loop_frames, hints = machine.state, machine.group.loop_frames, machine.policy.hints
    if not machine.policy.effort.frugal or (len(state.groups) > 1 and block.holds & Holds.BLOCKS):
        # Another group, or a later iteration, may load the same word and must decide alike.
        loads = [each.term for each in loads_in(condition)]
        state.history.recent = (*(each for each in state.history.recent if each not in loads), *loads)[
            -machine.policy.effort.loads :
        ]
    if (
        loop_frames
        and any(_leaves_loop(block, each) for each in block.exits)
        and condition.symbols != (loop_frames[-1].cycle_count,)
    ):
        state.history.open_trips |= any(each.role != "cycle_count" for each in condition.symbols)
        for loop_frame in loop_frames[:-1]:
            machine.policy.trip_inputs.setdefault(loop_frame.loop, set()).update(condition.symbols)
        if (
            outer := {loop_frame.loop for loop_frame in loop_frames[:-1] if loop_frame.loop.shared}
            - hints.variable_trip
        ):
            # A frugal attempt does not tie such a value to the inner counter either, which saves its period.
            owners = (pair for loop in outer for pair in loop.shared.items())
            shared = {
                variable: loop for variable, loop in owners if machine.policy.effort.frugal or loop in outer
            }
            hints.variable_trip.update(shared.values())
            hints.give_up(
                [variable for variable, loop in shared.items() if variable in loop.counters], shared.values()
            )


def _is_worth_deciding(holds: Holds, condition: Poly, effort: Effort) -> bool:
    """Whether to split the path on a uniform condition. Guards of ordinary accesses would multiply paths."""
    if holds & Holds.MUST_DECIDE:
        return True
    matters = holds & Holds.TRANSFERS or (holds and (not effort.frugal or cycle_counts_of(condition)))
    return bool(matters) and not effort.coarse


def _is_worth_settling(holds: Holds, effort: Effort) -> bool:
    """Whether to split the path on a divergent condition, until it is known which waves take each side."""
    counts_transfers = holds & Holds.TRANSFERS and not effort.coarse
    return bool(holds & Holds.COUNTS or (holds & Holds.TICKS and (counts_transfers or not effort.frugal)))


def _condition(machine: Machine, block: SlicedBlock) -> Term:
    """Evaluates a branch's condition, and splits the path on it unless a mask will do."""
    resolver = machine.resolver
    condition = machine.value(block.condition)
    if isinstance(condition, Poly):
        machine.policy.before_branch(machine, block, condition)
    condition = resolver.simplify(condition)
    if not isinstance(condition, Poly):
        return condition
    if _is_worth_deciding(block.holds, condition, machine.policy.effort):
        condition = resolver.decide(condition)
    return resolver.now_if_known(condition)


def branch(machine: Machine, block: SlicedBlock) -> None:
    """Follows a conditional branch: one side, both under masks, or each in a group of its own."""
    state, group = machine.state, machine.group
    condition = _condition(machine, block)
    if isinstance(condition, int):
        return take(machine, block.exits[0 if condition else 1])
    settle = _is_worth_settling(block.holds, machine.policy.effort)
    actives = [_occupy(machine, condition, settle), _occupy(machine, negate(condition), settle)]
    sides = [
        Side(exit_, a, dict(group.env), group.loop_frames)
        for exit_, a in zip(block.exits, actives, strict=True)
        if a.lanes
    ]
    if len(sides) < 2:
        if not sides:
            raise PathEnds
        return take(machine, sides[0].exit)
    unknown = any(active.guard != group.active.guard and active.guard != 1 for active in actives)
    if unknown and not machine.policy.can_mask(block):
        raise PathEnds
    first, second = (machine.threads.waves_with(active.lanes) for active in actives)
    if first & second:
        machine.policy.record.diverged.add(block.rank)
    if block.holds & Holds.BLOCKS and (
        machine.policy.hints.splits or block.holds & Holds.LOOP or machine.state.barriers.has_counted
    ):
        for apart in (first & ~second, second & ~first, first & second):
            if apart and apart != group.waves:
                return split_off(machine, group.waves & ~apart)
    assert block.join is not None
    if _leaves_loop(block, sides[1].exit):
        sides.reverse()
    if _leaves_loop(block, sides[0].exit) and not sides[1].active.waves:
        # No thread is sure to stay, so the loop may end here. The fixpoint covers the case that it goes on.
        machine.state = state.copy()
        take(machine, sides[0].exit)
        machine.worklist.pending.append(machine.state)
        machine.state, machine.worklist.has_forked = state, True
    if group.frames and group.frames[-1].join is block.join:
        group.frames = (
            *group.frames[:-1],
            group.frames[-1]._replace(sides=(*sides, *group.frames[-1].sides)),
        )
    else:
        group.frames += (Frame(block.join, group.active, tuple(sides)),)
    take(machine, None)


def _leaves_loop(block: SlicedBlock, exit_: Exit) -> bool:
    return block.loop is not None and not block.loop.encloses(exit_.target.loop)


def may_hang(block: SlicedBlock) -> bool:
    """Whether a replay cannot go past an unknown condition here."""
    return bool(block.holds & Holds.BLOCKS) or any(_leaves_loop(block, exit_) for exit_ in block.exits)
