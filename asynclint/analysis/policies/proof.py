"""Runs a kernel for all inputs at once. It splits paths, widens loops, and errs towards a hazard."""

from math import inf
from typing import NoReturn

from asynclint.analysis.control.branches import is_scattered, note_inputs
from asynclint.analysis.effort import MAX_PERIOD, Effort, Hints, Restart
from asynclint.analysis.loops.back_edge import generalized, is_erratic
from asynclint.analysis.loops.periods import learn_rotation, repeats_after, rotating_values
from asynclint.analysis.loops.widening import close_cycle, guard_of
from asynclint.analysis.machine import Machine
from asynclint.analysis.policy import Policy
from asynclint.analysis.resolver import Fork
from asynclint.analysis.state.group import Group, LoopFrame, Note
from asynclint.analysis.state.locals import Locals
from asynclint.analysis.state.workgroup import State
from asynclint.analysis.trace import Candidate, Occurrence
from asynclint.cfg.program import Exit, Program, SlicedBlock
from asynclint.cfg.structure import Loop
from asynclint.ir.effects import Define, GlobalAccess, Unknown
from asynclint.symbolic.path_condition import Constraint, PathCondition, constraint
from asynclint.symbolic.substitution import can_permute
from asynclint.symbolic.terms import Atom, Poly, Symbol, Term, atom

_MAX_CANDIDATES = 4  # paths that are kept for each hazard


def _carried_by_searches(program: Program) -> set[Symbol]:
    """The variables of the loops that only compute."""
    loops = {block.loop for block in program.blocks if block.heads and block.loop}
    acting = {each.loop for each in program.blocks if any(type(step) is not Define for step in each.steps)}
    return {each for loop in loops if not any(map(loop.encloses, acting)) for each in loop.carried}


class ProofPolicy(Policy):
    """Records each hazard that may happen, with the path conditions that lead to it."""

    idle_steps = (Exit, GlobalAccess)  # fewer counter events only make a wait complete less
    max_skew = 6

    def __init__(self, program: Program, effort: Effort, hints: Hints) -> None:
        super().__init__(effort, hints)
        # The variables that get no period. A search that halves its range would double it again and again.
        self._ignored = program.predicate_only | _carried_by_searches(program) if effort.frugal else set()

    @property
    def takes_bundles(self) -> bool:
        return not self.hints.unbundled

    def keeps(self, is_certain: bool) -> bool:
        return True

    def counting_lanes(self, sure: int, may: int) -> int:
        return sure

    def load(self, machine: Machine, define: Define, address: Term) -> Term | None:
        if define.source != "load":
            return None
        return machine.bounded(
            atom("load", (address, define.bits), define.symbol.bounds), machine.group.block.loop
        )

    def can_skip(self, unknown: Unknown) -> bool:
        return unknown.only_orders  # it can only remove races

    def split(self, cases: list[Constraint | bool]) -> None:
        raise Fork(cases)

    def decide(self, condition: Poly, path: PathCondition) -> Term:
        low, high = path.range(condition)
        if low >= 1 or high <= 0:
            return int(low >= 1)
        raise Fork([constraint(condition, 1, inf), constraint(condition, -inf, 0)])

    def can_split_lanes(self, machine: Machine, guard: Term) -> bool:
        return can_permute(guard) and not is_scattered(machine.threads, guard)

    def before_branch(self, machine: Machine, block: SlicedBlock, condition: Poly) -> None:
        note_inputs(machine, block, condition)

    def can_mask(self, block: SlicedBlock) -> bool:
        return True

    def use_groups(self) -> NoReturn:
        self.hints.splits = True
        raise Restart

    def note(self, state: State, note: Note) -> None:
        group = state.groups[0]
        if note not in group.notes:
            group.notes += (note,)

    def find_period(self, division: Atom, unknowns: Locals) -> None:
        for symbol in division.symbols:
            purpose, loop, _ = unknowns.home(symbol)
            is_carried = isinstance(purpose, Symbol)
            if is_carried and purpose in self._ignored:
                continue
            if loop and (is_carried or symbol.role == "cycle_count") and not symbol.divergence:
                known = self.hints.modulus if is_carried else self.hints.period(loop)
                longer = known * repeats_after(division.term, symbol)
                if 0 < longer <= MAX_PERIOD:
                    if is_carried:
                        self.hints.modulus = longer
                    else:
                        self.hints.periods[loop] = longer
                    raise Restart

    def first_history(self, group: Group, loop: Loop) -> tuple[object, ...]:
        return (rotating_values(group, loop),)

    def has_given_up(self, variable: Symbol) -> bool:
        return variable in self.hints.aperiodic or variable in self.hints.irregular

    def give_up_counter(self, counter: Symbol, loop: Loop) -> None:
        if counter not in self.hints.irregular:
            self.hints.give_up([counter], [loop])

    def carry_irregular(self, machine: Machine, loop: Loop, variable: Symbol, value: Term) -> Term:
        return generalized(machine, loop, variable, value)

    def forget_erratic(self, state: State, cycle_count: Symbol) -> None:
        if self.effort.frugal:
            group = state.groups[0]
            state.path = state.path.without(lambda form: is_erratic(form, cycle_count))
            group.notes = tuple(note for note in group.notes if not is_erratic(note.term, cycle_count))

    def end_cycle(self, machine: Machine, loop_frame: LoopFrame, notes: tuple[Note, ...]) -> None:
        values = rotating_values(machine.group, loop_frame.loop)
        learn_rotation(self.hints, self.effort, loop_frame, values)
        machine.group.update_loop_frame(loop_frame._replace(history=(*loop_frame.history, values)))
        close_cycle(machine, loop_frame, pinned=None in map(guard_of, notes))

    def alarm(self, state: State, occurrence: Occurrence, exact: bool, hint: Constraint | bool) -> None:
        candidates = self.record.candidates.setdefault(occurrence.hazard, [])
        if len(candidates) < _MAX_CANDIDATES:
            path = state.path.constraints() + ([] if isinstance(hint, bool) else [hint])
            candidates.append(Candidate(tuple(path), tuple(state.history.decisions())))
