"""What a kernel starts with: the registers that its descriptor asks for, and its arguments in memory."""

from typing import TYPE_CHECKING, Any

from asynclint.frontends.amdgcn.blocks import Step
from asynclint.frontends.amdgcn.decoding import Decoded
from asynclint.frontends.amdgcn.flow import Flow
from asynclint.frontends.amdgcn.masks import WORD
from asynclint.frontends.amdgcn.operands import WORD_BOUNDS, Operands
from asynclint.frontends.amdgcn.registers import SCC, TTMP, VGPR, VSKIP, is_vector, name_of
from asynclint.frontends.amdgcn.rows import Unit
from asynclint.frontends.amdgcn.shape import packs_thread_ids
from asynclint.frontends.amdgcn.syntax import program
from asynclint.frontends.amdgcn.syntax.values import Call, SpecialRegister, Symbol
from asynclint.frontends.amdgcn.words import field, half_of, plus, shifted_left
from asynclint.ir.instruction import Instruction
from asynclint.ir.symbols import Argument
from asynclint.ir.types import GLOBAL, UNKNOWN, Type, integer_type, pointer_in
from asynclint.ir.values import type_bounds
from asynclint.semantics.context import Context
from asynclint.source.operations import Operation
from asynclint.symbolic.arithmetic import mod, select
from asynclint.symbolic.substitution import assign
from asynclint.symbolic.terms import (
    LANE,
    WAVE,
    WORKGROUP,
    Poly,
    Term,
    add,
    atoms_of,
    mul,
    new_symbol,
    split_constant,
    sub,
    symbols,
    total,
    vector,
)

if TYPE_CHECKING:
    from asynclint.frontends.amdgcn.pending import Pending

# The user SGPRs in their order, and how many registers each takes.
_USER_SGPRS = {
    "private_segment_buffer": 4,
    "dispatch_ptr": 2,
    "queue_ptr": 2,
    "kernarg_segment_ptr": 2,
    "dispatch_id": 2,
    "flat_scratch_init": 2,
    "private_segment_size": 1,
}
_SIZES_IN_PACKET, _GRID_IN_PACKET = 4, 12  # offsets in the dispatch packet
_POINTER_KINDS = ("global_buffer", "image", "sampler", "pipe", "queue")
_MAX_CHOICES = 2
_APERTURES = 15  # the hardware register that has them
_UNDECLARED = "undeclared"
_LAST_POINTER = 8  # the last SGPR at which a pointer to what the launch has filled can start


class Entry:
    """What surrounds some code. This one knows nothing."""

    is_kernel = True  # nothing runs before it, and its LDS addresses are plain numbers

    def __init__(self, context: Context) -> None:
        self.context = context
        self.exec: Term = 1
        self.may_reach_lds = True  # whether a flat address can be one of LDS
        self.follows_spills = False  # whether scratch memory changes only by stores to fixed places
        self.lds_aperture = new_symbol("opaque", "the high word of flat LDS addresses", WORD_BOUNDS).term
        self.load_numbers: dict[Step, int] = {}  # of the LDS reads whose use is checked
        self.unwaited: set[Step] = set()  # those that may be pending where inline assembly ends

    def value(self, register: int) -> Term:
        if register == VSKIP:
            return 0
        span = (0, 1) if register == SCC else WORD_BOUNDS
        return new_symbol(
            "opaque", f"undefined {name_of(register)}", span, LANE if is_vector(register) else WAVE
        ).term

    def anchor(self, step: Step) -> Instruction:
        """The instruction of the graph at which a step's variables get their values."""
        return step

    def number_uses(self, pending: Pending) -> dict[Step, frozenset[int]]:
        """The numbers of the LDS reads that each step may not have waited for."""
        loads = {load for loads in pending.uses.values() for load in loads}
        for load in sorted(loads, key=lambda each: each.index):
            self.load_numbers[load] = next(self.context.load_numbers)
        self.unwaited = pending.at_end
        return {
            step: frozenset(self.load_numbers[each] for each in loads) for step, loads in pending.uses.items()
        }

    def load_fields(self, operands: Operands) -> dict[str, Any]:
        """The fields of an `Access` by which its result is followed."""
        return {"load_result": self.load_numbers.get(operands.step)}

    def whole_address(self, low: Term) -> Term:
        """The address of a load, given its low word."""
        return low

    def constant_at(self, address: Term, size: int, is_signed: bool) -> Term | None:
        """What a load of up to a word gives, if it is from memory that the launch has filled."""
        return None

    def is_in_lds(self, high: Term) -> Term | None:
        """1 where the high word of a flat address is that of LDS, and else 0. None if that is not known."""
        if high == self.lds_aperture:
            return 1
        if not isinstance(high, Poly):
            return None
        if all(each.role in ("pointer", "argument") for each in high.symbols) and not high.opaque:
            return 0
        if high.atom is None or high.atom.kind != "select":
            return None
        condition, *arms = high.atom.args
        first, second = map(self.is_in_lds, arms)
        return None if first is None or second is None else select(condition, first, second)

    @property
    def scratch(self) -> Term:
        return self.context.unknown_input("scratch memory", (0, float("inf")), "pointer")


