"""Runs one effect for the running group."""

from collections.abc import Callable
from typing import Any

from asynclint.analysis import waits
from asynclint.analysis.control.skew import perform
from asynclint.analysis.machine import Machine, PathEnds
from asynclint.analysis.placement import Pointer, alternatives, masked, spots, touches
from asynclint.analysis.races import issue
from asynclint.analysis.resolver import cycle_counts_of
from asynclint.analysis.state import barriers, flags, lds_barriers
from asynclint.analysis.state import forwarding as forwarded
from asynclint.analysis.state.scoreboard import IssuedAccess
from asynclint.analysis.transfers import run_transfer
from asynclint.cfg.bundles import Bundle
from asynclint.ir import effects
from asynclint.ir.effects import Access, Assume, Define, Effect, GlobalAccess, Unknown
from asynclint.semantics.provenance import objects_of
from asynclint.symbolic.monotone import is_prefix
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Poly, Term, add, divergence, mul


def _blurred(machine: Machine, address: Term) -> Term:
    """Evaluates an address but for how far it moves on, so that each cycle of a loop gives the same bytes."""
    term, loop = machine.resolver.pin_slot(machine.value(address)), machine.group.block.loop
    far = {
        each: machine.local((each, loop), "opaque", loop, each.bounds, each.divergence).term
        for each in cycle_counts_of(term)
    }
    return substitute(term, far)


def _access(machine: Machine, access: Access) -> None:
    """Runs an ordinary LDS load or store."""
    active, resolver = machine.group.active, machine.resolver
    pointers, pin = [], _blurred if machine.policy.effort.coarse else Machine.pinned
    for address, width, mask in access.pieces:
        if isinstance(mask, Poly):
            mask = machine.value(mask)
            mask = resolver.now_if_known(resolver.simplify(mask))
        pointers.append(
            (masked(machine, Pointer(pin(machine, address), active.lanes, active.guard), mask), width)
        )
    key = tuple(pointers)
    found = (
        [IssuedAccess(access, machine.faultless[key])]
        if key in machine.faultless
        else _place(machine, access, key)
    )
    is_followed = access in machine.program.contents
    contents = forwarded.contents(machine, access, pointers[0][0].address, found) if is_followed else {}
    replaced = flags.replaced_by(machine, access, contents) if contents else {}
    perform(machine, _issue_access, access, *found)
    if contents:
        machine.state.lds_values.known.update(contents)
        flags.release(machine, replaced)


def _place(machine: Machine, access: Access, pointers: tuple[tuple[Pointer, int], ...]) -> list[IssuedAccess]:
    """Computes the bytes of an access, and caches them if they hold no unknown."""
    sides = [(side, width) for pointer, width in pointers for side in alternatives(machine, pointer)]
    if access.flat:
        sides = [
            (side, width)
            for side, width in sides
            if objects_of(machine.program.context, side.address) is None
        ]
    found = touches(
        machine,
        access,
        [(spot, width, 0) for side, width in sides for spot in spots(machine.layout, machine.threads, side)],
    )
    if len(found) == 1 and all(
        each.guard == 1 and not isinstance(each.address, Poly) for each, _ in pointers
    ):
        machine.faultless[pointers] = found[0].footprint
    return found


def run_bundle(machine: Machine, bundle: Bundle) -> bool:
    """Runs a row of accesses as one, if all their addresses and lanes are known. Returns whether it did."""
    active, bases = machine.group.active, []
    if active.guard != 1:
        return False
    for unknown in bundle.places:
        bases.append((_blurred if machine.policy.effort.coarse else Machine.pinned)(machine, unknown))
        if isinstance(bases[-1], Poly):
            return False
    machine.spend(len(bases))
    key = (bundle.effect, active.lanes, *bases)
    if key not in machine.faultless:
        pointers = tuple(
            (Pointer(add(base, offset), active.lanes, 1), width)
            for base, places in zip(bases, bundle.places.values(), strict=True)
            for offset, width in places
        )
        if len(found := _place(machine, bundle.effect, pointers)) != 1:
            return False
        machine.faultless[key] = found[0].footprint
    perform(machine, issue, bundle.effect, IssuedAccess(bundle.effect, machine.faultless[key]))
    return True


