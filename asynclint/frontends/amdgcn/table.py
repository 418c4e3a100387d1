"""The table of instructions. One that it lacks has unknown results, or makes its kernel `undecided`."""

import re
from collections.abc import Callable
from functools import lru_cache

from asynclint.frontends.amdgcn import alu
from asynclint.frontends.amdgcn.masks import WORD, any_lane
from asynclint.frontends.amdgcn.memory import memory_row
from asynclint.frontends.amdgcn.operands import Operands
from asynclint.frontends.amdgcn.registers import M0, SCC, VSKIP
from asynclint.frontends.amdgcn.rows import NOT_MODELLED, Row, Unit, unknown
from asynclint.frontends.amdgcn.syntax.values import Call, Symbol, Value
from asynclint.frontends.amdgcn.waits import synchronization_row
from asynclint.frontends.amdgcn.words import field
from asynclint.ir.effects import Assume, Effect, Unknown
from asynclint.symbolic.arithmetic import mod, negate
from asynclint.symbolic.terms import Term, atom

# The names that later chips give the same instructions.
_RENAMED = (
    ("v_dual_", "v_"),
    ("s_add_co_ci_", "s_addc_"),
    ("s_sub_co_ci_", "s_subb_"),
    ("s_add_co_", "s_add_"),
    ("s_addk_co_", "s_addk_"),
    ("s_sub_co_", "s_sub_"),
    ("add_nc_", "add_"),
    ("sub_nc_", "sub_"),
    ("subrev_nc_", "subrev_"),
    ("_not0_", "n1_"),
    ("_not1_", "n2_"),
    ("_pc_i64", "pc_b64"),
    ("call_i64", "call_b64"),
)
# They write no register that is followed, touch no LDS, and complete nothing that is counted.
_INERT = re.compile(
    r"[sv]_nop|s_(?:sleep\w*|monitor_sleep|wakeup|setprio\w*|clause|delay_alu|wait_(?:alu|xcnt|event)"
    r"|waitcnt_(?:depctr|vscnt|expcnt)|[id]cache_\w+|gl1_inv|inst_prefetch|set_inst_prefetch_distance|ttracedata\w*"
    r"|(?:inc|dec)perflevel|(?:round|denorm)_mode|version|sendmsg|sethalt|(?:buffer_)?prefetch_\w+|atc_probe\w*)"
    r"|v_(?:clrexcp|pipeflush)|(?:global|flat)_prefetch_b8|global_(?:inv|wb|wbinv)"
    r"|buffer_(?:inv\w*|wbinvl1\w*|gl[01]_inv)"
)
_MAY_REDIRECT = re.compile(
    r"movrel|swaprel|exec|pc_|branch|fork|barrier|wait|rfe|call|trap|alloc|lds|interp|cmp"
)
_TYPED = re.compile(r"[sv]_\w+_(?:[biuf]|[bf][fp])\d+(?:_\w+)?")
_TWO_RESULTS = re.compile(r"v_div_scale|swap|_co_")
# Their lanes do not mix, and each result depends on nothing but the sources.
_PURE = re.compile(
    r"[sv]_(?:s_)?(?:(?:cvt_[fiu]32|rcp(?:_iflag)?|trunc|floor|ceil|rndne|mul|add|sub|subrev|min|max|ldexp"
    r"|(?:fma|mad)(?:mk|ak)?|f?mac)_[fiu]32"
    r"|(?:bcnt\d?|ff\w+|flbit|clz|ctz|cls|bfe|absdiff|brev|bfm|pack_\w\w)_\w+)"
)
_KEEPS_SCC = re.compile(
    r"s_(?:\w+_f(?:16|32)|cvt_\w+|(?:ff\w+|flbit|clz|ctz|cls|brev|bfm|pack|bitset\d|get\w+)_\w+)"
)
_MODE = (1, Symbol("HW_REG_MODE"), Symbol("HW_REG_WAVE_MODE"))
_REDIRECTING_MODES = 0xFF << 12 | 3 << 27  # the high bits of VGPR numbers; indexing and skipping
_PLACES_OF_WORKGROUP = (Symbol("HW_REG_IB_STS2"), Symbol("HW_REG_WAVE_IB_STS2"), 28)


def mode_bits(place: Value) -> int:
    """The bits of the MODE register that an `s_setreg` with this first operand may write."""
    if isinstance(place, int):
        place = Call("hwreg", (place & 63, place >> 6 & 31, (place >> 11 & 31) + 1))
    if not isinstance(place, Call) or not place.arguments:
        return -1
    name, start, width = place.arguments if len(place.arguments) == 3 else (place.arguments[0], 0, WORD)
    if name not in _MODE:
        return 0
    is_known = isinstance(start, int) and isinstance(width, int) and 0 <= start < WORD and 0 < width <= WORD
    return (1 << width) - 1 << start if is_known else -1  # type: ignore[operator]


def _set_register(operands: Operands) -> list[Effect]:
    is_gfx9 = operands.context.chip.name.startswith("gfx9")
    has_msb = "cells" in operands.context.chip.features and "imm32" not in operands.mnemonic
    redirecting = _REDIRECTING_MODES & (-1 << 27 if is_gfx9 else (1 << 27) - 1 if has_msb else 0)
    if not mode_bits(operands.written(0)) & redirecting:
        return []
    reason = (
        f"this `{operands.mnemonic}` may change which registers later instructions use, or whether they run"
    )
    return [Unknown(operands.op, reason, "write only the other fields of the MODE register")]


