"""Runs a kernel on concrete inputs and finds every race that some legal schedule has.

No branch or address depends on what another wave stores, so each wave runs alone, one instruction at a
time. Whether a peek sees the LDS flag is an input. An access may touch memory at any moment from its issue
until its wave is made to wait for it. Two accesses race unless one ends before the other begins: in program
order, through a barrier, or through the flag.

There are two models of the backend. As written, each access counts in its counter, a use completes a read,
and an LDS access waits for non-async transfers. The guaranteed model has these only where they are pinned.
"""

from dataclasses import dataclass, field, replace
from functools import cache, reduce
from math import inf
from operator import or_
from typing import NamedTuple

from . import kernel as k
from .ordering import Access, any_conflict, conflict, find_races
from .values import compute, footprint, lane_of, pack, signed, where

OUTSIDE_LDS = -(1 << 40)  # where a generic pointer to global memory points


class Inputs(NamedTuple):
    """Whatever is not listed is 0."""

    arguments: dict
    flags: dict  # by element
    fields: bytes = b""
    peek_sees_flag: bool = False


class Run(NamedTuple):
    races: list
    finished: bool  # otherwise steps ran out: the races are real, but there may be more
    is_excluded: bool = False  # the inputs break an assumption of the kernel
    unwritten: frozenset = frozenset()  # each read, with its wave, that takes a word before any write of it


class IllegalKernel(Exception):
    """The kernel breaks a rule other than those on races."""


class OutOfSteps(Exception):
    pass


class BrokenAssumption(Exception):
    pass


@dataclass
class Block:
    """What a scheduling barrier needs to know of the block that it is in."""

    used: list = field(default_factory=list)  # the reads whose values were computed with
    pinned: set = field(default_factory=set)  # the counters in which the next access surely counts


@dataclass
class Frame:
    """The marks of one function invocation."""

    unmarked: list = field(default_factory=list)
    marks: list = field(default_factory=list)  # the transfers that each mark added


