"""Lets a replay skip the cycles of a loop that would all go as the last one did."""

from math import inf

from asynclint.analysis.machine import Machine, PathEnds
from asynclint.analysis.state.group import Env, Note
from asynclint.symbolic.path_condition import PathCondition
from asynclint.symbolic.substitution import mentions, substitute
from asynclint.symbolic.terms import Poly, Symbol, Term, add, atoms_of, bounds, mul, sub

_MAX_HISTORY = 16


def _steps_within(
    term: Term, low: float, high: float, cycle_counts: Env, advance: dict[Symbol, int]
) -> float:
    """How often the cycle counts can advance before a term that is linear in them leaves a range."""
    now = substitute(term, cycle_counts)
    rate = sub(substitute(term, {c: add(value, advance.get(c, 0)) for c, value in cycle_counts.items()}), now)
    if isinstance(now, Poly) or not isinstance(rate, int):
        return 0
    room = high - bounds(now)[1] if rate > 0 else bounds(now)[0] - low
    return inf if rate == 0 or room == inf else room // abs(rate)


def _slack(note: Note, cycle_counts: Env, advance: dict[Symbol, int]) -> float:
    """How often the cycle counts can advance with a decision unchanged."""
    term = note.term
    if not isinstance(term, Poly) or not mentions(term, set(advance)):
        return inf
    if note.low > note.high or any(sum(mentions(a.term, set(advance)) for a in m) > 1 for m, _ in term.parts):
        return 0
    slack = inf
    for atom in atoms_of(term):
        if atom.args and mentions(atom.term, set(advance)):
            # A quotient or a remainder is linear until the dividend reaches the next multiple.
            dividend, divisor = substitute(atom.args[0], cycle_counts), atom.args[-1]
            if (
                atom.kind not in ("div", "mod")
                or not isinstance(divisor, int)
                or not isinstance(dividend, int)
            ):
                return 0
            start = dividend // divisor * divisor
            slack = min(slack, _steps_within(atom.args[0], start, start + divisor - 1, cycle_counts, advance))
    return min(slack, _steps_within(term, note.low, note.high, cycle_counts, advance))


def skip_cycles(machine: Machine, log: list[tuple[Note, Env]]) -> None:
    """At the end of a cycle whose state was seen before, jumps as far as all decisions since then hold."""
    state, group = machine.state, machine.group
    loop_frame, key, cycle_counts = group.loop_frames[-1], state.key(), state.path.exact
    machine.spend(state.scoreboard.cost())
    history = loop_frame.history
    for earlier_key, position, then in reversed(history):
        if earlier_key == key:
            running = [each.cycle_count for one in state.groups for each in one.loop_frames if each.cycles]
            advance = {
                c: n
                for c in running
                if isinstance(n := sub(cycle_counts[c], then.get(c, cycle_counts[c])), int) and n
            }
            times = min((_slack(note, at, advance) for note, at in log[position:]), default=inf)
            if times == inf:
                if not state.groups[1:] or loop_frame.loop.barrier_depth:
                    raise PathEnds  # the loop never ends
                state.groups.append(state.groups.pop(0))  # unless another group ends it
                break
            times -= 1  # the last such cycle runs, since an index has its extreme value there
            if times > 0:
                values = {
                    c.term: add(value, mul(advance.get(c, 0), int(times)))
                    for c, value in cycle_counts.items()
                }
                state.path = PathCondition({form: bounds(value) for form, value in values.items()})
                # A loop around this one can skip only what ran the same way at both ends.
                for note, at in log[position:]:
                    log.append((note, {c: add(v, advance.get(c, 0) * int(times)) for c, v in at.items()}))
                machine.policy.trace(state, "skip", None, state.barriers.live)
                history = ()
            break
    latest = (key, len(log), state.path.exact)
    group.update_loop_frame(loop_frame._replace(history=(*history[-_MAX_HISTORY:], latest)))
