"""Tells masks from addresses, and finds the carried values that a first proof can do without."""

from dataclasses import replace

from asynclint.cfg.graph import Graph
from asynclint.cfg.program import Holds, SlicedBlock
from asynclint.cfg.variables import Variables
from asynclint.ir.effects import Access, Assume, Define, Effect, Piece, Transfer
from asynclint.semantics.site import term_of
from asynclint.symbolic.arithmetic import negate
from asynclint.symbolic.substitution import assign, mentions
from asynclint.symbolic.terms import LANE, Atom, Poly, Symbol, Term, atoms_of, mul, split_constant, symbols
from asynclint.target.queues import Counter

_NO_ADDRESS = (-1, 0x7FFF_FFFF, 0xFFFF_FFFF)


def _switches_off(pointer: Term) -> bool:
    return isinstance(pointer, int) and pointer in _NO_ADDRESS


def _masks_lanes(choice: Atom) -> bool:
    """Whether an atom chooses between an address and a pointer that switches its lane off."""
    if choice.kind != "select" or not any(map(_switches_off, choice.args[1:])):
        return False
    return any(
        symbol.role in ("allocation", "variable") for arg in choice.args[1:] for symbol in symbols(arg)
    )


def _unmasked(address: Term, mask: Term) -> tuple[Term, Term]:
    unknown = split_constant(address)[0]
    while isinstance(unknown, Poly) and (choice := unknown.atom) is not None and _masks_lanes(choice):
        condition, first, second = choice.args
        is_first = not _switches_off(first)
        mask = mul(mask, condition if is_first else negate(condition))
        address = assign(address, choice.term, first if is_first else second)
        unknown = split_constant(address)[0]
    return address, mask


def separate_masks(graph: Graph, variables: Variables) -> Graph:
    """Turns each choice of a pointer that switches its lane off into a mask.

    A wave with one base is switched off only as a whole, and a transfer out of LDS never.
    """
    new: dict[Effect, Effect] = {}
    for transfer in graph.of[Transfer]:
        if (
            transfer.writes
            and not transfer.tile
            and isinstance(transfer.address, Poly)
            and transfer.address.depth
        ):
            address, mask = _unmasked(transfer.address, transfer.mask)
            may_mask = transfer.family.counter is not Counter.VM or variables.divergence(mask) < LANE
            if address is not transfer.address and may_mask:
                new[transfer] = replace(transfer, address=address, mask=mask)
    for access in graph.of[Access]:
        if any(isinstance(each.address, Poly) and each.address.depth for each in access.pieces):
            pairs = ((_unmasked(each.address, each.mask), each.width) for each in access.pieces)
            pieces = tuple(Piece(address, width, mask) for (address, mask), width in pairs)
            if pieces != access.pieces:
                new[access] = replace(access, pieces=pieces)
    return graph.replacing(new)


def _address_relevant_terms(step: Effect) -> list[Term]:
    if isinstance(step, Access):
        return [piece.address for piece in step.pieces]
    if isinstance(step, Transfer):
        return [term for term in step.terms() if term is not step.mask]
    return [] if isinstance(step, (Define, Assume)) else list(step.terms())


def _restarts_at_input(variable: Symbol, variables: Variables) -> bool:
    """Such a value has a period for each value of the input."""
    terms = (value for _, _, value in variables.moves(variable) if isinstance(value, Poly))
    tests = (atom for term in terms for atom in atoms_of(term) if atom.kind in ("negative", "zero"))
    return any(variable in test.symbols and any(s.role == "argument" for s in test.symbols) for test in tests)


def _restarts_with(variable: Symbol, others: set[Symbol], variables: Variables) -> bool:
    """Whether a variable counts up until a test of one of the others sets it back."""
    choices = (value.atom for _, _, value in variables.moves(variable) if isinstance(value, Poly))
    return any(
        variable not in symbols(choice.args[0])
        and mentions(choice.args[0], others)
        and {split_constant(side)[0] for side in choice.args[1:]} == {0, variable.term}
        for choice in choices
        if choice is not None and choice.kind == "select"
    )


def predicate_only_variables(
    blocks: list[SlicedBlock], variables: Variables, sources: dict[Transfer, tuple[Term, ...]]
) -> set[Symbol]:
    loops = {block.loop for block in blocks if block.loop}
    carried = {variable for loop in loops for variable in loop.carried if variable not in loop.counters}
    if not carried:
        return set()
    pending = [term for block in blocks for step in block.steps for term in _address_relevant_terms(step)]
    pending += [term for terms in sources.values() for term in terms]
    pending += [block.condition for block in blocks if block.holds & (Holds.MUST_DECIDE | Holds.TICKS)]
    address_relevant: set[Symbol] = set()
    while pending:
        for symbol in set(symbols(pending.pop())) - address_relevant:
            address_relevant.add(symbol)
            pending += [define.term for _, define in variables.definitions(symbol)]
            for source, _, value in variables.moves(symbol):
                control_dependences = variables.structure.control_dependences[source]
                pending += [
                    value,
                    *(
                        term_of(variables.context, each.condition)
                        for each in control_dependences
                        if each.condition
                    ),
                ]
    restarting = {variable for variable in carried if _restarts_at_input(variable, variables)}
    restarting |= {variable for variable in carried if _restarts_with(variable, restarting, variables)}
    return restarting | (carried - address_relevant)
