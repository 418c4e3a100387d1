"""Runs a kernel on concrete inputs and finds every race that some legal schedule has.

No branch or address depends on LDS data, so each wave runs alone, one instruction at a time. An access may
touch LDS at any moment from its issue until its wave is made to wait for it. Two accesses race unless one
ends before the other begins: in program order, or through a barrier.
"""

import operator
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf
from typing import NamedTuple

from . import kernel as k


class Inputs(NamedTuple):
    """Whatever is not listed is 0."""

    arguments: dict
    flags: dict  # by element


class Race(NamedTuple):
    first: object  # statements
    second: object
    first_wave: int
    second_wave: int

    @property
    def is_mild(self):
        """Non-async DMA twice in one wave, which probably lands in order: a warning, not an error."""
        kinds = {getattr(statement, "kind", None) for statement in (self.first, self.second)}
        return kinds == {"sync"} and self.first_wave == self.second_wave


class Run(NamedTuple):
    races: list
    finished: bool  # otherwise steps ran out: the races are real, but there may be more


class IllegalKernel(Exception):
    """The kernel breaks a rule other than those on races."""


class OutOfSteps(Exception):
    pass


def signed(value, bits):
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


SIGNED = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "xori": operator.xor,
    "shli": operator.lshift,
    "minsi": min,
    "maxsi": max,
    "remsi": lambda a, b: a % b if a >= 0 else -(-a % b),
    "eq": operator.eq,
    "ne": operator.ne,
    "slt": operator.lt,
    "sle": operator.le,
    "sgt": operator.gt,
    "sge": operator.ge,
}
UNSIGNED = {"divui": operator.floordiv, "remui": operator.mod, "shrui": operator.rshift, "ult": operator.lt}


def lane_of(value, lane):
    """A value is an int if all lanes agree, and otherwise a tuple."""
    return value[lane] if type(value) is tuple else value


def pack(values):
    return values[0] if len(set(values)) == 1 else tuple(values)


@lru_cache(maxsize=1 << 15)
def compute(name, a, b, bits):
    if type(a) is tuple or type(b) is tuple:
        lanes = range(len(a if type(a) is tuple else b))
        return pack([compute(name, lane_of(a, lane), lane_of(b, lane), bits) for lane in lanes])
    if name in UNSIGNED:
        return signed(UNSIGNED[name](a % (1 << bits), b % (1 << bits)), bits)
    return signed(SIGNED[name](a, b), bits)


@lru_cache(maxsize=1 << 12)
def where(lanes, condition, truth):
    return tuple(lane for lane in lanes if bool(lane_of(condition, lane)) == truth)


@lru_cache(maxsize=1 << 12)
def footprint(addresses, lanes, width):
    """One bit per word."""
    words = 0
    for lane in lanes:
        words |= (1 << width) - 1 << lane_of(addresses, lane)
    return words


@dataclass(eq=False, slots=True)
class Access:
    statement: object
    wave: int
    allocation: str
    words: int
    writes: bool
    issued: int  # on the wave's own clock
    waits_before_issue: int  # barriers that the wave had left
    completed: float = inf
    signals_before_completion: float = inf  # barriers that the wave had arrived at
    iteration: tuple = ()
    payload: tuple = ()  # lanes, LDS addresses, source rows and source columns

    @property
    def is_transfer(self):
        return type(self.statement) is k.Transfer

    def precedes(self, other):
        if self.wave != other.wave:
            return self.signals_before_completion < other.waits_before_issue
        if self.is_transfer or other.is_transfer:
            return self.completed < other.issued
        return self.issued < other.issued  # a wave's DS ops run in order

    def sources(self):
        lanes, addresses, rows, columns = self.payload
        return {
            lane_of(addresses, lane) + word: (lane_of(rows, lane), lane_of(columns, lane) + word)
            for lane in lanes
            for word in range(self.statement.width)
        }


