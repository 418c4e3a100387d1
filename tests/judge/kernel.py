"""A small kernel language. Variables are mutable, and LDS is addressed in words of four bytes."""

from dataclasses import dataclass, fields, is_dataclass

# Nodes compare by identity, so that two equal statements keep their own lines.
node = dataclass(frozen=True, eq=False)

WAVE_SIZE = {"gfx942": 64, "gfx950": 64, "gfx1250": 32}
# The counter of each kind of transfer. "sync" is the only kind that marks do not cover.
COUNTER = {"sync": "vm", "async": "vm", "lanes": "async", "tensor": "tensor", "tensor-store": "tensor"}
FENCED_BARRIERS = ("gpu", "lds", "memfence-lds")
COMPARISONS = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult")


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
    store: bool = False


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
    kind: str = "gpu"  # one of FENCED_BARRIERS, "memfence-global", "memfence-none", "bare" or "split"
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


def has_transfers(kernel):
    called = {s.function for s in statements((kernel, *kernel.functions)) if isinstance(s, Call)}
    roots = (kernel, *(function for function in kernel.functions if function.name in called))
    return any(isinstance(statement, Transfer) for statement in statements(roots))
