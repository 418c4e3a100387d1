"""A part of a file that is checked on its own."""

from typing import NamedTuple


class Included(NamedTuple):
    """A file that a chunk includes."""

    text: str
    problem: str = ""  # why it could not be read


class Chunk(NamedTuple):
    text: str
    first_line: int
    banner: str = ""  # what follows "IR Dump", for a dump of a pass log
    language: str = "mlir"  # the name of its front end
    includes: tuple[tuple[str, Included], ...] = ()  # by the name that the text gives each

    @property
    def body(self) -> str:
        """The text without the banner's line."""
        return self.text.partition("\n")[2] if self.banner else self.text
