"""Types, with the sizes and layouts that addresses depend on."""

from math import prod
from typing import Literal, NamedTuple

GENERIC, GLOBAL, LDS, CONSTANT, PRIVATE, FAT_BUFFER, BUFFER_RESOURCE, OTHER_SPACE = 0, 1, 3, 4, 5, 7, 8, -1
_POINTER_BITS = {2: 32, LDS: 32, PRIVATE: 32, 6: 32, FAT_BUFFER: 256, BUFFER_RESOURCE: 128}

Kind = Literal["integer", "float", "vector", "memref", "pointer", "struct", "array", "other"]
Extents = tuple[int | None, ...]  # None is dynamic


class Type(NamedTuple):
    kind: Kind
    name: str
    bits: int = 0  # of a scalar or a pointer
    shape: Extents = ()
    fields: tuple[Type, ...] = ()  # the element type, or a struct's members
    space: int = OTHER_SPACE
    strides: Extents | None = None  # None for a layout that is not strided
    offset: int | None = 0
    packed: bool = False  # a struct without padding, or a memref with the identity layout

    @property
    def element(self) -> Type:
        return self.fields[0] if self.fields else self

    @property
    def count(self) -> int:  # type: ignore[override]
        """The number of elements of a vector or array; 1 for a scalar."""
        return prod(size or 0 for size in self.shape)

    @property
    def width(self) -> int:
        """The bits of data in a value."""
        return self.count * self.element.width if self.kind == "vector" else self.bits or 8 * self.size

    @property
    def alignment(self) -> int:
        if self.kind in ("struct", "array"):
            return 1 if self.packed else max((field.alignment for field in self.fields), default=1)
        return max(self.size, 1)

    @property
    def size(self) -> int:
        """The bytes between two of these in memory."""
        if self.kind == "array":
            return self.count * self.element.size
        if self.kind == "struct":
            return self.field_offset(len(self.fields))
        bits = self.width if self.kind == "vector" else self.bits
        return 1 << ((bits + 7) // 8 - 1).bit_length() if bits else 0

    @property
    def flattened(self) -> tuple[int, Type]:
        """The scalars in a memref, an array or a vector, however nested: their number and their type."""
        count, element = 1, self
        while element.kind in ("memref", "array", "vector"):
            count, element = count * element.count, element.element
        return count, element

    def field_offset(self, index: int) -> int:
        end = 0
        for number, field in enumerate((*self.fields, self)):
            end += 0 if self.packed else -end % field.alignment
            if number == index:
                break
            end += field.size
        return end

    def holds_lds(self) -> bool:
        return self.space == LDS or "tdm_" in self.name or any(field.holds_lds() for field in self.fields)


INDEX = Type("integer", "index", 64)
UNKNOWN = Type("other", "?")


def integer_type(bits: int) -> Type:
    return Type("integer", f"i{bits}", bits)


def pointer_in(space: int) -> Type:
    return Type("pointer", "ptr", _POINTER_BITS.get(space, 64), space=space)


def spell(type_: Type) -> str:
    """A scalar or vector type as MLIR writes it."""
    if type_.kind == "vector":
        return f"vector<{''.join(f'{size}x' for size in type_.shape)}{spell(type_.element)}>"
    return type_.name
