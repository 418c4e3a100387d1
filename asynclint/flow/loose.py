"""Finds the carried values that a first proof can do without."""

from collections.abc import Iterator

from asynclint.domain.arithmetic import masks_lanes
from asynclint.domain.effects import Access, Assume, Define, Effect, Transfer
from asynclint.domain.terms import Poly, Symbol, Term, atoms_of, symbols
from asynclint.flow.program import Block, Holds
from asynclint.flow.roots import Roots


def _firm_symbols(term: Term) -> Iterator[Symbol]:
    """Those that an address depends on, other than for whether it is masked."""
    if not isinstance(term, Poly) or not any(map(masks_lanes, atoms_of(term))):
        yield from symbols(term)
        return
    for atom in (atom for monomial, _ in term.parts for atom in monomial):
        yield from atom.symbols if not atom.args else ()
        for arg in atom.args[masks_lanes(atom) :]:
            yield from _firm_symbols(arg)


def _firm_terms(step: Effect) -> list[Term]:
    if isinstance(step, Access):
        return [piece.address for piece in step.pieces]
    if isinstance(step, Transfer):
        return [term for term in step.terms() if term is not step.mask]
    return [] if isinstance(step, (Define, Assume)) else list(step.terms())


def _restarts_at_input(root: Symbol, roots: Roots) -> bool:
    """Such a value has a period for each value of the input."""
    terms = (value for _, _, value in roots.moves(root) if isinstance(value, Poly))
    tests = (atom for term in terms for atom in atoms_of(term) if atom.kind in ("negative", "zero"))
    return any(root in test.symbols and any(s.role == "argument" for s in test.symbols) for test in tests)


def loose_roots(blocks: list[Block], roots: Roots, sources: dict[Transfer, tuple[Term, ...]]) -> set[Symbol]:
    loops = {block.loop for block in blocks if block.loop}
    carried = {root for loop in loops for root in loop.carried if root not in loop.counters}
    if not carried:
        return set()
    pending = [term for block in blocks for step in block.steps for term in _firm_terms(step)]
    pending += [term for terms in sources.values() for term in terms]
    pending += [block.condition for block in blocks if block.holds & ~Holds.EFFECTS]
    firm: set[Symbol] = set()
    while pending:
        for symbol in set(_firm_symbols(pending.pop())) - firm:
            firm.add(symbol)
            pending += [define.term for _, define in roots.definitions(symbol)]
            for source, _, value in roots.moves(symbol):
                deciders = roots.structure.deciders[source]
                pending += [value, *(node.condition.as_term() for node in deciders if node.condition)]
    return {root for root in carried if root not in firm or _restarts_at_input(root, roots)}
