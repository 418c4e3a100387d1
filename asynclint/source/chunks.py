"""A part of a file that is checked on its own."""

from typing import NamedTuple


class Chunk(NamedTuple):
    text: str
    first_line: int
    banner: str = ""  # what follows "IR Dump", for a dump of a pass log
    language: str = "mlir"  # the name of its front end

    @property
    def body(self) -> str:
        """The text without the banner's line."""
        return self.text.partition("\n")[2] if self.banner else self.text
