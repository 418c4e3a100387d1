"""What can be said about roots from their definitions alone."""

from asynclint.cfg.graph import Block, Graph, Parameter
from asynclint.cfg.structure import Loop, Structure
from asynclint.ir.effects import Define
from asynclint.semantics.site import Site
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import LANE, WORKGROUP, Poly, Symbol, Term, atom, divergence, sub, symbols


def variables_of(term: Term) -> list[Symbol]:
    return [symbol for symbol in symbols(term) if symbol.role == "variable"]


class Variables:
    def __init__(self, graph: Graph, structure: Structure) -> None:
        self.context = graph.context
        self.structure = structure
        self._sources: dict[Parameter, list[tuple[Block, Block, Site]]] = {}
        for node in structure.order:
            for edge in node.edges:
                for parameter, value in edge.arguments:
                    self._sources.setdefault(parameter, []).append((node, edge.target, value))
        self._passed: dict[tuple[Parameter, Site], dict[Term, Term]] = {}
        self._divergences: dict[Symbol, int] = {}

    def moves(self, variable: Symbol) -> list[tuple[Block, Block, Term]]:
        """Each edge that assigns a block argument's root, and the value."""
        found = []
        parameter: Parameter | None = self.context.parameters.get(variable)
        if parameter is None:
            return []
        for source, target, value in self._sources.get(parameter, ()):
            if (parameter, value) not in self._passed:
                self._passed[parameter, value] = parameter.passed(value)
            found.append((source, target, self._passed[parameter, value][variable.term]))
        return found

    def definitions(self, variable: Symbol) -> list[tuple[Site, Define]]:
        return self.context.definitions.get(variable, [])

    def is_counter(self, variable: Symbol, loop: Loop) -> bool:
        """Whether each way round the loop only adds to a root."""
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
        """The roots of inner loops from which a carried root gets its value."""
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
        """The terms whose differences between threads may show in a root."""
        terms = [
            self.context.varying if d.source == "lanes" else d.term for _, d in self.definitions(variable)
        ]
        for source, target, value in self.moves(variable):
            terms.append(value)
            # Threads that go separate ways bring separate values.
            control_dependences = (
                self.structure.control_dependences[source] - self.structure.control_dependences[target]
            )
            terms += [node.condition.as_term() for node in control_dependences if node.condition]
        return terms

    def divergence(self, term: Term) -> int:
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

    def _known_divergence(self, term: Term) -> int:
        return divergence(
            substitute(term, {variable: self._stand_in(variable) for variable in variables_of(term)})
        )

    def _stand_in(self, variable: Symbol) -> Term:
        return atom(
            f"opaque root {int(variable)} {self._divergences[variable]}",
            (),
            variable.bounds,
            self._divergences[variable],
        )
