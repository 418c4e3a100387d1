"""Finds the chips that a text names, without a parse."""

import re

from asynclint.target.chips import find_chip

_RUN_LINE = re.compile(r"RUN:([^\n]*)")
_RUN_CHIP = re.compile(r"(?:chipset|chip|arch|mcpu|-target)[= ]\"?(?:hip:)?([\w:-]+)")
_NAMED_CHIP = re.compile(
    r"""(?:(?:chip|arch|target_cpu)\s*=|"target-cpu"\s*[,=])\s*"([^"\n]+)"|"hip:([^"\n]+)\""""
)


def run_line_chipsets(text: str) -> tuple[str, ...]:
    """The chips that a file's RUN lines name. They hold for all of its chunks."""
    chips = (find_chip(name) for line in _RUN_LINE.findall(text) for name in _RUN_CHIP.findall(line))
    return tuple(dict.fromkeys(chip.name for chip in chips if chip))


def attribute_chipsets(text: str) -> tuple[str, ...]:
    """The AMD chips that target attributes in `text` name, whether or not the table has them."""
    names = (first or second for first, second in _NAMED_CHIP.findall(text))
    return tuple(dict.fromkeys(name for name in names if name.startswith("gfx") or find_chip(name)))
