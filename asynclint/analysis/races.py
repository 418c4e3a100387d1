"""Compares a new access with the pending ones."""

from itertools import product
from math import inf

from asynclint.analysis.effort import Restart
from asynclint.analysis.machine import Machine
from asynclint.analysis.resolver import cycle_counts_of, known_cycle_counts
from asynclint.analysis.state.forwarding import overwrite
from asynclint.analysis.state.queues import SYNC_DMA
from asynclint.analysis.state.scoreboard import IssuedAccess, Kind, PendingAccess, kind_of
from asynclint.analysis.state.workgroup import State
from asynclint.analysis.trace import Hazard, Occurrence
from asynclint.analysis.waits import count
from asynclint.cfg.bundles import is_bundle
from asynclint.ir.effects import Access, Transfer
from asynclint.symbolic.arithmetic import minimum
from asynclint.symbolic.footprints import Footprint, meetings, partners
from asynclint.symbolic.path_condition import constraint
from asynclint.symbolic.substitution import can_permute, permute, substitute
from asynclint.symbolic.terms import Known, Poly, Term, add, divergence, memoized, mul, sub, vector
from asynclint.symbolic.threads import members
from asynclint.target.queues import Family

_CHECKS_PER_STEP = 4
# The kinds of pending access that each kind of new one must not meet.
_CONFLICTS = {
    Kind.READ: (Kind.LOAD, Kind.STORE),
    Kind.DRAIN: (Kind.LOAD, Kind.STORE),
    Kind.STORE: (Kind.LOAD, Kind.READ, Kind.DRAIN),
    Kind.LOAD: (Kind.LOAD, Kind.STORE, Kind.READ, Kind.DRAIN),
}


def _rule(new: IssuedAccess, entry: PendingAccess, same_wave: bool) -> str:
    """Names the rule that a race between a new and a pending access breaks."""
    effect, earlier = new.effect, entry.touch.effect
    if not earlier.writes:
        return "overwrite-in-use"
    if effect.writes and not (isinstance(effect, Access) and effect.atomic):
        return "conflicting-writes"
    waited = entry.scores is None or (isinstance(earlier, Access) and not same_wave)
    return "missing-barrier" if waited else "read-before-wait"


def source_of(machine: Machine, transfer: Transfer) -> tuple[Term, ...]:
    """Returns the global side of a transfer. Restarts with a larger slice if that lacks it."""
    if transfer not in machine.program.sources:
        machine.policy.hints.tracked.add(transfer)
        raise Restart
    return tuple(machine.resolver.simplify(machine.value(term)) for term in machine.program.sources[transfer])


def same_in(first: tuple[Term, ...], threads: Known, second: tuple[Term, ...], others: Known) -> bool:
    """Whether some threads' terms are those of other threads."""
    return all(
        can_permute(a) and can_permute(b) and permute(a, threads) == permute(b, others)
        for a, b in zip(first, second, strict=True)
    )


def _by_one_cycle_count(state: State, term: Term) -> Term:
    """Rewrites another group's cycle counts as numbers, or as those of the running group."""
    path = state.path
    values = known_cycle_counts(term, path)
    for cycle_count, loop_frame in product(cycle_counts_of(term), state.groups[0].loop_frames):
        low, high = path.range(sub(cycle_count.term, loop_frame.cycle_count.term))
        if low == high and cycle_count not in values:
            values[cycle_count] = add(loop_frame.cycle_count.term, int(low))
    return substitute(term, values)


def _is_duplicate(machine: Machine, new: IssuedAccess, old: IssuedAccess, wave: int, owner: int) -> bool:
    """Whether two waves on separate paths run one transfer with the same source and destination."""
    if (
        new.effect is not old.effect
        or not isinstance(new.effect, Transfer)
        or machine.group.waves >> owner & 1
    ):
        return False
    source_of(machine, new.effect)
    if new.source is None or old.source is None:
        return not machine.policy.keeps(is_certain=False)
    threads = machine.threads
    is_partial = (max(wave, owner) + 1) * threads.wave_size > threads.count
    lane = minimum(threads.lane, (threads.count - 1) % threads.wave_size) if is_partial else threads.lane
    ours, theirs = (add(lane, each * threads.wave_size) for each in (wave, owner))
    assert isinstance(ours, Known) and isinstance(theirs, Known)
    first, second = (
        tuple(_by_one_cycle_count(machine.state, term) for term in each) for each in (new.source, old.source)
    )
    is_certain = not any(isinstance(term, Poly) for term in first + second)
    return not machine.policy.keeps(is_certain) or same_in(first, ours, second, theirs)


def _is_sync(effect: Transfer | Access) -> bool:
    return isinstance(effect, Transfer) and effect.family is Family.SYNC


def _are_atomic(machine: Machine, first: Transfer | Access, second: Transfer | Access) -> bool:
    if not isinstance(first, Access) or not isinstance(second, Access):
        return False
    # In machine code, the store that sets a flag looks like any other.
    if machine.program.context.is_machine_code and (first.ordered or second.ordered):
        return True
    return (first.atomic or first.ordered) and (second.atomic or second.ordered)