def _get_register(operands: Operands, word: int) -> Term | None:
    """A workgroup's place in its cluster is the same in all of its waves."""
    place = operands.written(1)
    if (
        isinstance(place, Call)
        and place.arguments[1:] == (6, 4)
        and place.arguments[0] in _PLACES_OF_WORKGROUP
    ):
        return operands.context.unknown_input("cluster id in its shader engine", (0, 15))
    return None


def _branch(test: Callable[[Operands], Term], is_negated: bool) -> Row:
    return Row(Unit.CONTROL, test=(lambda operands: negate(test(operands))) if is_negated else test)


def return_address(site: int, word: int) -> Term:
    """What a call leaves in its link register. `site` is the number of the call."""
    return atom(f"opaque return address {site} {word}", ())


def _link(operands: Operands, word: int) -> Term:
    return return_address(operands.step.position, word)


def _skips(operands: Operands, word: int) -> Term:
    return field(operands.word(0), mod(operands.word(1), WORD), 1)


_CONTROL = {
    "s_cbranch_scc1": _branch(lambda operands: operands.register(SCC), is_negated=False),
    "s_cbranch_scc0": _branch(lambda operands: operands.register(SCC), is_negated=True),
    "s_cbranch_vccnz": _branch(lambda operands: any_lane(operands.vcc), is_negated=False),
    "s_cbranch_vccz": _branch(lambda operands: any_lane(operands.vcc), is_negated=True),
    "s_cbranch_execnz": _branch(lambda operands: any_lane(operands.exec), is_negated=False),
    "s_cbranch_execz": _branch(lambda operands: any_lane(operands.exec), is_negated=True),
    "s_branch": Row(Unit.CONTROL),
    "s_endpgm": Row(Unit.CONTROL),
    "s_endpgm_saved": Row(Unit.CONTROL),
    "s_setpc_b64": Row(Unit.CONTROL),
    "s_addpc_b64": Row(Unit.CONTROL),
    "s_swappc_b64": Row(Unit.CONTROL, (_link,)),
    "s_call_b64": Row(Unit.CONTROL, (_link,)),
    "s_set_vgpr_msb": Row(Unit.CONTROL),
    "s_setreg_imm32_b32": Row(Unit.CONTROL, effects=_set_register),
    "s_setreg_b32": Row(Unit.SCALAR, effects=_set_register),
    "s_set_gpr_idx_on": Row(Unit.CONTROL, implicit=((M0, unknown),)),
    "s_set_gpr_idx_off": Row(Unit.CONTROL),
    "s_set_gpr_idx_idx": Row(Unit.SCALAR, implicit=((M0, unknown),)),
    "s_setvskip": Row(Unit.CONTROL, implicit=((VSKIP, _skips),)),
    "s_getreg_b32": Row(Unit.SCALAR, (_get_register,)),
    "s_getpc_b64": Row(
        Unit.SCALAR, (lambda operands, word: atom(f"opaque pc {operands.step.position} {word}", ()),)
    ),
    "s_memtime": Row(Unit.SCALAR_MEMORY, (unknown,)),
    "s_memrealtime": Row(Unit.SCALAR_MEMORY, (unknown,)),
    "s_get_barrier_state": Row(Unit.SCALAR_MEMORY, (unknown,)),
    # Only the trap that aborts ends the launch; a debugger resumes after the others.
    "s_trap": Row(
        Unit.CONTROL, effects=lambda operands: [Assume(operands.op, 0)] * (operands.written(0) == 2)
    ),
}
SKIP_TEST = _branch(lambda operands: operands.register(VSKIP), is_negated=False)


@lru_cache(maxsize=4096)
def usual_name(mnemonic: str) -> str:
    """A mnemonic as gfx9 spells it, without the suffix of its encoding."""
    for new, old in _RENAMED:
        mnemonic = mnemonic.replace(new, old)
    return mnemonic.removesuffix("_sdwa").removesuffix("_dpp")


def _unlisted(name: str) -> Row:
    """The row of an ALU instruction whose results are not modelled."""
    if not _TYPED.fullmatch(name) or _MAY_REDIRECT.search(name):
        return NOT_MODELLED
    result = alu.pure if _PURE.fullmatch(name) else unknown
    if name[0] == "s":
        return Row(Unit.SCALAR, (result,), () if _KEEPS_SCC.fullmatch(name) else ((SCC, unknown),))
    if _TWO_RESULTS.search(name):
        return Row(Unit.VECTOR, (unknown, unknown), ignores_exec="permlane" in name)
    return Row(Unit.VECTOR, (result,), ignores_exec="mma" in name or "mfma" in name)


@lru_cache(maxsize=4096)
def row_of(mnemonic: str, count: int, has_lds: bool, returns: bool) -> Row:
    """The row of an instruction with `count` operands. `has_lds` and `returns` are as in `memory_row`."""
    name = usual_name(mnemonic)
    if has_lds or "lds" in name:
        row = memory_row(name, has_lds, returns)
        return row if row and row.unit is Unit.TRANSFER else NOT_MODELLED
    if _INERT.fullmatch(name):
        return Row(Unit.SCALAR)
    row = alu.ROWS.get(name) or _CONTROL.get(name) or alu.comparison_row(name, count)
    return row or memory_row(name, has_lds, returns) or synchronization_row(name) or _unlisted(name)
