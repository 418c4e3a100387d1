"""The unknowns that a run makes up, for cycle counts and for values that it does not track."""

from collections.abc import Hashable
from typing import NamedTuple

from asynclint.cfg.structure import Loop
from asynclint.symbolic.terms import Bounds, Divergence, Symbol, SymbolRole, new_symbol


class Home(NamedTuple):
    """What an unknown was made for."""

    purpose: Hashable = None
    loop: Loop | None = None  # each iteration of this gives it a new meaning
    wave: int = 0  # the first wave of the group that owns it


class Locals:
    """Gives the same unknown for the same purpose, so that a loop comes back to equal states."""

    def __init__(self) -> None:
        self._symbols: dict[Hashable, Symbol] = {}
        self._homes: dict[Symbol, Home] = {}
        self._within: dict[tuple[Loop, int], set[Symbol]] = {}

    def get(self, home: Home, role: SymbolRole, span: Bounds, divergence: Divergence) -> Symbol:
        key = (home.purpose, span, divergence, home.wave)
        if key not in self._symbols:
            symbol = self._symbols[key] = new_symbol(role, "a value that is not tracked", span, divergence)
            self._homes[symbol] = home
            loop = home.loop
            while loop is not None:
                self._within.setdefault((loop, home.wave), set()).add(symbol)
                loop = loop.parent
        return self._symbols[key]

    def home(self, symbol: Symbol) -> Home:
        """Returns an empty home for a symbol that this run did not make."""
        return self._homes.get(symbol, Home())

    def within(self, loop: Loop, wave: int) -> set[Symbol]:
        """Returns a group's unknowns in a loop, and in the loops inside it."""
        return self._within.get((loop, wave), set())
