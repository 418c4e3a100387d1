"""Kernels for the checks that are off by default: with no transfer, and with LDS that is left unwritten."""

from . import kernel as k
from .edits import perturb
from .kernel import If, Op, Row, Var
from .parts import LANE, LIMIT, TID, WAVE, M, N


def _peer(group):
    """Another thread's number."""
    threads = group.threads
    return group.dice.pick(
        (TID + group.size) % threads, TID, (threads - 1) - TID, (TID * 3 + 1) % threads, LANE
    )


def staged(group):
    """Tiles go through registers into a ring of one or two slots."""
    dice, width = group.dice, group.dice.pick(1, 1, 2, 4)
    ring = group.ring(dice.pick(1, 2), group.threads * width)

    def store(tile):
        each = k.Store(Row(ring, tile % ring.slots), TID * width, width)
        return (
            If(dice.pick(group.lane_condition, group.wave_condition)(), (each,)) if dice.chance(15) else each
        )

    def read(tile):
        into = group.hold() if dice.chance(40) else None
        return k.Read(Row(ring, tile % ring.slots), _peer(group) * width, dice.pick(width, 1), into)

    def step(tile):
        # With two slots, the next step's barrier also parts this read from the store that follows that.
        reuse = group.barrier(dice.chance(70)) if ring.slots == 1 or dice.chance(20) else []
        return store(tile), *group.barrier(dice.chance(85)), read(tile), *reuse

    if dice.chance(70):
        body = (k.For("tile", 0, dice.pick(N, N, 5), 1, step(Var("tile"))),)
    else:
        body = tuple(statement for tile in range(dice.between(1, 3)) for statement in step(tile))
    kernel = group.finish(body, family="staged")
    for _ in range(dice.pick(0, 0, 1, 1, 2)):
        kernel = perturb(group, kernel)
    return kernel


def _mask(group):
    """Gives, for a thread's number, whether that thread writes."""
    bound, wave, size = group.dice.between(1, group.threads), group.dice.below(group.waves), group.size
    return group.dice.pick(
        lambda thread: thread < LIMIT,
        lambda thread: thread < bound,
        lambda thread: Op("ult", thread % size, LIMIT),
        lambda thread: Op("ne", thread // size, wave),
        lambda thread: thread // size < M,
        lambda thread: Op("eq", thread & 1, 0),
        lambda thread: thread < group.threads,
    )


def _fill(group, view, mask, width, pitch):
    """Each thread's words, where the mask holds, and perhaps zeros in the others."""
    dice, own = group.dice, TID * pitch
    zeros = (k.Store(view, own, width),) if dice.chance(25) else ()
    if group.chip == "gfx1250" and dice.chance(70):
        if not zeros and dice.chance(50):
            return k.Transfer("lanes", view, own, 0, own, width, mask(TID))
        write = k.Transfer("lanes", view, own, 0, own, width)
    elif group.chip != "gfx1250" and pitch == 1 and dice.chance(70):
        write = k.Transfer("async", view, WAVE * group.size, 0, TID)
    else:
        write = k.Store(view, own, width)
    return If(mask(TID), (write,), zeros)


def _take(group, view, mask, width, pitch):
    """A read whose value is used, dropped, or kept under the writer's mask or under another."""
    dice, peer = group.dice, _peer(group)
    into = group.hold() if dice.chance(30) else None
    index, span = peer * pitch, dice.pick(width, pitch)
    if pitch > width and dice.chance(25):
        index, span = index + width, 1  # the padding
    guard = dice.pick(mask(peer), mask(peer), mask(peer), mask(TID), _mask(group)(peer))
    match dice.pick("used", "selected", "selected", "guarded", "used later", "dropped"):
        case "selected":
            return (k.Read(view, index, span, into, keep=guard),)
        case "guarded":
            return (If(guard, (k.Read(view, index, span, into),)),)
        case "used later":  # the second read replaces the value, so only the guarded use sees the first
            into = into or group.hold()
            zero = k.Read(view, index, span, into, keep=Op("ne", TID, TID))
            return k.Read(view, index, span, into), If(guard, (k.Use(into),)), zero
        case "dropped":
            return (k.Read(view, index, span, is_dropped=True),)
    return (k.Read(view, index, span, into),)


def unwritten(group):
    """It has no race. A mask leaves words of a slot unwritten, or a loop reads a slot before its turn."""
    dice, width = group.dice, group.dice.pick(1, 1, 2)
    shape = _mask(group), width, width * dice.pick(1, 1, 1, 2)
    ring = group.ring(2, group.threads * shape[2])

    def step(written, read):
        publish = k.Mark(), k.Wait("mark", 0), k.Barrier()
        return (
            _fill(group, Row(ring, written), *shape),
            *publish,
            *_take(group, Row(ring, read), *shape),
            k.Barrier(),
        )

    tile = Var("tile")
    match dice.pick("once", "once", "loop", "lagging"):
        case "once":
            body = step(0, 0)
        case "loop":
            body = (k.For("tile", 0, dice.pick(N, 3), 1, step(tile % 2, tile % 2)),)
        case _:
            first = step(1, 1) if dice.chance(70) else ()
            body = *first, k.For("tile", 0, dice.pick(N, 3), 1, step(tile % 2, (tile + 1) % 2))
    return group.finish(body, family="unwritten")


STAGINGS = {family.__name__: family for family in (staged, unwritten)}
