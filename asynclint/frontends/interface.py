"""What a front end tells the rest of the program about its language."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from asynclint.source.chunks import Chunk
from asynclint.target.options import WorkgroupSize

if TYPE_CHECKING:
    from asynclint.frontends.module import Module


class DumpedFunction(NamedTuple):
    """A function in one dump of a pass log."""

    name: str
    modules: tuple[str, ...] = ()  # the named ones around it that the dump shows, outermost first
    ordinal: int = 0  # among its namesakes in such modules, which anonymous modules keep apart
    module_line: int = 0  # where the innermost module starts
    lines: range = range(0)
    is_lowered: bool = False  # it has the form that functions get at the end of a compilation
    may_transfer: bool = False
    digest: int = 0  # of its text


class DumpSummary(NamedTuple):
    """What a dump's text tells without a parse."""

    functions: tuple[DumpedFunction, ...]
    chipsets: tuple[str, ...]
    workgroup_sizes: tuple[WorkgroupSize, ...]


class LogReader(NamedTuple):
    """Reads the text of a language's pass logs."""

    summarize: Callable[[Chunk], DumpSummary]
    name_moment: Callable[[str], str]  # turns a banner into words such as "after pass CSEPass [cse]"
    is_unread: Callable[[str], bool]  # whether ops of this name are transfers that a later pass lowers


class Frontend(NamedTuple):
    """One input language. Making this record must not load a parser or the analysis."""

    name: str  # as in `Chunk.language`, and as a code block's language
    title: str  # for messages
    suffixes: tuple[str, ...]  # in lower case
    comment_markers: tuple[str, ...]  # of comments that last to the line's end; the usual one first
    telling_line: str  # a pattern, without groups, for the start of a line that only this language has
    may_have_transfers: Callable[[str], bool]  # False only if a text needs no parse
    split: Callable[[str], Iterator[Chunk]]  # takes a file's text, whose lines end in LF
    parse: Callable[[Chunk], Module]  # imports the parser when it is first called
    logs: LogReader | None = None  # if `split` gives chunks with banners
    included_names: Callable[[str], list[str]] | None = None  # the files that a text may include