def _issue_access(machine: Machine, access: Access, *found: IssuedAccess) -> None:
    waits.wait_for_sync_dma(machine, access, found)
    issue(machine, access, *found)


def _masked_global_access(machine: Machine, access: GlobalAccess) -> None:
    """Counts a global access in the waves with an enabled lane. The others may branch round it."""
    group, active, resolver = machine.group, machine.group.active, machine.resolver
    if access.enabled:
        enabled = resolver.now(resolver.choose(machine.value(access.enabled())))
        lanes = active.lanes & machine.where(enabled)[0] & machine.where(active.guard)[0]
        group.active = active._replace(waves=active.waves & machine.threads.waves_with(lanes))
    _count(machine, access)
    group.active = active


def _define(machine: Machine, define: Define) -> None:
    """Gives a variable its value, or an unknown if the value is not tracked."""
    group, variable = machine.group, define.symbol
    term = machine.value(define.term)
    value: Term | None = None
    if define.source == "term":
        value = machine.bounded(term, group.block.loop)
    elif define.source == "lanes":
        value = mul(machine.threads.indicator(group.active.lanes), group.active.guard)
        if define.only_first and isinstance(value, Poly) and is_prefix(value):
            value = 1
    elif define.part is not None:
        value = forwarded.receive(machine, define)
    else:
        value = machine.policy.load(machine, define, term)
    if value is None:
        value = machine.local(define, "opaque", group.block.loop, variable.bounds, divergence(term)).term
    group.env[variable] = value


def _assume(machine: Machine, assume: Assume) -> None:
    """Narrows the path to where an assumption holds, and ends it if that is nowhere."""
    active = machine.group.active
    condition = machine.value(assume.condition)
    if active.guard == 1:
        condition = machine.resolver.decide(condition)
    # One thread that is sure to come here, and to fail, is enough.
    if active.lanes & machine.where(active.guard)[0] & ~machine.where(condition)[1]:
        machine.policy.record.occurrences.clear()  # a replay's inputs are ruled out
        raise PathEnds


def _unknown(machine: Machine, unknown: Unknown) -> None:
    """Ends the path at an op that is not understood, unless the policy can skip it."""
    if not machine.policy.can_skip(unknown):
        raise PathEnds


def _traced(step: Callable[[Machine, Any], None]) -> Callable[[Machine, Any], None]:
    """Wraps a step so that it is traced, and is deferred in the waves that a barrier holds."""

    def run(machine: Machine, effect: Effect) -> None:
        machine.trace(effect, machine.group.active.waves)
        step(machine, effect)

    return lambda machine, effect: perform(machine, run, effect)


_count = _traced(lambda machine, effect: waits.count(machine.program, machine.state, effect))

# A step returns False if the group has to wait, and is then run again.
STEPS: dict[type[Effect], Callable[[Machine, Any], bool | None]] = {
    effects.Transfer: run_transfer,
    Access: _access,
    GlobalAccess: _masked_global_access,
    effects.Use: _traced(waits.run_use),
    effects.Mark: _count,
    effects.MarkWait: _traced(waits.run_mark_wait),
    effects.CounterWait: _traced(waits.run_counter_wait),
    effects.Fence: _traced(waits.run_fence),
    effects.Returned: _traced(waits.run_returned),
    effects.Signal: barriers.run_signal,
    effects.BarrierWait: barriers.run_wait,
    effects.Join: barriers.run_join,
    effects.InitBarrier: lds_barriers.initialize,
    effects.Arrive: lds_barriers.run_arrive,
    effects.Poll: lambda machine, poll: (flags if poll.is_flag else lds_barriers).run_poll(machine, poll),
    Define: _define,
    Assume: _assume,
    Unknown: _unknown,
}
