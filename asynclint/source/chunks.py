"""A part of a file that is checked on its own."""

from typing import NamedTuple


class Chunk(NamedTuple):
    text: str
    first_line: int
    banner: str = ""  # what follows "IR Dump", for a dump of a pass log
    language: str = "mlir"  # the name of its front end