@dataclass
class Frame:
    """The marks of one function invocation."""

    unmarked: list = field(default_factory=list)
    marks: list = field(default_factory=list)  # the transfers that each mark added


class Wave:
    def __init__(self, kernel, inputs, number, steps):
        self.kernel, self.inputs, self.number, self.steps = kernel, inputs, number, steps
        size = k.WAVE_SIZE[kernel.chip]
        threads = range(number * size, min((number + 1) * size, kernel.threads))
        x, y, _ = kernel.block
        self.all_lanes = self.lanes = tuple(range(len(threads)))
        self.builtins = {
            "x": pack([thread % x for thread in threads]),
            "y": pack([thread // x % y for thread in threads]),
            "z": pack([thread // (x * y) for thread in threads]),
            "lane": pack(self.lanes),
        }
        # Allocations lie end to end, so that a view is just an address.
        self.extents, end = {}, 0
        for name, words in kernel.allocations.items():
            self.extents[name] = range(end, end + words)
            end += words
        self.variables = {
            name: signed(inputs.arguments.get(name, 0), bits) for name, bits in kernel.arguments
        }
        self.held = dict.fromkeys(kernel.held, ())  # the reads behind each loaded value
        self.counters = {"vm": [], "async": [], "tensor": [], "ds": []}  # None: a global access
        self.last_sync_transfers = {}  # by allocation
        self.frame = Frame()
        self.accesses = []
        self.iteration = ()
        self.clock = self.signals = self.waits = 0

    def run(self):
        """Whether the wave got to the end."""
        try:
            self.block(self.kernel.body)
        except OutOfSteps:
            return False
        # Leaving counts as arriving at every later barrier, with DS ops done but transfers still in flight.
        self.wait("ds", 0)
        return True

    def value(self, expr):
        kind = type(expr)
        if kind is int:
            return expr
        if kind is k.Var:
            return self.variables[expr.name]
        if kind is k.Op:
            return compute(expr.name, self.value(expr.left), self.value(expr.right), expr.bits)
        match expr:
            case k.Row(ring, slot):
                start = self.extents[ring.allocation].start + ring.offset
                return compute("addi", start, compute("muli", self.value(slot), ring.words, 64), 64)
            case k.Builtin(name):
                return self.builtins[name]
            case k.Select(condition, then, otherwise):
                chosen = where(self.all_lanes, self.value(condition), True)
                return self.blend(chosen, self.value(then), self.value(otherwise))
            case k.Narrow(value, bits):
                return compute("addi", self.value(value), 0, bits)
            case k.Widen(value, bits):
                return compute("andi", self.value(value), (1 << bits) - 1, 64)
        raise TypeError(expr)

    def blend(self, lanes, new, old):
        if lanes == self.all_lanes or not lanes:
            return new if lanes else old
        return pack([lane_of(new if lane in lanes else old, lane) for lane in self.all_lanes])

    def assign(self, name, value):
        self.variables[name] = self.blend(self.lanes, value, self.variables.get(name, value))

    def complete(self, accesses):
        for access in accesses:
            if access and access.completed == inf:
                access.completed, access.signals_before_completion = self.clock, self.signals
        self.clock += 1

    def wait(self, counter, count):
        queue = self.frame.marks if counter == "mark" else self.counters[counter]
        excess = max(len(queue) - count, 0)
        retired = queue[:excess]
        del queue[:excess]
        self.complete([access for mark in retired for access in mark] if counter == "mark" else retired)

    def drain_sync_transfers(self, allocation=None):
        for name, access in self.last_sync_transfers.items():
            if allocation in (None, name) and access.completed == inf:
                self.wait("vm", self.counters["vm"][::-1].index(access))

    def global_access(self):
        if self.kernel.chip != "gfx1250":
            self.counters["vm"].append(None)

    def uniform(self, value):
        if type(value) is tuple and len({value[lane] for lane in self.lanes}) > 1:
            raise IllegalKernel("an operand that must be uniform differs between lanes")
        return lane_of(value, self.lanes[0])

    def locate(self, statement):
        view = self.value(statement.view)
        start = lane_of(view, self.lanes[0])
        for allocation, extent in self.extents.items():
            if start in extent:
                return allocation, compute("addi", view, self.value(statement.index), 64)
        raise IllegalKernel("a view lies outside LDS")

    def issue(self, statement, allocation, addresses, lanes, writes):
        words, extent = footprint(addresses, lanes, statement.width), self.extents[allocation]
        if words >> extent.stop or words & (1 << extent.start) - 1:
            raise IllegalKernel("an access leaves its allocation")
        self.accesses.append(
            Access(statement, self.number, allocation, words, writes, self.clock, self.waits)
        )
        self.clock += 1
        return self.accesses[-1]

    def transfer(self, transfer):
        allocation, addresses = self.locate(transfer)
        rows, columns, lanes = self.value(transfer.row), self.value(transfer.column), self.lanes
        if transfer.kind.startswith("tensor"):
            addresses, rows, columns = map(self.uniform, (addresses, rows, columns))
            lanes = (0,)
        elif transfer.kind != "lanes":
            # The hardware takes the first active lane's address, and adds the lane term itself.
            offsets = compute("muli", self.builtins["lane"], transfer.width, 64)
            landing = compute("addi", lane_of(addresses, lanes[0]), offsets, 64)
            if landing != addresses:
                self.uniform(addresses)
            addresses = landing
        elif transfer.mask:
            lanes = where(lanes, self.value(transfer.mask), True)
        access = self.issue(transfer, allocation, addresses, lanes, transfer.kind != "tensor-store")
        if access.words.bit_count() != len(lanes) * transfer.width:
            raise IllegalKernel("lanes of one transfer collide")
        access.iteration, access.payload = self.iteration, (lanes, addresses, rows, columns)
        self.counters[k.COUNTER[transfer.kind]].append(access)
        if transfer.kind == "sync":
            self.last_sync_transfers[allocation] = access
        else:
            self.frame.unmarked.append(access)

    def ds_op(self, statement, writes):
        allocation, addresses = self.locate(statement)
        self.drain_sync_transfers(allocation)
        access = self.issue(statement, allocation, addresses, self.lanes, writes)
        self.counters["ds"].append(access)
        return access

    def fence(self, order):
        if order == "release":
            self.drain_sync_transfers()
        self.wait("ds", 0)

    def barrier(self, barrier):
        if self.lanes != self.all_lanes or self.signals != self.waits:
            raise IllegalKernel("a barrier is divergent, or lies inside a split one")
        if barrier.kind in k.FENCED_BARRIERS:
            self.fence("release")
        self.signals += 1
        self.block(barrier.body)
        self.waits += 1

    def branch(self, branch):
        outer, condition = self.lanes, self.value(branch.condition)
        for truth, block in ((True, branch.body), (False, branch.otherwise)):
            self.lanes = where(outer, condition, truth)
            if self.lanes:
                self.block(block)
        self.lanes = outer

    def loop(self, condition, body):
        lanes, iteration, trips = self.lanes, self.iteration, 0
        while active := where(self.lanes, self.value(condition), True):
            self.lanes, self.iteration = active, (*iteration, trips)
            self.block(body)
            trips += 1
        self.lanes, self.iteration = lanes, iteration

    def call(self, call):
        function = next(function for function in self.kernel.functions if function.name == call.function)
        self.variables |= zip(function.parameters, [self.value(e) for e in call.arguments], strict=True)
        caller, iteration = self.frame, self.iteration
        self.frame, self.iteration = Frame(), (*iteration, call)
        self.block(function.body)
        # The callee's marks are gone, but the caller's next one covers what it started.
        caller.unmarked += [access for mark in (*self.frame.marks, self.frame.unmarked) for access in mark]
        self.frame, self.iteration = caller, iteration

    def block(self, block):
        self.steps -= len(block) + 1
        if self.steps < 0:
            raise OutOfSteps
        for statement in block:
            self.execute(statement)

    def execute(self, statement):
        match statement:
            case k.Let():
                self.assign(statement.name, self.value(statement.value))
            case k.Transfer():
                self.transfer(statement)
            case k.Read():
                reads = (self.ds_op(statement, writes=False),)
                if not statement.into:
                    self.complete(reads)
                else:  # inactive lanes keep their old value
                    kept = () if self.lanes == self.all_lanes else self.held[statement.into]
                    self.held[statement.into] = (*(read for read in kept if read.completed == inf), *reads)
            case k.Barrier():
                self.barrier(statement)
            case k.Wait():
                self.wait(statement.counter, statement.count)
            case k.If():
                self.branch(statement)
            case k.Mark():
                self.frame.marks.append(self.frame.unmarked)
                self.frame.unmarked = []
            case k.Use():
                self.complete(self.held[statement.name])
            case k.Store():
                self.complete(self.held.get(statement.value, ()))
                self.ds_op(statement, writes=True)
            case k.Fence():
                self.fence(statement.order)
            case k.LoadFlag(name, index):
                self.global_access()
                self.assign(name, signed(self.inputs.flags.get(self.uniform(self.value(index)), 0), 32))
            case k.GlobalAccess():
                self.global_access()
            case k.For(name, start, stop, step, body):
                counter, bound = k.Var(name), f"{name} bound"
                self.variables |= {name: self.value(start), bound: self.value(stop)}
                self.loop(counter < k.Var(bound), (*body, k.Let(name, counter + step)))
            case k.While(condition, body):
                self.loop(condition, body)
            case k.Call():
                self.call(statement)
            case k.Idle():
                pass
            case _:
                raise TypeError(statement)


def conflict(a, b):
    """Whether the order of two overlapping accesses matters."""
    if not (a.writes and b.writes):
        return a.writes or b.writes
    if not (a.is_transfer or b.is_transfer):
        return False
    if a.statement is b.statement and a.iteration == b.iteration:
        ours, theirs = a.sources(), b.sources()
        return any(theirs.get(word, source) != source for word, source in ours.items())
    return True


def find_races(accesses):
    """Each race once per pair of statements and pair of waves."""
    races, unpublished, phase = {}, {}, 0
    for access in sorted(accesses, key=lambda access: access.waits_before_issue):
        if access.waits_before_issue > phase:
            phase = access.waits_before_issue
            unpublished = {
                key: alike
                for key, alike in unpublished.items()
                if alike[-1].signals_before_completion >= phase
            }
        for (_, _, words), alike in unpublished.items():
            if words & access.words:
                for other in alike:
                    if not other.precedes(access) and conflict(other, access):
                        races[Race(other.statement, access.statement, other.wave, access.wave)] = None
        # Of the repeats of an access, the one that ends last races with all that the others do, unless it
        # is excused as a duplicate transfer. Only one iteration can be, so two repeats stand for all.
        alike = unpublished.setdefault((access.statement, access.wave, access.words), [])
        alike.append(access)
        alike.sort(key=lambda access: access.completed)
        del alike[:-2]
    return list(races)


def simulate(kernel, inputs, steps=10_000):
    """`steps` bounds the statements that one wave may run."""
    count = -(-kernel.threads // k.WAVE_SIZE[kernel.chip])
    waves = [Wave(kernel, inputs, number, steps) for number in range(count)]
    stopped = [wave for wave in waves if not wave.run()]
    # Nothing is known about what follows a barrier that a stopped wave has yet to reach.
    horizon = min((wave.signals for wave in stopped), default=inf)
    accesses = [access for wave in waves for access in wave.accesses if access.waits_before_issue <= horizon]
    return Run(find_races(accesses), finished=not stopped)
