"""Tells whether a race is on bytes outside the view that an ordinary access indexes."""

from asynclint.analysis.prove import Witnessed
from asynclint.ir.effects import Access
from asynclint.ir.values import View
from asynclint.semantics.context import Context
from asynclint.symbolic.substitution import substitute
from asynclint.symbolic.terms import Poly, sub
from asynclint.symbolic.threads import lowest


def views_of(context: Context) -> dict[object, View]:
    """The view that each op accesses, if it has only one."""
    found: dict[object, list[View]] = {}
    for instruction, effects in context.effects.items():
        if any(isinstance(effect, Access) for effect in effects):
            values = map(context.values.get, instruction.known_operands())
            found.setdefault(instruction.op, []).extend(each for each in values if isinstance(each, View))
    return {op: views[0] for op, views in found.items() if len(set(views)) == 1}


def _first_byte(found: Witnessed, access: Access, view: View, touched: int) -> int | None:
    """The number of the view's first byte, in the run in which a wave touches these bytes."""
    layout, base = found.replay.layout, view.address([])
    if isinstance(address := substitute(base, layout.addresses), int):
        slot = layout.slot_of(lowest(touched))
        return address - slot.base + slot.origin
    # The view moves. Its place follows from the offsets, if the wave touches both the first and the last.
    starts, ends = [], []
    for piece in access.pieces:
        if isinstance(offsets := sub(piece.address, base), Poly):
            return None
        own = layout.threads.array(offsets)[found.occurrence.wave]
        starts.append(int(own.min()))
        ends.append(int(own.max()) + piece.width)
    is_whole = touched.bit_length() - lowest(touched) == max(ends) - min(starts)
    return lowest(touched) - min(starts) if is_whole else None


def leaves_view(found: Witnessed, view: View | None) -> bool:
    """Whether all the bytes of a race lie outside the view of its later access."""
    seen, trace = found.occurrence, found.replay.record.trace
    access = seen.hazard.effect
    if view is None or not isinstance(access, Access) or seen.entry is None or seen.other_wave is None:
        return False
    extent = 1
    for size, stride in zip(view.sizes, view.strides, strict=True):
        if not isinstance(size, int) or not isinstance(stride, int) or size < 1 or stride < 0:
            return False
        extent += (size - 1) * stride
    # The access is traced just after its race, once for each place that it touches.
    touched = 0
    for event in trace[seen.time : seen.time + len(access.pieces)]:
        if event.effect is not access or event.touch is None:
            break
        touched |= event.touch.footprint.of_wave(seen.wave)
    shared = touched & seen.entry.touch.footprint.of_wave(seen.other_wave)
    if not shared or (first := _first_byte(found, access, view, touched)) is None:
        return False
    from_first = shared >> max(first, 0)
    return not from_first or max(first, 0) + lowest(from_first) >= first + extent * view.type.element.size
