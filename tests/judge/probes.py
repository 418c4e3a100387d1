"""Short kernels whose safety turns on one value, pointer, flag, launch, count or barrier."""
# Names in capitals are expressions, not constants.
# ruff: noqa: SIM300

from . import kernel as k
from .conditions import Number, changed, comparison, condition_pair
from .edits import perturb
from .kernel import If, Let, Op, Row, Var
from .parts import LANE, TID, WAVE, M, N

SHARED_WORDS = 4096  # where waves hand over global memory, clear of the words that they end by storing


class Probe:
    """One ring of two slots, of which each wave fills its own part."""

    def __init__(self, group, family):
        self.group, self.dice, self.family = group, group.dice, family
        group.pooled = False
        if family == "launches":
            group.resize((self.dice.pick(2, 4, 6, 8, 8, 12) * group.size, 1, 1))
        elif family in ("flags", "ordering") or self.dice.chance(70):
            group.resize((2 * group.size, 1, 1))
        self.ring = group.ring(2, group.waves * group.size)
        self.kind = "lanes" if group.chip == "gfx1250" else "async"
        self.neighbour = (TID + group.size) % self.ring.words

    def fill(self, slot=0, part=WAVE, column=TID):
        start = part * self.group.size
        index = start + LANE if self.kind == "lanes" else start
        return k.Transfer(self.kind, Row(self.ring, slot), index, 0, column)

    def issue(self, *where):
        return self.fill(*where), k.Mark()

    def drain(self):
        return k.Wait("mark", 0)

    def read(self, index, slot=0):
        return k.Read(Row(self.ring, slot), index)

    def consume(self):
        reads = (self.read(TID),) if self.dice.chance(50) else (k.Barrier(), self.read(self.neighbour))
        return *reads, self.drain()

    def word(self):
        bits = self.dice.pick(32, 32, 32, 8, 16, 64, 64)
        return Number(k.Argument("word"), bits), [("word", bits)]

    def finish(self, body, arguments=(), **rest):
        return self.group.finish(body, arguments, family=self.family, **rest)


def values(probe):
    """The transfer runs under one condition and its wait under another, or bits choose the slots."""
    dice, (word, arguments) = probe.dice, probe.word()
    head = [k.Assume(comparison(dice)(dice.pick(word, changed(dice, word))))] if dice.chance(20) else []
    starts, waits = condition_pair(dice, word, word)
    match dice.pick("guards", "guards", "guards", "nested", "leak", "slots", "bit"):
        case "leak":  # the two divisions agree only inside the first branch
            shift = dice.pick(1, 3)
            test = comparison(dice)
            inner = If(test(word.op("divui", 1 << shift)), (k.Barrier(),))
            waits = dice.pick(test, lambda row: row.op("ne", -1).expr)(word.op("shrsi", shift))
            first = If(word.op("sge", 0).expr, (inner,))
            body = first, *probe.issue(), If(waits, (probe.drain(),)), *probe.consume()
        case "guards":
            body = If(starts, probe.issue()), If(waits, (probe.drain(),)), *probe.consume()
        case "nested":  # what the outer branch tells about the word holds only inside it
            inner = If(comparison(dice)(word), (If(waits, (probe.drain(),)),), (k.Idle(),))
            after = [If(waits, (probe.drain(),))] * dice.chance(60)
            body = If(starts, probe.issue()), inner, *after, *probe.consume()
        case "slots":
            read = probe.read(TID, k.Select(waits, 1, 0))
            body = *probe.issue(k.Select(starts, 0, 1)), read, probe.drain()
        case _:
            number = changed(dice, word)
            first, second = (each.resized(64, False).expr & 1 for each in (number, changed(dice, number)))
            body = *probe.issue(first), probe.read(TID, second ^ 1), probe.drain()
    return probe.finish((*head, *body), arguments)


