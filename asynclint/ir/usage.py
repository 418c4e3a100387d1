"""What the legality rules need to know about an op."""

from typing import NamedTuple

from asynclint.ir.types import Type
from asynclint.target.chips import Feature


class Side(NamedTuple):
    """The global or the LDS operand of a transfer op."""

    type: Type
    index_count: int | None = None


class Usage(NamedTuple):
    feature: Feature
    remote: Side | None = None
    local: Side | None = None
    remote_spaces: tuple[int, ...] = ()
    moved: Type | None = None  # the transfer type
    width: int | None = None  # in bytes, of a rocdl op
    immediates: tuple[tuple[str, int, int, int], ...] = ()  # name, value, least and greatest
    descriptor_faults: tuple[str, ...] = ()
    clause: str = ""  # the part of the op that needs the feature, if not all of it
