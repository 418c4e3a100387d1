"""What can be said about variables from their definitions alone."""

from asynclint.cfg.graph import Graph
from asynclint.cfg.structure import Loop, Structure
from asynclint.ir.builder import Block
from asynclint.ir.effects import Define
from asynclint.ir.instruction import Instruction, Phi
from asynclint.semantics.flow import passed
from asynclint.semantics.site import term_of
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import (
    LANE,
    WORKGROUP,
    Divergence,
    Poly,
    Symbol,
    Term,
    atom,
    divergence,
    sub,
    symbols,
)


def variables_of(term: Term) -> list[Symbol]:
    return [symbol for symbol in symbols(term) if symbol.role == "variable"]


class Variables:
    def __init__(self, graph: Graph, structure: Structure) -> None:
        self.context = graph.context
        self.structure = structure
        self._sources: dict[Phi, list[tuple[Block, Block, Instruction]]] = {}
        for block in structure.order:
            for edge in block.edges:
                for phi, value in edge.arguments:
                    self._sources.setdefault(phi, []).append((block, edge.target, value))
        self._passed: dict[tuple[Phi, Instruction], dict[Term, Term]] = {}
        self._divergences: dict[Symbol, Divergence] = {}

    def moves(self, variable: Symbol) -> list[tuple[Block, Block, Term]]:
        """Each edge that assigns a phi's variable, and the value."""
        found = []
        phi = self.context.phis.get(variable)
        if phi is None:
            return []
        for source, target, value in self._sources.get(phi) or self.context.late_phis.get(phi, []):
            if (phi, value) not in self._passed:
                self._passed[phi, value] = passed(self.context, phi, value)
            found.append((source, target, self._passed[phi, value][variable.term]))
        return found

    def definitions(self, variable: Symbol) -> list[tuple[Instruction, Define]]:
        return self.context.definitions.get(variable, [])

    def is_counter(self, variable: Symbol, loop: Loop) -> bool:
        """Whether each way round the loop only adds to a variable."""
        chain, pending = {variable}, [term for source, _, term in self.moves(variable) if source in loop.body]
        while pending:
            term = pending.pop()
            plain = (
                [m[0] for m, factor in term.parts if factor == 1 and len(m) == 1]
                if isinstance(term, Poly)
                else []
            )
            inner = [each for each in plain if isinstance(each, Symbol) and self._is_inner(each, loop)]
            link = variable if variable in plain else inner[0] if inner else None
            if link is None or link in symbols(sub(term, link.term)):
                return False
            if link not in chain:
                chain.add(link)
                pending += [value for _, _, value in self.moves(link)]
        return True

    def sharers(self, variable: Symbol, loop: Loop) -> dict[Symbol, Loop]:
        """The variables of inner loops from which a carried variable gets its value."""
        found: dict[Symbol, Loop] = {}
        seen, pending = {variable}, [variable]
        while pending:
            for source, target, value in self.moves(link := pending.pop()):
                if source in loop.body:
                    if target is not loop.head and target in self.structure.loops:
                        found[link] = self.structure.loops[target]
                    new = [
                        each
                        for each in variables_of(value)
                        if each not in seen and self._is_inner(each, loop)
                    ]
                    seen.update(new)
                    pending += new
        return found

    def _is_inner(self, variable: Symbol, loop: Loop) -> bool:
        return any(target in loop.body and target is not loop.head for _, target, _ in self.moves(variable))

    def _inputs(self, variable: Symbol) -> list[Term]:
        """The terms whose differences between threads may show in a variable."""
        terms = [
            self.context.varying if d.source == "lanes" else d.term for _, d in self.definitions(variable)
        ]
        for source, target, value in self.moves(variable):
            terms.append(value)
            # Threads that go separate ways bring separate values.
            control_dependences = (
                self.structure.control_dependences[source] - self.structure.control_dependences[target]
            )
            terms += [
                term_of(self.context, block.condition) for block in control_dependences if block.condition
            ]
        return terms

    def divergence(self, term: Term) -> Divergence:
        """An upper bound on how widely threads disagree on a term."""
        new: dict[Symbol, list[Term]] = {}
        pending = variables_of(term)
        while pending:
            if (variable := pending.pop()) not in self._divergences:
                self._divergences[variable], new[variable] = WORKGROUP, self._inputs(variable)
                pending += [inner for each in new[variable] for inner in variables_of(each)]
        changed = True
        while changed:
            changed = False
            for variable, inputs in reversed(new.items()):
                if (widest := max(map(self._known_divergence, inputs), default=LANE)) > self._divergences[
                    variable
                ]:
                    self._divergences[variable], changed = widest, True
        return self._known_divergence(term)

    def _known_divergence(self, term: Term) -> Divergence:
        return divergence(
            substitute(term, {variable: self._stand_in(variable) for variable in variables_of(term)})
        )

    def _stand_in(self, variable: Symbol) -> Term:
        return atom(
            f"opaque variable {int(variable)} {self._divergences[variable]}",
            (),
            variable.bounds,
            self._divergences[variable],
        )
