"""What a kernel's code tells of its launch, where the file does not say."""

from collections.abc import Iterator

from asynclint.frontends.amdgcn.registers import VGPR, registers_of
from asynclint.frontends.amdgcn.syntax.program import Function, Instruction

_PACKED_FIELDS = {"v_bfe_u32": (10, 20), "v_lshrrev_b32": (10, 20), "v_and_b32": (0x3FF << 10, 0x3FF << 20)}
_PACKING_CHIPS = ("gfx90a", "gfx94", "gfx95", "gfx9-4", "gfx11", "gfx12", "gfx13")


def packs_thread_ids(chip: str) -> bool:
    """Whether v0 has all three ids, 10 bits apiece."""
    return chip.startswith(_PACKING_CHIPS)


def _instructions(function: Function) -> Iterator[Instruction]:
    for item in function.body:
        if isinstance(item, Instruction):
            yield from (item, item.dual) if item.dual else (item,)


def wave_size(function: Function) -> int | None:
    """That of its first lane mask."""
    for item in _instructions(function):
        if item.mnemonic.endswith(("saveexec_b32", "saveexec_b64")):
            return int(item.mnemonic[-2:])
        if item.mnemonic.startswith("v_cmp_") and len(item.operands) == 3:
            return 32 * len(registers_of(item.operands[0].value, {})) or None
    return None


def first_read_of_y_or_z(function: Function, chip: str) -> Instruction | None:
    """An instruction that takes a thread id along y or z, before the register that has it is overwritten."""
    descriptor = function.kernel.descriptor if function.kernel else None
    last = descriptor.get("system_vgpr_workitem_id") if descriptor else 0
    is_packed = packs_thread_ids(chip)
    intact = set() if not last else {VGPR} if is_packed else {VGPR + 1, VGPR + min(last, 2)}
    for item in _instructions(function):
        if not intact:
            break
        if item.mnemonic.startswith("v_") and item.operands:
            written, *read = (registers_of(each.value, {}) for each in item.operands)
            fields = _PACKED_FIELDS.get(item.mnemonic.replace("_dual", ""), ())
            takes_field = not is_packed or any(each.value in fields for each in item.operands)
            if takes_field and any(not intact.isdisjoint(each) for each in read):
                return item
            intact.difference_update(written)
        elif (
            "_load" in item.mnemonic or "_read" in item.mnemonic
        ) and "lds" not in item.mnemonic + item.operand_text:
            intact.difference_update(*(registers_of(each.value, {}) for each in item.operands[:1]))
    return None