def _type_of(argument: program.Argument) -> Type:
    if argument.kind in _POINTER_KINDS:
        return pointer_in(GLOBAL)
    return integer_type(8 * argument.size) if argument.size in (1, 2, 4, 8) else UNKNOWN


def explicit_arguments(kernel: program.Kernel) -> list[tuple[program.Argument, Argument]]:
    """Those that the kernel's source declares. One with no name of its own is `argN`."""
    declared = [each for each in kernel.arguments or () if not each.kind.startswith("hidden_")]
    names = [each.name for each in declared]
    return [
        (
            each,
            Argument(
                each.name if each.name and names.count(each.name) == 1 else f"arg{number}",
                _type_of(each),
            ),
        )
        for number, each in enumerate(declared)
    ]


def _reads_apertures(decoded: Decoded) -> bool:
    operand = decoded.sources[-1].written if decoded.mnemonic == "s_getreg_b32" else None
    if operand is None or not isinstance(operand.value, Call) or not operand.value.arguments:
        return operand is not None
    name = operand.value.arguments[0]
    return "MEM_BASES" in name.name if isinstance(name, Symbol) else name == _APERTURES


def _has_aperture(flow: Flow, kernel: program.Kernel, space: str) -> bool:
    """Whether a kernel has flat accesses, and can know which flat addresses are `shared` or `private`."""
    if not any(step.decoded.row.unit is Unit.FLAT for step in flow.steps):
        return False
    values = {
        source.written.value for step in flow.steps for source in step.decoded.sources if source.written
    }
    kinds = {argument.kind for argument in kernel.arguments or ()}
    return (
        not values.isdisjoint(map(SpecialRegister, (f"{space}_base", f"{space}_limit")))
        or any(_reads_apertures(step.decoded) for step in flow.steps)
        or f"hidden_{space}_base" in kinds
    )


