"""Software pipelines over ring buffers. Apart from a few seeded slips, they are free of races."""
# Names in capitals are expressions, not constants.
# ruff: noqa: SIM300

from . import kernel as k
from .kernel import For, If, Let, Op, Row, Var
from .parts import TID, WAVE, M, N, Stream


class Remainder:
    """A way to find slots. `view` is the slot `ahead` tiles past the current one."""

    def __init__(self, group, rings):
        self.slots, self.dice = rings[0].slots, group.dice
        self.setup = self.advance = ()

    def view(self, ring, tile, ahead):
        if self.slots in (2, 4) and self.dice.chance(30):
            return Row(ring, (tile + ahead) & self.slots - 1)
        return Row(ring, Op(self.dice.pick("remui", "remui", "remsi"), tile + ahead, self.slots))


class CarriedIndex:
    def __init__(self, group, rings):
        self.slots, self.index = rings[0].slots, Var(group.name("slot"))
        self.setup = (Let(self.index.name, group.dice.below(self.slots)),)
        self.advance = (Let(self.index.name, self.wrapped(1)),)

    def wrapped(self, ahead):
        if ahead % self.slots == 0:
            return self.index
        slot = self.index + ahead % self.slots
        return k.Select(slot < self.slots, slot, slot - self.slots)

    def view(self, ring, tile, ahead):
        return Row(ring, self.wrapped(ahead))


class RotatedViews:
    def __init__(self, group, rings):
        self.views = {ring: [group.name("view") for _ in range(ring.slots)] for ring in rings}
        self.setup, self.advance = [], []
        for ring, names in self.views.items():
            spare = group.name("spare")
            self.setup += [Let(name, Row(ring, slot)) for slot, name in enumerate(names)]
            self.advance += map(Let, (spare, *names), map(Var, (*names, spare)), strict=False)

    def view(self, ring, tile, ahead):
        return Var(self.views[ring][ahead % ring.slots])


