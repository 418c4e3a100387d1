"""Integer terms in polynomial normal form, hash-consed so that equal means identical.

A term is an `int`, a `Lanes` vector with a known value for each thread, or a `Poly`: a sum of
products of atoms, whose coefficients are ints or vectors. An atom is an unknown, or an operation
that a polynomial cannot express. Sums and products of unknowns are assumed not to overflow.

Terms are shared between paths, and immutable. What holds on one path belongs in its `PathCondition`.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from functools import cache
from math import gcd, inf
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from asynclint.source.garbage import collect_leftovers, collecting_seldom

type Array = NDArray[np.int64]
type Bounds = tuple[float, float]  # inclusive; each an int or an infinity
UNBOUNDED: Bounds = (-inf, inf)


class Divergence(IntEnum):
    """The widest set of threads that is sure to agree on a value. Greater is safe; uniform is false."""

    WORKGROUP = 0
    WAVE = 1
    LANE = 2


WORKGROUP, WAVE, LANE = Divergence.WORKGROUP, Divergence.WAVE, Divergence.LANE
MAX_BITS = 512  # of the widest integer type
_MAX_PRODUCT = 256
_MAX_DEGREE = 8
_MAX_FLAGS = 6
_MAX_LOGIC_SPAN = 1024
_resets: list[Callable[[], None]] = []
_lock = threading.RLock()
_depth = 0


def memoized[Function: Callable[..., Any]](function: Function) -> Function:
    """Remembers results until the outermost `term_scope` ends."""
    cached = cache(function)
    _resets.append(cached.cache_clear)
    return cast(Function, cached)


@contextmanager
def term_scope() -> Iterator[None]:
    """Terms are only comparable within one scope. Leaving it frees them."""
    global _depth
    with _lock, collecting_seldom():
        if not _depth:
            collect_leftovers()
        _depth += 1
        try:
            yield
        finally:
            _depth -= 1
            if not _depth:
                for reset in _resets:
                    reset()


class Lanes:
    """A known value for each thread, as an array of waves by lanes. Never all equal."""

    __slots__ = ("array", "bounds", "divergence")

    def __init__(self, array: Array, span: Bounds, divergence: Divergence) -> None:
        self.array = array
        self.bounds = span
        self.divergence = divergence


Known = int | Lanes  # not a `type` statement, which `isinstance` refuses
_vectors: dict[tuple[bytes, int], Known] = {}
_atoms: dict[tuple[object, ...], Atom] = {}
_polys: dict[object, Poly] = {}
_resets += [_vectors.clear, _atoms.clear, _polys.clear]


def vector(array: NDArray[Any], shifted: Lanes | None = None, by: int = 0) -> Known:
    """Interns an array of waves by lanes. Saying that it is `shifted` plus `by` spares passes over it."""
    array = array.astype(np.int64, copy=False)
    key = (array.tobytes(), array.shape[1])
    found = _vectors.get(key)
    if found is None:
        if shifted and max(map(abs, shifted.bounds)) + abs(by) < 2**63:
            found = Lanes(array, (shifted.bounds[0] + by, shifted.bounds[1] + by), shifted.divergence)
        elif (low := array.item(array.argmin())) == (high := array.item(array.argmax())):
            found = low
        else:
            by_lane = array.item(0) != array.item(1) or array[:, 1:].tobytes() != array[:, :-1].tobytes()
            found = Lanes(array, (low, high), LANE if by_lane else WAVE)
        _vectors[key] = found
    return found


def signed(value: int, bits: int = 64) -> int:
    """Wraps a value to a signed integer of this width."""
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def raw(value: Known) -> Any:
    """What numpy takes for a known value."""
    return value.array if isinstance(value, Lanes) else signed(value)


class Atom(int):
    """A factor of a monomial. Its int value is a serial number, so monomials sort and hash fast."""

    kind: str
    args: tuple[Term, ...]
    bounds: Bounds
    divergence: Divergence
    symbols: tuple[Symbol, ...]
    depth: int
    opaque: bool  # it depends on something that no witness may choose
    term: Poly


SymbolRole = Literal[
    "argument",  # an input of the kernel, which a witness may choose
    "pointer",  # the address of global memory that the kernel is given
    "allocation",  # the address of an LDS allocation
    "variable",  # a block argument or a value defined at run time; the machine's state gives its value
    "cycle_count",  # counts the periods of a loop
    "data",  # read from memory that may change, and a witness may choose it
    "opaque",
]


class Symbol(Atom):
    """An unknown, or a variable."""

    role: SymbolRole
    name: str
    scale: int = 1  # the named value is this multiple of the symbol


type Monomial = tuple[Atom, ...]
type Parts = tuple[tuple[Monomial, Known], ...]


class Poly:
    """A constant plus monomials with known coefficients. `parts` is sorted, and never empty."""

    __slots__ = ("_bounds", "constant", "depth", "divergence", "opaque", "parts", "symbols")

    def __init__(self, parts: Parts, constant: Known) -> None:
        self.parts = parts
        self.constant = constant
        self._bounds: Bounds | None = None
        atoms = [atom for monomial, _ in parts for atom in monomial]
        if len(atoms) == 1:
            self.symbols = atoms[0].symbols
            self.depth, self.opaque, widest = atoms[0].depth, atoms[0].opaque, atoms[0].divergence
        else:
            self.symbols = tuple(sorted({symbol for atom in atoms for symbol in atom.symbols}))
            self.depth = max([atom.depth for atom in atoms])
            self.opaque = any(atom.opaque for atom in atoms)
            widest = max([atom.divergence for atom in atoms])
        for _, factor in parts:
            if isinstance(factor, Lanes):
                widest = max(widest, factor.divergence)
        self.divergence: Divergence = (
            max(widest, constant.divergence) if isinstance(constant, Lanes) else widest
        )

    @property
    def bounds(self) -> Bounds:
        if self._bounds is None:
            low, high = bounds(self.constant)
            for monomial, factor in self.parts:
                span = bounds(factor)
                for atom in monomial:
                    span = multiply_bounds(span, atom.bounds)
                low, high = low + span[0], high + span[1]
            is_logic = 1 < high - low <= _MAX_LOGIC_SPAN
            self._bounds = (self._tabulated() if is_logic else None) or (low, high)
        return self._bounds

    def _tabulated(self) -> Bounds | None:
        """The exact bounds of a polynomial in a few truth values, from its truth table."""
        flags = sorted({atom for monomial, _ in self.parts for atom in monomial})
        if len(flags) > _MAX_FLAGS or any(flag.bounds != (0, 1) for flag in flags):
            return None
        rows = (*self.parts, ((), self.constant))
        if any(max(map(abs, bounds(factor))) > _MAX_LOGIC_SPAN for _, factor in rows):
            return None
        threads = next((factor.array.shape for _, factor in rows if isinstance(factor, Lanes)), ())
        table = np.zeros((2,) * len(flags) + threads, np.int32)
        for monomial, factor in rows:
            table[tuple(1 if flag in monomial else slice(None) for flag in flags)] += raw(factor)
        return int(table.min()), int(table.max())

    @property
    def atom(self) -> Atom | None:
        """The atom that is this whole term, if one is."""
        first = self.parts[0][0][0]
        return first if first.term is self else None


Term = int | Lanes | Poly


def bounds(term: Term) -> Bounds:
    return (term, term) if isinstance(term, int) else term.bounds


def divergence(term: Term) -> Divergence:
    return WORKGROUP if isinstance(term, int) else term.divergence


def symbols(term: Term) -> tuple[Symbol, ...]:
    return term.symbols if isinstance(term, Poly) else ()


def multiply_bounds(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y if x and y else 0 for x in a for y in b]
    low, high = min(corners), max(corners)
    return (low if low > -(2**200) else -inf, high if high < 2**200 else inf)


def poly(parts: Mapping[Monomial, Known], constant: Known) -> Term:
    return _intern(tuple(sorted([part for part in parts.items() if part[1] != 0])), constant)


def _intern(parts: Parts, constant: Known) -> Term:
    if not parts:
        return constant
    key = (parts, constant)
    found = _polys.get(key)
    if found is None:
        found = _polys[key] = Poly(parts, constant)
    return found


def _finish(new: Atom, key: tuple[object, ...]) -> None:
    _atoms[key] = new
    new.term = cast(Poly, _intern((((new,), 1),), 0))


def new_symbol(
    role: SymbolRole, name: str, span: Bounds = UNBOUNDED, level: Divergence = WORKGROUP
) -> Symbol:
    """Makes a symbol that is distinct from all others."""
    new = Symbol(len(_atoms))
    new.kind, new.args, new.bounds, new.divergence, new.depth = "symbol", (), span, level, 0
    new.symbols, new.opaque, new.role, new.name = (new,), role == "opaque", role, name
    _finish(new, ("symbol", int(new)))
    return new


def atom(
    kind: str, args: tuple[Term, ...], span: Bounds = UNBOUNDED, level: Divergence | None = None
) -> Term:
    """Interns the operation `kind` on `args`, unsimplified. By default it diverges as its operands do."""
    if span[0] == span[1]:
        return int(span[0])
    key = (kind, span, level, *args)
    if key not in _atoms:
        inner = [arg for arg in args if isinstance(arg, Poly)]
        new = Atom(len(_atoms))
        new.kind, new.args, new.bounds = kind, args, span
        new.divergence = max(map(divergence, args), default=WORKGROUP) if level is None else level
        new.symbols = tuple(sorted({symbol for arg in inner for symbol in arg.symbols}))
        new.depth = 1 + max((arg.depth for arg in inner), default=0)
        new.opaque = kind.startswith("opaque") or any(arg.opaque for arg in inner)
        _finish(new, key)
    return _atoms[key].term


def _plus(a: Known, b: Known) -> Known:
    return a + b if isinstance(a, int) and isinstance(b, int) else cast(Known, add(a, b))


def _times(a: Known, b: Known) -> Known:
    if isinstance(a, int) and isinstance(b, int):
        product = a * b
        return product if product.bit_length() < 130 else signed(product)
    return cast(Known, mul(a, b))


def add(a: Term, b: Term) -> Term:
    if isinstance(a, int):
        return a + b if isinstance(b, int) else _add(b, a) if a else b
    return _add(a, b) if b != 0 else a


@memoized
def _add(a: Lanes | Poly, b: Term) -> Term:
    if isinstance(a, Lanes):
        if isinstance(b, int):
            return vector(a.array + raw(b), a, b)
        return _add(b, a) if isinstance(b, Poly) else vector(a.array + b.array)
    if not isinstance(b, Poly):
        return _intern(a.parts, _plus(a.constant, b))
    parts = dict(a.parts)
    for monomial, factor in b.parts:
        parts[monomial] = _plus(parts[monomial], factor) if monomial in parts else factor
    return poly(parts, _plus(a.constant, b.constant))


def mul(a: Term, b: Term) -> Term:
    if isinstance(a, int):
        if isinstance(b, int):
            product = a * b
            return product if product.bit_length() <= MAX_BITS else signed(product, MAX_BITS)
        a, b = b, a
    return a if b == 1 else 0 if b == 0 else _mul(a, b)


@memoized
def _mul(a: Lanes | Poly, b: Term) -> Term:
    if isinstance(a, Lanes):
        return _mul(b, a) if isinstance(b, Poly) else vector(a.array * raw(b))
    if not isinstance(b, Poly):
        return poly({monomial: _times(factor, b) for monomial, factor in a.parts}, _times(a.constant, b))
    degree = sum(max(len(monomial) for monomial, _ in side.parts) for side in (a, b))
    if len(a.parts) * len(b.parts) > _MAX_PRODUCT or degree > _MAX_DEGREE:
        return atom("product", (a, b), multiply_bounds(a.bounds, b.bounds))
    parts: dict[Monomial, Known] = {}
    for left, left_factor in (*a.parts, ((), a.constant)):
        for right, right_factor in (*b.parts, ((), b.constant)):
            # A truth value is its own square.
            monomial = tuple(sorted(left + tuple(x for x in right if x not in left or x.bounds != (0, 1))))
            parts[monomial] = _plus(parts.get(monomial, 0), _times(left_factor, right_factor))
    constant = parts.pop(())
    return poly(parts, constant)


def sub(a: Term, b: Term) -> Term:
    return add(a, mul(b, -1))


def total(terms: Iterable[Term]) -> Term:
    result: Term = 0
    for term in terms:
        result = add(result, term)
    return result


def product_of(terms: Iterable[Term]) -> Term:
    result: Term = 1
    for term in terms:
        result = mul(result, term)
    return result


def monomial_term(monomial: Monomial) -> Poly:
    return cast(Poly, _intern(((monomial, 1),), 0))


def split_constant(term: Term) -> tuple[Term, Known]:
    """The unknown part of a term, and the known part."""
    return (_intern(term.parts, 0), term.constant) if isinstance(term, Poly) else (0, term)


@memoized
def content(value: Known) -> int:
    """The greatest common divisor of a known value's lanes."""
    return abs(value) if isinstance(value, int) else int(np.gcd.reduce(value.array, axis=None))


@memoized
def linear_form(term: Poly) -> tuple[int, Poly] | None:
    """Writes the unknown part as `factor * form`, with `form` primitive and led by a positive part."""
    factors = [factor for _, factor in term.parts if isinstance(factor, int)]
    if len(factors) != len(term.parts):
        return None
    common = gcd(*factors) * (1 if factors[0] > 0 else -1)
    parts = tuple((part[0], factor // common) for part, factor in zip(term.parts, factors, strict=True))
    return common, cast(Poly, _intern(parts, 0))


@memoized
def atoms_of(term: Poly) -> tuple[Atom, ...]:
    """Every atom in a term, each after those inside it."""
    found: dict[Atom, None] = {}
    for monomial, _ in term.parts:
        for factor in monomial:
            for arg in factor.args:
                if isinstance(arg, Poly):
                    found.update(dict.fromkeys(atoms_of(arg)))
            found[factor] = None
    return tuple(found)
