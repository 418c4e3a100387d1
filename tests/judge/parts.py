"""The pieces that generated kernels are made of. The first option of each choice is the plainest."""
# Names in capitals are expressions, not constants.
# ruff: noqa: SIM300

from itertools import count

from . import kernel as k
from .kernel import Builtin, If, Let, Op, Var

N, M, LIMIT = Var("n"), Var("m"), Var("limit")
TID, WAVE, LANE = Var("tid"), Var("wave"), Var("lane")


class Dice:
    """Choices, from any source of integers below a bound."""

    def __init__(self, below):
        self.below = below

    def pick(self, *options):
        return options[self.below(len(options))]

    def between(self, low, high):
        return low + self.below(high - low + 1)

    def chance(self, percent):
        return self.below(100) >= 100 - percent


class Workgroup:
    """A launch shape, and the declarations of the kernel being built for it."""

    def __init__(self, dice):
        self.dice = dice
        self.chip = dice.pick("gfx950", "gfx942", "gfx1250", "gfx1250", "gfx950")
        self.size = size = k.WAVE_SIZE[self.chip]
        block = dice.pick(
            *[(2 * size, 1, 1)] * 4,
            (size, 1, 1),
            (3 * size, 1, 1),
            (4 * size, 1, 1),
            (size, 2, 1),
            (size // 2, 4, 1),
            (size, 1, 2),
            (size // 4, 4, 2),
            (size + size // 2, 1, 1),
            (2 * size + 1, 1, 1),
            (size // 2, 3, 1),
            (size // 8 + 1, 5, 3),
        )
        self.resize(block)
        self.pooled = dice.chance(50)
        self.rings, self.held, self.functions = [], [], []
        self.numbers = count()

    def resize(self, block):
        self.block, self.threads = block, block[0] * block[1] * block[2]
        self.waves = -(-self.threads // self.size)

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def hold(self):
        """A variable per read keeps every load alive through dead code elimination."""
        self.held.append(self.name("held"))
        return self.held[-1]

    def ring(self, slots, words):
        offset = 0
        if self.pooled and self.rings:
            last = self.rings[-1]
            offset = last.offset + last.slots * last.words + self.dice.pick(0, 0, 0, 0, 0, 0, 16, 64, 4, -4)
        self.rings.append(k.Ring(self.name("ring"), slots, words, "pool" if self.pooled else None, offset))
        return self.rings[-1]

    def function(self, stem, parameters, body):
        self.functions.append(k.Function(self.name(stem), tuple(parameters), tuple(body)))
        return self.functions[-1].name

    def identities(self):
        (x, y, z), size, pick = self.block, self.size, self.dice.pick
        tid = Builtin("x")
        if y > 1 or z > 1:
            tid += (Builtin("y") + Builtin("z") * y if z > 1 else Builtin("y")) * x
        if self.dice.chance(8):  # the same number, by way of two wraps
            tid = k.Widen(Op("addi", Op("addi", k.Narrow(tid, 32), 2**31 - 9, 32), 9 - 2**31, 32), 32)
        waves = [TID // size, Op("shrui", TID, size.bit_length() - 1)]
        if x == size and z == 1:
            waves.append(Builtin("y"))
        lane = pick(TID % size, TID & size - 1, Builtin("lane"), TID - WAVE * size)
        return Let("tid", tid), Let("wave", pick(*waves)), Let("lane", lane)

    def finish(self, body, more_arguments=(), **rest):
        arguments = [(argument.name, self.dice.pick(64, 64, 32)) for argument in (N, M, LIMIT)]
        arguments += more_arguments
        return k.Kernel(
            self.chip,
            self.block,
            tuple(self.rings),
            (*self.identities(), *body),
            tuple(arguments),
            tuple(self.held),
            tuple(self.functions),
            **rest,
        )

    def transfer_kind(self):
        if self.chip == "gfx1250":
            return self.dice.pick("lanes", "lanes", "tensor")
        return self.dice.pick("async", "async", "async", "sync")

    def counters(self):
        return ("async", "tensor") if self.chip == "gfx1250" else ("vm",)

    def wait(self, counter, count):
        return k.Wait(counter, min(count, 62), self.dice.chance(50))

    def bare_barrier(self):
        plain = "split" if self.chip == "gfx1250" else "bare"
        return k.Barrier(self.dice.pick(plain, plain, plain, plain, "memfence-global", "memfence-none"))

    def barrier(self, drain=True):
        """One that drains DS ops, if `drain` asks for it."""
        match self.dice.pick("fenced", "fenced", "bare", "bare", "fences"):
            case "fenced":
                return [k.Barrier(self.dice.pick(*k.FENCED_BARRIERS))]
            case "fences":
                return [k.Fence("release"), self.bare_barrier(), k.Fence("acquire")]
        if drain:
            return [self.wait("ds", 0), self.bare_barrier()]
        return [*self.dice.pick([], [k.Pin()], [k.Pin()], [self.wait("ds", 0)]), self.bare_barrier()]

    def lane_condition(self):
        bound = self.dice.between(1, self.threads - 1)
        return self.dice.pick(
            TID < bound,
            LANE < self.size // 2,
            TID >= bound,
            Op("eq", LANE & 1, 1),
            TID < LIMIT,
            Op("ult", LANE, LIMIT),
            Op("slt", k.Narrow(TID * 3, 8), 0, 8),  # true only where the product wraps
        )

    def wave_condition(self):
        wave = self.dice.below(self.waves)
        return self.dice.pick(Op("eq", WAVE, wave), Op("ne", WAVE, wave), Op("eq", WAVE & 1, 0), WAVE < M)

    def uniform_condition(self, counters):
        """Statements to run first, and a condition that all waves agree on."""
        dice, constant = self.dice, self.dice.between(0, 5)
        if dice.chance(20):
            flag = self.name("flag")
            return [k.LoadFlag(flag, dice.pick(constant, *counters, *counters))], Op("ne", Var(flag), 0)
        options = [N > constant, Op("ne", N, constant), Op("ne", M, constant % 3), Op("eq", N & 1, 0)]
        for counter in counters:
            options += [
                Op("ne", counter, constant),
                counter < constant + 1,
                counter > 0,
                Op("ne", counter % dice.between(2, 4), 1),
                counter + dice.between(1, 2) < N,
                Op("ne", counter, M),
            ]
        return [], dice.pick(*options)


class Stream:
    """A ring, and the way in which `producers` waves fill one slot and the workgroup reads it."""

    def __init__(self, group, slots, producers):
        self.group, self.producers, dice = group, producers, group.dice
        self.kind = group.transfer_kind()
        self.width = dice.pick(*{"gfx942": [1], "gfx950": [1, 4], "gfx1250": [1, 2, 4]}[group.chip])
        self.pieces = dice.pick(1, 1, 2)
        self.ring = group.ring(slots, producers * self.pieces * group.size * self.width)
        self.layout = dice.pick(*["interleaved"] * 14, *["blocked"] * 6, "looped", "looped", "strided")
        self.overlap = dice.pick(*[None] * 30, "duplicates", "duplicates", "collisions")
        self.mask = group.lane_condition() if self.kind != "tensor" and dice.chance(25) else None
        self.masks_op = self.kind == "lanes" and dice.chance(60)
        self.fills = self.mask is not None and dice.chance(40)
        self.lane_indexed = self.kind == "lanes" or (self.mask is None and dice.chance(15))

    def piece(self, view, tile, number):
        size, width = self.group.size, self.width
        chunk = WAVE * self.pieces + number if self.layout == "blocked" else WAVE + number * self.producers
        base = (number if self.overlap else chunk) * (size * width)
        column = (number if self.overlap == "duplicates" else chunk) * (size * width)
        if self.kind == "tensor":
            return [k.Transfer("tensor", view, base, tile, column, size * width)]
        own = base + LANE * width
        operands = (self.kind, view, own if self.lane_indexed else base, tile, column + LANE * width, width)
        if self.mask is None:
            return [k.Transfer(*operands)]
        fill = (k.Store(view, own, width),) if self.fills else ()
        if not self.masks_op:
            return [If(self.mask, (k.Transfer(*operands),), fill)]
        transfer = k.Transfer(*operands, self.mask)
        return [transfer, If(self.mask, (k.Idle(),), fill)] if fill else [transfer]

    def fill(self, view, tile):
        name = self.group.name("piece")
        if self.layout == "strided" and self.kind == "lanes":
            # The last trip runs on some lanes only.
            stop, step = self.ring.words // self.width - 5, self.producers * self.group.size
            index = Var(name) * self.width
            return [
                k.For(name, TID, stop, step, (k.Transfer("lanes", view, index, tile, index, self.width),))
            ]
        if self.layout == "looped":
            return [k.For(name, 0, self.pieces, 1, tuple(self.piece(view, tile, Var(name))))]
        return [statement for number in range(self.pieces) for statement in self.piece(view, tile, number)]

    def index(self):
        """Where a thread accesses a slot, and how many words."""
        dice, width = self.group.dice, self.group.dice.pick(self.width, self.width, 1)
        elements = self.ring.words // width
        element = dice.pick(
            TID + self.group.size,
            TID,
            TID ^ dice.pick(1, 37, 96),
            (elements + self.group.threads) - TID,
            TID * 3 + 1,
            LANE,
            WAVE + (elements - 1),
            k.Widen(Op("muli", k.Narrow(TID, 8), 37, 8), 8),
        )
        return element % elements * width, width

    def read(self, view, into=None):
        read = k.Read(view, *self.index(), into)
        return If(self.group.lane_condition(), (read,)) if self.group.dice.chance(8) else read
