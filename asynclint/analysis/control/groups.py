"""Splits a group whose waves must go on apart, since some will wait for the others."""

from asynclint.analysis.machine import Machine
from asynclint.analysis.state.group import Active, Group, LoopFrame
from asynclint.analysis.state.locals import Locals
from asynclint.analysis.state.workgroup import State
from asynclint.symbolic.path_condition import constraint
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Symbol, Term, sub, symbols
from asynclint.symbolic.threads import Threads, lowest


def _restricted(state: State, threads: Threads, unknowns: Locals, group: Group, waves: int) -> Group:
    """Returns a part of a group, with unknowns of its own, since each part will give them new meanings."""
    lanes = threads.lanes_in(waves)
    twins: dict[Symbol, Term] = {}
    for symbol in sorted({symbol for term in group.terms() for symbol in symbols(term)}):
        home = unknowns.home(symbol)
        if home.loop is not None and home.wave != lowest(waves):
            twin = unknowns.get(
                home._replace(wave=lowest(waves)), symbol.role, symbol.bounds, symbol.divergence
            )
            twins[symbol] = twin.term
            if not symbol.divergence:
                known = state.path.exact.get(symbol, symbol.term)
                state.path = state.path.assume(constraint(sub(twin.term, known), 0, 0)) or state.path

    def value(term: Term) -> Term:
        return substitute(term, twins)

    def active(old: Active) -> Active:
        return Active(old.lanes & lanes, value(old.guard), old.waves & waves)

    def loop_frame(old: LoopFrame) -> LoopFrame:
        recurrences = tuple(None if each is None else value(each) for each in old.recurrences)
        return old._replace(
            cycle_count=symbols(value(old.cycle_count.term))[0],
            recurrences=recurrences,
            guards=(),
            history=(),
        )

    frames = [frame.rewritten(value, active, loop_frame) for frame in group.frames]
    env = {variable: value(term) for variable, term in group.env.items()}
    notes = tuple(note._replace(term=value(note.term)) for note in group.notes)
    return Group(
        waves,
        group.block,
        active(group.active),
        env,
        group.step,
        tuple(frames),
        tuple(map(loop_frame, group.loop_frames)),
        notes,
    )


def split_off(machine: Machine, waves: int) -> None:
    """Makes a new group of some waves of the running one."""
    if not machine.policy.hints.splits:
        machine.policy.use_groups()
    group, groups = machine.group, machine.state.groups
    groups[:1] = [
        _restricted(machine.state, machine.threads, machine.locals, group, group.waves & ~waves),
        _restricted(machine.state, machine.threads, machine.locals, group, waves),
    ]
