"""Small changes to kernels: slips that may cause a race, and deletions that keep a failure."""

from dataclasses import replace
from typing import NamedTuple

from . import kernel as k


class Site(NamedTuple):
    path: tuple  # (field, position) pairs that lead from the kernel to a statement
    block: tuple
    counters: tuple  # of the enclosing loops

    @property
    def position(self):
        return self.path[-1][1]

    @property
    def statement(self):
        return self.block[self.position]


def sites(node, path=(), counters=()):
    if isinstance(node, k.For) and isinstance(node.start, int):
        counters += (k.Var(node.name),)
    for field in ("body", "otherwise", "functions"):
        block = getattr(node, field, ())
        for position, child in enumerate(block):
            if field != "functions":
                yield Site((*path, (field, position)), block, counters)
            yield from sites(child, (*path, (field, position)), counters)


def splice(node, path, new, length=1):
    """Puts the statements `new` in place of `length` statements."""
    (field, position), *rest = path
    block = getattr(node, field)
    if rest:
        new, length = (splice(block[position], rest, new, length),), 1
    return replace(node, **{field: (*block[:position], *new, *block[position + length :]) or (k.Idle(),)})


SYNCHRONIZATION = k.Wait | k.Mark | k.Barrier | k.Fence | k.Pin
SIMPLE = k.Transfer | k.Read | k.Store | k.Use | k.Wait | k.Mark | k.GlobalAccess | k.Pin


def drop(group, site):
    return ()


def loosen(group, site):
    wait = site.statement
    if wait.counter == "ds" and group.chip != "gfx1250":
        return ()  # scalar loads share this counter, so only 0 is reliable
    return (replace(wait, count=min(wait.count + group.dice.pick(1, 1, 1, 2), 62)),)


def wrong_counter(group, site):
    return (replace(site.statement, counter=group.dice.pick("mark", "vm", *group.counters())),)


def unfence(group, site):
    return (site.statement if site.statement.body else group.bare_barrier(),)


def guard(group, site):
    setup, condition = group.uniform_condition(site.counters)
    return (*setup, k.If(condition, (site.statement,)))


def guard_by_wave(group, site):
    return (k.If(group.wave_condition(), (site.statement,)),)


def guard_by_lane(group, site):
    return (k.If(group.lane_condition(), (site.statement,)),)


def add_neighbour(group, site):
    extra = group.dice.pick(k.Mark(), k.GlobalAccess(), k.GlobalAccess(store=True))
    return (extra, site.statement)


def flip_async(group, site):
    kind = site.statement.kind
    return (replace(site.statement, kind={"sync": "async", "async": "sync"}.get(kind, kind)),)


def repeat(group, site):
    return (replace(site.statement), site.statement)


def other_slot(group, site):
    view = site.statement.view
    if not isinstance(view, k.Row):
        return (site.statement,)
    slot = view.slot + 1
    if group.dice.chance(50):
        setup, condition = group.uniform_condition(site.counters)
        slot = slot if setup else k.Select(condition, view.slot, slot)
    return (replace(site.statement, view=k.Row(view.ring, slot % view.ring.slots)),)


def stray_access(group, site):
    ring = group.dice.pick(*group.rings)
    view, word = (
        k.Row(ring, group.dice.below(ring.slots)),
        group.dice.pick(0, ring.words - 1, 33 % ring.words),
    )
    return (group.dice.pick(k.Read, k.Store)(view, word), site.statement)


def outline(group, site):
    return (k.Call(group.function("helper", (), (site.statement,))),)


SLIPS = (
    *[(k.Wait, loosen)] * 4,
    *[(SYNCHRONIZATION, drop)] * 3,
    *[(SYNCHRONIZATION, guard)] * 3,
    (k.Wait, wrong_counter),
    (k.Barrier, unfence),
    (k.Barrier, unfence),
    (k.Wait | k.Mark | k.Transfer, guard_by_wave),
    (k.Wait | k.Mark | k.Use, guard_by_lane),
    (k.Transfer | k.Use, guard),
    (k.Wait | k.Transfer, add_neighbour),
    (k.Transfer, flip_async),
    (k.Transfer, repeat),
    (k.Transfer | k.Read, other_slot),
    (SYNCHRONIZATION, stray_access),
    (k.Wait | k.Mark, outline),
)


def swap(dice, kernel):
    """Exchanges two neighbours, or moves one of them into a split barrier."""
    pairs = [
        (site, site.block[site.position + 1])
        for site in sites(kernel)
        if site.position + 1 < len(site.block)
        and all(isinstance(s, SIMPLE | k.Barrier) for s in site.block[site.position : site.position + 2])
    ]
    if not pairs:
        return kernel
    site, second = dice.pick(*pairs)
    new = (second, site.statement)
    for barrier, other in (new, new[::-1]):
        if isinstance(barrier, k.Barrier) and barrier.kind == "split" and isinstance(other, SIMPLE):
            return splice(kernel, site.path, (replace(barrier, body=(*barrier.body, other)),), 2)
    return splice(kernel, site.path, new, 2)


def perturb(group, kernel):
    """One random slip. It keeps the kernel legal, and need not cause a race."""
    if group.dice.chance(20):
        return swap(group.dice, kernel)
    kinds, slip = group.dice.pick(*SLIPS)
    # The printer passes a callee only what it mentions itself, so calls do not nest.
    candidates = [
        site
        for site in sites(kernel)
        if isinstance(site.statement, kinds) and not (slip is outline and site.path[0][0] == "functions")
    ]
    if not candidates:
        return kernel
    site, known = group.dice.pick(*candidates), len(group.functions)
    kernel = splice(kernel, site.path, slip(group, site))
    return replace(kernel, functions=(*kernel.functions, *group.functions[known:]))


def shrink(kernel, still_fails):
    """Deletes statements and unwraps blocks for as long as the failure stays."""
    progress = True
    while progress:
        progress, position = False, 0
        while position < len(found := list(sites(kernel))):
            site = found[position]
            inner = [getattr(site.statement, field, ()) for field in ("body", "otherwise")]
            options = [] if site.block == (site.statement,) and isinstance(site.statement, k.Idle) else [()]
            candidates = (splice(kernel, site.path, new) for new in (*options, *filter(None, inner)))
            if smaller := next(filter(still_fails, candidates), None):
                kernel, progress = smaller, True
            else:
                position += 1
    return kernel