class Wave:
    def __init__(self, kernel, inputs, number, steps, guaranteed, all_memory):
        self.guaranteed, self.all_memory = guaranteed, all_memory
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
        self.words = {name: {} for name in kernel.held}  # by lane: the read and the word that a value is
        self.taken = []  # those pairs, of the values that were used
        self.summed = []  # the loads whose whole value the next global store needs
        self.counters = {"vm": [], "async": [], "tensor": [], "ds": []}  # an access or None, and if it counts
        self.fields = {False: dict(enumerate(inputs.fields)), True: {}}  # bytes, by whether they are private
        self.flag_actions = set()
        self.others = []  # the accesses that are outside asynclint's race rules
        self.unfenced = []  # global accesses
        self.current = Block()
        self.last_sync_transfers = {}  # by allocation
        self.frame = Frame()
        self.accesses = []
        self.iteration = ()
        self.clock = self.signals = self.waits = 0

    def run(self):
        """Whether the wave got to the end."""
        try:
            self.block(self.kernel.body)
            if self.all_memory:
                self.block(self.kernel.epilogue)
            for name in self.words:
                self.take(name)
        except OutOfSteps:
            return False
        # Leaving counts as arriving at every later barrier, with DS ops done but transfers still in flight.
        self.wait("ds", 0)
        self.complete(self.unfenced)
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
            case k.Cast("extui", value, bits, _):
                return compute("andi", self.value(value), (1 << bits) - 1, 64)
            case k.Cast(_, value, _, to):
                return compute("addi", self.value(value), 0, to)
            case k.Argument(name):
                return self.variables[name]
            case k.Generic(ring):
                return self.value(k.Row(ring, 0)) if ring else OUTSIDE_LDS
            case k.Advance(pointer, words):
                return compute("addi", self.value(pointer), self.value(words), 64)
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

    def retire(self, counter, number):
        """Completes the oldest entries."""
        queue = self.counters[counter]
        self.complete([access for access, _ in queue[:number]])
        del queue[:number]

    def wait(self, counter, count):
        if counter == "mark":
            marks = self.frame.marks
            excess = max(len(marks) - count, 0)
            self.complete([access for mark in marks[:excess] for access in mark])
            del marks[:excess]
            return
        queue = self.counters[counter]
        excess = len(queue)
        while count and excess:
            excess -= 1
            count -= queue[excess][1]
        self.retire(counter, excess)

    def drain_sync_transfers(self, allocation=None):
        for name, access in self.last_sync_transfers.items():
            if allocation in (None, name) and access.completed == inf:
                self.retire("vm", self.counters["vm"].index((access, True)) + 1)

    def enqueue(self, counter, access, addresses=None):
        """An ordinary access."""
        # Divergence is static, so an address that varies by lane also does in a wave of one thread.
        varies = type(addresses) is tuple or (len(self.all_lanes) == 1 and addresses is not None)
        is_pinned = counter in self.current.pinned and varies
        if is_pinned:
            self.current.pinned.remove(counter)
        self.counters[counter].append((access, is_pinned or not self.guaranteed))

    def use(self, reads):
        self.summed += [read for read in reads if read.statement.width == 1]
        # Each use adds to one sum, so it needs all that is in the sum already.
        self.current.used += (*reads, *self.summed)
        if not self.guaranteed:
            self.complete(reads)

    def record(self, accesses, statement, allocation, words, writes):
        accesses.append(Access(statement, self.number, allocation, words, writes, self.clock, self.waits))
        accesses[-1].after_flag = "acquire" in self.flag_actions
        self.clock += 1
        return accesses[-1]

    def global_access(self, statement):
        addresses = self.value(statement.index) if statement.index else self.builtins["x"]
        if statement.store:
            self.complete(self.summed)
            self.summed = []
        allocation, words = ("src", 0) if statement.source else "out", footprint(addresses, self.lanes, 1)
        access = self.record(self.others, statement, allocation, words, statement.store)
        self.unfenced.append(access)
        if not statement.store:
            self.summed.append(access)
            self.current.used += [each for each in self.summed if type(each.statement) is k.Read]
        if not (statement.store and self.kernel.chip == "gfx1250"):  # where stores have their own counter
            self.enqueue("vm", access, addresses)

    def global_sides(self):
        """What the transfers do to global memory. Of a tile, only the first row."""
        for access in self.accesses:
            if access.is_transfer and type(row := access.payload[2]) is int:
                lanes, _, _, columns = access.payload
                width = access.statement.width // (2 if access.statement.kind.startswith("tensor") else 1)
                words = footprint(columns, lanes, width)
                yield replace(
                    access, allocation=("src", row), words=words, writes=not access.writes, payload=()
                )

    def field(self, access):
        """The memory of a field, and the offsets of its bytes."""
        if not access.private:
            self.enqueue("vm", None)
        offset = self.uniform(self.value(access.offset))
        return self.fields[access.private], range(offset, offset + access.bits // 8)

    def load_field(self, load):
        memory, offsets = self.field(load)
        if load.private and not all(offset in memory for offset in offsets):
            raise IllegalKernel("private memory is read before it is written")
        data = bytes(memory.get(offset, 0) for offset in offsets)
        self.assign(load.name, int.from_bytes(data, "little", signed=True))

    def store_field(self, store):
        memory, offsets = self.field(store)
        data = self.uniform(self.value(store.value)).to_bytes(len(offsets), "little", signed=True)
        memory.update(zip(offsets, data, strict=True))

    def signal(self, signal):
        if signal.action == "set":
            self.fence("release")
            for access in self.accesses:
                access.before_flag = access.completed < inf
        # Only the clearing needs an order, so the others pass for reads.
        self.enqueue("ds", self.record(self.others, signal, "signal", 1, signal.action == "clear"))
        self.flag_actions.add(signal.action)
        if signal.action in ("await", "peek"):
            self.fence("acquire")
            if seen := signal.action == "await" or self.inputs.peek_sees_flag:
                self.flag_actions.add("acquire")
            if signal.name:
                self.assign(signal.name, int(seen))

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
        accesses = self.others if type(statement) is k.Atomic else self.accesses
        return self.record(accesses, statement, allocation, words, writes)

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
        self.counters[k.COUNTER[transfer.kind]].append((access, True))
        self.current.pinned.clear()
        if transfer.kind == "sync":
            self.last_sync_transfers[allocation] = access
        else:
            self.frame.unmarked.append(access)

    def ds_op(self, statement, writes):
        allocation, addresses = self.locate(statement)
        if not self.guaranteed:
            self.drain_sync_transfers(allocation)
        access = self.issue(statement, allocation, addresses, self.lanes, writes)
        self.enqueue("ds", access, addresses)
        return access

    def read(self, read):
        if type(read.view) is k.Advance and self.uniform(self.value(read.view)) < OUTSIDE_LDS // 2:
            return
        reads = (self.ds_op(read, writes=False),)
        addresses = self.locate(read)[1]
        lanes = where(self.lanes, self.value(read.keep), True) if read.keep else self.lanes
        words = {lane: (reads[0], lane_of(addresses, lane)) for lane in lanes}
        if read.into:
            old = self.words[read.into]
            self.words[read.into] = {lane: old[lane] for lane in old if lane not in self.lanes} | words
        if read.is_dropped:
            return
        if not read.into:
            self.use(reads)
            self.taken += words.values()
        else:  # inactive lanes keep their old value
            kept = () if self.lanes == self.all_lanes else self.held[read.into]
            self.held[read.into] = (*(each for each in kept if each.completed == inf), *reads)

    def take(self, name):
        self.taken += (word for lane, word in self.words.get(name, {}).items() if lane in self.lanes)

    def store(self, store):
        self.take(store.value)
        reads = self.held.get(store.value, ())
        self.complete([read for read in reads if read.statement.width == 1 or not self.guaranteed])
        self.ds_op(store, writes=True)

    def fence(self, order):
        if order == "release":
            self.drain_sync_transfers()
        self.wait("ds", 0)

    def fence_global_memory(self):
        """It orders ordinary accesses for the workgroup, but waits for nothing in vmcnt."""
        self.complete(self.unfenced)
        self.unfenced = []

    def barrier(self, barrier):
        if self.lanes != self.all_lanes or self.signals - self.waits != (barrier.kind == "wait"):
            raise IllegalKernel("a barrier is divergent, or lies inside a split one")
        if barrier.kind in k.FENCED_BARRIERS:
            self.fence("release")
        if barrier.kind in ("gpu", "memfence-global"):
            self.fence_global_memory()
        self.signals += barrier.kind != "wait"
        for statement in barrier.body:
            self.execute(statement)
        self.waits += barrier.kind != "signal"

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
        outer, self.current = self.current, Block()
        for statement in block:
            self.execute(statement)
        self.current = outer

    def execute(self, statement):
        match statement:
            case k.Let():
                self.assign(statement.name, self.value(statement.value))
            case k.Transfer():
                self.transfer(statement)
            case k.Read():
                self.read(statement)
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
                self.use(self.held[statement.name])
                self.take(statement.name)
            case k.Store():
                self.store(statement)
            case k.Fence(order):
                self.fence(order)
                if order == "release":
                    self.fence_global_memory()
            case k.LoadFlag(name, index):
                self.enqueue("vm", None)
                self.assign(name, signed(self.inputs.flags.get(self.uniform(self.value(index)), 0), 32))
            case k.GlobalAccess():
                self.global_access(statement)
            case k.Pin():
                self.complete(self.current.used)
                self.current.used, self.current.pinned = [], {"vm", "ds"}
            case k.LoadField():
                self.load_field(statement)
            case k.StoreField():
                self.store_field(statement)
            case k.Signal():
                self.signal(statement)
            case k.Atomic(kind):
                update = self.ds_op(statement, writes=True)
                self.use([update] if kind == "addf" else [])
            case k.Assume(condition):
                if where(self.lanes, self.value(condition), False):
                    raise BrokenAssumption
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


def check_flag(waves):
    actions = set().union(*(wave.flag_actions for wave in waves))
    if actions - {"clear"} and not actions >= {"clear", "set"}:
        raise IllegalKernel("the flag is never cleared, or never set")


def unwritten_reads(waves):
    """It means something only in a kernel with no race, where each write is before a read or after it."""
    writes = [access for wave in waves for access in wave.accesses if access.writes]
    written = cache(lambda read: reduce(or_, (each.words for each in writes if each.precedes(read)), 0))
    taken = (pair for wave in waves for pair in wave.taken)
    return frozenset((read.statement, read.wave) for read, word in taken if not written(read) >> word & 1)


def launch(kernel, inputs, steps, guaranteed, all_memory):
    count = -(-kernel.threads // k.WAVE_SIZE[kernel.chip])
    waves = [Wave(kernel, inputs, number, steps, guaranteed, all_memory) for number in range(count)]
    stopped = [wave for wave in waves if not wave.run()]
    check_flag(waves)
    accesses = [access for wave in waves for access in wave.accesses]
    if all_memory:
        accesses += [access for wave in waves for access in (*wave.others, *wave.global_sides())]
    # Nothing is known about what follows a barrier that a stopped wave has yet to reach.
    horizon = min((wave.signals for wave in stopped), default=inf)
    accesses = [access for access in accesses if access.waits_before_issue <= horizon]
    races = find_races(accesses, any_conflict if all_memory else conflict)
    unwritten = unwritten_reads(waves) if kernel.family == "unwritten" and not stopped else frozenset()
    return Run(races, finished=not stopped, unwritten=unwritten)


def simulate(kernel, inputs, steps=10_000, guaranteed=False, all_memory=False):
    """Runs each launch. `steps` bounds the statements that one wave may run.

    `all_memory` adds the pairs that asynclint does not report, but that its edits must keep in order.
    """
    try:
        runs = [
            launch(replace(kernel, block=b), inputs, steps, guaranteed, all_memory) for b in kernel.blocks
        ]
    except BrokenAssumption:
        return Run([], finished=True, is_excluded=True)
    races, unwritten = [race for run in runs for race in run.races], (run.unwritten for run in runs)
    return Run(races, all(run.finished for run in runs), unwritten=frozenset().union(*unwritten))