def _is_spin(machine: Machine, effect: Transfer | Access) -> bool:
    """Whether an access may be the read of a flag that is followed."""
    is_followed = machine.program.has_flags and not machine.policy.hints.ignores_flags
    return is_followed and isinstance(effect, Access) and effect.synchronizes and not effect.writes


@memoized
def _are_complementary(first: Footprint, guard: Term, second: Footprint, other_guard: Term) -> bool:
    """Whether of any two threads that share bytes, at most one is active."""
    if not divergence(guard) and not divergence(other_guard):
        return mul(guard, other_guard) == 0
    threads, paired = first.threads, partners(first, second)
    if paired is None:
        return False
    others = threads.array(paired)
    ours = threads.stand_ins(threads.lanes_of(others >= 0))
    theirs = vector(others.ravel()[threads.array(ours)])
    if ours == theirs and mul(guard, other_guard) == 0:
        return True
    movable = can_permute(guard) and can_permute(other_guard)
    return movable and mul(permute(guard, ours), permute(other_guard, theirs)) == 0


def _require_detail(machine: Machine, new: Transfer | Access, old: Transfer | Access) -> None:
    """Restarts if two accesses meet that a shortcut may have brought together."""
    is_bundled = is_bundle(new) or is_bundle(old)
    is_read = isinstance(old, Access) and (old.load_result is not None or (is_bundle(old) and not old.writes))
    lacks_uses = is_read and not machine.program.follows_uses
    if is_bundled or lacks_uses:
        machine.policy.hints.unbundled |= is_bundled
        machine.policy.hints.needs_uses |= lacks_uses
        raise Restart


def _check(machine: Machine, new: IssuedAccess, present: int, entry: PendingAccess) -> None:
    """Raises an alarm if some wave's new access meets a pending one that it is not ordered after."""
    old = entry.touch
    # Atomics do not race with each other, but an LDS barrier must be set up before it is polled.
    may_end_spin = _is_spin(machine, old.effect)
    if (
        not may_end_spin
        and _are_atomic(machine, new.effect, old.effect)
        and not machine.state.barriers.has_counted
    ):
        return
    first, second = old.footprint, new.footprint
    if old.unshifted and new.unshifted and old.shift == new.shift:
        first, second = old.unshifted, new.unshifted
    met = meetings(first, second)
    if not met:
        return
    if old.guard != 1 and new.guard != 1 and _are_complementary(first, old.guard, second, new.guard):
        return
    is_uniform = not divergence(old.guard) and not divergence(new.guard)
    both = machine.resolver.simplify(mul(old.guard, new.guard)) if is_uniform else 1
    if both == 0:  # the path has since ruled one of them out
        return
    # A wave's ordinary accesses keep their order.
    in_order = entry.scores is None or (isinstance(old.effect, Access) and isinstance(new.effect, Access))
    pairs = [
        (wave, owner)
        for owner, waves in met
        if entry.owners >> owner & 1
        for wave in members(waves & present & ~entry.known)
        if not (in_order and wave == owner)
    ]
    if pairs and may_end_spin:  # the wave may have seen this write, and not the one that it was ordered after
        machine.policy.hints.give_up_flags()
    if pairs:
        _require_detail(machine, new.effect, old.effect)
    for wave, owner in sorted(pairs, key=lambda pair: (pair[0] == pair[1], pair)):
        if not _is_duplicate(machine, new, old, wave, owner):
            is_doubtful = wave == owner and _is_sync(new.effect) and _is_sync(old.effect)
            hazard = Hazard(_rule(new, entry, wave == owner), new.effect, old.effect, is_doubtful)
            shared = machine.policy.spell(machine.layout, first, owner, second, wave)
            hint = constraint(both, 1, inf)
            machine.alarm(Occurrence(hazard, wave, "", shared, owner, entry), hint=hint)
            return


def issue(machine: Machine, effect: Transfer | Access, *touches: IssuedAccess) -> None:
    """Checks an access against the scoreboard, and enters it."""
    scoreboard, kind, waves = machine.state.scoreboard, kind_of(effect), machine.group.active.waves
    present = machine.threads.waves_with(machine.group.active.lanes)
    twin = machine.state.skew.running.twin if machine.state.skew.running and effect.writes else None
    for touch in touches:
        for other in _CONFLICTS[kind]:
            near = scoreboard.pools[other].near(touch.footprint)
            machine.spend(len(near) // _CHECKS_PER_STEP)
            for entry in near:
                if twin not in entry.tags:
                    _check(machine, touch, present, entry)
    if effect.writes:
        overwrite(machine.state, machine.policy, touches)
    count(machine.program, machine.state, effect)
    scores = scoreboard.scores(effect)
    if _is_sync(effect):
        scoreboard.count_event(SYNC_DMA, waves)
    load_results = frozenset(
        (effect.load_result,) if isinstance(effect, Access) and effect.load_result is not None else ()
    )
    for touch in touches:
        serial = machine.trace(effect, waves, touch)
        if owners := touch.footprint.waves & present:
            tags = frozenset(() if twin is None else (twin,))
            scoreboard.pools[kind].add(PendingAccess(touch, owners, scores, 0, tags, load_results, serial))
    if not touches:
        machine.trace(effect, waves)
