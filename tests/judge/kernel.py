"""A small kernel language. Variables are mutable, and LDS is addressed in words of four bytes."""

from dataclasses import dataclass, fields, is_dataclass

# Nodes compare by identity, so that two equal statements keep their own lines.
node = dataclass(frozen=True, eq=False)

WAVE_SIZE = {"gfx942": 64, "gfx950": 64, "gfx1250": 32}
# The counter of each kind of transfer. "sync" is the only kind that marks do not cover.
COUNTER = {"sync": "vm", "async": "vm", "lanes": "async", "tensor": "tensor", "tensor-store": "tensor"}
FENCED_BARRIERS = ("gpu", "lds", "memfence-lds")
COMPARISONS = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


class Expr:
    """An integer or a view. Plain ints serve as constants."""

    def __add__(self, other):
        return self if other == 0 else Op("addi", self, other)

    def __sub__(self, other):
        return self if other == 0 else Op("subi", self, other)

    def __rsub__(self, other):
        return Op("subi", other, self)

    def __mul__(self, other):
        return self if other == 1 else Op("muli", self, other)

    def __floordiv__(self, other):
        return self if other == 1 else Op("divui", self, other)

    def __mod__(self, other):
        return Op("remui", self, other)

    def __and__(self, other):
        return Op("andi", self, other)

    def __xor__(self, other):
        return Op("xori", self, other)

    def __lt__(self, other):
        return Op("slt", self, other)

    def __gt__(self, other):
        return Op("sgt", self, other)

    def __ge__(self, other):
        return Op("sge", self, other)

    __radd__ = __add__


@node
class Var(Expr):
    name: str


@node
class Builtin(Expr):
    name: str  # "x", "y", "z" or "lane"


@node
class Op(Expr):
    name: str  # an arith op, or one of COMPARISONS
    left: Expr | int
    right: Expr | int
    bits: int = 64  # of the operands; 64 stands for `index`


@node
class Select(Expr):
    condition: Expr
    then: Expr | int
    otherwise: Expr | int


@node
class Narrow(Expr):
    value: Expr | int
    bits: int


@node
class Widen(Expr):
    """Zero-extends a value of `bits` bits to an index."""

    value: Expr
    bits: int


@node
class Cast(Expr):
    name: str  # "trunci", "extsi", "extui", or "index_cast" for a sign extension to an index
    value: Expr
    bits: int  # of the operand
    to: int


@node
class Argument(Expr):
    """An argument in its own type. The variable of its name holds it as an index."""

    name: str


@node
class Ring:
    """A matrix of `slots` rows of `words` words, in an allocation of its own unless it names a pool."""

    name: str
    slots: int
    words: int
    pool: str | None = None
    offset: int = 0

    @property
    def allocation(self):
        return self.pool or self.name


@node
class Row(Expr):
    """A view of one slot."""

    ring: Ring
    slot: Expr | int


@node
class Generic(Expr):
    """A generic pointer to a ring that is in no pool, or to global memory. It serves as a view for reads."""

    ring: Ring | None = None


@node
class Advance(Expr):
    pointer: Expr
    words: Expr | int


@node
class Assume:
    condition: Expr


@node
class LoadField:
    """Like Let, with an integer of `bits` bits from the bytes of %fields, or from private memory."""

    name: str
    offset: Expr | int
    bits: int
    private: bool = False


@node
class StoreField:
    """No other wave may touch these bytes. A single byte is stored without a view."""

    value: Expr
    offset: Expr | int
    bits: int
    private: bool = False


@node
class Signal:
    """An atomic access to the kernel's one flag in LDS, which one wave sets once.

    "set" releases. "await" spins until it acquires the flag. "peek" tries once, and assigns what it saw.
    """

    action: str  # or "clear", which a barrier must order before the others
    name: str | None = None


@node
class Atomic:
    """An update in LDS, of a ring that nothing else touches."""

    kind: str  # "assign" or "addf"
    view: Expr
    index: Expr | int
    width: int = 1


@node
class Let:
    """Assigns to a variable of an enclosing block, or else declares one."""

    name: str
    value: Expr | int


@node
class LoadFlag:
    """Like Let, with an element of the global array %flags."""

    name: str
    index: Expr | int


