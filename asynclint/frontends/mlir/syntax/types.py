"""Reads types."""

import re
from functools import lru_cache
from math import prod

from asynclint.frontends.mlir.syntax.attributes import affine_map, integer, words
from asynclint.frontends.mlir.syntax.items import inside, parse_parts
from asynclint.frontends.mlir.syntax.tree import AffineExpr, Angle, Group, Part
from asynclint.ir.types import (
    BUFFER_RESOURCE,
    CONSTANT,
    FAT_BUFFER,
    GENERIC,
    GLOBAL,
    INDEX,
    LDS,
    OTHER_SPACE,
    PRIVATE,
    UNKNOWN,
    Extents,
    Type,
    pointer_in,
)
from asynclint.source.errors import InputError

_SPACES = {
    "global": GLOBAL,
    "workgroup": LDS,
    "constant": CONSTANT,
    "private": PRIVATE,
    "fat_raw_buffer": FAT_BUFFER,
    "buffer_rsrc": BUFFER_RESOURCE,
    "storage_buffer": GLOBAL,
    "uniform_buffer": GLOBAL,
}
_SHAPE = re.compile(r"(?:\s*(?:\d{1,30}|[?*]|\[\s*\d{1,30}\s*\])\s*x)*")
_SCALAR = re.compile(r"([su]?i|b?f|tf)(\d{1,8})(?:E\w+)?")
_MAX_DEPTH = 40
_MAX_RANK = 64
_MAX_COUNT_BITS = 128


def _space(part: Part) -> int:
    number = integer(part)
    return number if number is not None else _SPACES.get((words(part) or [""])[-1], OTHER_SPACE)


def _linear(expression: AffineExpr) -> dict[str, int | None]:
    """An affine layout as a coefficient for each dimension, and an offset under the empty name."""
    if isinstance(expression, int):
        return {"": expression}
    if isinstance(expression, str):
        return {"": None} if expression.startswith("s") else {expression: 1}
    if len(expression) == 3:
        sign, left, right = expression[0], _linear(expression[1]), _linear(expression[2])
        if sign == "-":
            sign, right = "+", {name: k and -k for name, k in right.items()}
        if sign == "+":
            pairs = {name: (left.get(name, 0), right.get(name, 0)) for name in left | right}
            return {name: None if a is None or b is None else a + b for name, (a, b) in pairs.items()}
        for factor, other in ((left, right), (right, left)):
            if sign == "*" and set(factor) == {""}:
                scale = factor[""]
                return {name: None if scale is None or k is None else k * scale for name, k in other.items()}
    raise ValueError


def _memref(shape: Extents, parts: tuple[Part, ...], depth: int) -> Type:
    element = read_type(parts[0], depth)
    identity: list[int | None] = [1]
    for size in reversed(shape[1:]):
        identity.insert(0, None if size is None or identity[0] is None else size * identity[0])
    strides: Extents | None = tuple(identity[: len(shape)])
    offset: int | None = 0
    space, packed = GENERIC, True
    for part in parts[1:]:
        if part[:1] == ("strided",) and (layout := inside(part[-1])) and layout[0]:
            strides, packed = tuple(integer(stride) for stride in inside(layout[0][0])), False
            offset = integer(layout[1][2:]) if len(layout) > 1 else 0
            if len(strides) != len(shape):
                raise InputError("a memref has another number of strides than of dimensions")
        elif part[:1] == ("affine_map",):
            inputs, results = affine_map(part)
            if results != inputs:
                try:
                    (linear,) = map(_linear, results)
                    strides, offset = tuple(linear.get(d, 0) for d in inputs[: len(shape)]), linear.get("", 0)
                except ValueError:
                    strides = None
                packed = False
        else:
            space = _space(part)
    return Type("memref", "memref", 0, shape, (element,), space, strides, offset, packed)


@lru_cache(maxsize=20_000)
def _parametric(name: str, text: str, depth: int) -> Type:
    short = name.removeprefix("!llvm.")
    if short in ("ptr", ""):
        space = integer((parse_parts(text) or ((),))[-1]) or GENERIC
        return pointer_in(space)
    if short == "struct":
        body = [item for part in parse_parts(text) for item in part]
        members = inside(next((item for item in body if isinstance(item, Group)), None))
        fields = tuple(read_type(member, depth) for member in members)
        return Type("struct", "struct", fields=fields, packed="packed" in body)
    if short in ("memref", "vector", "array", "vec"):
        sizes = _SHAPE.match(text)
        assert sizes is not None
        shape = tuple(int(s) if s.isdigit() else None for s in re.findall(r"\d+|[?*]", sizes[0]))
        if len(shape) > _MAX_RANK:
            raise InputError(f"a `{short}` type has more than {_MAX_RANK} dimensions")
        if prod(size or 1 for size in shape) >> _MAX_COUNT_BITS:
            raise InputError(f"a `{short}` type has 2^{_MAX_COUNT_BITS} elements or more")
        if short == "vector" and 0 in shape:
            raise InputError("a `vector` type has a dimension of size 0")
        parts = parse_parts(text[sizes.end() :])
        if not parts or not parts[0]:
            raise InputError(f"a `{short}` type lacks its element type")
        if short == "memref":
            memref = _memref(shape, parts, depth)
            return memref._replace(strides=None) if "*" in sizes[0] else memref
        return Type("array" if short == "array" else "vector", short, 0, shape, (read_type(parts[0], depth),))
    if name.startswith("!amdgpu.tdm_"):
        return Type("other", name, fields=tuple(read_type(part, depth) for part in parse_parts(text)))
    if name == "complex":
        return Type("other", name, 2 * read_type((text.strip(),)).bits)
    return Type("other", name + "<" + "".join(text.split()) + ">")


def read_type(part: Part, depth: int = 0) -> Type:
    """The type at the start of `part`."""
    if depth > _MAX_DEPTH:
        raise InputError(f"types are nested more than {_MAX_DEPTH} deep")
    name = part[0] if part else None
    if isinstance(name, Angle):  # a pointer type, printed without its name
        return _parametric("", name.text, depth + 1)
    if not isinstance(name, str):
        return UNKNOWN
    if len(part) > 1 and isinstance(part[1], Angle):
        return _parametric(name, part[1].text, depth + 1)
    if scalar := _SCALAR.fullmatch(name):
        return Type("integer" if scalar[1][-1] == "i" else "float", name, int(scalar[2]))
    if name in ("!llvm.ptr", "ptr"):
        return _parametric("ptr", "", depth + 1)
    if name.startswith(("!", "#")) and "." not in name:
        raise InputError(f"the alias `{name}` is not defined")
    return INDEX if name == "index" else Type("other", name, 64 if "ds_barrier_state" in name else 0)
