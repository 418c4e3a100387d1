"""Chipset names and workgroup sizes that can be found without a parse."""

import re
from math import prod

from asynclint.target.chips import find_chip
from asynclint.target.options import MAX_THREADS, WorkgroupSize

_RUN_LINE = re.compile(r"RUN:([^\n]*)")
_RUN_CHIP = re.compile(r"(?:chipset|chip|arch|mcpu|-target)[= ]\"?(?:hip:)?([\w:-]+)")
_NAMED_CHIP = re.compile(
    r"""(?:(?:chip|arch|target_cpu)\s*=|"target-cpu"\s*[,=])\s*"([^"\n]+)"|"hip:([^"\n]+)\""""
)
_WORKGROUP_SIZE = re.compile(r"workgroup_size = \[((?:\d{1,4}(?: : index)?(?:, |(?=\]))){1,3})\]")


def run_line_chipsets(text: str) -> tuple[str, ...]:
    """The chips that a file's RUN lines name. They hold for all of its chunks."""
    chips = (find_chip(name) for line in _RUN_LINE.findall(text) for name in _RUN_CHIP.findall(line))
    return tuple(dict.fromkeys(chip.name for chip in chips if chip))


def attribute_chipsets(text: str) -> tuple[str, ...]:
    """The AMD chips that target attributes in `text` name, whether or not the table has them."""
    names = (first or second for first, second in _NAMED_CHIP.findall(text))
    return tuple(dict.fromkeys(name for name in names if name.startswith("gfx") or find_chip(name)))


def attribute_workgroup_sizes(text: str) -> tuple[WorkgroupSize, ...]:
    """The sizes that IREE's attributes in `text` state. Its passes move them off the function."""
    lists = ([*map(int, re.findall(r"\d+", found)), 1, 1] for found in _WORKGROUP_SIZE.findall(text))
    sizes = ((x, y, z) for x, y, z, *_ in lists)
    return tuple(dict.fromkeys(size for size in sizes if 0 < prod(size) <= MAX_THREADS))
