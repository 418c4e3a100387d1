"""Says how the two sides differ, and what the likely cause is."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from asynclint.ir.values import identity_strides
from asynclint.semantics.tensor import read_field
from asynclint.source.operations import Operation
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Lanes, Poly, Symbol, Term, mul, sub, symbols
from asynclint.verify.descriptors import fields_in, oddity
from asynclint.verify.events import LDS_ADDRESS, NOWHERE, SOURCE, Event, Place, dropped
from asynclint.verify.matching import Difference
from asynclint.verify.trace import Item
from asynclint.verify.witness import SPACING, Shown


class Account(NamedTuple):
    message: str
    op: Operation | None  # in AFTER; None if it is gone
    cause: str = ""
    near: Operation | None = None  # what follows the op that is gone


def _leading(term: Term) -> int:
    known = term.parts[-1][1] if isinstance(term, Poly) else term
    return int(known.array.flat[abs(known.array).argmax()]) if isinstance(known, Lanes) else known


def _ratio(multiple: Term, unit: Term) -> int | None:
    factor = _leading(multiple) // _leading(unit) if unit != 0 else 0
    return factor if mul(unit, factor) == multiple else None


def _causes(place: Place, other: Place, other_name: str, gap: Term) -> Iterator[str]:
    """The slips that would move an address by exactly `gap`, likeliest first."""
    view, indices, size = place.view, place.indices, place.view.type.element.size
    right = view.address(indices)

    def explains(**changed: object) -> bool:
        return sub(replace(view, **changed).address(indices), right) == gap  # type: ignore[arg-type]

    rank, theirs = len(view.strides), other.view.strides
    for strides in (theirs[:rank], theirs[-rank:]):
        if len(strides) == rank and explains(strides=strides):
            wrong = [a for a, b in zip(strides, view.strides, strict=True) if a != b]
            one = len(wrong) == 1 and isinstance(wrong[0], int)
            yield (
                f"uses stride {wrong[0]}, which is the {other_name}'s"
                if one
                else f"uses the {other_name}'s strides"
            )
    if explains(offset=0):
        yield "leaves out the view's offset"
    if explains(strides=identity_strides(view.sizes)):
        yield "ignores the view's strides, and takes it to be dense"
    if any("aligned pointer" in each.name for each in symbols(gap)):
        yield "starts from the descriptor's allocated pointer, not its aligned one"
    for dimension, (index, stride) in enumerate(zip(indices, view.strides, strict=False)):
        if isinstance(stride, int) and not isinstance(index, int) and (more := _ratio(gap, mul(index, size))):
            yield f"uses stride {stride + more} in dimension {dimension}, whose stride is {stride}"
    if not isinstance(gap, int) and (more := _ratio(gap, view.element_offset(indices))):
        yield f"steps by {size + more} bytes for each element of {size}"


def likely_cause(difference: Difference) -> str:
    """Of a wrong address, from the terms over all inputs."""
    ours, theirs, field = difference.ours, difference.theirs, difference.field
    if not isinstance(ours, Event) or not isinstance(theirs, Event) or field is None:
        return ""
    if any("undefined" in each.name for each in symbols(theirs.terms[field]) if each.role == "opaque"):
        return "comes from a poison value, which may be anything"
    if ours.kind == "tensor":
        return ""

    def value(term: Term) -> Term:
        term = substitute(term, difference.values)
        choice = term.atom if isinstance(term, Poly) else None
        return choice.args[1] if choice and choice.kind == "select" and choice.args[2] == NOWHERE else term

    gap = sub(value(theirs.terms[field]), value(ours.terms[field]))
    if field < len(ours.places):
        place, other = (ours.places[n].mapped(value) for n in (field, 1 - field))
        if cause := next(_causes(place, other, "source" if field else "destination", gap), ""):
            return cause
    if isinstance(gap, int) and gap and ours.names[field] in (SOURCE, LDS_ADDRESS):
        return f"is always {abs(gap):,} bytes too {'high' if gap > 0 else 'low'}"
    return ""


def _address(value: Term, bases: dict[Symbol, Term]) -> str:
    if not isinstance(value, int):
        return "an address that depends on run-time values"
    if dropped(value) == NOWHERE:
        return "masked off"
    for base, start in bases.items():
        if isinstance(start, int) and abs(value - start) < SPACING[base.role] // 2:
            return f"{base.name} {'-' if value < start else '+'} {abs(value - start)}"
    return str(value)


def label_of(item: Item) -> str:
    return item.label if isinstance(item, Event) else "a loop"


class Narrator:
    def __init__(self, line: Callable[[Operation], int], bases: dict[Symbol, Term]) -> None:
        self._line = line
        self._bases = bases

    def where(self, item: Item) -> str:
        return f"line {self._line(item.op)} of BEFORE"

    def _shown(self, name: str, value: Term) -> str:
        if name in (SOURCE, LDS_ADDRESS):
            return _address(value, self._bases)
        return str(value) if isinstance(value, int) else "a run-time value"

    def _field(self, shown: Shown, ours: Event, theirs: Event, field: int) -> Account:
        first, second = ([shown.value(term) for term in each.terms] for each in (ours, theirs))
        name, want, got, cause = ours.names[field], first[field], second[field], ""
        if ours.kind == "tensor":
            for part, name in fields_in(field, first).items():  # noqa: B007
                if (want := read_field(first, part)) != (got := read_field(second, part)):
                    known = oddity(part, first, second)
                    cause = f"this is a known oddity of upstream's lowering: {known}" if known else ""
                    break
        message = (
            f"the {name} is {self._shown(name, got)}, but {self._shown(name, want)} at {self.where(ours)}"
        )
        if field < len(ours.places):
            indices = [shown.value(index) for index in ours.places[field].indices]
            if indices and all(isinstance(each, int) for each in indices):
                message += f", for the indices {indices}"
        return Account(message, theirs.op, cause)

    def mismatch(self, shown: Shown, proof: Difference) -> Account:
        found = shown.difference
        ours, theirs = found.ours, found.theirs
        if ours is None or (theirs and found.is_extra and not found.is_missing):
            assert theirs is not None
            return Account(f"this is {label_of(theirs)}, and BEFORE runs none at this point", theirs.op)
        if theirs is None or (found.is_missing and not found.is_extra):
            message = f"AFTER does not run {label_of(ours)} that {self.where(ours)} runs"
            return Account(message, None, near=theirs.op if theirs else None)
        if found.field is None:
            message = f"this is {label_of(theirs)}, but {self.where(ours)} has {label_of(ours)} at this point"
            if isinstance(ours, Event) and ours.label.replace("an async", "a non-async") == label_of(theirs):
                return Account(message, theirs.op, "the async flag is lost")
            return Account(message, theirs.op, "the order has changed" * found.is_missing)
        if not isinstance(ours, Event) or not isinstance(theirs, Event):
            return Account(f"this loop ends in another iteration than that at {self.where(ours)}", theirs.op)
        account = self._field(shown, ours, theirs, found.field)
        is_same = proof.field == found.field and proof.theirs is not None and proof.theirs.op is theirs.op
        cause = likely_cause(proof) if is_same else ""
        return account._replace(cause=f"it {cause}") if cause else account

    def doubt(self, proof: Difference) -> Account:
        """Where the proof stopped."""
        ours, theirs = proof.ours, proof.theirs
        if ours is None or theirs is None:
            item = ours or theirs
            assert item is not None
            place = f"at {self.where(item)}" if ours else "here"
            return Account(
                f"no partner was found for {label_of(item)} {place}", theirs.op if theirs else None
            )
        if proof.field is not None:
            name = ours.names[proof.field] if isinstance(ours, Event) else "number of iterations"
            return Account(f"the {name} could not be proved equal to that at {self.where(ours)}", theirs.op)
        message = f"{label_of(theirs)} could not be paired with {label_of(ours)} at {self.where(ours)}"
        return Account(message, theirs.op)
