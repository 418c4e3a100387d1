"""Reads attribute values out of decoded items."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from asynclint.frontends.mlir.syntax.items import inside, parse_affine, parse_parts
from asynclint.frontends.mlir.syntax.tree import AffineExpr, Angle, Group, Item, Part, Parts, String
from asynclint.source.errors import InputError

DYNAMIC = -(2**63)


class AffineMap(NamedTuple):
    inputs: tuple[str, ...]  # dimensions, then symbols
    results: tuple[AffineExpr, ...]


def is_group(item: Item | None, bracket: str) -> bool:
    return isinstance(item, Group) and item.bracket == bracket


def groups(part: Part, bracket: str) -> list[Group]:
    return [item for item in part if isinstance(item, Group) and item.bracket == bracket]


def entries(parts: Parts) -> Iterator[tuple[str, Part]]:
    """The `key = value` pairs of a dictionary or parameter list. A bare key has an empty value."""
    for part in parts:
        if len(part) == 1 and is_group(part[0], "{"):
            yield from entries(inside(part[0]))
        for index, item in enumerate(part):
            key = item.value if isinstance(item, String) else item
            if isinstance(key, str) and part[index + 1 : index + 2] == ("=",):
                yield key, part[index + 2 :]
            elif isinstance(key, str) and len(part) == 1:
                yield key, ()


def parameters(value: Part | None) -> dict[str, Part]:
    """The named parameters of an attribute such as `#dialect.name<a = 1 b = [2]>`."""
    angle = next((item for item in value or () if isinstance(item, Angle)), None)
    return dict(entries(inside(angle)))


def integer(value: Part | None) -> int | None:
    first = value[0] if value else None
    if isinstance(first, int):
        return first
    return {"true": 1, "false": 0}.get(first) if isinstance(first, str) else None


def string(value: Part | None) -> str | None:
    return next((item.value for item in value or () if isinstance(item, String)), None)


def _is_array(parts: Parts) -> bool:
    lengths = [len(part) for part in parts]
    return lengths == [1] or (lengths == [3] + [1] * (len(parts) - 1) and parts[0][1] == ":")


def integers(value: Part | None) -> list[int]:
    """The numbers of `[1, 2]`, `array<i32: 1, 2>` or `dense<[1, 2]>`, flattened."""
    holder = next((item for item in value or () if isinstance(item, Angle | Group)), None)
    found: list[int] = []
    if value and value[0] == "array" and not _is_array(inside(holder)):
        raise InputError("expected an array such as `array<i32: 1, 2>`")
    for part in inside(holder):
        if part and isinstance(part[0], Group):
            found += integers(part)
        elif (number := integer(part[2:] if value and value[0] == "array" else part)) is not None or (
            number := integer(part)
        ) is not None:
            found.append(number)
    return found


def words(value: Part | None) -> list[str]:
    """Every word and string in a value, however deep."""
    found: list[str] = []
    for item in value or ():
        if isinstance(item, str):
            found.append(item)
        elif isinstance(item, String):
            found.append(item.value)
        else:
            found += [word for part in inside(item) for word in words(part)]
    return found


def _inputs(part: Part) -> tuple[str, ...]:
    return tuple(str(name[0]) for item in part for name in inside(item) if name)


def _split(text: str, sign: str) -> tuple[tuple[str, ...], Parts]:
    parts = parse_parts(text)
    if len(parts) != 1 or sign not in parts[0][:-1]:
        raise InputError("malformed affine map or set")
    return _inputs(parts[0][: parts[0].index(sign)]), inside(parts[0][-1])


@lru_cache(maxsize=4096)
def _affine_map(text: str) -> AffineMap:
    inputs, results = _split(text, "->")
    return AffineMap(inputs, tuple(map(parse_affine, results)))


def _angle_after(keyword: str, value: Part | None) -> str:
    if value and keyword in value[:-1] and isinstance(angle := value[value.index(keyword) + 1], Angle):
        return angle.text
    raise InputError(f"expected an `{keyword}`")


def affine_map(value: Part | None) -> AffineMap:
    return _affine_map(_angle_after("affine_map", value))


def affine_set(value: Part | None) -> AffineMap:
    """An integer set, as the expressions that must all be at least zero."""
    inputs, constraints = _split(_angle_after("affine_set", value), ":")
    results: list[AffineExpr] = []
    for part in constraints:
        at = next((n for n, item in enumerate(part) if isinstance(item, str) and item[-1] == "="), None)
        if at is None:
            raise InputError("malformed affine constraint")
        left, right, sign = parse_affine(part[:at]), parse_affine(part[at + 1 :]), str(part[at])[0]
        results += [("-", left, right)] * (sign != "<") + [("-", right, left)] * (sign != ">")
    return AffineMap(inputs, tuple(results))
