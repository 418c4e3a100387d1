"""The rows of waits and barriers."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from asynclint.frontends.amdgcn.operands import Operands
from asynclint.frontends.amdgcn.registers import SCC
from asynclint.frontends.amdgcn.rows import Row, Unit, unknown
from asynclint.frontends.amdgcn.syntax.values import SpecialRegister
from asynclint.ir.effects import LEAVE, Effect, InitBarrier, Join, Signal, Unknown
from asynclint.ir.usage import Usage
from asynclint.semantics.barriers import WORKGROUP_BARRIER, first_arrival, meeting, split_barrier
from asynclint.semantics.waits import packed_wait, split_wait
from asynclint.symbolic.terms import Term, signed
from asynclint.target.chips import Chip
from asynclint.target.waits import LARGEST_COUNT, SPLIT_COUNTERS, unpack_waitcnt, waited_counts

if TYPE_CHECKING:
    from asynclint.frontends.amdgcn.decoding import Decoded

_PACKED = ("vmcnt", "lgkmcnt", "expcnt")
_WAIT = re.compile(
    rf"s_waitcnt(?:_(?:vmcnt|lgkmcnt))?|s_wait_(?:idle|(?:load|store)cnt_dscnt|{'|'.join(SPLIT_COUNTERS)})"
)


def counts_of(wait: Decoded, chip: Chip) -> Mapping[str, int] | None:
    """The count for each counter that a wait names, or None if one is not a constant."""
    values = [source.written.value for source in wait.sources if source.written]
    name = wait.mnemonic.removeprefix("s_wait").lstrip("_")
    if name == "idle":
        return {key: 0 for key, (_, needs) in SPLIT_COUNTERS.items() if needs in chip.features}
    if name == "cnt" and not values:
        # A count that saturates is too large to wait for anything.
        named = {key.removesuffix("_sat"): count for key, count in wait.modifiers.items()}
        counts = {key: count for key, count in named.items() if key in _PACKED and isinstance(count, int)}
        return waited_counts(chip, *map(counts.get, _PACKED)) if named and counts == named else None
    if name.startswith("cnt_") and values[:1] == [
        SpecialRegister("null")
    ]:  # a register is added to the count
        values = values[1:]
    if len(values) != 1 or not isinstance(count := values[0], int) or wait.modifiers:
        return None
    if name == "cnt":
        return waited_counts(chip, *unpack_waitcnt(count, chip))
    if name.startswith("cnt_"):
        return waited_counts(chip, *(count if name[4:] == each else None for each in _PACKED))
    if name.endswith("_dscnt"):
        return {"dscnt": count & LARGEST_COUNT, name.removesuffix("_dscnt"): count >> 8 & LARGEST_COUNT}
    return {name: count}


def _wait(operands: Operands) -> Iterator[Effect]:
    site, counts = operands.site, counts_of(operands.decoded, operands.context.chip)
    if counts is None:
        reason = f"the count of this `{operands.mnemonic}` is not a constant"
        yield Unknown(
            operands.op, reason, "write it as a number, or define it in this file", only_orders=True
        )
        return
    # A wait that can complete nothing that is followed would only keep its branch in the slice.
    kept = {name: count for name, count in counts.items() if name not in operands.step.idle_counters}
    if operands.mnemonic.startswith("s_waitcnt"):
        site.needs(Usage("packed-waitcnt"))
        wait = packed_wait(site, *map(kept.get, _PACKED))
    else:
        split_wait(site, dict(counts))
        wait = split_wait(site, kept)
    if kept or not counts:
        yield wait


def _barrier_id(operands: Operands) -> tuple[int | None, int]:
    """The barrier that an instruction names, if that is constant, and the member count that m0 gives it."""
    value = operands.word(0)
    if not isinstance(value, int):
        return None, 0
    if not operands.size(0):
        return signed(value, 16), 0
    return (value, 0) if value < 0 else (value & 63, value >> 16 & 127)


def _signal_or_wait(operands: Operands) -> Iterator[Effect]:
    number, members = _barrier_id(operands)
    if members and number:
        operands.site.needs(Usage("cells"))
        yield Signal(operands.op, "named", number, members)
    else:
        yield from split_barrier(operands.site, "signal" in operands.mnemonic, number)


def _is_first(operands: Operands, word: int) -> Term | None:
    return first_arrival(operands.site) if _barrier_id(operands)[0] == WORKGROUP_BARRIER else None


def _named_barrier(operands: Operands) -> Iterator[Effect]:
    operands.site.needs(Usage("cells"))
    number, members = (LEAVE, 0) if operands.mnemonic.endswith("leave") else _barrier_id(operands)
    if number is None:
        yield Unknown(operands.op, "this barrier id is not a constant", "give it as a number")
    elif operands.mnemonic.endswith("init"):
        yield InitBarrier(operands.op, number, members, named=True)
    else:
        yield Join(operands.op, number)


_BARRIERS = {
    "s_barrier": Row(Unit.SCALAR, effects=lambda operands: meeting(operands.site, backend_sees=False)),
    "s_barrier_signal": Row(Unit.SCALAR, effects=_signal_or_wait),
    "s_barrier_signal_isfirst": Row(Unit.SCALAR, implicit=((SCC, _is_first),), effects=_signal_or_wait),
    "s_barrier_wait": Row(Unit.SCALAR, effects=_signal_or_wait),
    "s_barrier_init": Row(Unit.SCALAR, effects=_named_barrier),
    "s_barrier_join": Row(Unit.SCALAR, effects=_named_barrier),
    "s_barrier_leave": Row(Unit.SCALAR, implicit=((SCC, unknown),), effects=_named_barrier),
}


def synchronization_row(mnemonic: str) -> Row | None:
    return Row(Unit.WAIT, effects=_wait) if _WAIT.fullmatch(mnemonic) else _BARRIERS.get(mnemonic)
