"""Finds a block id for which a tensor transfer leaves its global memref."""

from math import inf

from asynclint.analysis.machine import Machine
from asynclint.analysis.trace import Hazard, Occurrence
from asynclint.ir.effects import Transfer
from asynclint.semantics.extents import ANY_GRID, FLAT, is_block_id
from asynclint.symbolic.path_condition import Constraint, constraint, path_condition_of
from asynclint.symbolic.substitution import can_permute, permute, substitute
from asynclint.symbolic.terms import Atom, Poly, Symbol, memoized
from asynclint.symbolic.threads import lowest, members


def _model(*constraints: Constraint | bool) -> dict[Atom, int] | None:
    from asynclint.symbolic.solver import Solver

    return Solver().model(each for each in constraints if not isinstance(each, bool))


@memoized
def _overrun(index: Poly, size: int, known: tuple[Constraint, ...]) -> tuple[Constraint | bool, ...] | None:
    """Block ids and cycle counts with which an index passes a size, if nothing else has a say."""
    unknowns = {*index.symbols, *(symbol for each in known for symbol in each.form.symbols)}
    if not all(is_block_id(each) or each.role == "cycle_count" for each in unknowns):
        return None
    outside = (*known, constraint(index, size, inf))
    if (model := _model(*outside)) is None:
        return None
    if any(
        _model(*outside, constraint(each.term, ANY_GRID, inf)) for each in index.symbols if is_block_id(each)
    ):
        return None
    return tuple(constraint(atom.term, n, n) for atom, n in model.items() if isinstance(atom, Symbol))


def _alarm(machine: Machine, transfer: Transfer, wave: int, dimension: int, index: object, size: int) -> None:
    side = "source" if transfer.writes else "destination"
    place = f"element {index}" if dimension == FLAT else f"index {index} in dimension {dimension}"
    detail = f"this tile reaches {place} of its {side}, which has {size} elements"
    machine.alarm(Occurrence(Hazard("source-out-of-bounds", transfer), wave, detail))


def check_extent(machine: Machine, transfer: Transfer) -> None:
    state, threads, active = machine.state, machine.threads, machine.group.active
    path = state.path
    for dimension, term, size in machine.program.indices.get(transfer, ()) if active.guard == 1 else ():
        indices = substitute(machine.value(term), path.exact)
        for wave in members(threads.waves_with(active.lanes)) if can_permute(indices) else ():
            index = permute(indices, lowest(active.lanes & threads.lanes_in(1 << wave)))
            if isinstance(index, int) and index >= size:
                _alarm(machine, transfer, wave, dimension, index, size)
                return
            if not isinstance(index, Poly) or path.range(index)[1] < size:
                continue
            if (values := _overrun(index, size, path.related(index.symbols))) is not None:
                state.path = path_condition_of((*path.constraints(), *values))  # which leads a replay there
                _alarm(machine, transfer, wave, dimension, index, size)
                state.path = path
                return