class WrappingCounter:
    """A narrow counter. Unless the ring's size is a power of two, it slips a slot when it wraps."""

    def __init__(self, group, rings):
        self.slots, self.counter = rings[0].slots, Var(group.name("phase"))
        self.top_bits = self.slots in (2, 4)
        self.bits = group.dice.pick(8, 16, 32) if self.top_bits else 4
        self.step = (1 << self.bits) // self.slots if self.top_bits else 1
        self.setup = (Let(self.counter.name, k.Narrow(group.dice.between(0, 15), self.bits)),)
        self.advance = (Let(self.counter.name, self.plus(1)),)

    def plus(self, ahead):
        half = 1 << self.bits - 1
        return Op("addi", self.counter, (ahead * self.step + half) % (2 * half) - half, self.bits)

    def view(self, ring, tile, ahead):
        phase = k.Widen(self.plus(ahead), self.bits)
        return Row(ring, phase // self.step if self.top_bits else phase % self.slots)


class Pipeline:
    """All choices that producers and consumers must agree on are made up front."""

    def __init__(self, group):
        self.group, self.dice = group, group.dice
        dice = self.dice
        self.order = dice.pick("issue-first", "wait-first", "read-first")
        self.depth = dice.pick(1, 2, 1, 2, 3, 0 if self.order == "issue-first" else 1)
        slots = max(1, self.depth + (self.order != "read-first") + dice.pick(*[0] * 20, 1, 1, 1, 1, -1))
        self.roles = "same"
        if group.waves > 1:
            self.roles = dice.pick(*["same"] * 5, "ping-pong", "ping-pong", "branches", "two-loops", "idlers")
        self.boundary = dice.between(1, max(1, group.waves - 1))
        producers = group.waves if self.roles in ("same", "ping-pong") else self.boundary
        self.streams = [Stream(group, slots, producers) for _ in range(dice.pick(1, 1, 1, 2, 2, 3))]
        self.by_marks = [stream for stream in self.streams if stream.kind != "sync" and dice.chance(65)]
        self.mark_each = dice.chance(25)
        self.loop = dice.pick(
            *["for"] * 5, "constant", "scaled", "while", "loaded", "break", "nested", "ragged"
        )
        self.trips = {"constant": dice.between(self.depth, 9), "loaded": Var(group.name("trips"))}.get(
            self.loop, N
        )
        open_ended = self.loop in ("break", "nested", "ragged")
        self.tail = "overfetch" if open_ended else dice.pick("overfetch", "guarded", "guarded", "peeled")
        self.slot_scheme = dice.pick(*[Remainder] * 4, *[CarriedIndex, RotatedViews] * 2, WrappingCounter)
        self.late_use = dice.pick(*[None] * 5, "after-barrier", "next-trip")
        self.traffic = dice.pick(*[None] * 5, "load", "store")
        self.pins = dice.chance(50)
        self.sparse = dice.pick(*[None] * 12, "reads", "transfers" if self.by_marks else "reads")
        self.outlined = dice.pick(*[None] * 12, "fill", "read", "barrier")
        self.updates = dice.chance(8)
        self.drains = bool(self.late_use or self.updates or any(stream.fills for stream in self.streams))
        self.callees = {}
        self.produces = self.consumes = True
        self.cursor = None

    def outline(self, key, parameters, build, arguments):
        if key not in self.callees:
            names = [self.group.name(parameter) for parameter in parameters]
            self.callees[key] = self.group.function(self.outlined, names, build(*map(Var, names)))
        return [k.Call(self.callees[key], arguments)]

    def as_producer(self, block):
        if self.roles == "branches" and block:
            return [If(WAVE < self.boundary, tuple(block))]
        return block if self.produces else []

    def as_consumer(self, block):
        if self.roles == "branches" and block:
            return [If(WAVE >= self.boundary, tuple(block))]
        return block if self.consumes else []

    def if_flagged(self, index, block):
        flag = self.group.name("flag")
        return [k.LoadFlag(flag, index), If(Op("ne", Var(flag), 0), tuple(block))]

    def issue(self, tile, ahead):
        if not self.produces:
            return []
        block = []
        for stream in self.streams:
            view = self.cursor.view(stream.ring, tile, ahead)
            if self.outlined == "fill":
                fill = self.outline(stream, ("view", "tile"), stream.fill, (view, tile + ahead))
            else:
                fill = stream.fill(view, tile + ahead)
            if self.sparse == "transfers" and stream in self.by_marks:
                fill = self.if_flagged(tile + ahead, fill)
            block += (
                [If(Op("slt", tile + ahead, self.trips), tuple(fill))] if self.tail == "guarded" else fill
            )
            if stream in self.by_marks and (self.mark_each or stream is self.by_marks[-1]):
                block.append(k.Mark())
        if self.traffic:
            block += [*[k.Pin()] * self.pins, k.GlobalAccess(self.traffic == "store")]
        return self.as_producer(block)

    def wait(self, tile, stages):
        """Leaves the youngest `stages` tiles in flight."""
        block = []
        if self.by_marks:
            block.append(k.Wait("mark", stages * (len(self.by_marks) if self.mark_each else 1)))
        for counter in self.group.counters():
            streams = [stream for stream in self.streams if k.COUNTER[stream.kind] == counter]
            if all(stream in self.by_marks for stream in streams):
                continue
            ticks = sum(stream.pieces for stream in streams) + (counter == "vm" and bool(self.traffic))
            wait = self.group.wait(counter, stages * ticks)
            if self.tail == "guarded" and stages:
                wait = If(Op("slt", tile + stages, self.trips), (wait,), (self.group.wait(counter, 0),))
            block.append(wait)
        return self.as_producer(block)

    def barrier(self):
        if self.outlined == "barrier":
            return self.outline("barrier", (), self.group.barrier, ())
        return self.group.barrier(self.drains)

    def meet(self):
        # Half of a ping-pong workgroup runs one barrier late, so it takes two to order anything.
        return self.barrier() + (self.barrier() if self.roles == "ping-pong" else [])

    def consume(self, tile):
        """The reads of one tile, and the uses that are put off until after the next barrier."""
        if not self.consumes:
            return [], []
        block, uses = [], []
        for stream in self.streams:
            view = self.cursor.view(stream.ring, tile, 0)
            if self.outlined == "read":
                block += self.outline(stream, ("view",), lambda view, s=stream: [s.read(view)], (view,))
                continue
            held = self.group.hold() if self.late_use else None
            if held:
                (block if self.late_use == "next-trip" else uses).append(k.Use(held))
            if self.updates:  # in place, each thread on a word of its own
                update = (k.Read(view, TID, 1, held), k.Store(view, TID, 1, held))
                block.append(If(TID < stream.ring.words, update))
            else:
                block += [stream.read(view, held)]
        if self.dice.chance(8):
            block = [For(self.group.name("pass"), 0, self.dice.pick(2, M), 1, tuple(block))]
        if self.sparse == "reads":
            block = self.if_flagged(tile, block)
        return self.as_consumer(block), uses

    def step(self, tile, remaining=None):
        """One tile. In a peeled epilogue, `remaining` more are in flight and none is issued."""
        issue = self.issue(tile, self.depth) if remaining is None else []
        stages = self.depth - (self.order != "issue-first") if remaining is None else remaining
        ready = self.wait(tile, stages) + self.meet()
        reads, uses = self.consume(tile)
        match self.order:
            case "issue-first":
                block = issue + ready + reads + self.meet() + uses
            case "wait-first":
                block = ready + reads + issue + uses if self.dice.chance(30) else ready + issue + reads + uses
            case _:
                block = ready + reads + self.meet() + issue + uses
        return (*block, *self.cursor.advance)

    def main_loop(self, stop):
        name = self.group.name
        counter, tile, flag = Var(name("i")), Var(name("tile")), Var(name("flag"))
        if self.loop in ("for", "constant", "loaded"):
            return [For(counter.name, 0, stop, 1, self.step(counter))]
        if self.loop == "scaled":
            start, step = self.dice.pick(0, 64), self.dice.pick(2, 32)
            body = (Let(tile.name, (counter - start) // step), *self.step(tile))
            return [For(counter.name, start, stop * step + start, step, body)]
        body = (*self.step(tile), Let(tile.name, tile + 1))
        match self.loop:
            case "while":
                loop = [k.While(tile < stop, body)]
            case "break":
                condition = (tile < stop) & Op("ne", flag, 0)
                loop = [Let(flag.name, 1), k.While(condition, (*body, k.LoadFlag(flag.name, tile)))]
            case "nested":
                inner = For(name("j"), 0, self.dice.pick(N, N, 2, 3, counter + 1), 1, body)
                loop = [For(counter.name, 0, M, 1, (inner,))]
            case _:
                inner = (k.LoadFlag(flag.name, counter), For(name("j"), 0, flag, 1, body))
                loop = [For(counter.name, 0, M, 1, inner)]
        return [Let(tile.name, 0), *loop]

    def schedule(self):
        self.cursor = self.slot_scheme(self.group, [stream.ring for stream in self.streams])
        first = Var(self.group.name("first"))
        block = [Let(first.name, 0), *self.cursor.setup]
        if self.slot_scheme is Remainder and self.dice.chance(15):
            counter = Var(self.group.name("i"))
            if prologue := self.issue(counter, 0):
                block.append(For(counter.name, 0, self.depth, 1, tuple(prologue)))
        else:
            block += [statement for ahead in range(self.depth) for statement in self.issue(first, ahead)]
        if self.roles == "ping-pong":
            block.append(If(WAVE >= self.boundary, tuple(self.barrier())))
        stop = self.trips - self.depth if self.tail == "peeled" else self.trips
        block += self.main_loop(stop)
        if self.tail == "peeled":
            for done in range(self.depth):
                block += self.step(first + stop + done, self.depth - 1 - done)
        if self.roles == "ping-pong":
            block.append(If(WAVE < self.boundary, tuple(self.barrier())))
        block += self.wait(first, 0)
        if self.tail == "peeled" and self.loop != "constant":
            block = [If(self.trips >= self.depth, tuple(block))]
        return tuple(block)

    def build(self):
        head = [k.LoadFlag(self.trips.name, self.dice.below(4))] if self.loop == "loaded" else []
        if self.roles == "two-loops":
            self.consumes = False
            producer = self.schedule()
            self.produces, self.consumes = False, True
            return [*head, If(WAVE < self.boundary, producer, self.schedule())]
        if self.roles == "idlers":
            return [*head, If(WAVE < self.boundary, self.schedule())]
        return [*head, *self.schedule()]

    def reuse(self):
        """An epilogue that stages its results in the first ring."""
        group, stream = self.group, self.streams[0]
        view = Row(stream.ring, self.dice.below(stream.ring.slots))
        block = [*group.barrier(), k.Store(view, *stream.index()), *group.barrier()]
        if group.chip == "gfx1250" and self.dice.chance(60):
            return [*block, k.Transfer("tensor-store", view, 0, WAVE, 0, 32), group.wait("tensor", 0)]
        return [*block, stream.read(view)]


def pipeline_kernel(group):
    pipeline, dice = Pipeline(group), group.dice
    body = pipeline.build()
    if dice.chance(15):
        body += pipeline.reuse()
    if pipeline.roles != "idlers" and pipeline.loop not in ("nested", "ragged") and dice.chance(12):
        body = [For(group.name("round"), 0, dice.pick(2, M), 1, (*body, *group.barrier()))]
    elif not group.functions and dice.chance(4):
        body = [k.Call(group.function("body", (), body))]
    return group.finish(body)
