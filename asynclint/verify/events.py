"""What a lowering must keep of each effect, in a form that does not depend on the op that has it."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from asynclint.ir import effects
from asynclint.ir.effects import Effect
from asynclint.ir.instruction import inputs_of
from asynclint.ir.values import View, combine
from asynclint.semantics import tensor
from asynclint.semantics.descriptors import evaluated_fields
from asynclint.semantics.integer import bits_of
from asynclint.semantics.site import Site
from asynclint.semantics.traits import is_ordered
from asynclint.source.operations import Operation
from asynclint.symbolic.arithmetic import floor_div, is_zero, less, mod, negate, select
from asynclint.symbolic.closure import reached
from asynclint.symbolic.terms import Poly, Symbol, Term, add, mul, sub, total
from asynclint.symbolic.widths import WIDE
from asynclint.target.queues import Counter, Family, Stage
from asynclint.verify.division import divisions

Kind = Literal[
    "transfer", "tensor", "read", "write", "mark", "wait", "barrier", "cell", "trap", "end",
    "value",  # gives a value that is not modelled
    "unknown",
    "assumption",
]  # fmt: skip
NOWHERE = -1  # the LDS address of a masked lane
RANGE = "a field's range"  # an assumption that serves only to compare descriptors
SOURCE, LDS_ADDRESS = "global address", "LDS address"
# The lowering does not cut these to their fields, and a value that overflows one has no meaning.
_RANGED = {*tensor.TENSOR_DIMS, *tensor.TILE_DIMS, tensor.PAD_AMOUNT, tensor.PAD_INTERVAL}
_DIVISIONS = ("sdiv", "udiv", "srem", "urem", "floordiv", "sceildiv", "uceildiv")


class Place(NamedTuple):
    """A memref operand, which explains a wrong address."""

    view: View
    indices: tuple[Term, ...]

    def mapped(self, function: Callable[[Term], Term]) -> Place:
        view = combine(function, self.view)
        assert isinstance(view, View)
        return Place(view, tuple(map(function, self.indices)))


class Event(NamedTuple):
    """Two events are the same if their labels, details and terms are."""

    kind: Kind
    label: str  # such as "a wait for vmcnt 0"
    op: Operation
    names: tuple[str, ...] = ()  # of the terms
    terms: tuple[Term, ...] = ()
    guard: Term = 1
    detail: object = None
    width: int = 0  # of an LDS access, which may be made in parts
    counter: str = ""  # of a wait; those for different counters commute
    limit: int = 0  # what the counter must fall to
    results: tuple[Symbol, ...] = ()
    places: tuple[Place, ...] = ()  # for the first terms
    doubt: effects.Unknown | None = None
    is_movable: bool = False  # a plain read, which may change places with its like


def _strides(site: Site) -> list[Term]:
    """Of each descriptor that the buffer of a transfer may be."""
    makers = (
        each for each in reached([site.operand(0)], inputs_of) if each.opcode == "amdgcn.make.buffer.rsrc"
    )
    return [Site(site.context, each).term(1) for each in sorted(makers, key=lambda each: each.op.start)]


def _transfer(site: Site, effect: effects.Transfer) -> Event:
    way = "into" if effect.writes else "out of"
    if effect.family is Family.TENSOR:
        words = effect.remote()
        names = tuple(f"descriptor word {n}" for n in range(len(words)))
        return Event("tensor", f"a tensor transfer {way} LDS", site.op, names, words)
    source, *rest = effect.remote()
    kind = {Family.ASYNC: "an async", Family.ASSEMBLY: "an assembly"}.get(
        effect.family, f"a {effect.family.label}"
    )
    label = f"{kind} {effect.width}-byte transfer {way} LDS{' from a buffer' * effect.from_buffer}"
    places: tuple[Place, ...] = ()
    if effect.view is not None:
        places = tuple(
            Place(each.view(site), tuple(site.terms(each.indices)))
            for each in (site.immediates["source"], site.immediates["target"])
        )
    extra = "multicast mask" if effect.family is Family.CLUSTER else "buffer descriptor"
    names = (SOURCE, LDS_ADDRESS, *[extra] * len(rest))
    if site.opcode.startswith("amdgcn.struct."):  # `source` has the index added, though the stride scales it
        index, strides = site.term(3), _strides(site)
        source, rest = sub(source, index), [*rest, index, *strides]
        names += ("buffer index", *["buffer stride"] * len(strides))
    terms = (source, select(effect.mask, effect.address, NOWHERE), *rest)
    return Event("transfer", label, site.op, names, terms, detail=len(rest), places=places)


def _lds_barrier_setup(op: Operation, lds_barrier: Term, arrivals: Term, pending: Term, phase: Term) -> Event:
    names = (LDS_ADDRESS, "count", "pending count", "phase")
    return Event("cell", "the set-up of a barrier", op, names, (lds_barrier, arrivals, pending, phase))


def _access(site: Site, effect: effects.Access) -> Iterator[Event]:
    kind: Kind = "write" if effect.writes else "read"
    label = "an atomic update of LDS" if effect.atomic else f"an LDS {kind}"
    is_movable = not effect.writes and not is_ordered(site.instruction)
    for address, width, mask in effect.pieces:
        yield Event(
            kind, label, site.op, (LDS_ADDRESS,), (address,), mask, width=width, is_movable=is_movable
        )
    if effect.stored is not None and is_ordered(site.instruction):  # what `ds_barrier_init` lowers to
        state, limit = effect.stored(), 1 << effects.PHASE_SHIFT
        counts = floor_div(state, 1 << effects.INIT_SHIFT), mod(state, limit)
        phase = mod(floor_div(state, limit), effects.PHASES)
        yield _lds_barrier_setup(
            site.op, effect.pieces[0].address, add(counts[0], 1), add(counts[1], 1), phase
        )


def _wait(op: Operation, counter: str, count: int) -> Event:
    return Event("wait", f"a wait for {counter} {count}", op, counter=counter, limit=count)


def _fence(site: Site, effect: effects.Fence) -> Iterator[Event]:
    features = site.context.chip.features
    if effect.sync_dma and "wave-dma" in features:
        yield Event("wait", "a fence that waits for non-async transfers", site.op, counter="non-async")
    if effect.vm:
        yield _wait(site.op, "vmcnt", 0)
    if effect.lds:
        yield _wait(site.op, "dscnt" if "split-waitcnt" in features else "lgkmcnt", 0)


def _marks(label: str, effect: effects.Mark | effects.MarkWait) -> Event:
    if len(effect.stages) < len(Stage):
        label += f" in the stages {', '.join(stage.name for stage in effect.stages) or '(none)'}"
    return Event("mark", label + f" at call depth {effect.depth}" * (effect.depth > 0), effect.op)


def _assumed(op: Operation, *conditions: Term, label: str = "") -> Iterator[Event]:
    return (Event("assumption", label, op, ("",), (each,)) for each in conditions if isinstance(each, Poly))


def descriptor_ranges(site: Site) -> Iterator[Event]:
    for field, value in evaluated_fields(site).items():
        if field in _RANGED:
            yield from _assumed(site.op, less(-1, value), less(value, 1 << field.width), label=RANGE)
    for interval in site.terms(site.immediates["operands"].padding[1:]):
        yield from _assumed(site.op, total([is_zero(sub(interval, 2 << n)) for n in range(8)]), label=RANGE)


def preconditions(site: Site) -> Iterator[Event]:
    """What an instruction needs for its result to be defined: a valid divisor, or a product that fits.

    It is asked only of those whose value is known already, since no other bears on an event.
    """
    values = site.context.values
    if not isinstance(result := values.get(site.instruction), Poly):
        return
    if site.opcode in _DIVISIONS:
        yield from _assumed(site.op, negate(is_zero(site.term(1))))
    elif site.opcode == "mul":
        # Canonicalization makes a shift of a product with a power of two, and a shift drops the top bits.
        factors, half = (site.term(0), site.term(1)), 1 << bits_of(site.type) - 1
        if bits_of(site.type) >= WIDE and any(isinstance(n, int) and n.bit_count() == 1 for n in factors):
            yield from _assumed(site.op, less(-half - 1, result), less(result, half))
    elif own := divisions(result):
        # Index maps, which hold their divisions within one op, take only positive divisors.
        inputs = (values.get(each, 0) for each in site.instruction.known_operands())
        inherited = {each for value in inputs if isinstance(value, Poly) for each in divisions(value)}
        made = (each for each in own if each.kind in ("div", "mod") and each not in inherited)
        yield from _assumed(site.op, *(less(0, each.args[1]) for each in made))


def events_of(site: Site, effect: Effect) -> Iterator[Event]:
    op = site.op
    match effect:
        case effects.Transfer():
            yield _transfer(site, effect)
        case effects.Access():
            yield from _access(site, effect)
        case effects.Mark():
            yield _marks("a mark", effect)
        case effects.MarkWait():
            yield _marks(f"a wait that leaves {effect.count} mark{'s' * (effect.count != 1)}", effect)
        case effects.CounterWait():
            named = effect.named or {Counter(key).name: count for key, count in effect.counts.items()}
            yield from (_wait(op, counter, count) for counter, count in named.items())
        case effects.Fence():
            yield from _fence(site, effect)
        case effects.Signal():
            terms = (effect.barrier, effect.members)
            yield Event("barrier", f"a {effect.scope} barrier", op, ("barrier", "member count"), terms)
        case effects.BarrierWait():
            yield Event("barrier", f"the wait of a {effect.scope} barrier", op)
        case effects.Join():
            yield Event("cell", "the choice of a named barrier", op, ("barrier",), (effect.barrier,))
        case effects.InitBarrier():
            yield from _assumed(op, less(0, effect.arrivals), less(effect.arrivals, 1 << effects.PHASE_SHIFT))
            yield _lds_barrier_setup(op, effect.lds_barrier, effect.arrivals, effect.arrivals, effect.phase)
        case effects.Arrive():
            label = f"an {'async ' * effect.after_loads}arrival at a barrier"
            yield Event("cell", label, op, (LDS_ADDRESS, "count"), (effect.lds_barrier, effect.count))
        case effects.Assume():
            if site.instruction.name.endswith(("trap", "assert")):
                yield Event("trap", "a trap", op, guard=negate(effect.condition))
            yield from _assumed(op, effect.condition)
        case effects.End():
            yield Event("end", "the end of the wave", op)
        case effects.Unknown():
            # An op that touches no LDS and takes nothing does the same on both sides.
            doubt = None if effect.only_orders and not site.instruction.known_operands() else effect
            yield Event(
                "unknown",
                f"`{site.instruction.name}`",
                op,
                detail=None if doubt else site.instruction.spelling,
                doubt=doubt,
            )


def dropped(address: Term) -> Term:
    """Hardware drops a write to either of the addresses that producers mask with."""
    return add(address, mul(is_zero(sub(address, 0x7FFFFFFF)), NOWHERE - 0x7FFFFFFF))
