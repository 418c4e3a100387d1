"""What the instructions of one kernel share: its target, its inputs, its LDS allocations and their values."""

from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from itertools import count
from math import inf, lcm
from typing import Any

from asynclint.ir.builder import Block
from asynclint.ir.effects import Define, Effect
from asynclint.ir.instruction import Instruction, Phi
from asynclint.ir.symbols import Globals
from asynclint.ir.types import LDS, Type
from asynclint.ir.usage import Usage
from asynclint.ir.values import Allocation, Value, View, type_bounds, unknown_value
from asynclint.source.operations import Operation
from asynclint.symbolic.terms import LANE, UNBOUNDED, Bounds, Symbol, SymbolRole, Term, mul, new_symbol
from asynclint.symbolic.threads import Threads
from asynclint.target.launch import Launch

# Workgroup fences wait for non-async DMA from this version on.
_FIRST_DRAINING_LLVM = 22
DYNAMIC_LDS = "dynamic"  # the key of the allocation that the launch gives


class Context:
    """One kernel on one target. Instructions hold no results; all that is found out about them is here."""

    def __init__(self, globals_: Globals, launch: Launch, llvm_version: int | None) -> None:
        self.globals = globals_
        self.launch = launch
        self.chip = launch.chip
        self.threads = Threads(launch.workgroup_size, launch.wave_size)
        self.fences_drain_dma = llvm_version is None or llvm_version >= _FIRST_DRAINING_LLVM
        # What the instructions evaluate to.
        self.values: dict[Instruction, Value | list[Value]] = {}
        self.effects: dict[Instruction, list[Effect]] = {}  # of those that have any, in order
        self.defines: dict[Instruction, list[Define]] = {}  # the variables in each one's value
        self.usages: dict[tuple[str, Usage], list[Instruction]] = defaultdict(list)  # by the op's name
        self.statements: dict[Instruction, Any] = {}  # each inline assembly, as its front end has read it
        self.load_numbers = count()  # each LDS load takes the next
        # The unknowns that they mention.
        self.allocations: dict[Hashable, Allocation] = {}
        self.inputs: dict[Hashable, Symbol] = {}
        self.phis: dict[Symbol, Phi] = {}  # the phi that a variable is a leaf of
        self.definitions: dict[Symbol, list[tuple[Instruction, Define]]] = {}  # of the other variables
        # The edges of the phis that are made only once a value needs them, and so are on no edge.
        self.late_phis: dict[Phi, list[tuple[Block, Block, Instruction]]] = {}
        self.undefined = new_symbol("opaque", "an undefined value").term
        self.varying = new_symbol("opaque", "a value that varies by lane", UNBOUNDED, LANE).term
        self.maybe = new_symbol("opaque", "a condition that varies by lane", (0, 1), LANE).term
        self.m0 = new_symbol("variable", "m0", UNBOUNDED, LANE)
        # What holds for the kernel as a whole.
        self.grid_bounds: dict[str, Bounds] = {}  # of the ids and sizes that are bounded on every path
        self.multiples: dict[str, int] = {}  # what the user says that each input is a multiple of
        self.is_machine_code = False  # no backend follows, so only waits complete anything
        self.reads_size = False  # whether a value depends on the size of the workgroup
        self.leaks_stack = False  # whether a generic pointer may point into a thread's own stack
        self.casts_lds = False  # whether a generic pointer may point into LDS
        self.elections: set[Instruction] = (
            set()
        )  # each `signal.isfirst`, and the cluster signal that it guards

    def workgroup_size(self, axis: int) -> int:
        self.reads_size = True
        return self.threads.size[axis]

    def allocate(
        self, key: Hashable, name: str, size: int | None, op: Operation, is_argument: bool = False
    ) -> Term:
        """The address of an LDS allocation."""
        if key not in self.allocations:
            self.allocations[key] = Allocation(
                name, size, new_symbol("allocation", name, (0, inf)), op, is_argument
            )
        return self.allocations[key].symbol.term

    def dynamic_lds(self, name: str, op: Operation) -> Term:
        """All declarations of launch-sized LDS name the same bytes."""
        return self.allocate(DYNAMIC_LDS, name, self.launch.dynamic_lds_bytes, op)

    def other_memory(self, op: Operation) -> Term:
        """The address of what an op allocates outside LDS."""
        return self.unknown_input(f"{op.results}@{op.start}", role="opaque")

    def allocated_pointer(self, base: Term) -> Term:
        """The first field of a memref descriptor, which no access should use."""
        return base

    def descriptor_of(self, view: View) -> Value:
        """A memref as the struct that it lowers to."""
        extents = [view.sizes, view.strides] if view.sizes else []
        return (self.allocated_pointer(view.base), view.base, view.offset, *extents)

    def workgroup_index(self, name: str, dimension: int, span: Bounds) -> Term:
        """A counter of a loop that is spread over workgroups. No other loop shares it, whatever its name."""
        return self.unknown_input(name, span, owner=object())

    def grid_value(self, name: str, least: int) -> Term:
        """An id or a size of the grid, such as `block id x`."""
        return self.unknown_input(name, self.grid_bounds.get(name, (least, inf)))

    def unknown_input(
        self,
        name: str,
        span: Bounds = UNBOUNDED,
        role: SymbolRole = "argument",
        scale: int = 1,
        owner: Hashable = None,
    ) -> Term:
        """The input with this name. Regions reuse SSA names, so those need the `owner` that defines them."""
        key = (owner, name)
        if key not in self.inputs:
            self.inputs[key] = new_symbol(role, name, span)
            self.inputs[key].scale = scale
        return mul(self.inputs[key].term, scale)

    def input(self, name: str, type_: Type, op: Operation, scale: int = 1, owned: bool = False) -> Value:
        """A value from outside, the same in all threads. LDS that is `owned` is the kernel's own."""
        unknown = partial(self.unknown_input, owner=op if name.startswith("%") else None)

        def leaf(leaf_type: Type, part: str) -> Term:
            if leaf_type.kind == "memref" and part:
                return unknown(name + part, (0, inf))
            if leaf_type.space == LDS:
                # The two pointers of a memref descriptor name one allocation.
                return self.allocate((op, name), name, static_bytes(leaf_type), op, is_argument=not owned)
            if leaf_type.kind in ("memref", "pointer"):
                return unknown(name + part, (0, inf), "pointer")
            if leaf_type.kind != "integer":
                return unknown(name + part, role="opaque")
            multiple = lcm(scale, self.multiples.get(name + part, 1))
            return unknown(name + part, type_bounds(leaf_type), scale=multiple)

        return unknown_value(type_, leaf)


def static_bytes(type_: Type) -> int | None:
    """The bytes from a memref's base to the end of its last element, if its type says."""
    extents = (*type_.shape, *(type_.strides or ()), type_.offset)
    if type_.kind != "memref" or type_.strides is None or None in extents:
        return None
    pairs = zip(type_.shape, type_.strides, strict=True)
    reach = sum((size - 1) * stride for size, stride in pairs if size and stride)
    return (reach + (type_.offset or 0) + 1) * type_.element.size if type_.count else 0
