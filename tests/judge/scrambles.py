"""Kernels with no plan: random statements, from which the accesses that race are then deleted."""

from . import kernel as k
from .edits import sites, splice
from .parts import WAVE, M, N, Stream
from .simulator import simulate


class Scramble:
    def __init__(self, group):
        self.group, self.dice = group, group.dice
        slots = self.dice.between(2, 4)
        self.streams = [Stream(group, slots, group.waves) for _ in range(self.dice.pick(1, 2))]

    def view(self, stream, counters):
        slot = self.dice.below(stream.ring.slots)
        if self.dice.chance(70 if counters else 10):
            slot = (self.dice.pick(*counters or [M]) + slot) % stream.ring.slots
        return k.Row(stream.ring, slot)

    def wait(self):
        counter = self.dice.pick("mark", "mark", *self.group.counters())
        return self.group.wait(counter, self.dice.pick(0, 0, 0, 1, 1, 2))

    def phrase(self, counters, depth, together):
        """`together` says that all waves get here, so that a barrier keeps them in step."""
        group, dice = self.group, self.dice
        stream = dice.pick(*self.streams)
        view = self.view(stream, counters)
        simple = ["fill"] * 3 + ["read"] * 3 + ["hand-over"] * 3 + ["barrier", "wait", "store", "other"]
        match dice.pick(*simple, *["loop", "loop", "branch", "wave-branch"] * (depth < 2)):
            case "fill":
                return [*stream.fill(view, dice.pick(0, *counters)), *[k.Mark()] * dice.pick(1, 1, 1, 0)]
            case "read":
                return [stream.read(view, group.hold() if dice.chance(30) else None)]
            case "hand-over":
                return [self.wait(), *group.barrier(dice.chance(70))] if together else [self.wait()]
            case "barrier" if together:
                return group.barrier(dice.chance(50))
            case "store" if group.chip == "gfx1250" and dice.chance(40):
                return [k.Transfer("tensor-store", view, 0, WAVE, 0, 32), k.Mark()]
            case "store":
                return [k.Store(view, *stream.index())]
            case "other":
                return [
                    dice.pick(
                        k.Mark(), k.GlobalAccess(), k.Pin(), k.Fence("release"), *map(k.Use, group.held)
                    )
                ]
            case "loop":
                counter = k.Var(group.name("i"))
                body = self.block((*counters, counter), depth + 1, together)
                return [k.For(counter.name, 0, dice.pick(M if counters else N, M, 2, 3), 1, body)]
            case "branch":
                setup, condition = group.uniform_condition(counters)
                return [*setup, self.branch(condition, counters, depth, together)]
            case "wave-branch":
                # Outside loops, waves can drift apart by only so many barriers.
                return [self.branch(group.wave_condition(), counters, depth + 1, together and not counters)]
        return [self.wait()]

    def branch(self, condition, counters, depth, together):
        arms = [self.block(counters, depth + 1, together) for _ in range(self.dice.pick(1, 2))]
        return k.If(condition, *arms)

    def block(self, counters, depth, together):
        length = self.dice.between(*((5, 10), (2, 6), (1, 3), (1, 3))[depth])
        return tuple(s for _ in range(length) for s in self.phrase(counters, depth, together))


def delete(kernel, statement):
    return splice(kernel, next(site.path for site in sites(kernel) if site.statement is statement), ())


def scrambled_kernel(group, samples):
    """Its first transfer always stays. With luck, so does one access that races."""
    scramble = Scramble(group)
    stream = scramble.streams[0]
    opening = (*stream.fill(scramble.view(stream, ()), 0), k.Mark())
    kernel = group.finish((*opening, *scramble.block((), 0, True)), family="scrambles")
    kept, previous = set(k.statements(opening)), kernel
    for inputs in samples:
        deleted = set()
        for race in simulate(kernel, inputs).races:
            culprit = race.first if race.second in kept else race.second
            if culprit not in kept and deleted.isdisjoint((race.first, race.second)):
                deleted.add(culprit)
                previous, kernel = kernel, delete(kernel, culprit)
    return previous if group.dice.chance(30) else kernel
