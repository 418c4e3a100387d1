"""Pairs the allocations of the two sides, in the order of their first use."""

from collections.abc import Sequence

from asynclint.symbolic.substitution import permute
from asynclint.symbolic.terms import Atom, Poly, Symbol, Term, atoms_of
from asynclint.verify.events import Event
from asynclint.verify.trace import Carried, Item


def first_uses(items: Sequence[Item], own: set[Symbol]) -> list[Symbol]:
    found: dict[Symbol, None] = {}
    carried: dict[Atom, Carried] = {}
    followed: list[Carried] = []

    def use(term: Term) -> None:
        if not isinstance(term, Poly):
            return
        new = [each for each in term.symbols if each in carried or (each in own and each not in found)]
        # Where threads choose between allocations, the first thread's comes first.
        for part in (permute(term, 0), term) if len(new) > 1 else (term,) * len(new):
            for atom in atoms_of(part) if isinstance(part, Poly) else ():
                if isinstance(atom, Symbol) and atom in own:
                    found.setdefault(atom)
                elif atom in carried:
                    followed.append(carried.pop(atom))
                    use(followed[-1].initial)

    def visit(listed: Sequence[Item]) -> None:
        for item in listed:
            if isinstance(item, Event):
                for term in item.terms if item.kind != "assumption" else ():
                    use(term)
            else:
                carried.update({each.symbol: each for each in item.carried})
                visit(item.body)
            while followed and not isinstance(item, Event):
                use(followed.pop(0).following)

    visit(items)
    while followed:
        use(followed.pop(0).following)
    return list(found)
