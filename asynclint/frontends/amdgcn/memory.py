"""The rows of the instructions that reach memory: LDS accesses, transfers, and loads and stores."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from asynclint.frontends.amdgcn import words
from asynclint.frontends.amdgcn.operands import Operands
from asynclint.frontends.amdgcn.registers import M0, NO_REGISTERS, SPILLS
from asynclint.frontends.amdgcn.rows import NOT_MODELLED, Result, Row, Unit, unknown
from asynclint.frontends.amdgcn.syntax.values import SpecialRegister
from asynclint.frontends.amdgcn.words import field, plus
from asynclint.ir.effects import Access, Arrive, Contents, Effect, GlobalAccess, Piece, Transfer, Unknown
from asynclint.ir.types import GLOBAL, LDS, integer_type
from asynclint.semantics.barriers import lds_barrier_access
from asynclint.semantics.memory import loaded
from asynclint.semantics.tensor import GROUP_WORDS, tensor_transfer
from asynclint.semantics.transfers import transfer_usage
from asynclint.symbolic.arithmetic import floor_div, mod
from asynclint.symbolic.substitution import read_lane
from asynclint.symbolic.terms import Term, add, mul
from asynclint.target.queues import Family

if TYPE_CHECKING:
    from asynclint.frontends.amdgcn.decoding import Decoded

_LDS_ACCESS = re.compile(
    r"ds_(read|load|write|store)(2|_2addr)?(st64|_stride64)?(_addtid)?_(tr\d+_)?([biu])(8|16|32|64|96|128)"
    r"(_tr_b\d+|_d16(?:_hi)?)?"
)
_LDS_ATOMIC = re.compile(
    r"ds_(?:add|r?sub|inc|dec|min|max|and|or|xor|mskor|cmpst|cmpstore|wrxchg|storexchg|wrap|cond_sub|sub_clamp"
    r"|pk_add|condxchg32)(?:_num)?(_rtn)?_(?:[biuf]|bf)(16|32|64)"
)
_LANE_TRANSFER = re.compile(r"(global|cluster)_(load_async_to|store_async_from)_lds_b(8|32|64|128)")
_VECTOR_MEMORY = re.compile(r"(t?buffer|global|flat|scratch|cluster)_(load|store|atomic)_(\w+)")
_SCALAR_MEMORY = re.compile(r"s_(buffer_|scratch_)?(load|store|atomic)_(\w+)")
_SIZE = re.compile(r"dword(?:x(\d+))?|([us]?)(byte|short)|([biu])(\d+)")
_THREAD_ID_BIT = 23  # of a buffer resource's last word: each lane adds its own id to the index


def _size(name: str) -> tuple[int, bool] | None:
    """The bytes that a plain load or store moves for each lane, and whether it extends their sign."""
    if (match := _SIZE.fullmatch(name)) is None:
        return None
    if match[5]:
        return int(match[5]) // 8, match[4] == "i"
    return (
        ({"byte": 1, "short": 2}[match[3]], match[2] == "s") if match[3] else (4 * int(match[1] or 1), False)
    )


def _is_coherent(operands: Operands) -> bool:
    """Whether a load is meant to see the stores of others."""
    return any(name in operands.decoded.modifiers for name in ("glc", "sc0", "sc1", "dlc", "scope"))


def _load(operands: Operands, space: int, address: Term, size: tuple[int, bool], word: int) -> Term | None:
    """A word of what a load gives. In inline assembly, when the load completes is not followed."""
    if not operands.registers.entry.is_kernel:
        return None
    bits = 8 * min(size[0], 4)
    is_volatile = _spins(operands) if space == LDS else _is_coherent(operands)
    address = plus(address, 4 * word)
    address = address if space == LDS else operands.registers.entry.whole_address(address)
    value = loaded(operands.site, space, address, integer_type(bits), is_volatile)
    assert isinstance(value, Term)
    return value if bits == 32 or size[1] else mod(value, 1 << bits)


# LDS.


def _spins(operands: Operands) -> bool:
    """Whether a read is that of a flag: all that its loop does is to test what it gives."""
    step, node = operands.step, operands.step.node
    if node not in node.successors or operands.size(0) != 1 or not operands.registers.entry.is_kernel:
        return False
    derived = 0
    for each in operands.registers.flow.steps[node.start : node.end]:
        decoded = each.decoded
        is_test = bool(decoded.reads & derived) or not decoded.writes
        acts = "barrier" in decoded.mnemonic or (decoded.row.effects and decoded.row.unit is not Unit.WAIT)
        if each is not step and (acts or not is_test):
            return False
        derived |= decoded.fills
    return not step.decoded.reads & derived


def _lds_addresses(shape: re.Match[str], operands: Operands) -> list[Term]:
    width, reads = int(shape[7]) // 8, shape[1] in ("read", "load")
    if shape[4]:
        base = add(mod(operands.register(M0), 1 << 16), mul(operands.registers.lane, 4))
    else:
        base = operands.word(int(reads))
    if not shape[2]:
        return [plus(base, operands.modifier("offset"))]
    stride = width * (64 if shape[3] else 1)
    return [plus(base, operands.modifier(f"offset{n}") * stride) for n in (0, 1)]


def _lds_access(operands: Operands, writes: bool, pieces: list[Piece], **rest: object) -> Access:
    return Access(
        operands.op,
        writes,
        tuple(pieces),
        pinned=True,
        hidden=True,
        **operands.registers.entry.load_fields(operands),
        **rest,  # type: ignore[arg-type]
    )


def _plain_lds_effects(shape: re.Match[str], operands: Operands) -> Iterator[Effect]:
    if "gds" in operands.decoded.modifiers:
        return
    width, writes, mask = int(shape[7]) // 8, shape[1] in ("write", "store"), operands.exec
    pieces = [Piece(address, width, mask) for address in _lds_addresses(shape, operands)]
    if not writes or shape[2] or shape[4] or width < 4:
        spins = not writes and _spins(operands)
        yield _lds_access(operands, writes, pieces, ordered=spins, synchronizes=spins)
        return

    def contents() -> Contents:
        return tuple((4 * word, 4, operands.word(1, word)) for word in range(width // 4))

    stored = partial(operands.wide, 1) if width == 8 else None
    # LDS runs a wave's accesses in order. Around inline assembly, the compiler may move them.
    releases = operands.registers.entry.is_kernel
    yield _lds_access(operands, writes, pieces, contents=contents, stored=stored, synchronizes=releases)


def _lds_value(shape: re.Match[str], operands: Operands, word: int) -> Term | None:
    if shape[5] or shape[8] or "gds" in operands.decoded.modifiers:
        return None
    width, addresses = int(shape[7]) // 8, _lds_addresses(shape, operands)
    piece, word = divmod(word, max(width // 4, 1))
    return (
        _load(operands, LDS, addresses[piece], (width, shape[6] == "i"), word)
        if piece < len(addresses)
        else None
    )


def _lds_atomic(width: int, operands: Operands) -> Iterator[Effect]:
    if "gds" not in operands.decoded.modifiers:
        address = plus(operands.word(len(operands.decoded.row.results)), operands.modifier("offset"))
        yield _lds_access(operands, True, [Piece(address, width, operands.exec)], atomic=True)


def _counts_only(operands: Operands) -> Iterator[Effect]:
    """A permutation goes through the LDS unit, and touches none of its bytes."""
    yield Access(operands.op, False, (), pinned=True, hidden=True)


def _permuted(operands: Operands, word: int) -> Term | None:
    """`ds_bpermute_b32`. A lane that is not active gives 0."""
    threads = operands.context.threads
    if threads.wave_size == 64 and not operands.context.chip.name.startswith("gfx9"):
        return None  # each half of the wave keeps to itself
    lane = mod(floor_div(add(operands.word(1), operands.modifier("offset")), 4), threads.wave_size)
    return read_lane(mul(operands.word(2), operands.exec), lane, threads.wave_start)


def _arrival(operands: Operands) -> Iterator[Effect]:
    after_loads = "async" in operands.mnemonic
    address = plus(operands.word(0 if after_loads else 1), operands.modifier("offset"))
    yield lds_barrier_access(operands.site, address)
    yield Arrive(operands.op, address, 1 if after_loads else operands.word(2), after_loads)


def _lds_row(mnemonic: str) -> Row:
    if shape := _LDS_ACCESS.fullmatch(mnemonic):
        results = (partial(_lds_value, shape),) if shape[1] in ("read", "load") else ()
        return Row(Unit.LDS, results, effects=partial(_plain_lds_effects, shape))
    if atomic := _LDS_ATOMIC.fullmatch(mnemonic):
        width = max(int(atomic[2]) // 8, 4)
        return Row(Unit.LDS, (unknown,) * bool(atomic[1]), effects=partial(_lds_atomic, width))
    if mnemonic in ("ds_bpermute_b32", "ds_bpermute_fi_b32", "ds_permute_b32", "ds_swizzle_b32"):
        return Row(Unit.LDS, (_permuted if mnemonic == "ds_bpermute_b32" else unknown,), effects=_counts_only)
    if mnemonic in ("ds_atomic_barrier_arrive_rtn_b64", "ds_atomic_async_barrier_arrive_b64"):
        return Row(Unit.VECTOR, (unknown,) * ("rtn" in mnemonic), effects=_arrival, is_per_lane=True)
    return Row(Unit.VECTOR) if mnemonic == "ds_nop" else NOT_MODELLED


# The addresses of other memory. Each is its low word, which tells apart the bytes of any 4 GiB.


def _global_address(operands: Operands, vector: int, scalar: int, width: int) -> tuple[Term, ...]:
    """The low word and the high one, from the operands at two places."""
    offset = operands.modifier("offset")
    if operands.is_off(scalar):
        return plus(operands.word(vector), offset), operands.word(vector, 1) if operands.size(
            vector
        ) > 1 else 0
    scale = width if "scale_offset" in operands.decoded.modifiers else 1
    return plus(operands.word(scalar), mul(operands.word(vector), scale), offset), operands.word(scalar, 1)


def _buffer_address(operands: Operands, vector: int) -> tuple[Term, ...]:
    """The low word, then the rest of the resource and any index. The resource follows the vector operand."""
    modifiers = operands.decoded.modifiers
    resource = [operands.word(vector + 1, word) for word in range(4)]
    has_index = "idxen" in modifiers
    offset = operands.word(vector, int(has_index)) if "offen" in modifiers else 0
    indices = [operands.word(vector)] if has_index else []
    flags = resource[3]
    if not isinstance(flags, int) or flags >> _THREAD_ID_BIT & 1:
        indices.append(mul(field(flags, _THREAD_ID_BIT, 1), operands.registers.lane))
    start = plus(resource[0], offset, operands.word(vector + 2), operands.modifier("offset"))
    return (start, *resource[1:], *(each for each in indices if each != 0))


def _scratch_address(operands: Operands) -> tuple[Term, ...]:
    return (add(operands.registers.entry.scratch, operands.context.varying),)


def _address(space: str, width: int, operands: Operands) -> tuple[Term, ...]:
    """Of a load, a store or an atomic in a buffer or in global memory."""
    if space.endswith("buffer"):
        return _buffer_address(operands, 1)
    first = len(operands.decoded.row.results)
    has_data = "_load_" not in operands.mnemonic
    return _global_address(operands, first, first + 1 + has_data, width)


def _vector_value(space: str, size: tuple[int, bool], operands: Operands, word: int) -> Term | None:
    address = _address(space, size[0], operands)
    if len(address) > 4:  # the stride and the swizzle of the resource are not followed
        return None
    return _load(operands, GLOBAL, address[0], size, word)


def _vector_effects(
    space: str, verb: str, size: tuple[int, bool] | None, operands: Operands
) -> Iterator[Effect]:
    def base() -> Term:
        if space == "scratch":
            return operands.registers.entry.scratch
        return _address(space, size[0], operands)[0]  # type: ignore[index]

    op, is_followed = operands.op, space == "scratch" or (size is not None and space != "tbuffer")
    yield GlobalAccess(op, verb != "load", 1, base if is_followed else None, pinned=True)
    if verb == "atomic" and operands.decoded.row.results and not operands.context.chip.stores_in_vmcnt:
        yield GlobalAccess(op, False, 1, pinned=True)


def _flat_effects(verb: str, size: tuple[int, bool] | None, operands: Operands) -> Iterator[Effect]:
    """A flat access may complete ahead of older ones, so it counts in neither of its counters."""
    entry, first = operands.registers.entry, len(operands.decoded.row.results)
    if not entry.may_reach_lds:
        yield GlobalAccess(operands.op, verb != "load", 0)
        return
    low, high = _global_address(operands, first, first + 1 + (verb != "load"), size[0] if size else 1)
    in_lds = entry.is_in_lds(high)
    if in_lds != 1:
        yield GlobalAccess(operands.op, verb != "load", 0)
    if in_lds == 0:
        return
    if in_lds is None or size is None:
        yield Unknown(
            operands.op, "this flat address may point into LDS", "use `ds_` or `global_` instructions"
        )
        return
    piece = Piece(low, size[0], mul(in_lds, operands.exec))
    fields = entry.load_fields(operands)
    yield Access(operands.op, verb != "load", (piece,), hidden=True, flat=True, **fields)


def spill_slots(decoded: Decoded) -> range:
    """The dwords of scratch memory that a load or a store takes, as registers, if its text fixes them."""
    match, offset = _VECTOR_MEMORY.fullmatch(decoded.mnemonic), decoded.modifiers.get("offset", 0)
    size = _size(match[3]) if match and match[1] == "scratch" and match[2] != "atomic" else None
    addresses = [each.written.value for each in decoded.sources if each.written and not each.registers]
    is_fixed = len(decoded.sources) == 3 and addresses == [SpecialRegister("off")] * 2
    if not is_fixed or size is None or not isinstance(offset, int) or offset < 0 or (offset | size[0]) % 4:
        return NO_REGISTERS
    return range(SPILLS + offset // 4, SPILLS + (offset + size[0]) // 4)


def spilled(operands: Operands, word: int) -> Term:
    return operands.word(1, word)


def _reloaded(operands: Operands, word: int) -> Term | None:
    slots = spill_slots(operands.decoded)
    return (
        operands.register(slots[word])
        if word < len(slots) and operands.registers.entry.follows_spills
        else None
    )


def _scalar_value(size: tuple[int, bool], operands: Operands, word: int) -> Term | None:
    offset = operands.word(2) if len(operands) > 2 else 0
    scale = size[0] if "scale_offset" in operands.decoded.modifiers else 1
    address = plus(operands.word(1), mul(offset, scale), operands.modifier("offset"))
    return _argument_or_load(operands, address, size, word)


def _argument_or_load(operands: Operands, address: Term, size: tuple[int, bool], word: int) -> Term | None:
    entry, place = operands.registers.entry, add(address, 4 * word)
    known = None if _is_coherent(operands) else entry.constant_at(place, min(size[0], 4), size[1])
    return _load(operands, GLOBAL, address, size, word) if known is None else known


def _global_value(size: tuple[int, bool], operands: Operands, word: int) -> Term | None:
    return _argument_or_load(operands, _address("global", size[0], operands)[0], size, word)


def _scalar_store(operands: Operands) -> Iterator[Effect]:
    yield GlobalAccess(operands.op, True, 0)


# Transfers.


def _transfer(
    operands: Operands, family: Family, address: Term, width: int, remote: Callable[[], tuple[Term, ...]]
) -> Iterator[Effect]:
    offset, from_buffer = operands.modifier("offset"), operands.mnemonic.startswith("buffer")
    operands.site.needs(transfer_usage(operands.site, family, width, offset, from_buffer))
    address = plus(address, offset)
    yield Transfer(
        operands.op,
        family,
        family is not Family.STORE,
        words.lds_base(address)
        if family is Family.ASSEMBLY and operands.registers.entry.is_kernel
        else address,
        width,
        remote,
        operands.exec,
        from_buffer=from_buffer,
        hidden=True,
    )


def _wave_transfer(space: str, width: int, operands: Operands) -> Iterator[Effect]:
    """Older assemblers take a data register too, which is not written."""
    remote: Callable[[], tuple[Term, ...]]
    if space == "buffer":
        remote = partial(_buffer_address, operands, max(len(operands) - 3, 0))
    elif space == "global":
        first = max(len(operands) - 2, 0)
        remote = partial(_global_address, operands, first, first + 1, width)
    else:
        remote = partial(_scratch_address, operands)
    return _transfer(operands, Family.ASSEMBLY, operands.register(M0), width, remote)


def _lane_transfer(family: Family, width: int, operands: Operands) -> Iterator[Effect]:
    local = int(family is Family.STORE)
    remote = partial(_global_address, operands, 1 - local, 2, width)
    return _transfer(operands, family, operands.word(local), width, remote)


def _tensor_effects(operands: Operands) -> Iterator[Effect]:
    descriptor: list[Term] = []
    for group, count in enumerate(GROUP_WORDS):
        is_given = group < 2 or not operands.is_off(group)
        descriptor += [operands.word(group, word) if is_given else 0 for word in range(count)]
    return tensor_transfer(operands.site, "load" in operands.mnemonic, descriptor)


def _vector_memory_row(space: str, verb: str, name: str, has_lds: bool, returns: bool) -> Row:
    size = _size(name.removeprefix("lds_"))
    if has_lds or "lds" in name.split("_"):
        is_transfer = verb == "load" and size is not None and space in ("buffer", "global", "scratch")
        return (
            Row(Unit.TRANSFER, effects=partial(_wave_transfer, space, size[0]))
            if is_transfer and size
            else NOT_MODELLED
        )
    results: tuple[Result, ...] = (unknown,) if verb == "load" or (verb == "atomic" and returns) else ()
    if space == "flat":
        return Row(Unit.FLAT, results, effects=partial(_flat_effects, verb, size))
    if verb == "load" and size and space == "scratch" and size[0] >= 4:
        results = (_reloaded,)
    elif verb == "load" and size and space in ("global", "buffer"):
        results = (
            partial(_global_value, size) if space == "global" else partial(_vector_value, space, size),
        )
    return Row(
        Unit.LOAD if results else Unit.STORE, results, effects=partial(_vector_effects, space, verb, size)
    )


def memory_row(mnemonic: str, has_lds: bool, returns: bool) -> Row | None:
    """The row of a memory instruction. `has_lds` is its modifier, and an atomic `returns` the old value."""
    if mnemonic.startswith("ds_"):
        return _lds_row(mnemonic)
    if mnemonic in ("tensor_load_to_lds", "tensor_store_from_lds"):
        return Row(Unit.TRANSFER, effects=_tensor_effects)
    if lane := _LANE_TRANSFER.fullmatch(mnemonic):
        family = (
            Family.STORE if "store" in lane[2] else Family.LANE if lane[1] == "global" else Family.CLUSTER
        )
        return Row(Unit.TRANSFER, effects=partial(_lane_transfer, family, int(lane[3]) // 8))
    if match := _VECTOR_MEMORY.fullmatch(mnemonic):
        return _vector_memory_row(match[1], match[2], match[3], has_lds, returns)
    if match := _SCALAR_MEMORY.fullmatch(mnemonic):
        if match[2] != "load":
            return Row(
                Unit.SCALAR_MEMORY, (unknown,) * (match[2] == "atomic" and returns), effects=_scalar_store
            )
        size = _size(match[3])
        return Row(
            Unit.SCALAR_MEMORY,
            (partial(_scalar_value, size) if size and match[1] != "scratch_" else unknown,),
        )
    if mnemonic == "buffer_wbl2":
        return Row(Unit.STORE, effects=lambda operands: [GlobalAccess(operands.op, False, 1, pinned=True)])
    return None