@node
class Transfer:
    kind: str  # a key of COUNTER
    view: Expr
    index: Expr | int
    row: Expr | int = 0  # of the global operand
    column: Expr | int = 0
    width: int = 1  # words per lane; per wave for tensor DMA
    mask: Expr | None = None  # "lanes" only


@node
class Read:
    view: Expr
    index: Expr | int
    width: int = 1
    into: str | None = None  # one of Kernel.held; without it the value is used at once
    keep: Expr | None = None  # where it does not hold, a select replaces the value by zero
    is_dropped: bool = False  # nothing uses the value


@node
class Use:
    name: str


@node
class Store:
    view: Expr
    index: Expr | int
    width: int = 1
    value: str | None = None  # one of Kernel.held, for a width of 1; zeros otherwise


@node
class GlobalAccess:
    """Stores the sum of all that was used, or adds a loaded word to it."""

    store: bool = False
    index: Expr | None = None  # the thread's x, if not given
    source: bool = False  # in row 0 of what transfers read, instead of %out


@node
class Pin:
    """A scheduling barrier."""


@node
class Mark:
    pass


@node
class Wait:
    counter: str  # "mark", "ds", or a value of COUNTER
    count: int
    raw: bool = False  # the rocdl spelling, where there are two


@node
class Fence:
    order: str  # "release" or "acquire"


@node
class Barrier:
    # One of FENCED_BARRIERS, "memfence-global", "memfence-none", "bare", "split", or the halves of a split
    # one: "signal" and "wait".
    kind: str = "gpu"
    body: tuple = ()  # what a split barrier runs between its signal and its wait


@node
class Idle:
    """A scheduling hint. It keeps upstream's passes from deleting an otherwise empty block."""


@node
class If:
    condition: Expr
    body: tuple
    otherwise: tuple = ()


@node
class For:
    name: str
    start: Expr | int
    stop: Expr | int
    step: int
    body: tuple


@node
class While:
    condition: Expr
    body: tuple


@node
class Call:
    function: str
    arguments: tuple = ()


@node
class Function:
    """Besides its parameters, it sees and may assign the caller's variables."""

    name: str
    parameters: tuple
    body: tuple


@node
class Kernel:
    chip: str
    block: tuple
    rings: tuple
    body: tuple
    arguments: tuple = ()  # pairs of a name and a width in bits
    held: tuple = ()  # variables for loaded values; all are used once more at the end
    functions: tuple = ()
    is_bounded: bool = False  # `block` is declared only as the most threads
    launches: tuple = ()  # the threads of each launch. With any, the kernel declares no size.
    family: str = "pipelines"  # which generator made it

    @property
    def blocks(self):
        return [(threads, 1, 1) for threads in self.launches] or [self.block]

    @property
    def epilogue(self):
        """Keeps every load alive."""
        return (*map(Use, self.held), FINAL_STORE)

    @property
    def threads(self):
        return self.block[0] * self.block[1] * self.block[2]

    @property
    def allocations(self):
        """The size of each, in words."""
        sizes = {}
        for ring in self.rings:
            end = ring.offset + ring.slots * ring.words
            sizes[ring.allocation] = max(end, sizes.get(ring.allocation, 0))
        return sizes


FINAL_STORE = GlobalAccess(store=True)


def walk(root):
    """Every node and leaf under `root`."""
    stack = [root]
    while stack:
        item = stack.pop()
        yield item
        if isinstance(item, tuple):
            stack.extend(reversed(item))
        elif is_dataclass(item):
            stack.extend(getattr(item, field.name) for field in reversed(fields(item)))


def statements(block):
    """Every statement of a block and of the blocks in it."""
    for statement in block:
        yield statement
        yield from statements(getattr(statement, "body", ()))
        yield from statements(getattr(statement, "otherwise", ()))


def every(kernel, kind):
    return [statement for statement in statements((kernel, *kernel.functions)) if isinstance(statement, kind)]


def has_transfers(kernel):
    called = {s.function for s in statements((kernel, *kernel.functions)) if isinstance(s, Call)}
    roots = (kernel, *(function for function in kernel.functions if function.name in called))
    return any(isinstance(statement, Transfer) for statement in statements(roots))