class KernelEntry(Entry):
    def __init__(self, context: Context, owner: Operation, kernel: program.Kernel, flow: Flow) -> None:
        super().__init__(context)
        threads = context.threads
        self.exec = vector(threads.slots < threads.count)
        self.may_reach_lds = _has_aperture(flow, kernel, "shared")
        stores = (each.decoded for each in flow.steps if each.decoded.row.unit is Unit.STORE)
        self.follows_spills = not (
            any(each.mnemonic.startswith("scratch_store") and not each.writes for each in stores)
            or _has_aperture(flow, kernel, "private")
            or (kernel.descriptor or {}).get("user_sgpr_private_segment_buffer", kernel.descriptor is None)
        )
        self._owner, self._kernel = owner, kernel
        self._arguments = dict(explicit_arguments(kernel))
        self._segments: dict[Term, str] = {}  # the name of each pointer that the launch gives
        self._wide: dict[Term, Term] = {}  # each 64-bit integer argument, by its low word
        self._registers = self._scalars() | self._thread_ids()

    def value(self, register: int) -> Term:
        return self._registers[register] if register in self._registers else super().value(register)

    def _field(self, name: str, default: int = 0) -> int | None:
        return (self._kernel.descriptor or {}).get(name, default)

    def _pointer(self, name: str, word: int) -> Term:
        """Offsets are added to the low word, so it alone tells addresses apart."""
        return self.context.unknown_input(
            f"the high word of {name}" if word else name, (0, float("inf")), "pointer"
        )

    def _block_id(self, axis: str) -> Term:
        return self.context.grid_value(f"block id {axis}", 0)

    def _scalars(self) -> dict[int, Term]:
        found: dict[int, Term] = {}
        if "split-waitcnt" in self.context.chip.features:
            ids = [self._block_id(axis) for axis in "xyz"]
            found[TTMP + 9], found[TTMP + 7] = ids[0], plus(mod(ids[1], 1 << 16), shifted_left(ids[2], 16))
            # Bits 24:0 of ttmp8 number the dispatch, and ttmp6 has the place in the cluster.
            low, top = (
                new_symbol("opaque", "a part of ttmp8", span, WORKGROUP)
                for span in ((0, (1 << 25) - 1), (-2, 1))
            )
            found[TTMP + 8] = total(
                (low.term, mul(self.context.threads.wave, 1 << 25), mul(top.term, 1 << 30))
            )
            found[TTMP + 6] = self.context.unknown_input("place in the cluster", (0, (1 << 28) - 1))
        if self._kernel.descriptor is None:
            # Whatever they are, the waves of a workgroup start with the same first registers.
            return found | self._undeclared()
        user: list[Term] = []
        for name, count in _USER_SGPRS.items():
            if (is_given := self._field(f"user_sgpr_{name}")) is None:
                return found
            user += [self._user_word(name, word) for word in range(count * bool(is_given))]
        length, offset = (self._field(f"user_sgpr_kernarg_preload_{each}") for each in ("length", "offset"))
        if length is None or offset is None:
            return found
        user += [self._kernarg_bytes(4 * (offset + number), 4) for number in range(min(length, WORD))]
        found.update(enumerate(user))
        register = self._field("user_sgpr_count", len(user))
        for axis in "" if "split-waitcnt" in self.context.chip.features else "xyz":
            is_given = self._field(f"system_sgpr_workgroup_id_{axis}", int(axis == "x"))
            if register is None or is_given is None:
                break
            if is_given:
                found[register], register = self._block_id(axis), register + 1
        return found

    def _undeclared(self) -> dict[int, Term]:
        """With no descriptor, any of the first SGPRs may hold a pointer or an id.

        Those that differ between waves come after the user SGPRs and the ids, and need scratch memory.
        """
        found = {each: self.context.unknown_input(f"s{each} at entry", WORD_BOUNDS) for each in range(19)}
        self._segments.update((found[each], _UNDECLARED) for each in range(0, _LAST_POINTER + 1, 2))
        return found

    def _user_word(self, name: str, word: int) -> Term:
        if name in ("dispatch_ptr", "kernarg_segment_ptr", "queue_ptr"):
            self._segments[self._pointer(name, 0)] = name
            return self._pointer(name, word)
        # Through the private segment's buffer, each lane has memory of its own.
        level = {"private_segment_buffer": LANE, "flat_scratch_init": WAVE}.get(name, WORKGROUP)
        return new_symbol("opaque", name, WORD_BOUNDS, level).term

    def _thread_ids(self) -> dict[int, Term]:
        last = self._field("system_vgpr_workitem_id", 2 if self._kernel.descriptor is None else 0)
        ids = self.context.threads.ids[: 1 + (last or 0)]
        if last is None:
            return {}
        if packs_thread_ids(self.context.chip.name):
            return {VGPR: total(mul(each, 1 << 10 * axis) for axis, each in enumerate(ids))}
        return dict(enumerate(ids, VGPR))

    def constant_at(self, address: Term, size: int, is_signed: bool) -> Term | None:
        value = self._chosen_bytes(address, size, _MAX_CHOICES)
        return value if value is None or size == 4 else field(value, 0, 8 * size, is_signed)

    def whole_address(self, low: Term) -> Term:
        """An integer argument that serves as the pointer is kept whole, so a witness can give it a buffer."""
        if not isinstance(low, Poly) or any(each.role == "pointer" for each in symbols(low)):
            return low
        for word, whole in self._wide.items():
            offset = sub(low, word)
            if not isinstance(offset, Poly) or len(offset.parts) < len(low.parts):
                return add(whole, offset)
        return low

    def _chosen_bytes(self, address: Term, size: int, choices: int) -> Term | None:
        base, offset = split_constant(address)
        segment = self._segments.get(base)
        if segment == "kernarg_segment_ptr" and isinstance(offset, int) and offset >= 0:
            return self._kernarg_bytes(offset, size)
        if segment == _UNDECLARED and isinstance(offset, int) and offset % 4 == 0:
            return self.context.unknown_input(f"the word at {symbols(base)[0].name} + {offset}", WORD_BOUNDS)
        if segment == "dispatch_ptr" and isinstance(offset, int):
            return self._packet_bytes(offset, size)
        # HIP reads its block size, or that of the last block, by an offset that it selects.
        inner = atoms_of(address) if isinstance(address, Poly) and choices else ()
        for choice in (
            each
            for each in inner
            if each.kind == "select" and any(s.term in self._segments for s in symbols(address))
        ):
            first, second = (
                self._chosen_bytes(assign(address, choice.term, each), size, choices - 1)
                for each in choice.args[1:]
            )
            return None if first is None or second is None else select(choice.args[0], first, second)
        return None

    def _packet_bytes(self, offset: int, size: int) -> Term | None:
        if offset >= _SIZES_IN_PACKET and offset + size <= _GRID_IN_PACKET and offset % 2 == 0:
            axes = range((offset - _SIZES_IN_PACKET) // 2, 3)[: max(size // 2, 1)]
            return total(mul(self.context.workgroup_size(axis), 1 << 16 * n) for n, axis in enumerate(axes))
        return None

    def _kernarg_bytes(self, offset: int, size: int) -> Term:
        """A word that starts with these bytes of the arguments."""
        parts, end = [], offset
        for argument in sorted(self._kernel.arguments or (), key=lambda each: each.offset):
            for word in range(max(offset - argument.offset, 0) // 4, -(-argument.size // 4)):
                start, width = argument.offset + 4 * word, min(argument.size - 4 * word, 4)
                if start >= offset + size:
                    break
                if start + width <= end:
                    continue
                if (start, width) == (offset, size):
                    return self._argument_word(argument, word)
                parts.append(self._padding(offset, end, start))
                first, end = max(start, end), min(start + width, offset + size)
                piece = field(self._argument_word(argument, word), 8 * (first - start), 8 * (end - first))
                parts.append(shifted_left(piece, 8 * (first - offset)))
        return plus(*parts, self._padding(offset, end, offset + size))

    def _padding(self, offset: int, start: int, end: int) -> Term:
        """Bytes that no argument is declared to have, in their place in the word at `offset`."""
        if end <= start:
            return 0
        word = self.context.unknown_input(f"kernarg[{start - start % 4}]", WORD_BOUNDS)
        if start % 4 + end - start > 4:
            return add(
                self._padding(offset, start, start + 4 - start % 4),
                self._padding(offset, start + 4 - start % 4, end),
            )
        return shifted_left(field(word, 8 * (start % 4), 8 * (end - start)), 8 * (start - offset))

    def _argument_word(self, argument: program.Argument, word: int) -> Term:
        context, kind = self.context, argument.kind.removeprefix("hidden_")
        # The size that is checked is that of a whole block, or of the last one.
        if kind[:-1] in ("group_size_", "remainder_") and kind[-1] in "xyz":
            return context.workgroup_size("xyz".index(kind[-1]))
        if kind[:-1] == "block_count_" and kind[-1] in "xyz":
            return context.grid_value(f"grid size {kind[-1]}", 1)
        name = self._arguments[argument].name if argument in self._arguments else argument.kind
        if argument.kind == "dynamic_shared_pointer":  # the runtime places it, so no witness may choose it
            return context.unknown_input(name, WORD_BOUNDS, "opaque")
        if argument.kind in _POINTER_KINDS and word < 2:
            return self._pointer(name, word)
        type_ = _type_of(argument)
        if type_.kind != "integer":
            bits = 8 * min(argument.size - 4 * word, 4)
            return context.unknown_input(f"{name}[{4 * word}]", type_bounds(integer_type(bits)))
        whole = context.input(name, type_, self._owner)
        assert isinstance(whole, Term)
        if argument.size == 8:
            self._wide[half_of(whole, 0)] = whole
        return half_of(whole, word)