def fields(probe):
    """Two loads from one word, of any widths. A store between them may change it."""
    dice, (word, arguments) = probe.dice, probe.word()
    private, stores = dice.pick((False, False), (False, False), (False, True), (False, True), (True, True))
    base = WAVE * 8 if stores and not private and probe.group.waves > 1 else dice.pick(0, 4)

    def load(name, bits):
        offset = base + dice.pick(0, 0, 0, 4 - bits // 8)
        return k.LoadField(name, offset, bits, private), Number(Var(name), bits)

    bits = dice.pick(32, 16, 8)
    (load_first, first), (load_second, second) = (
        load("first", bits),
        load("second", dice.pick(bits, 32, 16, 8)),
    )
    head = [k.StoreField(word.resized(32, True).expr, base, 32, True)] if private else []
    between = []
    if stores:
        width = dice.pick(bits, bits, 8, 32)
        value = dice.pick(first.op("xori", 1), first.op("shrui", 1), first.op("andi", 0), first)
        between = [
            k.StoreField(value.resized(width, True).expr, base + dice.pick(0, 0, 0, 4), width, private)
        ]
    starts, waits = condition_pair(dice, first, second)
    body = load_first, If(starts, probe.issue()), *between, load_second, If(waits, (probe.drain(),))
    return probe.finish((*head, *body, *probe.consume()), arguments)


def pointers(probe):
    """Reads through a generic pointer that is selected, carried by a branch or a loop, or passed on."""
    group, dice, words = probe.group, probe.dice, probe.ring.words
    pointer, start = Var("pointer"), k.Generic(probe.ring)
    other = dice.pick(k.Advance(start, words), k.Generic())
    condition = dice.pick(N > 2, Op("eq", M, 1))
    index, barrier = dice.pick((TID, ()), (probe.neighbour, (k.Barrier(),)))
    read = k.Read(k.Advance(pointer, 0), index)
    match dice.pick("selected", "branch", "loop", "swapped", "passed"):
        case "selected":
            reads = Let("pointer", k.Select(condition, start, other)), read
        case "branch":
            reads = Let("pointer", start), If(condition, (Let("pointer", other),)), read
        case "loop":
            reads = (
                Let("pointer", start),
                k.For("i", 0, 2, 1, (read, Let("pointer", k.Advance(pointer, words)))),
            )
        case "swapped":
            reads = Let("pointer", other), k.For("i", 0, N, 1, (read, Let("pointer", start)))
        case _:
            reads = (
                k.Call(group.function("read", ("pointer",), (read,)), (k.Select(condition, start, other),)),
            )
    wait = k.Wait("mark", dice.pick(0, 0, 1, 2))
    return probe.finish((*probe.issue(1), *probe.issue(0), wait, *barrier, *reads, probe.drain()))


def flags(probe):
    """One wave hands its part of a slot to the other through a flag in LDS."""
    dice = probe.dice
    producer = dice.pick(0, 1)
    read = probe.read(probe.neighbour)
    handover = dice.pick(*[(probe.drain(), k.Signal("set"))] * 2, (k.Signal("set"), probe.drain()))
    peek, seen = k.Signal("peek", "seen"), Op("ne", Var("seen"), 0, 32)
    consumer = dice.pick(
        (k.Signal("await"), read),
        (k.Signal("await"), read),
        (read, k.Signal("await")),
        (peek, If(seen, (read,))),
        (peek, If(seen, (k.Idle(),), (read,))),
    )
    head = If(Op("eq", WAVE, 0), (k.Signal("clear"),)), k.Barrier(dice.pick(*k.FENCED_BARRIERS))
    return probe.finish((*head, If(Op("eq", WAVE, producer), (*probe.issue(), *handover), consumer)))


def launches(probe):
    """A fault may need more waves than some launch has, or than a checker would guess."""
    dice, group = probe.dice, probe.group
    limit = dice.pick(2, 4, 4, 8, 16)
    match dice.pick("wraps", "waits", "starts"):
        case "wraps":
            body = *probe.issue(0, WAVE % limit), probe.drain()
        case "waits":
            body = *probe.issue(), If(WAVE < limit, (probe.drain(),))
        case _:
            body = (
                If(WAVE >= min(limit, group.waves - 1), probe.issue()),
                *[probe.drain()] * dice.chance(50),
            )
    body = (*body, *probe.consume())
    if dice.chance(50):
        return probe.finish(body, is_bounded=True)
    sizes = (group.threads, dice.between(1, group.waves) * group.size)
    return probe.finish(body, launches=sizes[:: dice.pick(1, -1)])


def counts(probe):
    """Leans on a count of ordinary accesses, a use or the backend's own wait, and may pin it."""
    dice, group = probe.dice, probe.group

    def pin():
        return [k.Pin()] * dice.chance(50)

    if probe.kind == "async" and dice.chance(30):
        probe.kind = "sync"
    counter = k.COUNTER[probe.kind]
    traffic = [k.GlobalAccess(dice.chance(40), TID + 1024 * (n + 1)) for n in range(dice.pick(0, 1, 1, 2))]
    later = [probe.fill(1)] * dice.chance(40)
    count = len(later) + dice.pick(0, *[len(traffic) * (counter == "vm")] * 3, len(traffic) + 1)
    wait = [group.wait(counter, count)] * (probe.kind != "sync" or dice.chance(60))
    barrier, index = dice.pick(([], TID), ([group.bare_barrier()], probe.neighbour))
    held, spare = group.hold(), Row(group.ring(1, probe.ring.words), 0)
    endings = [[k.Use(held), *pin()], [k.Use(held), k.GlobalAccess(True)], [k.Store(spare, TID, 1, held)]]
    endings.append([group.wait("ds", 0)])
    if group.chip == "gfx1250":
        endings += [[*pin(), k.Read(spare, TID, 1, group.hold()), group.wait("ds", dice.pick(1, 1, 2))]] * 2
    first = (
        probe.fill(),
        *later,
        *pin(),
        *traffic,
        *wait,
        *barrier,
        k.Read(Row(probe.ring, 0), index, 1, held),
    )
    refill = (*dice.pick(*endings), *[group.bare_barrier()] * len(barrier), probe.fill())
    return probe.finish((*first, *refill[: None if dice.chance(70) else 0], group.wait(counter, 0)))


def ordering(probe):
    """Barriers and waits that no transfer into LDS needs, but global memory or atomics do."""
    dice, group = probe.dice, probe.group
    counter = k.COUNTER[probe.kind]
    mine, theirs = TID + SHARED_WORDS, probe.neighbour + SHARED_WORDS
    barrier = dice.pick(*[[k.Barrier(kind)] for kind in ("lds", *k.FENCED_BARRIERS)], group.barrier())
    drain = dice.pick([group.wait("vm", 0)], [k.Fence("release")], [])
    match dice.pick("publish", "reuse", "atomics", "stores", "source", "source"):
        case "publish":
            more = k.GlobalAccess(True, mine), *drain, *barrier, k.GlobalAccess(False, theirs)
        case "reuse":
            more = k.GlobalAccess(False, theirs), *drain, *barrier, k.GlobalAccess(True, mine)
        case "atomics":
            cell = Row(group.ring(1, 4), 0)
            more = If(Op("eq", TID, 0), (k.Atomic("assign", cell, 0),)), *barrier, k.Atomic("addf", cell, 0)
        case "stores":
            spare = Row(group.ring(1, probe.ring.words), 0)
            more = k.Store(spare, TID), *barrier, k.Store(spare, probe.neighbour)
        case _:
            more = dice.pick(
                (k.GlobalAccess(True, mine, True),), (*barrier, k.GlobalAccess(True, theirs, True))
            )
    waits = [dice.pick(probe.drain(), group.wait(counter, 0)) for _ in range(2)]
    head = *probe.issue(), *probe.issue(1, WAVE, mine), waits[0], probe.read(TID)
    kernel = probe.finish((*head, *more, waits[1], probe.read(TID, 1)))
    return perturb(group, kernel) if len(group.rings) == 1 and dice.chance(25) else kernel


PROBES = {probe.__name__: probe for probe in (values, fields, pointers, flags, launches, counts, ordering)}
