"""What can be said about roots from their definitions alone."""

from asynclint.dialects.site import Site
from asynclint.domain.effects import Define
from asynclint.domain.substitution import substitute
from asynclint.domain.terms import LANE, WORKGROUP, Poly, Symbol, Term, atom, spread, sub, symbols
from asynclint.flow.graph import Graph, Node, Parameter
from asynclint.flow.structure import Loop, Structure


def roots_of(term: Term) -> list[Symbol]:
    return [symbol for symbol in symbols(term) if symbol.role == "root"]


class Roots:
    def __init__(self, graph: Graph, structure: Structure) -> None:
        self.context = graph.context
        self.structure = structure
        self._sources: dict[Parameter, list[tuple[Node, Node, Site]]] = {}
        for node in structure.order:
            for edge in node.edges:
                for parameter, value in edge.arguments:
                    self._sources.setdefault(parameter, []).append((node, edge.target, value))
        self._passed: dict[tuple[Parameter, Site], dict[Term, Term]] = {}
        self._spreads: dict[Symbol, int] = {}

    def moves(self, root: Symbol) -> list[tuple[Node, Node, Term]]:
        """Each edge that assigns a block argument's root, and the value."""
        found = []
        parameter: Parameter | None = self.context.parameters.get(root)
        if parameter is None:
            return []
        for source, target, value in self._sources.get(parameter, ()):
            if (parameter, value) not in self._passed:
                self._passed[parameter, value] = parameter.passed(value)
            found.append((source, target, self._passed[parameter, value][root.term]))
        return found

    def definitions(self, root: Symbol) -> list[tuple[Site, Define]]:
        return self.context.definitions.get(root, [])

    def is_counter(self, root: Symbol, loop: Loop) -> bool:
        """Whether each way round the loop only adds to a root."""
        chain, pending = {root}, [term for source, _, term in self.moves(root) if source in loop.body]
        while pending:
            term = pending.pop()
            plain = (
                [m[0] for m, factor in term.parts if factor == 1 and len(m) == 1]
                if isinstance(term, Poly)
                else []
            )
            inner = [each for each in plain if isinstance(each, Symbol) and self._is_inner(each, loop)]
            link = root if root in plain else inner[0] if inner else None
            if link is None or link in symbols(sub(term, link.term)):
                return False
            if link not in chain:
                chain.add(link)
                pending += [value for _, _, value in self.moves(link)]
        return True

    def sharers(self, root: Symbol, loop: Loop) -> dict[Symbol, Loop]:
        """The roots of inner loops from which a carried root gets its value."""
        found: dict[Symbol, Loop] = {}
        seen, pending = {root}, [root]
        while pending:
            for source, target, value in self.moves(link := pending.pop()):
                if source in loop.body:
                    if target is not loop.head and target in self.structure.loops:
                        found[link] = self.structure.loops[target]
                    new = [
                        each for each in roots_of(value) if each not in seen and self._is_inner(each, loop)
                    ]
                    seen.update(new)
                    pending += new
        return found

    def _is_inner(self, root: Symbol, loop: Loop) -> bool:
        return any(target in loop.body and target is not loop.head for _, target, _ in self.moves(root))

    def _inputs(self, root: Symbol) -> list[Term]:
        """The terms whose differences between threads may show in a root."""
        terms = [self.context.varying if d.source == "lanes" else d.term for _, d in self.definitions(root)]
        for source, target, value in self.moves(root):
            terms.append(value)
            # Threads that go separate ways bring separate values.
            deciders = self.structure.deciders[source] - self.structure.deciders[target]
            terms += [node.condition.as_term() for node in deciders if node.condition]
        return terms

    def spread(self, term: Term) -> int:
        """An upper bound on how widely threads disagree on a term."""
        new: dict[Symbol, list[Term]] = {}
        pending = roots_of(term)
        while pending:
            if (root := pending.pop()) not in self._spreads:
                self._spreads[root], new[root] = WORKGROUP, self._inputs(root)
                pending += [inner for each in new[root] for inner in roots_of(each)]
        changed = True
        while changed:
            changed = False
            for root, inputs in reversed(new.items()):
                if (widest := max(map(self._known_spread, inputs), default=LANE)) > self._spreads[root]:
                    self._spreads[root], changed = widest, True
        return self._known_spread(term)

    def _known_spread(self, term: Term) -> int:
        return spread(substitute(term, {root: self._stand_in(root) for root in roots_of(term)}))

    def _stand_in(self, root: Symbol) -> Term:
        return atom(f"opaque root {int(root)} {self._spreads[root]}", (), root.bounds, self._spreads[root])
